"""Fields for users and groups: chosen from those seen, and questioned if they are not.

    async def allow(visitor: Administrator, groups: names.Groups) -> Response: ...

    {{ forms.groups(form, known_groups, chosen) }}    with known_groups=names.groups_seen(portal)

One name is `forms.input(form, "user", "User", known=users)`, and `question` in its route.
"""

from collections.abc import Collection, Sequence
from typing import Annotated

from fastapi import Depends, Form

from labrack_portal import known_names
from labrack_portal.page import forms
from labrack_portal.page.visitor import Administrator
from labrack_portal.services import PortalServices
from labrack_shared.settings import Group, Section


class _Chosen(Section):
    groups: list[Group]


def groups_seen(portal: PortalServices) -> list[str]:
    """It blocks."""
    return known_names.groups_seen(portal, portal.workspaces)


def question(
    field: str, kind: str, names: Sequence[str], known: Collection[str], confirmed: str
) -> None:
    """Refuse names that are not known, unless the user has `confirmed` just those."""
    unknown = [name for name in names if name not in known]
    if unknown and confirmed != (listed := ", ".join(unknown)):
        doubts = " ".join(known_names.doubt(kind, name, known) for name in unknown[:5])
        raise forms.Mistake(field, doubts, confirm=listed)


def _groups(
    visitor: Administrator,
    group: Annotated[list[str], Form(default_factory=list)],
    groups: forms.Text = "",
    confirmed: forms.Text = "",
) -> list[str]:
    """Those ticked, and those typed. A name may hold spaces, so only commas separate them."""
    typed = [name for name in groups.split(",") if name.strip()]
    chosen = list(dict.fromkeys(forms.validated(_Chosen, {"groups": [*group, *typed]}).groups))
    question("groups", "group", chosen, groups_seen(visitor.portal), confirmed)
    return chosen


Groups = Annotated[list[str], Depends(_groups)]
