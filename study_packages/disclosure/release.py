"""Builds the analyses of a result. Every number that leaves a site passes through here."""

from collections.abc import Mapping

import numpy as np

from models.samples import Wholes
from phenotypes.vocabulary import Resolution
from study_packages.disclosure.attrition import released_attrition
from study_packages.disclosure.blocks import block_table
from study_packages.disclosure.pieces import Counts, released_totals
from study_packages.disclosure.policy import Policy
from study_packages.disclosure.prevalence import released_prevalence
from study_packages.disclosure.statistics import released_statistics
from study_packages.evaluation import Scored
from study_packages.results import ModelResult, Released, ResolvedSet, TooFew, Vocabulary
from study_packages.study import Study


def release(study: Study, scored: Mapping[str, Scored], policy: Policy) -> dict[str, Released | TooFew]:
    found = {name: released_totals(item.rows.outcome, item.rows.person_id, policy) for name, item in scored.items()}
    totals = {name: counts for name, counts in found.items() if counts}
    return {
        name: _analysis(study, name, scored, totals, policy) if name in totals else TooFew(status="too_few")
        for name in scored
    }


def released_vocabulary(resolution: Resolution) -> Vocabulary:
    return Vocabulary(
        version=resolution.version,
        missing=tuple(resolution.missing),
        non_standard=tuple(resolution.non_standard),
        concept_sets={
            name: ResolvedSet(concepts=len(members), digest=resolution.digest(name))
            for name, members in resolution.members.items()
        },
    )


def _analysis(
    study: Study, name: str, scored: Mapping[str, Scored], totals: Mapping[str, Counts], policy: Policy
) -> Released:
    rows, own = scored[name].rows, totals[name]
    populations = [(scored[other].rows.row_id, totals[other].n) for other in (name, *totals)]
    on_these_rows = [scored[other] for other in totals if np.array_equal(scored[other].rows.row_id, rows.row_id)]
    risks = [risk for other in on_these_rows for risk in other.risks.values()]
    models = {}
    for model, sample in scored[name].samples.items():
        table = block_table(sample, own, policy)
        models[model] = ModelResult(statistics=released_statistics(sample, table, own), blocks=table.blocks)
    return Released(
        status="released",
        n=own.n,
        events=own.cases,
        persons=_persons(rows.person_id, policy),
        attrition=released_attrition(rows.entries, study.analyses[name].steps(), populations, policy),
        predictors={
            predictor: released_prevalence(rows.predictors[predictor], rows.person_id, own.n, risks, policy)
            for predictor in study.predictors_of(name)
        },
        models=models,
    )


def _persons(ordered: Wholes, policy: Policy) -> int | None:
    """Where few persons repeat, their number would be n rounded in a second way, or would count those few."""
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    shown = policy.round(len(ordered) - len(repeats))
    return shown if policy.covers(repeats) and shown >= policy.min_cell else None
