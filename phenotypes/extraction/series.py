"""Takes a value from each index row's window, by binary search in a series of records, one part at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray, chunks, starts_run
from phenotypes.extraction.spill import Kept
from phenotypes.language.predictors import ValuePredictor
from phenotypes.language.windows import DAY, HOUR

Discard = Literal["unconvertible", "implausible"]
Piece = slice | IntArray  # some positions in a selection
FURTHEST = 2**34  # this many seconds before and after 1970 reach the years 1425 and 2514
_KEYS_PER_PERSON = np.int64(2 * FURTHEST + 1)
_WINDOWS_KEPT = 3
_MOST_ROWS_WITH_KEPT_WINDOWS = 2**21
_ROWS_AT_ONCE = 2**16
_KEYS_BETWEEN_LANDMARKS = 1024
_REDUCTIONS = {"min": np.minimum, "max": np.maximum, "mean": np.add}


def sort_key(person: IndexArray, time: IntArray) -> IntArray:
    """Combines a person and a time into one number, which sorts by person and then by time."""
    return np.asarray(person * _KEYS_PER_PERSON + np.clip(time, -FURTHEST, FURTHEST))


def person_of(keys: IntArray) -> IntArray:
    return (keys + FURTHEST) // _KEYS_PER_PERSON


@dataclass(frozen=True)
class Moments:
    """All index rows, ordered by person and time."""

    person_id: IntArray
    time: IntArray

    @cached_property
    def person(self) -> NDArray[np.int32]:
        """Numbers the persons from 0, and gives each row its person's number."""
        return np.cumsum(starts_run(self.person_id), dtype=np.int32) - np.int32(1)


class Selection:
    """Holds some index rows. Unless they are very many, it caches their latest windows, which most predictors share."""

    def __init__(self, rows: IndexArray) -> None:
        self.rows = rows
        self._windows: dict[object, tuple[IntArray, IntArray]] = {}

    @cached_property
    def _is_in_order(self) -> bool:
        return bool((self.rows[1:] >= self.rows[:-1]).all())

    @cached_property
    def span(self) -> tuple[int, int]:
        """Gives its lowest and its highest row."""
        return (int(self.rows.min()), int(self.rows.max())) if len(self.rows) else (1, 0)

    @cached_property
    def position_in_span(self) -> IndexArray | None:
        """Gives each row of its span its position among these rows, or -1. Gives None unless its rows ascend."""
        if not (self.rows[1:] > self.rows[:-1]).all():
            return None
        first, last = self.span
        found = np.full(last + 1 - first, -1, np.int32)
        for own in chunks(len(self.rows)):
            rows = self.rows[own]
            found[rows - first] = np.arange(own.start, own.start + len(rows))
        return found

    @cached_property
    def distinct(self) -> tuple["Selection", IntArray]:
        """Gives its rows once each and in ascending order, and the position of each of its rows among those."""
        rows, position = np.unique(self.rows, return_inverse=True)
        return Selection(rows), position

    def pieces(self, first_row: int, row_after: int) -> list[Piece]:
        """Finds the positions of those of its rows that lie in a range, in pieces that are quick to work on."""
        if self._is_in_order:
            start, end = np.searchsorted(self.rows, np.array([first_row, row_after], self.rows.dtype)).tolist()
            return [slice(at, min(at + _ROWS_AT_ONCE, end)) for at in range(start, end, _ROWS_AT_ONCE)]
        positions = np.flatnonzero((self.rows >= first_row) & (self.rows < row_after))
        return [positions[at : at + _ROWS_AT_ONCE] for at in range(0, len(positions), _ROWS_AT_ONCE)]

    def window(self, moments: Moments, predictor: ValuePredictor, piece: Piece) -> tuple[IntArray, IntArray]:
        """Returns the sort keys at which the window of each row of a piece starts and ends."""
        if len(self.rows) > _MOST_ROWS_WITH_KEPT_WINDOWS:
            return _window(moments, self.rows[piece], predictor)
        if (key := (predictor.days, predictor.hours)) not in self._windows:
            self._windows = dict(list(self._windows.items())[1 - _WINDOWS_KEPT :])
            self._windows[key] = _window(moments, self.rows, predictor)
        first, last = self._windows[key]
        return first[piece], last[piece]


def _window(moments: Moments, rows: IndexArray, predictor: ValuePredictor) -> tuple[IntArray, IntArray]:
    rows = rows.astype(np.intp, copy=False)
    person = moments.person[rows].astype(np.int64)
    first, last = _bounds(moments.time[rows], predictor)
    return sort_key(person, first), sort_key(person, last)


