"""Compiles the predictors of events for persons with many rows, where a join would pair each row with each record.

A record lies in the windows of all the rows whose index time is in one range. So each record is fetched once, with the
bounds of that range, and `phenotypes.extraction.range_counts` counts the ranges that cover each row.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from phenotypes.language.predictors import EventPredictor
from phenotypes.language.windows import DAY, HOUR
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, Value, whole
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.predictors.events import RowWindow, tagged_records
from phenotypes.sql.times import add_seconds, end_of_day, start_of_day

EARLIEST, LATEST = "earliest", "latest"  # the names of the bounds start with these
_AFTER_ALL = 2**40


def is_counted_by_ranges(predictor: EventPredictor, index: IndexRows) -> bool:
    return index.has_many_rows_each or predictor.hours is not None


def range_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> Iterator[tuple[Query, dict[str, int]]]:
    """Yields a query for each window, with the tag of each of its predictors."""
    for window, records, tags in tagged_records(compiler, index, predictors):
        yield ranges_of(records, index, *bounds_of(window, records)).add_columns(records.c.tag), tags


def ranges_of(
    records: sa.FromClause, index: IndexRows, earliest: Sequence[Value], latest: Sequence[Value]
) -> sa.Select[*tuple[Any, ...]]:
    """Selects, for each record that may lie in a row's window, its person's first row and the bounds of its range."""
    span = index.spans.c
    # These also drop a record that lacks one of its bounds, and which thus lies in no window.
    in_reach = [bound <= end_of_day(span.last_date) for bound in earliest]
    in_reach += [bound >= start_of_day(span.first_date) for bound in latest]
    query = sa.select(
        span.first_row,
        *(bound.label(f"{EARLIEST}{number}") for number, bound in enumerate(earliest)),
        *(bound.label(f"{LATEST}{number}") for number, bound in enumerate(latest)),
    )
    return query.join_from(index.spans, records, sa.and_(records.c.person_id == span.person_id, *in_reach))


def bounds_of(window: RowWindow, records: sa.FromClause) -> tuple[list[Value], list[Value]]:
    """Solves `RowWindow.holds` for the index time. Returns its lower bounds and its upper bounds."""
    record = records.c
    earliest = []
    latest = []
    for column, windows in (("start_date", window.scope.starts), ("end_date", window.scope.ends)):
        for days in windows:
            if days.last:
                earliest.append(add_seconds(start_of_day(record[column]), -days.last.offset * DAY))
            if days.first:
                latest.append(add_seconds(end_of_day(record[column]), -days.first.offset * DAY))
    if window.hours and window.hours.last:
        earliest.append(add_seconds(record.start_time, -window.hours.last.offset * HOUR))
    if window.hours and window.hours.first:
        latest.append(add_seconds(record.start_time, -window.hours.first.offset * HOUR))
    if window.has_started:
        earliest.append(record.start_time)
    if window.has_ended:
        earliest.append(record.end_time)
    if window.under_way:
        latest.append(sa.func.coalesce(record.end_time, whole(_AFTER_ALL)))
    return earliest, latest
