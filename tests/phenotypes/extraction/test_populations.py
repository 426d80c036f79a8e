import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coordinator.authoring.plp.saved_models import read_population
from phenotypes.atlas.nodes import Node
from phenotypes.databases.opening import open_database
from phenotypes.extraction.extracts import Extraction
from phenotypes.language.populations import Population
from study_packages.source.folders import read_study
from tests.support.clinic import STUDY, Clinic, day_of, plain


def from_plp(settings):
    cohorts = {"target": "flu_covid_or_symptoms", "outcome": "pneumonia_admission"}
    return Population.model_validate(cohorts | read_population(Node(settings | {"binary": True})))


def test_every_population_setting_gives_the_rows_and_attrition_of_plp(shared):
    folders = sorted((shared / "reference/hades/expected/population_settings").iterdir())
    assert len(folders) == 16
    chosen = {folder: json.loads((folder / "settings.json").read_text()) for folder in folders}
    populations = {folder: from_plp(settings) for folder, settings in chosen.items()}
    with open_database(str(shared / "reference/hades/site")) as database:
        extract = Extraction(read_study("c19").study, list(populations.values()), {}).run(database)
    for folder, population in populations.items():
        rows = extract.rows[population]
        expected = pd.read_csv(folder / "population.csv").sort_values(["person_id", "index_date"])
        assert rows.person_id.tolist() == expected.person_id.tolist(), folder.name
        assert rows.index_date.astype(str).tolist() == expected.index_date.tolist(), folder.name
        assert rows.outcome.tolist() == (expected.outcome > 0).tolist()
        assert rows.days_at_risk.tolist() == expected.time_at_risk.tolist(), folder.name
        assert rows.outcome_day[rows.outcome].tolist() == expected.days_to_event.dropna().tolist(), folder.name
        left = [rows.entries.steps_passed > done for done in range(len(population.steps()))]
        attrition = [[kept.sum(), len(set(rows.entries.person_id[kept]))] for kept in left]
        assert attrition == pd.read_csv(folder / "attrition.csv")[["rows", "persons"]].values.tolist(), folder.name


def test_by_default_a_person_who_leaves_before_the_time_at_risk_stays(tmp_path):
    clinic = Clinic(tmp_path).person(1, observed=[(-10, 0), (5, 100)]).record("drug", 1, 1, 0)
    rows = clinic.record("condition", 1, 2, 10).rows(STUDY)
    assert (rows.person_id.tolist(), rows.outcome.tolist()) == ([1], [False])


def test_a_person_without_a_year_of_birth_is_dropped_only_where_age_is_used(tmp_path):
    clinic = Clinic(tmp_path).person(1, born=None).record("drug", 1, 1, 0).record("condition", 1, 2, 10)
    assert clinic.rows(STUDY).entries.steps_passed.tolist() == [1]
    assert clinic.rows(STUDY.replace("{person: age}", "{person: male}")).person_id.tolist() == [1]


@pytest.mark.parametrize(
    ("predictor", "value"),
    [
        ("{condition: history, days: [-10, -1], take: count}", 2),
        ("{condition: history, days: [-10, -1]}", 1),
        ("{condition: history, days: [-9, -2]}", 0),
        ("{condition: history, overlaps: [-10, -1], take: count}", 3),
        ("{condition: history, days: [null, -1001]}", 1),  # before observation
        ("{cohort: event, days: [-10, -1]}", 0),
        ("{person: female}", 1),
        ("{person: {age: [50, 54], gender: [8532]}}", 1),
        ("{person: {age: [51, 54]}}", 0),
    ],
)
def test_predictors(tmp_path, predictor, value):
    clinic = Clinic(tmp_path).person(1).record("drug", 1, 1, 0)
    for day in (-2000, -11, -10, -1, 0):
        clinic.record("condition", 1, 3, day)
    rows = clinic.rows(STUDY.replace("{condition: history, days: [-365, -1]}", predictor))
    assert (rows.predictors["history"].tolist(), rows.predictors["age"].tolist()) == ([value], [50])


