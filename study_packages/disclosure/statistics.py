"""Statistics with no more digits than their counts can bear, and none that merging has made wrong."""

from collections.abc import Callable

import numpy as np

from models import metrics
from models.metrics import Estimate
from models.samples import Sample
from study_packages.disclosure.blocks import Table
from study_packages.disclosure.pieces import Counts
from study_packages.disclosure.policy import significant
from study_packages.results import Statistic, Statistics

# With fewer hidden levels than these, exact statistics are equations that give the levels away.
_LEVELS_FOR_ALL = 10
_LEVELS_FOR_AUROC = 5


def released_statistics(sample: Sample, table: Table, totals: Counts) -> Statistics:
    exact = sample.weighted_to(*totals)
    from_blocks = table.hidden_levels < _LEVELS_FOR_ALL
    source = _as_sample(table) if from_blocks else exact
    smaller = min(totals)

    def measured(measure: Callable[[Sample], Estimate]) -> tuple[Estimate, Estimate]:
        estimate = measure(source)
        return estimate, measure(exact) if from_blocks else estimate

    def expected(of: Sample) -> Estimate:
        value = metrics.expected_events(of)
        return Estimate(value, value * metrics.log_oe_se(totals.cases, totals.n))

    auroc, true_auroc = measured(metrics.auroc)
    if table.hidden_levels >= _LEVELS_FOR_AUROC:
        auroc = Estimate(true_auroc.value, auroc.se)
    return Statistics(
        from_blocks=from_blocks,
        auroc=Statistic(reason="one_block")
        if from_blocks and len(table.blocks) == 1
        else _released(auroc, true_auroc, lambda value: round(value, auroc_decimals(smaller)), with_se=True),
        auprc=_released(*measured(metrics.auprc), lambda value: significant(value, 2 if smaller < 1000 else 3)),
        expected=_released(*measured(expected), lambda value: significant(value, 3)),
    )


def auroc_decimals(smaller_class: int) -> int:
    return 2 if smaller_class < 100 else 3


def _as_sample(table: Table) -> Sample:
    columns = zip(*((block.mean_risk, block.cases, block.non_cases) for block in table.blocks), strict=True)
    return Sample.of_table(*map(np.array, columns))


def _released(
    estimate: Estimate, exact: Estimate, rounded: Callable[[float], float], with_se: bool = False
) -> Statistic:
    if abs(estimate.value - exact.value) > (exact.se or 0) / 2 + 1e-12:
        return Statistic(reason="too_coarse")
    se = significant(estimate.se, 2) if with_se and estimate.se is not None else None
    return Statistic(value=rounded(estimate.value), se=se)
