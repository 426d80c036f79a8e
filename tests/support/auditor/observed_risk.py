"""Finds the true cases of a small analysis from its observed risk, where some rows are censored.

The reader knows how many rows are censored, and the range of the other counts.
"""

import numpy as np

from phenotypes.extraction.follow_up.endings import Endings
from tests.support.auditor.reader import Success, belief_of, noise_variance, normal
from tests.support.auditor.regression import learned_beliefs, numbers_of
from tests.support.auditor.sites import RISK, released, study_of

_STUDY = study_of(RISK, follow_up=True)
_CASES = np.arange(15, 36)
_ROW_SPREAD = 8
_SIMULATIONS = 30_000


def _drawn(rng, count, rows, censored):
    """Draws the rows and cases of some sites, and for each place in time whether a case or a censoring falls there."""
    n, cases = rows + rng.integers(_ROW_SPREAD, size=count), rng.choice(_CASES, count)
    place = np.arange(_CASES[-1] + censored)
    is_used = place < (cases + censored)[:, None]
    rank = np.argsort(np.argsort(np.where(is_used, rng.random(is_used.shape), 2), axis=1), axis=1)
    return n, cases, is_used & (rank >= censored)


def _kaplan_meier(n, is_case):
    return 1 - np.prod(1 - is_case / np.maximum(n[:, None] - np.arange(is_case.shape[1]), 1), axis=1)


def _released(seed, n, cases, is_case, censored, x):
    ending = cases + censored
    outcome = np.append(is_case[:ending], np.zeros(n - ending, bool))
    day = np.minimum(np.arange(n), ending).astype(np.int32) + 1
    own = Endings(day, outcome, np.zeros(n, bool), ~outcome & (day <= ending))
    ignored = Endings(day, outcome, own.competed, own.competed)
    return released(_STUDY, seed, outcome, x=x, endings=own, other_endings={"ignored": ignored})


def from_estimated_cases(sites, rows, censored, with_kaplan_meier=False):
    """Weighs simulated sites by how well they fit the result. The weakened rule adds the risk itself, to 3 digits."""
    rng = np.random.default_rng(censored)
    all_n, all_cases, is_case = _drawn(rng, _SIMULATIONS, rows, censored)
    all_risks = _kaplan_meier(all_n, is_case)
    prior = np.bincount(all_cases) / _SIMULATIONS
    beliefs = []
    for seed in range(sites):
        analysis = _released(seed, all_n[seed], all_cases[seed], is_case[seed], censored, np.zeros(all_n[seed]))
        if analysis.status != "released":
            continue
        fit = normal(analysis.n - all_n, noise_variance()) * normal(analysis.events - all_cases, noise_variance())
        estimated = np.round(analysis.events * all_risks * all_n / all_cases)
        fit *= estimated == analysis.models["model"].statistics.estimated_cases
        if with_kaplan_meier:
            fit *= all_risks.round(3) == all_risks[seed].round(3)
        likelihood = np.bincount(all_cases, fit) / np.maximum(prior, 1e-9)
        beliefs.append(belief_of(all_cases[seed], prior, likelihood + 1e-300))
    return Success.of(beliefs, _CASES[0], _CASES[-1])


def from_statistics(sites, rows, censored):
    """Regresses the noise on every statistic of a model with many risks, with its two Cs."""
    rng = np.random.default_rng(censored)
    numbers, errors = [], []
    for seed, (n, cases, is_case) in enumerate(zip(*_drawn(rng, sites, rows, censored), strict=True)):
        x = rng.normal(-2, 1, n) + 1.5 * np.append(is_case, np.zeros(n))[:n]
        analysis = _released(seed, n, cases, is_case, censored, x)
        if analysis.status == "released":
            statistics = analysis.models["model"].statistics
            c_less_auroc = statistics.harrell_c.value - statistics.auroc.value
            numbers.append(
                [analysis.events / analysis.n, statistics.estimated_cases, c_less_auroc, *numbers_of(statistics)]
            )
            errors.append(cases - analysis.events)
    errors = np.array(errors)
    return Success.of(learned_beliefs(numbers, errors - errors.min()), lowest=0, highest=np.ptp(errors))
