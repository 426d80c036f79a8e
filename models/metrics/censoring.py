"""Inverse weights, by which each row that was followed to its end also stands for similar rows that were censored."""

import math
from functools import cached_property

import numpy as np

from fieldtest_core.arrays import FloatArray, IndexArray, chunks, sums_by, taken
from models.metrics.follow_up import EVENT_FREE, FollowUp, LifeTable, ratio, sum_from
from models.metrics.scales import Z_95

USUAL_CURVES = 5
# With fewer, a single row would stand for a large part of its group.
_LEAST_EVENT_FREE_ROWS_OF_A_CURVE = 5
# Fewer rows share one curve, as in R, unless they show that censoring changes with risk.
_ROWS_FOR_SEVERAL_CURVES = 1000


class Censoring:
    """Fits a censoring curve to each group of risk. One curve for all would be wrong where high risks leave sooner."""

    def __init__(self, follow_up: FollowUp, level: IndexArray, most_curves: int) -> None:
        """The rows are in order of risk, and `level` numbers their distinct risks."""
        self._follow_up = follow_up
        self.curve = _curve_of_each_row(follow_up, level, most_curves)
        self.table = LifeTable.of(follow_up, self.curve)
        if len(level) < _ROWS_FOR_SEVERAL_CURVES and not _changes_with_risk(self.table):
            self.curve = np.zeros_like(self.curve)
            self.table = LifeTable.of(follow_up)
        self._cell = self.curve * len(follow_up.times) + follow_up.day

    @cached_property
    def weight(self) -> FloatArray:
        """A censored row has no weight, and all weights add up to the number of rows."""
        uncensored = self.table.uncensored_before
        weight = taken(ratio(np.ones(uncensored.shape), uncensored).ravel(), self._cell)
        weight *= ~self._follow_up.is_censored
        return weight

    def influences(self, terms: FloatArray) -> FloatArray:
        """Returns each row's influence on a sum of weighted terms, which includes its influence on the weights."""
        table = self.table
        by_day = sums_by(self._cell, terms, table.at_risk.size).reshape(table.at_risk.shape)
        later_per_row = ratio(sum_from(by_day) - by_day, table.at_risk)
        of_staying = np.cumsum(later_per_row * ratio(table.censored, table.at_risk), axis=-1)
        on_weights = np.stack([-of_staying, later_per_row - of_staying], axis=-1).ravel()  # if it stays, or is censored
        found = np.empty(len(terms))
        for own in chunks(len(terms)):
            found[own] = terms[own] + on_weights.take(2 * self._cell[own] + self._follow_up.is_censored[own])
        return found


def standard_error(influences: FloatArray, person: IndexArray | None) -> float | None:
    """Returns the error of a sum from its rows' influences. The rows of one person count together."""
    if person is None:
        centred = influences - influences.mean()
    else:
        rows = sums_by(person)
        centred = (sums_by(person, influences, len(rows)) - rows * influences.mean())[rows > 0]
    if len(centred) < 2:
        return None
    return math.sqrt(centred @ centred * len(centred) / (len(centred) - 1))


def _changes_with_risk(table: LifeTable) -> bool:
    """Applies the log-rank test for trend to the censoring in the groups of risk, at the 5% level."""
    exposed = table.at_risk - table.events
    everyone, censored = exposed.sum(axis=0), table.censored.sum(axis=0)
    rank = np.arange(len(exposed))
    mean_rank = ratio(rank @ exposed, everyone)
    excess = (rank @ table.censored - censored * mean_rank).sum()
    spread = ratio(np.square(rank) @ exposed, everyone) - np.square(mean_rank)
    variance = (censored * ratio(everyone - censored, everyone - 1)) @ spread
    return bool(excess**2 > Z_95**2 * max(variance, 1e-9))


def _curve_of_each_row(follow_up: FollowUp, level: IndexArray, most_curves: int) -> IndexArray:
    """Cuts the rows into equal groups of risk, and joins a group to its neighbour if too few reach the horizon."""
    rows = len(level)
    is_complete = (follow_up.ending == EVENT_FREE) & (follow_up.day == follow_up.day.max())
    complete_before = np.append(0, np.cumsum(is_complete))
    # A cut inside a tie moves to the tie's end.
    last_rows = -(-rows * np.arange(1, most_curves) // most_curves) - 1
    borders = [0]
    for cut in np.searchsorted(level, level[last_rows], side="right").tolist():
        below = complete_before[cut] - complete_before[borders[-1]]
        above = complete_before[rows] - complete_before[cut]
        if min(below, above) >= _LEAST_EVENT_FREE_ROWS_OF_A_CURVE:
            borders.append(cut)
    return np.repeat(np.arange(len(borders), dtype=np.int32), np.diff([*borders, rows]))
