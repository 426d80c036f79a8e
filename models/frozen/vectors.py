"""Gives a frozen model its test vectors, and checks the model against them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from fieldtest_core.arrays import FloatArray
from fieldtest_core.digits import significant
from models.frozen import examples
from models.frozen.base import Probe, ScoringError
from models.frozen.examples import Example, Patient
from models.frozen.model import FrozenModel
from models.frozen.strata import Strata
from models.frozen.survival import is_same_horizon
from models.frozen.terms import Terms

_Model = TypeVar("_Model", bound=FrozenModel)
_MAX_EXAMPLES = 256
_MAX_EXAMPLE_VALUES = 4000
_TELLING_PATIENTS = 8


def with_examples(model: _Model) -> _Model:
    """Returns the model with test vectors. If its author gave none, they are made up from the model alone."""
    if model.examples:
        return model
    if len(model.horizons) > 1:
        of_each = (
            example.model_copy(update={"horizon": days})
            for days in model.horizons
            for example in with_examples(model.at_horizon(days)).examples
        )
        return model.model_copy(update={"examples": tuple(of_each)})
    patients = made_up_patients(model)
    # These digits are the same on every machine, and so is the study's digest. Matrix products keep fewer.
    digits = 12 if model.is_linear and not model.is_equation else 10
    made = (
        Example(predictors=patient, risk=significant(risk, digits))
        for patient, risk in zip(patients, model.risk(_columns(model, patients), len(patients)), strict=True)
    )
    return model.model_copy(update={"examples": tuple(made)})


def made_up_patients(model: FrozenModel, most: int | None = None) -> list[Patient]:
    """Makes up patients with missing values, and with values on and beside the model's thresholds."""
    names = model.predictors()
    if not most:
        # A wide model gets fewer patients, which keeps its study small.
        affordable = _MAX_EXAMPLE_VALUES // max(1, len(names))
        most = min(_MAX_EXAMPLES, max(16, affordable))
    if not model.is_equation:
        return examples.patients_for(_plain_probes(model), _probes(model), names, model.unhandled_missing(), most)
    plain = _telling_probes(model)
    if not plain:
        return []
    most = max(most, 2 * len(plain))
    patients = examples.patients_for(plain, _probes(model), names, model.unhandled_missing(), most)
    risks = _or_nan(model.risk, _columns(model, patients), len(patients))
    return [patient for patient, risk in zip(patients, risks, strict=True) if not math.isnan(risk)]


def failed_example(model: FrozenModel) -> tuple[int, float] | None:
    """Finds the first test vector that fails. Returns its position and the risk found for it, which may be NaN."""
    if not model.examples:
        return None
    columns = _columns(model, [example.predictors for example in model.examples])
    models = {days: model.at_horizon(days) for days in model.horizons} or {0: model}
    risks = np.full(len(model.examples), np.nan)
    for days, at_horizon in models.items():
        is_its_own = [is_same_horizon(example.horizon or days, days) for example in model.examples]
        risks = np.where(is_its_own, _or_nan(at_horizon.risk, columns, len(risks)), risks)
    for position, (example, risk) in enumerate(zip(model.examples, risks, strict=True)):
        if not abs(risk - example.risk) <= example.within * max(1, abs(example.risk)):
            return position, float(risk)
    return None


def _or_nan(
    scorer: Callable[[Mapping[str, FloatArray], int], FloatArray], columns: Mapping[str, FloatArray], rows: int
) -> FloatArray:
    """Scores the rows that can be scored, and gives NaN to the others."""
    found = np.full(rows, np.nan)
    left = np.arange(rows)
    while len(left):
        try:
            found[left] = scorer({name: values[left] for name, values in columns.items()}, len(left))
            break
        except ScoringError as error:
            left = np.delete(left, error.rows)
    return found


def _columns(model: FrozenModel, patients: Sequence[Patient]) -> dict[str, FloatArray]:
    return {name: np.array([patient.get(name, 0.0) for patient in patients], np.float64) for name in model.predictors()}


def _telling_probes(model: FrozenModel) -> list[Probe]:
    """Finds, for each stratum, values for which every formula is defined and the risk is far from 0 and 1."""
    candidates = examples.candidates(model.predictors())
    wanted = max(1, _TELLING_PATIENTS // max(1, len(model.strata)))
    found = []
    for member in Strata(model.strata).members() or [{}]:
        conditions = examples.as_predictors(member, model.own_inputs())
        columns = candidates | {name: np.full(examples.CANDIDATES, value) for name, value in conditions.items()}
        distances = abs(_or_nan(model.risk, columns, examples.CANDIDATES) - 0.5).round(6)
        for row in np.argsort(distances, kind="stable")[:wanted]:
            if not np.isnan(distances[row]):
                found.append({name: float(values[row]) for name, values in columns.items()})
    return found


def _plain_probes(model: FrozenModel) -> list[Probe]:
    inputs = model.own_inputs()
    plain = examples.plain_probes(inputs)
    for member in model.average:
        plain = [own | other for own, other in zip(plain, _plain_probes(member), strict=True)]
    return [examples.as_predictors(probe, inputs) for probe in plain]


def _probes(model: FrozenModel) -> Iterator[Probe]:
    inputs = model.own_inputs()
    streams = [part.probes() for part in model.parts().values()] + [_probes(member) for member in model.average]
    streams += [Terms(stratum.terms).probes() for stratum in model.strata.values()]
    streams.append(Strata(model.strata).probes())
    probes = examples.interleaved([examples.probes_of(inputs), *streams])
    return (examples.as_predictors(probe, inputs) for probe in probes)
