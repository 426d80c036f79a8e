"""The site's record of its results, and the check of a new result against them.

Noise hides a small count in one result, but two results that differ by a few persons still show that someone changed,
and many similar ones average the noise away. The ledger holds who was in each released analysis, as hashes under the
site's secret.
"""

import hashlib
import io
import secrets
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Literal

import numpy as np

from fieldtest_core.arrays import BoolArray, HashArray, starts_run, sums_by
from fieldtest_core.errors import HomeError
from fieldtest_core.files import json_bytes, write_durably, write_file
from fieldtest_core.strict_model import StrictModel
from phenotypes.extraction.rows import Rows
from site_runner.disclosure.secret import SECRET_BYTES, Secret
from site_runner.home.site_home import SiteHome
from study_packages.study.packages import Package
from study_packages.trust.homes import SECRET_FILE

Group = Literal["persons", "persons with the outcome", "persons without the outcome"]
_CASES: Group = "persons with the outcome"
_MOST_SIMILAR_ANALYSES = 12


class _Members(StrictModel):
    """The persons of one group. Each digest names a file of hashes."""

    count: int
    digest: str  # of the persons' hashes, in ascending order
    rows: str | None = None  # of the key of each person's rows, in that order; format 1 did not keep these


_Analysis = dict[Group, _Members]


class Export(StrictModel):
    format: Literal[1, 2]
    study: str
    study_digest: str
    min_cell: int
    analyses: dict[str, _Analysis]


def _exports_by_sequence(home: SiteHome) -> dict[int, Export]:
    return {int(file.stem): home.read(file).validated(Export) for file in sorted(home.path.glob("exports/*.json"))}


def studies_run(home: SiteHome) -> list[str]:
    """Lists the digest of the study behind each result that the site has signed, from the first."""
    return [export.study_digest for export in _exports_by_sequence(home).values()]


def site_secret(home: SiteHome) -> Secret:
    """Reads the home's secret, or makes it for the first result."""
    file = home.path / SECRET_FILE
    with home.locked():
        if not file.exists() and not any(home.path.glob("exports/*.json")):
            write_durably(file, secrets.token_bytes(SECRET_BYTES))
        key = file.read_bytes() if file.exists() else b""
    if len(key) != SECRET_BYTES:
        raise HomeError(
            f"{file} is missing or damaged. A new secret would give the same patients new noise, and would hide the "
            "site's earlier results from the check of reruns. Restore the file from a backup."
        )
    return Secret(key)


