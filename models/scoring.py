"""Frozen models, which are plain data, and the one scorer that evaluates them."""

import hashlib
import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Floats = NDArray[np.float64]
# Bounded, so that no sum of products of them and a patient's values overflows.
Weight = Annotated[float, Field(strict=True, ge=-1e12, le=1e12)]
MAX_TERMS = 100_000
MAX_FACTORS = 8
_MADE_UP_EXAMPLES = 4


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Example(_Frozen):
    """A test vector: a made-up patient, whose predictors are 0 unless given, and the risk to expect."""

    predictors: dict[str, Weight] = {}
    risk: float
    within: Annotated[float, Field(gt=0, le=0.01)] = 1e-9


class LinearModel(_Frozen):
    link: Literal["logit", "none"] = "logit"  # none: the sum itself is the score, and is no probability
    intercept: Weight
    terms: Annotated[dict[str, Weight], Field(max_length=MAX_TERMS)]  # a predictor, or a product: "age * ulcer"
    examples: tuple[Example, ...] = ()

    @property
    def is_probability(self) -> bool:
        return self.link != "none"

    def predictors(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in factors(term)))

    def linear_predictor(self, values: Mapping[str, Floats], rows: int) -> Floats:
        total = np.full(rows, self.intercept)
        for term, weight in self.terms.items():
            total += math.prod((values[name] for name in factors(term)), start=np.float64(weight))
        # Sums that are equal on paper must tie, whatever the order of their terms: 0.1 + 0.2 is not 0.3 in binary.
        return total.round(12)

    def risk(self, values: Mapping[str, Floats], rows: int) -> Floats:
        total = self.linear_predictor(values, rows)
        return expit(total) if self.is_probability else total

    def with_examples(self) -> Self:
        """This model with test vectors: its author's, or else ones that are made up from its terms alone."""
        if self.examples:
            return self
        patients = [{name: _made_up(name, number) for name in self.predictors()} for number in range(_MADE_UP_EXAMPLES)]
        # Twelve digits are the same on every machine, and so is the study's digest.
        examples = (
            Example(predictors=patient, risk=float(f"{risk:.12g}"))
            for patient, risk in zip(patients, self._risks(patients), strict=True)
        )
        return self.model_copy(update={"examples": tuple(examples)})

    def failed_example(self) -> tuple[int, float] | None:
        """The position of the first test vector that is not reproduced, and the risk found for it."""
        risks = self._risks([example.predictors for example in self.examples])
        for position, (example, risk) in enumerate(zip(self.examples, risks, strict=True)):
            if not abs(risk - example.risk) <= example.within * max(1, abs(example.risk)):
                return position, float(risk)
        return None

    def _risks(self, patients: list[dict[str, float]]) -> Floats:
        values = {name: np.array([patient.get(name, 0.0) for patient in patients]) for name in self.predictors()}
        return self.risk(values, len(patients))


def factors(term: str) -> list[str]:
    return [name.strip() for name in term.split("*")]


def expit(values: Floats) -> Floats:
    # In place, since new arrays of millions of values cost as much as the arithmetic.
    result = np.array(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        np.exp(np.negative(result, out=result), out=result)
    result += 1
    return np.reciprocal(result, out=result)


def logit(risks: Floats) -> Floats:
    return np.log(risks / (1 - risks))


def _made_up(name: str, number: int) -> float:
    """A value from 0 to 1. Small ones keep the risk away from 0 and 1, where a wrong weight would not show."""
    return hashlib.sha256(f"{number} {name}".encode()).digest()[0] / 256 / 4.0**number
