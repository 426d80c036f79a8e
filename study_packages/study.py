"""A study: what is measured, on whom, with which frozen models. It checks itself as it is built."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationError, field_validator, model_validator

from phenotypes.cohorts import Definitions
from phenotypes.criteria import Records
from phenotypes.definition import Label, MistakeError, Name, Prose, as_list, mistakes_in, require_known
from phenotypes.domains import DOMAINS
from phenotypes.extraction import Extraction
from phenotypes.leakage import leak
from phenotypes.local_data import LocalData
from phenotypes.populations import Population
from phenotypes.predictors import (
    CohortPredictor,
    Family,
    PersonPredictor,
    Predictor,
    WindowPredictor,
    can_be_missing,
    with_bins_written_out,
)
from phenotypes.rows import Rows
from phenotypes.sql.plan import Plan
from study_packages.measures import HOSPITALS, TRAITS, Measures
from study_packages.study_models import Model, StudyRecipe

DEFAULT_MIN_CELL = 11
MAX_ANALYSES = 200
_MOST_MODELS_IN_ALL_PAIRS = 4
ROW_COLUMNS = ("person_id", "index_date", "outcome", "risk")
MinCell = Annotated[int, Field(strict=True, ge=1, le=100_000)]
ShortLabel = Annotated[Label, Field(max_length=80)]


def _version(value: Any) -> str:
    parts = str(value).split(".")
    if len(parts) > 4 or not all(part.isascii() and part.isdigit() and len(part) < 10 for part in parts):
        raise MistakeError(f"expected numbers with dots between them, such as 1.0.0, found '{value}'")
    return str(value)


class Analysis(Population):
    description: Prose = ""
    models: Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(min_length=1)]
    # Predictors see no record of the index date: in every domain, or in those listed.
    without_same_day: Annotated[
        Annotated[bool, Tag("<Flag>")] | Annotated[tuple[str, ...], BeforeValidator(as_list), Tag("<Domains>")],
        Discriminator(lambda value: "<Flag>" if isinstance(value, bool) else "<Domains>"),
    ] = False

    def hides_same_day_from(self, predictor: Predictor) -> bool:
        if not isinstance(predictor, WindowPredictor) or isinstance(self.without_same_day, bool):
            return isinstance(predictor, WindowPredictor) and bool(self.without_same_day)
        return (predictor.domain if isinstance(predictor, Records) else "cohort") in self.without_same_day


class Study(Definitions):
    name: ShortLabel
    version: Annotated[str, BeforeValidator(_version)]
    description: Prose = ""
    min_cell: MinCell = DEFAULT_MIN_CELL
    predictors: dict[Name, Predictor] = {}
    families: dict[Name, Family] = {}
    models: dict[Name, Model] = {}
    recipes: Annotated[dict[Name, StudyRecipe], Field(max_length=MAX_ANALYSES)] = {}
    analyses: Annotated[dict[Name, Analysis], Field(min_length=1, max_length=MAX_ANALYSES)]
    measures: Measures = Measures()

    _with_bins = field_validator("predictors", "families", mode="before")(with_bins_written_out)

    @model_validator(mode="after")
    def _predictors_are_sound(self) -> Self:
        for name, predictor in self.predictors.items():
            if name.lower() in (*ROW_COLUMNS, "index_time"):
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
    def _recipes_are_sound(self) -> Self:
        for name, family in self.families.items():
            self.check_names(family, "families", name)
            if len(name) > 60 or any(re.fullmatch(rf"{re.escape(name)}(_\d+)?", other) for other in self.predictors):
                raise MistakeError(
                    "its members' names would be too long, or clash with a predictor's", "families", name
                )
        for name, recipe in self.recipes.items():
            if name in self.models or name in self.analyses:
                raise MistakeError("a model or an analysis has this name too", "recipes", name)
            if not any(name in analysis.models for analysis in self.analyses.values()):
                raise MistakeError("no analysis lists it among its models", "recipes", name)
            for position, used in enumerate(recipe.predictors or ()):
                require_known("predictor or family", used, self._offered, "recipes", name, "predictors", position)
            for key, names in (("impute", recipe.groups()), ("cut_points", recipe.cut_points)):
                for used in names:
                    known = self.predictors.keys() & (self.predictors if key == "impute" else self.features_of(name))
                    require_known("predictor", used, known, "recipes", name, key, used)
        if self.families and not self.recipes:
            raise MistakeError("only a recipe can use a family; a frozen model names its predictors", "families")
        return self

    @model_validator(mode="after")
    def _analyses_are_sound(self) -> Self:
        for name, analysis in self.analyses.items():
            for position, model in enumerate(analysis.models):
                require_known("model", model, {*self.models, *self.recipes}, "analyses", name, "models", position)
                if model in analysis.models[:position]:
                    raise MistakeError(f"'{model}' is listed twice", "analyses", name, "models", position)
            for domain in () if isinstance(analysis.without_same_day, bool) else analysis.without_same_day:
                require_known("domain", domain, [*DOMAINS, "cohort"], "analyses", name, "without_same_day")
        for name, use in self._uses.items():
            self._check_population(
                name, use, *(("analyses", name) if name in self.analyses else ("recipes", name, "train_on"))
            )
        for position, subgroup in enumerate(self.measures.subgroups):
            known = ("age", *TRAITS, *self.predictors)
            require_known("trait or predictor", subgroup.by, known, "measures", "subgroups", position)
        return self

    @cached_property
    def _can_be_missing(self) -> set[str]:
        return {name for name, predictor in self.predictors.items() if can_be_missing(predictor)}

    @property
    def _offered(self) -> dict[str, Predictor]:
        return {**self.predictors, **self.families}

    @cached_property
    def _inputs(self) -> dict[str, list[str]]:
        of_recipes = {name: [*self.features_of(name), *item.groups()] for name, item in self.recipes.items()}
        return {name: model.predictors() for name, model in self.models.items()} | of_recipes

    @cached_property
    def _uses(self) -> dict[str, Analysis]:
        """The analyses, and then what each recipe is trained on, as an analysis of its own."""
        found = dict(self.analyses)
        for name, recipe in self.recipes.items():
            first = next(analysis for analysis in self.analyses.values() if name in analysis.models)
            try:
                found[name] = Analysis.model_validate(
                    first.to_written() | {"per": "row", "models": name} | recipe.train_on
                )
            except ValidationError as error:
                raise mistakes_in(error)[0].inside("recipes", name, "train_on") from None
        return found

    def changed(self, **fields: Any) -> Self:
        """A copy that, unlike pydantic's, keeps nothing that was worked out from the old fields."""
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields} | fields)

    def features_of(self, recipe: str) -> list[str]:
        given = self.recipes[recipe]
        return list(self._offered if given.predictors is None else dict.fromkeys(given.predictors))

    def inputs_of(self, model: str) -> list[str]:
        """The predictors of a model, or those of a recipe with its families."""
        return self._inputs[model]

    def _check_population(self, name: str, use: Analysis, *place: str) -> None:
        for role in ("target", "outcome"):
            require_known("cohort", getattr(use, role), self.cohorts, *place, role)
        for records in use.every if isinstance(use.every, tuple) else ():
            self.check_names(records, *place, "every")
        for required in use.require.of if use.require else ():
            require_known("predictor that can be missing", required, self._can_be_missing, *place, "require")
        self._check_gaps_and_times(name)

    def _check_gaps_and_times(self, name: str) -> None:
        analysis = self._uses[name]
        required = analysis.require
        # A required value is looked for with the records of the index date.
        sure = required.of if required and required.needed == len(required.of) and not analysis.without_same_day else ()
        for model in self.models.keys() & analysis.models if self._can_be_missing else ():
            if gaps := sorted((self.models[model].unhandled_missing() & self._can_be_missing) - set(sure)):
                raise MistakeError(
                    f"it does not say what to do where {', '.join(gaps)} is missing. Give a value under 'impute', "
                    f"or drop such rows with 'require' in the analysis '{name}'",
                    "models",
                    model,
                )
        inputs = [*self.computed_for(name), *(used for model in analysis.models for used in self._inputs[model])]
        offered = self._offered
        for used in () if analysis.is_timed or analysis.every else inputs:
            if getattr(offered[used], "needs_times", False):
                raise MistakeError(
                    f"it counts from a time of day, and the rows of '{name}' have none. "
                    "Give that analysis 'hours', or after_index: true",
                    self._section_of(used),
                    used,
                )

    def _section_of(self, name: str) -> str:
        return "families" if name in self.families else "predictors"

    def leak_in(self, analysis: str, name: str) -> str | None:
        predictor = self._as_seen_by(self._uses[analysis], name)
        return leak(self, predictor, self._uses[analysis]) if isinstance(predictor, WindowPredictor) else None

    def refuse_leakage(self) -> None:
        offered = self._offered
        for name, analysis in self._uses.items():
            for used in dict.fromkeys(item for model in analysis.models for item in self._inputs[model]):
                if not getattr(offered[used], "overlap_reason", None) and (cause := self.leak_in(name, used)):
                    raise MistakeError(
                        f"its window reaches into the time at risk of '{name}', so it could see the outcome: {cause}, "
                        "or give an overlap_reason",
                        self._section_of(used),
                        used,
                    )

    def needed_predictors(self, models: Iterable[str]) -> set[str]:
        """By these models or recipes, and to choose or group rows."""
        needed = {name for model in models for name in self._inputs[model]}
        needed.update(name for use in self._uses.values() if use.require for name in use.require.of)
        return needed.union(subgroup.by for subgroup in self.measures.subgroups)

    def without_unused(self) -> Self:
        """An included file may hold hundreds of definitions, of which a site should have to read only those in use."""
        names = {name for use in self._uses.values() for name in (use.target, use.outcome)}
        names.update(item.cohort for item in self.predictors.values() if isinstance(item, CohortPredictor))
        cohorts = {name: cohort for name, cohort in self.cohorts.items() if name in names}
        parts: list[object] = [*cohorts.values(), *self._offered.values()]
        parts += [item.demographic() for item in self.predictors.values() if isinstance(item, PersonPredictor)]
        parts += [records for use in self._uses.values() if isinstance(use.every, tuple) for records in use.every]
        criteria = {inner for part in parts for _, inner in self.walk(part) if isinstance(inner, str)}
        sets = {name for part in parts for name in self.sets_in(part)}
        return self.changed(
            cohorts=cohorts,
            criteria={name: item for name, item in self.criteria.items() if name in criteria},
            concept_sets={name: item for name, item in self.concept_sets.items() if name in sets},
        )

    def named_populations(self) -> dict[str, Population]:
        """By analysis, and then by recipe."""
        return {name: use.population() for name, use in self._uses.items()}

    def populations(self) -> list[Population]:
        """The different population-outcome pairs."""
        return list(dict.fromkeys(self.named_populations().values()))

    def uses_times(self) -> bool:
        return bool(self._can_be_missing) or any(item.is_timed or item.every for item in self.populations())

    def predictors_of(self, analysis: str) -> list[str]:
        """Those of its models, and those that no model uses, which are there to describe the patients."""
        used = {name for inputs in self._inputs.values() for name in inputs}
        own = {name for model in self._uses[analysis].models for name in self._inputs[model]}
        return [name for name in self.predictors if name in own or name not in used]

    def computed_for(self, analysis: str) -> list[str]:
        """The same, with those that choose or group its rows."""
        required = self._uses[analysis].require
        grouped = (subgroup.by for subgroup in self.measures.subgroups if subgroup.by in self.predictors)
        return list(dict.fromkeys([*self.predictors_of(analysis), *grouped, *(required.of if required else ())]))

    def sets_of_predictor(self, name: str) -> set[str]:
        predictor = self.predictors[name]
        if isinstance(predictor, PersonPredictor):
            return self.sets_in(predictor.demographic())
        return self.sets_in(self.cohorts[predictor.cohort] if isinstance(predictor, CohortPredictor) else predictor)

    def associated_predictors(self, analysis: str, model: str) -> list[str]:
        """Those whose association with the outcome is measured. A score has no log odds to measure it beside."""
        return [] if self.uncalibrated(self.analyses[analysis], model) else self.predictors_of(analysis)

    def uncalibrated(self, population: Population, model: str) -> Literal["no_probability", "per_person"] | None:
        if not self.models[model].is_probability:
            return "no_probability"
        return "per_person" if population.per == "person" else None

    def model_pairs(self, analysis: str) -> list[tuple[str, str]]:
        """Those that are compared. Of many models, each is set against the first."""
        models = self.analyses[analysis].models
        pairs = combinations(models, 2)
        return [pair for pair in pairs if len(models) <= _MOST_MODELS_IN_ALL_PAIRS or pair[0] == models[0]]

    def thresholds(self, model: str) -> tuple[float, ...]:
        own = self.models[model]
        return own.thresholds or (self.measures.thresholds if own.is_probability else ())

    def extraction(
        self, local: LocalData | None = None, plan: Plan | None = None, with_hospitals: bool = True
    ) -> Extraction:
        """For the analyses and the recipes alike."""
        predictors = self._computed(self._uses) | self.families
        grouped = [subgroup.by for subgroup in self.measures.subgroups]
        columns = [TRAITS[name][0] for name in grouped if name in TRAITS]
        columns += ["year_of_birth"] * ("age" in grouped and "age" not in predictors)
        traits = {column: column for column in columns}
        if self.measures.hospitals and with_hospitals:
            traits[HOSPITALS] = (local or LocalData()).hospital_column
        return Extraction(self, self.populations(), predictors, traits, local, plan)

    def training_extraction(self, local: LocalData) -> Extraction:
        populations = list(dict.fromkeys(self._uses[name].population() for name in self.recipes))
        return Extraction(self, populations, self._computed(self.recipes), local=local)

    def families_extraction(self, local: LocalData) -> Extraction:
        populations = (self._uses[name].population().model_copy(update={"require": None}) for name in self.recipes)
        return Extraction(self, list(dict.fromkeys(populations)), self.families, local=local)

    def training_rows(self, recipe: str, populations: Mapping[Population, Rows]) -> Rows:
        return self.rows_of(recipe, populations[self._uses[recipe].population()])

    def _computed(self, uses: Iterable[str]) -> dict[str, Predictor]:
        predictors: dict[str, Predictor] = {}
        for name in uses:
            predictors |= {used: self.predictors[used] for used in self.computed_for(name)}
            predictors |= {key: self._as_seen_by(self._uses[name], used) for used, key in self._stand_ins(name).items()}
        return predictors

    def rows_of(self, analysis: str, rows: Rows) -> Rows:
        """Its population's rows, with the predictors as it sees them."""
        return replace(rows, predictors=rows.predictors.standing_in(self._stand_ins(analysis)))

    def _stand_ins(self, analysis: str) -> dict[str, str]:
        hides = self._uses[analysis].hides_same_day_from
        return {name: f"{name} before day 0" for name in self.computed_for(analysis) if hides(self.predictors[name])}

    def _as_seen_by(self, analysis: Analysis, name: str) -> Predictor:
        predictor = self.families.get(name) or self.predictors[name]
        hidden = isinstance(predictor, WindowPredictor) and analysis.hides_same_day_from(predictor)
        return predictor.before_the_index_date() if hidden and isinstance(predictor, WindowPredictor) else predictor
