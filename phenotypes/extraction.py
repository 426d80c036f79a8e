"""Runs populations and predictors on a database, and holds the columns that come back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phenotypes.cohorts import Definitions
from phenotypes.data_faults import fault_notes, faults_query
from phenotypes.databases.base import Columns, Database
from phenotypes.local_data import LocalData, MappedKind
from phenotypes.populations import Population
from phenotypes.predictors import CohortPredictor, EventPredictor, PersonPredictor, Predictor
from phenotypes.sql.cohorts import CohortCompiler
from phenotypes.sql.expressions import Query
from phenotypes.sql.plan import Plan
from phenotypes.sql.populations import index_rows, population_query
from phenotypes.sql.predictors import event_queries, person_query
from phenotypes.sql.stand_ins import Row
from phenotypes.vocabulary import Resolution, VocabularyQueries

Wholes = NDArray[np.int64]
Progress = Callable[[int, int, str], None]  # steps done, steps in all, and the one that starts


@dataclass(frozen=True)
class _Sparse:
    rows: Wholes | slice
    values: Wholes | int


@dataclass(frozen=True)
class _PredictorValues(Mapping[str, NDArray[np.float64]]):
    """Predictors by name for some index rows. They are kept sparse, and each is filled in when it is asked for."""

    _columns: Mapping[str, _Sparse]
    _all_rows: int
    _rows: Wholes

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        column = np.zeros(self._all_rows)
        column[self._columns[name].rows] = self._columns[name].values
        return column[self._rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


@dataclass(frozen=True)
class Entries:
    """Every entry of a target, with how many of the population's attrition steps it passes."""

    row_id: Wholes  # equal for the same person and date, in every population of one extraction
    person_id: Wholes
    steps_passed: Wholes


@dataclass(frozen=True)
class Rows:
    """One population, ordered by person and date."""

    entries: Entries
    row_id: Wholes
    person_id: Wholes
    index_date: NDArray[np.datetime64]
    outcome: NDArray[np.bool_]
    outcome_days: Wholes  # the number of different days at risk on which an outcome starts
    outcome_day: Wholes  # the first of them, counted from the index date; 0 without an outcome
    days_at_risk: Wholes  # 0 or less where observation ends before the time at risk starts
    cut_short: NDArray[np.bool_]  # observation ends before the time at risk would
    predictors: Mapping[str, NDArray[np.float64]]
    traits: Mapping[str, Wholes]  # columns of `person`, with 0 where they are missing


@dataclass(frozen=True)
class Extract:
    rows: dict[Population, Rows]
    vocabulary: Resolution
    absent_tables: list[str]  # that the study reads, and the site declares that it has nothing for
    mapped_kinds: list[MappedKind]  # that the study reads, and the site has a map of concepts for
    mapped_sets: list[str]  # that hold a concept on either side of those maps
    faults: list[str]
    answers: list[Columns]  # to the further queries of a run


