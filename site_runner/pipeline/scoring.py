"""Gives each of a site's rows its risks and its subgroups. All of this is exact, and never leaves the site."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IndexArray, IntArray, starts_run
from fieldtest_core.errors import DatabaseError, InputError
from models.frozen.base import ScoringError
from models.frozen.model import FrozenModel
from models.metrics.samples import Sample
from phenotypes.extraction.follow_up.endings import Endings
from phenotypes.extraction.rows import Entries, PredictorValues, Rows
from phenotypes.language.windows import DAY
from site_runner.disclosure.exact import IN_EVERY_LEVEL, Grouping, Scored, follow_up_of
from study_packages.study.definition import Study
from study_packages.study.measures import HOSPITALS, MAX_HOSPITALS, PERIODS, TIME_TO_OUTCOME, TRAITS, Subgroup
from study_packages.study.row_views import highest_log_odds_of, highest_risk_of, supplied_by
from study_packages.study.supplied_models import SuppliedModel

_VALUES_AT_ONCE = 2**24
_MOST_ROWS_AT_ONCE = 2**20


def score_analysis(study: Study, name: str, rows: Rows, hospitals: IntArray) -> Scored:
    analysis = study.analyses[name]
    risks, log_odds = _risks(study, name, rows)
    if analysis.per == "person" and len(rows.outcome):
        risks = _highest_of_each_person(rows, risks)
        log_odds = _highest_of_each_person(rows, log_odds)
        rows = _one_row_per_person(rows)
    samples = {
        model: Sample.of(risk, rows.outcome, rows.person_id, ranked_by=log_odds.get(model))
        for model, risk in risks.items()
    }
    if rows.endings and len(rows.outcome) and (analysis.has_concordance or rows.endings.censored.any()):
        follow_up = follow_up_of(rows.endings)
        samples = {model: sample.followed(follow_up) for model, sample in samples.items()}
    return Scored(rows, risks, samples, _groupings(study, rows, hospitals), log_odds)


def _risks(study: Study, analysis: str, rows: Rows) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Gives each model's risks, and the log odds of the models whose risks cannot rank the rows."""
    risks = {}
    log_odds = {}
    for name in study.analyses[analysis].models:
        model = study.models[name]
        if highest_risk_of(name) in rows.predictors:
            risks[name] = rows.predictors[highest_risk_of(name)]
            if highest_log_odds_of(name) in rows.predictors:
                log_odds[name] = rows.predictors[highest_log_odds_of(name)]
        elif isinstance(model, SuppliedModel):
            risks[name] = model.risk(rows.predictors[supplied_by(name)])
        else:
            risks[name] = _in_chunks(study, name, rows, partial(_risk, model))
            if _has_run_out_of_digits(model, risks[name]):
                log_odds[name] = _in_chunks(study, name, rows, model.linear_predictor)
    return risks, log_odds


def _risk(model: FrozenModel, values: PredictorValues, rows: int) -> FloatArray:
    return model.risk(values, rows, values.stored_sparse)


