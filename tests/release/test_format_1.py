"""What 0.1.0 stored still opens. The folders hold simulated data, and keys that protect nothing."""

import json
import shutil

import numpy as np
import pytest

from study_packages.result.signed_results import read_result
from study_packages.source.folders import read_study
from study_packages.trust.homes import Home
from tests.support.clinic import busy_clinic
from tests.support.leaves import leaves
from tests.support.parties import contents, run
from tests.support.shared import ROOT

DIGEST = "ae9d950df524c0cb4ef73a8f39ab4b05a035231074f98420c8f49312deb279e0"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release/format-1", tmp_path / "copy"))
    monkeypatch.setenv("COORDINATOR_HOME", "coordinator")
    monkeypatch.setenv("SITE_RUNNER_HOME", "site")
    return tmp_path / "copy"


def test_the_model_gives_the_risks_of_the_library_that_fitted_it():
    risks = read_study("study").study.models["fitted"].risk({"age": np.array([50, 80]), "history": np.array([0, 1])}, 2)
    assert risks == pytest.approx([0.17569831713219683, 0.42255452517424397], abs=1e-9)


def test_the_coordinator_reports_the_result_and_knows_its_store(stored):
    run("coordinator", "report", "clinic.study", "Simulated.result", "--out", "report").ok()
    results = json.loads((stored / "report/results.json").read_text())
    assert results["study"]["digest"] == DIGEST
    assert [(site["n"], site["events"], site["auroc"]) for site in results["sites"]] == [
        (400, 58, 0.7),
        (400, 58, 0.72),
    ]
    opened = read_result((stored / "Simulated.result").read_bytes(), Home("coordinator").trusted(), "it").result
    numbers = dict(leaves(contents(stored / "Simulated.result")["analyses"]))
    kept = {
        path[:-1] if "correlation" in path else path: value for path, value in leaves(opened.to_written()["analyses"])
    }
    assert all(kept[path] == value for path, value in numbers.items() if type(value) in (int, float))
    assert "Simulated  returned" in run("coordinator", "status").ok().out
    assert DIGEST not in run("coordinator", "build", "study", "--out", "again.study").ok().out
    changed = run("site-runner", "inspect", "again.study").ok().out.partition("WHAT CHANGED")[2].partition("\n\n")[0]
    assert [line for line in changed.splitlines() if "analyses" in line and "censoring" not in line] == []
    assert "WHICH THIS SITE RAN LAST" in changed
    # The same source now allows for censoring, and the stored package ignores it.
    assert "the treatment of patients whose records end early" in " ".join(changed.split())


def test_the_site_runs_the_package_and_remembers_who_was_in_its_result(stored):
    busy_clinic(stored / "cdm", 402).write()
    assert run("site-runner", "execute", "clinic.study", "--out", "out").status == 7
    busy_clinic(stored / "cdm", 400).write()
    run("site-runner", "execute", "clinic.study", "--out", "out").ok()
    earlier, later = contents(stored / "Simulated.result"), contents(stored / "out/Simulated.result")
    assert later["sequence"] == 2
    [exact] = json.loads(next(stored.glob("site/runs/*/exact.json")).read_text())["analyses"].values()
    for model, measured in earlier["analyses"]["main"]["models"].items():
        assert round(exact["models"][model]["auroc"], 2) == measured["statistics"]["auroc"]["value"]
    assert [item["sequence"] for item in json.loads(run("site-runner", "releases", "--json").ok().out)] == [1, 2]


def test_building_over_a_stored_package_keeps_it_for_its_results(stored):
    before = (stored / "clinic.study").read_bytes()
    ran = run("coordinator", "build", "study", "--out", "clinic.study").ok()
    kept = stored / f"clinic-{DIGEST[:12]}.study"
    assert (kept.name in ran.out + ran.err, kept.read_bytes()) == (True, before)
