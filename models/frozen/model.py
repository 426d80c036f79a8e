"""Defines frozen models, which are plain data, and the one scorer that evaluates them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fieldtest_core.arrays import FloatArray, IntArray
from fieldtest_core.digits import significant
from fieldtest_core.field_types import Name
from fieldtest_core.files import write_file
from fieldtest_core.mistakes import MistakeError, Place
from fieldtest_core.strict_model import Fields
from fieldtest_core.wording import counted, listed
from models.frozen.base import MAX_INPUTS, Part, Read, ReadSparse, ScoringError, Weight
from models.frozen.derived import IsMissing
from models.frozen.examples import Example
from models.frozen.imputation import Imputation
from models.frozen.inputs import Derived, Inputs
from models.frozen.links import CalibrationMap, Link, LogisticMap, Output, linked
from models.frozen.networks import NeuralNetwork
from models.frozen.points import MAX_ITEMS, Points, ScoreItem
from models.frozen.strata import MAX_STRATA, Strata, Stratum
from models.frozen.survival import Baseline, horizon_text, is_same_horizon
from models.frozen.terms import Terms, TermWeights, signed
from models.frozen.trees import Trees

MAX_MEMBERS = 100
MAX_NESTING = 3


def has_baseline(written: Fields) -> bool:
    """Tells whether a model's data, which have not been validated yet, give a baseline survival."""
    strata = written.get("strata")
    holders = [written, *strata.values()] if isinstance(strata, dict) else [written]
    return any(dict(item).get("baseline_survival") for item in holders if isinstance(item, dict | Stratum))


