"""Passes networks of simulated sites through scoring and disclosure control, with one known fault or none."""

import numpy as np
import pytest

from coordinator.diagnosis.evidence import Evidence
from coordinator.diagnosis.model_effects import ModelEffects
from coordinator.diagnosis.ranking import diagnose
from coordinator.pooling.validations import validations_of
from models.frozen.links import expit, logit
from models.frozen.model import FrozenModel
from study_packages.source.folders import read_study
from study_packages.study.definition import Study
from tests.support.array_sites import result_of, rows_of
from tests.support.networks import network_of

ROWS = 20_000
KINDS = ["under-recording", "vocabulary", "case-mix", "outcome-rate", "follow-up", "effect-differs"]


def random_study(rng):
    """Each network has a model of its own, so that no rule is tuned to one."""
    names = [f"x{number}" for number in range(rng.integers(4, 11))]
    weights = rng.uniform(0.4, 1, len(names)) * rng.choice([1, 1, 1, -1], len(names))
    terms = {"age": rng.uniform(0.015, 0.04), "male": 0.25} | dict(zip(names, weights.tolist(), strict=True))
    study = {
        "name": "random",
        "version": "1",
        "concept_sets": {name: {"include": [number]} for number, name in enumerate(names)},
        "cohorts": {"all": {"entry": {"visit": "any"}}},
        "predictors": {"age": {"person": "age"}, "male": {"person": "male"}}
        | {name: {"condition": name, "days": [-365, -1]} for name in names},
        "models": {"model": {"intercept": rng.uniform(-3.2, -2.2) - 55 * terms["age"], "terms": terms}},
        "analyses": {"main": {"target": "all", "outcome": "all", "days": [1, 365], "models": ["model"]}},
    }
    return Study.model_validate(study), dict(zip(names, rng.uniform(0.06, 0.3, len(names)), strict=True))


def site_result(study, prevalences, rng, site, fault=None, predictors=(), truth=None):
    """Sites vary mildly: by an SD of 2.5 years in age, 15% in each prevalence, 12% in odds and 10% in each effect."""
    ages = rng.normal(55 + rng.normal(0, 2.5), 16, 8 * ROWS).round()
    age = ages[(ages >= 18) & (ages <= (55 if fault == "case-mix" else 100))][:ROWS]
    values = {"age": age, "male": (rng.random(ROWS) < rng.normal(0.48, 0.02)) * 1.0}
    for name, usual in prevalences.items():
        values[name] = (rng.random(ROWS) < expit(logit(usual) + rng.normal(0, 0.15) + 0.025 * (age - 55))) * 1.0
    truth = truth or next(iter(study.models.values()))
    terms = {name: weight * rng.normal(1, 0.1) for name, weight in truth.terms.items()}
    log_odds = truth.intercept + rng.normal(0, 0.12)
    if fault == "outcome-rate":
        log_odds += np.log(2)
    log_odds += 55 * (truth.terms["age"] - terms["age"])
    terms |= {name: -terms[name] for name in predictors if fault == "effect-differs"}
    outcome = rng.random(ROWS) < FrozenModel(intercept=log_odds, terms=terms).risk(values, ROWS)
    leaves = rng.random(ROWS) < (0.5 if fault == "follow-up" else rng.uniform(0.02, 0.1))
    outcome &= ~leaves | (rng.random(ROWS) < 0.5)
    for name in predictors:
        values[name] *= rng.random(ROWS) >= {"under-recording": 0.8, "vocabulary": rng.uniform(0.3, 0.9)}.get(fault, 0)
    # Vocabularies of different versions differ by a concept or two.
    sizes = {name: int(rng.choice([40, 40, 40, 40, 40, 41])) for name in study.concept_sets}
    sizes |= {name: 1 for name in predictors if fault == "vocabulary"}
    sex = np.where(values["male"], 8507, 8532)
    rows = {
        item: rows_of(item, outcome, values, cut_short=leaves, gender_concept_id=sex) for item in study.populations()
    }
    return result_of(study, rows, site, concept_sets=sizes)


def findings_of(study, results):
    return diagnose(Evidence(validations_of(network_of(study, results))[0]))


