import json

import pandas as pd
import pytest

from study_packages.source.folders import read_study
from tests.support.clinic import STUDY


def rehearsed_sites(coordinator, study, *options):
    """Keeps the sites of a rehearsal, so that another version of the study can run on the same patients."""
    data = coordinator.new_path("data")
    coordinator(
        "rehearse", coordinator.study(study), "--out", coordinator.new_path("out"), "--keep-data", data, *options
    ).ok()
    return [coordinator.site(folder.name, folder, "--simulated") for folder in sorted(data.iterdir())]


def pooled(coordinator, package, sites):
    out = coordinator.report(package, *(site.result_of(package) for site in sites))
    return json.loads((out / "results.json").read_text())["pooled"][0]


@pytest.mark.parametrize(
    ("truth", "options"),
    [pytest.param("", [], marks=pytest.mark.whole_only), (", effects: {age: 0.018, history: 0.48}", ["--slope"])],
)
def test_the_recalibrated_study_has_an_oe_near_1_at_the_sites(coordinator, tmp_path, truth, options):
    study = STUDY.replace("-3.5", "-5.3")
    sites = rehearsed_sites(coordinator, f"{study}rehearsal: {{sites: 4, persons: 5000, outcome_rate: 0.1{truth}}}")
    package = coordinator.build(study)
    before = pooled(coordinator, package, sites)
    assert before["oe"]["estimate"] > 1.8
    results = [next(site.out.glob("*.result")) for site in sites]
    ran = coordinator("recalibrate", package, *results, "--out", tmp_path / "next", *options).ok()
    assert "a site that had no part in the fit" in ran.out
    assert "already exists" in coordinator("recalibrate", package, *results, "--out", tmp_path / "next").err
    recalibrated = read_study(tmp_path / "next").study
    assert (recalibrated.version, "simulated sites" in recalibrated.models["simple"].description) == ("1.1.0", True)
    after = pooled(coordinator, coordinator.build(tmp_path / "next"), sites)
    assert 0.95 <= after["oe"]["estimate"] <= 1.05
    assert after["slope"]["estimate"] == pytest.approx(1 if options else before["slope"]["estimate"], abs=0.02)
    assert after["auroc"]["estimate"] == before["auroc"]["estimate"]
    foreseen = pd.read_csv(tmp_path / "next/recalibration.csv").oe_after.tolist()
    assert foreseen == pytest.approx([site.exact()["main"]["models"]["simple"]["oe"] for site in sites], rel=0.02)


def test_short_follow_up_is_not_built_into_the_model_unasked(coordinator, tmp_path):
    study = STUDY.replace("models: [simple]", "censoring: ignore, models: [simple]")
    sites = rehearsed_sites(coordinator, f"{study}rehearsal: {{sites: 2, variation: 0}}", "--plant", "follow-up")
    package = coordinator.build(study)
    whole, short = (site.result_of(package) for site in sites)
    ran = coordinator("recalibrate", package, whole, short, "--out", tmp_path / "a").ok()
    assert ("from 1 site" in ran.out, "site-2 is left out" in ran.out) == (True, True)
    assert "--allow-short-follow-up" in coordinator("recalibrate", package, short, "--out", tmp_path / "b").err
    coordinator("recalibrate", package, whole, short, "--out", tmp_path / "b", "--allow-short-follow-up").ok()
    first, second = (read_study(tmp_path / name).study.models["simple"].intercept for name in "ab")
    assert second < first


def test_a_model_of_several_analyses_gets_a_line_for_each(coordinator, shared, tmp_path):
    package = coordinator.build("c19")
    result = coordinator.site("Reference", shared / "reference/hades/site").result_of(package)
    coordinator("recalibrate", package, result, "--out", tmp_path / "next", "--allow-short-follow-up").ok()
    before, after = read_study("c19").study, read_study(tmp_path / "next").study
    assert [analysis.models for analysis in after.analyses.values()] == [(f"c19_{name}",) for name in before.analyses]
    assert after.models["c19_flu_or_covid"].intercept == pytest.approx(-5.49 + 4.0153, abs=0.03)
    assert (after.cohorts, after.criteria, after.concept_sets, after.measures) == (
        before.cohorts,
        before.criteria,
        before.concept_sets,
        before.measures,
    )
