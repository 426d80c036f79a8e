"""A predictor is something known of a person at an index row. Without a record, events are 0 and values are missing."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Discriminator, Field, Tag, model_validator

from fieldtest_core.field_types import Label, Name, Prose
from fieldtest_core.formulas import FormulaText, parse_formula
from fieldtest_core.mistakes import MistakeError, require_known
from fieldtest_core.strict_model import Fields, StrictModel
from phenotypes.language.criteria import Demographic, Records
from phenotypes.language.domains import DOMAINS
from phenotypes.language.filters import ConceptId
from phenotypes.language.units import Conversion, UnitId, conversions_to, with_conversions
from phenotypes.language.windows import Day, Timed, Window, WrittenHours, first_day_of, last_day_of

GENDERS = {"male": 8507, "female": 8532}
PersonWord = Literal["age", "exact_age", "age_months", "month", "male", "female"]
EventTake = Literal[
    "presence", "count", "concepts", "start_dates", "length", "days_so_far", "days_left", "last_by_unit"
]
ValueTake = Literal["last", "first", "min", "max", "mean", "days_since", "hours_since"]
_MOST_RESULTS = 1_000
_MOST_CATEGORIES = 1_000
_MOST_CONVERSIONS = 1_100  # This leaves room for the built-in ones beside 1,000 of an author's.


class BasePredictor(StrictModel):
    """Has the properties that every predictor shares. Each kind of predictor overrides those that differ for it."""

    @property
    def can_be_missing(self) -> bool:
        """Tells whether a row may lack its value. A predictor of events is 0 where there is no record."""
        return False

    @property
    def needs_times(self) -> bool:
        """Tells whether it counts from a time of day, which only some populations have."""
        return False

    @property
    def person_word(self) -> PersonWord | None:
        """Gives the word for what it reads of the person, such as "age"."""
        return None

    @property
    def has_unit(self) -> bool:
        """Tells whether it is a measured value that is converted to one unit."""
        return False

    @property
    def reason_to_overlap(self) -> str | None:
        """Gives the author's reason why its window may reach into the time at risk."""
        return None

    @property
    def arguments(self) -> list[str]:
        """Lists the other predictors that it is computed from."""
        return []


class PersonPredictor(BasePredictor):
    """Gives an age or the index date's month, or gives 1 if the person has a gender or passes some filters."""

    person: Annotated[
        Annotated[PersonWord, Tag("<Word>")] | Annotated[Demographic, Tag("<Filters>")],
        Discriminator(lambda value: "<Filters>" if isinstance(value, dict | Demographic) else "<Word>"),
    ]
    description: Prose = ""
    basic_columns: bool = False  # The month and day of birth are not taken from birth_datetime.

    @property
    def can_be_missing(self) -> bool:
        return self.person == "age_months"  # The CDM does not require a month of birth.

    @property
    def person_word(self) -> PersonWord | None:
        return None if isinstance(self.person, Demographic) else self.person

    def demographic(self) -> Demographic | None:
        """Returns the filters that make it 1, or None if it is an age or a month."""
        if isinstance(self.person, Demographic):
            return self.person
        return Demographic.model_validate({"gender": GENDERS[self.person]}) if self.person in GENDERS else None

    def uses_age(self) -> bool:
        demographic = self.demographic()
        return "age" in dict(demographic.filters) if demographic else self.person != "month"


class FormulaPredictor(BasePredictor):
    """Is computed from the predictors above it. It is missing where it needs a missing value, or is undefined."""

    formula: FormulaText
    description: Prose = ""

    @property
    def can_be_missing(self) -> bool:
        return True

    @property
    def arguments(self) -> list[str]:
        return parse_formula(self.formula).names()


class CareSitePredictor(BasePredictor):
    """Gives 1 if the person is at this care site on the index date, as FeatureExtraction finds it."""

    care_site: Annotated[int, Field(strict=True, ge=0, lt=2**63)]
    description: Prose = ""


