"""The commands of a site. Each case takes a factor on its small size."""

import random
import runpy
import sys
from contextlib import ExitStack
from functools import cache, cached_property
from operator import itemgetter

import duckdb

from benchmarks import monitors
from benchmarks.inputs import SHARED, in_csv, in_duckdb
from benchmarks.postgresql import circe_seconds
from benchmarks.timing import BIN, timed
from study_packages.source.folders import read_study
from tests.support.postgres import running_server

STORES = ["Parquet", "DuckDB", "CSV", "PostgreSQL", "Spark"]
_IN_HADES = {"c19": "c19", "717 terms": "hospital_full", "cover": None}
_ROUNDS = 3
_HADES_PERSONS = 1_000_000
_LASSO_PERSONS, _LASSO_YARDSTICKS = 100_000, 257  # HADES, in the README of reference/hades/more


def yardstick(site):
    return float(timed(sys.executable, SHARED / "yardstick.py", site).out)


def _at_every_visit():
    written = read_study("c19").study.to_written()
    written["cohorts"]["visits"] = {"entry": {"visit": "any"}}
    written["analyses"] = {"all": {**written["analyses"]["flu_or_covid"], "target": "visits"}}
    return written


def _rows_of(cost):
    return cost.out.partition(" rows")[0].rpartition(" ")[2] + " rows"


