"""Works out how each row of a supplied table ends, within the time at risk of an analysis."""

import math
from dataclasses import dataclass

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IntArray
from fieldtest_core.errors import InputError
from phenotypes.extraction.follow_up.endings import Endings
from phenotypes.language.windows import MAX_DAYS
from site_runner.local.prediction_tables import Predictions
from study_packages.study.table_layouts import TableLayout

_NONE, _OUTCOME, _COMPETING = range(3)
_ROWS_TO_EXPECT_A_ZERO = 20


@dataclass(frozen=True)
class TableFollowUp:
    """Has a value for each row, in the table's order. A row with none of the first three flags was lost."""

    outcome: BoolArray
    competed: BoolArray
    event_free: BoolArray
    too_early: BoolArray  # The table gives an outcome before the time at risk, and says nothing of what came after.
    too_late: BoolArray  # The table gives an outcome after the time at risk.
    time: FloatArray | None  # cut at the end of the time at risk
    is_assumed_complete: bool  # The table does not say who was lost.

    @property
    def cut_short(self) -> BoolArray:
        return ~self.outcome & ~self.event_free

    def endings(self, death_censors: bool) -> Endings | None:
        if self.time is None:
            return None
        competed = self.competed & (not death_censors)
        day = self.time if (self.time % 1).any() else self.time.astype(np.int32)
        return Endings(day, self.outcome, competed, self.cut_short & ~competed)


def read_follow_up(
    table: Predictions, layout: TableLayout, days_seen: IntArray | None, is_of_persons: bool
) -> TableFollowUp:
    """`days_seen` is where `follow_up_until` ends each row. `is_of_persons` marks kept rows that combine several."""
    competing = layout.column("competing")
    events = table.events("outcome", competing if competing in table else None)
    if competing not in table and len(events) >= _ROWS_TO_EXPECT_A_ZERO and set(np.unique(events)) == {1, 2}:
        raise InputError(
            f"{table.file}, column outcome: it holds only 1 and 2, which many programs write for no event and an "
            "event. Write 0 for no event and 1 for the outcome. If every 2 is a competing event, add the column "
            f"{competing}, with 1 in those rows."
        )
    stated_free = None
    if (column := layout.column("event_free")) in table:
        stated_free = table.outcomes(column)
        table.require(column, ~(stated_free & (events == _OUTCOME)), "0 in a row with the outcome")
    if layout.column("time") in table:
        return _with_times(table, layout, events, stated_free, days_seen, is_of_persons)
    return _without_times(table, layout, events, stated_free)


def _without_times(
    table: Predictions, layout: TableLayout, events: np.ndarray, stated_free: BoolArray | None
) -> TableFollowUp:
    event_free = events == _NONE if stated_free is None else stated_free
    competed = (events == _COMPETING) & ~event_free
    is_censored = (events == _NONE) & ~event_free
    if layout.analysis.competing == "none":
        is_censored |= competed
    if layout.analysis.allows_for_censoring and is_censored.any():
        raise InputError(
            f"{table.file} has rows that the analysis '{layout.name}' censors, such as row {is_censored.argmax() + 1}. "
            f"Add the column {layout.column('time')}, with the days for which each row was followed."
        )
    nobody = np.zeros(len(events), bool)
    return TableFollowUp(events == _OUTCOME, competed, event_free, nobody, nobody, None, stated_free is None)


def _with_times(
    table: Predictions,
    layout: TableLayout,
    events: np.ndarray,
    stated_free: BoolArray | None,
    days_seen: IntArray | None,
    is_of_persons: bool,
) -> TableFollowUp:
    analysis = layout.analysis
    column = layout.column("time")
    time = table.numbers(column)
    earliest = min(analysis.first_day.offset, 0)
    table.require(column, (time >= earliest) & (time <= MAX_DAYS), f"a number of days, from {earliest}")
    # Kept rows count calendar days, from which a window of hours cannot be told.
    in_calendar_days = stated_free is not None and not (time % 1).any()
    last_by_hours = np.ceil(layout.last_hour / 24) if in_calendar_days else layout.last_hour / 24
    last = math.inf if is_of_persons else min(layout.last_day, float(last_by_hours))
    too_early = (events == _OUTCOME) & (time <= analysis.first_day.offset - 1)
    if analysis.hours and not in_calendar_days:
        too_early |= (events == _OUTCOME) & (24 * time < analysis.first_hour())

    ends_by_itself = layout.time_at_risk_varies or is_of_persons or (analysis.hours is not None and in_calendar_days)
    if not ends_by_itself:
        event_free = (events == _NONE) & (time == last)
    elif stated_free is None:
        event_free = events == _NONE
    else:
        event_free = stated_free
    end = np.full(len(time), last) if days_seen is None else np.minimum(last, days_seen)
    is_past = time > end
    event_free = np.where(is_past, end == last, event_free)
    return TableFollowUp(
        outcome=(events == _OUTCOME) & ~is_past & ~too_early,
        competed=(events == _COMPETING) & ~is_past & ~event_free,
        event_free=event_free,
        too_early=too_early,
        too_late=(events == _OUTCOME) & is_past,
        time=np.maximum(np.minimum(time, end), earliest),
        is_assumed_complete=ends_by_itself and stated_free is None,
    )