class DescribedPredictor(BasePredictor):
    """Is only words. A site supplies its values as a column of a table of rows."""

    described: Annotated[Prose, Field(min_length=1)]
    flag: bool = False  # It is 0 or 1, and otherwise any number.
    may_be_missing: bool = False
    plausible: tuple[float, float] | None = None  # A value must lie in this range, ends included.

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.plausible and self.plausible[0] >= self.plausible[1]:
            raise MistakeError("expected the lowest value and then the highest", "plausible")
        if self.flag and (self.plausible or self.may_be_missing):
            raise MistakeError("a flag is 0 or 1 in every row. For anything else, leave this out", "flag")
        return self

    @property
    def description(self) -> str:
        return ""

    @property
    def can_be_missing(self) -> bool:
        return self.may_be_missing


class WindowPredictor(BasePredictor, Timed):
    """Looks at the records in a window around the index row, whether or not they lie in an observation period."""

    hours: WrittenHours | None = None  # The record must start in this window.
    under_way: bool = False  # At the index time, the record must have started and not yet ended.
    description: Prose = ""
    overlap_reason: Label | None = None  # This says why its window may reach into the time at risk.

    @model_validator(mode="after")
    def _counts_from_the_index_date(self) -> Self:
        if not (self.days or self.ends or self.overlaps or self.needs_times):
            raise MistakeError("a predictor needs a window, such as days: [-365, -1]")
        windows = {"days": self.days, "ends": self.ends, "overlaps": self.overlaps}
        if self.hours:
            windows["hours"] = (self.hours,)
        for key, listed in windows.items():
            if any(day and day.anchor != "start" for window in listed for day in (window.first, window.last)):
                raise MistakeError("a predictor's window counts from the index date", key)
        return self

    @property
    def needs_times(self) -> bool:
        return bool(self.hours or self.under_way)

    @property
    def reason_to_overlap(self) -> str | None:
        return self.overlap_reason

    def first_day(self) -> int | None:
        """Returns the first day on which a record that counts can start, or None if there is no limit."""
        return first_day_of(self.start_windows())

    def last_day(self) -> int | None:
        """Returns the last day on which its windows of days let a record start, or None if they set no limit."""
        return last_day_of((*self.start_windows(), *self.end_windows()))

    def last_hour(self) -> int | None:
        """Returns the last hour at which a record can start. A window that ends on day 0 ends at the index time."""
        ends = [self.hours.last.offset] if self.hours and self.hours.last else []
        if self.under_way or self.last_day() == 0:
            ends.append(0)
        return min(ends, default=None)

    def before_the_index_date(self) -> Self:
        return self.model_copy(update={"days": (*self.days, Window(None, Day(-1)))})


class EventPredictor(WindowPredictor):
    take: EventTake = "presence"

    @model_validator(mode="after")
    def _has_what_it_takes(self) -> Self:
        needed = {"concepts": "concept", "last_by_unit": "unit_digits"}.get(self.take)
        if needed and not (isinstance(self, Records) and needed in DOMAINS[self.domain].attributes):
            raise MistakeError(f"these records have nothing of which to take {self.take}", "take")
        return self

    @property
    def can_be_missing(self) -> bool:
        return self.take == "last_by_unit"


class RecordPredictor(EventPredictor, Records):
    @classmethod
    def keys_of_other_kinds(cls) -> Collection[str]:
        return ("person", "cohort", "formula", "score", *ValuePredictor.model_fields)

    @classmethod
    def from_written(cls, data: Any) -> Any:
        if isinstance(data, dict):
            require_known("value", data.get("take", "count"), (*get_args(EventTake), *get_args(ValueTake)), "take")
            for key in data.keys() & ValuePredictor.model_fields.keys() - cls.model_fields.keys():
                raise MistakeError("this goes with a value; say which one, as in take: last", key)
        return super().from_written(data)


