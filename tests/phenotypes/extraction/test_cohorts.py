import random

import pytest

from phenotypes.language.cohorts import Definitions
from phenotypes.sql.cohorts import CohortCompiler
from tests.support.clinic import Clinic, plain


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path).person(1)


def test_entries_end_with_their_record_and_are_neither_limited_nor_merged(clinic):
    clinic.record("drug", 1, 1, 0, 10).record("drug", 1, 1, 5, 20).record("drug", 1, 1, 5, 20).record("drug", 1, 9, 50)
    assert clinic.cohort("entry: {drug: a}") == [(1, 0, 10), (1, 5, 20), (1, 5, 20)]


def test_an_entry_lies_in_observation_and_ends_with_it(clinic):
    clinic.record("drug", 1, 1, -1001, 0).record("drug", 1, 1, 1000, 1100).record("drug", 1, 1, 1001)
    assert clinic.cohort("entry: {drug: a}") == [(1, 1000, 1000)]


def test_by_default_a_record_without_a_usable_end_still_enters(clinic):
    clinic.record("visit", 1, 1, 5, 2).record("visit", 1, 1, 9, None)
    assert clinic.cohort("entry: {visit: a}") == [(1, 5, 5), (1, 9, 9)]


def test_a_first_ever_event_inside_the_washout_leaves_the_person_out(clinic):
    clinic.record("drug", 1, 1, -900, -900).record("drug", 1, 1, 0, 0)
    assert clinic.cohort("{entry: {drug: a, first: true}, observed_before: 365}") == []
    assert clinic.cohort("{entry: {drug: a}, observed_before: 365, rules: [keep: first]}") == [(1, 0, 0)]


#  day      -3   -2   -1    0    1    2    3
#  visit                    [=========]
@pytest.mark.parametrize(
    ("window", "days_that_count"),
    [
        ("days: [-2, -1]", [-2, -1]),
        ("days: [0, end]", [0, 1, 2]),
        ("days: [end+1, null]", [3]),
        ("days: [[-2, 3], [null, end-2]]", [-2, -1, 0]),
        ("ends: [0, 0]", [-1]),
        ("overlaps: [0, 0]", [-1, 0]),
    ],
)
def test_both_ends_of_a_window_count(tmp_path, window, days_that_count):
    clinic = Clinic(tmp_path)
    for day in range(-3, 4):
        clinic.person(day).record("visit", day, 1, 0, 2).record("condition", day, 2, day, day + 1)
    found = clinic.cohort(f"{{entry: {{visit: a}}, rules: [{{condition: b, {window}}}]}}")
    assert [person for person, _, _ in found] == days_that_count


def test_a_groups_window_applies_to_the_criteria_that_it_names(tmp_path):
    clinic = Clinic(tmp_path)
    for person, concept, day in [(1, 2, -5), (2, 3, -5), (3, 2, -50), (4, 9, -5)]:
        clinic.person(person).record("drug", person, 1, 0, 0).record("condition", person, concept, day)
    criteria = "unwell: {any: [condition: b, condition: c]}"
    found = clinic.cohort("{entry: {drug: a}, rules: [{none: [unwell], days: [-10, -1]}]}", criteria=criteria)
    assert found == [(3, 0, 0), (4, 0, 0)]


def test_overlapping_observation_periods_are_one_and_a_duplicate_person_counts_once(tmp_path):
    clinic = Clinic(tmp_path).person(1, observed=[(-400, 10), (-10, 500)]).person(1, observed=[])
    clinic.record("drug", 1, 1, 0, 0)
    cohort = "{entry: {drug: a, age: [18, null]}, observed_before: 365, exit: observation_end}"
    assert clinic.cohort(cohort) == [(1, 0, 500)]


def test_merging_joins_intervals_up_to_the_gap(clinic):
    clinic.record("drug", 1, 1, 0, 10).record("drug", 1, 1, 15, 16).record("drug", 1, 1, 22, 22)
    assert clinic.cohort("{entry: {drug: a}, merge: 5}") == [(1, 0, 16), (1, 22, 22)]


def test_a_tie_goes_to_the_lowest_record_id_for_first_and_last_alike(clinic):
    clinic.record("drug", 1, 1, 0, 5, drug_exposure_id=8).record("drug", 1, 1, 0, 9, drug_exposure_id=7)
    for keep in ("first", "last"):
        assert clinic.cohort(f"{{entry: {{drug: a}}, rules: [keep: {keep}]}}") == [(1, 0, 9)]


