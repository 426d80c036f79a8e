"""Runs populations and predictors on a database."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from fieldtest_core.arrays import GrowingArray
from fieldtest_core.formulas import parse_formula
from phenotypes.databases.base import ROWS_IN_A_PART, Answer, Columns, Database, Workspace
from phenotypes.databases.distributed import DistributedDatabase
from phenotypes.extraction.computed_columns import cell_columns, person_column
from phenotypes.extraction.dirty_rows import dirty_data_notes, dirty_rows_query, persons_without_births
from phenotypes.extraction.distributed_windows import DistributedWindows
from phenotypes.extraction.follow_up.endings import FollowedEntries
from phenotypes.extraction.follow_up.observation_ends import ObservationEnds
from phenotypes.extraction.follow_up.outcomes import CohortEntries, Outcomes
from phenotypes.extraction.population_rows import Follower, population_rows
from phenotypes.extraction.range_counts import RangeCounts
from phenotypes.extraction.range_summaries import summarised_cells
from phenotypes.extraction.rows import Column, Rows, SparseColumn
from phenotypes.extraction.scores import with_categories, with_scores
from phenotypes.extraction.series import Moments
from phenotypes.extraction.series_reading import SeriesReader
from phenotypes.extraction.spill import Spill
from phenotypes.extraction.vocabulary import Resolution, VocabularyQueries
from phenotypes.language.cohorts import Definitions
from phenotypes.language.local_data import LocalData, MappedKind
from phenotypes.language.populations import Population
from phenotypes.language.predictors import (
    CareSitePredictor,
    CohortPredictor,
    EventPredictor,
    Family,
    FormulaPredictor,
    PersonPredictor,
    Predictor,
    ValuePredictor,
)
from phenotypes.language.windows import DAY, Day
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query
from phenotypes.sql.follow_up import PersonsUntilDeath, last_dates_query
from phenotypes.sql.index_rows import IndexRows
from phenotypes.sql.plan import Plan, plan_for_site
from phenotypes.sql.populations import entry_moments_query, population_query
from phenotypes.sql.predictors.care_sites import care_site_query
from phenotypes.sql.predictors.events import event_queries, family_query, person_query
from phenotypes.sql.predictors.nested_windows import nested_queries
from phenotypes.sql.predictors.ranges import is_counted_by_ranges, range_queries
from phenotypes.sql.predictors.summaries import is_summary, summaries
from phenotypes.sql.predictors.values import value_queries

Progress = Callable[[int, int, str], None]  # takes the steps done, the steps in all, and the name of the next
_MOST_CELLS_FETCHED_WHOLE = 2**25  # of which few usually have an event


class RowLimit(Protocol):
    """Says how many index rows a run has memory for."""

    def allows(self, index_rows: int) -> bool: ...

    def refusal(self, index_rows: int) -> Exception: ...


@dataclass(frozen=True)
class Extract:
    rows: dict[Population, Rows]
    vocabulary: Resolution
    absent_tables: list[str]  # the study reads these, and the site has declared that it lacks them
    derived_tables: list[str]  # the site has no rows in these era tables, so they were derived
    mapped_kinds: list[MappedKind]  # the study reads these, and the site maps local concepts in them
    mapped_sets: list[str]  # these concept sets hold a concept that is mapped from or to
    dirty_data_notes: list[str]
    candidates: dict[str, Columns]  # for each family, the concepts that could be its members
    answers: list[Columns]  # the rows of the further queries that the caller added
    observation_ends: ObservationEnds | None = None  # None if every population ignores censoring
    without_births: tuple[int, int] = (0, 0)  # the persons without a possible year of birth, and all persons


class Extraction:
    """Compiles the queries for some populations and their predictors, and runs them."""

    def __init__(
        self,
        definitions: Definitions,
        populations: Sequence[Population],
        predictors: Mapping[str, Predictor],
        traits: Mapping[str, str] | None = None,
        local: LocalData | None = None,
        plan: Plan | None = None,
    ) -> None:
        """`traits` gives names to further columns of `person`."""
        self._predictors = predictors
        predictors = with_categories(predictors)
        self._traits = traits or {}
        self._local = local or LocalData()
        self._person_predictors = {name: item for name, item in predictors.items() if isinstance(item, PersonPredictor)}
        families = {name: item for name, item in predictors.items() if isinstance(item, Family)}
        self._event_predictors = {
            name: item for name, item in predictors.items() if isinstance(item, EventPredictor) and name not in families
        }
        self._value_predictors = {name: item for name, item in predictors.items() if isinstance(item, ValuePredictor)}
        self.plan = plan or plan_for_site(self._local)
        compiler = self.compiler = CohortCompiler(definitions, self.plan)
        self._definitions = definitions
        self._until_death = PersonsUntilDeath(self.plan, compiler.persons)
        self._compiler_until_death = compiler.with_persons(self._until_death)
        for timed in (False, True):
            of_kind = [item for item in populations if item.is_timed == timed]
            compiler.compile(
                (name for item in of_kind for name in item.cohorts if not self._counts_late_deaths(item, name)), timed
            )
        of_cohorts = (item.cohort for item in self._event_predictors.values() if isinstance(item, CohortPredictor))
        self.cohort_names = list(dict.fromkeys([*(name for item in populations for name in item.cohorts), *of_cohorts]))
        needs_age = any(item.uses_age() for item in self._person_predictors.values())
        with_times = any(item.is_timed for item in populations) or any(
            item.needs_times for item in (*self._event_predictors.values(), *families.values())
        )
        index = self._index = IndexRows(compiler, populations, needs_age, with_times)
        self._persons = person_query(compiler, index, list(self._person_predictors.values()), self._traits)
        summarised = {name: item for name, item in self._event_predictors.items() if is_summary(item)}
        counts = {name: item for name, item in self._event_predictors.items() if name not in summarised}
        by_ranges = {name: item for name, item in counts.items() if is_counted_by_ranges(item, index)}
        joined = {name: item for name, item in counts.items() if name not in by_ranges}
        self._events: list[tuple[Query, Mapping[str, int | range]]] = list(nested_queries(compiler, index, joined))
        nested = {name for _, tags in self._events for name in tags}
        others = {name: item for name, item in joined.items() if name not in nested}
        self._events += event_queries(compiler, index, others)
        self._summaries = list(summaries(compiler, index, summarised))
        self._ranges = list(range_queries(compiler, index, by_ranges))
        if care_sites := {name: item for name, item in predictors.items() if isinstance(item, CareSitePredictor)}:
            self._events.append(care_site_query(compiler, index, care_sites))
        self._values = list(value_queries(compiler, index, self._value_predictors))
        self._populations = {item: self._population_query(item) for item in map(_per_row, populations)}
        self._ending_cohorts = {
            (item, name): self._ending_cohort(item, name) for item in self._populations for name in item.cohorts[1:]
        }
        self._entry_moments = {table.name: entry_moments_query(table) for table in self._ending_cohorts.values()}
        self._families = {name: family_query(compiler, index, item) for name, item in families.items()}
        self._asked = populations
        self._vocabulary = VocabularyQueries(compiler, definitions.concept_sets)
        # The self-test's rows are not the site's, and this query is costly to plan.
        self._dirty_rows = [] if self.plan.stands_in_for("person") else [dirty_rows_query(compiler, index)]
        self._last_dates: list[Query] = []
        if any(item.allows_for_censoring for item in populations):
            self._last_dates.append(last_dates_query(self.plan, compiler.persons, self._until_death.deaths))

    def _counts_late_deaths(self, population: Population, cohort: str) -> bool:
        """Tells whether a cohort that ends rows has deaths among its entries, which count outside observation too."""
        has_deaths = any(records.domain == "death" for records in self._definitions.cohorts[cohort].entry)
        return population.allows_for_censoring and has_deaths and cohort != population.target

    def _ending_cohort(self, population: Population, cohort: str) -> sa.TableClause:
        """Compiles a population's outcome, or the cohort that competes with it."""
        compiler = self._compiler_until_death if self._counts_late_deaths(population, cohort) else self.compiler
        return compiler.cohort(cohort, population.is_timed)

    def _population_query(self, population: Population) -> Query:
        if not population.allows_for_censoring:
            return population_query(population, self._index, deaths=None, exit_is_its_own=True)
        exit = self._definitions.cohorts[population.target].exit
        exit_is_its_own = exit is None or exit == Day(0, "end")
        return population_query(population, self._index, self._until_death.deaths, exit_is_its_own)

    @property
    def queries(self) -> list[Query]:
        """Lists the queries that are fetched once the plan's stages have run."""
        return [*self._patient_queries(), *self._vocabulary.queries]

    def _patient_queries(self, with_records: bool = True) -> list[Query]:
        of_records = [*self._ranges, *self._values] if with_records else []
        of_predictors = [query for item in self._summaries for query in (item.of_cells, *item.of_ranges)]
        of_predictors += [query for query, _ in (*self._events, *of_records)]
        of_populations = [*self._last_dates, *self._entry_moments.values(), *self._populations.values()]
        return [self._persons, *of_predictors, *of_populations, *self._families.values(), *self._dirty_rows]

    def run(
        self,
        database: Database,
        progress: Progress = lambda *_: None,
        further: Sequence[Query] = (),
        limit: RowLimit | None = None,
    ) -> Extract:
        further_steps = 2 + len(self._populations)
        done = itertools.count()
        progress(next(done), len(self.plan.stages) + further_steps, "Checking the tables")
        with database.running(self.plan):
            total = len(self.plan.stages) + further_steps
            database.refuse_empty_tables(self.plan)
            for stage in self.plan.stages:
                progress(next(done), total, stage.purpose)
                database.run(stage)
            progress(next(done), total, "Computing predictors")
            with_records = not isinstance(database, DistributedDatabase)
            fetched = database.answers([*self._patient_queries(with_records), *further])
            index = _index_rows(_batches(next(fetched), self._persons, is_long=limit is not None), limit)
            moments = Moments(index["person_id"], index["time"])
            found = itertools.chain(
                self._columns(index, moments, fetched, database.workspace),
                self._window_columns(moments, fetched, database),
            )
            spill = Spill(database.workspace)
            columns = {name: own.kept_in(spill) if isinstance(own, SparseColumn) else own for name, own in found}
            columns = with_scores(columns, self._predictors, len(moments.time))
            ends = ObservationEnds.of(next(fetched).whole(), self._local) if self._last_dates else None
            is_long = len(moments.time) > ROWS_IN_A_PART
            entries = {
                name: CohortEntries(_batches(next(fetched), query, is_long), moments)
                for name, query in self._entry_moments.items()
            }
            traits = {trait: index[trait] for trait in self._traits}
            rows = {}
            for population, query in self._populations.items():
                progress(next(done), total, f"Following {population.target} for {population.outcome}")
                ending = (entries[self._ending_cohorts[population, name].name] for name in population.cohorts[1:])
                outcomes = Outcomes(population, moments, *ending)
                batches = _batches(next(fetched), query, is_long)
                follow_up = self._follow_up(population, moments, ends)
                rows[population] = population_rows(population, batches, moments, columns, traits, outcomes, follow_up)
            candidates = {name: next(fetched).whole() for name in self._families}
            dirty_rows = next(fetched).whole() if self._dirty_rows else {}
            answers = [answer.whole() for answer in fetched]
            vocabulary = self._vocabulary.run(database)
        kinds = list(self._local.mapped_kinds({name for names in self.plan.reads().values() for name in names}))
        mapped = {concept for kind in kinds for pair in self._local.concept_map[kind].items() for concept in pair}
        mapped_sets = [name for name, members in vocabulary.members.items() if not mapped.isdisjoint(members)]
        asked = {item: replace(rows[_per_row(item)], population=item) for item in self._asked}
        return Extract(
            asked,
            vocabulary,
            sorted(self.plan.replaced_tables),
            sorted(self.plan.derived_tables),
            kinds,
            mapped_sets,
            dirty_data_notes(dirty_rows),
            candidates,
            answers,
            ends,
            persons_without_births(dirty_rows),
        )

    def _follow_up(self, population: Population, moments: Moments, ends: ObservationEnds | None) -> Follower | None:
        if ends is None or not population.allows_for_censoring:
            return None
        is_of_death = all(records.domain == "death" for records in self._definitions.cohorts[population.outcome].entry)
        return lambda found: FollowedEntries(population, found, moments.time[found["row_id"]], ends, is_of_death)

    def _columns(
        self, index: Columns, moments: Moments, fetched: Iterator[Answer], workspace: Workspace
    ) -> Iterator[tuple[str, Column]]:
        for name, predictor in self._predictors.items():
            if isinstance(predictor, FormulaPredictor):
                yield name, parse_formula(predictor.formula)
        for tag, (name, item) in enumerate(self._person_predictors.items()):
            yield name, person_column(index.pop(f"p{tag}"), item, moments.time)
        for summary in self._summaries:
            joined = next(fetched).whole()
            batches = (batch for _ in summary.of_ranges for batch in next(fetched).parts)
            cells = itertools.chain([joined], summarised_cells(batches, moments, summary.take))
            yield from cell_columns(cells, summary.tags, self._event_predictors, workspace)
        for query, tags in self._events:
            is_long = len(moments.time) > ROWS_IN_A_PART or len(moments.time) * len(tags) > _MOST_CELLS_FETCHED_WHOLE
            yield from cell_columns(_batches(next(fetched), query, is_long), tags, self._event_predictors, workspace)

    def _window_columns(
        self, moments: Moments, fetched: Iterator[Answer], database: Database
    ) -> Iterator[tuple[str, Column]]:
        """Finds each row's window among its person's records: on a cluster's executors, or else here."""
        cluster = None
        if isinstance(database, DistributedDatabase):
            cluster = DistributedWindows(database, self._index, len(moments.time))
        for query, tags in self._ranges:
            takes = {name: (tag, self._event_predictors[name].take) for name, tag in tags.items()}
            if cluster:
                yield from cluster.counts(query, takes)
            else:
                counts = RangeCounts(next(fetched).parts, moments)
                yield from ((name, counts.column(tag, take)) for name, (tag, take) in takes.items())
        reader = SeriesReader(moments, database.workspace)
        for query, tags in self._values:
            predictors = {name: (tag, self._value_predictors[name]) for name, tag in tags.items()}
            if cluster:
                yield from cluster.values(query, predictors)
            else:
                yield from reader.columns(next(fetched).parts, predictors).items()


