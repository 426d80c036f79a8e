"""Metrics of censored rows, against the same rows before censoring and against plain second implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.metrics import concordance, hazard_calibration
from models.metrics.associations import Associations
from models.metrics.bootstrap import bootstrap
from models.metrics.discrimination import auroc_difference
from models.metrics.follow_up import OUTCOME, FollowUp
from models.metrics.samples import Sample
from models.metrics.summaries import summary
from tests.support.followed_patients import patients

_KEYS = ("oe", "auroc", "auprc", "brier", "scaled_brier", "intercept", "slope")


def followed(risk, follow_up, person=None, **options):
    return Sample.of(risk, follow_up.ending == OUTCOME, person).followed(follow_up, **options)


def test_weights_give_back_the_metrics_of_the_rows_before_censoring():
    site = patients(1, 60_000)
    found = summary(followed(site.risk, site.follow_up()), True)
    truth = summary(Sample.of(site.risk, site.will_have_outcome), True)
    assert found["censored"] > 24_000
    assert [found[key] for key in _KEYS] == pytest.approx([truth[key] for key in _KEYS], abs=0.035)


def test_a_curve_for_each_fifth_removes_most_of_the_bias_where_high_risks_leave_sooner():
    site = patients(1, 60_000, high_risks_leave=0.6)
    truth = site.will_have_outcome.mean()
    one, five = (followed(site.risk, site.follow_up(), most_curves=curves).events / 60_000 for curves in (1, 5))
    assert abs(five - truth) < abs(one - truth) / 3


def test_without_censoring_every_figure_is_the_binary_one():
    site = patients(2, 3000, leaving=0)
    binary = summary(Sample.of(site.risk, site.will_have_outcome), True)
    assert summary(followed(site.risk, site.follow_up()), True).items() >= binary.items()


@pytest.mark.parametrize("copies", [1, 3])
def test_each_error_is_the_spread_of_its_value_between_new_samples(copies):
    values, errors = [], []
    for seed in range(150):
        site = patients(seed, 800)
        row = np.repeat(np.arange(800), copies)
        follow_up = site.follow_up().part(row)
        other = np.random.default_rng([seed, 1]).normal(size=800)[row]
        sample = followed(site.risk[row], follow_up, row)
        found = summary(sample, True)
        estimates = [
            auroc_difference(sample, followed(site.marker[row] + other, follow_up, row)),
            Associations(sample).of(np.arange(len(row)), other),
            hazard_calibration.pseudo_value_fits(sample)[1],
            hazard_calibration.cox_slope(sample),
        ]
        keys = ("observed", "auroc", "brier", "slope", "harrell_c", "wolbers_c")
        values.append([*(found[key] for key in keys), *(item.value for item in estimates)])
        errors.append([*(found[f"{key}_se"] for key in keys), *(item.se for item in estimates)])
    assert np.mean(errors, axis=0) == pytest.approx(np.std(values, axis=0), rel=0.17)
    assert bootstrap(sample, 200, 1, 2)["auroc"].se == pytest.approx(found["auroc_se"], rel=0.2)


def test_a_subgroup_gets_censoring_curves_of_its_own():
    early, late = patients(1, 2000, leaving=0.1), patients(2, 2000, leaving=2)
    parts = [site.follow_up() for site in (early, late)]
    both = FollowUp.of(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("day", "ending")))
    sample = followed(np.append(early.risk, late.risk), both)
    alone = summary(followed(late.risk, late.follow_up()), True)
    assert summary(sample.part(np.arange(4000) >= 2000), True) == pytest.approx(alone)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 2), st.integers(0, 5)), min_size=1, max_size=30))
def test_concordance_is_the_share_of_pairs_in_the_right_order(rows):
    time, event, risk = map(np.array, zip(*rows, strict=True))
    sample = followed(risk / 5, FollowUp.until(9, time, event.astype(np.int8)))
    for function, own_time in ((concordance.harrell, time), (concordance.wolbers, np.where(event == 2, 99, time))):
        pairs = [
            (risk[i] > risk[j]) + (risk[i] == risk[j]) / 2
            for i in np.flatnonzero((event == 1) & (time <= 9))
            for j in range(len(rows))
            if own_time[j] > time[i] or (own_time[j] == time[i] and event[j] != 1)
        ]
        found = function(sample)
        assert (found and found.value) == (pytest.approx(np.mean(pairs)) if pairs else None)


@pytest.mark.parametrize("days", [3, 70, 5000])
@pytest.mark.parametrize("risks", [4, 10**6])
def test_the_error_of_the_concordance_comes_from_each_persons_pairs(days, risks):
    rng = np.random.default_rng(days)
    time, event, risk = (rng.integers(top, size=300) for top in (days, 3, risks))
    person = np.sort(rng.integers(100, size=300))
    is_case = (event == 1)[:, None]
    is_pair = is_case & ((time > time[:, None]) | ((time == time[:, None]) & (event != 1)))
    concordant = is_pair * ((risk[:, None] > risk) + (risk[:, None] == risk) / 2)
    value = concordant.sum() / is_pair.sum()
    pulls = (concordant - value * is_pair) / is_pair.sum()
    error = np.linalg.norm(np.bincount(person, pulls.sum(axis=0) + pulls.sum(axis=1)))
    found = concordance.harrell(followed(risk / risks, FollowUp.of(time, event.astype(np.int8)), person))
    assert (found.value, found.se) == pytest.approx((value, error))


@pytest.mark.parametrize("persons", [60, 3000])
@pytest.mark.parametrize("leaving", [0, 1])
def test_no_figure_depends_on_how_many_rows_are_summed_at_once(persons, leaving, monkeypatch):
    site = patients(5, 600, leaving=leaving)
    rng = np.random.default_rng(6)
    person = np.sort(rng.integers(persons, size=600))
    holders = np.flatnonzero(rng.random(600) < 0.4)
    predictors = np.ones(len(holders)), rng.poisson(2, len(holders)) + 1.0, rng.normal(size=len(holders))

    def figures():
        sample = followed(site.risk, site.follow_up(), person)
        estimates = [Associations(sample).of(holders, values) for values in predictors]
        return [*summary(sample, True).values(), *(part for item in estimates for part in (item.value, item.se))]

    expected = figures()
    monkeypatch.setattr("fieldtest_core.arrays._CHUNK", 7)
    monkeypatch.setattr("models.metrics.associations._ROWS_AT_ONCE", 5)
    assert figures() == pytest.approx(expected, rel=1e-9)
