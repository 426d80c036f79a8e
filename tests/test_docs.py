import json
import os
import re
import subprocess

import pytest

from phenotypes.domains import DOMAINS
from study_packages.sources import read_definitions
from tests.support.parties import BIN
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def walk_through(folder, change=lambda script: script):
    script = change("".join(blocks(ROOT / "README.md", "sh")))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "report/results.json").read_text())


def test_the_walk_through_runs_as_it_stands(tmp_path):
    results = walk_through(tmp_path)
    assert (results["simulated"], results["sites"][0]["status"]) == (True, "released")


def test_the_walk_through_runs_on_a_public_database(tmp_path, shared):
    results = walk_through(
        tmp_path, lambda script: script.replace("simulated/site-1 --simulated", f"'{shared}/data/gibleed'")
    )
    assert (results["simulated"], results["sites"][0]["status"]) == (False, "released")


@pytest.mark.parametrize("name", ["study-format.md", "cohorts.md", "concept-sets.md"])
def test_a_pages_example_is_valid(tmp_path, name):
    (file := tmp_path / "example.yaml").write_text(blocks(ROOT / "docs" / name, "yaml")[0])
    assert read_definitions(file).concept_sets


def test_the_table_of_domains_is_the_codes():
    page = (ROOT / "docs/cohorts.md").read_text(encoding="utf-8")
    common = set.intersection(*(set(domain.attributes) for domain in DOMAINS.values()))
    for name, domain in DOMAINS.items():
        listed = re.search(rf"^\| `{name}` \|(.*)\|$", page, re.MULTILINE)[1]
        assert set(re.findall(r"`(\w+)`", listed)) == set(domain.attributes) - common


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (target or page.name)).read_text(encoding="utf-8")
        headings = [
            re.sub(r"[^\w ]", "", line).strip().lower().replace(" ", "-") for line in re.findall(r"^#+(.*)", text, re.M)
        ]
        assert not anchor or anchor in headings, (target, anchor)
