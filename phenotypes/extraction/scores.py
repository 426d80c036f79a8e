"""Computes a score from its categories, each of which is extracted as a predictor of 0 or 1."""

from collections.abc import Mapping

import numpy as np

from phenotypes.extraction.rows import Column, DenseColumn, SparseColumn
from phenotypes.language.predictors import Predictor, ScorePredictor

_DECIMALS = 9  # 0.1 + 0.2 points must be 0.3 exactly, or they could fall in another band of a model


def with_categories(predictors: Mapping[str, Predictor]) -> dict[str, Predictor]:
    """Replaces each score with a predictor for each of its categories."""
    found: dict[str, Predictor] = {}
    for name, item in predictors.items():
        if isinstance(item, ScorePredictor):
            found |= {_column_name(name, category): part for category, part in item.parts().items()}
        else:
            found[name] = item
    return found


def with_scores(columns: dict[str, Column], predictors: Mapping[str, Predictor], length: int) -> dict[str, Column]:
    """Replaces the columns of each score's categories with one column of the score."""
    columns = dict(columns)
    for name, score in predictors.items():
        if not isinstance(score, ScorePredictor):
            continue
        total = np.zeros(length)
        for group in score.groups():
            highest = np.zeros(length)
            for category in sorted(group, key=lambda category: score.categories[category].points):
                flags = columns.pop(_column_name(name, category))
                assert isinstance(flags, SparseColumn | DenseColumn)
                holders = flags.rows[:] if isinstance(flags, SparseColumn) else flags.values == 1
                highest[holders] = score.categories[category].points
            total += highest
        columns[name] = DenseColumn(total.round(_DECIMALS))
    return columns


def _column_name(score: str, category: str) -> str:
    return f"{score}: {category}"
