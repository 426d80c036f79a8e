"""Does what `site-runner` does. The frames hold exact figures or patient rows, so none may leave the site."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from fieldtest.frames import File, FileOrFrame, as_table, frame, path_or_none, paths
from fieldtest_core import terminal
from fieldtest_core.tables.columns import Table
from models.metrics.censoring import USUAL_CURVES
from phenotypes.databases.spark.sessions import using_session
from site_runner.home.site_home import SiteHome
from site_runner.local import evaluation
from site_runner.local.cohorts import access_to, all_cohort_rows
from site_runner.pipeline import checking, development, execution
from site_runner.pipeline.runs import Finished, Options
from site_runner.review.inspection import inspect_study
from site_runner.supplied.supplies import Supplies, file_or_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SuppliedRows: TypeAlias = FileOrFrame | Mapping[str, FileOrFrame]  # one table for all analyses, or each by name


@dataclass(frozen=True)
class Run:
    """A finished run. Only the files `result` and `review` may leave the site."""

    result: Path
    review: Path
    exact: pd.DataFrame  # has a row for each analysis and model, or for each recipe
    notes: list[str]  # on dirty data, and on what the site supplied


def inspect(package: File, *, home: File | None = None) -> str:
    """Returns the sheet to approve: who signed a study, what it reads and what would leave."""
    return inspect_study(SiteHome(path_or_none(home)), Path(package), warn=terminal.tell).text()


def check(
    package: File,
    *,
    everyone: bool = False,
    rows: SuppliedRows | None = None,
    predictions: FileOrFrame | None = None,
    withhold: Sequence[str] = (),
    home: File | None = None,
    spark: "SparkSession | None" = None,
) -> pd.DataFrame:
    """Checks whether this site can run a study. Each row is a remark, whose `advice` is empty if all is well."""
    site = SiteHome(path_or_none(home))
    supplies = _supplies(rows, predictions)
    with _on(spark, site):
        remarks = checking.check(site, Path(package), everyone=everyone, supplies=supplies, withhold=_parts(withhold))
    checking.refuse_if_stopped(remarks)
    return frame({"topic": remark.topic, "text": remark.text, "advice": remark.advice} for remark in remarks)


def execute(
    package: File,
    out: File,
    *,
    rows: SuppliedRows | None = None,
    predictions: FileOrFrame | None = None,
    keep_rows: File | None = None,
    withhold: Sequence[str] = (),
    accept_small_difference: bool = False,
    allow_older: bool = False,
    home: File | None = None,
    spark: "SparkSession | None" = None,
) -> Run:
    """Runs a study and signs its result. Nothing is sent."""
    options = _options(out, accept_small_difference, allow_older)
    site = SiteHome(path_or_none(home))
    supplies = _supplies(rows, predictions)
    with _on(spark, site):
        done = execution.execute(site, Path(package), options, path_or_none(keep_rows), _parts(withhold), supplies)
    analyses = json.loads(done.exact_file.read_bytes())["analyses"]
    exact = (
        {"analysis": name, "model": model} | figures
        for name, analysis in analyses.items()
        for model, figures in analysis["models"].items()
    )
    return _run(done, frame(exact))


def develop(
    package: File,
    out: File,
    *,
    accept_small_difference: bool = False,
    allow_older: bool = False,
    home: File | None = None,
    spark: "SparkSession | None" = None,
) -> Run:
    """Trains a study's recipes and signs the frozen models as a result. Nothing is sent."""
    options = _options(out, accept_small_difference, allow_older)
    site = SiteHome(path_or_none(home))
    with _on(spark, site):
        done = development.develop(site, Path(package), options, terminal.tell)
    recipes = json.loads(done.exact_file.read_bytes())["recipes"]
    rows = [{"recipe": name} | figures for name, figures in recipes.items()]
    return _run(done, pd.json_normalize(rows, max_level=1))


def cohort(
    definitions: File | Iterable[File],
    database: File,
    *,
    schema: str | None = None,
    vocabulary_schema: str | None = None,
    time_zone: str | None = None,
    holds_no: Sequence[str] = (),
    spark: "SparkSession | None" = None,
) -> pd.DataFrame:
    """Builds cohorts that are defined in ATLAS's JSON or our YAML, and returns their patient rows."""
    access = access_to(str(database), schema, vocabulary_schema, time_zone)
    tables = [holds_no] if isinstance(holds_no, str) else holds_no
    with using_session(spark, access.database):
        rows: pd.DataFrame = all_cohort_rows(paths(definitions), access, tables).to_pandas(date_as_object=False)
    return rows


def evaluate(
    table: File | pd.DataFrame,
    outcome: str,
    risk: str,
    *,
    person: str | None = None,
    by: str | None = None,
    score: bool = False,
    bootstraps: int = 0,
    seed: int = 1,
    beta: float = 2,
    time: str | None = None,
    horizon: float | None = None,
    competing: str | None = None,
    censoring_groups: int = USUAL_CURVES,
) -> pd.DataFrame:
    """Measures a table of predictions. The first row is for all of it, and one follows for each value of `by`."""
    request = evaluation.Request(
        outcome,
        risk,
        person,
        score,
        by=by,
        bootstraps=bootstraps,
        seed=seed,
        beta=beta,
        time=time,
        horizon=horizon,
        competing=competing,
        censoring_groups=censoring_groups,
    )
    overall = evaluation.evaluate(evaluation.read_predictions(as_table(table), request), request)
    groups = [(None, overall), *overall.get("subgroups", {}).items()]
    return frame({"group": label} | metrics | _interval_columns(metrics) for label, metrics in groups)


def _interval_columns(metrics: dict[str, Any]) -> dict[str, float]:
    """Gives the two ends of each bootstrap interval a column, such as `auroc_low` and `auroc_high`."""
    columns = {}
    for name, bootstrap in metrics.get("bootstrap", {}).items():
        if isinstance(bootstrap, dict):
            columns[f"{name}_low"], columns[f"{name}_high"] = bootstrap["ci"]
    return columns


def _on(spark: "SparkSession | None", site: SiteHome) -> AbstractContextManager[None]:
    return nullcontext() if spark is None else using_session(spark, site.settings().database)


def _parts(withhold: Sequence[str]) -> list[str]:
    return [withhold] if isinstance(withhold, str) else list(withhold)


def _supplies(rows: SuppliedRows | None, predictions: FileOrFrame | None) -> Supplies:
    tables: list[tuple[str | None, Table]] = []
    if isinstance(rows, Mapping):
        tables = [(name, as_table(table, f"The frame for {name}")) for name, table in rows.items()]
    elif rows is not None:
        tables = [(None, as_table(rows))]
    if predictions is None:
        return Supplies(tables)
    if isinstance(predictions, str):
        return Supplies(tables, file_or_table(predictions))
    return Supplies(tables, as_table(predictions, "The frame of predictions"))


def _options(out: File, accept_small_difference: bool, allow_older: bool) -> Options:
    return Options(Path(out), accept_small_difference, ask_passphrase=terminal.ask_passphrase, allow_older=allow_older)


def _run(done: Finished, exact: pd.DataFrame) -> Run:
    return Run(done.result_file, done.review_file, exact, done.dirty_data_notes)
