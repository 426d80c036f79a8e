"""The one mechanism: a set of rows is shown as its true counts plus noise, and the same set gets the same noise."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldtest_core.arrays import BoolArray, HashArray, IndexArray, IntArray, chunks, starts_run, taken
from phenotypes.extraction.follow_up.endings import Endings
from phenotypes.extraction.rows import Rows
from site_runner.disclosure.policy import Policy
from site_runner.disclosure.secret import key_of


@dataclass(frozen=True)
class Counts:
    n: int
    cases: int

    @property
    def non_cases(self) -> int:
        return self.n - self.cases

    @property
    def smaller_class(self) -> int:
        return min(self.cases, self.non_cases)

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(self.n - other.n, self.cases - other.cases)


def estimated_cases(shown: Counts, case_weight: float) -> int:
    """Gives the cases that complete follow-up would have shown. Each case that was seen stands for `case_weight`."""
    return max(shown.cases, min(round(shown.cases * case_weight), shown.n - 1))


class NoisyRows:
    """The rows of one analysis, ordered by person, with the hashes on which their noise depends."""

    def __init__(
        self,
        person_id: IntArray,
        index_time: IntArray,
        outcome: BoolArray,
        policy: Policy,
        endings: Endings | None = None,
        like: "NoisyRows | None" = None,
    ) -> None:
        """`like` may hold the same rows with other outcomes, which spares hashing them again."""
        self.policy = policy
        self.person_id = person_id
        self.outcome = outcome
        self.endings = endings
        # Where rows are censored, an observed risk rests on those that reach the horizon free of events.
        self.event_free = endings.event_free if endings and endings.censored.any() else None
        self.row_hash: HashArray = like.row_hash if like else policy.secret.row_hashes(person_id, index_time, "row")
        self._index_time = index_time
        cases = np.flatnonzero(outcome)
        row_key, case_key = key_of(self.row_hash), key_of(self.case_hashes(cases))
        self._analysis_key = (row_key + case_key) % 2**64
        self.true = Counts(len(outcome), len(cases))
        self.totals = self.with_noise(self.true, row_key, case_key)

    @classmethod
    def of(cls, rows: Rows, policy: Policy) -> "NoisyRows":
        return cls(rows.person_id, rows.index_time, rows.outcome, policy, rows.endings)

    @property
    def totals_are_allowed(self) -> bool:
        return self.totals.smaller_class > 0 and self.class_is_allowed(True) and self.class_is_allowed(False)

    @property
    def reaches_horizon(self) -> bool:
        return self.event_free is None or self.policy.covers(self.person_id, where=self.event_free)

    def class_is_allowed(self, is_case: bool) -> bool:
        shown = self.totals.cases if is_case else self.totals.non_cases
        return self.policy.allows(shown, self.person_id, where=self.outcome == is_case)

    def case_hashes(self, cases: IndexArray) -> HashArray:
        """A case adds a second hash, so that the noise on cases changes with every row's outcome."""
        return self.policy.secret.row_hashes(taken(self.person_id, cases), taken(self._index_time, cases), "case")

    def with_noise(self, true: Counts, row_key: int, case_key: int) -> Counts:
        """Adds noise to the counts of a set, whose keys are the sums of its row hashes and of its case hashes.

        The noise on cases also depends on the whole analysis. Otherwise, between two horizons, the numbers that
        stayed equal would show where a single case lies.
        """
        on_rows = self.policy.noise("rows", row_key)
        on_cases = self.noise_with_cases("cases", row_key, case_key)
        return Counts(true.n + on_rows, true.cases + on_cases)

    def noise_with_cases(self, purpose: str, row_key: int, case_key: int, times: int = 1) -> int:
        """Draws the noise of a set that depends on its outcomes, which is another draw for each purpose."""
        return self.policy.noise(purpose, (row_key + case_key) % 2**64, self._analysis_key, times=times)

    @cached_property
    def is_first_row(self) -> BoolArray:
        return starts_run(self.person_id)

    @cached_property
    def first_rows(self) -> IntArray:
        """Gives the position of each person's first row."""
        return np.flatnonzero(self.is_first_row)

    @cached_property
    def most_rows_of_too_few_persons(self) -> int:
        """Any more rows than this belong to at least a minimum cell of persons."""
        sizes = np.diff(self.first_rows, append=len(self.person_id))
        return int(np.sort(sizes)[::-1][: self.policy.min_cell - 1].sum())

    def shown_persons(self) -> int | None:
        """Gives the number of persons, but only where enough of them have several rows for it to differ from n."""
        if not self.policy.covers(self.person_id, where=~self.is_first_row):
            return None
        persons = self.person_id[self.is_first_row]
        shown = len(persons) + self.policy.noise("persons", key_of(self.policy.secret.person_hashes(persons)))
        return shown if min(shown, self.totals.n - shown) >= self.policy.min_cell else None


