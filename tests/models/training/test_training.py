import json
import math
import os
import platform
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, recall_score, roc_auc_score

from models.freezing.nodes import LEAF, Nodes
from models.frozen.links import expit
from models.frozen.model import FrozenModel
from models.frozen.vectors import with_examples
from models.training import trainer
from models.training.adaboost import fit_adaboost
from models.training.calibrating import calibrated
from models.training.digits import disclosure_violations
from models.training.grids import ValueGrid
from models.training.preparation import TrainingData
from models.training.pruning import pruned
from models.training.recipes import HYPERPARAMETERS, TREE_LEARNERS, Recipe
from models.training.shap_values import shap_values
from models.training.splits import Splitter, too_few
from models.training.trainer import TrainingError
from tests.models.training.simulated import (
    BY_TIME,
    NEW_YEAR,
    RECIPES,
    K,
    Site,
    cost_of_weights,
    simulated_site,
    trained_once,
    what_leaves,
)
from tests.support.shared import ROOT


@pytest.fixture(scope="module")
def site():
    return simulated_site()


def rows_of_leaves(model, site, rows):
    """By a plain walk, with the imputation that the model states."""
    columns = [np.nan_to_num(site.values[name], nan=model.impute.get(name, np.nan)) for name in model.trees.inputs]
    for tree in model.trees.ensemble:
        waiting = [(0 if tree.input else -1, rows)]
        for node, here in waiting:
            if node < 0:
                yield here
                continue
            values = columns[tree.input[node]]
            left = (values < tree.threshold[node]) | (
                np.isnan(values) & bool(tree.missing_left and tree.missing_left[node])
            )
            waiting += [(tree.left[node], here & left), (tree.right[node], here & ~left)]


def numbers_in(item):
    if isinstance(item, dict | list):
        return [number for part in (item.values() if isinstance(item, dict) else item) for number in numbers_in(part)]
    return [item] if isinstance(item, float) else []


def most_digits(item):
    return max(
        (len(np.format_float_scientific(abs(n)).split("e")[0].replace(".", "")) for n in numbers_in(item)), default=0
    )


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_gives_a_useful_rounded_model_that_is_measured_as_it_leaves(site, recipe):
    trained = trained_once(recipe, 3)
    left = json.loads(trained.model.model_dump_json(exclude_defaults=True))
    risks, outcome = site.risks(FrozenModel(**left), trained.test), site.outcome[trained.test]
    assert {
        name: trained.repeats[name].mean for name in ("auroc", "auprc", "accuracy", "sensitivity", "f1")
    } == pytest.approx(
        {
            "auroc": roc_auc_score(outcome, risks),
            "auprc": average_precision_score(outcome, risks),
            "accuracy": accuracy_score(outcome, risks >= 0.5),
            "sensitivity": recall_score(outcome, risks >= 0.5),
            "f1": f1_score(outcome, risks >= 0.5),
        }
    )
    assert trained.repeats["auroc"].mean > 0.7
    rate = site.outcome[trained.training].mean()
    assert site.risks(trained.model, trained.training).mean() == pytest.approx(rate, abs=0.03)
    of_values = [left.pop(key, None) for key in ("impute", "derived")]
    trees = left.pop("trees", {"ensemble": []})["ensemble"]
    assert most_digits([*of_values, trees]) <= 4
    assert most_digits(left) <= 3
    assert most_digits([trained.shap, *(tree["leaves"] for tree in trees)]) <= 2
    assert max(trained.shap, key=trained.shap.get) in ("temperature", "ph")
    assert (disclosure_violations(with_examples(trained.model)), trained.model.unhandled_missing()) == ([], set())


@pytest.mark.parametrize("recipe", ["svm", "rbf", "adaboost", "svm smote", "routing", "smote", "adasyn"])
def test_a_calibrated_model_gives_the_outcome_rate_whatever_the_data(recipe, whole):
    # Seed 4 gives folds whose AdaBoost models differ much in level from the final one.
    for seed in range(40) if whole else [4]:
        site = simulated_site(seed)
        trained = trained_once(recipe, seed)
        rate = site.outcome[trained.training].mean()
        assert site.risks(trained.model, trained.training).mean() == pytest.approx(rate, abs=0.015)


