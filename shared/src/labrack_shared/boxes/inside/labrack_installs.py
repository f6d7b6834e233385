"""Reads a notebook's `pip install` or `conda install` as the arguments of `package_install`.

As a program, it stands in for `pip list`, `pip freeze` and `pip show`.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

PIP = r"(?:\S*/)?(?:pip[\d.]*|uv +pip)|\S+ +-m +(?:uv +)?pip"
# An export's labrack_replay.py has a copy. A `>` inside a word compares versions.
INSTALL = re.compile(
    rf"\s*(?:(?P<pip>{PIP})|conda|mamba|micromamba)(?: +-[-\w]+)* +install\b"
    r"""(?P<arguments>(?:"[^"]*"|'[^']*'|(?!\s\d?>)[^;&|\n])*)"""
    r"(?:(?!&&)[^;\n])*(?:&&|;|\n)?(?P<rest>(?s:.*))"
)
LISTING = re.compile(rf"\s*(?:{PIP}) +(?:list|freeze|show)\b")
HARMLESS = re.compile(
    r"-[qvUy]+|--(?:quiet|verbose|upgrade|yes|user|system|no-cache(?:-dir)?|no-input|no-color"
    r"|force-reinstall|prefer-binary|break-system-packages|disable-pip-version-check"
    r"|no-warn-[-\w]+|override-channels|strict-channel-priority)"
)
HARMLESS_WITH_VALUE = {"--progress-bar", "--root-user-action", "--only-binary", "--timeout"}
FILE_OPTIONS = {"-r", "--requirement", "--file"}
CHANNEL_OPTIONS = {"-c", "--channel"}
CHANNELS = ("conda-forge", "bioconda")
ONLY_NAMES = "Packages are installed by name, from PyPI, conda-forge and bioconda"
NOT_A_NAME = re.compile(r"[/\\@]|^\.|\.(?:whl|zip|tar\.gz|tar\.bz2|conda)$")
MAX_FILE_DEPTH = 5


class InstallError(Exception):
    """The command asks for what `package_install` does not do."""


class Install(NamedTuple):
    packages: list[str]
    rest: str
    """What follows `&&` or `;`. Pipes and redirections of the installer's output are dropped."""


def parse(command: str, read: Callable[[str], str]) -> Install | None:
    """None if the command does not begin with an install. `read` gives a file's text."""
    if not (found := INSTALL.match(command)):
        return None
    try:
        words = shlex.split(re.sub(r"(?:^|\s)#.*", "", found["arguments"]))
    except ValueError as error:
        raise InstallError(f"The command cannot be read: {error}.") from None
    source = "pypi" if found["pip"] else "conda"
    packages = [f"{source}:{name}" for name in _names(words, source, read, "", MAX_FILE_DEPTH)]
    if not packages:
        raise InstallError("The command names no package.")
    return Install(packages, found["rest"].strip())


def _names(
    words: list[str], source: str, read: Callable[[str], str], folder: str, depth: int
) -> Iterator[str]:
    left = iter(words)
    for word in left:
        option, _, value = word.partition("=")
        if not word.startswith("-"):
            yield _checked_name(word)
        elif option in FILE_OPTIONS:
            path = os.path.join(folder, _checked_path(value or next(left, ""), depth))
            yield from _names(_words_in(read(path)), source, read, os.path.dirname(path), depth - 1)
        elif option in CHANNEL_OPTIONS and source == "conda":
            _check_channel(value or next(left, ""))
        elif option in HARMLESS_WITH_VALUE:
            _ = value or next(left, "")
        elif not HARMLESS.fullmatch(word):
            raise InstallError(f"{option} is not supported. {ONLY_NAMES}, with what they need.")


def _words_in(requirements: str) -> list[str]:
    lines = (re.sub(r"(?:^|\s)#.*", "", line).strip() for line in requirements.splitlines())
    return [word for line in lines if line for word in (line.split() if line[0] == "-" else [line])]


def _checked_name(word: str) -> str:
    if NOT_A_NAME.search(word):
        raise InstallError(f"{word} is a URL or a path. {ONLY_NAMES}.")
    channel, separator, name = word.rpartition("::")
    if separator:
        _check_channel(channel)
    return name


def _checked_path(path: str, depth: int) -> str:
    if not path or "://" in path:
        raise InstallError("A list of packages must be a file of the session.")
    if not depth:
        raise InstallError(f"The lists of packages include each other too deeply, at {path}.")
    return path


def _check_channel(channel: str) -> None:
    if channel not in CHANNELS:
        raise InstallError(f"The channel {channel!r} is not supported. {ONLY_NAMES}.")


def main() -> None:
    from importlib import import_module, metadata

    normal = import_module("labrack_packages").normal_name

    # The first of a name on the path is the one that is imported.
    found = reversed(list(metadata.distributions()))
    versions = {normal(each.metadata["Name"] or ""): each.version for each in found}
    wanted = [normal(word) for word in sys.argv[1:] if not word.startswith("-")]
    for name in wanted or sorted(versions):
        if name in versions:
            print(f"{name}=={versions[name]}")
    if missing := [name for name in wanted if name not in versions]:
        sys.exit(f"Not installed: {', '.join(missing)}")


if __name__ == "__main__":
    main()
