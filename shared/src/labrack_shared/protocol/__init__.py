"""What labrack's processes say to each other beyond MCP itself."""
