"""None of the six warehouses runs here. Their SQL is compiled and parsed, and the back end is run on PostgreSQL."""

import datetime
import decimal
import random
import re
import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlglot
from sqlglot import exp

from fieldtest_core.errors import DatabaseError, InputError
from phenotypes.atlas.importer import Importer
from phenotypes.checks.self_test import miniature_extraction, self_test
from phenotypes.checks.survey import Survey
from phenotypes.databases.base import Access
from phenotypes.databases.conversions import StoredColumn
from phenotypes.databases.opening import open_database
from phenotypes.databases.secret_options import PASSWORD_VARIABLE
from phenotypes.databases.warehouses import database as warehouses
from phenotypes.databases.warehouses.compiler import literal
from phenotypes.databases.warehouses.instants import hours_around_midnight
from phenotypes.databases.warehouses.script import Script
from phenotypes.databases.warehouses.vendors import VENDORS, Vendor
from phenotypes.extraction.cohort_tables import cohort_table_query, run_cohorts
from phenotypes.language.cohorts import Definitions
from phenotypes.language.local_data import LocalData
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.columns import column_kind
from phenotypes.sql.expressions import add_days, among, date_value, days_between, whole, whole_number_rows
from phenotypes.sql.ohdsi.eras import derive_eras
from phenotypes.sql.plan import Plan, Stage
from study_packages.source.atlas_files import read_atlas_cohort
from study_packages.source.folders import bundled_studies, read_study
from study_packages.study.queries import extraction_of
from tests.phenotypes.databases import stored_values
from tests.support.clinic import Clinic, busy_clinic, plain
from tests.support.hades import assert_covariates_of_a_run, study_of_run, without_eras
from tests.support.postgres import AWKWARD_LAYOUT, PASSWORD
from tests.support.random_atlas import RandomDefinition, random_database

STORED_TYPES = {"whole": "bigint", "date": "date", "time": "timestamp", "number": "float", "text": "varchar"}
AWKWARD = "a\\b! '%s' [é]:?"
REFUSED = {
    "mssql": r"NULLS LAST|\|\||EXTRACT\(|\bDATE '|\b(true|false)\b|\bLIMIT\b|\bcount\(",
    "oracle": r"\bVALUES\b|substring\(|\) AS anon|\b(true|false)\b|\bBIGINT\b|CAST\('\d",
    "snowflake": r"\bDUAL\b",
    "redshift": r"\bVALUES\b|\bCHR\(|AS VARCHAR\)|[ .]tag\b",
    "bigquery": r"\bVALUES\b|\bESCAPE\b|\b(VARCHAR|DOUBLE)\b|UNION (?!ALL)",
    "databricks": r"\bVARCHAR\b|DOUBLE PRECISION",
}
LONGEST_STATEMENT = 1_000_000  # BigQuery's limit is the lowest


def dialect_of(vendor):
    try:
        dialect = sa.make_url(f"{vendor.driver}://").get_dialect()()
    except sa.exc.NoSuchModuleError:
        pytest.skip(f"needs the extra {vendor.extra}")
    if vendor.scheme == "mssql":
        dialect.server_version_info = (13,)  # that of 2016. Until it knows one, the dialect writes DATETIME for DATE.
    return dialect


def statements(vendor, plan, queries, has_temporary_tables):
    script = Script(vendor, dialect_of(vendor), has_temporary_tables)
    for table, columns in plan.reads().items():
        stored = {name: StoredColumn(name.upper(), STORED_TYPES[column_kind(name)]) for name in columns}
        script.present(table, columns, *((("cdm", table), stored) if plan.requires(table) else (None, {})))
    return [*filter(None, map(script.stage, plan.stages)), *map(script.query, queries)]


def case_depth(node):
    outer = node.find_ancestor(exp.Case, exp.Select)
    return 1 + case_depth(outer) if isinstance(outer, exp.Case) else 1


