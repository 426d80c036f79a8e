"""The preprocessing steps of scikit-learn, as derived inputs. Each takes a step's inputs and gives its outputs."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from models.freezing.drafts import Draft, FreezingError

Names = Sequence[str]


def _imputer(step: Any, names: Names, draft: Draft) -> Names:
    _require_nan_marks_gaps(step)
    # A predictor that was never recorded has no statistic, and is dropped.
    statistics = step.statistics_.astype(np.float64)
    kept = np.flatnonzero(~np.isnan(statistics)).tolist()
    values = statistics[kept].astype(getattr(step, "_fill_dtype", np.float64)).astype(np.float64)
    filled = [draft.filled(names[at], value) for at, value in zip(kept, values.tolist(), strict=True)]
    return [*filled, *(_missing_flags(step.indicator_, names, draft) if step.add_indicator else ())]


def _missing_flags(step: Any, names: Names, draft: Draft) -> Names:
    _require_nan_marks_gaps(step)
    return [draft.derive(f"{names[at]}_missing", missing=names[at]) for at in step.features_]


def _require_nan_marks_gaps(step: Any) -> None:
    if isinstance(step.missing_values, str | int | float) and step.missing_values == step.missing_values:
        raise FreezingError(f"it reads {step.missing_values!r} as missing, where a site's missing values are NaN")


def standardised(names: Names, centres: Any, scales: Any, draft: Draft) -> Names:
    centres, scales = (np.broadcast_to(values, len(names)).astype(np.float64).tolist() for values in (centres, scales))
    return [
        draft.derive(f"{name}_scaled", standardise=name, centre=centre, scale=scale)
        for name, centre, scale in zip(names, centres, scales, strict=True)
    ]


def _standard_scaler(step: Any, names: Names, draft: Draft) -> Names:
    return standardised(names, step.mean_ if step.with_mean else 0, step.scale_ if step.with_std else 1, draft)


def _robust_scaler(step: Any, names: Names, draft: Draft) -> Names:
    return standardised(
        names, step.center_ if step.with_centering else 0, step.scale_ if step.with_scaling else 1, draft
    )


def _max_abs_scaler(step: Any, names: Names, draft: Draft) -> Names:
    return _clipped(step, standardised(names, 0, step.scale_, draft), (-1, 1), draft)


def _min_max_scaler(step: Any, names: Names, draft: Draft) -> Names:
    scaled = [
        draft.derive(f"{name}_scaled", sum={name: scale}, plus=plus)
        for name, scale, plus in zip(names, step.scale_.tolist(), step.min_.tolist(), strict=True)
    ]
    return _clipped(step, scaled, step.feature_range, draft)


def _clipped(step: Any, names: Names, limits: tuple[float, float], draft: Draft) -> Names:
    if not getattr(step, "clip", False):
        return names
    return [draft.derive(f"{name}_clipped", clip=name, min=float(limits[0]), max=float(limits[1])) for name in names]


def _one_hot(step: Any, names: Names, draft: Draft) -> Names:
    """Asks the encoder what each value gives, which covers dropped, infrequent and unknown categories alike."""
    if any(isinstance(level, str) for levels in step.categories_ for level in levels):
        raise FreezingError("its categories are text, and a predictor is a number")
    categories = [levels.astype(np.float64) for levels in step.categories_]
    ends, is_strict, outputs = np.cumsum(step._n_features_outs), step.handle_unknown == "error", []
    for at, (name, levels) in enumerate(zip(names, categories, strict=True)):
        known = levels[~np.isnan(levels)]
        takes_nan = len(known) < len(levels) or not is_strict
        if is_strict:
            draft.restrict(name, known.tolist())
        # After the known values come an unknown one and a missing one, as far as the encoder takes them.
        tried = [*known, levels[0] if is_strict else known.max(initial=0) + 1, np.nan if takes_nan else levels[0]]
        rows = np.tile([others[0] for others in categories], (len(tried), 1))
        rows[:, at] = tried
        for column in _dense(step, rows)[:, ends[at] - step._n_features_outs[at] : ends[at]].T:
            of_unknown = 0 if is_strict else column[-2]
            apart = known[column[:-2] != of_unknown].tolist()
            if apart:
                hint = f"{name}_is_{apart[0]:g}".replace(".", "_").replace("+", "")
                output = draft.derive(hint, indicator=name, range=" or ".join(f"={level!r}" for level in apart))
                output = draft.derive(f"{name}_other", sum={output: -1.0}, plus=1.0) if of_unknown else output
            else:
                output = draft.derive(f"{name}_recorded", sum={name: 0.0}, plus=float(of_unknown))
            outputs.append(draft.filled(output, float(column[-1])) if takes_nan else output)
    return outputs


def _dense(step: Any, rows: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unknown categories and unnamed columns
        encoded = step.transform(rows)
    return encoded.toarray() if hasattr(encoded, "toarray") else np.asarray(encoded)


def _polynomial(step: Any, names: Names, draft: Draft) -> Names:
    def product(factors: list[str]) -> str:
        if not factors:
            return draft.derive("one", sum={draft.derive(f"{names[0]}_missing", missing=names[0]): 0.0}, plus=1.0)
        return factors[0] if len(factors) == 1 else draft.derive("_x_".join(factors), sum={" * ".join(factors): 1.0})

    return [product(np.repeat(names, powers).tolist()) for powers in step.powers_]


def _splines(step: Any, names: Names, draft: Draft) -> Names:
    if step.extrapolation not in ("constant", "linear", "continue") or step.degree == 0:
        raise FreezingError("a spline needs a degree of 1 or more, and constant, linear or continued extrapolation")
    outputs = []
    for name, spline in zip(names, step.bsplines_, strict=True):
        knots = spline.t[step.degree : -step.degree].tolist()
        for basis in range(spline.c.shape[1] - (not step.include_bias)):
            shape = {"knots": knots, "basis": basis, "degree": int(step.degree), "extrapolation": step.extrapolation}
            output = draft.derive(f"{name}_spline_{basis}", bspline=name, **shape)
            outputs.append(draft.filled(output, 0.0) if getattr(step, "handle_missing", "") == "zeros" else output)
    return outputs


def _function(step: Any, names: Names, draft: Draft) -> Names:
    if step.func is None:
        return names
    if step.func is np.sqrt:
        return [draft.derive(f"{name}_sqrt", sqrt=name) for name in names]
    if step.func is np.log1p:
        return [draft.derive(f"{name}_log", log=name, floor=-0.999999, plus=1.0) for name in names]
    raise FreezingError("its function is code; of such, only numpy.log1p and numpy.sqrt are known")


def _components(step: Any, names: Names, draft: Draft) -> Names:
    if len(set(names)) < len(names):
        raise FreezingError("it is given the same input twice")
    axes = step.components_ / (np.sqrt(step.explained_variance_)[:, None] if step.whiten else 1)
    return [
        draft.derive(
            f"component_{at}", sum=dict(zip(names, axis.tolist(), strict=True)), plus=-float(axis @ step.mean_)
        )
        for at, axis in enumerate(axes)
    ]


TRANSFORMERS: dict[str, Callable[[Any, Names, Draft], Names]] = {
    "SimpleImputer": _imputer,
    "MissingIndicator": _missing_flags,
    "StandardScaler": _standard_scaler,
    "RobustScaler": _robust_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "MinMaxScaler": _min_max_scaler,
    "OneHotEncoder": _one_hot,
    "PolynomialFeatures": _polynomial,
    "SplineTransformer": _splines,
    "FunctionTransformer": _function,
    "PCA": _components,
}
