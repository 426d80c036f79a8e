"""A study in plain English: for the site that must approve it, and for the report's methods."""

from collections.abc import Iterable, Iterator

from phenotypes import english
from phenotypes.english import Line
from phenotypes.predictors import WindowPredictor
from study_packages.disclosure.policy import Policy
from study_packages.measures import HOSPITALS
from study_packages.study import Analysis, Model, Study


def describe(study: Study) -> list[Line]:
    """One line for each section that the study has."""
    sections = {
        "Analyses": [_titled(name, item.description, _analysis(item)) for name, item in study.analyses.items()],
        "Cohorts": [_titled(name, item.description, english.cohort(item)) for name, item in study.cohorts.items()],
        "Criteria": [Line(name, (english.criterion(item),)) for name, item in study.criteria.items()],
        "Predictors": [_predictor(study, name) for name in study.predictors],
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
    core = [
        "For each analysis: the numbers of rows, outcomes and persons, and the rows left after each rule.",
        f"For each model: {statistics}, with standard errors.",
        "For each model: up to 100 groups of similar risk, each with its outcomes, other rows and mean risk, "
        "and whether they are fine enough for each of the study's thresholds.",
        "Of the vocabulary: its version, the study's concepts that it lacks, and a digest of each concept set.",
        "Any table that the site declares it has no data for, and the concept sets that its own map touches.",
        "The site's name, own description and minimum cell, the runner's version, and a sequence number.",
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


def _predictor(study: Study, name: str) -> Line:
    predictor = study.predictors[name]
    line = english.predictor(predictor)
    under = [*line.under, *([Line(predictor.description)] if predictor.description else [])]
    if isinstance(predictor, WindowPredictor) and predictor.overlap_reason:
        under.append(Line(f"Its window may reach into the time at risk, because: {predictor.overlap_reason}"))
    return Line(f"{name}: {line.text}", tuple(under))


def _model(model: Model) -> list[Line]:
    return [Line(text) for text in model.describe()]
