"""The site's database, once it has passed the self-test."""

from collections.abc import Iterator
from contextlib import contextmanager

from phenotypes.databases.base import Database
from phenotypes.databases.opening import open_database
from phenotypes.errors import DatabaseError, LackingDataError
from phenotypes.extraction import Progress
from phenotypes.local_data import DISPENSABLE_TABLES
from phenotypes.self_test import self_test
from site_runner.home import Settings, SiteHome
from study_packages.study import Study


@contextmanager
def tested_database(home: SiteHome, settings: Settings, study: Study, progress: Progress) -> Iterator[Database]:
    with home.scratch() as scratch, open_database(settings, scratch) as database:
        progress(0, 1, "Running the self-test")
        self_test(database, study.uses_times())
        try:
            yield database
        except LackingDataError as error:
            if not (tables := [table for table in error.tables if table in DISPENSABLE_TABLES]):
                raise
            listed = ", ".join(f'"{table}"' for table in tables)
            raise DatabaseError(
                f'{error}\nIf this site has no such data at all, declare it with "holds_no": [{listed}] in '
                f"{home.settings_file}. The report will then say so."
            ) from None
