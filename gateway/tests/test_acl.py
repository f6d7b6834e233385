import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labrack_gateway.access.acl import Acl
from labrack_gateway.principal import Principal
from labrack_gateway.settings import AclRule, GatewaySettings
from labrack_shared.errors import ConfigError
from labrack_shared.identity import Caller
from labrack_shared.settings import load_settings


def rule(groups, **target):
    return AclRule(allowed_groups=groups.split(), **target)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("server", "tool", "groups"),
    [
        ("sandbox", "run_python", "by-name"),
        ("sandbox", "run_perl", "long-glob"),
        ("sandbox", "run_r", "short-glob"),
        ("sandbox", "plot", "by-server"),
        ("sandbox", "calculate", ""),
        ("research", "blast_search", "admin scientists"),
        ("weather", "weather_now", "admin"),
    ],
)
def test_the_most_specific_rule_decides(order, server, tool, groups):
    rules = [
        rule("by-name", tool="run_python"),
        rule("long-glob", tool="run_p*"),
        rule("short-glob", tool="run_*"),
        rule("/by-server", server="sandbox"),
        rule("", tool="calculate"),
    ]
    acl = Acl(["research", "sandbox"], rules[::order])
    assert acl.groups_for(server, tool) == set(groups.split())


def test_a_single_tools_rule_beats_a_glob_and_opens_nothing_else():
    rules = [rule("glob", tool="*_order"), rule("lab", server="lims_order")]
    acl = Acl([], rules, single_tools={"lims_order": "lims_order"})
    assert acl.groups_for("lims_order", "lims_order") == {"lab"}
    assert acl.groups_for("lims", "lims_order") == {"glob"}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab_*?", min_size=1, max_size=4), max_size=4), st.text("ab", max_size=2))
def test_a_server_with_an_allowed_tool_is_always_within_reach(patterns, name):
    acl = Acl([], [rule("lab", tool=pattern) for pattern in patterns])
    user = Principal(Caller("test", "alice", groups=("lab",)))
    assert acl.may_reach(user, "a", "a_") or not acl.permits(user, "a", f"a_{name}")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("mcp_servers: [{name: a, url: 'http://x', cache_ttl: 5}]", "mcp_servers.0.cache_ttl"),
        ("mcp_servers: [{name: a, url: 'http://x', auth: {client_id: b}}]", "auth.client_id"),
        ("mcp_servers: [{name: a, url: 'http://x', auth: {mode: basic}}]", "auth.mode"),
        ("mcp_servers: [{name: a, url: 'x.example/mcp'}]", "starts with http"),
        ("mcp_servers: [{name: a, url: 'http://x'}, {name: a, url: 'http://y'}]", "a twice"),
        ("acl: [{tool: a, server: b, allowed_groups: []}]", "either a tool or a server"),
        ("acl: [{tool: a, allowed_groups: admin}]", "acl.0.allowed_groups"),
        ("""stdio: {allowed_commands: ["/opt/it's"]}""", "allowed_commands.0.*closing quotation"),
    ],
)
def test_a_mistake_in_the_configuration_stops_the_start_by_name(tmp_path, text, named):
    (tmp_path / "labrack.yaml").write_text(text)
    with pytest.raises(ConfigError, match=named):
        load_settings(GatewaySettings, tmp_path / "labrack.yaml")
