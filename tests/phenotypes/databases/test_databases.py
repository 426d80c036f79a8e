import datetime
import gzip
import hashlib
import re
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import Access
from phenotypes.databases.opening import open_database, to_store
from study_packages.study.definition import Study
from study_packages.study.queries import extraction_of
from tests.support.clinic import STUDY, busy_clinic, plain


def rows_of(database, study=STUDY, schema=None):
    study = Study.model_validate(plain(study))
    with open_database(Access(database=str(database), cdm_schema=schema)) as opened:
        [rows] = extraction_of(study).run(opened).rows.values()
    return [column.tolist() for column in (rows.person_id, rows.index_date, rows.outcome, *rows.predictors.values())]


@pytest.fixture
def parquet(tmp_path):
    return busy_clinic(tmp_path / "it's [a] cdm", persons=60, first_id=2**60).write()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """Gives the rows that `parquet` yields."""
    return rows_of(busy_clinic(tmp_path_factory.mktemp("cdm"), persons=60, first_id=2**60).write())


def as_text(parquet, change=lambda text: text, suffix=".csv"):
    folder = parquet.parent / "text"
    folder.mkdir()
    for file in parquet.iterdir():
        data = change(pd.read_parquet(file, dtype_backend="pyarrow").to_csv(index=False)).encode()
        (folder / f"{file.stem.upper()}{suffix}").write_bytes(gzip.compress(data) if suffix.endswith("gz") else data)
    return folder


def as_duckdb(parquet, *schemas):
    file = parquet.parent / "site.duckdb"
    with duckdb.connect(file) as connection:
        for schema in schemas:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            for table in parquet.iterdir():
                connection.register("frame", pd.read_parquet(table, dtype_backend="pyarrow").rename(columns=str.upper))
                connection.execute(f"CREATE TABLE {schema}.{table.stem.upper()} AS FROM frame")
    return file


SPELLINGS = {
    "plain": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.upper().replace("\n", "\r\n"),
    "title": lambda text: f"Export of the CDM\n\n{text}",
    "empty rows": lambda text: text.replace("\n", "\n\n"),
    "compact dates": lambda text: text.replace("-", ""),
    "NA": lambda text: text.replace(",,", ",NA,").replace(",,", ",NA,"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "lines of spaces": lambda text: text.replace("\n", "\n  \n"),
    **{
        spelling: lambda text, spelling=spelling: re.sub(
            r"\d{4}-\d\d-\d\d", lambda found: f"{datetime.date.fromisoformat(found[0]):{spelling}}".upper(), text
        )
        for spelling in ("%d-%b-%Y", "%d%b%Y", "%d.%m.%Y", '"%B %d, %Y"')
    },
    "padded": lambda text: text.replace(",", " , "),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.sampled(6)
def test_text_tables_give_the_rows_of_parquet(parquet, expected, spelling):
    assert rows_of(as_text(parquet, SPELLINGS[spelling])) == expected


def test_utf_16_gives_the_rows_of_parquet(parquet, expected):
    for file in (folder := as_text(parquet)).iterdir():
        file.write_bytes(file.read_text().encode("utf-16"))
    assert rows_of(folder) == expected


def test_zipped_text_gives_the_rows_of_parquet(parquet, expected):
    assert rows_of(as_text(parquet, suffix=".csv.gz")) == expected


def test_a_duckdb_file_gives_the_same_rows_and_is_left_untouched(parquet, expected):
    file = as_duckdb(parquet, "cdm")
    before = hashlib.sha256(file.read_bytes()).digest()
    assert rows_of(file) == rows_of(f"duckdb:///{file}") == expected
    assert hashlib.sha256(file.read_bytes()).digest() == before


def test_of_two_cdms_in_one_file_none_is_guessed(parquet, expected):
    file = as_duckdb(parquet, "old", "new")
    with pytest.raises(DatabaseError, match="schemas new, old"):
        rows_of(file)
    assert rows_of(file, schema="new") == expected


def test_all_that_is_missing_is_listed_at_once(parquet):
    (parquet / "drug_exposure.parquet").unlink()
    (parquet / "concept_ancestor.parquet").unlink()
    pd.read_parquet(parquet / "person.parquet").drop(columns="year_of_birth").to_parquet(parquet / "person.parquet")
    with pytest.raises(DatabaseError) as failure:
        rows_of(parquet)
    for part in (str(parquet), "table drug_exposure", "table concept_ancestor", "column person.year_of_birth"):
        assert part in str(failure.value)


@pytest.mark.parametrize("table", ["observation_period", "condition_occurrence"])
def test_an_empty_table_never_becomes_a_column_of_zeros(parquet, table):
    pd.read_parquet(parquet / f"{table}.parquet").head(0).to_parquet(parquet / f"{table}.parquet")
    with pytest.raises(DatabaseError, match=f"empty in .*: {table}"):
        rows_of(parquet)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("2020-01-11", "11/01/2020", "row 2, column drug_exposure_start_date: expected a date"),
        ("2020-01-11", "11-JAN-20", "row 2, column drug_exposure_start_date: expected a date"),
        ("2020-01-11", "11-01-2020", "row 2, column drug_exposure_start_date: expected a date"),
        ("2020-01-11", "11-01-20", "row 2, column drug_exposure_start_date: expected a date"),
        ("2020-01-11", "2020-02-31", "row 2, column drug_exposure_start_date: expected a date"),
        (str(2**60), "1.15292E+18", "row 2, column person_id: expected a whole number"),
        (str(2**60), "SECRET", "row 2, column person_id: expected a whole number"),
        (str(2**60), "SECRET,1", "line 3: the row does not have as many fields"),
    ],
)
def test_an_unreadable_value_is_placed_but_not_shown(parquet, good, bad, message):
    file = as_text(parquet) / "DRUG_EXPOSURE.csv"
    file.write_text(file.read_text().replace(good, bad, 1))
    with pytest.raises(DatabaseError, match=rf"DRUG_EXPOSURE\.csv, {message}") as failure:
        rows_of(file.parent)
    assert bad not in str(failure.value)


