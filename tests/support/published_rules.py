"""The rules of disclosure as an attacker reads them: what a released number says about a true count."""

from dataclasses import dataclass
from typing import NamedTuple

from tests.support.count_programs import Fact


@dataclass(frozen=True)
class Scale:
    """How counts are shown. A base of 1 is exact, and a count shown as None is masked for being small."""

    k: int
    base: int

    def shows(self, count, shown):
        if shown is None:
            return Fact(count, 1, self.k - 1)
        return Fact(count, shown - self.base // 2, shown + self.base // 2)

    def piece(self, running, start, end, pieces, position):
        """What one of the released pieces says, if it lies between these borders of each class's running count."""
        facts = []
        for counts, shown in zip(running, zip(*pieces, strict=True), strict=True):
            if self.base == 1:
                facts.append(self.shows(counts[end] - counts[start], shown[position]))
                continue
            facts.append(self.shows(counts[end], sum(shown[: position + 1])))
            # A zero is never the work of rounding.
            if not shown[position]:
                facts.append(Fact(counts[end] - counts[start], 0, 0))
            if not any(shown[position + 1 :]):
                facts.append(Fact(counts[-1] - counts[end], 0, 0))
        return facts

    def most_refused(self, shown_before):
        """The highest running count that is too close above a border for the piece between them to be allowed."""
        return (shown_before + self.k + self.base - 2) // self.base * self.base + self.base // 2

    def least_refused(self, shown_after):
        """The lowest one that is too close below a border."""
        return -self.most_refused(-shown_after)


class Cut(NamedTuple):
    rank: int  # at least this many rows lie before it
    risk: float  # the highest of theirs
    ends_decile: bool


def cuts_of(ascending_risks, shown_n, scale):
    """Every place at which a block table may be cut."""
    groups = max(1, min(10, shown_n // scale.k))
    per_group = max(1, min(10, shown_n // (2 * scale.k * groups)))
    step = 1 if scale.base == 1 else scale.base * -(-scale.k // scale.base)
    cuts = {}
    for part in range(1, groups * per_group):
        rank = -(-part * shown_n // (groups * per_group))
        rank = (2 * rank + step) // (2 * step) * step
        if 0 < rank < len(ascending_risks) and (risk := ascending_risks[rank - 1]) < ascending_risks[-1]:
            cuts[risk] = Cut(rank, risk, part % per_group == 0 or (risk in cuts and cuts[risk].ends_decile))
    return list(cuts.values())


def share_facts(share, holders, total, shown_total, k):
    """A share is a whole number of steps of a grid, with halves rounded to even."""
    if share in (None, "withheld"):
        return []
    grid = 2 * (shown_total // (2 * k))
    words = {"few": (0, 1), "nearly_all": (grid - 1, grid)}
    least, most = words.get(share) or [round(share * grid)] * 2
    return [
        Fact(2 * grid * holders - (2 * least - 1) * total, low=least % 2),
        Fact(2 * grid * holders - (2 * most + 1) * total, high=-(most % 2)),
    ]
