"""Windows of days or hours around an index entry. Both ends of a window count.

day      -2   -1    0    1    2    3    4
entry               [=========]
spelt    -2   -1    0    1   end  end+1 end+2
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import BeforeValidator, Field, PlainValidator

from fieldtest_core.mistakes import MistakeError, require_known
from fieldtest_core.strict_model import Fields, StrictModel

HOUR = 3_600  # Times are counted in seconds.
DAY = 86_400
# This is wider than any lifetime, and narrow enough that date arithmetic cannot overflow.
MAX_DAYS = 1_000_000
Days = Annotated[int, Field(strict=True, ge=0, le=MAX_DAYS)]
Anchor = Literal["start", "end", "observation_start", "observation_end"]


@dataclass(frozen=True)
class Day:
    """A day that is counted from an anchor, such as end+30."""

    offset: int = 0
    anchor: Anchor = "start"

    @classmethod
    def read(cls, value: Any) -> "Day":
        if isinstance(value, Day):
            return value
        spelling = re.fullmatch(r"([a-z_]*)([+-]?\d{1,9})?", str(value).replace(" ", "").lower())
        if type(value) not in (int, str) or not spelling or not spelling[0]:
            raise MistakeError(f"expected a whole number of days, or a day such as end+30, found '{value}'")
        anchor = spelling[1] or "start"
        offset = int(spelling[2] or 0)
        require_known("anchor", anchor, get_args(Anchor))
        if abs(offset) > MAX_DAYS:
            raise MistakeError(f"a day lies at most {MAX_DAYS:,} days from its anchor")
        return cls(offset, cast(Anchor, anchor))

    def to_written(self) -> int | str:
        if self.anchor == "start":
            return self.offset
        return f"{self.anchor}{self.offset:+}" if self.offset else self.anchor


@dataclass(frozen=True)
class Window:
    """The days from a first to a last. A side that is None is open."""

    first: Day | None
    last: Day | None

    @classmethod
    def read(cls, value: Any) -> "Window":
        if isinstance(value, Window):
            return value
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise MistakeError("expected a first and a last day, such as [-365, -1]; null leaves a side open")
        first, last = (None if day is None else Day.read(day) for day in value)
        if first and last and first.anchor == last.anchor and last.offset < first.offset:
            raise MistakeError(f"the window ends before it starts; did you mean [{value[1]}, {value[0]}]?")
        return cls(first, last)

    def around_entry(self) -> "Window":
        """Returns this window, left open on each side that counts from the observation period."""
        return Window(*(day if day and day.anchor in ("start", "end") else None for day in (self.first, self.last)))

    def to_written(self) -> list[int | str | None]:
        return [day.to_written() if day else None for day in (self.first, self.last)]


def first_day_of(windows: Iterable[Window]) -> int | None:
    """Returns the first day that all these windows allow, or None if they set no limit. They share one anchor."""
    return max((window.first.offset for window in windows if window.first), default=None)


def last_day_of(windows: Iterable[Window]) -> int | None:
    """Returns the last day that all these windows allow, or None if they set no limit. They share one anchor."""
    return min((window.last.offset for window in windows if window.last), default=None)


def _one_or_several(value: Any) -> Any:
    several = isinstance(value, list | tuple) and all(isinstance(item, list | tuple | Window) for item in value)
    return value if several else [Window.read(value)]


def _hours(value: Any) -> Window:
    """Reads a window whose offsets are hours."""
    try:
        return Window.read(value)
    except MistakeError as mistake:
        raise MistakeError(str(mistake).replace("a day", "an hour").replace("day", "hour")) from None


WrittenHours = Annotated[Window, PlainValidator(_hours)]
WrittenDay = Annotated[Day, PlainValidator(Day.read)]
WrittenWindow = Annotated[Window, PlainValidator(Window.read)]
Windows = Annotated[tuple[WrittenWindow, ...], BeforeValidator(_one_or_several)]


class Timed(StrictModel):
    """Says when a record must occur. A record must fit every window that is given."""

    days: Windows = ()  # The record must start in these.
    ends: Windows = ()  # It must end in these.
    overlaps: Windows = ()  # It must have at least one day in each of these.

    def start_windows(self) -> tuple[Window, ...]:
        return (*self.days, *(Window(None, window.last) for window in self.overlaps))

    def end_windows(self) -> tuple[Window, ...]:
        return (*self.ends, *(Window(window.first, None) for window in self.overlaps))

    def spelt(self, fields: Fields) -> Any:
        fields = super().spelt(fields)
        return fields | {key: fields[key][0] for key in Timed.model_fields if len(fields.get(key, ())) == 1}
