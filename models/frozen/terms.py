"""Defines weighted sums of inputs, of their products and of formulas."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from fieldtest_core.arrays import FloatArray
from fieldtest_core.formulas import parse_formula
from fieldtest_core.mistakes import MistakeError, Place
from models.frozen.base import Probe, Read, ReadSparse, Weight, formula_probes, formula_values

MAX_TERMS = 100_000
MAX_FACTORS = 8
_PRODUCT_OF_NAMES = re.compile(r"\s*\w[\w-]*\s*(\*\s*\w[\w-]*\s*)*")


def is_formula(term: str) -> bool:
    """Tells a formula from a product of names. In the latter, a name may hold '-' or start with a digit."""
    return not _PRODUCT_OF_NAMES.fullmatch(term)


def factors(term: str) -> list[str]:
    """Lists the inputs that a term multiplies. A formula is one factor."""
    if is_formula(term):
        return [term]
    return [name.strip() for name in term.split("*")]


def inputs_of(term: str) -> list[str]:
    return parse_formula(term).names() if is_formula(term) else factors(term)


def _as_factor(term: str) -> str:
    """Writes a term so that a weight can stand before it."""
    if not is_formula(term):
        return term
    text = " ".join(term.split())
    formula = parse_formula(term)
    is_loose = formula.is_condition or formula.last_operation in ("+", "-", "negative")
    return f"({text})" if is_loose and not _is_in_brackets(text) else text


def _is_in_brackets(text: str) -> bool:
    depths = list(accumulate((sign in "([") - (sign in ")]") for sign in text))
    return all(depths[:-1])


def signed(number: float) -> str:
    """Writes a number as a formula adds it, as in "+ 0.5" or "- 2"."""
    sign = "-" if number < 0 else "+"
    return f"{sign} {abs(number):.10g}"


def _require_distinct(terms: dict[str, float]) -> dict[str, float]:
    seen: dict[object, str] = {}
    for term in terms:
        if len(factors(term)) > MAX_FACTORS:
            raise MistakeError(f"a term is a product of at most {MAX_FACTORS} predictors", term)
        try:
            meaning = parse_formula(term) if is_formula(term) else tuple(sorted(factors(term)))
        except MistakeError as mistake:
            raise mistake.inside(term) from None
        first = seen.setdefault(meaning, term)
        if first != term:
            raise MistakeError(f"this is the same term as '{first}'", term)
    return terms


# Each key is an input, a product of inputs such as "age * ulcer", or a formula such as "ln(age)".
TermWeights = Annotated[dict[str, Weight], Field(max_length=MAX_TERMS), AfterValidator(_require_distinct)]


def _product(term: str, weight: float, read: Read) -> FloatArray:
    if is_formula(term):
        return weight * formula_values(term, read)
    return np.asarray(math.prod(map(read, factors(term)), start=np.float64(weight)))


@dataclass(frozen=True)
class Terms:
    weights: Mapping[str, float]
    read_sparse: ReadSparse | None = None

    def reads(self) -> list[tuple[str, Place]]:
        return [(name, (term,)) for term in self.weights for name in inputs_of(term)]

    def needs(self) -> list[str]:
        return [name for name, _ in self.reads()]

    def products(self, read: Read) -> Iterator[FloatArray]:
        return (_product(term, weight, read) for term, weight in self.weights.items())

    def add_to(self, total: FloatArray, read: Read) -> None:
        for term, weight in self.weights.items():
            if self.read_sparse and (found := self.read_sparse(term)):
                rows, values = found
                total[rows] += weight * values
            else:
                total += _product(term, weight, read)

    def probes(self) -> Iterator[Probe]:
        return (probe for term in self.formulas() for probe in formula_probes(term))

    def formulas(self) -> list[str]:
        return list(filter(is_formula, self.weights))

    def formula(self) -> str:
        """Writes the terms as they follow a constant, as in " + 0.5 * age"."""
        return "".join(f" {signed(weight)} * {_as_factor(term)}" for term, weight in self.weights.items())

    def describe(self) -> list[str]:
        return []  # The model's formula already shows the terms.

    def describe_missing(self, name: str) -> list[str]:
        return []
