"""Compiles predictors: one join per window, returning only the values that are not 0."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from phenotypes.logic import Scope
from phenotypes.predictors import CohortPredictor, PersonPredictor, Predictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, age_on, one_if, stacked, whole
from phenotypes.sql.filters import in_scope, person_columns, person_passes, record_columns


def person_query(
    compiler: CohortCompiler, rows: sa.TableClause, predictors: Sequence[Predictor], traits: Sequence[str]
) -> Query:
    """The index rows in order. Column `p<i>` holds the i-th predictor, if it is one of the person.

    Traits are further columns of `person`, with 0 where they are missing.
    """
    tests = {tag: item.demographic() for tag, item in enumerate(predictors) if isinstance(item, PersonPredictor)}
    columns = {name for test in tests.values() for name in (person_columns(test) if test else ["year_of_birth"])}
    person = compiler.persons.table(*sorted({*columns, *traits}))
    values = [
        (
            one_if(person_passes(test, rows, person, compiler.members))
            if test
            # Rows without a year of birth are in no population; the 0 only keeps the column free of nulls.
            else sa.func.coalesce(age_on(rows.c.start_date, person.c.year_of_birth), whole(0))
        ).label(f"p{tag}")
        for tag, test in tests.items()
    ]
    values += [sa.func.coalesce(person.c[trait], whole(0)).label(trait) for trait in traits]
    return (
        sa.select(rows.c.person_id, rows.c.start_date, *values)
        .outerjoin_from(rows, person, person.c.person_id == rows.c.person_id)
        .order_by(rows.c.row_id)
    )


def event_queries(
    compiler: CohortCompiler,
    cohorts: Mapping[str, sa.TableClause],
    rows: sa.TableClause,
    predictors: Sequence[Predictor],
) -> list[Query]:
    """Queries of (tag, row_id, events), where the tag is a predictor's position."""
    by_scope: dict[Scope, list[Query]] = {}
    for tag, predictor in enumerate(predictors):
        if isinstance(predictor, PersonPredictor):
            continue
        scope = Scope(any_period=True).narrowed(predictor)
        if isinstance(predictor, CohortPredictor):
            events = sa.select(*cohorts[predictor.cohort].c[tuple(record_columns(scope))])
        else:
            events = compiler.judge.select(predictor.records(), record_columns(scope))
        by_scope.setdefault(scope, []).append(events.add_columns(whole(tag).label("tag")))
    queries: list[Query] = []
    for scope, tagged in by_scope.items():
        records = stacked(tagged).subquery()
        keys = records.c.tag, rows.c.row_id
        counts = sa.select(*keys, sa.cast(sa.func.count(), sa.Integer).label("events"))
        queries.append(counts.join_from(rows, records, in_scope(records, scope, rows)).group_by(*keys))
    return queries
