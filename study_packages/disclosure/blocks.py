"""The block table, from which the deciles and every curve are drawn."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from models.samples import Sample, SortedRows
from study_packages.disclosure.pieces import Counts, Ladder, merge
from study_packages.disclosure.policy import Policy, nearest_multiple, significant
from study_packages.results import Block

_FEW_RISKS = 10


@dataclass(frozen=True)
class Table:
    blocks: tuple[Block, ...]
    hidden_levels: int  # how many unknowns the blocks leave for statistics to solve for


def block_table(sample: Sample, totals: Counts, policy: Policy) -> Table:
    rows = sample.rows
    assert rows
    ladder = Ladder(rows.outcome, rows.person, totals, policy, policy.rounds_tables)
    groups = min(10, totals.n // policy.min_cell)
    per_group = max(1, min(10, totals.n // (2 * policy.min_cell * groups)))
    coarse, fine = (_cuts(rows, parts, totals.n, policy) for parts in (groups, groups * per_group))
    blocks, hidden = [], 0
    for group, span in enumerate(pairwise(merge(0, len(rows.level), coarse, ladder.allowed)), start=1):
        for start, end in pairwise(merge(*span, fine, ladder.allowed)):
            shown = ladder.shown(start, end)
            mean = mean_risk(sample, start, end, policy, policy.rounds_tables)
            blocks.append(Block(group=group, cases=shown.cases, non_cases=shown.non_cases, mean_risk=mean))
            hidden += int(rows.level[end - 1] - rows.level[start]) if all(shown) else 0
    return Table(tuple(blocks), hidden)


def _cuts(rows: SortedRows, parts: int, n: int, policy: Policy) -> list[int]:
    ranks = [-(-part * n // parts) for part in range(1, parts)]
    if policy.rounds_tables:
        step = policy.base * -(-policy.min_cell // policy.base)
        ranks = [nearest_multiple(rank, step) for rank in ranks]
    inside = [rank for rank in ranks if 0 < rank < len(rows.level)]
    return [int(np.searchsorted(rows.level, rows.level[rank - 1], side="right")) for rank in inside]


def mean_risk(sample: Sample, start: int, end: int, policy: Policy, rounded: bool) -> float:
    """Where a block has few distinct risks, a plain mean would solve for the number of rows at each."""
    rows = sample.rows
    assert rows
    levels = np.arange(rows.level[start], rows.level[end - 1] + 1)
    risks, counts = sample.risk[levels], sample.case_rows[levels] + sample.non_case_rows[levels]
    if len(levels) < _FEW_RISKS:
        common = counts >= policy.min_cell
        if rows.person is not None:
            common = np.array(
                [policy.covers(held) for held in np.split(rows.person[start:end], np.cumsum(counts)[:-1])]
            )
        if not common.any():
            return significant(float(risks.mean()), 3)
        nearest = np.abs(risks[:, None] - risks[common]).argmin(axis=1)
        risks, counts = risks[common], np.bincount(nearest, counts).astype(np.int64)
        if rounded:
            # Under a minimum cell of less than half the base, a count could round to 0.
            counts = np.array([max(policy.round(int(count)), 1) for count in counts])
    return significant(float(np.average(risks, weights=counts)), 3)
