"""Compiles the predictors that take more from the records in a window than their presence or their number.

Most persons have few rows, which are joined to their records. For the others, that would take the product of both
numbers. So their records are fetched with their ranges of rows, for `phenotypes.extraction.range_summaries`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.predictors import EventPredictor, EventTake
from phenotypes.language.windows import DAY
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, Value, add_days, capped, days_between, whole
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.predictors.events import RowWindow, cell_of, kind_of
from phenotypes.sql.predictors.ranges import bounds_of, ranges_of
from phenotypes.sql.times import add_seconds, day_number, start_of_day

_ATTRIBUTES = {
    "concepts": ["concept"],
    "start_dates": [],
    "length": ["end_date"],
    "days_so_far": [],
    "days_left": ["end_date"],
    "last_by_unit": ["value", "unit"],
}
_LARGEST_VALUE = 10**12  # beyond it a value is implausible whatever it measures
_MOST_ROWS_JOINED = 100  # of one person


@dataclass(frozen=True)
class Summary:
    """Holds the queries for some predictors that differ only in their concept sets."""

    take: EventTake
    tags: dict[str, int]
    of_cells: Query  # the cells of the persons with few rows, and their values
    of_ranges: Sequence[Query]  # the records of the other persons


def is_summary(predictor: EventPredictor) -> bool:
    return predictor.take in _ATTRIBUTES


def summaries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> Iterator[Summary]:
    alike: dict[tuple[EventTake, RowWindow, Records | str, bool], dict[str, str | None]] = {}
    for name, item in predictors.items():
        kind, concept_set = kind_of(item)
        alike.setdefault((item.take, RowWindow.of(item, index), kind, concept_set is None), {})[name] = concept_set
    for (take, window, kind, _), sets in alike.items():
        columns = list(dict.fromkeys([*window.columns(), *_ATTRIBUTES[take]]))
        tag = whole(0)
        records: sa.FromClause
        if isinstance(kind, str):
            records = compiler.cohort(kind, timed=any(name.endswith("_time") for name in columns))
        elif listed := [name for name in sets.values() if name]:
            near = index.near(predictors[name] for name in sets)
            records = compiler.criteria.reader.select(kind, [*columns, "set_id"], listed, near).subquery()
            tag = records.c.set_id
        else:
            records = compiler.criteria.select(kind, columns).subquery()
        rows = index.table
        span = index.spans.c
        has_few_rows = span.number_of_rows <= whole(_MOST_ROWS_JOINED)
        seen = (
            sa.select(cell_of(tag, rows.c.row_id), rows.c.start_date.label("index_date"), *records.c[tuple(columns)])
            .join_from(rows, records, window.holds(records, rows))
            .where(rows.c.person_id.in_(sa.select(span.person_id).where(has_few_rows)))
        )
        predictor = predictors[next(iter(sets))]
        of_ranges = [
            query.add_columns(tag.label("tag")).where(~has_few_rows)
            for query in _scored_ranges(records, index, window, predictor)
        ]
        tags = {name: compiler.members.id_of(concept_set) if concept_set else 0 for name, concept_set in sets.items()}
        yield Summary(take, tags, _summarised(seen.subquery(), predictor), of_ranges)


def _summarised(seen: sa.Subquery, predictor: EventPredictor) -> Query:
    take = predictor.take
    record = seen.c
    value: Value
    if take == "last_by_unit":
        return _last_by_unit(seen)
    if take == "length":
        last_day_seen = add_days(record.index_date, _last_day_seen(predictor))
        value = sa.func.max(days_between(record.start_date, capped(record.end_date, last_day_seen)))
    elif take == "days_so_far":
        value = sa.func.max(days_between(record.start_date, record.index_date))
    elif take == "days_left":
        value = sa.func.max(days_between(record.index_date, record.end_date))
    else:
        value = sa.func.count(record["concept" if take == "concepts" else "start_date"].distinct())
    events = sa.cast(value, sa.Integer).label("events")
    return sa.select(record.cell, events).group_by(record.cell).having(value > whole(0))


def _last_by_unit(seen: sa.Subquery) -> Query:
    """Takes the lowest value of the last day for each unit, and adds them up, as HADES does with a repeated id."""
    record = seen.c
    order = [record.start_date.desc(), record.value]
    position = sa.func.row_number().over(partition_by=[record.cell, record.unit], order_by=order)
    ranked = (
        sa.select(record.cell, record.value, position.label("position")).where(_has_usable_value(seen)).subquery().c
    )
    total = sa.cast(sa.func.sum(ranked.value), sa.Double).label("events")
    return sa.select(ranked.cell, total).where(ranked.position == whole(1)).group_by(ranked.cell)


def _scored_ranges(
    records: sa.FromClause, index: IndexRows, window: RowWindow, predictor: EventPredictor
) -> list[sa.Select[*tuple[Any, ...]]]:
    """Selects each record's range of rows, with an `item` and a `score`. In a row, each item's highest score counts.

    For a number of days, the item is 1, 0 or -1: the days are the score plus that many times the index date.
    """
    record = records.c
    earliest, latest = bounds_of(window, records)

    def scored(
        item: Value, score: Value, earliest: list[Value] = earliest, latest: list[Value] = latest
    ) -> sa.Select[*tuple[Any, ...]]:
        query = ranges_of(records, index, earliest, latest).add_columns(item.label("item"), score.label("score"))
        return query.where(item.is_not(None), score.is_not(None))

    start = day_number(record.start_date)
    match predictor.take:
        case "concepts":
            return [scored(record.concept, whole(0))]
        case "start_dates":
            return [scored(start, whole(0))]
        case "days_so_far":
            return [scored(whole(1), -start)]
        case "days_left":
            return [scored(whole(-1), day_number(record.end_date))]
        case "length":
            last_day_seen = _last_day_seen(predictor)
            end_is_seen = add_seconds(start_of_day(record.end_date), -last_day_seen * DAY)
            return [
                scored(whole(0), day_number(record.end_date) - start, earliest=[*earliest, end_is_seen]),
                scored(whole(1), whole(last_day_seen) - start, latest=[*latest, add_seconds(end_is_seen, -1)]),
            ]
    value = sa.cast(record.value, sa.Double).label("value")
    return [scored(record.unit, start).add_columns(value).where(_has_usable_value(records))]


def _last_day_seen(predictor: EventPredictor) -> int:
    """A record that goes on is cut where the predictor stops looking, so that its later end cannot leak."""
    return min(predictor.last_day() or 0, 0)


def _has_usable_value(records: sa.FromClause) -> Value:
    return records.c.unit.is_not(None) & records.c.value.between(whole(-_LARGEST_VALUE), whole(_LARGEST_VALUE))