class SiteCases(ExitStack):
    def __init__(self, inputs, table, studies, stores):
        super().__init__()
        self._inputs, self._table, self._studies, self._stores = inputs, table, studies, stores
        self._loaded = cache(lambda folder: self._server.load(folder))

    @cached_property
    def _server(self):
        return self.enter_context(running_server())

    def _database(self, folder, store):
        if store == "PostgreSQL":
            return self._server.url(self._loaded(folder))
        if store == "Spark":
            return f"spark://{folder}?master=local[2]"
        return {"DuckDB": in_duckdb, "CSV": in_csv}[store](folder) if store != "Parquet" else folder

    def _run(self, action, package, database, *settings):
        site = self._inputs.coordinator.site("Bench", database, *settings, enrol=False)
        out = ("--out", site.out) * (action in ("execute", "develop"))
        return timed(BIN / "site-runner", action, package, *out, SITE_RUNNER_HOME=site.home)

    def _in_yardsticks(self, package, database, site):
        """A shared machine's speed drifts, so each round has its own yardstick. Returns the median round."""
        costs = (self._run("execute", package, database) for _ in range(_ROUNDS))
        rounds = [(cost.cpu / yardstick(site), cost) for cost in costs]
        return sorted(rounds, key=itemgetter(0))[_ROUNDS // 2]

    def execute(self, factor):
        for name in self._studies:
            persons = factor * (10_000 if name in _IN_HADES else 1_000)
            site = self._inputs.hades_site(persons) if name in _IN_HADES else self._inputs.simulated_site(name, persons)
            for store in self._stores:
                package, database = self._inputs.package(name), self._database(site, store)
                on_a_server, baseline = store in ("PostgreSQL", "Spark"), ""
                if name in _IN_HADES and not on_a_server:
                    ours, cost = self._in_yardsticks(package, database, site)
                    baseline = f"{ours:.1f} yardsticks"
                    if persons == _HADES_PERSONS and (key := _IN_HADES[name]):
                        hades = runpy.run_path(str(SHARED / "yardstick.py"))["HADES"][key]["yardsticks"]
                        baseline += f", 1/{hades / ours:.1f} of HADES"
                else:
                    cost = self._run("execute", package, database)
                self._table.row(f"`execute` {name}, {store}", f"{persons:,} persons", cost, baseline, on_a_server)

    def lasso(self, factor):
        """A lasso on FeatureExtraction's default covariates."""
        site = self._inputs.covariate_site(persons := factor * 1_000)
        ours, cost = self._in_yardsticks(self._inputs.package("default lasso"), in_duckdb(site), site)
        baseline = f"{ours:.1f} yardsticks"
        if persons == _LASSO_PERSONS:
            baseline += f", 1/{_LASSO_YARDSTICKS / ours:.1f} of HADES"
        self._table.row("`execute` the default lasso, DuckDB", f"{persons:,} persons", cost, baseline)

    def wards(self, factor):
        site = self._inputs.ward_site(times := factor * 100_000)
        cost = self._run("execute", self._inputs.package("wards"), site, "--memory-gb", 2)
        self._table.row("`execute`, 40 measurements carried forward", f"{times:,} times", cost)

    def values(self, factor):
        """Very many values of few patients. On PostgreSQL, the figures are the runner's own."""
        package = self._inputs.built(monitors.daily_study())
        for store, values in (("Parquet", factor * 1_000_000), ("PostgreSQL", factor * 180_000)):
            if store in self._stores:
                folder = self._inputs.monitored_site(values)
                databases = {store: self._database(folder, store)}
                if store == "PostgreSQL":
                    databases[f"{store} without temporary tables"] = self._server.url(self._loaded(folder), "reader")
                for label, database in databases.items():
                    cost = self._run("execute", package, database, "--memory-gb", 2)
                    self._table.row(f"`execute`, heart rates by the minute, {label}", f"{values:,} values", cost)

    def one_patient(self, factor):
        """A row at every reading, where one patient has all the readings."""
        readings = factor * 800
        site = self._inputs.monitored_site(readings, readings)
        studies = {
            "a count": monitors.counting_study(),
            "summaries and outcomes": monitors.summarising_study(),
            "a cohort's criterion": monitors.entering_study(),
        }
        for label, study in studies.items():
            cost = self._run("execute", self._inputs.built(study), site)
            self._table.row(f"`execute`, {label} at every reading of one patient", f"{readings:,} readings", cost)

    def follow_up(self, factor):
        """C-19 at every visit, for a year, with censoring and competing death."""
        written = _at_every_visit()
        del written["analyses"]["all"]["censoring"]
        written["analyses"]["all"]["days"] = [1, 365]
        cost = self._run("execute", self._inputs.built(written), self._inputs.hades_site(factor * 1_400))
        self._table.row("`execute` c19 at every visit, with follow-up", _rows_of(cost), cost)

    def rows(self, factor):
        """C-19 at every visit, also with little memory."""
        package, site = self._inputs.built(_at_every_visit()), self._inputs.hades_site(factor * 1_400)
        for label, settings in (("", ()), (", capped at 1 GB", ("--memory-gb", 1))):
            cost = self._run("execute", package, site, *settings)
            self._table.row(f"`execute` c19 at every visit{label}", _rows_of(cost), cost)

    def models(self, factor):
        written, site = read_study("c19").study.to_written(), self._inputs.hades_site(factor * 10_000)
        rng, model, costs = random.Random(self._inputs.seed), written["models"]["c19"], []
        for count in (1, 10):
            terms = (
                {term: weight * rng.uniform(0.5, 1.5) for term, weight in model["terms"].items()} for _ in range(count)
            )
            models = {f"m{at}": {"intercept": model["intercept"], "terms": own} for at, own in enumerate(terms)}
            analyses = {"main": {**written["analyses"]["flu_or_covid"], "models": list(models)}}
            costs.append(
                self._run("execute", self._inputs.built(written | {"models": models, "analyses": analyses}), site)
            )
        baseline = f"{costs[1].cpu / costs[0].cpu:.2f} of one model"
        self._table.row("`execute`, ten models", f"{factor * 10_000:,} persons", costs[1], baseline)

    def check(self, factor):
        cost = self._run("check", self._inputs.package("c19"), self._inputs.hades_site(persons := factor * 10_000))
        self._table.row("`check` c19", f"{persons:,} persons", cost)

    def develop(self, factor):
        study, persons = self._inputs.source("n3c-pediatric").study, factor * 2_000
        site = self._inputs.simulated_site("n3c-pediatric", persons, trains=True)
        recipes = {name: recipe.reduced() for name, recipe in study.recipes.items()}
        cost = self._run("develop", self._inputs.built(study.changed(recipes=recipes).to_written()), site)
        self._table.row("`develop` n3c-pediatric, reduced grid", f"{persons:,} persons", cost)

    def cohort(self, factor):
        hades = sorted(SHARED.glob("reference/hades/inputs/*/cohorts/*.json"))
        library = sorted(SHARED.glob("reference/atlas/definitions/pl_*.json"))
        drawn = random.Random(self._inputs.seed).sample(library, 100)
        cases = (hades, self._inputs.hades_site, 10_000 * factor), (drawn, self._inputs.atlas_site, 5_000 * factor)
        for files, site, persons in cases:
            for store in ("Parquet", "DuckDB"):
                database = self._database(site(persons), store)
                out = self._inputs.coordinator.new_path("cohorts").with_suffix(".parquet")
                cost = timed(BIN / "site-runner", "cohort", *files, "--database", database, "--out", out)
                cpu, rows = timed(sys.executable, "-m", "benchmarks.circe", database, *files).out.split()
                assert duckdb.read_parquet(str(out)).shape[0] == int(rows), "Circe's SQL gives other rows"
                baseline = f"{cost.cpu / float(cpu):.2f} of Circe's SQL"
                self._table.row(f"`cohort`, {len(files)} definitions, {store}", f"{persons:,} persons", cost, baseline)

    def postgresql(self, factor):
        """With and without the right to make temporary tables."""
        name = self._loaded(self._inputs.hades_site(persons := factor * 2_000))
        package, files = self._inputs.package("c19"), sorted(SHARED.glob("reference/hades/inputs/c19/cohorts/*.json"))
        costs = {role: self._run("execute", package, self._server.url(name, role)) for role in ("analyst", "reader")}
        limit = 10 * max(cost.wall for cost in costs.values())
        theirs = circe_seconds(self._server, name, files, limit)
        for cost, mode in zip(costs.values(), ("with", "without"), strict=True):
            baseline = "under " * (theirs >= limit) + f"{cost.wall / theirs:.2f} of Circe's SQL"
            job = f"`execute` c19, PostgreSQL {mode} temporary tables"
            self._table.row(job, f"{persons:,} persons", cost, baseline, on_a_server=True)

    def evaluate(self, factor):
        rows, file = 30_000 * factor, self._inputs.coordinator.new_path("predictions").with_suffix(".parquet")
        timed(sys.executable, "-m", "benchmarks.sklearn_loop", "write", file, rows, self._inputs.seed)
        columns = "--outcome", "outcome", "--risk", "risk", "--person", "person"
        cost = timed(BIN / "site-runner", "evaluate", file, *columns, "--bootstraps", 100, "--json")
        theirs = float(timed(sys.executable, "-m", "benchmarks.sklearn_loop", "time", file).out)
        self._table.row(
            "`evaluate`, 100 bootstraps", f"{rows:,} rows", cost, f"1/{theirs / cost.cpu:.0f} of scikit-learn"
        )

    def start(self):
        self._table.row("`--help`", "", timed(BIN / "site-runner", "--help"))
        site = self._inputs.hades_site(4_000)
        for action in ("inspect", "execute"):
            self._table.row(f"`{action}` c19", "4,000 persons", self._run(action, self._inputs.package("c19"), site))
