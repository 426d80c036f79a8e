"""Compiles predictors of the person and of events: one join per window, returning only the values that are not 0."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.logic import Scope
from phenotypes.language.predictors import CohortPredictor, EventPredictor, Family, PersonPredictor, RecordPredictor
from phenotypes.language.windows import HOUR, Window, last_day_of
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.dirty_data.repeats import once_each, with_identity
from phenotypes.sql.expressions import Query, Value, one_if, stacked, whole
from phenotypes.sql.filters import in_scope, person_columns, person_passes, record_columns, with_person
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.records import split_concept_set
from phenotypes.sql.times import add_seconds

UNKNOWN_AGE = -1
BIRTH_DIGITS = 100  # An exact age comes back as one number: 650301 is 65 calendar years since a birth on 1 March.
_MIDDLE_OF_A_MONTH = 15
_MIDDLE_OF_A_YEAR = 7 * BIRTH_DIGITS + 1
ROWS_PER_TAG = 2**32  # a cell is one predictor in one row, and its number is tag * ROWS_PER_TAG + row_id
_BIRTH_DATE_COLUMNS = ["year_of_birth", "month_of_birth", "day_of_birth", "month_of_birth_time", "day_of_birth_time"]
_BIRTH_COLUMNS = {
    "age": ["year_of_birth"],
    "exact_age": _BIRTH_DATE_COLUMNS,
    "age_months": _BIRTH_DATE_COLUMNS,
    "month": [],
}


def person_query(
    compiler: CohortCompiler, index: IndexRows, predictors: Sequence[PersonPredictor], traits: Mapping[str, str]
) -> Query:
    """Selects the index rows in order, with the i-th predictor as the column `p<i>`.

    `traits` names further columns of `person` to select. They are 0 where they are missing.
    """
    tests = [item.demographic() for item in predictors]
    columns = set(traits.values())
    for item, test in zip(predictors, tests, strict=True):
        columns.update(person_columns(test) if test else _BIRTH_COLUMNS[str(item.person)])
    rows = with_person(index.table, compiler.persons.table(*sorted(columns)))
    values = [
        one_if(person_passes(test, rows, compiler.members)) if test else _number(item, rows)
        for item, test in zip(predictors, tests, strict=True)
    ]
    return sa.select(
        *rows.c[index.key],
        *(value.label(f"p{tag}") for tag, value in enumerate(values)),
        *(_trait(column, rows).label(trait) for trait, column in traits.items()),
    ).order_by(rows.c.row_id)


def _trait(column: str, rows: sa.FromClause) -> Value:
    value: Value = rows.c[column]
    if column == "year_of_birth":
        value = sa.case((rows.c.age.is_not(None), value))
    return sa.func.coalesce(value, whole(0))


def _number(predictor: PersonPredictor, rows: sa.FromClause) -> Value:
    """Computes a person's age in years or months, or the month of the index date."""
    date = rows.c.start_date
    month = sa.cast(sa.extract("month", date), sa.Integer)
    if predictor.person == "month":
        return month
    age: Value = rows.c.age
    if predictor.person == "age_months":
        birth_month, birth_day = _birthday(predictor, rows)
        not_yet = one_if(sa.extract("day", date) < birth_day)
        age = age * whole(12) + month - birth_month - not_yet
    elif predictor.person == "exact_age":
        birth_month, birth_day = _birthday(predictor, rows)
        birthday = birth_month * whole(BIRTH_DIGITS) + sa.func.coalesce(birth_day, whole(_MIDDLE_OF_A_MONTH))
        age = age * whole(BIRTH_DIGITS**2) + sa.func.coalesce(birthday, whole(_MIDDLE_OF_A_YEAR))
    return sa.func.coalesce(age, whole(UNKNOWN_AGE))


def _birthday(predictor: PersonPredictor, rows: sa.FromClause) -> tuple[Value, Value]:
    """Gives the month and the day of birth, each of which may be null."""
    month: Value = rows.c.month_of_birth
    day: Value = rows.c.day_of_birth
    if not predictor.basic_columns:
        month = sa.func.coalesce(month, rows.c.month_of_birth_time)
        day = sa.func.coalesce(day, sa.case((rows.c.month_of_birth_time == month, rows.c.day_of_birth_time)))
    return month, day


@dataclass(frozen=True)
class RowWindow:
    """Says where a record must lie, relative to an index row."""

    scope: Scope
    hours: Window | None
    under_way: bool
    # A window of days that ends on day 0 ends at the index time, so the record must start or end by then.
    has_started: bool
    has_ended: bool

    @classmethod
    def of(cls, predictor: EventPredictor, index: IndexRows) -> "RowWindow":
        scope = Scope(any_period=True).narrowed(predictor)
        started, ended = (index.with_times and last_day_of(windows) == 0 for windows in (scope.starts, scope.ends))
        return cls(scope, predictor.hours, predictor.under_way, started or predictor.under_way, ended)

    def columns(self) -> list[str]:
        columns = record_columns(self.scope)
        if self.hours or self.has_started:
            columns.append("start_time")
        if self.under_way or self.has_ended:
            columns.append("end_time")
        return columns

    def holds(self, records: sa.FromClause, rows: sa.TableClause) -> Value:
        record = records.c
        row = rows.c
        conditions = [in_scope(records, self.scope, rows)]
        if self.hours and self.hours.first:
            conditions.append(record.start_time >= add_seconds(row.start_time, self.hours.first.offset * HOUR))
        if self.hours and self.hours.last:
            conditions.append(record.start_time <= add_seconds(row.start_time, self.hours.last.offset * HOUR))
        if self.has_started:
            conditions.append(record.start_time <= row.start_time)
        if self.has_ended:
            conditions.append(record.end_time <= row.start_time)
        if self.under_way:
            conditions.append(sa.func.coalesce(record.end_time, row.start_time) >= row.start_time)
        return sa.and_(*conditions)


