"""Settings of the gateway."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from labrack_shared.errors import InvalidInput
from labrack_shared.outbound import host_of
from labrack_shared.settings import Group, Section, Settings


def _command(command: str) -> str:
    if not shlex.split(command):
        raise ValueError("a command has at least one word")
    return command


def _url(url: str) -> str:
    try:
        host_of(url := url.strip())
    except InvalidInput as error:
        raise ValueError(error.message) from None
    return url


Url = Annotated[str, AfterValidator(_url)]
BaseUrl = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=60)]
Prefix = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]*$", max_length=60)]
ListingMode = Literal["auto", "always", "search"]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Oidc(Section):
    issuer: Url
    """The identity provider, exactly as its tokens name it. Without it, local tokens are used."""
    audience: str = Field(default="labrack", min_length=1)
    """What an access token must have in `aud`."""
    client_id: str = "labrack"
    """The public PKCE client of the browser login, which returns to `/login/callback`."""
    scopes: list[str] = ["openid", "profile"]
    """What the browser login and clients ask for. By default, clients of Keycloak choose."""
    groups_claim: str = "groups"
    """The claim that lists a user's groups."""
    jwks_url: Url | None = None
    """Where the gateway fetches the provider's keys, if not where its metadata says."""
    metadata_url: Url | None = None
    """Where the gateway fetches the provider's metadata, if it cannot reach the issuer's URL."""
    local_tokens: bool = False
    """Also accept the tokens of `labrack token`."""


class Login(Section):
    browser_seconds: Seconds = 8 * 3600
    """How long a browser login lasts."""
    worker_seconds: Seconds = 3600
    """The longest life of a worker token."""
    allowed_origins: list[BaseUrl] = []
    """Web sites, other than `public_url`, whose pages may call the gateway with a token."""


class Discovery(Section):
    ttl_seconds: float = Field(default=300, ge=0)
    """How long a server's list of tools is kept before it is read again; 0: until refreshed."""
    timeout_seconds: Seconds = 20
    """How long a server may take to list its tools."""
    max_tools: int = Field(default=100, gt=0)
    """Past this length, a user's list leaves its largest external servers to `tool_search`."""


class AuditLog(Section):
    keep_days: int = Field(default=365, ge=0, le=36_500)
    """How long audit records are kept; 0: for ever."""


class Stdio(Section):
    allowed_commands: list[Annotated[str, AfterValidator(_command)]] = []
    """What `stdio` tools may run. A command must begin with all the words of one entry."""


class Upstreams(Section):
    secret_variables: list[str] = ["TOOL_*"]
    """Names or globs of the environment variables that a registration may take secrets from."""
    allowed_hosts: list[str] = []
    """As `outbound.allowed_hosts`, but for external tools alone: users' URLs cannot reach them."""
    idle_seconds: Seconds = 600
    """A user's session with an external server, or their stdio process, ends when idle so long."""


class UpstreamAuth(Section):
    mode: Literal["none", "passthrough", "oauth"] = "none"
    """No credentials, the caller's own bearer token, or an account that each user connects."""


class McpServer(Section):
    name: ServerName
    url: Url
    auth: UpstreamAuth = UpstreamAuth()
    prefix: Prefix | None = None
    """Its tools appear as `<prefix>_<tool>`. By default the name; empty for none."""
    timeout_seconds: Seconds | None = None
    listing: ListingMode = "auto"
    description: str = Field(default="", max_length=4000)


class AclRule(Section):
    tool: str | None = Field(default=None, min_length=1)
    """A tool's name, or a glob."""
    server: str | None = Field(default=None, min_length=1)
    allowed_groups: list[Group]

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.tool is None) == (self.server is None):
            raise ValueError("a rule names either a tool or a server")
        return self


class GatewaySettings(Settings):
    public_url: BaseUrl | None = None
    """Where users reach the gateway, for links and logins. By default its host and port."""
    inner_url: BaseUrl | None = None
    """Where the sandbox server reaches this very gateway. By default its host and port."""
    servers: dict[str, Url] = {}
    """The MCP URL of each built-in server, by name. `labrack up` fills it in."""
    redis_url: str | None = Field(default=None, exclude=True, repr=False)
    """Keep registrations, ACLs and users' upstream tokens in this Redis, and not in SQLite."""
    oidc: Oidc | None = None
    login: Login = Login()
    discovery: Discovery = Discovery()
    audit: AuditLog = AuditLog()
    stdio: Stdio = Stdio()
    upstreams: Upstreams = Upstreams()
    mcp_servers: list[McpServer] = []
    """External MCP servers: `name`, `url`, and some more fields of a registration."""
    acl: list[AclRule] = []
    """Who may use what: `tool` (a name or a glob) or `server`, with `allowed_groups`."""

    @property
    def upstream_hosts(self) -> list[str]:
        return self.outbound.allowed_hosts + self.upstreams.allowed_hosts

    @property
    def accepts_local_tokens(self) -> bool:
        return self.oidc is None or self.oidc.local_tokens

    @model_validator(mode="after")
    def _nothing_is_named_twice(self) -> Self:
        servers = [*self.servers, *(server.name for server in self.mcp_servers)]
        rules = [f"tool {r.tool}" if r.tool else f"server {r.server}" for r in self.acl]
        for where, names in (("mcp_servers", servers), ("acl", rules)):
            if twice := {name for name in names if names.count(name) > 1}:
                raise ValueError(f"{where} names {', '.join(sorted(twice))} twice")
        return self
