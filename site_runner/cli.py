"""Parses the `site-runner` command and prints its answers. Imports are late, so that --help answers at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fieldtest_core import terminal
from fieldtest_core.terminal import say, tell
from site_runner.exchange import commands as exchange_commands
from study_packages.trust import commands as key_commands

if TYPE_CHECKING:
    from site_runner.pipeline.runs import Finished

app = terminal.new_app(
    "Run signed studies on this site's OMOP database or tables. Only aggregates leave, and only when you send them."
)
PackageArgument = Annotated[Path, Argument(metavar="PACKAGE", help="The .study file from the coordinator.")]
_DATABASE = "A database URL, a DuckDB or SQLite file, or a folder of Parquet or CSV tables."
DatabaseOption = Annotated[str, Option(metavar="DB", help=_DATABASE)]
RowsOption = Annotated[
    list[str] | None,
    Option(metavar="[ANALYSIS=]FILE", help="A table of rows, in place of the database. May be repeated."),
]
PredictionsOption = Annotated[
    str | None,
    Option(metavar="FILE_OR_TABLE", help="A supplied model's risks, by person and time, for the database's rows."),
]
WithholdOption = Annotated[
    list[str] | None,
    Option(metavar="PART", help="Keep back an optional part, as `inspect` names them. May be repeated."),
]
ResultFolderOption = Annotated[Path, Option(metavar="DIR", help="Where to write what may leave.")]
SmallDifferenceOption = Annotated[
    bool,
    Option("--accept-small-difference", help="Write a result even if it differs from an earlier one by a few persons."),
]
AllowOlderOption = Annotated[
    bool, Option("--allow-older", help="Run it although it is withdrawn, or this site has seen a newer version.")
]
TimeZoneOption = Annotated[
    str | None, Option(metavar="NAME", help="The zone of the site's records, if times are stored as instants.")
]
HoldsNoOption = Annotated[
    list[str] | None, Option(metavar="TABLE", help="A table that this site has no data for. May be repeated.")
]
VocabularySchemaOption = Annotated[
    str | None, Option(metavar="NAME", help="The vocabulary's schema, if it has its own.")
]


@app.command()
def init(
    site: Annotated[str, Option(metavar="NAME", help="The site's name, as reports will show it.")],
    trust: Annotated[list[Path], Option(metavar="COORDINATOR.pub", help="A coordinator whose studies may run here.")],
    database: Annotated[
        str | None, Option(metavar="DB", help=f"{_DATABASE} Without one, the site supplies tables of rows.")
    ] = None,
    min_cell: Annotated[
        int | None, Option(metavar="N", help="The smallest count that may leave. The default is 11.")
    ] = None,
    schema: terminal.SchemaOption = None,
    vocabulary_schema: VocabularySchemaOption = None,
    threads: Annotated[int | None, Option(metavar="N", help="The most threads that a run may use.")] = None,
    memory_gb: Annotated[
        float | None, Option(metavar="X", help="The memory that a run may use. What cannot spill to disk must fit.")
    ] = None,
    statement_seconds: Annotated[
        float | None, Option(metavar="X", help="The longest that one statement may run.")
    ] = None,
    time_zone: TimeZoneOption = None,
    holds_no: HoldsNoOption = None,
    mapped: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="KIND:LOCAL=STUDY",
            help="Read a local concept as another, as in visit:8870=9201. It also takes a file of such pairs.",
        ),
    ] = None,
    hospital_column: Annotated[
        str, Option(metavar="COL", help="The column of the person table that names each person's hospital.")
    ] = "care_site_id",
    observation_ends: Annotated[
        str | None,
        Option(metavar="HOW", help="enrolment or last_contact, to overrule what the runner finds in the data."),
    ] = None,
    data_end: Annotated[
        str | None, Option(metavar="DATE", help="The last day that the data cover, to overrule what the runner finds.")
    ] = None,
    country: Annotated[
        str | None, Option(metavar="TEXT", help="The country. Reports describe the site by this and the next three.")
    ] = None,
    setting: Annotated[str | None, Option(metavar="TEXT", help="The care setting, such as primary care.")] = None,
    data: Annotated[str | None, Option(metavar="TEXT", help="The kind of data, such as claims.")] = None,
    years: Annotated[str | None, Option(metavar="TEXT", help="The years that the data cover.")] = None,
    simulated: Annotated[bool, Option("--simulated", help="Mark this site's results as simulated data.")] = False,
    passphrase: Annotated[bool, Option("--passphrase", help="Protect the key with a passphrase.")] = False,
) -> None:
    """Make this site's home and key."""
    from site_runner.home.concept_maps import read_concept_map
    from site_runner.home.site_home import SiteHome
    from study_packages.trust.identities import read_identity

    home = SiteHome()
    coordinators = [read_identity(file, "coordinator") for file in trust]
    identity = home.set_up(
        site,
        database,
        coordinators,
        terminal.new_passphrase(passphrase, home.passphrase_variable),
        min_cell=min_cell,
        cdm_schema=schema,
        vocabulary_schema=vocabulary_schema,
        threads=threads,
        memory_gb=memory_gb,
        statement_seconds=statement_seconds,
        time_zone=time_zone,
        holds_no=holds_no or (),
        concept_map=read_concept_map(mapped or ()),
        hospital_column=hospital_column,
        observation_ends=observation_ends,
        data_end=data_end,
        simulated=simulated,
        description={"country": country, "setting": setting, "data": data, "years": years},
    )
    settings = home.settings()
    if database is None:
        tell("This site has no database. It runs a study on a table, with execute --rows.")
    if settings.database_is_absent:
        tell(f"There is nothing at {settings.database} yet. If that is a mistake, correct {home.settings_file}.")
    say(f"Made the home of {identity.name} in {home.path}.\nFingerprint: {identity.fingerprint}")
    for coordinator in coordinators:
        say(f"Trusts {coordinator.name}, fingerprint {coordinator.fingerprint}. Compare it by another channel.")
    say(f"Send this file to the coordinator: {home.public_file}")