def check(vendor, plan, queries, modes=(True, False)):
    for text in (text for mode in modes for text in statements(vendor, plan, queries, mode)):
        assert len(text) < LONGEST_STATEMENT
        assert not re.search(REFUSED[vendor.scheme], text)
        assert not re.search(r"[%?:]", text), "a parameter"
        # sqlglot does not know Oracle's private tables.
        text = re.sub(r"^CREATE PRIVATE (.*?) ON COMMIT PRESERVE DEFINITION", r"CREATE \1", text)
        tree = sqlglot.parse_one(text, read={"mssql": "tsql"}.get(vendor.scheme, vendor.scheme))
        query = tree.expression if isinstance(tree, exp.Create) else tree
        assert isinstance(query, exp.Query)
        for node in query.walk():
            if isinstance(node, exp.With):
                assert node.parent is query
                assert len({cte.alias for cte in node.expressions}) == len(node.expressions)
            elif isinstance(node, exp.Order):
                assert node.parent is query or isinstance(node.parent, exp.Window)
            elif isinstance(node, exp.Window) and isinstance(node.this, exp.Sum | exp.Min | exp.Max | exp.Count):
                assert node.args.get("spec") or not node.args.get("order")  # Redshift has no default frame
            elif isinstance(node, exp.In):
                assert len(node.expressions) <= 1000
            elif isinstance(node, exp.Case):
                assert case_depth(node) <= 10  # SQL Server's limit
            elif isinstance(node, exp.Select):
                assert not any(isinstance(item.unalias(), exp.Predicate | exp.Connector) for item in node.expressions)


def compiled(definitions):
    compiler = CohortCompiler(definitions)
    return compiler.plan, [cohort_table_query(*item) for item in compiler.compile(definitions.cohorts).items()]


def imported(files):
    importer, cohorts = Importer(), {}
    for file in files:
        try:
            cohorts[file.stem] = read_atlas_cohort(file, importer)
        except InputError:
            continue
    return Definitions(concept_sets=importer.concept_sets, cohorts=cohorts)


def text_and_codes():
    written = plain("{concept_sets: {a: {codes: {ICD10CM: [I50*, I51]}}}, cohorts: {it: {entry: {drug: a}}}}")
    written["cohorts"]["it"]["entry"]["stop_reason"] = AWKWARD
    written["cohorts"]["other"] = {"entry": {"drug": "a", "stop_reason": {"not_like": AWKWARD}}}
    return Definitions.model_validate(written)


@pytest.fixture(params=VENDORS)
def vendor(request):
    return VENDORS[request.param]


def share_of(vendor, items):
    """Deals items out among the six warehouses, so that a quick run checks each item on one of them."""
    return items[list(VENDORS).index(vendor.scheme) :: len(VENDORS)]


@cache
def reference_plan(file):
    definitions = imported([file])
    return compiled(definitions) if definitions.cohorts else None


@cache
def bundled_extraction(name):
    return extraction_of(read_study(name).study)


@pytest.mark.sampled(3)
def test_the_reference_definitions_keep_to_each_warehouses_limits(vendor, shared, whole):
    files = sorted((shared / "reference/atlas/definitions").glob("*.json"))
    if not whole:
        files = share_of(vendor, random.Random(1).sample(files, 24))
    plans = list(filter(None, map(reference_plan, files)))
    assert len(plans) >= (936 if whole else 2)
    for plan, queries in [compiled(text_and_codes()), *plans]:
        check(vendor, plan, queries)


@pytest.mark.sampled(2)
def test_the_bundled_studies_keep_to_each_warehouses_limits(vendor, whole):
    for name in bundled_studies() if whole else share_of(vendor, bundled_studies()):
        extraction = bundled_extraction(name)
        check(vendor, extraction.plan, extraction.queries, (True, False) if whole else (True,))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.sampled(4)
