"""The users and groups that labrack has seen, and what to say of a name that is neither."""

import difflib
import re
from collections.abc import Collection

from labrack_gateway.services import GatewayServices
from labrack_shared.spelling import letters_of, near_miss
from labrack_shared.workspace.workspaces import Workspaces

NEAR_SHOWN = 3


def groups_seen(gateway: GatewayServices, workspaces: Workspaces) -> list[str]:
    """In users' logins, in the settings, and in rules. It blocks."""
    return sorted({*workspaces.sharing.groups(), *gateway.catalog.acl.named_groups})


def near_matches(name: str, known: Collection[str]) -> list[str]:
    same = [each for each in sorted(known) if letters_of(each) == letters_of(name)]
    close = difflib.get_close_matches(name[:100], known, NEAR_SHOWN, 0.75)
    return list(dict.fromkeys(filter(None, [*same, near_miss(name, known), *close])))[:NEAR_SHOWN]


def did_you_mean(name: str, known: Collection[str]) -> str:
    """A sentence to follow another, or nothing."""
    near = " or ".join(f"“{each}”" for each in near_matches(name, known))
    return f" Did you mean {near}?" if near else ""


def doubt(kind: str, name: str, known: Collection[str]) -> str:
    """That no such "user" or "group" has been seen, and what may have been meant."""
    text = f"labrack has seen no {kind} “{name[:100]}”.{did_you_mean(name, known)}"
    if kind == "group" and len(words := re.findall(r"[^\s,;]+", name[:100])) > 1:
        text += f" As it is typed, that is one group, not {' and '.join(f'“{w}”' for w in words)}."
    return text
