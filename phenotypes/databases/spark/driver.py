"""Starts a Spark driver that is silent and keeps its files in one private folder, and ends it again."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.spark.calls import failure_kind
from phenotypes.databases.spark.settings import LOOPBACK

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SECONDS_TO_STOP = 20
# Java's optimising compiler takes a third of the processor time of a small run, and never repays it.
_JAVA_IF_SMALL = "-XX:+NeverActAsServerClassMachine -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -Xmn256m"
# Java would otherwise stop to collect all garbage each time that Spark has loaded some more classes.
_JAVA_OPTIONS = "-Xss16m -XX:-UsePerfData -XX:MetaspaceSize=256m"
# Java looks for each class in one of some 300 jars after another. Most are in these, so they come first.
_BUSIEST_JARS = ("scala-library", "spark-catalyst_", "spark-sql", "spark-core_", "spark-common-utils", "scala-reflect")


def missing_requirement() -> str | None:
    """Says what must be installed before Spark can start, if anything."""
    if importlib.util.find_spec("pyspark") is None:
        return 'Spark needs pyspark. In Fieldtest\'s folder, run: pip install ".[spark]"'
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(java_home, "bin") if java_home else None):
        return "Spark needs Java 17 or later. Install it, and put java on the PATH or set JAVA_HOME."
    return None


@contextmanager
def started_driver(settings: Mapping[str, str], small: bool, scratch: Path | None) -> Iterator["SparkSession"]:
    if missing := missing_requirement():
        raise DatabaseError(missing)
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if SparkContext._gateway is not None:
        raise DatabaseError(
            "Spark is already running in this Python process. Pass its session to Fieldtest, as in spark=spark."
        )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spark-", dir=scratch))).absolute()
        # pyspark replaces the handler of Ctrl-C, unless it starts outside the main thread.
        starter = ThreadPoolExecutor(1)
        stack.callback(starter.shutdown, wait=False)
        try:
            gateway = _launch(settings, small, folder)
            stack.callback(_end, gateway, has_executors=not re.fullmatch(r"local(\[.*)?", settings["spark.master"]))
            session = starter.submit(lambda: SparkSession(SparkContext(gateway=gateway))).result()
        except Exception as error:
            raise DatabaseError(
                f"Spark did not start ({failure_kind(error)}). Check that Java is 17 or later, and try the URL's "
                "master and settings with pyspark, which shows its log."
            ) from None
        if settings["spark.master"].startswith("local") and "PYSPARK_PYTHON" not in os.environ:
            session.sparkContext.pythonExec = sys.executable  # It has what the executors need, and python3 may not.
        yield session


def _launch(settings: Mapping[str, str], small: bool, folder: Path) -> Any:
    from pyspark import SparkConf
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.java_gateway import launch_gateway

    home = Path(_find_spark_home())
    master = settings["spark.master"]
    java_options = f'{_JAVA_OPTIONS} "-Djava.io.tmpdir={folder}"'
    if small:
        java_options += f" {_JAVA_IF_SMALL}"
    jars = (str(jar) for name in _BUSIEST_JARS for jar in home.glob(f"jars/{name}*.jar"))
    java_settings = {
        "spark.driver.defaultJavaOptions": java_options,
        "spark.driver.defaultExtraClassPath": os.pathsep.join(jars),
    }
    environment = {"SPARK_HOME": str(home), "SPARK_LOCAL_DIRS": str(folder)}
    if master.startswith("local"):
        environment |= {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_HOSTNAME": LOOPBACK, "TMPDIR": str(folder)}
    if master.startswith("local-cluster"):
        # Its workers write their logs in Spark's home. They get a private home, made of links to the real one.
        linked = folder / "home"
        linked.mkdir()
        for entry in home.iterdir():
            if entry.name != "work":
                (linked / entry.name).symlink_to(entry)
        environment["SPARK_HOME"] = str(linked)
        java_settings["spark.executor.defaultJavaOptions"] = java_options
    conf = SparkConf(loadDefaults=False).setAll(list((java_settings | dict(settings)).items()))
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder, "start_new_session": True}
    with _environment(environment):
        return launch_gateway(conf, options)  # type: ignore[no-untyped-call]


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for a while, because pyspark gives Java only this process's own environment."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _end(gateway: Any, has_executors: bool) -> None:
    """Ends the driver's process group, so that nothing writes to the folder while it is removed."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    driver: subprocess.Popen[bytes] = gateway.proc
    context = SparkContext._active_spark_context
    accumulators: Any = context and context._accumulatorServer
    if accumulators:
        accumulators.handle_error = lambda *_: None  # It would print a traceback when the driver hangs up.
    try:
        if has_executors:
            # On this signal Spark cancels its jobs and frees its executors, even if it no longer answers calls.
            driver.terminate()
            with suppress(subprocess.TimeoutExpired):
                driver.wait(_SECONDS_TO_STOP)
    finally:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(driver.pid)], capture_output=True)
        else:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
        driver.communicate()
        gateway.close()
        if accumulators:
            accumulators.shutdown()
        # pyspark would otherwise hand the dead driver to the next run in this process.
        SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
        SparkSession._instantiatedSession = SparkSession._activeSession = None
