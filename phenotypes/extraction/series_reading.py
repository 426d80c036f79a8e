"""Turns records, as they come from the database in batches and in any order, into series in the study's units."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IntArray, starts_run
from phenotypes.databases.base import Columns, Workspace
from phenotypes.extraction.person_parts import PersonParts
from phenotypes.extraction.series import Discard, Moments, Series, SeriesPart, ValueColumn, sort_key
from phenotypes.extraction.spill import Spill
from phenotypes.language.predictors import ValuePredictor
from phenotypes.sql.signs import MARGIN

_LARGEST_VALUE = 1e12  # beyond it a value is implausible whatever it measures, and products of it could overflow


class SeriesReader:
    """Reads the answers to `value_queries`. Memory holds only one batch, or the records of one part of the persons."""

    def __init__(self, moments: Moments, workspace: Workspace) -> None:
        self._moments = moments
        self._workspace = workspace
        self._spill = Spill(workspace)

    def columns(
        self, batches: Iterable[Columns], predictors: Mapping[str, tuple[int, ValuePredictor]]
    ) -> dict[str, ValueColumn]:
        """Gives each predictor the records with its tag. Predictors that read them alike share one series."""
        readings = {
            name: (tag, repr((item.conversions(), item.plausible, item.results)))
            for name, (tag, item) in predictors.items()
        }
        unordered = Spill(self._workspace)
        readers = {readings[name]: _Reader(self._moments, item, unordered) for name, (_, item) in predictors.items()}
        for batch in batches:
            tags = batch.pop("tag")
            order = np.argsort(tags.astype(np.min_scalar_type(tags.max(initial=0))), kind="stable")
            tags = tags[order].astype(np.int64, copy=False)
            for (tag, _), reader in readers.items():
                with_tag = order[slice(*np.searchsorted(tags, [tag, tag + 1]))]
                reader.add({name: values[with_tag] for name, values in batch.items()})
        series = {key: readers.pop(key).series(self._spill) for key in list(readers)}
        return {name: ValueColumn(series[readings[name]], item) for name, (_, item) in predictors.items()}


class _Reader:
    def __init__(self, moments: Moments, predictor: ValuePredictor, unordered: Spill) -> None:
        self._moments = moments
        self._predictor = predictor
        self._usable = PersonParts(unordered)
        self._discarded: dict[Discard, PersonParts] = defaultdict(partial(PersonParts, unordered))

    def add(self, found: Columns) -> None:
        keys = sort_key(self._moments.person[found["first_row"]], found["start_time"])
        values, discarded = _read(found, self._predictor)
        is_discarded = np.zeros(len(keys), dtype=bool)
        for kind, flags in discarded.items():
            self._discarded[kind].add(keys[flags])
            is_discarded |= flags
        usable = ~is_discarded if is_discarded.any() else slice(None)
        self._usable.add(keys[usable], found["record_id"][usable].astype(np.int64, copy=False), values[usable])

    def series(self, spill: Spill) -> Series:
        def part(person: int, keys: IntArray, values: FloatArray) -> SeriesPart:
            first_row = int(np.searchsorted(self._moments.person, np.int32(person)))
            return SeriesPart(first_row, spill.keep(keys), spill.keep(np.append(values, np.nan)))

        usable = [part(person, *_in_order(*columns)) for person, columns in self._usable.parts()]
        discarded: dict[Discard, Sequence[SeriesPart]] = {
            kind: [part(person, np.sort(keys), np.zeros(0)) for person, [keys] in records.parts()]
            for kind, records in self._discarded.items()
        }
        return Series(self._moments, usable, discarded)


def _in_order(keys: IntArray, ids: IntArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Sorts records, and drops their repeated loads. Of two at one time, that with the higher id is the later."""
    order = np.argsort(keys, kind="stable")  # which only merges, since each batch is already in order
    keys = keys[order]
    same = keys[1:] == keys[:-1]
    if len(tied := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        records = order[tied]
        order[tied] = records[np.lexsort((values[records], ids[records], keys[tied]))]
    values = values[order]
    if len(repeated := _repeated(tied, keys, ids[order[tied]], values)):
        return np.delete(keys, repeated), np.delete(values, repeated)
    return keys, values


def _repeated(tied: IntArray, keys: IntArray, tied_ids: IntArray, values: FloatArray) -> IntArray:
    """Finds the further loads of a record, among the sorted records that share their time with another."""
    is_copy = (np.diff(keys[tied]) == 0) & (np.diff(tied_ids) == 0) & (np.diff(values[tied]) == 0)
    return np.asarray(tied[1:][is_copy & (tied_ids[1:] != 0)])  # a record without an id comes with 0


def _read(found: Columns, predictor: ValuePredictor) -> tuple[FloatArray, dict[Discard, BoolArray]]:
    """Converts records to the predictor's values, and marks those that cannot be used, for each reason."""
    if not predictor.reads_values:
        return found["start_time"].astype(np.float64), {}
    values = np.full(len(found["start_time"]), np.nan)
    if predictor.results:
        for concept, number in predictor.results.items():
            values[found["result"] == concept] = number
        return values, {"unconvertible": np.isnan(values)}
    raw = np.clip(found["value"], -1e100, 1e100)
    conversions = predictor.conversions()
    units = np.unique_values(found["unit"].compress(starts_run(found["unit"])))  # most records are in one unit
    for unit in conversions.keys() & units.tolist():
        conversion = conversions[unit]
        in_unit = found["unit"] == unit
        if (conversion.times, conversion.plus) == (1, 0):
            values[in_unit] = raw[in_unit]
        else:
            # 100.4 degrees Fahrenheit must be 38 exactly, or it would fall in another band of a score.
            values[in_unit] = (raw[in_unit] * conversion.times + conversion.plus).round(9)
    low, high = np.clip(predictor.plausible or (-np.inf, np.inf), -_LARGEST_VALUE, _LARGEST_VALUE)
    is_implausible = (values < low) | (values > high)
    if "sign" in found and len(limits := np.flatnonzero(found["sign"])):
        # "<50" must fall in a score's band below 50. Its plausibility is that of its limit.
        values[limits] += found["sign"][limits] * MARGIN * np.where(values[limits] == 0, 1, np.abs(values[limits]))
    return values, {"unconvertible": np.isnan(values), "implausible": is_implausible}