def test_the_self_test_keeps_to_each_warehouses_limits(vendor, timed, whole):
    miniature = miniature_extraction(timed)
    check(vendor, miniature.plan, miniature.queries, (True, False) if whole else (True,))


@pytest.fixture(scope="module")
def survey(whole):
    """Gives a plan that reads recoded and replaced tables, and the queries of its survey."""
    local = LocalData(holds_no=["measurement"], concept_map={"visit": {8870: 9201}})
    extraction = extraction_of(read_study("c19" if whole else "news2").study, local)
    return extraction.plan, Survey(extraction.compiler).queries


def test_the_survey_keeps_to_each_warehouses_limits(vendor, survey):
    check(vendor, *survey, [True])


def test_oracle_is_asked_for_no_more_private_tables_than_it_holds():
    extraction = bundled_extraction("c19")
    written = statements(VENDORS["oracle"], extraction.plan, extraction.queries, True)
    assert sum(text.startswith("CREATE PRIVATE") for text in written) == 16 < len(extraction.plan.stages)


def test_the_check_of_instants_keeps_to_each_warehouses_limits(vendor):
    plan = Plan()
    plan.read("visit_occurrence", "visit_start_date", "visit_start_datetime")
    check(vendor, plan, [hours_around_midnight("visit_occurrence", "visit_start_datetime")])


@pytest.fixture(scope="module")
def with_derived_eras(shared, tmp_path_factory, whole):
    study, _ = study_of_run(
        shared / "reference/hades/more", "all" if whole else "values", tmp_path_factory.mktemp("m"), 1
    )
    extraction = extraction_of(study)
    for table in ("condition_era", "drug_era"):
        derive_eras(extraction.plan, table)
    return extraction


def test_covariates_and_derived_eras_keep_to_each_warehouses_limits(vendor, with_derived_eras, whole):
    check(vendor, with_derived_eras.plan, with_derived_eras.queries, (True, False) if whole else (True,))


def test_a_long_list_is_split(vendor):
    plan = Plan()
    concept = plan.read("concept", "concept_id")
    check(vendor, plan, [sa.select(concept).where(among(concept.c.concept_id, range(2500)))])


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("mssql", "DATEDIFF(day, a, DATEADD(day, -3, CAST('2020-02-01' AS DATE)))"),
        ("oracle", "((DATE '2020-02-01' + -3) - a)"),
        ("snowflake", "DATEDIFF(day, a, DATEADD(day, -3, DATE '2020-02-01'))"),
        ("redshift", "DATEDIFF(day, a, CAST(DATEADD(day, -3, DATE '2020-02-01') AS DATE))"),
        ("bigquery", "DATE_DIFF(DATE_ADD(DATE '2020-02-01', INTERVAL -3 DAY), `a`, DAY)"),
        ("databricks", "datediff(date_add(DATE '2020-02-01', -3), a)"),
    ],
)
def test_dates_are_spelt_each_warehouses_way(scheme, expected):
    days = days_between(sa.column("a"), add_days(date_value(datetime.date(2020, 2, 1)), -3))
    assert expected in statements(VENDORS[scheme], Plan(), [sa.select(days)], True)[0]


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("mssql", "DATEDIFF_BIG(second, CAST('1970-01-01' AS DATETIME2), CAST([A_DATETIME] AS DATETIME2))"),
        ("oracle", """CAST(ROUND((CAST("A_DATETIME" AS DATE) - DATE '1970-01-01') * 86400) AS NUMBER(19))"""),
        ("snowflake", """DATEDIFF(second, CAST('1970-01-01' AS TIMESTAMP_NTZ), CAST("A_DATETIME" AS TIMESTAMP_NTZ))"""),
        ("redshift", """DATEDIFF(second, CAST('1970-01-01' AS TIMESTAMP), CAST("A_DATETIME" AS TIMESTAMP))"""),
        ("bigquery", "UNIX_SECONDS(TIMESTAMP(CAST(`A_DATETIME` AS DATETIME), 'UTC'))"),
        ("databricks", "unix_date(CAST(CAST(`A_DATETIME` AS TIMESTAMP_NTZ) AS DATE)) * 86400L"),
    ],
)
def test_times_are_counted_in_64_bits_on_each_warehouse(scheme, expected):
    plan = Plan()
    assert expected in statements(VENDORS[scheme], plan, [sa.select(plan.read("a", "a_datetime"))], True)[0]


