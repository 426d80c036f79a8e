"""The embedded back end, for files and folders. Each stage becomes a temporary table."""

import itertools
import re
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import (
    ROWS_IN_A_PART,
    RUNNER_BYTES,
    Access,
    Answer,
    Columns,
    Database,
    columns_of,
    time_limit_message,
)
from phenotypes.databases.conversions import (
    StoredColumn,
    StoredColumns,
    expected_in,
    unreadable_column,
    unreadable_message,
)
from phenotypes.databases.duckdb.converter import DuckDbConverter
from phenotypes.databases.duckdb.dialect import statement
from phenotypes.databases.duckdb.sqlite import SqliteFile, is_sqlite
from phenotypes.databases.duckdb.stored_tables import Attached, Folder, StoredTable, read_typed_copy
from phenotypes.databases.time_zones import ZoneChooser
from phenotypes.sql.columns import column_kind
from phenotypes.sql.expressions import Query
from phenotypes.sql.plan import Stage

if TYPE_CHECKING:
    import pyarrow

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "python_enable_replacements": False,
}
_CONVERTER = DuckDbConverter()
_Result = TypeVar("_Result")
_BYTES_PER_THREAD = 330_000_000  # DuckDB fills whatever it is given with the pages of a database file
_SHARE_OF_A_CAP = 1 / 4
_BYTES_FOR_A_SMALL_SITE = 100_000_000  # which may run under a cap that only the runner itself exceeds
_SECONDS_BETWEEN_LOOKS = 0.1  # on Windows, Ctrl-C does not end a wait
_CSV_CAUSES = {
    "Expected Number of Columns": "the row does not have as many fields as the header",
    "unterminated quote": "a quote is not closed",
    "Invalid unicode": "the text is not UTF-8",
    "Maximum line size": "the line is too long",
}


@contextmanager
def open_duckdb(path: Path, access: Access, scratch: Path | None) -> Iterator[Database]:
    caps = {"threads": access.threads, "memory_limit": access.memory_gb and f"{access.memory_gb:f}GB"}
    with ExitStack() as stack:
        spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="spill-", dir=scratch))
        settings = _SETTINGS | {"temp_directory": spill} | {name: cap for name, cap in caps.items() if cap}
        connection = stack.enter_context(duckdb.connect(config=settings))
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        connection.execute("SET parquet_metadata_cache = true")  # or each statement parses its files' footers again
        tables: Folder | SqliteFile | Attached
        if path.is_dir():
            tables = Folder(path, Path(spill))
        elif is_sqlite(path):
            tables = SqliteFile(path, Path(spill))
        else:
            try:
                tables = Attached(connection, path, access)
            except duckdb.Error as error:
                cause = (
                    "another program is writing to it" if "lock" in str(error) else "it is not a DuckDB or SQLite file"
                )
                raise DatabaseError(f"{path} cannot be opened: {cause}.") from None
        yield DuckDb(connection, tables, access, Path(spill))


def _memory_limits(connection: duckdb.DuckDBPyConnection, access: Access) -> list[int]:
    """Lists the limits to try, from the lowest up.

    By itself DuckDB would take most of a shared machine, although spilling to disk costs it little. Under a cap, it
    starts with a share, which leaves room for the rows that come back, and never takes what the runner itself needs.
    """
    query = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
    [(available, threads)] = connection.execute(query).fetchall()
    first = max(threads, 2) * _BYTES_PER_THREAD
    if access.memory_gb:
        first = int(available * _SHARE_OF_A_CAP)
        available = max(available - RUNNER_BYTES, min(available, _BYTES_FOR_A_SMALL_SITE))
    return sorted({min(available, first * 2**step) for step in range(12)})


def _lacks_memory(error: Exception) -> bool:
    return str(error).startswith("Out of Memory Error")


