"""Predictions sorted by risk, once. Every metric is a function of the counts at each distinct risk.

Where rows are censored, the counts are sums of inverse weights, and the metrics are the same functions of those.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, chunks, starts_run, sums_by, taken
from models.metrics.censoring import USUAL_CURVES, Censoring, standard_error
from models.metrics.estimates import Estimate
from models.metrics.follow_up import FollowUp

# It keeps each kind of concordance once it is computed, since it is slow and no scaling changes it.
Concordances = dict[str, Estimate | None]
# It takes the levels and outcomes of some rows, and gives what each adds to a fit's equations, as [equation, row].
Scores = Callable[[IndexArray, BoolArray], FloatArray]


def summed_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Gives `first @ second.T`, which this is quicker at for two long lines."""
    return np.asarray(np.vecdot(first[:, None], second))


@dataclass(frozen=True)
class Repeats:
    """Sorted rows, among which are all those of the persons who have several."""

    position: IndexArray
    level: IndexArray
    outcome: BoolArray
    person: IndexArray  # numbered from 0
    persons: int  # of the whole sample
    weight: FloatArray | None
    among_sorted: IndexArray | None  # where each stands among all sorted rows, or None if these are all of them

    @property
    def are_all_rows(self) -> bool:
        return self.among_sorted is None

    def products(self, scores: Scores) -> FloatArray:
        """Sums the products of each person's scores. Unless these are all rows, a row's own product is left out."""
        parts = len(scores(self.level[:0], self.outcome[:0]))
        of_rows = np.zeros((parts, parts))
        of_persons = np.zeros((parts, int(self.person.max(initial=0)) + 1))
        for own in chunks(len(self.level)):
            found = scores(self.level[own], self.outcome[own])
            if self.weight is not None:
                found *= self.weight[own]
            if not self.are_all_rows:
                of_rows += summed_products(found, found)
            person = self.person[own].astype(np.intp)
            for sums, values in zip(of_persons, found, strict=True):
                np.add.at(sums, person, values)
        return summed_products(of_persons, of_persons) - of_rows


@dataclass(frozen=True)
class SortedRows:
    """Rows from the lowest risk to the highest."""

    position: IndexArray  # where each stood before sorting
    level: IndexArray  # the position of its risk among the distinct ones
    outcome: BoolArray
    person: IndexArray | None  # numbered from 0; None where nobody has two rows
    follow_up: FollowUp | None = None  # None where only the outcomes are known
    most_curves: int = USUAL_CURVES
    censoring: Censoring | None = None  # from which the weights come
    weight: FloatArray | None = None  # None where every row counts once
    concordances: Concordances = field(default_factory=dict)

    @cached_property
    def concordances_of_parts(self) -> dict[Hashable, Concordances]:
        return {}

    @cached_property
    def repeats(self) -> Repeats | None:
        if self.person is None:
            return None
        counts = sums_by(self.person)
        several = counts > 1
        persons = int(np.count_nonzero(counts))
        if 2 * (persons - np.count_nonzero(several)) < len(self.person):  # a copy of most rows would save little
            return Repeats(self.position, self.level, self.outcome, self.person, persons, self.weight, None)
        kept = np.flatnonzero(taken(several, self.person))
        person = np.cumsum(several, dtype=np.int32).take(self.person.take(kept)) - 1
        weight = None if self.weight is None else self.weight[kept]
        return Repeats(self.position[kept], self.level[kept], self.outcome[kept], person, persons, weight, kept)


@dataclass(frozen=True)
class WeightSums:
    """Sums the weights of each level's rows, and their squares, which the standard errors need."""

    cases: FloatArray
    non_cases: FloatArray
    squared_cases: FloatArray
    squared_non_cases: FloatArray

    @classmethod
    def of(cls, level: IndexArray, outcome: BoolArray, weight: FloatArray, levels: int) -> "WeightSums":
        cases = np.flatnonzero(outcome)
        of_cases = weight[cases]
        of_non_cases = weight.copy()
        of_non_cases[cases] = 0
        return cls(
            sums_by(level[cases], of_cases, levels),
            sums_by(level, of_non_cases, levels),
            sums_by(level[cases], np.square(of_cases), levels),
            sums_by(level, np.square(of_non_cases, out=of_non_cases), levels),
        )


