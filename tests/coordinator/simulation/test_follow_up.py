"""Simulated sites, as the runner's own queries read them. The study's model is true at all of them."""

import numpy as np
import pandas as pd
import pytest

from coordinator.simulation.outcomes import Truth
from coordinator.simulation.sites import SimulatedSite, profiles
from phenotypes.databases.opening import open_database
from study_packages.source.folders import read_study
from study_packages.study.queries import extraction_of
from tests.support.clinic import STUDY
from tests.support.scoring import score

TEN_YEARS = STUDY.replace("[1, 30]", "[1, 3650]").replace("-3.5", "-3")
KINDS = ["enrolment", "last_contact"]


def with_cohort(study, cohort):
    return study.replace("cohorts:\n", f"  other: {{include: [4]}}\ncohorts:\n  {cohort}\n")


def simulated(folder, text, steering="", site=1, persons=30_000):
    """Returns the site's extract, and its scored analyses."""
    block = f"rehearsal: {{sites: 2, persons: {persons}, variation: 0, {steering}}}"
    (folder / "study.yaml").write_text(text + block)
    source = read_study(folder)
    study, rehearsal = source.study, source.rehearsal
    profile = profiles(rehearsal)[site - 1]
    SimulatedSite(study, rehearsal, profile, folder / "cdm", Truth(study, rehearsal)).write(is_first=False)
    with open_database(str(folder / "cdm")) as database:
        extract = extraction_of(study).run(database)
    return extract, score(study, extract.rows)


def observed_over_expected(scored):
    [sample], [risks] = scored.samples.values(), scored.risks.values()
    return sample.events / risks.sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("competing", ["death", "none", "other"])
@pytest.mark.sampled(2)
def test_a_right_model_is_calibrated_although_many_leave_or_die(tmp_path, kind, competing):
    study = with_cohort(TEN_YEARS, "other: {entry: {procedure: other}}").replace(
        "days: [1, 3650]", f"days: [1, 3650], competing: {competing}"
    )
    extract, scored = simulated(tmp_path, study, f"observation_ends: {kind}")
    endings = scored["main"].rows.endings
    assert extract.observation_ends.reading == kind
    assert observed_over_expected(scored["main"]) == pytest.approx(1, abs=0.03)
    assert 0.25 < endings.censored.mean() < 0.6
    least, most = {"death": (0.1, 0.2), "none": (0, 0), "other": (0.2, 0.35)}[competing]
    assert least <= endings.competed.mean() <= most


@pytest.mark.parametrize("kind", KINDS)
def test_each_horizon_of_an_equation_is_true(tmp_path, kind):
    equation = "{baseline_survival: {2 years: 0.985, 5 years: 0.9}, terms: {age: 0.025, history: 0.8}}"
    study = STUDY.replace("{link: logit, intercept: -3.5, terms: {age: 0.03, history: 0.8}}", equation)
    study = study.replace("days: [1, 30]", "horizons: [2 years, 5 years]")
    _, scored = simulated(tmp_path, study, f"observation_ends: {kind}")
    assert [observed_over_expected(item) for item in scored.values()] == pytest.approx([1, 1], abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_death_is_one_outcome_and_competes_with_another(tmp_path, kind):
    study = with_cohort(TEN_YEARS, "died: {entry: {death: any}}")
    study += "  mortality: {target: treated, outcome: died, days: [1, 3650], models: [simple]}\n"
    _, scored = simulated(tmp_path, study, f"observation_ends: {kind}")
    assert [observed_over_expected(item) for item in scored.values()] == pytest.approx([1, 1], abs=0.03)

    def read(table):
        return pd.read_parquet(tmp_path / f"cdm/{table}.parquet").set_index("person_id")

    deaths = read("death").join(read("observation_period"))
    assert deaths.index.is_unique
    share_after_observation = (deaths.death_date > deaths.observation_period_end_date).mean()
    assert share_after_observation > 0.9 if kind == "last_contact" else share_after_observation == 0
    events = read("condition_occurrence").join(read("observation_period"))
    assert (events.condition_start_date <= events.observation_period_end_date).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_block_steers_losses_and_deaths(tmp_path, kind):
    def endings(steering):
        steering += f", outcome_rate: 0.001, observation_ends: {kind}"
        return simulated(tmp_path, TEN_YEARS, steering, persons=4_000)[1]["main"].rows.endings

    lost, dying = endings("loss_rate: 0.3, death_rate: 0"), endings("loss_rate: 0, death_rate: 0.4")
    assert (lost.censored.mean(), lost.competed.sum()) == (pytest.approx(0.3, abs=0.02), 0)
    assert (dying.censored.mean(), dying.competed.mean()) == pytest.approx((0, 0.4), abs=0.02)


@pytest.mark.parametrize(
    ("window", "steering", "kind", "censored"),
    [
        ("days: [1, 30]", "", "last_contact", 0.005),
        ("hours: [0, 48]", "", "last_contact", 0),
        ("days: [1, 30]", "faults: follow-up", "enrolment", 0.42),
        ("days: [1, 3650]", "faults: follow-up", "enrolment", 0.72),
    ],
)
def test_the_second_site_ends_at_the_last_contact_unless_it_loses_persons(tmp_path, window, steering, kind, censored):
    extract, scored = simulated(tmp_path, STUDY.replace("days: [1, 30]", window), steering, site=2)
    assert extract.observation_ends.reading == kind
    assert scored["main"].rows.endings.censored.mean() == pytest.approx(censored, rel=0.1, abs=0.005)
    assert observed_over_expected(scored["main"]) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(("days", "lowest", "highest"), [(30, 0.95, 1.05), (3650, 0.7, 0.8)])
def test_ignored_censoring_costs_little_in_a_month_and_much_in_ten_years(tmp_path, days, lowest, highest):
    study = STUDY.replace("days: [1, 30]", f"days: [1, {days}], censoring: ignore")
    _, scored = simulated(tmp_path, study, site=2)
    assert lowest < observed_over_expected(scored["main"]) < highest
    assert (np.mean(scored["main"].rows.cut_short) < 0.02) == (days == 30)


def test_the_model_gives_the_outcome_rate_where_only_other_effects_are_stated(tmp_path):
    _, scored = simulated(tmp_path, STUDY, "effects: {history: 1}", persons=5_000)
    assert observed_over_expected(scored["main"]) == pytest.approx(1, abs=0.07)


def test_rows_whose_times_at_risk_overlap_have_their_own_risk_and_not_the_sum(tmp_path):
    # Each of a person's readings is an entry.
    study = TEN_YEARS.replace("{drug: drug}}", "{measurement: drug}, exit: start+1}").replace(
        "predictors:\n", "predictors:\n  lab: {measurement: drug, take: last, days: [-365, 0], in_unit: 8840}\n"
    )
    _, scored = simulated(tmp_path, study, persons=10_000)
    rows = scored["main"].rows
    assert len(rows.person_id) > 2 * len(np.unique(rows.person_id))
    assert observed_over_expected(scored["main"]) == pytest.approx(1, abs=0.05)
