"""Defines what every part of a frozen model shares: bounded numbers, and the methods that a part must have."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from fieldtest_core.arrays import FloatArray, IntArray
from fieldtest_core.digits import significant
from fieldtest_core.field_types import Name
from fieldtest_core.formulas import parse_formula
from fieldtest_core.mistakes import Place

MAX_WEIGHT = 1e12
MAX_INPUTS = 100_000

# Weights are bounded, so that no weighted sum of a patient's values overflows.
Weight = Annotated[float, Field(strict=True, ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_INPUTS)]
Read = Callable[[str], FloatArray]  # It returns the column of values that has this name.
# It returns the rows in which a column is not 0 and its values there, or None if it does not store the column so.
ReadSparse = Callable[[str], tuple[IntArray, FloatArray] | None]
# A probe holds some values that a test vector should contain. NaN stands for a missing value.
Probe = dict[str, float]


class ScoringError(ValueError):
    """Some rows have no finite risk. The message never holds a patient's value."""

    def __init__(self, cause: str, rows: IntArray) -> None:
        """`rows` holds the positions of those rows."""
        super().__init__(cause)
        self.rows = rows


class Part(Protocol):
    """A part adds to a model's sum. The parts are terms, points, trees and a neural network."""

    def reads(self) -> Iterable[tuple[str, Place]]:
        """Lists each input once for every time that `add_to` reads it, with its place in the model's file."""

    def needs(self) -> Iterable[str]:
        """Lists the inputs that must not be missing."""

    def add_to(self, total: FloatArray, read: Read) -> None:
        """Adds this part's value to each row's total. A row that lacks a needed input becomes NaN."""

    def probes(self) -> Iterator[Probe]:
        """Yields values that would reveal a small change in this part. The most useful come first."""

    def describe(self) -> list[str]:
        """Describes this part in lines of plain English."""

    def describe_missing(self, name: str) -> list[str]:
        """Says what this part does when the input is missing, if it handles that."""


def formula_values(text: str, read: Read) -> FloatArray:
    """Computes a formula, which is NaN where it needs a missing value. Raises ScoringError where it is undefined."""
    formula = parse_formula(text)
    columns = {name: read(name) for name in formula.names()}
    values = formula.values(columns.__getitem__)
    is_undefined = np.isnan(values)
    for column in columns.values():
        is_undefined &= ~np.isnan(column)
    if is_undefined.any():
        raise ScoringError(
            f"the formula '{text}' has no value for some rows, as with ln(0) or a division by 0",
            np.flatnonzero(is_undefined),
        )
    return values


def formula_probes(text: str) -> Iterator[Probe]:
    return ({name: value} for name, edge in parse_formula(text).edges() for value in around(edge))


def around(edge: float) -> tuple[float, float, float]:
    """Returns the edge, a value below it and a value above it. They are far enough apart to differ in float32."""
    step = 1e-5 * max(abs(edge), 1)
    return edge, significant(edge - step, 10), significant(edge + step, 10)
