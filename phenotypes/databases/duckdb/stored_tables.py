"""Finds a site's tables: in a folder of Parquet or CSV files, or in a DuckDB file."""

import glob
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import duckdb

from fieldtest_core.errors import DatabaseError, InputError
from fieldtest_core.tables.layouts import Layout, find_layout, is_zipped, read_parts
from phenotypes.databases.base import VOCABULARY_TABLES, Access, Schemas
from phenotypes.databases.duckdb.dialect import quoted_name, quoted_text
from phenotypes.databases.table_files import (
    NULL_PARTITION,
    Part,
    TableFiles,
    find_table_files,
    refuse_copies,
    refuse_differing_columns,
)


@dataclass(frozen=True)
class TextFile:
    file: Path
    layout: Layout
    partition: Mapping[str, str | None]


@dataclass(frozen=True)
class StoredTable:
    """Says how DuckDB reads one of a site's tables, or one part of it."""

    label: str  # how a message names it
    relation: str  # SQL that can follow FROM
    tidied: Callable[[], "StoredTable"] | None = None  # makes a tidy copy, if DuckDB cannot read the text as it is
    zones: Mapping[str, str] = field(default_factory=dict)  # the zone that is named for each column of instants
    parts: Sequence["StoredTable"] = ()  # by these, a message can name the file that is at fault
    texts: Sequence[TextFile] = ()  # the files of text that are read, which may be tidy copies


class Folder:
    def __init__(self, path: Path, scratch: Path) -> None:
        self.where = f"the folder {path}"
        self._path = path
        self._scratch = scratch

    def find(self, table: str, columns: Collection[str]) -> StoredTable | None:
        files = find_table_files(self._path, table)
        if files is None:
            return None
        if files.is_parquet:
            return _parquet(files, columns)
        with _as_database_error():
            layouts = [_layout(part.file, table, columns) for part in files.parts]
            pairs = list(zip(files.parts, layouts, strict=True))
            refuse_copies([part for part, layout in pairs if layout.first_rows])
            refuse_differing_columns(
                {part.file: {*layout.names, *part.partition} & {*columns} for part, layout in pairs}
            )
            found = _stacked(files, [_text_part(part, part.file, layout, columns) for part, layout in pairs])
        return replace(found, tidied=partial(self._tidied, files, layouts, table, columns))

    def _tidied(
        self, files: TableFiles, layouts: Sequence[Layout], table: str, columns: Collection[str]
    ) -> StoredTable:
        """Copies the files as tidy UTF-8, a little at a time. Each line keeps its number."""
        parts = []
        for number, (part, layout) in enumerate(zip(files.parts, layouts, strict=True)):
            copy = self._scratch / f"{table}-{number}.csv"
            with _as_database_error(), copy.open("w", encoding="utf-8", newline="\n") as stream:
                stream.writelines(map(layout.tidied, read_parts(part.file)))
            parts.append(_text_part(part, copy, layout, columns))
        return _stacked(files, parts)


class Attached:
    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path, access: Access) -> None:
        connection.execute(f"ATTACH {quoted_text(str(path))} AS site (TYPE duckdb, READ_ONLY)")
        listing = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'site'"
        self._path = path
        self._schemas = Schemas(connection.execute(listing).fetchall(), access, str(path))
        self.where = self._schemas.where

    def find(self, table: str, columns: Collection[str]) -> StoredTable | None:
        found = self._schemas.find(table)
        if found is None:
            return None
        schema, name = found
        return StoredTable(f"{self._path}, table {name}", f"site.{quoted_name(schema)}.{quoted_name(name)}")


def _stacked(files: TableFiles, parts: Sequence[StoredTable]) -> StoredTable:
    texts = [text for part in parts for text in part.texts]
    return StoredTable(str(files.path), _union(part.relation for part in parts), parts=parts, texts=texts)


def _union(selects: Iterable[str]) -> str:
    return f"({' UNION ALL '.join(selects)})"


def _text_part(part: Part, file: Path, layout: Layout, columns: Collection[str]) -> StoredTable:
    """Reads a part, or its copy in `file`, with its columns in an order that all parts share."""
    values = {name: _text_value(value) for name, value in part.partition.items()}
    values |= {name: quoted_name(name) for name in layout.names}
    listed = ", ".join(f"{values[name]} AS {quoted_name(name)}" for name in columns if name in values)
    relation = f"(SELECT {listed} FROM {_read_csv(file, layout, columns)})"
    return StoredTable(str(part.file), relation, texts=[TextFile(file, layout, part.partition)])


