"""The Upstreams tab, over the admin routes."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Form
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.responses import Response

from labrack_gateway.routes.errors import invalid
from labrack_gateway.upstreams.json_or_yaml import read_json_or_yaml
from labrack_gateway.upstreams.registration import Registration
from labrack_portal.page.visitor import Administrator, Visitor, go_to
from labrack_portal.routes import admin
from labrack_shared.errors import InvalidInput, LabrackError

router = APIRouter(prefix="/admin")

T = TypeVar("T")


class RegistrationForm(BaseModel):
    name: str = ""
    type: str = "mcp"
    endpoint: str = ""
    description: str = ""
    auth: str = "none"
    groups: str = ""
    more: str = ""
    """Any other fields, as YAML or JSON."""
    replace: bool = False

    def registration(self) -> Registration:
        more = read_json_or_yaml(self.more, "The box of other fields") or {}
        if not isinstance(more, dict):
            raise InvalidInput("The other fields must be `key: value` lines.")
        fields = self.model_dump(include={"type", "endpoint", "description"})
        fields |= {"name": self.name.strip(), "auth": {"mode": self.auth}}
        fields["allowed_groups"] = _groups(self.groups)
        given = {key: value for key, value in fields.items() if value}
        if twice := [key for key in given if more.get(key, given[key]) != given[key]]:
            raise InvalidInput(f"The form and the other fields differ on {', '.join(twice)}.")
        registration: Registration = _validated(TypeAdapter(Registration), more | given)
        return registration


@router.get("")
async def upstreams(visitor: Administrator) -> Response:
    return await _upstreams(visitor, RegistrationForm())


@router.post("/register")
async def register(visitor: Administrator, form: Annotated[RegistrationForm, Form()]) -> Response:
    try:
        await admin.register(form.registration(), visitor.user, visitor.portal, form.replace)
    except LabrackError as error:
        return await _upstreams(visitor, form, error)
    return go_to(visitor.url("/admin"))


@router.post("/refresh")
async def refresh(visitor: Administrator, server: str | None = None) -> Response:
    await admin.refresh(visitor.user, visitor.portal, admin.Flush(server=server))
    return go_to(visitor.url("/admin"))


@router.post("/remove")
async def remove(visitor: Administrator, server: str) -> Response:
    await admin.remove(server, visitor.user, visitor.portal)
    return go_to(visitor.url("/admin"))


@router.get("/changes")
async def changes(visitor: Administrator, server: str | None = None) -> Response:
    found = await admin.list_changes(visitor.user, visitor.portal, server)
    return visitor.show("tool_changes.html", server=server, changes=found.changes)


async def _upstreams(
    visitor: Visitor, form: RegistrationForm, error: LabrackError | None = None
) -> Response:
    overview = await admin.list_tools(visitor.user, visitor.portal)
    status = error.status if error else 200
    return visitor.show("upstreams.html", status, servers=overview.servers, form=form, error=error)


def _groups(typed: str) -> list[str]:
    """A group's name may hold spaces, so only commas separate them."""
    return [group.strip() for group in typed.split(",") if group.strip()]


def _validated(model: TypeAdapter[T], fields: dict[str, Any]) -> T:
    """What was typed into a form, as the model that the route behind it takes."""
    try:
        return model.validate_python(fields)
    except ValidationError as error:
        problems = [{**each, "loc": ("form", *each["loc"])} for each in error.errors()]
        raise invalid(problems) from None