def arithmetic(plan):
    """Seconds beyond 32 bits, parts of dates, a change of unit, and a join by inequalities alone."""
    row = plan.read("reading", "step_id", "taken_date", "taken_datetime", "value_as_number").c
    midnight = sa.cast(days_between(date_value(datetime.date(1970, 1, 1)), row.taken_date), sa.BigInteger)
    bands = whole_number_rows(["low", "high"], [(-(2**33), 0), (1, 2**33)])
    celsius = (row.value_as_number - sa.literal(32.0, sa.Double)) * sa.literal(5 / 9, sa.Double)
    values = {
        "seconds": row.taken_datetime - midnight * whole(86400) + whole(2**53),
        "month_and_day": sa.extract("month", row.taken_date) * whole(100) + sa.extract("day", row.taken_date),
        "later": add_days(row.taken_date, row.step_id),
        "celsius": sa.cast(celsius, sa.Double),
        "tenths": sa.literal(0.1, sa.Double) + sa.literal(0.2, sa.Double),
        "high": bands.c.high,
    }
    within = sa.and_(row.taken_datetime >= bands.c.low, row.taken_datetime <= bands.c.high)
    query = sa.select(*(value.label(name) for name, value in values.items()))
    return query.join_from(row.step_id.table, bands, within).order_by(row.step_id.desc())


READINGS = {
    "step_id": [1, 2],
    "taken_date": [datetime.date(1950, 1, 31), datetime.date(2200, 12, 30)],
    "taken_datetime": [datetime.datetime(1950, 1, 31, 0, 0, 1, 900_000), datetime.datetime(2200, 12, 30, 23, 59, 59)],
    "value_as_number": [100.4, 32.0],
}
COMPUTED = {
    "seconds": [2**53 + 86399, 2**53 + 1],
    "month_and_day": [1230, 131],
    "later": [datetime.date(2201, 1, 1), datetime.date(1950, 2, 1)],
    "celsius": [0.0, (100.4 - 32) * (5 / 9)],
    "tenths": [0.1 + 0.2] * 2,
    "high": [2**33, 0],
}


@pytest.mark.parametrize("stored_as", ["timestamp", "varchar"])
def test_arithmetic_on_times_and_values_keeps_to_each_warehouses_limits(vendor, monkeypatch, stored_as):
    monkeypatch.setitem(STORED_TYPES, "time", stored_as)
    plan = Plan()
    check(vendor, plan, [arithmetic(plan)])


@pytest.mark.parametrize(
    ("scheme", "pattern", "rest"), [("mssql", "![\\!!", " ESCAPE '!'"), ("bigquery", "[\\\\!", "")]
)
def test_only_percent_and_underscore_are_special_in_a_pattern(scheme, pattern, rest):
    query = sa.select(whole(1)).where(sa.column("a").like("[\\!!", escape="!"))
    [text] = statements(VENDORS[scheme], Plan(), [query], True)
    assert text.endswith(f"LIKE {literal(pattern, VENDORS[scheme])}{rest}")


def test_an_authors_text_cannot_leave_its_quotes(vendor):
    between_quotes = literal("x'; DROP TABLE a; \\' \n\U0001f600", vendor).split("'")[1::2]
    assert " DROP TABLE a" in between_quotes
    assert all(re.fullmatch(r"[\w -]+", text, re.ASCII) for text in between_quotes)


