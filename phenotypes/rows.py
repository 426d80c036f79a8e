"""A population's rows as they come back from the database, in columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phenotypes.populations import Population
from phenotypes.series import Discard, Flags, Floats, ValueColumn, Wholes
from phenotypes.windows import DAY


@dataclass(frozen=True)
class DenseColumn:
    values: Floats | Wholes

    def at(self, rows: Wholes) -> Floats:
        return self.values[rows].astype(np.float64, copy=False)


@dataclass(frozen=True)
class SparseColumn:
    length: int
    rows: Wholes
    values: Wholes | int

    def at(self, rows: Wholes) -> Floats:
        column = np.zeros(self.length, dtype=np.asarray(self.values).dtype if np.ndim(self.values) else np.int8)
        column[self.rows] = self.values
        return column[rows].astype(np.float64)


Column = DenseColumn | SparseColumn | ValueColumn


@dataclass(frozen=True)
class PredictorValues(Mapping[str, Floats]):
    """Predictors by name for some index rows. They are kept compact, and each is filled in when it is asked for."""

    columns: Mapping[str, Column]
    rows: Wholes

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name].at(self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def discarded(self, name: str) -> dict[Discard, Flags]:
        column = self.columns[name]
        return column.discarded(self.rows) if isinstance(column, ValueColumn) else {}

    def standing_in(self, others: Mapping[str, str]) -> Self:
        """With some names meaning other columns."""
        return replace(self, columns={**self.columns, **{name: self.columns[other] for name, other in others.items()}})


@dataclass(frozen=True)
class Entries:
    """Every moment of a target, with how many of the population's attrition steps it passes."""

    row_id: Wholes  # equal for the same person and moment, in every population of one extraction
    person_id: Wholes
    steps_passed: Wholes


@dataclass(frozen=True)
class Rows:
    """One population, ordered by person and time. Offsets from the index are in seconds if it is timed, else days."""

    population: Population
    entries: Entries
    row_id: Wholes
    person_id: Wholes
    index_time: Wholes  # in seconds since 1970
    outcome: Flags
    outcome_count: Wholes  # of different days or times at risk at which an outcome starts
    outcome_offset: Wholes  # of the first of them; 0 without an outcome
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
