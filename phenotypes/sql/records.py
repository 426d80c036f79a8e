"""Reads the records that definitions ask for. One scan of a table serves all its concept sets."""

import datetime
from collections.abc import Sequence
from functools import cached_property

import sqlalchemy as sa

from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS, PERSON, Domain, Link
from phenotypes.language.filters import Filter
from phenotypes.language.windows import DAY, HOUR
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.open_stays import INPATIENT, VISIT_ID, OpenStays, stay_end
from phenotypes.sql.dirty_data.placeholders import is_real_start, stated_end
from phenotypes.sql.early_periods import EarlyPeriods
from phenotypes.sql.expressions import Query, Value, add_days, age_on, among, date_value, days_between, in_ranges, whole
from phenotypes.sql.filters import passes
from phenotypes.sql.intervals import merged
from phenotypes.sql.nearby import Near, Reach
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan, Stage
from phenotypes.sql.signs import OPERATOR, SOURCE_TEXT, beyond, has_signs, sign_of
from phenotypes.sql.times import add_seconds, end_of_day, has_time_of_day, time_on, time_or_clock

_OPEN_END = datetime.date(2099, 12, 31)
_ABNORMAL_RESULTS = (4155142, 4155143)
Spans = sa.TableClause | None


def split_concept_set(records: Records) -> tuple[Records, str | None]:
    """Splits off the concept set, if such records can be read for several sets in one pass."""
    if records.first or records.where is not None or not records.concepts or DOMAINS[records.domain].read_in_place:
        return records, None
    return records.model_copy(update={"concepts": None}), records.concepts


class _ConceptRecords:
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

    def rows(self, concept_sets: Sequence[str], record: "_Record") -> tuple[sa.TableClause, Value]:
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


class _TimedSince:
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