def test_bigquery_runs_every_job_in_one_session():
    dialect_of(VENDORS["bigquery"])
    job = SimpleNamespace(result=list, session_info=SimpleNamespace(session_id="ours"))
    client = SimpleNamespace(query=lambda text, job_config: job_config.create_session and job)
    client.default_query_job_config = None
    VENDORS["bigquery"].prepare(SimpleNamespace(_client=client), 1.5)
    sent = client.default_query_job_config.to_api_repr()
    assert sent["query"]["connectionProperties"] == [{"key": "session_id", "value": "ours"}]
    assert int(sent["jobTimeoutMs"]) == 1500


def test_databricks_is_told_to_refuse_what_it_cannot_read():
    connection = MagicMock(dialect=dialect_of(VENDORS["databricks"]))
    warehouses.Warehouse(connection, VENDORS["databricks"], Access(database="databricks://"))
    assert connection.exec_driver_sql.call_args_list[0].args == ("SET ANSI_MODE = true",)


@pytest.mark.parametrize(
    ("scheme", "advice"),
    [("db2", "one of: postgresql"), ("mssql+pymssql", "mssql+pyodbc://"), ("oracle", "'fieldtest[oracle]'")],
)
def test_an_unknown_scheme_or_a_missing_driver_gives_the_next_step(monkeypatch, scheme, advice):
    monkeypatch.setitem(sys.modules, "oracledb", None)
    with pytest.raises(DatabaseError, match=re.escape(advice)) as refusal, open_database(f"{scheme}://a:{PASSWORD}@/b"):
        pass
    assert PASSWORD not in str(refusal.value)


def test_decimals_and_times_from_a_driver_become_whole_numbers_and_dates():
    assert warehouses._array([decimal.Decimal(2**62 + 1), None]).to_pylist() == [2**62 + 1, None]
    assert warehouses._array([datetime.datetime(1960, 2, 1)]).to_pylist() == [datetime.date(1960, 2, 1)]


def test_a_column_of_floats_stays_one_whatever_a_driver_gives():
    batches = [warehouses._array([2]), warehouses._array([decimal.Decimal("38.050000000000004")])]
    assert warehouses._joined(batches, "a", sa.column("a")).to_pylist() == [2.0, 38.050000000000004]
    assert warehouses._joined([], "a", sa.column("a", sa.Double)).type == pa.float64()


STAND_IN = Vendor(
    "Stand-in",
    "standin+psycopg",
    "none",
    timestamp_type="TIMESTAMP",
    seconds="CAST(FLOOR(EXTRACT(epoch FROM {})) AS BIGINT)",
    settings=("SET default_transaction_isolation = 'repeatable read'", "SET jit = off", "SET enable_nestloop = off"),
    time_limit="SET statement_timeout TO {milliseconds}",
)
# Between them, these take every vendor's path that PostgreSQL can read.
STAND_INS = (
    STAND_IN,
    replace(
        STAND_IN,
        rows="union",
        most_tables=16,
        nulls_sort_last=False,
        like_escape="backslash",
        substring="SUBSTR",
        log10=VENDORS["redshift"].log10,
        text_literal=VENDORS["redshift"].text_literal,
        text_type=VENDORS["redshift"].text_type,
        date_literal=VENDORS["mssql"].date_literal,
        make_table=VENDORS["mssql"].make_table.replace("INTO", "INTO TEMPORARY"),
    ),
)


@pytest.fixture
def stand_in(postgres, monkeypatch):
    """Opens a database of the test PostgreSQL through the generic back end."""
    sa.dialects.registry.register("standin.psycopg", "sqlalchemy.dialects.postgresql.psycopg", "dialect")

    def opened(name, role="analyst", stand_in_vendor=STAND_IN, **access):
        monkeypatch.setitem(VENDORS, "standin", stand_in_vendor)
        return open_database(Access(database=postgres.url(name, role).replace("postgresql", "standin"), **access))

    return opened


