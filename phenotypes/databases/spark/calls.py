"""Calls Spark so that a call can be interrupted, and words its failures without quoting them."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Semaphore, Thread
from typing import Any, TypeVar

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import Access, time_limit_message

_Result = TypeVar("_Result")
WORKER_FAILED = "FIELDTEST_WORKER_FAILED"
_SECONDS_TO_TIDY = 5
_SECONDS_BETWEEN_INTERRUPTS = 0.2
_NEEDS = "The executors need the driver's version of Python, with NumPy, pandas, PyArrow, pydantic and SQLAlchemy"
_CAUSES = {
    "MemoryError|UNABLE_TO_ACQUIRE_MEMORY": "there is not enough memory",
    "No space left on device": "there is not enough disk to spill to",
    "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|ExecutorLostFailure": "an executor was lost with its rows. Run again",
    "FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER|PATH_NOT_FOUND": (
        "a file cannot be read. Check that the files are whole, and that every executor sees them at the same path"
    ),
    r"No module named '(\w+)": rf"an executor lacks the module \1. {_NEEDS}",
    "PYTHON_VERSION_MISMATCH|Cannot run program": f"an executor has no fitting Python. {_NEEDS}",
    rf"{WORKER_FAILED} (\w+)": r"Fieldtest failed on an executor, with \1. Please report this line",
    "UNAUTHENTICATED|PERMISSION_DENIED": "the server refuses this user. Set FIELDTEST_SECRET_TOKEN to a valid token",
    "RETRIES_EXCEEDED|StatusCode.UNAVAILABLE": "the server does not answer. Check its host and port, and use_ssl",
    "Py4JNetworkError|ConnectionRefusedError|stopped SparkContext|NO_ACTIVE_SESSION": (
        "the Spark driver has stopped. Run again"
    ),
}


class Calls:
    """Makes the calls of one plan, each within the site's time limit."""

    def __init__(self, access: Access, explain: Callable[[str, BaseException], str]) -> None:
        self._access = access
        self._explain = explain
        self._slots = Semaphore(access.threads or os.cpu_count() or 1)
        self._under_way: set[Future[Any]] = set()
        self.are_stopped = False

    def call(self, place: str, work: Callable[[], _Result]) -> _Result:
        if self.are_stopped:
            raise DatabaseError(f"{place}: the run has been stopped.")
        outcome = _in_background(work)
        self._under_way.add(outcome)
        outcome.add_done_callback(self._under_way.discard)
        try:
            error = outcome.exception(self._access.statement_seconds)
        except TimeoutError:
            raise DatabaseError(time_limit_message(place, self._access)) from None
        if error is None:
            return outcome.result()
        if isinstance(error, DatabaseError):
            raise error
        raise DatabaseError(self._explain(place, error))

    def start(self, place: str, work: Callable[[], _Result], after: Iterable[Future[None]]) -> Future[_Result]:
        """Makes a call beside others, once those that it needs have ended. It fails if one of those does."""

        def in_turn() -> _Result:
            for needed in after:
                needed.result()
            with self._slots:
                return self.call(place, work)

        return _in_background(in_turn)

    def stop(self, interrupt: Callable[[], object]) -> None:
        """Interrupts until all calls have ended, since one that is still planning has no job to cancel yet."""
        self.are_stopped = True
        while under_way := self._under_way.copy():
            interrupt()
            wait(under_way, _SECONDS_BETWEEN_INTERRUPTS)


def _in_background(work: Callable[[], _Result]) -> Future[_Result]:
    """Starts the work in another thread, because a thread that waits for pyspark cannot be interrupted."""
    outcome: Future[_Result] = Future()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=settle, daemon=True).start()
    return outcome


def tidily(*steps: Callable[[], object]) -> None:
    """Tidies up until the driver does not answer. Such a driver has lost what it held, or is about to be ended."""
    with suppress(Exception):
        for step in steps:
            _in_background(step).result(_SECONDS_TO_TIDY)


def failure_message(place: str, error: BaseException) -> str:
    """Searches Spark's message for known causes, and repeats none of it but the name of a module or a class."""
    text = failure_text(error)
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, text):
            return f"{place}: {found.expand(cause)}."
    return f"{place}: Spark failed with {failure_kind(error)}."


def failure_text(error: BaseException) -> str:
    """Returns all that Spark says of an error. It may quote a patient's values, so it must only be searched."""
    text = failure_kind(error)
    with suppress(Exception):  # the message comes from the driver, which may be gone
        text += f" {error}"
    return text


def failure_kind(error: BaseException) -> str:
    """Returns Spark's name for an error, or else the name of its class, and never its message."""
    raised: Any = getattr(error, "java_exception", error)
    with suppress(Exception):
        if condition := raised.getCondition():
            return str(condition)
    with suppress(Exception):
        return str(raised.getClass().getSimpleName())
    return type(error).__name__