class Subset:
    """Some rows of an analysis. Each of their keys is summed once, since a predictor may have millions of holders."""

    def __init__(self, rows: NoisyRows, positions: IndexArray) -> None:
        self._rows = rows
        self.positions = positions

    @cached_property
    def _row_key(self) -> int:
        hashes = self._rows.row_hash
        return sum(key_of(taken(hashes, self.positions[own])) for own in chunks(len(self.positions))) % 2**64

    @cached_property
    def _is_case(self) -> BoolArray:
        return taken(self._rows.outcome, self.positions)

    @cached_property
    def _case_key(self) -> int:
        return key_of(self._rows.case_hashes(self.positions.compress(self._is_case)))

    @cached_property
    def _true(self) -> Counts:
        return Counts(len(self.positions), int(np.count_nonzero(self._is_case)))

    @cached_property
    def persons(self) -> int:
        """Counts the persons of rows that are in the order of persons."""
        positions = self.positions
        ids = (taken(self._rows.person_id, positions[own.start : own.stop + 1]) for own in chunks(len(positions)))
        return min(len(positions), 1) + sum(int(np.count_nonzero(own[1:] != own[:-1])) for own in ids)

    def shown(self) -> Counts:
        return self._rows.with_noise(self._true, self._row_key, self._case_key)

    def shown_rows(self, depends_on_outcome: bool = False) -> int:
        """Counts rows that are in the order of persons, with noise that is as large as the rows of two of them.

        Noise of two rows would not hide by how many persons two predictors differ, where each has thirty rows.
        """
        size = len(self.positions)
        rows_each = self._rows_each()
        # A subgroup may show the same rows with the usual noise, and one draw at two sizes would give it away.
        suffix = " of persons" if rows_each > 1 else ""
        if depends_on_outcome:
            return size + self._rows.noise_with_cases(f"cases{suffix}", self._row_key, self._case_key, rows_each)
        return size + self._rows.policy.noise(f"rows{suffix}", self._row_key, times=rows_each)

    def _rows_each(self) -> int:
        """Gives the mean number of these rows that a person has, rounded down, but at least 1."""
        size = len(self.positions)
        # First rows are quicker to count than persons, and each of them is another person's.
        if not size or 2 * np.count_nonzero(taken(self._rows.is_first_row, self.positions)) > size:
            return 1
        return size // self.persons

    def noise_on_cases(self, purpose: str) -> int:
        """Draws noise that depends on these rows as that on their cases does, but is another draw for each purpose."""
        return self._rows.noise_with_cases(purpose, self._row_key, self._case_key)

    def splits_into_allowed_pieces(self) -> bool:
        """Says whether these rows and all the others are both pieces that may be shown."""
        rows = self._rows
        if rows.policy.is_exact:
            return 0 < len(self.positions) < rows.true.n
        own = self.shown()
        if min(own.smaller_class, (rows.totals - own).smaller_class) < rows.policy.min_cell:
            return False
        return all(
            rows.policy.covers(rows.person_id, self.positions, is_of_class) and self.others_cover(among=outcome)
            for outcome, is_of_class in ((True, self._is_case), (False, ~self._is_case))
        )

    def others_cover(self, among: bool | None = None) -> bool:
        """Says whether all other rows cover enough persons. `among` limits them to one class."""
        rows = self._rows
        if among is None:
            count = rows.true.n - len(self.positions)
        else:
            count = (rows.true - self._true).cases if among else (rows.true - self._true).non_cases
        if count > rows.most_rows_of_too_few_persons:
            return True
        others = np.ones(rows.true.n, dtype=bool) if among is None else rows.outcome == among
        others[self.positions] = False
        return rows.policy.covers(rows.person_id, where=others)


