"""Builds the stages that scan a table of records. One scan serves all the table's concept sets."""

from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa

from phenotypes.language.domains import Domain
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.placeholders import is_real_start
from phenotypes.sql.expressions import Query, Value, among, in_ranges
from phenotypes.sql.nearby import Near
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan, Stage
from phenotypes.sql.record_attributes import RecordAttributes
from phenotypes.sql.times import has_time_of_day, time_or_clock


class ConceptScan:
    """Selects the records of a table that belong to some concept sets, each tagged with its set."""

    def __init__(
        self, plan: Plan, members: ConceptSetMembers, persons: Persons, domain: Domain, concept_column: str
    ) -> None:
        self._plan = plan
        self._members = members
        self._periods = persons.periods
        self.domain = domain
        self._concept_column = concept_column
        self.set_ids: set[int] = set()
        self.columns: set[str] = set()
        self._needed: set[str] = set()

    def add(self, concept_sets: Sequence[str], record: RecordAttributes) -> list[int]:
        """Adds these sets and the record's columns. Returns the ids of the sets."""
        set_ids = sorted({self._members.id_of(name) for name in concept_sets})
        self.set_ids.update(set_ids)
        self.columns.update(name for name in record.columns if name not in (*PERIOD, "set_id"))
        self._needed.update(record.needed_columns())
        return set_ids

    def query(self, near: Near | None = None) -> Query:
        columns = sorted(self.columns)
        domain = self.domain
        reached = near.reach.columns(domain) if near else []
        is_own_concept = self._concept_column == domain.concept
        by_value = is_own_concept and "result" in domain.attributes and self._members.follow_values(self.set_ids)
        telling = [str(domain.attributes["result"].column), str(domain.source)] if by_value else []
        needed = [self._concept_column, domain.start, *(name for name in columns if name in self._needed), *reached]
        table = self._plan.read(domain.table, *needed, if_present=[*columns, *telling])
        members = self._members.of_sets(sorted(self.set_ids))
        rows = table
        if near:
            rows = table.join(near.spans, near.reach.may_hold(domain, table, near.spans))
        concept = table.c[self._concept_column]
        query = sa.select(members.c.set_id, *(table.c[name] for name in columns))
        query = query.join_from(rows, members, concept == members.c.concept_id)
        if by_value:
            result, source = table.c[tuple(telling)]
            query = self._members.with_right_values(query, self.set_ids, members.c.set_id, concept, result, source)
        return query.where(is_real_start(table.c[domain.start], self._periods))


class ConceptRecords:
    """Builds the stage of a scan that grows with each of its users."""

    def __init__(self, plan: Plan, persons: Persons, scan: ConceptScan) -> None:
        self._plan = plan
        self._persons = persons
        self._scan = scan
        self._near: Near | None = None
        table = scan.domain.table
        self._stage = plan.growing_stage(table, f"Reading {table}", lambda: scan.query(self._near))
        self._observed_ids: set[int] = set()

    def rows(
        self, concept_sets: Sequence[str], record: RecordAttributes, near: Near | None
    ) -> tuple[sa.TableClause, Value]:
        """Adds these sets and the record's columns to the stage. Returns its table, and the test for the sets.

        Either all its users give `near`, and it keeps only the records that one of them can reach, or none does.
        """
        if near:
            self._near = Near(near.spans, near.reach | self._near.reach) if self._near else near
        stage = self._stage
        # Readings, visits and records for predictors can be most of their table. A copy pays only if it is read again.
        can_be_most = self._scan.domain.charted or self._scan.domain.read_in_place or near is not None
        stage.is_read_once = can_be_most and not self._scan.set_ids
        set_ids = self._scan.add(concept_sets, record)
        if PERIOD[0] in record.columns:
            self._observed_ids.update(set_ids)
            stage = self._observed_stage
        table = stage.table(dict.fromkeys(["set_id", *record.columns]))
        return table, in_ranges(table.c.set_id, set_ids)

    @cached_property
    def _observed_stage(self) -> Stage:
        """Adds observation periods to the records that can be entries. One join serves any number of cohorts."""
        periods = self._persons.periods
        domain = self._scan.domain

        def query() -> Query:
            staged = self._stage.table(["set_id", *sorted(self._scan.columns)])
            on = self._persons.period_holds(staged.c[domain.person], staged.c[domain.start])
            rows = sa.select(staged, *self._persons.period_columns()).outerjoin_from(staged, periods, on)
            return rows.where(among(staged.c.set_id, sorted(self._observed_ids)))

        return self._plan.growing_stage("observed", self._stage.purpose, query)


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
