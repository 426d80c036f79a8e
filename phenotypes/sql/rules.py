"""Evaluates criteria on entries, with one join and one aggregation for most of them together."""

import functools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from phenotypes.language.criteria import Criterion, Demographic, Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.logic import Logic, Scope, Tally, leaves, numbered, reduce, witnesses
from phenotypes.sql.concepts import ConceptSetMembers
from phenotypes.sql.dirty_data.repeats import once_each, with_identity
from phenotypes.sql.expressions import NumberWithin, Query, Value, in_ranges, looked_up, one_if, stacked, whole
from phenotypes.sql.filters import (
    in_scope,
    of_entry,
    person_columns,
    person_passes,
    record_columns,
    with_person,
    with_reaches,
)
from phenotypes.sql.nearby import Near
from phenotypes.sql.persons import PERIOD, Persons
from phenotypes.sql.plan import Plan
from phenotypes.sql.records import RecordReader, split_concept_set


def entry_columns(logics: Iterable[Logic]) -> list[str]:
    """Lists the columns that an entry needs for these criteria to be evaluated."""
    found = [leaf for logic in logics for leaf in leaves(logic)]
    scopes = [leaf.scope for leaf in found if isinstance(leaf, Tally)]
    tested = {name for leaf in found if isinstance(leaf, Demographic) for name, _ in leaf.filters}
    columns = ["person_id", "start_date"]
    if "end_date" in tested or any(scope.counts_from_end() for scope in scopes):
        columns.append("end_date")
    if any(scope.same_visit for scope in scopes):
        columns.append("visit_id")
    return columns


def are_charted(kinds: Iterable[Records]) -> bool:
    """Tells whether a person can have very many of these records on one day, as from a bedside monitor."""
    return any(DOMAINS[records.domain].charted for records in kinds)


class _Pass(NamedTuple):
    """Describes one reading of records. Those that differ only in their concept set are read together."""

    kind: Records
    by_set: bool
    once_each: bool


