"""Checks the examples and tables of the pages on models and recipes."""

import json
import re

import numpy as np
import pytest
from ruamel.yaml import YAML

from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example, with_examples
from models.training.recipes import HYPERPARAMETERS, Recipe
from tests.support.shared import ROOT
from tests.test_docs import blocks

EQUATIONS = ROOT / "docs/equations.md"
MODELS, RECIPES = ROOT / "docs/models.md", ROOT / "docs/recipes.md"
load = YAML(typ="safe", pure=True).load


@pytest.mark.parametrize("text", blocks(MODELS, "yaml") + blocks(EQUATIONS, "yaml"), ids=lambda text: text[:12])
def test_each_model_is_valid_and_passes_its_made_up_vectors(text):
    assert failed_example(with_examples(FrozenModel(**load(text)))) is None


def test_each_spelling_of_a_derived_input_is_valid():
    spellings = re.findall(r"^\| `(\{.*?\})` \|", MODELS.read_text(encoding="utf-8"), re.MULTILINE)
    models = [FrozenModel(derived={"made": load(text)}, intercept=0, terms={"made": 1}) for text in spellings]
    assert len({type(model.derived["made"]) for model in models}) == 19


def test_the_items_of_news2_score_as_its_chart_does_also_between_whole_numbers():
    (text,) = (text for text in blocks(MODELS, "yaml") if "spo2" in text)
    #        pulse, SpO2, scale 2, on oxygen, points
    chart = [
        (40, 96, 0, 0, 3),
        (41, 95, 0, 0, 1 + 1),
        (90, 91, 0, 1, 3 + 2),
        (90.5, 93.5, 0, 0, 1 + 1),
        (111, 88, 1, 0, 2),
        (131, 97, 1, 0, 3),
        (np.nan, 97, 1, 1, 3 + 2),
        (51, 84, 1, 1, 2 + 2),
    ]
    *columns, expected = np.array(chart).T
    values = dict(zip(("pulse", "spo2", "scale_2", "on_oxygen"), columns, strict=True))
    assert FrozenModel(**load(text)).risk(values, len(chart)).tolist() == expected.tolist()


def test_the_example_of_freezing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(MODELS, "python")[0], {})
    assert FrozenModel(**json.loads((tmp_path / "model.json").read_text())).predictors() == ["age", "lactate"]


def test_the_example_of_freezing_a_cox_model_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(EQUATIONS, "python")[0], {})
    assert FrozenModel(**json.loads((tmp_path / "model.json").read_text())).horizons == (730, 1826)


def test_the_recipes_are_valid_and_the_defaults_are_the_codes():
    recipes = [written for written in map(load, blocks(RECIPES, "yaml")) if {"learner", "candidates"} & written.keys()]
    assert [len(Recipe(**written).settings()) for written in recipes[:2]] == [4, 5]
    for learner, defaults in HYPERPARAMETERS.items():
        row = re.search(rf"^\| `{learner}` \|(.*)\|$", RECIPES.read_text(encoding="utf-8"), re.MULTILINE)[1]
        stated = {key: load(value) for key, value in re.findall(r"`(\w+): ([\w.]+)`", row)}
        assert stated == {key: value for key, value in defaults.items() if value is not None}