def test_calibration_does_not_depend_on_the_level_or_spread_of_the_folds_scores(site):
    splitter = Splitter(Recipe(learner="svm"), site.outcome, site.person, site.day)
    split = splitter.split(0)
    data = TrainingData(site.values, list(site.values), (), site.outcome, splitter.person, site.rules())

    def score(level, spread):
        return FrozenModel(link="none", intercept=level, terms={"temperature": spread})

    alike = [(score(-37, 1), fold) for fold in splitter.folds(split)]
    unlike = [(score(number, 2 + number), fold) for number, fold in enumerate(splitter.folds(split))]
    model = calibrated(score(-37, 1), split.training, alike, data)
    assert model == calibrated(score(-37, 1), split.training, unlike, data)
    assert model.calibration[0].slope > 1


def test_a_processor_without_vector_instructions_trains_the_same_models(whole):
    seeds = range(10) if whole else [3]
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    expected = what_leaves(seeds)
    # Each extension builds on those before it, so a processor lacks all from some point on.
    for first_lacking in range(max(1, len(extensions))) if whole else [0]:
        processor = {"NPY_DISABLE_CPU_FEATURES": " ".join(extensions[first_lacking:])}
        if first_lacking == 0 and platform.machine() == "x86_64":
            processor |= {"OPENBLAS_CORETYPE": "Nehalem", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA"}
        command = [sys.executable, "-m", "tests.models.training.simulated", *map(str, seeds)]
        found = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | processor))
        assert [label for label in expected if found[label] != expected[label]] == []


@pytest.mark.parametrize("learning_rate", [0.3, 1])
def test_adaboost_matches_scikit_learns_where_no_splits_tie(learning_rate):
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 3)).astype(np.float32)
    outcome = rng.random(500) < expit(table @ [1, -1, 0.5])
    stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=K)
    theirs = AdaBoostClassifier(stump, n_estimators=10, learning_rate=learning_rate).fit(table, outcome)
    ours = fit_adaboost(stump, table, outcome, np.ones(500), 10, learning_rate)
    assert ours.votes == pytest.approx(theirs.estimator_weights_, abs=1e-6)
    assert [tree.tree_.threshold[0] for tree in ours.trees] == [tree.tree_.threshold[0] for tree in theirs.estimators_]


def test_adaboost_gives_the_outcome_rate_where_no_tree_beats_chance():
    # The outcome is the exclusive or of two flags, of which a stump can learn nothing.
    a, b = np.tile([[0.0, 0, 1, 1], [0, 1, 0, 1]], 100)
    day = np.repeat([NEW_YEAR - 1, NEW_YEAR], 200)
    site = Site({"a": a, "b": b}, a != b, np.arange(400), day, min_cell=1)
    assert site.train(learner="adaboost", split=BY_TIME).model.risk({}, 1) == [0.5]


@pytest.mark.parametrize("resampling", [None, "smote"])
@pytest.mark.parametrize("learner", TREE_LEARNERS)
def test_every_leaf_rests_on_enough_real_persons(site, learner, resampling):
    grid = {"depth": 8} | ({} if learner == "decision_tree" else {"trees": 6})
    trained = site.train(reduced=False, learner=learner, grid=grid, resampling=resampling, folds=2)
    counts = [site.persons(rows) for rows in rows_of_leaves(trained.model, site, trained.training)]
    assert K <= min(counts) < 2 * K
    assert len(counts) > 8


def test_a_forests_leaf_counts_only_the_rows_that_its_tree_drew(site, monkeypatch):
    from sklearn.ensemble import RandomForestClassifier

    forests, fit = [], RandomForestClassifier.fit
    monkeypatch.setattr(
        RandomForestClassifier,
        "fit",
        lambda self, *data, **weights: forests.append(self) or fit(self, *data, **weights),
    )
    trained = site.train(reduced=False, learner="random_forest", grid={"trees": 1}, impute="none")
    drawn = np.isin(np.arange(len(site.person)), np.flatnonzero(trained.training)[forests[0].estimators_samples_[0]])
    assert min(site.persons(rows) for rows in rows_of_leaves(trained.model, site, drawn)) >= K


