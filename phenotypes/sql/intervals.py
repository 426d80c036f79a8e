"""Merges a person's date intervals, for cohort eras, drug eras and overlapping observation periods."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from phenotypes.sql.expressions import Query, Value, add_days, one_if, stacked, whole
from phenotypes.sql.times import TIMES


def merged(intervals: sa.FromClause, gap: int, within: Sequence[str] = (), summed: Sequence[str] = ()) -> Query:
    """Joins each interval to those before it, if it starts at most `gap` days after their latest end.

    Only intervals that agree in the columns `within` are joined. The whole numbers in `summed` are added up.
    """
    keys = ("person_id", *within)
    start, end = intervals.c["start_date", "end_date"]
    latest_end = sa.func.max(end).over(partition_by=list(intervals.c[keys]), order_by=[start, end], rows=(None, -1))
    opens = sa.case((add_days(latest_end, gap) >= start, whole(0)), else_=whole(1))
    marked = sa.select(*intervals.c[(*keys, *_bounds(intervals), *summed)], opens.label("opens")).subquery()
    era = sa.func.sum(marked.c.opens).over(
        partition_by=list(marked.c[keys]), order_by=[marked.c.start_date, marked.c.opens.desc()], rows=(None, 0)
    )
    eras = sa.select(marked, era.label("era")).subquery()
    totals = (sa.cast(sa.func.sum(eras.c[name]), sa.BigInteger).label(name) for name in summed)
    return sa.select(*eras.c[keys], *_outermost(eras), *totals).group_by(*eras.c[keys], eras.c.era)


def merged_where_few(rows: sa.FromClause, gap: int) -> Query:
    """Does what `merged` does, more quickly if most persons are left with one interval. Only the others are sorted."""
    person = rows.c.person_id
    is_one = one_if(sa.func.max(rows.c.start_date) <= add_days(sa.func.min(rows.c.end_date), gap))
    span = sa.select(person, *_outermost(rows), is_one.label("is_one")).group_by(person).cte("spans").c
    single = sa.select(*(column for column in span if column.name != "is_one")).where(span.is_one == whole(1))
    several = sa.select(rows).where(person.in_(sa.select(span.person_id).where(span.is_one == whole(0))))
    return stacked([single, merged(several.subquery(), gap)])


def _bounds(intervals: sa.FromClause) -> list[str]:
    return ["start_date", "end_date", *(name for name in TIMES if name in intervals.c)]


def _outermost(intervals: sa.FromClause) -> Iterator[Value]:
    for name in _bounds(intervals):
        outermost = sa.func.min if name.startswith("start") else sa.func.max
        yield outermost(intervals.c[name]).label(name)
