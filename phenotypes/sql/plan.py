"""What the compiler emits: named stages in the order in which they can run, and what they read of the CDM."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sqlalchemy as sa

from phenotypes.sql.expressions import Query

ColumnKind = Literal["whole", "date", "number", "text"]
_TEXT_IDS = {"domain_id", "vocabulary_id", "relationship_id", "unique_device_id", "specimen_source_id"}
_WHOLE = {"concept_id_1", "concept_id_2", "year_of_birth", "refills", "days_supply", "gap_days", "episode_number"}
_NUMBERS = {"value_as_number", "range_low", "range_high", "quantity", "dose_value"}


def column_kind(name: str) -> ColumnKind:
    """The type that the CDM specification gives a column."""
    if name.endswith("_date"):
        return "date"
    if name in _WHOLE or (name.endswith(("_id", "_count")) and name not in _TEXT_IDS):
        return "whole"
    return "number" if name in _NUMBERS else "text"


@dataclass
class Stage:
    name: str
    purpose: str
    # Shared stages grow as they gain users, so their query is made only once the plan is complete.
    make_query: Callable[[], Query]

    @cached_property
    def query(self) -> Query:
        return self.make_query()

    def table(self, columns: Iterable[str]) -> sa.TableClause:
        return sa.table(self.name, *map(sa.column, columns))


class Plan:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._columns: dict[str, set[str]] = {}
        self._required: set[str] = set()

    def read(self, table: str, *columns: str, optional: bool = False) -> sa.TableClause:
        """A CDM table. A back end stands an empty one in for an optional table that the site lacks."""
        self._columns.setdefault(table, set()).update(columns)
        if not optional:
            self._required.add(table)
        return sa.table(table, *map(sa.column, dict.fromkeys(columns)))

    def growing_stage(self, kind: str, purpose: str, make_query: Callable[[], Query]) -> Stage:
        self.stages.append(Stage(f"s{len(self.stages) + 1}_{kind}", purpose, make_query))
        return self.stages[-1]

    def stage(self, kind: str, purpose: str, query: Query) -> sa.TableClause:
        return self.growing_stage(kind, purpose, lambda: query).table(query.selected_columns.keys())

    def reads(self) -> dict[str, list[str]]:
        """Every table and column that the plan reads."""
        for stage in self.stages:
            _ = stage.query
        return {table: sorted(columns) for table, columns in sorted(self._columns.items())}

    def requires(self, table: str) -> bool:
        return table in self._required
