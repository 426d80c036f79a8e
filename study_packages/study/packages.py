"""A signed study. Verifying one is the only way to get a `Package`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fieldtest_core.documents import parse_json
from fieldtest_core.errors import TrustError
from fieldtest_core.files import read_bytes
from models.frozen.vectors import with_examples
from study_packages.study import format_1, format_2
from study_packages.study.definition import Study
from study_packages.study.format_2 import version_order as version_order
from study_packages.trust.identities import Identity
from study_packages.trust.signed_files import sign, verify

_READERS = {1: format_1.read, 2: format_2.read}


@dataclass(frozen=True)
class Package:
    study: Study
    digest: str
    signer: Identity
    format: int = format_2.FORMAT


def pack(study: Study, key: Ed25519PrivateKey) -> bytes:
    return sign("study", {"study.json": format_2.write(as_signed(study))}, key, format_2.FORMAT)


def as_signed(study: Study) -> Study:
    """Returns the study that a package of it holds, in which each model has test vectors."""
    models = study.models | {name: with_examples(model) for name, model in study.frozen_models.items()}
    return study.with_recipes_stated().changed(models=models)


def unpack(data: bytes, trusted: Iterable[Identity], label: str) -> Package:
    """Checks the signature and then the study, which includes running each model's test vectors."""
    verified = verify(data, "study", trusted, label)
    document = parse_json(verified.files["study.json"], label)
    study = _READERS[verified.format](document)
    for name, model in study.frozen_models.items():
        if not model.examples:
            raise TrustError(f"{label} is refused: the model '{name}' has no test vectors.")
    return Package(study, verified.digest, verified.signer, verified.format)


def open_package(path: Path, trusted: Iterable[Identity]) -> Package:
    return unpack(read_bytes(path), trusted, str(path))
