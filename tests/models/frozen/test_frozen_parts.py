import json
import math
import weakref
from collections import Counter
from statistics import NormalDist

import numpy as np
import pytest
from pydantic import ValidationError

from fieldtest_core.mistakes import mistakes_in
from models.frozen.base import ScoringError
from models.frozen.links import expit, logit
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example, with_examples

NAN = math.nan
STUMP = {"input": [0], "threshold": [2.0], "left": [-1], "right": [-2], "missing_left": [0], "leaves": [-1.0, 1.0]}
WHOLE = {
    "impute": {"lactate": 1.2, "pulse": {"by": {"ward_a": 90, "ward_b": 84}, "otherwise": 80}},
    "derived": {
        "no_lactate": {"missing": "lactate"},
        "log_lactate": {"log": "lactate", "floor": 0.1},
        "pulse_z": {"standardise": "pulse", "centre": 80, "scale": 20},
        "crp_z": {"standardise": "crp", "centre": 50, "scale": 30},
    },
    "intercept": -1.0,
    "terms": {"no_lactate": -0.3, "log_lactate * pulse_z": 0.2},
    "points": {"urea": {"cases": [{"when": {"age": ">=65"}, "bands": {">7": 0.5}}], "missing": 0.25}},
    "trees": {"inputs": ["crp_z"], "left_if": "<", "ensemble": [STUMP]},
    "network": {"inputs": ["pulse_z"], "layers": [{"weights": [[0.5]], "biases": [0.1], "activation": "tanh"}]},
    "calibration": [{"map": "logistic", "intercept": 0.1, "slope": 0.9}],
}


def risks(written, **columns):
    values = {name: np.array(column, dtype=float) for name, column in columns.items()}
    return FrozenModel.model_validate(written).risk(values, len(next(iter(values.values())))).tolist()


def score(**keys):
    return {"link": "none", "intercept": 0, "terms": {"x": 1}} | keys


def derived(transform):
    return score(derived={"made": transform}, terms={"made": 1})


def tree(**keys):
    return {"link": "none", "trees": {"inputs": ["x"], "left_if": "<", "ensemble": [STUMP | keys]}}


def test_all_parts_add_up_as_worked_out_by_hand():
    found = risks(WHOLE, lactate=[NAN], pulse=[NAN], ward_a=[0], ward_b=[1], crp=[NAN], urea=[8], age=[65])
    total = -1 - 0.3 + 0.2 * math.log(1.2) * 0.2 + 0.5 + 1 + math.tanh(0.5 * 0.2 + 0.1)
    assert found == pytest.approx([1 / (1 + math.exp(-0.1 - 0.9 * total))], abs=1e-12)


def test_the_first_ward_that_is_1_picks_the_value():
    model = score(impute={"x": {"by": {"a": 90, "b": 84}, "otherwise": 80}})
    assert risks(model, x=[NAN, NAN, NAN, 70], a=[1, 0, NAN, 1], b=[1, 1, 0, 0]) == [90, 84, 80, 70]


TRANSFORMS = [
    ({"standardise": "x", "centre": 1, "scale": 2}, [-1, -0.5, 1.5]),
    ({"log": "x", "floor": 0, "plus": 1}, [0, 0, math.log(5)]),
    ({"sqrt": "x"}, [0, 0, 2]),
    ({"power": "x", "exponent": 3}, [-1, 0, 64]),
    ({"power": "x", "exponent": -0.5, "floor": 0.25}, [2, 2, 0.5]),
    ({"clip": "x", "min": -0.5, "max": 3}, [-0.5, 0, 3]),
    ({"indicator": "x", "range": ">-1 and <=4"}, [0, 1, 1]),
    ({"indicator": "x", "range": 0}, [0, 1, 0]),
    ({"hinge": "x", "knot": 1}, [0, 0, 3]),
    ({"hinge": "x", "knot": 1, "side": "below"}, [2, 1, 0]),
    ({"sum": {"x": 2, "x * x": 1}, "plus": 1}, [0, 1, 25]),
    ({"rcs": "x", "knots": [-0.5, 1, 3], "basis": 1}, [0, 0.125 / 12.25, (91.125 - 27 * 1.75 + 0.75) / 12.25]),
    ({"bspline": "x", "knots": [-2, 2, 3], "degree": 1, "basis": 1}, [0.25, 0.5, 0]),
]


@pytest.mark.parametrize(("transform", "expected"), TRANSFORMS, ids=lambda value: str(value)[:30])
def test_a_derived_input_is_as_defined_and_keeps_a_gap(transform, expected):
    assert risks(derived(transform), x=[-1, 0, 4]) == pytest.approx(expected, abs=1e-12)
    assert FrozenModel.model_validate(derived(transform)).unhandled_missing() == {"x"}
    with pytest.raises(ScoringError, match="missing"):
        risks(derived(transform), x=[NAN])


def test_a_restricted_cubic_spline_is_straight_beyond_its_last_knot():
    found = risks(derived({"rcs": "x", "knots": [20, 45, 60, 80], "basis": 2}), x=[70, 80, 90, 100, 110])
    bends = np.diff(found, 2)
    assert bends[0] > 0.01
    assert bends[1:] == pytest.approx(0, abs=1e-10)


