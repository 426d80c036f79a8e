import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator

from coordinator.authoring.schemas import schema
from fieldtest_core.yaml_files import read_yaml
from models.frozen.vectors import with_examples
from study_packages.source.folders import BUNDLED, bundled_studies, read_study
from tests.support.clinic import STUDY, plain
from tests.support.shared import ROOT
from tests.support.wide_network import wide_network


@cache
def validator_of(kind):
    return Draft202012Validator(json.loads((ROOT / f"docs/schemas/{kind}.json").read_text(encoding="utf-8")))


def mistakes(kind, data):
    validator = validator_of(kind)
    return [
        f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(json.loads(json.dumps(data)))
    ]


@pytest.mark.parametrize("kind", ["study", "model", "result"])
def test_the_published_schema_is_the_codes(coordinator, kind):
    Draft202012Validator.check_schema(schema(kind))
    published = (ROOT / f"docs/schemas/{kind}.json").read_text(encoding="utf-8")
    assert json.loads(coordinator("schema", kind).ok().out) == json.loads(published), "run make schemas"


@pytest.mark.parametrize("name", bundled_studies())
def test_a_bundled_study_fits_as_it_is_written_and_as_it_is_signed(name):
    study = read_study(name).study
    assert mistakes("study", read_yaml(BUNDLED / name / "study.yaml").data) == []
    assert mistakes("study", study.to_written()) == []
    assert [mistakes("model", with_examples(model).to_written()) for model in study.models.values()] == [[]] * len(
        study.models
    )


def test_a_new_study_points_its_editor_to_the_schema(coordinator, tmp_path):
    coordinator("new", tmp_path / "new").ok()
    name = (tmp_path / "new/study.yaml").read_text(encoding="utf-8").partition("$schema=")[2].partition("\n")[0]
    assert json.loads((tmp_path / "new" / name).read_text(encoding="utf-8")) == schema("study")
    assert mistakes("study", read_yaml(tmp_path / "new/study.yaml").data) == []


def test_files_that_a_study_names_fit():
    written = plain(STUDY) | {"include": ["more.yaml"]}
    written["concept_sets"] |= {"listed": [1, 2], "exported": {"atlas": "a.json"}}
    written["cohorts"]["exported"] = {"atlas": "b.json"}
    written["models"] |= {"fitted": {"file": "c.json"}, "printed": {"coefficients": "d.csv"}}
    assert mistakes("study", written) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("version", "verison"),
        ("{drug: drug}", "{drugs: drug}"),
        ("logit", "logti"),
        ("days: [-365", "day: [-365"),
        ("0.03", "x"),
    ],
)
def test_a_slip_does_not_fit(right, wrong):
    assert mistakes("study", plain(STUDY.replace(right, wrong)))


def test_results_fit():
    for signed in wide_network(4).sites.values():
        assert mistakes("result", signed.result.to_written()) == []