def test_a_text_filter_is_a_value_and_never_sql(clinic):
    clinic.record("drug", 1, 1, 0, 0, stop_reason="it's ?; -- :x").record("drug", 1, 1, 5, 5, stop_reason="other")
    assert clinic.cohort("""entry: {drug: a, stop_reason: "it's ?; -- :%"}""") == [(1, 0, 0)]
    assert clinic.cohort("""entry: {drug: a, stop_reason: "x' OR '1' = '1"}""") == []


def test_ids_beyond_a_floats_precision_stay_apart(tmp_path):
    one, other = 2**62, 2**62 + 1
    clinic = Clinic(tmp_path).person(one).person(other).person(-one)
    clinic.record("drug", one, 1, 0, 0).record("drug", -one, 1, 0, 0).record("condition", other, 2, 0)
    assert clinic.cohort("{entry: {drug: a}, rules: [none: {condition: b}]}") == [(-one, 0, 0), (one, 0, 0)]


@pytest.mark.parametrize("domain", ["measurement", "procedure"])
def test_criteria_with_several_windows_and_shared_records_are_counted_as_by_hand(tmp_path, domain):
    rng = random.Random(19)
    clinic = Clinic(tmp_path).person(1).person(2)
    records = [(rng.choice([1, 2]), rng.choice([1, 1, 2, 3]), rng.randrange(40)) for _ in range(300)]
    for person, concept, day in records:
        clinic.record(domain, person, concept, day)

    def count(person, concepts, first, last):
        return sum(one == person and concept in concepts and first <= day <= last for one, concept, day in records)

    expected = [
        (person, day, day)
        for person, concept, day in records
        if concept == 1
        and count(person, [1], day - 1, day) >= 4
        and count(person, [2], day - 3, day + 3) <= 7
        and count(person, [2, 3], day + 1, day + 1)
        and not count(person, [3], day, day)
    ]
    rules = f"""[
        {{{domain}: a, days: [-1, 0], at_least: 4}},
        {{{domain}: b, days: [-3, 3], at_most: 7}},
        {{any: [{domain}: b, {domain}: c], days: [1, 1]}},
        {{{domain}: c, days: [0, 0], exactly: 0}}]"""
    assert len(expected) > 10
    assert clinic.cohort(f"{{entry: {{{domain}: a}}, rules: {rules}, exit: start}}") == sorted(expected)


@pytest.mark.parametrize(
    ("concept_set", "rows"), [("{include: [9201]}", [(1, 3, 8)]), ("{include: [9201], exclude: [9201]}", [])]
)
def test_a_region_is_looked_up_even_if_its_set_could_be_one_of_admissions(clinic, concept_set, rows):
    clinic.add("location", location_id=5, region_concept_id=9201)
    lived = {"entity_id": 1, "domain_id": "PERSON", "location_id": 5, "start_date": 3, "end_date": 8}
    clinic.add("location_history", location_history_id=1, **lived)
    assert clinic.cohort("entry: {residence: region}", concept_sets=f"region: {concept_set}") == rows


@pytest.mark.parametrize(
    ("rules", "starts"),
    [
        ("[{end_date: {min: 2020-01-06}}]", [0, 3]),
        ("[{condition: b, days: [end, end]}]", [0]),
        ("[keep: first, {condition: b, days: [end, end]}]", []),
        ("[{condition: b, days: [1, 10]}]", [0, 0, 3]),
    ],
)
def test_entries_of_one_day_stay_apart_although_the_exit_ignores_their_ends(clinic, rules, starts):
    clinic.record("visit", 1, 1, 0, 1).record("visit", 1, 1, 0, 9).record("visit", 1, 1, 3, 7)
    clinic.record("condition", 1, 2, 9)
    found = clinic.cohort(f"{{entry: {{visit: a}}, rules: {rules}, exit: 2}}")
    assert found == [(1, start, start + 2) for start in starts]


def test_a_cohort_reads_no_id_and_no_end_that_cannot_change_it():
    written = "{entry: {drug: any}, rules: [{condition: any, days: [-9, 0]}], exit: 2, merge: 0}"
    compiler = CohortCompiler(Definitions.model_validate({"cohorts": {"it": plain(written)}}))
    compiler.cohort("it")
    assert compiler.plan.reads()["drug_exposure"] == ["drug_exposure_start_date", "person_id"]
