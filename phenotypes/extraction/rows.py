"""A population's rows as they come back from the database, in columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray, taken
from fieldtest_core.formulas import Formula
from phenotypes.extraction.follow_up.endings import Endings, Reading
from phenotypes.extraction.series import Discard, KeyFinder, Selection, ValueColumn
from phenotypes.extraction.spill import Kept, Spill
from phenotypes.language.populations import Population
from phenotypes.language.windows import DAY


@dataclass(frozen=True)
class DenseColumn:
    values: NDArray[np.number]
    implausible: BoolArray | None = None  # where a supplied value was set to missing

    def at(self, selection: Selection) -> FloatArray:
        return taken(self.values, selection.rows).astype(np.float64, copy=False)


@dataclass(frozen=True)
class SparseColumn:
    """Holds values for some rows, which are in rising order. All other rows have one usual value."""

    rows: Kept
    values: Kept | int
    usual: float = 0

    def kept_in(self, spill: Spill) -> "SparseColumn":
        values = self.values if isinstance(self.values, int) else spill.keep(self.values[:])
        return replace(self, rows=spill.keep(self.rows[:]), values=values)

    @cached_property
    def _finder(self) -> KeyFinder:
        return KeyFinder(self.rows)

    def at(self, selection: Selection) -> FloatArray:
        if selection.position_in_span is None:
            distinct, position = selection.distinct
            return self.at(distinct)[position]
        found = np.full(len(selection.rows), self.usual, np.float64)
        positions, values = self.among(selection)
        found[positions] = values
        return found

    def among(self, selection: Selection) -> tuple[IntArray, FloatArray]:
        """Returns the positions of its rows in a selection whose rows ascend, and their values."""
        assert selection.position_in_span is not None
        first, last = selection.span
        rows, stretch = self._finder.between(first, last)
        positions = taken(selection.position_in_span, rows - first)
        is_selected = positions >= 0
        positions = positions.compress(is_selected).astype(np.int64)
        if isinstance(self.values, int):
            return positions, np.full(len(positions), float(self.values))
        return positions, self.values[stretch].compress(is_selected).astype(np.float64, copy=False)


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


Column = DenseColumn | SparseColumn | ValueColumn | SpilledColumn | Formula


@dataclass(frozen=True)
class PredictorValues(Mapping[str, FloatArray]):
    """Gives the predictors of some index rows by name. They are stored compactly, and each is expanded on request."""

    columns: Mapping[str, Column]
    rows: IndexArray

    def __getitem__(self, name: str) -> FloatArray:
        """Returns a read-only array. The latest one is cached, because a predictor's uses come one after another."""
        if name not in self._latest:
            self._latest.clear()
            column = self.columns[name]
            if isinstance(column, Formula):
                values = column.values(replace(self).__getitem__)
            else:
                values = column.at(self._selection)
            if isinstance(column, ValueColumn | SpilledColumn):
                self._missing[name] = int(np.count_nonzero(np.isnan(values)))
            values.flags.writeable = False
            self._latest[name] = values
        return self._latest[name]

    @cached_property
    def _latest(self) -> dict[str, FloatArray]:
        return {}

    @cached_property
    def _missing(self) -> dict[str, int]:
        """Keeps the count of each value that has been read, since its windows are slow to search again."""
        return {}

    def count_missing(self, name: str) -> int:
        return self._missing[name] if name in self._missing else int(np.count_nonzero(np.isnan(self[name])))

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.rows)

    def in_chunks(self, size: int) -> Iterator[Self]:
        counts = []
        for start in range(0, len(self.rows) or 1, size):
            chunk = replace(self, rows=self.rows[start : start + size])
            yield chunk
            counts.append(chunk._missing)
        for name in set(counts[0]).intersection(*counts):
            self._missing[name] = sum(own[name] for own in counts)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def stored_sparse(self, name: str) -> tuple[IntArray, FloatArray] | None:
        """Returns what `sparse` does if that needs no whole column, and otherwise None."""
        column = self.columns.get(name)
        if isinstance(column, SparseColumn) and column.usual == 0 and self._selection.position_in_span is not None:
            return column.among(self._selection)
        return None

    def sparse(self, name: str) -> tuple[IntArray, FloatArray]:
        """Returns the positions at which a predictor is not 0, and its values there."""
        if stored := self.stored_sparse(name):
            return stored
        values = self[name]
        found = np.flatnonzero(values != 0)
        return found, values[found]

    def measured(self, name: str) -> tuple[IntArray, FloatArray]:
        """Returns the positions at which a predictor is not missing, and its values there. It caches nothing."""
        values = self[name]
        self._latest.clear()
        found = np.flatnonzero(~np.isnan(values))
        return found, values[found]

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

    row_id: IndexArray  # equal for the same person and moment, in every population of one extraction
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
    row_id: IndexArray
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
