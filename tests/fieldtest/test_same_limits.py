"""Each function of `fieldtest` refuses what its command refuses, in the same words."""

import inspect
import subprocess
import sys
from types import SimpleNamespace

import duckdb
import numpy as np
import pytest

import fieldtest
from models import freezing
from tests.support.clinic import STUDY, busy_clinic
from tests.support.parties import Coordinator, run

# Each case gives a function, the arguments that are wrong, and a part of the message. {x} is one of `places`.
CASES = [
    ("build", {"study": "no-such-study"}, "no-such-study"),
    ("build", {"out": "{study}/study.yaml"}, "would replace"),
    ("build", {"home": "{absent}"}, "no coordinator's home"),
    ("build", {"vocabulary": "{absent}"}, "absent"),
    ("build", {"vocabulary": "{duckdb}", "schema": "absent"}, "absent"),
    ("concepts", {"vocabulary": "{absent}"}, "absent"),
    ("concepts", {"vocabulary": "{duckdb}", "schema": "absent"}, "absent"),
    ("concepts", {"text": " "}, "word"),
    ("concepts", {"domain": "Drugg"}, "did you mean"),
    ("concepts", {"limit": 0}, "from 1 to 10,000"),
    ("rehearse", {"study": "no-such-study"}, "no-such-study"),
    ("rehearse", {"plant": "followup"}, "did you mean 'follow-up'"),
    ("rehearse", {"keep_data": "{cdm}"}, "is not empty"),
    ("report", {"package": "{table}"}, "not a signed study"),
    ("report", {"results": "{table}"}, "not a signed result"),
    ("report", {"exclude": {"South": "late"}}, "unknown site"),
    ("report", {"exclude": {"North": ""}}, "give a reason"),
    ("report", {"home": "{absent}"}, "no coordinator's home"),
    ("pool", {"table": "{table}"}, "site"),
    *((name, {"package": "{table}"}, "not a signed study") for name in ("inspect", "check", "execute", "develop")),
    *((name, {"home": "{absent}"}, "no site's home") for name in ("inspect", "check", "execute", "develop")),
    *((name, {"out": "{site_home}"}, "may not lie in") for name in ("execute", "develop")),
    ("execute", {"keep_rows": "{out}/rows"}, "may not lie in"),
    *((name, {"withhold": "everything"}, "unknown part") for name in ("check", "execute")),
    *((name, {"rows": "{table}"}, "expected a header with") for name in ("check", "execute")),
    *((name, {"predictions": "{table}"}, "no such analysis") for name in ("check", "execute")),
    ("cohort", {"definitions": "{table}"}, "1 of the definitions failed"),
    ("cohort", {"database": "{absent}"}, "no database"),
    ("cohort", {"database": "{duckdb}", "schema": "absent"}, "absent"),
    ("cohort", {"database": "{duckdb}", "vocabulary_schema": "absent"}, "absent"),
    ("cohort", {"time_zone": "Berlin"}, "such as Europe/Berlin"),
    ("cohort", {"holds_no": "measurment"}, "did you mean 'measurement'"),
    *((name, {"out": "{table}/report"}, "Nothing can be written") for name in ("rehearse", "report")),
    ("evaluate", {"table": "{study}/study.yaml"}, "died"),
    *(("evaluate", {option: "absent"}, "absent") for option in ("outcome", "risk", "person", "by")),
    *(("evaluate", {option: ""}, "takes the name of a column") for option in ("outcome", "risk")),
    *(("evaluate", {"beta": beta}, "from 0.01 to 100") for beta in (-2, 0, 100.5, float("nan"), float("inf"))),
    *(("evaluate", {"bootstraps": count}, "from 0 to 10,000") for count in (-1, 10_001)),
    ("evaluate", {"seed": -1}, "0 or more"),
    ("evaluate", {"time": "died"}, "go together"),
    ("evaluate", {"time": "died", "horizon": 0}, "--horizon"),
    ("evaluate", {"competing": "died"}, "needs --time"),
    ("evaluate", {"censoring_groups": 0}, "from 1 to 100"),
]
SOUND_ARGUMENTS = {
    "build": {"study": "{study}", "out": "{out}.study", "home": "{coordinator_home}"},
    "rehearse": {"study": "{study}", "out": "{out}"},
    "report": {"package": "{package}", "results": "{result}", "out": "{out}", "home": "{coordinator_home}"},
    "pool": {},
    "concepts": {"text": "aspirin", "vocabulary": "{vocabulary}"},
    "inspect": {"package": "{package}", "home": "{site_home}"},
    "check": {"package": "{package}", "home": "{site_home}"},
    "execute": {"package": "{package}", "out": "{out}", "home": "{site_home}"},
    "develop": {"package": "{package}", "out": "{out}", "home": "{site_home}"},
    "cohort": {"definitions": "{study}/study.yaml", "database": "{cdm}"},
    "evaluate": {"table": "{table}", "outcome": "died", "risk": "risk"},
}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    coordinator = Coordinator(folder)
    cdm = busy_clinic(folder / "cdm", 600).write()
    site = coordinator.site("North", cdm)
    study = coordinator.study(STUDY)
    package = coordinator.build(study)
    (folder / "table.csv").write_text("died,risk\n0,0.1\n1,0.4\n0,0.5\n1,0.8\n")
    with duckdb.connect(folder / "cdm.duckdb") as database:
        database.execute("CREATE TABLE person (person_id BIGINT)")
    (folder / "vocabulary").mkdir()
    header = "concept_id,concept_name,domain_id,vocabulary_id,concept_class_id,standard_concept,concept_code"
    (folder / "vocabulary/concept.csv").write_text(f"{header}\n1,aspirin,Drug,RxNorm,Ingredient,S,1191\n")
    return SimpleNamespace(
        vocabulary=folder / "vocabulary",
        study=study,
        package=package,
        result=site.result_of(package),
        cdm=cdm,
        duckdb=folder / "cdm.duckdb",
        table=folder / "table.csv",
        out=folder / "out",
        absent=folder / "absent",
        site_home=site.home,
        coordinator_home=coordinator.home,
    )


