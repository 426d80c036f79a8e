"""Cox models of three libraries, fitted to simulated patients whose true risks are known."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

from models.freezing import FreezingError, freeze
from models.frozen.model import FrozenModel
from models.frozen.vectors import failed_example

CoxPHFitter = pytest.importorskip("lifelines", reason="`make test` installs it").CoxPHFitter
pytestmark = pytest.mark.filterwarnings("ignore:Starting with pandas version 4")

ROWS = 400
rng = np.random.default_rng(1)
TABLE = pd.DataFrame({"age": rng.normal(60, 10, ROWS), "male": rng.integers(2, size=ROWS)})
TABLE["stage"] = rng.integers(1, 4, ROWS)
RATE = np.exp(0.06 * (TABLE.age - 60) + 0.5 * TABLE.male).to_numpy() / 2500
_event, _leaving = rng.exponential(1 / RATE), rng.uniform(500, 4000, ROWS)
DATA = TABLE.assign(days=np.ceil(np.minimum(_event, _leaving)), died=_event < _leaving)
OUTCOME = Surv.from_dataframe("died", "days", DATA)
SAMPLE = TABLE[:40]


def lifelines(data=DATA, **options):
    return CoxPHFitter().fit(data, "days", "died", **options)


def risks(model, days):
    return model.at_horizon(days).risk(SAMPLE, len(SAMPLE))


def library_risks(fitted, time):
    if isinstance(fitted, CoxPHFitter):
        return 1 - fitted.predict_survival_function(SAMPLE, times=[time]).iloc[0].sort_index().to_numpy()
    if hasattr(fitted, "predict_survival_function"):
        return np.array([1 - curve(time) for curve in fitted.predict_survival_function(SAMPLE)])
    return 1 - fitted.predict(endog=np.full(len(SAMPLE), time), exog=SAMPLE, pred_type="surv").predicted_values


FITS = {
    "lifelines": lifelines,
    "lifelines formula": lambda: lifelines(formula="age * male + C(stage)"),
    "lifelines strata": lambda: lifelines(strata=["male", "stage"]),
    "lifelines one stratum column": lambda: lifelines(strata="male"),
    "sksurv": lambda: CoxPHSurvivalAnalysis().fit(TABLE, OUTCOME),
    "sksurv pipeline": lambda: make_pipeline(
        SimpleImputer(), StandardScaler(), CoxnetSurvivalAnalysis(alphas=[0.1, 0.01], fit_baseline_model=True)
    ).fit(TABLE, OUTCOME),
    "statsmodels": lambda: PHReg(DATA.days, TABLE, DATA.died).fit(),
    "statsmodels formula": lambda: PHReg.from_formula("days ~ age + male + C(stage)", DATA, status="died").fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_a_cox_model_gives_the_librarys_risks_and_about_the_true_ones(name):
    fitted = FITS[name]()
    written = freeze(fitted, SAMPLE, horizons=[365, "5 years"]).to_written()
    model = FrozenModel.model_validate(json.loads(json.dumps(written)))
    assert model.horizons == (365, 1826)
    assert failed_example(model) is None
    for days in model.horizons:
        assert risks(model, days) == pytest.approx(library_risks(fitted, days), abs=1e-9)
        assert risks(model, days).mean() == pytest.approx(-np.expm1(-RATE[:40] * days).mean(), abs=0.05)


def test_times_in_years_need_their_unit():
    fitted = lifelines(DATA.assign(days=np.ceil(DATA.days / 365.25)))
    with pytest.raises(FreezingError, match="give `days_per_unit`"):
        freeze(fitted, DATA[:40], horizons=["5 years"])
    model = freeze(fitted, DATA[:40], horizons=["5 years"], days_per_unit=365.25)
    assert risks(model, 1826) == pytest.approx(library_risks(fitted, 5), abs=1e-9)


def test_what_cannot_be_reproduced_is_refused():
    late = lifelines(DATA.assign(days=DATA.days + 100))
    for fitted, horizons, message in [
        (late, None, "needs `horizons`"),
        (late, [30], "seen no outcome within 30 days"),
        (CoxnetSurvivalAnalysis(alphas=[0.1]).fit(TABLE, OUTCOME), [365], "fit_baseline_model=True"),
        (PHReg(DATA.days, TABLE, DATA.died, strata=np.arange(ROWS) % 2).fit(), [365], "offset or strata"),
        (LogisticRegression().fit(TABLE, DATA.died), [365], "only a Cox model"),
    ]:
        with pytest.raises(FreezingError, match=message):
            freeze(fitted, SAMPLE, horizons=horizons)
