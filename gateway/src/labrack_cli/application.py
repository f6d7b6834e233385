"""The gateway and the portal as one application."""

from functools import partial

from labrack_gateway.app import Gateway
from labrack_gateway.services import GatewayServices
from labrack_portal.extension import PortalExtension
from labrack_portal.job_ends import job_has_ended
from labrack_portal.services import PortalServices
from labrack_shared.settings import Settings
from labrack_shared.workspace.sessions import Sessions


def build_gateway(settings: Settings) -> Gateway:
    sessions = Sessions(settings)
    services = GatewayServices(settings, partial(job_has_ended, sessions))
    return Gateway(services, PortalExtension(PortalServices(services, sessions)))
