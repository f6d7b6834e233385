from labrack_shared.testing.toy_job import mcp

__all__ = ["mcp"]
