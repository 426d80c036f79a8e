"""A study: what is measured, on whom, with which frozen models. It checks itself as it is built."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from models.scoring import Example, FrozenModel
from phenotypes.cohorts import Definitions
from phenotypes.criteria import Records
from phenotypes.definition import Definition, Label, MistakeError, Name, Prose, as_list, require_known
from phenotypes.extraction import Extraction
from phenotypes.local_data import LocalData
from phenotypes.populations import Population
from phenotypes.predictors import CohortPredictor, EventPredictor, PersonPredictor, Predictor
from study_packages.measures import TRAITS, Measures, Numbers

DEFAULT_MIN_CELL = 11
MAX_ANALYSES = 200
ROW_COLUMNS = ("person_id", "index_date", "outcome", "risk")
MinCell = Annotated[int, Field(strict=True, ge=1, le=100_000)]
Share = Annotated[float, Field(ge=0, le=1)]
ShortLabel = Annotated[Label, Field(max_length=80)]


def _version(value: Any) -> str:
    parts = str(value).split(".")
    if len(parts) > 4 or not all(part.isascii() and part.isdigit() and len(part) < 10 for part in parts):
        raise MistakeError(f"expected numbers with dots between them, such as 1.0.0, found '{value}'")
    return str(value)


class StudyExample(Definition, Example):
    pass


class Development(Definition):
    """What is known of the data on which a model was developed."""

    sites: tuple[Label, ...] = ()  # whose results are no external validation
    auroc: Share | None = None
    outcome_rate: Share | None = None
    prevalence: dict[Name, Share] = {}
    means: dict[Name, float] = {}


class Model(Definition, FrozenModel):
    description: Prose = ""
    thresholds: Numbers = ()  # in place of the study's
    development: Development | None = None
    examples: tuple[StudyExample, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        used = dict.fromkeys(self.predictors())
        for position, example in enumerate(self.examples):
            for name in example.predictors:
                require_known("predictor of this model", name, used, "examples", position, "predictors", name)
        for key in ("prevalence", "means"):
            for name in getattr(self.development, key, ()):
                require_known("predictor of this model", name, used, "development", key, name)
        if self.is_probability and not all(0 < threshold < 1 for threshold in self.thresholds):
            raise MistakeError("a threshold of risk lies between 0 and 1", "thresholds")
        if failed := self.failed_example():
            position, risk = failed
            expected = self.examples[position]
            cause = (
                f"the model gives a risk of {risk:.10g}, which is not within {expected.within:g} of {expected.risk:g}"
            )
            raise MistakeError(cause, "examples", position)
        return self

    def to_written(self) -> Any:
        """A linear model always shows its terms, even if there are none: a study's digest rests on that."""
        found = super().to_written() | ({"terms": dict(self.terms)} if self.is_linear else {})
        return {key: found[key] for key in type(self).model_fields if key in found}


class Analysis(Population):
    description: Prose = ""
    models: Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)]


