"""Compiles the reading of values. A join of every row with every value in its window would grow as their product,
so the values in reach of a person's rows come back once, in order, and `phenotypes.series` finds each window in them.
"""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from phenotypes.criteria import Records
from phenotypes.domains import Domain
from phenotypes.predictors import ValuePredictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, whole
from phenotypes.sql.index_rows import IndexRows

_SELECTED = Domain("", "", "record_id", "start_date")  # records, under the names that they are selected as


def value_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, ValuePredictor]
) -> Iterator[tuple[Query, list[str]]]:
    """Queries of (first_row, start_time) and of a value with its unit or a coded result, each with its predictors."""
    by_records: dict[tuple[Records, tuple[str, ...]], list[str]] = {}
    for name, item in predictors.items():
        read: tuple[str, ...] = ("result",) if item.results else ("value", "unit") if item.reads_values else ()
        by_records.setdefault((item.records(), read), []).append(name)
    for (kind, read), names in by_records.items():
        near, names_read = index.near(predictors[name] for name in names), ["start_time", "record_id", *read]
        records = compiler.judge.select(kind, ["person_id", "start_date", *names_read], near).subquery()
        record, spans = records.c, near.spans
        conditions = [near.reach.may_hold(_SELECTED, records, spans), record.start_date.is_not(None)]
        if read:
            conditions.append(record.result != whole(0) if "result" in read else record.value.is_not(None))
        values = [sa.func.coalesce(record.unit, whole(0)).label(key) if key == "unit" else record[key] for key in read]
        found = sa.select(spans.c.first_row, record.start_time, *values).join_from(spans, records, sa.and_(*conditions))
        yield found.order_by(spans.c.first_row, record.start_time, record.record_id, *values), names
