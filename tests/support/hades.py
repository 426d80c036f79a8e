"""Compares a site's rows with those that OHDSI's HADES gave."""

import numpy as np
import pandas as pd


def assert_same_rows(kept_file, expected_folder, within):
    expected = pd.read_csv(expected_folder / "prediction.csv")
    expected = expected.sort_values(["person_id", "index_date"])
    rows, keys = pd.read_parquet(kept_file).astype({"index_date": str}), ["person_id", "index_date", "outcome"]
    assert rows[keys].values.tolist() == expected[keys].values.tolist()
    np.testing.assert_allclose(rows.risk, expected.risk, atol=within, rtol=0)
    np.testing.assert_allclose(rows.risk, expected.risk, atol=0, rtol=1e-6)
    return expected
