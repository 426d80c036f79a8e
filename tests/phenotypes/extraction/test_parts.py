"""A run in many parts, whose records all go through files, must equal a run in one part in memory."""

import contextlib
import tempfile
import tracemalloc
from unittest import mock

import numpy as np
import pytest

from fieldtest_core.errors import DatabaseError
from fieldtest_core.yaml_files import yaml_text
from phenotypes.databases.base import Workspace
from phenotypes.extraction.computed_columns import cell_columns
from phenotypes.extraction.series import Moments, Selection
from phenotypes.extraction.series_reading import SeriesReader
from phenotypes.extraction.spill import Spill, SpilledArray
from phenotypes.language.predictors import RecordPredictor, ValuePredictor
from phenotypes.language.windows import HOUR
from tests.support.clinic import plain, rows_in
from tests.support.parties import contents
from tests.support.wards import ALL_KINDS, EVERY_READING, PER_MINUTE, PULSE, busy_ward, ward_study

TINY_PARTS = {
    "phenotypes.extraction.person_parts.RECORDS_IN_A_PART": 40,
    "phenotypes.extraction.spill._SHARE_OF_MEMORY": 0,
    "phenotypes.extraction.series._ROWS_AT_ONCE": 7,
    "phenotypes.extraction.series._KEYS_BETWEEN_LANDMARKS": 3,
    "site_runner.pipeline.scoring._MOST_ROWS_AT_ONCE": 300,
    "phenotypes.extraction.series._MOST_ROWS_WITH_KEPT_WINDOWS": 0,
    "phenotypes.extraction.extracts.ROWS_IN_A_PART": 90,
    "phenotypes.databases.duckdb.database.ROWS_IN_A_PART": 90,
    "phenotypes.databases.postgresql.binary_copy._BYTES_AT_ONCE": 9000,
}


