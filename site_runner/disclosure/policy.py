"""A site's minimum cell, and the noise that it adds to every count."""

from dataclasses import dataclass
from statistics import NormalDist

from fieldtest_core.arrays import BoolArray, IndexArray, starts_run
from site_runner.disclosure.secret import Secret
from study_packages.result.definition import NOISE_SD


@dataclass(frozen=True)
class Policy:
    min_cell: int
    secret: Secret

    @property
    def is_exact(self) -> bool:
        """With a minimum cell of 1, as for public data, nothing gets noise and nothing is merged."""
        return self.min_cell == 1

    @property
    def noise_sd(self) -> float:
        return 0 if self.is_exact else NOISE_SD

    def noise(self, *arguments: str | int, times: int = 1) -> int:
        """Returns the same noise for the same arguments. It has no bound, since known bounds can fix a count."""
        return round(times * self.noise_sd * NormalDist().inv_cdf(self.secret.uniform(*arguments)))

    def covers(self, persons: IndexArray, rows: IndexArray | None = None, where: BoolArray | None = None) -> bool:
        """Says whether rows belong to at least a minimum cell of different persons.

        `rows` chooses some of the rows by position, and `where` then keeps some of those that are chosen.
        """
        # The first few rows nearly always settle it, which spares copying and sorting them all.
        first = 20 * self.min_cell
        while True:
            found = persons[:first] if rows is None else persons[rows[:first]]
            if where is not None:
                found = found[where[:first]]
            if len(set(found[starts_run(found)].tolist())) >= self.min_cell:
                return True
            if first >= len(persons if rows is None else rows):
                return False
            first *= 4

    def allows(
        self, shown: int, persons: IndexArray, rows: IndexArray | None = None, where: BoolArray | None = None
    ) -> bool:
        """Says whether a count may be shown: it must reach the minimum cell both as shown and in real persons."""
        return self.is_exact or (shown >= self.min_cell and self.covers(persons, rows, where))
