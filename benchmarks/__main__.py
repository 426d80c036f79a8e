"""python -m benchmarks [--scale 0.1] [--seed N] [--data DIR] [CASE...]"""

import argparse
import os
import random
import runpy
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

SHARED = Path(__file__).resolve().parents[2] / "shared"
BIN = Path(sys.executable).parent


@dataclass
class Cost:
    wall: float
    cpu: float
    gb: float
    out: str

    def __str__(self):
        return f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.gb:.2f} GB"


def timed(*command, **environment):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        out.seek(0), err.seek(0)
        if status:
            sys.exit(f"{command[:2]} failed:\n{err.read()}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, out.read())


def loaded(folder):
    """The same tables in a DuckDB file. Another process loads them, or its memory would count in every later one."""
    file = folder.with_suffix(".duckdb")
    if not file.exists():
        statements = "".join(f"CREATE TABLE {table.stem} AS FROM '{table}';" for table in folder.glob("*.parquet"))
        timed(
            sys.executable,
            "-c",
            "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()",
            file,
            statements,
        )
    return file


class Bench:
    def __init__(self, options, scratch):
        self.options, self.scratch = options, scratch

    def generated(self, script, persons):
        persons = round(persons * self.options.scale)
        folder = (self.options.data or self.scratch) / f"{Path(script).stem}-{persons}-{self.options.seed}"
        if not folder.exists():
            timed(sys.executable, SHARED / script, "--persons", persons, "--seed", self.options.seed, "--out", folder)
        return folder, persons

    def c19(self, database):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        homes = {"COORDINATOR_HOME": str(folder / "coordinator"), "SITE_RUNNER_HOME": str(folder / "site")}
        package, trusted = folder / "c19.study", folder / "coordinator/identity.pub"
        timed(BIN / "coordinator", "init", "--name", "Bench", **homes)
        timed(BIN / "coordinator", "build", "c19", "--out", package, **homes)
        timed(BIN / "site-runner", "init", "--site", "Bench", "--database", database, "--trust", trusted, **homes)
        return timed(BIN / "site-runner", "execute", package, "--out", folder / "out", **homes)

    def execute(self):
        site, persons = self.generated("reference/hades/make_site.py", 1_000_000)
        cost = self.c19(site)
        yardstick = float(timed(sys.executable, SHARED / "yardstick.py", site).out)
        hades = runpy.run_path(str(SHARED / "yardstick.py"))["HADES"]["c19"]["yardsticks"]
        ours = cost.cpu / yardstick
        print(f"execute c19, {persons:,} persons: {cost}; {ours:.1f} yardsticks, 1/{hades / ours:.1f} of HADES's CPU")

    def cohort(self):
        hades = sorted(SHARED.glob("reference/hades/inputs/*/cohorts/*.json"))
        library = sorted(SHARED.glob("reference/atlas/definitions/pl_*.json"))
        drawn = random.Random(self.options.seed).sample(library, 100)
        cases = (hades, "reference/hades/make_site.py", 1_000_000), (drawn, "reference/atlas/make_cdm.py", 500_000)
        for files, script, size in cases:
            site, persons = self.generated(script, size)
            for kind, database in (("Parquet", site), ("a DuckDB file", loaded(site))):
                out = self.scratch / "cohorts.parquet"
                cost = timed(BIN / "site-runner", "cohort", *files, "--database", database, "--out", out)
                cpu, rows = timed(sys.executable, "-m", "benchmarks.circe", database, *files).out.split()
                ours = duckdb.read_parquet(str(out)).shape[0]
                print(
                    f"cohort, {len(files)} definitions, {persons:,} persons in {kind}: {cost}; "
                    f"{cost.cpu / float(cpu):.2f} of the {float(cpu):.1f} s CPU of Circe's SQL; "
                    f"{ours:,} rows against {int(rows):,}"
                )

    def postgresql(self):
        from benchmarks.postgresql import circe_seconds
        from tests.support.postgres import running_server

        site, persons = self.generated("reference/hades/make_site.py", 200_000)
        files = sorted(SHARED.glob("reference/hades/inputs/c19/cohorts/*.json"))
        with running_server() as server:
            name = server.load(site)
            ours = {role: self.c19(server.url(name, role)).wall for role in ("analyst", "reader")}
            limit = 10 * max(ours.values())
            theirs = circe_seconds(server, name, files, limit)
        for wall, mode in zip(ours.values(), ("with", "without"), strict=True):
            print(
                f"execute c19, {persons:,} persons in PostgreSQL, {mode} temporary tables: {wall:.1f} s wall, "
                f"{wall / theirs:.2f} of the {theirs:.1f} s of Circe's SQL for its {len(files)} cohorts"
                + ", which was stopped unfinished"
                * (theirs >= limit)
            )

    def evaluate(self):
        persons, file = round(3_000_000 * self.options.scale), self.scratch / "predictions.parquet"
        timed(sys.executable, "-m", "benchmarks.sklearn_loop", "write", file, persons, self.options.seed)
        columns = "--outcome", "outcome", "--risk", "risk", "--person", "person"
        cost = timed(BIN / "site-runner", "evaluate", file, *columns, "--bootstraps", 100, "--json")
        ours, theirs = map(float, timed(sys.executable, "-m", "benchmarks.sklearn_loop", "time", file).out.split())
        print(
            f"evaluate, 100 bootstraps, {persons:,} persons: {cost}, 1/{theirs / cost.cpu:.0f} of the "
            f"{theirs:.0f} s CPU of a scikit-learn loop; the three metrics and their bootstraps alone "
            f"{ours:.2f} s, 1/{theirs / ours:.0f}"
        )


def main():
    cases = ["execute", "cohort", "evaluate", "postgresql"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of: {', '.join(cases)}")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of persons")
    parser.add_argument("--seed", type=int, default=random.randrange(2, 10**6))
    parser.add_argument("--data", type=Path, help="keep the generated sites here, to use them again")
    options = parser.parse_args()
    print(f"seed {options.seed}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases or cases:
            getattr(Bench(options, Path(scratch)), case)()


main()
