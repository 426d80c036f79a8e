"""Writes the report's folder."""

from pathlib import Path

from coordinator.comparisons import compare
from coordinator.network import Network
from coordinator.report import figures, tables
from study_packages.descriptions import describe
from study_packages.files import json_bytes, write_file
from study_packages.pages import render


def write_report(network: Network, out: Path) -> Path:
    comparisons = compare(network)
    data = tables.results(network, comparisons)
    files: dict[str, str | bytes] = {f"tables/{name}.csv": text for name, text in tables.csv_tables(data).items()}
    drawings = {}
    for item in comparisons:
        if any(site.model for site in item.sites):
            for name, draw in (("auroc", figures.forest), ("calibration", figures.calibration)):
                drawing = drawings[item.analysis, item.model, name] = figures.drawn(draw, item, network.simulated)
                stem = f"figures/{item.analysis}.{item.model}.{name}"
                files |= {f"{stem}.svg": drawing.svg, f"{stem}.png": drawing.png}
    files["results.json"] = json_bytes(data)
    files["index.html"] = render(
        Path(__file__).parent / "templates" / "report.html",
        network=network,
        study=network.package.study,
        comparisons=comparisons,
        drawings=drawings,
        methods=describe(network.package.study),
    )
    for name, content in files.items():
        write_file(out / name, content)
    return out / "index.html"
