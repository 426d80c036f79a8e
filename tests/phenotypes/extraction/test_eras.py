"""A site without era tables gets eras that are derived from its records. Dates are days from 2020-01-01."""

import pandas as pd
import pytest
import sqlalchemy as sa

from fieldtest_core.errors import LackingDataError
from phenotypes.databases.opening import open_database
from phenotypes.language.local_data import LocalData
from phenotypes.sql.plan import Plan, plan_for_site
from tests.support.clinic import STUDY, Clinic, busy_clinic, day_of, plain
from tests.support.hades import without_eras
from tests.support.parties import contents

TABLET, COMBINATION, INGREDIENT, OTHER_INGREDIENT = 10, 11, 20, 21
COLUMNS = {
    "condition_era": "condition_concept_id condition_era_start_date condition_era_end_date condition_occurrence_count",
    "drug_era": "drug_concept_id drug_era_start_date drug_era_end_date drug_exposure_count",
}


def eras_in(database, table, *further, plan=None):
    plan = plan or Plan()
    eras = plan.read(table, "person_id", *COLUMNS[table].split(), *further)
    with database.running(plan):
        for stage in plan.stages:
            database.run(stage)
        found = database.fetch(sa.select(eras))
    columns = (day_of(values) if name.endswith("_date") else values.tolist() for name, values in found.items())
    return sorted(zip(*columns, strict=True)), plan


def derived(clinic, table, *further, plan=None):
    with open_database(str(clinic.write())) as database:
        return eras_in(database, table, *further, plan=plan)[0]


def test_conditions_at_most_30_days_apart_form_one_era(tmp_path):
    clinic = Clinic(tmp_path)
    for concept, start, end in ((1, 0, 50), (1, 5, 6), (1, 80, None), (1, 112, 100), (2, 40, 41), (0, 0, 0)):
        clinic.record("condition", 1, concept, start, end)
    clinic.record("condition", 2, 1, 90, 90)
    assert derived(clinic, "condition_era") == [
        (1, 1, 0, 81, 3),
        (1, 1, 112, 112, 1),
        (1, 2, 40, 41, 1),
        (2, 1, 90, 90, 1),
    ]


def test_drugs_count_under_each_ingredient_and_gaps_are_the_days_without_any(tmp_path):
    clinic = Clinic(tmp_path)
    for concept in (INGREDIENT, OTHER_INGREDIENT):
        clinic.add("concept", concept_id=concept, vocabulary_id="RxNorm", concept_class_id="Ingredient")
    for above, below in ((INGREDIENT, TABLET), (INGREDIENT, COMBINATION), (OTHER_INGREDIENT, COMBINATION), (9, TABLET)):
        clinic.add("concept_ancestor", ancestor_concept_id=above, descendant_concept_id=below)
    clinic.record("drug", 1, TABLET, 0, 20).record("drug", 1, COMBINATION, 10, days_supply=20)
    clinic.record("drug", 1, INGREDIENT, 45).record("drug", 1, TABLET, 60, days_supply=-5)
    assert derived(clinic, "drug_era", "gap_days") == [
        (1, INGREDIENT, 0, 46, 3, 15),
        (1, OTHER_INGREDIENT, 10, 30, 1, 0),
    ]


def test_stored_eras_are_used_unless_they_are_empty_or_disowned(tmp_path):
    clinic = (
        Clinic(tmp_path)
        .record("condition", 1, 1, 0, 3)
        .record("condition_era", 1, 1, 7, 8, condition_occurrence_count=5)
    )
    assert derived(clinic, "condition_era") == [(1, 1, 7, 8, 5)]
    disowned = plan_for_site(LocalData(holds_no=["condition_era"]))
    assert derived(clinic, "condition_era", plan=disowned) == [(1, 1, 0, 3, 1)]
    file = tmp_path / "condition_era.parquet"
    pd.read_parquet(file).head(0).to_parquet(file)
    with open_database(str(tmp_path)) as database:
        assert eras_in(database, "condition_era")[0] == [(1, 1, 0, 3, 1)]


def test_without_the_records_either_the_eras_are_lacking_until_the_site_declares_that(tmp_path):
    clinic = Clinic(tmp_path).person(1)
    with pytest.raises(LackingDataError, match="the table drug_era"):
        derived(clinic, "drug_era")
    for declared in ("drug_era", "drug_exposure"):
        plan = plan_for_site(LocalData(holds_no=[declared]))
        assert derived(clinic, "drug_era", plan=plan) == []
        assert (plan.replaced_tables, plan.derived_tables) == ({"drug_era"}, set())


def test_derived_eras_are_the_reference_sites_own(shared, tmp_path, postgres):
    site = shared / "reference/hades/more/site"
    without = without_eras(site.parent, tmp_path)
    with open_database(str(site)) as database:
        stored = {table: eras_in(database, table)[0] for table in COLUMNS}
    for place in (without, postgres.url(postgres.load(without))):
        with open_database(str(place)) as database:
            for table, expected in stored.items():
                found, plan = eras_in(database, table)
                assert (found == expected, plan.derived_tables) == (True, {table})


def test_the_check_the_result_and_the_report_say_that_eras_were_derived(coordinator, tmp_path, whole):
    package = coordinator.build(STUDY.replace("history: {condition: history", "history: {condition_era: history"))
    site = coordinator.site("Bare", busy_clinic(tmp_path / "cdm", persons=400).write())
    assert "This site has no condition_era" in site("check", package).ok().out
    result = site.result_of(package)
    assert contents(result)["derived_tables"] == ["condition_era"]
    assert "has no condition_era data, so eras were derived" in (site.out / "review.html").read_text()
    if whole:
        assert "eras were derived" in (coordinator.report(package, result) / "index.html").read_text()


def test_a_row_with_several_eras_in_its_window_has_the_predictor_once(tmp_path):
    clinic = busy_clinic(tmp_path, 3)
    for person, start in ((1, -300), (1, -200), (1, -100), (3, -100), (2, -500)):
        clinic.record("condition_era", person, 3, start, start + 5)
    study = plain(STUDY)
    study["predictors"]["history"] = {"condition_era": "history", "days": [-365, -1]}
    rows, values = clinic.rows(study).predictors.stored_sparse("history")
    assert (rows.tolist(), values.tolist()) == ([0, 2], [1, 1])
