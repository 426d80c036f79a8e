"""Compiles the presence of concept sets in windows that differ only in how far back they look.

    day      -365          -30     -1
    depth 0                 [=======]
    depth 1    [====================]

A table is then read once, with no stage, and joined on its widest window. Each record is tagged with its set and with
the depth of the narrowest window that holds it. A predictor has the tags of its set, up to the depth of its window.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.local_data import ERA_SOURCES
from phenotypes.language.predictors import EventPredictor
from phenotypes.language.windows import Window, first_day_of, last_day_of
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query, Value, add_days, whole
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.predictors.events import RowWindow, cell_of, kind_of


@dataclass(frozen=True, order=True)
class _Lookback:
    """Says how many days before the index date a record may start, and how many it may end."""

    start: float
    end: float

    @classmethod
    def of(cls, predictor: EventPredictor) -> "_Lookback":
        return cls(_days_back(predictor.start_windows()), _days_back(predictor.end_windows()))

    def holds(self, records: sa.FromClause, rows: sa.FromClause) -> Iterator[Value]:
        for column, days in (("start_date", self.start), ("end_date", self.end)):
            if math.isfinite(days):
                yield records.c[column] >= add_days(rows.c.start_date, -int(days))


def _days_back(windows: Iterable[Window]) -> float:
    first_day = first_day_of(windows)
    return math.inf if first_day is None else -first_day


def nested_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> Iterator[tuple[Query, dict[str, range]]]:
    """Yields a query of cells for each table whose predictors are nested, with their tags. It leaves out all others."""
    by_table: dict[str, dict[str, EventPredictor]] = {}
    for name, item in predictors.items():
        kind, concept_set = kind_of(item)
        if concept_set and item.take == "presence":
            assert isinstance(kind, Records)
            by_table.setdefault(DOMAINS[kind.domain].table, {})[name] = item
    for of_table in by_table.values():
        if _are_nested(of_table.values()):
            yield _query(compiler, index, of_table)


def _are_nested(predictors: Collection[EventPredictor]) -> bool:
    shapes = {
        (kind_of(item)[0], item.under_way, last_day_of(item.start_windows()), last_day_of(item.end_windows()))
        for item in predictors
    }
    lookbacks = sorted(set(map(_Lookback.of, predictors)))
    return len(shapes) == 1 and all(inner.end <= outer.end for inner, outer in pairwise(lookbacks))


def _query(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> tuple[Query, dict[str, range]]:
    windows = {_Lookback.of(item): RowWindow.of(item, index) for item in predictors.values()}
    lookbacks = sorted(windows)
    depths = {name: lookbacks.index(_Lookback.of(item)) for name, item in predictors.items()}
    sets = {name: str(kind_of(item)[1]) for name, item in predictors.items()}
    # The sets of wider windows get lower ids, so that one comparison passes over most that a window does not need.
    widest_first = sorted(predictors, key=lambda name: -depths[name])
    set_ids = {name: compiler.members.id_of(sets[name]) for name in widest_first}
    kind, _ = kind_of(next(iter(predictors.values())))
    assert isinstance(kind, Records)

    columns = dict.fromkeys(name for window in windows.values() for name in window.columns())
    records = compiler.criteria.reader.select(kind, [*columns, "set_id"], list(sets.values()), in_place=True).subquery()
    rows = index.table
    tag: Value = records.c.set_id
    if len(lookbacks) > 1:
        cases = []
        for depth, lookback in enumerate(lookbacks):
            last_id = max(set_ids[name] for name in predictors if depths[name] >= depth)
            cases.append((sa.and_(records.c.set_id <= whole(last_id), *lookback.holds(records, rows)), whole(depth)))
        tag = tag * whole(len(lookbacks)) + sa.case(*cases)
    in_widest = windows[lookbacks[-1]].holds(records, rows)
    cell = sa.select(cell_of(tag, rows.c.row_id)).join_from(rows, records, in_widest).subquery().c.cell
    query = sa.select(cell).where(cell.is_not(None))
    if DOMAINS[kind.domain].table not in ERA_SOURCES:
        query = query.group_by(cell)  # A cell seldom has many eras, so fetching them all costs less than grouping them.
    first_tags = {name: set_id * len(lookbacks) for name, set_id in set_ids.items()}
    return query, {name: range(first, first + depths[name] + 1) for name, first in first_tags.items()}
