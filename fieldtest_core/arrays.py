"""Names for the kinds of NumPy array that the packages pass around, and small helpers for long ones."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
HashArray = NDArray[np.uint64]
IndexArray = NDArray[np.integer]  # positions in another array, which are 32 bits wide where they are kept

_Value = TypeVar("_Value", bound=np.generic)
_CHUNK = 2**16


def chunks(length: int) -> Iterator[slice]:
    """Work on millions of rows is quicker in pieces that stay in the processor's cache, and takes less memory."""
    return (slice(start, start + _CHUNK) for start in range(0, length, _CHUNK))


def starts_run(values: NDArray[np.generic]) -> BoolArray:
    """Marks each value that differs from the one before it."""
    starts = np.empty(len(values), dtype=bool)
    starts[:1] = True
    starts[1:] = values[1:] != values[:-1]
    return starts


def taken(values: NDArray[_Value], positions: IndexArray) -> NDArray[_Value]:
    """Gives `values[positions]`. NumPy is slow with narrow positions, or else first copies them all to 64 bits."""
    found = np.empty(len(positions), values.dtype)
    for own in chunks(len(positions)):
        values.take(positions[own], out=found[own], mode="wrap")  # any other mode copies, or is slower
    return found


def sums_by(group: IndexArray, values: FloatArray | None = None, length: int | None = None) -> NDArray[Any]:
    """Sums the values of each group, or else counts its rows. Unlike `np.bincount`, it copies no long array."""
    groups = int(group.max(initial=-1)) + 1 if length is None else length
    sums = np.zeros(groups, np.int32 if values is None else np.float64)
    for own in chunks(len(group)):
        np.add.at(sums, group[own].astype(np.intp, copy=False), np.int32(1) if values is None else values[own])
    return sums


class GrowingArray:
    """Joins arrays as they come. A list of them would need twice the memory to be joined, and not give it all back."""

    def __init__(self, expected: int = 0) -> None:
        """Room for the `expected` length is reserved, but takes no memory until it is filled."""
        self._expected = expected
        self._room: NDArray[Any] | None = None
        self._length = 0

    def add(self, values: NDArray[Any]) -> None:
        """Widens its type if these values need that."""
        end = self._length + len(values)
        if self._room is None:
            self._room = np.empty(max(end, self._expected), values.dtype)
        dtype = np.promote_types(self._room.dtype, values.dtype)
        if end > len(self._room) or dtype != self._room.dtype:
            held = self.joined()
            self._room = np.empty(2 * end if end > len(self._room) else len(self._room), dtype)
            self._room[: self._length] = held
        self._room[self._length : end] = values
        self._length = end

    def joined(self) -> NDArray[Any]:
        assert self._room is not None
        return self._room[: self._length]
