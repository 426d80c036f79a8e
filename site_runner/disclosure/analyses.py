"""Protects one analysis of a study that validates models."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fieldtest_core.digits import significant
from models.metrics.associations import Associations
from models.metrics.discrimination import auroc_difference
from site_runner.disclosure.attrition import released_attrition
from site_runner.disclosure.blocks import RiskTable
from site_runner.disclosure.counts import NoisyRows, RunningCounts
from site_runner.disclosure.exact import Scored
from site_runner.disclosure.follow_up import (
    estimated_cases_if,
    released_censoring_by_quarter,
    released_competing,
    share_of_outcomes_seen,
)
from site_runner.disclosure.hidden_tables import is_coarse
from site_runner.disclosure.large_ties import large_ties
from site_runner.disclosure.policy import Policy
from site_runner.disclosure.predictors import PredictorRelease
from site_runner.disclosure.shares import released_share_of_non_cases
from site_runner.disclosure.statistics import released_statistics, scaled_to_shown
from site_runner.disclosure.subgroups import released_pieces
from study_packages.result.definition import (
    EXPECTED_GRID,
    FewOutcomes,
    ModelResult,
    PairedError,
    Prevalence,
    Released,
    Statistic,
    TooFew,
)
from study_packages.study.definition import Study

MINIMUM_CELLS_FOR_FEW_OUTCOMES = 4


def released_analysis(
    study: Study, name: str, scored: Scored, policy: Policy, withheld: Collection[str] = ()
) -> Released | FewOutcomes | TooFew:
    """`withheld` names those of the study's optional parts that the site withholds."""
    rows = NoisyRows.of(scored.rows, policy)
    has_enough_non_cases = rows.totals.non_cases > 0 and rows.class_is_allowed(False)
    if has_enough_non_cases and not rows.reaches_horizon:
        return TooFew(status="short_follow_up")
    if rows.totals_are_allowed:
        wanted = [part for part in study.measures.optional_parts() if part not in withheld]
        return _Analysis(study, name, scored, rows, wanted).released()
    has_enough_rows = len(rows.outcome) > 0 and rows.totals.n >= MINIMUM_CELLS_FOR_FEW_OUTCOMES * policy.min_cell
    if has_enough_rows and has_enough_non_cases:
        # Only the cases are too few. Without its expected outcomes, the site would drop out of the pooled O:E
        # because it had few outcomes, which would bias that upward.
        followed_rows = rows.totals.n * share_of_outcomes_seen(rows.endings)
        expected = {
            model: _on_coarse_grid(float(risk.mean()) * followed_rows)
            for model, risk in scored.risks.items()
            if not study.uncalibrated(scored.rows.population, model)
        }
        return FewOutcomes(status="few_outcomes", expected=expected)
    return TooFew(status="too_few")


def _on_coarse_grid(expected: float) -> float:
    if expected <= 0:
        return 0
    return significant(EXPECTED_GRID ** round(math.log(expected, EXPECTED_GRID)), 3)


