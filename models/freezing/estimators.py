"""Fitted scikit-learn estimators and pipelines, and the boosters that may end one, as the data of a frozen model.

A step is known by the name of its class, so no library is imported. Verification catches a namesake that differs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from models.freezing import ensembles
from models.freezing.drafts import Features, FreezingError, Written
from models.freezing.nodes import Ensemble
from models.freezing.transformers import TRANSFORMERS

_HOLDS_ROWS = "it predicts from rows of its training data, and each of those is a patient"
_KEEP_ROWS = (
    "KNeighborsClassifier",
    "RadiusNeighborsClassifier",
    "KNNImputer",
    "Nystroem",
    "KernelPCA",
    "GaussianProcessClassifier",
)
_LINEAR = (
    "LogisticRegression",
    "LogisticRegressionCV",
    "LinearSVC",
    "SGDClassifier",
    "RidgeClassifier",
    "LinearDiscriminantAnalysis",
    "SVC",
    "NuSVC",
)
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_SKLEARN_ENSEMBLES: dict[str, Callable[[Any], Ensemble]] = {
    "DecisionTreeClassifier": ensembles.of_forest,
    "ExtraTreeClassifier": ensembles.of_forest,
    "RandomForestClassifier": ensembles.of_forest,
    "ExtraTreesClassifier": ensembles.of_forest,
    "BalancedRandomForestClassifier": ensembles.of_forest,
    "AdaBoostClassifier": ensembles.of_adaboost,
    "GradientBoostingClassifier": ensembles.of_gradient_boosting,
    "HistGradientBoostingClassifier": ensembles.of_histogram_boosting,
}


def library_of(fitted: Any) -> str:
    return type(fitted).__module__.partition(".")[0]


@contextmanager
def naming(step: Any, label: str = "") -> Iterator[None]:
    """Puts the step before the cause of a refusal."""
    try:
        yield
    except FreezingError as error:
        kind = type(step).__name__
        raise FreezingError(f"{f'step {label!r} ({kind})' if label else kind}: {error}") from None


def ensemble_of(fitted: Any, is_sparse: bool = False) -> Ensemble | None:
    if library_of(fitted) == "xgboost":
        return ensembles.of_xgboost(fitted, is_sparse)
    if library_of(fitted) == "lightgbm":
        return ensembles.of_lightgbm(fitted, is_sparse)
    convert = _SKLEARN_ENSEMBLES.get(type(fitted).__name__)
    return convert(fitted) if convert else None


def converted(fitted: Any, features: Features, as_score: bool = False) -> Written:
    """What `predict_proba` gives for the second class; or `decision_function`, if it has only that or `as_score`."""
    kind = type(fitted).__name__
    if kind != "Booster" and np.shape(getattr(fitted, "classes_", ())) != (2,):
        raise FreezingError("it is not a fitted classifier of one outcome with two classes")
    if kind == "Pipeline":
        *steps, (label, last) = fitted.steps
        features = _through(steps, features)
        with naming(last, label):
            return converted(last, features, as_score)
    if kind in _SEARCHES or kind == "FrozenEstimator":
        return converted(fitted.best_estimator_ if kind in _SEARCHES else fitted.estimator, features, as_score)
    if kind in _KEEP_ROWS:
        raise FreezingError(_HOLDS_ROWS)
    if kind == "VotingClassifier":
        return _voting(fitted, features)
    if kind == "CalibratedClassifierCV":
        members = [_calibrated(member, features) for member in fitted.calibrated_classifiers_]
        return members[0] if len(members) == 1 else {"average": members}
    if kind == "MLPClassifier":
        activations = [fitted.activation] * (len(fitted.coefs_) - 1) + ["identity"]
        return features.network(list(zip(fitted.coefs_, fitted.intercepts_, activations, strict=True)))
    is_score = hasattr(fitted, "decision_function") and (as_score or not hasattr(fitted, "predict_proba"))
    if kind in _LINEAR:
        return _linear(fitted, features, is_score)
    if not (ensemble := ensemble_of(fitted, features.is_sparse)):
        raise FreezingError("no frozen model is known for it")
    if is_score and getattr(fitted, "loss", "") == "exponential":
        raise FreezingError("it is calibrated on the scores of an exponential loss")
    return ensemble.written(features.inputs()) | ({"link": "none"} if is_score else {})


def _linear(fitted: Any, features: Features, is_score: bool) -> Written:
    if getattr(fitted, "kernel", "linear") != "linear":
        raise FreezingError(f"{_HOLDS_ROWS} (a support vector). Fit a linear SVM on RBFSampler's features instead")
    if hasattr(fitted, "kernel") and not is_score:
        raise FreezingError("libsvm's probabilities are no plain map of its score. Use CalibratedClassifierCV")
    weights = np.ravel(fitted.coef_.toarray() if hasattr(fitted.coef_, "toarray") else fitted.coef_).astype(np.float64)
    intercept = float(np.ravel(fitted.intercept_)[0])
    if not is_score and getattr(fitted, "loss", "") == "modified_huber":
        return features.linear(weights / 2, (intercept + 1) / 2) | {"link": "identity"}
    return features.linear(weights, intercept) | {"link": "none" if is_score else "logit"}


def _voting(fitted: Any, features: Features) -> Written:
    if fitted.voting != "soft":
        raise FreezingError("hard voting gives no probability")
    members, weights = [], []
    for (label, _), weight in zip(fitted.estimators, fitted.weights or [1] * len(fitted.estimators), strict=True):
        if weight and not isinstance(member := fitted.named_estimators_[label], str):  # one may be "drop"
            with naming(member, label):
                members.append(converted(member, features))
            weights.append(float(weight))
    return {"average": members, "weights": weights if len(set(weights)) > 1 else []}


def _calibrated(member: Any, features: Features) -> Written:
    (fit,) = member.calibrators
    if member.method == "sigmoid":
        step = {"map": "platt", "intercept": -float(fit.b_), "slope": -float(fit.a_)}
    elif member.method == "isotonic":
        step = {"map": "table", "at": fit.X_thresholds_.tolist(), "risk": fit.y_thresholds_.clip(0, 1).tolist()}
    else:
        raise FreezingError(f"its method is {member.method}, and not sigmoid or isotonic")
    with naming(member.estimator):
        model = converted(member.estimator, features, as_score=True)
    return model | {"calibration": [*model.get("calibration", ()), step]}


def _through(steps: list[tuple[str, Any]], features: Features) -> Features:
    for label, step in steps:
        with naming(step, label):
            features = _transformed(step, features)
    return features


def _transformed(step: Any, features: Features) -> Features:
    kind = type(step).__name__
    # A sampler acts only while its pipeline is fitted.
    if step is None or step == "passthrough" or hasattr(step, "fit_resample"):
        return features
    if kind == "Pipeline":
        return _through(step.steps, features)
    names = features.inputs()
    if kind == "RBFSampler":
        return replace(features, fourier=(step.random_weights_, step.random_offset_), is_sparse=False)
    if kind == "ColumnTransformer":
        parts = [
            _through([(label, part)], replace(features, names=[names[at] for at in columns]))
            for label, part, _ in step.transformers_
            if part != "drop" and len(columns := step._transformer_to_input_indices[label])
        ]
        return replace(
            features, names=[name for part in parts for name in part.inputs()], is_sparse=step.sparse_output_
        )
    if kind == "FeatureUnion":
        parts = [_through([(label, part)], features) for label, part in step.transformer_list if part != "drop"]
        is_sparse = any(part.is_sparse for part in parts)
        return replace(features, names=[name for part in parts for name in part.inputs()], is_sparse=is_sparse)
    if hasattr(step, "get_support"):
        return replace(features, names=[names[at] for at in step.get_support(indices=True)])
    if kind not in TRANSFORMERS:
        raise FreezingError(_HOLDS_ROWS if kind in _KEEP_ROWS else "no frozen form is known for it")
    is_sparse = getattr(step, "sparse_output", features.is_sparse and kind != "PCA")
    return replace(features, names=TRANSFORMERS[kind](step, names, features.draft), is_sparse=is_sparse)
