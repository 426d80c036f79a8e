"""Builds the stages that scan a table of records. One scan serves all the table's concept sets."""

from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa

from phenotypes.language.domains import Domain
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.placeholders import is_real_start
from phenotypes.sql.expressions import Query, Value, among, in_ranges
from phenotypes.sql.nearby import Reach
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan, Stage
from phenotypes.sql.record_attributes import RecordAttributes
from phenotypes.sql.times import has_time_of_day, time_or_clock

Spans = sa.TableClause | None


class ConceptRecords:
    """Builds a stage with the records of a table that belong to any concept set in use, each tagged with its set."""

    def __init__(
        self,
        plan: Plan,
        members: ConceptSetMembers,
        persons: Persons,
        domain: Domain,
        concept_column: str,
        spans: Spans,
    ) -> None:
        """With `spans`, the stage keeps only the records that lie within `reach` of them."""
        self._plan = plan
        self._members = members
        self._persons = persons
        self._periods = persons.periods
        self._domain = domain
        self._concept_column = concept_column
        self._spans = spans
        self.reach = Reach()
        self._set_ids: set[int] = set()
        self._columns: set[str] = set()
        self._needed: set[str] = set()
        self._stage = plan.growing_stage(domain.table, f"Reading {domain.table}", self._query)
        self._observed_ids: set[int] = set()

    def rows(self, concept_sets: Sequence[str], record: RecordAttributes) -> tuple[sa.TableClause, Value]:
        """Adds these sets and the record's columns to the stage. Returns its table, and the test for the sets."""
        columns = list(record.columns)
        self._needed.update(record.needed_columns())
        set_ids = sorted({self._members.id_of(name) for name in concept_sets})
        stage = self._stage
        # Readings, visits and records for predictors can be most of their table. A copy pays only if it is read again.
        can_be_most = self._domain.charted or self._domain.read_in_place or self._spans is not None
        stage.is_read_once = can_be_most and not self._set_ids
        self._set_ids.update(set_ids)
        self._columns.update(name for name in columns if name not in (*PERIOD, "set_id"))
        if PERIOD[0] in columns:
            self._observed_ids.update(set_ids)
            stage = self._observed_stage
        table = stage.table(dict.fromkeys(["set_id", *columns]))
        return table, in_ranges(table.c.set_id, set_ids)

    @cached_property
    def _observed_stage(self) -> Stage:
        """Adds observation periods to the records that can be entries. One join serves any number of cohorts."""
        periods = self._persons.periods

        def query() -> Query:
            staged = self._stage.table(["set_id", *sorted(self._columns)])
            on = self._persons.period_holds(staged.c[self._domain.person], staged.c[self._domain.start])
            rows = sa.select(staged, *self._persons.period_columns()).outerjoin_from(staged, periods, on)
            return rows.where(among(staged.c.set_id, sorted(self._observed_ids)))

        return self._plan.growing_stage("observed", self._stage.purpose, query)

    def _query(self) -> Query:
        columns = sorted(self._columns)
        reached = [] if self._spans is None else self.reach.columns(self._domain)
        domain = self._domain
        is_own_concept = self._concept_column == domain.concept
        by_value = is_own_concept and "result" in domain.attributes and self._members.follow_values(self._set_ids)
        telling = [str(domain.attributes["result"].column), str(domain.source)] if by_value else []
        needed = [self._concept_column, domain.start, *(name for name in columns if name in self._needed), *reached]
        table = self._plan.read(domain.table, *needed, if_present=[*columns, *telling])
        members = self._members.of_sets(sorted(self._set_ids))
        rows = table
        if self._spans is not None:
            rows = table.join(self._spans, self.reach.may_hold(self._domain, table, self._spans))
        concept = table.c[self._concept_column]
        query = sa.select(members.c.set_id, *(table.c[name] for name in columns))
        query = query.join_from(rows, members, concept == members.c.concept_id)
        if by_value:
            result, source = table.c[tuple(telling)]
            query = self._members.with_right_values(query, self._set_ids, members.c.set_id, concept, result, source)
        return query.where(is_real_start(table.c[domain.start], self._periods))


class TimedSince:
    """Builds a stage with the first date on which each concept of a charted table has a record with a time of day."""

    def __init__(self, plan: Plan, members: ConceptSetMembers, domain: Domain, clock: str | None) -> None:
        self._plan = plan
        self._clock = [clock] if clock else []
        self._members = members
        self._domain = domain
        self.of_every_concept = False
        stage = plan.growing_stage("timed", f"Reading {domain.table}", self._query)
        self.table = stage.table(["timed_concept", "timed_since"])

    def _query(self) -> Query:
        domain = self._domain
        assert domain.concept
        names = domain.concept, domain.start, f"{domain.start}time", *self._clock
        concept, date, stored_time, *clock = self._plan.read(domain.table, *names).c
        time = time_or_clock(date, stored_time, *clock) if clock else stored_time
        query = sa.select(concept.label("timed_concept"), sa.func.min(date).label("timed_since"))
        if not self.of_every_concept:
            query = query.where(concept.in_(sa.select(self._members.table.c.concept_id)))
        return query.where(has_time_of_day(date, time)).group_by(concept)
