"""Regroups records that come in any order into parts, each of which holds all the records of some persons."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import IntArray
from phenotypes.extraction.series import FURTHEST, person_of, sort_key
from phenotypes.extraction.spill import Kept, Spill

RECORDS_IN_A_PART = 2**19  # A person who has more is not divided, and makes a larger part.
_SAMPLES_IN_A_PART = 256


class PersonParts:
    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._batches: list[list[Kept]] = []
        self._sampled_keys: list[IntArray] = []
        self._step = max(RECORDS_IN_A_PART // _SAMPLES_IN_A_PART, 1)
        self._records = 0

    def add(self, keys: IntArray, *columns: NDArray[Any]) -> None:
        """Takes some records: their sort keys, and any further columns."""
        if not len(keys):
            return
        order = np.argsort(keys, kind="stable")  # which is quick where records lie in order of person or time
        self._batches.append([self._spill.keep(column[order]) for column in (keys, *columns)])
        self._sampled_keys.append(keys[order[-self._records % self._step :: self._step]])
        self._records += len(keys)

    def parts(self) -> Iterator[tuple[int, list[NDArray[Any]]]]:
        """Yields the number of each part's first person, and its columns. A part's records are not in order."""
        if not self._batches:
            return
        sample = np.sort(np.concatenate(self._sampled_keys))
        first_persons = np.unique(person_of(sample[:: RECORDS_IN_A_PART // self._step]))
        first_persons[0] = 0
        borders = np.append(sort_key(first_persons, np.array(-FURTHEST)), np.iinfo(np.int64).max)
        cuts = [np.searchsorted(keys[:], borders).tolist() for keys, *_ in self._batches]
        for number, person in enumerate(first_persons.tolist()):
            pieces = [
                [column[cut[number] : cut[number + 1]] for column in batch]
                for batch, cut in zip(self._batches, cuts, strict=True)
                if cut[number] < cut[number + 1]
            ]
            yield person, [np.concatenate(column) for column in zip(*pieces, strict=True)]