class CohortPredictor(EventPredictor):
    cohort: Label


class ValuePredictor(WindowPredictor, Records):
    """Takes a number from the records in a window. It skips the values that it cannot use, and counts them."""

    take: ValueTake
    in_unit: UnitId | None = None
    convert: Annotated[dict[UnitId, Conversion], Field(max_length=_MOST_CONVERSIONS)] = {}
    plausible: tuple[float, float] | None = None  # A converted value must lie in this range, ends included.
    # This gives the number that stands for each coded result.
    results: Annotated[dict[ConceptId, float], Field(max_length=_MOST_RESULTS)] = {}

    @classmethod
    def with_defaults(cls, fields: Fields) -> Fields:
        return with_conversions(fields)

    def to_written(self) -> Any:
        built_in = {} if self.in_unit is None else conversions_to(self.in_unit)
        own = {unit: conversion for unit, conversion in self.convert.items() if conversion != built_in.get(unit)}
        return StrictModel.to_written(self.model_copy(update={"convert": own}))

    @model_validator(mode="after")
    def _says_how_to_read_a_value(self) -> Self:
        for key, given in (("ends", self.ends), ("overlaps", self.overlaps), ("under_way", self.under_way)):
            if given:
                raise MistakeError("a value is taken from the records that start in a window of days or hours", key)
        for_numbers = {"in_unit": self.has_unit, "convert": self.convert, "plausible": self.plausible}
        numeric = [key for key, given in for_numbers.items() if given]
        if not self.reads_values:
            if numeric or self.results:
                raise MistakeError(f"{self.take} reads no value", [*numeric, "results"][0])
        elif ("result" if self.results else "value") not in DOMAINS[self.domain].attributes:
            raise MistakeError(f"{self.domain} records have no such value; take presence, count or days_since", "take")
        elif self.results and numeric:
            raise MistakeError("coded results have no unit or range", numeric[0])
        elif not self.results and self.in_unit is None:
            raise MistakeError("a value needs in_unit: the id of a unit's concept, or none. Coded values need results")
        if self.plausible and self.plausible[0] >= self.plausible[1]:
            raise MistakeError("expected the lowest value and then the highest", "plausible")
        if self.in_unit in self.convert:
            raise MistakeError("this is the unit to convert to, so it cannot be converted", "convert")
        return self

    @property
    def can_be_missing(self) -> bool:
        return True

    @property
    def has_unit(self) -> bool:
        return self.in_unit is not None

    @property
    def reads_values(self) -> bool:
        return not self.take.endswith("_since")

    def conversions(self) -> dict[int, Conversion]:
        """Lists every unit whose values can be used, starting with the predictor's own."""
        if self.in_unit is None:
            return {}
        return {self.in_unit: Conversion(times=1, plus=0)} | self.convert


class Family(RecordPredictor):
    """Stands for many predictors: one for each of the commonest concepts at the site that develops a model."""

    each: Literal["concept", "ancestor"]
    most: Annotated[int, Field(strict=True, ge=1, le=5_000)] = 100

    @model_validator(mode="after")
    def _has_concepts(self) -> Self:
        if self.take not in ("presence", "count"):
            raise MistakeError("a family takes the presence or the count of its records", "take")
        if DOMAINS[self.domain].concept is None or self.first:
            raise MistakeError("a family needs records that have a concept, and takes all of them", "each")
        return self

    def member(self, concept_set: str) -> RecordPredictor:
        fields = {name: getattr(self, name) for name in RecordPredictor.model_fields}
        return RecordPredictor.model_construct(**fields).model_copy(update={"concepts": concept_set})


class ScoreCategory(StrictModel):
    """Gives points for a record of a concept set, or to a person who passes some filters."""

    points: Annotated[float, Field(ge=-1_000, le=1_000)]
    concepts: Label | None = None
    person: Demographic | None = None
    group: Label | None = None  # Of the categories of one group, only the one with the most points counts.

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if (self.concepts is None) == (self.person is None):
            raise MistakeError("a category has either 'concepts' or 'person'")
        return self


