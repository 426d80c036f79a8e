"""Runs cohorts and predictors with known answers on the site's own engine, over rows written into the statements."""

from datetime import date
from typing import Any

from pydantic import TypeAdapter

from phenotypes.cohorts import Definitions
from phenotypes.databases.base import Database
from phenotypes.errors import DatabaseError
from phenotypes.extraction import Extraction
from phenotypes.populations import Population
from phenotypes.predictors import Predictor
from phenotypes.sql.stand_ins import Row

# A float cannot tell the last two ids apart.
_ANN, _BEN, _CAT = -3, 2**53, 2**53 + 1


def _rows(columns: str, *rows: tuple[Any, ...]) -> list[Row]:
    return [dict(zip(columns.split(), row, strict=True)) for row in rows]


_CDM = {
    "person": _rows("person_id year_of_birth", (_ANN, 1950), (_BEN, 1960), (_CAT, 2000), (_CAT, 2001)),
    "observation_period": _rows(
        "person_id observation_period_start_date observation_period_end_date",
        (_ANN, date(2018, 1, 1), date(2020, 12, 31)),
        (_BEN, date(2019, 1, 1), date(2020, 2, 29)),
        (_BEN, date(2020, 2, 29), date(2021, 12, 31)),
        (_CAT, date(2019, 12, 1), date(2020, 3, 10)),
    ),
    "drug_exposure": _rows(
        "person_id drug_concept_id drug_exposure_start_date drug_exposure_end_date days_supply",
        (_ANN, 3, date(2020, 1, 1), None, None),  # an excluded concept
        (_ANN, 1, date(2020, 6, 1), None, None),  # the day after a failure
        (_ANN, 1, date(2020, 8, 1), None, None),
        (_BEN, 2, date(2020, 2, 1), None, 28),  # ends on the leap day, five days before the next
        (_BEN, 1, date(2020, 3, 5), date(2020, 3, 20), None),
        (_BEN, 1, date(2020, 12, 31), date(2021, 1, 5), None),
        (_CAT, 2, date(2020, 2, 28), None, 30),  # just past the washout, and outlasts observation
    ),
    "condition_occurrence": _rows(
        "person_id condition_concept_id condition_start_date",
        (_ANN, 10, date(2020, 5, 31)),
        (_ANN, 10, date(2020, 7, 1)),
        (_BEN, 10, date(2020, 3, 21)),
        (_BEN, 10, date(2021, 1, 7)),
    ),
    "measurement": _rows(
        "person_id measurement_concept_id measurement_date value_as_number range_high",
        (_ANN, 20, date(2020, 8, 1), 39.0, 0.0),
        (_BEN, 20, date(2020, 2, 1), 38.1, 38.0),
        (_BEN, 20, date(2020, 12, 31), 39.0, 40.0),
        (_CAT, 20, date(2020, 2, 28), 38.05, 38.0),
    ),
    "concept": _rows("concept_id vocabulary_id concept_code", (2, "RxNorm", "2"), (3, "RxNorm", "3"))
    + _rows("concept_id vocabulary_id concept_code", (11, "ICD10CM", "I50.9")),
    "concept_ancestor": _rows("ancestor_concept_id descendant_concept_id", (1, 2), (1, 3)),
    "concept_relationship": _rows("concept_id_1 concept_id_2 relationship_id", (11, 10, "Maps to")),
    "vocabulary": [],
    "cdm_source": [],
}
_DEFINITIONS = {
    "concept_sets": {
        "drug": {"include": [1], "exclude": [3]},
        "failure": {"codes": {"ICD10CM": ["I50*"]}},
        "temperature": {"include": [20]},
    },
    "cohorts": {
        "treated": {
            "entry": {"drug": "drug"},
            "rules": [{"none": [{"condition": "failure"}], "days": [-1, -1]}],
            "exit": {"drug_era": "drug", "gap": 5},
            "merge": 0,
        },
        "failure": {"entry": {"condition": "failure"}},
    },
}
_POPULATION = {"target": "treated", "outcome": "failure", "days": [1, "end+1"], "washout": 89}
_PREDICTORS = {
    "age": {"person": "age"},
    "failures": {"condition": "failure", "days": [-285, -1], "take": "count"},
    "fever": {
        "measurement": "temperature",
        "days": [0, 0],
        "value": {"above": 38.05},
        "range_high_ratio": {"above": 1},
    },
}
_ANSWERS: dict[str, list[Any]] = {
    "persons": [_ANN, _BEN, _BEN, _CAT],
    "index dates": [date(2020, 8, 1), date(2020, 2, 1), date(2020, 12, 31), date(2020, 2, 28)],
    "days at risk": [2, 49, 6, 11],
    "outcome days": [0, 49, 0, 0],
    "age": [70, 60, 60, 20],
    "failures": [2, 0, 1, 0],
    "fever": [0, 1, 0, 0],
}


def miniature_extraction() -> Extraction:
    predictors = TypeAdapter(dict[str, Predictor]).validate_python(_PREDICTORS)
    population = Population.model_validate(_POPULATION)
    return Extraction(Definitions.model_validate(_DEFINITIONS), [population], predictors, stand_ins=_CDM)


def self_test(database: Database) -> None:
    try:
        [rows] = miniature_extraction().run(database).rows.values()
    except DatabaseError as error:
        raise DatabaseError(f"The self-test, which reads none of the site's data, could not run. {error}") from None
    found = rows.person_id, rows.index_date, rows.days_at_risk, rows.outcome_day, *rows.predictors.values()
    for (name, expected), values in zip(_ANSWERS.items(), found, strict=True):
        if values.tolist() != expected:
            raise DatabaseError(
                f"This database computes differently, so no result can be trusted. In the self-test, '{name}' should "
                f"be {', '.join(map(str, expected))} but is {', '.join(map(str, values)) or 'empty'}. "
                "Please report this line."
            )
