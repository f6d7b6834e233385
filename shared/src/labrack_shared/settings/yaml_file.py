"""The settings file, as YAML 1.1, in which `yes` and `no` are booleans."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, composer, error

from labrack_shared.errors import ConfigError

# Text to most readers of YAML 1.1, but not to this one: a `y` axis, a commit `1234e56`.
TEXT = re.compile(r"[yYnN]|[-+]?[\d_]+[eE][-+]?\d+|[-+.\d_]+[eE]\d+")


class _Composer(composer.Composer):
    def compose_scalar_node(self, anchor: Any) -> Any:
        node = super().compose_scalar_node(anchor)
        if TEXT.fullmatch(node.value):
            node.tag = "tag:yaml.org,2002:str"
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        """The library's own check skips a block with `<<`, and quotes values that may be secret."""
        node = super().compose_mapping_node(anchor)
        for at, (key, _) in enumerate(node.value):
            if key.value in (earlier.value for earlier, _ in node.value[:at]):
                raise error.YAMLError(f"line {key.start_mark.line + 1} gives {key.value} again")
        return node


def read_settings_file(path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.version, yaml.Composer = (1, 1), _Composer
    try:
        content = yaml.load(path) or {}
    except (OSError, error.YAMLError) as problem:
        raise ConfigError(f"Cannot read {path}: {problem}.") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold `key: value` lines.")
    return {str(key): value for key, value in content.items()}
