"""A study: what is measured, on whom, and with which models. It checks its contents as it is built."""

import re
from typing import Self

from pydantic import model_validator

from fieldtest_core.mistakes import MistakeError, require_known
from phenotypes.language.criteria import Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.predictors import (
    CohortPredictor,
    PersonPredictor,
    ScorePredictor,
)
from study_packages.study.analyses import Analysis, horizon_of, other_horizon
from study_packages.study.contents import StudyContents
from study_packages.study.measures import TRAITS
from study_packages.study.models import Model, StudyRecipe

ROW_COLUMNS = ("person_id", "index_date", "outcome", "risk")
_MOST_FORMULAS_IN_ONE = 50
_LONGEST_FAMILY_NAME = 60  # which leaves room for a concept id in the name of a member


class Study(StudyContents):
    def refuse_leakage(self) -> None:
        """Only a study that is being built is held to this, so that a package which is already signed still runs."""
        for analysis in self.all_analyses:
            self._refuse_late_predictions(analysis)
            in_condition = self.all_analyses[analysis].in_condition
            for name in self.with_arguments([*self._inputs_of_models(analysis), *in_condition]):
                if self._predictors_and_families[name].reason_to_overlap:
                    continue
                if cause := self.leak_in(analysis, name):
                    raise MistakeError(
                        f"its window reaches into the time at risk of '{analysis}', so it could see the outcome: "
                        f"{cause}, or give an overlap_reason",
                        self._section_of(name),
                        name,
                    )

    def _refuse_late_predictions(self, name: str) -> None:
        analysis = self.all_analyses[name]
        if analysis.first_hour() >= 0 or analysis.without_same_day is True or self.described_parts(name):
            return
        for key, model in self.supplied_models(name).items():
            if not model.overlap_reason:
                raise MistakeError(
                    f"a prediction of the index date could be made after an outcome of '{name}' on that date. Start "
                    "the time at risk on day 1, or write after_index: true there, or give an overlap_reason here",
                    "models",
                    key,
                )

    @model_validator(mode="after")
    def _predictors_are_sound(self) -> Self:
        taken = [*ROW_COLUMNS, "index_time"]
        if any(analysis.allows_for_censoring for analysis in self.analyses.values()):
            taken += ["time", "competing"]
        for name, predictor in self.predictors.items():
            if name.lower() in taken:
                raise MistakeError(f"'{name}' is a column of every row; choose another name", "predictors", name)
            if isinstance(predictor, CohortPredictor):
                require_known("cohort", predictor.cohort, self.cohorts, "predictors", name, "cohort")
                if self.cohorts[predictor.cohort].described:
                    raise MistakeError("its cohort is only words, so write {described: WORDS} here", "predictors", name)
            elif isinstance(predictor, Records | ScorePredictor):
                self.check_names(predictor, "predictors", name)
            elif isinstance(predictor, PersonPredictor):
                self.check_names(predictor.demographic(), "predictors", name, "person")
        self._check_formulas()
        for name, model in self.frozen_models.items():
            for used, place in model.predictor_places().items():
                require_known("predictor", used, self.predictors, "models", name, *place)
        return self

    def _check_formulas(self) -> None:
        steps: dict[str, int] = {}
        for name, predictor in self._formulas.items():
            place = "predictors", name, "formula"
            for argument in predictor.arguments:
                require_known("predictor", argument, self.predictors, *place)
                if argument in self._formulas and argument not in steps:
                    raise MistakeError(f"'{argument}' must be defined above the formula that uses it", *place)
            # A formula is computed anew for each use, so this counts every use.
            steps[name] = 1 + sum(steps.get(argument, 0) for argument in predictor.arguments)
            if steps[name] > _MOST_FORMULAS_IN_ONE:
                raise MistakeError(f"it rests on more than {_MOST_FORMULAS_IN_ONE} uses of other formulas", *place)

    @model_validator(mode="after")
    def _recipes_are_sound(self) -> Self:
        for name, family in self.families.items():
            self.check_names(family, "families", name)
            clashes = any(re.fullmatch(rf"{re.escape(name)}(_\d+)?", other) for other in self.predictors)
            if clashes or len(name) > _LONGEST_FAMILY_NAME:
                raise MistakeError(
                    "its members' names would be too long, or clash with a predictor's", "families", name
                )
        for name, recipe in self.recipes.items():
            self._check_recipe(name, recipe)
        if self.families and not self.recipes:
            raise MistakeError("only a recipe can use a family; a frozen model names its predictors", "families")
        return self

    def _check_recipe(self, name: str, recipe: StudyRecipe) -> None:
        place = ("recipes", name)
        if name in self.models or name in self.analyses:
            raise MistakeError("a model or an analysis has this name too", *place)
        if not any(name in analysis.models for analysis in self.analyses.values()):
            raise MistakeError("no analysis lists it among its models", *place)
        for position, used in enumerate(recipe.predictors or ()):
            require_known("predictor or family", used, self._predictors_and_families, *place, "predictors", position)
        for used in recipe.groups():
            require_known("predictor", used, self.predictors, *place, "impute", used)
        for used in recipe.cut_points:
            features = self.predictors.keys() & self.features_of(name)
            require_known("predictor", used, features, *place, "cut_points", used)

    @model_validator(mode="after")
    def _analyses_are_sound(self) -> Self:
        for name, analysis in self.analyses.items():
            for position, model in enumerate(analysis.models):
                require_known("model", model, self.risk_sources, "analyses", name, "models", position)
                if model in analysis.models[:position]:
                    raise MistakeError(f"'{model}' is listed twice", "analyses", name, "models", position)
            self._check_horizons(name)
            if not isinstance(analysis.without_same_day, bool):
                for domain in analysis.without_same_day:
                    require_known("domain", domain, [*DOMAINS, "cohort"], "analyses", name, "without_same_day")
        for name, analysis in self.all_analyses.items():
            place = ("analyses", name) if name in self.analyses else ("recipes", name, "train_on")
            self._check_population(analysis, *place)
            self._check_missing_values(name)
            self._check_times_of_day(name)
            if name in self.recipes and (described := self.described_parts(name)):
                raise MistakeError(f"it is trained on OMOP data, and '{described[0]}' is only words", "recipes", name)
        for position, subgroup in enumerate(self.measures.subgroups):
            known = ("age", *TRAITS, *self.predictors)
            require_known("trait or predictor", subgroup.by, known, "measures", "subgroups", position)
        return self

    def _check_horizons(self, name: str) -> None:
        analysis = self.analyses[name]
        horizon = horizon_of(analysis.days, analysis.hours)
        for position, key in enumerate(analysis.models):
            model = self.risk_sources[key]
            if not isinstance(model, Model) or not model.horizons:
                continue
            if horizon is None or not model.own_horizon(horizon):
                raise other_horizon(key, model.horizons, horizon).inside("analyses", name, "models", position)
            if len(model.horizons) > 1:
                raise MistakeError("a built study holds one model for each horizon. Build it again", "models", key)

    def _check_population(self, analysis: Analysis, *place: str) -> None:
        require_known("cohort", analysis.target, self.cohorts, *place, "target")
        require_known("cohort", analysis.outcome, self.cohorts, *place, "outcome")
        require_known("cohort or word", analysis.competing, ["death", "none", *self.cohorts], *place, "competing")
        if isinstance(analysis.every, tuple):
            for records in analysis.every:
                self.check_names(records, *place, "every")
        for name in analysis.in_condition:
            require_known("predictor", name, self.predictors, *place, "keep_if")
        if analysis.require:
            for required in analysis.require.of:
                require_known("predictor that can be missing", required, self._can_be_missing, *place, "require")

    def _check_missing_values(self, name: str) -> None:
        """Every model must say what it does with a missing value, unless the analysis drops the rows that lack it."""
        analysis = self.all_analyses[name]
        may_be_missing = set(self._can_be_missing)
        # A required value is looked for among the records of the index date too, which a model may not see.
        if not analysis.without_same_day:
            may_be_missing -= self.known_in(name)
        if not may_be_missing:
            return
        for model in analysis.models:
            if unhandled := sorted(self.risk_sources[model].unhandled_missing() & may_be_missing):
                raise MistakeError(
                    f"it does not say what to do where {', '.join(unhandled)} is missing. Give a value under "
                    f"'impute', or drop such rows with 'require' in the analysis '{name}'",
                    "models",
                    model,
                )

    def _check_times_of_day(self, name: str) -> None:
        analysis = self.all_analyses[name]
        if analysis.is_timed or analysis.every:
            return
        for used in (*self.computed_for(name), *self._inputs_of_models(name)):
            if self._predictors_and_families[used].needs_times:
                raise MistakeError(
                    f"it counts from a time of day, and the rows of '{name}' have none. "
                    "Give that analysis 'hours', or after_index: true",
                    self._section_of(used),
                    used,
                )

    def _section_of(self, name: str) -> str:
        return "families" if name in self.families else "predictors"
