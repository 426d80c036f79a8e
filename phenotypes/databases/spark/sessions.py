"""Opens a session of our own: beside a notebook's, on a Spark Connect server, or on a driver that we start."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError, InputError
from phenotypes.databases.base import Access
from phenotypes.databases.secret_options import SECRET_PREFIX
from phenotypes.databases.spark.calls import failure_message, tidily
from phenotypes.databases.spark.driver import started_driver
from phenotypes.databases.spark.settings import session_settings, settings_for

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SCHEMES = ("spark", "sc")
_CONNECT_PORT = 15002
_USERS_SESSION: ContextVar["SparkSession | None"] = ContextVar("users_session", default=None)


@contextmanager
def using_session(session: "SparkSession | None", database: str) -> Iterator[None]:
    """Lets the runs inside it use the driver of a user's session. `database` says which tables they read."""
    if session is not None:
        if not hasattr(session, "createDataFrame"):
            raise InputError(f"spark must be a SparkSession, and not a {type(session).__name__}.")
        if database.partition("://")[0] not in SCHEMES:
            raise InputError(
                "A SparkSession was given, but the database is not a Spark URL. "
                "Name spark:///FOLDER for Parquet, or spark:// for the session's catalogue."
            )
    token = _USERS_SESSION.set(session)
    try:
        yield
    finally:
        _USERS_SESSION.reset(token)


@contextmanager
def own_session(url: sa.URL, access: Access, small: bool, scratch: Path | None) -> Iterator["SparkSession"]:
    if (theirs := _USERS_SESSION.get()) is not None:
        opening = _beside(theirs, session_settings(url, small))
    elif url.get_backend_name() == "sc":
        opening = _connected(url, session_settings(url, small))
    else:
        opening = started_driver(settings_for(url, access, small), small, scratch)
    with _silenced(), opening as session:
        yield session


@contextmanager
def _silenced() -> Iterator[None]:
    """Turns logging off, because pyspark and py4j log the text of errors, which may quote a patient's values."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pyspark")  # about pandas, which we do not use with it
            yield
    finally:
        logging.disable(level)


@contextmanager
def _beside(theirs: "SparkSession", settings: Mapping[str, str]) -> Iterator["SparkSession"]:
    """Opens a second session, which has its own settings and temporary views."""
    with _explained("Opening a session beside yours"):
        # A clone would inherit their views, and replacing one of those would take its rows out of their cache.
        session = theirs.newSession()
    try:
        with _explained("Opening a session beside yours"):
            at_first = session.conf.getAll
            # What they have set since may name a catalogue, or give the right to read it.
            changed = {name: value for name, value in theirs.conf.getAll.items() if at_first.get(name) != value}
            _configure(session, changed | dict(settings))
            session.catalog.setCurrentCatalog(theirs.catalog.currentCatalog())
        yield session
    finally:
        if is_remote(session):
            _release(session)


@contextmanager
def _connected(url: sa.URL, settings: Mapping[str, str]) -> Iterator["SparkSession"]:
    address = _connect_address(url)
    try:
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession as RemoteSession
    except ImportError:
        raise DatabaseError(
            'Spark Connect needs pyspark and gRPC. In Fieldtest\'s folder, run: pip install ".[spark]"'
        ) from None
    place = f"Connecting to Spark at {url.host}"
    with _explained(place):
        session: Any = RemoteSession(address)
    patient_policies = session.client.get_retry_policies()
    try:
        # By default a server that is not there is tried for ten minutes.
        session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
        with _explained(place):
            _configure(session, settings)
        session.client.set_retry_policies(patient_policies)
        yield session
    finally:
        _release(session)


def _connect_address(url: sa.URL) -> str:
    """Leaves the folder out of the URL, and adds the token."""
    options = (url.database or "").split(";")[1:]
    if any(option.startswith("session_id=") for option in options):
        raise DatabaseError("Fieldtest opens a session of its own. Leave session_id out of the URL.")
    if token := os.environ.get(f"{SECRET_PREFIX}TOKEN"):
        options.append(f"token={quote(token, safe='')}")
    server = sa.URL.create("sc", host=url.host, port=url.port or _CONNECT_PORT)
    return ";".join([f"{server}/", *options])


def _configure(session: "SparkSession", settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        session.conf.set(name, value)


def _release(session: Any) -> None:
    """Ends a session of Spark Connect. Its own `stop` would also stop a server that the notebook has started."""
    tidily(session.client.release_session)
    with suppress(Exception):
        session.client.close()


def is_remote(session: "SparkSession") -> bool:
    return type(session).__module__.endswith(".connect.session")


@contextmanager
def _explained(place: str) -> Iterator[None]:
    """Repeats none of Spark's message, which may quote a token or a setting."""
    try:
        yield
    except Exception as error:
        raise DatabaseError(failure_message(place, error)) from None
