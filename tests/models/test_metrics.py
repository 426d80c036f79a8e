import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models import metrics
from models.samples import Sample


def test_the_metrics_match_r(shared):
    folder = shared / "reference/stats/metrics"
    cases = {
        name: case
        for name, case in json.loads((folder / "expected.json").read_text())["cases"].items()
        if case["events"]
    }
    assert len(cases) == 11
    for name, expected in cases.items():
        table = pd.read_csv(folder / f"{name}.csv")
        person = table.person.to_numpy() if "person" in table else None
        sample = Sample.of(table.risk.to_numpy(float), table.outcome.to_numpy(bool), person)
        auroc = metrics.auroc(sample)
        found = [
            auroc.value,
            auroc.se,
            metrics.auprc(sample).value,
            expected["events"] / metrics.expected_events(sample),
        ]
        assert found == pytest.approx([expected[key] for key in ("auroc", "auroc_se", "auprc", "oe")], abs=1e-6), name


risks = st.lists(st.integers(0, 8).map(lambda eighths: eighths / 8), min_size=1, max_size=20)


@given(risks, risks)
def test_auroc_is_the_share_of_pairs_in_the_right_order(cases, non_cases):
    sample = Sample.of(np.array(cases + non_cases), np.arange(len(cases + non_cases)) < len(cases))
    pairs = [(case > other) + (case == other) / 2 for case in cases for other in non_cases]
    assert metrics.auroc(sample).value == pytest.approx(np.mean(pairs))


@given(risks, risks)
def test_weighting_a_class_is_the_same_as_repeating_it(cases, non_cases):
    def sample(cases):
        return Sample.of(np.array(cases + non_cases), np.arange(len(cases + non_cases)) < len(cases))

    weighted, repeated = sample(cases).weighted_to(3 * len(cases), len(non_cases)), sample(cases * 3)
    assert metrics.auprc(weighted).value == pytest.approx(metrics.auprc(repeated).value)
    assert metrics.expected_events(weighted) == pytest.approx(metrics.expected_events(repeated))
