"""Rounds a trained model to the digits that may leave a site, and checks that a model has no more."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fieldtest_core.digits import significant
from models.freezing.drafts import Written
from models.frozen.derived import Standardise
from models.frozen.imputation import ByGroup
from models.frozen.links import LogisticMap, TableMap
from models.frozen.model import FrozenModel
from models.frozen.vectors import made_up_patients
from models.training.grids import MOST_DIGITS, ValueGrid
from models.training.recipes import Recipe

WEIGHT_DIGITS = 3  # Coefficients, calibration maps and the weights of a neural network keep this many.
VALUE_DIGITS = 2  # Leaves, scales, SHAP values and means over splits keep this many.
_DIGITS_BY_KEY = {
    "intercept": WEIGHT_DIGITS,
    "terms": WEIGHT_DIGITS,
    "weights": WEIGHT_DIGITS,
    "biases": WEIGHT_DIGITS,
    "leaves": VALUE_DIGITS,
}
# A penalty can shrink a weight to almost nothing, and such tiny numbers slow all arithmetic.
_NEGLIGIBLE = 1e-30


def rounded(written: Written) -> Written:
    """Rounds the coefficients, weights and leaves in a model's data."""
    return dict(_rounded_item(written, None))


def _rounded_item(item: Any, digits: int | None) -> Any:
    """Rounds every number in the item. `digits` is None until a key has said how many its numbers keep."""
    if isinstance(item, dict):
        return {key: _rounded_item(value, digits or _DIGITS_BY_KEY.get(key)) for key, value in item.items()}
    if isinstance(item, list):
        may_hold_keys = bool(item) and isinstance(item[0], dict)
        if digits or may_hold_keys:
            return [_rounded_item(value, digits) for value in item]
    if digits is None:
        return item
    if abs(item) <= _NEGLIGIBLE:
        return 0.0
    return significant(item, digits)


def disclosure_violations(model: FrozenModel, recipe: Recipe | None = None) -> list[str]:
    """Lists the violated disclosure rules that show in the model alone.

    Numbers that the recipe itself states, such as its cut points, may have any digits.
    """
    violations = [
        f"{label} has more than {digits} significant digits"
        for label, digits, values in _limited_numbers(model, recipe)
        if any(value != significant(value, digits) for value in set(values))
    ]
    violations += [
        f"the centre of {item.argument} has more digits than its scale allows"
        for item in model.derived.values()
        if isinstance(item, Standardise) and item.centre != ValueGrid(abs(item.scale)).rounded(item.centre)
    ]
    never_trained = {
        "points": model.points,
        "an average": model.average,
        "a formula, strata or a baseline survival": model.is_equation,
        "a calibration table": any(isinstance(step, TableMap) for step in model.calibration),
        "a derived input other than scaling": any(not isinstance(item, Standardise) for item in model.derived.values()),
    }
    violations += [f"it has {part}, which no recipe gives" for part, is_present in never_trained.items() if is_present]
    if model.examples:
        made_up = made_up_patients(model.model_copy(update={"examples": ()}))
        if [example.predictors for example in model.examples] != made_up:
            violations.append("its test vectors are not the ones that are made up from the model")
    return list(dict.fromkeys(violations))


def _limited_numbers(model: FrozenModel, recipe: Recipe | None) -> Iterator[tuple[str, int, Iterable[float]]]:
    """Yields each group of numbers that came from patients: its label, the digits that it may have, and its values."""
    yield "a coefficient", WEIGHT_DIGITS, [model.intercept or 0, *model.terms.values()]
    for step in model.calibration:
        if not isinstance(step, TableMap):
            yield "a calibration map", WEIGHT_DIGITS, [step.intercept, step.slope]
        if isinstance(step, LogisticMap) and step.clip:
            yield "a calibration map", WEIGHT_DIGITS, [step.clip]
    if model.network:
        for layer in model.network.layers:
            yield "a neural network weight", WEIGHT_DIGITS, np.append(layer.weights, layer.biases).tolist()
    for name, imputation in model.impute.items():
        if recipe and imputation == recipe.impute:
            continue
        values = [*imputation.by.values(), imputation.otherwise] if isinstance(imputation, ByGroup) else [imputation]
        yield f"the imputation of {name}", MOST_DIGITS, values
    for transform in model.derived.values():
        if isinstance(transform, Standardise):
            yield f"the scaling of {transform.argument}", VALUE_DIGITS, [transform.scale]
    if trees := model.trees:
        yield "a leaf", VALUE_DIGITS, [value for tree in trees.ensemble for value in tree.leaves]
        thresholds_by_input: list[set[float]] = [set() for _ in trees.inputs]
        for tree in trees.ensemble:
            for position, threshold in zip(tree.input, tree.threshold, strict=True):
                thresholds_by_input[position].add(threshold)
        for name, thresholds in zip(trees.inputs, thresholds_by_input, strict=True):
            stated = recipe.fixed_cuts(name) if recipe else []
            yield f"a cut point of {name}", MOST_DIGITS, thresholds.difference(stated)
