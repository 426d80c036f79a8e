"""Turns the predictors that the database has computed into columns: those of the person, and those of events."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from fieldtest_core.arrays import FloatArray, IntArray, starts_run
from phenotypes.databases.base import Columns, Workspace
from phenotypes.extraction.rows import DenseColumn, SparseColumn
from phenotypes.extraction.spill import Kept, Spill
from phenotypes.language.predictors import EventPredictor, PersonPredictor
from phenotypes.language.windows import DAY
from phenotypes.sql.predictors.events import BIRTH_DIGITS, ROWS_PER_TAG


def person_column(values: IntArray, predictor: PersonPredictor, times: IntArray) -> DenseColumn:
    if predictor.person == "exact_age":
        return DenseColumn(_exact_ages(values, times))
    return DenseColumn(np.where(values < 0, np.nan, values) if predictor.person == "age_months" else values)


def _exact_ages(births: IntArray, times: IntArray) -> FloatArray:
    """Gives the whole years at each time, plus the share of the current year of life that has passed.

    The calendar arithmetic is done here, since every database spells it differently.
    `births` holds the difference of calendar years, the month and the day of birth, as `person_query` packs them.
    """
    years, month_and_day = np.divmod(births.astype(np.int64), BIRTH_DIGITS**2)
    month, day = np.divmod(month_and_day, BIRTH_DIGITS)
    today = times // DAY
    this_year = today.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64)

    def birthday_in(year: IntArray) -> IntArray:
        first_of_month = (12 * year + month - 1).astype("datetime64[M]").astype("datetime64[D]")
        return np.asarray(first_of_month.astype(np.int64) + day - 1)

    is_to_come = birthday_in(this_year) > today
    latest = birthday_in(this_year - is_to_come)
    following = birthday_in(this_year - is_to_come + 1)
    return np.asarray(np.maximum(years - is_to_come + (today - latest) / (following - latest), 0))


def cell_columns(
    batches: Iterable[Columns],
    tags: Mapping[str, int | range],
    predictors: Mapping[str, EventPredictor],
    workspace: Workspace,
) -> Iterator[tuple[str, SparseColumn]]:
    """Sorts cells, which come in any order and in at least one batch. Memory holds one batch, or one predictor.

    A predictor of presence may have a range of tags.
    """
    unordered = Spill(workspace)
    bounds = [(tag.start, tag.stop) if isinstance(tag, range) else (tag, tag + 1) for tag in tags.values()]
    borders = np.array(bounds, np.int64) * ROWS_PER_TAG
    kept = [_Batch(batch, borders, unordered) for batch in batches]
    for number, name in enumerate(tags):
        rows = np.concatenate([batch.rows[batch.stretches[number]] for batch in kept])
        events = [batch.events[batch.stretches[number]] for batch in kept if batch.events is not None]
        if not events or predictors[name].take == "presence":
            rows.sort()
            yield name, SparseColumn(rows.compress(starts_run(rows)), 1)  # a cell without a number may come twice
        else:
            order = np.argsort(rows) if len(kept) > 1 else slice(None)
            usual = np.nan if predictors[name].can_be_missing else 0
            yield name, SparseColumn(rows[order], np.concatenate(events)[order], usual)


class _Batch:
    """Holds some cells in order, and where those of each predictor lie."""

    def __init__(self, found: Columns, borders: IntArray, spill: Spill) -> None:
        """`borders` has, for each predictor, its first cell and the first beyond it."""
        self.events: Kept | None = None
        if "events" in found:
            order = np.argsort(found["cell"])
            cells = found["cell"][order]
            self.events = spill.keep(found["events"][order])
        else:
            cells = np.sort(found["cell"])
        self.rows = spill.keep(cells.astype(np.uint32))  # the low 32 bits of a cell hold its row
        self.stretches = [slice(start, end) for start, end in np.searchsorted(cells, borders).tolist()]
