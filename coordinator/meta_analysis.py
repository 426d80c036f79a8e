"""Random-effects pooling: REML, with truncated Hartung-Knapp intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtri, stdtrit

from models.scoring import Floats, expit

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scale:
    """A scale on which estimates are close to normal."""

    forward: Callable[[float], float]
    slope: Callable[[float], float]  # of `forward`, which carries a standard error across
    back: Callable[[float], float]

    def interval(self, value: float, se: float) -> Interval:
        reach = ndtri(0.975) * se * self.slope(value)
        return self.back(self.forward(value) - reach), self.back(self.forward(value) + reach)


LOGIT = Scale(lambda p: math.log(p / (1 - p)), lambda p: 1 / (p * (1 - p)), lambda x: float(expit(np.array(x))))


@dataclass(frozen=True)
class Pooled:
    estimate: float
    ci: Interval
    pi: Interval | None  # where a new site's true value is to be expected; needs three sites
    tau2: float | None  # on the pooling scale
    i2: float | None  # a percentage


def pool(values: Sequence[float], errors: Sequence[float], scale: Scale) -> Pooled:
    sites = len(values)
    if sites == 1:
        return Pooled(values[0], scale.interval(values[0], errors[0]), None, None, None)
    x = np.array([scale.forward(value) for value in values])
    variances = np.array([se * scale.slope(value) for value, se in zip(values, errors, strict=True)]) ** 2
    tau2 = _reml(x, variances)
    weights = 1 / (variances + tau2)
    mean = float(np.average(x, weights=weights))
    se = math.sqrt(max(1, weights @ (x - mean) ** 2 / (sites - 1)) / weights.sum())
    precisions = 1 / variances
    typical = (sites - 1) * precisions.sum() / (precisions.sum() ** 2 - precisions @ precisions)

    def around(spread: float, freedom: int) -> Interval:
        reach = stdtrit(freedom, 0.975) * spread
        return scale.back(mean - reach), scale.back(mean + reach)

    prediction = around(math.sqrt(tau2 + se**2), sites - 2) if sites > 2 else None
    return Pooled(scale.back(mean), around(se, sites - 1), prediction, tau2, float(100 * tau2 / (tau2 + typical)))


def _reml(x: Floats, variances: Floats) -> float:
    def deviance(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        residuals = x - weights @ x / weights.sum()
        return float(-np.log(weights).sum() + np.log(weights.sum()) + weights @ residuals**2)

    # The likelihood can have several peaks, so a grid finds the highest before it is refined.
    grid = np.append(0, np.geomspace(variances.min() * 1e-4, 10 * (x.var() + variances.max()), 60))
    best = int(np.argmin([deviance(tau2) for tau2 in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    refined = minimize_scalar(deviance, bounds=bounds, method="bounded", options={"xatol": bounds[1] * 1e-9})
    return float(min(0.0, refined.x, key=deviance))