def _bounds(time: IntArray, predictor: ValuePredictor) -> tuple[IntArray, IntArray]:
    firsts = []
    lasts = []
    if (day := predictor.first_day()) is not None:
        firsts.append((time // DAY + day) * DAY)
    if (day := predictor.last_day()) is not None:
        lasts.append((time // DAY + day + 1) * DAY - 1)
    if predictor.hours and predictor.hours.first:
        firsts.append(time + predictor.hours.first.offset * HOUR)
    if (hour := predictor.last_hour()) is not None:
        lasts.append(time + hour * HOUR)
    return reduce(np.maximum, firsts or [np.array(-FURTHEST)]), reduce(np.minimum, lasts or [np.array(FURTHEST)])


@dataclass(frozen=True)
class SeriesPart:
    """Holds all the records of some neighbouring persons, ordered by their sort keys.

    Its values end with an extra NaN, so that a position just beyond the last record can be read.
    """

    first_row: int  # of its first person
    keys: Kept
    values: Kept

    @cached_property
    def finder(self) -> "KeyFinder":
        return KeyFinder(self.keys)


class KeyFinder:
    """Finds a range among ascending keys. If they lie in a file, little more than that range is read."""

    def __init__(self, keys: Kept) -> None:
        self._keys = keys
        self._landmarks = keys[:][::_KEYS_BETWEEN_LANDMARKS].astype(np.int64)

    def between(self, first: int, last: int) -> tuple[IndexArray, slice]:
        """Returns the keys from one to another, and where they lie. Both limits must fit the type of the keys."""
        offset = max(int(np.searchsorted(self._landmarks, first)) - 1, 0) * _KEYS_BETWEEN_LANDMARKS
        limit = int(np.searchsorted(self._landmarks, last, "right")) * _KEYS_BETWEEN_LANDMARKS
        keys = self._keys[offset : max(offset, limit)]
        start = int(np.searchsorted(keys, keys.dtype.type(first)))
        end = max(start, int(np.searchsorted(keys, keys.dtype.type(last), "right")))
        return keys[start:end], slice(offset + start, offset + end)


@dataclass(frozen=True)
class Series:
    """Holds the records of one kind."""

    moments: Moments
    usable: Sequence[SeriesPart]
    discarded: dict[Discard, Sequence[SeriesPart]]  # the records whose value cannot be used, without their values


@dataclass(frozen=True)
class _Windows:
    """Holds the windows of a piece of a selection, and the keys of the records that they may hold."""

    piece: Piece
    first: IntArray
    last: IntArray
    keys: IntArray
    part: SeriesPart
    stretch: slice  # where those records lie in their part

    def values(self) -> FloatArray:
        """Gives the values of the records, and one more."""
        return self.part.values[self.stretch.start : self.stretch.stop + 1]


@dataclass(frozen=True)
class ValueColumn:
    series: Series
    predictor: ValuePredictor

    def at(self, selection: Selection) -> FloatArray:
        take = self.predictor.take
        found = np.full(len(selection.rows), np.nan)
        for own in self._windows(self.series.usable, selection):
            if take in _REDUCTIONS:
                found[own.piece] = _reduced(take, own.keys, own.values(), own.first, own.last)
            else:
                of_nearest, has_any = _nearest(own.keys, own.first, own.last, from_first=take == "first")
                found[own.piece] = np.where(has_any, of_nearest(own.values()[:-1]), np.nan)
        if self.predictor.reads_values:
            return found
        time = self.series.moments.time[selection.rows]
        return np.asarray((time - found) / HOUR if take == "hours_since" else time // DAY - np.floor(found / DAY))

    def discarded(self, selection: Selection) -> dict[Discard, BoolArray]:
        """Marks, for each reason, the rows in whose window a value could not be used."""
        marked = {kind: np.zeros(len(selection.rows), dtype=bool) for kind in self.series.discarded}
        for kind, parts in self.series.discarded.items():
            for own in self._windows(parts, selection):
                marked[kind][own.piece] = _nearest(own.keys, own.first, own.last)[1]
        return marked

    def _windows(self, parts: Sequence[SeriesPart], selection: Selection) -> Iterator[_Windows]:
        """Yields the windows of the selected rows in pieces, and leaves out those that are near no record."""
        borders = [*(part.first_row for part in parts), len(self.series.moments.time)]
        for part, row_after in zip(parts, borders[1:], strict=True):
            for piece in selection.pieces(part.first_row, row_after):
                first, last = selection.window(self.series.moments, self.predictor, piece)
                keys, stretch = part.finder.between(int(first.min()), int(last.max()))
                if len(keys):
                    yield _Windows(piece, first, last, keys.astype(np.int64, copy=False), part, stretch)


def _reduced(take: str, keys: IntArray, values: FloatArray, first: IntArray, last: IntArray) -> FloatArray:
    """Takes the lowest, the highest or the mean of the values in each window."""
    start = np.searchsorted(keys, first)
    end = np.searchsorted(keys, last, side="right")
    has_any = start < end
    start = start[has_any]
    end = end[has_any]
    found = np.full(len(first), np.nan)
    # NumPy also reduces what lies between two windows, and all that follows the last one.
    near = values[: end.max(initial=0) + 1]
    reduced = _REDUCTIONS[take].reduceat(near, np.column_stack([start, end]).ravel())[::2]
    found[has_any] = reduced / (end - start) if take == "mean" else reduced
    return found


def _nearest(
    keys: IntArray, first: IntArray, last: IntArray, from_first: bool = False
) -> tuple[Callable[[NDArray[Any]], NDArray[Any]], BoolArray]:
    """Finds each window's last record, or its first.

    Returns a function that gives each window its entry of a column of the records, and marks the windows that have one.
    """
    # A window moves on to the next record when its edge reaches one of these.
    edge, steps = (first, keys[:-1] + 1) if from_first else (last, keys[1:])
    of_nearest: Callable[[NDArray[Any]], NDArray[Any]]
    if 2 * len(keys) < len(edge) and (edge[1:] >= edge[:-1]).all():
        # A test is carried forward over many rows, so it is quicker to search for the few records among the rows.
        borders = np.concatenate([[0], np.searchsorted(edge, steps), [len(edge)]])
        of_nearest = partial(np.repeat, repeats=np.diff(borders))
    else:
        of_nearest = partial(np.take, indices=np.searchsorted(steps, edge, "right"))
    nearest = of_nearest(keys)
    return of_nearest, (first <= nearest) & (nearest <= last)
