import datetime
import io
import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack, nullcontext, redirect_stderr
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.checks.self_test import self_test
from phenotypes.databases.base import Access
from phenotypes.databases.conversions import StoredColumn
from phenotypes.databases.opening import open_database
from phenotypes.databases.spark.converter import SparkConverter
from phenotypes.databases.spark.database import Spark
from phenotypes.databases.spark.sessions import own_session
from phenotypes.databases.spark.settings import settings_for
from phenotypes.databases.spark.workers import task_of, whole_persons
from phenotypes.databases.warehouses.script import Script
from phenotypes.databases.warehouses.vendors import VENDORS
from phenotypes.extraction.cohort_tables import run_cohorts
from phenotypes.language.cohorts import Definitions
from phenotypes.sql.expressions import add_days, date_value, days_between, stacked, whole
from phenotypes.sql.plan import Plan
from tests.phenotypes.databases import folders, stored_values, stores
from tests.phenotypes.databases.test_warehouses import (
    AWKWARD,
    COMPUTED,
    READINGS,
    arithmetic,
    cohorts_of,
    dialect_of,
    fetched,
    imported,
)
from tests.phenotypes.extraction.test_eras import eras_in
from tests.support.clinic import DAY_0, STUDY, Clinic, busy_clinic, plain
from tests.support.hades import assert_covariates_of_a_run, without_eras
from tests.support.parties import BIN, contents
from tests.support.spark import assert_ward_of_duckdb, needs_spark, quick_java  # noqa: F401

CLUSTER = "master=local-cluster[2,1,2048]"  # two executors, each a process of its own
pytestmark = [pytest.mark.usefixtures("quick_java"), pytest.mark.filterwarnings("ignore:::pyspark")]


def pytest_generate_tests(metafunc):
    if "small" in metafunc.fixturenames:
        sizes = {"large": False, "small": True} if metafunc.config.getoption("--whole") else {"large": False}
        metafunc.parametrize("small", sizes.values(), ids=sizes, scope="class")


def settings(url, **caps):
    return settings_for(sa.make_url(url), Access(database=url, **caps))


def cohorts(database, written):
    definitions = Definitions.model_validate(plain(written) if isinstance(written, str) else written)
    return {name: rows.to_pylist() for name, rows in run_cohorts(database, definitions, definitions.cohorts).items()}


def cohorts_at(database, written):
    with open_database(database) as opened:
        return cohorts(opened, written)


def read(database, table, *columns):
    plan = Plan()
    stage = plan.stage("copy", "Copying", sa.select(plan.read(table, *columns)))
    with database.running(plan):
        database.run(plan.stages[0])
        return next(database.fetch_tables([sa.select(stage).order_by(*stage.c)])).to_pydict()


class AsDatabricks(Spark):
    """Runs the SQL that Databricks would be sent. Spark has no temporary tables, so stages are kept our own way."""

    def __init__(self, session, folder):
        super().__init__(session, folder, Access(database="spark://"))
        vendor = replace(VENDORS["databricks"], make_table="{with_clause}{query}")
        self._script = Script(vendor, dialect_of(vendor), has_temporary_tables=True)

    def _present(self, table, columns, stored):
        if stored:
            self._create_view(table, self._found[table])
        self._script.present(table, columns, stored and [table], stored or {})

    def run(self, stage):
        text = self._script.stage(stage)
        self._keep(self._script.temporary_tables[-1], text, {})

    def _statement(self, query):
        return self._script.query(query), {}


def processes_working_in(folder):
    links = Path("/proc").glob("[0-9]*/cwd")
    return [link.parent for link in links if os.path.exists(link) and str(folder) in os.path.realpath(link)]  # noqa: PTH110


@needs_spark
def test_c19_gives_the_rows_and_result_of_duckdb_and_leaves_nothing_behind(
    shared, coordinator, capfd, monkeypatch, whole
):
    master = "master=local[2]"
    if whole:
        master = CLUSTER
        monkeypatch.setattr("phenotypes.databases.spark.settings.SMALL_FOLDER_BYTES", 0)
    folder, package, found = shared / "reference/hades/site", coordinator.build("c19"), []
    for database in (folder, f"spark://{folder}?{master}"):
        site = coordinator.site("North", database, enrol=False)
        result = contents(site.result_of(package, "--keep-rows", site.rows))
        found.append((result, [pq.read_table(file).to_pylist() for file in sorted(site.rows.iterdir())]))
    assert all(found[0][1])
    assert found[1] == found[0]
    assert (list(site.home.glob("runs/*/spark-*")), processes_working_in(site.home)) == ([], [])
    assert capfd.readouterr() == ("", "")


