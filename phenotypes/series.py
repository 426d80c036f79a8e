"""Values over time: converted to the study's unit, and then taken from each index row's window by two searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phenotypes.databases.base import Columns
from phenotypes.predictors import ValuePredictor
from phenotypes.windows import DAY, HOUR

Wholes = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Discard = Literal["unconvertible", "implausible"]
_LARGEST_VALUE = 1e12  # beyond it a value is implausible whatever it measures, and products of it could overflow
_REDUCTIONS = {"min": np.minimum, "max": np.maximum, "mean": np.add}


@dataclass(frozen=True)
class Moments:
    """All index rows, ordered by person and time."""

    person_id: Wholes
    time: Wholes

    @cached_property
    def person(self) -> Wholes:
        """Numbered from 0."""
        return np.cumsum(np.diff(self.person_id, prepend=self.person_id[:1]) != 0)


class Series:
    """Records on one line, on which each person has a stretch of equal length."""

    def __init__(self, found: Columns, moments: Moments, predictor: ValuePredictor) -> None:
        time = found["start_time"].astype(np.int64, copy=False)
        # A stretch has a free place at each end, for windows that lie beyond all records.
        self._origin, self._last = (int(time.min()) - 1, int(time.max()) + 1) if len(time) else (0, 0)
        self.moments, self._stretch = moments, self._last - self._origin + 1
        places = self._place(moments.person[found["first_row"]], time)
        values, discarded = _read(found, predictor)
        usable = ~np.logical_or.reduce([np.zeros(len(time), dtype=bool), *discarded.values()])
        self.places, self.discarded = places[usable], {kind: places[flags] for kind, flags in discarded.items()}
        self.values: Floats = np.append(values[usable], np.nan)  # the last place serves empty windows

    def _place(self, person: Wholes, time: Wholes) -> Wholes:
        return person * self._stretch + (np.clip(time, self._origin, self._last) - self._origin)

    def window(self, places: Wholes, predictor: ValuePredictor, rows: Wholes) -> tuple[Wholes, Wholes]:
        """For each row, the first of these places that is in its window, and the first after it."""
        person, time = self.moments.person[rows], self.moments.time[rows]
        first, last = np.full(len(rows), self._origin), np.full(len(rows), self._last)
        if (day := predictor.first_day()) is not None:
            first = np.maximum(first, (time // DAY + day) * DAY)
        if (day := predictor.last_day()) is not None:
            last = np.minimum(last, (time // DAY + day + 1) * DAY - 1)
        if predictor.hours and predictor.hours.first:
            first = np.maximum(first, time + predictor.hours.first.offset * HOUR)
        if (hour := predictor.last_hour()) is not None:
            last = np.minimum(last, time + hour * HOUR)
        start = np.searchsorted(places, self._place(person, first))
        return start, np.maximum(start, np.searchsorted(places, self._place(person, last), side="right"))


@dataclass(frozen=True)
class ValueColumn:
    series: Series
    predictor: ValuePredictor

    def at(self, rows: Wholes) -> Floats:
        series, take = self.series, self.predictor.take
        start, end = series.window(series.places, self.predictor, rows)
        has_any = start < end
        if take in _REDUCTIONS:
            found = np.full(len(rows), np.nan)
            start, end = start[has_any], end[has_any]
            reduced = _REDUCTIONS[take].reduceat(series.values, np.column_stack([start, end]).ravel())[::2]
            found[has_any] = reduced / (end - start) if take == "mean" else reduced
            return found
        found = series.values[np.where(has_any, start if take == "first" else end - 1, -1)]
        if self.predictor.reads_values:
            return found
        time = series.moments.time[rows]
        return np.asarray((time - found) / HOUR if take == "hours_since" else time // DAY - np.floor(found / DAY))

    def discarded(self, rows: Wholes) -> dict[Discard, Flags]:
        """The rows in whose window a value was passed over."""
        windows = {kind: self.series.window(own, self.predictor, rows) for kind, own in self.series.discarded.items()}
        return {kind: start < end for kind, (start, end) in windows.items()}


def _read(found: Columns, predictor: ValuePredictor) -> tuple[Floats, dict[Discard, Flags]]:
    if not predictor.reads_values:
        return found["start_time"].astype(np.float64), {}
    values = np.full(len(found["start_time"]), np.nan)
    if predictor.results:
        for concept, number in predictor.results.items():
            values[found["result"] == concept] = number
        return values, {"unconvertible": np.isnan(values)}
    raw = np.clip(found["value"], -1e100, 1e100)
    for unit, conversion in predictor.conversions().items():
        own = found["unit"] == unit
        if (conversion.times, conversion.plus) == (1, 0):
            values[own] = raw[own]
        else:
            # 100.4 degrees Fahrenheit must be 38 exactly, or it would fall in another band of a score.
            values[own] = (raw[own] * conversion.times + conversion.plus).round(9)
    low, high = np.clip(predictor.plausible or (-np.inf, np.inf), -_LARGEST_VALUE, _LARGEST_VALUE)
    return values, {"unconvertible": np.isnan(values), "implausible": (values < low) | (values > high)}