def test_a_small_group_at_the_root_costs_one_split_and_not_the_tree():
    left, right = np.array([1, LEAF, 3, LEAF, LEAF]), np.array([2, LEAF, 4, LEAF, LEAF])
    tree = Nodes(np.array([0, 0, 1, 0, 0]), np.arange(5.0), left, right, None, np.arange(5.0))
    leaf = np.array([1, 1, 3, 3, 4, 4])

    def after(*person):
        found = pruned(tree, leaf, np.array(person), 2)
        return found and (found.written()["input"], found.written()["leaves"])

    assert after(0, 1, 2, 3, 4, 5) == ([0, 1], [1, 3, 4])
    assert after(0, 0, 2, 3, 4, 5) == ([1], [3, 4])
    assert after(0, 1, 2, 2, 4, 5) == ([0], [1, 2])
    assert after(0, 1, 2, 2, 2, 2) == ([], [0])
    assert after(2, 2, 2, 2, 2, 2) is None


@pytest.mark.parametrize("learner", ["decision_tree", "xgboost"])
def test_splits_fall_on_the_studys_cut_points_which_may_have_any_digits(site, learner):
    fever = replace(site, outcome=site.values["temperature"] >= 38.3125)
    written = {"learner": learner, "cut_points": {"temperature": {"first": 36, "last": 40, "step": 0.0625}}}
    trained = fever.train(**written)
    trees = trained.model.trees
    assert (trees.inputs[trees.ensemble[0].input[0]], trees.ensemble[0].threshold[0]) == ("temperature", 38.3125)
    assert trained.repeats["auroc"].mean == 1
    assert disclosure_violations(trained.model, Recipe(**written)) == []
    assert disclosure_violations(trained.model) == ["a cut point of temperature has more than 4 significant digits"]


@pytest.mark.parametrize("impute", ["median", -1])
@pytest.mark.parametrize(
    ("mean", "sd", "decimals", "cut"),
    [(139.2, 3.4, 0, 134), (139.2, 3.4, 1, 135.3), (7.38, 0.06, 2, 7.35), (-3, 2, 1, -4.1)],
)
def test_a_tree_splits_as_finely_as_a_predictor_is_spread(site, mean, sd, decimals, cut, impute):
    rng = np.random.default_rng(0)
    lab = rng.normal(mean, sd, len(site.day)).round(decimals)
    lab[rng.random(len(lab)) < 0.1] = np.nan
    trained = replace(site, values={"lab": lab}, outcome=lab < cut).train(learner="decision_tree", impute=impute)
    assert cut in trained.model.trees.ensemble[0].threshold
    assert trained.repeats["auroc"].mean == 1


@given(st.floats(-1e9, 1e9).filter(lambda value: abs(value) > 1e-9), st.floats(0, 1e6).map(lambda sd: round(sd, 6)))
def test_a_value_lies_between_its_round_neighbours_which_keep_2_to_4_digits(value, sd):
    grid = ValueGrid(sd)
    neighbours = grid.neighbours(np.array([value])).tolist()
    assert grid.rounded(value) in neighbours
    assert grid.rounded(grid.rounded(value)) == grid.rounded(value) == pytest.approx(value, rel=0.05)
    assert neighbours[0] - 1e-6 * abs(value) <= value <= neighbours[-1] + 1e-6 * abs(value)
    assert most_digits(neighbours) <= 4


@pytest.mark.parametrize("learner", ["logistic", "xgboost"])
def test_one_persons_extreme_values_reach_no_median_scale_or_cut_point(site, learner):
    sodium = 139.2 + (site.values["temperature"] - 37.6) * 3.4 / 0.7
    person = site.person[np.argmax(sodium * trained_once("logistic", 3).training)]
    usual, extreme = (
        replace(site, values={"sodium": values}).train(learner=learner).model
        for values in (sodium, np.where(site.person == person, 8700, sodium))
    )
    assert (extreme.impute, extreme.derived, extreme.trees) == (usual.impute, usual.derived, usual.trees)
    assert usual.impute["sodium"] == pytest.approx(139.2, abs=0.3)
    for scaling in usual.derived.values():
        assert (scaling.centre, scaling.scale) == pytest.approx((139.2, 3.3), abs=0.3)


def test_a_median_of_few_persons_is_not_pulled_to_one_end(site):
    persons = np.unique(site.person[trained_once("logistic", 3).training])
    ward = np.isin(site.person, persons[:K])
    lab = np.searchsorted(persons, site.person) + 20.0
    trained = site.adding(small=ward, lab=lab).train(learner="logistic", impute={"median_by": ["small"]})
    assert trained.model.impute["lab"].by == {"small": 25}


