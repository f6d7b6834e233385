"""Who may use what. The most specific rule decides: a name, then a glob, then the server."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from labrack_gateway.principal import ADMIN, SCIENTISTS, Principal
from labrack_gateway.settings import AclRule

WILDCARD = re.compile(r"\*|\?|\[.+?\]")
BUILT_IN_GROUPS = frozenset({SCIENTISTS, ADMIN})
DEFAULT_GROUPS = frozenset({ADMIN})
ANY_BUILT_IN = "(built in)"
"""Stands for the server of a built-in tool that no server here offers."""


class Acl:
    def __init__(
        self,
        built_in: Iterable[str],
        rules: Iterable[AclRule],
        single_tools: Mapping[str, str] | None = None,
    ) -> None:
        """Of two rules for the same tool, glob or server, the later one holds.

        `single_tools` maps each server that is a single tool to that tool's name. A rule for such
        a server ranks as a rule by name, but never applies to another server's tool of that name.
        """
        self._servers = dict.fromkeys([*built_in, ANY_BUILT_IN], BUILT_IN_GROUPS)
        self._tools: dict[str, frozenset[str]] = {}
        self._single_tools: dict[str, frozenset[str]] = {}
        for rule in rules:
            table = self._tools if rule.tool else self._servers
            table[rule.tool or rule.server or ""] = frozenset(rule.allowed_groups)
            for server, tool in (single_tools or {}).items():
                if rule.server == server or rule.tool == tool:
                    self._single_tools[server] = frozenset(rule.allowed_groups)
        # The glob that spells out more characters is the more specific; then the later one.
        globs = [name for name in reversed(self._tools) if WILDCARD.search(name)]
        self._globs = sorted(globs, key=lambda glob: -len(WILDCARD.sub("", glob)))
        self.named_groups = BUILT_IN_GROUPS.union(*self._servers.values(), *self._tools.values())

    def groups_for(self, server: str, tool: str | None = None) -> frozenset[str]:
        """The groups that may use a tool or, without one, a server's prompts and resources."""
        if server in self._single_tools:
            return self._single_tools[server]
        if tool is not None:
            if tool in self._tools:
                return self._tools[tool]
            for glob in self._globs:
                if fnmatchcase(tool, glob):
                    return self._tools[glob]
        return self._servers.get(server, DEFAULT_GROUPS)

    def permits(self, principal: Principal, server: str, tool: str | None = None) -> bool:
        """The one access decision: for tool calls, listings, and every route of the portal."""
        if principal.tools is not None and tool not in principal.tools:
            return False
        return _is_in(principal, self.groups_for(server, tool))

    def names(self, principal: Principal) -> bool:
        """Whether any rule names the user. Logging in grants nothing by itself."""
        return _is_in(principal, self.named_groups)

    def may_reach(self, principal: Principal, server: str, stem: str) -> bool:
        """Whether any tool of a server, whose names all start with `stem`, could be allowed."""
        if _is_in(principal, self.groups_for(server)):
            return True
        for pattern, allowed in self._tools.items():
            head, *wild = WILDCARD.split(pattern, maxsplit=1)
            could_match = head.startswith(stem) or (wild and stem.startswith(head))
            if could_match and _is_in(principal, allowed):
                return True
        return False


def _is_in(principal: Principal, allowed: frozenset[str]) -> bool:
    return not allowed.isdisjoint(principal.caller.groups)
