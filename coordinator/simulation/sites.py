"""Simulates one site: entries and predictors first, then outcomes for the rows that the study really selects."""

import datetime
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from coordinator.simulation.charts import Charts
from coordinator.simulation.proposals import Proposer
from coordinator.simulation.values import day_number
from models.samples import Wholes
from models.scoring import Floats, LinearModel, expit, logit
from phenotypes import english
from phenotypes.cohort_tables import emptying_rule, run_cohorts
from phenotypes.databases.duckdb import open_database
from phenotypes.errors import InputError
from phenotypes.extraction import Extract, Rows
from phenotypes.logic import Scope
from phenotypes.populations import Population
from phenotypes.predictors import CohortPredictor, EventPredictor, RecordPredictor
from study_packages.rehearsals import Rehearsal
from study_packages.study import Study

_USUAL_DATES = datetime.date(2018, 1, 1), datetime.date(2021, 12, 31)
_USUAL_OUTCOME_RATES = 0.05, 0.5  # a model's own mean risk is brought within these, so that sites have outcomes
_SHARE_LEAVING_EARLY = 0.05


@dataclass(frozen=True)
class Profile:
    """How one site differs from the middling one."""

    name: str
    seed: tuple[int, int]
    persons: int
    mean_age: float
    prevalence_factor: float
    outcome_odds_factor: float


def profiles(rehearsal: Rehearsal) -> list[Profile]:
    """The largest site comes first."""
    rng, count = np.random.default_rng(rehearsal.seed), rehearsal.sites
    spread = np.linspace(1, -1, count) if count > 1 else np.zeros(1)
    ages, prevalences, odds = (rng.permutation(spread) for _ in range(3))
    return [
        Profile(
            name=f"Simulated {number + 1:0{len(str(count))}}",
            seed=(rehearsal.seed, number),
            persons=round(rehearsal.persons * 2 ** spread[number]),
            mean_age=rehearsal.mean_age * (1 + 0.15 * ages[number]),
            prevalence_factor=1.4 ** prevalences[number],
            outcome_odds_factor=1.4 ** odds[number],
        )
        for number in range(count)
    ]