def _batches(answer: Answer, query: Query, is_long: bool) -> Iterator[Columns]:
    """Reads an answer in at least one batch. A short one is quicker to fetch whole."""
    if not is_long:
        return iter([answer.whole()])
    empty = {name: np.zeros(0, np.int64) for name in query.selected_columns.keys()}  # noqa: SIM118 (it is no dict)
    return itertools.chain([next(answer.parts, empty)], answer.parts)


def _per_row(population: Population) -> Population:
    """Gives the population whose rows are fetched. An analysis per person combines those rows after scoring."""
    return population.model_copy(update={"per": "row"})


def _index_rows(batches: Iterable[Columns], limit: RowLimit | None) -> Columns:
    """Reads the answer to `person_query`. Beyond the limit, the rows are only counted, to say what they would need."""
    columns: dict[str, GrowingArray] = {}
    count = 0
    for batch in batches:
        count += len(batch["person_id"])
        if limit is None or limit.allows(count):
            for name, values in _compact(batch).items():
                columns.setdefault(name, GrowingArray()).add(values)
    if limit and not limit.allows(count):
        raise limit.refusal(count)
    return {name: column.joined() for name, column in columns.items()}


def _compact(found: Columns) -> Columns:
    """Gives each index row one time, and stores the predictors of its person in no more bits than they need."""
    date = found.pop("start_date")
    if (time := found.pop("start_time", None)) is None:
        time = (date.astype("datetime64[D]").astype(np.int64) + 1) * DAY - 1
    keys = {"person_id": found.pop("person_id").astype(np.int64, copy=False), "time": time.astype(np.int64, copy=False)}
    return keys | {name: _narrowed(own) if re.fullmatch(r"p\d+", name) else own for name, own in found.items()}


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "i":
        return values
    return values.astype(np.min_scalar_type(-int(np.abs(values).max(initial=0)) - 1))
