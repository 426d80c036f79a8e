"""A population's rows as they come back from the database, in columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IntArray
from fieldtest_core.formulas import Formula
from phenotypes.extraction.endings import Endings, Reading
from phenotypes.extraction.series import Discard, Selection, ValueColumn
from phenotypes.extraction.spill import Kept
from phenotypes.language.populations import Population
from phenotypes.language.windows import DAY


@dataclass(frozen=True)
class DenseColumn:
    values: FloatArray | IntArray
    implausible: BoolArray | None = None  # where a supplied value was set to missing

    def at(self, selection: Selection) -> FloatArray:
        return self.values[selection.rows].astype(np.float64, copy=False)


@dataclass(frozen=True)
class SparseColumn:
    length: int
    rows: NDArray[np.uint32]
    values: NDArray[np.integer] | int

    def at(self, selection: Selection) -> FloatArray:
        column = np.zeros(self.length)
        column[self.rows] = self.values
        return column[selection.rows]


@dataclass(frozen=True)
class MeasuredColumn:
    """Holds values for some rows, which are in rising order. It is missing in all others."""

    rows: NDArray[np.uint32]
    values: FloatArray

    def at(self, selection: Selection) -> FloatArray:
        position = np.searchsorted(self.rows, selection.rows)
        has_value = np.append(self.rows, -1)[position] == selection.rows
        return np.where(has_value, np.append(self.values, np.nan)[position], np.nan)


@dataclass(frozen=True)
class SpilledColumn:
    """Holds values that a cluster has computed, which may wait in a file."""

    values: Kept  # of every index row
    flags: Mapping[Discard, Kept]

    def at(self, selection: Selection) -> FloatArray:
        return _selected(self.values, selection)

    def discarded(self, selection: Selection) -> dict[Discard, BoolArray]:
        """Marks, for each reason, the rows in whose window a value could not be used."""
        return {kind: _selected(flags, selection) for kind, flags in self.flags.items()}


def _selected(kept: Kept, selection: Selection) -> NDArray[Any]:
    """Reads only the stretch in which the selected rows lie."""
    rows = selection.rows
    first, last = (int(rows.min()), int(rows.max())) if len(rows) else (0, -1)
    return kept[first : last + 1][rows - first]


Column = DenseColumn | SparseColumn | MeasuredColumn | ValueColumn | SpilledColumn | Formula


@dataclass(frozen=True)
class PredictorValues(Mapping[str, FloatArray]):
    """Gives the predictors of some index rows by name. They are stored compactly, and each is expanded on request."""

    columns: Mapping[str, Column]
    rows: IntArray

    def __getitem__(self, name: str) -> FloatArray:
        """Returns a read-only array. The latest one is cached, because a predictor's uses come one after another."""
        if name not in self._latest:
            self._latest.clear()
            column = self.columns[name]
            if isinstance(column, Formula):
                values = column.values(replace(self).__getitem__)
            elif isinstance(column, SparseColumn) and self._positions is not None:
                positions, non_zero = self.sparse(name)
                values = np.zeros(len(self.rows))
                values[positions] = non_zero
            else:
                values = column.at(self._selection)
            values.flags.writeable = False
            self._latest[name] = values
        return self._latest[name]

    @cached_property
    def _latest(self) -> dict[str, FloatArray]:
        return {}

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.rows)

    def in_chunks(self, size: int) -> Iterator[Self]:
        return (replace(self, rows=self.rows[start : start + size]) for start in range(0, len(self.rows) or 1, size))

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def sparse(self, name: str) -> tuple[IntArray, FloatArray]:
        """Returns the positions at which a predictor is not 0, and its values there."""
        column = self.columns[name]
        if not isinstance(column, SparseColumn) or (position := self._positions) is None:
            values = self[name]
            found = np.flatnonzero(values != 0)
            return found, values[found]
        found = position[column.rows]
        kept = found >= 0
        return found[kept], np.broadcast_to(column.values, len(kept))[kept].astype(np.float64)

    def measured(self, name: str) -> tuple[IntArray, FloatArray]:
        """Returns the positions at which a predictor is not missing, and its values there. It caches nothing."""
        values = self[name]
        self._latest.clear()
        found = np.flatnonzero(~np.isnan(values))
        return found, values[found]

    @cached_property
    def _positions(self) -> IntArray | None:
        """Gives the position of each index row among these rows, or -1. Gives None if a row occurs twice."""
        lengths = [column.length for column in self.columns.values() if isinstance(column, SparseColumn)]
        found = np.full(lengths[0], -1)
        found[self.rows] = np.arange(len(self.rows))
        return found if np.count_nonzero(found >= 0) == len(self.rows) else None

    def discarded(self, name: str) -> dict[Discard, BoolArray]:
        """Marks, for each reason, the rows in whose window a value could not be used."""
        column = self.columns[name]
        if isinstance(column, DenseColumn) and column.implausible is not None:
            return {"implausible": column.implausible[self.rows]}
        return column.discarded(self._selection) if isinstance(column, ValueColumn | SpilledColumn) else {}

    def standing_in(self, others: Mapping[str, str]) -> Self:
        """Returns a copy in which each name in `others` reads the column that it maps to."""
        return replace(self, columns={**self.columns, **{name: self.columns[other] for name, other in others.items()}})


