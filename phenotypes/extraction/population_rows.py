"""Turns the answer to a population's query into its rows, a batch at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fieldtest_core.arrays import BoolArray, GrowingArray, chunks
from fieldtest_core.formulas import parse_formula
from phenotypes.databases.base import Columns
from phenotypes.extraction.follow_up.endings import Endings, FollowedEntries, Reading
from phenotypes.extraction.follow_up.outcomes import Outcomes
from phenotypes.extraction.rows import Column, Entries, PredictorValues, Rows
from phenotypes.extraction.series import Moments
from phenotypes.language.populations import Population, Step
from phenotypes.language.windows import DAY

Follower = Callable[[Columns], FollowedEntries]


def population_rows(
    population: Population,
    batches: Iterable[Columns],
    moments: Moments,
    columns: Mapping[str, Column],
    traits: Columns,
    outcomes: Outcomes,
    follow_up: Follower | None,
) -> Rows:
    """`batches` has at least one member, which may be empty. `follow_up` is None if censoring is ignored."""
    growing = partial(GrowingArray, len(moments.time))
    pieces: dict[str, GrowingArray] = defaultdict(growing)
    endings: dict[Reading, dict[str, GrowingArray]] = defaultdict(lambda: defaultdict(growing))
    reading = None
    for batch in batches:
        for chunk in chunks(len(batch["row_id"]) or 1):
            own = outcomes.added_to({name: values[chunk] for name, values in batch.items()})
            if follow_up:
                followed = follow_up(own)
                reading = followed.reading
                of_chunk = {each: followed.endings(each) for each in get_args(Reading)}
                for each, ended in of_chunk.items():
                    for name, values in vars(ended).items():
                        endings[each][name].add(values)
                own = _as_followed(own, followed, of_chunk[reading])
            own["steps_passed"] = _with_outcome_steps(population, own)
            for name, values in _compact(own).items():
                pieces[name].add(values)
    found = {name: pieces.pop(name).joined() for name in list(pieces)}
    row_id = found["row_id"]
    passed = found["steps_passed"]
    _apply_predictor_steps(population, passed, PredictorValues(columns, row_id))
    # Where a slice can choose them all, the rows share their arrays with the entries, and those with the index rows.
    steps = len(population.steps())
    kept = slice(None) if (passed == steps).all() else passed == steps
    is_every_row = len(row_id) == len(moments.time) and (row_id[1:] > row_id[:-1]).all()
    among_index_rows = slice(None) if is_every_row else row_id
    entries = Entries(row_id, moments.person_id[among_index_rows], moments.time[among_index_rows], passed)
    kept_endings = _kept_endings(endings, kept)
    row_id = row_id[kept]
    return Rows(
        population=population,
        entries=entries,
        row_id=row_id,
        person_id=entries.person_id[kept],
        index_time=entries.index_time[kept],
        outcome=found.pop("outcome")[kept],
        outcome_offset=found.pop("outcome_offset")[kept],
        first_at_risk=found.pop("first_at_risk")[kept],
        last_at_risk=found.pop("last_at_risk")[kept],
        cut_short=found.pop("cut_short")[kept],
        predictors=PredictorValues(columns, row_id),
        traits={trait: values[among_index_rows][kept] for trait, values in traits.items()},
        endings=kept_endings.pop(reading) if reading else None,
        other_endings=kept_endings,
    )


def _kept_endings(endings: dict[Reading, dict[str, GrowingArray]], kept: BoolArray | slice) -> dict[Reading, Endings]:
    """Empties `endings`. The readings of follow-up often agree, and then they share their arrays."""
    found: dict[Reading, Endings] = {}
    for reading in list(endings):
        arrays = {}
        for name, growing in endings.pop(reading).items():
            own = growing.joined()[kept]
            earlier = (vars(other)[name] for other in found.values())
            arrays[name] = next((other for other in earlier if np.array_equal(other, own)), own)
        found[reading] = Endings(**arrays)
    return found


def _as_followed(found: Columns, followed: FollowedEntries, endings: Endings) -> Columns:
    """Ends the planned time at risk as the site's follow-up does."""
    return found | {
        "last_at_risk": followed.last_at_risk(followed.reading),
        "outcome": endings.outcome,
        "outcome_offset": np.where(endings.outcome, found["outcome_offset"], 0),
        "cut_short": endings.censored,
    }


def _with_outcome_steps(population: Population, found: Columns) -> NDArray[np.int8]:
    """Counts the attrition steps that each row passes, now with those that rest on its outcomes and follow-up."""
    passed = found["steps_passed"].astype(np.int8)
    for step, is_kept in _outcome_rules(population, found):
        passed += (passed == population.steps().index(step)) & is_kept
    return passed


def _outcome_rules(population: Population, found: Columns) -> Iterator[tuple[Step, BoolArray]]:
    day = DAY if population.is_timed else 1
    if population.prior_outcome_lookback is not None:
        yield "prior_outcome", found["prior_offset"] <= -population.prior_outcome_lookback * day
    if population.stop_at_outcome:
        yield "before_outcome", found["prior_offset"] < found["entry_offset"]
    if population.min_follow_up is not None:
        long_enough = found["last_at_risk"] - found["first_at_risk"] >= population.days_of_follow_up_needed * day
        if population.keep_cases:
            long_enough |= found["outcome"]
        yield "follow_up", long_enough


def _compact(found: Columns) -> Columns:
    """Copies what the rows keep of a batch, in no more bits than it needs."""
    return {
        "row_id": found["row_id"].astype(np.int32),
        "steps_passed": found["steps_passed"],
        "outcome": found["outcome"],
        "cut_short": found["cut_short"].astype(bool),
        **{name: _narrowed(found[name]) for name in ("outcome_offset", "first_at_risk", "last_at_risk")},
    }


def _narrowed(offsets: NDArray[Any]) -> NDArray[Any]:
    """Stores offsets in 32 bits, if the difference of any two still fits."""
    return offsets.astype(np.int32 if np.abs(offsets).max(initial=0) < 2**30 else np.int64)


def _apply_predictor_steps(population: Population, passed: NDArray[np.int8], predictors: PredictorValues) -> None:
    """Counts the attrition steps that rest on predictors into `passed`."""
    steps = population.steps()
    if population.keep_if:
        is_met = parse_formula(population.keep_if).values(predictors.__getitem__) == 1
        passed[(passed == steps.index("condition")) & is_met] += 1
    if required := population.require:
        recorded = sum(~np.isnan(predictors[name]) for name in required.of)
        passed[(passed == len(steps) - 1) & (recorded >= required.needed)] = len(steps)
