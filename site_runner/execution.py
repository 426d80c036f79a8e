"""From a signed study to a signed result: verify, extract, score, protect, sign."""

import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from phenotypes.definition import unknown
from phenotypes.errors import InputError
from phenotypes.extraction import Extract, Progress
from site_runner.home import SiteHome
from site_runner.ledger import Ledger
from site_runner.local_records import RunFolder, keep_rows
from site_runner.sheets import review_page
from site_runner.site_database import tested_database
from study_packages.disclosure.policy import Policy
from study_packages.disclosure.release import release, released_vocabulary
from study_packages.errors import DisclosureError
from study_packages.evaluation import Scored, score
from study_packages.files import safe_file_name, write_file
from study_packages.measures import HOSPITALS
from study_packages.packages import Package, open_package
from study_packages.result_files import SignedResult, pack_result, unpack_result
from study_packages.results import Released, Result
from study_packages.study import Study
from study_packages.terminal import explain


@dataclass(frozen=True)
class Executed:
    signed: SignedResult
    result_file: Path
    review_file: Path
    exact_file: Path
    faults: list[str]


def execute(
    home: SiteHome,
    package_file: Path,
    out: Path,
    rows_folder: Path | None = None,
    withhold: Collection[str] = (),
    accept_small_difference: bool = False,
    progress: Progress = lambda *_: None,
    ask_passphrase: Callable[[], str | None] = lambda: None,
) -> Executed:
    identity = home.identity()
    for private, what in ((rows_folder, "The patient rows of --keep-rows"), (home.path, "The site's home")):
        if private and private.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{what} may not lie in {out}, which holds only what may leave. Choose another folder.")
    result_file, review_file = out / f"{safe_file_name(identity.name)}.result", out / "review.html"
    run = RunFolder(home)

    def logged(done: int, total: int, step: str) -> None:
        run.log(step)
        progress(done, total, step)

    try:
        # Whatever happens next, an earlier result must not pass for this run's.
        for earlier in filter(Path.exists, (result_file, review_file)):
            shutil.move(earlier, run.path / f"earlier-{earlier.name}")
            run.log(f"Moved the earlier {earlier} here")
        settings, package = home.settings(), open_package(package_file, home.trusted())
        run.log(f"Verified {package.study.name} {package.study.version}, digest {package.digest}")
        withheld = _withheld(package.study, withhold)
        key = home.private_key(ask_passphrase)
        with tested_database(home, settings, package.study, run.path, logged) as database:
            extract = package.study.extraction(settings, with_hospitals=HOSPITALS not in withheld).run(database, logged)
        for fault in extract.faults:
            run.log(fault)
        scored = score(package.study, extract.rows)
        exact_file = run.save_exact(package.study, scored, extract.rows)
        if rows_folder:
            keep_rows(package.study, scored, rows_folder)
        data = _sign(home, package, scored, extract, withheld, key, accept_small_difference)
        # The review is made from the very bytes that will leave.
        signed = unpack_result(data, package, [identity], str(result_file))
        write_file(review_file, review_page(package, signed))
        write_file(result_file, data)
    except BaseException as error:
        if review_file.is_file() and not result_file.exists():
            review_file.unlink()
        run.log(f"Failed: {explain(error)}")
        raise
    run.log(f"Wrote result {signed.result.sequence}, digest {signed.digest}")
    return Executed(signed, result_file, review_file, exact_file, extract.faults)


def _withheld(study: Study, names: Collection[str]) -> tuple[str, ...]:
    optional = study.measures.optional_parts()
    groups = {"subgroups": [subgroup.by for subgroup in study.measures.subgroups], "all": optional}
    choices = {part: [part] for part in optional} | groups
    for name in names:
        if name not in choices:
            raise InputError(
                f"--withhold takes the optional parts that this study asks for: {unknown('part', name, choices)}"
            )
    return tuple(part for part in optional if any(part in choices[name] for name in names))


def _sign(
    home: SiteHome,
    package: Package,
    scored: Mapping[str, Scored],
    extract: Extract,
    withheld: tuple[str, ...],
    key: Ed25519PrivateKey,
    accept_small_difference: bool,
) -> bytes:
    settings = home.settings()
    policy = Policy.of(package.study, settings.min_cell)
    analyses = release(package.study, scored, policy, withheld)
    released = {name: scored[name].rows for name, analysis in analyses.items() if isinstance(analysis, Released)}
    with home.locked():
        ledger = Ledger(home)
        export = ledger.export_of(package, policy.min_cell, released)
        if not accept_small_difference and (differences := ledger.small_differences(export)):
            raise DisclosureError(
                "No result was written, because subtracting an earlier result from it could describe fewer than "
                f"{policy.min_cell} persons:\n" + "".join(f"  {line}\n" for line in differences) + "If the earlier "
                "result never left the site, or you accept that risk, run again with --accept-small-difference."
            )
        result = Result(
            site=home.identity().name,
            description=settings.description,
            sequence=ledger.next_sequence,
            study_digest=package.digest,
            simulated=settings.simulated,
            runner_version=version("fieldtest"),
            min_cell=policy.min_cell,
            rounding_base=policy.base,
            rounded=policy.rounded,
            withheld=withheld,
            absent_tables=tuple(extract.absent_tables),
            mapped_kinds=tuple(extract.mapped_kinds),
            mapped_sets=tuple(extract.mapped_sets),
            vocabulary=released_vocabulary(extract.vocabulary),
            analyses=analyses,
        )
        data = pack_result(result, key)
        ledger.record(export, data)
    return data
