"""A party's home: its key, and the keys that it trusts. Only its owner can read it."""

import base64
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from study_packages.documents import Document, parse_json
from study_packages.errors import HomeError, TrustError
from study_packages.files import json_bytes, read_bytes, write_file
from study_packages.identities import Identity, Role

_COMMANDS: dict[Role, str] = {"coordinator": "coordinator", "site": "site-runner"}


class Home:
    def __init__(self, role: Role, path: Path | None = None) -> None:
        self.role, self._command = role, _COMMANDS[role]
        prefix = self._command.upper().replace("-", "_")
        self._home_variable, self.passphrase_variable = f"{prefix}_HOME", f"{prefix}_PASSPHRASE"
        usual = platformdirs.user_data_path("fieldtest", appauthor=False) / self._command
        self.path = (path or Path(os.environ.get(self._home_variable) or usual)).expanduser().absolute()
        self.public_file, self._key_file = self.path / "identity.pub", self.path / "identity.key"

    def create(
        self,
        name: str,
        passphrase: str | None = None,
        trusted: Sequence[Identity] = (),
        files: Mapping[str, bytes] | None = None,
    ) -> Identity:
        key = Ed25519PrivateKey.generate()
        public = base64.b64encode(key.public_key().public_bytes_raw()).decode()
        fields = {"format": 1, "role": self.role, "name": name, "ed25519": public}
        identity = Document(f"The {self.role}'s name", fields).validated(Identity)
        self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self.locked():
            if self._key_file.exists():
                raise HomeError(
                    f"{self.path} is already a home, and its key is never replaced. "
                    f"For a second one, set {self._home_variable} to another folder."
                )
            self.path.chmod(0o700)
            for other in trusted:
                self._trust(other, replace=False)
            for file, content in {**(files or {}), self.public_file.name: json_bytes(fields)}.items():
                write_file(self.path / file, content, private=True)
            protection = (
                serialization.BestAvailableEncryption(passphrase.encode())
                if passphrase
                else serialization.NoEncryption()
            )
            # The key comes last: a home is complete once it has one.
            pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, protection)
            write_file(self._key_file, pem, private=True)
        return identity

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock  # slow to import

        with FileLock(self.path / ".lock", mode=0o600):
            yield

    def require(self) -> None:
        if not self._key_file.exists():
            raise HomeError(
                f"There is no {self.role}'s home at {self.path}. "
                f"Run `{self._command} init`, or set {self._home_variable} to the home's folder."
            )

    def identity(self) -> Identity:
        self.require()
        return self.read(self.public_file).validated(Identity)

    def read(self, file: Path) -> Document:
        return parse_json(read_bytes(file), str(file))

    def private_key(self, ask: Callable[[], str | None] = lambda: None) -> Ed25519PrivateKey:
        """`ask` is called if the key has a passphrase that the environment does not give."""
        identity, pem, passphrase = self.identity(), read_bytes(self._key_file), None
        if b"ENCRYPTED" in pem and not (passphrase := os.environ.get(self.passphrase_variable) or ask()):
            raise HomeError(f"The key in {self.path} has a passphrase. Set {self.passphrase_variable} to it.")
        try:
            key = serialization.load_pem_private_key(pem, passphrase.encode() if passphrase else None)
        except ValueError:
            cause = "the passphrase is wrong" if passphrase else "the file is damaged"
            raise HomeError(f"{self._key_file} cannot be opened: {cause}.") from None
        if not isinstance(key, Ed25519PrivateKey) or key.public_key() != identity.key:
            raise HomeError(f"{self._key_file} is not the key of {self.public_file}. Restore the home from a backup.")
        return key

    def trusted(self) -> list[Identity]:
        self.require()
        return self._trusted()

    def trust(self, identity: Identity, replace: bool = False) -> None:
        self.require()
        with self.locked():
            self._trust(identity, replace)

    def _trusted(self) -> list[Identity]:
        return [self.read(file).validated(Identity) for file in sorted(self.path.glob("trusted/*.pub"))]

    def _trust(self, identity: Identity, replace: bool) -> None:
        replaced = []
        for known in self._trusted():
            same_key, same_name = known.key_id == identity.key_id, known.name.casefold() == identity.name.casefold()
            if same_key and known.name != identity.name:
                raise TrustError(f"The key {identity.fingerprint} is already known as '{known.name}'.")
            if same_name and not same_key:
                if not replace:
                    raise TrustError(
                        f"'{known.name}' already has the key {known.fingerprint}, not {identity.fingerprint}. "
                        f"If the {identity.role} confirms the new fingerprint by another channel, use --replace."
                    )
                replaced.append(known)
        write_file(self._trusted_file(identity), json_bytes(identity.to_written()), private=True)
        for known in replaced:
            self._trusted_file(known).unlink()

    def _trusted_file(self, identity: Identity) -> Path:
        return self.path / "trusted" / f"{identity.key_id}.pub"
