"""The report's figures. Colour never carries meaning alone, and a site's name is never read as markup."""

import io
import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from coordinator.comparisons import Comparison
from study_packages.results import Decile

INK, QUIET, RULE, BLUE, ORANGE = "#1b2430", "#566170", "#d8dde3", "#0b5fa5", "#b85c00"
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fieldtest",
    "axes.edgecolor": QUIET,
}
_WIDTH = 9.0  # inches
_ROW = 0.24
_LONGEST_LABEL = 24


@dataclass(frozen=True)
class Drawing:
    svg: str
    png: bytes

    def inline(self) -> str:
        return re.sub(r'<g id="[^"]*"', "<g", self.svg[self.svg.index("<svg") :])


def drawn(draw: Callable[[Comparison], Figure], comparison: Comparison, simulated: bool) -> Drawing:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The page's own fonts show such a character; only the PNG lacks it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw(comparison)
        if simulated:
            figure.text(0.995, 0.03 / figure.get_figheight(), "Simulated data", ha="right", color=ORANGE, size=8)
        svg, png = io.StringIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        figure.savefig(png, format="png", dpi=150, pil_kwargs={"compress_level": 1})
    return Drawing(svg.getvalue(), png.getvalue())


def _short(name: str) -> str:
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def forest(comparison: Comparison) -> Figure:
    sites, pooled = comparison.sites, comparison.auroc
    rows = len(sites) + 1.5 + (1.3 + bool(pooled.pi) if pooled else 0)
    figure = Figure((_WIDTH, _ROW * rows + 0.6))
    axes = figure.add_axes((0.42, 0.55 / figure.get_figheight(), 0.37, _ROW * rows / figure.get_figheight()))
    axes.set_ylim(rows - 1.5, -1.5)
    axes.set_yticks([])
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_xlabel("AUROC")

    def label(row: float, *cells: str, **style: Any) -> None:
        for cell, x, side in zip(cells, (-1.12, -0.34, -0.08, 1.05), ("left", "right", "right", "left"), strict=True):
            axes.text(x, row, cell, ha=side, va="center", transform=axes.get_yaxis_transform(), **style)

    label(-1, "Site", "Rows", "Outcomes", "AUROC (95% CI)", weight="bold")
    for row, site in enumerate(sites):
        counts = (f"{site.released.n:,}", f"{site.released.events:,}") if site.released else ("", "too few")
        shown = "not pooled" if site.auroc is None else f"{site.auroc:g}, not pooled"
        if site.ci:
            shown = f"{site.auroc:.2f} ({site.ci[0]:.2f} to {site.ci[1]:.2f})"
        label(row, _short(site.site), *counts, shown, color=INK if site.ci else QUIET)
    shown_sites = [(row, site.auroc, *site.ci) for row, site in enumerate(sites) if site.ci]
    if pooled:
        y, values, lows, highs = np.array(shown_sites).T
        axes.hlines(y, lows, highs, color=BLUE, linewidth=1.3)
        axes.plot(values, y, "s", color=BLUE, markersize=5)
        at, (low, high) = len(sites) + 0.3, pooled.ci
        axes.fill([low, pooled.estimate, high, pooled.estimate], [at, at - 0.35, at, at + 0.35], color=INK)
        title = "Pooled, random effects" if len(y) > 1 else "The one site"
        label(at, title, "", "", f"{pooled.estimate:.2f} ({low:.2f} to {high:.2f})", weight="bold")
        if pooled.pi:
            axes.plot(pooled.pi, [at + 1] * 2, color=ORANGE, linewidth=2, marker="|", markersize=7)
            label(at + 1, "Expected at a new site", "", "", f"{pooled.pi[0]:.2f} to {pooled.pi[1]:.2f}")
        axes.vlines(pooled.estimate, -0.5, at, color=QUIET, linewidth=0.7, linestyle=":")
    axes.vlines(0.5, -0.5, rows - 1.5, color=QUIET, linewidth=0.8, linestyle="--")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return figure


def calibration(comparison: Comparison) -> Figure:
    """A panel per site. All are drawn on one set of axes, which is many times quicker than one each."""
    panels = {site.site: site.model.deciles() for site in comparison.sites if site.model}
    place, ticks = _scale([decile for deciles in panels.values() for decile in deciles])
    columns, pitch = min(5, max(3, len(panels))), 1.2
    rows = math.ceil(len(panels) / columns)
    left, bottom, down = 0.5, 0.45, pitch + 0.17
    width, height = columns * pitch + left, rows * down + bottom - 0.15
    figure = Figure((_WIDTH, _WIDTH * height / width))
    axes: Axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, width - left), ylim=(1.2 - height, 1.2))
    axes.set_axis_off()
    grid, diagonals, curves = [], [], []
    for number, (site, deciles) in enumerate(panels.items()):
        x, y = number % columns * pitch, -(number // columns) * down
        axes.text(x, y + 1.04, _short(site), size=8, weight="bold")
        for tick in ticks:
            at, text = place(tick), f"{100 * tick:g}%"
            grid += [[(x + at, y), (x + at, y + 1)], [(x, y + at), (x + 1, y + at)]]
            if number + columns >= len(panels):
                axes.text(
                    x + at,
                    y - 0.04,
                    text,
                    ha={0.0: "left", 1.0: "right"}.get(round(at, 6), "center"),
                    va="top",
                    size=7,
                    color=QUIET,
                )
            if x == 0:
                axes.text(-0.04, y + at, text, ha="right", va="center", size=7, color=QUIET)
        diagonals.append([(x, y), (x + 1, y + 1)])
        curves.append([(x + place(decile.mean_risk), y + place(decile.observed)) for decile in deciles])
    axes.add_collection(LineCollection(grid, colors=RULE, linewidths=0.6))
    axes.add_collection(LineCollection(diagonals, colors=QUIET, linewidths=0.8, linestyles="--"))
    axes.add_collection(LineCollection(curves, colors=BLUE, linewidths=1))
    axes.plot(*np.concatenate(curves).T, "o", color=BLUE, markersize=3.5)
    middle = (min(columns, len(panels)) * pitch - 0.2) / 2
    axes.text(middle, 1.2 - height + 0.17, "Mean predicted risk", ha="center")
    axes.text(-left + 0.08, 1 - (rows * down - 0.37) / 2, "Observed risk", rotation=90, ha="center", va="center")
    return figure


def _scale(deciles: list[Decile]) -> tuple[Callable[[float], float], list[float]]:
    """Where a risk lies from 0 to 1 along an axis, and the ticks. It is logarithmic if the risks differ widely."""
    risks = [risk for decile in deciles for risk in (decile.mean_risk, decile.observed) if risk > 0]
    if max(risks) < 40 * min(risks):
        ticks = [float(tick) for tick in MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]).tick_values(0, max(risks))]
        ticks = sorted({min(tick, 1.0) for tick in ticks})
        return lambda risk: risk / ticks[-1], ticks
    low, high = max(math.floor(math.log10(min(risks))), -6), math.ceil(math.log10(max(risks)))
    powers = range(high, low - 1, -math.ceil((high - low) / 3))
    return lambda risk: (math.log10(max(risk, 10.0**low)) - low) / (high - low), [10.0**power for power in powers]
