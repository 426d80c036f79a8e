"""Chooses the back end for a user's DB argument."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import USUAL_MEMORY_GB, Access, Database, Workspace
from phenotypes.databases.secret_options import PASSWORD_VARIABLE, SECRET_PREFIX, is_secret

_WHAT_TO_GIVE = (
    "Give a URL such as postgresql://USER@HOST/DATABASE, a DuckDB or SQLite file, or a folder of Parquet or CSV tables."
)


def locate(database: str) -> Path | sa.URL:
    """Reads the argument as a path or a URL. No message repeats a URL, because it may hold a password."""
    if "://" not in database:
        return Path(database).expanduser().absolute()
    try:
        url = sa.make_url(database)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(f"The database's URL cannot be read. {_WHAT_TO_GIVE}") from None
    if url.get_backend_name() in ("duckdb", "sqlite"):
        return Path(url.database or "").expanduser().absolute()
    return url


def to_store(database: str) -> str:
    """Returns the argument as a home stores it: an absolute path, or a URL without a password."""
    location = locate(database)
    if isinstance(location, Path):
        return str(location)
    options = [(option, value) for option, values in location.normalized_query.items() for value in values]
    if location.get_backend_name() == "sc":
        options += re.findall(r";([^;=]*)=([^;?]*)", database)  # Spark Connect's own, which it sends as headers
    if location.password or any(is_secret(*option) for option in options):
        raise DatabaseError(
            "A password is never stored. Leave it out of the URL, and set PGPASSWORD for PostgreSQL, or else "
            f"{PASSWORD_VARIABLE}. Any other secret option is taken from {SECRET_PREFIX} and its name."
        )
    return database


def open_database(access: Access | str, scratch: Path | None = None) -> AbstractContextManager[Database]:
    """Opens a CDM. Data that do not fit in memory spill to a private folder under `scratch`, until it is closed."""
    access = Access(database=access) if isinstance(access, str) else access
    workspace = Workspace(scratch, access.memory_gb or USUAL_MEMORY_GB)
    return _with_workspace(_back_end(access, scratch), workspace)


@contextmanager
def _with_workspace(opening: AbstractContextManager[Database], workspace: Workspace) -> Iterator[Database]:
    with opening as database:
        database.workspace = workspace
        yield database


def _back_end(access: Access, scratch: Path | None) -> AbstractContextManager[Database]:
    location = locate(access.database)
    # Each driver is slow to import, and a site needs only one.
    if isinstance(location, sa.URL):
        if location.get_backend_name() in ("postgresql", "postgres"):
            from phenotypes.databases.postgresql.database import open_postgresql

            return open_postgresql(location, access)
        if location.get_backend_name() in ("spark", "sc"):
            from phenotypes.databases.spark.database import open_spark

            return open_spark(location, access, scratch)
        from phenotypes.databases.warehouses.database import open_warehouse

        return open_warehouse(location, access)
    if not location.exists():
        # A URL without its scheme, such as user:password@host, looks like a path and must not be repeated.
        shown = "that address" if "@" in access.database else location
        raise DatabaseError(f"There is no database at {shown}. {_WHAT_TO_GIVE}")
    from phenotypes.databases.duckdb.database import open_duckdb

    return open_duckdb(location, access, scratch)
