import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from scipy import sparse
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from models.freezing import FreezingError, freeze
from models.frozen.links import expit
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["age", "crp", "change", "ward", "ulcer"]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def patients(seed, rows=400):
    rng = np.random.default_rng(seed)
    age, crp, change = rng.normal(60, 15, rows), rng.gamma(2, 20, rows).round(1), rng.normal(0, 2, rows).round()
    table = np.column_stack([age, crp, change, rng.choice(4, rows, p=[0.5, 0.4, 0.05, 0.05]), rng.random(rows) < 0.3])
    outcome = rng.random(rows) < expit(-1 + (age - 60) / 12 + crp / 60 - change**2 / 5 + table[:, 4] - table[:, 3] / 3)
    gappy = table.copy()
    gappy[:, 1:4][rng.random((rows, 3)) < 0.15] = np.nan
    return table, gappy, outcome


FULL, GAPPY, OUTCOME = patients(0)
NEW = patients(1, 1000)[0]


def hard_rows(model, with_gaps):
    """Returns unseen rows with missing values in every column, and values on and just beside the split points."""
    rng = np.random.default_rng(2)
    rows = NEW.copy()
    for trees in (part.trees for part in (model, *model.average) if part.trees):
        for tree in trees.ensemble:
            for position, threshold in zip(tree.input, tree.threshold, strict=True):
                name = trees.inputs[position]
                if name in NAMES and abs(threshold) < 1e9:
                    near = [
                        np.nextafter(kind(threshold), kind(to))
                        for kind in (np.float32, np.float64)
                        for to in (-1e9, 1e9)
                    ]
                    rows[rng.integers(len(rows), size=5), NAMES.index(name)] = [threshold, *near]
    if with_gaps:
        rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows


def assert_matches(model, predict, with_gaps):
    model = FrozenModel.model_validate(json.loads(model.model_dump_json(exclude_defaults=True)))
    rows = hard_rows(model, with_gaps)
    found, expected = model.risk(dict(zip(NAMES, rows.T, strict=True)), len(rows)), np.asarray(predict(rows))
    assert abs(found - expected).max() <= 1e-6 < expected.std()
    assert (bool(model.examples), failed_example(model)) == (True, None)
    assert bool(model.unhandled_missing()) != with_gaps


def imputed(*steps):
    return make_pipeline(SimpleImputer(), *steps)


def scaled(*steps):
    return imputed(StandardScaler(), *steps)


def by_column(last, **encoding):
    measured = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    parts = [(measured, [0, 1, 2]), (OneHotEncoder(**encoding), [3]), (SimpleImputer(strategy="most_frequent"), [4])]
    return make_pipeline(make_column_transformer(*parts, sparse_threshold=1), last)


def forest(**settings):
    return ensemble.RandomForestClassifier(8, random_state=0, **settings)


def boosted(**settings):
    return xgboost.XGBClassifier(n_estimators=15, n_jobs=1, **settings)


def light(**settings):
    return lightgbm.LGBMClassifier(n_estimators=15, min_child_samples=5, verbose=-1, n_jobs=1, **settings)


