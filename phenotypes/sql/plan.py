"""A plan is the compiler's output. It lists named stages in running order, and what they read of the CDM."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import sqlalchemy as sa

from phenotypes.language.domains import DOMAINS
from phenotypes.language.local_data import ERA_SOURCES, MAPPED_COLUMNS, LocalData
from phenotypes.sql.columns import FORMER_NAMES, is_optional
from phenotypes.sql.expressions import Query, Value, whole
from phenotypes.sql.stand_ins import Row, literal_table, recoded_table

_PERSON_COLUMNS = {"person": "person_id"} | {domain.table: domain.person for domain in DOMAINS.values()}
PersonRanges = Sequence[tuple[int, int]]  # ranges of ids, which include both ends


@dataclass
class Stage:
    name: str
    purpose: str
    # Shared stages grow as they gain users, so their query is made only once the plan is complete.
    make_query: Callable[[], Query]
    is_read_once: bool = False  # a back end may then leave its query to the one that reads it

    @cached_property
    def query(self) -> Query:
        return self.make_query()

    def table(self, columns: Iterable[str]) -> sa.TableClause:
        return sa.table(self.name, *map(sa.column, columns))


class Plan:
    def __init__(
        self,
        stand_ins: Mapping[str, Sequence[Row]] | None = None,
        recoded: Mapping[str, Mapping[int, int]] | None = None,
        persons: PersonRanges | None = None,
    ) -> None:
        """Starts a plan without stages.

        `stand_ins` holds rows to read in place of some tables. `recoded` holds concepts to replace in some columns.
        With `persons`, only the records of those persons are read.
        """
        self._stand_ins = stand_ins or {}
        self._recoded = recoded or {}
        self._persons = persons
        self.stages: list[Stage] = []
        self._columns: dict[str, set[str]] = {}
        self._required: dict[str, set[str]] = {}
        self.replaced_tables: set[str] = set()  # the tables whose stand-ins were read
        self.disowned_eras: set[str] = set()  # the era tables that the site says it has nothing for
        self.derived_tables: set[str] = set()

    def read(
        self, table: str, *columns: str, optional: bool = False, if_present: Collection[str] = ()
    ) -> sa.FromClause:
        """Notes that the plan reads a CDM table, and returns it.

        An optional table that the site lacks is empty. A column of `if_present` that the site lacks is null.
        """
        needed = columns
        columns += tuple(if_present)
        if table in self._stand_ins:
            self.replaced_tables.add(table)
            return literal_table(dict.fromkeys(columns), self._stand_ins[table])
        former = [FORMER_NAMES[name] for name in columns if name in FORMER_NAMES]
        self._columns.setdefault(table, set()).update(columns, former)
        if not optional:
            self._required.setdefault(table, set()).update(needed)
        stored: sa.FromClause = sa.table(table, *map(sa.column, dict.fromkeys([*columns, *former])))
        if self._persons and table in _PERSON_COLUMNS:
            person = sa.column(_PERSON_COLUMNS[table], sa.BigInteger)
            self._columns[table].add(person.name)
            chosen = sa.or_(*(person.between(whole(low), whole(high)) for low, high in self._persons))
            stored = sa.select(stored).where(chosen).subquery()
        if former:
            stored = sa.select(*(_under_either_name(stored, name) for name in dict.fromkeys(columns))).subquery()
        return stored if self._recoded.keys().isdisjoint(columns) else recoded_table(stored, self._recoded)

    def growing_stage(self, kind: str, purpose: str, make_query: Callable[[], Query]) -> Stage:
        """Adds a stage whose query is made later, when all its users are known."""
        self.stages.append(Stage(f"s{len(self.stages) + 1}_{kind}", purpose, make_query))
        return self.stages[-1]

    def stage(self, kind: str, purpose: str, query: Query) -> sa.TableClause:
        return self.growing_stage(kind, purpose, lambda: query).table(query.selected_columns.keys())

    def replace_table(self, table: str, purpose: str, make_query: Callable[[list[str]], Query]) -> None:
        """Lets a first stage take the name of a table that the complete plan reads. `make_query` takes its columns."""
        columns = self.reads()[table]
        del self._columns[table]
        self._required.pop(table, None)
        self.stages.insert(0, Stage(table, purpose, partial(make_query, columns)))

    def read_as_empty(self, table: str) -> None:
        self.replace_table(table, f"Reading {table}", lambda columns: sa.select(literal_table(columns, ())))
        self.replaced_tables.add(table)

    def stands_in_for(self, table: str) -> bool:
        return table in self._stand_ins

    def reads(self) -> dict[str, list[str]]:
        """Lists every table and column that the plan reads."""
        for stage in self.stages:
            _ = stage.query  # a stage notes what it reads while its query is made
        return {table: sorted(columns) for table, columns in sorted(self._columns.items())}

    def required_reads(self) -> dict[str, list[str]]:
        """Lists what the plan reads, without the tables that a site may lack."""
        return {table: columns for table, columns in self.reads().items() if self.requires(table)}

    def requires(self, table: str) -> bool:
        return table in self._required

    def lacking_columns(self, table: str, stored: Collection[str]) -> list[str]:
        """Lists the columns that the plan needs of a table, and that are not among those stored."""
        # An optional table of concepts still needs its ids, or every descendant would look invalid.
        needed = self._required.get(table, set()) | (self._columns[table] & {"concept_id"})
        lacking = (name for name in needed if name not in stored and FORMER_NAMES.get(name, name) not in stored)
        return sorted(name for name in lacking if not is_optional(name))


def _under_either_name(table: sa.FromClause, name: str) -> Value:
    if name not in FORMER_NAMES:
        return table.c[name]
    return sa.func.coalesce(table.c[name], table.c[FORMER_NAMES[name]]).label(name)


def plan_for_site(local: LocalData, persons: PersonRanges | None = None) -> Plan:
    """Starts an empty plan that reads the CDM as the site describes it."""
    recoded = {MAPPED_COLUMNS[kind]: concepts for kind, concepts in local.concept_map.items() if concepts}
    plan = Plan({table: () for table in local.holds_no if table not in ERA_SOURCES}, recoded, persons)
    plan.disowned_eras = ERA_SOURCES.keys() & local.holds_no
    return plan
