"""A simulated intensive care unit whose monitors chart a heart rate every minute, and studies of it."""

from benchmarks.wards import STAY, TRANSFER, chance, write_stays

READINGS_EACH = 8_750  # six days
HEART_RATE, PER_MINUTE = 3027018, 8541


def write_site(folder, values, seed, readings_each=READINGS_EACH):
    measurements = f"""
        SELECT person_id, person_id * {readings_each} + minute.range AS measurement_id,
            {HEART_RATE} AS measurement_concept_id, {PER_MINUTE} AS unit_concept_id,
            began + to_minutes(minute.range) AS measurement_datetime, measurement_datetime::DATE AS measurement_date,
            round(60 + 40 * level + 30 * {chance("measurement_id, 3", seed)})::DOUBLE AS value_as_number
        FROM stays, range({readings_each}) AS minute"""
    write_stays(folder, values // readings_each, readings_each, measurements, seed)


def daily_study():
    """Scores each day of a stay by that day's heart rates."""
    of_the_day = {"measurement": "heart_rate", "days": [0, 0], "in_unit": PER_MINUTE, "plausible": [0, 300]}
    predictors = {take: {**of_the_day, "take": take} for take in ("last", "min", "max", "mean")}
    model = {"intercept": -6, "terms": dict.fromkeys(predictors, 0.01), "impute": dict.fromkeys(predictors, 80)}
    return _study(predictors, model, {"every": "day", "days": [1, 2]})


def counting_study():
    """Scores each reading by the number of readings in the six hours before it."""
    predictors = {"readings": {"measurement": "heart_rate", "hours": [-6, 0], "take": "count"}}
    rows = {"every": {"measurement": "heart_rate"}, "hours": [0, 12], "after_index": True}
    return _study(predictors, {"intercept": -6, "terms": {"readings": 0.01}}, rows)


def summarising_study():
    """Scores each reading by summaries of all before it. Every high reading is an outcome."""
    so_far = {"measurement": "heart_rate", "days": [None, 0]}
    predictors = {take: {**so_far, "take": take} for take in ("start_dates", "days_so_far", "last_by_unit")}
    model = {"intercept": -6, "terms": dict.fromkeys(predictors, 0.01), "impute": {"last_by_unit": 80}}
    rows = {"every": {"measurement": "heart_rate"}, "hours": [0, 1], "after_index": True, "outcome": "high"}
    study = _study(predictors, model, rows)
    study["cohorts"]["high"] = {"entry": {"measurement": "heart_rate", "value": {"above": 75}}, "merge": None}
    return study


def entering_study():
    """Every reading enters the target, unless the day before had over 1,000 high ones."""
    study = _study({"age": {"person": "age"}}, {"intercept": -6, "terms": {"age": 0.01}}, {"days": [1, 2]})
    rule = {"measurement": "heart_rate", "value": {"above": 75}, "days": [-1, -1], "at_most": 1000}
    study["cohorts"]["stay"] = {"entry": {"measurement": "heart_rate"}, "rules": [rule]}
    return study


def _study(predictors, model, rows):
    concepts = {"stay": STAY, "transfer": TRANSFER, "heart_rate": HEART_RATE}
    return {
        "name": "monitors",
        "version": "1",
        "concept_sets": {name: {"include": [concept], "descendants": False} for name, concept in concepts.items()},
        "cohorts": {"stay": {"entry": {"visit": "stay"}}, "transfer": {"entry": {"procedure": "transfer"}}},
        "predictors": predictors,
        "models": {"pulse": model},
        "analyses": {"main": {"target": "stay", "outcome": "transfer", "models": ["pulse"], **rows}},
    }