def test_weights_go_by_person_and_add_up_to_the_shown_counts(site):
    everyone = np.ones(len(site.day), bool)
    weights = site.rules().weights(everyone)
    non_cases = pd.Series(weights[~site.outcome]).groupby(site.person[~site.outcome])
    assert (non_cases.nunique() == 1).all()
    assert non_cases.first().std() == pytest.approx(1, abs=0.15)
    errors = [
        replace(site, secret=secret).rules().weights(everyone) @ site.outcome - site.outcome.sum()
        for secret in range(100)
    ]
    assert (np.mean(errors), np.std(errors)) == pytest.approx((0, 2), abs=0.5)
    assert (replace(site, min_cell=1).rules().weights(everyone) == 1).all()


@pytest.mark.parametrize("learner", HYPERPARAMETERS)
def test_the_weights_cost_little_discrimination_and_leave_the_mean_risk_right(learner, whole):
    for outcomes in (100, 1000) if whole else [100]:
        costs = np.array([cost_of_weights(learner, outcomes, seed, whole) for seed in range(20 if whole else 2)])
        lost, ratio = costs.mean(axis=0)
        print(f"{learner}, {outcomes} outcomes: AUROC falls by {lost:.3f}, and O:E is {ratio:.2f}")
        assert lost < 0.025
        assert ratio == pytest.approx(1, abs=0.1)


def test_a_rounded_centre_costs_a_regression_nothing(site):
    from sklearn.linear_model import LogisticRegression

    own = replace(site, values={name: site.values[name] for name in ("temperature", "ph")})
    trained, table = own.train(learner="logistic", grid={"c": 1e6}), np.array(list(own.values.values())).T
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    weights = site.rules().weights(trained.training)
    exact = LogisticRegression(C=1e6).fit(table[trained.training], site.outcome[trained.training], weights)
    assert own.risks(trained.model, trained.test) == pytest.approx(
        exact.predict_proba(table[trained.test])[:, 1], abs=0.005
    )


def test_features_that_stand_for_few_persons_are_dropped_before_fitting(site):
    training = trained_once("logistic", 3).training
    cases = np.unique(site.person[training & site.outcome])
    healthy = np.setdiff1d(site.person[training], cases)
    noise = np.random.default_rng(0).normal(5, 1, len(training))

    def held_by(*groups):
        return np.isin(site.person, np.concatenate(groups))

    wider = site.adding(
        ten_persons=held_by(healthy[:10]) * noise,
        eleven_persons=held_by(healthy[:11]) * noise,
        only_in_the_test=~training * noise,
        ten_recorded=np.where(held_by(healthy[:10]), noise, np.nan),
        three_cases=held_by(healthy[:40], cases[:3]),
        all_but_three_cases=~held_by(healthy[:40], cases[:3]),
        three_cases_and_gaps=np.where(held_by(healthy[40:90]), np.nan, held_by(healthy[:40], cases[:3])),
        no_cases=held_by(healthy[:40]),
    )
    for impute in ("median", -1):
        trained = wider.train(learner="logistic", impute=impute)
        assert set(trained.model.predictors()) == {*site.values, "eleven_persons", "no_cases"}
        assert set(trained.dropped) == wider.values.keys() - set(trained.model.predictors())


@pytest.mark.parametrize("written", [{"learner": "svm"}, RECIPES["smote"], RECIPES["routing"]])
def test_with_no_feature_left_the_model_is_the_outcome_rate(site, written):
    trained = replace(site, values={"same": np.ones(len(site.day))}).train(**written)
    assert (trained.dropped, trained.shap) == (["same"], {})
    assert trained.model.risk({}, 1) == pytest.approx(site.outcome[trained.training].mean(), abs=0.002)


def test_a_ward_with_few_persons_gets_no_median_of_its_own(site):
    wards = site.adding(small=np.isin(site.person, np.unique(site.person)[:10]), other=1 - site.values["ward"])
    trained = wards.train(learner="logistic", impute={"median_by": ["small", "ward", "other"]})
    pulse, ward = site.values["pulse"][trained.training], site.values["ward"][trained.training]
    assert trained.model.impute["pulse"].model_dump() == {
        "by": {"ward": round(np.nanmedian(pulse[ward == 1])), "other": round(np.nanmedian(pulse[ward == 0]))},
        "otherwise": round(np.nanmedian(pulse)),
    }


