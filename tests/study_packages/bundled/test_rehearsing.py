"""Rehearses the bundled studies. A plain run takes some of them at small sites, and --whole takes all as they stand."""

import json

from coordinator.report.writing import ReportContents
from coordinator.simulation.rehearsal import rehearse
from study_packages.source.folders import StudySource, bundled_studies, read_study
from tests.support.parties import rehearsing_in_this_process

# Between them, these have scores, equations, several horizons, rows within a stay, death as an outcome and recipes.
IN_A_PLAIN_RUN = ("4c-mortality", "kfre", "news2", "stanford-covid-like")
WITH_A_WEAK_MODEL = ("readmission",)


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", bundled_studies() if metafunc.config.getoption("--whole") else IN_A_PLAIN_RUN)


def made_small(source):
    """Keeps one site that validates, whose observation ends at the last contact, and each analysis's first recipe."""
    study, rehearsal = source.study, source.rehearsal
    if not study.recipes:
        steering = {"sites": 1, "persons": rehearsal.persons // 2, "observation_ends": "last_contact"}
        return StudySource(study, rehearsal.model_copy(update=steering))
    firsts = {next((name for name in item.models if name in study.recipes), None) for item in study.analyses.values()}
    recipes = {name: recipe for name, recipe in study.recipes.items() if name in firsts}
    analyses = {
        key: item.model_copy(update={"models": tuple(name for name in item.models if name in recipes | study.models)})
        for key, item in study.analyses.items()
    }
    return StudySource(study.changed(recipes=recipes, analyses=analyses), rehearsal.model_copy(update={"sites": 2}))


def rows_of(contents, table):
    columns, rows = contents.tables.get(table, ((), ()))  # A table without rows is left out.
    return [dict(zip(columns, row, strict=True)) for row in rows]


def test_a_bundled_study_rehearses_from_start_to_report(tmp_path, name, whole):
    source = read_study(name) if whole else made_small(read_study(name))
    study = source.study
    with rehearsing_in_this_process():
        network = rehearse(source)
    assert ("Simulated 1" in network.sites) != bool(study.recipes)
    assert ("on a reduced grid" in network.package.study.description) == bool(study.recipes)
    if any(analysis.allows_for_censoring for analysis in study.analyses.values()):
        readings = {signed.result.observation_ends for signed in network.sites.values()}
        assert readings == ({"enrolment", "last_contact"} if whole else {"last_contact"})

    contents = ReportContents(network)
    measured = [row for row in rows_of(contents, "sites") if row["auroc"]]
    asked = [(key, model) for key, analysis in study.analyses.items() for model in analysis.models]
    assert list(dict.fromkeys((row["analysis"], row["model"]) for row in measured)) == asked
    assert "unit-mismatch" not in [row["kind"] for row in rows_of(contents, "findings")]
    if whole:
        pooled = json.loads((contents.write(tmp_path).parent / "results.json").read_text())["pooled"]
        assert [(item["analysis"], item["model"]) for item in pooled if item["auroc"]["estimate"]] == asked
        auroc = pooled[0]["auroc"]["estimate"]
    else:
        auroc = measured[0]["auroc"]  # One site validates, so there is nothing to pool.
    assert auroc > (0.5 if name in WITH_A_WEAK_MODEL else 0.6)
