"""A study's frozen models, and the recipes that stand in for models which a site has yet to train."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fieldtest_core.field_types import Label, Name, Prose, as_list
from fieldtest_core.mistakes import MistakeError, mistakes_in, require_known
from fieldtest_core.strict_model import Fields, StrictModel
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example
from models.training.recipes import Recipe
from phenotypes.language.populations import Population
from study_packages.study.analyses import Analysis
from study_packages.study.measures import Numbers

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(strict=True, ge=0, le=10**12)]
SplitMeasure = Literal["auroc", "auprc", "accuracy", "sensitivity", "specificity", "precision", "f1"]
# These keys of an analysis decide which rows a recipe is trained on, and what it sees of them.
TRAINING_KEYS = (*(key for key in Population.model_fields if key != "per"), "without_same_day")


class Development(StrictModel):
    """Says what is known of the data on which a model was developed."""

    sites: tuple[Label, ...] = ()  # The results of these sites are not an external validation.
    simulated: bool = False
    learner: Label | None = None
    rows: Count | None = None
    outcome_rate: Share | None = None
    auroc: Share | None = None
    auprc: Share | None = None
    over_splits: dict[SplitMeasure, tuple[Share, Share]] = {}  # Each pair is a mean and an SD.
    prevalence: dict[Name, Share] = {}
    means: dict[Name, float] = {}
    shap: dict[Name, Annotated[float, Field(ge=0)]] = {}  # These are mean absolute values.


def check_thresholds(thresholds: tuple[float, ...], advice: str = "") -> None:
    if not all(0 < threshold < 1 for threshold in thresholds):
        raise MistakeError(f"a threshold of risk lies between 0 and 1{advice}", "thresholds")


class Model(FrozenModel):
    """Its risks come from weights that the study holds."""

    kind: ClassVar[Literal["frozen"]] = "frozen"

    description: Prose = ""
    thresholds: Numbers = ()  # These replace the study's thresholds.
    development: Development | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        used = dict.fromkeys(self.predictors())
        for position, example in enumerate(self.examples):
            for name in example.predictors:
                require_known("predictor of this model", name, used, "examples", position, "predictors", name)
        if known := self.development:
            for key, names in (("prevalence", known.prevalence), ("means", known.means), ("shap", known.shap)):
                for name in names:
                    require_known("predictor of this model", name, used, "development", key, name)
        if self.is_probability:
            check_thresholds(self.thresholds)
        if failed := failed_example(self):
            position, risk = failed
            expected = self.examples[position]
            cause = (
                f"the model gives a risk of {risk:.10g}, which is not within {expected.within:g} of {expected.risk:g}"
            )
            raise MistakeError(cause, "examples", position)
        return self

    def inputs(self, available: Iterable[str]) -> list[str]:
        return self.predictors()


@cache
def _reader_of(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(Analysis.model_fields[key].rebuild_annotation())


class StudyRecipe(Recipe):
    """Its risks will come from weights that a site has yet to train."""

    kind: ClassVar[Literal["recipe"]] = "recipe"

    description: Prose = ""
    thresholds: Numbers = ()
    # This may list families too. By default, the recipe uses every predictor and family of the study.
    predictors: Annotated[tuple[Name, ...], BeforeValidator(as_list)] | None = None
    # This defines the rows that it is trained on. What it leaves out comes from the first analysis that lists it.
    train_on: dict[str, Any] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_thresholds(self.thresholds)
        return self

    @field_validator("train_on")
    @classmethod
    def _read_as_in_an_analysis(cls, train_on: Fields, info: ValidationInfo) -> Fields:
        values = {}
        for key, value in train_on.items():
            require_known("key", key, TRAINING_KEYS, key)
            try:
                values[key] = _reader_of(key).validate_python(value, context=info.context)
            except ValidationError as error:
                raise mistakes_in(error)[0].inside(key) from None
        return values

    def features(self, available: Iterable[str]) -> list[str]:
        """Lists what its learner may use, which by default is every available predictor and family."""
        return list(dict.fromkeys(available if self.predictors is None else self.predictors))

    def inputs(self, available: Iterable[str]) -> list[str]:
        return [*self.features(available), *self.groups()]

    def unhandled_missing(self) -> set[str]:
        """A recipe always says how a missing value is filled."""
        return set()
