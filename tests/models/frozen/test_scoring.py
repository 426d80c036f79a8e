import math

import numpy as np
import pytest

from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example, with_examples

MODEL = FrozenModel(intercept=-2.1, terms={"age": 0.01, "ulcer": 0.9, "age * ulcer": -0.002})


def test_a_risk_is_the_one_worked_out_by_hand():
    risks = MODEL.risk({"age": np.array([50.0, 70.0]), "ulcer": np.array([0.0, 1.0])}, 2)
    assert risks == pytest.approx([1 / (1 + math.exp(1.6)), 1 / (1 + math.exp(0.64))], abs=1e-15)


def test_sums_that_are_equal_on_paper_tie():
    model = FrozenModel(intercept=0.0, terms={"a": 0.1, "b": 0.2, "c": 0.3})
    one, other = model.linear_predictor({"a": np.array([1.0, 0]), "b": np.array([1.0, 0]), "c": np.array([0, 1.0])}, 2)
    assert one == other


def test_extreme_sums_give_0_and_1_without_a_warning():
    assert FrozenModel(intercept=0.0, terms={"a": 1.0}).risk({"a": np.array([-1e6, 1e6])}, 2).tolist() == [0, 1]


@pytest.mark.parametrize("term", MODEL.terms)
def test_the_made_up_vectors_catch_a_change_in_any_weight(term):
    tested = with_examples(MODEL)
    assert failed_example(tested) is None
    assert failed_example(tested.model_copy(update={"terms": MODEL.terms | {term: MODEL.terms[term] + 1e-5}}))


def test_reading_columns_as_sparse_changes_no_digit_of_a_risk():
    rng = np.random.default_rng(1)
    columns = {name: rng.poisson(0.3, 500) * rng.normal(size=500) for name in "abcd"}
    columns["c"][::7] = np.nan
    terms = {"a": 0.3, "b": -0.7, "a * b": 0.1, "c": 0.2, "shifted": 1.1, "exp(d)": 0.01}
    model = FrozenModel(intercept=-1.0, terms=terms, impute={"c": 2.0}, derived={"shifted": "d + 1"})
    asked = []

    def read_sparse(name):
        if name not in columns:
            return None
        asked.append(name)
        return np.flatnonzero(columns[name]), columns[name][columns[name] != 0]

    np.testing.assert_array_equal(model.risk(columns, 500, read_sparse), model.risk(columns, 500))
    assert asked == ["a", "b"]