def _in_chunks(study: Study, name: str, rows: Rows, scorer: Callable[[PredictorValues, int], FloatArray]) -> FloatArray:
    if study.frozen_models[name].is_linear:
        size = _MOST_ROWS_AT_ONCE  # terms hold only one column at a time
    else:
        # Trees hold all their inputs at once, and splits on categories derive many from one predictor.
        width = max(len(study.inputs_of(name)), len(study.frozen_models[name].derived))
        size = min(max(_VALUES_AT_ONCE // (width + 1), 10_000), _MOST_ROWS_AT_ONCE)
    try:
        return np.concatenate([scorer(part, len(part.rows)) for part in rows.predictors.in_chunks(size)])
    except ScoringError as error:
        raise InputError(f"For '{name}', {error}. Ask the coordinator to give its values a plausible range.") from None


def _has_run_out_of_digits(model: FrozenModel, risk: FloatArray) -> bool:
    """Close to 1, and at 0, different log odds give the same risk. Such rows must not count as tied."""
    if not len(risk) or not model.is_probability or model.link == "identity":
        return False
    return bool(risk.max() > 1 - 1e-4 or risk.min() < 1e-300)


def hospital_ids(all_rows: Iterable[Rows]) -> IntArray:
    """Lists the site's hospitals in the order in which a result numbers them."""
    listed = [rows.traits[HOSPITALS] for rows in all_rows if HOSPITALS in rows.traits]
    ids = np.setdiff1d(np.concatenate([[0], *map(np.unique, listed)]), [0])
    if len(ids) > MAX_HOSPITALS:
        raise DatabaseError(
            f"The study's persons belong to more than {MAX_HOSPITALS} hospitals. Set hospital_column in the site's "
            "settings to the column of person that names them, or run with --withhold hospitals."
        )
    return ids


def _highest_of_each_person(rows: Rows, by_model: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """A case's rows after their last outcome do not count, since an alert there would come too late."""
    starts, person = _persons(rows.person_id)
    position = np.arange(len(person))
    last_outcome = np.maximum.reduceat(np.where(rows.outcome, position, -1), starts)[person]
    does_count = (last_outcome < 0) | (position <= last_outcome)
    return {
        model: np.maximum.reduceat(np.where(does_count, values, -np.inf), starts) for model, values in by_model.items()
    }


def _one_row_per_person(rows: Rows) -> Rows:
    """Keeps each person's first row, which has the outcome if any of their rows has it."""
    starts, _ = _persons(rows.person_id)
    is_case = np.logical_or.reduceat(rows.outcome, starts)
    index = rows.index_time if rows.population.is_timed else rows.index_time // DAY
    never = np.iinfo(np.int64).max
    outcome_at = np.minimum.reduceat(np.where(rows.outcome, index + rows.outcome_offset, never), starts)
    return replace(
        rows.part(starts),
        entries=_furthest_entry_of_each_person(rows.entries),
        outcome=is_case,
        outcome_offset=np.where(is_case, outcome_at, index[starts]) - index[starts],
        cut_short=np.logical_or.reduceat(rows.cut_short, starts),
        endings=rows.endings and _endings_of_persons(rows, rows.endings),
        other_endings={},
    )


def _endings_of_persons(rows: Rows, endings: Endings) -> Endings:
    """A person is followed from their first row, and ends with their first outcome or else as their last row does."""
    starts, person = _persons(rows.person_id)
    position = np.arange(len(person))
    first_outcome = np.minimum.reduceat(np.where(rows.outcome, position, len(person)), starts)
    deciding = np.minimum(first_outcome, np.maximum.reduceat(position, starts))
    days_since_first = rows.index_time[deciding] // DAY - rows.index_time[starts] // DAY
    own = endings.part(deciding)
    return replace(own, day=own.day + days_since_first.astype(np.int32))


def _furthest_entry_of_each_person(entries: Entries) -> Entries:
    """Keeps the first of a person's entries that pass the most steps. For a person with rows, that is the first row."""
    starts, person = _persons(entries.person_id)
    furthest = np.flatnonzero(entries.steps_passed == np.maximum.reduceat(entries.steps_passed, starts)[person])
    kept = furthest[starts_run(person[furthest])]
    return Entries(entries.row_id[kept], entries.person_id[kept], entries.index_time[kept], entries.steps_passed[kept])


def _persons(ordered_ids: IntArray) -> tuple[IntArray, IntArray]:
    """Finds where each person's rows start, and numbers each row's person from 0."""
    is_first = starts_run(ordered_ids)
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _groupings(study: Study, rows: Rows, hospitals: IntArray) -> dict[str, Grouping]:
    measures = study.measures
    levels = {item.by: own for item in measures.subgroups if (own := _levels(item, rows)) is not None}
    if measures.periods:
        levels[PERIODS] = np.searchsorted(np.array(measures.periods, "datetime64[D]"), rows.index_date, side="right")
    if measures.time_to_outcome:
        bins = np.searchsorted(measures.time_to_outcome, rows.outcome_day)
        levels[TIME_TO_OUTCOME] = np.where(rows.outcome, bins, IN_EVERY_LEVEL)
    if (own := rows.traits.get(HOSPITALS)) is not None:
        levels[HOSPITALS] = np.where(own == 0, MAX_HOSPITALS, np.searchsorted(hospitals, own))
    # Few bits take less memory, and are quicker to sort.
    return {
        name: Grouping(labels, levels[name].astype(np.min_scalar_type(-len(labels) - 1)))
        for name, labels in measures.groupings().items()
        if name in levels
    }


def _levels(subgroup: Subgroup, rows: Rows) -> IndexArray | None:
    """Gives None if a supplied table lacks the column, because the site withholds this subgroup."""
    missing = len(subgroup.labels()) - 1
    if subgroup.by in TRAITS:
        if (concept := rows.traits.get(TRAITS[subgroup.by][0])) is None:
            return None
        tests = [_is_among(concept, ids) for ids in subgroup.concepts.values()]
        found = np.full(len(concept), missing - 1, np.int16)
        # A row takes the first level that fits it.
        for level, fits in reversed([*enumerate(tests), (missing, concept == 0)]):
            found += fits * (level - found)
        return found
    values = rows.ages() if subgroup.by == "age" else rows.predictors[subgroup.by]
    if values is None:
        return None
    bands = np.isnan(values) * np.int16(missing)
    for edge in subgroup.bands:
        bands += values >= edge
    return bands


def _is_among(concept: IntArray, ids: Iterable[int]) -> BoolArray:
    return reduce(np.logical_or, (concept == own for own in ids), np.zeros(len(concept), dtype=bool))
