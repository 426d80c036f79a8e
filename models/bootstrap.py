"""Seeded bootstraps of the ranking metrics, by person. No replicate sorts anything."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from models.metrics import area_under_roc, average_precision, best_f
from models.samples import Sample, Wholes
from models.scoring import Floats


@dataclass(frozen=True)
class Spread:
    se: float
    ci: tuple[float, float]  # the 2.5th and 97.5th percentiles


def bootstrap(sample: Sample, replicates: int, seed: int, beta: float) -> dict[str, Spread]:
    """Of auroc, auprc and max_f. A replicate that lacks an outcome is left out; with under two left, it is empty."""
    values = [
        (area_under_roc(cases, others), average_precision(cases, others), best_f(cases, others, beta))
        for cases, others in _resampled(sample, replicates, np.random.default_rng(seed))
        if cases.any() and others.any()
    ]
    if len(values) < 2:
        return {}
    spreads = {}
    for name, column in zip(("auroc", "auprc", "max_f"), np.array(values).T, strict=True):
        low, high = np.percentile(column, [2.5, 97.5])
        spreads[name] = Spread(float(column.std(ddof=1)), (float(low), float(high)))
    return spreads


def _resampled(sample: Sample, replicates: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
    # The order of the non-cases between two cases changes no metric, so each such run is one cell.
    has_case = sample.case_rows > 0
    cell = np.cumsum(has_case | np.append(True, has_case[:-1])) - 1
    cells = int(cell[-1]) + 1
    for counts in _draws(sample, cell, cells, replicates, rng):
        yield counts[:cells] * sample.case_weight, counts[cells:] * sample.non_case_weight


def _draws(sample: Sample, cell: Wholes, cells: int, replicates: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Counts of the cases in each cell, followed by those of the non-cases."""
    rows = sample.rows
    if rows and rows.person is not None:
        slot = cell[rows.level] + cells * ~rows.outcome
        present = np.bincount(rows.person) > 0
        person, persons = (np.cumsum(present) - 1)[rows.person], int(present.sum())
        for _ in range(replicates):
            times = np.bincount(rng.integers(persons, size=persons), minlength=persons)
            yield np.bincount(slot, times[person], 2 * cells).astype(np.float64)
        return
    counts = np.append(np.bincount(cell, sample.case_rows), np.bincount(cell, sample.non_case_rows))
    filled = np.flatnonzero(counts)
    total, shares = int(counts.sum()), counts[filled] / counts.sum()
    for _ in range(replicates):
        drawn = np.zeros(2 * cells)
        drawn[filled] = rng.multinomial(total, shares)
        yield drawn
