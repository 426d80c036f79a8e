import os
import random
import signal
from collections import defaultdict
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from phenotypes.checks.self_test import self_test
from phenotypes.databases.duckdb.database import DuckDb
from tests.support.parties import Coordinator
from tests.support.postgres import running_server
from tests.support.shared import SHARED

settings.register_profile("sample", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("sample")
# A shell starts a background job with Ctrl-C ignored, and the tests of interrupts would then wait in vain.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="run the long checks whole instead of a seeded sample")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--whole"):
        return
    left_out = {item for item in items if item.get_closest_marker("whole_only")}
    cases_of = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            cases_of[item.nodeid.partition("[")[0], *marker.args].append(item)
    for (test, size), cases in cases_of.items():
        random.Random(test).shuffle(cases)
        left_out.update(cases[size:])
    config.hook.pytest_deselected(items=[item for item in items if item in left_out])
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def whole(request):
    return request.config.getoption("--whole")


@pytest.fixture(scope="session", autouse=True)
def _one_self_test_for_all_new_homes(whole):
    """Hundreds of new homes would each repeat DuckDB's self-test, which takes a fifth of their tests' time."""
    passed = set()

    def unless_passed(database, *parts):
        if whole or not isinstance(database, DuckDb):
            self_test(database, *parts)
        elif parts not in passed:
            self_test(database, *parts)
            passed.add(parts)

    with mock.patch("site_runner.pipeline.site_database.self_test", unless_passed):
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return SHARED


@pytest.fixture
def coordinator(tmp_path):
    return Coordinator(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with running_server() as server:
        yield server