class Extraction:
    """The compiled queries for some populations and their predictors."""

    def __init__(
        self,
        definitions: Definitions,
        populations: Sequence[Population],
        predictors: Mapping[str, Predictor],
        traits: Sequence[str] = (),
        local: LocalData | None = None,
        stand_ins: Mapping[str, Sequence[Row]] | None = None,
    ) -> None:
        self._predictors, self._traits, self._local = predictors, traits, local or LocalData()
        listed = list(predictors.values())
        self.plan = Plan(stand_ins or dict.fromkeys(self._local.holds_no, ()), self._local.concepts_by_column())
        compiler = self.compiler = CohortCompiler(definitions, self.plan)
        names = [name for population in populations for name in (population.target, population.outcome)]
        names += [item.cohort for item in listed if isinstance(item, CohortPredictor)]
        self.cohort_names = list(dict.fromkeys(names))
        cohorts = compiler.compile(self.cohort_names)
        needs_age = any(isinstance(item, PersonPredictor) and item.uses_age() for item in listed)
        rows = index_rows(compiler, cohorts, populations, needs_age)
        self._persons = person_query(compiler, rows, listed, traits)
        self._events = event_queries(compiler, cohorts, rows, listed)
        self._populations = {population: population_query(population, cohorts, rows) for population in populations}
        self._vocabulary = VocabularyQueries(compiler, definitions.concept_sets)
        self._faults = faults_query(compiler, needs_age)

    @property
    def queries(self) -> list[Query]:
        """What is fetched once the plan's stages have run."""
        return [self._persons, *self._events, *self._populations.values(), self._faults, *self._vocabulary.queries]

    def run(self, database: Database, progress: Progress = lambda *_: None, further: Sequence[Query] = ()) -> Extract:
        total = len(self.plan.stages) + 2 + len(self._populations)
        done = iter(range(total))
        progress(next(done), total, "Checking the tables")
        with database.running(self.plan):
            database.refuse_empty_tables(self.plan)
            for stage in self.plan.stages:
                progress(next(done), total, stage.purpose)
                database.run(stage)
            progress(next(done), total, "Computing predictors")
            fetched = database.fetch_each(
                [self._persons, *self._events, *self._populations.values(), self._faults, *further]
            )
            index = next(fetched)
            columns = self._predictor_columns(index, [next(fetched) for _ in self._events])
            rows = {}
            for population in self._populations:
                progress(next(done), total, f"Following {population.target} for {population.outcome}")
                rows[population] = _rows(next(fetched), len(population.steps()), index, columns, self._traits)
            faults, *answers = fetched
            vocabulary = self._vocabulary.run(database)
        kinds = list(self._local.mapped_kinds({name for names in self.plan.reads().values() for name in names}))
        mapped = {concept for kind in kinds for pair in self._local.concept_map[kind].items() for concept in pair}
        touched = [name for name, members in vocabulary.members.items() if not mapped.isdisjoint(members)]
        return Extract(rows, vocabulary, sorted(self.plan.stood_in), kinds, touched, fault_notes(faults), answers)

    def _predictor_columns(self, index: Columns, events: list[Columns]) -> dict[str, _Sparse]:
        by_tag = {}
        for found in events:
            order = np.argsort(found["tag"], kind="stable")
            tags, starts = np.unique(found["tag"][order], return_index=True)
            for tag, part in zip(tags, np.split(order, starts[1:]), strict=False):
                by_tag[tag] = found["row_id"][part], found["events"][part]
        columns, nothing = {}, np.zeros(0, dtype=np.int64)
        for tag, (name, predictor) in enumerate(self._predictors.items()):
            if isinstance(predictor, EventPredictor):
                rows, counts = by_tag.get(tag, (nothing, nothing))
                columns[name] = _Sparse(rows, counts if predictor.take == "count" else 1)
            else:
                columns[name] = _Sparse(slice(None), index[f"p{tag}"])
        return columns


def _rows(found: Columns, steps: int, index: Columns, predictors: dict[str, _Sparse], traits: Sequence[str]) -> Rows:
    kept = found["steps_passed"] == steps
    row_id, outcome_days = found["row_id"][kept], found["outcome_days"][kept]
    return Rows(
        entries=Entries(found["row_id"], index["person_id"][found["row_id"]], found["steps_passed"]),
        row_id=row_id,
        person_id=index["person_id"][row_id].astype(np.int64),
        index_date=index["start_date"][row_id].astype("datetime64[D]"),
        outcome=outcome_days > 0,
        outcome_days=outcome_days,
        outcome_day=found["outcome_day"][kept],
        days_at_risk=found["days_at_risk"][kept],
        cut_short=found["cut_short"][kept] == 1,
        traits={trait: index[trait][row_id] for trait in traits},
        predictors=_PredictorValues(predictors, len(index["person_id"]), row_id),
    )
