"""The site's home and its settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from phenotypes.databases.base import Access
from phenotypes.databases.opening import to_store
from phenotypes.local_data import LocalData
from study_packages.documents import Document
from study_packages.files import json_bytes
from study_packages.homes import Home
from study_packages.identities import Identity
from study_packages.results import SiteDescription
from study_packages.study import DEFAULT_MIN_CELL, MinCell

_SETTINGS_FILE = "settings.json"


class Settings(Access, LocalData):
    format: Literal[1]
    min_cell: MinCell = DEFAULT_MIN_CELL
    simulated: bool = False
    description: SiteDescription = SiteDescription()


class SiteHome(Home):
    def __init__(self, path: Path | None = None) -> None:
        super().__init__("site", path)
        self.settings_file = self.path / _SETTINGS_FILE

    def set_up(
        self, name: str, database: str, trusted: Sequence[Identity], passphrase: str | None = None, **options: object
    ) -> Identity:
        """`options` are the further fields of `Settings`."""
        written = {"format": 1, "database": to_store(database), **options}
        settings = Document("The site's settings", written).validated(Settings)
        return self.create(name, passphrase, trusted, {_SETTINGS_FILE: json_bytes(settings.model_dump(mode="json"))})

    def settings(self) -> Settings:
        self.require()
        return self.read(self.settings_file).validated(Settings)