class Study(Definitions):
    name: ShortLabel
    version: Annotated[str, BeforeValidator(_version)]
    description: Prose = ""
    min_cell: MinCell = DEFAULT_MIN_CELL
    predictors: dict[Name, Predictor] = {}
    models: dict[Name, Model]
    analyses: Annotated[dict[Name, Analysis], Field(min_length=1, max_length=MAX_ANALYSES)]
    measures: Measures = Measures()

    @model_validator(mode="after")
    def _predictors_are_sound(self) -> Self:
        for name, predictor in self.predictors.items():
            if name.lower() in ROW_COLUMNS:
                raise MistakeError(f"'{name}' is a column of every row; choose another name", "predictors", name)
            if isinstance(predictor, CohortPredictor):
                require_known("cohort", predictor.cohort, self.cohorts, "predictors", name, "cohort")
            elif isinstance(predictor, Records):
                self.check_names(predictor, "predictors", name)
            elif isinstance(predictor, PersonPredictor):
                self.check_names(predictor.demographic(), "predictors", name, "person")
        for name, model in self.models.items():
            for used, place in model.predictor_places().items():
                require_known("predictor", used, self.predictors, "models", name, *place)
        return self

    @model_validator(mode="after")
    def _analyses_are_sound(self) -> Self:
        for name, analysis in self.analyses.items():
            for role in ("target", "outcome"):
                require_known("cohort", getattr(analysis, role), self.cohorts, "analyses", name, role)
            for position, model in enumerate(analysis.models):
                require_known("model", model, self.models, "analyses", name, "models", position)
                if model in analysis.models[:position]:
                    raise MistakeError(f"'{model}' is listed twice", "analyses", name, "models", position)
                for predictor in self.models[model].predictors():
                    self._refuse_leakage(predictor, name)
        for position, subgroup in enumerate(self.measures.subgroups):
            known = ("age", *TRAITS, *self.predictors)
            require_known("trait or predictor", subgroup.by, known, "measures", "subgroups", position)
        return self

    def _refuse_leakage(self, name: str, analysis: str) -> None:
        predictor, at_risk_from = self.predictors[name], self.analyses[analysis].first_day.offset
        if isinstance(predictor, EventPredictor) and not predictor.overlap_reason:
            last = predictor.last_day()
            if last is None or last >= at_risk_from:
                raise MistakeError(
                    f"its window reaches into the time at risk of '{analysis}', which can start on day {at_risk_from}, "
                    f"so it could see the outcome. End it on day {at_risk_from - 1}, or give an overlap_reason",
                    "predictors",
                    name,
                )

    def without_unused_concept_sets(self) -> Self:
        """An included file may hold hundreds of sets, of which a site should have to read only those in use."""
        used = {name for part in (*self.criteria.values(), *self.cohorts.values()) for name in self.sets_in(part)}
        used = used.union(*map(self.sets_of_predictor, self.predictors))
        kept = {name: item for name, item in self.concept_sets.items() if name in used}
        return self.model_copy(update={"concept_sets": kept})

    def populations(self) -> list[Population]:
        """The different population-outcome pairs."""
        return list(dict.fromkeys(analysis.population() for analysis in self.analyses.values()))

    def predictors_of(self, analysis: str) -> list[str]:
        """Those of its models, and those that no model uses, which are there to describe the patients."""
        used = {name for model in self.models.values() for name in model.predictors()}
        own = {name for model in self.analyses[analysis].models for name in self.models[model].predictors()}
        return [name for name in self.predictors if name in own or name not in used]

    def sets_of_predictor(self, name: str) -> set[str]:
        predictor = self.predictors[name]
        if isinstance(predictor, PersonPredictor):
            return self.sets_in(predictor.demographic())
        return self.sets_in(self.cohorts[predictor.cohort] if isinstance(predictor, CohortPredictor) else predictor)

    def associated_predictors(self, analysis: str, model: str) -> list[str]:
        """Those whose association with the outcome is measured. A score has no log odds to measure it beside."""
        return self.predictors_of(analysis) if self.models[model].is_probability else []

    def uncalibrated(self, model: str) -> Literal["no_probability"] | None:
        return None if self.models[model].is_probability else "no_probability"

    def thresholds(self, model: str) -> tuple[float, ...]:
        own = self.models[model]
        return own.thresholds or (self.measures.thresholds if own.is_probability else ())

    def extraction(self, local: LocalData | None = None) -> Extraction:
        grouped = [subgroup.by for subgroup in self.measures.subgroups]
        wanted = {name for analysis in self.analyses for name in (*self.predictors_of(analysis), *grouped)}
        predictors = {name: predictor for name, predictor in self.predictors.items() if name in wanted}
        traits = [TRAITS[name][0] for name in grouped if name in TRAITS]
        traits += ["year_of_birth"] * ("age" in grouped and "age" not in predictors)
        return Extraction(self, self.populations(), predictors, traits, local)
