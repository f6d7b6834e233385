from .gateway_user import GatewayUser as GatewayUser
from .harness import Harness as Harness
from .harness import ToolFailed as ToolFailed
from .harness import ToolUser as ToolUser
from .harness import User as User
from .harness import eventually as eventually
