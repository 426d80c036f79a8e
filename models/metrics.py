"""Measures of a model's performance. Each needs at least one case and one non-case."""

import math
from dataclasses import dataclass

import numpy as np

from models.samples import Sample
from models.scoring import Floats


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float | None = None


def auroc(sample: Sample) -> Estimate:
    """With DeLong's standard error, which for repeated rows goes by person (Obuchowski 1997)."""
    cases, non_cases = sample.case_rows, sample.non_case_rows
    case_count, non_case_count = int(cases.sum()), int(non_cases.sum())
    outranked = (np.cumsum(non_cases) - non_cases / 2) / non_case_count
    outranking = 1 - (np.cumsum(cases) - cases / 2) / case_count
    value = float(cases @ outranked) / case_count
    of_case = (outranked - value) / (case_count * math.sqrt(sample.case_weight))
    of_non_case = (outranking - value) / (non_case_count * math.sqrt(sample.non_case_weight))
    variance = _auroc_variance(sample, of_case, of_non_case)
    return Estimate(value, None if variance is None else math.sqrt(max(variance, 0)))


def _auroc_variance(sample: Sample, of_case: Floats, of_non_case: Floats) -> float | None:
    rows = sample.rows
    if rows is None or rows.person is None:
        counts = [int(sample.case_rows.sum()), int(sample.non_case_rows.sum())]
        sums = [sample.case_rows @ of_case**2, sample.non_case_rows @ of_non_case**2]
    else:
        size = int(rows.person.max()) + 1
        classes = ((rows.outcome, of_case), (~rows.outcome, of_non_case))
        a, b = (np.bincount(rows.person[mask], values[rows.level[mask]], size) for mask, values in classes)
        groups = (rows.person[rows.outcome], rows.person[~rows.outcome], rows.person)
        counts = [int(np.count_nonzero(np.bincount(persons))) for persons in groups]
        sums = [a @ a, b @ b, 2 * (a @ b)]
    if min(counts) < 2:
        return None
    return float(sum(count / (count - 1) * total for count, total in zip(counts, sums, strict=True)))


def auprc(sample: Sample) -> Estimate:
    """Average precision, with the binomial standard error of Boyd, Eng and Page (2013)."""
    cases, non_cases = sample.cases[::-1], sample.non_cases[::-1]
    precision = np.cumsum(cases) / np.cumsum(cases + non_cases)
    value = min(float(cases @ precision / cases.sum()), 1.0)
    return Estimate(value, math.sqrt(value * (1 - value) / cases.sum()))


def expected_events(sample: Sample) -> float:
    return float((sample.cases + sample.non_cases) @ sample.risk)


def log_oe_se(events: float, n: float) -> float:
    """The standard error of log(observed / expected)."""
    return math.sqrt((1 - events / n) / events)
