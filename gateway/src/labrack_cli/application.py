"""The gateway and the portal as one application."""

from functools import partial

from labrack_gateway.app import Gateway
from labrack_gateway.services import GatewayServices
from labrack_gateway.settings import GatewaySettings
from labrack_portal.extension import PortalExtension
from labrack_portal.job_ends import job_has_ended
from labrack_portal.services import PortalServices
from labrack_shared.workspace.workspaces import Workspaces


def build_gateway(settings: GatewaySettings) -> Gateway:
    workspaces = Workspaces(settings)
    services = GatewayServices(settings, partial(job_has_ended, workspaces))
    return Gateway(services, PortalExtension(PortalServices(services, workspaces)))
