import numpy as np
import pytest
from pydantic import ValidationError

from models.frozen.model import FrozenModel
from models.frozen.vectors import with_examples

NAN = np.nan
X = np.array([-1, 0, 1, 2, 4, NAN])
Y = np.array([1, 0, 1, NAN, 0, 3])
BY_HAND = [
    ({"steps": "x", "cuts": [0, 2], "values": [5, 6, 7]}, [5, 6, 6, 7, 7, NAN]),
    ({"lookup": "x", "at": [0, 2], "values": [5, None], "otherwise": 7}, [7, 5, 7, NAN, 7, NAN]),
    ({"first_of": ["x", "y"], "values": [5, 6], "otherwise": None}, [6, NAN, 5, 5, 5, 6]),
    ({"quantile": "x", "knots": [0, 1, 1, 1, 3]}, [0, 0, 0.5, 0.875, 1, NAN]),
    ({"box_cox": "x", "exponent": 2, "floor": 1, "scale": 0.5}, [0, 0, 0, 3, 15, NAN]),
    ({"yeo_johnson": "x", "exponent": 2, "centre": 1}, [-np.log(2) - 1, -1, 0.5, 3, 11, NAN]),
]


def model_of(written):
    derived = {"made": written, "shown": {"fill": "made", "value": -99}}
    return FrozenModel.model_validate({"link": "none", "intercept": 0, "derived": derived, "terms": {"shown": 1}})


@pytest.mark.parametrize(("written", "expected"), BY_HAND)
def test_each_encoding_gives_the_values_worked_out_by_hand(written, expected):
    model = with_examples(model_of(written))
    assert model.risk({"x": X, "y": Y}, len(X)) == pytest.approx(np.nan_to_num(expected, nan=-99))
    assert len({example.risk for example in model.examples}) >= 3


@pytest.mark.parametrize(
    "written",
    [
        {"steps": "x", "cuts": [2, 0], "values": [5, 6, 7]},
        {"steps": "x", "cuts": [0], "values": [5]},
        {"lookup": "x", "at": [0, 0], "values": [5, 6], "otherwise": 7},
        {"first_of": ["x", "y"], "values": [5], "otherwise": 0},
        {"quantile": "x", "knots": [1, 0]},
    ],
)
def test_a_table_that_is_out_of_order_or_too_short_is_refused(written):
    with pytest.raises(ValidationError, match="expected"):
        model_of(written)