def run_as_command(name, arguments, places):
    words, environment = [], {}
    for key, value in arguments.items():
        if key == "home":
            environment = {"COORDINATOR_HOME": value, "SITE_RUNNER_HOME": value}
        elif key in ("study", "package", "results", "table", "definitions", "text"):
            words.append(value)
        elif key == "exclude":
            words += [f"--exclude={site}={reason}" for site, reason in value.items()]
        else:
            words.append(f"--{key.replace('_', '-')}={value}")
    if name == "cohort":
        words.append(f"--out={places.out}.parquet")
    command = "coordinator" if name in ("build", "rehearse", "report", "pool", "concepts") else "site-runner"
    return run(command, name, *words, **environment)


@pytest.mark.parametrize(("name", "wrong", "cause"), CASES)
def test_a_function_and_its_command_refuse_alike(places, name, wrong, cause, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(places.out.with_name("cache")))
    arguments = {
        key: value.format(**vars(places)) if isinstance(value, str) else value
        for key, value in (SOUND_ARGUMENTS[name] | wrong).items()
    }
    with pytest.raises(fieldtest.FieldtestError, match=cause) as refusal:
        getattr(fieldtest, name)(**arguments)
    ran = run_as_command(name, arguments, places)
    printed = ran.err.partition("Error: ")[2].removesuffix("\n").removesuffix("\nNothing was written.")
    assert printed == str(refusal.value).removesuffix("\nNothing was written.")
    assert ran.status == refusal.value.exit_status


def test_the_cases_reach_every_option_that_has_a_limit():
    options = {
        (name, key)
        for name in set(fieldtest.__all__) - {"freeze"}
        if name.islower()
        for key, parameter in inspect.signature(getattr(fieldtest, name)).parameters.items()
        if parameter.annotation is not bool and key != "spark"  # no command takes a session
    }
    assert options - {(name, key) for name, wrong, _ in CASES for key in wrong} == set()


@pytest.mark.parametrize("name", ["check", "execute", "develop", "cohort"])
def test_what_is_no_spark_session_is_refused(places, name):
    arguments = {key: value.format(**vars(places)) for key, value in SOUND_ARGUMENTS[name].items()}
    with pytest.raises(fieldtest.FieldtestError, match="spark must be a SparkSession, and not a str"):
        getattr(fieldtest, name)(**arguments, spark="local[2]")


@pytest.mark.parametrize("wrong", [{"bootstraps": 2.5}, {"bootstraps": True}, {"seed": None}, {"beta": "2"}])
def test_a_value_that_no_command_line_could_give_is_refused(places, wrong):
    with pytest.raises(fieldtest.FieldtestError, match=f"--{next(iter(wrong))} takes a"):
        fieldtest.evaluate(places.table, "died", "risk", **wrong)


def test_the_limits_themselves_and_numpys_numbers_pass(places):
    found = fieldtest.evaluate(places.table, "died", "risk", bootstraps=np.int64(0), seed=0, beta=np.float32(100))
    assert found.auroc.tolist() == [0.75]


def test_a_list_may_not_be_empty_and_an_exclusion_needs_a_reason(places):
    with pytest.raises(fieldtest.FieldtestError, match="No result is given"):
        fieldtest.report(places.package, [], home=places.coordinator_home)
    with pytest.raises(fieldtest.FieldtestError, match="No definition is given"):
        fieldtest.cohort([], places.cdm)
    for exclude in (["North"], {"North": None}):
        with pytest.raises(fieldtest.FieldtestError, match="a reason"):
            fieldtest.report(places.package, places.result, exclude=exclude, home=places.coordinator_home)


def test_freeze_is_exported_and_nothing_heavy_is_imported_before_it_is_used():
    assert (fieldtest.freeze, fieldtest.FreezingError) == (freezing.freeze, freezing.FreezingError)
    program = "import sys, fieldtest; print(sorted({'numpy', 'pandas', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