WITH_GAPS = {
    "logistic": scaled(LogisticRegression()),
    "columns": by_column(LogisticRegression(), handle_unknown="ignore", drop="first"),
    "infrequent": by_column(LogisticRegression(), handle_unknown="infrequent_if_exist", min_frequency=30),
    "one-hot into XGBoost": by_column(boosted(), handle_unknown="ignore"),
    "two fillers": make_pipeline(
        make_union(
            SimpleImputer(), SimpleImputer(strategy="constant", fill_value=-1), MissingIndicator(features="all")
        ),
        LogisticRegression(max_iter=20),
    ),
    "scaled before filled": make_pipeline(preprocessing.RobustScaler(), SimpleImputer(), LogisticRegression()),
    "polynomial": imputed(
        preprocessing.MinMaxScaler(clip=True), preprocessing.PolynomialFeatures(3), LogisticRegression()
    ),
    "splines": imputed(SplineTransformer(), LogisticRegression()),
    "straight splines": imputed(
        SplineTransformer(degree=2, extrapolation="linear", include_bias=False), LogisticRegression()
    ),
    "continued splines": imputed(SplineTransformer(extrapolation="continue"), LogisticRegression()),
    "splines with gaps": make_pipeline(SplineTransformer(handle_missing="zeros"), LogisticRegression()),
    "selected components": imputed(
        preprocessing.MaxAbsScaler(), SelectKBest(k=4), PCA(3, whiten=True), LogisticRegression()
    ),
    "linear SVM": scaled(svm.LinearSVC()),
    "libsvm": scaled(svm.SVC(kernel="linear")),
    "random features": scaled(RBFSampler(gamma=0.2, random_state=0), svm.LinearSVC()),
    "ridge": scaled(linear_model.RidgeClassifier()),
    "discriminant": imputed(LinearDiscriminantAnalysis()),
    "SGD": scaled(linear_model.SGDClassifier("log_loss", alpha=0.01, random_state=0)),
    "Huber": scaled(linear_model.SGDClassifier("modified_huber", alpha=0.01, random_state=0)),
    "network": scaled(MLPClassifier((8, 4), max_iter=30, random_state=0)),
    "tanh network": scaled(MLPClassifier((8,), "tanh", max_iter=30, random_state=0)),
    "logistic network": scaled(MLPClassifier((8,), "logistic", max_iter=30, random_state=0)),
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": forest(class_weight="balanced"),
    "scaled forest": scaled(forest()),
    "extra trees": ensemble.ExtraTreesClassifier(5, random_state=0),
    "AdaBoost": imputed(
        ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=15, random_state=0)
    ),
    "exponential boosting": imputed(ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=15)),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=15),
    "XGBoost": boosted(base_score=0.2),
    "XGBoost where 0 is missing": boosted(missing=0.0),
    "XGBoost dart": boosted(booster="dart", rate_drop=0.3),
    "XGBoost forest": xgboost.XGBRFClassifier(n_estimators=5, n_jobs=1),
    "LightGBM": light(sigmoid=0.7),
    "LightGBM where 0 is missing": light(zero_as_missing=True),
    "LightGBM without missing values": light(use_missing=False),
    "LightGBM forest": light(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "voting": imputed(
        ensemble.VotingClassifier(
            [("a", scaled(LogisticRegression())), ("b", "drop"), ("c", forest())], voting="soft", weights=[2, 5, 1]
        )
    ),
    "Platt on an SVM": CalibratedClassifierCV(scaled(svm.LinearSVC()), cv=3),
    "Platt on a forest": CalibratedClassifierCV(forest(), cv=2, ensemble=False),
    "isotonic": CalibratedClassifierCV(ensemble.HistGradientBoostingClassifier(max_iter=5), method="isotonic", cv=2),
    "search": GridSearchCV(scaled(LogisticRegression()), {"logisticregression__C": [0.01, 1]}, cv=2),
    "balanced forest": BalancedRandomForestClassifier(5, random_state=0),
    "Platt on XGBoost": CalibratedClassifierCV(boosted(), cv=2),
    "Platt on LightGBM": CalibratedClassifierCV(light(), cv=2),
    "Platt on AdaBoost": CalibratedClassifierCV(imputed(ensemble.AdaBoostClassifier(n_estimators=9)), cv=2),
    "SMOTE": make_sampling_pipeline(SimpleImputer(), SMOTE(random_state=0), forest()),
}
WITHOUT_GAPS = {
    "gradient boosting": ensemble.GradientBoostingClassifier(n_estimators=15),
    "strict one-hot, roots and logs": make_pipeline(
        make_column_transformer(
            (OneHotEncoder(), [3]),
            (FunctionTransformer(np.log1p), [1]),
            (FunctionTransformer(np.sqrt), [1]),
            ("drop", [2]),
            remainder="passthrough",
        ),
        LogisticRegression(),
    ),
}