@app.command()
def inspect(
    package_file: PackageArgument,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the sheet as a page.", callback=terminal.writable_file)
    ] = None,
    sql: Annotated[bool, Option("--sql", help="Also show the study's SQL, as it is written for DuckDB.")] = False,
    since: Annotated[
        Path | None, Option(metavar="PACKAGE", help="Show the changes since this version, not since the one before.")
    ] = None,
) -> None:
    """Show who signed a study, what it reads and what would leave. It needs no database."""
    from site_runner.home.site_home import SiteHome
    from site_runner.review.inspection import inspect_study

    inspection = inspect_study(SiteHome(), package_file, since, tell)
    say(inspection.text())
    if sql:
        say(f"\nSQL\n\n{inspection.sql()}")
    if html:
        inspection.write_page(html)
        tell(f"Wrote {html}")


@app.command()
def check(
    package_file: PackageArgument,
    everyone: Annotated[bool, Option("--all", help="Read every person of a large site, not a sample.")] = False,
    rows: RowsOption = None,
    predictions: PredictionsOption = None,
    withhold: WithholdOption = None,
) -> None:
    """Say whether this site can run a study, and what it would miss. No result is made."""
    from site_runner.home.site_home import SiteHome
    from site_runner.pipeline import checking
    from site_runner.supplied.supplies import Supplies

    with terminal.progress() as progress:
        supplies = Supplies.of_options(rows or (), predictions)
        remarks = checking.check(SiteHome(), package_file, progress, everyone, supplies, withhold or ())
    say(checking.as_text(remarks))
    checking.refuse_if_stopped(remarks)


@app.command()
def execute(
    package_file: PackageArgument,
    out: ResultFolderOption,
    keep_rows: Annotated[
        Path | None, Option(metavar="ROWS", help="Also write patient rows here, for local use.")
    ] = None,
    rows: RowsOption = None,
    predictions: PredictionsOption = None,
    withhold: WithholdOption = None,
    accept_small_difference: SmallDifferenceOption = False,
    allow_older: AllowOlderOption = False,
) -> None:
    """Run a study and sign its result. Nothing is sent."""
    from site_runner.home.site_home import SiteHome
    from site_runner.pipeline import execution
    from site_runner.pipeline.runs import Options
    from site_runner.supplied.supplies import Supplies

    with terminal.progress() as progress:
        options = Options(out, accept_small_difference, progress, terminal.ask_passphrase, allow_older)
        supplies = Supplies.of_options(rows or (), predictions)
        done = execution.execute(SiteHome(), package_file, options, keep_rows, withhold or (), supplies)
    _say_finished(done)


