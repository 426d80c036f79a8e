"""Compiles filters and windows to SQL conditions."""

import datetime
import operator
from collections.abc import Callable, Iterator, Sequence

import sqlalchemy as sa

from phenotypes.language.criteria import Demographic
from phenotypes.language.domains import DEMOGRAPHICS
from phenotypes.language.filters import ConceptFilter, Filter, Flag, TextFilter
from phenotypes.language.logic import Scope
from phenotypes.language.windows import Day, Window
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.expressions import Value, add_days, age_on, among, capped, date_value, whole

_ANCHOR_COLUMNS = {
    "start": "start_date",
    "end": "end_date",
    "observation_start": "period_start",
    "observation_end": "period_end",
}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "min": operator.ge,
    "max": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}


def passes(value: Value, test: Filter, members: ConceptSetMembers) -> Value:
    return sa.and_(*_conditions(value, test, members))


def _conditions(value: Value, test: Filter, members: ConceptSetMembers) -> Iterator[Value]:
    if isinstance(test, Flag):
        yield value
        return
    for key, bound in test:
        if bound is None:
            continue
        if isinstance(test, ConceptFilter | TextFilter):
            found: Value
            if isinstance(test, TextFilter):
                # Without an escape of our own, PostgreSQL would take a backslash for one.
                found = value.like(sa.literal(bound.replace("!", "!!")), escape="!")
            elif isinstance(bound, str):
                found = members.contains(bound, value)
            else:
                found = among(value, bound)
            yield ~found if key.startswith("not_") else found
        elif key == "outside":
            yield ~value.between(_bound(bound[0]), _bound(bound[1]))
        else:
            yield _COMPARISONS[key](value, _bound(bound))


def _bound(value: float | datetime.date) -> Value:
    return date_value(value) if isinstance(value, datetime.date) else sa.literal(value, sa.Double)


def person_columns(demographic: Demographic) -> list[str]:
    columns = ("year_of_birth" if name == "age" else DEMOGRAPHICS[name].column for name, _ in demographic.filters)
    return [column for column in columns if column]


def with_person(entries: sa.FromClause, person: sa.FromClause) -> sa.Subquery:
    """Adds the columns of each entry's person, and their age if the year of birth is among those.

    `listed_person` is null for a person whom the site does not list.
    """
    added = [person.c.person_id.label("listed_person"), *(own for own in person.c if own.name != "person_id")]
    if "year_of_birth" in person.c:
        added.append(age_on(entries.c.start_date, person.c.year_of_birth).label("age"))
    on = person.c.person_id == entries.c.person_id
    return sa.select(entries, *added).outerjoin_from(entries, person, on).subquery()


def person_passes(demographic: Demographic, entry: sa.FromClause, members: ConceptSetMembers) -> Value:
    """Tests an entry that has been through `with_person`."""
    conditions = []
    for name, test in demographic.filters:
        column = "age" if name == "age" else DEMOGRAPHICS[name].column or name
        conditions.append(passes(entry.c[column], test, members))
    return sa.and_(entry.c.listed_person.is_not(None), *conditions)


def date_of(day: Day, entry: sa.FromClause) -> Value:
    return add_days(entry.c[_ANCHOR_COLUMNS[day.anchor]], day.offset)


def record_columns(scope: Scope) -> list[str]:
    """Lists the columns that `in_scope` needs of a record."""
    columns = ["person_id", "start_date"]
    if scope.ends:
        columns.append("end_date")
    if scope.same_visit:
        columns.append("visit_id")
    return columns


def in_scope(record: sa.FromClause, scope: Scope, entry: sa.FromClause) -> Value:
    """Tests whether a record belongs to an entry's person, and lies in the scope around that entry."""
    return of_entry(record, scope, entry) & _in_windows(record, scope, entry)


def of_entry(record: sa.FromClause, scope: Scope, entry: sa.FromClause) -> Value:
    """Tests whether a record belongs to an entry's person, and to its visit if the scope asks for that."""
    of_person = record.c.person_id == entry.c.person_id
    if scope.same_visit:
        return of_person & (record.c.visit_id == entry.c.visit_id)
    return of_person


def _in_windows(record: sa.FromClause, scope: Scope, entry: sa.FromClause) -> Value:
    conditions: list[Value] = []
    for column, windows in (("start_date", scope.starts), ("end_date", scope.ends)):
        conditions += [record.c[column] >= date_of(window.first, entry) for window in windows if window.first]
        conditions += [record.c[column] <= date_of(window.last, entry) for window in windows if window.last]
    if not scope.any_period:
        conditions.append(record.c.start_date.between(entry.c.period_start, entry.c.period_end))
    return sa.and_(*conditions or [whole(1) == whole(1)])


def with_reaches(
    entries: sa.FromClause, scopes: Sequence[Scope], records: sa.FromClause
) -> tuple[sa.FromClause, dict[Scope, Value]]:
    """Returns the entries, and for each scope the test whether a record's dates lie in it.

    The bounds of a window and of the observation period are combined once for each entry, not for each pair.
    """
    simple = [scope for scope in scopes if len(scope.starts) == 1 and not scope.any_period]
    bounds = []
    for number, scope in enumerate(simple):
        first, last = _observed_part(scope.starts[0], entries)
        bounds += [first.label(f"first_in_reach{number}"), last.label(f"last_in_reach{number}")]
    reaches = sa.select(entries, *bounds).subquery() if bounds else entries
    tests = {scope: _in_windows(records, scope, reaches) for scope in scopes}
    for number, scope in enumerate(simple):
        tests[scope] = records.c.start_date.between(*reaches.c[f"first_in_reach{number}", f"last_in_reach{number}"])
        if scope.ends:
            tests[scope] &= _in_windows(records, Scope(ends=scope.ends, any_period=True), reaches)
    return reaches, tests


def _observed_part(window: Window, entries: sa.FromClause) -> tuple[Value, Value]:
    """Gives the first and the last day of a window that lie in the entry's observation period."""
    first: Value = entries.c.period_start
    last: Value = entries.c.period_end
    if window.first:
        day = date_of(window.first, entries)
        first = sa.case((day < first, first), else_=day)
    if window.last:
        last = capped(date_of(window.last, entries), last)
    return first, last
