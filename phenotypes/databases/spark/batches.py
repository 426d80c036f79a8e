"""Fetches a frame in batches, so that the driver never holds more than one of them.

`toLocalIterator` would make a Python object of each row, and a Spark Connect server would hold all of its rows. So the
frame stays on the executors, and each batch is a query for a range of it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from phenotypes.databases.spark.checkpoints import Checkpoints

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

BYTES_IN_A_BATCH = 2**25
ROWS_IN_A_PIECE = 2**12
_MOST_SCANS = 8
_PIECE = "fetched_piece"
_Range = tuple[int, int]  # the first and the last piece of a batch


def in_batches(frame: "DataFrame", checkpoints: Checkpoints) -> Iterator[pa.Table]:
    """Yields the rows in order, in at least one batch."""
    binary = [name for name, kind in frame.dtypes if kind == "binary"]
    row_bytes = " + ".join([str(8 * len(frame.columns)), *(f"length({name})" for name in binary)])
    # A batch is made of whole pieces, and one binary value can be as large as thousands of rows.
    piece = f"monotonically_increasing_id() div {1 if binary else ROWS_IN_A_PIECE} AS {_PIECE}"
    kept = checkpoints.keep(frame.selectExpr("*", piece))
    sizes = sorted(kept.selectExpr(_PIECE, f"{row_bytes} AS size").groupBy(_PIECE).sum("size").collect())
    yield from _fetched(kept, _ranges(sizes), checkpoints)


def _ranges(sizes: Sequence[Sequence[int]]) -> list[_Range]:
    ranges: list[_Range] = []
    room = 0
    for piece, size in sizes:
        if size > room:
            ranges.append((piece, piece))
            room = BYTES_IN_A_BATCH
        ranges[-1] = ranges[-1][0], piece
        room -= size
    return ranges


def _fetched(kept: "DataFrame", ranges: Sequence[_Range], checkpoints: Checkpoints) -> Iterator[pa.Table]:
    """Each batch scans all that is kept. So a large frame is first divided, or the time would grow as its square."""
    if len(ranges) <= 1:
        yield kept.drop(_PIECE).toArrow()
        return
    step = math.ceil(len(ranges) / _MOST_SCANS)
    for at in range(0, len(ranges), step):
        own = ranges[at : at + step]
        stretch = kept.where(f"{_PIECE} BETWEEN {own[0][0]} AND {own[-1][1]}")
        yield from _fetched(checkpoints.keep(stretch) if len(own) > 1 else stretch, own, checkpoints)
