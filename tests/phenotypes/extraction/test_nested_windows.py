import random

import pytest

from study_packages.study.definition import Study
from study_packages.study.queries import extraction_of
from tests.support.clinic import STUDY, Clinic, plain

# Each window comes with the test whether a record of these days from the index lies in it.
NESTED = [
    ({"days": [-3, -1]}, lambda start, end: -3 <= start <= -1),
    ({"days": [-20, -1]}, lambda start, end: -20 <= start <= -1),
    ({"days": [None, -1]}, lambda start, end: start <= -1),
]
OVERLAPPING = [
    ({"overlaps": [-3, -1]}, lambda start, end: start <= -1 and end >= -3),
    ({"overlaps": [-20, -1]}, lambda start, end: start <= -1 and end >= -20),
    NESTED[2],
]
CROSSING = [NESTED[1], OVERLAPPING[0]]
APART = [NESTED[0], ({"days": [-20, -4]}, lambda start, end: -20 <= start <= -4)]


@pytest.mark.parametrize("domain", ["condition", "condition_era"])
@pytest.mark.parametrize(
    ("windows", "are_nested"), [(NESTED, True), (OVERLAPPING, True), (CROSSING, False), (APART, False)]
)
def test_each_window_has_its_own_records_whether_or_not_they_are_nested(tmp_path, domain, windows, are_nested):
    rng = random.Random(len(domain))
    clinic = Clinic(tmp_path).record("condition", 1, 2, 500)
    index_rows = [(person, day) for person in range(1, 40) for day in sorted(rng.sample(range(30), 2))]
    records = []
    for person in range(1, 40):
        clinic.person(person)
        for start in rng.choices(range(-30, 30), k=12):
            records.append((person, rng.randint(11, 14), start, start + rng.choice([0, 2, 25])))
    for record in records:
        clinic.record(domain, *record)
    for person, day in index_rows:
        clinic.record("drug", person, 1, day, day)
    # One set is in every window, and each of the others in only one.
    wanted = [(11, number) for number in range(len(windows))] + [
        (12 + number, number) for number in range(len(windows))
    ]
    written = plain(STUDY)
    written["concept_sets"] |= {f"c{concept}": {"include": [concept]} for concept, _ in wanted}
    written["predictors"] = {
        f"c{concept}_{number}": {domain: f"c{concept}", **windows[number][0]} for concept, number in wanted
    }
    written["models"]["simple"]["terms"] = dict.fromkeys(written["predictors"], 0.1)

    found = clinic.rows(written).predictors

    for concept, number in wanted:
        holds = windows[number][1]
        expected = [
            any(own[:2] == (person, concept) and holds(own[2] - day, own[3] - day) for own in records)
            for person, day in index_rows
        ]
        assert 0 < sum(expected) < len(expected)
        assert found[f"c{concept}_{number}"].tolist() == expected
    queries = extraction_of(Study.model_validate(written)).queries
    assert sum("cell" in query.selected_columns for query in queries) == (1 if are_nested else len(windows))
