import json
import random
import stat

import duckdb
import pandas as pd

from phenotypes.atlas.importer import Importer
from phenotypes.databases.base import Access
from site_runner.local.cohorts import write_cohorts
from study_packages.source.atlas_files import read_atlas_cohort
from study_packages.source.folders import read_definitions
from tests.support.clinic import Clinic
from tests.support.parties import run

COLUMNS = ["definition", "subject_id", "cohort_start_date", "cohort_end_date"]
REFUSED = {
    "edge_quirk_cs_without_set": "UnitCS",
    "edge_quirk_drug_end_date": "OccurrenceEndDate",
    "edge_quirk_drug_era_gap_days": "GapDays",
    "edge_quirk_ignored_attributes": "SpecimenSourceConcept",
    "edge_quirk_race_ethnicity_cs": "RaceCS",
    "edge_quirk_visit_detail_age": "Age",
}


def test_the_reference_definitions_give_the_rows_of_circe(shared, tmp_path, whole):
    atlas, out = shared / "reference/atlas", tmp_path / "cohorts.parquet"
    files = sorted(atlas.glob("definitions/*.json"))
    assert len(files) == 942
    left_out = set()
    if not whole:
        library = [file.stem for file in files if file.name.startswith("pl_")]
        left_out = set(library) - set(random.Random(1).sample(library, 200))
    files = [file for file in files if file.stem not in left_out]
    ran = run("site-runner", "cohort", *files, "--database", atlas / "cdm", "--out", out)
    assert ran.status == 3
    assert "6 of the definitions failed" in ran.err
    for name, field in REFUSED.items():
        assert any(
            line.startswith(name) and f".{field}): refused, because Circe" in line for line in ran.err.splitlines()
        )

    def rows(file):
        return duckdb.sql(
            f"SELECT {', '.join(COLUMNS)} FROM '{file}' "
            f"ANTI JOIN '{atlas / 'tie_subjects.csv'}' USING (definition, subject_id) "
            f"WHERE definition NOT IN {(*REFUSED, *left_out)} ORDER BY ALL"
        ).fetchall()

    expected = rows(atlas / "expected.parquet")
    assert expected
    assert rows(out) == expected


def test_the_36_cohorts_of_hades(shared, tmp_path):
    hades, out = shared / "reference/hades", tmp_path / "cohorts.parquet"
    run(
        "site-runner", "cohort", *hades.glob("inputs/*/cohorts/*.json"), "--database", hades / "site", "--out", out
    ).ok()
    expected = pd.read_csv(hades / "expected/cohorts.csv", dtype=str).values.tolist()
    assert sorted(pd.read_parquet(out).astype(str).values.tolist()) == sorted(expected)


def test_a_definition_survives_our_yaml_unchanged(shared, tmp_path, whole):
    folder = shared / "reference/atlas/definitions"
    library = sorted(folder.glob("pl_*.json"))
    files = [file for file in sorted(folder.glob("edge_*.json")) if file.stem not in REFUSED]
    files += library if whole else random.Random(1).sample(library, 200)
    run("coordinator", "import-atlas", *files, "--out", tmp_path / "all.yaml").ok()
    importer, read_back = Importer(), read_definitions(tmp_path / "all.yaml")
    assert read_back.cohorts == {file.stem: read_atlas_cohort(file, importer) for file in files}
    assert read_back.concept_sets == importer.concept_sets


def test_one_that_fails_is_named_and_the_rest_are_written(tmp_path):
    cdm = Clinic(tmp_path / "cdm").person(1).record("drug", 1, 1, 0, 5).write()

    def atlas(domain):
        return json.dumps({"PrimaryCriteria": {"CriteriaList": [{domain: {}}]}})

    files = {
        "drugs.json": atlas("DrugExposure"),
        "no_table.json": atlas("Specimen"),
        "broken.json": "{",
        "one.yaml": "cohorts: {any_name: {entry: {drug: any}}}",
        "two.yaml": "cohorts: {a: {entry: {drug: any}, exit: 2}, b: {entry: {drug: any, age: 3}}}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    out = tmp_path / "out.parquet"
    ran = run(
        "site-runner", "cohort", *(tmp_path / name for name in (*files, "absent.json")), "--database", cdm, "--out", out
    )
    assert ran.status == 3
    assert all(part in ran.err for part in ("no_table: ", "table specimen", "broken: ", "absent: ", "The other 4"))
    written = pd.read_parquet(out)
    assert list(written) == COLUMNS
    ends = dict(zip(written.definition, written.cohort_end_date.astype(str), strict=True))
    assert ends == {"drugs": "2022-09-27", "one": "2020-01-06", "two.a": "2020-01-03"}
    assert ("two.b: 0 rows" in ran.out, stat.S_IMODE(out.stat().st_mode)) == (True, 0o600)


def test_an_empty_table_is_refused_unless_the_site_holds_no_such_data(tmp_path):
    cdm = Clinic(tmp_path / "cdm").person(1).record("drug", 1, 1, 0, 0).record("condition", 1, 1, 5, 5).write()
    (file := tmp_path / "it.yaml").write_text("cohorts: {it: {entry: [{drug: any}, {condition: any}]}}")
    pd.read_parquet(conditions := cdm / "condition_occurrence.parquet").head(0).to_parquet(conditions)
    access, out = Access(database=str(cdm)), tmp_path / "out.parquet"
    failure = write_cohorts([file], access, out).failures["it"]
    assert ("are empty" in failure, "--holds-no condition_occurrence" in failure, out.exists()) == (True, True, False)
    assert write_cohorts([file], access, out, holds_no=["CONDITION_OCCURRENCE"]).row_counts == {"it": 1}


def test_our_yaml_has_the_plain_meaning_of_what_circe_gets_wrong(tmp_path):
    clinic = Clinic(tmp_path).person(1, born=2000, race_concept_id=2)
    clinic.record("drug", 1, 1, 0, 40).record("drug", 1, 1, 35, 35).record("drug_era", 1, 1, 0, 9, gap_days=3)
    clinic.record("visit_detail", 1, 1, -1, 1).record("specimen", 1, 1, 0)
    assert clinic.cohort("entry: {drug: a, end_date: {above: 2020-02-05}}") == [(1, 0, 40)]
    assert clinic.cohort("entry: {drug_era: a, gap_days: {max: 5}, length: {min: 6}}") == [(1, 0, 9)]
    assert clinic.cohort("{entry: {visit_detail: a, age: 19}, rules: [race: b]}") == [(1, -1, 1)]
    assert clinic.cohort("entry: {specimen: a, shift: {start: 5, end: end+9}}") == [(1, 5, 10)]


def test_the_options_for_a_time_zone_and_absent_data_are_taken_and_checked(tmp_path, coordinator):
    cdm = Clinic(tmp_path / "cdm").person(1).record("drug", 1, 1, 0, 0).write()
    (file := tmp_path / "it.yaml").write_text("cohorts: {it: {entry: [{drug: any}, {condition: any}]}}")
    command = "site-runner", "cohort", file, "--database", cdm, "--out", tmp_path / "out.parquet"
    assert "it: 1 rows" in run(*command, "--holds-no", "condition_occurrence", "--time-zone", "Asia/Tokyo").ok().out
    refused = run(*command, "--time-zone", "Tokyo")
    assert (refused.status, "such as Europe/Berlin" in refused.err) == (3, True)
    site = coordinator.site("North", cdm, "--time-zone", "Asia/Tokyo")
    assert json.loads((site.home / "settings.json").read_text())["time_zone"] == "Asia/Tokyo"
