"""Shares of rows, on a grid so coarse that each point stands for at least a minimum cell."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Literal

import numpy as np

from models.samples import Flags, Wholes
from models.scoring import Floats
from study_packages.disclosure.policy import Policy, significant
from study_packages.results import Prevalence

_DISTINCT_FOR_MEAN = 20


def released_prevalence(values: Floats, person: Wholes, n: int, risks: Iterable[Floats], policy: Policy) -> Prevalence:
    """`risks` are those of every model that has a released table on these rows."""
    holders = values != 0
    share = released_share(holders, person, n, risks, policy)
    varied = (values[holders] != 1).any() and len(np.unique(values)) > _DISTINCT_FOR_MEAN
    if not varied or not policy.covers(person[holders]):
        return Prevalence(share=share)
    return Prevalence(share=share, mean=significant(values.mean(), 2), sd=significant(values.std(ddof=1), 2))


def released_share(
    holders: Flags, person: Wholes, n: int, risks: Iterable[Floats], policy: Policy
) -> float | Literal["few", "nearly_all", "withheld"]:
    grid = 2 * (n // (2 * policy.min_cell))
    if grid < 4:
        return "withheld"
    point = round(Fraction(grid * int(holders.sum()), len(holders)))
    if point <= 1 or not policy.covers(person[holders]):
        return "few"
    if point >= grid - 1 or not policy.covers(person[~holders]):
        return "nearly_all"
    if any(_is_a_range_of_risk(side, risk) for risk in risks for side in (holders, ~holders)):
        return "withheld"
    return point / grid


def _is_a_range_of_risk(side: Flags, risk: Floats) -> bool:
    """Such a share would add a border to the block table."""
    own = risk[side]
    return int(np.count_nonzero((risk >= own.min()) & (risk <= own.max()))) == len(own)
