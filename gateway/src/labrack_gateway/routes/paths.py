"""The paths that more than one module needs."""

MCP = "/mcp"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
