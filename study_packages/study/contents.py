"""The fields of a study, and what follows from them: which predictors, models and populations belong together."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from fieldtest_core.field_types import Label, Name, Prose, ShortLabel
from fieldtest_core.formulas import parse_formula
from fieldtest_core.mistakes import MistakeError, mistakes_in
from fieldtest_core.strict_model import Fields
from phenotypes.language.cohorts import Definitions
from phenotypes.language.filters import ConceptId
from phenotypes.language.leakage import leak
from phenotypes.language.populations import Population, Step
from phenotypes.language.predictors import (
    CohortPredictor,
    DescribedPredictor,
    Family,
    FormulaPredictor,
    PersonPredictor,
    Predictor,
    WindowPredictor,
    with_bins_written_out,
)
from phenotypes.language.standard_scores import with_scores_written_out
from study_packages.study.analyses import Analysis
from study_packages.study.measures import Measures
from study_packages.study.models import TRAINING_KEYS, Model, StudyRecipe
from study_packages.study.supplied_models import RiskSource, StudyModel, SuppliedModel
from study_packages.study.tasks import DevelopmentTask, Task, ValidationTask

DEFAULT_MIN_CELL = 11
MAX_ANALYSES = 200

MinCell = Annotated[int, Field(strict=True, ge=1, le=100_000)]


def _version(value: Any) -> str:
    parts = str(value).split(".")
    if len(parts) > 4 or not all(part.isascii() and part.isdigit() and len(part) < 10 for part in parts):
        raise MistakeError(f"expected numbers with dots between them, such as 1.0.0, found '{value}'")
    return str(value)


class StudyContents(Definitions):
    name: ShortLabel
    version: Annotated[str, BeforeValidator(_version)]
    description: Prose = ""
    min_cell: MinCell = DEFAULT_MIN_CELL
    predictors: dict[Name, Predictor] = {}
    families: dict[Name, Family] = {}
    models: dict[Name, StudyModel] = {}
    recipes: Annotated[dict[Name, StudyRecipe], Field(max_length=MAX_ANALYSES)] = {}
    analyses: Annotated[dict[Name, Analysis], Field(min_length=1, max_length=MAX_ANALYSES)]
    measures: Measures = Measures()
    concept_names: dict[ConceptId, Label] = {}  # These are for readers, and select no records.

    _with_bins = field_validator("predictors", "families", mode="before")(with_bins_written_out)

    @classmethod
    def with_defaults(cls, fields: Fields) -> Fields:
        return with_scores_written_out(fields)

    def changed(self, **fields: Any) -> Self:
        """Returns a copy that, unlike pydantic's, keeps nothing that was worked out from the old fields."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | fields)

    def with_recipes_stated(self) -> Self:
        """Returns a copy in which each recipe lists its predictors, and all of the population that it is trained on."""
        recipes = {}
        for name, recipe in self.recipes.items():
            train_on = {key: getattr(self.all_analyses[name], key) for key in TRAINING_KEYS}
            predictors = tuple(self.features_of(name))
            recipes[name] = recipe.model_copy(update={"predictors": predictors, "train_on": train_on})
        return self.changed(recipes=recipes)

    @property
    def task(self) -> Task:
        if self.recipes:
            return DevelopmentTask(tuple(self.recipes))
        return ValidationTask(tuple(self.analyses))

    @cached_property
    def risk_sources(self) -> dict[str, RiskSource]:
        """Holds all that an analysis can list under `models`, by name."""
        return {**self.models, **self.recipes}

    @cached_property
    def frozen_models(self) -> dict[str, Model]:
        return {name: model for name, model in self.models.items() if isinstance(model, Model)}

    def supplied_models(self, analysis: str) -> dict[str, SuppliedModel]:
        sources = {name: self.risk_sources[name] for name in self.all_analyses[analysis].models}
        return {name: source for name, source in sources.items() if isinstance(source, SuppliedModel)}

    def described_parts(self, analysis: str) -> list[str]:
        """Lists its cohorts and predictors that are only words. With any of them, it runs only on a table of rows."""
        cohorts = [name for name in self.all_analyses[analysis].cohorts if self.cohorts[name].described]
        predictors = self.computed_for(analysis)
        return [*cohorts, *(name for name in predictors if isinstance(self.predictors[name], DescribedPredictor))]

    def steps_of(self, analysis: str) -> tuple[Step, ...]:
        """Lists the lines of its attrition table. The last drops the rows that lack a supplied risk."""
        steps = self.all_analyses[analysis].steps()
        return (*steps, "supplied_risk") if self.supplied_models(analysis) else steps

    @cached_property
    def all_analyses(self) -> dict[str, Analysis]:
        """Holds the analyses, and then the population that each recipe is trained on, as an analysis of its own."""
        found = dict(self.analyses)
        for name, recipe in self.recipes.items():
            first = next(analysis for analysis in self.analyses.values() if name in analysis.models)
            try:
                found[name] = Analysis.model_validate(dict(first) | {"per": "row", "models": name} | recipe.train_on)
            except ValidationError as error:
                raise mistakes_in(error)[0].inside("recipes", name, "train_on") from None
        return found

    @cached_property
    def _predictors_and_families(self) -> dict[str, Predictor]:
        return {**self.predictors, **self.families}

    @cached_property
    def _can_be_missing(self) -> set[str]:
        return {name for name, predictor in self.predictors.items() if predictor.can_be_missing}

    @cached_property
    def _inputs(self) -> dict[str, list[str]]:
        return {
            name: self.with_arguments(source.inputs(self._predictors_and_families))
            for name, source in self.risk_sources.items()
        }

    @cached_property
    def _formulas(self) -> dict[str, FormulaPredictor]:
        return {name: item for name, item in self.predictors.items() if isinstance(item, FormulaPredictor)}

    def with_arguments(self, names: Iterable[str]) -> list[str]:
        """Lists these predictors, and then all that their formulas are computed from."""
        found = dict.fromkeys(names)
        for name, predictor in reversed(self._formulas.items()):
            if name in found:
                found |= dict.fromkeys(predictor.arguments)
        return list(found)

    def known_in(self, analysis: str) -> set[str]:
        """Finds the predictors that every row has, because the analysis drops the rows that lack them."""
        population = self.all_analyses[analysis]
        known: set[str] = set()
        if population.require and population.require.needed == len(population.require.of):
            known.update(population.require.of)
        if population.keep_if:
            known.update(parse_formula(population.keep_if).needed(to_be_true=True))
        for name, predictor in reversed(self._formulas.items()):
            if name in known:
                known.update(parse_formula(predictor.formula).needed())
        return known

    def inputs_of(self, model: str) -> list[str]:
        """Lists the predictors that a model reads, also through formulas. Those of a recipe include its families."""
        return self._inputs[model]

    def features_of(self, recipe: str) -> list[str]:
        """Lists the predictors and families that a recipe's learner may use."""
        return self.recipes[recipe].features(self._predictors_and_families)

    def named_populations(self) -> dict[str, Population]:
        """Returns the population of each analysis, and then of each recipe."""
        return {name: analysis.population() for name, analysis in self.all_analyses.items()}

    def populations(self) -> list[Population]:
        """Lists each different pair of a population and an outcome once."""
        return list(dict.fromkeys(self.named_populations().values()))

    def uses_times(self) -> bool:
        return bool(self._can_be_missing) or any(item.is_timed or item.every for item in self.populations())

    def predictors_of(self, analysis: str) -> list[str]:
        """Lists the predictors of its models, and those that no model uses, which describe the patients."""
        of_any_model = {name for inputs in self._inputs.values() for name in inputs}
        of_its_models = set(self._inputs_of_models(analysis))
        return [name for name in self.predictors if name in of_its_models or name not in of_any_model]

    def computed_for(self, analysis: str) -> list[str]:
        """Lists its predictors, and those that choose or group its rows."""
        names = self.predictors_of(analysis)
        names += [subgroup.by for subgroup in self.measures.subgroups if subgroup.by in self.predictors]
        return self.with_arguments([*names, *self.all_analyses[analysis].choosing_predictors])

    def _inputs_of_models(self, analysis: str) -> list[str]:
        models = self.all_analyses[analysis].models
        return list(dict.fromkeys(name for model in models for name in self._inputs[model]))

    def needed_predictors(self, models: Iterable[str]) -> set[str]:
        """Finds the predictors that these models or recipes read, and those that choose or group rows."""
        needed = {name for model in models for name in self._inputs[model]}
        needed.update(subgroup.by for subgroup in self.measures.subgroups)
        for analysis in self.all_analyses.values():
            needed.update(analysis.choosing_predictors)
        return set(self.with_arguments(needed))

    def sets_of_predictor(self, name: str) -> set[str]:
        predictor = self.predictors[name]
        if isinstance(predictor, PersonPredictor):
            return self.sets_in(predictor.demographic())
        if isinstance(predictor, CohortPredictor):
            return self.sets_in(self.cohorts[predictor.cohort])
        return self.sets_in(predictor)

    def associated_predictors(self, analysis: str, model: str) -> list[str]:
        """Lists the predictors whose association with the outcome is measured beside the model's log odds."""
        if self.uncalibrated(self.analyses[analysis], model):
            return []
        return self.predictors_of(analysis)

    def uncalibrated(self, population: Population, model: str) -> Literal["no_probability", "per_person"] | None:
        """Gives the reason, if there is one, why a model's values are no probabilities in this population."""
        if not self.models[model].is_probability:
            return "no_probability"
        if population.per == "person":
            return "per_person"
        return None

    def model_pairs(self, analysis: str) -> list[tuple[str, str]]:
        """Lists the pairs of models that are compared."""
        return self.analyses[analysis].model_pairs()

    def thresholds(self, model: str) -> tuple[float, ...]:
        """Returns the model's own thresholds, or else the study's, which suit only a probability."""
        own = self.models[model]
        if own.thresholds or not own.is_probability:
            return own.thresholds
        return self.measures.thresholds

    def without_unused(self) -> Self:
        """Drops the definitions that nothing uses, so that a site does not have to read all of an included file."""
        analyses = self.all_analyses.values()
        cohort_names = {name for analysis in analyses for name in analysis.cohorts}
        cohort_names.update(item.cohort for item in self.predictors.values() if isinstance(item, CohortPredictor))
        cohorts = {name: cohort for name, cohort in self.cohorts.items() if name in cohort_names}
        parts: list[object] = [*cohorts.values(), *self._predictors_and_families.values()]
        parts += [item.demographic() for item in self.predictors.values() if isinstance(item, PersonPredictor)]
        parts += [records for analysis in analyses if isinstance(analysis.every, tuple) for records in analysis.every]
        criteria = {inner for part in parts for _, inner in self.walk(part) if isinstance(inner, str)}
        sets = {name for part in parts for name in self.sets_in(part)}
        return self.changed(
            cohorts=cohorts,
            criteria={name: item for name, item in self.criteria.items() if name in criteria},
            concept_sets={name: item for name, item in self.concept_sets.items() if name in sets},
        )

    def leak_in(self, analysis: str, name: str) -> str | None:
        """Says how a predictor could see a record from the time at risk of an analysis, if it could."""
        predictor = self.all_analyses[analysis].as_it_sees(self._predictors_and_families[name])
        if not isinstance(predictor, WindowPredictor):
            return None
        return leak(self, predictor, self.all_analyses[analysis])
