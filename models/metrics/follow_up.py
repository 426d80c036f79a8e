"""How and when each row ends, and the risk of the outcome that follows from that.

A row ends with the outcome, with a competing event, by censoring, or free of events at the end of its time at risk.
On one day, events come before censoring.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, sums_by
from models.metrics.estimates import Estimate

CENSORED, OUTCOME, COMPETING, EVENT_FREE = range(4)
ENDINGS = 4
_MOST_DAYS_WITHOUT_SORTING = 50_000


@dataclass(frozen=True)
class FollowUp:
    times: FloatArray  # ascending; some may belong to no row
    day: IndexArray  # for each row, the position of its time
    ending: NDArray[np.int8]

    @classmethod
    def of(cls, time: NDArray[np.number], ending: NDArray[np.int8]) -> "FollowUp":
        are_few = len(time) and 0 <= time.min() <= time.max() < _MOST_DAYS_WITHOUT_SORTING
        if are_few and (time.dtype.kind != "f" or not (time % 1).any()):
            return cls(np.arange(time.max() + 1.0), time.astype(np.int32, copy=False), ending)._with_tail_closed()
        times, day = np.unique(time, return_inverse=True)
        return cls(times.astype(np.float64), day.astype(np.int32), ending)._with_tail_closed()

    @classmethod
    def until(cls, horizon: float, time: FloatArray, event: NDArray[np.int8]) -> "FollowUp":
        """Cuts a table's follow-up at the horizon. A row that is censored on that very day was seen event-free."""
        is_event_free = (time > horizon) | ((time == horizon) & (event == CENSORED))
        return cls.of(np.minimum(time, horizon), np.where(is_event_free, np.int8(EVENT_FREE), event))

    def part(self, chosen: IndexArray | slice) -> "FollowUp":
        return FollowUp(self.times, self.day[chosen], self.ending[chosen])._with_tail_closed()

    def _with_tail_closed(self) -> "FollowUp":
        """Where the time at risk differs by row, the longest one may be censored, with nobody left to stand for it."""
        if not (self.ending == EVENT_FREE).any() or self.reaches_horizon:
            return self
        is_last = (self.ending == CENSORED) & (self.day == self.day.max())
        return FollowUp(self.times, self.day, np.where(is_last, np.int8(EVENT_FREE), self.ending))

    @cached_property
    def is_censored(self) -> BoolArray:
        return np.asarray(self.ending == CENSORED)

    @cached_property
    def reaches_horizon(self) -> bool:
        """The risk is unknown if the longest follow-up ends by censoring."""
        return len(self.day) > 0 and not (self.is_censored & (self.day == self.day.max())).any()

    def count(self, ending: int) -> int:
        return int(np.count_nonzero(self.ending == ending))

    def observed_risk(self) -> Estimate | None:
        """Returns the Aalen-Johansen risk of the outcome, which is 1 - Kaplan-Meier where nothing competes."""
        return LifeTable.of(self).observed_risk() if self.reaches_horizon else None


@dataclass(frozen=True)
class LifeTable:
    """Counts the rows that end on each day. Each array has a line for each group of rows, and a column for each day."""

    outcomes: FloatArray
    events: FloatArray  # all endings but censoring
    censored: FloatArray

    @classmethod
    def of(cls, follow_up: FollowUp, group: IndexArray | None = None) -> "LifeTable":
        days = len(follow_up.times)
        groups = 1 if group is None else int(group.max()) + 1
        cell = follow_up.day if group is None else group * days + follow_up.day
        counts = sums_by(cell * ENDINGS + follow_up.ending, length=groups * days * ENDINGS).astype(np.float64)
        counts = counts.reshape(groups, days, ENDINGS)
        return cls(counts[..., OUTCOME], counts[..., OUTCOME:].sum(axis=-1), counts[..., CENSORED])

    @cached_property
    def at_risk(self) -> FloatArray:
        return sum_from(self.events + self.censored)

    @cached_property
    def event_free_before(self) -> FloatArray:
        """Gives the chance of no event before each day."""
        return product_before(1 - ratio(self.events, self.at_risk))

    @cached_property
    def uncensored_before(self) -> FloatArray:
        """Gives the chance of not being censored before each day."""
        return product_before(1 - ratio(self.censored, self.at_risk - self.events))

    @cached_property
    def incidence(self) -> FloatArray:
        """Gives the risk of the outcome by the end of each day."""
        return np.cumsum(self.event_free_before * ratio(self.outcomes, self.at_risk), axis=-1)

    def observed_risk(self) -> Estimate:
        """Averages the groups' risks by their sizes. The error is Greenwood's where nothing competes."""
        at_risk, before = self.at_risk, self.event_free_before
        risks = self.incidence[:, -1]
        still_to_come = risks[:, None] - self.incidence
        terms = np.square(still_to_come) * ratio(self.events, at_risk * (at_risk - self.events))
        terms += np.square(before) * ratio(self.outcomes * (at_risk - self.outcomes), at_risk**3)
        terms -= 2 * still_to_come * before * ratio(self.outcomes, at_risk**2)
        rows = at_risk[:, 0].sum()
        shares = at_risk[:, 0] / rows
        risk = float(shares @ risks)
        variance = np.square(shares) @ terms.sum(axis=-1) + shares @ np.square(risks - risk) / rows
        return Estimate(risk, math.sqrt(max(variance, 0)))


def ratio(part: FloatArray, whole: FloatArray) -> FloatArray:
    """Divides, and gives 0 on the days on which nobody is left."""
    return np.divide(part, whole, out=np.zeros(np.shape(whole)), where=whole > 0)


def sum_from(by_day: FloatArray) -> FloatArray:
    """Sums each day with all later ones."""
    return np.cumsum(by_day[..., ::-1], axis=-1)[..., ::-1]


def product_before(by_day: FloatArray) -> FloatArray:
    products = np.ones(by_day.shape)
    products[..., 1:] = np.cumprod(by_day[..., :-1], axis=-1)
    return products