class DuckDb(Database):
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tables: Folder | SqliteFile | Attached,
        access: Access,
        scratch: Path,
    ) -> None:
        self._connection = connection
        self._tables = tables
        self._access = access
        self._scratch = scratch
        self._typed_copies = ExitStack()
        self.where = tables.where
        self._found: dict[str, StoredTable] = {}
        self._stored: dict[str, StoredColumns] = {}
        self._created: list[str] = []
        self._worker = ThreadPoolExecutor(1)  # a new thread for each statement could reuse none of DuckDB's memory
        self._memory_limits = _memory_limits(connection, access)
        self._take_more_memory()

    def _take_more_memory(self) -> bool:
        """Moves on to the next memory limit. Returns False if there is none."""
        if not self._memory_limits:
            return False
        self._connection.execute(f"SET memory_limit = '{self._memory_limits.pop(0):d}B'")
        return True

    def _with_enough_memory(self, place: str, work: Callable[[], _Result]) -> _Result:
        """Does some work, and repeats it with more memory if a step that cannot spill to disk runs out."""
        with self._explaining(place):
            while True:
                try:
                    return self._interruptibly(work)
                except (duckdb.Error, OSError) as error:
                    if not (_lacks_memory(error) and self._take_more_memory()):
                        raise

    def _interruptibly(self, work: Callable[[], _Result]) -> _Result:
        """Works in another thread, because DuckDB notices Ctrl-C late, and then reports it as a RuntimeError."""
        outcome = self._worker.submit(work)
        try:
            while not outcome.done():
                wait([outcome], _SECONDS_BETWEEN_LOOKS)
        finally:
            while not outcome.done():
                self._connection.interrupt()
                wait([outcome], _SECONDS_BETWEEN_LOOKS)
        return outcome.result()

    def engine(self) -> str:
        return f"DuckDB {duckdb.__version__}"

    def run(self, stage: Stage) -> None:
        text, parameters = statement(stage.query)
        kind = "VIEW" if stage.is_read_once and not parameters else "TABLE"  # a view takes no parameters
        self._create(kind, stage.name, text, stage.purpose, parameters)

    def answers(self, queries: Sequence[Query]) -> Iterator[Answer]:
        return (Answer(partial(self._whole, query), self._parts(query)) for query in queries)

    def _whole(self, query: Query) -> Columns:
        return self._with_enough_memory(
            "Fetching rows", lambda: dict(self._connection.execute(*statement(query)).fetchnumpy())
        )

    def _parts(self, query: Query) -> Iterator[Columns]:
        def start() -> Iterator["pyarrow.RecordBatch"]:
            # The steps that cannot spill are over once the first rows have come.
            reader = self._relation(query).to_arrow_reader(ROWS_IN_A_PART)
            return itertools.chain(list(itertools.islice(reader, 1)), reader)

        batches = self._with_enough_memory("Fetching rows", start)
        with self._explaining("Fetching rows"):
            while (batch := self._interruptibly(partial(next, batches, None))) is not None:
                yield columns_of(batch)

    def fetch_tables(self, queries: Sequence[Query]) -> Iterator["pyarrow.Table"]:
        def table(query: Query) -> "pyarrow.Table":
            return self._relation(query).to_arrow_table()

        return (self._with_enough_memory("Fetching rows", partial(table, query)) for query in queries)

    def _relation(self, query: Query) -> duckdb.DuckDBPyRelation:
        text, parameters = statement(query)
        return self._connection.sql(text, params=parameters)

    def _columns_of(self, table: str, wanted: Collection[str]) -> StoredColumns | None:
        found = self._tables.find(table, wanted)
        if found is None:
            return None
        stored = self._execute(f"DESCRIBE SELECT * FROM {found.relation}", found.label).fetchall()
        self._found[table] = found
        self._stored[table] = {
            name.lower(): StoredColumn(name, stored_type, found.zones.get(name)) for name, stored_type, *_ in stored
        }
        return self._stored[table]

    @contextmanager
    def _presenting(self, reads: Mapping[str, Sequence[str]], stored: Mapping[str, StoredColumns]) -> Iterator[None]:
        try:
            self._stored |= ZoneChooser(_CONVERTER, self._first_rows, self._access.time_zone).with_zones(reads, stored)
            for table, columns in reads.items():
                self._reading(table, partial(self._present, table, columns))
            yield
        finally:
            while self._created:
                self._connection.execute(f"DROP {self._created.pop()}")
            self._typed_copies.close()

    def _first_rows(self, table: str, values: Sequence[str], condition: str, count: int) -> list[Sequence[Any]]:
        def fetch(found: StoredTable) -> list[Sequence[Any]]:
            text = f"SELECT {', '.join(values)} FROM (FROM {found.relation} WHERE {condition} LIMIT {count})"
            return self._with_enough_memory(found.label, lambda: list(self._connection.execute(text).fetchall()))

        return self._reading(table, fetch)

    def _present(self, table: str, columns: Sequence[str], found: StoredTable) -> None:
        stored = self._stored.get(table, {})
        values = {name: _CONVERTER.column(table, name, stored) for name in columns}
        relation = found.relation
        kind = "VIEW"  # Parquet and DuckDB tables are quick to read where they lie, but text is parsed only once
        if found.texts:
            rules = {name: value for name, value in values.items() if name in stored}
            if copy := self._typed_copy(table, found, rules):
                relation = copy
                values |= {name: name for name in rules if column_kind(name) != "text"}
            else:
                kind = "TABLE"
        listed = ", ".join(f"{value} AS {name}" for name, value in values.items())
        self._create(kind, table, f"SELECT {listed} FROM {relation} AS stored", found.label)

    def _typed_copy(self, table: str, found: StoredTable, rules: Mapping[str, str]) -> str | None:
        """Returns SQL that reads a typed copy of a text table, or None if DuckDB has to parse the text itself."""
        from phenotypes.databases.duckdb.typed_copies import TypedCopier  # Arrow is slow to import

        file = self._scratch / f"{table}.parquet"
        self._typed_copies.callback(file.unlink, missing_ok=True)
        return read_typed_copy(file) if TypedCopier(self._connection, rules).copy(found.texts, file) else None

    def _reading(self, table: str, read: Callable[[StoredTable], _Result]) -> _Result:
        """Reads a table as it is, or else its tidy copy."""
        found = self._found.get(table, StoredTable(table, "(SELECT 1 WHERE false)"))
        try:
            return read(found)
        except DatabaseError as error:
            cause = error.__context__
            is_irregular = isinstance(cause, duckdb.InvalidInputException) and not self._unreadable_column(cause)
            if not (is_irregular and found.tidied):
                raise
        self._found[table] = found.tidied()
        return read(self._found[table])

    def _create(self, kind: str, name: str, query: str, place: str, parameters: list[Any] | None = None) -> None:
        self._execute(f"CREATE TEMPORARY {kind} {name} AS {query}", place, parameters)
        self._created.append(f"{kind} temp.{name}")

    def _execute(self, text: str, place: str, parameters: list[Any] | None = None) -> duckdb.DuckDBPyConnection:
        return self._with_enough_memory(place, partial(self._connection.execute, text, parameters))

    @contextmanager
    def _explaining(self, place: str) -> Iterator[None]:
        limit = self._access.statement_seconds
        timer = threading.Timer(limit, self._connection.interrupt) if limit else None
        if timer:
            timer.start()
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Arrow passes on only the text of DuckDB's errors
            raise DatabaseError(self._explain(error, place)) from None
        finally:
            if timer:
                timer.cancel()

    def _unreadable_column(self, error: Exception) -> tuple[str, str] | None:
        # Later lines quote the statement, which holds the message for every column.
        return unreadable_column(str(error).partition("\n")[0], self._stored)

    def _explain_unreadable(self, table: str, column: str) -> str:
        """Reads the table again, to find the first row whose value cannot be read."""
        found = self._found[table]
        is_unreadable = _CONVERTER.conversion(column, self._stored[table][column]).is_unreadable
        for part in found.parts or [found]:
            numbered = f"SELECT row_number() OVER () AS row, {is_unreadable} AS bad FROM {part.relation}"
            [(row,)] = self._execute(f"SELECT min(row) FROM ({numbered}) WHERE bad", part.label).fetchall()
            if row:
                return f"{part.label}, row {row}, column {column}: expected {expected_in(column)}."
        return unreadable_message(found.label, table, column)

    def _explain(self, error: Exception, place: str) -> str:
        if unreadable := self._unreadable_column(error):
            return self._explain_unreadable(*unreadable)
        if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
            cause = next((text for sign, text in _CSV_CAUSES.items() if sign in str(error)), "the row cannot be read")
            parts = (part for found in self._found.values() for part in found.parts)
            place = next(
                (part.label for part in parts for text in part.texts if f"file = {text.file}\n" in str(error)), place
            )
            return f"{place}, line {line[1]}: {cause}."
        if str(error).startswith("INTERRUPT Error") and self._access.statement_seconds:
            return time_limit_message(place, self._access)
        if _lacks_memory(error):
            message = f"{place}: there is not enough memory, or disk to spill to."
            if self._access.memory_gb:
                message += f" Raise the site's memory_gb above {self._access.memory_gb}."
            return message
        return f"{place}: DuckDB failed with {type(error).__name__}. Check that the files are whole and readable."
