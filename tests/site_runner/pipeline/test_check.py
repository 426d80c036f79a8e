import json
from unittest import mock

import pytest

from phenotypes.checks.self_test import self_test
from phenotypes.databases.duckdb.database import DuckDb
from phenotypes.databases.duckdb.dialect import statement
from phenotypes.databases.opening import open_database
from tests.support.browser import opened
from tests.support.clinic import STUDY, busy_clinic
from tests.support.parties import contents

LAB_STUDY = STUDY.replace("  history: {include: [3]}", "  history: {include: [3]}\n  lab: {include: [4]}").replace(
    "predictors:", "predictors:\n  lab: {measurement: lab, days: [-30, -1], unit: [5]}"
)


@pytest.fixture
def clinic(tmp_path):
    return busy_clinic(tmp_path / "cdm", persons=600)


def words(ran):
    return " ".join(ran.ok().out.split())


def dirtied(clinic):
    clinic.add("person", person_id=1, year_of_birth=2001).person(9001, born=None)
    clinic.record("observation_period", 2, None, 0, 50).record("observation_period", 3, None, -5, 5)
    clinic.record("observation_period", 4, None, 9, 8)
    for _ in range(3):
        clinic.record("condition", 5, 3, 2000)
    for unit in (5, 5, 6, None):
        clinic.record("measurement", 1, 4, 0, unit_concept_id=unit)
    return clinic


def test_check_counts_what_is_dirty_and_writes_nothing(coordinator, clinic):
    site, package = coordinator.site("North", dirtied(clinic).write()), coordinator.build(LAB_STUDY)
    said = words(site("check", package))
    assert not list(site.home.glob("*/*/*")) + list(site.home.glob("exports/*"))
    told = site.execute(package).ok().err
    for count in ("repeat a person: 1.", "end before they start: 1.", "same person: 2.", "year of birth: 1."):
        assert count in said
        assert count in told
    assert "condition_occurrence: 3 with the study's concepts lie outside observation" in said
    assert "drug_exposure: 1 (0.2%) have concept 0" in said
    assert "lab: 2 in unit 5, 1 without a unit, 1 in unit 6. Check that the study converts" in said
    assert "Persons are observed from 2017-04-06 to 2022-09-27" in said
    assert f"main: 600 rows of 600 entries, {site.exact()['main']['events']} with the outcome." in said


def test_check_names_sets_that_match_nothing_and_a_population_that_is_too_small(coordinator, tmp_path):
    site = coordinator.site("North", busy_clinic(tmp_path / "cdm", persons=30).write())
    said = words(site("check", coordinator.build(STUDY.replace("[3]", "[33]"))))
    assert "These match no record: history." in said
    assert "these predictors are 0 for everyone: history." in said
    assert "No metric can be released without 11 persons" in said


def test_check_counts_records_that_end_before_they_start(coordinator, clinic):
    site = coordinator.site("North", clinic.record("drug", 1, 1, 50, 40).write())
    assert "drug_exposure: 1 with the study's concepts end before" in words(site("check", coordinator.build(STUDY)))


@pytest.mark.parametrize("role", ["analyst", "reader"])
def test_check_says_the_same_on_postgresql(coordinator, clinic, postgres, role):
    folder, package = dirtied(clinic).write(), coordinator.build(LAB_STUDY)
    options = "--map", "unit:6=5"
    sites = (
        coordinator.site("A", folder, *options),
        coordinator.site("B", postgres.url(postgres.load(folder), role), *options),
    )
    from_files, from_server = (words(site("check", package)).partition("Tables")[2] for site in sites)
    assert from_files == from_server
    assert "lab: 3 in unit 5" in from_server


@pytest.mark.parametrize(("right", "wrong"), [(" + 5)", " + 4)"), (" / ", " * "), ("AS BIGINT", "AS DOUBLE")])
@pytest.mark.parametrize("command", ["check", "execute"])
def test_an_engine_that_computes_differently_gives_no_result(coordinator, clinic, command, right, wrong):
    site, package = coordinator.site("North", clinic.write()), coordinator.build(STUDY)

    def miscompiled(query):
        text, parameters = statement(query)
        return text.replace(right, wrong), parameters

    with (
        mock.patch("phenotypes.databases.duckdb.database.statement", miscompiled),
        mock.patch("site_runner.pipeline.site_database.self_test", self_test),  # even if another test has passed it
    ):
        ran = site.execute(package) if command == "execute" else site("check", package)
    assert ran.status == 5
    assert "computes differently" in ran.err
    assert not list(site.out.glob("*"))