class RunningCounts:
    """Counts from 0 along some rows in an order. A border is the number of rows before it.

    A piece is the difference of two borders, so the noise does not add up from piece to piece.
    """

    def __init__(self, rows: NoisyRows, order: IndexArray, totals: Counts | None = None) -> None:
        """`totals` are the counts that are shown for all of these rows, by default those of the analysis."""
        self.end = len(order)
        self._rows = rows
        self._order = order
        is_case = taken(rows.outcome, order)
        self._is_non_case = ~is_case
        self._case_places = np.flatnonzero(is_case)
        self._cases = order[self._case_places]
        self._row_keys = taken(rows.row_hash, order)
        np.cumsum(self._row_keys, out=self._row_keys)
        self._case_keys = np.cumsum(rows.case_hashes(self._cases))
        self._shown = {0: Counts(0, 0), self.end: totals or rows.totals}

    def at(self, border: int) -> Counts:
        if border not in self._shown:
            cases = self._cases_before(border)
            keys = _key_of_first(self._row_keys, border), _key_of_first(self._case_keys, cases)
            self._shown[border] = self._rows.with_noise(Counts(border, cases), *keys)
        return self._shown[border]

    def between(self, start: int, end: int) -> Counts:
        return self.at(end) - self.at(start)

    def allows(self, start: int, end: int) -> bool:
        """A piece is allowed if its cases and its non-cases are, and enough of its persons reach the horizon."""
        rows = self._rows
        own = self._order[start:end]
        if rows.event_free is not None and not rows.policy.covers(rows.person_id, own, self._is_event_free[start:end]):
            return False
        non_cases = self.between(start, end).non_cases
        return self.allows_cases(start, end) and rows.policy.allows(
            non_cases, rows.person_id, own, self._is_non_case[start:end]
        )

    def allows_cases(self, start: int, end: int) -> bool:
        cases = self._cases[self._cases_before(start) : self._cases_before(end)]
        return self._rows.policy.allows(self.between(start, end).cases, self._rows.person_id, cases)

    def allows_rows(self, start: int, end: int) -> bool:
        return self._rows.policy.allows(self.between(start, end).n, self._rows.person_id, self._order[start:end])

    def _cases_before(self, border: int) -> int:
        return int(np.searchsorted(self._case_places, border))

    @cached_property
    def _is_event_free(self) -> BoolArray:
        assert self._rows.event_free is not None
        return taken(self._rows.event_free, self._order)


def _key_of_first(running_keys: HashArray, count: int) -> int:
    return int(running_keys[count - 1]) if count else 0


def merged(borders: Iterable[int], cuts: Iterable[int], allows: Callable[[int, int], bool]) -> list[int]:
    """Adds the cuts to some borders one by one, and keeps a cut if both pieces that it makes are allowed."""
    kept = sorted(set(borders))
    for cut in cuts:
        place = bisect_left(kept, cut)
        if 0 < place < len(kept) and kept[place] != cut and allows(kept[place - 1], cut) and allows(cut, kept[place]):
            kept.insert(place, cut)
    return kept
