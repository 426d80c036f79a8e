"""How the time of a run on Spark grows with the data, and that its driver's memory does not grow with the values."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmarks import monitors
from benchmarks.timing import BIN, timed

# Each executor is a process of its own, so the driver's memory is seen apart. Its heap is nearly the least allowed.
_CLUSTER = "master=local-cluster[2,1,2048]&spark.executor.memory=2g&spark.driver.memory=512m"
_SECONDS_BETWEEN_LOOKS = 0.2


class SparkCases:
    def __init__(self, inputs, table):
        self._inputs, self._table = inputs, table

    def persons(self, factor):
        site = self._inputs.hades_site(persons := factor * 4_000)
        cost, _ = self._run(self._inputs.package("c19"), site, "master=local[2]")
        self._table.row("`execute` c19, Spark on two threads", f"{persons:,} persons", cost)

    def values(self, factor):
        site = self._inputs.monitored_site(values := factor * 1_000_000)
        cost, gb = self._run(self._inputs.built(monitors.daily_study()), site, _CLUSTER)
        of_each = f"Python {gb['python']:.2f} GB, Java {gb['java']:.2f} GB"
        self._table.row("`execute`, heart rates by the minute, two executors", f"{values:,} values", cost, of_each)

    def _run(self, package, folder, settings):
        """The cost has the CPU time of all of Spark's processes, and the memory of the driver's two."""
        site = self._inputs.coordinator.site("Bench", f"spark://{folder}?{settings}", enrol=False)
        command = BIN / "site-runner", "execute", package, "--out", site.out
        seconds, gb = {}, Counter()
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(timed, *command, SITE_RUNNER_HOME=site.home)
            while wait([run], _SECONDS_BETWEEN_LOOKS).not_done:
                for process in _descendants(Path("/proc/self")):
                    with suppress(OSError, IndexError):  # It has just ended.
                        seconds[process] = _cpu_seconds(process)
                        if role := _role(process):
                            gb[role] = max(gb[role], _peak_gb(process))
        cost = replace(run.result(), cpu=sum(seconds.values()), gb=gb.total())
        on_duckdb = self._inputs.coordinator.site("Bench", folder, enrol=False)
        timed(BIN / "site-runner", "execute", package, "--out", on_duckdb.out, SITE_RUNNER_HOME=on_duckdb.home)
        assert site.exact() == on_duckdb.exact(), "DuckDB gives other figures"
        return cost, gb


def _descendants(process):
    with suppress(OSError):
        for listing in process.glob("task/*/children"):
            for child in listing.read_text().split():
                yield Path("/proc", child)
                yield from _descendants(Path("/proc", child))


def _role(process):
    arguments = (process / "cmdline").read_text().split("\0")
    if "org.apache.spark.deploy.SparkSubmit" in arguments:
        return "java"
    return "python" if arguments[1].endswith("site-runner") else None


def _cpu_seconds(process):
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_gb(process):
    return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
