"""Compiles populations: the index rows that all analyses share, and each analysis's rules and outcome."""

from collections.abc import Iterable, Iterator, Mapping

import sqlalchemy as sa

from phenotypes.populations import Population, Step
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, Value, capped, date_value, days_between, one_if, stacked, whole
from phenotypes.sql.filters import date_of
from phenotypes.windows import Day

Cohorts = Mapping[str, sa.TableClause]


def index_rows(
    compiler: CohortCompiler, cohorts: Cohorts, populations: Iterable[Population], needs_age: bool
) -> sa.TableClause:
    """Each person and index date once, numbered from 0 in that order, with its observation period."""
    dates = [
        sa.select(cohorts[target].c.person_id, cohorts[target].c[f"{index}_date"].label("start_date"))
        for target, index in dict.fromkeys((population.target, population.index) for population in populations)
    ]
    rows = sa.select(stacked(dates).subquery()).distinct().subquery()
    periods, person = compiler.persons.periods, compiler.persons.table(*["year_of_birth"] * needs_age)
    known = periods.c.person_id.is_not(None) & person.c["year_of_birth" if needs_age else "person_id"].is_not(None)
    query = sa.select(
        (sa.func.row_number().over(order_by=list(rows.c)) - whole(1)).label("row_id"),
        rows,
        rows.c.start_date.label("end_date"),
        periods.c.start_date.label("period_start"),
        periods.c.end_date.label("period_end"),
        one_if(known).label("known"),
    ).select_from(
        rows.outerjoin(periods, compiler.persons.period_holds(rows.c.person_id, rows.c.start_date)).outerjoin(
            person, person.c.person_id == rows.c.person_id
        )
    )
    return compiler.plan.stage("index_rows", "Listing index rows", query)


def population_query(population: Population, cohorts: Cohorts, rows: sa.TableClause) -> Query:
    """Every entry of the target, with its follow-up and the number of attrition steps that it passes."""
    at_risk = _time_at_risk(population, _entries(population, cohorts[population.target], rows))
    entry, outcomes = at_risk.c, cohorts[population.outcome]
    date = outcomes.c.start_date
    day = days_between(entry.start_date, date)
    day_at_risk = sa.case((day.between(entry.first_day, entry.last_day), day))
    seen = (outcomes.c.person_id == entry.person_id) & date.between(entry.period_start, entry.period_end)
    followed = (
        sa.select(
            at_risk,
            sa.func.count(day_at_risk.distinct()).label("outcome_days"),
            sa.func.min(day_at_risk).label("outcome_day"),
            sa.func.max(sa.case((day < entry.first_day, day))).label("prior_day"),
        )
        .outerjoin_from(at_risk, outcomes, seen)
        .group_by(*entry)
        .subquery()
    )
    row = followed.c
    kept_if = dict(_rules(population, followed))
    passed = sa.case(
        *((one_if(kept_if[step]) == whole(0), whole(done)) for done, step in enumerate(population.steps()) if done),
        else_=whole(len(population.steps())),
    )
    return sa.select(
        row.row_id,
        passed.label("steps_passed"),
        row.outcome_days,
        sa.func.coalesce(row.outcome_day, whole(0)).label("outcome_day"),
        sa.func.coalesce(row.last_day - row.first_day + whole(1), whole(0)).label("days_at_risk"),
        row.cut_short,
    ).order_by(row.row_id, row.position)


def _entries(population: Population, target: sa.TableClause, rows: sa.TableClause) -> sa.Subquery:
    index_date = rows.c.start_date
    end: Value = target.c.end_date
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
        end, period_end = capped(end, until), capped(period_end, until)
    in_study = one_if(sa.and_(*in_dates))
    order = [in_study.desc(), rows.c.known.desc(), index_date, target.c.end_date]
    on = (rows.c.person_id == target.c.person_id) & (index_date == target.c[f"{population.index}_date"])
    return (
        sa.select(
            *rows.c["row_id", "person_id", "start_date", "period_start", "known"],
            end.label("end_date"),
            period_end.label("period_end"),
            in_study.label("in_study"),
            sa.func.row_number().over(partition_by=rows.c.person_id, order_by=order).label("position"),
        )
        .join_from(target, rows, on)
        .subquery()
    )


def _time_at_risk(population: Population, entries: sa.Subquery) -> sa.Subquery:
    entry = entries.c
    first = date_of(population.first_day, entries)
    planned = date_of(population.days.last or Day(0, "observation_end"), entries)
    if population.stop_at_exit:
        planned = capped(planned, entry.end_date)
    last = capped(planned, entry.period_end)
    return sa.select(
        *entry["row_id", "person_id", "start_date", "period_start", "period_end", "known", "in_study", "position"],
        days_between(entry.start_date, first).label("first_day"),
        days_between(entry.start_date, last).label("last_day"),
        one_if(planned > entry.period_end).label("cut_short"),
    ).subquery()


def _rules(population: Population, followed: sa.Subquery) -> Iterator[tuple[Step, Value]]:
    row = followed.c
    yield "dates", row.in_study == whole(1)
    yield "person", row.known == whole(1)
    yield "first_entry", row.position == whole(1)
    yield "washout", days_between(row.period_start, row.start_date) >= whole(population.washout)
    yield "prior_outcome", row.prior_day.is_(None) | (row.prior_day <= whole(-(population.prior_outcome_lookback or 0)))
    long_enough = row.last_day - row.first_day >= whole(population.min_follow_up or 0)
    yield "follow_up", long_enough | (row.outcome_days > whole(0)) if population.keep_cases else long_enough
