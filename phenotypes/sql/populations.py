"""Compiles each analysis's rules and outcome. Offsets from the index are in days, or in seconds if it is timed."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from phenotypes.language.populations import Population, Step
from phenotypes.language.windows import DAY, HOUR, Day
from phenotypes.sql.expressions import Query, Value, add_days, capped, date_value, days_between, one_if, whole
from phenotypes.sql.filters import date_of
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.times import add_seconds, day_number, end_of_day, start_of_day, time_on

NEVER = 2**31 - 1  # the offset of an event that is not recorded
_KEYS = ("row_id", "first_at_risk")


@dataclass(frozen=True)
class Events:
    """What can end a row. Only a population that allows for censoring has more than its outcomes."""

    outcomes: sa.TableClause
    deaths: sa.TableClause | None = None
    competing: sa.TableClause | None = None
    exit_is_its_own: bool = True  # Otherwise a target's entry may end only because observation does.


def population_query(population: Population, events: Events, rows: IndexRows) -> Query:
    """Selects every moment of the target, with its follow-up and the number of attrition steps that it passes.

    If the population allows for censoring, the time at risk is the planned one, and `FollowedEntries` ends it.
    """
    at_risk = _time_at_risk(population, _entries(population, rows), events.exit_is_its_own)
    entry = at_risk.c
    outcomes = _nearest_entries(population, at_risk, events.outcomes, entry.first_at_risk)
    joined = at_risk.outerjoin(outcomes, _same_row(at_risk, outcomes))
    offsets: list[Value] = [
        sa.case((outcomes.c.next_offset <= entry.last_at_risk, outcomes.c.next_offset)).label("outcome_offset"),
        outcomes.c.prior_offset,
    ]
    if events.competing is not None:
        # An event competes from the start of the time at risk, or sooner if it comes after the index.
        others = _nearest_entries(population, at_risk, events.competing, capped(entry.first_at_risk, whole(1)))
        joined = joined.outerjoin(others, _same_row(at_risk, others) & (others.c.next_offset <= entry.last_at_risk))
        offsets.append(others.c.next_offset.label("competing_offset"))
    if (deaths := events.deaths) is not None:
        # A death before the index contradicts the entry, and is not believed.
        joined = joined.outerjoin(
            deaths, (deaths.c.person_id == entry.person_id) & (deaths.c.death_date >= entry.start_date)
        )
        offsets.append(days_between(entry.start_date, deaths.c.death_date).label("death_days"))
        offsets.append(days_between(entry.start_date, entry.period_end).label("observed_days"))
    followed = sa.select(at_risk, *offsets).select_from(joined).subquery()
    row = followed.c
    kept_if = dict(_rules(population, followed))
    steps = steps_in_sql(population)
    passed = sa.case(
        *((one_if(kept_if[step]) == whole(0), whole(done)) for done, step in enumerate(steps) if done),
        else_=whole(len(steps)),
    )
    further = (name for name in ("competing_offset", "death_days", "observed_days") if name in row)
    return sa.select(
        row.row_id,
        passed.label("steps_passed"),
        one_if(row.outcome_offset.is_not(None)).label("outcome"),
        sa.func.coalesce(row.outcome_offset, whole(0)).label("outcome_offset"),
        sa.func.coalesce(row.first_at_risk, whole(0)).label("first_at_risk"),
        sa.func.coalesce(row.last_at_risk, whole(-1)).label("last_at_risk"),
        *([] if population.allows_for_censoring else [row.cut_short]),
        *(sa.func.coalesce(row[name], whole(NEVER)).label(name) for name in further),
    ).order_by(row.row_id, *([] if population.every else [row.end_date, row.began]))


def steps_in_sql(population: Population) -> list[Step]:
    """The last steps may need what is worked out only after the rows have been fetched."""
    later: list[Step] = ["condition", "predictors"]
    if population.allows_for_censoring:
        later.append("follow_up")
    return [step for step in population.steps() if step not in later]


def _same_row(at_risk: sa.CTE, nearest: sa.Subquery) -> Value:
    return sa.and_(*(at_risk.c[name] == nearest.c[name] for name in _KEYS))


def _nearest_entries(population: Population, at_risk: sa.CTE, cohort: sa.TableClause, offset: Value) -> sa.Subquery:
    """Finds for each row the cohort's next entry at or after an offset, and its last entry before that offset.

    A join would pair each of a person's rows with each of their entries, so both are sorted on one time line instead.
    Entries before the row's observation period do not count. Nor do prior ones after it, if censoring is ignored.
    """
    line = _time_line(population, at_risk, cohort, offset).c
    entry = sa.case((line.is_entry == whole(1), line.moment))
    order = [line.moment, line.is_entry]
    # Both frames start at an end of the line. PostgreSQL and Spark go through any other frame again for each row.
    prior = sa.func.max(entry).over(partition_by=line.person_id, order_by=order, rows=(None, 0))
    following = sa.func.min(entry).over(
        partition_by=line.person_id, order_by=[column.desc() for column in order], rows=(None, 0)
    )
    found = sa.select(*line, prior.label("prior_entry"), following.label("next_entry")).subquery().c
    next_offset = found.next_entry - found.index_moment
    prior_offset = sa.case((found.prior_entry >= found.observed_from, found.prior_entry - found.index_moment))
    nearest = sa.select(*found[_KEYS], next_offset.label("next_offset"), prior_offset.label("prior_offset"))
    # After a test of is_entry, PostgreSQL would expect hardly a row, and might loop over them.
    return nearest.where(found.row_id.is_not(None)).subquery()


def _time_line(population: Population, at_risk: sa.CTE, cohort: sa.TableClause, offset: Value) -> sa.Subquery:
    """Stacks a cohort's entries and the moment at which each row looks for them. Moments count from 1970."""
    start_of = start_of_day if population.is_timed else day_number

    def moment_of(rows: sa.FromClause) -> Value:
        return rows.c.start_time if population.is_timed else start_of(rows.c.start_date)

    row = at_risk.c
    observed_from = start_of(row.period_start)
    moment = moment_of(at_risk) + offset
    moment = sa.case((moment < observed_from, observed_from), else_=moment)
    if not population.allows_for_censoring:
        moment = capped(moment, start_of(add_days(row.period_end, 1)))
    of_rows = [*row[_KEYS], moment_of(at_risk).label("index_moment"), observed_from.label("observed_from")]
    rows = sa.select(row.person_id, moment.label("moment"), whole(0).label("is_entry"), *of_rows).where(
        row.period_start.is_not(None),
        row.period_end.is_not(None),
        row.person_id.in_(sa.select(cohort.c.person_id)),  # few persons have an entry, so few rows are sorted
    )
    blanks = (sa.cast(sa.null(), sa.BigInteger).label(column.name) for column in of_rows)
    entries = sa.select(cohort.c.person_id, moment_of(cohort).label("moment"), whole(1).label("is_entry"), *blanks)
    return sa.union_all(rows.distinct(), entries).subquery()