# Stages are temporary tables, CTEs, or 16 tables and then CTEs.
STAGINGS = (("analyst", STAND_INS[0]), ("reader", STAND_INS[1]), ("analyst", STAND_INS[1]))


def same_as_duckdb(postgres, stand_in, folder, work, *layout, stagings=STAGINGS):
    name = postgres.shared_copy(folder, *layout)
    with open_database(str(folder)) as database:
        expected = work(database)
    for role, stand_in_vendor in stagings:
        with stand_in(name, role, stand_in_vendor, vocabulary_schema="vocab" if layout else None) as database:
            assert database._has_temporary_tables == (role == "analyst")
            assert work(database) == expected
    return expected


def cohorts_of(definitions):
    def work(database):
        tables = run_cohorts(database, definitions, definitions.cohorts)
        return {name: (table.to_pylist(), table.schema.types[1:]) for name, table in tables.items()}

    return work


def test_reference_definitions_give_the_rows_of_duckdb(shared, postgres, stand_in, whole):
    files = [
        file for file in sorted((shared / "reference/atlas").glob("definitions/*.json")) if "quirk" not in file.name
    ]
    work = cohorts_of(imported(random.Random(2).sample(files, 150 if whole else 8)))
    found = same_as_duckdb(postgres, stand_in, shared / "reference/atlas/cdm", work)
    assert sum(len(rows) for rows, _ in found.values()) > 200


def test_random_cohorts_break_ties_as_on_duckdb(postgres, stand_in, tmp_path, whole):
    rng, importer = random.Random(1), Importer()
    count = 40 if whole else 8
    cohorts = {str(number): importer.cohort(RandomDefinition(rng, ties=False).cohort()) for number in range(count)}
    work = cohorts_of(Definitions(concept_sets=importer.concept_sets, cohorts=cohorts))
    found = same_as_duckdb(postgres, stand_in, random_database(rng, tmp_path, ties=True), work)
    assert any(rows for rows, _ in found.values())


def test_c19_gives_the_rows_of_duckdb(shared, postgres, stand_in, whole):
    def work(database):
        extract = bundled_extraction("c19").run(database)
        return extract.vocabulary, [
            [column.tolist() for column in (rows.person_id, rows.index_date, rows.outcome, *rows.predictors.values())]
            for rows in extract.rows.values()
        ]

    folder = shared / "reference/hades/site"
    stagings = STAGINGS if whole else STAGINGS[-1:]
    assert same_as_duckdb(postgres, stand_in, folder, work, *AWKWARD_LAYOUT, stagings=stagings)[1][0][0]


def test_covariates_on_derived_eras_are_those_of_feature_extraction(shared, postgres, stand_in, tmp_path, whole):
    more = shared / "reference/hades/more"
    name = postgres.shared_copy(without_eras(more, tmp_path))
    for role, stand_in_vendor in STAGINGS if whole else STAGINGS[-1:]:
        with stand_in(name, role, stand_in_vendor) as database:
            assert_covariates_of_a_run(database, more, "values", tmp_path)


def test_text_and_codes_mean_what_they_do_on_duckdb(postgres, stand_in, tmp_path):
    clinic = Clinic(tmp_path).person(2**62).add("concept", concept_id=7, vocabulary_id="ICD10CM", concept_code="I50.9")
    clinic.add("concept_relationship", concept_id_1=7, concept_id_2=1, relationship_id="Maps to")
    for day, reason in enumerate((AWKWARD, AWKWARD.upper(), AWKWARD.replace("\\", ""))):
        clinic.record("drug", 2**62, 1, day, day, stop_reason=reason)
    found = same_as_duckdb(postgres, stand_in, clinic.write(), cohorts_of(text_and_codes()))
    assert [len(rows) for rows, _ in found.values()] == [1, 2]


@pytest.fixture(scope="module")
def loaded(postgres, tmp_path_factory):
    """Gives a database that these tests share. None of them changes a table that another reads."""
    return postgres.load(busy_clinic(tmp_path_factory.mktemp("cdm"), 20).write())


