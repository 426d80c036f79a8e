"""Predictions sorted by risk, once. Every metric is a function of the counts at each distinct risk."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from models.scoring import Floats

Wholes = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class SortedRows:
    """Rows from the lowest risk to the highest."""

    level: Wholes  # the position of the row's risk among the distinct ones
    outcome: Flags
    person: Wholes | None  # numbered from 0; None where nobody has two rows


@dataclass(frozen=True)
class Sample:
    risk: Floats  # distinct, ascending
    case_rows: Wholes
    non_case_rows: Wholes
    rows: SortedRows | None = None  # None for a sample that is known only as a table
    case_weight: float = 1.0
    non_case_weight: float = 1.0

    @classmethod
    def of(cls, risk: Floats, outcome: Flags, person: NDArray[np.generic] | None = None) -> "Sample":
        order = np.argsort(risk)
        numbered = None
        if person is not None:
            distinct, numbered = np.unique(person, return_inverse=True)
            numbered = numbered[order] if len(distinct) < len(person) else None
        return cls._of_sorted(risk[order], outcome[order], numbered)

    @classmethod
    def _of_sorted(cls, risk: Floats, outcome: Flags, person: Wholes | None) -> "Sample":
        is_new = np.ones(len(risk), dtype=bool)
        is_new[1:] = risk[1:] != risk[:-1]
        level, levels = np.cumsum(is_new) - 1, int(is_new.sum())
        cases = np.bincount(level[outcome], minlength=levels)
        return cls(
            risk[is_new], cases, np.bincount(level, minlength=levels) - cases, SortedRows(level, outcome, person)
        )

    @classmethod
    def of_table(cls, risk: Floats, cases: Wholes, non_cases: Wholes) -> "Sample":
        distinct, level = np.unique(risk, return_inverse=True)
        case_rows, non_case_rows = (np.bincount(level, counts).astype(np.int64) for counts in (cases, non_cases))
        return cls(distinct, case_rows, non_case_rows)

    def weighted_to(self, cases: float, non_cases: float) -> "Sample":
        """The same rows, with each class weighted so that it adds up to the given number."""
        case_weight, non_case_weight = cases / self.case_rows.sum(), non_cases / self.non_case_rows.sum()
        return replace(self, case_weight=float(case_weight), non_case_weight=float(non_case_weight))

    @property
    def cases(self) -> Floats:
        return self.case_rows.astype(np.float64) * self.case_weight

    @property
    def non_cases(self) -> Floats:
        return self.non_case_rows.astype(np.float64) * self.non_case_weight
