"""What a run leaves at the site and never sends: its log, its exact figures and, if asked for, its rows."""

import datetime
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from models import metrics
from site_runner.home import SiteHome
from study_packages.evaluation import Scored
from study_packages.files import json_bytes, replacing, write_file
from study_packages.study import ROW_COLUMNS, Study


class RunFolder:
    def __init__(self, home: SiteHome) -> None:
        started = f"{datetime.datetime.now():%Y%m%d-%H%M%S}-"
        self.path = Path(tempfile.mkdtemp(prefix=started, dir=home.folder("runs")))
        self._log = self.path / "run.log"
        self._log.touch(mode=0o600)

    def log(self, text: str) -> None:
        with self._log.open("a", encoding="utf-8") as stream:
            stream.write(f"{datetime.datetime.now():%H:%M:%S.%f}"[:-3] + f" {text}\n")

    def save_exact(self, study: Study, scored: Mapping[str, Scored]) -> Path:
        analyses = {name: _exact(study, name, item) for name, item in scored.items()}
        write_file(self.path / "exact.json", json_bytes({"format": 1, "analyses": analyses}), private=True)
        return self.path / "exact.json"


def _exact(study: Study, name: str, scored: Scored) -> dict[str, Any]:
    rows, steps = scored.rows, study.analyses[name].steps()
    n, events = len(rows.outcome), int(rows.outcome.sum())
    left = {step: int((rows.entries.steps_passed > done).sum()) for done, step in enumerate(steps)}
    models = {
        model: {
            "auroc": asdict(metrics.auroc(sample)),
            "auprc": metrics.auprc(sample).value,
            "expected": metrics.expected_events(sample),
        }
        for model, sample in scored.samples.items()
        if 0 < events < n
    }
    return {"n": n, "events": events, "attrition": left, "models": models}


def keep_rows(study: Study, scored: Mapping[str, Scored], folder: Path) -> None:
    import pyarrow as pa  # slow to import
    import pyarrow.parquet as pq

    for name, item in scored.items():
        rows = item.rows
        predictors = {predictor: rows.predictors[predictor] for predictor in study.predictors_of(name)}
        for model, risk in item.risks.items():
            values = rows.person_id, rows.index_date, rows.outcome.astype("int32"), risk
            with replacing(folder / f"{name}.{model}.parquet", private=True) as stream:
                pq.write_table(pa.table(dict(zip(ROW_COLUMNS, values, strict=True)) | predictors), stream)
