"""Hashes under the site's secret. Without the secret they look random; with it, the same rows hash the same."""

import hmac
from typing import Literal

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fieldtest_core.arrays import FloatArray, HashArray, IntArray, chunks
from phenotypes.language.windows import DAY

SECRET_BYTES = 32
# What is hashed beside a person's id. A day is added in multiples of four, so that no two purposes collide.
_PURPOSES = {"person": 0, "row": 1, "case": 2, "weight": 3}


class Secret:
    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.ECB())
        self._noise_key = hmac.digest(key, b"noise", "sha256")

    def person_hashes(self, person_id: IntArray) -> HashArray:
        return self._hashes(person_id, "person")

    def row_hashes(self, person_id: IntArray, index_time: IntArray, purpose: Literal["row", "case"]) -> HashArray:
        """Hashes each row's person and index date."""
        return self._hashes(person_id, purpose, index_time)

    def person_weights(self, person_id: IntArray) -> FloatArray:
        """Gives each person a weight with a mean and an SD of 1, which is the same in every training."""
        uniform = ((self._hashes(person_id, "weight") >> 12) + 0.5) / 2**52
        return np.asarray(-np.log(uniform))

    def uniform(self, *arguments: str | int) -> float:
        """Hashes its arguments to a number between 0 and 1."""
        digest = hmac.digest(self._noise_key, " ".join(map(str, arguments)).encode(), "sha256")
        return ((int.from_bytes(digest[:8]) >> 12) + 0.5) / 2**52

    def _hashes(self, person_id: IntArray, purpose: str, index_time: IntArray | None = None) -> HashArray:
        # AES of one block is a keyed hash, and a million of them take milliseconds.
        hashes = np.empty(len(person_id), dtype=np.uint64)
        encryptor = self._cipher.encryptor()
        for own in chunks(len(person_id)):
            blocks = np.empty((len(hashes[own]), 2), dtype="<i8")
            blocks[:, 0] = person_id[own]
            blocks[:, 1] = _PURPOSES[purpose] + (0 if index_time is None else 4 * (index_time[own] // DAY))
            hashes[own] = np.frombuffer(encryptor.update(blocks.data.cast("B")), dtype="<u8")[::2]
        return hashes


def key_of(hashes: HashArray) -> int:
    """Returns the key of a set: the sum of its hashes modulo 2^64, which does not depend on their order."""
    return int(hashes.sum())