@dataclass(frozen=True)
class Sample:
    risk: FloatArray  # of each level, ascending; two levels have the same only where a risk has run out of digits
    case_rows: IndexArray | FloatArray  # a table with noise may hold fractions
    non_case_rows: IndexArray | FloatArray
    rows: SortedRows | None = None  # None for a sample that is known only as a table
    # Each is a shown count over the true one. Estimates use the first two, and standard errors the last two.
    row_weight: float = 1.0
    case_weight: float = 1.0
    non_case_weight: float = 1.0
    weight_sums: WeightSums | None = None  # None where every row counts once

    @classmethod
    def of(
        cls,
        risk: FloatArray,
        outcome: BoolArray,
        person: NDArray[np.generic] | None = None,
        ranked_by: FloatArray | None = None,
    ) -> "Sample":
        """`ranked_by` orders the rows in place of their risks, which cannot tell log odds of 38 from those of 45."""
        order = np.argsort(risk if ranked_by is None else ranked_by)
        sorted_risk = risk[order]
        is_new = starts_run(sorted_risk if ranked_by is None else ranked_by[order])
        numbered = None if person is None else _numbered(person)
        sorted_person = None if numbered is None else numbered[order]
        sorted_outcome = outcome[order]
        position = order.astype(np.int32)
        of_levels = sorted_risk[is_new]
        del order, sorted_risk, numbered  # the rows may be many millions
        return cls._of_sorted(of_levels, is_new, position, sorted_outcome, sorted_person)

    @classmethod
    def _of_sorted(
        cls, risk: FloatArray, is_new: BoolArray, position: IndexArray, outcome: BoolArray, person: IndexArray | None
    ) -> "Sample":
        """`is_new` marks the first row of each level, and `risk` has one value for each level."""
        starts = np.flatnonzero(is_new)
        sizes = np.empty(len(starts), np.int32)
        np.subtract(starts[1:], starts[:-1], out=sizes[:-1])
        sizes[-1:] = len(is_new) - starts[-1:]
        level = np.cumsum(is_new, dtype=np.int32)
        level -= 1
        cases = sums_by(level.compress(outcome), length=len(risk))
        sizes -= cases
        return cls(risk, cases, sizes, SortedRows(position, level, outcome, person))

    def followed(self, follow_up: FollowUp, most_curves: int = USUAL_CURVES, always_weighted: bool = False) -> "Sample":
        """Adds how each row ends, in the order before sorting. Without censoring, no binary metric changes.

        With `always_weighted`, the standard errors are those for censored rows even where there are none.
        """
        assert self.rows
        return self._followed(follow_up.part(self.rows.position), most_curves, always_weighted, {})

    def _followed(self, follow_up: FollowUp, most_curves: int, always_weighted: bool, known: Concordances) -> "Sample":
        assert self.rows
        rows = replace(self.rows, follow_up=follow_up, most_curves=most_curves, concordances=known)
        if not follow_up.reaches_horizon or not (always_weighted or follow_up.is_censored.any()):
            return replace(self, rows=rows)
        censoring = Censoring(follow_up, rows.level, most_curves)
        return self._weighted(replace(rows, censoring=censoring), censoring.weight)

    def _weighted(self, rows: SortedRows, weight: FloatArray) -> "Sample":
        sums = WeightSums.of(rows.level, rows.outcome, weight, len(self.risk))
        return replace(self, rows=replace(rows, weight=weight), weight_sums=sums)

    def part(self, chosen: BoolArray, is_by_outcome: bool = False, name: Hashable = None) -> "Sample":
        """Takes some of the rows, which are chosen in their order before sorting, without sorting them again.

        A part gets censoring curves of its own. If it was chosen by outcome, it can only keep the weights that it had.
        Parts that are given the same name must have the same rows, and their concordance is computed only once.
        """
        rows = self.rows
        assert rows
        kept = np.flatnonzero(taken(chosen, rows.position))
        person = None if rows.person is None else rows.person.take(kept)
        level = rows.level.take(kept)
        is_new = starts_run(level)
        part = self._of_sorted(
            self.risk[level.compress(is_new)], is_new, rows.position[kept], rows.outcome[kept], person
        )
        assert part.rows
        if rows.follow_up and not is_by_outcome:
            known = {} if name is None else rows.concordances_of_parts.setdefault(name, {})
            return part._followed(rows.follow_up.part(kept), rows.most_curves, False, known)
        if rows.weight is not None:
            return part._weighted(part.rows, rows.weight[kept])
        return part

    def stretches(self) -> Iterator["Sample"]:
        """Yields tables of neighbouring levels, so that a sum over millions of levels needs little memory."""
        if len(pieces := list(chunks(len(self.risk)))) <= 1:
            yield self
        else:
            yield from (self._table(self.risk[own], itemgetter(own)) for own in pieces)

    def joined(self, starts: IndexArray) -> "Sample":
        """Returns a table with one level for each run of levels. It has the lowest risk of its run."""
        return self._table(self.risk[starts], lambda values: np.add.reduceat(values, starts, dtype=values.dtype))

    def _table(self, risk: FloatArray, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Sample":
        sums = self.weight_sums and WeightSums(*map(change, vars(self.weight_sums).values()))
        cases, non_cases = change(self.case_rows), change(self.non_case_rows)
        return replace(self, risk=risk, case_rows=cases, non_case_rows=non_cases, rows=None, weight_sums=sums)

    @cached_property
    def between_cases(self) -> "Sample":
        """Joins each run of levels without a case, since the order within it changes no metric of ranking."""
        has_case = self.case_rows != 0
        return self.joined(np.flatnonzero(has_case | np.append(True, has_case[:-1])))

    def as_table(self) -> "Sample":
        """Forgets the rows, as if each weight were so many rows of different persons."""
        return Sample(self.risk, self.true_cases, self.true_non_cases)

    def with_top_joined(self, fewest_rows: float) -> "Sample":
        """Returns a table in which the highest risks are one level, which holds at least so many rows."""
        rows_from_top = np.cumsum((self.cases + self.non_cases)[::-1])
        top = max(len(self.risk) - 1 - int(np.searchsorted(rows_from_top, fewest_rows)), 0)
        cases, non_cases = (np.append(own[:top], own[top:].sum()) for own in (self.cases, self.non_cases))
        return Sample(self.risk[: top + 1], cases, non_cases)

    def scaled_to(self, n: float, cases: float) -> "Sample":
        """Returns the same rows as if there were `n` of them, and `cases` had the outcome.

        Every row keeps the same weight, and a case's outcome is a little more or less than 1. Weighting the two
        classes in place of that would shift the mean risk, from which a reader could get the true cases back.
        """
        true_cases, true_non_cases = self._true_totals
        return replace(
            self,
            row_weight=n / (true_cases + true_non_cases),
            case_weight=cases / true_cases if true_cases else 1.0,
            non_case_weight=(n - cases) / true_non_cases if true_non_cases else 1.0,
        )

    @property
    def true_counts(self) -> tuple[IndexArray | FloatArray, IndexArray | FloatArray]:
        """Gives each level's cases and non-cases with their weights, but before any scaling to shown counts."""
        sums = self.weight_sums
        return (sums.cases, sums.non_cases) if sums else (self.case_rows, self.non_case_rows)

    @cached_property
    def _true_totals(self) -> tuple[float, float]:
        cases, non_cases = self.true_counts
        return float(cases.sum()), float(non_cases.sum())

    @property
    def true_cases(self) -> FloatArray:
        return np.asarray(self.true_counts[0], np.float64)

    @property
    def true_non_cases(self) -> FloatArray:
        return np.asarray(self.true_counts[1], np.float64)

    @cached_property
    def cases(self) -> FloatArray:
        return self.true_cases * self.case_weight

    @cached_property
    def non_cases(self) -> FloatArray:
        """In a scaled sample, this is slightly negative at a risk where every row is a case that counts for over 1."""
        return (self.true_cases + self.true_non_cases) * self.row_weight - self.cases

    @property
    def all_rows(self) -> FloatArray:
        """Gives each level's rows, censored ones included. Their risks are known, so they need no weights."""
        return np.asarray((self.case_rows + self.non_case_rows) * self.row_weight, np.float64)

    @cached_property
    def events(self) -> float:
        return sum(float(own.cases.sum()) for own in self.stretches())

    @cached_property
    def n(self) -> float:
        return self.events + sum(float(own.non_cases.sum()) for own in self.stretches())

    @property
    def cases_per_seen_case(self) -> float:
        """Says how many cases each one stands for on average, which is over 1 where rows are censored."""
        if self.weight_sums is None or not self.case_rows.any():
            return 1.0
        return float(self.true_cases.sum() / self.case_rows.sum())

    @property
    def repeats(self) -> Repeats | None:
        return self.rows.repeats if self.rows else None

    @property
    def has_both_outcomes(self) -> bool:
        return all(self._true_totals)

    @property
    def follow_up(self) -> FollowUp | None:
        return self.rows.follow_up if self.rows else None

    @property
    def reaches_horizon(self) -> bool:
        return self.follow_up is None or self.follow_up.reaches_horizon


def error_of_sum(rows: SortedRows, terms: FloatArray) -> float | None:
    """Returns the standard error of a sum over the rows, in which each term counts by its row's weight."""
    return standard_error(influences(rows, terms), rows.person)


def influences(rows: SortedRows, terms: FloatArray) -> FloatArray:
    weighted = terms if rows.weight is None else terms * rows.weight
    return rows.censoring.influences(weighted) if rows.censoring else weighted


def _numbered(person: NDArray[np.generic]) -> IndexArray | None:
    numbers: IndexArray
    if person.dtype.kind == "i" and np.greater_equal(person[1:], person[:-1]).all():
        numbers = np.cumsum(starts_run(person), dtype=np.int32) - 1
    else:
        numbers = np.unique(person, return_inverse=True)[1]
    return numbers.astype(np.int32, copy=False) if len(numbers) and numbers.max() + 1 < len(numbers) else None
