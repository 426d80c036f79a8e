"""Keeps computed rows on the executors, and frees them again without touching anything else that is cached there."""

import uuid
from typing import TYPE_CHECKING, Any

from phenotypes.databases.spark.sessions import is_remote

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class Checkpoints:
    """Frees its rows when it is closed. A Spark Connect server frees them itself, once no frame refers to them."""

    def __init__(self, session: "SparkSession", within: "Checkpoints | None" = None) -> None:
        """Its rows are also freed with those of `within`."""
        self._session: Any = session
        self._context = None if is_remote(session) else session.sparkContext
        self._label: str = f"{within._label if within else 'fieldtest'}-{uuid.uuid4().hex}"

    def keep(self, frame: "DataFrame") -> "DataFrame":
        """Computes a frame. Unlike a cache, it forgets how it was made, so later plans do not grow with it.

        Call it in a thread of our own, since it changes the thread's settings.
        """
        if self._context:
            # Spark names what this thread makes by the label, so even a checkpoint that has failed can be found.
            self._context.setLocalProperty("callSite.short", self._label)
        else:
            # Spark Connect hands a checkpoint to the thread's active session, or else to the user's.
            self._session._active_session.session = self._session
        return frame.localCheckpoint()

    def close(self) -> None:
        if self._context:
            for rows in self._context._jsc.getPersistentRDDs().values():
                if self._label in rows.toString():
                    rows.unpersist(False)