@pytest.mark.parametrize("split", [{"test_share": 0.3}, BY_TIME])
def test_a_person_is_on_one_side_of_every_split_and_fold(site, split):
    splitter = Splitter(Recipe(learner="xgboost", split=split, early_stopping=5), site.outcome, site.person, site.day)
    first = splitter.split(0)
    folds = list(splitter.folds(first))
    for rows in (first, *folds):
        parts = [rows.training & ~rows.validation, rows.validation, rows.held_out]
        assert all(part.any() for part in parts)
        assert sum(map(site.persons, parts)) == site.persons(rows.training | rows.held_out)
    assert (sum(fold.held_out for fold in folds) == first.training).all()
    if split == BY_TIME:
        assert site.day[first.training].max() < NEW_YEAR <= site.day[first.held_out].min()
    else:
        assert site.persons(first.held_out & site.outcome) == round(0.3 * site.persons(site.outcome))


def scrambled(site, rows, with_outcome):
    rng = np.random.default_rng(1)
    values = {name: np.where(rows, rng.normal(500, 99, len(rows)), column) for name, column in site.values.items()}
    return replace(site, values=values, outcome=site.outcome ^ (rows & with_outcome))


@pytest.mark.parametrize("split", [{}, BY_TIME])
@pytest.mark.parametrize("name", ["lasso", "rbf", "routing", "stopping network", "smote"])
def test_rows_outside_the_training_part_never_influence_the_model(site, name, split):
    before = site.train(**RECIPES[name], split=split) if split else trained_once(name, 3)
    # A split by person is stratified, so there the outcomes decide who is in which part.
    after = scrambled(site, ~before.training, with_outcome=bool(split)).train(**RECIPES[name], split=split)
    assert (after.model, after.shap, after.chosen) == (before.model, before.shap, before.chosen)
    assert after.repeats != before.repeats


def test_a_folds_own_rows_never_influence_its_model(site, monkeypatch):
    written, models, fit = {"learner": "svm", "resampling": "smote"}, [], trainer.fitted_model
    monkeypatch.setattr(trainer, "fitted_model", lambda *given: models.append(fit(*given)) or models[-1])
    splitter = Splitter(Recipe(**written).reduced(), site.outcome, site.person, site.day)
    site.train(**written)
    scrambled(site, next(splitter.folds(splitter.split(0))).held_out, with_outcome=False).train(**written)
    assert sum(before == after for before, after in zip(models[:3], models[3:], strict=True)) == 1


def test_cross_validation_picks_the_learner_that_suits_the_data(site):
    candidates = [{"learner": "logistic"}, {"learner": "decision_tree", "grid": {"depth": 2}}]
    either_extreme = replace(site, outcome=abs(site.values["ph"] - 7.35) > 0.05)
    assert either_extreme.train(candidates=candidates).chosen.learner == "decision_tree"
    assert site.train(candidates=candidates[::-1]).chosen.learner == "logistic"


def test_early_stopping_ends_a_long_run(site):
    trained = site.train(reduced=False, learner="xgboost", grid={"trees": 500, "learning_rate": 0.3}, early_stopping=5)
    assert 2 < len(trained.model.trees.ensemble) < 50


def test_repeats_vary_the_split_and_keep_the_first_model(site):
    once, twice = (site.train(learner="logistic", repeats=repeats) for repeats in (1, 2))
    first, both = once.repeats["auroc"], twice.repeats["auroc"]
    assert (once.model, first.sd, both.splits) == (twice.model, None, 2)
    assert 0 < both.sd == pytest.approx(abs(both.mean - first.mean) * math.sqrt(2))


@pytest.mark.parametrize(
    ("cases", "written", "part"),
    [
        (0, {}, "The population"),
        (40, {}, "The test part"),
        (30, {"split": {"test_share": 0.5}, "folds": 2}, "The training part of a fold"),
        (30, {"split": {"test_share": 0.5}, "folds": 20}, "A fold"),
        (200, {"split": {"test_from": "2010-01-01"}}, "The training part has"),
    ],
)
def test_too_few_outcomes_are_counted_in_persons_before_any_training(site, cases, written, part):
    rare = replace(site, values={}, outcome=np.isin(site.person, np.unique(site.person)[:cases]))
    assert too_few(Recipe(learner="svm", **written), rare.outcome, site.person, site.day, K).startswith(part)
    with pytest.raises(TrainingError, match=part):
        rare.train(reduced=False, learner="svm", **written)


