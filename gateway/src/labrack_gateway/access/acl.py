"""Who may use what. The most specific rule decides: a name, then a glob, then the server."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import product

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
        self.rules, self._built_in = list(rules), {*built_in, ANY_BUILT_IN}
        self._servers = {rule.server: rule for rule in self.rules if rule.server}
        self._tools = {rule.tool: rule for rule in self.rules if rule.tool}
        pairs = product(self.rules, (single_tools or {}).items())
        self._single_tools = {s: r for r, (s, tool) in pairs if r.server == s or r.tool == tool}
        # The glob that spells out more characters is the more specific; then the later one.
        globs = [name for name in reversed(self._tools) if WILDCARD.search(name)]
        self._globs = sorted(globs, key=lambda glob: -len(WILDCARD.sub("", glob)))
        holding = [*self._servers.values(), *self._tools.values()]
        self.named_groups = BUILT_IN_GROUPS.union(*(rule.allowed_groups for rule in holding))

    def rule_for(self, server: str, tool: str | None = None) -> AclRule | None:
        """The rule that decides for a tool or, without one, a server's prompts and resources."""
        if server in self._single_tools:
            return self._single_tools[server]
        if tool is not None:
            if tool in self._tools:
                return self._tools[tool]
            for glob in self._globs:
                if fnmatchcase(tool, glob):
                    return self._tools[glob]
        return self._servers.get(server)

    def groups_for(self, server: str, tool: str | None = None) -> frozenset[str]:
        if rule := self.rule_for(server, tool):
            return frozenset(rule.allowed_groups)
        return BUILT_IN_GROUPS if server in self._built_in else DEFAULT_GROUPS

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
        named = (r.allowed_groups for name, r in self._tools.items() if could_match(name, stem))
        return _is_in(principal, self.groups_for(server).union(*named))


def could_match(pattern: str, stem: str) -> bool:
    head, *wild = WILDCARD.split(pattern, maxsplit=1)
    return head.startswith(stem) or (bool(wild) and stem.startswith(head))


def _is_in(principal: Principal, allowed: frozenset[str]) -> bool:
    return not allowed.isdisjoint(principal.caller.groups)