def test_an_overflow_is_an_error_that_names_the_input():
    with pytest.raises(ScoringError, match="'made' is too large"):
        risks(derived({"power": "x", "exponent": 8}), x=[1e100])


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("probit", [NormalDist().cdf(value) for value in (-2, 0.5, 900)]),
        ("cloglog", [1 - math.exp(-math.exp(-2)), 1 - math.exp(-math.exp(0.5)), 1]),
        ("log", [math.exp(-2), 1, 1]),
        ("identity", [0, 0.5, 1]),
    ],
)
def test_each_link_gives_its_risk_and_finite_log_odds(link, expected):
    assert risks(score(link=link), x=[-2, 0.5, 900]) == pytest.approx(expected, abs=1e-14)
    log_odds = FrozenModel(**score(link=link)).linear_predictor({"x": np.array([-2, 0.5, 900])}, 3)
    assert np.isfinite(log_odds).all()
    assert expit(log_odds) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("clip", [None, 2.0**-52])
def test_a_logistic_map_keeps_the_digits_of_tiny_risks(clip):
    old = np.array([1e-30, 1e-12, 0.3])
    line = {"map": "logistic", "intercept": -0.4, "slope": 1.9, "clip": clip}
    expected = expit(-0.4 + 1.9 * logit(np.maximum(old, clip or 0)))
    assert risks(score(link="logit", calibration=[line]), x=logit(old)) == pytest.approx(expected, rel=1e-10, abs=0)


def test_a_map_makes_a_score_a_probability():
    table = score(calibration=[{"map": "table", "at": [0, 2], "risk": [0.1, 0.5]}])
    assert risks(table, x=[-1, 1, 5]) == pytest.approx([0.1, 0.3, 0.5])
    assert risks(score(calibration=[{"map": "platt", "intercept": -1, "slope": 0.5}]), x=[2]) == [0.5]
    assert (FrozenModel(**table).is_probability, FrozenModel(**score()).is_probability) == (True, False)


def test_an_average_weighs_risks_and_shares_its_imputation():
    members = [score(link="identity"), score(link="identity", terms={"y": 1})]
    model = {"impute": {"x": 0.2}, "average": members, "weights": [3, 1]}
    assert risks(model, x=[NAN], y=[0.6]) == pytest.approx([0.3])
    assert FrozenModel(**model).unhandled_missing() == {"y"}


@pytest.mark.parametrize("written", [score(link="logit"), score(link="probit"), WHOLE, {"average": [WHOLE, WHOLE]}])
def test_recalibration_moves_the_log_odds_along_a_line(written):
    model = with_examples(FrozenModel(**written))
    values = {name: np.array([0.3, 1.0]) for name in model.predictors()}
    moved = model.recalibrated(0.4, 0.8)
    assert moved.linear_predictor(values, 2) == pytest.approx(0.4 + 0.8 * model.linear_predictor(values, 2), abs=1e-9)
    assert not moved.examples
    assert bool(moved.calibration) == (written != score(link="logit"))


class Counting(dict):
    def __init__(self):
        self.asked, self.given, self.most_held = Counter(), [], 0

    def __missing__(self, name):
        self.asked[name] += 1
        self.given.append(weakref.ref(column := np.ones(3)))
        self.most_held = max(self.most_held, sum(given() is not None for given in self.given))
        return column


@pytest.mark.parametrize("written", [WHOLE, {"average": [WHOLE, WHOLE]}])
def test_each_predictor_is_asked_for_once(written):
    model, values = FrozenModel(**written), Counting()
    model.risk(values, 3)
    assert values.asked == Counter(["lactate", "pulse", "ward_a", "ward_b", "crp", "urea", "age"])
    assert values.asked == Counter(model.predictors())


def test_a_wide_linear_model_holds_only_the_columns_that_it_still_needs():
    values = Counting()
    FrozenModel(intercept=0, terms={f"x{at}": 0.1 for at in range(700)} | {"x0 * x699": 1}).risk(values, 3)
    assert (values.most_held, max(values.asked.values())) == (2, 1)


def test_a_model_says_how_each_gap_is_filled():
    model = FrozenModel(**WHOLE)
    assert model.unhandled_missing() == {"age"}
    assert {name: model.describe_missing(name) for name in ("lactate", "pulse", "urea", "crp", "age")} == {
        "lactate": "set to 1.2; flagged by no_lactate",
        "pulse": "set to 90 if ward_a, 84 if ward_b, otherwise 80",
        "urea": "given a score of 0.25",
        "crp": "sent down each tree's branch for missing values",
        "age": "not handled",
    }


def test_a_description_holds_the_whole_formula():
    lines = FrozenModel(**WHOLE).describe()
    assert lines[0] == "logit(risk) = -1 - 0.3 * no_lactate + 0.2 * log_lactate * pulse_z + points + trees + network"
    assert {"urea, where age is >=65: 0.5 if >7", "pulse_z = (pulse - 80) / 20"} < set(lines)


