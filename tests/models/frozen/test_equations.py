"""Models with formulas, strata and a baseline survival."""

import json
import math
import re

import numpy as np
import pytest

from fieldtest_core.documents import Document
from fieldtest_core.errors import InputError
from models.frozen.base import ScoringError
from models.frozen.links import logit
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example, with_examples
from tests.support.clinic import plain

# Its weights are made up.
BY_SEX = """
impute: {hdl: 50}
derived: {years: age - 18}
terms: {ln(hdl): -0.5}
strata:
  men:
    when: {male: 1}
    terms: {ln(years): 2, "(1 - treated) * ln(years)": 0.1}
    mean_lp: 5.5
    baseline_survival: {2 years: 0.99, 10 years: 0.9144}
  others: {terms: {ln(years): 3}, mean_lp: -1, baseline_survival: {730: 0.999999, 3652: 0.99999}}
"""


def model(text):
    return Document("it", plain(text)).validated(FrozenModel)


def risks(frozen, **values):
    columns = dict(zip(values, np.broadcast_arrays(*map(np.atleast_1d, values.values())), strict=True))
    return frozen.risk(columns, len(next(iter(columns.values()))))


def test_each_stratum_has_its_own_terms_and_baseline():
    found = risks(model(BY_SEX).at_horizon(3650), male=[1, 0], age=58, hdl=[40, np.nan], treated=[0, np.nan])
    man = 1 - 0.9144 ** math.exp(2.1 * math.log(40) - 0.5 * math.log(40) - 5.5)
    woman = 1 - 0.99999 ** math.exp(3 * math.log(40) - 0.5 * math.log(50) + 1)
    assert found == pytest.approx([man, woman], abs=1e-10)


def test_it_is_described_with_the_numbers_that_were_written():
    assert model(BY_SEX).at_horizon(3652).describe()[1:4] == [
        "Stratum men, where male is 1",
        "men: lp = -0.5 * ln(hdl) + 2 * ln(years) + 0.1 * (1 - treated) * ln(years)",
        "men: risk within 10 years = 1 - 0.9144 ^ exp(lp - 5.5)",
    ]
    described = model("{intercept: 1, terms: {a - 60: 2, (a - 6): 3, (a) - (b): 4, a > 1: 5}}").describe()
    assert described == ["logit(risk) = 1 + 2 * (a - 60) + 3 * (a - 6) + 4 * ((a) - (b)) + 5 * (a > 1)"]


def test_it_reads_back_from_both_plain_forms():
    frozen = with_examples(model(BY_SEX))
    assert "link" not in frozen.to_written()
    assert frozen.to_written()["derived"] == {"years": "age - 18"}
    for data in (frozen.to_written(), frozen.to_stated()):
        assert FrozenModel.model_validate(json.loads(json.dumps(data))) == frozen


@pytest.mark.parametrize("number", ["50", "18", "-0.5", "0.1", "5.5", "0.9144", "0.99,", ": 3", "-1", "0.99999}"])
def test_made_up_vectors_reveal_a_change_in_any_number(number):
    frozen = with_examples(model(BY_SEX))
    assert failed_example(frozen) is None
    digits = re.search(r"[0-9.]+", number)[0]
    changed = model(BY_SEX.replace(number, number.replace(digits, str(float(digits) * 0.9999)), 1))
    assert failed_example(changed.model_copy(update={"examples": frozen.examples}))


def test_missing_values_reach_through_formulas_and_strata():
    frozen = model(BY_SEX).at_horizon(730)
    assert frozen.unhandled_missing() == {"age", "male", "treated"}
    assert frozen.describe_missing("hdl") == "set to 50"
    with pytest.raises(ScoringError, match="is missing"):
        risks(frozen, male=np.nan, age=50, hdl=50, treated=0)
    with pytest.raises(ScoringError, match=r"the formula 'ln\(years\)' has no value"):
        risks(frozen, male=[1, 0], age=[50, 18], hdl=50, treated=0)


def test_recalibration_keeps_the_published_numbers():
    frozen = model(BY_SEX).at_horizon(3652)
    values = {"male": [1, 0], "age": 58, "hdl": 40, "treated": 0}
    recalibrated = frozen.recalibrated(0.3, 0.8)
    assert logit(risks(recalibrated, **values)) == pytest.approx(0.3 + 0.8 * logit(risks(frozen, **values)))
    assert recalibrated.describe()[:-1] == frozen.describe()


def test_logistic_strata_are_bands_of_a_value():
    frozen = model("{terms: {x: 1}, strata: {a: {when: {age: <50}, intercept: -1}, b: {intercept: -2}}}")
    assert logit(risks(frozen, age=[49.9, 50], x=0.5)) == pytest.approx([-0.5, -1.5])
    assert logit(risks(frozen.recalibrated(1, 2), age=[49.9, 50], x=0.5)) == pytest.approx([0, -2])
    assert 50 in [example.predictors["age"] for example in with_examples(frozen).examples]


def test_a_product_of_names_may_still_hold_hyphens_and_digits():
    assert model("{intercept: 0, terms: {a-b * 1002: 1, (a-b): 1}}").predictors() == ["a-b", "1002", "a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{terms: {x: 1}, baseline_survival: 0.9}", "such as {10 years: 0.9665}"),
        ("{terms: {x: 1}, baseline_survival: {10 years: 96.65}}", "a proportion above 0 and below 1"),
        ("{terms: {x: 1}, baseline_survival: {30: 0.01, 60: 0.02}}", "Is this a risk?"),
        ("{terms: {x: 1}, baseline_survival: {3650: 0.9, 10 years: 0.9}}", "given twice"),
        ("{terms: {x: 1}, baseline_survival: {30: 0.9}, link: logit}", "leave 'link' out"),
        ("{terms: {x: 1}, intercept: 0, mean_lp: 1}", "go with a 'baseline_survival'"),
        ("{terms: {x: 1}, baseline_survival: {30: 0.9, 60: 0.8}, examples: [{risk: 0.1}]}", "'horizon' is required"),
        ("{strata: {a: {when: {m: 1}, intercept: 1}, b: {when: {f: 1}, intercept: 1}}}", "m is 0 and f is 0"),
        ("{strata: {a: {when: {x: <5}, intercept: 1}, b: {when: {x: '>5'}, intercept: 1}}}", "where x is 5"),
        ("{strata: {a: {intercept: 1}, b: {when: {m: 1}, intercept: 1}}}", "(strata.b): the strata before it"),
        ("{strata: {a: {when: {m: 1}, baseline_survival: {30: 0.9}}, b: {}}}", "(strata.b): every stratum needs"),
        ("{baseline_survival: {30: 0.9}, strata: {a: {when: {m: 1}, mean_lp: 1}, b: {}}}", "others lack it"),
        ("{strata: {a: {terms: {x: 1}}}}", "(strata.a): 'intercept' is required"),
        ("{intercept: 0, terms: {ln(x: 1}}", "(terms.ln(x): at character 5"),
        ("{intercept: 0, terms: {ln(x): 1, ln( x ): 1}}", "the same term"),
        ("{intercept: 0, terms: {y: 1}, derived: {y: x +}}", "(derived.y.formula): at character 4"),
    ],
)
def test_a_wrong_equation_is_refused(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        model(text)
