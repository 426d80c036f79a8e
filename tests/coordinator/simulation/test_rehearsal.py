import json

import pytest

import fieldtest
from coordinator.simulation.sites import SimulatedSite
from tests.support.browser import opened
from tests.support.clinic import STUDY
from tests.support.parties import rehearsing_in_this_process, run
from tests.support.shared import design_study


def rehearse(tmp_path, study, *options):
    if "\n" in study:
        (tmp_path / "study.yaml").write_text(study)
        study = tmp_path
    return run(
        "coordinator", "rehearse", study, "--out", tmp_path / "report", *options, COORDINATOR_HOME=tmp_path / "home"
    )


def sites_of(tmp_path):
    return json.loads((tmp_path / "report/results.json").read_text())["sites"]


@pytest.mark.whole_only
def test_c19_is_rehearsed_at_sites_that_differ(tmp_path):
    ran = rehearse(tmp_path, "c19").ok()
    assert ran.out.splitlines()[-1] == str(tmp_path / "report/index.html")
    assert not (tmp_path / "home").exists()
    sites = sites_of(tmp_path)
    assert [site["status"] for site in sites] == ["released"] * 20
    measures = (
        lambda site: site["n"],
        lambda site: site["events"] / site["n"],
        lambda site: site["predictors"]["age"]["mean"],
        lambda site: site["predictors"]["heart_failure"]["share"],
    )
    for measure in measures:
        values = [measure(site) for site in sites[:5]]
        assert max(values) > 1.2 * min(values)
    with opened(tmp_path / "report/index.html") as page:
        assert "Simulated data" in page.inner_text(".banner")


def test_a_study_without_a_rehearsal_block_gets_outcomes_from_its_own_model(tmp_path, shared):
    rehearse(tmp_path, design_study(shared)).ok()
    assert all(0.6 < site["oe"] < 1.5 and site["auroc"] > 0.53 for site in sites_of(tmp_path))


def test_the_block_steers_rates_and_true_effects(tmp_path):
    steering = "rehearsal: {sites: 1, outcome_rate: 0.3, prevalence: {history: 0.5}, effects: {age: -0.05}}"
    rehearse(tmp_path, STUDY + steering).ok()
    [site] = sites_of(tmp_path)
    assert site["events"] / site["n"] == pytest.approx(0.3, abs=0.03)
    assert site["predictors"]["history"]["share"] == pytest.approx(0.5, abs=0.03)
    assert site["auroc"] < 0.42


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        (
            "{drug: drug}}",
            "{drug: drug}, rules: [age: {min: 18}, {name: a child, age: {max: 9}}]}",
            "rule 2, 'a child'",
        ),
        ("{condition: event}}", "{condition: event}, rules: [none: {condition: event}]}", "cohort 'event' stays empty"),
        (
            "{include: [1]}",
            "{include: [1], exclude: [1]}",
            "cohort 'treated' stays empty: nobody is left after its entry",
        ),
    ],
)
def test_a_cohort_that_stays_empty_is_an_error_that_names_the_rule(tmp_path, right, wrong, named):
    ran = rehearse(tmp_path, STUDY.replace(right, wrong))
    assert (ran.status, (tmp_path / "report").exists()) == (3, False)
    assert named in ran.err


@pytest.mark.parametrize(
    ("kind", "predictors"),
    [
        ("under-recording", ["history"]),
        ("unit-mismatch", ["age"]),
        pytest.param("vocabulary", ["history"], marks=pytest.mark.whole_only),
        pytest.param("case-mix", ["age"], marks=pytest.mark.whole_only),
        pytest.param("outcome-rate", [], marks=pytest.mark.whole_only),
        pytest.param("follow-up", [], marks=pytest.mark.whole_only),
        pytest.param("effect-differs", ["history"], marks=pytest.mark.whole_only),
    ],
)
def test_a_planted_fault_is_the_top_finding(tmp_path, kind, predictors):
    (tmp_path / "study.yaml").write_text(STUDY + "rehearsal: {sites: 4, persons: 10000}")
    with rehearsing_in_this_process():
        top = fieldtest.rehearse(tmp_path, plant=kind).findings.iloc[0]  # no figure is drawn
    assert (top.site, top.kind, top.predictors) == ("Simulated 2", kind, predictors)


def test_a_site_that_fails_stops_the_rehearsal_with_its_cause(tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(STUDY + "rehearsal: {sites: 1}")
    monkeypatch.setattr(SimulatedSite, "write", lambda *_, **__: None)
    with pytest.raises(fieldtest.FieldtestError, match="site-runner failed at Simulated 1: There is no database"):
        fieldtest.rehearse(tmp_path)


def test_a_fault_that_cannot_be_planted_is_refused(tmp_path):
    assert "did you mean 'follow-up'" in rehearse(tmp_path, STUDY, "--plant", "followup").err
    assert (
        "unknown predictor for under-recording 'age'" in rehearse(tmp_path, STUDY, "--plant", "under-recording:age").err
    )
