import json

import pandas as pd
import pytest

from coordinator.meta_analysis import LOGIT, pool


def test_pooled_aurocs_match_metafor(shared):
    folder = shared / "reference/stats/meta"
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    assert len(cases) == 9
    for name, case in cases.items():
        table = pd.read_csv(folder / f"{name}.csv").dropna(subset=["auroc", "auroc_se"])
        pooled = pool(table.auroc.tolist(), table.auroc_se.tolist(), LOGIT)
        for key, expected in case["auroc"].items():
            assert getattr(pooled, key) == pytest.approx(expected, abs=0.01 if key == "i2" else 1e-4), (name, key)
