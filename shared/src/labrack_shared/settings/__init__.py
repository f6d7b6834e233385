"""One frozen settings object for each process."""

from labrack_shared.settings.common import AbsolutePath, Section, Settings, Tables
from labrack_shared.settings.loading import load_settings

__all__ = ["AbsolutePath", "Section", "Settings", "Tables", "load_settings"]
