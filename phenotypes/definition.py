"""The base of every value that an author writes: immutable, closed, and able to say where it is wrong."""

import datetime
import difflib
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

# Wider than any lifetime, and narrow enough that date arithmetic cannot overflow.
MAX_DAYS = 1_000_000
Days = Annotated[int, Field(strict=True, ge=0, le=MAX_DAYS)]
_MOST_MISTAKES = 100_000
Place = tuple[str | int, ...]


class MistakeError(ValueError):
    """What is wrong with a definition, and the keys that lead to it."""

    def __init__(self, cause: str, *place: str | int) -> None:
        super().__init__(cause.encode(errors="replace").decode())  # it may quote half of a surrogate pair
        self.place: Place = place

    def inside(self, *outer: str | int) -> "MistakeError":
        return MistakeError(str(self), *outer, *self.place)


def mistakes_in(error: ValidationError) -> list[MistakeError]:
    if error.error_count() > _MOST_MISTAKES:  # listing them would take gigabytes
        return [MistakeError(f"it has {error.error_count():,} mistakes, so it is probably another kind of file")]
    mistakes = []
    for detail in error.errors(include_url=False):
        # The branches of a union are tagged in angle brackets; they are no keys of the author's.
        place = [key for key in detail["loc"] if not re.fullmatch(r"<\w+>|\[key\]", str(key))]
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, MistakeError):
            mistakes.append(cause.inside(*place))
        elif detail["type"] == "missing":
            mistakes.append(MistakeError(f"'{place[-1]}' is required", *place[:-1]))
        elif detail["type"] == "literal_error":
            choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            mistakes.append(MistakeError(unknown("value", detail["input"], choices), *place))
        else:
            message = str(cause or detail["msg"]).replace("Input should be", "expected")
            message = re.sub(r"a valid dictionary( or instance of \w+)?", "keys with values", message)
            mistakes.append(MistakeError(re.sub("(?i)(a valid )?tuple", "a list", message), *place))
    return mistakes


def unknown(kind: str, found: object, choices: Iterable[str]) -> str:
    """Say that a word is not known, with its nearest valid spelling or else the choices."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    problem = f"unknown {kind} '{str(found)[:80]}'"
    if nearest := difflib.get_close_matches(str(found)[:80].lower(), by_lower_case, n=1):
        return f"{problem}; did you mean '{by_lower_case[nearest[0]]}'?"
    listed = ", ".join(list(by_lower_case.values())[:40])
    return f"{problem}; the choices are: {listed}" if listed else f"{problem}; none is defined"


def require_known(kind: str, found: object, choices: Collection[str], *place: str | int) -> None:
    if found not in choices:
        raise MistakeError(unknown(kind, found, choices), *place)


class Definition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        return data if isinstance(data, cls) else cls.from_written(data)

    @classmethod
    def from_written(cls, data: Any) -> Any:
        """The fields that an author's spelling stands for. A class with shorthand overrides this."""
        if isinstance(data, dict):
            for key in data:
                require_known("key", key, cls.model_fields, key)
        return data

    def to_written(self) -> Any:
        """The plain data that reads back as this value, without what is at its default."""
        return {
            name: written(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if field.is_required() or getattr(self, name) != field.get_default(call_default_factory=True)
        }


def written(value: Any) -> Any:
    if hasattr(value, "to_written"):
        return value.to_written()
    if isinstance(value, dict):
        return {key: written(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [written(item) for item in value]
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    return value.isoformat() if isinstance(value, datetime.date) else value


def as_list(value: Any) -> Any:
    """Lets one item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _label(value: Any) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not 0 < len(text) <= 600 or not text.isprintable():
        raise MistakeError("expected one line of text, of at most 600 characters")
    return text


def _prose(text: str) -> str:
    # Control characters could rewrite what a terminal shows of a study.
    if not all(word.isprintable() for word in text.split()):
        raise MistakeError("the text holds a control character")
    return " ".join(text.split())


def _name(value: Any) -> str:
    if not re.fullmatch(r"\w[\w-]{0,79}", text := _label(value)):
        raise MistakeError("a name has up to 80 letters, digits, '_' or '-'")
    return text


def _date(value: Any) -> datetime.date:
    if type(value) is datetime.date:
        return value
    try:
        return datetime.datetime.strptime(value, "%Y-%m-%d").date()
    except (TypeError, ValueError):
        raise MistakeError(f"expected a date as year-month-day, such as 2020-01-31, found '{value}'") from None


Label = Annotated[str, BeforeValidator(_label)]
Name = Annotated[str, BeforeValidator(_name)]  # safe as a part of a file name
Prose = Annotated[str, Field(max_length=20_000), AfterValidator(_prose)]
Date = Annotated[datetime.date, BeforeValidator(_date)]
