"""The hpc server."""

from labrack_hpc import tools
from labrack_shared import ToolServer

server = ToolServer("hpc", tools)
main = server.main
