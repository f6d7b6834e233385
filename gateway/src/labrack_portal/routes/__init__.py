"""The HTTP routes that need a browser or a session's storage."""
