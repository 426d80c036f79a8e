"""Subgroups, calendar periods and bins of the time to outcome. A small level takes a neighbour with it."""

from itertools import pairwise

import numpy as np

from site_runner.disclosure.counts import Counts, NoisyRows, RunningCounts, merged
from site_runner.disclosure.exact import Scored
from site_runner.disclosure.statistics import released_statistics
from study_packages.result.definition import Piece, Reason
from study_packages.study.definition import Study


def released_pieces(study: Study, scored: Scored, variable: str, rows: NoisyRows) -> tuple[Piece, ...]:
    """Returns no piece if only one would be left."""
    grouping = scored.groupings[variable]
    sizes = grouping.sizes
    ends = np.cumsum(sizes)
    # The rows that are in every level sort first.
    order = np.argsort(grouping.level, kind="stable")[len(grouping.level) - ends[-1] :].astype(np.int32)
    running = RunningCounts(rows, order)
    # Bins of the time to outcome hold only cases, and each is set against all non-cases.
    only_cases = grouping.is_by_outcome
    borders = merged([0, running.end], ends.tolist(), running.allows_cases if only_cases else running.allows)
    if len(borders) < 3:
        return ()
    with_times = scored.rows.population.has_concordance and not only_cases
    pieces = []
    for start, end in pairwise(borders):
        shown = running.between(start, end)
        if only_cases:
            shown = Counts(shown.cases + rows.totals.non_cases, shown.cases)
        levels = np.flatnonzero((sizes > 0) & (ends > start) & (ends <= end)).tolist()
        models = {}
        for name in scored.samples:
            reason: Reason | None = "not_applicable" if only_cases else study.uncalibrated(scored.rows.population, name)
            borders_with_noise = 2 if start else 1
            models[name] = released_statistics(
                scored.part(name, variable, levels), rows, shown, study.measures, reason, borders_with_noise, with_times
            )
        labels = tuple(grouping.labels[level] for level in levels)
        pieces.append(Piece(levels=labels, n=shown.n, events=shown.cases, models=models))
    return tuple(pieces)
