"""The rows that are left after each rule. Steps are merged until each loses nobody or enough persons."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phenotypes.extraction.rows import Entries
from phenotypes.language.populations import Step
from site_runner.disclosure.counts import merged
from site_runner.disclosure.policy import Policy
from site_runner.disclosure.secret import key_of
from study_packages.result.definition import AttritionLine


def released_attrition(entries: Entries, steps: Sequence[Step], policy: Policy) -> tuple[AttritionLine, ...]:
    # The counts run outward from the analysis's own rows: at border b, the last b steps are undone.
    failed_steps = len(steps) - entries.steps_passed
    hashes = policy.secret.row_hashes(entries.person_id, entries.index_time, "row")
    shown = []
    for border in range(len(steps)):
        is_left = failed_steps <= border
        shown.append(int(np.count_nonzero(is_left)) + policy.noise("rows", key_of(hashes * is_left)))

    def allows(inner: int, outer: int) -> bool:
        is_lost = (failed_steps > inner) & (failed_steps <= outer)
        return not is_lost.any() or policy.allows(shown[outer] - shown[inner], entries.person_id, where=is_lost)

    outermost = len(steps) - 1
    if allows(0, outermost):
        borders = merged([0, outermost], range(outermost), allows)
    else:
        borders = [0]
    return tuple(
        AttritionLine(steps=tuple(steps[len(steps) - outer : len(steps) - inner]), rows=shown[inner])
        for outer, inner in pairwise([len(steps), *reversed(borders)])
    )
