"""Installing packages for a session. It is here because the sandbox server has no network."""