@dataclass(frozen=True)
class Entries:
    """Lists every moment of a target, with the number of the population's attrition steps that it passes."""

    row_id: IntArray  # equal for the same person and moment, in every population of one extraction
    person_id: IntArray
    index_time: IntArray
    steps_passed: NDArray[np.integer]


@dataclass(frozen=True)
class Rows:
    """Holds the rows of one population, ordered by person and time.

    Offsets from the index are in seconds if the population is timed, and otherwise in days.
    """

    population: Population
    entries: Entries
    row_id: IntArray
    person_id: IntArray
    index_time: IntArray  # in seconds since 1970
    outcome: BoolArray
    outcome_offset: IntArray  # the offset of the first outcome, or 0 if there is none
    first_at_risk: IntArray
    last_at_risk: IntArray  # is below first_at_risk if follow-up ends before the time at risk starts
    cut_short: BoolArray  # whether follow-up ends before the planned end of the time at risk
    predictors: PredictorValues
    traits: Mapping[str, IntArray]  # columns of `person`, with 0 where they are missing
    endings: Endings | None = None  # None if censoring is ignored
    other_endings: Mapping[Reading, Endings] = field(default_factory=dict)  # if follow-up were read in another way

    @property
    def index_date(self) -> NDArray[np.datetime64]:
        return (self.index_time // DAY).astype("datetime64[D]")

    @property
    def outcome_day(self) -> IntArray:
        return self._days(self.outcome_offset)

    @property
    def days_at_risk(self) -> IntArray:
        return self._days(self.last_at_risk) - self._days(self.first_at_risk) + 1

    def ages(self) -> FloatArray | None:
        """Gives the predictor `age`, or else the index year minus the year of birth. Gives None without either."""
        if "age" in self.predictors:
            return self.predictors["age"]
        if (born := self.traits.get("year_of_birth")) is None:
            return None
        return np.where(born == 0, np.nan, self.index_date.astype("datetime64[Y]").astype(np.int64) + 1970 - born)

    def _days(self, offsets: IntArray) -> IntArray:
        return (self.index_time % DAY + offsets) // DAY if self.population.is_timed else offsets

    def part(self, chosen: BoolArray | IntArray) -> "Rows":
        """Returns the chosen rows."""
        arrays: dict[str, Any] = {
            name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        traits = {name: values[chosen] for name, values in self.traits.items()}
        return replace(
            self,
            **arrays,
            predictors=replace(self.predictors, rows=self.predictors.rows[chosen]),
            traits=traits,
            endings=self.endings and self.endings.part(chosen),
            other_endings={reading: endings.part(chosen) for reading, endings in self.other_endings.items()},
        )
