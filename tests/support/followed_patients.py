"""Simulated patients whose true risk is known, with event times, competing death and loss to follow-up.

It shares no code with `coordinator.simulation`. Hazards are constant, so every risk has a closed form.
"""

from dataclasses import dataclass

import numpy as np

from models.metrics.follow_up import FollowUp
from phenotypes.extraction.follow_up.endings import Endings

HORIZON = 1826


@dataclass(frozen=True)
class Patients:
    marker: np.ndarray
    risk: np.ndarray  # of the outcome by the horizon, allowing for death
    outcome_day: np.ndarray  # all three are drawn for everyone, whichever comes first
    death_day: np.ndarray
    leaving_day: np.ndarray

    @property
    def will_have_outcome(self):
        return self.outcome_day <= np.minimum(self.death_day, HORIZON)

    def endings(self):
        last = np.minimum(self.leaving_day, HORIZON)
        outcome = self.will_have_outcome & (self.outcome_day <= last)
        competed = ~outcome & (self.death_day <= last)
        day = np.minimum(np.minimum(self.outcome_day, self.death_day), last).astype(np.int32)
        return Endings(day, outcome, competed, ~outcome & ~competed & (last < HORIZON))

    def follow_up(self):
        endings = self.endings()
        return FollowUp.until(HORIZON, endings.day, (endings.outcome + 2 * endings.competed).astype(np.int8))


def patients(seed, count, hazard=0.15, dying=0.1, leaving=0.7, levels=None, high_risks_leave=0.0):
    """Each rate is a cumulative hazard over the horizon. With `levels`, the marker takes only so many values."""
    rng = np.random.default_rng(seed)
    marker = rng.normal(size=count)
    if levels:
        marker = (np.floor((marker + 2.5) / 5 * levels).clip(0, levels - 1) - (levels - 1) / 2) * 5 / levels
    own = hazard * np.exp(0.8 * marker)
    risk = own / (own + dying) * -np.expm1(-(own + dying))

    def days(rate):
        return np.ceil(np.minimum(rng.exponential(size=count) / np.maximum(rate, 1e-9), 50) * HORIZON).astype(int)

    return Patients(marker, risk, days(own), days(dying), days(leaving * np.exp(high_risks_leave * marker)))
