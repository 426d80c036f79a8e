"""The verified results of one study, one for each site."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from phenotypes.errors import FieldtestError
from study_packages.errors import TrustError
from study_packages.homes import Home
from study_packages.packages import Package, open_package
from study_packages.result_files import SignedResult, open_result


@dataclass(frozen=True)
class Network:
    package: Package
    sites: dict[str, SignedResult]  # each site's latest, by name
    superseded: list[SignedResult]

    @property
    def simulated(self) -> bool:
        return any(signed.result.simulated for signed in self.sites.values())


def open_network(home: Home, package_file: Path, result_files: Iterable[Path]) -> Network:
    package, enrolled = open_package(package_file, [home.identity()]), home.trusted()
    results, refusals = [], []
    for file in result_files:
        try:
            results.append(open_result(file, package, enrolled))
        except FieldtestError as error:
            refusals.append(str(error))
    if refusals:
        raise TrustError("\n".join([*refusals, "No report was written."]))
    return gather(package, results)


def gather(package: Package, results: Iterable[SignedResult]) -> Network:
    """No site counts twice: its own sequence number says which result is the latest."""
    distinct = {signed.digest: signed for signed in results}.values()
    by_kind = {signed.result.simulated: signed.label for signed in distinct}
    if len(by_kind) > 1:
        raise TrustError(
            f"{by_kind[True]} is from simulated data and {by_kind[False]} from real data. They are never mixed."
        )
    sites: dict[str, SignedResult] = {}
    superseded = []
    for signed in sorted(distinct, key=lambda signed: (signed.result.site.casefold(), signed.result.sequence)):
        if earlier := sites.get(signed.result.site):
            if earlier.result.sequence == signed.result.sequence:
                raise TrustError(
                    f"{earlier.label} and {signed.label} differ, but both are result {signed.result.sequence} of "
                    f"'{signed.result.site}'. Ask the site which one stands."
                )
            superseded.append(earlier)
        sites[signed.result.site] = signed
    return Network(package, sites, superseded)
