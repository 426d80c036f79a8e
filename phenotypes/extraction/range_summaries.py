"""Summarises the records in each row's window, from the range of rows in which each record counts.

The records of one item are cut into ranges that do not overlap, each of which keeps the highest score.

rows       0   1   2   3   4
records    [===== 5 =====]
                   [=== 7 ===]
kept       [= 5 =] [=== 7 ===]
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import IntArray, starts_run
from phenotypes.databases.base import Columns
from phenotypes.extraction.range_counts import row_ranges
from phenotypes.extraction.series import Moments, sort_key
from phenotypes.language.predictors import EventTake
from phenotypes.language.windows import DAY
from phenotypes.sql.predictors.events import ROWS_PER_TAG


def summarised_cells(batches: Iterable[Columns], moments: Moments, take: EventTake) -> Iterator[Columns]:
    """Yields for each tag its cells and their values. `batches` answers the queries `Summary.of_ranges`."""
    ranges = _best_ranges(batches, moments)
    if ranges is None:
        return
    for tag in np.unique(ranges["tag"]).tolist():
        with_tag = slice(*np.searchsorted(ranges["tag"], [tag, tag + 1]))
        rows, values = _summarised({name: column[with_tag] for name, column in ranges.items()}, moments, take)
        yield {"cell": tag * ROWS_PER_TAG + rows, "events": values}


def _summarised(ranges: Columns, moments: Moments, take: EventTake) -> tuple[IntArray, NDArray[Any]]:
    """Returns the rows that have a value, and their values."""
    first_row = ranges["first_row"]
    row_after = ranges["row_after"]
    length = len(moments.time)
    items = np.cumsum(np.bincount(first_row, minlength=length + 1) - np.bincount(row_after, minlength=length + 1))
    if take in ("concepts", "start_dates"):
        return np.flatnonzero(items), items[items > 0].astype(np.int32)
    lengths = row_after - first_row
    covering = np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(covering)) + (row_after - np.cumsum(lengths))[covering]
    if take == "last_by_unit":
        return np.flatnonzero(items), np.bincount(rows, ranges["value"][covering], length + 1)[items > 0]
    days = np.zeros(length, np.int64)
    np.maximum.at(days, rows, ranges["score"][covering] + ranges["item"][covering] * (moments.time[rows] // DAY))
    return np.flatnonzero(days), days[days > 0].astype(np.int32)


def _best_ranges(batches: Iterable[Columns], moments: Moments) -> Columns | None:
    """Holds few more ranges at a time than will be left in the end. Returns None if no record lies in a window."""
    row_keys = None
    held: list[Columns] = []
    for found in batches:
        if row_keys is None:
            row_keys = sort_key(moments.person, moments.time)
        first_row, row_after = row_ranges(found, moments, row_keys)
        has_rows = first_row < row_after
        if not has_rows.any():
            continue
        ranges = {name: found[name].astype(np.int64) for name in ("tag", "item", "score")}
        ranges |= {"value": found.get("value", np.zeros(len(has_rows))), "first_row": first_row, "row_after": row_after}
        held.append({name: column[has_rows] for name, column in ranges.items()})
        if sum(len(some["tag"]) for some in held) > 2 * len(held[0]["tag"]):
            held = [_without_overlaps(held)]
    return _without_overlaps(held) if held else None


def _without_overlaps(held: list[Columns]) -> Columns:
    """Keeps for each tag, item and row the highest score, and with it the lowest value. The result is sorted by tag."""
    ranges = {name: np.concatenate([some[name] for some in held]) for name in held[0]}
    order = np.lexsort([-ranges["value"], ranges["score"], ranges["item"], ranges["tag"]])
    ranges = {name: column[order] for name, column in ranges.items()}
    starts_item = starts_run(ranges["tag"]) | starts_run(ranges["item"])
    starts_rank = starts_item | starts_run(ranges["score"]) | starts_run(ranges["value"])
    # The rows of each item get a stretch of one line, which is cut into pieces wherever a range starts or ends.
    stretch = np.cumsum(starts_item) * ROWS_PER_TAG
    ends = np.stack([stretch + ranges["first_row"], stretch + ranges["row_after"]])
    cuts, pieces = np.unique(ends, return_inverse=True)
    first_piece, piece_after = pieces.reshape(ends.shape)
    best = _highest(first_piece, piece_after, np.cumsum(starts_rank), len(cuts))
    changes = np.flatnonzero(starts_run(best))
    is_covered = best[changes[:-1]] > 0
    starts = changes[:-1][is_covered]
    winners = np.flatnonzero(starts_rank)[best[starts] - 1]
    kept = {name: column[winners] for name, column in ranges.items()}
    return kept | {"first_row": cuts[starts] % ROWS_PER_TAG, "row_after": cuts[changes[1:][is_covered]] % ROWS_PER_TAG}


def _highest(first: IntArray, after: IntArray, ranks: IntArray, length: int) -> IntArray:
    """Gives each position the highest rank among the ranges that cover it, or else 0.

    A range is two spans, which may overlap, whose length is a power of 2. Each span passes its rank on to its halves.
    """
    powers = np.frexp(after - first)[1] - 1
    highest = np.zeros(length, np.int64)  # of the spans of the present length, by their first position
    for power in range(powers.max(), -1, -1):
        span = 2**power
        highest[span:] = np.maximum(highest[span:], highest[:-span])
        own = np.flatnonzero(powers == power)
        np.maximum.at(highest, first[own], ranks[own])
        np.maximum.at(highest, after[own] - span, ranks[own])
    return highest
