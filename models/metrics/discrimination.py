"""How well risks rank the rows. Every function here needs at least one case and one non-case."""

import math
from typing import Any

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray, sums_by
from models.metrics.censoring import standard_error
from models.metrics.estimates import Estimate
from models.metrics.samples import Sample, SortedRows, error_of_sum, influences


class Ranking:
    """Holds the counts at each risk that has a case, from the lowest up. Only those risks shape the curves."""

    def __init__(self, cases: FloatArray, non_cases: FloatArray, holding: IntArray | None = None) -> None:
        """`holding` lists the positions that may hold a case, if the caller knows them."""
        holding = np.flatnonzero(cases) if holding is None else holding
        up_to = np.cumsum(non_cases)
        self._cases = cases[holding]
        self._tied = non_cases[holding]
        self._all_non_cases = float(up_to[-1])
        self._above = self._all_non_cases - up_to[holding]
        self._found = np.cumsum(self._cases[::-1])[::-1]
        self._alerts = self._found + self._above + self._tied

    @classmethod
    def of(cls, sample: Sample) -> "Ranking":
        return cls(sample.between_cases.cases, sample.between_cases.non_cases)

    def area_under_roc(self) -> float:
        """Ties count half."""
        wrong = float(self._cases @ (self._above + self._tied / 2) / (self._found[0] * self._all_non_cases))
        return min(max(1 - wrong, 0.0), 1.0)

    def average_precision(self) -> float:
        return min(float(self._cases @ (self._found / np.maximum(self._alerts, 1e-300)) / self._found[0]), 1.0)

    def best_f(self, beta: float) -> float:
        return min(float((1 + beta**2) * (self._found / (beta**2 * self._found[0] + self._alerts)).max()), 1.0)


def auroc(sample: Sample) -> Estimate:
    """The standard error is DeLong's. Where persons have several rows, it goes by person (Obuchowski 1997).

    With weights for censoring, this is the cumulative/dynamic AUC, whose error allows for the weights being estimates.
    """
    value, of_case, of_non_case = _placements(sample)
    rows = sample.rows
    if rows and rows.weight is not None:
        return Estimate(value, error_of_sum(rows, _of_rows(sample, of_case, of_non_case)))
    if rows and rows.person is not None:
        return Estimate(value, _se_by_person(rows, _of_rows(sample, of_case, of_non_case)))
    cases, non_cases = sample.between_cases.case_rows, sample.between_cases.non_case_rows
    counts = [round(cases.sum()), round(non_cases.sum())]
    return Estimate(value, _se(counts, [(cases * of_case) @ of_case, (non_cases * of_non_case) @ of_non_case]))


def auroc_difference(first: Sample, second: Sample) -> Estimate:
    """Returns the first model's AUROC minus the second's, on the same rows."""
    assert first.rows
    difference = 0.0
    by_row = np.zeros(len(first.rows.position))
    for sign, sample in ((1, first), (-1, second)):
        assert sample.rows
        value, of_case, of_non_case = _placements(sample)
        by_row[sample.rows.position] += sign * influences(sample.rows, _of_rows(sample, of_case, of_non_case))
        difference += sign * value
    pulls = by_row[first.rows.position]
    if first.rows.weight is not None:
        return Estimate(difference, standard_error(pulls, first.rows.person))
    return Estimate(difference, _se_by_person(first.rows, pulls))


def _placements(sample: Sample) -> tuple[float, FloatArray, FloatArray]:
    """Returns the AUROC, and how far a case and a non-case at each level of `between_cases` pull it."""
    cases, non_cases = sample.between_cases.true_cases, sample.between_cases.true_non_cases
    case_count, non_case_count = float(cases.sum()), float(non_cases.sum())
    outranked = (np.cumsum(non_cases) - non_cases / 2) / non_case_count
    outranking = 1 - (np.cumsum(cases) - cases / 2) / case_count
    unscaled = float(cases @ outranked) / case_count
    of_case = (outranked - unscaled) / (case_count * math.sqrt(sample.case_weight))
    of_non_case = (outranking - unscaled) / (non_case_count * math.sqrt(sample.non_case_weight))
    return Ranking.of(sample).area_under_roc(), of_case, of_non_case


def _of_rows(sample: Sample, of_case: FloatArray, of_non_case: FloatArray) -> FloatArray:
    assert sample.rows
    table = sample.between_cases
    cases = np.asarray(table.case_rows, np.int64)
    values = np.repeat(of_non_case, cases + np.asarray(table.non_case_rows, np.int64))
    values[np.flatnonzero(sample.rows.outcome)] = np.repeat(of_case, cases)
    return values


def _se_by_person(rows: SortedRows, pulls: FloatArray) -> float | None:
    """It overwrites the pulls."""
    repeats = rows.repeats
    persons, sums = np.zeros(3, np.int64), np.zeros(3)  # of cases, of non-cases, and of the two together
    if repeats:
        kept = repeats.among_sorted
        persons, sums = _sums_by_person(repeats.person, repeats.outcome, pulls if kept is None else pulls[kept])
        if kept is not None:
            pulls[kept] = 0
    if not (repeats and repeats.are_all_rows):
        # Every other row is a person.
        of_cases = pulls.compress(rows.outcome)
        cases = len(of_cases) - (np.count_nonzero(repeats.outcome) if repeats else 0)
        lone = len(pulls) - (len(repeats.outcome) if repeats else 0)
        persons += np.array([cases, lone - cases, lone])
        sums += [of_cases @ of_cases, pulls @ pulls - of_cases @ of_cases, 0]
    return _se(persons.tolist(), sums.tolist())


def _sums_by_person(person: IndexArray, outcome: BoolArray, pulls: FloatArray) -> tuple[IntArray, FloatArray]:
    """Counts the persons with a case, with a non-case and with either, and sums the products of their pulls."""
    cases = np.flatnonzero(outcome)
    row_counts = sums_by(person)
    case_counts = sums_by(person[cases], length=len(row_counts))
    of_cases = sums_by(person[cases], pulls[cases], len(row_counts))
    pulls[cases] = 0
    of_non_cases = sums_by(person, pulls, len(row_counts))
    persons = [np.count_nonzero(group) for group in (case_counts, row_counts > case_counts, row_counts)]
    return np.array(persons), np.array([of_cases @ of_cases, of_non_cases @ of_non_cases, 2 * of_cases @ of_non_cases])


def _se(counts: list[int], sums: list[Any]) -> float | None:
    if min(counts) < 2:
        return None
    return math.sqrt(max(sum(count / (count - 1) * total for count, total in zip(counts, sums, strict=True)), 0))


def auprc(sample: Sample) -> Estimate:
    """Returns the average precision."""
    return Estimate(Ranking.of(sample).average_precision())


def max_f(sample: Sample, beta: float) -> Estimate:
    """Returns the best F-beta of any threshold."""
    return Estimate(Ranking.of(sample).best_f(beta))


def auroc_if_right(sample: Sample) -> float | None:
    """Returns the AUROC that these rows would give if every risk were true, which is what their case mix allows."""
    rows = sample.all_rows
    cases, non_cases = rows * sample.risk, rows * (1 - sample.risk)
    return Ranking(cases, non_cases).area_under_roc() if cases.any() and non_cases.any() else None
