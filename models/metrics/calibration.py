"""Logistic fits of the outcome on the model's own log odds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, chunks, taken
from models.frozen.links import expit, logit
from models.metrics.estimates import Estimate
from models.metrics.samples import Sample, Scores

CLIP = 1e-8
_MOST_STEPS = 200
# A step this small is the last: what is left after it is about its square.
_CLOSE_ENOUGH = 1e-6
_ROUGH_CELLS = 20_000


@dataclass(frozen=True)
class Line:
    """A fitted logistic regression, whose coefficients are an intercept and, if it has one, a slope."""

    coefficients: FloatArray
    covariance: FloatArray

    def slope(self) -> Estimate:
        return self.estimate(0, 1)

    def at(self, value: float) -> Estimate:
        """Returns the log odds of the outcome that the line gives at a value."""
        return self.estimate(1, value)

    def correlation_at(self, value: float) -> float:
        """Returns the correlation between the errors of the slope and of the line's height at a value."""
        slope_error, height_error = self.slope().se, self.at(value).se
        if not slope_error or not height_error:
            return 0.0
        covariance = self.covariance[0, 1] + value * self.covariance[1, 1]
        return float(np.clip(covariance / (slope_error * height_error), -1, 1))

    def estimate(self, *weights: float) -> Estimate:
        """Returns a weighted sum of the coefficients."""
        along = np.array(weights)
        return Estimate(float(along @ self.coefficients), math.sqrt(max(along @ self.covariance @ along, 0)))


class RepeatedRows(Protocol):
    """Knows which rows belong to one person. `models.metrics.samples.Repeats` is the usual kind."""

    @property
    def persons(self) -> int: ...

    @property
    def are_all_rows(self) -> bool: ...

    def products(self, scores: Scores) -> FloatArray: ...


@dataclass(frozen=True)
class _Design:
    """Holds what a fit reads of each level: the value that has a slope, and an offset. It may lack either."""

    values: FloatArray | None
    offset: FloatArray | None

    @property
    def coefficients(self) -> int:
        return 1 if self.values is None else 2

    def part(self, levels: slice | IndexArray) -> "_Design":
        def chosen(column: FloatArray | None) -> FloatArray | None:
            if column is None:
                return None
            return column[levels] if isinstance(levels, slice) else taken(column, levels)

        return _Design(chosen(self.values), chosen(self.offset))

    def risks(self, coefficients: FloatArray) -> FloatArray:
        if self.values is None:
            assert self.offset is not None
            return expit(coefficients[0] + self.offset)
        total = coefficients[0] + coefficients[1] * self.values
        return expit(total if self.offset is None else total + self.offset)

    def times(self, weights: FloatArray) -> FloatArray:
        """Multiplies some weights by the constant and by the value, as [coefficient, level]."""
        return weights[None] if self.values is None else np.stack([weights, weights * self.values])

    def sums(self, weights: FloatArray) -> FloatArray:
        return np.array([weights.sum()] if self.values is None else [weights.sum(), weights @ self.values])

    def products(self, weights: FloatArray) -> FloatArray:
        """Sums the weighted products of the constant and the value, with themselves and with each other."""
        return np.array(
            [self.sums(own) for own in ([weights] if self.values is None else [weights, weights * self.values])]
        )


def log_odds(risk: FloatArray) -> FloatArray:
    found = np.array(risk, np.float64)
    flat = found.reshape(-1)
    for own in chunks(found.size):
        flat[own] = logit(np.clip(flat[own], CLIP, 1 - CLIP))
    return found


def intercept(sample: Sample) -> Estimate | None:
    """Fits the a of logit P = a + log odds, with the slope fixed at 1."""
    fit = _fit(sample, _Design(None, log_odds(sample.risk)), sample.repeats)
    return fit.estimate(1) if fit else None


def line(sample: Sample) -> Line | None:
    """Fits logit P = a + b log odds. Returns None where the log odds are constant or separate the outcomes."""
    return line_on(sample, log_odds(sample.risk), None, sample.repeats)


def line_on(sample: Sample, values: FloatArray, offset: FloatArray | None, repeats: RepeatedRows | None) -> Line | None:
    """Fits logit P = a + b value + offset, with a value and an offset for each of the sample's levels."""
    of_cases, of_others = (values[own > 0] for own in sample.true_counts)
    if of_cases.min() >= of_others.max() or of_cases.max() <= of_others.min():
        return None
    del of_cases, of_others
    return _fit(sample, _Design(values, offset), repeats)


