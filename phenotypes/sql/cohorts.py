"""Compiles cohorts: entry, rules, exit, merging and clipping, in that order."""

import copy
import itertools
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from fieldtest_core.errors import InputError
from phenotypes.language.cohorts import Cohort, Definitions, DrugEraExit
from phenotypes.language.criteria import ANY, Limit, Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.logic import Between, Logic, all_of, reduce, witnesses
from phenotypes.language.windows import Day
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.repeats import each_stay_once, once_each, with_identity
from phenotypes.sql.expressions import Query, Value, add_days, capped, date_value, stacked, whole
from phenotypes.sql.filters import date_of
from phenotypes.sql.intervals import merged, merged_where_few
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan
from phenotypes.sql.rules import CriteriaCompiler, entry_columns
from phenotypes.sql.times import TIMES, time_on

_Steps = list[Logic | Limit]


class CohortCompiler:
    def __init__(self, definitions: Definitions, plan: Plan | None = None) -> None:
        self._definitions = definitions
        self.plan = plan or Plan()
        self.members = ConceptSetMembers(self.plan, definitions.concept_sets)
        self.persons = Persons(self.plan)
        self.criteria = CriteriaCompiler(self.plan, self.members, self.persons, definitions.criteria)
        self._tables: dict[tuple[str, bool], sa.TableClause] = {}

    def with_persons(self, persons: Persons) -> "CohortCompiler":
        """Returns a compiler into the same plan, whose cohorts lie in other observation periods."""
        other = copy.copy(self)
        other.persons = persons
        other.criteria = CriteriaCompiler(self.plan, self.members, persons, self._definitions.criteria)
        other._tables = {}
        return other

    def cohort(self, name: str, timed: bool = False) -> sa.TableClause:
        return self.compile([name], timed)[name]

    def compile(self, names: Iterable[str], timed: bool = False) -> dict[str, sa.TableClause]:
        """Makes a stage of (person_id, start_date, end_date) for each cohort. With `timed`, it has both times too."""
        names = list(names)
        cohorts = {name: self._definitions.cohorts[name] for name in names if (name, timed) not in self._tables}
        if described := [name for name, cohort in cohorts.items() if cohort.described]:
            raise InputError(f"The cohort '{described[0]}' is only words, so no database can build it.")
        steps = {name: self._steps(cohort) for name, cohort in cohorts.items()}
        # Cohorts that start from the same entries have their first criteria evaluated together.
        groups: dict[object, list[str]] = {}
        for name, cohort in cohorts.items():
            starts_with_criteria = steps[name] and not isinstance(steps[name][0], Limit)
            start = (cohort.entry, cohort.observed_before, cohort.observed_after)
            groups.setdefault(start if starts_with_criteria else name, []).append(name)
        for group in groups.values():
            purpose = f"Building cohort {', '.join(group)}"
            shows_repeats = any(_shows_repeats(cohorts[name]) for name in group)
            of_group = [steps[name] for name in group]
            columns = _columns_to_read([cohorts[name] for name in group], of_group, timed)
            started = self._start(cohorts[group[0]], of_group, columns, shows_repeats, purpose)
            for name, (entries, remaining) in zip(group, started, strict=True):
                self._tables[name, timed] = self._finish(cohorts[name], entries, remaining, f"Building cohort {name}")
        return {name: self._tables[name, timed] for name in names}

    def _steps(self, cohort: Cohort) -> _Steps:
        """Lists a cohort's rules as steps. The criteria between two limits become one step."""
        steps: _Steps = []
        for are_limits, run in itertools.groupby(cohort.rules, key=lambda rule: isinstance(rule, Limit)):
            if not are_limits:
                named = self._definitions.criteria
                steps.append(all_of([reduce(rule, named) for rule in run if not isinstance(rule, Limit)]))
                continue
            for limit in run:
                # After one entry per person is kept, a further limit has nothing left to drop.
                if isinstance(limit, Limit) and not _keeps_one_per_person(steps):
                    steps.append(limit)
        return steps

    def _start(
        self, cohort: Cohort, group: list[_Steps], columns: list[str], shows_repeats: bool, purpose: str
    ) -> list[tuple[sa.FromClause, _Steps]]:
        """Does the work that a group of cohorts shares. Returns the entries of each, and the steps that it has left."""
        first = [steps[0] for steps in group if steps and not isinstance(steps[0], Limit)]
        needed = witnesses(Between(tuple(first), 1, None))
        kinds: list[Query] = []
        for records in cohort.entry:
            if shows_repeats and not records.first and records.domain == "visit":
                read = with_identity([*columns, "end_date"], DOMAINS[records.domain])
                visits = once_each(self.criteria.entries(records, read, needed), [*read, *PERIOD]).subquery()
                kinds.append(each_stay_once(visits, [*columns, *PERIOD]))
            elif shows_repeats and not records.first:
                found = self.criteria.entries(records, with_identity(columns, DOMAINS[records.domain]), needed)
                kinds.append(sa.select(once_each(found, [*columns, *PERIOD]).subquery()))
            else:
                kinds.append(sa.select(self.criteria.entries(records, columns, needed)))
        entries = stacked(kinds).subquery()
        if cohort.observed_before or cohort.observed_after:
            entries = self._observed_enough(cohort, entries)
        if not first:
            return [(entries, steps) for steps in group]
        passed = self.criteria.evaluate(entries, cohort.entry, first, purpose)
        return [(rows, steps[1:]) for rows, steps in zip(passed, group, strict=True)]

    def _observed_enough(self, cohort: Cohort, entries: sa.Subquery) -> sa.Subquery:
        entry = entries.c
        rows: sa.FromClause = entries
        since: Value = entry.period_start
        if cohort.observed_before:
            early_periods = self.criteria.reader.early_periods
            rows = early_periods.joined(rows, entry.person_id)
            since = early_periods.observed_since(since, entry.start_date)
        earliest = add_days(since, cohort.observed_before)
        latest = add_days(entry.period_end, -cohort.observed_after)
        return sa.select(entries).select_from(rows).where(entry.start_date.between(earliest, latest)).subquery()

    def _finish(self, cohort: Cohort, entries: sa.FromClause, steps: _Steps, purpose: str) -> sa.TableClause:
        """Applies a cohort's remaining steps, its exit, its merging and its clip."""
        for step in steps:
            if isinstance(step, Limit):
                entries = _limited(entries, step)
            else:
                [entries] = self.criteria.evaluate(entries, cohort.entry, [step], purpose)
        if cohort.censor:
            entries = self.plan.stage("entries", purpose, sa.select(entries))
        query = self._intervals(cohort, entries)
        if cohort.merge is not None and not _keeps_one_per_person(cohort.rules):
            if cohort.rules:  # which usually leave a person few entries
                query = merged_where_few(query.cte("intervals"), cohort.merge)
            else:
                query = merged(query.subquery(), cohort.merge)
        if cohort.clip:
            rows = query.subquery()
            start: Value = rows.c.start_date
            end: Value = rows.c.end_date
            if cohort.clip.first:
                first = date_value(cohort.clip.first)
                start = sa.case((start < first, first), else_=start)
            if cohort.clip.last:
                end = capped(end, date_value(cohort.clip.last))
            dates = start.label("start_date"), end.label("end_date")
            query = sa.select(rows.c.person_id, *dates, *_time_columns(rows)).where(start <= end)
        if _time_columns(entries):
            # An exit, a censoring record or a clip may have moved a date away from its record's time.
            row = query.subquery().c
            times = (time_on(row[name.replace("time", "date")], row[name]).label(name) for name in TIMES)
            query = sa.select(*row["person_id", "start_date", "end_date"], *times)
        return self.plan.stage("cohort", purpose, query)

    def _intervals(self, cohort: Cohort, entries: sa.FromClause) -> Query:
        """Gives each entry its end date, which is never after the end of its observation period."""
        entry = entries.c
        rows = entries
        end: Value
        if cohort.exit is None:
            end = sa.case((entry.end_date >= entry.start_date, entry.end_date), else_=entry.start_date)
        elif isinstance(cohort.exit, DrugEraExit):
            eras = self._drug_eras(cohort.exit)
            era_end = add_days(eras.c.end_date, cohort.exit.offset)
            holds_entry = entry.start_date.between(eras.c.start_date, era_end)
            rows = rows.outerjoin(eras, (eras.c.person_id == entry.person_id) & holds_entry)
            end = sa.func.coalesce(era_end, entry.period_end)
        else:
            # As in Circe, an entry whose exit lies before its start is dropped, unless a censoring record ends it.
            day = date_of(cohort.exit, entries)
            end = sa.case((day >= entry.start_date, day))
        if cohort.censor:
            stops = self._first_censoring_dates(cohort.censor, entries)
            rows = rows.outerjoin(stops, (stops.c.person_id == entry.person_id) & (stops.c.start == entry.start_date))
            end = sa.func.coalesce(capped(end, stops.c.stop), stops.c.stop)
        ended = sa.select(
            entry.person_id, entry.start_date, end.label("stop"), entry.period_end, *_time_columns(entries)
        )
        stopped = ended.select_from(rows).subquery()
        row = stopped.c
        end_date = capped(row.stop, row.period_end).label("end_date")
        return sa.select(row.person_id, row.start_date, end_date, *_time_columns(stopped)).where(row.stop.is_not(None))

    def _drug_eras(self, exit: DrugEraExit) -> sa.Subquery:
        shift = {} if exit.days_supply is None else {"shift": {"end": exit.days_supply}}
        exposures = [
            self.criteria.select(Records.model_validate(concepts | shift), ["person_id", "start_date", "end_date"])
            for concepts in ({"drug": exit.drug_era}, {"drug": ANY, "source": exit.drug_era})
        ]
        return merged(stacked(exposures).subquery(), exit.gap + exit.offset).subquery()

    def _first_censoring_dates(self, censor: Sequence[Records], entries: sa.FromClause) -> sa.Subquery:
        found = stacked([self.criteria.select(kind, ["person_id", "start_date"]) for kind in censor]).subquery()
        # A person may have very many entries and records on one day, so only their days are paired.
        records = sa.select(found).distinct().subquery()
        entries = sa.select(*entries.c["person_id", "start_date", "period_end"]).distinct().subquery()
        entry = entries.c
        record = records.c
        on = (record.person_id == entry.person_id) & record.start_date.between(entry.start_date, entry.period_end)
        return (
            sa.select(entry.person_id, entry.start_date.label("start"), sa.func.min(record.start_date).label("stop"))
            .join_from(entries, records, on)
            .group_by(entry.person_id, entry.start_date)
            .subquery()
        )