@pytest.mark.parametrize("role", ["analyst", "reader"])
def test_the_self_test_passes_and_leaves_room_for_the_next_plan(stand_in, loaded, role):
    with stand_in(loaded, role) as database:
        self_test(database, with_times=True)
        assert len(read_births(database)["year_of_birth"])


def fetched(database, make_query):
    plan = Plan()
    query = make_query(plan)
    with database.running(plan):
        return next(database.fetch_tables([query])).to_pydict()


@pytest.mark.parametrize("stand_in_vendor", STAND_INS)
def test_nulls_come_last_in_a_falling_order_too(stand_in, loaded, stand_in_vendor):
    rows = sa.union_all(sa.select(whole(1).label("a")), sa.select(sa.null()), sa.select(whole(2))).subquery()
    with stand_in(loaded, stand_in_vendor=stand_in_vendor) as database:
        for key in (rows.c.a.desc(), rows.c.a.desc().nulls_last()):
            place = sa.func.row_number().over(order_by=key).label("place")
            [found] = database.fetch_tables([sa.select(rows, place).order_by("place")])
            assert found["a"].to_pylist() == [2, 1, None]


def test_times_and_floats_are_computed_and_fetched_exactly(postgres, stand_in, loaded):
    with postgres.admin(loaded) as admin:
        admin.execute(
            "CREATE TABLE cdm.reading (step_id int, taken_date date, taken_datetime timestamp, value_as_number float8)"
        )
        admin.cursor().executemany(
            "INSERT INTO cdm.reading VALUES (%s, %s, %s, %s)", zip(*READINGS.values(), strict=True)
        )
        admin.execute("GRANT SELECT ON cdm.reading TO analyst")
    with stand_in(loaded) as database:
        assert fetched(database, arithmetic) == COMPUTED


def test_single_precision_is_read_as_its_shortest_decimal_without_the_warehouses_text(postgres, stand_in, loaded):
    rng = np.random.default_rng(1)
    typed = [f"{rng.uniform(-10, 10):.{rng.integers(8)}f}e{rng.integers(-9, 5)}" for _ in range(3000)]
    values = np.array([*typed, "37.1", "100.4", "1000", "0.001", "1234567", "3e10", "0", "inf"], np.float32)
    with postgres.admin(loaded) as admin:
        admin.execute("CREATE TABLE cdm.single AS SELECT unnest(%s::real[]) AS value_as_number", [values.tolist()])
        admin.execute("GRANT SELECT ON cdm.single TO analyst")
    six_digits = replace(STAND_INS[1], settings=("SET extra_float_digits = 0",))
    with stand_in(loaded, stand_in_vendor=six_digits) as database:
        plan = Plan()
        query = sa.select(plan.read("single", "value_as_number"))
        with database.running(plan):
            database.run(stage := Stage("kept", "", lambda: query))
            database._execute("SET extra_float_digits = 1", "")  # so that no digit is lost in fetching
            found = database.fetch(sa.select(sa.table(stage.name, sa.column("value_as_number"))))
    assert found["value_as_number"].astype(np.float32).tolist() == values.tolist()
    # Two decimals can be equally short and equally near, as 65408.562 and 65408.563 are to 65408.5625.
    for number, value in zip(found["value_as_number"].tolist(), values, strict=True):
        if number != float(str(value)):
            assert decimal.Decimal(str(number)) + decimal.Decimal(str(value)) == 2 * decimal.Decimal(float(value))


