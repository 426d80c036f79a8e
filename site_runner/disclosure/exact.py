"""What a run has found, before disclosure control. It is exact and unprotected, and never leaves the site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray
from models.metrics.follow_up import CENSORED, COMPETING, EVENT_FREE, OUTCOME, FollowUp
from models.metrics.samples import Sample
from phenotypes.extraction.follow_up.endings import Endings
from phenotypes.extraction.rows import Rows
from study_packages.result.definition import Supplied
from study_packages.study.adoption import Members
from study_packages.study.definition import Study

if TYPE_CHECKING:
    from models.training.trainer import Trained  # slow to import

IN_EVERY_LEVEL = -1  # each bin of the time to outcome is set against all non-cases


@dataclass(frozen=True)
class Grouping:
    labels: list[str]
    level: IndexArray  # for each row, the position of its label

    def levels_held(self) -> list[int]:
        return np.flatnonzero(self.sizes).tolist()

    @cached_property
    def sizes(self) -> IntArray:
        """Counts the rows of each level, without those that are in every level."""
        return np.array([np.count_nonzero(self.level == level) for level in range(len(self.labels))])

    @cached_property
    def is_by_outcome(self) -> bool:
        return bool((self.level == IN_EVERY_LEVEL).any())

    def rows_of(self, levels: list[int]) -> BoolArray:
        is_chosen = np.asarray(self.level == IN_EVERY_LEVEL)
        for level in levels:
            is_chosen |= self.level == level
        return is_chosen


@dataclass(frozen=True)
class Scored:
    rows: Rows
    risks: dict[str, FloatArray]  # by model, in the order of the rows
    samples: dict[str, Sample]
    groupings: dict[str, Grouping]
    log_odds: dict[str, FloatArray] = field(default_factory=dict)  # of the models whose risks have run out of digits

    def part(self, model: str, variable: str, levels: list[int]) -> Sample:
        """Gives a model's sample of the rows in some levels of a grouping."""
        grouping = self.groupings[variable]
        return self.samples[model].part(grouping.rows_of(levels), grouping.is_by_outcome, (variable, *levels))


@dataclass(frozen=True)
class ExactValidation:
    scored: Mapping[str, Scored]  # by analysis
    withheld: tuple[str, ...] = ()  # the study's optional parts that the site withholds
    supplied: Mapping[str, Supplied] = field(default_factory=dict)  # by analysis

    @property
    def rows(self) -> dict[str, Rows]:
        return {name: item.rows for name, item in self.scored.items()}


@dataclass(frozen=True)
class ExactDevelopment:
    study: Study  # with each family written out as predictors
    members: Members
    rows: Mapping[str, Rows]  # by recipe
    trained: Mapping[str, "Trained"]  # of the recipes that had enough rows


def follow_up_of(endings: Endings) -> FollowUp:
    ending = np.full(len(endings.day), EVENT_FREE, np.int8)
    ending[endings.outcome] = OUTCOME
    ending[endings.competed] = COMPETING
    ending[endings.censored] = CENSORED
    return FollowUp.of(endings.day, ending)
