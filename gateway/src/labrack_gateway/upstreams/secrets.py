"""API keys: read from the gateway's environment by name, and kept out of every reply."""

import json
import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from labrack_shared.errors import Forbidden, InvalidInput

# A shorter value is a switch or a number, and hiding it would garble results.
MIN_SECRET_LENGTH = 8


def read_secret(variable: str, allowed: Sequence[str]) -> str:
    # Otherwise a registration could send any of the gateway's own secrets to any address.
    if not any(fnmatchcase(variable, pattern) for pattern in allowed):
        raise Forbidden(
            f"Tools may use only the variables {', '.join(allowed) or '(none)'}.",
            "Name one of those, or add yours to upstreams.secret_variables.",
        )
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InvalidInput(
            f"The variable {variable} is not set in the gateway's environment.",
            "Set it, and restart the gateway.",
        )
    return value


def hide(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret in a text. Services quote a request's key back, above all in errors."""
    for secret in secrets:
        if len(text) >= len(secret) >= MIN_SECRET_LENGTH:
            for spelling in _spellings(secret):
                text = text.replace(spelling, "[hidden]")
    return text


def hide_in(message: dict[str, Any], secrets: Sequence[str]) -> dict[str, Any]:
    """Replace each secret in every key and text of a JSON object."""

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {clean(key): clean(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [clean(inner) for inner in value]
        return hide(value, secrets) if isinstance(value, str) else value

    return dict(clean(message)) if secrets else message


@lru_cache(256)
def _spellings(secret: str) -> tuple[str, ...]:
    in_json = json.dumps(secret)[1:-1]
    in_url = (quote(secret), quote(secret, safe=""), quote_plus(secret))
    return tuple(dict.fromkeys((secret, in_json, in_json.replace("/", "\\/"), *in_url)))
