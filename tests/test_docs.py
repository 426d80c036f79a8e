import inspect
import json
import os
import re
import shutil
import subprocess

import pytest
from typer.main import get_command

import coordinator.cli
import fieldtest
import site_runner.cli
from phenotypes.language.domains import DOMAINS
from study_packages.source.folders import read_definitions
from tests.support.parties import BIN, rehearsing_in_this_process
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def follow(text, folder):
    """Runs a page's commands, and saves each block that has a file's name as its title."""
    homes = {"COORDINATOR_HOME": str(folder / "coordinator"), "SITE_RUNNER_HOME": str(folder / "site")}
    environment = os.environ | homes | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    script = ""
    for name, block in re.findall(r'```(?:sh|\w+ title="(.*?)")\n(.*?)```', text, re.DOTALL):
        script += f"cat > {name} <<'END'\n{block}END\n" if name else block
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def walk_through(folder, change=lambda text: text):
    follow(change((ROOT / "README.md").read_text(encoding="utf-8")), folder)
    return json.loads((folder / "report/results.json").read_text())


def test_the_two_guides_lead_from_a_table_of_coefficients_to_a_report(tmp_path, postgres):
    guides = ((ROOT / f"docs/{role}-guide.md").read_text(encoding="utf-8") for role in ("coordinator", "site"))
    before, after = next(guides).split("## Pool the results")
    follow(before, tmp_path)
    shutil.copy(tmp_path / "coordinator/identity.pub", tmp_path / "coordinator.pub")
    database = postgres.url(postgres.load(tmp_path / "simulated/site-1"))
    follow(next(guides).replace("postgresql://analyst@db.example.org/omop", database), tmp_path)
    shutil.copy(tmp_path / "site/identity.pub", tmp_path / "North.pub")
    follow(after, tmp_path)
    rehearsed, real = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("rehearsal", "report"))
    assert (len(rehearsed["sites"]), real["sites"][0]["auroc"]) == (5, rehearsed["sites"][0]["auroc"])


def test_the_python_example_runs_and_the_page_lists_every_option(capsys):
    page = ROOT / "docs/python.md"
    with rehearsing_in_this_process():
        exec(blocks(page, "python")[0], {})
    assert "0.833333" in capsys.readouterr().out
    for function in filter(inspect.isfunction, (getattr(fieldtest, name) for name in fieldtest.__all__)):
        [row] = re.findall(rf"^\| `{function.__name__}\(.*", page.read_text(encoding="utf-8"), re.MULTILINE)
        assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", row))


@pytest.mark.parametrize("app", [coordinator.cli.app, site_runner.cli.app])
def test_every_command_is_in_the_reference(app):
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in get_command(app).commands if not re.search(rf"`{name}[ `]", page)] == []


@pytest.mark.whole_only
def test_the_walk_through_runs_as_it_stands(tmp_path):
    results = walk_through(tmp_path)
    assert (results["simulated"], results["sites"][0]["status"]) == (True, "released")


def test_the_walk_through_runs_on_a_public_database(tmp_path, shared):
    def with_public_data(text):
        # The test above runs the rehearsal, whose simulated site is not needed here.
        text = re.sub("(?m)^coordinator rehearse .*\n", "", text)
        return text.replace("simulated/site-1 --simulated", f"'{shared}/data/gibleed'")

    results = walk_through(tmp_path, with_public_data)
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
        text = (page.parent / (target or page.name)).read_text(encoding="utf-8", errors="replace")
        headings = [
            re.sub(r"[^\w ]", "", line).strip().lower().replace(" ", "-") for line in re.findall(r"^#+(.*)", text, re.M)
        ]
        assert not anchor or anchor in headings, (target, anchor)
