"""A coordinator and sites with real keys and homes, driven through their commands."""

import contextlib
import io
import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import coordinator.cli
import site_runner.cli

BIN = Path(sys.executable).parent


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self


def run(command, *arguments, **environment):
    """Runs a command's entry point in this process, which is many times quicker than starting one."""
    main = {"coordinator": coordinator.cli.main, "site-runner": site_runner.cli.main}[command]
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with (
        mock.patch.dict(os.environ, {key: str(value) for key, value in environment.items()}),
        mock.patch.multiple(sys, argv=[command, *map(str, arguments)], stdin=io.StringIO()),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code or 0, out.getvalue(), err.getvalue())
        finally:
            signal.signal(signal.SIGTERM, handler)


class Coordinator:
    def __init__(self, folder, name="Network"):
        self.folder, self.home = folder, folder / f"coordinator-{name}"
        self.public = self.home / "identity.pub"
        self("init", "--name", name).ok()
        self._made = 0

    def __call__(self, *arguments):
        return run("coordinator", *arguments, COORDINATOR_HOME=self.home)

    def new_path(self, kind):
        self._made += 1
        return self.folder / f"{self.home.name}-{kind}-{self._made}"

    def study(self, text):
        folder = self.new_path("study")
        folder.mkdir()
        (folder / "study.yaml").write_text(text, encoding="utf-8")
        return folder

    def build(self, study):
        """From a folder, a bundled name, or the text of a study.yaml."""
        package = self.new_path("package").with_suffix(".study")
        self("build", self.study(study) if "\n" in str(study) else study, "--out", package).ok()
        return package

    def site(self, name, database, *options, enrol=True):
        site = Site(self.new_path("site"))
        site("init", "--site", name, "--database", database, "--trust", self.public, *options).ok()
        if enrol:
            self("enrol", site.public).ok()
        return site

    def report(self, package, *results):
        out = self.new_path("report")
        self("report", package, *results, "--out", out).ok()
        return out


class Site:
    def __init__(self, folder):
        self.home, self.out, self.rows = folder / "home", folder / "out", folder / "rows"
        self.public = self.home / "identity.pub"

    def __call__(self, *arguments):
        return run("site-runner", *arguments, SITE_RUNNER_HOME=self.home)

    def execute(self, package, *options):
        return self("execute", package, "--out", self.out, *options)

    def result_of(self, package, *options):
        self.execute(package, *options).ok()
        return next(self.out.glob("*.result"))

    def exact(self):
        latest = max(self.home.glob("runs/*/exact.json"), key=lambda file: file.stat().st_mtime_ns)
        return json.loads(latest.read_text())["analyses"]


def contents(signed_file):
    return json.loads(signed_file.read_bytes().partition(b"\n")[2])
