"""One frozen settings object for each process."""

from labrack_shared.settings.common import (
    AbsolutePath,
    Group,
    LabFolder,
    Packages,
    Sandbox,
    Section,
    Settings,
    Tables,
)
from labrack_shared.settings.loading import load_settings

__all__ = [
    "AbsolutePath",
    "Group",
    "LabFolder",
    "Packages",
    "Sandbox",
    "Section",
    "Settings",
    "Tables",
    "load_settings",
]
