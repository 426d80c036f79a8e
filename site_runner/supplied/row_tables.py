"""Reads a table of rows as the rows of one analysis, and applies those of its rules that a table allows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from fieldtest_core.arrays import BoolArray, FloatArray, IntArray, starts_run
from fieldtest_core.errors import InputError
from fieldtest_core.formulas import parse_formula
from fieldtest_core.tables.columns import Table
from fieldtest_core.tables.headers import column_key
from fieldtest_core.wording import counted, first_few
from phenotypes.checks.remarks import Remark
from phenotypes.extraction.rows import Column, DenseColumn, Entries, PredictorValues, Rows, SparseColumn
from phenotypes.language.populations import Step
from phenotypes.language.predictors import (
    DescribedPredictor,
    EventPredictor,
    FormulaPredictor,
    PersonPredictor,
    ValuePredictor,
)
from phenotypes.language.windows import DAY
from phenotypes.sql.expressions import OLDEST_AGE
from site_runner.local.prediction_tables import Predictions
from site_runner.supplied.analysis_rows import TOPIC, AnalysisRows
from site_runner.supplied.cells import read_ids, read_risks, read_trait
from site_runner.supplied.table_follow_up import read_follow_up
from site_runner.supplied.times import end_of_day, read_times
from study_packages.result.definition import Supplied, TableRule
from study_packages.study.measures import HOSPITALS, PERIODS, TIME_TO_OUTCOME, TRAITS
from study_packages.study.row_views import highest_log_odds_of, highest_risk_of, supplied_by
from study_packages.study.table_layouts import HIGHEST_RISK_PATTERN, TableLayout, is_flag, kept_name

_ALWAYS = ("person_id", "outcome")
_ROUNDING = 1e-12  # The mean of plausible values may lie this far outside their range.


def read_rows(source: Table, layout: TableLayout, withheld: Collection[str], zone: str | None) -> AnalysisRows:
    names = source.names(_ALWAYS)
    table = Predictions.of_table(source, _columns_to_read(source.label, names, layout, withheld))
    is_of_persons = any(re.fullmatch(HIGHEST_RISK_PATTERN, name) for name in set(names) - set(layout.predictors))
    return _RowTable(table, layout, zone, is_of_persons).rows()


def _columns_to_read(
    label: object, names: Collection[str], layout: TableLayout, withheld: Collection[str]
) -> list[str]:
    """Refuses a table that lacks a column, and says which of the study's parts needs it."""
    study = layout.study
    measures = study.measures
    predictors = list(map(column_key, layout.predictors))
    if repeated := [key for key, count in Counter(predictors).items() if count > 1 or not key]:
        raise InputError(
            f"No table can hold the predictors of '{layout.name}', since two would be the column '{repeated[0]}'. "
            "Ask the coordinator to rename one."
        )
    needed = [*_ALWAYS, *map(column_key, layout.given_predictors)]
    for model in study.supplied_models(layout.name).values():
        kept = layout.column(kept_name(model))
        needed.append(kept if kept in names else model.column)
    # Each optional part of the result can do with any one of these columns.
    parts = {subgroup.by: [layout.column(subgroup.by)] for subgroup in layout.subgroups}
    if measures.periods:
        parts[PERIODS] = ["index_date", "index_time"]
    if measures.time_to_outcome:
        parts[TIME_TO_OUTCOME] = [layout.column("outcome_day")]
        if layout.counts_from_index:
            parts[TIME_TO_OUTCOME].insert(0, layout.column("time"))
    if measures.hospitals:
        parts[HOSPITALS] = [layout.column("hospital")]
    parts = {part: columns for part, columns in parts.items() if part not in withheld}
    lacking = [name for name in dict.fromkeys(needed) if name not in names]
    lacking_for = {part: columns[0] for part, columns in parts.items() if set(columns).isdisjoint(names)}
    if lacking or lacking_for:
        message = f"{label} lacks columns that the analysis '{layout.name}' needs: "
        message += f"{first_few([*lacking, *lacking_for.values()], 30)}. `site-runner inspect` describes each."
        if lacking_for:
            options = " ".join(f"--withhold {part}" for part in lacking_for)
            message += f" To run without {first_few(list(lacking_for.values()))}, add {options}."
        raise InputError(message)
    optional = ["index_date", "index_time", *map(layout.column, ("time", "competing", "event_free"))]
    optional += [column for columns in parts.values() for column in columns]
    if layout.analysis.per == "person":
        optional += [column for model in layout.analysis.models for column in layout.highest_columns(model)]
    return [*needed, *(name for name in optional if name in names)]


