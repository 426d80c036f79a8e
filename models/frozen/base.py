"""What every part of a frozen model shares: closed keys, bounded numbers, and errors that name their place."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

MAX_WEIGHT = 1e12
MAX_INPUTS = 100_000
NAME_PATTERN = r"^\w[\w-]{0,79}$"

Floats = NDArray[np.float64]
# Bounded, so that no sum of products of them and a patient's values overflows.
Weight = Annotated[float, Field(strict=True, ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_INPUTS)]
Place = tuple[str | int, ...]
Read = Callable[[str], Floats]
Probe = dict[str, float]  # some values of a made-up patient; NaN is a missing one


class ScoringError(ValueError):
    """Some rows have no finite risk. The message never holds a patient's value."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _keys_are_known(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                shown = ascii(str(key)[:80])
                nearest = difflib.get_close_matches(shown[1:-1], cls.model_fields, n=1)
                hint = f"did you mean '{nearest[0]}'?" if nearest else f"the choices are: {', '.join(cls.model_fields)}"
                raise mistake(f"unknown key {shown}; {hint}", str(key))
        return data


class Part(Protocol):
    """Something that adds to a model's sum."""

    def reads(self) -> Iterable[tuple[str, Place]]:
        """Each input, once for every time that `add_to` reads it, with the keys at which it is written."""

    def needs(self) -> Iterable[str]:
        """The inputs that must not be missing."""

    def add_to(self, total: Floats, read: Read) -> None: ...

    def probes(self) -> Iterator[Probe]:
        """Values that tell this part from a slightly different one, the most telling first."""

    def describe(self) -> list[str]: ...

    def describe_missing(self, name: str) -> list[str]: ...


def mistake(cause: str, *place: str | int) -> ValidationError:
    """For a validator to raise: pydantic puts the keys that lead to the validated value before `place`."""
    kind = PydanticCustomError("frozen_model", "{cause}", {"cause": cause})
    return ValidationError.from_exception_data("FrozenModel", [{"type": kind, "loc": place, "input": None}])


def around(edge: float) -> tuple[float, float, float]:
    """An edge and a value on each side, far enough from it to differ in float32."""
    step = 1e-5 * max(abs(edge), 1)
    return edge, significant(edge - step, 10), significant(edge + step, 10)


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
