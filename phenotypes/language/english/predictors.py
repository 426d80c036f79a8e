"""Words predictors, scores and families of predictors."""

from collections.abc import Iterator, Mapping

from fieldtest_core.wording import Line
from phenotypes.language.concept_sets import ConceptSet
from phenotypes.language.english.concept_sets import AS_FEATURE_EXTRACTION, concept_set
from phenotypes.language.english.criteria import criterion, records_line, value_text
from phenotypes.language.english.times import timing_of
from phenotypes.language.predictors import (
    CareSitePredictor,
    CohortPredictor,
    DescribedPredictor,
    Family,
    FormulaPredictor,
    PersonPredictor,
    Predictor,
    ScorePredictor,
    ValuePredictor,
)
from phenotypes.language.units import Conversion, unit_name

_OF_THE_PERSON = {
    "age": "the index year minus the year of birth",
    "exact_age": "the years since birth, with fractions; an unknown birthday is the middle of its month or year",
    "age_months": "whole months since birth; missing without a month of birth",
    "month": "the index date's month, from 1 to 12",
}
_TAKEN = {
    "last": "the last value of any",
    "first": "the first value of any",
    "min": "the lowest value of any",
    "max": "the highest value of any",
    "mean": "the mean value of each",
    "days_since": "the days since the start of the latest",
    "hours_since": "the hours since the start of the latest",
}
_TAKEN_OF_EVENTS = {
    "count": "the number of",
    "concepts": "the number of different concepts among",
    "start_dates": "the number of different start dates among",
    "length": "the longest length in days, counted up to the window's end or the index date at most, or else 0, among",
    "days_so_far": "the days since the earliest start, or else 0, among",
    "days_left": "the days until the latest end, or else 0, among",
    "last_by_unit": "the lowest value of the last day, added up over the units and not converted, among",
}


def score(item: ScorePredictor, concept_sets: Mapping[str, ConceptSet] | None = None) -> Line:
    """Gives a line to each category. With `concept_sets`, that line holds its concepts in place of their set's name."""
    timing = ", ".join(timing_of(item, "index"))
    notes = []
    lines = []
    for group in item.groups():
        own = []
        for name in group:
            category = item.categories[name]
            tests = [criterion(category.person).text if category.person else f'"{category.concepts}"']
            if concept_sets and category.concepts:
                tests = [line.text for line in concept_set(concept_sets[category.concepts])]
            if AS_FEATURE_EXTRACTION in tests:
                tests.remove(AS_FEATURE_EXTRACTION)
                notes = [Line(AS_FEATURE_EXTRACTION)]
            own.append(
                Line(f"{value_text(category.points)} for {name.replace('_', ' ')}. {'. '.join(map(_capital, tests))}")
            )
        lines += own if len(own) == 1 else [Line("The highest of:", tuple(own))]
    text = f"{item.score}, the sum of these points, from {item.domain.replace('_', ' ')} records {timing}:"
    return Line(text, (*lines, *notes))


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def predictor(item: Predictor) -> Line:
    if isinstance(item, ScorePredictor):
        return score(item)
    if isinstance(item, DescribedPredictor):
        limits = []
        if item.plausible:
            low, high = map(value_text, item.plausible)
            limits.append(Line(f"From {low} to {high}."))
        return Line(f"each site supplies it, by these words: {item.described}", tuple(limits))
    if isinstance(item, PersonPredictor):
        test = item.demographic()
        return Line(f"1 if {criterion(test).text}" if test else _OF_THE_PERSON[str(item.person)])
    if isinstance(item, ValuePredictor):
        line = records_line(item, _TAKEN[item.take], timing=timing_of(item, "index"))
        return Line(line.text, (*line.under, *_how_values_are_read(item)))
    if isinstance(item, FormulaPredictor):
        return Line(f"{item.formula}; missing where that cannot be computed")
    if isinstance(item, CareSitePredictor):
        return Line(
            f"1 if the care site on the index date is {item.care_site}: the ward's, the visit's or the person's"
        )
    taken = _TAKEN_OF_EVENTS.get(item.take)
    timing = timing_of(item, "index")
    if isinstance(item, CohortPredictor):
        lead = f"{taken} intervals" if taken else "1 if there is an interval"
        return Line(", ".join([f'{lead} of the cohort "{item.cohort}"', *timing]))
    return records_line(item, taken or "1 if there is a", bool(taken), timing)


def _how_values_are_read(item: ValuePredictor) -> Iterator[Line]:
    if item.results:
        listed = ", ".join(f"concept {concept} as {value_text(number)}" for concept, number in item.results.items())
        yield Line(f"Coded results are read: {listed}. Any other is not used.")
    if item.in_unit is not None:
        text = f"In {unit_name(item.in_unit)}"
        if item.convert:
            text += f", converted from {'; '.join(_conversion(unit, by) for unit, by in item.convert.items())}"
        yield Line(f"{text}. A value in any other unit is not used.")
    if item.plausible:
        low, high = map(value_text, item.plausible)
        yield Line(f"A value below {low} or above {high} is not used.")


def _conversion(unit: int, conversion: Conversion) -> str:
    text = f"{unit_name(unit)} times {conversion.times:.6g}"
    return f"{text} plus {conversion.plus:.6g}" if conversion.plus else text


def family(item: Family) -> Line:
    line = predictor(item)
    members = "concepts" if item.each == "concept" else "concepts or their ancestors"
    return Line(f"for each of up to {item.most:,} common {members}, {line.text}", line.under)
