"""Chooses Spark's settings, from ours, the URL's and the site's caps."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import Access

LOOPBACK = "127.0.0.1"
SQL_PREFIX = "spark.sql."  # of the settings that each session has for itself
SMALL_FOLDER_BYTES = 8_000_000
_LEAST_MEMORY_GB = 0.5
_DEFAULTS = {
    "spark.app.name": "fieldtest",
    "spark.driver.memory": "4g",
    "spark.driver.maxResultSize": "0",
    # A broadcast passes through the driver, so only concept sets are broadcast, by a hint.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    # Planning long statements would otherwise take longer than running them.
    "spark.sql.constraintPropagation.enabled": "false",
    # This rule breaks some plans that stack one stage several times.
    "spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.RemoveRedundantAliases",
    # Generated code for a union of literal rows cannot be sent to an executor.
    "spark.sql.codegen.wholeStage.union.enabled": "false",
    # ICU takes seconds to load, and we change the case only of codes and times.
    "spark.sql.icu.caseMappings.enabled": "false",
    "spark.sql.maxPlanStringLength": "1024",
    "spark.sql.ui.explainMode": "simple",
}
# On a small folder, generating code and shuffling cost more than they save. Each stage then is one partition.
_IF_SMALL = {
    "spark.buffer.pageSize": "1m",  # Each sort would otherwise begin by clearing 64 MB.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.maxSinglePartitionBytes": str(2**63 - 1),
}
# The meaning of queries and the privacy of patients depend on these, so a URL cannot change them.
_FIXED = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.parquet.binaryAsString": "true",
    "spark.sql.execution.pyspark.udf.tracebackWithLocals.enabled": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.eventLog.enabled": "false",
    "spark.log.level": "OFF",
    "spark.executor.syncLogLevel.enabled": "true",
}


def is_small(folder: Path) -> bool:
    """Tells whether a folder holds so little that Spark's start and planning outweigh its work."""
    size = 0
    for parent, _, names in os.walk(folder, followlinks=True):
        files = (Path(parent, name) for name in names)
        size += sum(file.stat().st_size for file in files if os.path.isfile(file))  # noqa: PTH113 (it never raises)
        if size > SMALL_FOLDER_BYTES:
            return False
    return True


def settings_for(url: sa.URL, access: Access, small: bool = False) -> dict[str, str]:
    """Gives the settings of a driver that we start. The URL overrides our defaults, and the site's caps the URL."""
    given = given_settings(url)
    master = given.pop("spark.master", "local[*]")
    settings = {"spark.master": master, "spark.sql.catalogImplementation": "in-memory" if url.database else "hive"}
    # The driver has one session, whose classes need no loader of their own.
    settings["spark.sql.artifact.isolation.enabled"] = "false"
    # A statement with parameters would otherwise be parsed twice. Spark Connect cannot do without that.
    settings["spark.sql.legacy.parameterSubstitution.constantsOnly"] = "true"
    if master.startswith("local"):
        settings["spark.sql.shuffle.partitions"] = str(access.threads or os.cpu_count() or 1)
        given |= {"spark.driver.host": LOOPBACK, "spark.driver.bindAddress": LOOPBACK}
    return settings | _defaults(small) | given | _caps(master, access) | _FIXED


def session_settings(url: sa.URL, small: bool) -> dict[str, str]:
    """Gives the settings of our session on a driver that is already running."""
    settings = _defaults(small) | given_settings(url) | _FIXED
    return {name: value for name, value in settings.items() if name.startswith(SQL_PREFIX)}


def _defaults(small: bool) -> dict[str, str]:
    return _DEFAULTS | _IF_SMALL if small else _DEFAULTS


def given_settings(url: sa.URL) -> dict[str, str]:
    """Reads the settings in a URL, and refuses a mistaken one."""
    given = {name: value if isinstance(value, str) else value[-1] for name, value in url.query.items()}
    if "master" in given:
        given["spark.master"] = given.pop("master")
    if url.get_backend_name() == "sc":
        if not url.host or url.username or not all(name.startswith(SQL_PREFIX) for name in given):
            raise DatabaseError(
                "A Spark Connect URL is sc://HOST:PORT/FOLDER for Parquet, or sc://HOST:PORT/ for catalogue tables. "
                f"Options such as ;use_ssl=true may follow, and after a ? settings that start with '{SQL_PREFIX}'."
            )
    elif url.host or url.port or url.username or not all(name.startswith("spark.") for name in given):
        raise DatabaseError(
            "A Spark URL is spark:///FOLDER?master=MASTER for Parquet, or spark://?master=MASTER for catalogue "
            "tables. Any further setting starts with 'spark.'."
        )
    if fixed := [name for name, value in _FIXED.items() if given.get(name, value) != value]:
        raise DatabaseError(f"Fieldtest needs {fixed[0]} to be {_FIXED[fixed[0]]}. Leave it out of the URL.")
    return given


def _caps(master: str, access: Access) -> dict[str, str]:
    caps = {}
    if threads := access.threads:
        if local := re.fullmatch(r"local\[(\d+|\*)(.*)", master):
            asked = threads if local[1] == "*" else int(local[1])
            caps["spark.master"] = f"local[{min(asked, threads)}{local[2]}"
        elif master.startswith(("local", "spark:")):
            caps["spark.cores.max"] = str(threads)
        else:  # YARN and Kubernetes count executors, not cores
            caps["spark.executor.cores"] = "1"
            caps["spark.executor.instances"] = caps["spark.dynamicAllocation.maxExecutors"] = str(threads)
    if access.memory_gb:
        if access.memory_gb < _LEAST_MEMORY_GB:
            raise DatabaseError(f"Spark cannot start with less than {_LEAST_MEMORY_GB} GB. Raise --memory-gb.")
        megabytes = int(1024 * access.memory_gb)
        worker = re.fullmatch(r"local-cluster\[.*,\s*(\d+)\s*]", master)
        caps["spark.driver.memory"] = f"{megabytes}m"
        caps["spark.executor.memory"] = f"{min(megabytes, int(worker[1])) if worker else megabytes}m"
    return caps
