"""The share of rows that have something, such as a predictor. It is never given by outcome."""

import numpy as np

from fieldtest_core.arrays import BoolArray, IndexArray
from site_runner.disclosure.counts import NoisyRows, Subset
from study_packages.result.definition import ReleasedShare


def released_share(rows: NoisyRows, holders: Subset) -> ReleasedShare:
    return _share(rows, holders, holders.shown_rows(), rows.totals.n, among=None)


def released_share_of_non_cases(rows: NoisyRows, flags: BoolArray) -> ReleasedShare:
    holders = Subset(rows, np.flatnonzero(flags & ~rows.outcome))
    return _share(rows, holders, holders.shown_rows(depends_on_outcome=True), rows.totals.non_cases, among=False)


def shown_non_cases(rows: NoisyRows, holders: IndexArray) -> int:
    """Who is among some non-cases depends on the outcome, so their number takes the noise of cases."""
    return Subset(rows, holders).shown_rows(depends_on_outcome=True)


def as_share(shown: int, total: int) -> float:
    return round(shown / total, len(str(total)))  # these decimals tell every shown count from the next


def _share(rows: NoisyRows, holders: Subset, shown: int, total: int, among: bool | None) -> ReleasedShare:
    policy = rows.policy
    holders_are_allowed = policy.allows(shown, rows.person_id, holders.positions)
    others_are_allowed = policy.is_exact or (total - shown >= policy.min_cell and holders.others_cover(among))
    if holders_are_allowed and others_are_allowed:
        return as_share(shown, total)
    if others_are_allowed:
        return "few"
    if holders_are_allowed:
        return "nearly_all"
    return "withheld"
