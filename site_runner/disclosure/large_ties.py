"""Noise for a model that has many distinct risks, but gives a large share of the rows the very same one.

That happens where a value is seldom measured, and is imputed. The statistics of the exact rows would then be nearly
equations in the cases of each large tie, as those of a coarse score are.
"""

import numpy as np

from fieldtest_core.arrays import FloatArray, IntArray
from models.metrics.samples import Sample
from site_runner.disclosure.counts import NoisyRows, Subset
from site_runner.disclosure.policy import Policy

SHARE_OF_LARGE_TIE = 0.1


def large_ties(sample: Sample, policy: Policy) -> IntArray:
    """Lists the positions of the distinct risks that each hold a tenth of the rows or more."""
    rows = sample.case_rows + sample.non_case_rows
    return np.flatnonzero((rows >= SHARE_OF_LARGE_TIE * rows.sum()) & (not policy.is_exact))


def noise_at_large_ties(sample: Sample, rows: NoisyRows) -> dict[int, float]:
    """Gives the cases to add at each large tie. They never take its cases or its non-cases below 0."""
    assert sample.rows
    added = {}
    for tie in large_ties(sample, rows.policy).tolist():
        noise = Subset(rows, sample.rows.position[sample.rows.level == tie]).noise_on_cases("tie")
        added[tie] = float(np.clip(noise, -sample.cases[tie], max(sample.non_cases[tie], 0)))
    return added


def with_cases_added(sample: Sample, added: dict[int, float]) -> Sample:
    """Returns a table with more cases at some risks, and the same totals. Its cases all count less to make up."""
    cases: FloatArray = sample.cases.copy()
    cases[list(added)] += list(added.values())
    if cases.sum() <= 0:
        cases = sample.cases.copy()  # the noise would leave no case at all
    cases *= sample.events / cases.sum()
    return Sample(sample.risk, cases, sample.cases + sample.non_cases - cases)
