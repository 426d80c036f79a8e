"""What is past a limit is refused within 1.5 GB and 20 seconds of CPU time."""

import gzip
import json
import pickle
import zipfile

import pytest

from tests.support.clinic import STUDY
from tests.support.mishaps import run_with

CAPS = {"RLIMIT_DATA": 1_500_000_000, "RLIMIT_CPU": 20}
MODEL = "{link: logit, intercept: -3.5, terms: {age: 0.03, history: 0.8}}"


def naming(key, name):
    return STUDY.replace(MODEL, f"{{{key}: {name}}}")


def gzip_bomb(folder):
    (folder / "t.csv.gz").write_bytes(gzip.compress(b"0" * 2**24) * 600)
    return naming("coefficients", "t.csv.gz"), "unpacks to more than the limit of 64 MB"


def workbook_bomb(folder):
    with (
        zipfile.ZipFile(folder / "t.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as part,
    ):
        for _ in range(33):
            part.write(b" " * 2**24)
    return naming("coefficients", "t.xlsx"), "unpacks to more than the limit of 512 MB"


def alias_bomb(folder):
    lines = (f"a{number + 1}: &a{number + 1} [{f'*a{number}, ' * 9}]\n" for number in range(20))
    return "a0: &a0 [x]\n" + "".join(lines), "passes 500,000 values"


def escaping_path(folder):
    (folder.parent / "m.json").write_text('{"intercept": 0}')
    return naming("file", "..\\m.json"), "lies outside the study's folder"


def escaping_link(folder):
    (folder.parent / "m.json").write_text('{"intercept": 0}')
    (folder / "m.json").symlink_to(folder.parent / "m.json")
    return naming("file", "m.json"), "lies outside the study's folder"


def repeated_yaml_key(folder):
    return STUDY + "name: again\n", "'name' is given twice"


def repeated_json_key(folder):
    (folder / "m.json").write_text('{"intercept": 0, "terms": {"age": 1, "age": 2}}')
    return naming("file", "m.json"), "the key 'age' is given twice"


def deep_json(folder):
    (folder / "m.json").write_text("[" * 10**6)
    return naming("file", "m.json"), "nested too deep"


def many_terms(folder):
    (folder / "m.json").write_text(json.dumps({"intercept": 0, "terms": {f"p{at}": 1 for at in range(10**6)}}))
    return naming("file", "m.json"), "at most 100000"


def many_mistakes(folder):
    (folder / "m.json").write_text(json.dumps({"trees": {"inputs": ["age"], "left_if": "<", "ensemble": [{}] * 10**6}}))
    return naming("file", "m.json"), "'leaves' is required"


def a_list_of_mistakes(folder):
    (folder / "m.json").write_text(json.dumps({"intercept": 0, "examples": [1] * 10**6}))
    return naming("file", "m.json"), "1,000,000 mistakes"


def wide_neural_network(folder):
    layers = [{"weights": [[0] * 2000], "biases": [0] * 2000}, {"weights": [[0] * 2000] * 2000, "biases": [0] * 2000}]
    layers.append({"weights": [[0]] * 2000, "biases": [0]})
    (folder / "m.json").write_text(json.dumps({"network": {"inputs": ["age"], "layers": layers}}))
    return naming("file", "m.json"), "2,000,000"


def large_file(folder):
    with (folder / "m.json").open("wb") as stream:
        stream.truncate(10**10)
    return naming("file", "m.json"), "larger than the limit of 64 MB"


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def pickled_model(folder):
    (folder / "m.pkl").write_bytes(pickle.dumps(Payload(folder.parent / "out")))
    return naming("file", "m.pkl"), "is a pickle"


CASES = [
    *(gzip_bomb, workbook_bomb, alias_bomb, escaping_path, escaping_link, repeated_yaml_key, repeated_json_key),
    *(deep_json, many_terms, many_mistakes, a_list_of_mistakes, wide_neural_network, large_file, pickled_model),
]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sampled(5)
def test_it_is_refused_under_caps(coordinator, tmp_path, case):
    folder = coordinator.study("")
    text, cause = case(folder)
    (folder / "study.yaml").write_text(text)
    ran = run_with(coordinator, "build", folder, "--out", tmp_path / "out", limits=CAPS)
    assert (ran.status, cause in ran.err, (tmp_path / "out").exists()) == (3, True, False), ran.err
