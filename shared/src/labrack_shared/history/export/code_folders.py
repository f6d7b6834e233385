"""Which folders a step's code makes, told from its text, since the history has only files."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from labrack_shared.paths import SANDBOX_MOUNT

MAKES_FOLDER = re.compile(r"\b(?:mkdir|makedirs|dir[._]create)\b")
MAY_MAKE_FOLDER = re.compile(
    rf"{MAKES_FOLDER.pattern}|\b(?:subprocess|(?:copytree|move|rename|system2?|source|exec)\()"
)
"""These too may fail, or do something else, if their folder is there already."""
DEFINES_FUNCTION = re.compile(r"\b(?:def|lambda|function)\b|\\\(")
ASSIGNS_PATH = re.compile(r"""\s*[\w.]+\s*(?:=|<-)\s*(?:[\w.]*[Pp]ath\()?f?["']""")
QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


def folders_above(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def folders_named(source: str) -> Iterator[str]:
    """The paths that code gives to a call that makes folders, in the call or in a variable."""
    for statement in re.split(r"[;\n]", source):
        if MAKES_FOLDER.search(statement) or ASSIGNS_PATH.match(statement):
            for text in map("".join, QUOTED.findall(statement)):
                is_command = MAKES_FOLDER.match(text)
                for word in text.partition("&")[0].split()[1:] if is_command else [text]:
                    path = str(PurePosixPath(word.removeprefix(f"{SANDBOX_MOUNT}/")))
                    yield from (path, *folders_above(path))
