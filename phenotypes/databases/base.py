"""What every back end does, and the checks that they share."""

import zoneinfo
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from fieldtest_core.errors import DatabaseError, LackingDataError
from fieldtest_core.strict_model import StrictModel
from phenotypes.databases.conversions import StoredColumns
from phenotypes.language.local_data import ERA_SOURCES
from phenotypes.sql.expressions import Query, one_if
from phenotypes.sql.ohdsi.eras import derive_eras
from phenotypes.sql.plan import Plan, Stage

if TYPE_CHECKING:
    import pyarrow

Columns = dict[str, NDArray[Any]]
ROWS_IN_A_PART = 500_000
USUAL_MEMORY_GB = 2.0
RUNNER_BYTES = 250_000_000  # Python, its libraries, and one batch of records
VOCABULARY_TABLES = (
    "concept",
    "concept_ancestor",
    "concept_cpt4",
    "concept_relationship",
    "concept_synonym",
    "vocabulary",
)


def _known_zone(name: str) -> str:
    if name not in zoneinfo.available_timezones():
        raise ValueError("expected the name of a time zone, such as Europe/Berlin, America/New_York or UTC")
    return name


class Access(StrictModel):
    """Says where a CDM is, and how much of the machine a run may take."""

    database: str
    cdm_schema: str | None = None
    vocabulary_schema: str | None = None
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    memory_gb: Annotated[float, Field(ge=0.05, le=100_000)] | None = None
    statement_seconds: Annotated[float, Field(ge=0.001, le=2_000_000)] | None = None


@dataclass(frozen=True)
class Workspace:
    """Says how much memory a run may take, and in which folder it keeps the records that do not fit."""

    folder: Path | None = None  # None stands for the system's temporary folder
    memory_gb: float = USUAL_MEMORY_GB


@dataclass(frozen=True)
class Answer:
    """Offers a query's rows either whole or in parts. With parts, a back end need not hold all rows at once."""

    whole: Callable[[], Columns]
    parts: Iterator[Columns]


def columns_of(rows: "pyarrow.Table | pyarrow.RecordBatch") -> Columns:
    return {name: _array_of(rows[name]) for name in rows.column_names}


def _array_of(column: "pyarrow.Array | pyarrow.ChunkedArray") -> NDArray[Any]:
    import pyarrow as pa  # slow to import

    if isinstance(column, pa.Array) and pa.types.is_date32(column.type) and not column.null_count:
        return _array_of(column.view(pa.int32())).astype("datetime64[D]")
    is_of_numbers = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if isinstance(column, pa.Array) and is_of_numbers and len(column) and not column.null_count:
        return np.from_dlpack(column)  # Arrow's own conversion would import pandas
    return np.asarray(column)


