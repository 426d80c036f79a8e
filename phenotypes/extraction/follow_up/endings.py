"""Works out how each row ends: with the outcome, a competing event, censoring, or free of events at the horizon.

index        period ends              data end        horizon
  |-------------|........................|...............|
                ^ censored here, if      ^ censored here, if periods
                  periods end with         end at the last contact
                  enrolment
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray
from phenotypes.databases.base import Columns
from phenotypes.extraction.follow_up.observation_ends import ObservationEnds
from phenotypes.language.local_data import ObservationEnd
from phenotypes.language.populations import DAYS_FOR_A_LATE_DEATH, Population
from phenotypes.language.windows import DAY
from phenotypes.sql.populations import NEVER

# With "ignored", only outcomes inside observation count, and every other row is a non-case.
Reading = Literal[ObservationEnd, "ignored"]
_AFTER_ALL = np.int64(2**62)


@dataclass(frozen=True)
class Endings:
    """A row that none of the three flags marks was free of events at the end of its time at risk."""

    # The day counts from the index, or from the end of the entry if the time at risk counts from there.
    day: NDArray[np.int32] | FloatArray  # Only a supplied table has fractions of a day.
    outcome: BoolArray
    competed: BoolArray
    censored: BoolArray

    @property
    def event_free(self) -> BoolArray:
        return ~(self.outcome | self.competed | self.censored)

    def part(self, chosen: BoolArray | IndexArray | slice) -> "Endings":
        return Endings(self.day[chosen], self.outcome[chosen], self.competed[chosen], self.censored[chosen])


class FollowedEntries:
    """Reads the answer to a population's query, whose offsets are in seconds if it is timed, and else in days."""

    def __init__(
        self, population: Population, found: Columns, index_time: IntArray, ends: ObservationEnds, is_of_death: bool
    ) -> None:
        """`is_of_death` says that the outcome cohort holds nothing but deaths."""
        self._population = population
        self._found = found
        self._index_time = index_time
        self._ends = ends
        self.reading = ends.reading
        self._data_end = ends.deaths_end if is_of_death else ends.data_end

    def last_at_risk(self, reading: Reading) -> IntArray:
        """Returns the last offset at which an event of each row could have been seen."""
        found = self._found
        index_day = self._index_time // DAY
        last_day = found["observed_days"].astype(np.int64)
        if reading == "last_contact":
            last_day = self._data_end - index_day
        elif reading == "enrolment":
            last_day = np.minimum(last_day, self._ends.data_end - index_day)
            death = found["death_days"]
            last_day = np.where((death > last_day) & (death <= last_day + DAYS_FOR_A_LATE_DEATH), death, last_day)
        if until := self._population.follow_up_until:
            last_day = np.minimum(last_day, np.datetime64(until, "D").astype(np.int64) - index_day)
        return np.asarray(np.minimum(found["last_at_risk"], self._end_of(last_day)))

    def endings(self, reading: Reading) -> Endings:
        found, population = self._found, self._population
        last = self.last_at_risk(reading)
        outcome_at = np.where(found["outcome"], found["outcome_offset"], _AFTER_ALL)
        competing_at = found.get("competing_offset", np.array(NEVER))
        competing_at = np.where(competing_at == NEVER, _AFTER_ALL, competing_at)
        # An outcome that is dated after death still counts, since one of the two dates must be a little off.
        outcome = outcome_at <= np.minimum(last, competing_at)
        death_at = self._end_of(found["death_days"])
        if population.competing == "none":
            last = np.minimum(last, death_at)
        else:
            competing_at = np.minimum(competing_at, death_at)
        competed = ~outcome & (competing_at <= last)
        censored = ~outcome & ~competed & (last < found["last_at_risk"])
        if reading == "ignored":
            censored[:] = False
        day = self._days(np.where(outcome, outcome_at, np.minimum(last, competing_at)))
        first_day = population.first_day
        if first_day.anchor != "start":
            day += first_day.offset - self._days(found["first_at_risk"])
        return Endings(np.maximum(day, min(first_day.offset, 0)).astype(np.int32), outcome, competed, censored)

    def _end_of(self, day: IndexArray) -> IntArray:
        """Gives the last offset of a day that is counted from the index date."""
        if self._population.is_timed:
            return (day.astype(np.int64) + 1) * DAY - 1 - self._index_time % DAY
        return day.astype(np.int64)

    def _days(self, offsets: IndexArray) -> IntArray:
        if self._population.is_timed:
            return np.asarray((self._index_time % DAY + offsets) // DAY)
        return offsets.astype(np.int64)
