"""Predictions sorted by risk, once. Every metric is a function of the counts at each distinct risk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from models.scoring import Floats

Wholes = NDArray[np.int64]
Flags = NDArray[np.bool_]
Positions = NDArray[np.integer]  # 32 bits wide where they are kept
_CHUNK = 2**17


@dataclass(frozen=True)
class Repeats:
    """Sorted rows, among which are all those of the persons who have several."""

    position: Positions
    level: Positions
    outcome: Flags
    person: Positions  # numbered from 0
    persons: int  # of the whole sample


@dataclass(frozen=True)
class SortedRows:
    """Rows from the lowest risk to the highest."""

    position: Positions  # where each stood before sorting
    level: Positions  # the position of its risk among the distinct ones
    outcome: Flags
    person: Positions | None  # numbered from 0; None where nobody has two rows

    @cached_property
    def repeats(self) -> Repeats | None:
        if self.person is None:
            return None
        counts = np.bincount(self.person)
        several, persons = counts > 1, int(np.count_nonzero(counts))
        if 2 * (persons - np.count_nonzero(several)) < len(self.person):  # a copy of most rows would save little
            return Repeats(self.position, self.level, self.outcome, self.person, persons)
        kept = np.flatnonzero(several.take(self.person))
        person = (np.cumsum(several) - 1)[self.person[kept]]
        return Repeats(self.position[kept], self.level[kept], self.outcome[kept], person, persons)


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
        numbered = None if person is None else _numbered(person)
        return cls._of_sorted(
            risk[order], order.astype(np.int32), outcome[order], None if numbered is None else numbered[order]
        )

    @classmethod
    def _of_sorted(cls, risk: Floats, position: Positions, outcome: Flags, person: Positions | None) -> "Sample":
        is_new = starts_run(risk)
        level, levels = np.cumsum(is_new, dtype=np.int32) - 1, int(is_new.sum())
        cases = np.bincount(level[outcome], minlength=levels)
        rows = SortedRows(position, level, outcome, person)
        return cls(risk[is_new], cases, np.bincount(level, minlength=levels) - cases, rows)

    @classmethod
    def of_table(cls, risk: Floats, cases: Wholes, non_cases: Wholes) -> "Sample":
        distinct, level = np.unique(risk, return_inverse=True)
        case_rows, non_case_rows = (np.bincount(level, counts).astype(np.int64) for counts in (cases, non_cases))
        return cls(distinct, case_rows, non_case_rows)

    def part(self, chosen: Flags) -> "Sample":
        """Some of the rows, chosen in their order before sorting. They need no second sort."""
        rows = self.rows
        assert rows
        kept = np.flatnonzero(chosen.take(rows.position))
        person = None if rows.person is None else rows.person[kept]
        return self._of_sorted(self.risk.take(rows.level[kept]), rows.position[kept], rows.outcome[kept], person)

    def weighted_to(self, cases: float, non_cases: float) -> "Sample":
        """The same rows, with each class weighted so that it adds up to the given number."""
        case_weight, non_case_weight = (
            float(wanted / rows.sum()) if wanted else 1.0
            for wanted, rows in ((cases, self.case_rows), (non_cases, self.non_case_rows))
        )
        return replace(self, case_weight=case_weight, non_case_weight=non_case_weight)

    @cached_property
    def cases(self) -> Floats:
        return self.case_rows.astype(np.float64) * self.case_weight

    @cached_property
    def non_cases(self) -> Floats:
        return self.non_case_rows.astype(np.float64) * self.non_case_weight

    @property
    def repeats(self) -> Repeats | None:
        return self.rows.repeats if self.rows else None

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.case_rows.any() and self.non_case_rows.any())


def chunks(length: int) -> Iterator[slice]:
    """Work on millions of rows is quicker in pieces that stay in the processor's cache, and takes less memory."""
    return (slice(start, start + _CHUNK) for start in range(0, length, _CHUNK))


def starts_run(values: NDArray[np.generic]) -> Flags:
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _numbered(person: NDArray[np.generic]) -> Positions | None:
    if person.dtype.kind == "i" and (np.asarray(person[1:], np.int64) >= np.asarray(person[:-1], np.int64)).all():
        numbers = np.cumsum(starts_run(person)) - 1
    else:
        numbers = np.unique(person, return_inverse=True)[1]
    return numbers.astype(np.int32) if len(numbers) and numbers.max() + 1 < len(numbers) else None
