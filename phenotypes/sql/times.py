"""Computes with times, as whole seconds since 1970. A record with no time of day counts at the end of its day."""

import datetime

import sqlalchemy as sa

from phenotypes.language.windows import DAY, HOUR
from phenotypes.sql.expressions import Value, add_days, date_value, days_between, whole

TIMES = ("start_time", "end_time")
EPOCH = datetime.date(1970, 1, 1)
# These are the layouts of a time in a column of text, each with the position of its first colon.
_CLOCK_LAYOUTS = {"__:__%": 3, "_:__%": 2, "____-__-_____:__%": 14}


def day_number(date: Value) -> Value:
    """Counts the days from 1970."""
    return sa.cast(days_between(date_value(EPOCH), date), sa.BigInteger)


def start_of_day(date: Value) -> Value:
    return day_number(date) * whole(DAY)


def day_of(time: Value) -> Value:
    return add_days(date_value(EPOCH), sa.func.floor(sa.cast(time, sa.Double).op("/")(whole(DAY))))


def end_of_day(date: Value) -> Value:
    return start_of_day(date) + whole(DAY - 1)


def time_on(date: Value, time: Value, first_second: Value | None = None) -> Value:
    """Gives the time if it lies on the date, at or after `first_second`. Otherwise gives the end of that day."""
    lowest = whole(0) if first_second is None else first_second
    return sa.case(((time - start_of_day(date)).between(lowest, whole(DAY - 1)), time), else_=end_of_day(date))


def has_time_of_day(date: Value, time: Value) -> Value:
    return (time - start_of_day(date)).between(whole(1), whole(DAY - 1))


def time_or_clock(date: Value, time: Value, clock: Value) -> Value:
    """Gives the time if it has a time of day. Otherwise reads that from text such as 17:45, 08:30:15 or 5:45 PM."""
    by_layout = ((clock.like(_text(layout)), _seconds(clock, colon)) for layout, colon in _CLOCK_LAYOUTS.items())
    from_text = sa.func.coalesce(start_of_day(date) + sa.case(*by_layout), time)
    return sa.case((clock.is_(None) | has_time_of_day(date, time), time), else_=from_text)


def _seconds(clock: Value, colon: int) -> Value:
    hour = _number_at(clock, max(colon - 2, 1), min(colon - 1, 2), below=24)
    letters = sa.func.upper(clock)
    # On a clock of twelve hours, 12 AM is midnight and 12 PM is noon.
    correction = sa.case(
        (letters.like(_text("12:%AM")), whole(-12)),
        (letters.like(_text("%PM")) & (hour < whole(12)), whole(12)),
        else_=whole(0),
    )
    second = sa.func.coalesce(_number_at(clock, colon + 4, 2, below=60), whole(0))
    return (hour + correction) * whole(HOUR) + _number_at(clock, colon + 1, 2, below=60) * whole(60) + second


def _number_at(text: Value, position: int, length: int, below: int) -> Value:
    """Reads digits in a text. Anything else gives null, where a plain cast would stop the run."""
    digits = sa.func.substring(text, whole(position), whole(length))
    spellings = ", ".join(f"'{number:0{length}d}'" for number in range(min(below, 10**length)))
    return sa.case((digits.in_([sa.literal_column(spellings)]), sa.cast(digits, sa.Integer)))


def _text(text: str) -> Value:
    return sa.literal(text, sa.String)


def earliest_start(date: Value, time: Value) -> Value:
    """Gives the earliest time at which something can have started. Without a time of day, that is midnight."""
    return sa.case((time == end_of_day(date), start_of_day(date)), else_=time)


def add_seconds(time: Value, seconds: int) -> Value:
    return time + whole(seconds) if seconds else time
