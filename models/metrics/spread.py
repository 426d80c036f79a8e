"""The centre and spread of a predictor, in a form that gives away no single person's value."""

import math
from dataclasses import dataclass

import numpy as np

from fieldtest_core.arrays import FloatArray, IndexArray, chunks
from fieldtest_core.digits import significant, to_decimals

_MOST_VALUES_WITHOUT_A_MEAN = 20
_ROWS_OF_FIRST_LOOK = 5_000


@dataclass(frozen=True)
class Spread:
    """An SD of two digits, and a mean with the same last decimal place, as in 139.2 and 3.4."""

    mean: float
    sd: float
    step: float  # the size of that decimal place

    @classmethod
    def of(cls, values: FloatArray) -> "Spread":
        sd = significant(standard_deviation(values, ddof=1), 2)
        decimals = decimals_for(sd)
        return cls(to_decimals(float(values.mean()), decimals), sd, 10.0**-decimals)


def decimals_for(sd: float) -> int:
    """Returns the decimal place of an SD's second digit: 1 for 3.4, 0 for 18, and -1 for 250."""
    return 1 - math.floor(math.log10(sd)) if sd > 0 else 0


def has_many_values(values: FloatArray) -> bool:
    # The first rows nearly always settle it, which spares sorting them all.
    return any(len(np.unique(some)) > _MOST_VALUES_WITHOUT_A_MEAN for some in (values[:_ROWS_OF_FIRST_LOOK], values))


def pulled_in(values: FloatArray, person: IndexArray, persons: int, rows: IndexArray | None = None) -> FloatArray:
    """Pulls each end in to the value of the person who stands at this place from that end. No value may be missing.

    `rows` says where the values lie in `person`, if that has others too.
    """

    def at_place(sign: int) -> float:
        # Some of the rows give a value that the answer cannot fall short of, and only those beyond it need sorting.
        bound = among(np.arange(0, len(values), len(values) // _ROWS_OF_FIRST_LOOK + 1), sign)
        if bound is None:
            bound = float(values.min() if sign > 0 else values.max())
        found = among(np.flatnonzero(values > bound if sign > 0 else values < bound), sign)
        return bound if found is None else found

    def among(some: IndexArray, sign: int) -> float | None:
        """Ranks the persons by their highest value, or by their lowest, and returns that of the one at the place."""
        ranked = some[np.argsort(-sign * values[some])]
        first_of_each = np.sort(np.unique(person[ranked if rows is None else rows[ranked]], return_index=True)[1])
        return float(values[ranked[first_of_each[persons - 1]]]) if len(first_of_each) >= persons else None

    return np.clip(values, at_place(-1), at_place(1))


def standard_deviation(values: FloatArray, ddof: int = 0) -> float:
    """NumPy's own would copy the values."""
    mean = values.mean()
    deviations = (values[own] - mean for own in chunks(len(values)))
    return math.sqrt(sum(own @ own for own in deviations) / (len(values) - ddof))
