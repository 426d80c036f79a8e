"""How far each predictor's effect on the outcome is from a model's, at a cost that follows its holders alone."""

from dataclasses import replace

import numpy as np

from models import calibration
from models.metrics import Estimate
from models.samples import Sample, Wholes
from models.scoring import Floats

# Rows of nearly the same log odds and value are fitted as one, at their means. That moves an estimate by about 1e-5.
_BINS = 1024
_STEPS = 512
_ROWS_WORTH_STEPS = 100_000


class Associations:
    def __init__(self, sample: Sample) -> None:
        rows = sample.rows
        assert rows
        self._sample, offset = sample, calibration.log_odds(sample.risk)
        of_level = np.arange(len(offset))
        if len(offset) > _BINS and offset[-1] > offset[0]:
            even = ((offset - offset[0]) * (_BINS / (offset[-1] - offset[0]))).astype(np.int64)
            of_level = np.cumsum(np.diff(even, prepend=0) > 0)
        self._sums = np.bincount(of_level, (sample.case_rows + sample.non_case_rows) * offset)
        self._offset = np.empty(len(rows.position))
        self._offset[rows.position] = offset[rows.level]
        # A slot is a bin and an outcome, for each row as it stood before sorting.
        self._slot = np.empty(len(rows.position), dtype=np.int16)
        self._slot[rows.position] = 2 * of_level[rows.level] + rows.outcome
        self._totals = np.bincount(self._slot, minlength=2 * len(self._sums))
        if repeats := sample.repeats:
            self._among_repeats = np.full(len(self._slot), -1, dtype=np.int32)
            self._among_repeats[repeats.position] = np.arange(len(repeats.position))
            self._repeated_bins = of_level[repeats.level]

    def of(self, holders: Wholes, values: Floats) -> Estimate | None:
        """The g of logit P = a + log odds + g predictor, for a predictor that is 0 but in these rows."""
        slot, offsets, bins = self._slot[holders].astype(np.int64), self._offset[holders], len(self._sums)
        cell = _cells(slot >> 1, values, bins)
        own = np.bincount(2 * cell + (slot & 1), minlength=2 * (int(cell.max(initial=0)) + 1))
        # The first cells are the bins, with the rows that do not hold the predictor.
        counts = np.append(self._totals - np.bincount(slot, minlength=2 * bins), own)
        sizes, size = np.maximum(counts[::2] + counts[1::2], 1), len(own) // 2
        predictor = np.append(np.zeros(bins), np.bincount(cell, values, size)) / sizes
        offset = np.append(self._sums - np.bincount(slot >> 1, offsets, bins), np.bincount(cell, offsets, size)) / sizes
        repeats = self._sample.repeats
        if repeats:
            level, among = self._repeated_bins.copy(), self._among_repeats[holders]
            repeated = among >= 0
            level[among[repeated]] = bins + cell[repeated]
            repeats = replace(repeats, level=level)
        cells = replace(self._sample, case_rows=counts[1::2], non_case_rows=counts[::2], rows=None)
        fit = calibration.line_on(cells, predictor, offset, repeats)
        return fit.estimate(0, 1) if fit else None


def _cells(bin_of_row: Wholes, values: Floats, bins: int) -> Wholes:
    """Rows share one if they have the same bin, and the same whole value or, where they are many, nearly the same."""
    lowest, highest = (values.min(), values.max()) if len(values) else (0, 0)
    if lowest == highest:
        return bin_of_row
    if highest - lowest < _STEPS and (values == np.floor(values)).all():
        steps = (values - lowest).astype(np.int64)
    elif len(values) > _ROWS_WORTH_STEPS:
        # Steps widen away from the middle, so that a few far values leave the others their share of them.
        stretched = np.arcsinh((values - values.mean()) / values.std())
        steps = ((stretched - stretched.min()) * (_STEPS / np.ptp(stretched))).astype(np.int64)
    else:
        return np.arange(len(values))
    keys = steps * bins + bin_of_row
    return np.asarray(np.cumsum(np.bincount(keys) > 0)[keys] - 1)
