"""Selects the records that definitions ask for, by their concepts and their filters."""

from collections.abc import Sequence

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS, PERSON, Domain, Link
from phenotypes.language.filters import Filter
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.open_stays import INPATIENT, OpenStays
from phenotypes.sql.dirty_data.placeholders import is_real_start
from phenotypes.sql.early_periods import EarlyPeriods
from phenotypes.sql.expressions import Value, date_value, days_between, whole
from phenotypes.sql.filters import passes
from phenotypes.sql.intervals import merged
from phenotypes.sql.nearby import Near
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan
from phenotypes.sql.record_attributes import RecordAttributes
from phenotypes.sql.record_stages import ConceptRecords, ConceptScan, TimedSince
from phenotypes.sql.times import time_or_clock


def split_concept_set(records: Records) -> tuple[Records, str | None]:
    """Splits off the concept set, if such records can be read for several sets in one pass."""
    if records.first or records.where is not None or not records.concepts or DOMAINS[records.domain].read_in_place:
        return records, None
    return records.model_copy(update={"concepts": None}), records.concepts


class RecordReader:
    def __init__(self, plan: Plan, members: ConceptSetMembers, persons: Persons) -> None:
        self._plan = plan
        self._members = members
        self._persons = persons
        self._concept_records: dict[tuple[str, str, bool], ConceptRecords] = {}
        self._timed_since: dict[tuple[str, str | None], TimedSince] = {}
        self.open_stays = OpenStays(plan)
        self.early_periods = EarlyPeriods(plan, persons)
        self.whole_tables: set[str] = set()  # the tables of which every concept is read

    def select(
        self,
        records: Records,
        names: Sequence[str],
        sets: Sequence[str] = (),
        near: Near | None = None,
        in_place: bool = False,
    ) -> sa.Select[*tuple[object, ...]]:
        """Selects the named attributes of the records. The caller must apply their `where`.

        With `sets`, it selects the records of each of these concept sets, and the attribute set_id tells them apart.
        With `near`, it may leave out the records that lie beyond its reach.
        With `in_place`, it scans the table itself, and not a stage that other queries share.
        """
        record = RecordAttributes(records)
        values = {name: record[name] for name in names}
        conditions = []
        joins: list[tuple[sa.Subquery, Value]] = []
        for name, test in records.filters:
            attribute = record.domain.attributes[name]
            if name == "during_visit":
                joins.append(self._during_visit(record, test))
            elif attribute.link and attribute.column:
                joins.append(self._linked(record, attribute.link, attribute.column, test, f"linked{len(joins)}"))
            else:
                conditions.append(passes(record.tested(name), test, self._members))
        if records.shift:
            conditions.append(record["end_date"] >= record["start_date"])
        if records.covering:
            for name, date in (("start_date", records.covering.first), ("end_date", records.covering.last)):
                if date:
                    conditions.append(date_value(date).between(record["start_date"], record["end_date"]))
                    values[name] = date_value(date)
            if "length" in values:
                values["length"] = days_between(
                    *(values.get(name, record[name]) for name in ("start_date", "end_date"))
                )
        if record.needs_birth_year:
            person = self._persons.table("year_of_birth").c
            born = sa.select(person.person_id.label("born"), person.year_of_birth.label("birth_year")).subquery()
            joins.append((born, born.c.born == record["person_id"]))
        concept = record["concept"] if record.needs_timed_since else None
        rows: sa.FromClause = self._matching(records, record, sets, "start_time" in names, near, in_place)
        if concept is not None:
            if (key := (record.domain.table, record.clock)) not in self._timed_since:
                self._timed_since[key] = TimedSince(self._plan, self._members, record.domain, record.clock)
            since = self._timed_since[key]
            since.of_every_concept |= not (records.concepts or sets)
            rows = rows.outerjoin(since.table, since.table.c.timed_concept == concept)
        self.open_stays.note_use_of(record.domain)
        self.early_periods.note_use_of(record.domain)
        if record.needs_inferred_end:
            rows = self.open_stays.joined(rows, record.domain)
        for other, on in joins:
            rows = rows.join(other, on)
        return sa.select(*(values[name].label(name) for name in names)).select_from(rows).where(*conditions)

    def observed(self, records: Records, names: Sequence[str]) -> sa.Subquery:
        """Selects attributes of the records that start in an observation period, each with that period."""
        is_staged = (records.concepts or records.source) and not DOMAINS[records.domain].read_in_place
        if is_staged and not (records.shift or records.covering):
            return self.select(records, [*names, *PERIOD]).where(sa.column(PERIOD[0]).is_not(None)).subquery()
        return self._persons.observed(self.select(records, names).subquery())

    def _linked(
        self, record: RecordAttributes, link: Link, column: str, test: Filter, alias: str
    ) -> tuple[sa.Subquery, Value]:
        """Returns the rows of another table that pass a filter, and the condition that joins a record to them."""
        table = self._persons.table(column) if link == PERSON else self._plan.read(link.table, column, *link.keys)
        keys = (table.c[key].label(f"{alias}_{key}") for key in link.keys)
        other = sa.select(*keys).where(passes(table.c[column], test, self._members)).distinct().subquery()
        own = (record["person_id"] if key == "person_id" else record.column(key) for key in link.keys)
        return other, sa.and_(*(theirs == ours for theirs, ours in zip(other.c, own, strict=True)))

    def _during_visit(self, record: RecordAttributes, test: Filter) -> tuple[sa.Subquery, Value]:
        """Returns the times in visits that pass a filter. They are merged, so that a record lies in at most one."""
        visits = Records.model_construct(domain="visit", filters=(("concept", test),))
        stay = merged(self.select(visits, ["person_id", "start_date", "end_date"]).subquery(), gap=0).subquery().c
        stays = sa.select(*(column.label(f"stay_{column.name}") for column in stay)).subquery()
        person, start, end = stays.c
        return stays, (person == record["person_id"]) & record["start_date"].between(start, end)

    def _matching(
        self,
        records: Records,
        record: RecordAttributes,
        sets: Sequence[str],
        by_time: bool,
        near: Near | None,
        in_place: bool,
    ) -> sa.Subquery:
        """Selects the columns noted so far, for the records that have the concepts or for each person's first one."""
        domain = record.domain
        if records.first:
            times = [record.column(f"{domain.start}time").nulls_last()] if by_time and domain.has_times else []
            if times and record.clock:
                stored = (record.column(name) for name in (domain.start, f"{domain.start}time", record.clock))
                times = [time_or_clock(*stored).nulls_last()]
            # Which of a day's records is the first matters only if more than its date is read.
            ids = [record["record_id"]] if record.columns.keys() - {domain.person, domain.start, *PERIOD} else []
            order = [record.column(domain.start), *times, *ids]
            rank = sa.func.row_number().over(partition_by=record["person_id"], order_by=order)
        wanted = [(sets[0] if sets else records.concepts, domain.concept), (records.source, domain.source)]
        tests = [(name, column) for name, column in wanted if name and column]
        # Few visits are admissions, so these are worth a copy, which all their uses share.
        are_admissions = records.domain == "visit" and tests and self._members.names_only(tests[0][0], INPATIENT)
        is_staged = are_admissions or (tests and not domain.read_in_place)
        staged_by = tests.pop(0) if is_staged else None
        conditions = [self._members.contains(name, record.column(column)) for name, column in tests]
        if domain.only_rows:
            conditions.append(record.column(domain.only_rows[0]) == domain.only_rows[1])
        if domain.is_event and not staged_by:
            conditions.append(is_real_start(record.column(domain.start), self._persons.periods))
        if not (sets or records.concepts or records.source):
            self.whole_tables.add(domain.table)
        columns = list(record.columns)
        table: sa.FromClause
        if staged_by and in_place:
            scan = self._scan(domain, staged_by[1])
            scan.add(sets or [staged_by[0]], record)
            table = scan.query().subquery()
        elif staged_by:
            if records.first or records.shift or records.covering:
                near = None  # these need records whose stored dates may lie anywhere
            staged = self._concept_records_of(domain, staged_by[1], near is not None)
            table, in_set = staged.rows(sets or [staged_by[0]], record, near)
            conditions.append(in_set)
        else:
            table = self._whole_table(record)
        query = sa.select(*(table.c[name] for name in columns)).where(*conditions)
        if not records.first:
            return query.subquery()
        ranked = query.add_columns(rank.label("position")).subquery()
        return sa.select(ranked).where(ranked.c.position == whole(1)).subquery()

    def _scan(self, domain: Domain, concept_column: str) -> ConceptScan:
        return ConceptScan(self._plan, self._members, self._persons, domain, concept_column)

    def _concept_records_of(self, domain: Domain, concept_column: str, are_near: bool) -> ConceptRecords:
        if (key := (domain.table, concept_column, are_near)) not in self._concept_records:
            self._concept_records[key] = ConceptRecords(self._plan, self._persons, self._scan(domain, concept_column))
        return self._concept_records[key]

    def _whole_table(self, record: RecordAttributes) -> sa.FromClause:
        domain = record.domain
        columns = list(record.columns)
        link = domain.concept_link
        if not link or not domain.concept:
            return self._plan.read(domain.table, *record.needed_columns(), if_present=columns)
        own = self._plan.read(domain.table, *link.keys, *(name for name in columns if name != domain.concept))
        other = self._plan.read(link.table, *link.keys, domain.concept)
        on = sa.and_(*(own.c[key] == other.c[key] for key in link.keys))
        return sa.select(own, other.c[domain.concept]).join_from(own, other, on).subquery()
