"""Lets a cluster's executors take values and counts from the rows' windows, so that no record comes to the driver.

Each executor treats some persons as if they were a whole site, with the code that the other back ends run.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import get_args

import numpy as np
import sqlalchemy as sa

from phenotypes.databases.base import Columns, Workspace
from phenotypes.databases.distributed import PERSON, ROW, DistributedDatabase
from phenotypes.extraction.range_counts import RangeCounts
from phenotypes.extraction.rows import SparseColumn, SpilledColumn
from phenotypes.extraction.series import Discard, Moments, Selection
from phenotypes.extraction.series_reading import SeriesReader
from phenotypes.extraction.spill import Kept, Spill
from phenotypes.language.predictors import EventTake, ValuePredictor
from phenotypes.sql.expressions import Query
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.times import end_of_day

_Pieces = dict[str, list[Kept]]  # each array of one predictor, part by part


class DistributedWindows:
    def __init__(self, database: DistributedDatabase, index: IndexRows, length: int) -> None:
        """`length` is the number of index rows."""
        self._database = database
        self._index = index
        self._length = length
        self._spill = Spill(database.workspace)

    def counts(self, query: Query, takes: Mapping[str, tuple[int, EventTake]]) -> Iterator[tuple[str, SparseColumn]]:
        """Counts the records of one of `range_queries`. Each predictor comes with its tag."""
        results = self._database.by_persons(self._rows(), query, partial(_counts_of_a_part, list(takes.values())))
        for name, pieces in self._by_predictor(results, takes):
            rows = np.concatenate([np.zeros(0, np.uint32), *(piece[:] for piece in pieces["rows"])])
            order = np.argsort(rows)
            counts = np.concatenate([piece[:] for piece in pieces["counts"]])[order] if pieces["counts"] else 1
            yield name, SparseColumn(rows[order], counts)

    def values(
        self, query: Query, predictors: Mapping[str, tuple[int, ValuePredictor]]
    ) -> Iterator[tuple[str, SpilledColumn]]:
        """Takes values from the records of one of `value_queries`. Each predictor comes with its tag."""
        results = self._database.by_persons(self._rows(), query, partial(_values_of_a_part, predictors))
        for name, pieces in self._by_predictor(results, predictors):
            values = np.full(self._length, np.nan)
            for rows, found in zip(pieces["rows"], pieces["values"], strict=True):
                values[rows[:]] = found[:]
            discarded = {kind: self._marked(pieces[kind]) for kind in get_args(Discard) if kind in pieces}
            yield name, SpilledColumn(self._spill.keep(values), discarded)

    def _rows(self) -> Query:
        row = self._index.table.c
        span = self._index.spans.c
        time = row.start_time if self._index.with_times else end_of_day(row.start_date)
        return sa.select(row[ROW], span[PERSON], time.label("index_time")).join_from(
            self._index.table, self._index.spans, row.person_id == span.person_id
        )

    def _by_predictor(self, results: Iterable[Columns], names: Iterable[str]) -> Iterator[tuple[str, _Pieces]]:
        unordered = Spill(self._database.workspace)
        pieces: dict[int, _Pieces] = defaultdict(partial(defaultdict, list))
        for result in results:
            of_predictor = pieces[int(result.pop("predictor"))]
            for key, values in result.items():
                of_predictor[key].append(unordered.keep(values))
        return ((name, pieces[number]) for number, name in enumerate(names))

    def _marked(self, pieces: Iterable[Kept]) -> Kept:
        flags = np.zeros(self._length, dtype=bool)
        for rows in pieces:
            flags[rows[:]] = True
        return self._spill.keep(flags)


def _as_a_site(rows: Columns, records: Columns) -> tuple[Moments, list[Columns]]:
    """Numbers the rows of a part from 0. Returns them, and the batches of their records."""
    moments = Moments(rows[PERSON].astype(np.int64), rows["index_time"].astype(np.int64))
    renumbered = records | {PERSON: np.searchsorted(rows[ROW], records[PERSON])}
    return moments, [renumbered] if len(records[PERSON]) else []


def _counts_of_a_part(takes: list[tuple[int, EventTake]], rows: Columns, records: Columns) -> Iterator[Columns]:
    moments, batches = _as_a_site(rows, records)
    counts = RangeCounts(batches, moments)
    for number, (tag, take) in enumerate(takes):
        column = counts.column(tag, take)
        result = {"predictor": np.array(number), "rows": rows[ROW][column.rows[:]].astype(np.uint32)}
        yield result if isinstance(column.values, int) else result | {"counts": column.values[:]}


def _values_of_a_part(
    predictors: Mapping[str, tuple[int, ValuePredictor]], rows: Columns, records: Columns
) -> Iterator[Columns]:
    moments, batches = _as_a_site(rows, records)
    row_ids = rows[ROW].astype(np.uint32)
    every_row = Selection(np.arange(len(row_ids)))
    # The part is in memory already, and none of it is to be written to an executor's disk.
    columns = SeriesReader(moments, Workspace(memory_gb=math.inf)).columns(batches, predictors)
    for number, name in enumerate(predictors):
        values = columns[name].at(every_row)
        has_value = ~np.isnan(values)
        result: Columns = {kind: row_ids[flags] for kind, flags in columns[name].discarded(every_row).items()}
        yield result | {"predictor": np.array(number), "rows": row_ids[has_value], "values": values[has_value]}
