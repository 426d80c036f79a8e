"""A study in plain English: for the site that must approve it, and for the report's methods."""

from collections.abc import Iterable, Iterator

from phenotypes import english
from phenotypes.english import Line
from phenotypes.predictors import Predictor, WindowPredictor
from study_packages.disclosure.policy import Policy
from study_packages.measures import HOSPITALS
from study_packages.study import Analysis, Study
from study_packages.study_models import Model


def describe(study: Study) -> list[Line]:
    """One line for each section that the study has."""
    sections = {
        "Analyses": [_titled(name, item.description, _analysis(item)) for name, item in study.analyses.items()],
        "Cohorts": [_titled(name, item.description, english.cohort(item)) for name, item in study.cohorts.items()],
        "Criteria": [Line(name, (english.criterion(item),)) for name, item in study.criteria.items()],
        "Predictors": [_named(name, english.predictor(item), item) for name, item in study.predictors.items()],
        "Families of predictors": [_named(name, english.family(item), item) for name, item in study.families.items()],
        "Recipes": [_titled(name, item.description, _recipe(study, name)) for name, item in study.recipes.items()],
        "Models": [_titled(name, item.description, _model(item)) for name, item in study.models.items()],
        "Concept sets": [
            _titled(name, item.description, english.concept_set(item)) for name, item in study.concept_sets.items()
        ],
    }
    return [Line(title, tuple(lines)) for title, lines in sections.items() if lines]


def protection(policy: Policy) -> list[Line]:
    """How counts are protected, and what that asks of a site."""
    rounding = {
        "nothing": "Counts are exact.",
        "tables": f"Totals are exact. Counts by risk are rounded to multiples of {policy.base}.",
        "everything": f"All counts are rounded to multiples of {policy.base}, because the study's analyses overlap.",
    }
    return [
        Line(f"The minimum cell is {policy.min_cell}: smaller groups are merged with their neighbours or withheld."),
        Line(rounding[policy.rounded]),
        Line(
            f"An analysis needs at least {policy.fewest_outcomes()} outcomes, and as many rows without one. "
            "With fewer, only the status 'too few' leaves."
        ),
    ]


def what_leaves(study: Study) -> list[Line]:
    """The core, and then each part that a site may withhold, under the name for that."""
    measures = study.measures
    statistics = "AUROC, AUPRC, maximum F-beta, Brier score, expected outcomes, calibration intercept and slope"
    always = [
        "Of the vocabulary: its version, the study's concepts that it lacks, and a digest of each concept set.",
        "Any table that the site declares it has no data for, and the concept sets that its own map touches.",
        "The site's name, own description and minimum cell, the runner's version, and a sequence number.",
    ]
    if study.recipes:
        trained = [
            "For each recipe: the trained model, as rounded coefficients, weights or trees, with its imputed values. "
            "No coefficient or leaf rests on fewer persons than the minimum cell.",
            "Its rounded numbers of rows, outcomes and persons, and the chosen setting.",
            f"On held-out persons: their rounded numbers, and {statistics}.",
            "With five or more splits, the mean and SD over them of AUROC, AUPRC and the measures at a risk of 0.5.",
            "For each predictor that it uses: the mean absolute SHAP value, the share of rows that have it, and for "
            "one with over 20 values its mean and SD. For a family, the concepts that it uses.",
        ]
        return [*map(Line, trained + always)]
    core = [
        "For each analysis: the numbers of rows, outcomes and persons, and the rows left after each rule.",
        f"For each model: {statistics}, with standard errors.",
        "For each model: up to 100 groups of similar risk, each with its outcomes, other rows and mean risk, "
        "and whether they are fine enough for each of the study's thresholds.",
        *always,
    ]
    optional = {
        name: f"rounded counts and the same statistics for: {'; '.join(labels)}"
        for name, labels in measures.groupings().items()
    } | {
        HOSPITALS: "rounded counts and the same statistics for each hospital of a pooled database, under a number",
        "table1": "for each predictor, the share of rows that have it and, if it has over 20 values, its mean and SD; "
        "for a value, also the shares in which one was passed over for its unit or as implausible",
        "follow_up": "the share of rows without the outcome that were followed for less than the time at risk",
        "associations": "for each predictor, how far its effect on the outcome is from the model's",
        "comparisons": "for two models of one analysis, the standard error of the difference between their AUROCs",
    }
    parts = tuple(Line(f"{name}: {optional[name]}") for name in measures.optional_parts())
    return [*map(Line, core), *([Line("Unless the site keeps it back with --withhold NAME:", parts)] if parts else [])]


def _titled(name: str, description: str, lines: Iterable[Line]) -> Line:
    return Line(f"{name}: {description}" if description else name, tuple(lines))


def _analysis(analysis: Analysis) -> Iterator[Line]:
    yield from english.population(analysis)
    if hidden := analysis.without_same_day:
        kinds = "" if isinstance(hidden, bool) else f"{' or '.join(hidden)} "
        yield Line(f"Predictors see no {kinds}record of the index date.")
    yield Line(f"Models: {', '.join(analysis.models)}.")


def _named(name: str, line: Line, predictor: Predictor) -> Line:
    under = [*line.under, *([Line(predictor.description)] if predictor.description else [])]
    if isinstance(predictor, WindowPredictor) and predictor.overlap_reason:
        under.append(Line(f"Its window may reach into the time at risk, because: {predictor.overlap_reason}"))
    return Line(f"{name}: {line.text}", tuple(under))


def _recipe(study: Study, name: str) -> Iterator[Line]:
    recipe = study.recipes[name]
    yield Line("Trained on:", tuple(english.population(study.named_populations()[name])))
    yield Line(f"Predictors: {', '.join(study.features_of(name))}.")
    for candidate in recipe.all_candidates():
        axes = (f"{key} {' or '.join(map(str, own))}" for key, own in candidate.axes().items() if own != (None,))
        yield Line(f"{candidate.learner}, with {'; '.join(axes)}.")
    split = recipe.split
    held_out = f"whose first row is from {split.test_from} on" if split.test_from else f"({split.test_share:.0%})"
    repeats = f", {recipe.repeats} times" * (recipe.repeats > 1)
    yield Line(
        f"Some persons {held_out} are held out{repeats}. "
        f"Settings are chosen by {recipe.select_by.upper()} in {recipe.folds} folds of the others."
    )
    if recipe.early_stopping:
        yield Line(f"Boosting and networks stop after {recipe.early_stopping} rounds without gain.")
    if recipe.resampling:
        yield Line(f"Training rows are resampled by {recipe.resampling.method}, and the risks calibrated afterwards.")
    by_group = f"the median by {', '.join(recipe.groups())}" if recipe.groups() else recipe.impute
    yield Line(f"A missing value is {'left to the trees' if recipe.impute == 'none' else f'set to: {by_group}'}.")


def _model(model: Model) -> list[Line]:
    return [Line(text) for text in model.describe()]
