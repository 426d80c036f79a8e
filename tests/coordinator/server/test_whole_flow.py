"""Follows a study from the server to three sites and back, in a browser and as the manual describes it."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.clinic import busy_clinic
from tests.support.exchange import PASSWORD, Served, environment, named
from tests.support.parties import BIN
from tests.support.shared import ROOT


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(ignore_https_errors=True, viewport={"width": 380, "height": 800})


@pytest.mark.whole_only
def test_the_pooled_report_changes_as_three_sites_return_results(coordinator, tmp_path, page):
    names = ["North", "Süd <img src=x>", "West"]
    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    served = Served(coordinator)
    served.publish()
    (coordinator.home / "identity.key").unlink()  # the server has no use for it
    with mock.patch.dict(os.environ, environment(), clear=True), served:
        assert served.url.startswith("https://127.0.0.1:")
        assert "coordinator set-password" in served.log()
        page.goto(served.url)
        expect(page.locator("main")).to_contain_text("coordinator set-password")
        served.set_password().ok()
        page.reload()
        expect(page.locator("input:visible")).to_have_count(1)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="clinic").click()
        expect(page.locator("#state")).to_contain_text("No result counts yet")

        report, verdicts = page.frame_locator("iframe"), []
        for count, name in enumerate(names, start=1):
            site = coordinator.site(name, busy_clinic(tmp_path / f"cdm-{count}", 900, count).write())
            inbox = tmp_path / f"inbox-{count}"
            site("fetch", *served.arguments, "--out", inbox).ok()
            result = site.result_of(*inbox.iterdir())
            assert "has received" in site("submit", result, "--yes").ok().out
            expect(report.locator("h1")).to_contain_text(f"at {count} site", timeout=120_000)
            verdicts.append(report.locator(".verdict").inner_text())
        assert (len(set(verdicts)), "3 of 3" in verdicts[-1]) == (3, True)
        expect(report.locator("#controls")).to_be_visible()  # its script runs
        expect(report.locator("section.result svg, section.result img").first).to_be_visible()
        assert page.locator("#progress th").all_inner_texts() == names
        assert page.evaluate("document.documentElement.scrollWidth") == 380

        with page.expect_download() as download:
            page.get_by_role("link", name="Download all").click()
        shutil.unpack_archive(download.value.path(), tmp_path / "report", "zip")
        assert (tmp_path / "report/figures/main.simple.forest.png").exists()
        page.get_by_role("button", name="Share the report").click()
        expect(page.locator("#sharing")).to_contain_text("Sites can fetch the copy")
        site("fetch", "--out", inbox, "--reports").ok()
        assert next(inbox.glob("*.report.html")).read_bytes() == (tmp_path / "report/index.html").read_bytes()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Password")).to_be_visible()
    assert (problems, served.process.returncode, PASSWORD in served.log()) == ([], 0, False)


def test_the_manuals_walk_through_runs(tmp_path):
    setting_up, at_the_site = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/network.md").read_text("utf-8"), re.DOTALL)
    own = environment(PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", SITE_RUNNER_HOME=tmp_path / "site-home")
    home = own["COORDINATOR_HOME"] = str(tmp_path / "coordinator-home")

    def shell(script):
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=own, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # The README's test runs a rehearsal. Here a small database stands in for its site.
    busy_clinic(tmp_path / "simulated/site-1", 600).write()
    (tmp_path / "my-study").mkdir()
    (tmp_path / "my-study/study.yaml").write_text(named("my-study"))
    shell(re.sub("coordinator (new|rehearse) .*\n", "", setting_up))
    with Served(SimpleNamespace(home=Path(home), new_path=tmp_path.joinpath), options=()) as served:
        status = shell(at_the_site.replace("http://127.0.0.1:8750", served.url)).splitlines()[-1]
    assert status.split() == ["North", "returned,", "simulated"]
