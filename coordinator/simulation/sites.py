"""Simulates one site: entries and predictors first, then outcomes for the rows that the study really selects."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from coordinator.simulation.charts import Charts
from coordinator.simulation.proposals import Proposer
from coordinator.simulation.values import day_number
from models.samples import Wholes
from models.scoring import Floats, FrozenModel, expit, factors, logit
from phenotypes import english
from phenotypes.cohort_tables import emptying_rule, run_cohorts
from phenotypes.databases.opening import open_database
from phenotypes.errors import InputError
from phenotypes.extraction import Extract, Rows
from phenotypes.logic import Scope
from phenotypes.populations import Population
from phenotypes.predictors import CohortPredictor, EventPredictor, RecordPredictor
from study_packages.rehearsals import Fault, FaultKind, Rehearsal
from study_packages.study import Study

_USUAL_DATES = datetime.date(2018, 1, 1), datetime.date(2021, 12, 31)
_USUAL_OUTCOME_RATES = 0.05, 0.5  # a model's own mean risk is brought within these, so that sites have outcomes
_SHARE_LEAVING_EARLY = 0.05
_MILD_VARIATION = 0.3
# The sizes of the faults that can be planted.
_SHARE_OF_RECORDS_LOST, _OLDEST_AGE, _ODDS_FACTOR, _SHARE_LOST_TO_FOLLOW_UP, _MONTHS = 0.8, 55, 2, 0.5, 12


@dataclass(frozen=True)
class Profile:
    """How one site differs from the middling one."""

    name: str
    seed: tuple[int, int]
    persons: int
    mean_age: float
    prevalence_factor: float
    outcome_odds_factor: float
    faults: Sequence[Fault]


def profiles(rehearsal: Rehearsal) -> list[Profile]:
    """The largest site comes first."""
    rng, count = np.random.default_rng(rehearsal.seed), rehearsal.sites
    spread = np.linspace(1, -1, count) if count > 1 else np.zeros(1)
    variation = (_MILD_VARIATION if rehearsal.faults else 1) if rehearsal.variation is None else rehearsal.variation
    ages, prevalences, odds = (variation * rng.permutation(spread) for _ in range(3))
    return [
        Profile(
            name=f"Simulated {number + 1:0{len(str(count))}}",
            seed=(rehearsal.seed, number),
            persons=round(rehearsal.persons * 2 ** spread[number]),
            mean_age=rehearsal.mean_age * (1 + 0.15 * ages[number]),
            prevalence_factor=1.4 ** prevalences[number],
            outcome_odds_factor=1.4 ** odds[number],
            faults=[fault for fault in rehearsal.faults if fault.site == number + 1],
        )
        for number in range(count)
    ]


class SimulatedSite:
    def __init__(
        self, study: Study, rehearsal: Rehearsal, profile: Profile, folder: Path, intercepts: dict[str, float]
    ) -> None:
        """`intercepts` is shared by all sites and filled by the first, so that other patients mean other risks."""
        self._intercepts = intercepts
        self._study, self._rehearsal, self._profile, self._folder = study, rehearsal, profile, folder
        self._rng = np.random.default_rng(profile.seed)
        self._charts = Charts(study.concept_sets)
        ages = self._rng.normal(profile.mean_age, 2 + 0.28 * profile.mean_age, profile.persons).clip(0, 100)
        if self._planted("case-mix"):
            ages = np.where(
                ages > _OLDEST_AGE, self._rng.choice(np.append(ages[ages <= _OLDEST_AGE], _OLDEST_AGE), len(ages)), ages
            )
        self._proposer = Proposer(study, self._charts, ages.astype(np.int64), self._rng)
        self._entry, self._exit, self._index = (np.zeros(profile.persons, dtype=np.int64) for _ in range(3))

    def write(self, refuse_empty: bool) -> None:
        self._propose_entries()
        self._proposer.shapes_persons = False
        self._propose_predictors()
        self._add_persons(self._proposer.ages)
        self._add_periods()
        extraction = self._study.extraction()
        self._charts.write(self._folder, extraction.plan.reads())
        with open_database(str(self._folder)) as database:
            extract = extraction.run(database)
        self._propose_outcomes(extract)
        self._damage_records()
        self._charts.write(self._folder, extraction.plan.reads())
        if refuse_empty:
            self._refuse_empty(extract, extraction.cohort_names)

    def _planted(self, kind: FaultKind) -> list[str]:
        """The predictors that have this fault here. A fault of the whole site gives one empty name."""
        suited = [*self._rehearsal.suited_to(kind, self._study), ""]
        return [fault.predictor or suited[0] for fault in self._profile.faults if fault.kind == kind]

    def _damage_records(self) -> None:
        """Outcomes follow from the patients as they are; these faults change only what the database says of them."""
        if lost := self._planted("under-recording"):
            self._charts.drop(
                None, lambda batch: batch.purpose in lost and self._rng.random(batch.count) < _SHARE_OF_RECORDS_LOST
            )
        if sets := [item for name in self._planted("vocabulary") for item in self._study.sets_of_predictor(name)]:
            members = np.concatenate([self._charts.pools[name] for name in sets])
            ends = "ancestor_concept_id", "descendant_concept_id"
            self._charts.drop(
                "concept_ancestor",
                lambda batch: (
                    np.isin(batch.columns[ends[1]], members)
                    & np.not_equal(batch.columns[ends[0]], batch.columns[ends[1]])
                ),
            )
        if self._planted("unit-mismatch"):
            self._charts.drop("person", lambda _: True)
            self._add_persons(self._proposer.ages * _MONTHS)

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
            self._charts.purpose = name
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
        self._charts.purpose = None

    def _add_persons(self, ages: Wholes) -> None:
        year = self._entry.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
        ids = np.arange(len(ages)) + 1
        self._charts.add("person", len(ids), person_id=ids, year_of_birth=year - ages, **self._proposer.traits)

    def _add_periods(self) -> None:
        study, proposer, count = self._study, self._proposer, self._profile.persons
        populations, cohorts = study.populations(), study.cohorts.values()
        before = max(*(item.washout for item in populations), *(item.observed_before for item in cohorts), 365)
        horizons = (item.days.last.offset if item.days.last else 365 for item in populations)
        after = max(*horizons, 0) + max(item.observed_after for item in cohorts)
        start = np.minimum(proposer.earliest, self._entry - before) - self._rng.integers(0, 1000, count)
        end = np.maximum(proposer.latest, self._exit + after) + self._rng.integers(0, 365, count)
        leaves_early = self._rng.random(count) < (
            _SHARE_LOST_TO_FOLLOW_UP if self._planted("follow-up") else _SHARE_LEAVING_EARLY
        )
        end = np.where(leaves_early, self._exit + self._rng.integers(0, after + 1, count), end)
        ids = np.arange(count) + 1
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
        for name, analysis in self._study.analyses.items():
            rows = extract.rows[analysis.population()]
            earlier = drawn.get(analysis.outcome, rows.row_id[:0])
            drawn[analysis.outcome] = np.union1d(earlier, rows.row_id)
            if not len(rows.row_id):
                continue
            risk = self._true_risk(name, rows)
            last = analysis.days.last
            horizon = last.offset - analysis.first_day.offset + 1 if last and last.anchor == "start" else 0
            wait = (self._rng.random(len(risk)) * np.maximum(rows.days_at_risk, horizon)).astype(np.int64)
            happens = (self._rng.random(len(risk)) < risk) & ~np.isin(rows.row_id, earlier) & (wait < rows.days_at_risk)
            who = rows.person_id[happens] - 1
            date = rows.index_date[happens].astype(np.int64) + analysis.first_day.offset + wait[happens]
            if analysis.first_day.anchor == "end":
                date += self._exit[who] - self._index[who]
            self._proposer.cohort(self._study.cohorts[analysis.outcome], who, date)

    def _true_risk(self, analysis: str, rows: Rows) -> Floats:
        model = self._study.models[self._study.analyses[analysis].models[0]]

        def sums(terms: dict[str, float]) -> Floats:
            return FrozenModel(intercept=0.0, terms=terms).linear_predictor(rows.predictors, len(rows.row_id))

        mean_risk = float(model.risk(rows.predictors, len(rows.row_id)).mean()) if model.is_probability else 0.1
        rate = self._rehearsal.outcome_rate or float(np.clip(mean_risk, *_USUAL_OUTCOME_RATES))
        terms = self._rehearsal.effects
        if terms is None:
            # A score's points have no scale of odds, so one SD of them is taken as one unit of log odds.
            scale = 1 if model.is_probability else 1 / (float(sums(model.terms).std()) or 1)
            terms = {term: weight * scale for term, weight in model.terms.items()}
        if analysis not in self._intercepts:
            own = sums(terms)
            solved = brentq(lambda by: expit(own + by).mean() - rate, -own.max() - 50, -own.min() + 50)
            self._intercepts[analysis] = solved
        shift = self._intercepts[analysis]
        reversed_ = set(self._planted("effect-differs"))
        own = sums({term: -weight if reversed_ & set(factors(term)) else weight for term, weight in terms.items()})
        odds_factor = self._profile.outcome_odds_factor * (_ODDS_FACTOR if self._planted("outcome-rate") else 1)
        return expit(own + shift + math.log(odds_factor))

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
                    f"{emptying_rule(database, self._study, empty[0])}. It may contradict an earlier rule, or use a "
                    "concept set that excludes all that it includes; or else the simulator cannot make such records."
                )


def _index_dates(population: Population) -> tuple[int, int]:
    dates, (usual_first, usual_last) = population.index_dates, map(day_number, _USUAL_DATES)
    lasts = [day_number(date) for date in (dates and dates.last, population.follow_up_until) if date]
    if dates and dates.first:
        first = day_number(dates.first)
        return first, max(first, min(lasts, default=first + usual_last - usual_first))
    last = min(lasts, default=usual_last)
    return last - (usual_last - usual_first), last
