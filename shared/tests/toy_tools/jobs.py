from labrack_testkit.toy_job import mcp

__all__ = ["mcp"]
