"""The report's numbers, for programs and spreadsheets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from coordinator.comparisons import Comparison, SiteEstimate
from coordinator.network import Network
from coordinator.spreadsheets import csv_text

Row = dict[str, Any]
_SITE_COLUMNS = ("site", "analysis", "model", "status", "n", "events", "auroc", "auroc_se", "auprc", "expected", "oe")
_DECILE_COLUMNS = ("site", "analysis", "model", "deciles", "n", "events", "mean_risk", "observed")


def results(network: Network, comparisons: Sequence[Comparison]) -> Row:
    study = network.package.study
    return {
        "format": 1,
        "study": {"name": study.name, "version": study.version, "digest": network.package.digest},
        "simulated": network.simulated,
        "sites": [_site(network, item, site) for item in comparisons for site in item.sites],
        "pooled": [
            {
                "analysis": item.analysis,
                "model": item.model,
                "auroc": item.auroc and asdict(item.auroc),
                "not_pooled": {site.site: site.not_pooled for site in item.sites if site.not_pooled},
            }
            for item in comparisons
        ],
        "findings": [],
    }


def _site(network: Network, comparison: Comparison, site: SiteEstimate) -> Row:
    row: Row = dict.fromkeys(_SITE_COLUMNS) | {"site": site.site, "status": "too_few", "deciles": []}
    row |= {"analysis": comparison.analysis, "model": comparison.model}
    if not site.released or not site.model:
        return row
    statistics, written = site.model.statistics, site.released.to_written()
    return row | {
        "status": "released",
        "n": site.released.n,
        "events": site.released.events,
        "persons": site.released.persons,
        "rounded": network.sites[site.site].result.rounded,
        "auroc": statistics.auroc.value,
        "auroc_se": statistics.auroc.se,
        "auprc": statistics.auprc.value,
        "expected": statistics.expected.value,
        "oe": statistics.oe(site.released.events),
        "from_blocks": statistics.from_blocks,
        "withheld": {name: item.reason for name, item in statistics if getattr(item, "reason", None)},
        "deciles": [asdict(decile) for decile in site.model.deciles()],
        "attrition": written["attrition"],
        "predictors": written["predictors"],
    }


def csv_tables(data: Row) -> dict[str, str]:
    sites, marked = data["sites"], {"simulated": data["simulated"]}

    def spread(field: str) -> Iterator[Row]:
        for site in sites:
            items = site.get(field, [])
            listed = ({"predictor": name} | item for name, item in items.items()) if isinstance(items, dict) else items
            yield from ({key: site[key] for key in ("site", "analysis", "model")} | item for item in listed)

    pooled = (item | item["auroc"] | _bounds(item["auroc"]) for item in data["pooled"] if item["auroc"])
    tables: dict[str, tuple[Sequence[str], Iterable[Row]]] = {
        "sites": (_SITE_COLUMNS, sites),
        "pooled": (("analysis", "model", "estimate", "ci_low", "ci_high", "pi_low", "pi_high", "tau2", "i2"), pooled),
        "deciles": (_DECILE_COLUMNS, spread("deciles")),
        "attrition": (("site", "analysis", "model", "steps", "rows"), spread("attrition")),
        "predictors": (("site", "analysis", "model", "predictor", "share", "mean", "sd"), spread("predictors")),
    }
    return {name: _csv([*columns, *marked], (row | marked for row in rows)) for name, (columns, rows) in tables.items()}


def _bounds(pooled: Row) -> Row:
    return {
        f"{key}_{side}": (pooled[key] or (None, None))[at]
        for key in ("ci", "pi")
        for at, side in enumerate(("low", "high"))
    }


def _csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
    return csv_text(columns, (map(row.get, columns) for row in rows))
