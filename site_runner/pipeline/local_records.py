"""What a run leaves at the site and never sends: its log and its exact figures."""

import datetime
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fieldtest_core.files import json_bytes, write_file
from models.metrics.summaries import at_thresholds, deciles, summary
from phenotypes.extraction.rows import Rows
from site_runner.disclosure.exact import Scored
from site_runner.home.site_home import SiteHome
from study_packages.study.definition import Study
from study_packages.study.measures import HOSPITALS, TIME_TO_OUTCOME


class RunFolder:
    def __init__(self, home: SiteHome) -> None:
        started = f"{datetime.datetime.now():%Y%m%d-%H%M%S}-"
        self.path = Path(tempfile.mkdtemp(prefix=started, dir=home.folder("runs")))
        self.exact_file = self.path / "exact.json"
        self._log = self.path / "run.log"
        self._log.touch(mode=0o600)

    def log(self, text: str) -> None:
        with self._log.open("a", encoding="utf-8") as stream:
            stream.write(f"{datetime.datetime.now():%H:%M:%S.%f}"[:-3] + f" {text}\n")

    def save_exact(self, figures: Mapping[str, Any]) -> None:
        write_file(self.exact_file, json_bytes({"format": 1, **figures}), private=True)


def exact_figures(study: Study, scored: Mapping[str, Scored], hospital_ids: Sequence[int | str]) -> dict[str, Any]:
    labels = study.measures.groupings().get(HOSPITALS, ())
    hospitals = dict(zip(labels, hospital_ids, strict=False))
    analyses = {name: _exact(study, name, item) for name, item in scored.items()}
    if hospitals:
        return {"analyses": analyses, HOSPITALS: hospitals}
    return {"analyses": analyses}


def _exact(study: Study, name: str, scored: Scored) -> dict[str, Any]:
    rows = scored.rows
    steps = study.steps_of(name)
    beta = study.measures.beta
    values = [item for item in study.predictors_of(name) if study.predictors[item].can_be_missing]
    models = {}
    for model, sample in scored.samples.items():
        is_probability = not study.uncalibrated(rows.population, model)
        models[model] = summary(sample, is_probability, beta)
        if len(rows.outcome) and sample.reaches_horizon:
            models[model]["deciles"] = deciles(sample)
            models[model]["thresholds"] = at_thresholds(sample, study.thresholds(model), is_probability)
        models[model]["subgroups"] = {
            key: {
                grouping.labels[level]: summary(
                    scored.part(model, key, [level]),
                    is_probability and key != TIME_TO_OUTCOME,
                    beta,
                )
                for level in grouping.levels_held()
            }
            for key, grouping in scored.groupings.items()
        }
    return {
        "n": len(rows.outcome),
        "events": int(rows.outcome.sum()),
        "attrition": {step: int((rows.entries.steps_passed > done).sum()) for done, step in enumerate(steps)},
        "values": {item: value_counts(rows, item) for item in values},
        "models": models,
    }


def value_counts(rows: Rows, name: str) -> dict[str, int]:
    """Counts the rows in which a value is missing, and those with a record whose value could not be used."""
    counts = {"missing": rows.predictors.count_missing(name)}
    for kind, flags in rows.predictors.discarded(name).items():
        counts[kind] = int(np.count_nonzero(flags))
    return counts
