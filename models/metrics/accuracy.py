"""How close risks are to the outcomes, row by row and in total."""

import math

import numpy as np

from fieldtest_core.arrays import taken
from models.metrics.estimates import Estimate, share_estimate
from models.metrics.samples import Sample, error_of_sum


def brier(sample: Sample) -> Estimate:
    errors = (own.cases @ np.square(1 - own.risk) + own.non_cases @ np.square(own.risk) for own in sample.stretches())
    return Estimate(float(sum(errors)) / sample.n)


def brier_se(sample: Sample) -> float | None:
    rows = sample.rows
    assert rows
    terms = taken(sample.risk, rows.level)
    terms -= rows.outcome
    np.square(terms, out=terms)
    terms /= len(terms)
    return error_of_sum(rows, terms)


def observed_risk(sample: Sample) -> Estimate:
    """Returns the share of rows that have the outcome, or would have had it if none had been censored."""
    rows = sample.rows
    assert rows
    if rows.censoring and rows.person is None:
        return rows.censoring.table.observed_risk()
    if rows.weight is None and rows.person is None:
        return share_estimate(sample.events / sample.n, sample.n)
    return Estimate(sample.events / sample.n, error_of_sum(rows, rows.outcome / len(rows.level)))


def scaled_brier(sample: Sample) -> Estimate:
    """Returns the share of the Brier score that the risks save, against giving every row the outcome rate."""
    rate = sample.events / sample.n
    return Estimate(1 - brier(sample).value / (rate * (1 - rate)))


def expected_events(sample: Sample) -> float:
    return sum(float(own.all_rows @ own.risk) for own in sample.stretches())


def observed_over_expected(sample: Sample) -> Estimate | None:
    total = expected_events(sample)
    return Estimate(sample.events / total) if total else None


def log_oe_se(events: float, n: float) -> float:
    """Returns the standard error of log(observed / expected)."""
    return math.sqrt((1 - events / n) / events)
