"""Reads the files that ATLAS exports."""

from pathlib import Path

from phenotypes.atlas import Importer, import_concept_set
from phenotypes.atlas_nodes import Node
from phenotypes.cohorts import Cohort
from phenotypes.concept_sets import ConceptSet
from study_packages.documents import read_json


def read_atlas_cohort(path: Path, importer: Importer) -> Cohort:
    document = read_json(path)
    with document.locating():
        return importer.cohort(document.data)


def read_atlas_concept_set(path: Path, name: str | None) -> ConceptSet:
    document = read_json(path)
    with document.locating():
        return import_concept_set(Node(document.data))
