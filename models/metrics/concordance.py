"""Concordance: how often, of two rows, the one that has the outcome sooner was given the higher risk.

A pair counts if one row has the outcome while the other is known to be still free of it. Equal risks count half.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray, starts_run, sums_by, taken
from models.metrics.estimates import Estimate
from models.metrics.follow_up import COMPETING, OUTCOME, FollowUp, LifeTable, sum_from
from models.metrics.samples import Sample, SortedRows


def _computed_once(concordance: Callable[[Sample], Estimate | None]) -> Callable[[Sample], Estimate | None]:
    @functools.wraps(concordance)
    def remembered(sample: Sample) -> Estimate | None:
        known = _followed_rows(sample)[0].concordances
        if concordance.__name__ not in known:
            known[concordance.__name__] = concordance(sample)
        return known[concordance.__name__]

    return remembered


@_computed_once
def harrell(sample: Sample) -> Estimate | None:
    """Competing events count as censoring."""
    rows, follow_up = _followed_rows(sample)
    return _concordance(rows, follow_up.day, np.ones(np.count_nonzero(rows.outcome)))


@_computed_once
def wolbers(sample: Sample) -> Estimate | None:
    """A row with a competing event never has the outcome. This suits a risk that allows for competing events."""
    rows, follow_up = _followed_rows(sample)
    day = np.where(follow_up.ending == COMPETING, len(follow_up.times) - 1, follow_up.day)
    return _concordance(rows, day, np.ones(np.count_nonzero(rows.outcome)))


def uno(sample: Sample) -> Estimate | None:
    """Weights Harrell's pairs, so that the value does not depend on how soon rows are censored."""
    rows, follow_up = _followed_rows(sample)
    table = LifeTable.of(follow_up)
    outcome_alone = LifeTable(table.outcomes, table.outcomes, table.censored + table.events - table.outcomes)
    uncensored = outcome_alone.uncensored_before[0, follow_up.day[follow_up.ending == OUTCOME]]
    return _concordance(rows, follow_up.day, 1 / np.square(uncensored))


def _followed_rows(sample: Sample) -> tuple[SortedRows, FollowUp]:
    assert sample.rows
    assert sample.rows.follow_up
    return sample.rows, sample.rows.follow_up


def _concordance(rows: SortedRows, day: IndexArray, case_weight: FloatArray) -> Estimate | None:
    """`case_weight` is the weight of each pair in which a case is the earlier row."""
    cases = np.flatnonzero(rows.outcome)
    # A row's stage is the number of days with an outcome that it outlasts. A case pairs with all rows of later stages.
    has_case = np.bincount(day[cases], minlength=int(day.max()) + 1) > 0
    stage: IntArray = taken(np.cumsum(has_case), day) - rows.outcome
    stages = int(stage.max()) + 1
    case_weight_by_stage = np.bincount(stage[cases], case_weight, stages).astype(np.float64)
    rows_by_stage = np.bincount(stage).astype(np.float64)
    pairs = (np.cumsum(case_weight_by_stage) - case_weight_by_stage)[stage]
    pairs[cases] += case_weight * (sum_from(rows_by_stage) - rows_by_stage)[stage[cases]]
    all_pairs = pairs.sum() / 2
    if not all_pairs:
        return None
    # Most rows outlast every case, and their pairs need no search.
    is_last = stage == np.count_nonzero(has_case)
    concordant = _pairs_with_the_last(rows.level, is_last, cases, case_weight)
    others = np.flatnonzero(~is_last)
    concordant[others] += _concordant_pairs(
        rows.level[others], stage[others], np.flatnonzero(rows.outcome[others]), case_weight
    )
    value = float(concordant.sum() / 2 / all_pairs)
    influences = (concordant - value * pairs) / all_pairs
    if rows.person is not None:
        influences = sums_by(rows.person, influences)
    return Estimate(value, math.sqrt(influences @ influences))


def _pairs_with_the_last(level: IndexArray, is_last: BoolArray, cases: IntArray, case_weight: FloatArray) -> FloatArray:
    """Returns, for each row, the weight of its concordant pairs of a case and a row that outlasts every case."""
    levels = int(level[-1]) + 1
    weight_by_level = np.bincount(level[cases], case_weight, levels).astype(np.float64)
    last_by_level = sums_by(level.compress(is_last), length=levels)
    concordant = taken(sum_from(weight_by_level) - weight_by_level / 2, level) * is_last
    concordant[cases] = case_weight * (np.cumsum(last_by_level) - last_by_level / 2)[level[cases]]
    return np.asarray(concordant)


def _concordant_pairs(level: IndexArray, stage: IntArray, cases: IntArray, case_weight: FloatArray) -> FloatArray:
    """Returns, for each row, the weight of the concordant pairs that hold it.

    Written in binary, the two stages of a pair agree down to some bit, at which the later one has a 1 and the earlier
    one a 0. So one pass for each bit meets every pair once, and that takes n log n steps in place of n squared.
    """
    weight = np.zeros(len(stage))
    weight[cases] = case_weight
    # Within a tie, the later row of a pair stands after the earlier one, so the passes leave tied pairs out.
    order = np.argsort(level * (stage.max() + 1) + stage).astype(np.int32)
    bits = int(stage.max()).bit_length()
    stage = stage[order].astype(np.int32)
    weight = weight[order]
    concordant = _tied_pairs(level, stage, weight) / 2
    places = np.arange(len(stage))
    for bit in reversed(range(bits)):
        # Rows that agree in the higher bits form a group. They stand together, from the lowest risk to the highest.
        borders = np.append(np.flatnonzero(starts_run(stage >> (bit + 1))), len(stage))
        is_later = stage & (1 << bit) != 0
        earlier, later = np.flatnonzero(~is_later), np.flatnonzero(is_later)
        later_borders = np.searchsorted(later, borders)
        earlier_borders = borders - later_borders
        parted = np.concatenate([earlier, later])
        order = order.take(parted)
        stage = stage.take(parted)
        weight = weight.take(parted)
        concordant = concordant.take(parted)
        of_earlier = weight[: len(earlier)]
        later_below = earlier - places[: len(earlier)] - np.repeat(later_borders[:-1], np.diff(earlier_borders))
        concordant[: len(earlier)] += of_earlier * later_below
        weight_before = np.append(0, np.cumsum(of_earlier))
        weight_to_end = np.repeat(weight_before[earlier_borders[1:]], np.diff(later_borders))
        concordant[len(earlier) :] += weight_to_end - weight_before.take(later - places[: len(later)])
    found = np.empty(len(order))
    found[order] = concordant
    return found


def _tied_pairs(level: IndexArray, stage: IndexArray, weight: FloatArray) -> FloatArray:
    """Returns, for each row, the weight of its pairs of equal risks. The rows are ordered by risk and then by stage."""
    starts_level = starts_run(level)
    borders = np.append(np.flatnonzero(starts_level | starts_run(stage)), len(level))
    level_borders = np.append(np.flatnonzero(starts_level), len(level))
    level_of_run = np.cumsum(starts_level[borders[:-1]]) - 1
    weight_before = np.append(0, np.cumsum(weight))
    later_rows = level_borders[level_of_run + 1] - borders[1:]
    earlier_weight = weight_before[borders[:-1]] - weight_before[level_borders[level_of_run]]
    sizes = np.diff(borders)
    return np.asarray(weight * np.repeat(later_rows, sizes) + np.repeat(earlier_weight, sizes))
