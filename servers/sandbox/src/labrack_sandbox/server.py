"""The sandbox server."""

from labrack_sandbox import tools
from labrack_shared import ToolServer

server = ToolServer("sandbox", tools)
main = server.main
