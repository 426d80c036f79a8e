"""A cap on memory refuses the rows that would not fit. Each row counts here as 100,000 would."""

import json
import re

import pytest

from fieldtest_core.yaml_files import yaml_text
from site_runner.pipeline import memory
from tests.support.parties import contents
from tests.support.wards import ALL_KINDS, EVERY_READING, busy_ward, ward_study

MODEL = "{flat: {intercept: -4, terms: {last: 0.02, doses: 0.3}, impute: {last: 80}}}"


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    return busy_ward(tmp_path_factory.mktemp("ward"), persons=100).write()


@pytest.fixture
def package(coordinator):
    return coordinator.build(yaml_text(ward_study(EVERY_READING, ALL_KINDS, models=MODEL)))


def set_cap(site, gigabytes):
    file = site.home / "settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"memory_gb": gigabytes}))


def refused(site, package, words):
    """Returns the rows and the gigabytes that the message names."""
    ran = site.execute(package)
    assert ran.status == 3
    assert not list(site.out.glob("*.result"))
    assert 'Raise "memory_gb" in' in ran.err
    rows, needed = re.search(rf"([\d,]+) {words} ([\d.]+) GB", ran.err).groups()
    return int(rows.replace(",", "")), float(needed)


def test_a_refusal_names_an_amount_that_is_enough(ward, package, coordinator, monkeypatch):
    for name in vars(memory).copy():
        if re.fullmatch(r"_[A-Z_]*(ROW|WEIGHTS)[A-Z_]*", name):
            monkeypatch.setattr(memory, name, 100_000 * getattr(memory, name))
    monkeypatch.setattr("phenotypes.databases.duckdb.database.ROWS_IN_A_PART", 90)
    site = coordinator.site("North", ward, enrol=False)
    without_a_cap = contents(site.result_of(package))
    [exact] = site.exact().values()

    set_cap(site, 1)
    index_rows, at_most = refused(site, package, "index rows need up to")
    assert index_rows == max(exact["attrition"].values())

    set_cap(site, round(memory._for_fetching(index_rows) / 1e9 * 1.6 + 1, 1))
    rows, needed = refused(site, package, "rows need about")
    assert rows == exact["n"]
    assert needed <= at_most

    set_cap(site, round(needed - 0.1, 1))
    refused(site, package, "rows need about")
    set_cap(site, needed)
    assert contents(site.result_of(package)) == without_a_cap | {"sequence": 2}


def test_a_small_site_runs_under_a_cap_that_only_the_runner_exceeds(ward, package, coordinator):
    coordinator.site("North", ward, "--memory-gb", 0.2, enrol=False).execute(package).ok()


@pytest.mark.parametrize("role", ["analyst", "reader"])
def test_a_cap_changes_no_figure_on_postgresql(ward, package, coordinator, postgres, role):
    """Under a cap, the index rows come in batches."""
    database = postgres.url(postgres.shared_copy(ward), role)
    free, capped = (
        coordinator.site(f"{role}{len(own)}", database, *own, enrol=False) for own in ((), ("--memory-gb", 1))
    )
    for site in (free, capped):
        site.execute(package).ok()
    assert capped.exact() == free.exact()


def test_a_site_without_index_rows_gets_its_result_under_a_cap(tmp_path, coordinator, monkeypatch):
    monkeypatch.setattr("phenotypes.extraction.extracts._MOST_CELLS_FETCHED_WHOLE", -1)
    study = ward_study(EVERY_READING, ALL_KINDS, models=MODEL)
    study["concept_sets"]["stay"] = {"include": [99], "descendants": False}
    site = coordinator.site("North", busy_ward(tmp_path, persons=3).write(), "--memory-gb", 1, enrol=False)
    site.execute(coordinator.build(yaml_text(study))).ok()
    assert [item["n"] for item in site.exact().values()] == [0]
