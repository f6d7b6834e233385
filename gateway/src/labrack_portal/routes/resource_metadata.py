"""What a client asks before it logs in."""

from typing import Any

from fastapi import APIRouter

from labrack_gateway.routes.dependencies import Services
from labrack_gateway.routes.health import OPEN
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
from labrack_gateway.settings import Oidc

router = APIRouter(tags=["service"])


@router.get(RESOURCE_METADATA, include_in_schema=False)
@router.get(RESOURCE_METADATA + MCP, openapi_extra=OPEN)
async def resource_metadata(gateway: Services) -> dict[str, Any]:
    """Where a client gets a token (RFC 9728)."""
    metadata: dict[str, Any] = {"resource": gateway.public_url + MCP, "resource_name": "labrack"}
    metadata["bearer_methods_supported"] = ["header"]
    if oidc := gateway.settings.oidc:
        metadata["authorization_servers"] = [oidc.issuer]
        if _needs_scopes(oidc):
            metadata["scopes_supported"] = oidc.scopes
    return metadata


def _needs_scopes(oidc: Oidc) -> bool:
    """Keycloak gives a usable token unasked, and there a list of scopes does harm.

    A client registers with the list, and Keycloak then refuses it any other scope, such as the
    `offline_access` that Claude Code adds to its login.
    """
    is_keycloak = "/realms/" in oidc.issuer
    return not is_keycloak or bool(set(oidc.scopes) - {"openid", "profile"})
