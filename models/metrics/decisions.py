"""What happens if every row at or above a threshold raises an alert."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldtest_core.arrays import FloatArray, IndexArray
from models.metrics.estimates import Estimate, share_estimate
from models.metrics.samples import Sample

Measure = Literal["sensitivity", "specificity", "ppv", "npv", "accuracy", "f1", "number_needed_to_alert"]


@dataclass(frozen=True)
class Alerts:
    """The true and the false alerts at each of some thresholds."""

    thresholds: FloatArray
    true: FloatArray
    false: FloatArray
    cases: float
    non_cases: float

    @classmethod
    def at(cls, sample: Sample, thresholds: FloatArray) -> "Alerts":
        below = np.searchsorted(sample.risk, thresholds)
        starts = np.union1d(0, below)
        starts = starts[starts < len(sample.risk)]
        return cls._above(sample.joined(starts), thresholds, np.searchsorted(starts, below))

    @classmethod
    def _above(cls, sample: Sample, thresholds: FloatArray, below: IndexArray) -> "Alerts":
        """`below` counts the levels that lie under each threshold."""
        true, false = (np.append(np.cumsum(side[::-1])[::-1], 0) for side in (sample.cases, sample.non_cases))
        return cls(thresholds, true[below], false[below], float(true[0]), float(false[0]))

    @classmethod
    def at_every_risk(cls, sample: Sample) -> "Alerts":
        """Goes from the highest threshold to the lowest, as the curves are drawn."""
        return cls._above(sample, sample.risk[::-1], np.arange(len(sample.risk))[::-1])

    @property
    def rate(self) -> FloatArray:
        return (self.true + self.false) / (self.cases + self.non_cases)

    def roc(self) -> tuple[FloatArray, FloatArray]:
        """Returns the false and true positive rates, from (0, 0)."""
        return np.append(0, self.false / self.non_cases), np.append(0, self.true / self.cases)

    def precision_recall(self) -> tuple[FloatArray, FloatArray]:
        return self.true / self.cases, self.true / (self.true + self.false)

    def needed_to_alert(self, sensitivities: FloatArray) -> FloatArray:
        """Returns the alerts for each true one, read along straight lines between thresholds that descend."""
        true, every = np.append(0, self.true), np.append(0, self.true + self.false)
        wanted = sensitivities * self.cases
        after = np.searchsorted(true, wanted)
        share = (wanted - true[after - 1]) / (true[after] - true[after - 1])
        return np.asarray((every[after - 1] + share * (every[after] - every[after - 1])) / wanted)

    def net_benefit(self) -> FloatArray:
        """Returns the true alerts per row, less false ones at the odds of the threshold, which must be below 1."""
        return (self.true - self.false * self.thresholds / (1 - self.thresholds)) / (self.cases + self.non_cases)

    def measures(self, position: int) -> dict[Measure, Estimate | None]:
        """Returns the measures at one of the thresholds. A measure is None where it would divide by zero."""
        true, false = float(self.true[position]), float(self.false[position])
        missed, spared = self.cases - true, self.non_cases - false

        def share(part: float, whole: float) -> Estimate | None:
            return share_estimate(part / whole, whole) if whole > 0 else None

        ppv = share(true, true + false)
        return {
            "sensitivity": share(true, self.cases),
            "specificity": share(spared, self.non_cases),
            "ppv": ppv,
            "npv": share(spared, spared + missed),
            "accuracy": share(true + spared, self.cases + self.non_cases),
            "f1": share(true, true + (false + missed) / 2),
            "number_needed_to_alert": Estimate(1 / ppv.value, (ppv.se or 0) / ppv.value**2) if ppv and true else None,
        }