class ScorePredictor(WindowPredictor):
    """Adds up the points of the categories that a person has, as a comorbidity index does."""

    score: Label  # This is its name for readers.
    domain: str = "condition"
    categories: Annotated[dict[Name, ScoreCategory], Field(min_length=1, max_length=_MOST_CATEGORIES)]

    @model_validator(mode="after")
    def _reads_concepts(self) -> Self:
        require_known("domain", self.domain, [name for name, domain in DOMAINS.items() if domain.concept], "domain")
        return self

    def parts(self) -> dict[str, PersonPredictor | RecordPredictor]:
        """Gives each category as a predictor of 0 or 1."""
        window = {name: getattr(self, name) for name in WindowPredictor.model_fields}
        parts: dict[str, PersonPredictor | RecordPredictor] = {}
        for name, category in self.categories.items():
            if category.person:
                parts[name] = PersonPredictor(person=category.person)
            else:
                parts[name] = RecordPredictor.model_construct(domain=self.domain, concepts=category.concepts, **window)
        return parts

    def groups(self) -> list[list[str]]:
        """Lists the names of the categories by group. A category without a group stands alone."""
        groups: dict[object, list[str]] = {}
        for position, (name, category) in enumerate(self.categories.items()):
            groups.setdefault(category.group or position, []).append(name)
        return list(groups.values())


def _kind(value: Any) -> str:
    if isinstance(value, StrictModel):
        return f"<{type(value).__name__}>"
    keys = value if isinstance(value, dict) else {}
    if "described" in keys:
        return "<DescribedPredictor>"
    if "person" in keys:
        return "<PersonPredictor>"
    if "cohort" in keys:
        return "<CohortPredictor>"
    if "formula" in keys:
        return "<FormulaPredictor>"
    if "care_site" in keys:
        return "<CareSitePredictor>"
    if "score" in keys:
        return "<ScorePredictor>"
    return "<ValuePredictor>" if keys.get("take") in get_args(ValueTake) else "<RecordPredictor>"


Predictor = Annotated[
    Annotated[PersonPredictor, Tag("<PersonPredictor>")]
    | Annotated[FormulaPredictor, Tag("<FormulaPredictor>")]
    | Annotated[CareSitePredictor, Tag("<CareSitePredictor>")]
    | Annotated[DescribedPredictor, Tag("<DescribedPredictor>")]
    | Annotated[CohortPredictor, Tag("<CohortPredictor>")]
    | Annotated[RecordPredictor, Tag("<RecordPredictor>")]
    | Annotated[ScorePredictor, Tag("<ScorePredictor>")]
    | Annotated[ValuePredictor, Tag("<ValuePredictor>")],
    Discriminator(_kind),
]


def with_bins_written_out(predictors: Any) -> Any:
    """Replaces `x: {bins: [window, window]}` with x_1 and x_2, each of which has one of these windows of days."""
    if not isinstance(predictors, dict):
        return predictors
    found = {}
    for name, item in predictors.items():
        if not (isinstance(item, dict) and "bins" in item):
            found[name] = item
            continue
        if "days" in item or not isinstance(item["bins"], list) or not 0 < len(item["bins"]) <= 100:
            raise MistakeError("expected up to 100 windows in place of days, such as [[-365, -31], [-30, -1]]", name)
        for number, window in enumerate(item["bins"], start=1):
            if f"{name}_{number}" in predictors:
                raise MistakeError(f"its bin {number} would have the name of '{name}_{number}'", name)
            try:
                days = Window.read(window)
            except MistakeError as mistake:
                raise mistake.inside(name, "bins", number - 1) from None
            found[f"{name}_{number}"] = {key: value for key, value in item.items() if key != "bins"} | {"days": days}
    return found
