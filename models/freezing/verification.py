"""Checks that a frozen model gives the same predictions as the library that fitted it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fieldtest_core.arrays import FloatArray
from fieldtest_core.digits import significant
from models.freezing.drafts import FreezingError
from models.frozen.base import ScoringError
from models.frozen.examples import Example, Patient
from models.frozen.model import FrozenModel
from models.frozen.vectors import made_up_patients

TOLERANCE = 1e-6
MAX_TABLE_VALUES = 20_000_000
_MADE_UP_ROWS = 256
_MIXED_ROWS = 2048
_MIN_EXAMPLES = 2


class Verifier:
    def __init__(
        self,
        model: FrozenModel,
        names: Sequence[str],
        predict: Callable[[FloatArray], FloatArray],
        levels: Mapping[str, list[float]],
    ) -> None:
        """`predict` asks the library about a table whose columns have these `names`.

        For each predictor in `levels`, the library takes only the values that are listed there.
        """
        self._model = model
        self._names = names
        self._predict = predict
        self._levels = levels

    def verified(self, sample: FloatArray, expected: FloatArray) -> FrozenModel:
        """Returns the model with test vectors, if it matches the library on the sample and on made-up rows."""
        if not np.isfinite(expected).any():
            raise FreezingError("it gives no prediction for any row of the sample")
        self._compare(sample, expected, "the sample")
        rows = self._made_up_rows(sample)
        self._compare(
            rows, self._library_predictions(rows), "made-up rows with missing values and values on split points"
        )
        return self._model.model_copy(update={"examples": self._test_vectors()})

    def takes(self, row: FloatArray) -> bool:
        """Tells whether the library has a prediction for a row, and refuses the model if its own is another."""
        try:
            expected = self._library_predictions(row[None])
        except Exception:  # Each library, and each parser of formulas, refuses a category with an error of its own.
            return False
        self._compare(row[None], expected, "made-up rows with each category, an unseen one and a missing one")
        return bool(np.isfinite(expected).all())

    def _made_up_rows(self, sample: FloatArray) -> FloatArray:
        """Returns wholly made-up rows, and real rows with some made-up values, which reach other splits."""
        made_up = self._table(made_up_patients(self._model, _MADE_UP_ROWS))
        rng = np.random.default_rng(0)
        count = min(_MIXED_ROWS, MAX_TABLE_VALUES // len(self._names))
        real_values = sample[rng.integers(len(sample), size=count)]
        made_up_values = made_up[rng.integers(len(made_up), size=count)]
        mixed = np.where(rng.random(real_values.shape) < 0.25, made_up_values, real_values)
        return np.vstack([made_up, mixed])

    def _test_vectors(self) -> tuple[Example, ...]:
        """Returns made-up patients with the risks that the library gives them."""
        rows = self._table(made_up_patients(self._model))
        risks = self._library_predictions(rows)
        self._compare(rows, risks, "its test vectors")
        used = set(self._model.predictors())
        examples = []
        for row, risk in zip(rows.tolist(), risks.tolist(), strict=True):
            if np.isfinite(risk):
                values = zip(self._names, row, strict=True)
                predictors = {name: None if np.isnan(value) else value for name, value in values if name in used}
                examples.append(Example(predictors=predictors, risk=significant(risk, 10), within=TOLERANCE))
        if len(examples) < _MIN_EXAMPLES:
            raise FreezingError("it refuses made-up patients, so it can have no test vectors")
        return tuple(examples)

    def _table(self, patients: list[Patient]) -> FloatArray:
        """Lays the patients out as rows, and moves each categorical value to the nearest level."""
        table = np.array([[patient.get(name, 0.0) for name in self._names] for patient in patients], np.float64)
        for name, column in zip(self._names, table.T, strict=True):
            if levels := self._levels.get(name):
                nearest = np.take(levels, abs(column[:, None] - np.array(levels)).argmin(axis=1))
                column[:] = np.where(np.isnan(column), np.nan, nearest)
        return table

    def _library_predictions(self, rows: FloatArray, halvings: int = 8) -> FloatArray:
        """Returns NaN for rows that the library refuses, such as one that asks for the root of -1.

        One such row makes the library refuse the whole table, so the table is halved until the row is found.
        """
        try:
            with np.errstate(all="ignore"):
                found = self._predict(rows)
        except ValueError:
            if len(rows) == 1 or not halvings:
                return np.full(len(rows), np.nan)
            return np.concatenate([self._library_predictions(half, halvings - 1) for half in np.array_split(rows, 2)])
        # Far from its data, a regression with a log or identity link can give a value outside 0 to 1.
        return found.clip(0, 1) if self._model.is_probability else found

    def _compare(self, rows: FloatArray, expected: FloatArray, label: str) -> None:
        known = np.isfinite(expected)
        try:
            found = self._model.risk(dict(zip(self._names, rows[known].T, strict=True)), int(known.sum()))
        except ScoringError as error:
            raise FreezingError(f"on {label}, {error}") from None
        errors = abs(found - expected[known]) / np.maximum(1, abs(expected[known]))
        if (errors > TOLERANCE).any():
            raise FreezingError(
                f"on {label}, the frozen model is off by up to {errors.max():.1g}, and the limit is {TOLERANCE:g}"
            )