@pytest.mark.parametrize("name", WITH_GAPS | WITHOUT_GAPS)
def test_each_estimator_gives_its_librarys_predictions(name):
    table = GAPPY if name in WITH_GAPS else FULL
    fitted = (WITH_GAPS | WITHOUT_GAPS)[name].fit(table, OUTCOME)
    model = freeze(fitted, table, NAMES)
    assert model.is_probability == hasattr(fitted, "predict_proba")
    predict = (lambda rows: fitted.predict_proba(rows)[:, 1]) if model.is_probability else fitted.decision_function
    assert_matches(model, predict, name in WITH_GAPS)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    make=st.sampled_from([boosted, light, forest]),
    depth=st.integers(1, 9),
    gaps=st.booleans(),
)
def test_any_fitted_ensemble_gives_its_librarys_predictions(seed, make, depth, gaps):
    *tables, outcome = patients(seed, 150)
    fitted = make(max_depth=depth).fit(tables[gaps], outcome)
    assert_matches(freeze(fitted, tables[gaps], NAMES), lambda rows: fitted.predict_proba(rows)[:, 1], True)


@pytest.mark.parametrize(("make", "absent_is_missing"), [(boosted, True), (light, False)])
def test_each_library_keeps_its_own_reading_of_an_absent_entry(make, absent_is_missing):
    fitted = make().fit(sparse.csr_matrix(GAPPY), OUTCOME)
    model = freeze(fitted, sparse.csr_matrix(GAPPY), NAMES)
    assert model.trees.zero_is_missing == absent_is_missing
    assert_matches(model, lambda rows: fitted.predict_proba(sparse.csr_matrix(rows))[:, 1], True)


def test_a_booster_stops_where_its_librarys_predictions_do():
    watched = [(GAPPY[300:], OUTCOME[300:])]
    wrapped = xgboost.XGBClassifier(early_stopping_rounds=5, n_jobs=1).fit(
        GAPPY[:300], OUTCOME[:300], eval_set=watched, verbose=False
    )
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "learning_rate": 0.5, "early_stopping_round": 5, "num_threads": 1},
        lightgbm.Dataset(GAPPY[:300], OUTCOME[:300]),
        valid_sets=[lightgbm.Dataset(*watched[0])],
        keep_training_booster=True,
    )
    for fitted, predict, trees in (
        (wrapped, lambda rows: wrapped.predict_proba(rows)[:, 1], wrapped.best_iteration + 1),
        (
            wrapped.get_booster(),
            lambda rows: wrapped.get_booster().predict(xgboost.DMatrix(rows)),
            wrapped.best_iteration + 6,
        ),
        (booster, booster.predict, booster.best_iteration),
    ):
        model = freeze(fitted, GAPPY, NAMES)
        assert len(model.trees.ensemble) == trees
        assert_matches(model, predict, True)


@pytest.mark.parametrize("with_constant", [True, False])
@pytest.mark.parametrize("kind", ["Logit", "Probit", "GLM Logit", "GLM Probit", "GLM CLogLog"])
def test_a_regression_of_statsmodels_gives_its_predictions(kind, with_constant):
    frame = pd.DataFrame(FULL, columns=NAMES)
    design, link = sm.add_constant(frame), kind.removeprefix("GLM ")
    if kind == link:
        fitted = getattr(sm, kind)(OUTCOME * 1.0, design).fit(disp=False)
    else:
        fitted = sm.GLM(OUTCOME * 1.0, design, sm.families.Binomial(getattr(sm.families.links, link)())).fit()
    model = freeze(fitted, design if with_constant else frame)
    assert (model.link, model.predictors()) == (link.lower(), NAMES)
    assert_matches(model, lambda rows: fitted.predict(sm.add_constant(rows)), False)


def test_a_formula_keeps_its_products_powers_and_levels():
    frame = pd.DataFrame(FULL, columns=NAMES).assign(y=OUTCOME * 1)
    fitted = smf.logit("y ~ age * ulcer + I(change ** 2) + C(ward)", frame).fit(disp=False)
    model = freeze(fitted, frame)
    assert "age * ulcer" in model.terms
    assert_matches(model, lambda rows: fitted.predict(pd.DataFrame(rows, columns=NAMES)), False)
    with pytest.raises(FreezingError, match=r"np.exp\(change\)"):
        freeze(smf.logit("y ~ np.exp(change)", frame).fit(disp=False), frame)


