"""An analysis scored on a site's rows. This is exact and unprotected: it never leaves the site."""

from dataclasses import dataclass

from models.samples import Sample
from models.scoring import Floats
from phenotypes.extraction import Extract, Rows
from study_packages.study import Study


@dataclass(frozen=True)
class Scored:
    rows: Rows
    risks: dict[str, Floats]  # by model, in the order of the rows
    samples: dict[str, Sample]


def score(study: Study, extract: Extract) -> dict[str, Scored]:
    scored = {}
    for name, analysis in study.analyses.items():
        rows = extract.rows[analysis.population()]
        risks = {model: study.models[model].risk(rows.predictors, len(rows.outcome)) for model in analysis.models}
        samples = {model: Sample.of(risk, rows.outcome, rows.person_id) for model, risk in risks.items()}
        scored[name] = Scored(rows, risks, samples)
    return scored