class Database(ABC):
    """A site's CDM, which is only ever read.

    A database's own error messages quote the values that it fails on, so a back end never passes one on.
    """

    where: str  # how a message names the place in which tables are looked for
    workspace = Workspace()

    @contextmanager
    def running(self, plan: Plan) -> Iterator[None]:
        """Checks that the site has what the plan reads, and afterwards drops what was made for the plan.

        If the site lacks an era table, or has an empty one, the plan gains a stage that derives it.
        """
        stored_eras = []
        for table in sorted(ERA_SOURCES.keys() & plan.reads()):
            if table in plan.disowned_eras or self._columns_of(table, plan.reads()[table]) is None:
                self._do_without_eras(plan, table)
            else:
                stored_eras.append(table)
        with self._opened(plan):
            if not (empty_eras := self._empty(stored_eras)):
                yield
                return
        for table in empty_eras:
            self._do_without_eras(plan, table)
        with self._opened(plan):
            yield

    def _do_without_eras(self, plan: Plan, table: str) -> None:
        """Where the records are lacking too, and the site has declared neither, the plan goes on needing the eras."""
        source = ERA_SOURCES[table]
        if plan.stands_in_for(source):
            plan.read_as_empty(table)
        elif self._has_rows(source):
            derive_eras(plan, table)
        elif table in plan.disowned_eras:
            plan.read_as_empty(table)

    def _has_rows(self, table: str) -> bool:
        probe = Plan()
        probe.read(table, "person_id", optional=True)
        with self._opened(probe):
            return not self._empty([table])

    def _empty(self, tables: Sequence[str]) -> list[str]:
        if not tables:
            return []
        has_rows = (one_if(sa.select(sa.literal_column("1")).select_from(sa.table(name)).exists()) for name in tables)
        found = self.fetch(
            sa.select(*(value.label(f"has_{name}") for value, name in zip(has_rows, tables, strict=True)))
        )
        return [name for name in tables if not found[f"has_{name}"][0]]

    @contextmanager
    def _opened(self, plan: Plan) -> Iterator[None]:
        reads = plan.reads()
        stored: dict[str, StoredColumns] = {}
        # What the site lacks is said first, since it matters more than a fault in a table that is only optional.
        for tables in (plan.required_reads(), reads):
            unread = (table for table in tables if table not in stored)
            stored |= {table: found for table in unread if (found := self._columns_of(table, reads[table])) is not None}
            if lacking := list(_lacking(plan, stored)):
                listed = "".join(f"\n  {item}" for item in lacking)
                absent = [table for table in reads if table not in stored and plan.requires(table)]
                raise LackingDataError(f"These are needed, but cannot be read in {self.where}:{listed}", absent)
        with self._presenting(reads, stored):
            yield

    def refuse_empty_tables(self, plan: Plan) -> None:
        """Stops at a needed table that is empty, which would look as if nothing had happened to any patient.

        A site whose `person` table is empty has no patients, and may run the study.
        """
        empty = self._empty(list(plan.required_reads()))
        if empty and "person" not in empty:
            raise LackingDataError(
                f"These tables are needed, but are empty in {self.where}: {', '.join(empty)}. "
                "A result would count every patient as having no such record. Load them and run again.",
                empty,
            )

    def column_names(self, table: str, wanted: Collection[str]) -> list[str] | None:
        """Lists at least those of the wanted columns that a table has. Returns None if the site lacks the table."""
        stored = self._columns_of(table, wanted)
        return None if stored is None else list(stored)

    def engine(self) -> str | None:
        """Describes the version and settings on which its answers depend. Returns None if they can change unseen."""
        return None

    def fetch(self, query: Query) -> Columns:
        [answer] = self.answers([query])
        return answer.whole()

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        """Runs the queries in order. The caller must read each answer before it asks for the next."""
        for table in self.fetch_tables(queries):
            yield Answer(partial(columns_of, table), map(columns_of, table.to_batches(ROWS_IN_A_PART)))

    @abstractmethod
    def run(self, stage: Stage) -> None:
        """Makes a stage available to the stages and queries after it."""

    @abstractmethod
    def fetch_tables(self, queries: Sequence[Query]) -> Iterator["pyarrow.Table"]:
        """Runs several queries. A back end without temporary tables can then evaluate their stages only once."""

    @abstractmethod
    def _columns_of(self, table: str, wanted: Collection[str]) -> StoredColumns | None:
        """Returns the stored columns of a CDM table, or None if the site lacks it."""

    @abstractmethod
    def _presenting(
        self, reads: Mapping[str, Sequence[str]], stored: Mapping[str, StoredColumns]
    ) -> AbstractContextManager[None]:
        """Shows each table under its CDM name and types. An optional table that the site lacks is shown empty."""


def _lacking(plan: Plan, stored: Mapping[str, StoredColumns]) -> Iterator[str]:
    """Names each table and column that the plan needs and the site lacks."""
    for table in plan.reads():
        if table not in stored:
            if table == "concept_ancestor" and plan.requires(table):
                yield f"the table {table} (or write descendants: false in the concept sets)"
            elif plan.requires(table):
                yield f"the table {table}"
            continue
        for name in plan.lacking_columns(table, stored[table]):
            yield f"the column {table}.{name}"


class Schemas:
    """Finds tables in a database that has schemas, whatever their letter case."""

    def __init__(self, listed: Iterable[tuple[str, str]], access: Access, label: str) -> None:
        """`listed` holds the schema and name of each table that can be read."""
        self._listed = sorted(set(listed))
        candidates = self._schemas_with("person") or self._schemas_with("concept")
        if access.cdm_schema is None and len(candidates) > 1:
            raise DatabaseError(f"{label} has a CDM in the schemas {', '.join(candidates)}. Choose one with --schema.")
        self._cdm = access.cdm_schema or next(iter(candidates), None)
        self._vocabulary = access.vocabulary_schema or self._cdm
        self.where = f"the schema {self._cdm} of {label}" if self._cdm else f"any schema of {label}"
        if self._vocabulary != self._cdm:
            self.where += f", with the vocabulary in {self._vocabulary}"

    def find(self, table: str) -> tuple[str, str] | None:
        """Returns the schema and name under which a CDM table is stored, or None if the site lacks it."""
        schema = (self._vocabulary if table in VOCABULARY_TABLES else self._cdm) or ""
        found = [pair for pair in self._listed if (pair[0].lower(), pair[1].lower()) == (schema.lower(), table)]
        found = [pair for pair in found if pair[0] == schema] or found
        if len(found) > 1:
            raise DatabaseError(
                f"In {self.where}, {' and '.join(map('.'.join, found))} could each be the table {table}."
            )
        return found[0] if found else None

    def _schemas_with(self, table: str) -> list[str]:
        return list(dict.fromkeys(schema for schema, name in self._listed if name.lower() == table))


def time_limit_message(place: str, access: Access) -> str:
    return f"{place}: stopped after the site's limit of {access.statement_seconds:g} seconds for one statement."