@pytest.mark.parametrize("written", [WHOLE, {"average": [WHOLE, score(link="log")], "weights": [1, 2]}])
def test_a_model_reads_back_from_its_file(written, tmp_path):
    model = with_examples(FrozenModel(**written))
    model.write(tmp_path / "model.json")
    again = FrozenModel.model_validate(json.loads((tmp_path / "model.json").read_text()))
    assert (again, failed_example(again), len(list(tmp_path.iterdir()))) == (model, None, 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"left_if": "<"', '"left_if": "<="'),
        ('"missing_left": [0]', '"missing_left": [1]'),
        ('"threshold": [2.0]', '"threshold": [2.001]'),
        ('"threshold": [2.0]', '"threshold": [1.999]'),
        ('">7"', '">=7"'),
        ('">=65"', '">65"'),
        ('"missing": 0.25', '"missing": 0.26'),
        ('"ward_b": 84', '"ward_b": 85'),
        ('"otherwise": 80', '"otherwise": 81'),
        ('"lactate": 1.2', '"lactate": 1.3'),
        ('"floor": 0.1', '"floor": 0.11'),
        ("[[0.5]]", "[[0.5001]]"),
    ],
)
def test_the_made_up_vectors_catch_a_small_change(old, new):
    changed = json.loads(json.dumps(WHOLE).replace(old, new))
    assert failed_example(FrozenModel(**changed, examples=with_examples(FrozenModel(**WHOLE)).examples))


def test_a_vector_with_a_gap_that_the_model_cannot_fill_fails():
    vectors = [{"predictors": {"x": 1}, "risk": 1}, {"predictors": {"x": None}, "risk": 0}]
    position, risk = failed_example(FrozenModel(**score(examples=vectors)))
    assert (position, math.isnan(risk)) == (1, True)


TWO = {"input": [0, 0], "threshold": [1, 2], "missing_left": None, "leaves": [1, 2, 3]}
CHAIN = {"input": [0] * 1001, "threshold": [0] * 1001, "missing_left": None, "leaves": [0] * 1002}
MISTAKES = {
    "cycle": (tree(**TWO, left=[1, 0], right=[-1, -2]), "trees.ensemble.0.left.1", "cycle"),
    "own child": (tree(**TWO, left=[-3, 1], right=[-1, -2]), "trees.ensemble.0.left.1", "cycle"),
    "shared node": (tree(**TWO, left=[1, -1], right=[1, -2]), "trees.ensemble.0.right.0", "two parents"),
    "no such leaf": (tree(left=[-3]), "trees.ensemble.0.left.0", "no node -3"),
    "no such input": (tree(input=[1]), "trees.ensemble.0.input", "no input 1"),
    "short array": (tree(leaves=[1]), "trees.ensemble.0.leaves", "expected 2 values"),
    "not finite": (tree(threshold=[math.inf]), "trees.ensemble.0.threshold.0", "finite"),
    "too deep": (tree(**CHAIN, left=[*range(1, 1001), -1002], right=[*range(-1001, 0)]), "ensemble.0", "1000 splits"),
    "misspelt key": (derived({"standardise": "x", "center": 1}), "center", "did you mean 'centre'"),
    "unknown kind": (derived({"ln": "x"}), "derived.made", "one of the keys standardise, log"),
    "log of 0": (derived({"log": "x", "floor": 0}), "floor", "above 0"),
    "root of less than 0": (derived({"power": "x", "exponent": 0.5}), "exponent", "floor"),
    "made of itself": (derived({"sqrt": "made"}), "derived.made", "before it is used"),
    "unused": (score(derived={"y": {"sqrt": "x"}}), "derived.y", "nothing in the model uses"),
    "misspelt imputation": (score(impute={"xx": 1}), "impute.xx", "nothing in the model uses"),
    "empty range": (score(points={"x": {"bands": {">5 and <3": 1}}}), "bands.>5 and <3", "no number is"),
    "no range": (score(points={"x": {"bands": {"3-5": 1}}}), "bands.3-5", "expected a range"),
    "no intercept": ({"terms": {"x": 1}}, "", "'intercept' is required"),
    "log odds of a score": (score(calibration=[{"map": "logistic"}]), "calibration.0", "no log odds"),
    "unsorted table": (score(calibration=[{"map": "table", "at": [1, 1], "risk": [0, 1]}]), "at", "above the one"),
    "average of scores": ({"average": [score()]}, "average.0", "gives a probability"),
    "sum beside an average": ({"average": [WHOLE], "intercept": 1}, "average", "no sum"),
    "hidden gap": ({"average": [WHOLE], "impute": {"lactate": 1}}, "average.0", "imputed before"),
    "wrong shape": ({"network": WHOLE["network"] | {"inputs": ["a", "b"]}}, "layers.0.weights", "expected 2 rows"),
}


@pytest.mark.parametrize(("written", "place", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused_with_its_place(written, place, cause):
    with pytest.raises(ValidationError) as caught:
        FrozenModel.model_validate(written)
    error = mistakes_in(caught.value)[0]
    assert ".".join(map(str, error.place)).endswith(place)
    assert cause in str(error)
