"""Tokens that the commands make from the data folder's own key."""

import getpass
from pathlib import Path

from labrack_gateway.auth.local import LocalTokens

DAY = 24 * 3600
DEFAULT_DAYS = 90


def owner_token(data_dir: Path, days: float = DEFAULT_DAYS) -> str:
    """A token for whoever runs this command. They can read the keys, so they are an admin."""
    return LocalTokens(data_dir).issue(getpass.getuser(), ["scientists", "admin"], days * DAY)
