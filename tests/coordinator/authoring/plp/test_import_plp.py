import json
import math
import shutil

import pytest

from coordinator.authoring.plp.importing import import_plp
from tests.support.clinic import Clinic, rows_in
from tests.support.hades import assert_same_rows

MODELS = [
    "hospital_full",
    "hospital_parsimonious",
    "death_parsimonious",
    "hospital_parsimonious_rescaled",
    "influenza_full",
    "influenza_full_recalibrated",
    "cover_points",
    "cover_points_recalibrated",
]


@pytest.fixture
def inputs(shared):
    return shared / "reference/hades/inputs/plp"


def imported(coordinator, inputs, model, outcome=14, cohorts=True):
    files = "--target", inputs / "cohorts/31.json", "--outcome", inputs / f"cohorts/{outcome}.json"
    out = coordinator.folder / "study"
    return coordinator("import-plp", model, *files, *("--cohorts", inputs / "cohorts") * cohorts, "--out", out), out


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.sampled(3)
def test_a_saved_model_gives_the_rows_and_risks_of_hades(coordinator, inputs, model):
    ran, study = imported(coordinator, inputs, inputs / "models" / model, 11 if model.startswith("death") else 14)
    ran.ok()
    site = coordinator.site("Reference", inputs.parents[1] / "site")
    site.execute(coordinator.build(study), "--keep-rows", site.rows).ok()
    assert_same_rows(site.rows / f"main.{model}.parquet", inputs.parents[1] / "expected/plp" / model, 1e-9)


def test_groups_are_the_same_on_postgresql(inputs, postgres):
    cohorts, site = inputs / "cohorts", inputs.parents[1] / "site"
    study = import_plp(inputs / "models/influenza_full", cohorts / "31.json", cohorts / "14.json").study.to_written()
    ours, theirs = (rows_in(database, study).predictors for database in (site, postgres.url(postgres.load(site))))
    assert all((ours[name] == theirs[name]).all() for name in ours)


def edited(inputs, tmp_path, file, change, model="cover_points"):
    folder = tmp_path / "model"
    if not folder.exists():
        shutil.copytree(inputs / "models" / model, folder, copy_function=shutil.copyfile)
    data = json.loads((folder / file).read_text())
    change(data)
    (folder / file).write_text(json.dumps(data))
    return folder


def with_covariates(inputs, tmp_path, ids):
    edited(inputs, tmp_path, "preprocessing.json", lambda data: data.clear())
    weights = {"covariateId": ids, "coefficient": [1] * len(ids)}
    return edited(inputs, tmp_path, "model.json", lambda data: data.update(coefficients=weights))


def test_a_covariate_that_we_cannot_compute_is_refused_by_name(coordinator, inputs, tmp_path):
    folder = with_covariates(inputs, tmp_path, [8507001, 1901, 320128102])
    with (folder / "covariateImportance.csv").open("w") as stream:
        stream.write('"covariateId","covariateName"\n1901,"Charlson index"\n')
    ran, study = imported(coordinator, inputs, folder)
    assert ran.status == 3
    assert "1901 (Charlson index)\n  320128102" in ran.err
    assert not study.exists()


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("attributes.json", {"predictionFunction": "predictKnn"}, "predicts with 'predictKnn', which is R code"),
        ("model.json", {"mapping": "function(x) system('ls')"}, "model.json (mapping): unknown value"),
        ("model.json", {"coefficients": {"covariateId": [1, 2], "coefficient": 1}}, "of equal length"),
        ("preprocessing.json", {"featureEngineering": {"funct": "ageSpline"}}, "(ageSpline) is R code"),
        ("modelDesign.json", {"populationSettings": {"binary": False}}, "populationSettings.binary"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(coordinator, inputs, tmp_path, file, change, cause):
    ran, _ = imported(coordinator, inputs, edited(inputs, tmp_path, file, lambda data: data.update(change)))
    assert (ran.status, cause in ran.err) == (3, True), ran.err


def test_the_cohorts_that_are_lacking_are_named(coordinator, inputs):
    ran, _ = imported(coordinator, inputs, inputs / "models/cover_points", cohorts=False)
    assert "give --cohorts a folder with 15.json, 16.json" in ran.err


def test_the_covariates_that_no_reference_model_uses(inputs, tmp_path):
    """One patient with an index date of 10 February 2020, against FeatureExtraction's table of analyses."""
    flags = "DemographicsAge DemographicsIndexYear DemographicsIndexMonth DemographicsIndexYearMonth DemographicsRace"
    flags += " ConditionOccurrenceShortTerm ConditionOccurrenceAnyTimePrior DrugEraStartLongTerm DrugEraOverlapping"
    flags += " VisitConceptCountLongTerm"

    def switch_on(design):
        design["covariateSettings"][0].update(dict.fromkeys(flags.split(), True))
        design["covariateSettings"][1].update(lnAgeInteraction=True)

    expected = {1002: 50, 2020006: 1, 2019006: 0, 2007: 1, 3007: 0, 202002011: 1, 8527004: 1, 7104: 0, 7101: 1}
    expected |= {8406: 0, 8405: 1, 9923: 2, 1501699: math.log(50)}
    edited(inputs, tmp_path, "modelDesign.json", switch_on)
    cohorts = inputs / "cohorts"
    study = import_plp(
        with_covariates(inputs, tmp_path, list(expected)), cohorts / "31.json", cohorts / "14.json", cohorts
    ).study
    assert study.predictors["covariate_8405"].overlap_reason
    clinic = Clinic(tmp_path / "cdm").person(1, race_concept_id=8527).record("procedure", 1, 5, 40)
    clinic.record("condition", 1, 7, 9, 45).record("drug_era", 1, 8, -400, 40).record("visit", 1, 9, -330, -325)
    clinic.record("visit", 1, 9, 40, 40).record("visit", 1, 9, 41, 41).record("death", 2, 0, 0)
    entries = {"target": "procedure", "outcome": "death", "cohort 15": "condition"}
    written = study.to_written() | {"cohorts": {name: {"entry": {kind: "any"}} for name, kind in entries.items()}}
    values, [model] = clinic.rows(written).predictors, study.models.values()
    alone = (model.model_copy(update={"intercept": 0.0, "terms": {term: 1.0}}) for term in model.terms)
    assert [own.linear_predictor(values, 1)[0] for own in alone] == pytest.approx(list(expected.values()))


@pytest.mark.parametrize("interaction", ["ageInteraction", "lnAgeInteraction"])
def test_a_count_with_age_is_refused_since_versions_differ(coordinator, inputs, tmp_path, interaction):
    def switch_on(design):
        design["covariateSettings"][1].update({"count": True, interaction: True})

    ran, _ = imported(coordinator, inputs, edited(inputs, tmp_path, "modelDesign.json", switch_on))
    assert (ran.status, "both a count and an interaction with age" in ran.err) == (3, True), ran.err
