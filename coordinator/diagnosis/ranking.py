"""Gathers the findings, and puts likely causes before what may only follow from them."""

from dataclasses import replace

from coordinator.diagnosis.evidence import Evidence
from coordinator.diagnosis.findings import Finding
from coordinator.diagnosis.network_findings import network_findings
from coordinator.diagnosis.outcome_findings import OutcomeFindings
from coordinator.diagnosis.predictor_findings import PredictorFindings


def diagnose(evidence: Evidence) -> list[Finding]:
    """The sites' findings, weightiest first, and then the network's."""
    sources = PredictorFindings(evidence), OutcomeFindings(evidence)
    of_sites = []
    for site in evidence.views:
        found = [finding for source in sources for finding in source.of(site)]
        of_sites += [_discounted(finding, found) for finding in found]
    return [
        finding
        for part in (of_sites, network_findings(evidence))
        for finding in sorted(part, key=lambda item: -item.weight)
    ]


def _discounted(finding: Finding, at_site: list[Finding]) -> Finding:
    if any(_may_explain(other, finding) for other in at_site if other is not finding):
        text = f"{finding.text} It may only follow from this site's other findings."
        return replace(finding, text=text, weight=finding.weight / (1 + finding.weight))
    return finding


def _may_explain(cause: Finding, finding: Finding) -> bool:
    if cause.kind == "unit-mismatch":
        return finding.kind in ("outcome-rate", "effect-differs")
    if finding.kind == "outcome-rate":
        # Short follow-up loses outcomes, and lost records lower predicted risk; a model should bear other patients.
        return cause.kind != "case-mix" or cause.weight > finding.weight
    return finding.kind == "effect-differs" and bool(set(cause.predictors) & set(finding.predictors))
