"""Finds the CDM's tables for Spark, in a folder of Parquet files or in its catalogue."""

import re
from collections.abc import Collection, Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from fieldtest_core.errors import DatabaseError
from phenotypes.databases.base import Access, Schemas
from phenotypes.databases.parquet_parts import ParquetParts, PartGroup, compare_parts
from phenotypes.databases.spark.converter import SparkConverter
from phenotypes.databases.spark.dialect import quoted_name
from phenotypes.databases.table_files import find_table_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_CONVERTER = SparkConverter()


class StoredTable(NamedTuple):
    frame: "DataFrame"
    zones: Mapping[str, str]  # the zone that is named for each column of instants


class ParquetFolder:
    def __init__(self, session: "SparkSession", path: Path) -> None:
        self._session = session
        self._path = path
        self.where = f"the Parquet tables of the folder {path}"

    def find(self, table: str, wanted: Collection[str]) -> StoredTable | None:
        files = find_table_files(self._path, table)
        if files is None:
            return None
        if not files.is_parquet:
            raise DatabaseError(
                f"{files.parts[0].file} is not Parquet. Convert it, or read it as a table of Spark's catalogue."
            )
        found = compare_parts(files, wanted)
        frames = [self._read(files.path, group, found) for group in found.groups]
        return StoredTable(reduce(lambda above, below: above.union(below), frames), found.zones)

    def _read(self, folder: Path, group: PartGroup, found: ParquetParts) -> "DataFrame":
        # Spark takes columns from the names of the folders below basePath, and with the other option from none.
        options = {"basePath": f"file://{folder}"} if group.partition else {"recursiveFileLookup": "true"}
        frame = self._session.read.options(**options).parquet(*map(_literal_path, group.files))
        types = dict(frame.dtypes)
        values = {name: quoted_name(name) for name in group.partition}
        for name, field in group.fields.items():
            values[name] = quoted_name(field.name)
            if pa.types.is_timestamp(field.type) and types[field.name] == "bigint":
                # Spark hands over times in nanoseconds, which pandas writes, as plain numbers.
                values[name] = f"timestamp_micros({values[name]} div 1000)"
            if pa.types.is_timestamp(field.type):
                values[name] = _CONVERTER.timestamp(values[name])
            if name in found.as_text:
                values[name] = _CONVERTER.cast(values[name], "text")
        return frame.selectExpr(*(f"{values.get(name, 'NULL')} AS {quoted_name(name)}" for name in found.columns))


def _literal_path(file: Path) -> str:
    return "file://" + re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(file))


class CatalogueTables:
    def __init__(self, session: "SparkSession", access: Access) -> None:
        schemas = [row[0].strip("`") for row in session.sql("SHOW NAMESPACES").collect()]
        if access.cdm_schema:
            chosen = {name.lower() for name in (access.cdm_schema, access.vocabulary_schema) if name}
            schemas = [schema for schema in schemas if schema.lower() in chosen]
        listed = [
            (schema, row.tableName)
            for schema in schemas
            for row in session.sql(f"SHOW TABLES IN {quoted_name(schema)}").collect()
            if not row.isTemporary
        ]
        self._session = session
        self._schemas = Schemas(listed, access, "Spark's catalogue")
        self.where = self._schemas.where

    def find(self, table: str, wanted: Collection[str]) -> StoredTable | None:
        found = self._schemas.find(table)
        return StoredTable(self._session.table(".".join(map(quoted_name, found))), {}) if found else None
