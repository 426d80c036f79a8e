"""Cuts ordered rows into pieces that may be shown."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from models.samples import Flags, Wholes
from study_packages.disclosure.policy import Policy


class Counts(NamedTuple):
    cases: int
    non_cases: int

    @property
    def n(self) -> int:
        return self.cases + self.non_cases


def merge(start: int, end: int, cuts: Iterable[int], allowed: Callable[[int, int], bool]) -> list[int]:
    """The borders of a range. A cut is kept if the piece before it and all that is after it are both allowed."""
    borders = [start]
    for cut in cuts:
        if borders[-1] < cut < end and allowed(borders[-1], cut) and allowed(cut, end):
            borders.append(cut)
    return [*borders, end]


def released_totals(outcome: Flags, person: Wholes, policy: Policy) -> Counts | None:
    """None where there are too few."""
    cases = int(outcome.sum())
    exact = Counts(cases, len(outcome) - cases)
    totals = Counts(*map(policy.round, exact)) if policy.rounds_totals else exact
    whole = Ladder(outcome, person, totals, policy, policy.rounds_totals)
    return totals if all(exact) and whole.allowed(0, exact.n) else None


class Ladder:
    """Running counts of cases and non-cases along ordered rows. A border is the number of rows before it."""

    def __init__(self, outcome: Flags, person: Wholes | None, totals: Counts, policy: Policy, rounded: bool) -> None:
        self._totals, self._policy, self._rounded = totals, policy, rounded
        self._case_rows = np.flatnonzero(outcome)
        self._persons = None if person is None else (person[outcome], person[~outcome])
        self._exact_totals = self._running(len(outcome))

    def shown(self, start: int, end: int) -> Counts:
        before, after = self._shown_running(start), self._shown_running(end)
        return Counts(after.cases - before.cases, after.non_cases - before.non_cases)

    def allowed(self, start: int, end: int) -> bool:
        classes = zip(self._running(start), self._running(end), self.shown(start, end), strict=True)
        for which, (before, after, shown) in enumerate(classes):
            if before == after:
                continue
            if after - before < self._policy.min_cell or (self._rounded and shown < self._policy.least_shown):
                return False
            if self._persons and not self._policy.covers(self._persons[which][before:after]):
                return False
        return start < end

    def _running(self, border: int) -> Counts:
        cases = int(np.searchsorted(self._case_rows, border))
        return Counts(cases, border - cases)

    def _shown_running(self, border: int) -> Counts:
        classes = zip(self._running(border), self._exact_totals, self._totals, strict=True)
        return Counts(
            *(
                total if count == exact else self._policy.round(count) if self._rounded else count
                for count, exact, total in classes
            )
        )
