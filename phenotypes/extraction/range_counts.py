"""Counts the records in each row's window, from the range of index times at which each record counts.

rows       0   1   2   3   4
records        [=======]
                   [=======]
steps         +1  +1      -1  -1
counts     0   1   2   2   1
"""

from collections.abc import Iterable

import numpy as np

from fieldtest_core.arrays import IntArray, starts_run
from phenotypes.databases.base import Columns
from phenotypes.extraction.rows import SparseColumn
from phenotypes.extraction.series import FURTHEST, Moments, sort_key
from phenotypes.language.predictors import EventTake
from phenotypes.sql.predictors.events import ROWS_PER_TAG
from phenotypes.sql.predictors.ranges import EARLIEST, LATEST

_Steps = tuple[IntArray, IntArray]  # the cells at which a count changes, and by how much


class RangeCounts:
    def __init__(self, batches: Iterable[Columns], moments: Moments) -> None:
        """`batches` is the answer to one of `range_queries`."""
        row_keys = sort_key(moments.person, moments.time)
        steps: list[_Steps] = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
        for found in batches:
            steps.append(_steps(found, moments, row_keys))
            if sum(len(cells) for cells, _ in steps) > 2 * len(steps[0][0]):
                steps = [_summed(steps)]
        self._cells, changes = _summed(steps)
        self._counts = np.cumsum(changes)  # from each of those cells until the next

    def column(self, tag: int, take: EventTake) -> SparseColumn:
        low, high = np.searchsorted(self._cells, [tag * ROWS_PER_TAG, (tag + 1) * ROWS_PER_TAG])
        runs = low + np.flatnonzero(self._counts[low:high])
        lengths = self._cells[runs + 1] - self._cells[runs]
        rows_before = np.cumsum(lengths) - lengths
        rows = np.repeat(self._cells[runs] % ROWS_PER_TAG - rows_before, lengths) + np.arange(lengths.sum())
        counts = 1 if take == "presence" else np.repeat(self._counts[runs].astype(np.int32), lengths)
        return SparseColumn(rows.astype(np.uint32), counts)


def row_ranges(found: Columns, moments: Moments, row_keys: IntArray) -> tuple[IntArray, IntArray]:
    """Finds the first row in whose window each record lies, and the row after the last. A range may be empty."""
    person = moments.person[found["first_row"]]
    earliest = np.full(len(person), -FURTHEST)
    latest = np.full(len(person), FURTHEST)
    for name, bound in found.items():
        if name.startswith(EARLIEST):
            np.maximum(earliest, bound, out=earliest)
        elif name.startswith(LATEST):
            np.minimum(latest, bound, out=latest)
    first_row = np.searchsorted(row_keys, sort_key(person, earliest))
    row_after = np.searchsorted(row_keys, sort_key(person, latest), side="right")
    return first_row, row_after


def _steps(found: Columns, moments: Moments, row_keys: IntArray) -> _Steps:
    first_row, row_after = row_ranges(found, moments, row_keys)
    has_rows = first_row < row_after
    first_cell = found["tag"][has_rows].astype(np.int64) * ROWS_PER_TAG
    cells = np.concatenate([first_cell + first_row[has_rows], first_cell + row_after[has_rows]])
    return cells, np.repeat([1, -1], len(first_cell))


def _summed(steps: list[_Steps]) -> _Steps:
    cells, changes = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(cells)
    starts = np.flatnonzero(starts_run(cells[order]))
    return cells[order[starts]], np.add.reduceat(changes[order], starts)
