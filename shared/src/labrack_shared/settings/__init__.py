"""One frozen settings object for each process."""

from labrack_shared.settings.common import (
    AbsolutePath,
    Packages,
    Sandbox,
    Section,
    Settings,
    Tables,
)
from labrack_shared.settings.loading import load_settings

__all__ = ["AbsolutePath", "Packages", "Sandbox", "Section", "Settings", "Tables", "load_settings"]
