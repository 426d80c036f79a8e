"""The types of the CDM's columns."""

from typing import Literal

ColumnKind = Literal["whole", "date", "number", "text"]
_TEXT_IDS = {"domain_id", "vocabulary_id", "relationship_id", "unique_device_id", "specimen_source_id"}
_WHOLE = {"concept_id_1", "concept_id_2", "year_of_birth", "refills", "days_supply", "gap_days", "episode_number"}
_NUMBERS = {"value_as_number", "range_low", "range_high", "quantity", "dose_value"}


def column_kind(name: str) -> ColumnKind:
    """The type that the CDM specification gives a column."""
    if name.endswith("_date"):
        return "date"
    if name in _WHOLE or (name.endswith(("_id", "_count")) and name not in _TEXT_IDS):
        return "whole"
    return "number" if name in _NUMBERS else "text"
