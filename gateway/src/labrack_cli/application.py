"""The gateway and the portal as one application."""

from labrack_gateway.app import Gateway
from labrack_gateway.settings import GatewaySettings
from labrack_portal.extension import PortalExtension
from labrack_portal.services import PortalServices


def build_gateway(settings: GatewaySettings) -> Gateway:
    services = PortalServices(settings)
    return Gateway(services, PortalExtension(services))