@app.command()
def develop(
    package_file: PackageArgument,
    out: ResultFolderOption,
    accept_small_difference: SmallDifferenceOption = False,
    allow_older: AllowOlderOption = False,
) -> None:
    """Train a study's recipes, freeze the models and sign them as a result. Nothing is sent."""
    from site_runner.home.site_home import SiteHome
    from site_runner.pipeline import development
    from site_runner.pipeline.runs import Options

    with terminal.progress() as progress:
        options = Options(out, accept_small_difference, progress, terminal.ask_passphrase, allow_older)
        done = development.develop(SiteHome(), package_file, options, tell)
    _say_finished(done)


def _say_finished(done: "Finished") -> None:
    from study_packages.result.english import caveats, headlines

    for note in done.dirty_data_notes:
        tell(note)
    if done.signed.result.supplied:
        tell(f"The result says that this site {'; and that it '.join(caveats(done.signed.result))}.")
    for line in headlines(done.signed.result):
        say(line)
    say(f"Exact figures, which stay here: {done.exact_file}")
    say(f"Review {done.review_file}, then send {done.result_file}")


@app.command()
def cohort(
    files: Annotated[list[Path], Argument(metavar="DEFINITION...", help="Cohorts in ATLAS's JSON or our YAML.")],
    database: DatabaseOption,
    out: Annotated[Path, Option(metavar="FILE.parquet", help="The patient rows to write.")],
    schema: terminal.SchemaOption = None,
    vocabulary_schema: VocabularySchemaOption = None,
    time_zone: TimeZoneOption = None,
    holds_no: HoldsNoOption = None,
) -> None:
    """Build cohorts for local use. It needs no home."""
    from site_runner.local.cohorts import access_to, write_cohorts

    access = access_to(database, schema, vocabulary_schema, time_zone)
    with terminal.progress() as progress:
        written = write_cohorts(files, access, out, progress, holds_no or ())
    for name, count in written.row_counts.items():
        say(f"{name}: {count:,} rows")
    written.require_all()


@app.command()
def evaluate(
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV, Parquet or Excel table with a row per prediction.")],
    outcome: Annotated[str, Option(metavar="COL", help="The column of outcomes, as 0 and 1.")],
    risk: Annotated[str, Option(metavar="COL", help="The column of risks or scores.")],
    time: Annotated[
        str | None, Option(metavar="COL", help="Days to the event, or of follow-up. An outcome of 2 then competes.")
    ] = None,
    horizon: Annotated[float | None, Option(metavar="DAYS", help="With --time: the day that risks are for.")] = None,
    competing: Annotated[
        str | None,
        Option(metavar="COL", help="With --time: marks competing events. By default, any column `competing`."),
    ] = None,
    censoring_groups: Annotated[
        int, Option(metavar="N", help="With --time: how many groups of risk get a censoring curve. R's tools use 1.")
    ] = 5,
    person: Annotated[
        str | None, Option(metavar="COL", help="The person's id, if a person can have several rows.")
    ] = None,
    score: Annotated[bool, Option("--score", help="Treat the values as scores, even if they lie from 0 to 1.")] = False,
    threshold: Annotated[list[float] | None, Option(metavar="X", help="Measure alerts here. May be repeated.")] = None,
    compare: Annotated[str | None, Option(metavar="COL", help="Another model's risks for the same rows.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Also measure each value of this column.")] = None,
    bootstraps: Annotated[int, Option(metavar="N", help="How many bootstrap samples to draw for intervals.")] = 0,
    seed: Annotated[int, Option(metavar="N", help="The seed of the bootstrap samples.")] = 1,
    beta: Annotated[float, Option(metavar="X", help="The beta of the maximum F-beta score.")] = 2,
    curves: Annotated[bool, Option("--curves", help="Add deciles and curves to the JSON.")] = False,
    as_json: terminal.JsonOption = False,
) -> None:
    """Measure any table of predictions, exactly, for local use. It needs no home."""
    import json

    from fieldtest_core.tables.columns import TableFile
    from site_runner.local import evaluation

    request = evaluation.Request(
        outcome,
        risk,
        person,
        score,
        threshold or (),
        compare,
        by,
        bootstraps,
        seed,
        beta,
        time=time,
        horizon=horizon,
        competing=competing,
        censoring_groups=censoring_groups,
    )
    table = evaluation.read_predictions(TableFile(file), request)
    metrics = evaluation.evaluate(table, request, with_deciles=curves or not as_json, with_curves=curves)
    say(json.dumps(metrics, indent=1) if as_json else evaluation.as_text(metrics))


app.add_typer(exchange_commands.app)
app.add_typer(key_commands.of_site)


def main() -> None:
    terminal.run(app)
