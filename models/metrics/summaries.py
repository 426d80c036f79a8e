"""Every exact metric of a sample, as plain data. What is undefined is None, with its reason."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from fieldtest_core.arrays import IntArray
from models.metrics.accuracy import brier_se, observed_risk
from models.metrics.bootstrap import bootstrap
from models.metrics.decisions import Alerts
from models.metrics.follow_up import CENSORED, COMPETING, EVENT_FREE, FollowUp
from models.metrics.samples import Sample
from models.metrics.table import METRICS, REPORTED_METRICS, Metric, MetricInput

_CURVE_POINTS = 200
_NOBODY_AT_HORIZON = "nobody was followed to the horizon"


def summary(sample: Sample, is_probability: bool, beta: float = 2) -> dict[str, Any]:
    events = int(sample.case_rows.sum())
    values: dict[str, Any] = {"n": events + int(sample.non_case_rows.sum()), "events": events}
    reasons: dict[str, str] = {}
    given = MetricInput(sample, beta)
    if sample.follow_up:
        values |= _of_follow_up(sample, sample.follow_up, is_probability)
        if not sample.reaches_horizon:
            reasons["observed"] = _NOBODY_AT_HORIZON
    for metric in REPORTED_METRICS:
        if metric.needs_times and not sample.follow_up:
            continue
        key = metric.key_for(beta)
        obstacle = _obstacle(metric, sample, is_probability)
        estimate = None if obstacle else metric.function(given)
        values[key] = estimate.value if estimate else None
        if estimate is None:
            reasons[key] = obstacle or metric.undefined_when
        if metric.has_standard_error:
            values[f"{key}_se"] = estimate.se if estimate else None
            if values[f"{key}_se"] is None:
                reasons[f"{key}_se"] = reasons.get(key, "it needs two persons with each outcome")
    if reasons:
        values["reasons"] = reasons
    return values


def _of_follow_up(sample: Sample, follow_up: FollowUp, is_probability: bool) -> dict[str, Any]:
    values: dict[str, Any] = {
        "competing": follow_up.count(COMPETING),
        "censored": follow_up.count(CENSORED),
        "event_free": follow_up.count(EVENT_FREE),
        **dict.fromkeys(("observed", "observed_se", "log_oe_se", "brier_se")),
    }
    if sample.reaches_horizon:
        observed = observed_risk(sample)
        values |= {"observed": observed.value, "observed_se": observed.se}
        if is_probability:
            values["brier_se"] = brier_se(sample)
        if is_probability and observed.value and observed.se is not None:
            values["log_oe_se"] = observed.se / observed.value
    return values


def _obstacle(metric: Metric, sample: Sample, is_probability: bool) -> str | None:
    if metric.needs_probability and not is_probability:
        return "the score is no probability"
    if not sample.n:
        return "there are no rows"
    if not sample.reaches_horizon:
        return _NOBODY_AT_HORIZON
    if metric.needs_both_outcomes and not sample.has_both_outcomes:
        return "every row has the outcome" if sample.events else "no row has the outcome"
    return None


def intervals(sample: Sample, replicates: int, seed: int, beta: float) -> dict[str, Any]:
    if not sample.has_both_outcomes:
        return {}
    spreads = bootstrap(sample, replicates, seed, beta)
    return {METRICS[key].key_for(beta): asdict(spread) for key, spread in spreads.items()}


def at_thresholds(sample: Sample, thresholds: Sequence[float], is_probability: bool) -> list[dict[str, Any]]:
    rows = []
    for threshold in thresholds:
        alerts = Alerts.at(sample, np.array([threshold]))
        measures: dict[str, Any] = {name: estimate and estimate.value for name, estimate in alerts.measures(0).items()}
        benefit = float(alerts.net_benefit()[0]) if is_probability and 0 <= threshold < 1 else None
        rows.append({"threshold": threshold, "alert_rate": float(alerts.rate[0]), **measures, "net_benefit": benefit})
    return rows


def level_borders(sample: Sample) -> IntArray:
    """Returns the number of rows before each distinct risk, and then that of all rows."""
    borders = np.zeros(len(sample.risk) + 1, np.int64)
    np.add(sample.case_rows, sample.non_case_rows, out=borders[1:], casting="unsafe")
    return np.cumsum(borders, out=borders)


def _tenths(borders: IntArray) -> list[int]:
    """Returns the level at which each tenth of risk starts, and then the end. A cut in a tie moves to the tie's end."""
    starts: list[int] = np.unique(np.searchsorted(borders, -(-borders[-1] * np.arange(11) // 10))).tolist()
    return starts


def deciles(sample: Sample) -> list[dict[str, Any]]:
    rows = sample.case_rows + sample.non_case_rows
    borders = level_borders(sample)
    table: list[dict[str, Any]] = []
    for start, end in pairwise(_tenths(borders)):
        n, events = int(rows[start:end].sum()), int(sample.case_rows[start:end].sum())
        mean_risk = float(rows[start:end] @ sample.risk[start:end] / n)
        table.append({"n": n, "events": events, "mean_risk": mean_risk, "observed": events / n})
        if sample.follow_up:
            # Each tenth has the observed risk of its own rows. One that a tie swallows leaves a gap in the numbers.
            observed = sample.follow_up.part(slice(borders[start], borders[end])).observed_risk()
            table[-1] |= {
                "group": 1 + int(10 * borders[start] // borders[-1]),
                "observed": observed.value if observed else None,
                "observed_se": observed.se if observed else None,
            }
    return table


def curves(sample: Sample, is_probability: bool) -> dict[str, Any]:
    """Returns the ROC, precision-recall and decision curves, with at most a few hundred points each."""
    chosen = np.unique(np.linspace(0, len(sample.risk) - 1, _CURVE_POINTS).round().astype(np.int64))
    alerts = Alerts.at(sample, sample.risk[chosen][::-1])
    found = {
        "roc": dict(zip(("false_positive_rate", "sensitivity"), alerts.roc(), strict=True)),
        "precision_recall": dict(zip(("recall", "precision"), alerts.precision_recall(), strict=True)),
    }
    if is_probability:
        decided = Alerts.at(sample, np.arange(1, 100) / 100)
        found["decision"] = {"threshold": decided.thresholds, "net_benefit": decided.net_benefit()}
    return {name: {axis: values.tolist() for axis, values in curve.items()} for name, curve in found.items()}
