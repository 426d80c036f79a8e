"""What is known of a person at an index row. Where no record is found, a predictor of events is 0."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Tag, model_validator

from phenotypes.criteria import Demographic, Records
from phenotypes.definition import Definition, Label, MistakeError, Prose
from phenotypes.windows import Timed

GENDERS = {"male": 8507, "female": 8532}


class PersonPredictor(Definition):
    """Age in years, or 1 for a gender or for a person who passes some filters."""

    person: Annotated[
        Annotated[Literal["age", "male", "female"], Tag("<Word>")] | Annotated[Demographic, Tag("<Filters>")],
        Discriminator(lambda value: "<Filters>" if isinstance(value, dict | Demographic) else "<Word>"),
    ]
    description: Prose = ""

    def demographic(self) -> Demographic | None:
        """The filters that make it 1; None for age."""
        if isinstance(self.person, Demographic):
            return self.person
        return None if self.person == "age" else Demographic.model_validate({"gender": GENDERS[self.person]})

    def uses_age(self) -> bool:
        demographic = self.demographic()
        return demographic is None or "age" in dict(demographic.filters)


class EventPredictor(Timed):
    """Events in a window around the index date, whether or not they lie in an observation period."""

    take: Literal["presence", "count"] = "presence"
    description: Prose = ""
    overlap_reason: Label | None = None  # why its window may reach into the time at risk

    @model_validator(mode="after")
    def _counts_from_the_index_date(self) -> Self:
        if not (self.days or self.ends or self.overlaps):
            raise MistakeError("a predictor needs a window, such as days: [-365, -1]")
        for key in Timed.model_fields:
            if any(day and day.anchor != "start" for w in getattr(self, key) for day in (w.first, w.last)):
                raise MistakeError("a predictor's window is in days from the index date", key)
        return self

    def last_day(self) -> int | None:
        """The last day on which an event that counts can start; None where there is no such day."""
        windows = (*self.start_windows(), *self.end_windows())
        return min((window.last.offset for window in windows if window.last), default=None)


class RecordPredictor(EventPredictor, Records):
    @classmethod
    def rival_keys(cls) -> Collection[str]:
        return ("person", "cohort")


class CohortPredictor(EventPredictor):
    cohort: Label


def _kind(value: Any) -> str:
    if isinstance(value, Definition):
        return f"<{type(value).__name__}>"
    keys = value if isinstance(value, dict) else ()
    return "<PersonPredictor>" if "person" in keys else "<CohortPredictor>" if "cohort" in keys else "<RecordPredictor>"


Predictor = Annotated[
    Annotated[PersonPredictor, Tag("<PersonPredictor>")]
    | Annotated[CohortPredictor, Tag("<CohortPredictor>")]
    | Annotated[RecordPredictor, Tag("<RecordPredictor>")],
    Discriminator(_kind),
]
