"""Compiles each analysis's rules and time at risk. Offsets from the index are in days, or in seconds if it is timed."""

import functools
from collections.abc import Iterator

import sqlalchemy as sa

from phenotypes.language.populations import Population, Step
from phenotypes.language.windows import HOUR, Day
from phenotypes.sql.expressions import Query, Value, capped, date_value, days_between, one_if, whole
from phenotypes.sql.filters import date_of
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.times import add_seconds, day_number, end_of_day, start_of_day, time_on

NEVER = 2**31 - 1  # the offset of an event that is not recorded


def population_query(
    population: Population, rows: IndexRows, deaths: sa.TableClause | None, exit_is_its_own: bool
) -> Query:
    """Selects every moment of the target, with its time at risk and the number of attrition steps that it passes.

    The steps that need its outcomes or predictors are left to the caller. If the population allows for censoring, the
    time at risk is the planned one, and `FollowedEntries` ends it. Without `exit_is_its_own`, an entry may end only
    because observation does.
    """
    entries = _entries(population, rows)
    entry = entries.c
    kept_if = dict(_rules(population, entries))
    steps = [step for step in population.steps() if step in kept_if]
    passed = sa.case(
        *((one_if(kept_if[step]) == whole(0), whole(done)) for done, step in enumerate(steps, 1)),
        else_=whole(len(steps) + 1),
    )
    first, last, cut_short = _time_at_risk(population, entries, exit_is_its_own)
    query = sa.select(
        entry.row_id,
        passed.label("steps_passed"),
        sa.func.coalesce(first, whole(0)).label("first_at_risk"),
        sa.func.coalesce(last, whole(-1)).label("last_at_risk"),
        sa.func.coalesce(days_between(entry.period_start, entry.start_date), whole(0)).label("observed_before"),
        sa.func.coalesce(days_between(entry.start_date, entry.period_end), whole(0)).label("observed_days"),
    )
    if population.stop_at_outcome:
        query = query.add_columns(_from_index(population, entries, entry.began).label("entry_offset"))
    if not population.allows_for_censoring:
        query = query.add_columns(cut_short.label("cut_short"))
    if deaths is not None:
        # A death before the index contradicts the entry, and is not believed.
        is_later = (deaths.c.person_id == entry.person_id) & (deaths.c.death_date >= entry.start_date)
        death_days = sa.func.coalesce(days_between(entry.start_date, deaths.c.death_date), whole(NEVER))
        query = query.add_columns(death_days.label("death_days")).outerjoin_from(entries, deaths, is_later)
    return query.order_by(entry.row_id, *([] if population.every else [entry.end_date, entry.began]))


def entry_moments_query(cohort: sa.TableClause) -> Query:
    """Selects when each entry of a cohort starts, in days from 1970, or in seconds if the cohort has times."""
    moment = cohort.c.start_time if "start_time" in cohort.c else day_number(cohort.c.start_date)
    return sa.select(cohort.c.person_id, moment.label("moment"))


def _entries(population: Population, index: IndexRows) -> sa.Subquery:
    """Selects the target's moments. Each says whether it lies in the study's dates, and its position for its person."""
    rows = index.of(population)
    index_date = rows.c.start_date
    end: Value = rows.c.exit_date
    period_end: Value = rows.c.period_end
    in_dates: list[Value] = [index_date.is_not(None)]
    dates = population.index_dates
    if dates and dates.first:
        in_dates.append(index_date >= date_value(dates.first))
    if dates and dates.last:
        in_dates.append(index_date <= date_value(dates.last))
    if population.follow_up_until:
        until = date_value(population.follow_up_until)
        in_dates.append(index_date <= until)
        period_end = capped(period_end, until)
        if not population.allows_for_censoring:
            end = capped(end, until)
    in_study = one_if(sa.and_(*in_dates))
    order: list[Value] = [in_study.desc(), rows.c.known.desc()]
    position: Value = whole(1)
    if population.first_entry_only and population.every:
        position = sa.func.dense_rank().over(partition_by=rows.c.person_id, order_by=[*order, rows.c.began])
    elif population.first_entry_only:
        order += [rows.c.row_id, rows.c.exit_date]
        position = sa.func.row_number().over(partition_by=rows.c.person_id, order_by=order)
    times = [rows.c.start_time, time_on(end, rows.c.exit_time).label("end_time")] if population.is_timed else []
    return sa.select(
        *rows.c["row_id", "person_id", "start_date", "period_start", "known", "began"],
        *times,
        end.label("end_date"),
        period_end.label("period_end"),
        in_study.label("in_study"),
        position.label("position"),
    ).subquery()


def _time_at_risk(population: Population, entries: sa.Subquery, exit_is_its_own: bool) -> tuple[Value, Value, Value]:
    """Computes each row's first and last offset at risk, and whether observation ends before the planned last one."""
    entry = entries.c
    days = population.days
    last_date = date_of(days.last or Day(0, "observation_end"), entries) if days else None
    exit_at: Value | None = None
    if population.stop_at_exit:
        exit_at = entry.end_time if population.is_timed else entry.end_date
        if not exit_is_its_own:
            exit_at = sa.case((entry.end_date < entry.period_end, exit_at))  # the others are censored, and do not exit
    if population.is_timed:
        first, planned = _timed_bounds(population, entries, last_date)
        observed = end_of_day(entry.period_end)
    else:
        assert last_date is not None
        first, planned = date_of(population.first_day, entries), last_date
        observed = entry.period_end
    if exit_at is not None:
        planned = capped(planned, exit_at)
    last = planned if population.allows_for_censoring else capped(planned, observed)
    return _from_index(population, entries, first), _from_index(population, entries, last), one_if(planned > observed)


def _from_index(population: Population, entries: sa.Subquery, moment: Value) -> Value:
    return moment - entries.c.start_time if population.is_timed else days_between(entries.c.start_date, moment)


def _timed_bounds(population: Population, entries: sa.Subquery, last_date: Value | None) -> tuple[Value, Value]:
    """Computes the first and the planned last second at risk, which must satisfy every bound of the population."""

    def time_of(hour: Day) -> Value:
        if hour.anchor in ("start", "end"):
            return add_seconds(entries.c[f"{hour.anchor}_time"], hour.offset * HOUR)
        return add_seconds(end_of_day(date_of(Day(0, hour.anchor), entries)), hour.offset * HOUR)

    firsts: list[Value] = []
    lasts: list[Value] = []
    if population.after_index:
        firsts.append(add_seconds(entries.c.start_time, 1))
    if last_date is not None:
        firsts.append(start_of_day(date_of(population.first_day, entries)))
        lasts.append(end_of_day(last_date))
    if (hours := population.hours) and hours.first:
        firsts.append(time_of(hours.first))
        lasts.append(time_of(hours.last or Day(0, "observation_end")))
    latest = functools.reduce(lambda one, other: sa.case((other > one, other), else_=one), firsts)
    return latest, functools.reduce(capped, lasts)


def _rules(population: Population, entries: sa.Subquery) -> Iterator[tuple[Step, Value]]:
    """Yields the first attrition steps, each with the condition that keeps a row."""
    entry = entries.c
    yield "dates", entry.in_study == whole(1)
    yield "person", entry.known == whole(1)
    yield "first_entry", entry.position == whole(1)
    yield "washout", days_between(entry.period_start, entry.start_date) >= whole(population.washout)