class CriteriaCompiler:
    def __init__(
        self, plan: Plan, members: ConceptSetMembers, persons: Persons, named: Mapping[str, Criterion]
    ) -> None:
        self._plan = plan
        self._members = members
        self._persons = persons
        self._named = named
        self.reader = RecordReader(plan, members, persons)
        self._evaluated: dict[tuple[Records, tuple[str, ...]], sa.FromClause] = {}

    def select(
        self, records: Records, names: Sequence[str], near: Near | None = None
    ) -> sa.Select[*tuple[object, ...]]:
        """Selects the named attributes of the records whose `where` holds."""
        if records.where is None:
            return self.reader.select(records, names, near=near)
        logic = reduce(records.where, self._named)
        columns = tuple(dict.fromkeys([*entry_columns([logic]), *(name for name in names if name not in PERIOD)]))
        if (records, columns) not in self._evaluated:
            entries = self._observed(records, columns, witnesses(logic))
            purpose = f"Checking {records.domain} records"
            [self._evaluated[records, columns]] = self.evaluate(entries, [records], [logic], purpose)
        return sa.select(*(self._evaluated[records, columns].c[name] for name in names))

    def select_once_each(self, records: Records, names: Sequence[str]) -> sa.Select[*tuple[object, ...]]:
        """Selects records that are to be counted, without their repeated loads."""
        found = self.select(records, with_identity(names, DOMAINS[records.domain])).subquery()
        return sa.select(once_each(found, names).subquery())

    def entries(self, records: Records, names: Sequence[str], needed: list[Tally] | None) -> sa.Subquery:
        """Selects the records that start in an observation period, each with that period.

        It may leave out those for which every tally in `needed` is zero.
        """
        if records.where is None:
            return self._observed(records, names, needed)
        return self.select(records, [*names, *PERIOD]).subquery()

    def _observed(self, records: Records, names: Sequence[str], needed: list[Tally] | None) -> sa.Subquery:
        if needed and DOMAINS[records.domain].read_in_place:
            return self._persons.observed(self._near(self.reader.select(records, names).subquery(), needed))
        return self.reader.observed(records, names)

    def _near(self, entries: sa.FromClause, tallies: Iterable[Tally]) -> sa.Subquery:
        """Keeps the entries that have a record of one of these tallies nearby. This cheaply drops most of very many."""
        by_scope: dict[Scope, list[Tally]] = {}
        for tally in tallies:
            by_scope.setdefault(tally.scope, []).append(tally)
        found = []
        for scope, of_scope in by_scope.items():
            # The observation period is not known yet, so the bounds that need it wait for the full check.
            reach = Scope(tuple(window.around_entry() for window in scope.starts), (), scope.same_visit, True)
            records, _ = self._tagged(of_scope, record_columns(reach))
            found.append(sa.select(entries).join_from(entries, records, in_scope(records, reach, entries)))
        return sa.select(stacked(found).subquery()).distinct().subquery()

    def evaluate(
        self, entries: sa.FromClause, kinds: Sequence[Records], logics: Sequence[Logic], purpose: str
    ) -> list[sa.FromClause]:
        """Selects, for each of the criteria, the entries that meet it. The entries are records of these kinds."""
        names = entries.c.keys()
        found = dict.fromkeys(leaf for logic in logics for leaf in leaves(logic))
        by_join: dict[object, list[Tally]] = {}
        for leaf in found:
            if isinstance(leaf, Tally):
                # Values that are counted as distinct differ in type, so they cannot share a column.
                join = (*record_columns(leaf.scope), leaf.distinct and leaf.records, leaf.distinct)
                by_join.setdefault(join, []).append(leaf)
        if by_join:
            number = NumberWithin(entries.c.person_id, *(entries.c[name] for name in names if name != "person_id"))
            entries = self._plan.stage("entries", purpose, sa.select(entries, number.label("entry")))
        rows = entries
        values: dict[Tally | Demographic, Value] = {}
        if demographics := [leaf for leaf in found if isinstance(leaf, Demographic)]:
            person = self._persons.table(*sorted({name for leaf in demographics for name in person_columns(leaf)}))
            rows = with_person(entries, person)
            values |= {leaf: one_if(person_passes(leaf, rows, self._members)) for leaf in demographics}
        row = rows.c
        by_number = {tally for logic in logics for tally in numbered(logic) if not tally.distinct}
        for tallies in by_join.values():
            counts = self._counts(entries, tallies, by_number, are_charted(kinds)).subquery()
            rows = rows.outerjoin(counts, (counts.c.person_id == row.person_id) & (counts.c.entry == row.entry))
            values |= {tally: sa.func.coalesce(counts.c[f"n{tag}"], whole(0)) for tag, tally in enumerate(tallies)}
        judged = sa.select(*row[tuple(names)]).select_from(rows)
        if len(logics) == 1:
            return [self._plan.stage("judged", purpose, judged.where(_holds(logics[0], values)))]
        verdicts = [one_if(_holds(logic, values)).label(f"holds{index}") for index, logic in enumerate(logics)]
        entry = self._plan.stage("judged", purpose, judged.add_columns(*verdicts)).c
        return [sa.select(*entry[tuple(names)]).where(entry[item.name] == whole(1)).subquery() for item in verdicts]

    def _counts(
        self, entries: sa.FromClause, tallies: list[Tally], by_number: Collection[Tally], by_day: bool
    ) -> Query:
        """Counts the records of each tally for each entry, as the column `n<i>`. The tallies read the same columns.

        With `by_day`, charted records are first counted for each day, and an entry is paired with those days.
        """
        distinct = tallies[0].distinct
        columns = list(dict.fromkeys([*record_columns(tallies[0].scope), distinct or "person_id"]))
        records, tags = self._tagged(tallies, columns, by_number, by_day)
        tags_by_scope: dict[Scope, set[int]] = {}
        for tally in tallies:
            tags_by_scope.setdefault(tally.scope, set()).update(tags[tally])
        reaches, in_window = with_reaches(entries, list(tags_by_scope), records)
        counts = []
        for number, tally in enumerate(tallies):
            is_counted = in_ranges(records.c.tag, tags[tally])
            if len(tags_by_scope) > 1:
                is_counted &= in_window[tally.scope]
            count: Value
            if distinct:
                count = sa.func.count(sa.case((is_counted, records.c[distinct])).distinct())
            elif by_day:
                count = sa.func.sum(sa.case((is_counted, records.c.alike)))
            else:
                count = sa.func.count(sa.case((is_counted, whole(1))))
            counts.append(count.label(f"n{number}"))
        on = of_entry(records, tallies[0].scope, reaches) & sa.or_(*in_window.values())
        keys = reaches.c.person_id, reaches.c.entry
        return sa.select(*keys, *counts).join_from(reaches, records, on).group_by(*keys)

    def _tagged(
        self, tallies: list[Tally], columns: Sequence[str], by_number: Collection[Tally] = (), by_day: bool = False
    ) -> tuple[sa.Subquery, dict[Tally, set[int]]]:
        """Selects each record once, with a tag that says which tallies count it. Returns the tags of each tally too.

        Repeated loads are removed only for the tallies in `by_number`, since they cannot change the others' verdicts.
        With `by_day`, the column `alike` says how many records a row stands for.
        """
        passes: dict[_Pass, dict[int, list[Tally]]] = {}
        set_names: dict[int, str] = {}
        for tally in tallies:
            for records in tally.records:
                kind, concept_set = (records, None) if tally in by_number else split_concept_set(records)
                set_id = 0
                if concept_set:
                    set_id = self._members.id_of(concept_set)
                    set_names[set_id] = concept_set
                one_pass = _Pass(kind, concept_set is not None, tally in by_number)
                passes.setdefault(one_pass, {}).setdefault(set_id, []).append(tally)
        tag_of: dict[tuple[Tally, ...], int] = {}
        tagged = []
        for one_pass, counted_by in passes.items():
            tags = {set_id: tag_of.setdefault(tuple(counting), len(tag_of)) for set_id, counting in counted_by.items()}
            if one_pass.by_set:
                sets = [set_names[set_id] for set_id in tags]
                found = self.reader.select(one_pass.kind, [*columns, "set_id"], sets).subquery()
                query = sa.select(*found.c[tuple(columns)], looked_up(found.c.set_id, tags).label("tag"))
            else:
                select = self.select_once_each if one_pass.once_each else self.select
                query = select(one_pass.kind, columns).add_columns(whole(tags[0]).label("tag"))
            if by_day and are_charted([one_pass.kind]):
                record = query.subquery().c
                query = sa.select(*record, sa.func.count().label("alike")).group_by(*record)
            elif by_day:
                query = query.add_columns(whole(1).label("alike"))
            tagged.append(query)
        of_tallies = {tally: {tag for counting, tag in tag_of.items() if tally in counting} for tally in tallies}
        return stacked(tagged).subquery(), of_tallies


def _holds(logic: Logic, values: Mapping[Tally | Demographic, Value]) -> Value:
    if isinstance(logic, Demographic):
        return values[logic] == whole(1)
    if isinstance(logic.counted, Tally):
        count = values[logic.counted]
    else:
        members = [_holds(member, values) for member in logic.counted]
        if logic.high is None and logic.low in (1, len(members)):
            return sa.or_(*members) if logic.low == 1 else sa.and_(*members)
        count = functools.reduce(operator.add, map(one_if, members))
    return count >= whole(logic.low) if logic.high is None else count.between(whole(logic.low), whole(logic.high))