@contextlib.contextmanager
def in_tiny_parts():
    with contextlib.ExitStack() as stack:
        for name, value in TINY_PARTS.items():
            stack.enter_context(mock.patch(name, value))
        yield


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    clinic = busy_ward(tmp_path_factory.mktemp("ward"), persons=100)
    for hour in range(300):  # This person fills several parts, and has two values at each time.
        clinic.value(7, PULSE, hour // 2, 60 + hour / 7, PER_MINUTE)
    clinic.tables["measurement"] += clinic.tables["measurement"][::9]  # These were loaded twice.
    np.random.default_rng(1).shuffle(clinic.tables["measurement"])
    return clinic.write()


def arrays_of(rows):
    backwards = rows.part(np.arange(len(rows.outcome))[::-3])
    return [
        {name: value for name, value in vars(rows).items() if isinstance(value, np.ndarray)},
        [vars(item) for item in (rows.entries, rows.endings, *rows.other_endings.values())],
        [dict(own.predictors) for own in (rows, backwards)],
        [own.predictors.discarded(name) for own in (rows, backwards) for name in own.predictors],
    ]


def test_the_rows_are_the_same_to_the_last_digit(ward, postgres):
    study = ward_study(EVERY_READING.replace("true}", "true, require: [mean], stop_at_outcome: true}"), ALL_KINDS)
    expected = rows_in(ward, study)
    assert len(expected.predictors.columns["mean"].series.usable) == 1
    assert expected.predictors.discarded("mean")["unconvertible"].any()
    in_one_part = arrays_of(expected)
    for database in (ward, *(postgres.url(postgres.shared_copy(ward), role) for role in ("analyst", "reader"))):
        with in_tiny_parts():
            found = rows_in(database, study)
            parts = found.predictors.columns["mean"].series.usable
            assert len(parts) > 20
            assert all(isinstance(part.values, SpilledArray) for part in parts)
            assert isinstance(found.predictors.columns["ended"].rows, SpilledArray)
            np.testing.assert_equal(arrays_of(found), in_one_part)


def test_the_result_is_the_same_and_no_record_stays_in_the_home(ward, coordinator):
    model = "{flat: {intercept: -4, terms: {last: 0.02, doses: 0.3}, impute: {last: 80}}}"
    study = ward_study(EVERY_READING, ALL_KINDS, models=model)
    package = coordinator.build(yaml_text(study))
    site = coordinator.site("North", ward, enrol=False)
    expected = contents(site.result_of(package))
    with in_tiny_parts():
        assert contents(site.result_of(package)) == expected | {"sequence": 2}
    first, second = (file.read_bytes() for file in site.home.glob("runs/*/exact.json"))
    assert first == second
    assert list((site.home / "scratch").iterdir()) == []


@pytest.mark.parametrize("take", ["first", "last"])
@pytest.mark.parametrize("records", [1, 15, 600])
def test_a_window_has_its_nearest_record_whether_rows_or_records_are_more(take, records):
    rng = np.random.default_rng(records)
    moments = Moments(np.repeat(np.arange(4), 50), np.tile(np.arange(50) * HOUR, 4))
    row, time = 50 * rng.integers(4, size=records), rng.integers(-4, 54, records) * HOUR + rng.integers(-1, 2, records)
    ids, none = np.arange(1, records + 1), np.zeros(records, np.int64)
    found = {"tag": none, "first_row": row, "start_time": time, "record_id": ids, "value": ids * 1.0, "unit": none}
    predictor = ValuePredictor.model_validate(plain(f"{{measurement: a, take: {take}, hours: [-3, 0], in_unit: none}}"))
    column = SeriesReader(moments, Workspace()).columns([found], {"it": (0, predictor)})["it"]
    expected = np.full(200, np.nan)
    for at, now in enumerate(moments.time):
        inside = (row == at // 50 * 50) & (time >= now - 3 * HOUR) & (time <= now)
        if held := sorted(zip(time[inside], ids[inside], strict=True)):
            expected[at] = held[0 if take == "first" else -1][1]
    for rows in (np.arange(200), np.sort(rng.integers(200, size=150)), rng.permutation(200)):
        np.testing.assert_array_equal(column.at(Selection(rows)), expected[rows])


def test_cells_may_come_in_any_order_and_more_than_once():
    batches = [{"cell": np.array(own)} for own in ([2**32 + 3, 4, 1, 4], [2**32, 1])]
    presence = RecordPredictor.model_validate(plain("{drug: a, days: [0, 0]}"))
    columns = dict(cell_columns(batches, {"a": 0, "b": 1}, {"a": presence, "b": presence}, Workspace()))
    assert {name: own.rows.tolist() for name, own in columns.items()} == {"a": [1, 4], "b": [0, 3]}


def test_memory_holds_one_part_of_the_records():
    persons, batches, batch = 200, 40, 50_000  # Their keys, ids and values take 48 MB.
    rng = np.random.default_rng(2)
    predictor = ValuePredictor.model_validate(plain("{measurement: a, take: max, days: [null, 0], in_unit: none}"))
    highest = np.zeros(persons)

    def fetched():
        for _ in range(batches):
            row, value, none = rng.integers(0, persons, batch), rng.random(batch), np.zeros(batch, np.int64)
            np.maximum.at(highest, row, value)
            time = rng.integers(0, 10**9, batch)
            yield {"tag": none, "first_row": row, "start_time": time, "record_id": none, "value": value, "unit": none}

    reader = SeriesReader(Moments(np.arange(persons), np.full(persons, 10**9)), Workspace(memory_gb=0.05))
    with mock.patch("phenotypes.extraction.person_parts.RECORDS_IN_A_PART", batch):
        tracemalloc.start()
        found = reader.columns(fetched(), {"it": (0, predictor)})["it"].at(Selection(np.arange(persons)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_array_equal(found, highest)
    assert peak < 15e6


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", mock.Mock(side_effect=OSError(28, "No space left on device")))
    with pytest.raises(DatabaseError, match=f"cannot be written to {tmp_path}. Free some space"):
        Spill(Workspace(tmp_path, 0)).keep(np.arange(9))
