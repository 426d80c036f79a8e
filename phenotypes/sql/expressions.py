"""Expressions that databases spell differently, and small ones built from them."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Value = sa.ColumnElement[Any]
Query = sa.Select[*tuple[Any, ...]] | sa.CompoundSelect[*tuple[Any, ...]]
OLDEST_AGE = 120
_MOST_RANGES = 8
_LONGEST_LIST = 1000  # Oracle's limit for IN


class AddDays(FunctionElement[datetime.date]):
    type = sa.Date()
    inherit_cache = True


class DaysBetween(FunctionElement[int]):
    type = sa.Integer()
    inherit_cache = True


class NumberWithin(FunctionElement[int]):
    """Numbers the rows that share a value of the first argument, in the order of the other arguments."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(NumberWithin)
def _compile_number_within(element: NumberWithin, compiler: SQLCompiler, **options: Any) -> str:
    # Ordering by every column gives the same numbers however often a stage is evaluated.
    shared, *others = element.clauses
    return compiler.process(sa.func.row_number().over(partition_by=shared, order_by=others), **options)


@compiles(AddDays)
def _compile_add_days(element: AddDays, compiler: SQLCompiler, **options: Any) -> str:
    date, days = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({date} + {days})"


@compiles(DaysBetween)
def _compile_days_between(element: DaysBetween, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({end} - {start})"


def whole(number: int) -> Value:
    """Writes a whole number into the statement, where it uses up none of the driver's parameters."""
    return sa.literal_column(f"{number:d}", sa.Integer)


def add_days(date: Value, days: int | Value) -> Value:
    if isinstance(days, int):
        return AddDays(date, whole(days)) if days else date
    return AddDays(date, sa.cast(days, sa.Integer))


def days_between(start: Value, end: Value) -> Value:
    return DaysBetween(start, end)


def date_value(date: datetime.date) -> Value:
    return sa.cast(sa.literal_column(f"'{date.isoformat()}'"), sa.Date)


def age_on(date: Value, year_of_birth: Value) -> Value:
    """Computes an age as OHDSI does, as a difference of calendar years. An age that nobody has is null."""
    age = sa.cast(sa.extract("year", date) - year_of_birth, sa.Integer)
    return within(age, 0, OLDEST_AGE)


def within(value: Value, lowest: int, highest: int) -> Value:
    """Gives the value if it lies in this range, and otherwise null."""
    return sa.case((value.between(whole(lowest), whole(highest)), value))


def capped(value: Value, cap: Value) -> Value:
    """Gives the lesser of the two. A null value stays null, and a null cap has no effect."""
    return sa.case((value > cap, cap), else_=value)


def one_if(condition: Value) -> Value:
    """Gives 1 or 0, and never null, because not every database can select a boolean."""
    return sa.case((condition, whole(1)), else_=whole(0))


def among(value: Value, numbers: Iterable[int]) -> Value:
    """Tests whether a value is one of these numbers. A long list is split into several."""
    written = [f"{number:d}" for number in numbers]
    lists = (written[start : start + _LONGEST_LIST] for start in range(0, len(written) or 1, _LONGEST_LIST))
    return sa.or_(*(value.in_([sa.literal_column(", ".join(listed))]) for listed in lists))


def in_ranges(value: Value, numbers: Iterable[int]) -> Value:
    """Does what `among` does, more quickly where the numbers form a few unbroken runs."""
    ordered = sorted(set(numbers))
    firsts = sorted(set(ordered) - {number + 1 for number in ordered})
    lasts = sorted(set(ordered) - {number - 1 for number in ordered})
    if len(firsts) > _MOST_RANGES:
        return among(value, ordered)
    return sa.or_(
        *(
            value == whole(first) if first == last else value.between(whole(first), whole(last))
            for first, last in zip(firsts, lasts, strict=True)
        )
    )


def looked_up(key: Value, numbers: Mapping[int, int]) -> Value:
    """Gives the number that is listed for the key, which must be among those listed."""
    keys_of: dict[int, list[int]] = {}
    for listed, number in numbers.items():
        keys_of.setdefault(number, []).append(listed)
    *others, last = keys_of
    if not others:
        return whole(last)
    return sa.case(*((in_ranges(key, keys_of[number]), whole(number)) for number in others), else_=whole(last))


def stacked(queries: Sequence[Query]) -> Query:
    """Joins queries with UNION ALL."""
    return queries[0] if len(queries) == 1 else sa.union_all(*queries)


class WholeNumberRows(sa.TextClause):
    """A VALUES clause that remembers its rows, so that a warehouse which lacks VALUES can write them another way."""

    inherit_cache = True

    def __init__(self, names: Sequence[str], rows: Iterable[Sequence[int]]) -> None:
        self.names = names
        self.rows = list(rows)
        values = ", ".join(f"({', '.join(f'{number:d}' for number in row)})" for row in self.rows)
        super().__init__(f"SELECT * FROM (VALUES {values}) AS listed ({', '.join(names)})")


def whole_number_rows(names: Sequence[str], rows: Iterable[Sequence[int]]) -> sa.Subquery:
    """Writes a table into the statement. It holds numbers only, so an author's text cannot become SQL."""
    return WholeNumberRows(names, rows).columns(*map(sa.column, names)).subquery()
