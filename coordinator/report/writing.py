"""Writes the report's folder."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from coordinator.comparisons import Rivalry, compare, rivalries
from coordinator.diagnosis.vocabularies import differing_sets
from coordinator.network import Network
from coordinator.report import curves, forests, tables, words
from coordinator.report.checklist import checklist
from coordinator.report.contents import Section
from coordinator.report.drawing import drawn
from coordinator.report.heat_map import heat_map
from study_packages.descriptions import describe
from study_packages.files import json_bytes, write_file
from study_packages.pages import render

_TEMPLATES = Path(__file__).parent / "templates"
_LISTING = ".files"


def write_report(network: Network, out: Path) -> Path:
    study, comparisons = network.package.study, compare(network)
    sections, rivals = [Section(item) for item in comparisons], rivalries(study, comparisons)
    data = tables.results(network, sections, rivals)
    drawings = {name: drawn(draw, network.simulated) for name, draw in _figures(network, sections, rivals)}
    files: dict[str, str | bytes] = {
        f"tables/{name}.csv": text for name, text in tables.csv_tables(data, sections).items()
    }
    for name, drawing in drawings.items():
        files |= {f"figures/{name}.svg": drawing.svg, f"figures/{name}.png": drawing.png}
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    files["results.json"] = json_bytes(data)
    files["index.html"] = render(
        _TEMPLATES / "report.html",
        network=network,
        study=study,
        sections=sections,
        rivals=rivals,
        drawings=drawings,
        positions={site: position for position, site in enumerate(network.sites)},
        drift=_drift(network),
        methods=describe(study),
        checklist=checklist(study),
        words=words,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    _replace_files(out, files)
    return out / "index.html"


def _figures(
    network: Network, sections: Sequence[Section], rivals: Sequence[Rivalry]
) -> Iterator[tuple[str, Callable[[], Figure]]]:
    for section in (section for section in sections if section.comparison.views):
        item, stem = section.comparison, f"{section.analysis}.{section.model}"
        yield f"{stem}.forest", partial(forests.of_sites, item)
        yield f"{stem}.curves", partial(curves.performance, item)
        if "oe" in item.measures:
            yield f"{stem}.calibration", partial(curves.calibration, item)
        if any(item.subgroups.values()):
            yield f"{stem}.subgroups", partial(forests.of_subgroups, item)
        if section.shades:
            yield f"{stem}.predictors", partial(heat_map, section)
    for rivalry in (rivalry for rivalry in rivals if rivalry.difference.used):
        yield (
            ".".join([rivalry.analysis, *rivalry.models, "difference"]),
            partial(forests.of_rivals, rivalry, list(network.sites)),
        )


def _drift(network: Network) -> dict[str, dict[str, tuple[int, int]]]:
    """By site, the concept sets that are not as at most sites, with their sizes there and elsewhere."""
    resolved = {site: signed.result.vocabulary.concept_sets for site, signed in network.sites.items()}
    return {site: differing_sets(own, resolved.values()) for site, own in resolved.items()}


def _replace_files(out: Path, files: dict[str, str | bytes]) -> None:
    """An earlier report's figure or table must not pass for this one's, nor undo its pseudonyms."""
    listing = out / _LISTING
    earlier = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
    write_file(listing, "\n".join(sorted(earlier | files.keys())))
    for name, content in files.items():
        write_file(out / name, content)
    for file in (*out.glob("figures/*"), *out.glob("tables/*")):
        if file.relative_to(out).as_posix() in earlier - files.keys():
            file.unlink()
    write_file(listing, "\n".join(sorted(files)))