def _stretches(sample: Sample, design: _Design) -> Iterator[tuple[Sample, _Design]]:
    return zip(sample.stretches(), map(design.part, chunks(len(sample.risk))), strict=True)


def _fit(sample: Sample, design: _Design, repeats: RepeatedRows | None) -> Line | None:
    """Fits by maximum likelihood."""
    start = np.zeros(design.coefficients)
    start[0] = math.log(sample.events / (sample.n - sample.events))
    for table, own in _stretches(sample, design):
        if own.offset is not None:
            start[0] -= float((table.cases + table.non_cases) @ own.offset) / sample.n
    if len(sample.risk) > 10 * _ROUGH_CELLS:
        # A fit to runs of neighbouring risks costs little, and leaves one or two steps on all of them.
        rough = _newton(*_rough(sample, design), start)
        start = rough[0] if rough else start
    found = _newton(sample, design, start)
    if found is None:
        return None
    coefficients, covariance, last_tried = found
    if repeats or sample.weight_sums:
        covariance = covariance @ _spread_of_scores(sample, repeats, design, last_tried) @ covariance
    return Line(coefficients, covariance)


def _rough(sample: Sample, design: _Design) -> tuple[Sample, _Design]:
    """Joins runs of neighbouring levels, each at its mean value and offset."""
    starts = np.arange(0, len(sample.risk), len(sample.risk) // _ROUGH_CELLS)
    rows = np.add(*sample.true_counts)
    sizes = np.maximum(np.add.reduceat(rows, starts, dtype=rows.dtype), 1e-9)
    means = (None if own is None else np.add.reduceat(own * rows, starts) / sizes for own in vars(design).values())
    return sample.joined(starts), _Design(*means)


def _newton(sample: Sample, design: _Design, start: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray] | None:
    """Returns the coefficients, their covariance, and the coefficients before the last step, at which it was taken."""
    coefficients = start
    moments = None
    for _ in range(_MOST_STEPS):
        score = np.zeros(len(start))
        information = np.zeros((len(start), len(start)))
        for table, own in _stretches(sample, design):
            fitted = own.risks(coefficients)
            expected = (table.cases + table.non_cases) * fitted
            information += own.products(expected * (1 - fitted))
            score += own.sums(table.cases - expected)
        try:
            covariance = np.linalg.inv(information).astype(np.float64)
        except np.linalg.LinAlgError:
            return None
        step = covariance @ score
        if abs(step).max() < _CLOSE_ENOUGH:
            return coefficients + step, covariance, coefficients
        # Far from the peak a full step overshoots, so none moves the typical row's log odds by more than 1.
        if moments is None:
            moments = sum(own.products(table.cases + table.non_cases) for table, own in _stretches(sample, design))
        coefficients = coefficients + step / math.sqrt(max(1, float(step @ moments @ step) / sample.n))
    return None


def _spread_of_scores(
    sample: Sample, repeats: RepeatedRows | None, design: _Design, coefficients: FloatArray
) -> FloatArray:
    """Returns the middle of the sandwich, for weighted or repeated rows. A lone row adds what its level's sums say."""
    spread = np.zeros((len(coefficients), len(coefficients)))
    if not (repeats and repeats.are_all_rows):
        for table, own in _stretches(sample, design):
            sums = table.weight_sums
            cases, non_cases = (
                (sums.squared_cases, sums.squared_non_cases) if sums else (table.case_rows, table.non_case_rows)
            )
            fitted = own.risks(coefficients)
            squares = cases * sample.case_weight * np.square(1 - fitted)
            squares += non_cases * sample.non_case_weight * np.square(fitted)
            spread += own.products(squares)
    if not repeats:
        return spread
    roots = np.sqrt([sample.non_case_weight, sample.case_weight])

    def scores(level: IndexArray, outcome: BoolArray) -> FloatArray:
        own = design.part(level)
        return own.times((outcome - own.risks(coefficients)) * roots.take(outcome))

    return (spread + repeats.products(scores)) * (repeats.persons / max(repeats.persons - 1, 1))
