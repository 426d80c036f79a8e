"""The `rehearsal:` block, which steers the simulator. Every key is optional."""

from typing import Annotated

from pydantic import Field

from models.scoring import Weight, factors
from phenotypes.definition import Definition, Name, require_known
from study_packages.study import Study

Rate = Annotated[float, Field(gt=0, lt=1)]


class Rehearsal(Definition):
    sites: Annotated[int, Field(strict=True, ge=1, le=100)] = 5
    persons: Annotated[int, Field(strict=True, ge=100, le=2_000_000)] = 6_000  # at a site of middling size
    seed: Annotated[int, Field(strict=True, ge=0)] = 1
    mean_age: Annotated[float, Field(ge=0, le=100)] = 55
    outcome_rate: Rate | None = None
    prevalence: dict[Name, Rate] = {}
    effects: dict[str, Weight] | None = None  # the true log odds per term, in place of the model's

    def check_against(self, study: Study) -> None:
        for name in self.prevalence:
            require_known("predictor", name, study.predictors, "prevalence", name)
        computed = {name for analysis in study.analyses for name in study.predictors_of(analysis)}
        for term in self.effects or ():
            for name in factors(term):
                require_known("predictor", name, computed, "effects", term)
