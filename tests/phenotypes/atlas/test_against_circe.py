"""Random definitions on random databases, against the SQL of OHDSI's Circe."""

import json
import random

import pytest

from benchmarks import circe
from phenotypes.atlas.importer import Importer
from phenotypes.databases.opening import open_database
from phenotypes.extraction.cohort_tables import run_cohorts
from phenotypes.language.cohorts import Definitions
from phenotypes.language.domains import DOMAINS
from tests.support.random_atlas import RandomDefinition, random_database


@pytest.mark.parametrize("ties", [False, True])
def test_random_cohorts_have_the_rows_of_circe(tmp_path, ties, whole):
    seeds = (1, 3, 5) if ties else (0, 2, 4)
    for seed in seeds if whole else seeds[:1]:
        compare_with_circe(random.Random(seed), tmp_path / str(seed), ties, 300 if whole else 10)


def compare_with_circe(rng, folder, ties, count):
    random_database(rng, folder, ties)
    documents = {str(number): RandomDefinition(rng, ties).cohort() for number in range(count)}
    importer = Importer()
    cohorts = {name: importer.cohort(document) for name, document in documents.items()}
    with open_database(str(folder)) as database:
        found = run_cohorts(database, Definitions(concept_sets=importer.concept_sets, cohorts=cohorts), cohorts)
    with circe.connect(folder) as reference:
        for name, document in documents.items():
            reference.execute(circe.sql(json.dumps(document)))
            query = "SELECT subject_id, cohort_start_date, cohort_end_date FROM cohort ORDER BY ALL"
            ours = [tuple(row.values())[1:] for row in found[name].to_pylist()]
            assert ours == reference.sql(query).fetchall(), json.dumps(cohorts[name].to_written())
    # The generator must reach every domain, and most of its cohorts must hold somebody.
    assert all(f'"{domain.atlas}"' in json.dumps(documents) for domain in DOMAINS.values())
    assert sum(rows.num_rows > 0 for rows in found.values()) > len(found) / 2
