"""Predictors over time. Hours count from the start of day 0."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenotypes.checks.self_test import self_test
from phenotypes.databases.opening import open_database
from tests.support.clinic import hour_of, plain, rows_in
from tests.support.wards import (
    ALL_KINDS,
    CELSIUS,
    DRUG,
    EVERY_READING,
    FAHRENHEIT,
    PER_MINUTE,
    PULSE,
    STAY,
    TEMPERATURE,
    WARD,
    busy_ward,
    empty_ward,
    ward_study,
)

AT_ADMISSION = "{hours: [0, 12], after_index: true}"


@pytest.fixture
def clinic(tmp_path):
    return empty_ward(tmp_path).person(1, month_of_birth=1, day_of_birth=4).timed("visit", 1, STAY, 60, 90)


def value_of(clinic, predictor, analysis=AT_ADMISSION):
    [value] = clinic.rows(ward_study(analysis, f"it: {predictor}")).predictors["it"]
    return None if np.isnan(value) else value


@pytest.mark.parametrize(
    ("take", "window", "expected"),
    [
        ("last", "hours: [-10, 0]", 70),
        ("first", "hours: [-10, 0]", 110),
        ("first", "hours: [-9, 0]", 60),
        ("min", "hours: [-10, 0]", 60),
        ("max", "hours: [null, 0]", 130),
        ("mean", "hours: [-10, 0]", 80),
        ("last", "hours: [-4, -1]", None),
        ("last", "days: [0, 0]", 70),
        ("last", "days: [-2, -1]", 130),
        ("last", "days: [0, 1]", 200),
    ],
)
def test_a_value_is_taken_from_its_window(clinic, take, window, expected):
    #  hour   47 | 50   55   60   61
    #  pulse  130  110  60   70   200
    #                      index
    for hour, pulse in ((47, 130), (50, 110), (55, 60), (60, 70), (61, 200)):
        clinic.value(1, PULSE, hour, pulse, PER_MINUTE).value(2, PULSE, hour, 1, PER_MINUTE)
    assert value_of(clinic, f"{{measurement: pulse, take: {take}, {window}, in_unit: 8541}}") == expected


def test_units_convert_and_what_cannot_be_used_is_passed_over_and_counted(clinic):
    readings = {1: (100.4, FAHRENHEIT), 2: (310.15, 77), 3: (37, None), 4: (98.6, CELSIUS), 5: (None, CELSIUS)}
    for person, reading in readings.items():
        clinic.person(person).value(person, TEMPERATURE, 59, *reading)
        clinic.timed("visit", person, STAY, 60, 90) if person > 1 else None
    clinic.value(4, TEMPERATURE, 58, 36.5, CELSIUS)
    predictor = "measurement: temperature, take: last, hours: [-6, 0], in_unit: 586323, plausible: [25, 45]"
    values = clinic.rows(
        ward_study(AT_ADMISSION, f"it: {{{predictor}, convert: {{77: {{plus: -273.15}}}}}}")
    ).predictors
    np.testing.assert_array_equal(values["it"], [38, 37, np.nan, 36.5, np.nan])
    assert {kind: flags.tolist() for kind, flags in values.discarded("it").items()} == {
        "unconvertible": [0, 0, 1, 0, 0],
        "implausible": [0, 0, 0, 1, 0],
    }
    assert clinic.rows(ward_study(AT_ADMISSION, f"it: {{{predictor}, convert: {{none: 1}}}}")).predictors["it"][2] == 37


def test_coded_results_become_numbers(clinic):
    for hour, result in ((55, 11), (56, 12), (57, 13), (58, None)):
        clinic.timed("measurement", 1, PULSE, hour, value_as_concept_id=result)
    assert value_of(clinic, "{measurement: pulse, take: last, hours: [-9, 0], results: {11: 0, 12: 3}}") == 3


def test_midnight_is_a_time_only_for_a_concept_that_had_times_before(tmp_path):
    predictor = "{measurement: 7, take: last, hours: [-24, 0], in_unit: none}"
    clinic = empty_ward(tmp_path).person(1).timed("visit", 1, STAY, 60, 90).value(1, 7, 48, 5)
    study = ward_study(AT_ADMISSION, f"it: {predictor}")
    study["concept_sets"]["7"] = {"include": [7]}
    assert np.isnan(clinic.value(2, 7, 70, 1).rows(study).predictors["it"][0])
    assert clinic.value(2, 7, 3, 1).rows(study).predictors["it"][0] == 5


@pytest.mark.parametrize(
    ("predictor", "expected"),
    [
        ("{drug: drug, take: hours_since, days: [null, 0]}", 13),
        ("{drug: drug, take: days_since, days: [null, 0]}", 1),
        ("{drug: drug, take: count, hours: [-13, 0]}", 1),
        ("{drug: drug, take: count, hours: [-12, 0]}", 0),
        ("{drug: drug, days: [0, 0]}", 0),
        ("{visit_detail: ward, under_way: true, take: count}", 2),
        ("{visit_detail: ward, ends: [0, 0], take: count}", 1),
        ("{person: age_months}", 599),
        ("{person: month}", 1),
    ],
)
def test_events_and_the_person_at_a_time(clinic, predictor, expected):
    clinic.timed("drug", 1, DRUG, 47).timed("drug", 1, DRUG, 61)
    for start, end in ((50, 59), (50, 62), (55, None), (61, 70)):
        clinic.timed("visit_detail", 1, WARD, start, end)
    assert value_of(clinic, predictor) == expected


def test_age_in_months_needs_a_month_of_birth(tmp_path):
    assert value_of(empty_ward(tmp_path).person(1).timed("visit", 1, STAY, 60, 90), "{person: age_months}") is None


def test_bins_stand_for_one_predictor_each(clinic):
    for day in (-40, -30, -3, -2):
        clinic.record("drug", 1, DRUG, day)
    rows = clinic.rows(ward_study("{days: [1, 2]}", "doses: {drug: drug, take: count, bins: [[-99, -33], [-32, -1]]}"))
    assert {name: values.tolist() for name, values in rows.predictors.items()} == {"doses_1": [1], "doses_2": [3]}


def test_rows_without_required_values_are_dropped(clinic):
    predictors = "\n".join(
        f"{name}: {{measurement: {name}, take: last, days: [-1, 0], in_unit: none}}"
        for name in ("pulse", "temperature")
    )
    for person in (2, 3):
        clinic.person(person).timed("visit", person, STAY, 60, 90).value(person, PULSE, 50, 1)
    clinic.value(3, TEMPERATURE, 50, 1)
    for required, persons in (("[pulse, temperature]", [3]), ("{of: [pulse, temperature], at_least: 1}", [2, 3])):
        rows = clinic.rows(ward_study(f"{{days: [1, 2], require: {required}}}", predictors))
        assert rows.person_id.tolist() == persons
        assert rows.entries.steps_passed.tolist() == [2 + (person in persons) for person in (1, 2, 3)]


@pytest.mark.parametrize(("hidden", "expected"), [("false", [2, 80]), ("[drug]", [1, 80]), ("true", [1, 70])])
def test_an_analysis_without_same_day_records(clinic, hidden, expected):
    clinic.timed("drug", 1, DRUG, 40).timed("drug", 1, DRUG, 50).value(1, PULSE, 40, 70).value(1, PULSE, 50, 80)
    predictors = """
    doses: {drug: drug, days: [-9, 0], take: count}
    pulse: {measurement: pulse, days: [-9, 0], take: last, in_unit: none}"""
    rows = clinic.rows(ward_study(f"{{days: [1, 2], without_same_day: {hidden}}}", predictors))
    assert [rows.predictors[name][0] for name in ("doses", "pulse")] == expected


_HOURS = st.integers(0, 8 * 24).map(lambda half: half / 2)
_RECORDS = st.lists(
    st.tuples(st.sampled_from([PULSE, TEMPERATURE, DRUG, WARD]), _HOURS, st.integers(1, 300)), max_size=14
)


def test_no_later_record_changes_a_rows_predictors(tmp_path_factory, whole):
    @settings(max_examples=100 if whole else 4)
    @given(_RECORDS, _RECORDS, st.integers(1, 95), st.sampled_from([EVERY_READING, "{every: day, days: [1, 2]}"]))
    def check(before, later, now, analysis):
        def rows_until_now(records):
            clinic = empty_ward(tmp_path_factory.mktemp("ward")).person(1).timed("visit", 1, STAY, 1, 99)
            for concept, hour, number in [(PULSE, now - 0.25, 80), *records]:
                if concept in (DRUG, WARD):
                    clinic.timed("drug" if concept == DRUG else "visit_detail", 1, concept, hour, hour + number / 7)
                else:
                    clinic.value(1, concept, hour, number, PER_MINUTE if concept == PULSE else FAHRENHEIT)
            rows = clinic.rows(ward_study(analysis, ALL_KINDS))
            rows = rows.part(np.array(hour_of(rows.index_time)) <= now)
            return dict(rows.predictors) | {"time": rows.index_time}

        kept = [record for record in before if record[1] <= now]
        changed = [(concept, now + 0.5 + hour, number) for concept, hour, number in later]
        np.testing.assert_equal(rows_until_now(kept + changed), rows_until_now(before))

    check()


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    return busy_ward(tmp_path_factory.mktemp("ward")).write()


@pytest.mark.parametrize("role", ["analyst", "reader"])
def test_postgresql_passes_the_self_test(postgres, ward, role):
    with open_database(postgres.url(postgres.shared_copy(ward), role)) as database:
        self_test(database, with_times=True)


@pytest.mark.parametrize("analysis", [EVERY_READING, "{every: day, hours: [0, 48], stop_at_outcome: true}"])
def test_postgresql_gives_the_rows_of_duckdb(postgres, ward, analysis):
    study = ward_study(analysis, ALL_KINDS)
    expected = rows_in(ward, study)
    assert expected.outcome.sum() > 5
    assert all(np.nanstd(values) > 0 for name, values in expected.predictors.items() if name != "month")
    for role in ("analyst", "reader"):
        found = rows_in(postgres.url(postgres.shared_copy(ward), role), study)
        np.testing.assert_equal(*([dict(rows.predictors), rows.index_time, rows.outcome] for rows in (found, expected)))


MIMIC = """
name: mimic
version: 1
concept_sets:
  stay: {include: [9201, 262, 8870, 8883, 581385], descendants: false}
  icu: {include: [32037, 4305366, 40481392, 4149943, 763903], descendants: false}
  ventilation: {include: [4097246], descendants: false}
  pulse: {include: [3027018], descendants: false}
  temperature: {include: [3020891], descendants: false}
