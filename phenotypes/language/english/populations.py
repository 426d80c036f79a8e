"""Words a population's rows, its outcome, its follow-up and the lines of its attrition table."""

from collections.abc import Iterator

from fieldtest_core.wording import Line, counted
from phenotypes.language.english.criteria import records_line
from phenotypes.language.english.times import dates_text, hours_text, window_text
from phenotypes.language.populations import Population, Step
from phenotypes.language.windows import MAX_DAYS


def population(item: Population) -> Iterator[Line]:
    if isinstance(item.every, tuple):
        kinds = tuple(records_line(records, "each") for records in item.every)
        yield Line(f'One row for each time, during an entry into "{item.target}", of:', kinds)
    elif item.every:
        yield Line(f'One row at the end of each day of an entry into "{item.target}".')
    else:
        yield Line(f'One row per entry into "{item.target}", with the entry\'s {item.index} as its index date.')
    yield Line(outcome(item))
    yield Line(follow_up(item))
    yield Line("A row is kept if:", tuple(Line(step(item, name)) for name in item.steps()[1:]))
    if item.per == "person":
        yield Line(
            "Each person then counts once, at their highest risk. "
            "For a case, rows after the last that has the outcome are left aside."
        )


def outcome(item: Population) -> str:
    when = []
    if item.days:
        when.append(window_text(item.days, "index"))
    if item.hours:
        when.append(hours_text(item.hours))
    if item.after_index:
        when.append("after the index time")
    stops = ["follow-up ends" if item.allows_for_censoring else "observation ends"]
    if item.stop_at_exit:
        stops.append("the person leaves the target")
    if item.follow_up_until:
        stops.append(f"the study ends on {item.follow_up_until}")
    return f'The outcome is an entry into "{item.outcome}" {" and ".join(when)}, until {" or ".join(stops)}.'


def follow_up(item: Population) -> str:
    """Says which risk is estimated, by saying what becomes of the persons who leave or die."""
    if not item.allows_for_censoring:
        return "A person who leaves observation or dies before the end of that time counts as not having the outcome."
    leaving = "A person who is lost to follow-up is allowed for by the weights of similar persons who stay."
    if item.competing == "none":
        return f"{leaving} So is a person who dies first, which gives the risk if nobody died of anything else."
    events = f'dies or enters "{item.competing_cohort}"' if item.competing_cohort else "dies"
    return (
        f"{leaving} A person who {events} first never has the outcome, which gives the risk that patients really run."
    )


def _what_is_counted(item: Population) -> str:
    if item.per == "person":
        return "Persons in"
    if not item.every:
        return "Entries into"
    return "Days in" if item.every == "day" else "Times in"


def step(item: Population, name: Step) -> str:
    """Words a line of the attrition table, by saying what is true of the rows that remain."""
    match name:
        case "entries":
            return f'{_what_is_counted(item)} "{item.target}"'
        case "dates":
            first, last = (item.index_dates.first, item.index_dates.last) if item.index_dates else (None, None)
            last = min(filter(None, (last, item.follow_up_until)), default=None)
            return f"Index date {dates_text(first, last)}"
        case "person":
            return "Person is recorded and under observation"
        case "first_entry":
            return "The person's first entry"
        case "washout":
            return f"At least {counted(item.washout, 'day')} of earlier observation"
        case "prior_outcome":
            lookback = item.prior_outcome_lookback or 0
            if lookback == MAX_DAYS:
                return "No outcome before the time at risk"
            return f"No outcome before the time at risk, less than {counted(lookback, 'day')} before the index date"
        case "before_outcome":
            return "No outcome earlier in the entry"
        case "supplied_risk":
            return "A risk from each supplied model"
        case "condition":
            return f"Known to have {item.keep_if}"
        case "predictors":
            assert item.require
            names = item.require.of
            listed = ", ".join(names) if len(names) <= 5 else f"{len(names)} predictors"
            if item.require.needed < len(names):
                return f"A value for at least {item.require.needed} of {listed}"
            return f"A value for {listed}"
        case "follow_up" if (item.min_follow_up or 0) > item.days_of_follow_up_needed:
            return "At least 2 days at risk (weights take the place of a longer minimum)"
        case "follow_up" if item.is_timed and not item.min_follow_up:
            return "Some time at risk"
        case "follow_up":
            days = counted((item.min_follow_up or 0) + 1, "day")
            return f"At least {days} at risk, or the outcome" if item.keep_cases else f"At least {days} at risk"
