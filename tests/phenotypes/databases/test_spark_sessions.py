"""A run can use a notebook's session or a Spark Connect server, and leaves either as it found it."""

import socket
import time

import pytest
import sqlalchemy as sa

import fieldtest
from fieldtest_core.errors import DatabaseError, InputError
from phenotypes.databases.base import Access
from phenotypes.databases.opening import open_database
from phenotypes.databases.spark.driver import started_driver
from phenotypes.databases.spark.sessions import using_session
from phenotypes.sql.plan import Plan
from tests.support.clinic import STUDY, busy_clinic
from tests.support.parties import contents
from tests.support.spark import assert_ward_of_duckdb, connect_server, needs_spark, quick_java  # noqa: F401

pytestmark = [needs_spark, pytest.mark.usefixtures("quick_java"), pytest.mark.filterwarnings("ignore:::pyspark")]
COHORT = "{concept_sets: {a: {include: [1]}}, cohorts: {it: {entry: {drug: a}}}}"


@pytest.fixture
def cdm(tmp_path):
    return busy_clinic(tmp_path / "cdm", 200).write()


@pytest.fixture
def definitions(tmp_path):
    (tmp_path / "it.yaml").write_text(COHORT)
    return tmp_path / "it.yaml"


def in_use(session):
    """Gives a session settings that would change answers, and cached views with names that a run uses too."""
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    session.conf.set("spark.sql.timestampType", "TIMESTAMP_NTZ")
    session.conf.set("spark.sql.ansi.enabled", "false")
    for number, name in enumerate(("person", "s1_concepts"), start=1):
        session.range(number).createOrReplaceTempView(name)
        session.catalog.cacheTable(name)
        session.table(name).count()
    return session


def state_of(session):
    views = [row.tableName for row in session.sql("SHOW TABLES").collect()]
    return session.conf.getAll, {name: (session.table(name).count(), session.catalog.isCached(name)) for name in views}


@pytest.mark.whole_only
class TestInANotebook:
    @pytest.fixture(scope="class")
    @classmethod
    def notebook(cls, tmp_path_factory):
        settings = {"spark.master": "local[2]", "spark.ui.enabled": "false", "spark.buffer.pageSize": "1m"}
        with started_driver(settings, True, tmp_path_factory.mktemp("spark")) as session:
            yield in_use(session)

    @pytest.fixture
    def session(self, notebook):
        def state():
            context = notebook.sparkContext
            kept = sorted(context._jsc.getPersistentRDDs())
            return state_of(notebook), kept, context.listFiles, type(notebook).active()

        own_checkpoint = notebook.range(3).localCheckpoint()
        before = state()
        yield notebook
        assert state() == before
        assert own_checkpoint.count() == 3

    def test_a_study_gives_the_result_of_duckdb_and_is_tested_once(self, session, coordinator, cdm):
        package = coordinator.build(STUDY)
        expected = contents(coordinator.site("North", cdm, enrol=False).result_of(package))
        site = coordinator.site("North", f"spark://{cdm}", enrol=False)
        assert contents(fieldtest.execute(package, site.out, home=site.home, spark=session).result) == expected
        fieldtest.execute(package, site.out, home=site.home, spark=session)
        logs = [log.read_text() for log in site.home.glob("runs/*/run.log")]
        assert sorted("Running the self-test" in log for log in logs) == [False, True]

    def test_another_setting_makes_another_engine(self, session, cdm):
        def engine():
            with using_session(session, "spark://"), open_database(f"spark://{cdm}") as database:
                return database.engine()

        before = engine()
        session.conf.set("spark.sql.catalog.mine.password", "hunter2")
        after = engine()
        session.conf.unset("spark.sql.catalog.mine.password")
        assert engine() == before != after
        assert "hunter2" not in after

    def test_the_sessions_catalogue_is_read(self, session, cdm, definitions):
        session.sql("CREATE SCHEMA omop")
        for file in cdm.iterdir():
            session.sql(f"CREATE TABLE omop.{file.stem} USING parquet LOCATION '{file}'")
        assert fieldtest.cohort(definitions, "spark://", spark=session).equals(fieldtest.cohort(definitions, cdm))

    def test_a_stage_that_is_cancelled_leaves_no_job_and_no_rows(self, session, cdm):
        plan, endless = Plan(), sa.text(f"range({10**15})")
        plan.stage("rows", "Counting", sa.select(sa.column("id")).select_from(endless).where(sa.text("hash(id) = 1")))
        access = Access(database=f"spark://{cdm}", statement_seconds=2)
        deadline = time.monotonic() + 60
        refusal = pytest.raises(DatabaseError, match="Counting: stopped after")
        with refusal, using_session(session, "spark://"), open_database(access) as database, database.running(plan):
            database.run(plan.stages[0])
        while session.sparkContext.statusTracker().getActiveJobsIds():
            assert time.monotonic() < deadline

    def test_mistakes_are_explained(self, session, cdm, definitions):
        with pytest.raises(InputError, match="the database is not a Spark URL"):
            fieldtest.cohort(definitions, cdm, spark=session)
        with pytest.raises(InputError, match="must be a SparkSession, and not a SparkContext"):
            fieldtest.cohort(definitions, f"spark://{cdm}", spark=session.sparkContext)
        with pytest.raises(DatabaseError, match="Pass its session to Fieldtest"):
            fieldtest.cohort(definitions, f"spark://{cdm}")


@pytest.mark.whole_only
class TestOnAConnectServer:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory):
        with connect_server(tmp_path_factory.mktemp("server")) as found:
            yield found

    @pytest.fixture
    def url(self, server, monkeypatch):
        monkeypatch.setenv("FIELDTEST_SECRET_TOKEN", server[1])
        return f"sc://localhost:{server[0]}"

    def test_the_command_gives_the_result_of_duckdb_and_stores_no_token(self, server, url, coordinator, cdm):
        package = coordinator.build(STUDY)
        expected = contents(coordinator.site("North", cdm, enrol=False).result_of(package))
        site = coordinator.site("North", f"{url}{cdm};user_id=north", enrol=False)
        assert contents(site.result_of(package)) == expected
        files = [file for folder in (site.home, site.out) for file in folder.rglob("*") if file.is_file()]
        assert not any(server[1].encode() in file.read_bytes() for file in files)

    def test_executors_without_fieldtest_give_the_windows_of_duckdb(self, url, tmp_path):
        assert_ward_of_duckdb(tmp_path, lambda folder: open_database(f"{url}{folder}"))

    def test_a_notebooks_session_is_left_as_it_was(self, server, cdm, definitions):
        from pyspark.sql.connect.session import SparkSession

        session = in_use(SparkSession.builder.remote(f"sc://localhost:{server[0]}/;token={server[1]}").create())
        before = state_of(session)
        assert fieldtest.cohort(definitions, f"spark://{cdm}", spark=session).equals(fieldtest.cohort(definitions, cdm))
        assert (state_of(session), SparkSession.active()) == (before, session)
        session.stop()

    def test_a_wrong_token_is_named_and_not_shown(self, url, monkeypatch):
        monkeypatch.setenv("FIELDTEST_SECRET_TOKEN", "hunter2")
        with pytest.raises(DatabaseError, match="refuses this user") as raised, open_database(url):
            pass
        assert "hunter2" not in str(raised.value)


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"sc://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(DatabaseError, match="the server does not answer"), open_database(url):
            pass