@needs_spark
@pytest.mark.whole_only
def test_an_interrupt_ends_spark_and_removes_its_files(coordinator, tmp_path):
    site = coordinator.site("North", f"spark://{busy_clinic(tmp_path / 'cdm', 50).write()}?master=local[1]")
    command = [BIN / "site-runner", "execute", coordinator.build(STUDY), "--out", site.out]
    environment = os.environ | {"SITE_RUNNER_HOME": str(site.home)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        while not any("Running the self-test" in log.read_text() for log in site.home.glob("runs/*/run.log")):
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(1)  # until a job is under way
        assert processes_working_in(site.home)
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=40)[1]
    assert (process.returncode != 0, "Traceback" in errors, site.out.exists()) == (True, False, False)
    assert (list(site.home.glob("runs/*/spark-*")), processes_working_in(site.home)) == ([], [])


@needs_spark
class TestOnOneDriver:
    @pytest.fixture(scope="class")
    @classmethod
    def session(cls, small, tmp_path_factory):
        access = Access(database="spark:///cdm", threads=2, memory_gb=1)
        with ExitStack() as stack:
            url = sa.make_url(access.database)
            yield stack.enter_context(own_session(url, access, small, tmp_path_factory.mktemp("spark")))
            with redirect_stderr(io.StringIO()) as said_at_the_end:
                stack.close()
        assert said_at_the_end.getvalue() == ""

    @pytest.fixture
    def spark(self, session, small):
        return lambda folder, **options: Spark(session, folder, Access(database="spark://", **options), small)

    @pytest.mark.whole_only
    def test_a_sample_of_atlas_definitions_gives_the_rows_of_duckdb(self, spark, shared):
        atlas = shared / "reference/atlas"
        files = random.Random(1).sample(sorted(atlas.glob("definitions/pl_*.json")), 50)
        files = sorted({*files, atlas / "definitions/pl_0042.json"})  # which trips one of Spark's optimiser rules
        work = cohorts_of(imported(files))
        with open_database(str(atlas / "cdm")) as duckdb:
            expected = work(duckdb)
        assert sum(bool(rows) for rows, _ in expected.values()) > len(files) / 2
        assert work(spark(atlas / "cdm")) == expected

    def test_eras_are_derived_and_covariates_are_those_of_feature_extraction(self, spark, shared, tmp_path, whole):
        clinic = Clinic(tmp_path / "clinic").record("condition", 1, 1, 0, 5).record("condition", 1, 1, 35)
        assert eras_in(spark(clinic.write()), "condition_era")[0] == [(1, 1, 0, 36, 2)]
        if whole:
            more = shared / "reference/hades/more"
            assert_covariates_of_a_run(spark(without_eras(more, tmp_path)), more, "values", tmp_path)

    @pytest.mark.whole_only
    def test_ids_and_dates_that_spark_exported_as_text_are_read(self, spark, shared):
        folder = shared / "data/synthea_spark_parquet"
        written = """
            concept_sets: {stay: {include: [9201, 9203], descendants: false}}
            cohorts: {it: {entry: {visit: stay}, merge: 30}}
        """
        found = cohorts(spark(folder), written)
        assert found["it"]
        assert found == cohorts_at(str(folder), written)

    def test_text_codes_and_long_ids_mean_what_they_do_on_duckdb(self, spark, session, tmp_path):
        person, reason = 2**62 + 1, "a\\b! '%s' ${env:HOME} :x \\"
        clinic = Clinic(tmp_path / "a [b] {c} 100%").person(person)
        clinic.add("concept", concept_id=7, vocabulary_id="ICD10CM", concept_code="I50.9")
        clinic.add("concept_relationship", concept_id_1=7, concept_id_2=1, relationship_id="Maps to")
        clinic.record("drug", person, 1, 0, 0, stop_reason=reason).record("drug", person, 1, None, None)
        clinic.record("drug", person, 1, 5, 5, stop_reason=reason.replace("\\", ""))
        written = plain("{concept_sets: {a: {codes: {ICD10CM: [I50*]}}}}")
        written["cohorts"] = {
            "text": {"entry": {"drug": "a", "stop_reason": reason}},
            "first": {"entry": {"drug": "a", "first": True}},
        }
        found = cohorts(spark(clinic.write()), written)
        assert [row["subject_id"] for rows in found.values() for row in rows] == [person, person]
        assert found == cohorts_at(str(clinic.folder), written)
        assert (session.catalog.listTables(), len(session.sparkContext._jsc.getPersistentRDDs())) == ([], 0)

    def test_a_plan_may_read_no_table_and_text_stays_a_value(self, spark, tmp_path):
        plan, database, day = Plan(), spark(tmp_path), date_value(DAY_0)
        texts = ["", "'", "\\", "\\'", "''", "' OR 1=1 --", "\\u0041\\n", "${java.version}", "{a} ? :b", "é\n`"]
        days = days_between(day, add_days(day, 3)).label("days")
        rows = [
            sa.select(whole(number).label("number"), sa.cast(sa.literal(text), sa.String).label("text"), days)
            for number, text in enumerate(texts)
        ]
        stage = plan.stage("rows", "Listing rows", stacked(rows))
        with database.running(plan):
            database.run(plan.stages[0])
            found = database.fetch(sa.select(stage).order_by(stage.c.number))
        assert (found["text"].tolist(), set(found["days"])) == (texts, {3})

    def test_parts_in_subfolders_and_instants_are_read_as_on_duckdb(self, spark, tmp_path):
        evening = datetime.datetime(1950, 1, 31, 23, 30)
        columns = {
            "nanosecond_date": pa.array([evening] * 4, pa.timestamp("ns")),
            "zoned_date": pa.array([evening] * 4, pa.timestamp("us", "UTC")),
            "nanosecond_datetime": pa.array([evening] * 4, pa.timestamp("ns")),
            "zoned_datetime": pa.array([evening] * 4, pa.timestamp("us", "UTC")),
        }
        for part, rows in (("one", slice(2)), ("more/two", slice(2, 4))):
            (file := tmp_path / f"MIXED/{part}.parquet").parent.mkdir(exist_ok=True)
            pq.write_table(pa.table({"Row_Id": range(4)} | columns)[rows], file)
        with open_database(str(tmp_path)) as duckdb:
            expected = read(duckdb, "mixed", "row_id", "absent_datetime", *columns)
        assert read(spark(tmp_path), "mixed", "row_id", "absent_datetime", *columns) == expected

    def test_all_parts_of_a_folder_are_read_alike(self, spark, tmp_path, whole):
        for number, name in enumerate(folders.PARQUET if whole else ["suffixes", "partitions", "types"]):
            cdm = folders.written(tmp_path / f"quantity={number} [a]", folders.PARQUET[name])
            assert stored_values.read(spark(cdm), "things", *folders.ROWS) == folders.ROWS, name

    def test_what_would_lose_or_double_rows_is_named(self, spark, tmp_path):
        refused = folders.REFUSED | {"a.csv is not Parquet": {"a.csv": folders.TABLE}}
        for number, (message, files) in enumerate(refused.items()):
            with pytest.raises(DatabaseError, match=message):
                read(spark(folders.written(tmp_path / str(number), files)), "things", *folders.ROWS)

    def test_dirty_data_give_the_right_rows_however_they_are_typed(self, spark, tmp_path, whole):
        table, right = stores.dirty_table(random.Random(1), "America/Los_Angeles")
        stores.in_parquet(tmp_path, table)
        if not whole:
            right = {name: right[name] for name in right if name.startswith(("row", "zoned", "utc_date", "text_code"))}
        assert stored_values.read(spark(tmp_path), "person", *right) == right

    def test_times_and_floats_are_computed_and_fetched_exactly(self, spark, session, tmp_path):
        pq.write_table(pa.table(READINGS), tmp_path / "reading.parquet")
        assert fetched(spark(tmp_path), arithmetic) == COMPUTED
        in_text = {"taken_date": ["19500131", "2200/12/30 23:59"]}
        in_text["taken_datetime"] = ["1950-01-31T00:00:01.9-08:00", "2200-12-30 23:59:59 UTC"]
        pq.write_table(pa.table(READINGS | in_text), tmp_path / "reading.parquet")
        assert fetched(AsDatabricks(session, tmp_path), arithmetic) == COMPUTED

    def test_the_sql_for_databricks_gives_known_answers(self, session, tmp_path, whole):
        clinic = Clinic(tmp_path).person(1).record("drug", 1, 1, 0, 0, stop_reason=AWKWARD)
        clinic.record("drug", 1, 1, 5, 5, stop_reason=AWKWARD.upper())
        written = plain("{concept_sets: {a: {include: [1], descendants: false}}, cohorts: {it: {entry: {drug: a}}}}")
        written["cohorts"]["it"]["entry"]["stop_reason"] = AWKWARD
        [row] = cohorts(AsDatabricks(session, clinic.write()), written)["it"]
        assert row["cohort_start_date"] == DAY_0
        if whole:
            self_test(AsDatabricks(session, tmp_path), with_times=True)

    def test_each_spelling_and_stored_type_gives_the_right_value(self, spark, tmp_path):
        right = stored_values.write_readable(tmp_path)
        stored_values.assert_right_values(spark(tmp_path), right)

    def test_the_sql_for_databricks_reads_stored_values_alike(self, session, tmp_path):
        right = stored_values.write_readable(tmp_path, stored_values.PLAIN_TEXT)
        # Spark's own cast refuses a 12-hour clock, so these two columns would stop the run.
        del right["text_date"], right["text_datetime"]
        stored_values.assert_right_values(AsDatabricks(session, tmp_path), right)

    def test_every_dirty_value_is_unreadable(self, session, tmp_path):
        """One job judges them all, because a refusal of each would take a job of its own."""
        dirty = stored_values.as_text(stored_values.UNREADABLE_TEXT)
        dirty |= {f"number{number}_id": values for number, values in enumerate(stored_values.UNREADABLE_IDS)}
        stored_values.write(tmp_path, "dirty", dirty)
        frame = session.read.parquet(str(tmp_path / "dirty.parquet")).drop("row_id")
        tests = (SparkConverter().conversion(name, StoredColumn(name, kind)) for name, kind in frame.dtypes)
        [counts] = frame.selectExpr(*(f"count_if({test.is_unreadable})" for test in tests)).collect()
        assert list(counts) == [len(values) for values in dirty.values()]

    def test_an_error_shows_no_value_and_what_it_recommends_is_accepted(self, spark, tmp_path, capfd, caplog):
        stored_values.assert_advice_works(tmp_path, lambda folder: nullcontext(spark(folder)))
        with pytest.raises(DatabaseError, match=r"Copying: the column dirty\.text_id holds a value") as raised:
            read(spark(tmp_path), "dirty", "text_id")
        assert raised.value.__context__ is None
        assert (capfd.readouterr(), caplog.text) == (("", ""), "")

    def test_a_broken_file_is_not_passed_over(self, spark, tmp_path):
        (tmp_path / "death.parquet").write_text("SECRET")
        with pytest.raises(DatabaseError, match=r"death\.parquet cannot be read: it is not a whole Parquet"):
            read(spark(tmp_path), "death", "person_id")

    def test_catalogue_tables_are_found_in_their_schemas(self, spark, session, tmp_path):
        folder = busy_clinic(tmp_path, 30).write()
        for file in folder.iterdir():
            schema = "vocab" if file.stem.startswith("concept") else "omop"
            session.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            session.sql(f"CREATE TABLE {schema}.{file.stem} USING parquet LOCATION '{file}'")
        written = "{concept_sets: {a: {include: [1]}}, cohorts: {it: {entry: {drug: a}}}}"
        found = cohorts(spark(None, cdm_schema="OMOP", vocabulary_schema="vocab"), written)
        assert (len(found["it"]), found) == (30, cohorts_at(str(folder), written))
        with pytest.raises(DatabaseError, match="schema omop of Spark's catalogue:\n  the table concept_ancestor"):
            cohorts(spark(None), written)

    def test_a_statement_that_takes_too_long_is_cancelled(self, spark, session, tmp_path):
        database, endless = spark(tmp_path, statement_seconds=2), sa.text(f"range({10**15})")
        with pytest.raises(DatabaseError, match="the site's limit of 2 seconds"), database.running(Plan()):
            database.fetch(sa.select(sa.func.max(sa.column("id")).label("top")).select_from(endless))
        deadline = time.monotonic() + 20
        while session.sparkContext.statusTracker().getActiveJobsIds():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    @pytest.mark.whole_only
    def test_executors_give_the_windows_of_duckdb_and_no_record_is_fetched(self, spark, session, tmp_path, monkeypatch):
        monkeypatch.setattr("phenotypes.databases.spark.workers.LINES_IN_A_PART", 150)
        monkeypatch.setattr("phenotypes.extraction.spill._SHARE_OF_MEMORY", 0)
        fetched_columns, to_arrow = set(), type(session.range(0)).toArrow

        def noting(frame):
            fetched_columns.update(frame.columns)
            return to_arrow(frame)

        monkeypatch.setattr(type(session.range(0)), "toArrow", noting)
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "64")
        assert_ward_of_duckdb(tmp_path, lambda folder: nullcontext(spark(folder)))
        assert "result" in fetched_columns
        assert fetched_columns.isdisjoint({"value", "first_row"})

    def test_a_large_answer_comes_in_order_and_in_batches(self, session, tmp_path, monkeypatch):
        monkeypatch.setattr("phenotypes.databases.spark.batches.ROWS_IN_A_PIECE", 50)
        monkeypatch.setattr("phenotypes.databases.spark.batches.BYTES_IN_A_BATCH", 800)
        monkeypatch.setattr("phenotypes.databases.spark.batches._MOST_SCANS", 3)
        database, number = Spark(session, tmp_path, Access(database="spark://")), sa.column("id")
        query = sa.select(number).select_from(sa.text("range(0, 700, 1, 3)")).order_by(number.desc())
        with database.running(Plan()):
            parts = [part["id"].tolist() for part in next(database.answers([query])).parts]
            assert len(session.sparkContext._jsc.getPersistentRDDs()) == 0
            empty = next(database.answers([query.where(number < whole(0))]))
            assert (list(empty.parts), empty.whole()["id"].tolist()) == ([], [])
        assert [found for part in parts for found in part] == list(range(699, -1, -1))
        assert max(map(len, parts)) == 100

    def test_an_error_on_an_executor_shows_no_value_even_to_spark(self, spark, session, tmp_path):
        work = "{1[value]}{1[absent]}".format  # fails with a KeyError that quotes "absent"
        rows = sa.select(whole(0).label("row_id"), whole(0).label("first_row"))
        records = sa.select(whole(0).label("first_row"), whole(1).label("value"))
        with pytest.raises(
            DatabaseError, match=r"^Computing windows: Fieldtest failed on an executor, with KeyError\."
        ):
            list(spark(tmp_path).by_persons(rows, records, work))
        frame = session.sql("SELECT 0 AS row_id, 0 AS first_row, 1 AS value")
        with pytest.raises(Exception, match="KeyError") as in_sparks_log:
            frame.mapInArrow(task_of(work, ["row_id"], ["value"]), "result binary").collect()
        assert "absent" not in str(in_sparks_log.value)

    def test_a_local_driver_has_no_web_page_and_keeps_to_loopback(self, session):
        context = session.sparkContext
        assert (context.uiWebUrl, context.master) == (None, "local[2]")
        assert context.getConf().get("spark.driver.bindAddress") == "127.0.0.1"


