"""For tests of tools: a server in the test's process, called through a real MCP client."""

from labrack_shared.testing.harness import Harness, ToolFailed, ToolUser, User, eventually

__all__ = ["Harness", "ToolFailed", "ToolUser", "User", "eventually"]