def test_the_self_test_needs_no_table(tmp_path):
    with open_database(str(tmp_path)) as database, mock.patch.object(DuckDb, "_columns_of") as looked_up:
        self_test(database)
    looked_up.assert_not_called()


def test_a_site_can_declare_that_it_has_no_such_data_and_the_report_says_so(coordinator, clinic):
    site, package = coordinator.site("Claims", clinic.write()), coordinator.build(LAB_STUDY)
    for refused in (site("check", package), site.execute(package)):
        assert refused.status == 5
        assert '"holds_no": ["measurement"]' in refused.err
    settings = site.home / "settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"holds_no": ["measurement", "specimen"]}))
    assert "This site declares no measurement." in words(site("check", package))
    result = site.result_of(package)
    assert contents(result)["absent_tables"] == ["measurement"]
    assert "holds no measurement data" in (site.out / "review.html").read_text()
    report = coordinator.report(package, result)
    with opened(report / "index.html") as page:
        assert "Claims holds no measurement data" in page.inner_text("section.result")
    assert "holds no measurement" in (report / "tables/sites.csv").read_text()


def test_an_empty_hierarchy_stops_a_study_that_needs_descendants(coordinator, clinic):
    clinic.tables["concept_ancestor"].clear()
    ran = coordinator.site("North", clinic.write()).execute(coordinator.build(STUDY))
    assert ran.status == 5
    assert "concept_ancestor" in ran.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--holds-no", "person"], "unknown table 'person'"),
        (["--holds-no", "measurements"], "did you mean 'measurement'"),
        (["--map", "8870=9201"], "KIND:LOCAL=STUDY"),
        (["--map", "drug:1=2"], "the choices are: measurement, unit, visit, ward"),
        (["--map", "visit:0=2"], "concept 0"),
        (["--map", "visit:1=2", "--map", "visit:1=3"], "two concepts"),
    ],
)
def test_a_wrong_declaration_is_refused(coordinator, clinic, options, cause):
    with pytest.raises(AssertionError, match=cause):
        coordinator.site("North", clinic.write(), *options)


def test_mapped_visits_give_what_a_study_naming_the_local_concepts_gives(shared, coordinator):
    study = """
name: stays
version: 1.0.0
concept_sets:
  stay: {include: [9201], descendants: false}
  other: {include: [9202], descendants: false}
cohorts:
  stay: {entry: {visit: stay}}
predictors:
  earlier: {visit: other, days: [-365, -1]}
models:
  made_up: {link: logit, intercept: -2, terms: {earlier: 0.5}}
analyses:
  main: {target: stay, outcome: stay, index: end, days: [1, 30], models: [made_up]}
"""
    mimic, local = shared / "data/mimic_iv_demo", (262, 8870, 8883, 581385)
    plain = coordinator.site("Plain", mimic)
    mapped = coordinator.site("Mapped", mimic, *(f"--map=visit:{concept}=9201" for concept in local), "--map=ward:1=2")
    plain.execute(coordinator.build(study)).ok()
    assert plain.exact()["main"]["n"] == 13
    plain.execute(coordinator.build(study.replace("[9201]", str([9201, *local])))).ok()
    result = contents(mapped.result_of(coordinator.build(study)))
    assert mapped.exact() == plain.exact()
    assert mapped.exact()["main"]["n"] == 270
    assert "WHEN 8870 THEN 9201" in mapped("inspect", coordinator.build(study), "--sql").ok().out
    assert (result["mapped_kinds"], result["mapped_sets"]) == (["visit"], ["stay"])


def test_a_map_may_be_a_table(coordinator, clinic, tmp_path):
    (tmp_path / "map.csv").write_text("Our map\n\nKind;Local;Study;Note\nVisit;8870;9201;ER\nunit;6;5;\n")
    site = coordinator.site("North", clinic.write(), "--map", tmp_path / "map.csv", "--map", "visit:1=2")
    expected = {"visit": {"8870": 9201, "1": 2}, "unit": {"6": 5}}
    assert json.loads((site.home / "settings.json").read_text())["concept_map"] == expected


@pytest.mark.parametrize("on_server", [False, True])
def test_check_reads_a_sample_of_a_large_site(coordinator, clinic, postgres, monkeypatch, on_server):
    monkeypatch.setattr("site_runner.pipeline.checking.SAMPLE_SIZE", 200)
    database = postgres.url(postgres.load(clinic.write()), "reader") if on_server else clinic.write()
    site, package = coordinator.site("North", database), coordinator.build(STUDY)
    said = words(site("check", package))
    assert "a sample, 200 of 600 persons" in said
    assert "main: 200 rows of 200 entries" in said
    assert "about 600 rows" in said
    assert "main: 600 rows of 600 entries" in words(site("check", package, "--all"))