cohorts:
  stay: {entry: {visit: stay}}
  survived: {entry: {visit: stay}, rules: [{none: {death: any, any_period: true}, days: [0, end]}]}
  icu: {entry: {visit_detail: icu}, rules: [{keep: first, per: visit}]}
  ventilation: {entry: {procedure: ventilation}}
models: {flat: {intercept: 0}}
"""


@pytest.mark.parametrize(
    ("analysis", "expected"),
    [
        ("{target: survived, outcome: stay, index: end, days: [0, 30], after_index: true}", (255, 95, 53)),
        ("{target: icu, outcome: ventilation, hours: [0, 48]}", (128, 100, 47)),
    ],
)
def test_mimics_questions_in_hours(shared, analysis, expected):
    rows = rows_in(
        shared / "data/mimic_iv_demo", plain(MIMIC) | {"analyses": {"it": plain(analysis) | {"models": "flat"}}}
    )
    assert (len(rows.outcome), len(set(rows.person_id)), rows.outcome.sum()) == expected


def test_values_over_time_match_pandas_on_mimic(shared):
    folder, takes = shared / "data/mimic_iv_demo", ("last", "first", "min", "max", "mean")
    reading = {"measurement": "temperature", "hours": [-12, 0], "in_unit": CELSIUS, "plausible": [30, 43]}
    analysis = plain("{target: icu, outcome: ventilation, every: {measurement: pulse}, hours: [1, 12], models: flat}")
    study = plain(MIMIC) | {
        "predictors": {take: reading | {"take": take} for take in takes},
        "analyses": {"it": analysis},
    }
    rows = rows_in(folder, study)
    assert len(rows.outcome) > 9_000

    table = pd.read_csv(folder / "measurement.csv.gz", parse_dates=["measurement_datetime"])
    table = table[table.measurement_concept_id == 3020891].sort_values(["measurement_datetime", "measurement_id"])
    celsius = table.value_as_number.where(table.unit_concept_id == CELSIUS)
    table["value"] = celsius.mask(table.unit_concept_id == FAHRENHEIT, (table.value_as_number - 32) / 1.8)
    index = pd.DataFrame({"person_id": rows.person_id, "time": pd.to_datetime(rows.index_time, unit="s")})
    pairs = table[table.value.between(30, 43)].merge(index.reset_index(), on="person_id")
    pairs = pairs[(pairs.time - pairs.measurement_datetime).between(pd.Timedelta(0), pd.Timedelta(hours=12))]
    expected = pairs.groupby("index").value.agg(takes).reindex(index.index)
    for take in takes:
        np.testing.assert_allclose(rows.predictors[take], expected[take], rtol=0, atol=1e-8)
    assert 0 < expected["last"].isna().sum() < len(expected) / 4
