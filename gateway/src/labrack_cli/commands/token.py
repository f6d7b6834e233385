"""`labrack token`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, validators

from labrack_cli.local_lab import DAY, TOKEN_DAYS
from labrack_cli.options import DEFAULT_INSTALLATION, Installation
from labrack_gateway.auth.local import LocalTokens
from labrack_shared.errors import InvalidInput
from labrack_shared.workspace.layout import DataFolder
from labrack_shared.workspace.people import People


def token(
    user: str,
    /,
    *,
    group: Sequence[str] = ("scientists",),
    days: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3650))] = TOKEN_DAYS,
    installation: Installation = DEFAULT_INSTALLATION,
) -> None:
    """Print a token for a user, and nothing else.

    Args:
        user: The user's name. Tokens for one name reach the same files.
        group: A group that the user is in. Repeat it for several.
        days: How long the token lasts.
    """
    settings = installation.settings()
    if settings.oidc and not settings.accepts_local_tokens:
        raise InvalidInput(
            f"This labrack takes its logins from {settings.oidc.issuer}, not local tokens.",
            "Add the user there, or set oidc.local_tokens.",
        )
    groups = [name.strip() for given in group for name in given.split(",") if name.strip()]
    tokens = LocalTokens(settings.data_dir)
    issued = tokens.issue(user.strip(), groups, days * DAY)
    principal = tokens.verify(issued)  # Known from now on, so sessions can be shared with them.
    People(DataFolder(settings.data_dir)).note(principal.caller, principal.issued)
    print(issued)
