"""The simulated site whose result is stored in tests/release/format-2. A change here would change that result."""

import random

from tests.support.clinic import Clinic


def stored_site(folder, persons):
    """Some of its patients leave, and some die, within a year of their treatment."""
    rng, clinic = random.Random(2), Clinic(folder)
    for person in range(1, persons + 1):
        age, history = 20 + int(70 * rng.random()), rng.random() < 0.3
        last_day = 20 + int(1200 * rng.random())
        event_day = 1 + int(rng.random() * 2500 * (55 / age) / (2 if history else 1))
        clinic.person(person, born=2020 - age, observed=[(-1000, last_day)]).record("drug", person, 1, 0)
        if history:
            clinic.record("condition", person, 3, -50)
        if event_day <= last_day:
            clinic.record("condition", person, 2, event_day)
        if rng.random() < 0.2:
            clinic.add("death", person_id=person, death_date=last_day)
    return clinic
