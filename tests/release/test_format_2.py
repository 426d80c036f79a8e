"""What 0.2.0 stored still opens. The folders hold simulated data, and keys that protect nothing."""

import json
import shutil

import numpy as np
import pytest

from study_packages.result.signed_results import read_result
from study_packages.source.folders import read_study
from study_packages.trust.homes import Home
from tests.support.leaves import leaves
from tests.support.parties import contents, run
from tests.support.shared import ROOT
from tests.support.stored_site import stored_site

DIGEST = "eb7294ca34e3351a1fa7222ce772744e045c5e37e321ba10de28c7058cdcffaf"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release/format-2", tmp_path / "copy"))
    monkeypatch.setenv("COORDINATOR_HOME", "coordinator")
    monkeypatch.setenv("SITE_RUNNER_HOME", "site")
    return tmp_path / "copy"


def test_the_cox_model_gives_the_risks_of_the_library_that_fitted_it():
    model = read_study("study").study.models["fitted"]
    risks = model.risk({"age": np.array([50, 80]), "history": np.array([0, 1])}, 2)
    assert risks == pytest.approx([0.12238240169723491, 0.38778488846427506], abs=1e-9)


def test_the_coordinator_reports_the_whole_result_and_knows_its_store(stored):
    run("coordinator", "report", "clinic.study", "Simulated.result", "--out", "report").ok()
    results = json.loads((stored / "report/results.json").read_text())
    assert results["study"]["digest"] == DIGEST
    assert [(site["n"], site["events"], site["auroc"]) for site in results["sites"]] == [
        (999, 160, 0.65),
        (999, 160, 0.644),
    ]
    opened = read_result((stored / "Simulated.result").read_bytes(), Home("coordinator").trusted(), "it").result
    written = dict(leaves(contents(stored / "Simulated.result")["analyses"]))
    assert written.items() <= dict(leaves(opened.to_written()["analyses"])).items()
    assert "Simulated  returned" in run("coordinator", "status").ok().out


def test_the_site_remembers_who_was_in_its_result_and_gives_them_the_same_noise(stored):
    stored_site(stored / "cdm", 1002).write()
    assert run("site-runner", "execute", "clinic.study", "--out", "out").status == 7
    stored_site(stored / "cdm", 1000).write()
    run("site-runner", "execute", "clinic.study", "--out", "out").ok()
    earlier, later = contents(stored / "Simulated.result"), contents(stored / "out/Simulated.result")
    assert later["sequence"] == 2
    assert later["analyses"] == earlier["analyses"]
