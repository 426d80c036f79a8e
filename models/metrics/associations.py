"""How far each predictor's effect on the outcome is from a model's, at a cost that mostly follows its holders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import FloatArray, IndexArray, IntArray, chunks, starts_run, sums_by, taken
from models.metrics import calibration
from models.metrics.estimates import Estimate
from models.metrics.samples import Repeats, Sample, Scores, WeightSums, summed_products
from models.metrics.spread import standard_deviation

# Rows of nearly the same log odds and value are fitted as one cell, at their means. An estimate moves by under 1e-4.
_BINS = 1024
_STEPS = 512
_ROWS_WORTH_STEPS = 100_000
_ROWS_AT_ONCE = 2**16


class Associations:
    """Before sorting, the rows of each of the sample's persons must have stood together.

    A row's slot is twice the number of its cell, plus 1 if it is a case. The first cells are the bins of the log
    odds, and hold the rows in which the predictor is 0.
    """

    def __init__(self, sample: Sample) -> None:
        rows = sample.rows
        assert rows
        self._sample = sample
        offset = calibration.log_odds(sample.risk)
        of_level = _bins(offset)
        self._bins = int(of_level[-1]) + 1
        self._offset = np.empty(len(rows.position))
        self._slot = np.empty(len(rows.position), dtype=np.int16)
        self._weight = None if rows.weight is None else np.empty(len(rows.position))
        for own in chunks(len(rows.position)):
            position, level = rows.position[own].astype(np.intp), rows.level[own].astype(np.intp)
            self._offset[position] = offset[level]
            self._slot[position] = 2 * of_level[level] + rows.outcome[own]
            if self._weight is not None and rows.weight is not None:
                self._weight[position] = rows.weight[own]
        del offset
        self._totals = _SlotSums.empty(2 * self._bins, self._weight is not None)
        for own in chunks(len(self._slot)):
            slot = self._slot[own].astype(np.intp)
            self._add(self._totals, own.start + np.arange(len(slot)), slot)
        self._repeated = _RepeatedRows.of(sample.repeats, self._slot, self._weight) if sample.repeats else None

    def of(self, holders: IntArray, values: FloatArray, centre: float = 0) -> Estimate | None:
        """Fits the g of logit P = a + log odds + g predictor.

        The predictor is its value less `centre` in the rows that hold one, which are in order, and 0 in all others.
        """
        bins = self._bins
        groups, group_of = _groups(values, centre)
        cells = bins + (len(holders) if group_of is None else groups * bins)
        sums = _SlotSums.empty(2 * cells, self._weight is not None)
        of_values = np.zeros(cells)
        slots = np.empty(len(holders), np.int32)
        for own in chunks(len(holders)):
            slot = taken(self._slot, holders[own]).astype(np.intp)
            centred = values[own] - centre
            if group_of is None:
                slot = 2 * np.arange(own.start, own.start + len(slot)) + (slot & 1)
            elif groups > 1:
                slot += 2 * bins * group_of(centred)
            slot += 2 * bins
            slots[own] = slot
            self._add(sums, holders[own], slot)
            np.add.at(of_values, slot >> 1, centred)
        held = bins + np.flatnonzero(sums.rows[2 * bins :: 2] + sums.rows[2 * bins + 1 :: 2])
        bin_of_held = self._slot[holders] >> 1 if group_of is None else held % bins
        cell = np.append(np.arange(bins), held)
        sums = sums.with_the_rest(self._totals, held, bin_of_held)
        sizes = np.maximum(sums.rows[::2] + sums.rows[1::2], 1)
        table = replace(
            self._sample,
            risk=np.full(len(cell), np.nan),  # the fit reads the offsets
            case_rows=sums.rows[1::2],
            non_case_rows=sums.rows[::2],
            rows=None,
            weight_sums=sums.weight_sums(),
        )
        repeats = _InCells(self._repeated, holders, slots, cell) if self._repeated else None
        offsets = (sums.offset[::2] + sums.offset[1::2]) / sizes
        fit = calibration.line_on(table, of_values[cell] / sizes, offsets, repeats)
        return fit.slope() if fit else None

    def _add(self, sums: "_SlotSums", rows: IntArray, slot: IntArray) -> None:
        np.add.at(sums.rows, slot, np.int32(1))
        np.add.at(sums.offset, slot, taken(self._offset, rows))
        if self._weight is not None:
            weight = taken(self._weight, rows)
            for power, totals in enumerate(sums.weights, 1):
                np.add.at(totals, slot, weight**power)


@dataclass(frozen=True)
class _SlotSums:
    rows: NDArray[np.int32]
    offset: FloatArray
    weights: list[FloatArray]  # the sums of the weights and of their squares, if the rows have any

    @classmethod
    def empty(cls, slots: int, is_weighted: bool) -> "_SlotSums":
        return cls(
            np.zeros(slots, np.int32), np.zeros(slots), [np.zeros(slots) for _ in range(2 if is_weighted else 0)]
        )

    def with_the_rest(self, totals: "_SlotSums", held: IntArray, bin_of_held: IndexArray) -> "_SlotSums":
        """Gives the bins what these cells leave of their totals, and drops all other cells."""
        slots, in_bins = _slots_of(held), _slots_of(bin_of_held)

        def joined(own: NDArray[np.number], whole: NDArray[np.number]) -> FloatArray:
            of_held = own[slots].astype(np.float64)
            return np.append(whole - sums_by(in_bins, of_held, len(whole)), of_held)

        weights = [joined(*pair) for pair in zip(self.weights, totals.weights, strict=True)]
        weights = [np.where(own > 0.5, own, 0) for own in weights]  # no weight is between 0 and 1
        return _SlotSums(joined(self.rows, totals.rows).astype(np.int32), joined(self.offset, totals.offset), weights)

    def weight_sums(self) -> WeightSums | None:
        if not self.weights:
            return None
        plain, squared = self.weights
        return WeightSums(plain[1::2], plain[::2], squared[1::2], squared[::2])


@dataclass(frozen=True)
class _RepeatedRows:
    """Holds the rows of `Repeats` in their order before sorting, in which a person's scores are quick to add up."""

    persons: int  # of the whole sample
    place: IndexArray | None  # of each of the sample's rows among these, or -1; None if these are all rows
    slot: IndexArray
    weight: FloatArray | None
    borders: IntArray  # where each person's rows start, and then where they all end

    @classmethod
    def of(cls, repeats: Repeats, slot: IndexArray, weight: FloatArray | None) -> "_RepeatedRows":
        person = np.full(len(slot), -1, dtype=np.int32)
        person[repeats.position] = repeats.person
        place = None
        if not repeats.are_all_rows:
            kept = np.flatnonzero(person >= 0)
            place = np.full(len(slot), -1, dtype=np.int32)
            place[kept] = np.arange(len(kept))
            person = person[kept]
            slot = slot[kept]
            weight = None if weight is None else weight[kept]
        starts = np.flatnonzero(starts_run(person))
        assert len(starts) <= int(person.max(initial=-1)) + 1, "a person's rows must stand together"
        return cls(repeats.persons, place, slot, weight, np.append(starts, len(person)))