def _text_value(value: str | None) -> str:
    return "CAST(NULL AS VARCHAR)" if value is None else quoted_text(value)


def _parquet(files: TableFiles, columns: Collection[str]) -> StoredTable:
    from phenotypes.databases.parquet_parts import PartGroup, compare_parts  # Arrow is slow to import

    found = compare_parts(files, columns)

    def select(group: PartGroup, paths: Sequence[Path]) -> str:
        values = {name: _partition_value(name) for name in group.partition}
        for name, stored in group.fields.items():
            values[name] = quoted_name(stored.name)
            if name in found.as_text:
                values[name] = f"CAST({values[name]} AS VARCHAR)"
        listed = ", ".join(f"{values.get(name, 'NULL')} AS {quoted_name(name)}" for name in found.columns)
        # Without can_have_nan, DuckDB concludes from a file's minimum and maximum that it holds no NaN.
        options = "can_have_nan = true, binary_as_string = true, union_by_name = true, hive_partitioning = false"
        if group.partition:
            options += ", filename = 'path of the part'"
        scan = f"read_parquet([{', '.join(map(_literal_path, paths))}], {options})"
        return f"(SELECT {listed or '1 AS unread'} FROM {scan})"

    parts = [StoredTable(str(file), select(group, [file])) for group in found.groups for file in group.files]
    relation = _union(select(group, group.files) for group in found.groups)
    return StoredTable(str(files.path), relation, zones=found.zones, parts=parts)


def _partition_value(column: str) -> str:
    """Reads a column from a part's path. DuckDB's own way would let a folder above the table replace a column."""
    pattern = quoted_text(rf"(?i).*[/\\]{column}=([^/\\]*)[/\\]")
    value = f"""url_decode(regexp_extract("path of the part", {pattern}, 1))"""
    return f"NULLIF({value}, {quoted_text(NULL_PARTITION)})"


def read_typed_copy(file: Path) -> str:
    return f"read_parquet({_literal_path(file)}, hive_partitioning = false)"


def _literal_path(file: Path) -> str:
    return quoted_text(glob.escape(str(file)))


def delimited(file: Path, table: str, columns: Collection[str]) -> StoredTable:
    """Reads every field as text, below the first line that names a wanted column."""
    with _as_database_error():
        layout = _layout(file, table, columns)
        return StoredTable(str(file), _read_csv(file, layout, columns), texts=[TextFile(file, layout, {})])


def _layout(file: Path, table: str, columns: Collection[str]) -> Layout:
    def is_header(names: list[str]) -> bool:
        return any(name in columns for name in names)

    with closing(read_parts(file)) as parts:
        # Athena's vocabulary files quote nothing, and their concept names hold bare quotes.
        layout = find_layout(file, next(parts, ""), is_header, may_hold_bare_quotes=table in VOCABULARY_TABLES)
    if layout is None:
        raise DatabaseError(
            f"{file}, line 1: expected a header that names the columns, such as {', '.join(sorted(columns)[:3])}. "
            "Export the table again with its header, as UTF-8."
        )
    return layout


def _read_csv(file: Path, layout: Layout, columns: Collection[str]) -> str:
    """Writes a layout as DuckDB's options, so that DuckDB detects nothing for itself."""
    fields = layout.field_names(columns)
    types = ", ".join(f"{quoted_text(name)}: 'VARCHAR'" for name in fields)
    compression = "gzip" if is_zipped(file) else "none"
    scan = (
        f"read_csv({_literal_path(file)}, auto_detect = false, header = true, skip = {layout.lines_above}, "
        f"delim = '{layout.separator}', quote = '{layout.quote}', escape = '{layout.quote}', columns = {{{types}}}, "
        # If an empty field were null, DuckDB would allow one field too many, and so a shifted row.
        f"nullstr = '\\N', compression = '{compression}', hive_partitioning = false)"
    )
    wanted = [quoted_name(name) for name in fields if name in columns]
    cells = [f"trim({name}) AS {name}" for name in wanted] if layout.is_padded else wanted
    # DuckDB reads a row of separators as a record. The first field is tested too, since it usually holds the id.
    is_filled = " OR ".join(f"{name} IS DISTINCT FROM ''" for name in [quoted_name(fields[0]), *wanted])
    return f"(SELECT {', '.join(cells)} FROM {scan} WHERE {is_filled})"


@contextmanager
def _as_database_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise DatabaseError(str(error)) from None
