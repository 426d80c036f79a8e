"""A text table gives the same rows, or the same error, whether Arrow or DuckDB parses it."""

import csv
import datetime
import random

import pytest
import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.duckdb import typed_copies
from phenotypes.databases.duckdb.typed_copies import TypedCopier
from phenotypes.databases.opening import open_database
from phenotypes.sql.plan import Plan
from tests.phenotypes.databases.stored_values import TEXT, UNREADABLE_TEXT, read

COLUMNS = ["text_id", "quantity", "text_date", "text_datetime", "stop_reason"]
# Arrow's own casts read most of these, and some in another way than the rules.
NEARLY_USUAL = {
    "text_id": ["0x1F", "-0x1F", "-", "--1", "-0", "007", "+7", " 7", str(2**63), str(-(2**63)), "\u0667"],
    "quantity": ["NAN", "nan(1)", "-inf", "1e999", "1e-999", "-0", "+.5", "1e", ".", "1.5 ", "0x1p3"],
    "text_date": ["0000-01-01", "9999-12-31", "2021-02-29", "2020-01-00", "2020-13-01", "-020-01-01", "20200-1-31"],
    "text_datetime": [
        *("2020-01-31 17", "2020-01-31T17:45:00", "2020-01-31 24:00:00", "2020-01-31 23:59:60", "2020-01-31 17:45+01"),
        *("0000-01-01 00:00:00", "9999-12-31 23:59:59", "2020-01-31 17+01:00", "2020-01-31_17:45:00"),
    ],
}
DAMAGE = [b'"', b'""', b' "', b",", b"\n", b"\r", b"\r\n", b"\n,,,,,,\n", b"\\N", b" ", b"\0", b"\xe9", b"\xef\xbb\xbf"]


@pytest.fixture
def copied(monkeypatch):
    """Lists, for each table that is read, whether it was copied."""
    outcomes = []
    copy = TypedCopier.copy

    def noting(*arguments):
        outcomes.append(copy(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(TypedCopier, "copy", noting)
    return outcomes


def outcome(database, columns):
    """Gives the error, or the rows as text, since Python has no year 0."""
    plan = Plan()
    rows = plan.read("things", "row_id", *columns)
    texts = sa.select(*(sa.cast(column, sa.String) for column in rows.c))
    try:
        with database.running(plan):
            return sorted(map(str, next(database.fetch_tables([texts])).to_pylist()))
    except DatabaseError as error:
        return str(error)


def assert_read_alike(database, columns=COLUMNS):
    found = outcome(database, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TypedCopier, "copy", lambda *_: False)
        assert found == outcome(database, columns)


def write(folder, columns, rows, **dialect):
    with (folder / "things.csv").open("w", encoding="utf-8", newline="") as stream:
        numbered = ([number, *row] for number, row in enumerate(rows))
        csv.writer(stream, **dialect).writerows([["row_id", *columns], *numbered])
    return folder / "things.csv"


def usual_row(rng):
    time = datetime.datetime(1900, 1, 1) + datetime.timedelta(seconds=rng.randrange(2**33))
    whole = rng.randrange(-(2**63), 2**63) >> rng.choice([0, 40])
    number = rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20)
    cells = [whole, number, time.date(), time, rng.choice(["NA", "a, b", " é ", 'a "b"']), "unread"]
    return [cell if rng.random() < 0.8 else None for cell in cells]


def test_every_known_spelling_is_copied_with_its_right_value(tmp_path, copied):
    with open_database(str(tmp_path)) as database:
        for column, right in TEXT.items():
            write(tmp_path, [column], [[text] for text in right])
            assert read(database, "things", column)[column] == list(right.values())
    assert copied == [True] * len(TEXT)


@pytest.mark.parametrize("column", NEARLY_USUAL)
def test_a_nearly_usual_spelling_is_read_or_refused_alike(tmp_path, column, whole):
    with open_database(str(tmp_path)) as database:
        for text in NEARLY_USUAL[column] + (UNREADABLE_TEXT[column] + list(TEXT[column]) if whole else []):
            write(tmp_path, [column], [[text]])
            assert_read_alike(database, [column])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_usual_spellings_in_many_blocks_need_no_rule(tmp_path, monkeypatch, copied, quoting):
    monkeypatch.setattr(typed_copies, "_BLOCK_BYTES", 20_000)
    monkeypatch.delattr(TypedCopier, "_by_rule")
    rng = random.Random(1)
    write(tmp_path, [*COLUMNS, "note"], [usual_row(rng) for _ in range(2000)], quoting=quoting)
    with open_database(str(tmp_path)) as database:
        assert_read_alike(database)
    assert copied == [True]


def test_damaged_text_is_read_or_refused_alike(tmp_path, monkeypatch, copied, whole):
    monkeypatch.setattr(typed_copies, "_BLOCK_BYTES", 200)
    with open_database(str(tmp_path)) as database:
        for seed in range(300 if whole else 12):
            rng = random.Random(seed)
            rows = [usual_row(rng) for _ in range(6)]
            file = write(tmp_path, [*COLUMNS, "note"], rows, lineterminator=rng.choice(["\n", "\r\n"]))
            data = file.read_bytes()
            edges = [at + side for at, byte in enumerate(data) if byte in b',\n"' for side in (0, 1)]
            at = rng.choice(edges[12:])
            file.write_bytes(data[:at] + rng.choice(DAMAGE) + data[at:])
            assert_read_alike(database)
    assert set(copied) == {True, False}


def test_a_line_of_megabytes_is_refused(tmp_path):
    write(tmp_path, ["note"], [["short"]] * 100 + [["long" * 500_001], ["short"]])
    with open_database(str(tmp_path)) as database:
        assert "line 102: the line is too long" in outcome(database, [])


def test_no_copy_outlasts_its_plan(tmp_path, copied):
    write(tmp_path, ["text_id"], [[1]])
    (scratch := tmp_path / "scratch").mkdir()
    with open_database(str(tmp_path), scratch) as database:
        read(database, "things", "text_id")
        assert copied == [True]
        assert not list(scratch.rglob("*.parquet"))
