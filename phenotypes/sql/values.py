"""Compiles the reading of values. A join of every row with every value in its window would grow as their product,
so the values in reach of a person's rows come back once, in order, and `phenotypes.series` finds each window in them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from phenotypes.criteria import Records
from phenotypes.predictors import ValuePredictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, add_days, whole
from phenotypes.sql.index_rows import IndexRows


def value_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, ValuePredictor]
) -> Iterator[tuple[Query, list[str]]]:
    """Queries of (first_row, start_time) and of a value with its unit or a coded result, each with its predictors."""
    if not predictors:
        return
    row = index.table.c
    query = sa.select(
        row.person_id,
        sa.func.min(row.row_id).label("first_row"),
        sa.func.min(row.start_date).label("first_date"),
        sa.func.max(row.start_date).label("last_date"),
    )
    spans = compiler.plan.stage("spans", "Listing index rows", query.group_by(row.person_id))
    by_records: dict[tuple[Records, tuple[str, ...]], list[str]] = {}
    for name, item in predictors.items():
        read: tuple[str, ...] = ("result",) if item.results else ("value", "unit") if item.reads_values else ()
        by_records.setdefault((item.records(), read), []).append(name)
    for (kind, read), names in by_records.items():
        records = compiler.judge.select(kind, ["person_id", "start_date", "start_time", "record_id", *read]).subquery()
        record = records.c
        conditions = [record.person_id == spans.c.person_id, record.start_date.is_not(None)]
        first, last = _days_in_reach([predictors[name] for name in names])
        if math.isfinite(first):
            conditions.append(record.start_date >= add_days(spans.c.first_date, int(first)))
        if math.isfinite(last):
            conditions.append(record.start_date <= add_days(spans.c.last_date, int(last)))
        if read:
            conditions.append(record.result != whole(0) if "result" in read else record.value.is_not(None))
        values = [sa.func.coalesce(record.unit, whole(0)).label(key) if key == "unit" else record[key] for key in read]
        found = sa.select(spans.c.first_row, record.start_time, *values).join_from(spans, records, sa.and_(*conditions))
        yield found.order_by(spans.c.first_row, record.start_time, record.record_id, *values), names


def _days_in_reach(predictors: Sequence[ValuePredictor]) -> tuple[float, float]:
    firsts, lasts = [], []
    for item in predictors:
        first_hour, last_hour = item.hours.first if item.hours else None, item.last_hour()
        by_first = item.first_day(), first_hour.offset // 24 if first_hour else None
        by_last = item.last_day(), None if last_hour is None else math.ceil(last_hour / 24)
        firsts.append(max((day for day in by_first if day is not None), default=-math.inf))
        lasts.append(min((day for day in by_last if day is not None), default=math.inf))
    return min(firsts), max(lasts)
