"""Finds the outcomes and competing events around each row, by binary search among their cohorts' entries.

A join would pair each of a person's rows with each of their entries, and both can be many.
"""

from collections.abc import Iterable

import numpy as np

from fieldtest_core.arrays import GrowingArray, IndexArray, IntArray
from phenotypes.databases.base import Columns
from phenotypes.extraction.series import FURTHEST, Moments, sort_key
from phenotypes.language.populations import Population
from phenotypes.language.windows import DAY
from phenotypes.sql.populations import NEVER

NO_PRIOR = -(2**62)  # the offset of the last outcome before a row that has none


class CohortEntries:
    """Holds a cohort's entries as sort keys, for the persons who have index rows."""

    def __init__(self, batches: Iterable[Columns], moments: Moments) -> None:
        """Reads the answer to `entry_moments_query`."""
        keys = GrowingArray()
        # With a key at each end, every row has an entry on either side. It may be another person's.
        keys.add(sort_key(np.array([-1, len(moments.time)]), np.array(0)))
        for batch in batches:
            order = np.argsort(batch["person_id"])
            person_id = batch["person_id"][order]
            first_row = np.searchsorted(moments.person_id, person_id)
            has_rows = first_row < np.searchsorted(moments.person_id, person_id, "right")
            keys.add(sort_key(moments.person[first_row[has_rows]], batch["moment"][order[has_rows]]))
        self._keys: IntArray = keys.joined()
        self._keys.sort()

    def around(self, person: IndexArray, moment: IntArray) -> tuple[IntArray, IntArray]:
        """Gives the moment of each person's last entry before a moment, and that of their next at or after it.

        Where there is none, the answer lies further from 1970 than `FURTHEST`.
        """
        origin = sort_key(person, np.array(0))
        following = np.searchsorted(self._keys, origin + np.clip(moment, -FURTHEST, FURTHEST))
        return self._keys[following - 1] - origin, self._keys[following] - origin


class Outcomes:
    """Adds what happened around each row to a batch of the answer to `population_query`."""

    def __init__(
        self, population: Population, moments: Moments, outcomes: CohortEntries, competing: CohortEntries | None = None
    ) -> None:
        self._population = population
        self._moments = moments
        self._outcomes = outcomes
        self._competing = competing

    def added_to(self, found: Columns) -> Columns:
        """Entries before the row's observation period do not count. Nor do later ones, if censoring is ignored."""
        person = self._moments.person[found["row_id"]].astype(np.int64)
        time = self._moments.time[found["row_id"]]
        index_day = time // DAY
        index, day = (time, DAY) if self._population.is_timed else (index_day, 1)
        observed_from = (index_day - found["observed_before"]) * day
        last_at_risk = np.minimum(index + found["last_at_risk"], FURTHEST)

        start = np.maximum(index + found["first_at_risk"], observed_from)
        if not self._population.allows_for_censoring:
            start = np.minimum(start, (index_day + found["observed_days"] + 1) * day)
        prior, following = self._outcomes.around(person, start)
        outcome = following <= last_at_risk
        added = {
            "outcome": outcome,
            "outcome_offset": np.where(outcome, following - index, 0),
            "prior_offset": np.where(prior >= np.maximum(observed_from, -FURTHEST), prior - index, NO_PRIOR),
        }
        if self._competing:
            # An event competes from the start of the time at risk, or sooner if it comes after the index.
            start = np.maximum(index + np.minimum(found["first_at_risk"], 1), observed_from)
            _, following = self._competing.around(person, start)
            added["competing_offset"] = np.where(following <= last_at_risk, following - index, NEVER)
        return found | added