class Ledger:
    """It is to be used only while the home is locked."""

    def __init__(self, home: SiteHome, secret: Secret) -> None:
        self._secret = secret
        self._exports = home.folder("exports")
        self._persons = home.folder("persons")
        self._new_hashes: dict[str, HashArray] = {}
        self._differences: dict[tuple[_Members, _Members], tuple[int, int]] = {}
        self._earlier = _exports_by_sequence(home)
        self.next_sequence = max(self._earlier, default=0) + 1

    def export_of(self, package: Package, min_cell: int, released: Mapping[str, Rows]) -> Export:
        study = f"{package.study.name} {package.study.version}"
        analyses = {name: self._analysis(rows) for name, rows in released.items()}
        return Export(format=2, study=study, study_digest=package.digest, min_cell=min_cell, analyses=analyses)

    def objections(self, export: Export) -> Iterator[str]:
        """Yields a sentence for each new analysis that the analyst must accept before it may leave."""
        earlier = [analysis for other in self._earlier.values() for analysis in other.analyses.values()]
        for name, analysis in export.analyses.items():
            if analysis in earlier:
                continue  # the same rows get the same noise, and tell nothing new
            if difference := next(self._small_differences(analysis, export.min_cell), None):
                yield f"'{name}' and {difference}"
            elif similar := self._too_many_similar(analysis, earlier, export):
                yield f"'{name}' is one of {similar} analyses with nearly the same {_CASES}"

    def close_pairs(self, export: Export) -> list[str]:
        """Lists the pairs of analyses within one result that differ by only a few persons."""
        return [
            f"'{name}' and '{other_name}' differ in only a few {group}"
            for (name, analysis), (other_name, other) in combinations(export.analyses.items(), 2)
            if (group := self._group_that_differs_little(analysis, other, export.min_cell))
        ]

    def record(self, export: Export, signed: bytes) -> None:
        for digest, hashes in self._new_hashes.items():
            if not (file := self._persons / f"{digest}.npy").exists():
                np.save(stream := io.BytesIO(), hashes)
                write_file(file, stream.getvalue(), private=True)
        write_file(self._exports / f"{self.next_sequence:06}.result", signed, private=True)
        write_file(self._exports / f"{self.next_sequence:06}.json", json_bytes(export.to_written()), private=True)

    def _small_differences(self, analysis: _Analysis, min_cell: int) -> Iterator[str]:
        for number, export in reversed(self._earlier.items()):
            for name, other in export.analyses.items():
                if group := self._group_that_differs_little(analysis, other, max(min_cell, export.min_cell)):
                    yield f"'{name}' of result {number} ({export.study}) differ in a few {group}"

    def _too_many_similar(self, analysis: _Analysis, earlier: list[_Analysis], export: Export) -> int | None:
        """Counts the distinct analyses with nearly its cases, if earlier results take them over the limit."""

        def similar(analyses: list[_Analysis]) -> set[tuple[_Members, ...]]:
            return {
                tuple(other.values())
                for other in analyses
                if min(self._difference(analysis[_CASES], other[_CASES], export.min_cell)) < export.min_cell
            }

        of_earlier_results = similar(earlier)
        if not of_earlier_results:
            return None
        count = len(of_earlier_results | similar(list(export.analyses.values())))
        return count if count > _MOST_SIMILAR_ANALYSES else None

    def _group_that_differs_little(self, analysis: _Analysis, other: _Analysis, min_cell: int) -> Group | None:
        for group, members in reversed(analysis.items()):
            if any(0 < persons < min_cell for persons in self._difference(members, other[group], min_cell)):
                return group
        return None

    def _difference(self, ours: _Members, theirs: _Members, enough: int) -> tuple[int, int]:
        """Counts the persons who are in only one of two groups, and then also those whose rows differ.

        Persons are counted and not rows, because one person may have hundreds. Counting stops at `enough`.
        """
        if ours == theirs:
            return 0, 0
        if abs(ours.count - theirs.count) >= enough:
            return enough, enough
        if (ours, theirs) not in self._differences:
            persons = self._hashes(ours.digest), self._hashes(theirs.digest)
            in_both, our_places, their_places = np.intersect1d(*persons, assume_unique=True, return_indices=True)
            in_one = ours.count + theirs.count - 2 * len(in_both)
            with_other_rows = 0
            if ours.rows and theirs.rows:
                differs = self._hashes(ours.rows)[our_places] != self._hashes(theirs.rows)[their_places]
                with_other_rows = int(np.count_nonzero(differs))
            self._differences[ours, theirs] = in_one, in_one + with_other_rows
        return self._differences[ours, theirs]

    def _analysis(self, rows: Rows) -> _Analysis:
        first_rows = np.flatnonzero(starts_run(rows.person_id))
        persons = self._secret.person_hashes(rows.person_id[first_rows])
        row_hashes = self._secret.row_hashes(rows.person_id, rows.index_time, "row")
        keys = np.add.reduceat(row_hashes, first_rows)
        case_rows = np.flatnonzero(rows.outcome)
        of_case = np.searchsorted(first_rows, case_rows, side="right") - 1
        case_keys = np.zeros_like(keys)
        np.add.at(case_keys, of_case, row_hashes[case_rows])
        cases = sums_by(of_case, length=len(keys))
        has_non_case = cases < np.diff(first_rows, append=len(row_hashes))
        order = np.argsort(persons)

        def members(own_keys: HashArray, is_member: BoolArray | None = None) -> _Members:
            chosen = order if is_member is None else order.compress(is_member.take(order))
            digest = self._kept(persons.take(chosen))
            return _Members(count=len(chosen), digest=digest, rows=self._kept(own_keys.take(chosen)))

        return {
            "persons": members(keys),
            "persons with the outcome": members(case_keys, cases > 0),
            "persons without the outcome": members(keys - case_keys, has_non_case),
        }

    def _kept(self, hashes: HashArray) -> str:
        digest = hashlib.sha256(hashes.data).hexdigest()
        self._new_hashes[digest] = hashes
        return digest

    def _hashes(self, digest: str) -> HashArray:
        if digest in self._new_hashes:
            return self._new_hashes[digest]
        return np.asarray(np.load(self._persons / f"{digest}.npy"))
