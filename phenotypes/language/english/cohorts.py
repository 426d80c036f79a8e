"""Words how persons enter and leave a cohort."""

from collections.abc import Iterator

from fieldtest_core.wording import Line, counted
from phenotypes.language.cohorts import Cohort, DrugEraExit
from phenotypes.language.criteria import Limit
from phenotypes.language.english.criteria import criterion, records_line
from phenotypes.language.english.times import dates_text, day_text


def cohort(item: Cohort) -> Iterator[Line]:
    if item.described:
        yield Line(f"Each site supplies the rows, by these words: {item.described}")
        return
    entries = tuple(records_line(records, "each") for records in item.entry)
    yield Line("A person enters, while under observation, on:", entries)
    for days, side in ((item.observed_before, "before"), (item.observed_after, "after")):
        if days:
            yield Line(f"The entry needs {counted(days, 'day')} of observation {side} its start.")
    for rule in item.rules:
        if isinstance(rule, Limit):
            yield Line(f"Of the entries left, each {rule.per}'s {rule.keep} is kept.")
        else:
            line = criterion(rule)
            yield Line(f"Required: {line.text}", line.under)
    yield Line(f"The person leaves {_exit(item)}, and at the latest when observation ends.")
    if item.censor:
        yield Line("The person leaves earlier on:", tuple(records_line(records, "the next") for records in item.censor))
    if item.merge is not None:
        yield Line(f"A person's intervals that are at most {counted(item.merge, 'day')} apart are joined.")
    if item.clip:
        yield Line(f"Intervals are cut to the dates {dates_text(item.clip.first, item.clip.last)}.")


def _exit(item: Cohort) -> str:
    rule = item.exit
    if rule is None:
        return "when the entry's record ends"
    if not isinstance(rule, DrugEraExit):
        return day_text(rule, "entry") if rule.offset else f"at {day_text(rule, 'entry')}"
    supply = "" if rule.days_supply is None else f" and each exposure lasting {counted(rule.days_supply, 'day')}"
    return (
        f'{counted(rule.offset, "day")} after continuous exposure to "{rule.drug_era}" ends, '
        f"with gaps of up to {counted(rule.gap, 'day')}{supply}"
    )