def test_stored_values_are_read_as_in_the_other_stores_or_stop_the_run(postgres, stand_in, tmp_path):
    def opened(folder):
        return stand_in(postgres.load(folder, exact_types=True), cdm_schema="cdm")

    right = stored_values.write_readable(tmp_path, stored_values.PLAIN_TEXT)
    dirty = [("a_date", pa.array([text])) for text in ("01/02/1970", "1/12/1970", "Jan 2 1970")]
    dirty += [("an_id", values) for values in stored_values.UNREADABLE_IDS]
    for number, (column, values) in enumerate(dirty):
        stored_values.write(tmp_path, f"dirty{number}", {column: values})
    with opened(tmp_path) as database:
        stored_values.assert_right_values(database, right)
        for number, (column, _) in enumerate(dirty):
            expected = "not of its CDM type" if column == "a_date" else f"dirty{number}.an_id holds a value"
            assert expected in stored_values.refusal(database, f"dirty{number}", column)


def test_every_conversion_keeps_to_each_warehouses_limits(vendor, monkeypatch):
    for stored_type in ("varchar", "decimal", "double", *vendor.single_precision, "bigint"):
        for kind in STORED_TYPES:
            monkeypatch.setitem(STORED_TYPES, kind, stored_type)
        plan = Plan()
        check(vendor, plan, [sa.select(plan.read("a", *stored_values.PLAIN_TEXT))], [True])


def read_births(database):
    return fetched(database, lambda plan: sa.select(plan.read("person", "year_of_birth")))


@pytest.mark.parametrize(
    ("zone", "other"), [("America/Chicago", "UTC"), ("Asia/Tokyo", "UTC"), ("UTC", "Europe/Paris")]
)
def test_instants_that_the_session_reads_on_other_days_are_refused(
    postgres, stand_in, loaded, monkeypatch, zone, other
):
    with postgres.admin(loaded) as admin:
        admin.execute(
            "CREATE OR REPLACE VIEW cdm.hourly AS SELECT hour AS row_id, DATE '2020-01-31' AS visit_date, "
            f"timezone('{zone}', TIMESTAMP '2020-01-31' + hour * INTERVAL '1 hour') AS visit_datetime "
            "FROM generate_series(0, 23) AS hour; GRANT SELECT ON cdm.hourly TO PUBLIC"
        )
    monkeypatch.setenv("PGTZ", zone)
    with stand_in(loaded) as database:
        found = stored_values.read(database, "hourly", "visit_date", "visit_datetime")
    assert found["visit_datetime"] == [stored_values.at(hour) for hour in range(24)]
    monkeypatch.setenv("PGTZ", other)
    with stand_in(loaded) as database, pytest.raises(DatabaseError, match=r"hourly\.visit_datetime holds instants"):
        stored_values.read(database, "hourly", "visit_date", "visit_datetime")


def test_no_value_or_password_is_shown(postgres, stand_in, tmp_path, monkeypatch):
    loaded = postgres.load(busy_clinic(tmp_path, 1).write())
    with postgres.admin(loaded) as admin:
        admin.execute("ALTER TABLE cdm.person ALTER year_of_birth TYPE text USING 'SECRET'")
    for password, cause in ((f"wrong-{PASSWORD}", "cannot be reached"), (PASSWORD, "not of its CDM type")):
        monkeypatch.setenv(PASSWORD_VARIABLE, password)
        with pytest.raises(DatabaseError, match=cause) as refusal, stand_in(loaded, "guarded") as database:
            read_births(database)
        assert not re.search(f"SECRET|{PASSWORD}", str(refusal.value))
        assert refusal.value.__suppress_context__


def test_a_site_can_limit_the_time_of_a_statement(stand_in, loaded):
    with stand_in(loaded, statement_seconds=0.5) as database, pytest.raises(DatabaseError, match="limit of 0.5 sec"):  # noqa: RUF043
        database.fetch(sa.select(sa.func.pg_sleep(30)))


def test_a_lost_connection_is_not_made_anew(postgres, stand_in, loaded):
    with stand_in(loaded) as database, postgres.admin() as admin:
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [loaded])
        for _ in range(2):
            with pytest.raises(DatabaseError, match="was lost"):
                read_births(database)
