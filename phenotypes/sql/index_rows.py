"""Compiles the moments at which a population is scored, and the one numbered list of them that all analyses share."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.populations import Population
from phenotypes.language.predictors import WindowPredictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.dirty_data.placeholders import is_far_end
from phenotypes.sql.expressions import (
    Query,
    Value,
    add_days,
    age_on,
    capped,
    days_between,
    one_if,
    stacked,
    whole,
    whole_number_rows,
)
from phenotypes.sql.nearby import Near, Reach
from phenotypes.sql.times import earliest_start, end_of_day, time_on

# The days of a stay are listed in three rounds of this many steps. That reaches 125,000 days with few comparisons.
_STEPS = 50


class IndexRows:
    def __init__(
        self, compiler: CohortCompiler, populations: Sequence[Population], needs_age: bool, with_times: bool
    ) -> None:
        self._compiler = compiler
        self.with_times = with_times
        self.has_many_rows_each = any(item.every for item in populations)
        self.data_end = self._data_end(populations)
        self.key: tuple[str, ...] = ("person_id", "start_date")
        if with_times:
            self.key += ("start_time",)
        of_each_kind = {_kind_of_moments(item): item for item in populations}
        # Moments within stays are listed once each. If they are the only ones, the index rows can carry their entries.
        self._carries_entries = len(of_each_kind) == 1 and self.has_many_rows_each
        self._moments = {kind: self._moments_of(item) for kind, item in of_each_kind.items()}
        rows = self._numbered(list(self._moments.values()))
        periods = compiler.persons.periods
        person = compiler.persons.table("year_of_birth") if needs_age else compiler.persons.table()
        needed = age_on(rows.c.start_date, person.c.year_of_birth) if needs_age else person.c.person_id
        known = periods.c.person_id.is_not(None) & needed.is_not(None)
        period_start, period_end = compiler.persons.period_columns()
        joined: sa.FromClause = rows.outerjoin(
            periods, compiler.persons.period_holds(rows.c.person_id, rows.c.start_date)
        ).outerjoin(person, person.c.person_id == rows.c.person_id)
        if any(item.washout for item in populations):
            early_periods = compiler.criteria.reader.early_periods
            joined = early_periods.joined(joined, rows.c.person_id)
            period_start = early_periods.observed_since(period_start, rows.c.start_date).label(period_start.name)
        query = sa.select(
            rows,
            rows.c.start_date.label("end_date"),
            period_start,
            capped(period_end, self.data_end).label(period_end.name),
            one_if(known).label("known"),
        ).select_from(joined)
        # It lists each person and moment once, numbered from 0 in that order, with its observation period.
        self.table = compiler.plan.stage("index_rows", "Listing index rows", query)

    def _numbered(self, listed: Sequence[sa.FromClause]) -> sa.Subquery:
        """Numbers the moments before anything is joined to them, since narrow rows are quicker to sort."""
        if self._carries_entries:
            [rows] = listed
        else:
            found = stacked([sa.select(*moments.c[self.key]) for moments in listed]).subquery()
            rows = sa.select(found).distinct().subquery()
        row_id = sa.func.row_number().over(order_by=list(rows.c[self.key])) - whole(1)
        return sa.select(row_id.label("row_id"), rows).subquery()

    def _data_end(self, populations: Sequence[Population]) -> Value:
        """Finds the last day that the site's data are known to cover. Nobody is followed beyond it.

        It is the latest real end of an observation period, or the latest entry into a target or an outcome.
        """
        period = self._compiler.persons.periods.c
        is_far = is_far_end(period.start_date, period.end_date)
        dates: list[Value] = [sa.case((is_far, period.start_date), else_=period.end_date)]
        cohorts = dict.fromkeys((name, item.is_timed) for item in populations for name in (item.target, item.outcome))
        dates += [self._compiler.cohort(name, timed).c.start_date for name, timed in cohorts]
        found = stacked([sa.select(sa.func.max(date).label("last_date")) for date in dates]).subquery()
        query = sa.select(sa.func.max(found.c.last_date).label("last_date"))
        return sa.select(self._compiler.plan.stage("data_end", "Listing index rows", query)).scalar_subquery()

    @cached_property
    def spans(self) -> sa.TableClause:
        """Makes a stage with each person's first row, their number of rows, and their first and last index date."""
        row = self.table.c
        query = sa.select(
            row.person_id,
            sa.func.min(row.row_id).label("first_row"),
            sa.func.count().label("number_of_rows"),
            sa.func.min(row.start_date).label("first_date"),
            sa.func.max(row.start_date).label("last_date"),
        )
        return self._compiler.plan.stage("spans", "Listing index rows", query.group_by(row.person_id))

    def near(self, predictors: Iterable[WindowPredictor]) -> Near:
        """Describes which records can matter to these predictors."""
        return Near(self.spans, Reach.of(predictors))

    def of(self, population: Population) -> sa.FromClause:
        """Selects a population's index rows, each with the start and the end of its entry.

        Those are `began` and `exit_date`, and in a timed population also `exit_time`.
        """
        if self._carries_entries:
            return self.table
        moments = self._moments[_kind_of_moments(population)]
        of_entry = (column for column in moments.c if column.name not in self.key)
        on = sa.and_(*(self.table.c[name] == moments.c[name] for name in self.key))
        return sa.select(self.table, *of_entry).join_from(moments, self.table, on).subquery()

    def _moments_of(self, population: Population) -> sa.FromClause:
        every = population.every
        is_timed = population.is_timed
        target = self._until_data_end(self._compiler.cohort(population.target, is_timed)).c
        kinds = ("date", "time") if is_timed else ("date",)
        began = earliest_start(target.start_date, target.start_time) if is_timed else target.start_date
        moments: sa.FromClause = sa.select(
            target.person_id,
            *(target[f"{population.index}_{kind}"].label(f"start_{kind}") for kind in kinds),
            began.label("began"),
            *(target[f"end_{kind}"].label(f"exit_{kind}") for kind in kinds),
        ).subquery()
        if every:
            found = self._days(moments) if every == "day" else self._record_times(moments, every)
            if self._carries_entries:
                moments = _once_each(found).subquery()
            else:
                moments = self._compiler.plan.stage("moments", "Listing index rows", _once_each(found))
        if self.with_times and "start_time" not in moments.c:
            moments = sa.select(moments, end_of_day(moments.c.start_date).label("start_time")).subquery()
        return moments

    def _until_data_end(self, cohort: sa.TableClause) -> sa.FromClause:
        """Ends the entries that an open observation period would let last for good."""
        others = (column for column in cohort.c if column.name != "end_date")
        rows = sa.select(*others, capped(cohort.c.end_date, self.data_end).label("end_date")).subquery()
        if "end_time" not in rows.c:
            return rows
        untouched = (column for column in rows.c if column.name != "end_time")
        return sa.select(*untouched, time_on(rows.c.end_date, rows.c.end_time).label("end_time")).subquery()

    def _days(self, stays: sa.FromClause) -> sa.FromClause:
        """Makes a row for each day of each stay."""
        for size in (_STEPS**2, _STEPS, 1):
            step = whole_number_rows(["later"], ([number * size] for number in range(_STEPS)))
            kept = (column for column in stays.c if column.name not in ("start_date", "start_time"))
            query = sa.select(add_days(stays.c.start_date, step.c.later).label("start_date"), *kept).join_from(
                stays, step, step.c.later <= days_between(stays.c.start_date, stays.c.exit_date)
            )
            stays = self._compiler.plan.stage("days", "Listing index rows", query)
        return stays

    def _record_times(self, stays: sa.FromClause, kinds: Sequence[Records]) -> sa.FromClause:
        """Makes a row for each time in a stay at which one of these records starts."""
        names = ["person_id", "start_date", "start_time"]
        found = stacked([self._compiler.criteria.select(records, names) for records in kinds]).subquery()
        times = sa.select(found).distinct().subquery()
        on = (times.c.person_id == stays.c.person_id) & times.c.start_time.between(stays.c.began, stays.c.exit_time)
        return sa.select(times, *stays.c["began", "exit_date", "exit_time"]).join_from(times, stays, on).subquery()


def _kind_of_moments(population: Population) -> Hashable:
    return population.target, population.index, population.every, population.is_timed


def _once_each(moments: sa.FromClause) -> Query:
    """Makes one row of a moment that lies in several entries."""
    keys = [column for column in moments.c if column.name == "person_id" or column.name.startswith("start_")]
    ends = (sa.func.max(column).label(column.name) for column in moments.c if column.name.startswith("exit_"))
    return sa.select(*keys, sa.func.min(moments.c.began).label("began"), *ends).group_by(*keys)
