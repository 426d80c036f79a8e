"""Copies a text table to a typed Parquet file, which takes half the time that DuckDB takes to read the text.

Arrow parses the text in blocks of whole lines. It is trusted only with text that every parser reads alike, and it words
no error. Any other table is left to DuckDB's strict parser, which reads it or names the place of the fault.
"""

import codecs
import itertools
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fieldtest_core.errors import InputError
from fieldtest_core.tables.layouts import Layout, opened
from phenotypes.databases.duckdb.dialect import quoted_name
from phenotypes.databases.duckdb.stored_tables import TextFile
from phenotypes.sql.columns import ColumnKind, column_kind

_BLOCK_BYTES = 2**23
_CHUNK_BYTES = 2**19  # Arrow refuses a line that spans two whole chunks, as DuckDB refuses one of 2 MB
_MOST_THREADS = 4  # more would only wait for the one that reads and writes
_TRIAL_VALUES = 100
_QUOTE = ord('"')
_Bytes = NDArray[np.uint8]
_TYPES: dict[ColumnKind, pa.DataType] = {
    "whole": pa.int64(),
    "number": pa.float64(),
    "date": pa.date32(),
    "time": pa.timestamp("s"),
}
_LENGTH_OF_A_TIME = len("2020-01-31 17:45:00")


class _IrregularTextError(Exception):
    """DuckDB might read this text in another way than Arrow, or refuse it."""


@dataclass(frozen=True)
class _Block:
    source: TextFile
    data: _Bytes
    has_header: bool


class TypedCopier:
    def __init__(self, connection: duckdb.DuckDBPyConnection, rules: Mapping[str, str]) -> None:
        """`rules` holds the SQL that converts each column. Columns of the kind `text` are copied as they are."""
        self._connection = connection
        self._columns = list(rules)
        self._rules = rules

    def copy(self, sources: Sequence[TextFile], file: Path) -> bool:
        """Returns False if the table has to be read by DuckDB. The copy is one file, whose statistics guide joins."""
        try:
            with closing(self._tables(sources)) as tables:
                self._write(tables, file)
        except (_IrregularTextError, InputError, OSError, pa.ArrowInvalid, duckdb.Error):
            file.unlink(missing_ok=True)
            return False
        finally:
            pa.default_memory_pool().release_unused()
        return True

    def _write(self, tables: Iterator[pa.Table], file: Path) -> None:
        first = next(tables)
        others = [name for name in self._columns if column_kind(name) in ("number", "text")]
        encodings = {name: "DELTA_BINARY_PACKED" for name in self._columns if name not in others}
        with pq.ParquetWriter(
            file, first.schema, compression="none", use_dictionary=others, column_encoding=encodings
        ) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)

    def _tables(self, sources: Sequence[TextFile]) -> Generator[pa.Table]:
        """Converts a few blocks at a time, and yields them in order."""
        [(threads,)] = self._connection.execute("SELECT current_setting('threads')").fetchall()
        threads = min(threads, _MOST_THREADS)
        under_way: deque[Future[pa.Table]] = deque()
        with ThreadPoolExecutor(threads) as workers:
            for block in itertools.chain.from_iterable(map(_blocks, sources)):
                under_way.append(workers.submit(self._table, block))
                if len(under_way) == threads:
                    yield under_way.popleft().result()
            yield from (outcome.result() for outcome in under_way)

    def _table(self, block: _Block) -> pa.Table:
        texts = _parsed(block, self._columns)
        return pa.Table.from_arrays([self._typed(name, texts[name]) for name in self._columns], self._columns)

    def _typed(self, column: str, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = column_kind(column)
        if kind == "text":
            return texts
        values = _from_usual_texts(kind, texts)
        return self._by_rule(column, texts) if values is None else values

    def _by_rule(self, column: str, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """Converts each distinct text once."""
        distinct = pa.Table.from_arrays([texts.unique()], [column])
        with self._connection.cursor() as cursor:
            pairs = cursor.from_arrow(distinct).project(f"{quoted_name(column)}, {self._rules[column]}")
            spellings, values = pairs.to_arrow_table().columns
        return values.take(pc.index_in(texts, spellings))


def _blocks(source: TextFile) -> Iterator[_Block]:
    layout = source.layout
    if layout.lines_above or layout.header_lines > 1 or layout.is_padded:
        raise _IrregularTextError
    with opened(source.file) as stream:
        if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)
        has_header = True
        while stream.peek(1):
            data = np.empty(_BLOCK_BYTES + _CHUNK_BYTES, np.uint8)  # it has room for the rest of the last line
            length = stream.readinto(data[:_BLOCK_BYTES].data)
            rest = np.frombuffer(stream.readline(_CHUNK_BYTES), np.uint8)
            if len(rest) == _CHUNK_BYTES:
                raise _IrregularTextError
            data[length : length + len(rest)] = rest
            yield _Block(source, data[: length + len(rest)], has_header)
            has_header = False


def _parsed(block: _Block, columns: Sequence[str]) -> pa.Table:
    """Parses the wanted columns as text. An empty field is null."""
    layout = block.source.layout
    data = block.data
    has_quotes = bool(layout.quote) and _QUOTE in data
    if not _is_plain_utf8(data) or (has_quotes and not _quotes_enclose_cells(data, layout)):
        raise _IrregularTextError
    fields = layout.field_names(columns)
    in_file = [name for name in columns if name in fields]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data.data),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=_CHUNK_BYTES, column_names=fields, skip_rows=int(block.has_header)
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=in_file,
            column_types=dict.fromkeys(in_file, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    if all(column.null_count for column in table.columns):
        raise _IrregularTextError  # there may be a row of nothing but separators, which is no record
    for name in columns:
        if name not in fields:
            value = pa.scalar(block.source.partition[name], pa.string())
            table = table.append_column(name, pa.repeat(value, table.num_rows))
    return table


def _is_plain_utf8(data: _Bytes) -> bool:
    # Arrow would drop a byte order mark at the start of any block. Text in UTF-16 has null bytes.
    if data[:3].tobytes() == codecs.BOM_UTF8 or data.min() == 0:
        return False
    try:
        return bool(data.max() < 128 or str(data.data, "utf-8"))
    except UnicodeDecodeError:
        return False


def _quotes_enclose_cells(data: _Bytes, layout: Layout) -> bool:
    """Says whether each quote opens a cell, closes it, or is doubled inside it. Parsers disagree on any other."""
    quotes = np.flatnonzero(data == _QUOTE)
    outside = data.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'"\r\n{layout.separator}'.encode())).all())


def _from_usual_texts(kind: ColumnKind, texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Reads texts as the rules would, if they all have the usual spelling. Otherwise it returns None."""
    # Arrow's casts alone would accept 0x1F, a time such as 2020-01-31 17, and NAN.
    if kind == "whole" and not _are_digits(texts) and not _are_digits(pc.ascii_ltrim(texts, "-")):
        return None
    if kind == "time" and pc.binary_length(texts).drop_null().unique().to_pylist() not in ([], [_LENGTH_OF_A_TIME]):
        return None
    try:
        texts[:_TRIAL_VALUES].cast(_TYPES[kind])  # a cast is slow over each text that it refuses
        values = texts.cast(_TYPES[kind])
    except pa.ArrowInvalid:
        return None
    if kind == "number" and not _all(pc.is_finite(values)):
        return None
    return values.cast(pa.int64()) if kind == "time" else values


def _are_digits(texts: pa.ChunkedArray) -> bool:
    return _all(pc.ascii_is_decimal(texts))


def _all(truths: pa.ChunkedArray) -> bool:
    return bool(pc.all(truths, min_count=0).as_py())
