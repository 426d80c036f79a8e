"""Failures that a user can mend. Their messages never hold a patient's value."""


class FieldtestError(Exception):
    """Shown as its message, without a traceback. Each kind has its own exit status."""

    exit_status = 1


class InputError(FieldtestError):
    """A file that a person wrote or exported has a mistake in it."""

    exit_status = 3


class DatabaseError(FieldtestError):
    """The CDM cannot be opened, lacks what the study reads, or holds something unreadable."""

    exit_status = 5


class LackingDataError(DatabaseError):
    def __init__(self, message: str, tables: list[str]) -> None:
        """`tables` are those that are absent or empty."""
        super().__init__(message)
        self.tables = tables
