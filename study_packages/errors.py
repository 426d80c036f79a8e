"""Failures of trust, of a home, of the disclosure rules, and of the network."""

from phenotypes.errors import FieldtestError


class TrustError(FieldtestError):
    """A file is not what a trusted key signed."""

    exit_status = 4


class UnknownSignerError(TrustError):
    """It names a key that is not among those accepted."""


class HomeError(FieldtestError):
    """A party's home is missing, damaged or already there."""

    exit_status = 6


class DisclosureError(FieldtestError):
    """A result cannot leave the site without the analyst's decision."""

    exit_status = 7


class NetworkError(FieldtestError):
    """The coordinator's server cannot start, cannot be reached, or refuses a request."""

    exit_status = 8
