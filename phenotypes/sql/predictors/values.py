"""Compiles the queries that fetch the records of value predictors.

Joining every row to every value in its window would give their product. So the values near a person's rows are
fetched once, and `phenotypes.extraction.series` finds each row's window among them.
"""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import Domain
from phenotypes.language.predictors import ValuePredictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, whole
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.records import split_concept_set
from phenotypes.sql.signs import has_signs

_SELECTED = Domain("", "", "record_id", "start_date")  # describes the columns of records once they are selected


def value_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, ValuePredictor]
) -> Iterator[tuple[Query, dict[str, int]]]:
    """Yields queries of records with their values, each together with the tag of each of its predictors."""
    by_kind: dict[tuple[Records, tuple[str, ...], bool], dict[str, str | None]] = {}
    for name, item in predictors.items():
        read = _attributes_read(item)
        kind, concept_set = split_concept_set(item.records())
        by_kind.setdefault((kind, read, concept_set is not None), {})[name] = concept_set
    for (kind, read, by_set), sets in by_kind.items():
        near = index.near(predictors[name] for name in sets)
        names = ["person_id", "start_date", "start_time", "record_id", *read]
        if by_set:
            listed = [name for name in sets.values() if name]
            records = compiler.criteria.reader.select(kind, [*names, "set_id"], listed, near).subquery()
        else:
            records = compiler.criteria.select(kind, names, near).add_columns(whole(0).label("set_id")).subquery()
        record = records.c
        spans = near.spans
        conditions = [near.reach.may_hold(_SELECTED, records, spans), record.start_date.is_not(None)]
        if read:
            conditions.append(record.result != whole(0) if "result" in read else record.value.is_not(None))
        values = [
            sa.func.coalesce(record[key], whole(0)).label(key) if key in ("unit", "record_id") else record[key]
            for key in ("record_id", *read)
        ]
        found = sa.select(record.set_id.label("tag"), spans.c.first_row, record.start_time, *values)
        tags = {name: compiler.members.id_of(concept_set) if concept_set else 0 for name, concept_set in sets.items()}
        yield found.join_from(spans, records, sa.and_(*conditions)), tags


def _attributes_read(predictor: ValuePredictor) -> tuple[str, ...]:
    if predictor.results:
        return ("result",)
    if predictor.reads_values:
        return ("value", "unit", "sign") if has_signs(predictor) else ("value", "unit")
    return ()
