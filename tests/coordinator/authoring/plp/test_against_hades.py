"""Every learner of PatientLevelPrediction and every covariate of FeatureExtraction, against HADES's own answers."""

import numpy as np
import pandas as pd
import pytest

from coordinator.authoring.plp.importing import import_plp
from phenotypes.databases.opening import open_database
from study_packages.study.queries import extraction_of
from tests.support.hades import assert_covariates_of_a_run, assert_same_rows, without_eras

QUICK_MODELS = ["cox", "lightgbm", "decision_tree", "adaboost"]
OTHER_MODELS = ["lasso", "lasso_values", "lasso_plain", "xgboost", "xgboost_values", "random_forest", "mlp"]


@pytest.fixture
def more(shared):
    return shared / "reference/hades/more"


def rows_at(site, study):
    with open_database(str(site)) as database:
        [rows] = extraction_of(study).run(database).rows.values()
    return rows


def test_each_learner_gives_the_rows_and_risks_of_hades(more, whole):
    for name in QUICK_MODELS + OTHER_MODELS * whole:
        study = import_plp(more / "inputs/models" / name, cohorts=more / "inputs/cohorts").study
        rows = rows_at(more / "site", study)
        expected = pd.read_csv(more / "expected" / name / "prediction.csv").sort_values(["person_id", "index_date"])
        assert rows.person_id.tolist() == expected.person_id.tolist(), name
        assert rows.index_date.astype(str).tolist() == expected.index_date.tolist(), name
        assert rows.outcome.tolist() == (expected.outcome > 0).tolist(), name
        risks = study.models[name].risk(rows.predictors, len(expected))
        within = 1e-6 if name.startswith("xgboost") else 1e-12
        np.testing.assert_allclose(risks, expected.risk, atol=within, rtol=0, err_msg=name)


def test_a_model_with_values_goes_through_the_commands(coordinator, more):
    study = coordinator.folder / "study"
    model = more / "inputs/models/xgboost_values"
    coordinator("import-plp", model, "--cohorts", more / "inputs/cohorts", "--out", study).ok()
    site = coordinator.site("Reference", more / "site")
    site.execute(coordinator.build(study), "--keep-rows", site.rows).ok()
    assert_same_rows(site.rows / "main.xgboost_values.parquet", more / "expected/xgboost_values", 1e-6)


def test_a_cox_model_allows_for_censoring_and_says_that_its_risks_are_off(more):
    cox, lasso = (
        import_plp(more / "inputs/models" / name, cohorts=more / "inputs/cohorts") for name in ("cox", "lasso_plain")
    )
    assert [item.study.analyses["main"].censoring for item in (cox, lasso)] == ["weights", "ignore"]
    assert "known to be off" in cox.notes[0]
    assert cox.notes[0] in cox.study.models["cox"].description
    assert not any("known to be off" in note for note in lasso.notes)


@pytest.mark.parametrize("run", ["all", "filtered", "excluded", "values", "cohorts"])
@pytest.mark.sampled(3)
def test_covariates_are_those_of_feature_extraction(more, run, tmp_path, whole):
    with open_database(str(more / "site")) as database:
        assert_covariates_of_a_run(database, more, run, tmp_path, None if whole else 1)


def test_covariates_are_the_same_on_postgresql_without_era_tables(more, tmp_path, postgres, whole):
    with open_database(postgres.url(postgres.load(without_eras(more, tmp_path)))) as database:
        assert_covariates_of_a_run(database, more, "all" if whole else "values", tmp_path)
