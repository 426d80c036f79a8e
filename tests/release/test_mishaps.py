"""A command is killed, runs twice at once, or meets a full disk."""

import random
import signal
from types import SimpleNamespace

import pytest

from site_runner.home.site_home import SiteHome
from study_packages.result.signed_results import open_result
from study_packages.study.packages import open_package
from study_packages.trust.homes import Home
from tests.support.clinic import STUDY, busy_clinic
from tests.support.mishaps import count_changes, finished, killed_at, run_with, started
from tests.support.parties import Coordinator, contents


def files_in(folder):
    """Reads the files that a user could take for finished ones."""
    found = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    return {
        str(name): file.read_bytes()
        for name, file in found.items()
        if name.parts[0] != "UNFINISHED" and name.name[0] != "."
    }


def keys_of(*parties):
    return [(party.home / name).read_bytes() for party in parties for name in ("identity.key", "identity.pub")]


class Build:
    def __init__(self, coordinator, ran_once):
        self.party = coordinator
        self._out = coordinator.new_path("out")
        self._studies = [coordinator.study(STUDY.replace("1.0.0", version)) for version in ("1", "2")]
        self._whole = [coordinator.build(study).read_bytes() for study in self._studies]

    def arguments(self, number):
        return "build", self._studies[number % 2], "--out", self._out / "a.study"

    def check(self):
        assert files_in(self._out) in [{"a.study": content} for content in self._whole]


class Execute:
    def __init__(self, coordinator, ran_once):
        self.party = ran_once.site
        self._coordinator = coordinator
        self._package = ran_once.package
        self._seen = set()

    def arguments(self, number):
        return "execute", self._package, "--out", self.party.out

    def check(self):
        found = files_in(self.party.out)
        home = Home("coordinator", self._coordinator.home)
        assert found.keys() <= {"North.result", "review.html"}
        assert found.get("review.html", b"</html>").rstrip().endswith(b"</html>")
        if "North.result" in found:
            signed = open_result(
                self.party.out / "North.result", open_package(self._package, home.own_keys()), home.trusted()
            )
            assert signed.digest.encode() in found["review.html"]
            self._seen.add(found["North.result"])
        kept = list(self.party.home.glob("exports/*.result"))
        assert self._seen <= {file.read_bytes() for file in kept}
        assert [contents(file)["sequence"] for file in kept] == [int(file.stem) for file in kept]


class Report:
    def __init__(self, coordinator, ran_once):
        self.party = coordinator
        self._out = coordinator.new_path("out")
        self._arguments = [
            ("report", ran_once.package, ran_once.result, *more, "--out") for more in ((), ("--pseudonyms",))
        ]
        self._whole = []
        for arguments in self._arguments:
            coordinator(*arguments, self._out).ok()
            self._whole.append(files_in(self._out))

    def arguments(self, number):
        return *self._arguments[number % 2], self._out

    def check(self):
        found = files_in(self._out)
        assert all(content in [whole.get(name) for whole in self._whole] for name, content in found.items())
        assert {"index.html", "results.json"} <= found.keys()
        assert found in self._whole or (self._out / "UNFINISHED").exists()


@pytest.fixture(scope="module", params=[Build, Execute, Report])
def prepared(request, tmp_path_factory):
    """Sets each job up once. Every test leaves it as after a run that succeeded."""
    folder = tmp_path_factory.mktemp("mishaps")
    coordinator = Coordinator(folder)
    package = coordinator.build(STUDY)
    site = coordinator.site("North", busy_clinic(folder / "cdm").write())
    ran_once = SimpleNamespace(package=package, site=site, result=site.result_of(package))
    return request.param(coordinator, ran_once), coordinator, site


@pytest.fixture
def job(prepared):
    job, coordinator, site = prepared
    keys = keys_of(coordinator, site)
    yield job
    job.party(*job.arguments(0)).ok()
    job.check()
    assert keys == keys_of(coordinator, site)
    assert not list(coordinator.folder.rglob("UNFINISHED"))


@pytest.mark.sampled(1)
def test_a_killed_command_leaves_whole_files(job, whole):
    moments = range(1, count_changes(job.party, *job.arguments(0)) + 1)
    # The last changes are those to the outputs.
    chosen = moments if whole else sorted({*random.Random(1).sample(moments, 2), *moments[-24::9], *moments[-3:-1]})
    statuses = []
    for number, moment in enumerate(chosen, start=1):
        status, _ = killed_at(moment, job.party, *job.arguments(number))
        statuses.append(status)
        job.check()
    assert -signal.SIGKILL in statuses
    assert set(statuses) <= {0, -signal.SIGKILL}


@pytest.mark.sampled(1)
def test_two_at_once_leave_the_outputs_of_one(job, whole):
    for _ in range(10 if whole else 1):
        for process in [started(job.party, *job.arguments(number)) for number in range(2)]:
            finished(process).ok()
        job.check()


@pytest.mark.sampled(1)
def test_a_full_disk_is_named_and_loses_nothing(job, whole):
    job.party(*job.arguments(0)).ok()
    statuses = []
    for size in [2**power for power in range(6, 19)] if whole else (1_000, 10_000):
        ran = run_with(job.party, *job.arguments(1), limits={"RLIMIT_FSIZE": size})
        assert ran.status == 0 or "File too large" in ran.err, ran.err
        assert "Traceback" not in ran.err
        statuses.append(ran.status)
        job.check()
    assert 1 in statuses


def test_a_run_removes_what_a_killed_one_spilled_and_spares_a_live_one(ran_once):
    site = ran_once.site
    with SiteHome(site.home).scratch() as live:
        (live / "rows").write_text("1")
        (site.home / "scratch/killed").mkdir()
        (site.home / "scratch/killed/rows").write_text("1")
        run_with(site, "check", ran_once.package).ok()
        assert list(site.home.rglob("rows")) == [live / "rows"]
    assert list(site.home.glob("scratch/*")) == []
