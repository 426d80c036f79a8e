"""Finds the header of a delimited file, which also tells its separator. Nothing is guessed from the data."""

import csv
import gzip
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER_WITHIN_LINES = 20
_LONGEST_HEADER = 65_536
IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Header:
    lines_above: int
    separator: str
    names: list[str]  # as `column_key` spells them
    quoted: bool


def column_key(name: str) -> str:
    """One spelling for `Concept ID`, `'CONCEPT-ID'` and `concept_id`."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def is_zipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def first_lines(file: Path) -> list[str]:
    with (gzip.open if is_zipped(file) else open)(file, "rt", encoding="utf-8-sig", errors="replace") as stream:
        return [stream.readline(_LONGEST_HEADER) for _ in range(HEADER_WITHIN_LINES)]


def find_header(lines: Sequence[str], is_header: IsHeader) -> Header | None:
    for (above, line), separator in itertools.product(enumerate(lines[:HEADER_WITHIN_LINES]), ",\t;|"):
        cells = next(
            csv.reader([line[:_LONGEST_HEADER].replace("\0", " ")], delimiter=separator, skipinitialspace=True), []
        )
        if is_header(names := list(map(column_key, cells))):
            return Header(above, separator, names, '"' in line)
    return None
