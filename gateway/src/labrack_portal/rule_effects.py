"""What each access rule does now: the tools that it decides for, and what overrides it."""

import fnmatch
from dataclasses import dataclass
from typing import Literal

from labrack_gateway.access.acl import ANY_BUILT_IN, WILDCARD, could_match
from labrack_gateway.principal import Principal
from labrack_gateway.services import GatewayServices
from labrack_gateway.settings import AclRule
from labrack_gateway.upstreams.base import TOOLS
from labrack_portal.access import ACTIONS

Origin = Literal["run time", "registration", "file"]
State = Literal["active", "overridden", "no_match", "unknown"]
NAMES_SHOWN = 3


@dataclass(frozen=True)
class Decision:
    tool: str
    server: str
    rule: AclRule | None
    """None if no rule applies, and the default decides."""
    groups: list[str]


@dataclass(frozen=True)
class Effect:
    rule: AclRule
    origin: Origin
    state: State
    text: str


def name_of(rule: AclRule) -> str:
    return rule.tool or rule.server or ""


class RuleEffects:
    """Made on the event loop, as one moment's rules and lists. Its methods may take a while."""

    def __init__(self, gateway: GatewayServices, admin: Principal) -> None:
        catalog = gateway.catalog
        self._acl, self._view = catalog.acl, catalog.unfiltered(admin)
        self._origins: dict[int, Origin] = {id(rule): "file" for rule in gateway.settings.acl}
        self._origins |= {id(rule): "run time" for rule in gateway.registry.rules()}
        self._latest = {(rule.tool, rule.server): rule for rule in self._acl.rules}
        self.servers = list(catalog.sources)
        self._unseen = [
            source
            for source in catalog.sources.values()
            if source.per_user or not (c := catalog.cache_of(source, None)) or not c.listed_at
        ]
        # The page and the routes follow the rules for these tools even if no server offers them.
        self._server_of = {tool: ANY_BUILT_IN for tools in ACTIONS.values() for tool in tools}
        self._server_of |= {name: tool.source.name for name, tool in self._view.tools.items()}

    @property
    def tools(self) -> list[str]:
        return sorted(self._view.tools)

    def decision(self, tool: str) -> Decision:
        server = self._server_of[tool]
        groups = sorted(self._acl.groups_for(server, tool))
        return Decision(tool, server, self._acl.rule_for(server, tool), groups)

    def groups_of(self, name: str) -> list[str]:
        """What a new rule for this server, tool or glob would start from."""
        if name in self.servers:
            return sorted(self._acl.groups_for(name))
        if name in self._server_of:
            return self.decision(name).groups
        return rule.allowed_groups if (rule := self._latest.get((name, None))) else []

    def all(self) -> list[Effect]:
        """Those set at run time first."""
        deciding = {tool: self._acl.rule_for(of, tool) for tool, of in self._server_of.items()}
        order = ("run time", "registration", "file")
        effects = [self._effect(rule, deciding) for rule in self._acl.rules]
        return sorted(effects, key=lambda each: (order.index(each.origin), name_of(each.rule)))

    def _effect(self, rule: AclRule, deciding: dict[str, AclRule | None]) -> Effect:
        origin = self._origin(rule)
        if (latest := self._latest[rule.tool, rule.server]) is not rule:
            later = "its registration" if self._origin(latest) == "registration" else "a later rule"
            return Effect(rule, origin, "overridden", f"Replaced by {later} for the same name.")
        matched = self._matched(rule)
        others = [by for tool in matched if (by := deciding[tool]) and by is not rule]
        names = sorted(set(map(name_of, others)))
        listed = ", ".join(names[:NAMES_SHOWN]) + (" and more" if names[NAMES_SHOWN:] else "")
        if decided := len(matched) - len(others):
            text = f"Decides for {decided:,} tool{'s' * (decided != 1)}."
            rest = f" Overridden for {len(others):,} more by {listed}." if others else ""
            return Effect(rule, origin, "active", text + rest)
        if rule.server and rule.server in self._with_other_items():
            return Effect(rule, origin, "active", "Decides only for its prompts and resources.")
        if not (others and rule.tool in matched) and (unseen := self._unseen_for(rule)):
            text = f"It may decide for tools of {unseen}, which are not all known here."
            return Effect(rule, origin, "unknown", text)
        if others:
            return Effect(rule, origin, "overridden", f"Overridden for all its tools by {listed}.")
        is_absent = rule.server and rule.server not in self.servers
        text = "There is no such server." if is_absent else "It matches no tool."
        return Effect(rule, origin, "no_match", text)

    def _origin(self, rule: AclRule) -> Origin:
        return self._origins.get(id(rule), "registration")

    def _matched(self, rule: AclRule) -> list[str]:
        if rule.tool is None:
            return [tool for tool, server in self._server_of.items() if server == rule.server]
        if WILDCARD.search(rule.tool):
            return fnmatch.filter(self._server_of, rule.tool)
        return [rule.tool] if rule.tool in self._server_of else []

    def _with_other_items(self) -> set[str]:
        """The external servers that have prompts or resources."""
        items = (named.values() for kind, named in self._view.items.items() if kind is not TOOLS)
        return {i.source.name for kind in items for i in kind if i.source.origin != "built_in"}

    def _unseen_for(self, rule: AclRule) -> str | None:
        for source in self._unseen:
            if could_match(rule.tool, source.stem) if rule.tool else rule.server == source.name:
                return source.name
        return None