@dataclass(frozen=True)
class _InCells:
    """Gives the repeated rows the cells of one predictor."""

    rows: _RepeatedRows
    holders: IntArray
    slots: IndexArray  # of the holders
    cell: IntArray  # of each level of the fit

    @property
    def persons(self) -> int:
        return self.rows.persons

    @property
    def are_all_rows(self) -> bool:
        return self.rows.place is None

    def products(self, scores: Scores) -> FloatArray:
        """Sums the products of each person's scores. Unless these are all rows, a row's own product is left out."""
        rows, holders, slots = self.rows, self.holders, self.slots
        if rows.place is not None:
            place = taken(rows.place, holders)
            kept = np.flatnonzero(place >= 0)
            holders, slots = place[kept].astype(np.intp), slots[kept]
        levels = np.arange(2 * len(self.cell))
        of_slot = np.empty((2 * int(self.cell[-1]) + 2, 2))
        of_slot[_slots_of(self.cell)] = scores(levels >> 1, (levels & 1).astype(bool)).T
        products = np.zeros((2, 2))
        cuts = np.searchsorted(rows.borders, np.arange(0, len(rows.slot), _ROWS_AT_ONCE))
        for first, last in pairwise(sorted({*cuts.tolist(), len(rows.borders) - 1})):
            start, end = rows.borders[[first, last]]
            own = slice(*np.searchsorted(holders, [start, end]))
            slot = rows.slot[start:end].astype(np.intp)
            slot[holders[own] - start] = slots[own]
            of_rows = of_slot.take(slot, axis=0, mode="wrap")
            if rows.weight is not None:
                of_rows *= rows.weight[start:end, None]
            of_persons = np.add.reduceat(of_rows, rows.borders[first:last] - start).T
            products += summed_products(of_persons, of_persons)
            if rows.place is not None:
                products -= summed_products(of_rows.T, of_rows.T)
        return products


def _slots_of(cells: IndexArray) -> IntArray:
    slots = np.repeat(2 * cells.astype(np.intp), 2)
    slots[1::2] += 1
    return slots


def _bins(offset: FloatArray) -> NDArray[np.int16]:
    """Gives each level a bin of its log odds. No bin is empty."""
    if len(offset) <= _BINS:
        return np.arange(len(offset), dtype=np.int16)
    even = np.zeros(len(offset), np.int16)
    if offset[-1] > offset[0]:
        for own in chunks(len(offset)):
            even[own] = (offset[own] - offset[0]) * (_BINS / (offset[-1] - offset[0]))
    return np.cumsum(starts_run(even), dtype=np.int16) - np.int16(1)


def _groups(values: FloatArray, centre: float) -> tuple[int, Callable[[FloatArray], IntArray] | None]:
    """Counts the groups of values that are equal or, among many rows, close, and gives a function that finds them.

    That function takes values less the centre. It is None if each row is fitted by itself.
    """
    lowest, highest = (values.min() - centre, values.max() - centre) if len(values) else (0, 0)
    if lowest == highest:
        return 1, lambda centred: np.zeros(len(centred), np.int64)
    pieces = (values[own] - centre for own in chunks(len(values)))
    if highest - lowest < _STEPS and all((own == np.floor(own)).all() for own in pieces):
        return int(highest - lowest) + 1, lambda centred: (centred - lowest).astype(np.int64)
    if len(values) <= _ROWS_WORTH_STEPS:
        return len(values), None
    # Steps widen away from the middle, so that a few far values leave the others their share of them.
    middle, spread = values.mean() - centre, standard_deviation(values)

    def squeezed(centred: FloatArray) -> FloatArray:
        distance = (centred - middle) / spread
        return np.asarray(distance / np.sqrt(1 + np.abs(distance)))

    first, last = squeezed(np.array([lowest, highest]))
    per_unit = _STEPS / (last - first)
    return _STEPS + 1, lambda centred: ((squeezed(centred) - first) * per_unit).astype(np.int64)