def test_ids_that_a_float_has_rounded_are_refused(parquet):
    file = parquet / "person.parquet"
    pd.read_parquet(file).astype({"person_id": float}).to_parquet(file)
    with pytest.raises(DatabaseError, match="column person_id: expected a whole number with all its digits"):
        rows_of(parquet)


def test_a_url_is_not_echoed():
    with pytest.raises(DatabaseError) as failure:
        rows_of("oracle://analyst:hunter2@localhost/cdm")
    assert "hunter2" not in str(failure.value)


SQLITE_DATES = {
    "text": lambda dates: dates.dt.strftime("%Y-%m-%d"),
    "days, as R writes a Date": lambda dates: (dates - pd.Timestamp(0)).dt.days.astype(float),
    "seconds, as DatabaseConnector writes them": lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds(),
    "digits": lambda dates: dates.dt.strftime("%Y%m%d").astype(float),
}


def as_sqlite(parquet, spell):
    with closing(sqlite3.connect(parquet.parent / "site.sqlite")) as connection:
        for file in parquet.iterdir():
            table = pd.read_parquet(file, dtype_backend="numpy_nullable")
            dates = {name: spell(pd.to_datetime(table[name])) for name in table if name.endswith("_date")}
            table.assign(**dates).rename(columns=str.upper).to_sql(file.stem.upper(), connection, index=False)
    return parquet.parent / "site.sqlite"


@pytest.mark.parametrize("spelling", SQLITE_DATES)
def test_sqlite_gives_the_rows_of_parquet(parquet, expected, spelling):
    assert rows_of(as_sqlite(parquet, SQLITE_DATES[spelling])) == expected


def test_sqlite_dates_of_another_kind_stop_the_run(parquet):
    file = as_sqlite(parquet, lambda dates: (dates - pd.Timestamp(0)).dt.days + 2440587.5)
    with pytest.raises(DatabaseError, match="column condition_start_date: expected dates as text"):
        rows_of(file)


@pytest.mark.parametrize(
    "url",
    [
        "mssql://me:hunter2@host/db",
        "mssql://host/db?PWD=hunter2",
        "mssql://?odbc_connect=DSN%3Dx%3BPWD%3Dhunter2",
        "databricks://host?access_token=hunter2",
        "bigquery://project?credentials_base64=hunter2",
        "spark://?spark.hadoop.fs.s3a.secret.key=hunter2",
        "sc://host:15002/;use_ssl=true;token=hunter2",
        "sc://host/data/cdm;x-api-key=hunter2",
        "sc://host/;Authorization=Bearer%20hunter2",
    ],
)
def test_no_secret_in_a_url_is_stored(url):
    with pytest.raises(DatabaseError, match="never stored") as refusal:
        to_store(url)
    assert "hunter2" not in str(refusal.value)


def test_the_default_memory_grows_where_a_step_needs_it_and_a_sites_cap_does_not(parquet, expected, monkeypatch):
    monkeypatch.setattr("phenotypes.databases.duckdb.database._BYTES_PER_THREAD", 100_000)
    assert rows_of(parquet) == expected
    whole = sa.select(sa.func.len(sa.func.list(sa.column("range")))).select_from(sa.func.range(20_000_000))
    with (
        open_database(Access(database=str(parquet), memory_gb=0.05)) as database,
        pytest.raises(DatabaseError, match="Raise the site's memory_gb"),
    ):
        database.fetch(whole)
