"""Reads a table that a person exported or typed: delimited text, zipped or not, or a workbook."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from phenotypes.databases.headers import HEADER_WITHIN_LINES, IsHeader, column_key, find_header, is_zipped
from phenotypes.errors import InputError
from study_packages.documents import decoded
from study_packages.files import MAX_FILE_BYTES, read_bytes

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell without the space around it; empty if the table has no such column."""
        return self.cells.get(column, "").strip()

    def whole(self, column: str) -> int:
        digits = self[column].removesuffix(".0")
        if not digits.isdecimal() or len(digits) > 18:
            raise self.error(column, "a whole number with all its digits")
        return int(digits)

    def error(self, column: str, expected: str) -> InputError:
        return InputError(
            f"{self.file}, line {self.line}, column {column}: expected {expected}, found '{self[column][:80]}'."
        )


def read_table(path: Path, is_header: IsHeader, wanted: str) -> list[Row]:
    """The rows that are not empty, below the first line that `is_header` accepts. `wanted` describes that line."""
    for sheet in _sheets(path) if path.suffix.lower() in WORKBOOKS else _delimited(path, is_header):
        for above, (line, cells) in enumerate(sheet[:HEADER_WITHIN_LINES]):
            if is_header(names := list(map(column_key, cells))):
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"{path}, line {line}: the header names {repeated[0]} twice.")
                return list(_rows(path, names, sheet[above + 1 :]))
    raise InputError(f"{path}, line 1: expected a header with {wanted}.")


def _rows(path: Path, names: list[str], lines: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    named = max(at for at, name in enumerate(names, start=1) if name)
    for line, cells in lines:
        if not "".join(cells).strip():
            continue
        if len(cells) < named or "".join(cells[len(names) :]).strip():
            raise InputError(f"{path}, line {line}: the row has {len(cells)} fields, and the header has {len(names)}.")
        yield Row(path, line, dict(zip(names, cells, strict=False)))


def _delimited(path: Path, is_header: IsHeader) -> list[list[tuple[int, list[str]]]]:
    data = read_bytes(path)
    if is_zipped(path):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{path} is not a whole gzip file.") from None
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES // 2**20} MB.")
    lines = io.StringIO(decoded(data, path), newline=None).readlines()
    header = find_header(lines, is_header)
    if header is None:
        return []
    reader = csv.reader(lines[header.lines_above :], delimiter=header.separator, skipinitialspace=True)
    try:
        return [[(header.lines_above + reader.line_num, cells) for cells in reader]]
    except csv.Error:
        raise InputError(f"{path}, line {header.lines_above + reader.line_num}: a quote is not closed.") from None


def _sheets(path: Path) -> Iterator[list[tuple[int, list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield [(line, [_cell_text(cell) for cell in cells]) for line, cells in enumerate(rows, start=1)]
    except CalamineError:
        raise InputError(f"{path} is not a workbook that can be read.") from None


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
