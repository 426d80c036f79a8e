"""From a site's measurements to what the report says of them."""

import json

import numpy as np
import pandas as pd
import pytest

from fieldtest_core.yaml_files import yaml_text
from tests.support.browser import opened
from tests.support.parties import contents
from tests.support.wards import EVERY_READING, STAY, TEMPERATURE, TRANSFER, busy_ward, empty_ward, ward_study

MG_PER_DL, MG_PER_L, MMOL_PER_L = 8840, 8751, 8753
PULSE_LAST = "pulse: {measurement: pulse, take: last, hours: [-8, 0], in_unit: 8541}"
PULSE_MODEL = "flat: {intercept: -5, terms: {pulse: 0.03}, impute: {pulse: 90}}"


def lab_study(extra=", plausible: [1, 40]"):
    predictor = f"lab: {{measurement: temperature, take: max, days: [-7, -1], in_unit: {MG_PER_DL}{extra}}}"
    predictor += "\nage: {person: age}"
    model = "flat: {intercept: -3, terms: {lab: 0.15, age: 0.01}, impute: {lab: 9.5}}"
    return yaml_text(ward_study("{days: [1, 30]}", predictor, models=model))


def lab_site(folder, seed, factor=1):
    """Of 600 persons, 300 have two values in the study's unit, 120 one that converts, 60 one that does not."""
    rng, clinic = np.random.default_rng(seed), empty_ward(folder)
    for person in range(1, 601):
        level = round(rng.normal(10, 2), 2)
        clinic.person(person, born=1950 + person % 40).timed("visit", person, STAY, 10, 30)
        readings = [(level, MG_PER_DL), (level - 1, MG_PER_DL)] * (person <= 300)
        readings += [(level * 10, MG_PER_L)] * (300 < person <= 420) + [(level, MMOL_PER_L)] * (420 < person <= 480)
        for hour, (value, unit) in enumerate(readings):
            clinic.value(person, TEMPERATURE, -30 + hour, value * factor, unit)
        if rng.random() < level / 40:
            clinic.timed("procedure", person, TRANSFER, 100)
    return clinic.write()


def test_a_lab_in_several_units_converts_or_is_missing_and_the_report_says_so(coordinator, tmp_path):
    site, package = coordinator.site("North", lab_site(tmp_path / "cdm", 1)), coordinator.build(lab_study())
    result = site.result_of(package, "--keep-rows", site.rows)
    assert site.exact()["main"]["values"] == {"lab": {"missing": 180, "unconvertible": 60, "implausible": 0}}
    kept = pd.read_parquet(site.rows / "main.flat.parquet")
    assert kept.lab[:300].mean() == pytest.approx(10, abs=0.3)
    assert kept.lab[300:420].mean() == pytest.approx(10, abs=0.5)
    assert kept.risk[420:].tolist() == pytest.approx(1 / (1 + np.exp(3 - 0.15 * 9.5 - 0.01 * kept.age[420:])))
    released = contents(result)["analyses"]["main"]["predictors"]["lab"]
    assert (released["share"], released["unconvertible"]) == pytest.approx((0.7, 0.1), abs=0.015)
    assert (released["mean"], released["sd"]) == pytest.approx((10, 2), abs=0.3)
    assert released["implausible"] == "few"
    assert "because of its unit or code: lab (60, or 10%)" in " ".join(site("check", package).ok().out.split())
    assert f"{released['unconvertible']:.1%}" in (site.out / "review.html").read_text()
    report = coordinator.report(package, result)
    with opened(report / "index.html") as page:
        assert " ".join(page.inner_text("table.gaps tbody").split()) == (
            f"Lab set to 9.5 {1 - released['share']:.0%} unit or code: {released['unconvertible']:.0%}"
        )
    assert (
        json.loads((report / "results.json").read_text())["sites"][0]["predictors"]["lab"]["if_missing"] == "set to 9.5"
    )


@pytest.mark.parametrize(
    ("plausible", "factor"),
    [(", plausible: [1, 40]", 10), pytest.param("", 10, marks=pytest.mark.whole_only), ("", 1 / 18)],
)
@pytest.mark.sampled(1)
def test_values_in_another_unit_than_their_label_are_found(coordinator, tmp_path, plausible, factor):
    package = coordinator.build(lab_study(plausible))
    folders = [lab_site(tmp_path / f"cdm{seed}", seed, factor if seed == 2 else 1) for seed in range(4)]
    results = [coordinator.site(f"Site {at}", folder).result_of(package) for at, folder in enumerate(folders)]
    findings = json.loads((coordinator.report(package, *results) / "results.json").read_text())["findings"]
    assert [findings[0][key] for key in ("site", "kind", "predictors")] == ["Site 2", "unit-mismatch", ["lab"]]
    assert sum(finding["kind"] == "unit-mismatch" for finding in findings) == 1


def test_a_pooled_database_is_measured_by_hospital_by_row_and_by_person(coordinator, tmp_path):
    study = ward_study(EVERY_READING, PULSE_LAST, models=PULSE_MODEL, measures="{hospitals: true}")
    study["analyses"]["persons"] = study["analyses"]["main"] | {"per": "person"}
    site, package = (
        coordinator.site("Pool", busy_ward(tmp_path / "cdm", 700).write()),
        coordinator.build(yaml_text(study)),
    )
    result = site.result_of(package)
    by_row, by_person = contents(result)["analyses"].values()
    assert by_row["persons"] == pytest.approx(by_person["n"], abs=9)
    assert by_person["n"] < by_row["n"]
    assert by_person["models"]["flat"]["statistics"]["slope"] == {"reason": "per_person"}
    assert [piece["levels"] for piece in by_row["subgroups"]["hospitals"]] == [[f"hospital {at}"] for at in (1, 2, 3)]
    exact = [own["auroc"] for own in site.exact()["main"]["models"]["flat"]["subgroups"]["hospitals"].values()]
    report = coordinator.report(package, result)
    pooled = json.loads((report / "results.json").read_text())["pooled"][0]["hospitals"][0]
    assert (pooled["measure"], pooled["mean"]) == ("auroc", pytest.approx(np.mean(exact), abs=0.005))
    assert "By hospital" in (report / "index.html").read_text()
    assert contents(site.result_of(package, "--withhold", "hospitals"))["withheld"] == ["hospitals"]
