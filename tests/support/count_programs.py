"""An integer program over the counts of a site, which decides whether the known facts fix one of them.

Entries come in kinds, and each split (by risk, by subgroup level) lays every kind out over ordered cells. The unknowns
are the running counts of each kind along each split. The true data are one solution, so the program solves for the
change from them.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

INFEASIBLE = 2
LIMITS = {"node_limit": 2000, "time_limit": 20}


@dataclass(frozen=True, slots=True, eq=False)
class Count:
    true: int = 0
    terms: tuple = ()  # each a weight, and the unknowns that have it

    def __rmul__(self, factor):
        return Count(factor * self.true, tuple((factor * weight, unknowns) for weight, unknowns in self.terms))

    def __sub__(self, other):
        return Count(self.true - other.true, self.terms + tuple((-weight, items) for weight, items in other.terms))

    def key(self):
        return tuple((weight, unknowns.tobytes()) for weight, unknowns in self.terms)


class Fact(NamedTuple):
    count: Count
    low: float = -np.inf
    high: float = np.inf


def hold(facts):
    return all(fact.low <= fact.count.true <= fact.high for fact in facts)


class MisreadError(AssertionError):
    """The true data break a fact: the export does not follow the published rules, or the auditor misreads them."""


@dataclass(frozen=True)
class Split:
    unknowns: np.ndarray  # by cell and kind
    true: np.ndarray

    def running(self, kinds):
        """The count of these kinds at each border between cells, from 0 before the first to the total."""
        totals = self.true[:, kinds].sum(axis=1).tolist()
        return [Count(), *(Count(true, ((1, row),)) for true, row in zip(totals, self.unknowns[:, kinds], strict=True))]


class Program:
    def __init__(self, kind, kinds):
        self._kind, self._true = kind, np.bincount(kind, minlength=kinds).tolist()
        self._totals = Split(np.arange(kinds)[None], np.array([self._true]))
        self._ascending = [np.empty((2, 0), int)]
        self._facts, self._choices = [], []

    def total(self, kinds):
        return self._totals.running(kinds)[1]

    def split(self, cell, cells, kinds):
        """Lays the entries of some kinds out over cells. `cell` is the true one of each entry."""
        true = np.bincount(cell * len(kinds) + self._kind, minlength=cells * len(kinds)).reshape(cells, -1).cumsum(0)
        unknowns = np.tile(self._totals.unknowns, (cells, 1))
        inner = true[:-1, kinds]
        unknowns[:-1, kinds] = len(self._true) + np.arange(inner.size).reshape(inner.shape)
        self._true += inner.ravel().tolist()
        self._ascending.append(np.array([unknowns[:-1, kinds].ravel(), unknowns[1:, kinds].ravel()]))
        return Split(unknowns, true)

    def know(self, source, *facts):
        self.know_one_of(source, facts)

    def know_one_of(self, source, *alternatives):
        """At least one of these lists of facts holds in full."""
        if not any(map(hold, alternatives)):
            broken = [[(fact.low, fact.count.true, fact.high) for fact in facts] for facts in alternatives]
            raise MisreadError(f"{source}: {broken}")
        if len(alternatives) == 1:
            self._facts += alternatives[0]
        else:
            self._choices.append(alternatives)

    def verdicts(self, counts):
        """Yields each count's name with `free` (a second solution differs in it), `fixed` or `undecided`."""
        names, width = list(counts), len(self._true)
        targets = _matrix(counts.values(), width)
        # Telling the attacker which alternative holds makes a fast program, whose solutions also solve the full one.
        told = self._system(
            [*self._facts, *(fact for options in self._choices for fact in next(filter(hold, options)))]
        )
        full = cache(self._full_system)
        rng, waiting = np.random.default_rng(0), np.ones(len(names), bool)

        def settle(change):
            moved = [] if change is None else np.flatnonzero(waiting & (targets @ change[:width] != 0))
            waiting[moved] = False
            return [(names[position], "free") for position in moved]

        while waiting.any() and (freed := settle(told.nearby((waiting * rng.normal(size=len(names))) @ targets))):
            yield from freed
        for position, name in enumerate(names):
            for sign in (1, -1):
                if waiting[position]:
                    yield from settle(told.nearby(sign * targets[[position]].toarray()[0]))
            if waiting[position]:
                yield from settle(told.changing(targets[[position]])[0])
            if waiting[position]:
                change, proven = full().changing(targets[[position]])
                yield from settle(change) or [(name, "fixed" if proven else "undecided")]
                waiting[position] = False

    def _system(self, facts, switches=0):
        true = np.array(self._true + [0] * switches)
        before, after = np.hstack(self._ascending)
        identity = sparse.eye_array(len(true), format="csr")
        matrix = sparse.vstack([_matrix([f.count for f in facts], len(true)), identity[after] - identity[before]])
        low = np.r_[[fact.low - fact.count.true for fact in facts], true[before] - true[after]]
        high = np.r_[[fact.high - fact.count.true for fact in facts], np.full(len(before), np.inf)]
        most = np.r_[np.full(len(self._true), self._reach()), np.ones(switches)]
        return _System(matrix.tocsr(), low, high, -true, most)

    def _reach(self):
        """How far a count may rise. That is far beyond any rounding, and keeps a switch's weight finite."""
        return len(self._kind)

    def _full_system(self):
        """Each alternative gets a switch of 0 or 1, and its facts bind where that is 1."""
        facts, switches, loose = list(self._facts), 0, 4 * self._reach()
        for alternatives in self._choices:
            own = len(self._true) + switches + np.arange(len(alternatives))
            switches += len(own)
            facts.append(Fact(Count(0, ((1, own),)), low=1))
            for position, alternative in enumerate(alternatives):
                switch = Count(0, ((loose, own[[position]]),))
                for count, low, high in alternative:
                    facts += [Fact(count - switch, low=low - loose)] * (low > -np.inf)
                    facts += [Fact(count - -1 * switch, high=high + loose)] * (high < np.inf)
        return self._system(facts, switches)