class _RowTable:
    """Every array is in the table's own order until `rows` sorts them, so that a message can name a row."""

    def __init__(self, table: Predictions, layout: TableLayout, zone: str | None, is_of_persons: bool) -> None:
        self._table = table
        self._layout = layout
        self._study = layout.study
        self._analysis = layout.analysis
        self._is_of_persons = is_of_persons
        self._remarks: list[Remark] = []
        self._applied: set[TableRule] = set()
        self._persons = read_ids(table, "person_id")
        self._has_dates = "index_date" in table or "index_time" in table
        moment = self._moments(zone)
        self._index_time = moment if self._analysis.is_timed else end_of_day(moment)
        self._order = np.lexsort((moment, self._persons.numbers))
        self._follow_up = read_follow_up(table, layout, self._days_seen(), is_of_persons)
        self._values = PredictorValues(dict(self._read_columns()), np.arange(len(moment)))

    def rows(self) -> AnalysisRows:
        steps = self._analysis.steps()
        passed = np.zeros(len(self._order), np.int8)
        for done, step in enumerate(steps):
            reached = passed == done
            passed[reached & self._passes(step, reached)] += 1
        order = self._order
        kept = order[passed[order] == len(steps)]
        person_id = self._persons.numbers
        self._check_repeats(person_id[order], self._index_time[order])
        follow_up = self._follow_up
        endings = None
        if self._analysis.allows_for_censoring:
            endings = follow_up.endings(death_censors=self._analysis.competing == "none")
            endings = endings and endings.part(kept)
        unit = DAY if self._analysis.is_timed else 1
        first = np.full(len(kept), self._analysis.first_day.offset * unit)
        traits, hospital_texts = self._traits()
        rows = Rows(
            population=self._analysis.population(),
            entries=Entries(order, person_id[order], self._index_time[order], passed[order]),
            row_id=kept,
            person_id=person_id[kept],
            index_time=self._index_time[kept],
            outcome=follow_up.outcome[kept],
            outcome_offset=self._outcome_offsets()[kept],
            first_at_risk=first,
            last_at_risk=first if follow_up.time is None else (follow_up.time[kept] * unit).astype(np.int64),
            cut_short=endings.censored if endings else follow_up.cut_short[kept],
            predictors=PredictorValues(self._values.columns, kept),
            traits={name: values[kept] for name, values in traits.items()},
            endings=endings,
            other_endings={"ignored": replace(endings, censored=np.zeros(len(kept), bool))} if endings else {},
        )
        self._note_follow_up(kept)
        with_risks = self._analysis.models if self._is_of_persons else self._study.supplied_models(self._layout.name)
        supplied = Supplied(
            rows=True,
            risks=tuple(with_risks),
            is_follow_up_assumed=follow_up.is_assumed_complete,
            rules_left=tuple(rule for rule in self._rules() if rule not in self._applied),
        )
        return AnalysisRows(rows, supplied, self._remarks, self._has_dates, self._persons.texts, hospital_texts)

    # The columns

    def _moments(self, zone: str | None) -> IntArray:
        if "index_time" in self._table:
            times = read_times(self._table, "index_time", zone)
            return np.where(times.has_clock, times.seconds, end_of_day(times.seconds))
        if "index_date" in self._table:
            return read_times(self._table, "index_date", zone).or_end_of_day()
        return np.full(len(self._persons.numbers), DAY - 1)

    def _read_columns(self) -> Iterator[tuple[str, Column]]:
        table = self._table
        layout = self._layout
        for name in layout.predictors:
            yield name, self._predictor(name)
        for name, model in self._study.supplied_models(layout.name).items():
            kept = layout.column(kept_name(model))
            yield supplied_by(name), DenseColumn(read_risks(table, kept if kept in table else model.column, model))
        if any(subgroup.by == "age" for subgroup in layout.subgroups) and layout.column("age") in table:
            ages = table.optional_numbers(layout.column("age"))
            self._require_ages(layout.column("age"), ages)
            yield "age", DenseColumn(ages)
        for name in self._analysis.models if self._is_of_persons else ():
            risk, log_odds = layout.highest_columns(name)
            if risk not in table:
                raise InputError(
                    f"{table.file} holds the kept rows of an analysis per person, without the highest risks of the "
                    f"model '{name}' of '{layout.name}'. Supply a row for each prediction."
                )
            yield highest_risk_of(name), DenseColumn(table.numbers(risk))
            if log_odds in table:
                yield highest_log_odds_of(name), DenseColumn(table.numbers(log_odds))

    def _predictor(self, name: str) -> Column:
        table = self._table
        predictor = self._study.predictors[name]
        if isinstance(predictor, FormulaPredictor):
            return parse_formula(predictor.formula)
        if is_flag(predictor):
            flags = table.outcomes(name)
            return SparseColumn(np.flatnonzero(flags).astype(np.uint32), 1)
        values = table.optional_numbers(name) if predictor.can_be_missing else table.numbers(name)
        if isinstance(predictor, PersonPredictor) and predictor.uses_age():
            self._require_ages(name, values / 12 if predictor.person == "age_months" else values)
        if isinstance(predictor, EventPredictor) and predictor.take in ("count", "concepts", "start_dates"):
            table.require(name, values >= 0, "a count, from 0")
        if not isinstance(predictor, ValuePredictor | DescribedPredictor) or not predictor.plausible:
            return DenseColumn(values)
        low, high = predictor.plausible
        implausible = (values < low - _ROUNDING * abs(low)) | (values > high + _ROUNDING * abs(high))
        if not predictor.can_be_missing:
            table.require(name, ~implausible, f"a number from {low:g} to {high:g}")
            return DenseColumn(values)
        self._note(implausible, f"with {name} outside {low:g} to {high:g}. There it counts as missing")
        return DenseColumn(np.where(implausible, np.nan, values), implausible)

    def _require_ages(self, column: str, years: FloatArray) -> None:
        """An exact age that rests on a guessed birthday may lie up to a year outside the possible ones."""
        is_impossible = (years <= -1) | (years > OLDEST_AGE + 2)
        self._table.require(column, ~is_impossible, f"an age from 0 to {OLDEST_AGE} years, in the study's unit")

    def _traits(self) -> tuple[dict[str, IntArray], dict[int, str]]:
        traits = {}
        for subgroup in self._layout.subgroups:
            if subgroup.by in TRAITS and (column := self._layout.column(subgroup.by)) in self._table:
                traits[TRAITS[subgroup.by][0]] = read_trait(self._table, column, subgroup)
        if not self._study.measures.hospitals or (column := self._layout.column("hospital")) not in self._table:
            return traits, {}
        hospitals = read_ids(self._table, column, may_be_blank=True)
        return traits | {HOSPITALS: hospitals.numbers}, hospitals.texts

    def _outcome_offsets(self) -> IntArray:
        outcome = self._follow_up.outcome
        days = self._follow_up.time
        if (column := self._layout.column("outcome_day")) in self._table:
            days = self._table.optional_numbers(column)
            self._table.require(column, ~(outcome & np.isnan(days)), "the day of the row's outcome")
        if days is None:
            return np.zeros(len(outcome), np.int64)
        days = np.where(outcome, days, 0)
        return (np.round(days * DAY) if self._analysis.is_timed else np.ceil(days)).astype(np.int64)

    # The rules

    def _rules(self) -> list[TableRule]:
        """Lists the rules of the analysis that a table may be unable to honour."""
        analysis = self._analysis
        stated: dict[TableRule, object] = {
            "index_dates": analysis.index_dates,
            "follow_up_until": analysis.follow_up_until,
            "first_entry_only": analysis.first_entry_only,
            "washout": analysis.washout,
            "prior_outcome_lookback": analysis.prior_outcome_lookback is not None,
            "stop_at_outcome": analysis.stop_at_outcome,
            "stop_at_exit": analysis.stop_at_exit,
            "min_follow_up": analysis.min_follow_up is not None,
            "keep_if": analysis.keep_if,
            "require": analysis.require,
            "without_same_day": analysis.without_same_day,
        }
        return [rule for rule, value in stated.items() if value]

    def _days_seen(self) -> IntArray | None:
        until = self._analysis.follow_up_until
        has_times = self._layout.column("time") in self._table and self._layout.counts_from_index
        if not (until and self._has_dates and has_times):
            return None
        self._applied.add("follow_up_until")
        return np.asarray(np.datetime64(until, "D").astype(np.int64) - self._index_time // DAY)

    def _passes(self, step: Step, reached: BoolArray) -> BoolArray:
        analysis = self._analysis
        match step:
            case "dates" if self._has_dates:
                return self._is_in_dates()
            case "first_entry" if not analysis.every:  # otherwise nothing tells an entry's rows from the next
                self._applied.add("first_entry_only")
                candidates = self._order[reached[self._order]]
                is_first = np.zeros(len(reached), bool)
                is_first[candidates[starts_run(self._persons.numbers[candidates])]] = True
                return is_first
            case "prior_outcome":
                return ~self._follow_up.too_early
            case "follow_up" if (time := self._follow_up.time) is not None:
                return self._is_followed_long_enough(time)
            case "condition" if (condition := analysis.keep_if) and self._shows(analysis.in_condition):
                self._applied.add("keep_if")
                return np.asarray(parse_formula(condition).values(self._values.__getitem__) == 1)
            case "predictors" if (required := analysis.require) and self._shows(required.of):
                self._applied.add("require")
                return np.asarray(sum(~np.isnan(self._values[name]) for name in required.of) >= required.needed)
        return reached

    def _is_in_dates(self) -> BoolArray:
        self._applied.add("index_dates")
        dates = self._analysis.index_dates
        index_date = (self._index_time // DAY).astype("datetime64[D]")
        is_in = np.ones(len(index_date), bool)
        if dates and dates.first:
            is_in &= index_date >= np.datetime64(dates.first)
        for last in filter(None, (dates.last if dates else None, self._analysis.follow_up_until)):
            is_in &= index_date <= np.datetime64(last)
        return is_in

    def _is_followed_long_enough(self, time: FloatArray) -> BoolArray:
        """A table does not say for how long a person was observed after an event, so a case always stays."""
        analysis = self._analysis
        if self._layout.column("event_free") in self._table:
            return np.ones(len(time), bool)  # Kept rows have passed this rule, by dates that they no longer hold.
        if analysis.keep_cases:
            self._applied.add("min_follow_up")
        first = analysis.first_day.offset if analysis.days else max(analysis.first_hour(), 0) / 24
        stays = self._follow_up.outcome | (self._follow_up.competed & analysis.allows_for_censoring)
        return stays | (time - first >= analysis.days_of_follow_up_needed)

    def _shows(self, predictors: Iterable[str]) -> bool:
        """Rules see the index date. A table holds the predictors as the models see them, which may be without it."""
        definitions = (self._study.predictors[name] for name in self._study.with_arguments(predictors))
        return not any(map(self._analysis.hides_same_day_from, definitions))

    # What the analyst is told

    def _check_repeats(self, ordered_persons: IntArray, moments: IntArray) -> None:
        repeats = ~starts_run(ordered_persons)
        if self._has_dates:
            text = "with the person and the index of an earlier row. Each counts, and the errors allow for that"
            self._note(repeats & ~starts_run(moments), text, "If they are copies, remove them.")
        if self._has_dates or not repeats.any():
            return
        if self._analysis.first_entry_only or self._analysis.per == "person":
            raise InputError(
                f"{self._table.file}, row {self._order[repeats].min() + 1}, column person_id: an earlier row has this "
                f"person, and '{self._layout.name}' needs the order of a person's rows. Add the column index_date."
            )
        self._note(
            repeats,
            "of a person who has an earlier row. Each counts, and the errors allow for that",
            "If they are copies, remove them.",
        )

    def _note_follow_up(self, kept: IntArray) -> None:
        follow_up = self._follow_up
        analysis = self._analysis
        self._note(follow_up.too_late[kept], "whose outcome comes after the time at risk, and does not count")
        as_lost = "are censored on that day" if analysis.allows_for_censoring else "count as not having the outcome"
        advice = "If the outcome came after the index, write a time that lies in the time at risk."
        self._note(follow_up.too_early[kept], f"whose outcome comes before the time at risk. These {as_lost}", advice)
        if analysis.competing == "none":
            self._note(follow_up.competed[kept], "with a competing event. The study censors these on that day")

    def _note(self, marked: BoolArray, text: str, advice: str = "") -> None:
        if count := int(np.count_nonzero(marked)):
            sentence = f"{self._layout.name}: the table has {counted(count, 'row')} {text}."
            self._remarks.append(Remark(TOPIC, sentence, advice))