def test_a_frames_columns_name_the_predictors_and_plain_filling_reads_as_impute():
    frame = pd.DataFrame(GAPPY, columns=NAMES)
    columns = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), ["crp"]), ("passthrough", ["age"])
    )
    model = freeze(make_pipeline(columns, LogisticRegression()).fit(frame, OUTCOME), frame)
    assert (model.impute, list(model.terms)) == ({"crp": frame.crp.median()}, ["crp", "crp_missing", "age"])


def test_the_sample_leaves_no_trace():
    fitted = boosted().fit(GAPPY, OUTCOME)
    model = freeze(fitted, GAPPY, NAMES)
    assert model == freeze(fitted, NEW, NAMES)
    rows = np.array([[example.predictors[name] for name in NAMES] for example in model.examples], dtype=float)
    assert np.isnan(rows).any()
    assert [example.risk for example in model.examples] == pytest.approx(
        fitted.predict_proba(rows)[:, 1].tolist(), abs=1e-10
    )


def scaler_that_differs():
    class StandardScaler(preprocessing.StandardScaler):
        def transform(self, table):
            return super().transform(table) + 0.001

    return StandardScaler()


def only_wrong_on_gaps():
    class DecisionTreeClassifier(type(WITH_GAPS["tree"])):
        def predict_proba(self, table):
            return super().predict_proba(np.nan_to_num(table))

    return DecisionTreeClassifier(random_state=0)


REFUSED = {
    "kernel": (scaled(svm.SVC()), r"step 'svc' \(SVC\): .* is a patient"),
    "neighbours": (CalibratedClassifierCV(KNeighborsClassifier(), cv=2), "KNeighborsClassifier: .* is a patient"),
    "neighbours' values": (make_pipeline(KNNImputer(), forest()), "'knnimputer' .* is a patient"),
    "code": (make_pipeline(FunctionTransformer(np.sin), forest()), "'functiontransformer' .* is code"),
    "unknown step": (make_pipeline(preprocessing.Normalizer(), forest()), "'normalizer' .* cannot be frozen"),
    "trees on random features": (make_pipeline(RBFSampler(), forest()), "only a linear model or a neural network"),
    "another marker of gaps": (make_pipeline(SimpleImputer(missing_values=0), forest()), "reads 0 as missing"),
    "linear leaves": (light(linear_tree=True), "linear models"),
    "regressor": (linear_model.LinearRegression(), "not a fitted classifier"),
    "a step that differs": (make_pipeline(scaler_that_differs(), LogisticRegression()), "on the sample, .* off by"),
    "a difference that the sample hides": (only_wrong_on_gaps(), "on made-up rows .* off by"),
}


@pytest.mark.parametrize(("estimator", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_reproduced_is_refused_by_name(estimator, cause):
    with pytest.raises(FreezingError, match=cause):
        freeze(estimator.fit(FULL, OUTCOME), FULL, NAMES)


@pytest.mark.parametrize("unfitted", [scaled(forest()), boosted(), light(), "model.pkl"], ids=type)
def test_what_is_not_fitted_is_refused(unfitted):
    with pytest.raises(FreezingError, match="not a fitted classifier"):
        freeze(unfitted, FULL, NAMES)


@pytest.mark.parametrize(
    ("sample", "names", "cause"),
    [
        (FULL, None, "5 different names"),
        (FULL, ["a", "a", "b", "c", "d"], "5 different names"),
        (FULL, ["a * b", *NAMES[1:]], "cannot name a predictor"),
        (FULL[:, :4], NAMES[:4], "fitted on 5 columns"),
        (FULL[:0], NAMES, "at least one row"),
        ([["Smith"] * 5], NAMES, "cannot predict the sample. Give 'age'"),
        (GAPPY, NAMES, "cannot predict the sample"),
    ],
)
def test_a_wrong_sample_is_refused(sample, names, cause):
    with pytest.raises(FreezingError, match=cause):
        freeze(LogisticRegression().fit(FULL, OUTCOME), sample, names)
