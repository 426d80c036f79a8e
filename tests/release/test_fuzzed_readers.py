"""Changed studies, packages and results are used, or refused with a message of ours. Nothing else may happen."""

import contextlib
import copy
import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from coordinator.report.writing import ReportContents
from fieldtest_core.errors import FieldtestError
from site_runner.review.approval import ApprovalSheet
from study_packages.result.signed_results import unpack_result
from study_packages.source.folders import BUNDLED, read_study
from study_packages.study.packages import pack, unpack
from study_packages.study.queries import extraction_of
from study_packages.trust.identities import Identity, written_key
from study_packages.trust.signed_files import sign
from tests.support.networks import network_of
from tests.support.wide_network import wide_network

KEY = Ed25519PrivateKey.generate()
ODD = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    11,
    0.5,
    1e-320,
    1e308,
    -1e308,
    2**63,
    10**400,
    "",
    "a",
    "age",
    "any",
    "\ud800",
    "end+1",
]
ODD += [[], {}, [[]], [None], [0, 0], [1, 0], [None, None], {"a": 1}, {"": {}}, ["a", "a"], "0001-01-01", "9999-12-31"]
STUDIES = ["readmission", "news2", "4c-mortality", "pcart", "n3c-pediatric", "mgb-hospitalisation", "c19"]


def signer(role, name):
    return Identity(format=1, role=role, name=name, ed25519=written_key(KEY.public_key()))


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def changed(data, rng):
    """One value is replaced, dropped, repeated or moved. Each kind of key is as likely as any other."""
    data, by_kind = copy.deepcopy(data), {}
    for holder, key in slots(data):
        by_kind.setdefault(key if isinstance(key, str) else min(key, 1), []).append((holder, key))
    (holder, key), (donor, given) = (rng.choice(rng.choice(list(by_kind.values()))) for _ in range(2))
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(donor[given])
        case 2 if isinstance(holder, list):
            holder.append(holder[key])
        case 2:
            holder[str(given)] = copy.deepcopy(donor[given])
        case _:
            holder[key] = rng.choice(ODD)
    return data


def fuzz(rounds, attempt):
    """`attempt` takes a seeded generator. Some attempts must pass and some be refused, or they test little."""
    used, crashes = 0, {}
    for seed in range(rounds):
        try:
            with contextlib.suppress(FieldtestError):
                attempt(random.Random(seed))
                used += 1
        except Exception as error:
            crashes.setdefault(
                str(pytest.ExceptionInfo.from_exception(error).traceback[-1])[:200], (seed, repr(error)[:200])
            )
    assert not crashes
    assert 0 < used < rounds


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.sampled(3)
def test_a_changed_package(name, whole):
    written = json.loads(pack(read_study(name).study, KEY).partition(b"\n")[2])
    for model in written.get("models", {}).values():
        del model["examples"][2:]

    def attempt(rng):
        data = sign("study", {"study.json": json.dumps(changed(written, rng)).encode()}, KEY, format=2)
        package = unpack(data, [signer("coordinator", "Network")], "it")
        extraction_of(package.study).plan.reads()
        ApprovalSheet(package, "North", 11).text()

    fuzz(600 if whole else 30, attempt)


def test_a_changed_result(whole):
    network = wide_network(3)
    first, *others = (signed.result for signed in network.sites.values())
    written = json.loads(json.dumps(first.model_copy(update={"study_digest": network.package.digest}).to_written()))

    def attempt(rng):
        data = sign(
            "result", {"result.json": json.dumps(changed(written, rng)).encode()}, KEY, format=int(rng.choice([1, 2]))
        )
        signed = unpack_result(data, network.package, [signer("site", first.site)], "it")
        ReportContents(network_of(network.package.study, [signed.result, *others]))

    fuzz(1500 if whole else 60, attempt)


@pytest.mark.parametrize("name", ["readmission", "4c-mortality"])
def test_a_changed_study_file(tmp_path, name, whole):
    text = (BUNDLED / name / "study.yaml").read_text(encoding="utf-8")
    pieces = [
        *"[]{}:,-#&*!|>'\"%@?\n\t\0 ",
        "<<: ",
        "!!binary ",
        "\n---\n",
        "\u2028",
        ".nan",
        ".inf",
        "0x",
        "1e999",
        "null",
        "9" * 5000,
    ]

    def attempt(rng):
        start = rng.randrange(len(text))
        end = start + rng.choice([0, 0, 1, 3, 40])
        (tmp_path / "study.yaml").write_text(text[:start] + rng.choice(pieces) + text[end:], encoding="utf-8")
        read_study(tmp_path)

    fuzz(800 if whole else 30, attempt)
