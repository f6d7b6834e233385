"""Settings of the sandbox server."""

from labrack_shared import Settings


class SandboxSettings(Settings):
    """It has none of its own: the HPC server's jobs run under the same `sandbox` block."""
