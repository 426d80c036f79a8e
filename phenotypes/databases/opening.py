"""Chooses the back end for a user's DB argument."""

from contextlib import AbstractContextManager
from pathlib import Path

import sqlalchemy as sa

from phenotypes.databases.base import Access, Database
from phenotypes.errors import DatabaseError

_WHAT_TO_GIVE = "Give a postgresql:// URL, a DuckDB or SQLite file, or a folder of Parquet or CSV tables."


def locate(database: str) -> Path | sa.URL:
    """No message repeats a URL, which may hold a password."""
    if "://" not in database:
        return Path(database).expanduser().absolute()
    try:
        url = sa.make_url(database)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(f"The database's URL cannot be read. {_WHAT_TO_GIVE}") from None
    if url.get_backend_name() in ("duckdb", "sqlite"):
        return Path(url.database or "").expanduser().absolute()
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise DatabaseError(f"This release does not connect to {url.get_backend_name()}. {_WHAT_TO_GIVE}")
    return url


def to_store(database: str) -> str:
    """The form in which a home keeps it: an absolute path, or a URL without a password."""
    location = locate(database)
    if isinstance(location, Path):
        return str(location)
    if location.password or any("password" in key for key in location.query):
        raise DatabaseError(
            "A password is never stored. Leave it out of the URL, and set PGPASSWORD or use a .pgpass file."
        )
    return database


def open_database(access: Access | str, scratch: Path | None = None) -> AbstractContextManager[Database]:
    """What does not fit in memory spills to a private folder under `scratch`, which is removed afterwards."""
    access = Access(database=access) if isinstance(access, str) else access
    location = locate(access.database)
    # Each driver is slow to import, and a site needs only one.
    if isinstance(location, sa.URL):
        from phenotypes.databases.postgresql import open_postgresql

        return open_postgresql(location, access)
    if not location.exists():
        # Something like user:password@host, without its scheme, is no path to repeat.
        shown = "that address" if "@" in access.database else location
        raise DatabaseError(f"There is no database at {shown}. {_WHAT_TO_GIVE}")
    from phenotypes.databases.duckdb import open_duckdb

    return open_duckdb(location, access, scratch)
