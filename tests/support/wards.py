"""Studies of hospital stays, and seeded wards to run them on."""

import numpy as np

from tests.support.clinic import Clinic, plain

STAY, WARD, TRANSFER, PULSE, TEMPERATURE, DRUG = 1, 2, 3, 4, 5, 6
CELSIUS, FAHRENHEIT, PER_MINUTE = 586323, 9289, 8541
EVERY_READING = "{every: {measurement: pulse}, hours: [0, 12], after_index: true}"
ALL_KINDS = """
last: {measurement: pulse, take: last, hours: [-6, 0], in_unit: 8541, plausible: [20, 250]}
first: {measurement: pulse, take: first, days: [-1, 0], in_unit: 8541}
lowest: {measurement: temperature, take: min, hours: [null, 0], in_unit: 586323}
highest: {measurement: temperature, take: max, days: [-2, -1], in_unit: 586323}
mean: {measurement: pulse, take: mean, hours: [-24, -1], in_unit: 8541}
since: {drug: drug, take: hours_since, days: [null, 0]}
doses: {drug: drug, take: count, hours: [-12, 0]}
today: {drug: drug, days: [0, 0]}
ended: {visit_detail: ward, ends: [-1, 0], take: count}
on_ward: {visit_detail: ward, under_way: true}
treated: {cohort: treated, days: [-1, 0]}
months: {person: age_months}
month: {person: month}
"""


def ward_study(analysis, predictors="age: {person: age}", **sections):
    names = ["stay", "ward", "transfer", "pulse", "temperature", "drug"]
    return {
        "name": "wards",
        "version": "1",
        "concept_sets": {name: {"include": [at], "descendants": False} for at, name in enumerate(names, start=1)},
        "cohorts": {
            "stay": {"entry": {"visit": "stay"}},
            "transfer": {"entry": {"procedure": "transfer"}},
            "treated": {"entry": {"drug": "drug"}},
        },
        "predictors": plain(predictors),
        "models": {"flat": {"intercept": 0}},
        "analyses": {"main": {"target": "stay", "outcome": "transfer", "models": "flat"} | plain(analysis)},
    } | {key: plain(text) for key, text in sections.items()}


def empty_ward(folder):
    """Each table has a row of nobody's, a long time ago, since a site refuses an empty one."""
    clinic = Clinic(folder).value(0, PULSE, -9000.5, 0.0).value(0, TEMPERATURE, -9000.5, 0.0)
    for domain in ("visit", "visit_detail", "drug"):
        clinic.timed(domain, 0, 0, -9000, -9000)
    return clinic.timed("procedure", 0, 0, -9000)


def busy_ward(folder, persons=40, seed=1):
    rng, clinic = np.random.default_rng(seed), empty_ward(folder)
    for person in range(1, persons + 1):
        start, length = int(rng.integers(0, 200)), int(rng.integers(2, 90))
        clinic.person(person, born=2015, month_of_birth=int(rng.integers(0, 13)), care_site_id=70 + person % 3)
        clinic.timed("visit", person, STAY, start, start + length).timed("visit_detail", person, WARD, start, start + 9)
        level = rng.normal(90, 15)
        for hour in rng.integers(start - 30, start + length + 5, 12).tolist():
            clinic.value(person, PULSE, hour, round(level + rng.normal(0, 8)), PER_MINUTE if hour % 7 else None)
            clinic.value(person, TEMPERATURE, hour, *((98 + hour % 5, FAHRENHEIT) if hour % 2 else (37.2, CELSIUS)))
        clinic.timed("drug", person, DRUG, start + int(rng.integers(-20, length)))
        if rng.random() < (level - 50) / 100:
            clinic.timed("procedure", person, TRANSFER, start + int(rng.integers(0, length)))
    return clinic
