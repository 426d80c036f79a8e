"""Validates the models of a signed study: gathers the rows, scores them, and signs a protected result."""

from collections.abc import Collection
from pathlib import Path

from fieldtest_core.errors import InputError
from fieldtest_core.files import require_writable_folder
from fieldtest_core.mistakes import unknown
from site_runner.disclosure.exact import ExactValidation
from site_runner.home.site_home import SiteHome
from site_runner.pipeline.local_records import exact_figures
from site_runner.pipeline.memory import MemoryCap
from site_runner.pipeline.runs import Finished, Options, keep_out_of, started
from site_runner.pipeline.scoring import hospital_ids, score_analysis
from site_runner.supplied.analysis_rows import AnalysisRows
from site_runner.supplied.gathering import Gathering
from site_runner.supplied.supplies import Supplies
from study_packages.study.definition import Study
from study_packages.study.measures import HOSPITALS
from study_packages.study.queries import extraction_of
from study_packages.study.tasks import require_task


def execute(
    home: SiteHome,
    package_file: Path,
    options: Options,
    rows_folder: Path | None = None,
    withhold: Collection[str] = (),
    supplies: Supplies | None = None,
) -> Finished:
    if rows_folder:
        keep_out_of(options.out, rows_folder, "The patient rows of --keep-rows")
        require_writable_folder(rows_folder)
    with started(home, package_file, options) as run:
        study = run.package.study
        require_task(study.task, "validate", package_file)
        withheld = withheld_parts(study, withhold)
        gathering = Gathering(home, study, supplies or Supplies(), withheld, run.progress)
        if gathering.need_of_predictions:
            raise InputError(gathering.need_of_predictions)
        cap = MemoryCap(study, run.settings.memory_gb, home.settings_file) if run.settings.memory_gb else None
        extract = None
        if gathering.on_database:
            with run.database() as database:
                extraction = extraction_of(
                    gathering.on_database, run.settings, with_hospitals=HOSPITALS not in withheld
                )
                extract = extraction.run(database, run.progress, limit=cap)
        gathered = gathering.analyses(extract)
        _require_some_risks(gathered.values())
        if cap:
            cap.require_room({name: item.rows for name, item in gathered.items()})
        hospitals = hospital_ids(item.rows for item in gathered.values())
        scored = {name: score_analysis(study, name, item.rows, hospitals) for name, item in gathered.items()}
        texts = {number: text for item in gathered.values() for number, text in item.hospital_texts.items()}
        run.folder.save_exact(exact_figures(study, scored, [texts.get(item, item) for item in hospitals.tolist()]))
        if rows_folder:
            from site_runner.supplied.kept_rows import keep_rows  # Arrow is slow to import

            keep_rows(study, scored, gathered, rows_folder)
        supplied = {name: item.supplied for name, item in gathered.items() if item.supplied}
        notes = [remark.text for item in gathered.values() for remark in item.remarks]
        return run.finish(extract, ExactValidation(scored, withheld, supplied), notes)


def _require_some_risks(gathered: Collection[AnalysisRows]) -> None:
    """Otherwise a wrong export would give a result which says that the site has too few patients."""
    if any(len(item.rows.outcome) for item in gathered):
        return
    for item in gathered:
        if item.supplied and (item.rows.entries.steps_passed == len(item.rows.population.steps())).any():
            causes = "".join(f"\n  {remark.text}" for remark in item.remarks)
            raise InputError(f"No row has a supplied risk, so no result was written. Check the table.{causes}")


def withheld_parts(study: Study, names: Collection[str]) -> tuple[str, ...]:
    optional = study.measures.optional_parts()
    groups = {"subgroups": [subgroup.by for subgroup in study.measures.subgroups], "all": optional}
    choices = {part: [part] for part in optional} | groups
    for name in names:
        if name not in choices:
            raise InputError(
                f"--withhold takes the optional parts that this study asks for: {unknown('part', name, choices)}"
            )
    return tuple(part for part in optional if any(part in choices[name] for name in names))