def test_sampled_shap_values_approach_the_exact_ones():
    model = FrozenModel(intercept=-1, terms={"a": 1, "a * b": 1.5, "b * c": -1}, impute={"c": 2})
    table = np.array([[1, 1, np.nan], [2, 0, 1], [0, 0, np.nan], [-1, 1, 0.5]])

    def worth(row, known):
        mixed = np.where(np.isin(range(3), known), row, table)
        return model.risk(dict(zip("abc", mixed.T, strict=True)), 4).mean()

    orders = list(permutations(range(3)))
    exact = [
        [np.mean([worth(row, o[: o.index(at) + 1]) - worth(row, o[: o.index(at)]) for o in orders]) for at in range(3)]
        for row in table
    ]
    columns, background = dict(zip("abc", table.T, strict=True)), np.tile(np.arange(4), (4, 5000))
    found = shap_values(model, columns, np.arange(4), background, np.random.default_rng(0))
    assert found == pytest.approx(np.array(exact), abs=0.003)


@pytest.mark.parametrize(
    ("change", "violation"),
    [
        ({"terms": {"x": 0.1234}}, "a coefficient"),
        ({"impute": {"x": {"by": {"w": 36.625}, "otherwise": 37}}}, "the imputation of x"),
        ({"derived": {"x": {"standardise": "y", "centre": 139, "scale": 3.45}}}, "the scaling of y"),
        ({"derived": {"x": {"standardise": "y", "centre": 139.2, "scale": 12}}}, "the centre of y"),
        ({"trees": {"inputs": [], "left_if": "<", "ensemble": [{"leaves": [0.123]}]}}, "a leaf"),
        ({"network": {"inputs": ["x"], "layers": [{"weights": [[1.234]], "biases": [0]}]}}, "a neural network weight"),
        ({"calibration": [{"map": "logistic", "slope": 1.234}]}, "a calibration map"),
        ({"calibration": [{"map": "table", "at": [0.1], "risk": [0.1]}]}, "it has a calibration table"),
        ({"examples": [{"predictors": {"x": 71}, "risk": 1}]}, "its test vectors"),
    ],
)
def test_the_coordinator_can_see_too_many_digits(change, violation):
    (found,) = disclosure_violations(FrozenModel(**{"intercept": -1.23, "terms": {"x": 0.123}} | change))
    assert found.startswith(violation)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({}, "either a 'learner'"),
        ({"learner": "svm", "grid": {"depth": 3}}, "svm has no 'depth'"),
        ({"learner": "xgboost", "grid": {"dept": 3}}, "did you mean 'depth'"),
        ({"learner": "xgboost", "grid": {"trees": [10**6]}}, "less than or equal to 5000"),
        ({"learner": "svm", "grid": {"c": [*range(1, 21)], "gamma": [*range(1, 21)]}}, "at most 200 points"),
        ({"learner": "svm", "impute": "none"}, "svm cannot take missing"),
        ({"learner": "xgboost", "impute": "none", "resampling": "smote"}, "smote cannot take missing"),
        ({"learner": "svm", "early_stopping": 5}, "stop early"),
        ({"learner": "svm", "split": BY_TIME, "repeats": 2}, "cannot be repeated"),
        ({"learner": "xgboost", "cut_points": {"x": {"first": 0, "last": 9, "step": 0.01}}}, "1 to 255 cut points"),
    ],
)
def test_a_recipe_that_cannot_be_trained_is_refused(written, cause):
    with pytest.raises(ValidationError, match=cause):
        Recipe(**written)


@pytest.mark.parametrize("written", [*RECIPES.values(), {"candidates": [{"learner": "svm"}], "split": BY_TIME}])
def test_a_recipe_reads_back_as_it_was_written(written):
    for recipe in (Recipe(**written), Recipe(**written).reduced()):
        assert Recipe(**recipe.model_dump(mode="json", exclude_defaults=True)) == recipe


def test_a_reduced_recipe_keeps_two_cheap_points_of_its_grid():
    recipe = Recipe(
        learner="xgboost", grid={"trees": [100, 500], "depth": [3, 5, 7], "l2": [1, 9]}, repeats=30
    ).reduced()
    points = [setting.hyperparameters for setting in recipe.settings()]
    assert [(point["trees"], point["depth"], point["l2"]) for point in points] == [(20, 3, 1), (20, 5, 1)]
    assert (recipe.folds, recipe.repeats) == (2, 2)


def test_no_learner_is_imported_until_it_is_needed():
    script = "import sys, models.training.trainer; print({'sklearn', 'xgboost', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