def _entries(population: Population, index: IndexRows) -> sa.Subquery:
    """Selects the target's moments. Each says whether it lies in the study's dates, and its position for its person."""
    rows = index.table
    moments = index.moments(population)
    index_date = rows.c.start_date
    end: Value = moments.c.end_date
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
        position = sa.func.dense_rank().over(partition_by=rows.c.person_id, order_by=[*order, moments.c.began])
    elif population.first_entry_only:
        order += [rows.c.row_id, moments.c.end_date]
        position = sa.func.row_number().over(partition_by=rows.c.person_id, order_by=order)
    times = [rows.c.start_time, time_on(end, moments.c.end_time).label("end_time")] if population.is_timed else []
    return (
        sa.select(
            *rows.c["row_id", "person_id", "start_date", "period_start", "known"],
            *times,
            moments.c.began,
            end.label("end_date"),
            period_end.label("period_end"),
            in_study.label("in_study"),
            position.label("position"),
        )
        .join_from(moments, rows, sa.and_(*(rows.c[name] == moments.c[name] for name in index.key)))
        .subquery()
    )


def _time_at_risk(population: Population, entries: sa.Subquery, exit_is_its_own: bool) -> sa.CTE:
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

    def from_index(moment: Value) -> Value:
        return moment - entry.start_time if population.is_timed else days_between(entry.start_date, moment)

    return sa.select(
        *entry["row_id", "person_id", "start_date", "period_start", "period_end", "known", "in_study", "position"],
        *([entry.start_time] if population.is_timed else []),
        entry.end_date,
        from_index(entry.began).label("began"),
        from_index(first).label("first_at_risk"),
        from_index(last).label("last_at_risk"),
        one_if(planned > observed).label("cut_short"),
    ).cte("at_risk")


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


def _rules(population: Population, followed: sa.Subquery) -> Iterator[tuple[Step, Value]]:
    """Yields each attrition step with the condition that keeps a row."""
    row = followed.c
    day = DAY if population.is_timed else 1
    yield "dates", row.in_study == whole(1)
    yield "person", row.known == whole(1)
    yield "first_entry", row.position == whole(1)
    yield "washout", days_between(row.period_start, row.start_date) >= whole(population.washout)
    no_prior = row.prior_offset.is_(None)
    yield "prior_outcome", no_prior | (row.prior_offset <= whole(-(population.prior_outcome_lookback or 0) * day))
    if population.stop_at_outcome:
        yield "before_outcome", no_prior | (row.prior_offset < row.began)
    long_enough = row.last_at_risk - row.first_at_risk >= whole((population.min_follow_up or 0) * day)
    if population.keep_cases:
        long_enough |= row.outcome_offset.is_not(None)
    yield "follow_up", long_enough
