"""A frozen model reads its columns and classes as the fitted one does."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from models.freezing import FreezingError, freeze
from models.frozen.links import expit
from models.frozen.vectors import failed_example

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RNG.integers(20, 95, 600),
        "lactate": RNG.lognormal(0, 0.5, 600).round(2),
        "male": RNG.random(600) < 0.5,
        "dose": RNG.choice([0.1, 0.2, 0.7], 600),
    }
)
DIED = RNG.random(600) < expit((-5 + 0.04 * TABLE.age + 0.8 * TABLE.lactate + TABLE.male + TABLE.dose).to_numpy())


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def at_a_site(model):
    """A site holds each value as float64, whatever type the model was fitted on."""
    assert failed_example(model) is None
    return model.risk({name: TABLE[name].to_numpy(float) for name in TABLE}, len(TABLE))


def boosted():
    return xgboost.XGBClassifier(n_estimators=10, n_jobs=1)


def light():
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)


def logistic():
    return LogisticRegression(max_iter=500)


ON_FLOAT32 = {
    "XGBoost": (preprocessing.StandardScaler(), boosted()),
    "forest": (
        SimpleImputer(),
        preprocessing.MinMaxScaler(),
        ensemble.RandomForestClassifier(3, max_depth=6, random_state=0),
    ),
    "LightGBM": (preprocessing.RobustScaler(), light()),
    "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=10, max_bins=60),),
    "logistic": (preprocessing.StandardScaler(), logistic()),
    "unscaled logistic": (logistic(),),
    "categories": (
        make_column_transformer((preprocessing.OneHotEncoder(), ["dose"]), remainder="passthrough"),
        logistic(),
    ),
}


@pytest.mark.parametrize("types", ["float32", {"lactate": "float32"}], ids=["all", "one"])
@pytest.mark.parametrize("name", ON_FLOAT32)
def test_a_model_of_float32_columns_gives_a_site_the_librarys_risks(name, types):
    sample = TABLE.astype(types)
    fitted = make_pipeline(*ON_FLOAT32[name]).fit(sample, DIED)
    assert at_a_site(freeze(fitted, sample)) == pytest.approx(fitted.predict_proba(sample)[:, 1], abs=1e-6)


@pytest.mark.parametrize("make", [boosted, light])
def test_trees_of_float16_columns_give_a_site_the_librarys_risks(make):
    sample = TABLE.astype("float16")
    fitted = make().fit(sample, DIED)
    assert at_a_site(freeze(fitted, sample)) == pytest.approx(fitted.predict_proba(sample)[:, 1], abs=1e-6)


def test_float32_arithmetic_that_cannot_be_followed_is_refused():
    sample = TABLE.astype("float32")
    steps = preprocessing.StandardScaler(), preprocessing.PolynomialFeatures(2), boosted()
    with pytest.raises(FreezingError, match="fit it again on float64"):
        freeze(make_pipeline(*steps).fit(sample, DIED), sample)


def test_nullable_types_are_numbers_with_gaps():
    sample = TABLE.convert_dtypes()
    sample.loc[:50, "age"] = pd.NA
    fitted = boosted().fit(sample, DIED)
    assert at_a_site(freeze(fitted, sample))[51:] == pytest.approx(fitted.predict_proba(sample)[51:, 1], abs=1e-6)


def test_categories_that_the_library_reads_by_their_codes_are_refused():
    sample = TABLE.astype({"dose": pd.CategoricalDtype([0.1, 0.2, 0.7], ordered=True)})
    with pytest.raises(FreezingError, match="by pandas' codes"):
        freeze(light().fit(sample, DIED), TABLE.to_numpy(float), list(TABLE))


def fitted_with_risks(library):
    if library == "statsmodels":
        fitted = sm.Logit(DIED, sm.add_constant(TABLE.astype(float))).fit(disp=False)
        return fitted, fitted.predict()
    fitted = {"scikit-learn": logistic, "XGBoost": boosted}.get(library, light)().fit(TABLE, DIED)
    return fitted.booster_ if library == "a booster" else fitted, fitted.predict_proba(TABLE)[:, 1]


@pytest.mark.parametrize("library", ["scikit-learn", "XGBoost", "LightGBM", "a booster", "statsmodels"])
def test_columns_are_known_by_the_names_that_the_model_was_fitted_on(library):
    fitted, risks = fitted_with_risks(library)
    shuffled = TABLE[["dose", "male", "age", "lactate"]].assign(ward="A")
    assert at_a_site(freeze(fitted, shuffled)) == pytest.approx(risks, abs=1e-6)
    for sample in (TABLE, TABLE.to_numpy(float)):
        with pytest.raises(FreezingError, match="'lactate' stands in the place of its column 'age'"):
            freeze(fitted, sample, ["lactate", "age", "male", "dose"])


@pytest.mark.parametrize(
    ("absent", "present", "outcome"),
    [(False, True, None), (-1, 1, None), ("no", "Yes", None), ("survived", "died", "died"), (2, 1, 1), (1, 2, 2.0)],
)
def test_the_risk_is_that_of_the_outcome(absent, present, outcome):
    labels = np.where(DIED, present, absent)
    expected = logistic().fit(TABLE, DIED).predict_proba(TABLE)[:, 1]
    model = freeze(logistic().fit(TABLE, labels), TABLE, outcome=outcome)
    assert at_a_site(model) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("estimator", "outcome", "cause"),
    [
        (logistic(), None, "'case' and 'control', and either could be the outcome"),
        (logistic(), "dead", "must be one of its classes"),
        (LinearSVC(), "case", "high where the outcome is absent"),
    ],
)
def test_classes_that_do_not_tell_the_outcome_are_refused(estimator, outcome, cause):
    with pytest.raises(FreezingError, match=cause):
        freeze(estimator.fit(TABLE, np.where(DIED, "case", "control")), TABLE, outcome=outcome)


@pytest.mark.parametrize("link", ["Logit", "Probit"])
@pytest.mark.parametrize(("left", "outcome"), [("died", None), ("C(number)", None), ("word", "dead")])
def test_a_formula_gives_the_risk_of_the_outcome_whichever_level_it_models(left, outcome, link):
    data = TABLE.assign(died=DIED, number=DIED * 1, word=np.where(DIED, "dead", "alive")).astype({"dose": "category"})
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    expected = smf.glm("number ~ age + male + dose", data, family=family).fit().predict()
    fitted = smf.glm(f"{left} ~ age + male + dose", data, family=family).fit()
    assert at_a_site(freeze(fitted, data, outcome=outcome)) == pytest.approx(expected, abs=1e-6)


def test_an_offset_is_refused():
    fitted = sm.GLM(DIED, TABLE[["age"]], sm.families.Binomial(), offset=TABLE.dose).fit()
    with pytest.raises(FreezingError, match="offset"):
        freeze(fitted, TABLE)


GAPS = TABLE.astype(float).mask(np.random.default_rng(1).random(TABLE.shape) < 0.2)


def with_gaps_at_a_site(model):
    assert failed_example(model) is None
    return model.risk({name: GAPS[name].to_numpy() for name in GAPS}, len(GAPS))


@pytest.mark.parametrize(
    "fitted",
    [
        boosted().set_params(missing=-999),
        make_pipeline(SimpleImputer(missing_values=-999, add_indicator=True), logistic()),
        make_pipeline(SimpleImputer(missing_values=-999), light()),
    ],
    ids=["XGBoost", "logistic", "LightGBM"],
)
def test_a_marker_of_gaps_becomes_a_sites_missing_value(fitted):
    sample = GAPS.fillna(-999)
    expected = fitted.fit(sample, DIED).predict_proba(sample)[:, 1]
    assert with_gaps_at_a_site(freeze(fitted, sample)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("make", "strategy"), [(boosted, "mean"), (boosted, "median"), (light, "median")])
def test_float32_columns_may_be_scaled_and_then_imputed(make, strategy):
    sample = GAPS.astype("float32")
    fitted = make_pipeline(preprocessing.StandardScaler(), SimpleImputer(strategy=strategy), make()).fit(sample, DIED)
    assert with_gaps_at_a_site(freeze(fitted, sample)) == pytest.approx(fitted.predict_proba(sample)[:, 1], abs=1e-6)


@pytest.mark.parametrize(("make", "argument"), [(boosted, "base_margin"), (light, "init_score")])
def test_trees_that_correct_another_score_are_refused(make, argument):
    fitted = make().fit(TABLE, DIED, **{argument: (-4 + 0.05 * TABLE.age).to_numpy()})
    with pytest.raises(FreezingError, match=f"fitted with an? {argument}"):
        freeze(fitted, TABLE)


@pytest.mark.parametrize("make", [boosted, light])
@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5}, {"scale_pos_weight": 3}])
def test_weights_do_not_pass_for_such_a_score(make, settings):
    weights = np.where(DIED, 1 / DIED.sum(), 1 / (~DIED).sum()) * 100
    fitted = make().set_params(**settings).fit(TABLE, DIED, sample_weight=weights)
    assert at_a_site(freeze(fitted, TABLE)) == pytest.approx(fitted.predict_proba(TABLE)[:, 1], abs=1e-6)
