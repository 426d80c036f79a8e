"""One model on one analysis, across the sites: their estimates, and the pooled one."""

from dataclasses import dataclass

from coordinator.meta_analysis import LOGIT, Interval, Pooled, pool
from coordinator.network import Network
from study_packages.disclosure.statistics import Digits
from study_packages.results import REASONS, ModelResult, Released


@dataclass(frozen=True)
class SiteEstimate:
    site: str
    released: Released | None
    model: ModelResult | None
    auroc: float | None = None
    se: float | None = None  # with the variance that rounding adds
    not_pooled: str | None = None

    @property
    def ci(self) -> Interval | None:
        return LOGIT.interval(self.auroc, self.se) if self.auroc and self.se else None


@dataclass(frozen=True)
class Comparison:
    analysis: str
    model: str
    sites: list[SiteEstimate]
    auroc: Pooled | None


def compare(network: Network) -> list[Comparison]:
    comparisons = []
    for name, analysis in network.package.study.analyses.items():
        for model in analysis.models:
            sites = [
                _estimate(site, signed.result.released().get(name), model) for site, signed in network.sites.items()
            ]
            usable = [(site.auroc, site.se) for site in sites if site.auroc and site.se]
            values, errors = [value for value, _ in usable], [se for _, se in usable]
            comparisons.append(Comparison(name, model, sites, pool(values, errors, LOGIT) if usable else None))
    return comparisons


def _estimate(site: str, released: Released | None, model: str) -> SiteEstimate:
    if released is None:
        return SiteEstimate(site, None, None, not_pooled=REASONS["too_few"])
    result = released.models[model]
    auroc = result.statistics.auroc
    if auroc.reason:
        return SiteEstimate(site, released, result, not_pooled=REASONS[auroc.reason])
    if auroc.value in (0, 1) or not auroc.se:
        cause = f"an AUROC of {auroc.value:g} has no logit" if auroc.value in (0, 1) else "it has no standard error"
        return SiteEstimate(site, released, result, auroc.value, not_pooled=cause)
    step = 10.0 ** -Digits(min(released.events, released.n - released.events)).auroc_decimals
    return SiteEstimate(site, released, result, auroc.value, (auroc.se**2 + step**2 / 12) ** 0.5)
