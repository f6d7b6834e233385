"""For tests of tools: a server in the test's process, called through a real MCP client."""

import lazy_loader

# Lazily, so that a toy job's process starts without the MCP libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
