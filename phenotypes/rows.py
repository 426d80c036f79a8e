"""A population's rows as they come back from the database, in columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenotypes.populations import Population
from phenotypes.series import Discard, Flags, Floats, Selection, ValueColumn, Wholes
from phenotypes.windows import DAY


@dataclass(frozen=True)
class DenseColumn:
    values: Floats | Wholes

    def at(self, selection: Selection) -> Floats:
        return self.values[selection.rows].astype(np.float64, copy=False)


@dataclass(frozen=True)
class SparseColumn:
    length: int
    rows: NDArray[np.uint32]
    values: Wholes | int

    def at(self, selection: Selection) -> Floats:
        column = np.zeros(self.length)
        column[self.rows] = self.values
        return column[selection.rows]


Column = DenseColumn | SparseColumn | ValueColumn


@dataclass(frozen=True)
class PredictorValues(Mapping[str, Floats]):
    """Predictors by name for some index rows. They are kept compact, and each is filled in when it is asked for."""

    columns: Mapping[str, Column]
    rows: Wholes

    def __getitem__(self, name: str) -> Floats:
        """The array is not to be changed: the latest is kept, since a predictor's uses come one after another."""
        if name not in self._latest:
            self._latest.clear()
            if isinstance(self.columns[name], SparseColumn) and self._positions is not None:
                values, (found, own) = np.zeros(len(self.rows)), self.sparse(name)
                values[found] = own
            else:
                values = self.columns[name].at(self._selection)
            values.flags.writeable = False
            self._latest[name] = values
        return self._latest[name]

    @cached_property
    def _latest(self) -> dict[str, Floats]:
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

    def sparse(self, name: str) -> tuple[Wholes, Floats]:
        """The positions at which it is not 0, and its values there."""
        column = self.columns[name]
        if not isinstance(column, SparseColumn) or (position := self._positions) is None:
            values = self[name]
            found = np.flatnonzero(values != 0)
            return found, values[found]
        found = position[column.rows]
        kept = found >= 0
        return found[kept], np.broadcast_to(column.values, len(kept))[kept].astype(np.float64)

    @cached_property
    def _positions(self) -> Wholes | None:
        """Of each index row among these, or -1. None if one of them stands here twice."""
        lengths = [column.length for column in self.columns.values() if isinstance(column, SparseColumn)]
        found = np.full(lengths[0], -1)
        found[self.rows] = np.arange(len(self.rows))
        return found if np.count_nonzero(found >= 0) == len(self.rows) else None

    def discarded(self, name: str) -> dict[Discard, Flags]:
        column = self.columns[name]
        return column.discarded(self._selection) if isinstance(column, ValueColumn) else {}

    def standing_in(self, others: Mapping[str, str]) -> Self:
        """With some names meaning other columns."""
        return replace(self, columns={**self.columns, **{name: self.columns[other] for name, other in others.items()}})


@dataclass(frozen=True)
class Entries:
    """Every moment of a target, with how many of the population's attrition steps it passes."""

    row_id: Wholes  # equal for the same person and moment, in every population of one extraction
    person_id: Wholes
    steps_passed: NDArray[np.integer]


@dataclass(frozen=True)
class Rows:
    """One population, ordered by person and time. Offsets from the index are in seconds if it is timed, else days."""

    population: Population
    entries: Entries
    row_id: Wholes
    person_id: Wholes
    index_time: Wholes  # in seconds since 1970
    outcome: Flags
    outcome_offset: Wholes  # of the first outcome; 0 without an outcome
    first_at_risk: Wholes
    last_at_risk: Wholes  # below the first where observation ends before the time at risk starts
    cut_short: Flags  # observation ends before the time at risk would
    predictors: PredictorValues
    traits: Mapping[str, Wholes]  # columns of `person`, with 0 where they are missing

    @property
    def index_date(self) -> NDArray[np.datetime64]:
        return (self.index_time // DAY).astype("datetime64[D]")

    @property
    def outcome_day(self) -> Wholes:
        return self._days(self.outcome_offset)

    @property
    def days_at_risk(self) -> Wholes:
        return self._days(self.last_at_risk) - self._days(self.first_at_risk) + 1

    def _days(self, offsets: Wholes) -> Wholes:
        return (self.index_time % DAY + offsets) // DAY if self.population.is_timed else offsets

    def part(self, chosen: Flags | Wholes) -> "Rows":
        arrays: dict[str, Any] = {
            name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        traits = {name: values[chosen] for name, values in self.traits.items()}
        return replace(
            self, **arrays, predictors=replace(self.predictors, rows=self.predictors.rows[chosen]), traits=traits
        )