@dataclass(frozen=True)
class _System:
    matrix: sparse.csr_array
    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    most: np.ndarray

    def nearby(self, direction):
        """A solution next to the truth that goes far in one direction. The fast, relaxed optimum is often whole."""
        relaxed = milp(direction, bounds=Bounds(np.maximum(self.least, -1), 1), constraints=self._constraint()).x
        if (change := self._checked(relaxed)) is not None:
            return change
        around = Bounds(np.floor(relaxed.round(6)).clip(max=0), np.ceil(relaxed.round(6)).clip(min=0))
        options = LIMITS | {"mip_rel_gap": 1}
        return self._checked(
            milp(direction, integrality=1, bounds=around, constraints=self._constraint(), options=options).x
        )

    def changing(self, target):
        """A solution that changes the target, or else None and whether it is proven that there is none."""
        width, proven = len(self.least), True
        row = np.r_[target.toarray()[0], np.zeros(width - target.shape[1])]
        for low, high in ((1, np.inf), (-np.inf, -1)):
            found = milp(
                np.zeros(width),
                integrality=1,
                bounds=Bounds(self.least, self.most),
                constraints=[self._constraint(), LinearConstraint(sparse.csr_array(row[None]), low, high)],
                options=dict(LIMITS),
            )
            if (change := self._checked(found.x)) is not None and row @ change:
                return change, False
            proven &= found.status == INFEASIBLE
        return None, proven

    def _constraint(self):
        return LinearConstraint(self.matrix, self.low, self.high)

    def _checked(self, solution):
        """The solver works within tolerances, so a solution counts only if it holds in whole numbers."""
        if solution is None:
            return None
        change = solution.round()
        values = self.matrix @ change
        return change if ((self.low <= values) & (values <= self.high)).all() else None


def _matrix(counts, width):
    terms = [(row, weight, unknowns) for row, count in enumerate(counts) for weight, unknowns in count.terms]
    if not terms:
        return sparse.csr_array((len(counts), width))
    rows, weights, unknowns = zip(*terms, strict=True)
    sizes = list(map(len, unknowns))
    places = np.repeat(rows, sizes), np.concatenate(unknowns)
    return sparse.csr_array((np.repeat(weights, sizes).astype(float), places), shape=(len(counts), width))
