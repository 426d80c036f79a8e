"""How far a predictor's effect on the outcome is from the model's."""

import numpy as np

from models import calibration
from models.samples import Sample
from models.scoring import Floats
from phenotypes.rows import Rows
from study_packages.disclosure.pieces import Counts, Ladder
from study_packages.disclosure.policy import Policy, significant
from study_packages.disclosure.prevalence import has_many_values
from study_packages.results import Statistic


def filled(values: Floats) -> Floats:
    """Around its mean, at which a missing value is put, since there it pulls the fit least."""
    recorded = ~np.isnan(values)
    return np.where(recorded, values - (values[recorded].mean() if recorded.any() else 0), 0)


def sides_are_allowed(values: Floats, is_value: bool, rows: Rows, totals: Counts, policy: Policy) -> bool:
    """The sides are a predictor's holders and the others. For one such as age, they lie around its mean."""
    holders = values > values.mean() if is_value or has_many_values(values) else values != 0
    if is_value and not policy.covers(rows.person_id[values < 0]):
        return False
    order, border = np.argsort(holders, kind="stable"), int((~holders).sum())
    ladder = Ladder(rows.outcome[order], rows.person_id[order], totals, policy, policy.rounds_tables)
    return ladder.allowed(0, border) and ladder.allowed(border, len(order))


def released_association(sample: Sample, values: Floats, totals: Counts) -> Statistic:
    estimate = calibration.association(sample.weighted_to(*totals), values)
    if estimate is None or not estimate.se:
        return Statistic(reason="undefined")
    return Statistic(value=significant(estimate.value, 2), se=significant(estimate.se, 1))
