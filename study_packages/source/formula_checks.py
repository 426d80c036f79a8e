"""Finds at build what would otherwise stop a site's run: a formula that has no value where a patient's may lie."""

from collections.abc import Iterator

import numpy as np

from fieldtest_core.formulas import parse_formula
from fieldtest_core.mistakes import MistakeError, Place
from models.frozen.derived import Arithmetic
from models.frozen.model import FrozenModel
from models.frozen.terms import Terms
from models.frozen.vectors import with_examples
from phenotypes.language.predictors import ValuePredictor
from study_packages.study.definition import Study


def check_formulas(study: Study) -> None:
    limited = {name for analysis in study.analyses.values() for name in analysis.in_condition}
    for name, model in study.models.items():
        if not isinstance(model, FrozenModel) or not model.is_equation:
            continue
        for text, place in _formulas_of(model):
            first, *others = parse_formula(text).names()
            if not others and first not in limited and first not in model.derived:
                _check_plausible_values(study, text, first, ("models", name, *place))
        if not with_examples(model).examples:
            raise MistakeError("its formulas have no value for any made-up patient. Give it 'examples'", "models", name)


def _formulas_of(model: FrozenModel) -> Iterator[tuple[str, Place]]:
    """Leaves out the terms of strata that have a condition on the same input, which may keep it in bounds."""
    yield from ((item.formula, ("derived", key)) for key, item in model.derived.items() if isinstance(item, Arithmetic))
    yield from ((term, ("terms", term)) for term in Terms(model.terms).formulas())
    conditions = {name for stratum in model.strata.values() for name in stratum.when}
    for key, stratum in model.strata.items():
        for term in Terms(stratum.terms).formulas():
            if conditions.isdisjoint(parse_formula(term).names()):
                yield term, ("strata", key, "terms", term)


def _check_plausible_values(study: Study, text: str, name: str, place: Place) -> None:
    predictor = study.predictors[name]
    if not isinstance(predictor, ValuePredictor) or not predictor.plausible:
        return
    tried = np.array([*predictor.plausible, np.clip(0, *predictor.plausible)], np.float64)
    is_undefined = np.isnan(parse_formula(text).values(lambda _: tried))
    if is_undefined.any():
        raise MistakeError(
            f"it has no value where {name} is {tried[is_undefined][0]:g}, which counts as plausible. "
            f"Narrow the plausible range of {name}, or bound it with max or min",
            *place,
        )
