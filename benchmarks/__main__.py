"""Times the installed commands on simulated inputs, beside their baselines, and prints a table."""

import argparse
import os
import random
import tempfile
from pathlib import Path

from benchmarks import censored, concepts, server, trees
from benchmarks.coordinator_cases import CoordinatorCases
from benchmarks.inputs import Inputs
from benchmarks.site_cases import STORES, SiteCases
from benchmarks.spark import SparkCases
from benchmarks.timing import Table
from study_packages.source.folders import bundled_studies

BY_SIZE = [
    "execute",
    "lasso",
    "wards",
    "values",
    "spark_values",
    "spark_persons",
    "one_patient",
    "rows",
    "follow_up",
    "models",
    "check",
    "develop",
    "cohort",
    "postgresql",
    "evaluate",
    "build",
    "rehearse",
    "concepts",
]
CASES = [*BY_SIZE, "start", "report", "trees", "censored", "server"]


def main():
    studies = [*bundled_studies(), "717 terms"]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10, 100], help="factors on each case's small size")
    parser.add_argument("--studies", nargs="+", choices=studies, default=studies, help="for execute")
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES, help="for execute and values")
    parser.add_argument("--seed", type=int, default=random.randrange(2, 10**6))
    parser.add_argument("--data", type=Path, help="keep the generated sites here, to use them again")
    options = parser.parse_args()
    print(f"Seed {options.seed}, {os.cpu_count()} cores\n")
    with tempfile.TemporaryDirectory() as scratch:
        inputs, table = Inputs(options.seed, Path(scratch), options.data), Table()
        with SiteCases(inputs, table, options.studies, options.stores) as of_sites:
            of_coordinator = CoordinatorCases(inputs, table)
            on_spark = SparkCases(inputs, table)
            others = {
                "spark_values": on_spark.values,
                "spark_persons": on_spark.persons,
                "concepts": lambda factor: concepts.search(
                    table, Path(tempfile.mkdtemp(dir=scratch)), options.seed, factor
                ),
                "trees": trees.ratios,
                "censored": lambda: censored.ratio(options.seed),
                "server": lambda: server.server(Path(tempfile.mkdtemp(dir=scratch))),
            }
            for name in options.cases:
                case = others.get(name) or getattr(of_sites, name, None) or getattr(of_coordinator, name)
                for factor in options.sizes if name in BY_SIZE else [None]:
                    case(factor) if factor else case()


main()
