"""What people reach beside MCP: the page, the browser login, files, links and sessions."""
