from unittest import mock

import numpy as np
import pytest

from site_runner.disclosure.counts import Counts, NoisyRows, RunningCounts, Subset
from site_runner.disclosure.policy import Policy
from site_runner.disclosure.secret import Secret

SECRET = Secret(bytes(range(32)))


@pytest.mark.parametrize("chunk", [7, 2**16])
def test_a_secret_gives_the_noise_that_it_always_has(chunk):
    """With other noise on the same rows, a reader could average a site's results from before and after an upgrade."""
    row = np.arange(3000)
    with mock.patch("fieldtest_core.arrays._CHUNK", chunk):
        rows = NoisyRows(row // 30, 40_000 * row, row % 7 == 0, Policy(11, SECRET))
        found = [
            (own.shown(), own.shown_rows(), own.shown_rows(depends_on_outcome=True), own.noise_on_cases("association"))
            for own in (Subset(rows, row[::2]), Subset(rows, row[::40]))
        ]
        assert found == [(Counts(1499, 217), 1502, 1564, 1), (Counts(75, 10), 75, 74, -3)]
        assert (rows.totals, rows.shown_persons()) == (Counts(2998, 430), 100)
        assert RunningCounts(rows, row[::-1]).at(1000) == Counts(999, 145)


def test_persons_are_counted_as_sets_of_them_would_be():
    answers = set()
    for seed in range(200):
        rng = np.random.default_rng(seed)
        person = np.repeat(np.arange(12), rng.choice([1, 2, 150], 12))
        outcome = rng.random(len(person)) < rng.random()
        is_chosen = rng.random(len(person)) < rng.choice([0, 0.5, 1], 12)[person]
        policy = Policy(int(rng.integers(2, 9)), SECRET)
        subset = Subset(NoisyRows(person, person, outcome, policy), np.flatnonzero(is_chosen))
        assert subset.persons == len(set(person[is_chosen]))
        for among, is_among in ((None, True), (True, outcome), (False, ~outcome)):
            answers.add(found := subset.others_cover(among))
            assert found == (len(set(person[~is_chosen & is_among])) >= policy.min_cell)
        covers = policy.covers(person, subset.positions, outcome[is_chosen])
        assert covers == (len(set(person[is_chosen & outcome])) >= policy.min_cell)
    assert answers == {True, False}