class _Record:
    """Gives a record's attributes as expressions, and notes which of the table's columns they need."""

    def __init__(self, records: Records) -> None:
        self._shift = records.shift
        self.domain = DOMAINS[records.domain]
        self.columns: dict[str, None] = {}
        self._is_basic = records.basic_columns
        self._end = None if self.domain.end_is_optional and self._is_basic else self.domain.end
        self._has_signs = has_signs(records)
        self.clock = None if self._is_basic else self.domain.clock
        self._optional: set[str] = set()
        self.needs_inferred_end = False
        self.needs_birth_year = False
        self.needs_timed_since = False

    def column(self, name: str | None) -> Value:
        assert name
        self.columns[name] = None
        return sa.column(name)

    def needed_columns(self) -> list[str]:
        """Lists the columns noted so far, without those that only refine a record where the site has them."""
        return [name for name in self.columns if name not in self._optional]

    @cached_property
    def _sign(self) -> Value:
        if OPERATOR not in self.columns:
            self._optional.add(OPERATOR)
        return sign_of(self.column(OPERATOR), self.column(SOURCE_TEXT))

    def tested(self, name: str) -> Value:
        """Gives an attribute as a filter sees it. A result such as "<50" lies just beyond its number."""
        if name == "operator":
            self._optional.discard(OPERATOR)
        if name == "value" and self._has_signs:
            return beyond(self[name], self._sign)
        return self[name]

    @cached_property
    def _recorded_end(self) -> Value:
        start = self.column(self.domain.start)
        rule = self.domain.missing_end
        if rule == "stay":
            self.needs_inferred_end = True
            self.column(self.domain.person)
            self.column(VISIT_ID)
            return stay_end(start, self.column(self._end))
        ends = [stated_end(start, self.column(self._end))] if self._end else []
        if rule == "days_supply":
            ends.append(add_days(start, self.column("days_supply")))
        if rule:
            ends.append(date_value(_OPEN_END) if rule == "open" else add_days(start, 1))
        return sa.func.coalesce(*ends) if len(ends) > 1 else ends[0]

    def _anchor(self, side: str) -> tuple[str, int]:
        """Says which of the record's own dates gives its start or its end, and how many days are added to it."""
        if self._shift is None:
            return side, 0
        day = self._shift.start if side == "start" else self._shift.end
        return day.anchor, day.offset

    def _date(self, side: str) -> Value:
        anchor, offset = self._anchor(side)
        return add_days(self.column(self.domain.start) if anchor == "start" else self._recorded_end, offset)

    def _time(self, side: str) -> Value:
        anchor, offset = self._anchor(side)
        domain = self.domain
        date = self.column(domain.start) if anchor == "start" else self._recorded_end
        column = domain.start if anchor == "start" else self._end
        if not (column and domain.has_times):
            return add_seconds(end_of_day(date), offset * DAY)
        # The CDM writes an unknown time as midnight. Midnight counts as a real time only if the concept had times of
        # day on an earlier date, so that no later record can change a predictor.
        first_second = whole(1)
        if domain.charted:
            self.needs_timed_since = True
            first_second = sa.case((sa.column("timed_since") < date, whole(0)), else_=whole(1))
        time = self.column(f"{column}time")
        if self.clock:
            time = time_or_clock(date, time, self.column(self.clock))
        return add_seconds(time_on(date, time, first_second), offset * DAY)

    def __getitem__(self, name: str) -> Value:
        domain = self.domain
        match name:
            case "person_id":
                return self.column(domain.person)
            case "period_start" | "period_end" | "set_id":
                return self.column(name)
            case "record_id":
                return self.column(domain.record_id)
            case "source":
                return self.column(domain.source)
            case "concept":
                # A death has one cause even where none is recorded.
                concept = self.column(domain.concept)
                return sa.func.coalesce(concept, whole(0)) if domain.table == "death" else concept
            case "visit_id":
                return self.column("visit_occurrence_id") if domain.has_visit else sa.cast(sa.null(), sa.BigInteger)
            case "start_date" | "end_date":
                return self._date(name.removesuffix("_date"))
            case "start_time" | "end_time":
                return self._time(name.removesuffix("_time"))
            case "length_hours":
                return sa.cast(self["end_time"] - self["start_time"], sa.Double).op("/")(whole(HOUR))
            case "length":
                return days_between(self["start_date"], self["end_date"])
            case "age" | "age_at_end":
                self.needs_birth_year = True
                return age_on(self._date("start" if name == "age" else "end"), sa.column("birth_year"))
            case "range_low_ratio" | "range_high_ratio":
                return self.tested("value").op("/")(sa.func.nullif(self[name.removesuffix("_ratio")], whole(0)))
            case "sign":
                return self._sign
            case "below_range" | "in_range" | "above_range":
                # As in FeatureExtraction, a record needs both limits, and is in range if it has no value.
                value = self.tested("value")
                group = sa.case(
                    (self["range_low"].is_(None) | self["range_high"].is_(None), sa.null()),
                    (value < self["range_low"], whole(0)),
                    (value > self["range_high"], whole(2)),
                    else_=whole(1),
                )
                return group == whole(("below_range", "in_range", "above_range").index(name))
            case "unit_digits":
                # Not every database has a remainder operator.
                thousands = sa.func.floor(sa.cast(self["unit"], sa.Double).op("/")(whole(1000)))
                return self["unit"] - thousands * whole(1000)
            case "abnormal":
                value = self.tested("value")
                outside = (value < self["range_low"]) | (value > self["range_high"])
                return outside | among(self["result"], _ABNORMAL_RESULTS)
        return self.column(domain.attributes[name].column)


