"""Tells from a site's data how its observation periods end, and when its data do."""

import datetime
from dataclasses import dataclass

import numpy as np

from fieldtest_core.arrays import IntArray
from phenotypes.databases.base import Columns
from phenotypes.language.local_data import LocalData, ObservationEnd
from phenotypes.sql.dirty_data.placeholders import NO_END
from phenotypes.sql.follow_up import CONTACT, DEATH, LONGEST_GAP, NO_GAP, PERIOD_END

# An end of observation that lies this long after the site's last contact stands for "still observed".
_DAYS_TO_AN_OPEN_END = 20 * 365
_LEAST_SHARE_AT_THE_CONTACT = 0.25
_LEAST_SHARE_AT_A_FIXED_GAP = 0.5
_LEAST_PERSONS = 5
_LEAST_EXCESS_OVER_CHANCE = 5
_NO_END = (NO_END - datetime.date(1970, 1, 1)).days


@dataclass(frozen=True)
class GapEvidence:
    """Of the living persons whose observation ends before the site's data do, how many end just after a contact."""

    persons: int
    gap: int  # the commonest number of days from the last contact to the end; some sites add a fixed number
    share: float  # of the persons who have that gap
    chance: float  # the share at the third commonest gap near it, which frequent visits alone would make as high

    @property
    def reading(self) -> ObservationEnd:
        least_share = _LEAST_SHARE_AT_THE_CONTACT if self.gap <= 1 else _LEAST_SHARE_AT_A_FIXED_GAP
        stands_out = self.share >= max(least_share, _LEAST_EXCESS_OVER_CHANCE * self.chance)
        if stands_out and round(self.share * self.persons) >= _LEAST_PERSONS:
            return "last_contact"
        return "enrolment"


@dataclass(frozen=True)
class ObservationEnds:
    """Days are counted from 1970."""

    reading: ObservationEnd  # the site's own word, or else that of the evidence
    evidence: GapEvidence
    data_end: int
    deaths_end: int  # a register of deaths may run on after the other data
    deaths: int

    @classmethod
    def of(cls, counts: Columns, local: LocalData) -> "ObservationEnds":
        """`counts` is the answer to `last_dates_query`."""
        kind, day, gap, persons = (counts[name].astype(np.int64) for name in ("kind", "last_day", "gap", "persons"))
        last_contact = _latest(day[kind == CONTACT], persons[kind == CONTACT])
        open_after = _NO_END - 1 if last_contact is None else last_contact + _DAYS_TO_AN_OPEN_END
        is_end = (kind == PERIOD_END) & (day <= open_after)
        last_end = _latest(day[is_end], persons[is_end])
        ends_early = is_end & (gap != NO_GAP) & (day < max(last_end or 0, last_contact or 0))
        evidence = _evidence(gap[ends_early], persons[ends_early])
        if last_end is not None and evidence.reading == "last_contact":
            last_end -= evidence.gap
        data_end = max((end for end in (last_end, last_contact) if end is not None), default=_NO_END)
        is_death = (kind == DEATH) & (day <= open_after)
        deaths_end = max(data_end, _latest(day[is_death], persons[is_death]) or data_end)
        if local.data_end:
            data_end = deaths_end = int(np.datetime64(local.data_end, "D").astype(np.int64))
        reading = local.observation_ends or evidence.reading
        return cls(reading, evidence, data_end, deaths_end, int(persons[is_death].sum()))


def _latest(days: IntArray, persons: IntArray) -> int | None:
    """Finds the last day but for strays, such as planned visits: those lie far beyond the last hundredth of persons."""
    if not len(days):
        return None
    order = np.argsort(days)
    running = np.cumsum(persons[order])
    last_tenth, last_hundredth = days[order][np.searchsorted(running, running[-1] * np.array([0.9, 0.99]))]
    return int(days[days <= last_hundredth + max(last_hundredth - last_tenth, 31)].max())


def _evidence(gaps: IntArray, persons: IntArray) -> GapEvidence:
    total = int(persons.sum())
    shares = np.bincount(gaps[gaps >= 0], persons[gaps >= 0], LONGEST_GAP + 1) / max(total, 1)
    commonest = int(shares.argmax())
    nearby = np.sort(shares[max(commonest - 3, 0) : commonest + 4])
    return GapEvidence(total, commonest, float(shares[commonest]), float(nearby[-3]))
