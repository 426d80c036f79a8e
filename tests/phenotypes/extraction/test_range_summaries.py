import numpy as np
import pytest

from phenotypes.databases.duckdb import database
from phenotypes.sql.predictors import summaries
from tests.support.clinic import rows_in
from tests.support.wards import DRUG, EVERY_READING, PULSE, TEMPERATURE, WARD, busy_ward, ward_study

OF_RECORDS = ("start_dates", "length", "days_so_far", "days_left")
TAKEN = [
    *(f"drug: drug, overlaps: [-2, 0], take: {take}" for take in OF_RECORDS),
    *(f"visit_detail: ward, days: [-4, -1], take: {take}" for take in ("start_dates", "length", "days_so_far")),
    "visit_detail: any, ends: [-1, 0], take: length",
    "cohort: treated, days: [null, 0], take: days_so_far",
    "drug: any, days: [-1, 0], take: concepts",
    *(f"measurement: {name}, days: [-1, 0], take: last_by_unit" for name in ("pulse", "temperature")),
]
TIMED = ["drug: drug, under_way: true, take: days_so_far", "drug: any, hours: [-5, 0], take: concepts"]


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    rng = np.random.default_rng(5)
    clinic = busy_ward(tmp_path_factory.mktemp("ward"), persons=12)
    for person, start, length in rng.integers([1, -30, -5], [13, 260, 90], (300, 3)).tolist():
        domain, concept = (("drug", DRUG), ("drug", 10 + length % 5), ("visit_detail", WARD))[start % 3]
        clinic.timed(domain, person, concept, start, start + length if length % 9 else None)
        clinic.value(person, (PULSE, TEMPERATURE)[length % 2], start, length / 4, unit=start % 3 or None)
    return clinic.write()


def predictors(site, analysis, written, most_rows_joined):
    study = ward_study(analysis, "\n".join(f"p{number}: {{{text}}}" for number, text in enumerate(written)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "ROWS_IN_A_PART", 40)
        patch.setattr(summaries, "_MOST_ROWS_JOINED", most_rows_joined)
        return dict(rows_in(site, study).predictors)


def assert_alike(found, expected):
    for name, values in expected.items():
        assert np.nanstd(values) > 0
        np.testing.assert_allclose(found[name], values, rtol=1e-15, err_msg=name)  # a sum may be taken in any order


@pytest.mark.parametrize(
    ("analysis", "written", "most_rows_joined"),
    [(EVERY_READING, TAKEN + TIMED, 0), ("{every: day, days: [1, 2]}", TAKEN, 3), ("{days: [1, 2]}", TAKEN, 0)],
)
def test_ranges_summarise_as_a_join_of_rows_and_records_does(ward, analysis, written, most_rows_joined):
    assert_alike(predictors(ward, analysis, written, most_rows_joined), predictors(ward, analysis, written, 1000))


@pytest.mark.parametrize("role", ["analyst", "reader"])
def test_postgresql_gives_the_same_ranges(ward, postgres, role):
    site = postgres.url(postgres.shared_copy(ward), role)
    assert_alike(predictors(site, EVERY_READING, TAKEN, 8), predictors(ward, EVERY_READING, TAKEN, 1000))
