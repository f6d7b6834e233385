"""Reading the names in R code. What is not plain from its tokens counts as used and changed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from labrack_shared.history.variables.names import ANY, Names

TOKEN = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#[^\n]*|[\w.]+|<<?-|->|[=!<>]=|\S|\n""", re.S
)
NAME = re.compile(r"[^\W\d][\w.]*|\.[\w.]*|`.+`")
ENDS_A_VALUE = re.compile(r"""[\w.'"`)\]{}]$""")
USE_ANY = {"get", "get0", "mget", "ls", "save.image", "eval", "source"}
CHANGE_ANY = {"load", "attach", "assign", "list2env", "eval", "source"}
ASSIGNMENTS = ("<-", "<<-", "=")


def names_in(code: str) -> Names:
    names, functions, depth = Names(), Names(), 0
    for tokens in _statements(code):
        is_plain = not depth and tokens[1:2] in (["<-"], ["="]) and NAME.fullmatch(tokens[0])
        rest = tokens[2:] if is_plain else tokens
        _read(rest, names)
        if depth or "function" in tokens or "\\" in tokens:
            functions.use(*filter(NAME.fullmatch, rest))
            if "<<-" in tokens:
                functions.changes.update(_targets(tokens))
        if is_plain:
            names.binds.add(tokens[0])
        depth += tokens.count("{") - tokens.count("}")
    names.functions = functions
    return names


def _read(tokens: list[str], names: Names) -> None:
    called = {token for token, after in pairwise(tokens) if after == "("}
    names.use(*filter(NAME.fullmatch, tokens), *([ANY] if called & USE_ANY else []))
    for text in (token for token in tokens if token[0] in "'\""):
        names.use_words(text)
    names.changes.update(_targets(tokens), [ANY] if called & CHANGE_ANY else [])
    if tokens[1:2] in (["["], ["$"]):
        names.receivers.add(tokens[0])  # Such as a data.table, or an environment.


def _targets(tokens: list[str]) -> Iterator[str]:
    """The variables on the receiving side of an assignment, as in `names(d)[1] <- "well"`."""
    depth, end = 0, 0
    for place, token in enumerate(tokens):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "in" or (token in ASSIGNMENTS and (token != "=" or not depth)):
            end = place
        elif token == "->":
            yield from tokens[place + 1 : place + 2]
    for token, after in pairwise(tokens[: end + 1]):
        if NAME.fullmatch(token) and after != "(":
            yield token


def _statements(code: str) -> Iterator[list[str]]:
    """Also those between braces, one by one."""
    tokens: list[str] = []
    depth = 0
    for token in TOKEN.findall(code):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token not in ("\n", ";") and token[0] != "#":
            tokens.append(token)
        elif tokens and not depth and ENDS_A_VALUE.search(tokens[-1]):
            yield tokens
            tokens = []
    if tokens:
        yield tokens
