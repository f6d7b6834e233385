"""ACL matching against the rules as docs/hosting/access.md words them, on seeded random cases."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from labrack_gateway.access.acl import Acl
from labrack_gateway.principal import Principal
from labrack_gateway.settings import AclRule
from labrack_shared.identity import Caller

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)
BUILT_IN, EXTERNAL = "research", "weather"

servers = st.sampled_from([BUILT_IN, EXTERNAL])
groups = st.lists(st.sampled_from(["admin", "Admin", "scientists", "lab", "lab/admin"]), max_size=2)
# Few letters, so that rules often match. A dot and a capital must stand for themselves.
names = st.text("aA.", min_size=1, max_size=2)
patterns = st.text("aA.*?", min_size=1, max_size=3)
rules = st.lists(
    st.builds(AclRule, tool=patterns, allowed_groups=groups)
    | st.builds(AclRule, tool=names, allowed_groups=groups)
    | st.builds(AclRule, server=servers, allowed_groups=groups),
    max_size=8,
    unique_by=lambda rule: (rule.tool, rule.server),
)


def specificity(rule, server, tool):
    """None where the rule does not apply."""
    if rule.server:
        return (0, 0) if rule.server == server else None
    if rule.tool == tool:
        return (2, 0)
    expression = "".join({"*": ".*", "?": "."}.get(sign, re.escape(sign)) for sign in rule.tool)
    spelled = sum(sign not in "*?" for sign in rule.tool)
    return (1, spelled) if re.fullmatch(expression, tool) else None


@SEEDED
@given(rules, servers, names, groups)
def test_only_the_most_specific_rule_counts(listed, server, tool, held):
    ranked = [
        (rank, position, rule.allowed_groups)
        for position, rule in enumerate(listed)
        if (rank := specificity(rule, server, tool))
    ]
    unruled = ["scientists", "admin"] if server == BUILT_IN else ["admin"]
    allowed = max(ranked)[2] if ranked else unruled
    acl = Acl([BUILT_IN], listed)
    assert acl.groups_for(server, tool) == set(allowed)
    assert acl.permits(member_of(held), server, tool) == any(group in allowed for group in held)


@SEEDED
@given(rules, servers, groups)
def test_no_rule_for_tools_opens_a_servers_prompts_or_resources(listed, server, held):
    of_servers = [rule for rule in listed if rule.server]
    assert Acl([BUILT_IN], listed).permits(member_of(held), server) == Acl(
        [BUILT_IN], of_servers
    ).permits(member_of(held), server)


def member_of(groups):
    return Principal(Caller("test", "alice", groups=tuple(groups)))
