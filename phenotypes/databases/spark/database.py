"""Runs plans on Spark, over Parquet or catalogue tables. Each stage is computed once, and stays on the executors."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import ROWS_IN_A_PART, Access, Answer, Columns, Database, columns_of
from phenotypes.databases.conversions import StoredColumn, StoredColumns, unreadable_column, unreadable_message
from phenotypes.databases.distributed import PERSON, DistributedDatabase, PartWork
from phenotypes.databases.spark.batches import in_batches
from phenotypes.databases.spark.calls import Calls, failure_message, failure_text, tidily
from phenotypes.databases.spark.checkpoints import Checkpoints
from phenotypes.databases.spark.converter import SparkConverter
from phenotypes.databases.spark.dialect import statement
from phenotypes.databases.spark.sessions import own_session
from phenotypes.databases.spark.settings import SQL_PREFIX, given_settings, is_small
from phenotypes.databases.spark.tables import CatalogueTables, ParquetFolder
from phenotypes.databases.spark.workers import RESULT, task_of, unpacked
from phenotypes.databases.time_zones import ZoneChooser
from phenotypes.sql.expressions import Query
from phenotypes.sql.plan import Stage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_Result = TypeVar("_Result")
_Fetch = Callable[[], Iterable[pa.Table]]  # gives the batches of an answer
_CONVERTER = SparkConverter()
_FETCHING = "Fetching rows"


@contextmanager
def open_spark(url: sa.URL, access: Access, scratch: Path | None) -> Iterator[Database]:
    given_settings(url)  # A mistaken URL is explained before its folder is looked for.
    path = url.database or ""
    if url.get_backend_name() == "sc":
        path = path.partition(";")[0]  # Spark Connect's options follow
    folder = Path("/", path) if path else None
    if folder and not folder.is_dir():
        raise DatabaseError(f"There is no folder at {folder}. Give the absolute path of a folder of Parquet tables.")
    small = folder is not None and is_small(folder)
    with own_session(url, access, small, scratch) as session:
        yield Spark(session, folder, access, small)


class Spark(DistributedDatabase):
    def __init__(self, session: "SparkSession", folder: Path | None, access: Access, small: bool = False) -> None:
        """The session must be ours alone. If the folder is `small`, each stage is one partition."""
        self._session = session
        self._access = access
        self._small = small
        self._found: dict[str, DataFrame] = {}
        self._stored: dict[str, StoredColumns] = {}
        self._views: list[str] = []
        self._stages: dict[str, Future[None]] = {}
        self._calls = Calls(access, self._explain)
        self._checkpoints = Checkpoints(session)
        self._tables: ParquetFolder | CatalogueTables = (
            ParquetFolder(session, folder)
            if folder
            else self._calls.call("Listing the tables", partial(CatalogueTables, session, access))
        )
        self.where = self._tables.where

    def engine(self) -> str:
        def describe() -> str:
            settings = self._session.conf.getAll
            settings.pop("spark.sql.warehouse.dir", None)  # It lies in the driver's folder, which is new in each run.
            listed = (f"{name}={value}" for name, value in sorted(settings.items()) if name.startswith(SQL_PREFIX))
            # A catalogue's settings may hold a secret.
            return f"Spark {self._session.version} {hashlib.sha256(repr(list(listed)).encode()).hexdigest()}"

        return self._calls.call("Reading Spark's settings", describe)

    def run(self, stage: Stage) -> None:
        """The stages of a small folder run side by side, since each keeps only one core busy."""
        text, values = statement(stage.query)
        self._stages[stage.name] = self._start(stage.purpose, text, partial(self._keep, stage.name, text, values))
        if not self._small:
            self._stages[stage.name].result()

    def _start(self, place: str, text: str, work: Callable[[], _Result]) -> Future[_Result]:
        """Starts the work after the stages that a statement names."""
        words = set(re.findall(r"\w+", text))
        return self._calls.start(place, work, [stage for name, stage in self._stages.items() if name in words])

    def _await_stages(self) -> None:
        for stage in self._stages.values():
            stage.result()

    def _keep(self, name: str, text: str, values: dict[str, object]) -> None:
        calls = self._calls
        frame = self._checkpoints.keep(self._session.sql(text, values))
        if not calls.are_stopped:  # or else the next plan may have a stage of this name
            # With the concept sets on every executor, a large table is cut down without being shuffled.
            self._create_view(name, frame.hint("broadcast") if frame.columns == ["set_id", "concept_id"] else frame)

    def fetch_tables(self, queries: Sequence[Query]) -> Iterator[pa.Table]:
        return (pa.concat_tables(fetch()) for fetch in self._fetches(queries))

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        return (Answer(partial(_whole, fetch), _parts(fetch)) for fetch in self._fetches(queries))

    def _fetches(self, queries: Sequence[Query]) -> Iterator[_Fetch]:
        statements = map(self._statement, queries)
        if not self._small:
            return (partial(self._fetched, _FETCHING, partial(self._session.sql, *item)) for item in statements)
        started = [self._start(_FETCHING, text, partial(self._collect, text, values)) for text, values in statements]
        self._await_stages()
        return (batches.result for batches in started)

    def _statement(self, query: Query) -> tuple[str, dict[str, Any]]:
        return statement(query)

    def _collect(self, text: str, values: dict[str, object]) -> list[pa.Table]:
        return [_nullable(self._session.sql(text, values).toArrow())]

    def by_persons(self, rows: Query, records: Query, work: PartWork) -> Iterator[Columns]:
        task = task_of(work, rows.selected_columns.keys(), records.selected_columns.keys())

        def results() -> "DataFrame":
            of_rows, of_records = (self._session.sql(*self._statement(query)) for query in (rows, records))
            both = of_rows.unionByName(of_records, allowMissingColumns=True)
            return both.repartition(PERSON).sortWithinPartitions(PERSON).mapInArrow(task, f"{RESULT} binary")

        self._await_stages()
        for table in self._fetched("Computing windows", results):
            yield from (unpacked(result.as_py()) for result in table[RESULT])

    def _fetched(self, place: str, make_frame: Callable[[], "DataFrame"]) -> Iterator[pa.Table]:
        """Yields a frame's rows in order, in at least one batch."""
        checkpoints = Checkpoints(self._session, within=self._checkpoints)
        batches = in_batches(self._calls.call(place, make_frame), checkpoints)
        while (table := self._calls.call(place, partial(next, batches, None))) is not None:
            yield _nullable(table)
        tidily(checkpoints.close)

    def _columns_of(self, table: str, wanted: Collection[str]) -> StoredColumns | None:
        def describe() -> StoredColumns | None:
            if (found := self._tables.find(table, wanted)) is None:
                return None
            self._found[table] = found.frame
            self._stored[table] = {
                name.lower(): StoredColumn(name, stored_type, found.zones.get(name))
                for name, stored_type in found.frame.dtypes
            }
            return self._stored[table]

        return self._calls.call(f"Opening the table {table}", describe)

    @contextmanager
    def _presenting(self, reads: Mapping[str, Sequence[str]], stored: Mapping[str, StoredColumns]) -> Iterator[None]:
        try:
            stored = ZoneChooser(_CONVERTER, self._first_rows, self._access.time_zone).with_zones(reads, stored)
            for table, columns in reads.items():
                present = partial(self._present, table, columns, stored.get(table))
                self._calls.call(f"Opening the table {table}", present)
            yield
            self._await_stages()
        finally:
            self._drop_all()

    def _first_rows(self, table: str, values: Sequence[str], condition: str, count: int) -> list[Sequence[Any]]:
        def fetch() -> list[Sequence[Any]]:
            return list(map(tuple, self._found[table].where(condition).limit(count).selectExpr(*values).collect()))

        return self._calls.call(f"Opening the table {table}", fetch)

    def _present(self, table: str, columns: Sequence[str], stored: StoredColumns | None) -> None:
        frame = self._session.range(0) if stored is None else self._found[table]
        values = (f"{_CONVERTER.column(table, name, stored or {})} AS {name}" for name in columns)
        self._create_view(table, frame.selectExpr(*values))

    def _create_view(self, name: str, frame: "DataFrame") -> None:
        (frame.coalesce(1) if self._small else frame).createOrReplaceTempView(name)
        self._views.append(name)

    def _drop_all(self) -> None:
        """Ends the plan's calls and frees its rows, and leaves a clean slate for the next plan."""
        calls, checkpoints, views = self._calls, self._checkpoints, self._views
        self._calls = Calls(self._access, self._explain)
        self._checkpoints = Checkpoints(self._session)
        self._views = []
        self._stages = {}

        def free() -> None:
            calls.stop(self._session.interruptAll)
            checkpoints.close()

        tidily(free, *(partial(self._session.catalog.dropTempView, name) for name in views))

    def _explain(self, place: str, error: BaseException) -> str:
        text = failure_text(error)
        if "USER_RAISED" in text and (unreadable := unreadable_column(text, self._stored)):
            return unreadable_message(place, *unreadable)
        return failure_message(place, error)


def _nullable(table: pa.Table) -> pa.Table:
    """Spark marks columns as free of nulls query by query, which would keep their tables from being stacked."""
    return pa.table(table.columns, names=table.column_names)


def _whole(fetch: _Fetch) -> Columns:
    return columns_of(pa.concat_tables(fetch()))


def _parts(fetch: _Fetch) -> Iterator[Columns]:
    for table in fetch():
        yield from (columns_of(table[at : at + ROWS_IN_A_PART]) for at in range(0, len(table), ROWS_IN_A_PART))
