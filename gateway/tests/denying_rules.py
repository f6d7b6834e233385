"""Access rules for the toy server: the group `no-TOOL` may use every tool but that one."""

from labrack_portal.access import ACTIONS

TOOLS = sorted({tool for tools in ACTIONS.values() for tool in tools})
GROUPS = [f"no-{tool}" for tool in TOOLS]
RULES = [
    {"server": "toy", "allowed_groups": ["scientists", *GROUPS]},
    *(
        {"tool": tool, "allowed_groups": ["scientists", *({*GROUPS} - {f"no-{tool}"})]}
        for tool in TOOLS
    ),
]
