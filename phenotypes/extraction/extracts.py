"""Runs populations and predictors on a database."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sqlalchemy as sa

from fieldtest_core.formulas import parse_formula
from phenotypes.databases.base import ROWS_IN_A_PART, Answer, Columns, Database
from phenotypes.databases.distributed import DistributedDatabase
from phenotypes.extraction.ages import exact_ages
from phenotypes.extraction.dirty_rows import dirty_data_notes, dirty_rows_query, persons_without_births
from phenotypes.extraction.distributed_windows import DistributedWindows
from phenotypes.extraction.endings import FollowedEntries
from phenotypes.extraction.observation_ends import ObservationEnds
from phenotypes.extraction.population_rows import FollowUp, population_rows
from phenotypes.extraction.range_counts import RangeCounts
from phenotypes.extraction.range_summaries import summarised_cells
from phenotypes.extraction.rows import Column, DenseColumn, MeasuredColumn, Rows, SparseColumn
from phenotypes.extraction.scores import with_categories, with_scores
from phenotypes.extraction.series import Moments
from phenotypes.extraction.series_reading import SeriesReader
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
from phenotypes.sql.populations import Events, population_query
from phenotypes.sql.predictors.care_sites import care_site_query
from phenotypes.sql.predictors.events import ROWS_PER_TAG, event_queries, family_query, person_query
from phenotypes.sql.predictors.ranges import is_counted_by_ranges, range_queries
from phenotypes.sql.predictors.summaries import is_summary, summaries
from phenotypes.sql.predictors.values import value_queries

Progress = Callable[[int, int, str], None]  # takes the steps done, the steps in all, and the name of the next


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
        self._events = list(event_queries(compiler, index, joined))
        self._summaries = list(summaries(compiler, index, summarised))
        self._ranges = list(range_queries(compiler, index, by_ranges))
        if care_sites := {name: item for name, item in predictors.items() if isinstance(item, CareSitePredictor)}:
            self._events.append(care_site_query(compiler, index, care_sites))
        self._values = list(value_queries(compiler, index, self._value_predictors))
        self._populations = {
            item: population_query(item, self._events_of(item), index) for item in map(_per_row, populations)
        }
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

    def _events_of(self, population: Population) -> Events:
        def entries(cohort: str) -> sa.TableClause:
            compiler = self._compiler_until_death if self._counts_late_deaths(population, cohort) else self.compiler
            return compiler.cohort(cohort, population.is_timed)

        if not population.allows_for_censoring:
            return Events(entries(population.outcome))
        exit = self._definitions.cohorts[population.target].exit
        return Events(
            entries(population.outcome),
            self._until_death.deaths,
            entries(population.competing_cohort) if population.competing_cohort else None,
            exit_is_its_own=exit is None or exit == Day(0, "end"),
        )

    @property
    def queries(self) -> list[Query]:
        """Lists the queries that are fetched once the plan's stages have run."""
        return [*self._patient_queries(), *self._vocabulary.queries]

    def _patient_queries(self, with_records: bool = True) -> list[Query]:
        of_records = [*self._ranges, *self._values] if with_records else []
        of_predictors = [query for item in self._summaries for query in (item.of_cells, *item.of_ranges)]
        of_predictors += [query for query, _ in (*self._events, *of_records)]
        of_populations = [*self._last_dates, *self._populations.values()]
        return [self._persons, *of_predictors, *of_populations, *self._families.values(), *self._dirty_rows]

    def run(self, database: Database, progress: Progress = lambda *_: None, further: Sequence[Query] = ()) -> Extract:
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
            index = next(fetched).whole()
            moments = _moments(index)
            columns = dict(self._columns(index, moments, fetched))
            columns |= self._window_columns(moments, fetched, database)
            columns = with_scores(columns, self._predictors, len(moments.time))
            ends = ObservationEnds.of(next(fetched).whole(), self._local) if self._last_dates else None
            rows = {}
            for population in self._populations:
                progress(next(done), total, f"Following {population.target} for {population.outcome}")
                traits = {trait: index[trait] for trait in self._traits}
                batches = _batches(next(fetched), moments)
                follow_up = self._follow_up(population, moments, ends)
                rows[population] = population_rows(population, batches, moments, columns, traits, follow_up)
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

    def _follow_up(self, population: Population, moments: Moments, ends: ObservationEnds | None) -> FollowUp | None:
        if ends is None or not population.allows_for_censoring:
            return None
        is_of_death = all(records.domain == "death" for records in self._definitions.cohorts[population.outcome].entry)
        return lambda found: FollowedEntries(population, found, moments.time[found["row_id"]], ends, is_of_death)

    def _columns(self, index: Columns, moments: Moments, fetched: Iterator[Answer]) -> Iterator[tuple[str, Column]]:
        for name, predictor in self._predictors.items():
            if isinstance(predictor, FormulaPredictor):
                yield name, parse_formula(predictor.formula)
        for tag, (name, item) in enumerate(self._person_predictors.items()):
            values = index[f"p{tag}"]
            if item.person == "exact_age":
                values = exact_ages(values, moments.time)
            yield name, DenseColumn(np.where(values < 0, np.nan, values) if item.person == "age_months" else values)
        for summary in self._summaries:
            cells = [next(fetched).whole()]
            batches = (batch for _ in summary.of_ranges for batch in next(fetched).parts)
            cells.extend(summarised_cells(batches, moments, summary.take))
            found = {name: np.concatenate([some[name] for some in cells]) for name in cells[0]}
            yield from self._columns_of_cells(found, summary.tags, moments)
        for _, tags in self._events:
            yield from self._columns_of_cells(next(fetched).whole(), tags, moments)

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

    def _columns_of_cells(
        self, found: Columns, tags: Mapping[str, int], moments: Moments
    ) -> Iterator[tuple[str, Column]]:
        order = np.argsort(found["cell"]) if "events" in found else None
        cells = np.sort(found["cell"]) if order is None else found["cell"][order]
        row_ids = cells.astype(np.uint32)  # the low 32 bits of a cell hold its row
        for name, tag in tags.items():
            with_tag = slice(*np.searchsorted(cells, [tag * ROWS_PER_TAG, (tag + 1) * ROWS_PER_TAG]))
            if order is None or self._event_predictors[name].take == "presence":
                yield name, SparseColumn(len(moments.time), row_ids[with_tag], 1)
            elif self._event_predictors[name].can_be_missing:
                yield name, MeasuredColumn(row_ids[with_tag], found["events"][order[with_tag]])
            else:
                yield name, SparseColumn(len(moments.time), row_ids[with_tag], found["events"][order[with_tag]])


def _batches(answer: Answer, moments: Moments) -> Iterator[Columns]:
    """Reads an answer that has about a line for each index row. A short one is quicker to fetch whole."""
    if len(moments.time) > ROWS_IN_A_PART and (first := next(answer.parts, None)):
        return itertools.chain([first], answer.parts)
    return iter([answer.whole()])


def _per_row(population: Population) -> Population:
    """Gives the population whose rows are fetched. An analysis per person combines those rows after scoring."""
    return population.model_copy(update={"per": "row"})


def _moments(index: Columns) -> Moments:
    date = index.pop("start_date")
    person_id = index["person_id"].astype(np.int64, copy=False)
    if "start_time" in index:
        return Moments(person_id, index["start_time"].astype(np.int64, copy=False))
    return Moments(person_id, (date.astype("datetime64[D]").astype(np.int64) + 1) * DAY - 1)