def _columns_to_read(cohorts: Sequence[Cohort], group: Sequence[_Steps], timed: bool) -> list[str]:
    """Lists what some cohorts need of the entries that they share. Each column costs a pass over its table."""
    steps = [step for own in group for step in own]
    limits = [step for step in steps if isinstance(step, Limit)]
    needed = set(entry_columns(step for step in steps if not isinstance(step, Limit)))
    if any(cohort.exit is None or (isinstance(cohort.exit, Day) and cohort.exit.anchor == "end") for cohort in cohorts):
        needed.add("end_date")
    if any(limit.per == "visit" for limit in limits):
        needed.add("visit_id")
    if timed:
        needed.update(["end_date", *TIMES])
    # A limit chooses among the entries of one day by their ids, which matters only if they can differ.
    if limits and needed != {"person_id", "start_date"}:
        needed.add("record_id")
    return [name for name in ("person_id", "start_date", "record_id", "end_date", "visit_id", *TIMES) if name in needed]


def _time_columns(rows: sa.FromClause) -> list[Value]:
    return [rows.c[name] for name in TIMES if name in rows.c]


def _keeps_one_per_person(steps: Iterable[object]) -> bool:
    return any(isinstance(step, Limit) and step.per == "person" for step in steps)


def _shows_repeats(cohort: Cohort) -> bool:
    """Says whether a record that was loaded twice could give the cohort two rows."""
    return cohort.merge is None and not any(isinstance(rule, Limit) for rule in cohort.rules)


def _limited(entries: sa.FromClause, limit: Limit) -> sa.FromClause:
    """Keeps the first or last entry of each person, or of each visit."""
    if set(entries.c.keys()) == {"person_id", "start_date", *PERIOD}:
        # A person's periods do not overlap, so the first entry lies in the first of those that have one.
        outermost = sa.func.min if limit.keep == "first" else sa.func.max
        dates = (outermost(entries.c[name]).label(name) for name in ("start_date", *PERIOD))
        return sa.select(entries.c.person_id, *dates).group_by(entries.c.person_id).subquery()
    start = entries.c["start_time" if _time_columns(entries) else "start_date"]
    keys = ("person_id", "visit_id") if limit.per == "visit" else ("person_id",)
    # Every other column breaks ties, the record id first, so that each run and database keeps the same entry.
    others = [column.nulls_last() for column in entries.c if column.name not in (*keys, "start_date", start.name)]
    order = [start if limit.keep == "first" else start.desc(), *others]
    position = sa.func.row_number().over(partition_by=list(entries.c[keys]), order_by=order)
    ranked = sa.select(entries, position.label("position")).subquery()
    return sa.select(*(ranked.c[column.name] for column in entries.c)).where(ranked.c.position == whole(1)).subquery()
