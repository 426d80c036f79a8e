"""A Spark Connect server on loopback, and a ward on which Spark must agree with DuckDB."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

from phenotypes.databases.spark.driver import missing_requirement
from study_packages.study.definition import Study
from tests.support.clinic import extraction_of, rows_in, rows_of
from tests.support.wards import ALL_KINDS, EVERY_READING, PER_MINUTE, PULSE, STAY, busy_ward, ward_study

needs_spark = pytest.mark.skipif(bool(missing_requirement()), reason=str(missing_requirement()))
# What the docs ask of an executor, with what those packages need in turn.
_ON_EXECUTORS = """
numpy pandas pyarrow pydantic sqlalchemy
python-dateutil six pydantic-core annotated-types typing-extensions typing-inspection
"""


@pytest.fixture(scope="module")
def quick_java():
    """On so few rows, Java's optimising compiler takes a third of the processor time and never repays it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=240m")
        yield


def assert_ward_of_duckdb(folder, opened):
    """Compares every kind of window. `opened` takes the folder and gives a database."""
    clinic = busy_ward(folder, persons=30)
    clinic.person(98, born=2015).timed("visit", 98, STAY, 0, 150)
    for hour in range(300):  # This person has more than a part holds, and two values at each time.
        clinic.value(98, PULSE, hour // 2, 60 + hour / 7 if hour % 9 else 999, PER_MINUTE)
    clinic.person(99, born=2015).timed("visit", 99, STAY, 0, 9).value(99, PULSE, 1, None)  # has a row, and no value
    clinic.tables["measurement"] += clinic.tables["measurement"][::9]  # These were loaded twice.
    written = ward_study(EVERY_READING, ALL_KINDS)
    expected = rows_in(clinic.write(), written)
    assert all(flags.any() for flags in expected.predictors.discarded("last").values())
    study = Study.model_validate(written)
    with opened(clinic.folder) as database:
        found = rows_of(study, "main", extraction_of(study).run(database).rows)
    np.testing.assert_equal(_arrays(found), _arrays(expected))


def _arrays(rows):
    parts = rows, rows.part(np.arange(len(rows.outcome))[:5:-3]), rows.part(np.arange(0))
    discarded = [own.predictors.discarded(name) for own in parts for name in own.predictors]
    return rows.person_id, rows.index_time, rows.outcome, [dict(own.predictors) for own in parts], discarded


def _python_without_fieldtest(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    for installed in map(distribution, _ON_EXECUTORS.split()):
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (packages / name).symlink_to(installed.locate_file(name))
    return folder / "bin/python"


@contextmanager
def connect_server(folder):
    """Yields the port and the token of a server whose executor lacks Fieldtest."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    home = Path(distribution("pyspark").locate_file("pyspark"))
    settings = {
        "spark.master": "local[2]",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.buffer.pageSize": "1m",
        "spark.local.dir": folder,
    }
    command = [home / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_CONNECT_AUTHENTICATE_TOKEN": token,
        "PYSPARK_PYTHON": str(_python_without_fieldtest(folder / "python")),
    }
    with (folder / "log").open("w") as log:
        options = {"cwd": folder, "env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        server = subprocess.Popen(command, **options)
    try:
        while "Spark Connect server started" not in (logged := (folder / "log").read_text()):
            assert server.poll() is None, logged
            time.sleep(0.2)
        yield port, token
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
