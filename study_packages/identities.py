"""A party's public identity, as it is handed to the other side."""

import base64
import hashlib
from pathlib import Path
from typing import Annotated, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import Field

from phenotypes.definition import Definition, Label
from phenotypes.errors import InputError
from study_packages.documents import read_json

Role = Literal["coordinator", "site"]


class Identity(Definition):
    format: Literal[1]
    role: Role
    name: Annotated[Label, Field(max_length=80)]
    ed25519: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{43}=$")]

    @property
    def key(self) -> Ed25519PublicKey:
        return Ed25519PublicKey.from_public_bytes(base64.b64decode(self.ed25519))

    @property
    def key_id(self) -> str:
        return id_of_key(self.key)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.key_id)


def id_of_key(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def fingerprint(key_id: str) -> str:
    """The first 128 bits of a key's id, in groups that can be read aloud."""
    return "-".join(key_id[start : start + 4] for start in range(0, 32, 4))


def read_identity(path: Path, role: Role) -> Identity:
    try:
        identity = read_json(path).validated(Identity)
    except InputError as error:
        raise InputError(f"{error}\nExpected the identity.pub that `init` wrote to a {role}'s home.") from None
    if identity.role != role:
        raise InputError(f"{path} is the identity of the {identity.role} '{identity.name}', not of a {role}.")
    return identity
