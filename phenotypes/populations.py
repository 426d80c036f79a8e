"""How a cohort's entries become index rows with an outcome. The rules are PatientLevelPrediction's."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from phenotypes.criteria import Dates
from phenotypes.definition import MAX_DAYS, Date, Days, Definition, Label, MistakeError
from phenotypes.windows import Day, WrittenWindow

Step = Literal["entries", "dates", "person", "first_entry", "washout", "prior_outcome", "follow_up"]


def _ever(value: Any) -> Any:
    return MAX_DAYS if value == "ever" else value


class Population(Definition):
    target: Label
    outcome: Label
    days: WrittenWindow  # the time at risk, which also stops where observation does
    index: Literal["start", "end"] = "start"  # the date of the entry that is day 0
    stop_at_exit: bool = False
    index_dates: Dates | None = None
    follow_up_until: Date | None = None  # nothing after this date is seen
    first_entry_only: bool = False
    washout: Days = 0
    prior_outcome_lookback: Annotated[Days, BeforeValidator(_ever)] | None = None
    min_follow_up: Days | None = None  # last day at risk minus first day at risk
    keep_cases: bool = True  # a row with the outcome stays, however short its follow-up

    @model_validator(mode="after")
    def _has_time_at_risk(self) -> Self:
        first, last = self.days.first, self.days.last
        if first is None or first.anchor not in ("start", "end"):
            raise MistakeError(
                "the time at risk starts on a day that counts from the entry, such as 1 or end+1", "days"
            )
        if last and last.anchor == first.anchor and (self.min_follow_up or 0) > last.offset - first.offset:
            raise MistakeError(
                f"nobody can have it: the last day at risk is {last.offset - first.offset} days after the first",
                "min_follow_up",
            )
        return self

    @property
    def first_day(self) -> Day:
        assert self.days.first
        return self.days.first

    def population(self) -> "Population":
        """This value without what a subclass adds, so that equal populations compare equal."""
        return Population.model_construct(**{name: getattr(self, name) for name in Population.model_fields})

    def steps(self) -> tuple[Step, ...]:
        """The lines of its attrition table: all entries, then each rule in the order in which it applies."""
        applies: dict[Step, object] = {
            "entries": True,
            "dates": self.index_dates or self.follow_up_until,
            "person": True,
            "first_entry": self.first_entry_only,
            "washout": self.washout,
            "prior_outcome": self.prior_outcome_lookback is not None,
            "follow_up": self.min_follow_up is not None,
        }
        return tuple(step for step, wanted in applies.items() if wanted)
