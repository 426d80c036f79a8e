"""Words days, windows and ranges of dates."""

import datetime

from fieldtest_core.wording import counted
from phenotypes.language.criteria import Related
from phenotypes.language.predictors import (
    WindowPredictor,
)
from phenotypes.language.windows import Anchor, Day, Timed, Window


def _anchor(anchor: Anchor, subject: str) -> str:
    """Names the moment from which days count. The subject is "entry", "record" or "index"."""
    if anchor.startswith("observation"):
        return f"the {anchor.removeprefix('observation_')} of observation"
    if subject != "index":
        return f"the {subject}'s {anchor}"
    return "the index date" if anchor == "start" else "the entry's end"


def day_text(day: Day, subject: str) -> str:
    anchor = _anchor(day.anchor, subject)
    if not day.offset:
        return anchor
    return f"{counted(abs(day.offset), 'day')} {'after' if day.offset > 0 else 'before'} {anchor}"


def window_text(window: Window, subject: str) -> str:
    first, last = (day and day_text(day, subject) for day in (window.first, window.last))
    if first and last:
        return f"on {first}" if first == last else f"from {first} to {last}"
    if first:
        return f"no earlier than {first}"
    if last:
        return f"no later than {last}"
    return "at any time"


def hours_text(window: Window) -> str:
    return window_text(window, "index").replace("day", "hour").replace("index date", "index time")


def timing_of(timed: Timed, subject: str) -> list[str]:
    verbs = (("starting", timed.days), ("ending", timed.ends), ("under way at some time", timed.overlaps))
    parts = [f"{verb} {window_text(window, subject)}" for verb, windows in verbs for window in windows]
    if isinstance(timed, WindowPredictor):
        if timed.hours:
            parts.append(f"starting {hours_text(timed.hours)}")
        if timed.under_way:
            parts.append("under way at the index time")
    if isinstance(timed, Related):
        if timed.same_visit:
            parts.append("in the same visit")
        if timed.any_period:
            parts.append("in or out of observation")
    return parts


def dates_text(first: datetime.date | None, last: datetime.date | None) -> str:
    return " ".join(f"{word} {date}" for word, date in (("from", first), ("until", last)) if date) or "any"