def site_findings(seed, fault=None):
    rng = np.random.default_rng([seed, KINDS.index(fault) if fault else 99])
    study, prevalences = random_study(rng)
    faulty = f"Site {rng.integers(6)}"
    predictor = str(rng.choice(list(prevalences)))
    results = [
        site_result(study, prevalences, rng, site, *((fault, [predictor]) if site == faulty else ()))
        for site in (f"Site {number}" for number in range(6))
    ]
    predictors = {"case-mix": ["age"], "outcome-rate": [], "follow-up": []}.get(fault, [predictor])
    return [item for item in findings_of(study, results) if item.site], (faulty, fault, predictors)


@pytest.mark.parametrize("fault", KINDS)
@pytest.mark.sampled(3)
def test_the_top_finding_names_the_site_the_kind_and_the_predictor(fault, whole):
    networks = 50 if whole else 10
    right = 0
    for seed in range(networks):
        found, planted = site_findings(seed, fault)
        if found and (found[0].site, found[0].kind, list(found[0].predictors)) == planted:
            right += 1
    print(f"{fault}: {right} of {networks}")
    assert right >= 0.9 * networks


@pytest.mark.whole_only
def test_mild_variation_seldom_gets_a_site_finding(whole):
    networks = 400 if whole else 60
    alarms = [found[0].kind for seed in range(networks) if (found := site_findings(seed)[0])]
    print(f"{len(alarms)} of {networks}: {alarms}")
    assert len(alarms) <= 0.05 * networks


def test_c19_falls_below_chance_where_comorbidities_are_under_recorded():
    c19 = read_study("c19").study
    study = c19.model_copy(update={"analyses": dict(list(c19.analyses.items())[:1])})
    comorbidities = [name for name in study.predictors if name not in ("age", "male")]
    truth = FrozenModel(intercept=-4.7, terms={"age": 0.025} | dict.fromkeys(comorbidities, 0.3))
    rng = np.random.default_rng(1)
    usual = dict.fromkeys(comorbidities, 0.15)
    results = [site_result(study, usual, rng, f"Site {number}", truth=truth) for number in range(5)]
    results.append(site_result(study, usual, rng, "Sparse", "under-recording", comorbidities, truth))
    aurocs = [result.released()["flu_or_covid"].models["c19"].statistics.auroc.value for result in results]
    assert aurocs[-1] < 0.5 < 0.55 < min(aurocs[:-1])
    top = findings_of(study, results)[0]
    assert (top.site, top.kind, set(top.predictors)) == ("Sparse", "under-recording", set(comorbidities))
    assert "negative weight for age" in top.text
    assert "below 0.5" in top.text


def test_a_network_is_set_against_the_model_and_its_development_data():
    rng = np.random.default_rng(3)
    study, prevalences = random_study(rng)
    model = study.models["model"]
    truth = FrozenModel(intercept=model.intercept - 1, terms=model.terms | {"x1": -model.terms["x1"]})
    written = study.to_written()
    written["analyses"]["main"]["censoring"] = "ignore"  # These sites count those who leave as non-cases.
    written["models"]["model"]["development"] = {
        "prevalence": {"x0": 0.9, "x2": prevalences["x2"]},
        "means": {"age": 75},
    }
    study = Study.model_validate(written)
    results = [site_result(study, prevalences, rng, f"Site {number}", "follow-up", truth=truth) for number in range(4)]
    found = {item.kind: list(item.predictors[:1]) for item in findings_of(study, results) if item.site is None}
    assert found == {
        "outcome-rate": [],
        "follow-up": [],
        "effect-differs": ["x1"],
        "under-recording": ["x0"],
        "case-mix": ["age"],
    }


def test_the_auroc_expected_from_case_mix_is_the_one_observed_where_the_model_is_right():
    rng = np.random.default_rng(5)
    study, prevalences = random_study(rng)
    results = [site_result(study, prevalences, rng, "All"), site_result(study, prevalences, rng, "Young", "case-mix")]
    [validation] = validations_of(network_of(study, results))
    for view in validation.views.values():
        assert view.expected_auroc == pytest.approx(view.estimate("auroc").value, abs=0.025)
    assert validation.views["Young"].expected_auroc < validation.views["All"].expected_auroc - 0.02
    assert ModelEffects(Evidence(validation)).odds_factors["Young"]["age"] < 0.95
