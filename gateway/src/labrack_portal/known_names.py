"""The users and groups that labrack has seen, and what to say of a name that is neither."""

import difflib
from collections.abc import Collection

from labrack_shared.spelling import letters_of, near_miss

NEAR_SHOWN = 3


def near_matches(name: str, known: Collection[str]) -> list[str]:
    same = [each for each in sorted(known) if letters_of(each) == letters_of(name)]
    close = difflib.get_close_matches(name[:100], known, NEAR_SHOWN, 0.75)
    return list(dict.fromkeys(filter(None, [*same, near_miss(name, known), *close])))[:NEAR_SHOWN]


def doubt(kind: str, name: str, known: Collection[str]) -> str:
    """That no such "user" or "group" has been seen, and what may have been meant."""
    text = f"labrack has seen no {kind} “{name[:100]}”."
    if near := near_matches(name, known):
        text += f" Did you mean {' or '.join(f'“{each}”' for each in near)}?"
    if kind == "group" and len(words := name.replace(";", " ").split()) > 1:
        text += f" For several groups, put commas between them: {', '.join(words)[:100]}."
    return text
