"""Joining a person's date intervals: for cohort eras, drug eras and overlapping observation periods alike."""

import sqlalchemy as sa

from phenotypes.sql.expressions import Query, add_days, whole


def merged(intervals: sa.FromClause, gap: int) -> Query:
    """Join each interval to those before it, if it starts at most `gap` days after their latest end."""
    person, start, end = intervals.c.person_id, intervals.c.start_date, intervals.c.end_date
    latest_end = sa.func.max(end).over(partition_by=person, order_by=[start, end], rows=(None, -1))
    opens = sa.case((add_days(latest_end, gap) >= start, whole(0)), else_=whole(1))
    marked = sa.select(person, start, end, opens.label("opens")).subquery()
    era = sa.func.sum(marked.c.opens).over(
        partition_by=marked.c.person_id, order_by=[marked.c.start_date, marked.c.opens.desc()], rows=(None, 0)
    )
    eras = sa.select(marked, era.label("era")).subquery()
    return sa.select(
        eras.c.person_id,
        sa.func.min(eras.c.start_date).label("start_date"),
        sa.func.max(eras.c.end_date).label("end_date"),
    ).group_by(eras.c.person_id, eras.c.era)
