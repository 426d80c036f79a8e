"""Keeps a site's settings and scratch files in its home."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from fieldtest_core.documents import Document
from fieldtest_core.files import json_bytes
from phenotypes.databases.base import Access
from phenotypes.databases.opening import to_store
from phenotypes.language.local_data import LocalData
from study_packages.result.definition import SiteDescription
from study_packages.study.contents import DEFAULT_MIN_CELL, MinCell
from study_packages.trust.homes import Home
from study_packages.trust.identities import Identity

_SETTINGS_FILE = "settings.json"


class Settings(Access, LocalData):
    format: Literal[1]
    database: str = ""  # A site without one supplies its rows as tables.
    min_cell: MinCell = DEFAULT_MIN_CELL
    simulated: bool = False
    description: SiteDescription = SiteDescription()

    @property
    def database_is_absent(self) -> bool:
        """Says whether the database is a file or folder that does not exist. A URL is not tried."""
        return bool(self.database) and "://" not in self.database and not Path(self.database).exists()


class SiteHome(Home):
    def __init__(self, path: Path | None = None) -> None:
        super().__init__("site", path)
        self.settings_file = self.path / _SETTINGS_FILE

    def set_up(
        self,
        name: str,
        database: str | None,
        trusted: Sequence[Identity],
        passphrase: str | None = None,
        *,
        holds_no: Iterable[str] = (),
        hospital_column: str | None = None,
        **other_settings: object,
    ) -> Identity:
        """Makes the home and its key. The keywords are fields of `Settings`, and None leaves one at its default."""
        given = {
            "format": 1,
            "database": None if database is None else to_store(database),
            "holds_no": [table.lower() for table in holds_no],
            "hospital_column": hospital_column and hospital_column.lower(),
            **other_settings,
        }
        written = {key: value for key, value in given.items() if value is not None}
        settings = Document("The site's settings", written).validated(Settings)
        return self.create(name, passphrase, trusted, {_SETTINGS_FILE: json_bytes(settings.model_dump(mode="json"))})

    def settings(self) -> Settings:
        self.require()
        return self.read(self.settings_file).validated(Settings)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Makes a folder for one run's patient rows, and removes it afterwards. The run holds a lock on it."""
        from filelock import FileLock  # slow to import

        with self.locked():
            self._remove_abandoned_scratch()
            folder = Path(tempfile.mkdtemp(dir=self.folder("scratch")))
            lock = FileLock(_lock_file(folder), mode=0o600)
            lock.acquire()
        try:
            yield folder
        finally:
            with self.locked():
                lock.release()
                _remove_scratch(folder)

    def _remove_abandoned_scratch(self) -> None:
        """Removes the folders of runs that were killed. Those are the folders whose locks are free."""
        from filelock import FileLock, Timeout  # slow to import

        folders = [path for path in self.folder("scratch").iterdir() if path.is_dir()]
        for folder in folders:
            lock = FileLock(_lock_file(folder), timeout=0, mode=0o600)
            try:
                lock.acquire()
            except Timeout:
                continue
            lock.release()
            _remove_scratch(folder)


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _lock_file(folder).unlink(missing_ok=True)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")