class FrozenModel(Baseline):
    """The risk is link(intercept + terms + points + trees + network), or an average of models. Calibration follows.

    With a baseline survival, that sum is the linear predictor of a proportional hazards model.
    """

    link: Link = "logit"  # With "none", the sum is a score and not a probability.
    impute: Annotated[dict[Name, Imputation], Field(max_length=MAX_INPUTS)] = {}
    derived: Annotated[dict[Name, Derived], Field(max_length=MAX_INPUTS)] = {}
    intercept: Weight | None = None  # Terms require this, since leaving it out is more likely a mistake than a 0.
    terms: TermWeights = {}
    points: Annotated[dict[Name, ScoreItem], Field(max_length=MAX_ITEMS)] = {}
    trees: Trees | None = None
    network: NeuralNetwork | None = None
    strata: Annotated[dict[Name, Stratum], Field(max_length=MAX_STRATA)] = {}
    average: Annotated[tuple["FrozenModel", ...], Field(max_length=MAX_MEMBERS)] = ()
    weights: tuple[Annotated[Weight, Field(gt=0)], ...] = ()  # These weight the members of the average.
    calibration: Annotated[tuple[CalibrationMap, ...], Field(max_length=32)] = ()
    examples: tuple[Example, ...] = ()

    @classmethod
    def with_defaults(cls, fields: Fields) -> Fields:
        return {"link": "cloglog"} | fields if has_baseline(fields) else fields

    def defaults(self) -> Fields:
        return super().defaults() | {"link": "cloglog" if self.horizons else "logit"}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._check_baselines()
        if self.strata:
            Strata(self.strata).check()
        if self.intercept is None and not self.horizons:
            self._check_needs_no_intercept()
        if self.average and (self.parts() or self.strata or self.intercept is not None or self.link != "logit"):
            raise MistakeError("an average has no sum or link of its own; give those to its members", "average")
        if self.weights and len(self.weights) != len(self.average):
            raise MistakeError(
                f"expected {counted(len(self.average), 'weight')}, one for each member of the average", "weights"
            )
        if self._nesting() > MAX_NESTING:
            raise MistakeError(f"averages are nested at most {MAX_NESTING} deep", "average")
        for position, member in enumerate(self.average):
            if not member.is_probability or member.examples:
                raise MistakeError("a member gives a probability, and has no examples of its own", "average", position)
            if member.horizons:
                raise MistakeError("a member of an average cannot have a baseline survival", "average", position)
            if hidden := member._flagged() & self.impute.keys():
                raise MistakeError(f"'{min(hidden)}' is imputed before this member can flag it", "average", position)
        if self.link == "none" and self.calibration and self.calibration[0].map == "logistic":
            raise MistakeError("a score has no log odds; a 'platt' or 'table' map makes it a risk", "calibration", 0)
        self.own_inputs().check()
        return self

    def _check_needs_no_intercept(self) -> None:
        if not self.strata and (self.terms or not (self.parts() or self.average)):
            raise MistakeError("'intercept' is required")
        for name, stratum in self.strata.items():
            if stratum.intercept is None and (self.terms or stratum.terms or not self.parts()):
                raise MistakeError("'intercept' is required, or else 'baseline_survival'", "strata", name)

    def _check_baselines(self) -> None:
        horizons = self.horizons
        if horizons and self.link != "cloglog":
            raise MistakeError("a baseline survival already says how the sum becomes a risk; leave 'link' out", "link")
        baselines: dict[Place, Baseline] = {
            ("strata", name): stratum.filled_from(self) for name, stratum in self.strata.items()
        }
        for place, baseline in (baselines or {(): self}).items():
            if tuple(baseline.baseline_survival) != horizons:
                wanted = listed([f"{days:,}" for days in horizons])
                raise MistakeError(f"every stratum needs a baseline_survival for the same days: {wanted}", *place)
            if not horizons and (baseline.mean_lp is not None or baseline.rescale):
                raise MistakeError("'mean_lp' and 'rescale' go with a 'baseline_survival'", *place)
        if len({baseline.mean_lp is None for baseline in baselines.values()}) > 1:
            raise MistakeError("some have a 'mean_lp' and others lack it. Write mean_lp: 0 if that is meant", "strata")
        for position, example in enumerate(self.examples):
            if example.horizon is None and len(horizons) > 1:
                raise MistakeError("'horizon' is required, since the model has several", "examples", position)
            if example.horizon and not self.own_horizon(example.horizon):
                raise MistakeError("the model has no baseline survival for it", "examples", position, "horizon")

    @property
    def horizons(self) -> tuple[int, ...]:
        """Lists the days for which the model has a baseline survival."""
        given = (item.baseline_survival for item in (*self.strata.values(), self) if item.baseline_survival)
        return tuple(next(given, ()))

    def own_horizon(self, days: float) -> int | None:
        """Finds the model's horizon that is this one, apart from leap days."""
        return next((own for own in self.horizons if is_same_horizon(own, days)), None)

    def at_horizon(self, days: int) -> Self:
        """Returns the model with only this horizon's baseline survival and test vectors."""
        horizon = self.own_horizon(days)
        if horizon is None:
            raise ValueError(f"the model has no baseline survival for {horizon_text(days)}")
        strata = {
            name: stratum.model_copy(update={"baseline_survival": stratum.survival_at(horizon)})
            for name, stratum in self.strata.items()
        }
        own = tuple(item for item in self.examples if is_same_horizon(item.horizon or horizon, horizon))
        return self.model_copy(
            update={"baseline_survival": self.survival_at(horizon), "strata": strata, "examples": own}
        )

    @property
    def is_equation(self) -> bool:
        """Says whether it has a formula, strata or a baseline survival."""
        has_formula = Terms(self.terms).formulas() or any(item.has_formula for item in self.derived.values())
        return bool(has_formula or self.strata or self.horizons or any(item.is_equation for item in self.average))

    @property
    def is_probability(self) -> bool:
        return self.link != "none" or bool(self.calibration)

    @property
    def is_linear(self) -> bool:
        """Says whether the model has only an intercept and terms, and no calibration map."""
        has_other_parts = self.points or self.trees or self.network or self.average or self.strata
        return not (has_other_parts or self.horizons or self.calibration)

    def predictors(self) -> list[str]:
        return list(self.predictor_places())

    def predictor_places(self) -> dict[str, Place]:
        """Maps each predictor to the first place in the model's file that names it."""
        return self.own_inputs().predictors()

    def unhandled_missing(self) -> set[str]:
        """Finds the predictors for which a missing value would leave a row without a risk."""
        needed = [name for part in self.parts().values() for name in part.needs()]
        needed += Strata(self.strata).needs()
        needed += [name for member in self.average for name in member.unhandled_missing()]
        return self.own_inputs().missing_through(needed)

    def risk(self, values: Mapping[str, FloatArray], rows: int, read_sparse: ReadSparse | None = None) -> FloatArray:
        """Returns each row's risk, or its score if the model gives no probability.

        `read_sparse` only saves time. Raises ScoringError if some row would get NaN.
        """
        return self._output(lambda name: np.asarray(values[name], np.float64), rows, read_sparse).risk()

    def linear_predictor(self, values: Mapping[str, FloatArray], rows: int) -> FloatArray:
        """Returns the log odds of each row's risk, or its score if the model gives no probability."""
        output = self._output(lambda name: np.asarray(values[name], np.float64), rows)
        return output.log_odds() if self.is_probability else output.values

    def recalibrated(self, intercept: float, slope: float) -> Self:
        """Returns a model whose log odds are intercept + slope * this one's. The test vectors are dropped."""
        if not self.is_probability:
            raise ValueError("a score has no log odds to recalibrate")
        if self.is_linear and self.link == "logit":
            terms = {term: significant(slope * weight, 10) for term, weight in self.terms.items()}
            constant = significant(intercept + slope * (self.intercept or 0), 10)
            return self.model_copy(update={"intercept": constant, "terms": terms, "examples": ()})
        line = LogisticMap(map="logistic", intercept=significant(intercept, 10), slope=significant(slope, 10))
        return self.model_copy(update={"calibration": (*self.calibration, line), "examples": ()})

    def describe(self) -> list[str]:
        """Describes the model in lines of plain English, for an approval sheet."""
        lines = self._describe_average() if self.average else self._describe_sum()
        return [*lines, *self.own_inputs().describe(), *(step.describe() for step in self.calibration)]

    def describe_missing(self, name: str) -> str:
        """Says what happens to a missing value of this predictor, as in "set to 1.2"."""
        if name in self.unhandled_missing():
            return "not handled"
        return "; ".join(self._ways_to_fill(name)) or "has no effect"

    def write(self, path: str | Path) -> None:
        """Writes the model as a JSON file, which appears whole or not at all."""
        write_file(Path(path), json.dumps(self.to_written(), separators=(",", ":")) + "\n")

    def _describe_average(self) -> list[str]:
        mean = "weighted mean" if self.weights else "mean"
        lines = [f"risk = the {mean} of the risks of {counted(len(self.average), 'model')}"]
        for number, member in enumerate(self.average, 1):
            weight = f" (weight {self.weights[number - 1]:.10g})" if self.weights else ""
            lines += [f"Model {number}{weight}: {line}" for line in member.describe()]
        return lines

    def _describe_sum(self) -> list[str]:
        lines = [] if self.strata else self._describe_stratum(Stratum())
        if self.strata:
            lines.append("Each row belongs to the first of these strata that fits it")
        for name, stratum in self.strata.items():
            lines.append(f"Stratum {name}, {stratum.describe_rows()}")
            lines += [f"{name}: {line}" for line in self._describe_stratum(stratum)]
        return [*lines, *(line for part in self.parts().values() for line in part.describe())]

    def _describe_stratum(self, stratum: Stratum) -> list[str]:
        addends = "".join(
            ("" if item.intercept is None else f" {signed(item.intercept)}") + Terms(item.terms).formula()
            for item in (self, stratum)
        )
        addends += "".join(f" + {key}" for key in self.parts() if key != "terms")
        total = f"-{addends[3:]}" if addends.startswith(" - ") else addends[3:]
        if self.horizons:
            return [f"lp = {total or 0}", *stratum.filled_from(self).describe_risk()]
        result = {"none": "score", "identity": "risk"}.get(self.link, f"{self.link}(risk)")
        if self.link in ("log", "identity"):
            return [f"{result} = {total}, with the risk kept from 0 to 1"]
        return [f"{result} = {total}"]

    def parts(self, read_sparse: ReadSparse | None = None) -> dict[str, Part]:
        parts: dict[str, Part | None] = {
            "terms": Terms(self.terms, read_sparse) if self.terms else None,
            "points": Points(self.points) if self.points else None,
            "trees": self.trees,
            "network": self.network,
        }
        return {key: part for key, part in parts.items() if part}

    def own_inputs(self) -> Inputs:
        reads = [(name, (key, *place)) for key, part in self.parts().items() for name, place in part.reads()]
        reads += [(name, ("strata", *place)) for name, place in Strata(self.strata).reads()]
        for position, member in enumerate(self.average):
            reads += [(name, ("average", position, *place)) for name, place in member.predictor_places().items()]
        return Inputs(self.impute, self.derived, reads)

    def _output(self, predictor: Read, rows: int, read_sparse: ReadSparse | None = None) -> Output:
        def as_recorded(name: str) -> tuple[IntArray, FloatArray] | None:
            is_changed = name in self.impute or name in self.derived
            return read_sparse(name) if read_sparse and not is_changed else None

        read = self.own_inputs().reader(predictor)
        total = np.full(rows, self.intercept or 0.0)
        if self.average:
            weights = self.weights or (1.0,) * len(self.average)
            for member, weight in zip(self.average, weights, strict=True):
                total += weight * member._output(read, rows).risk()
            output = linked(total / sum(weights), "identity")
        else:
            with np.errstate(all="ignore"):
                for part in self.parts(as_recorded).values():
                    part.add_to(total, read)
                if self.strata or self.horizons:
                    Strata(self.strata or {"everyone": Stratum()}).complete(total, read, self)
                # Sums that are equal on paper must tie, whatever their order: 0.1 + 0.2 is not 0.3 in binary.
                total = total.round(12)
            if not np.isfinite(total).all():
                raise ScoringError(
                    "the model has no risk for some rows: a value is too large, or is missing where the model "
                    "does not say what to do",
                    np.flatnonzero(~np.isfinite(total)),
                )
            output = linked(total, self.link)
        for step in self.calibration:
            output = step.applied(output)
        return output

    def _ways_to_fill(self, name: str) -> list[str]:
        inputs = self.own_inputs()
        ways = inputs.describe_missing(name)
        for missing_input in inputs.missing_with(name):
            ways += [way for part in self.parts().values() for way in part.describe_missing(missing_input)]
            ways += [way for member in self.average for way in member._ways_to_fill(missing_input)]
        return list(dict.fromkeys(ways))

    def _flagged(self) -> set[str]:
        """Finds the inputs for which this model, or a member, has a flag of missing values."""
        own = {transform.argument for transform in self.derived.values() if isinstance(transform, IsMissing)}
        return own.union(*(member._flagged() for member in self.average))

    def _nesting(self) -> int:
        return max((1 + member._nesting() for member in self.average), default=0)
