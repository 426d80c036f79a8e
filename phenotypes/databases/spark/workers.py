"""Runs Python on the executors, over the rows and records of some persons at a time.

Fieldtest's source travels with each task. So the executors need not have it installed, and never run another version.
`addPyFile` would do that too, but nothing can take its files out of a user's session again.
"""

import io
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from phenotypes.databases.base import Columns, columns_of
from phenotypes.databases.distributed import PERSON, ROW, PartWork
from phenotypes.databases.spark.calls import WORKER_FAILED

RESULT = "result"
LINES_IN_A_PART = 2**19  # A person who has more is not divided, and makes a larger part.
_PACKAGES = ("fieldtest_core", "phenotypes")

Task = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


class _PartByPart:
    """Takes rows and records that are stacked and ordered by person. Gives a line for each result of the work."""

    def __init__(self, work: PartWork, row_columns: list[str], record_columns: list[str]) -> None:
        self._work = work
        self._row_columns = row_columns
        self._record_columns = record_columns
        self._lines = LINES_IN_A_PART

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for part in whole_persons(batches, self._lines):
            rows = part.select(self._row_columns).filter(part[ROW].is_valid()).sort_by(ROW)
            records = part.select(self._record_columns).filter(part[ROW].is_null())
            for result in self._work(columns_of(rows), columns_of(records)):
                packed = io.BytesIO()
                np.savez(packed, **result)  # type: ignore[arg-type]
                yield pa.record_batch({RESULT: [packed.getvalue()]})


def whole_persons(batches: Iterable[pa.RecordBatch], lines: int) -> Iterator[pa.Table]:
    """Regroups batches that are ordered by person into parts of about that many lines, and divides no person."""
    waiting: list[pa.RecordBatch] = []
    count = 0
    for batch in filter(len, batches):
        persons = np.asarray(batch[PERSON])
        last_person_at = int(np.searchsorted(persons, persons[-1]))
        if count + last_person_at >= lines and (last_person_at or waiting[-1][PERSON][-1].as_py() != persons[0]):
            yield pa.Table.from_batches([*waiting, batch[:last_person_at]])
            batch = batch[last_person_at:]
            waiting, count = [], 0
        waiting.append(batch)
        count += len(batch)
    if waiting:
        yield pa.Table.from_batches(waiting)


def unpacked(result: bytes) -> Columns:
    with np.load(io.BytesIO(result), allow_pickle=False) as arrays:
        return dict(arrays)


def task_of(work: PartWork, row_columns: list[str], record_columns: list[str]) -> Task:
    """Makes the function for `mapInArrow`. It refers to nothing of ours, so any executor can unpickle it."""
    pickled = pickle.dumps(_PartByPart(work, row_columns, record_columns))
    source = _source()

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        import sys
        import tempfile

        def take_out_modules() -> dict[str, object]:
            return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _PACKAGES}

        # Spark uses this process again, perhaps for a user's own code. So it is left as it was found.
        modules, path, finders = take_out_modules(), sys.path[:], sys.meta_path[:]
        try:
            with tempfile.TemporaryDirectory() as folder:
                zipfile.ZipFile(io.BytesIO(source)).extractall(folder)
                sys.path.insert(0, folder)
                yield from pickle.loads(pickled)(batches)
            return
        except ModuleNotFoundError as error:
            failure = f"No module named '{error.name}'"
        except Exception as error:
            failure = f"{WORKER_FAILED} {type(error).__name__}"
        finally:
            take_out_modules()
            sys.modules.update(modules)  # type: ignore[arg-type]
            sys.path[:], sys.meta_path[:] = path, finders
        # The error's own text may quote a value, and would reach the logs of the executor and the driver.
        raise RuntimeError(failure)

    return task


@cache
def _source() -> bytes:
    root = Path(__file__).parents[3]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for package in _PACKAGES:
            for file in (*(root / package).rglob("*.py"), *(root / package).glob("py.typed")):
                archive.write(file, file.relative_to(root))
    return packed.getvalue()
