"""Describes definitions in plain English, as outlines that a terminal or a page can show."""

from phenotypes.language.english.cohorts import cohort
from phenotypes.language.english.concept_sets import concept_set
from phenotypes.language.english.criteria import criterion
from phenotypes.language.english.populations import follow_up, outcome, population, step
from phenotypes.language.english.predictors import family, predictor, score

__all__ = [
    "cohort",
    "concept_set",
    "criterion",
    "family",
    "follow_up",
    "outcome",
    "population",
    "predictor",
    "score",
    "step",
]
