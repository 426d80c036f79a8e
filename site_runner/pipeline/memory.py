"""Estimates the memory that a validation needs for its rows, and refuses one that would exceed the site's cap.

Records and events wait in files, but the metrics and the disclosure rules need all rows at once. The bytes for each row
were measured with `make bench`, on risks that all differ, which is the worst case.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fieldtest_core.arrays import starts_run
from fieldtest_core.errors import InputError
from phenotypes.databases.base import RUNNER_BYTES
from phenotypes.extraction.rows import DenseColumn, Rows
from study_packages.study.definition import Study

_TOO_LITTLE_TO_REFUSE = 0.05e9  # so that a small site can run under a cap that only the runner itself exceeds
_SHARE_WHILE_FETCHING = 1 / 4 + 3 / 32  # of the cap, for DuckDB and for the records that have not yet spilled
_SHARE_AFTERWARDS = 1 / 16

# These are bytes for each row.
_INDEX_ROW = 30
_FETCHED_ROW = 45
_HELD_ROW = 35
_COPIED_ROW = 20
_FIRST_ROW_OF_A_PERSON = 32  # for the ledger
_ROW_OF_A_MODEL = 40
_WORKING_ROW = 40  # in the analysis that is being measured
_WORKING_ROW_OF_A_MODEL = 10
_WEIGHTS_OF_A_MODEL = 55  # where rows are censored
_WORKING_ROW_WITH_TIMES = 60  # where rows are censored, or the concordance is measured


@dataclass(frozen=True)
class _Size:
    rows: int
    persons: int
    copied_rows: int  # those of its entries and of its rows that cannot share the arrays of the index rows
    models: int
    is_censored: bool
    has_concordance: bool

    @property
    def held(self) -> int:
        of_a_model = _ROW_OF_A_MODEL + (_WEIGHTS_OF_A_MODEL if self.is_censored else 0)
        of_rows = self.rows * (_HELD_ROW + self.models * of_a_model)
        return of_rows + self.persons * _FIRST_ROW_OF_A_PERSON + self.copied_rows * _COPIED_ROW

    @property
    def working(self) -> int:
        of_times = _WORKING_ROW_WITH_TIMES if self.is_censored or self.has_concordance else 0
        return self.rows * (_WORKING_ROW + self.models * _WORKING_ROW_OF_A_MODEL + of_times)


@dataclass(frozen=True)
class MemoryCap:
    study: Study
    gigabytes: float
    settings_file: Path

    def allows(self, index_rows: int) -> bool:
        """Says whether so many index rows can be fetched. How many of them each analysis keeps is not yet known."""
        return self._fits(_for_fetching(index_rows), _SHARE_WHILE_FETCHING)

    def refusal(self, index_rows: int) -> InputError:
        """Names an amount that is enough even if every analysis keeps every index row."""
        sizes = [
            _Size(
                index_rows,
                index_rows,
                2 * index_rows,
                len(item.models),
                item.allows_for_censoring,
                item.has_concordance,
            )
            for item in self.study.analyses.values()
        ]
        needed = _cap_for(_for_measuring(index_rows, sizes), _SHARE_AFTERWARDS)
        return self._too_low(f"{index_rows:,} index rows need up to {needed:g} GB")

    def require_room(self, analyses: Mapping[str, Rows]) -> None:
        """Refuses rows that could be fetched, but not measured."""
        index_rows = max(len(rows.entries.row_id) for rows in analyses.values())
        sizes = [
            _Size(
                len(rows.outcome),
                int(starts_run(rows.person_id).sum()),
                _copied_rows(rows, index_rows),
                len(self.study.analyses[name].models),
                bool(rows.endings and rows.endings.censored.any()),
                rows.population.has_concordance,
            )
            for name, rows in analyses.items()
        ]
        size = _for_measuring(index_rows, sizes) + _of_predictors(analyses.values())
        if not self._fits(size, _SHARE_AFTERWARDS):
            needed = _cap_for(size, _SHARE_AFTERWARDS)
            raise self._too_low(f"{sum(item.rows for item in sizes):,} rows need about {needed:g} GB")

    def _fits(self, size: int, share: float) -> bool:
        return size < _TOO_LITTLE_TO_REFUSE or RUNNER_BYTES + size <= self.gigabytes * 1e9 * (1 - share)

    def _too_low(self, need: str) -> InputError:
        return InputError(
            f"The study's {need} of memory, but the site allows a run {self.gigabytes:g} GB. "
            f'Raise "memory_gb" in {self.settings_file}, or set it to null for no cap.'
        )


def _for_fetching(index_rows: int) -> int:
    return index_rows * (_INDEX_ROW + _FETCHED_ROW)


def _for_measuring(index_rows: int, sizes: list[_Size]) -> int:
    return index_rows * _INDEX_ROW + sum(item.held for item in sizes) + max(item.working for item in sizes)


def _copied_rows(rows: Rows, index_rows: int) -> int:
    entries = len(rows.entries.row_id)
    return (entries if entries < index_rows else 0) + (len(rows.outcome) if len(rows.outcome) < entries else 0)


def _of_predictors(analyses: Iterable[Rows]) -> int:
    """Adds up the predictors that are held for every row. Analyses of one database share them."""
    columns = (column for rows in analyses for column in rows.predictors.columns.values())
    return sum({id(own): own.values.nbytes for own in columns if isinstance(own, DenseColumn)}.values())


def _cap_for(size: int, share: float) -> float:
    """Rounds up to a tenth of a gigabyte."""
    return math.ceil((RUNNER_BYTES + size) / (1 - share) / 1e8) / 10
