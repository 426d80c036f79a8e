"""Describes a delimited file: its text, header, separator and quotes. Every parser works from this description."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fieldtest_core.errors import InputError
from fieldtest_core.tables.headers import HEADER_WITHIN_LINES, IsHeader, column_key, refuse_repeated_names
from fieldtest_core.tables.quotes import line_with_bare_quote
from fieldtest_core.text import PART_LENGTH, decoded_parts

_SEPARATORS = ",\t;|"
_LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class Layout:
    file: Path
    lines_above: int  # the titles and empty lines above the header
    header_lines: int  # more than 1 if a heading holds a line break
    separator: str
    quote: str  # empty if quotation marks are ordinary characters
    names: list[str]  # as `column_key` spells them
    headings: list[str]  # as they were typed
    is_padded: bool  # the header has spaces beside its separators, so those in the rows are no part of the cells
    spare_separators: int  # those that end every row, but not the header
    first_rows: list[list[str]]

    def field_names(self, wanted: Collection[str]) -> list[str]:
        """Gives every field a name of its own. The wanted columns keep theirs."""
        refuse_repeated_names(self.file, self.lines_above + 1, self.names, wanted)
        return [
            name if name in wanted and self.names.index(name) == position else f"unread {position}"
            for position, name in enumerate(self.names)
        ]

    def tidied(self, lines: str) -> str:
        """Removes what people and spreadsheets add to rows, and strict parsers refuse. Each line keeps its number."""
        separator = re.escape(self.separator)
        empty_row = rf"[ \t{separator}]++$"  # a spreadsheet saves an empty row as a row of separators
        has_empty_row = re.search(rf"\n{empty_row}", f"\n{lines}", re.MULTILINE)
        has_space_before_quote = '"' in lines and ' "' in lines
        if not (has_empty_row or has_space_before_quote or self.spare_separators):
            return lines
        patterns = [f"^{empty_row}"]
        if self.spare_separators:
            patterns.append(f"(?:{separator} *){{{self.spare_separators}}}$")
        if not self.quote:
            return re.sub("|".join(patterns), "", lines, flags=re.MULTILINE)
        # A quoted cell is kept whole, but not the spaces before it, which would make its quotes ordinary characters.
        patterns.append(rf'(?<![^\n{separator}]) *+(?P<quoted>"(?:[^"]++|"")*+")')
        return re.sub("|".join(patterns), r"\g<quoted>", lines, flags=re.MULTILINE)


def is_zipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def read_parts(file: Path) -> Generator[str]:
    """Reads the text of a file, zipped or not, in parts of whole lines."""
    with opened(file) as stream:
        yield from decoded_parts(stream, file)


@contextmanager
def opened(file: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Opens the bytes of a file, zipped or not."""
    try:
        with gzip.open(file) if is_zipped(file) else file.open("rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{file} is not a whole gzip file.") from None


def find_layout(file: Path, first_part: str, is_header: IsHeader, may_hold_bare_quotes: bool = False) -> Layout | None:
    """Finds the first line, and the separator, that give a header which `is_header` accepts.

    With `may_hold_bare_quotes`, a tab-separated file whose header has no quotes is taken to quote nothing.
    """
    most_lines = 2 * HEADER_WITHIN_LINES
    lines = [
        line[:_LONGEST_HEADER].replace("\0", " ") + "\n" for line in first_part.split("\n", most_lines)[:most_lines]
    ]
    for above, separator in itertools.product(range(min(len(lines), HEADER_WITHIN_LINES)), _SEPARATORS):
        reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
        headings = next(_until_unreadable(reader), [])
        names = [column_key(heading) for heading in headings]
        if not is_header(names):
            continue
        header_lines = reader.line_num
        rows = [row for row in _until_unreadable(reader) if "".join(row).strip()]
        names, spare_separators = _fitted_to_rows(names, rows)
        quotes_nothing = may_hold_bare_quotes and separator == "\t" and '"' not in lines[above]
        layout = Layout(
            file=file,
            lines_above=above,
            header_lines=header_lines,
            separator=separator,
            quote="" if quotes_nothing else '"',
            names=names,
            headings=headings[: len(names)],
            is_padded=f"{separator} " in lines[above] or f" {separator}" in lines[above],
            spare_separators=spare_separators,
            first_rows=rows,
        )
        return _with_true_quotes(layout, first_part, is_header_quoted='"' in lines[above])
    return None


def _with_true_quotes(layout: Layout, first_part: str, is_header_quoted: bool) -> Layout:
    """Looks through the whole file for a quote that would swallow rows."""
    if not layout.quote:
        return layout
    parts: Iterable[str] = [first_part]
    if layout.file.is_file():  # a pipe can be read only once
        parts = read_parts(layout.file) if _holds_a_quote(layout.file) else []
    width = len(layout.names) + layout.spare_separators
    line = line_with_bare_quote(parts, layout.separator, width, layout.lines_above + layout.header_lines)
    if line is None:
        return layout
    # Databases write these two kinds of text without quotes. Commas are in too many cells for that.
    if layout.separator in "\t|" and not is_header_quoted:
        return replace(layout, quote="")
    raise InputError(
        f"{layout.file}, line {line}: a quote is not closed where its cell ends. "
        'Put that cell in quotes, and write "" for each quote inside it.'
    )


def _holds_a_quote(file: Path) -> bool:
    """Searches the bytes, which is much quicker than decoding them."""
    with opened(file) as stream:
        return any(b'"' in block for block in iter(partial(stream.read, PART_LENGTH), b""))


def _until_unreadable(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """A title may open a quote that never closes, and so may a row. The parser reports the row."""
    try:
        yield from reader
    except csv.Error:
        return


def _fitted_to_rows(names: list[str], rows: list[list[str]]) -> tuple[list[str], int]:
    """Allows separators at the end of the header alone, or at the end of every row. Counts those of the rows.

    If only some rows have a field too many, a separator inside a cell may have shifted them, so they stay refused.
    """
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names, 0
    [width] = widths
    if width < len(names) and not any(names[width:]):
        return names[:width], 0
    if width > len(names) and not any(cell.strip() for row in rows for cell in row[len(names) :]):
        return names, width - len(names)
    return names, 0