@pytest.mark.parametrize(
    ("censoring", "days", "outcomes", "kept"),
    [
        ("ignore", [-30, 30], [-15, 3], [3]),  # An entry of an earlier observation period is no outcome,
        ("ignore", [1, 30], [-15], [None]),  # and no prior outcome.
        ("ignore", [20, 30], [12], [None]),  # Nor is one of a later period,
        ("ignore", [20, 30], [3, 12], []),  # which hides none in the row's own period.
        ("weights", [20, 30], [12], []),
        ("weights", [3, 30], [3, 3, 4], [3]),
    ],
)
def test_which_entries_are_outcomes_and_prior_outcomes(tmp_path, censoring, days, outcomes, kept):
    clinic = Clinic(tmp_path).person(1, observed=[(-20, -10), (-5, 5), (10, 100)]).record("drug", 1, 1, 0)
    for day in outcomes:
        clinic.record("condition", 1, 2, day)
    study = plain(STUDY)
    study["analyses"]["main"] |= {"censoring": censoring, "days": days, "prior_outcome_lookback": "ever"}
    study["predictors"]["history"]["days"] = [-365, -31]
    rows = clinic.rows(study)
    assert [day if outcome else None for day, outcome in zip(rows.outcome_day, rows.outcome, strict=True)] == kept


days = st.integers(-12, 12)
charts = st.lists(
    st.tuples(
        st.tuples(st.integers(-12, -1), st.integers(0, 12)),
        st.lists(st.tuples(days, st.integers(0, 4)), max_size=3),
        st.lists(days, max_size=3),
    ),
    min_size=6,
    max_size=10,
)
rules = st.fixed_dictionaries(
    {
        "index": st.sampled_from(["start", "end"]),
        "days": st.sampled_from([[0, 5], [2, 6], ["end+1", "end+5"], [1, "end+2"], [1, None]]),
        "stop_at_exit": st.booleans(),
        "first_entry_only": st.booleans(),
        "washout": st.integers(0, 5),
        "prior_outcome_lookback": st.none() | st.integers(0, 8),
        "min_follow_up": st.none() | st.integers(0, 4),
        "keep_cases": st.booleans(),
    }
)


def plainly(charts, rules):
    """The same rules, one row at a time."""
    for person, ((observed_from, observed_to), entries, outcomes) in enumerate(charts):
        spans = [
            (day, min(day + length, observed_to)) for day, length in entries if observed_from <= day <= observed_to
        ]
        indexed = sorted((end if rules["index"] == "end" else start, end) for start, end in spans)
        for index, end in indexed[: 1 if rules["first_entry_only"] else None]:
            first, last = (
                observed_to if day is None else index + day if isinstance(day, int) else end + int(day[3:])
                for day in rules["days"]
            )
            last = min(last, observed_to, end if rules["stop_at_exit"] else last)
            seen = [day for day in outcomes if observed_from <= day <= observed_to]
            outcome, lookback, least = any(first <= day <= last for day in seen), *map(rules.get, LIMITS)
            prior = lookback is not None and any(index - lookback < day < first for day in seen)
            short = least is not None and last - first < least and not (outcome and rules["keep_cases"])
            if index - observed_from >= rules["washout"] and not prior and not short:
                yield person, index, outcome


LIMITS = ("prior_outcome_lookback", "min_follow_up")


def test_populations_agree_with_a_plain_implementation(tmp_path_factory, whole):
    @settings(max_examples=300 if whole else 15)
    @given(charts, rules)
    def check(charts, rules):
        clinic = Clinic(tmp_path_factory.mktemp("clinic")).record("drug", -1, 0, 0).record("condition", -1, 0, 0)
        for person, (observed, entries, outcomes) in enumerate(charts):
            clinic.person(person, observed=[observed])
            for day, length in entries:
                clinic.record("drug", person, 1, day, day + length)
            for day in outcomes:
                clinic.record("condition", person, 2, day)
        study = plain(STUDY)
        study["analyses"]["main"] |= rules | {"censoring": "ignore"}
        rows = clinic.rows(study)
        found = zip(rows.person_id.tolist(), day_of(rows.index_date), rows.outcome.tolist(), strict=True)
        assert list(found) == list(plainly(charts, rules))

    check()
