"""What made each file of a session: tracing it, and exporting it."""
