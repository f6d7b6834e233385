"""The flags that say which labrack on this machine is meant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from labrack_gateway.settings import GatewaySettings
from labrack_shared.settings import load_settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Installation:
    data_dir: Path | None = None
    """Where files, sessions, jobs and keys are kept. The default is `data`."""
    config: Path | None = None
    """The settings file. The default is `labrack.yaml`, if there is one."""

    def settings(self, **flags: Any) -> GatewaySettings:
        return load_settings(GatewaySettings, self.config, data_dir=self.data_dir, **flags)


DEFAULT_INSTALLATION = Installation()