def event_queries(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> Iterator[tuple[Query, dict[str, int]]]:
    """Yields a query for each window, with the tag of each of its predictors.

    A query selects the cells that have events. If one of its predictors is a count, it also selects their number.
    """
    for window, records, tags in tagged_records(compiler, index, predictors):
        rows = index.table
        cell = cell_of(records.c.tag, rows.c.row_id)
        found = sa.select(cell).join_from(rows, records, window.holds(records, rows)).subquery()
        if any(predictors[name].take == "count" for name in tags):
            events = sa.cast(sa.func.count(), sa.Integer).label("events")
            yield sa.select(found.c.cell, events).group_by(found.c.cell), tags
        else:
            yield sa.select(found.c.cell).group_by(found.c.cell), tags


def tagged_records(
    compiler: CohortCompiler, index: IndexRows, predictors: Mapping[str, EventPredictor]
) -> Iterator[tuple[RowWindow, sa.Subquery, dict[str, int]]]:
    """Yields each window with the records that its predictors read, and the tag of each predictor's records."""
    by_window: dict[RowWindow, dict[tuple[Records | str, bool], dict[str, str | None]]] = {}
    for name, item in predictors.items():
        kind, concept_set = kind_of(item)
        # Without its concept set, a kind would equal that of a predictor of all the domain's records.
        by_set = concept_set is not None
        by_window.setdefault(RowWindow.of(item, index), {}).setdefault((kind, by_set), {})[name] = concept_set
    for window, kinds in by_window.items():
        columns = window.columns()
        tagged = []
        tags = {}
        for number, ((kind, _), sets) in enumerate(kinds.items()):
            tag: Value = whole(number)
            is_counted = any(predictors[name].take == "count" for name in sets)
            if isinstance(kind, str):
                cohort = compiler.cohort(kind, timed=columns != record_columns(window.scope))
                events = sa.select(*cohort.c[tuple(columns)])
            elif listed := [name for name in sets.values() if name]:
                near = index.near(predictors[name] for name in sets)
                names = [*columns, "set_id"]
                read = with_identity(names, DOMAINS[kind.domain]) if is_counted else names
                found = compiler.criteria.reader.select(kind, read, listed, near).subquery()
                if is_counted:
                    found = once_each(found, names).subquery()
                events = sa.select(*found.c[tuple(columns)])
                tag = found.c.set_id * whole(len(kinds)) + tag
            elif is_counted:
                events = compiler.criteria.select_once_each(kind, columns)
            else:
                events = compiler.criteria.select(kind, columns)
            tagged.append(events.add_columns(tag.label("tag")))
            for name, concept_set in sets.items():
                tags[name] = number + (compiler.members.id_of(concept_set) * len(kinds) if concept_set else 0)
        yield window, stacked(tagged).subquery(), tags


def cell_of(tag: Value, row_id: Value) -> Value:
    """One number for both the tag and the row is quicker to group, to fetch and to sort."""
    return (sa.cast(tag, sa.BigInteger) * whole(ROWS_PER_TAG) + row_id).label("cell")


def kind_of(predictor: EventPredictor) -> tuple[Records | str, str | None]:
    """Splits a predictor into what it reads (a cohort's name, or records) and its concept set.

    Predictors that differ only in their concept set are of one kind, and are read in one pass.
    """
    if isinstance(predictor, CohortPredictor):
        return predictor.cohort, None
    assert isinstance(predictor, RecordPredictor)
    return split_concept_set(predictor.records())


def family_query(compiler: CohortCompiler, index: IndexRows, family: Family) -> Query:
    """Counts the persons and rows that have each concept which could join a family, and sums those rows' ids."""
    window = RowWindow.of(family, index)
    rows = index.table
    records = compiler.criteria.select(family.records(), [*window.columns(), "concept"]).subquery()
    held = sa.select(rows.c.row_id, rows.c.person_id, records.c.concept).distinct()
    found = held.join_from(rows, records, window.holds(records, rows)).where(records.c.concept > whole(0)).subquery()
    if family.each == "ancestor":
        ancestry = compiler.plan.read("concept_ancestor", "ancestor_concept_id", "descendant_concept_id")
        above = sa.select(found.c.row_id, found.c.person_id, ancestry.c.ancestor_concept_id.label("concept"))
        on = ancestry.c.descendant_concept_id == found.c.concept
        found = above.join_from(found, ancestry, on).distinct().subquery()
    return sa.select(
        found.c.concept,
        sa.func.count(found.c.person_id.distinct()).label("persons"),
        sa.func.count().label("total"),
        sa.cast(sa.func.sum(found.c.row_id), sa.BigInteger).label("row_sum"),
    ).group_by(found.c.concept)
