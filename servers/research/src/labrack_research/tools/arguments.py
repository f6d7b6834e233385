"""Kinds of argument that several tools take."""

from typing import Annotated

from pydantic import AfterValidator

MAX_QUERY = 5000


def _query(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_QUERY:
        raise ValueError(f"give 1 to {MAX_QUERY} characters")
    # Word processors curl quotes, and no service takes those for the marks of a phrase.
    return text.strip().replace("“", '"').replace("”", '"').replace("\u00a0", " ")


def _unless_blank(text: str | None) -> str | None:
    return (text or "").strip() or None


Query = Annotated[str, AfterValidator(_query)]
OptionalText = Annotated[str | None, AfterValidator(_unless_blank)]
