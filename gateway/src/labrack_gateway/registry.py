"""Registrations and access rules in the store, from which each replica builds its catalogue."""

import fnmatch
import logging
import time

from pydantic import BaseModel, ValidationError

from labrack_gateway.access.acl import WILDCARD, Acl
from labrack_gateway.catalog.catalog import Catalog, wait_for_listings
from labrack_gateway.catalog.listing import public_name
from labrack_gateway.settings import AclRule, GatewaySettings
from labrack_gateway.stores.cache import StoreCache
from labrack_gateway.upstreams.factory import UpstreamFactory
from labrack_gateway.upstreams.registration import McpRegistration, Registration
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.errors import Conflict, InvalidInput, NotFound

log = logging.getLogger(__name__)

SETTLE_SECONDS = 10
"""How long an administrator's request waits for the listings that it started."""


class StoredRegistration(BaseModel):
    registration: Registration
    since: float
    """When the name was first registered, which decides who keeps a contested tool name."""


class StoredRule(BaseModel):
    rule: AclRule
    server: str | None
    """The upstream whose removal also removes this rule."""


class Registry:
    def __init__(
        self,
        settings: GatewaySettings,
        store_cache: StoreCache,
        catalog: Catalog,
        factory: UpstreamFactory,
    ) -> None:
        self.registrations: dict[str, Registration] = {}
        """Every external upstream, those of the configuration file included."""
        self._settings, self._store_cache = settings, store_cache
        self._catalog, self._factory = catalog, factory
        self._fixed = {name: factory.built_in(name, url) for name, url in settings.servers.items()}
        self._configured: dict[str, Registration] = {}
        for server in settings.mcp_servers:
            fields = server.model_dump(exclude={"url"})
            registration = McpRegistration(type="mcp", endpoint=server.url, **fields)
            self._configured[server.name] = registration
            self._fixed[server.name] = factory.external(registration, "configured")
        self._built: dict[str, tuple[StoredRegistration, ToolSource]] = {}
        self._rules: dict[str, StoredRule] = {}
        store_cache.observers.append(self.apply)

    def apply(self) -> None:
        """Make the catalogue what the configuration file and the store say."""
        built = {}
        for name, text in self._store_cache.section("registration").items():
            try:
                if name not in self._fixed:
                    built[text] = self._built.get(text) or self._build(text)
            except ValidationError:
                log.error("The registration %s is not one that this labrack can read.", name)
        self._built = built
        stored = sorted(built.values(), key=lambda pair: (pair[0].since, pair[1].name))
        registered = {source.name: entry.registration for entry, source in stored}
        self.registrations = self._configured | registered
        self._rules = {
            key: StoredRule.model_validate_json(text)
            for key, text in sorted(self._store_cache.section("rule").items())
        }
        rules = [
            # Tool rules last, so that they win over the rule of a server that is a single tool.
            *sorted(self._settings.acl, key=lambda rule: rule.tool is not None),
            *(_rule_of(r) for r in registered.values() if r.allowed_groups is not None),
            *(stored_rule.rule for stored_rule in self._rules.values()),
        ]
        sources = [*self._fixed.values(), *(source for _, source in stored)]
        singles = [source for entry, source in stored if entry.registration.is_one_tool]
        single_tools = {source.name: public_name(source, source.name) for source in singles}
        self._catalog.configure(sources, Acl(self._settings.servers, rules, single_tools))

    async def register(
        self, registration: Registration, *, replace: bool = False, was: Registration | None = None
    ) -> ToolSource:
        """With `was` it is an edit, which leaves the rules and fails if another came between."""
        name = registration.name
        self._refuse_if_fixed(name)
        same_name = self._catalog.unfiltered(None).tools.get(name)
        if same_name and same_name.source.name != name:
            raise Conflict(f"{same_name.source.name} has a tool {name!r}.", "Choose another name.")
        await self._factory.check(registration)
        stored = self._store_cache.values.get(key := f"registration/{name}", "")
        old, swap = self._built.get(stored), self._store_cache.compare_and_set
        text = _storable(registration, old[0].since if old else time.time())
        if replace:
            if registration.allowed_groups is not None:
                await self._store_cache.put(_key(_rule_of(registration)), None)
            await self._store_cache.put(key, text)
        elif was:
            if not (old and old[0].registration == was and await swap(key, stored, text)):
                raise Conflict(f"{name!r} was changed at the same moment.", "Try again.")
        elif not await swap(key, None, text):
            raise Conflict(f"{name!r} is already registered.", "Remove it, or add ?replace=true.")
        source = self.source(name)
        if cache := self._catalog.cache_of(source, None):
            await wait_for_listings([cache], SETTLE_SECONDS)
        return source

    async def remove(self, name: str) -> None:
        """Its rules go too: the name may one day mean another service."""
        self._refuse_if_fixed(name)
        if f"registration/{name}" not in self._store_cache.values:
            raise _unknown(name)
        await self._store_cache.put(f"registration/{name}", None)
        others = self._catalog.unfiltered(None).tools
        for stored in list(self._rules.values()):
            # A glob such as `blast_*` may also be what keeps people from other servers' tools.
            tool = stored.rule.tool or ""
            is_shared = WILDCARD.search(tool) and fnmatch.filter(others, tool)
            if stored.server == name and not is_shared:
                await self._store_cache.put(_key(stored.rule), None)

    async def set_rule(self, name: str, groups: list[str]) -> AclRule:
        """Say who may use an upstream, a tool, or the tools that match a glob."""
        if name in self._catalog.sources:
            rule = AclRule(server=name, allowed_groups=groups)
        else:
            rule = AclRule(tool=name, allowed_groups=groups)
        stored = StoredRule(rule=rule, server=rule.server or self._server_of(name))
        await self._store_cache.put(_key(rule), stored.model_dump_json())
        return rule

    async def unset_rule(self, name: str) -> None:
        rules = [s.rule for s in self._rules.values() if name in (s.rule.tool, s.rule.server)]
        if not rules:
            raise NotFound(f"No rule for {name!r} was set through this API.")
        for rule in rules:
            await self._store_cache.put(_key(rule), None)

    def rules(self) -> list[AclRule]:
        """Those that were set at run time."""
        return [stored.rule for stored in self._rules.values()]

    def source(self, name: str) -> ToolSource:
        if source := self._catalog.sources.get(name):
            return source
        raise _unknown(name)

    def _refuse_if_fixed(self, name: str) -> None:
        if source := self._fixed.get(name):
            where = "built in" if source.origin == "built_in" else "set in the configuration file"
            raise Conflict(f"{name!r} is {where}.", "Only its ACL can be changed here.")

    def _build(self, text: str) -> tuple[StoredRegistration, ToolSource]:
        stored = StoredRegistration.model_validate_json(text)
        return stored, self._factory.external(stored.registration, "registered")

    def _server_of(self, tool: str) -> str | None:
        """The upstream that a rule for this name or glob belongs to, if one can be told."""
        if item := self._catalog.unfiltered(None).tools.get(tool):
            return item.source.name
        # Tools that are listed for each user, or not at present, are known only by their prefix.
        is_glob = WILDCARD.search(tool)
        for source in self._catalog.sources.values():
            cache = self._catalog.cache_of(source, None)
            is_unseen = cache is None or cache.listed_at is None
            if source.stem and tool.startswith(source.stem) and (is_unseen or is_glob):
                return source.name
            if source.per_user and not source.stem:
                return None  # Any name could be one of its tools.
        if is_glob:
            return None
        raise _unknown(tool)


def _storable(registration: Registration, since: float) -> str:
    """A registration that could not be read back would take its name without being listed."""
    try:
        text = StoredRegistration(registration=registration, since=since).model_dump_json()
        StoredRegistration.model_validate_json(text)
    except ValueError:
        raise InvalidInput("The registration holds what JSON cannot, such as NaN.") from None
    return text


def _rule_of(registration: Registration) -> AclRule:
    return AclRule(server=registration.name, allowed_groups=registration.allowed_groups or [])


def _key(rule: AclRule) -> str:
    return f"rule/tool/{rule.tool}" if rule.tool else f"rule/server/{rule.server}"


def _unknown(name: str) -> NotFound:
    message = f"There is no tool or server {name[:100]!r}."
    return NotFound(message, "`labrack admin list` shows them.")
