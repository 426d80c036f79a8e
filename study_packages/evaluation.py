"""An analysis scored and grouped on a site's rows. This is exact and unprotected: it never leaves the site."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from models.samples import Flags, Sample, Wholes
from models.scoring import Floats
from phenotypes.extraction import Rows
from phenotypes.populations import Population
from study_packages.measures import PERIODS, TIME_TO_OUTCOME, TRAITS, Subgroup
from study_packages.study import Study

IN_EVERY_LEVEL = -1  # each bin of the time to outcome is set against all non-cases


@dataclass(frozen=True)
class Grouping:
    labels: list[str]
    level: Wholes  # for each row, the position of its label

    def rows_of(self, levels: list[int]) -> Flags:
        return np.isin(self.level, [*levels, IN_EVERY_LEVEL])


@dataclass(frozen=True)
class Scored:
    rows: Rows
    risks: dict[str, Floats]  # by model, in the order of the rows
    samples: dict[str, Sample]
    groupings: dict[str, Grouping]


def score(study: Study, populations: Mapping[Population, Rows]) -> dict[str, Scored]:
    scored = {}
    for name, analysis in study.analyses.items():
        rows = populations[analysis.population()]
        risks = {model: study.models[model].risk(rows.predictors, len(rows.outcome)) for model in analysis.models}
        samples = {model: Sample.of(risk, rows.outcome, rows.person_id) for model, risk in risks.items()}
        scored[name] = Scored(rows, risks, samples, _groupings(study, rows))
    return scored


def _groupings(study: Study, rows: Rows) -> dict[str, Grouping]:
    measures = study.measures
    levels = {subgroup.by: _levels(subgroup, rows) for subgroup in measures.subgroups}
    if measures.periods:
        levels[PERIODS] = np.searchsorted(np.array(measures.periods, "datetime64[D]"), rows.index_date, side="right")
    if measures.time_to_outcome:
        bins = np.searchsorted(measures.time_to_outcome, rows.outcome_day)
        levels[TIME_TO_OUTCOME] = np.where(rows.outcome, bins, IN_EVERY_LEVEL)
    return {name: Grouping(labels, levels[name]) for name, labels in measures.groupings().items()}


def _levels(subgroup: Subgroup, rows: Rows) -> Wholes:
    missing = len(subgroup.labels()) - 1
    if subgroup.by in TRAITS:
        concept = rows.traits[TRAITS[subgroup.by][0]]
        tests = [np.isin(concept, ids) for ids in subgroup.concepts.values()]
        return np.select([*tests, concept == 0], [*range(len(tests)), missing], missing - 1)
    if subgroup.by in rows.predictors:
        return np.searchsorted(subgroup.bands, rows.predictors[subgroup.by], side="right")
    born = rows.traits["year_of_birth"]
    age = rows.index_date.astype("datetime64[Y]").astype(np.int64) + 1970 - born
    return np.where(born == 0, missing, np.searchsorted(subgroup.bands, age, side="right"))
