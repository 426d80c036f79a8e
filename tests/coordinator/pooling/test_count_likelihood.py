"""Pooled O:E, against a plain sum over every true count and on simulated networks whose O:E is known."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit

from coordinator.authoring.recalibration import recalibrate
from coordinator.pooling.count_likelihood import CountFit
from coordinator.pooling.meta_analysis import pool
from coordinator.pooling.outcome_counts import Dispersion, OutcomeCount, count_below_limit, shown_count
from coordinator.pooling.validations import validations_of
from models.metrics.estimates import Estimate
from models.metrics.scales import LOG
from tests.support.score_networks import Score


def plain_log_likelihood(sites, mean, sd):
    """Each site is its shown count, or None if it has few outcomes, and its expected one."""
    true = np.arange(150)
    effects = np.linspace(-5, 5, 61)
    total = 0
    for shown, expected in sites:
        if shown is None:
            seen = np.where(true < 11, 1, stats.norm.cdf(10.5 - true, scale=2))
        else:
            seen = (true >= 11) * np.diff(stats.norm.cdf([shown - true - 0.5, shown - true + 0.5], scale=2), axis=0)[0]
        chances = stats.poisson.pmf(true, expected * np.exp(mean + sd * effects)[:, None]) @ seen
        total += np.log(np.average(chances, weights=stats.norm.pdf(effects)))
    return total


@pytest.mark.parametrize(
    "sites",
    [
        [(14, 12), (None, 6), (None, 9), (25, 20), (11, 15), (None, 14)],
        [(60, 30), (None, 25), (18, 22), (None, 7), (40, 41)],
    ],
)
def test_the_interval_is_that_of_the_plain_likelihood(sites):
    rng = np.random.default_rng(0)
    result = Score().network(rng, [5]).sites["Site 1"].result
    counts = [
        count_below_limit(expected, Dispersion(1, 1), result)
        if shown is None
        else shown_count(Estimate(shown / expected, np.sqrt(shown + 4) / expected), shown, result)
        for shown, expected in sites
    ]
    pooled = CountFit(counts).pooled()

    def profile(mean):
        deviance = lambda sd: -2 * plain_log_likelihood(sites, mean, sd)  # noqa: E731
        return optimize.minimize_scalar(deviance, bounds=(0, 2), options={"xatol": 0.02}).fun

    cut = len(sites) * np.log1p(stats.t.ppf(0.975, len(sites) - 1) ** 2 / (len(sites) - 1))
    least = profile(np.log(pooled.estimate))
    assert [profile(np.log(end)) - least for end in pooled.ci] == pytest.approx([cut, cut], rel=0.05)


@pytest.mark.parametrize("sites", [2, 3, 8])
def test_large_sites_that_differ_get_the_usual_meta_analysis(sites):
    ratios = np.exp(np.random.default_rng(sites).normal(0.2, 0.3, sites))
    found = CountFit([OutcomeCount(ratio, 1e-5) for ratio in ratios]).pooled()
    usual = pool([Estimate(ratio, ratio * 1e-5**0.5) for ratio in ratios], LOG)
    assert found.estimate == pytest.approx(usual.estimate, rel=1e-3)
    assert np.log(found.ci) == pytest.approx(np.log(usual.ci), rel=0.01, abs=0.003)
    assert found.tau2 == pytest.approx(usual.tau2, rel=0.05)


SMALL_NETWORKS = {
    "alike": ({}, {}),
    "too low": ({}, {"oe": 1.4}),
    "too high": ({}, {"oe": 0.8}),
    "differing": ({}, {"sd": 0.3}),
    "common outcome": ({"intercept": -2.0}, {}),
    "five rows each": ({}, {"copies": lambda persons: 5}),
}


@pytest.mark.parametrize("kind", SMALL_NETWORKS)
@pytest.mark.sampled(2)
def test_ten_small_sites_give_an_oe_without_bias(kind, whole):
    of_score, of_network = SMALL_NETWORKS[kind]
    score = Score(levels=4, **of_score)
    rng = np.random.default_rng(list(SMALL_NETWORKS).index(kind))
    truth = of_network.get("oe", 1)
    sample = 100 if kind == "differing" else 20  # where coverage is close to its limit, twenty cannot tell
    networks = (score.validation(rng, rng.uniform(5, 22, 10), **of_network) for _ in range(500 if whole else sample))
    fits = [oe for validation in networks if (oe := validation.meta_analyses["oe"]).pooled]
    bias = np.mean([oe.pooled.estimate for oe in fits]) / truth - 1
    covered = np.mean([oe.pooled.ci[0] <= truth <= oe.pooled.ci[1] for oe in fits])
    if_dropped = np.mean([pool(list(oe.used.values()), LOG).estimate for oe in fits]) / truth - 1
    print(f"{kind}: bias {bias:+.3f}, coverage {covered:.3f}, without the small sites {if_dropped:+.3f}, {len(fits)}")
    assert abs(bias) < 0.05
    assert if_dropped > abs(bias)
    assert covered >= 0.92


def test_one_released_site_is_enough_and_is_needed():
    rng = np.random.default_rng(1)
    network = Score().network(rng, [40, 3, 3])
    oe = validations_of(network)[0].meta_analyses["oe"]
    assert (oe.sites, list(oe.upper_limits), oe.mean) == (["Site 1", "Site 2", "Site 3"], ["Site 2", "Site 3"], None)
    assert list(oe.leave_one_out) == ["Site 2", "Site 3"]
    assert validations_of(network.excluding(["Site 1=closed"]))[0].meta_analyses["oe"].pooled is None
    without = validations_of(network.excluding(["Site 2=closed"]))[0].meta_analyses["oe"]
    assert (without.not_pooled, without.pooled) == ({"Site 2": "set aside: closed"}, oe.leave_one_out["Site 2"])


def test_any_counts_give_an_interval_around_the_estimate():
    rng = np.random.default_rng(2)
    for _ in range(60):
        sites = rng.integers(2, 12)
        ratios = np.exp(rng.normal(rng.normal(0, 3), rng.choice([0.01, 0.3, 3]), sites))
        limits = (rng.random(sites) < rng.random()) & (np.arange(sites) > 0)
        variances = np.where(limits, 0.1, 10 ** rng.uniform(-6, 0, sites))
        pooled = CountFit(list(map(OutcomeCount, ratios, variances, limits))).pooled()
        assert 0 <= pooled.ci[0] < pooled.estimate < pooled.ci[1]


def test_a_small_subgroup_s_oe_is_not_inflated_by_the_sites_that_happen_to_show_it():
    """Men have 7 of the outcomes at each small site, so they are shown there only if they had 11 or more."""
    score, rng = Score(levels=3).with_measures(subgroups=["sex"]), np.random.default_rng(3)
    pooled, of_all_shown = [], []
    for _ in range(8):
        validation = score.validation(rng, [400, *[42] * 20])
        pooled.append(validation.subgroups["sex"]["male"]["oe"].pooled.estimate)
        pieces = (piece for view in validation.views.values() for piece in view.released.subgroups["sex"])
        of_all_shown += [item.events / item.models["score"].expected.value for item in pieces if "male" in item.levels]
    assert np.mean(pooled) == pytest.approx(1, abs=0.1)
    assert np.mean(of_all_shown) > 1.3


@pytest.mark.parametrize("with_slope", [False, True])
def test_recalibration_at_small_sites_finds_the_true_risks(with_slope, whole):
    score, rng = Score(levels=4), np.random.default_rng(4)
    ratios = []
    for _ in range(500 if whole else 12):
        network = score.network(rng, rng.uniform(5, 22, 10) / 1.5, oe=1.5)
        if validations_of(network)[0].views:
            [found] = recalibrate(network, with_slope, allow_short_follow_up=False)
            risks = expit(found.line.intercept + found.line.slope * logit(score.risks))
            ratios.append(score.shares @ risks / (1.5 * score.shares @ score.risks))
    print(f"slope {with_slope}: the mean recalibrated risk is off by {np.mean(ratios) - 1:+.3f}")
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)
