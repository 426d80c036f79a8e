"""Tells which options of a database's URL hold a secret, and names the variables that take them instead."""

import re

PASSWORD_VARIABLE = "FIELDTEST_DATABASE_PASSWORD"
SECRET_PREFIX = "FIELDTEST_SECRET_"  # the name of a driver's option follows, in capitals

_SECRET_NAME = re.compile(
    r"password|passcode|passphrase|pwd|secret|token|credentials_base64|private_key$|api[-_]?key|^authorization$"
)
# These say where a secret is kept, or what kind it is.
_HARMLESS_NAME = re.compile(r".*_(file|path|location|url|type|auth|in_password|refresh_tokens)")
_PASSWORD_IN_ADDRESS = re.compile(r"^(\w+://)?[^/@:]+:[^/@]+@")


def is_secret(option: str, value: str) -> bool:
    """A value may hold options of its own, as an ODBC connection string does, or be a proxy's address."""
    names = [option.lower(), *re.findall(r"([\w.]+)\s*=", value.lower())]
    has_secret_name = any(_SECRET_NAME.search(name) and not _HARMLESS_NAME.fullmatch(name) for name in names)
    return has_secret_name or bool(_PASSWORD_IN_ADDRESS.search(value))
