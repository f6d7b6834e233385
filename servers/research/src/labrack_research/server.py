"""The research server."""

from labrack_research import tools
from labrack_shared import ToolServer

server = ToolServer("research", tools, hosts_common_tools=True)
main = server.main
