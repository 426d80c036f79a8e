"""The embedded back end: each stage becomes a temporary table, and the CDM is only ever read.

DuckDB's own messages quote the values that it fails on, so none of them is passed on.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from numpy.typing import NDArray

from phenotypes.databases.conversions import EXPECTED, SQL_TYPES, UNREADABLE, conversion, converted
from phenotypes.databases.dialect import statement
from phenotypes.databases.sources import VOCABULARY_TABLES, Attached, Folder, Source
from phenotypes.errors import DatabaseError
from phenotypes.sql.expressions import Query
from phenotypes.sql.plan import Plan, Stage, column_kind

if TYPE_CHECKING:
    import pyarrow

Columns = dict[str, NDArray[Any]]
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "python_enable_replacements": False,
}
_WHAT_TO_GIVE = "Give a DuckDB file, or a folder of Parquet or CSV tables."
_CSV_FAULTS = {
    "Expected Number of Columns": "the row does not have as many fields as the header",
    "unterminated quote": "a quote is not closed",
    "Invalid unicode": "the text is not UTF-8",
    "Maximum line size": "the line is too long",
}


def locate(database: str) -> Path:
    """The file or folder that a user's DB argument means."""
    scheme, is_url, rest = database.partition("://")
    if is_url and scheme != "duckdb":
        # The rest of a URL may hold a password.
        raise DatabaseError(f"This release does not connect to database servers. {_WHAT_TO_GIVE}")
    return Path(rest.removeprefix("/") if is_url else database).expanduser().absolute()


@contextmanager
def open_database(database: str, schema: str | None = None, scratch: Path | None = None) -> Iterator["Database"]:
    """What does not fit in memory spills to a private folder under `scratch`, which is removed afterwards."""
    path = locate(database)
    if not path.exists():
        raise DatabaseError(f"There is no database at {path}. {_WHAT_TO_GIVE}")
    with ExitStack() as stack:
        spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="spill-", dir=scratch))
        connection = stack.enter_context(duckdb.connect(config=_SETTINGS | {"temp_directory": spill}))
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        try:
            tables = Folder(path) if path.is_dir() else Attached(connection, path, schema)
        except duckdb.Error as error:
            cause = "another program is writing to it" if "lock" in str(error) else "it is not a DuckDB database"
            raise DatabaseError(f"{path} cannot be opened: {cause}.") from None
        yield Database(connection, tables)


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, tables: Folder | Attached) -> None:
        self._connection, self._tables = connection, tables
        self._found: dict[str, tuple[Source, dict[str, tuple[str, str]]]] = {}
        self._created: list[str] = []

    @contextmanager
    def running(self, plan: Plan) -> Iterator[None]:
        """Checks that all that the plan reads is there, and afterwards drops all that was made for it."""
        reads = plan.reads()
        self._found = {table: found for table in reads if (found := self._describe(table, reads[table]))}
        lacking = []
        for table, columns in reads.items():
            if table in self._found:
                absent = [f"{table}.{column}" for column in columns if column not in self._found[table][1]]
                lacking += [f"the column {name}" for name in absent if plan.requires(table)]
            elif plan.requires(table):
                hint = " (or write descendants: false in the concept sets)" * (table == "concept_ancestor")
                lacking.append(f"the table {table}{hint}")
        if lacking:
            listed = "".join(f"\n  {item}" for item in lacking)
            raise DatabaseError(f"These are needed, but are not in {self._tables.where}:{listed}")
        try:
            for table, columns in reads.items():
                self._present(table, columns)
            yield
        finally:
            while self._created:
                self._connection.execute(f"DROP {self._created.pop()}")

    def refuse_empty_tables(self, plan: Plan) -> None:
        """An empty table would pass for patients to whom nothing happened. A site with no patients is no such case."""
        clinical = [table for table in self._found if plan.requires(table) and table not in VOCABULARY_TABLES]
        empty = [table for table in clinical if not self._execute(f"SELECT 1 FROM {table} LIMIT 1", table).fetchall()]
        if empty and "person" not in empty:
            raise DatabaseError(
                f"These tables are needed, but are empty in {self._tables.where}: {', '.join(empty)}. "
                "A result would count every patient as having no such record. Load them and run again."
            )

    def run(self, stage: Stage) -> None:
        text, parameters = statement(stage.query)
        self._create("TABLE", stage.name, text, stage.purpose, parameters)

    def fetch(self, query: Query) -> Columns:
        text, parameters = statement(query)
        with self._explained("fetching rows"):
            return dict(self._connection.execute(text, parameters).fetchnumpy())

    def fetch_table(self, query: Query) -> "pyarrow.Table":
        text, parameters = statement(query)
        with self._explained("fetching rows"):
            return self._connection.sql(text, params=parameters).to_arrow_table()

    def _describe(self, table: str, columns: list[str]) -> tuple[Source, dict[str, tuple[str, str]]] | None:
        source = self._tables.find(table, columns)
        if source is None:
            return None
        stored = self._execute(f"DESCRIBE SELECT * FROM {source.relation}", source.label).fetchall()
        return source, {name.lower(): (name, stored_type) for name, stored_type, *_ in stored}

    def _present(self, table: str, columns: list[str]) -> None:
        """Show a table under its CDM name, with the CDM's types."""
        source, stored = self._found.get(table, (Source(table, "(SELECT 1 WHERE false)"), {}))
        values = (
            converted(table, name, *stored[name]) if name in stored else f"NULL::{SQL_TYPES[column_kind(name)]}"
            for name in columns
        )
        listed = ", ".join(f"{value} AS {name}" for value, name in zip(values, columns, strict=True))
        # Text is parsed once; Parquet and DuckDB tables are quick to read where they lie.
        kind = "TABLE" if source.is_text else "VIEW"
        self._create(kind, table, f"SELECT {listed} FROM {source.relation} AS stored", source.label)

    def _create(self, kind: str, name: str, query: str, place: str, parameters: list[Any] | None = None) -> None:
        self._execute(f"CREATE TEMPORARY {kind} {name} AS {query}", place, parameters)
        self._created.append(f"{kind} temp.{name}")

    def _execute(self, text: str, place: str, parameters: list[Any] | None = None) -> duckdb.DuckDBPyConnection:
        with self._explained(place):
            return self._connection.execute(text, parameters)

    @contextmanager
    def _explained(self, place: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise DatabaseError(self._explain(error, place)) from None

    def _explain(self, error: duckdb.Error, place: str) -> str:
        if unreadable := UNREADABLE.search(str(error).splitlines()[0]):
            table, column = unreadable.groups()
            source, stored = self._found[table]
            test = conversion(column, *stored[column])[1]
            numbered = f"SELECT row_number() OVER () AS row, {test} AS bad FROM {source.relation}"
            [(row,)] = self._execute(f"SELECT min(row) FROM ({numbered}) WHERE bad", source.label).fetchall()
            return f"{source.label}, row {row}, column {column}: expected {EXPECTED[column_kind(column)]}."
        if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
            cause = next((text for sign, text in _CSV_FAULTS.items() if sign in str(error)), "the row cannot be read")
            return f"{place}, line {line[1]}: {cause}."
        if isinstance(error, duckdb.OutOfMemoryException):
            return f"{place}: there is not enough memory, or disk to spill to."
        return f"{place}: DuckDB failed with {type(error).__name__}. Check that the files are whole and readable."
