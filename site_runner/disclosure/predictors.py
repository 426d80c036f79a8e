"""What leaves of one predictor: its share, its mean and SD, and its association with the outcome."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldtest_core.arrays import FloatArray, IntArray
from fieldtest_core.digits import significant
from models.metrics.associations import Associations
from models.metrics.spread import Spread, has_many_values, pulled_in
from phenotypes.extraction.rows import PredictorValues
from site_runner.disclosure.counts import NoisyRows, Subset
from site_runner.disclosure.shares import released_share
from study_packages.result.definition import Prevalence, Statistic

_MINIMUM_CELLS_FOR_A_MEAN = 10


@dataclass(frozen=True)
class _Contrast:
    """A predictor as its association is fitted."""

    values: FloatArray  # in its holders
    centre: float  # its value in all other rows
    upper_side: Subset
    distance: float  # between the mean values of its two sides


class PredictorRelease:
    def __init__(self, name: str, can_be_missing: bool, predictors: PredictorValues, rows: NoisyRows) -> None:
        self._rows = rows
        self._discarded = predictors.discarded(name)
        self._can_be_missing = can_be_missing
        # The holders of a measured value are the rows in which it is not missing. Otherwise it is not 0 in them.
        self._positions: IntArray
        self._positions, values = predictors.measured(name) if can_be_missing else predictors.sparse(name)
        self._holders = Subset(rows, self._positions)
        self._is_flag = not can_be_missing and (not len(values) or values.min() == values.max())
        if not can_be_missing and not self._is_flag:
            values = predictors[name]
        self._has_many_values = not self._is_flag and has_many_values(values)
        if not self._is_flag and len(values):
            # One extreme value would otherwise show in the SD, and in the error of the association.
            values = pulled_in(values, rows.person_id, rows.policy.min_cell, self._described)
        self._values = values

    @property
    def _described(self) -> IntArray | None:
        """Gives the rows that its mean describes, or None if those are all rows."""
        return self._positions if self._can_be_missing else None

    def shares(self) -> Prevalence:
        shares = {"share": released_share(self._rows, self._holders)}
        for cause, flags in self._discarded.items():
            shares[cause] = released_share(self._rows, Subset(self._rows, np.flatnonzero(flags)))
        return Prevalence.model_validate(shares)

    def prevalence(self) -> Prevalence:
        """Gives the shares, and the mean and SD where the rules allow them."""
        if self._has_many_values and self._rests_on_enough_persons():
            spread = Spread.of(self._values)
            if spread.sd or self._rows.policy.is_exact:
                return self.shares().model_copy(update={"mean": spread.mean, "sd": spread.sd, "step": spread.step})
        return self.shares()

    def association(self, associations: Associations) -> Statistic:
        contrast = self._allowed_contrast
        if contrast is None:
            return Statistic(reason="too_few")
        estimate = associations.of(self._positions, contrast.values, contrast.centre)
        if estimate is None or not estimate.se:
            return Statistic(reason="undefined")
        # Without noise, the associations of two nearly equal predictors would give the cases between them. A
        # coefficient moves by its variance times the distance when one person's outcome changes sides.
        change_per_case = estimate.se**2 * contrast.distance
        value = estimate.value + change_per_case * contrast.upper_side.noise_on_cases("association")
        se = math.hypot(estimate.se, change_per_case * self._rows.policy.noise_sd)
        return Statistic(value=significant(value, 2), se=significant(se, 1))

    def _rests_on_enough_persons(self) -> bool:
        persons = self._holders.persons if self._can_be_missing else len(self._rows.first_rows)
        return persons >= _MINIMUM_CELLS_FOR_A_MEAN * self._rows.policy.min_cell

    @cached_property
    def _allowed_contrast(self) -> _Contrast | None:
        """Returns None unless both of its sides are allowed pieces."""
        rows = self._rows
        values = self._values
        if self._is_flag:
            if not self._holders.splits_into_allowed_pieces():
                return None
            return _Contrast(values, 0, self._holders, abs(float(values[0])))
        if not len(values):
            return None
        mean = float(values.mean())
        is_split_at_mean = self._can_be_missing or self._has_many_values
        side = np.flatnonzero(values > mean) if is_split_at_mean else self._positions
        if not 0 < len(side) < len(values):
            return None
        distance = abs(float(values[side].mean()) - mean) * len(values) / (len(values) - len(side))
        upper_side = Subset(rows, self._positions[side] if self._can_be_missing else side)
        if not upper_side.splits_into_allowed_pieces():
            return None
        if not self._can_be_missing:
            return _Contrast(values[self._positions], 0, upper_side, distance)
        # A missing value is put at the mean, where it pulls the fit least. So the other side is not all the rest.
        if not rows.policy.covers(rows.person_id, self._positions, values < mean):
            return None
        return _Contrast(values, mean, upper_side, distance)
