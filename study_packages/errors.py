"""Failures of trust, of a home, and of the disclosure rules."""

from phenotypes.errors import FieldtestError


class TrustError(FieldtestError):
    """A file is not what a trusted key signed."""

    exit_status = 4


class HomeError(FieldtestError):
    """A party's home is missing, damaged or already there."""

    exit_status = 6


class DisclosureError(FieldtestError):
    """A result cannot leave the site without the analyst's decision."""

    exit_status = 7