def test_parts_hold_whole_persons_and_every_line_once():
    for seed in range(200):
        rng = random.Random(seed)
        persons = sorted(rng.choices(range(12), [rng.random() ** 4 for _ in range(12)], k=rng.randrange(80)))
        size, lines = rng.randint(1, 9), rng.randint(1, 20)
        batches = pa.table({"first_row": pa.array(persons, pa.int64())}).to_batches(size)
        parts = [part["first_row"].to_pylist() for part in whole_persons(batches, lines)]
        assert [person for part in parts for person in part] == persons
        assert sum(len(set(part)) for part in parts) == len(set(persons))
        assert all(len(part) < lines + size + max(map(part.count, part)) for part in parts)


def test_a_sites_caps_outrank_the_url():
    local = settings("spark:///cdm?master=local[8]&spark.driver.memory=9g", threads=2, memory_gb=1.5)
    assert (local["spark.master"], local["spark.driver.memory"]) == ("local[2]", "1536m")
    assert settings(f"spark://?{CLUSTER}", threads=1)["spark.cores.max"] == "1"
    assert settings("spark://?master=yarn", threads=3)["spark.executor.instances"] == "3"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("spark://relative/cdm", "spark:///FOLDER"),
        ("spark:///cdm?matser=local", "starts with 'spark.'"),
        ("spark:///cdm?spark.sql.ansi.enabled=false", "needs spark.sql.ansi.enabled to be true"),
        ("sc:///", "sc://HOST:PORT/FOLDER"),
        ("sc://127.0.0.1:1/?master=local", "start with 'spark.sql.'"),
        ("sc://127.0.0.1:1/;session_id=1", "Leave session_id out"),
        ("spark:///no/such/cdm", "no folder at /no/such/cdm"),
    ],
)
def test_a_mistaken_url_is_explained(url, message):
    with pytest.raises(DatabaseError, match=message), open_database(url):
        pass


def test_a_missing_pyspark_or_java_is_named_with_the_next_step(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    for found, message in ((None, r'pip install "\.\[spark\]"'), (object(), "needs Java 17")):
        monkeypatch.setattr("importlib.util.find_spec", lambda name, found=found: found)
        with pytest.raises(DatabaseError, match=message), open_database(f"spark://{tmp_path}"):
            pass
