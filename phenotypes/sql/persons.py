"""Reads `person` and `observation_period` in such a way that a join with either cannot multiply a row."""

from functools import cached_property

import sqlalchemy as sa

from phenotypes.sql.dirty_data.placeholders import FIRST_REAL_YEAR, LAST_REAL_YEAR, NO_END, stated_end
from phenotypes.sql.expressions import Query, Value, date_value, whole, within
from phenotypes.sql.intervals import merged_where_few
from phenotypes.sql.plan import Plan, Stage
from phenotypes.sql.times import day_of

PERIOD = ("period_start", "period_end")

# These columns hold the month and the day of birth_datetime.
_FROM_BIRTH_TIME = {"month_of_birth_time": "month", "day_of_birth_time": "day"}
_HIGHEST = {"month_of_birth": 12, "day_of_birth": 31}


def period_end(start: Value, end: Value) -> Value:
    """Gives an observation period's end. One that has none lasts for good."""
    return sa.func.coalesce(stated_end(start, end), date_value(NO_END))


def _cleaned(person: sa.FromClause, name: str) -> Value:
    """Gives a column of `person`, with null in place of a placeholder."""
    if name in _HIGHEST:
        return within(person.c[name], 1, _HIGHEST[name])
    if name != "year_of_birth" and name not in _FROM_BIRTH_TIME:
        return person.c[name]
    born = day_of(person.c.birth_datetime)
    year, month, day = (sa.cast(sa.extract(part, born), sa.Integer) for part in ("year", "month", "day"))
    stated_year = within(person.c.year_of_birth, FIRST_REAL_YEAR, LAST_REAL_YEAR)
    if name == "year_of_birth":
        is_real = year.between(whole(FIRST_REAL_YEAR), whole(LAST_REAL_YEAR)) & (person.c.birth_datetime != whole(0))
        return sa.func.coalesce(stated_year, sa.case((is_real, year)))
    # ETLs that know only the year write the first of January.
    is_known = ((month > whole(1)) | (day > whole(1))) & (year == sa.func.coalesce(stated_year, year))
    return sa.case((is_known, month if _FROM_BIRTH_TIME[name] == "month" else day))


class Persons:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._columns: set[str] = set()

    def table(self, *columns: str) -> sa.TableClause:
        """Gives one row for each person. If a person is listed twice, each column takes the lower value."""
        self._columns.update(columns)
        return self._stage.table(["person_id", *columns])

    @property
    def knows_births(self) -> bool:
        """Says whether anything so far uses the year of birth."""
        return "year_of_birth" in self._columns

    @cached_property
    def _stage(self) -> Stage:
        return self._plan.growing_stage("persons", "Reading person", self._query)

    def _query(self) -> Query:
        columns = sorted(self._columns)
        stored = [name for name in columns if name not in _FROM_BIRTH_TIME]
        if "year_of_birth" in columns:
            stored.append("birth_datetime")
        person = self._plan.read("person", "person_id", *stored)
        lowest = (sa.func.min(_cleaned(person, name)).label(name) for name in columns)
        return sa.select(person.c.person_id, *lowest).group_by(person.c.person_id)

    @cached_property
    def periods(self) -> sa.TableClause:
        """Makes the stage of observation periods. A person's periods that share a day are joined into one."""
        names = "observation_period_start_date", "observation_period_end_date"
        table = self._plan.read("observation_period", "person_id", *names)
        start, stored_end = (table.c[name] for name in names)
        end = period_end(start, stored_end)
        periods = sa.select(table.c.person_id, start.label("start_date"), end.label("end_date")).where(start <= end)
        return self._plan.stage("periods", "Reading observation_period", merged_where_few(periods.subquery(), gap=0))

    def observed(self, records: sa.FromClause) -> sa.Subquery:
        """Selects the records that start in an observation period, each with that period."""
        on = self.period_holds(records.c.person_id, records.c.start_date)
        return sa.select(records, *self.period_columns()).join_from(records, self.periods, on).subquery()

    def period_columns(self) -> tuple[Value, Value]:
        return self.periods.c.start_date.label(PERIOD[0]), self.periods.c.end_date.label(PERIOD[1])

    def period_holds(self, person_id: sa.ColumnElement[int], date: sa.ColumnElement[object]) -> sa.ColumnElement[bool]:
        period = self.periods.c
        return (period.person_id == person_id) & date.between(period.start_date, period.end_date)
