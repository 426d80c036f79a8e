"""What leaves of follow-up. No survival curve does, since its steps would give the true counts back."""

import numpy as np

from models.metrics.censoring import Censoring
from models.metrics.follow_up import LifeTable
from models.metrics.samples import Sample
from phenotypes.extraction.follow_up.endings import Endings
from phenotypes.extraction.rows import Rows
from site_runner.disclosure.counts import NoisyRows, estimated_cases, merged
from site_runner.disclosure.exact import follow_up_of
from site_runner.disclosure.shares import as_share, released_share_of_non_cases, shown_non_cases
from study_packages.result.definition import CensoredBy, ReleasedShare

_QUARTERS = 4


def released_competing(rows: NoisyRows, endings: Endings) -> ReleasedShare:
    """Gives the share of non-cases with a competing event, unless that would leave a small count of event-free ones."""
    share = released_share_of_non_cases(rows, endings.competed)
    ended = sum(shown_non_cases(rows, np.flatnonzero(flags)) for flags in (endings.competed, endings.censored))
    if isinstance(share, float) and not rows.policy.is_exact and rows.totals.non_cases - ended < rows.policy.min_cell:
        return "withheld"
    return share


def released_censoring_by_quarter(rows: NoisyRows, endings: Endings) -> tuple[CensoredBy, ...]:
    """Gives the running share of non-cases that are censored by each quarter of the horizon, merged."""
    if not isinstance(released_share_of_non_cases(rows, endings.censored), float):
        return ()
    censored = np.flatnonzero(endings.censored)
    horizon = int(endings.day.max())
    quarter = np.searchsorted(horizon * np.arange(1, _QUARTERS) / _QUARTERS, endings.day[censored]) + 1
    shown = [0] + [shown_non_cases(rows, censored[quarter <= last]) for last in range(1, _QUARTERS + 1)]

    def allows(start: int, end: int) -> bool:
        persons = rows.person_id[censored[(quarter > start) & (quarter <= end)]]
        return rows.policy.allows(shown[end] - shown[start], persons)

    kept = merged([0, _QUARTERS], range(1, _QUARTERS), allows)[1:-1]
    return tuple(CensoredBy(quarter=last, share=as_share(shown[last], rows.totals.non_cases)) for last in kept)


def estimated_cases_if(other: Endings, sample: Sample, exact: Rows, rows: NoisyRows) -> int | None:
    """Gives the estimated cases under another reading of follow-up, or None if that reading has too few rows.

    Where the two readings differ in the outcomes of only a few persons, those are left aside.
    """
    assert sample.rows
    other_rows = NoisyRows(exact.person_id, exact.index_time, other.outcome, rows.policy, other, like=rows)
    shown = rows.totals
    if rows.policy.covers(exact.person_id[other.outcome != exact.outcome]):
        shown = other_rows.totals
        if not other_rows.totals_are_allowed:
            return None
    if not other_rows.reaches_horizon:
        return None
    true_cases = int(np.count_nonzero(other.outcome))
    if not other.censored.any() or not true_cases:
        return shown.cases
    follow_up = follow_up_of(other).part(sample.rows.position)
    risk = Censoring(follow_up, sample.rows.level, sample.rows.most_curves).table.observed_risk().value
    return estimated_cases(shown, risk * len(other.outcome) / true_cases)


def share_of_outcomes_seen(endings: Endings | None) -> float:
    """Returns about what share of the outcomes the site's follow-up would see, if they came at an even pace."""
    if endings is None or not endings.censored.any():
        return 1.0
    follow_up = follow_up_of(endings)
    uncensored = LifeTable.of(follow_up).uncensored_before[0]
    days = np.diff(follow_up.times)
    return float(uncensored[1:] @ days / days.sum()) if days.sum() else 1.0