class RecordReader:
    def __init__(self, plan: Plan, members: ConceptSetMembers, persons: Persons) -> None:
        self._plan = plan
        self._members = members
        self._persons = persons
        self._concept_records: dict[tuple[str, str, bool], _ConceptRecords] = {}
        self._timed_since: dict[tuple[str, str | None], _TimedSince] = {}
        self.open_stays = OpenStays(plan)
        self.early_periods = EarlyPeriods(plan, persons)
        self.whole_tables: set[str] = set()  # the tables of which every concept is read

    def select(
        self, records: Records, names: Sequence[str], sets: Sequence[str] = (), near: Near | None = None
    ) -> sa.Select[*tuple[object, ...]]:
        """Selects the named attributes of the records. The caller must apply their `where`.

        With `sets`, it selects the records of each of these concept sets, and the attribute set_id tells them apart.
        With `near`, it may leave out the records that lie beyond its reach.
        """
        record = _Record(records)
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
        rows: sa.FromClause = self._matching(records, record, sets, "start_time" in names, near)
        if concept is not None:
            if (key := (record.domain.table, record.clock)) not in self._timed_since:
                self._timed_since[key] = _TimedSince(self._plan, self._members, record.domain, record.clock)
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

    def _linked(self, record: _Record, link: Link, column: str, test: Filter, alias: str) -> tuple[sa.Subquery, Value]:
        """Returns the rows of another table that pass a filter, and the condition that joins a record to them."""
        table = self._persons.table(column) if link == PERSON else self._plan.read(link.table, column, *link.keys)
        keys = (table.c[key].label(f"{alias}_{key}") for key in link.keys)
        other = sa.select(*keys).where(passes(table.c[column], test, self._members)).distinct().subquery()
        own = (record["person_id"] if key == "person_id" else record.column(key) for key in link.keys)
        return other, sa.and_(*(theirs == ours for theirs, ours in zip(other.c, own, strict=True)))

    def _during_visit(self, record: _Record, test: Filter) -> tuple[sa.Subquery, Value]:
        """Returns the times in visits that pass a filter. They are merged, so that a record lies in at most one."""
        visits = Records.model_construct(domain="visit", filters=(("concept", test),))
        stay = merged(self.select(visits, ["person_id", "start_date", "end_date"]).subquery(), gap=0).subquery().c
        stays = sa.select(*(column.label(f"stay_{column.name}") for column in stay)).subquery()
        person, start, end = stays.c
        return stays, (person == record["person_id"]) & record["start_date"].between(start, end)

    def _matching(
        self, records: Records, record: _Record, sets: Sequence[str], by_time: bool, near: Near | None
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
        if staged_by:
            if records.first or records.shift or records.covering:
                near = None  # these need records whose stored dates may lie anywhere
            table, in_set = self._concept_records_of(domain, staged_by[1], near).rows(sets or [staged_by[0]], record)
            conditions.append(in_set)
        else:
            table = self._whole_table(record)
        query = sa.select(*(table.c[name] for name in columns)).where(*conditions)
        if not records.first:
            return query.subquery()
        ranked = query.add_columns(rank.label("position")).subquery()
        return sa.select(ranked).where(ranked.c.position == whole(1)).subquery()

    def _concept_records_of(self, domain: Domain, concept_column: str, near: Near | None) -> _ConceptRecords:
        if (key := (domain.table, concept_column, near is not None)) not in self._concept_records:
            spans = near.spans if near else None
            self._concept_records[key] = _ConceptRecords(
                self._plan, self._members, self._persons, domain, concept_column, spans
            )
        if near:
            self._concept_records[key].reach |= near.reach
        return self._concept_records[key]

    def _whole_table(self, record: _Record) -> sa.FromClause:
        domain = record.domain
        columns = list(record.columns)
        link = domain.concept_link
        if not link or not domain.concept:
            return self._plan.read(domain.table, *record.needed_columns(), if_present=columns)
        own = self._plan.read(domain.table, *link.keys, *(name for name in columns if name != domain.concept))
        other = self._plan.read(link.table, *link.keys, domain.concept)
        on = sa.and_(*(own.c[key] == other.c[key] for key in link.keys))
        return sa.select(own, other.c[domain.concept]).join_from(own, other, on).subquery()