class SimulatedSite:
    def __init__(self, study: Study, rehearsal: Rehearsal, profile: Profile, folder: Path) -> None:
        self._study, self._rehearsal, self._profile, self._folder = study, rehearsal, profile, folder
        self._rng = np.random.default_rng(profile.seed)
        self._charts = Charts(study.concept_sets)
        ages = self._rng.normal(profile.mean_age, 2 + 0.28 * profile.mean_age, profile.persons).clip(0, 100)
        self._proposer = Proposer(study, self._charts, ages.astype(np.int64), self._rng)
        self._entry, self._exit, self._index = (np.zeros(profile.persons, dtype=np.int64) for _ in range(3))

    def write(self, refuse_empty: bool) -> None:
        self._propose_entries()
        self._proposer.shapes_persons = False
        self._propose_predictors()
        self._add_persons()
        extraction = self._study.extraction()
        self._charts.write(self._folder, extraction.plan.reads())
        with open_database(str(self._folder)) as database:
            extract = extraction.run(database)
        self._propose_outcomes(extract)
        self._charts.write(self._folder, extraction.plan.reads())
        if refuse_empty:
            self._refuse_empty(extract, extraction.cohort_names)

    def _propose_entries(self) -> None:
        populations = self._study.populations()
        assigned = self._rng.integers(len(populations), size=self._profile.persons)
        for number, population in enumerate(populations):
            who = np.flatnonzero(assigned == number)
            start = self._rng.integers(*_index_dates(population), len(who), endpoint=True)
            for spans in self._proposer.cohort(self._study.cohorts[population.target], who, start):
                self._entry[spans.who], self._exit[spans.who] = spans.start, spans.end
                self._index[spans.who] = getattr(spans, population.index)

    def _propose_predictors(self) -> None:
        events = {name: item for name, item in self._study.predictors.items() if isinstance(item, EventPredictor)}
        with_age = np.exp(0.02 * (self._proposer.ages - self._rehearsal.mean_age))
        for name, predictor in events.items():
            usual = self._rehearsal.prevalence.get(name, min(0.12, 10 / len(events)))
            share = expit(logit(np.array(usual)) + np.log(with_age * self._profile.prevalence_factor))
            who = np.flatnonzero(self._rng.random(len(share)) < share)
            if predictor.take == "count":
                who = np.repeat(who, 1 + self._rng.poisson(0.6, len(who)))
            around = self._proposer.spans_on(who, self._index[who])
            spans = self._proposer.within(Scope().narrowed(predictor), around)
            if isinstance(predictor, RecordPredictor):
                self._proposer.records(predictor, spans)
            elif isinstance(predictor, CohortPredictor):
                self._proposer.cohort(self._study.cohorts[predictor.cohort], who, spans.start)

    def _add_persons(self) -> None:
        study, proposer, count = self._study, self._proposer, self._profile.persons
        populations, cohorts = study.populations(), study.cohorts.values()
        before = max(*(item.washout for item in populations), *(item.observed_before for item in cohorts), 365)
        horizons = (item.days.last.offset if item.days.last else 365 for item in populations)
        after = max(*horizons, 0) + max(item.observed_after for item in cohorts)
        start = np.minimum(proposer.earliest, self._entry - before) - self._rng.integers(0, 1000, count)
        end = np.maximum(proposer.latest, self._exit + after) + self._rng.integers(0, 365, count)
        leaves_early = self._rng.random(count) < _SHARE_LEAVING_EARLY
        end = np.where(leaves_early, self._exit + self._rng.integers(0, after + 1, count), end)
        year = self._entry.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
        ids = np.arange(count) + 1
        self._charts.add("person", count, person_id=ids, year_of_birth=year - proposer.ages, **proposer.traits)
        self._charts.add(
            "observation_period",
            count,
            observation_period_id=ids,
            person_id=ids,
            observation_period_start_date=np.where(proposer.enters_on_period_start, self._entry, start),
            observation_period_end_date=end,
        )

    def _propose_outcomes(self, extract: Extract) -> None:
        # Analyses may share rows and an outcome; each row's fate is drawn once.
        drawn: dict[str, Wholes] = {}
        for analysis in self._study.analyses.values():
            rows = extract.rows[analysis.population()]
            earlier = drawn.get(analysis.outcome, rows.row_id[:0])
            drawn[analysis.outcome] = np.union1d(earlier, rows.row_id)
            if not len(rows.row_id):
                continue
            risk = self._true_risk(self._study.models[analysis.models[0]], rows)
            last = analysis.days.last
            horizon = last.offset - analysis.first_day.offset + 1 if last and last.anchor == "start" else 0
            wait = (self._rng.random(len(risk)) * np.maximum(rows.days_at_risk, horizon)).astype(np.int64)
            happens = (self._rng.random(len(risk)) < risk) & ~np.isin(rows.row_id, earlier) & (wait < rows.days_at_risk)
            who = rows.person_id[happens] - 1
            date = rows.index_date[happens].astype(np.int64) + analysis.first_day.offset + wait[happens]
            if analysis.first_day.anchor == "end":
                date += self._exit[who] - self._index[who]
            self._proposer.cohort(self._study.cohorts[analysis.outcome], who, date)

    def _true_risk(self, model: LinearModel, rows: Rows) -> Floats:
        own = model.linear_predictor(rows.predictors, len(rows.row_id))
        rate = self._rehearsal.outcome_rate or float(np.clip(expit(own).mean(), *_USUAL_OUTCOME_RATES))
        if (effects := self._rehearsal.effects) is not None:
            own = LinearModel(intercept=0.0, terms=effects).linear_predictor(rows.predictors, len(own))
        shift = brentq(lambda by: expit(own + by).mean() - rate, -own.max() - 50, -own.min() + 50)
        return expit(own + shift + math.log(self._profile.outcome_odds_factor))

    def _refuse_empty(self, extract: Extract, cohorts: list[str]) -> None:
        for name, analysis in self._study.analyses.items():
            passed = extract.rows[analysis.population()].entries.steps_passed
            if len(passed) and passed.max() < len(analysis.steps()):
                rule = english.step(analysis, analysis.steps()[passed.max()])
                raise InputError(f"In the rehearsal, the analysis '{name}' has no row that passes the rule: {rule}.")
        with open_database(str(self._folder)) as database:
            found = run_cohorts(database, self._study, cohorts)
            if empty := [name for name in cohorts if not found[name].num_rows]:
                raise InputError(
                    f"In the rehearsal, the cohort '{empty[0]}' stays empty: nobody is left after "
                    f"{emptying_rule(database, self._study, empty[0])}. Check that it does not contradict an "
                    "earlier rule, and that its concept sets do not exclude all that they include."
                )


def _index_dates(population: Population) -> tuple[int, int]:
    dates, (usual_first, usual_last) = population.index_dates, map(day_number, _USUAL_DATES)
    lasts = [day_number(date) for date in (dates and dates.last, population.follow_up_until) if date]
    if dates and dates.first:
        first = day_number(dates.first)
        return first, max(first, min(lasts, default=first + usual_last - usual_first))
    last = min(lasts, default=usual_last)
    return last - (usual_last - usual_first), last
