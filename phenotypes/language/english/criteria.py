"""Words records, their filters, and the criteria that count them."""

import datetime
from collections.abc import Iterable

from fieldtest_core.wording import Line
from phenotypes.language.criteria import Criterion, Demographic, Group, Occurrence, Records
from phenotypes.language.english.times import dates_text, timing_of, window_text
from phenotypes.language.filters import ConceptFilter, Filter, Flag, TextFilter
from phenotypes.language.windows import Window

_ATTRIBUTES = {
    "length": "length in days",
    "length_hours": "length in hours",
    "during_visit": "start lies within a visit whose concept",
    "unit_digits": "unit's concept id, by its last three digits,",
    "below_range": "below its normal range",
    "in_range": "not outside its normal range",
    "above_range": "above its normal range",
    "in_visit": "visit's concept",
    "result": "coded result",
    "range_low_ratio": "ratio to the lower normal limit",
    "range_high_ratio": "ratio to the upper normal limit",
    "admitted_from": "place of admission",
    "discharged_to": "place of discharge",
    "visit_id": "visit",
    "record_id": "record",
    "source": "source concept",
}
_BASIC_COLUMNS = {"procedure": "taken to last until the next day", "measurement": "read without any sign such as <"}
_NUMBER_WORDS = {"min": "at least", "max": "at most", "above": "above", "below": "below"}
_DATE_WORDS = {"min": "on or after", "max": "on or before", "above": "after", "below": "before"}


def _words(name: str) -> str:
    return _ATTRIBUTES.get(name, name.replace("_", " "))


def value_text(value: float | datetime.date) -> str:
    return str(value).removesuffix(".0")


def _filter(name: str, test: Filter) -> str:
    if isinstance(test, Flag):
        return f"value is {_words(name)}"
    given = {key: bound for key, bound in test if bound is not None}
    parts = []
    if given.keys() >= {"min", "max"}:
        low, high = given.pop("min"), given.pop("max")
        parts.append(f"is {value_text(low)}" if low == high else f"is from {value_text(low)} to {value_text(high)}")
    for key, bound in given.items():
        negated = key.startswith("not_")
        if isinstance(test, TextFilter):
            parts.append(f"{'does not match' if negated else 'matches'} the pattern {bound!r}")
        elif isinstance(test, ConceptFilter):
            members = f'in "{bound}"' if isinstance(bound, str) else f"concept {' or '.join(map(str, bound))}"
            parts.append(f"is not {members}" if negated else f"is {members}")
        elif key == "outside":
            parts.append(f"is not from {value_text(bound[0])} to {value_text(bound[1])}")
        else:
            words = _DATE_WORDS if isinstance(bound, datetime.date) else _NUMBER_WORDS
            parts.append(f"is {words[key]} {value_text(bound)}")
    return f"{_words(name)} {' and '.join(parts)}"


def records_line(records: Records, lead: str, plural: bool = False, timing: Iterable[str] = ()) -> Line:
    noun = f"{records.domain.replace('_', ' ')} {'records' if plural else 'record'}"
    parts = [f'{lead} {noun} of "{records.concepts}"' if records.concepts else f"{lead} {noun}"]
    if records.source:
        parts.append(f'with a source concept in "{records.source}"')
    if records.first:
        parts.append("the person's first ever")
    if records.shift:
        parts.append(f"taken to run {window_text(Window(records.shift.start, records.shift.end), 'record')}")
    if records.filters:
        parts.append("whose " + " and whose ".join(_filter(name, test) for name, test in records.filters))
    if records.covering:
        parts.append(f"containing, and cut to, the dates {dates_text(records.covering.first, records.covering.last)}")
    if records.basic_columns and records.domain in _BASIC_COLUMNS:
        parts.append(_BASIC_COLUMNS[records.domain])
    text = ", ".join([*parts, *timing])
    if records.where is None:
        return Line(text)
    return Line(f"{text}, around which there is:", (criterion(records.where, "record"),))


def _count(low: int, high: int | None) -> str:
    if high is None:
        return f"at least {low}"
    if high == 0:
        return "no"
    if low == high:
        return f"exactly {low}"
    if low:
        return f"{low} to {high}"
    return f"at most {high}"


def _group(group: Group, subject: str) -> Line:
    how_many = _count(*group.bounds()).replace("no", "none") if group.key == "of" else group.key
    text = f"{how_many} of these"
    if timing := timing_of(group, subject):
        text += f", with records {', '.join(timing)}"
    return Line(f"{text}:", tuple(criterion(member, subject) for member in group.members))


def _occurrence(item: Occurrence, subject: str) -> Line:
    low, high = item.bounds()
    plural = (low if high is None else high) > 1
    lead = _count(low, high)
    if item.distinct:
        lead += f" different {'values' if plural else 'value'} of {_words(item.distinct)} among"
        plural = True
    return records_line(item, lead, plural, timing_of(item, subject))


def criterion(item: Criterion, subject: str = "entry") -> Line:
    if isinstance(item, str):
        return Line(f'the criterion "{item}"')
    if isinstance(item, Demographic):
        line = Line(" and ".join(_filter(name, test) for name, test in item.filters) or "any known person")
    elif isinstance(item, Group):
        line = _group(item, subject)
    else:
        line = _occurrence(item, subject)
    return Line(f"{item.name}: {line.text}", line.under) if item.name else line