class _Analysis:
    def __init__(self, study: Study, name: str, scored: Scored, rows: NoisyRows, wanted: Collection[str]) -> None:
        self._study = study
        self._name = name
        self._scored = scored
        self._rows = rows
        self._wanted = wanted
        # Associations and paired errors come from the exact rows, so a coarse score has none.
        self._fine_samples = {
            model: scaled_to_shown(sample, rows.totals, rows.policy)
            for model, sample in scored.samples.items()
            if not is_coarse(sample, rows.policy)
        }

    def released(self) -> Released:
        rows = self._rows
        exact = self._scored.rows
        prevalences, associations = self._predictors()
        return Released(
            status="released",
            n=rows.totals.n,
            events=rows.totals.cases,
            persons=rows.shown_persons(),
            attrition=released_attrition(exact.entries, self._study.steps_of(self._name), rows.policy),
            predictors=prevalences,
            before_require=self._before_require() if "table1" in self._wanted else {},
            **(self._follow_up() if "follow_up" in self._wanted else {}),
            models={model: self._model(model, associations[model]) for model in self._scored.samples},
            subgroups={
                variable: released_pieces(self._study, self._scored, variable, rows)
                for variable in self._scored.groupings
                if variable in self._wanted
            },
            comparisons=self._comparisons() if "comparisons" in self._wanted else (),
        )

    def _follow_up(self) -> dict[str, Any]:
        rows = self._rows
        fields: dict[str, Any] = {"short_follow_up": released_share_of_non_cases(rows, self._scored.rows.cut_short)}
        if rows.endings:
            fields["competing"] = released_competing(rows, rows.endings)
            fields["censored_by"] = released_censoring_by_quarter(rows, rows.endings)
        return fields

    def _model(self, model: str, associations: dict[str, Statistic]) -> ModelResult:
        rows = self._rows
        sample = self._scored.samples[model]
        assert sample.rows
        table = RiskTable(sample, rows, RunningCounts(rows, sample.rows.position), self._study.thresholds(model))
        uncalibrated = self._study.uncalibrated(self._scored.rows.population, model)
        exact = self._scored.rows
        other_endings = {} if uncalibrated else exact.other_endings
        return ModelResult(
            statistics=released_statistics(
                sample,
                rows,
                rows.totals,
                self._study.measures,
                uncalibrated,
                with_times=exact.population.has_concordance,
            ),
            estimated_cases_if={
                reading: estimated_cases_if(other, sample, exact, rows) for reading, other in other_endings.items()
            },
            blocks=table.blocks(self._study.models[model].is_probability),
            thresholds=table.thresholds(),
            associations=associations,
        )

    def _predictors(self) -> tuple[dict[str, Prevalence], dict[str, dict[str, Statistic]]]:
        """Returns their prevalences, and by model their associations. Each predictor is read once for all of these."""
        study = self._study
        associations: dict[str, dict[str, Statistic]] = {}
        fits = {}
        for model in self._scored.samples:
            names = study.associated_predictors(self._name, model) if "associations" in self._wanted else []
            associations[model] = dict.fromkeys(names, Statistic(reason="few_levels"))
            if names and model in self._fine_samples:
                fits[model] = Associations(self._fine_samples[model])
        prevalences = {}
        for name in study.predictors_of(self._name):
            can_be_missing = study.predictors[name].can_be_missing
            predictor = PredictorRelease(name, can_be_missing, self._scored.rows.predictors, self._rows)
            if "table1" in self._wanted:
                prevalences[name] = predictor.prevalence()
            for model, fit in fits.items():
                associations[model][name] = predictor.association(fit)
            del predictor  # or its arrays would be held beside those of the next
        return prevalences, associations

    def _before_require(self) -> dict[str, Prevalence]:
        """Says how often each required value was missing. The rows that are left would say that it never is."""
        analysis = self._study.analyses[self._name]
        if not analysis.require:
            return {}
        entries = self._scored.rows.entries
        reached = entries.steps_passed >= len(analysis.steps()) - 1  # `require` is the last step
        no_outcome = np.zeros(np.count_nonzero(reached), dtype=bool)
        rows = NoisyRows(entries.person_id[reached], entries.index_time[reached], no_outcome, self._rows.policy)
        values = replace(self._scored.rows.predictors, rows=entries.row_id[reached])
        return {name: PredictorRelease(name, True, values, rows).shares() for name in analysis.require.of}

    def _comparisons(self) -> tuple[PairedError, ...]:
        # A paired error would leave out the noise at large ties, which is drawn anew for each model's own.
        policy = self._rows.policy
        paired = [model for model, sample in self._fine_samples.items() if not large_ties(sample, policy).size]
        found = []
        for first, second in self._study.model_pairs(self._name):
            if first in paired and second in paired:
                se = auroc_difference(self._fine_samples[first], self._fine_samples[second]).se
                if se is not None:
                    found.append(PairedError(models=(first, second), se=significant(se, 2)))
        return tuple(found)
