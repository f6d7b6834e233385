"""The one way in which a form of the page ends: by a redirect, and an outcome that is shown once.

A route does its work, and returns `done` or raises. After any error the browser goes back to the
page that sent the form, where the macros of `forms.html` put back what was typed and mark the
field. `page/route.py` does that for every route of the page, so none draws its own refusal.

    @router.post("/rename")
    async def rename(visitor: LoggedIn, name: forms.Text = "") -> Response:
        if not name.strip():
            raise forms.Mistake("name", "Give the new name.")
        with forms.field("name"):  # Wrong input in here is that field's.
            await visitor.call("rename sessions", name=name)
        return forms.done(visitor.url("/sessions"), f"It is now “{name}”.")

    {% call(form) forms.form(outcome, "rename", here("/sessions/rename"), class="inline") %}
      {{ forms.input(form, "name", "New name", value=name, required=true) }}
      <button>Rename</button>
    {% endcall %}

`url` and `here` bind the form to the login. A lone button needs only `macros.post`. An error that
is no field's is shown at the top of the page. `page/names.py` has the fields for users and groups.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import fastapi
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.responses import RedirectResponse

from labrack_shared.errors import Conflict, InvalidInput, LabrackError, NotFound, OutsideSession

T = TypeVar("T")
Text = Annotated[str, fastapi.Form()]

FORM_NAME = "form"
"""The hidden field that tells a page's forms apart."""
DRAWN_AT = "drawn_at"
"""The hidden field with the address of a form's page, below the public URL."""
QUOTED = re.compile(r"""(?<!\w)'.*?'(?!\w)|".*?"|“.*?”""")
API_NAME = re.compile(r"`|\b[a-z]+(?:_[a-z]+)+\b|/v1/|\bthe tool again")
WORDS = {
    "missing|string_too_short|too_short": "This is needed.",
    "string_too_long": "Use at most {max_length} characters.",
    "too_long": "Give at most {max_length}.",
    "string_pattern_mismatch": "This holds a character that cannot be used here.",
    "int_.*": "This must be a whole number.",
    "float_.*|finite_number": "This must be a number.",
    "bool_.*": "This must be true or false.",
    "date.*": "This must be a date, such as 2026-03-31 or 2026-03-31 14:00.",
    "greater_than": "This must be more than {gt}.",
    "greater_than_equal": "This must be at least {ge}.",
    "less_than": "This must be less than {lt}.",
    "less_than_equal": "This must be at most {le}.",
    "literal_error|enum": "Choose {expected}.",
    "union_tag_invalid": "Choose one of {expected_tags}.",
    "string_type": "This must be text.",
    "list_type": "This must be a list.",
    "dict_type|model_.*": "This must be `key: value` lines.",
    "extra_forbidden": "There is no such field.",
}
"""By the type of pydantic's error."""


class Mistake(InvalidInput):
    """What is wrong with one field. With `confirm`, the user may insist on that value."""

    def __init__(self, field: str, message: str, *, confirm: str = "") -> None:
        super().__init__(message)
        self.field, self.confirm = field, confirm

    def __str__(self) -> str:
        return self.message


class Outcome(BaseModel):
    """How the last form ended. Every template has one as `outcome`, which is mostly empty."""

    status: int = 200
    said: str = ""
    notes: list[str] = []
    """Warnings that come with a success."""
    refusal: str = ""
    field: str = ""
    confirm: str = ""
    typed: dict[str, list[str]] = {}
    is_marked: bool = False
    """Whether a field has shown the refusal, so that the top of the page need not."""
    address: str = ""
    """Of the page that is being drawn, to which its own forms come back."""

    @classmethod
    def refused(cls, error: LabrackError, typed: Mapping[str, list[str]]) -> "Outcome":
        outcome = cls(status=error.status, refusal=in_words(error), typed=dict(typed))
        if isinstance(error, Mistake):
            outcome.field, outcome.confirm = error.field, error.confirm
        return outcome

    def form(self, name: str) -> "Form":
        return Form(name, self if self.typed.get(FORM_NAME) == [name] else None)


@dataclass(frozen=True)
class Form:
    """One form, as the macros draw it."""

    name: str
    refused: Outcome | None

    def values(self, field: str, default: Sequence[str] = ()) -> Sequence[str]:
        return self.refused.typed.get(field, []) if self.refused else default

    def value(self, field: str, default: str = "") -> str:
        return next(iter(self.values(field, [default])), "")

    def mistake(self, field: str) -> Outcome | None:
        if not self.refused or self.refused.field != field:
            return None
        self.refused.is_marked = True
        return self.refused


class Done(RedirectResponse):
    def __init__(self, url: str, outcome: Outcome) -> None:
        super().__init__(url, 303)
        self.outcome = outcome


def done(url: str, said: str = "", *notes: str) -> Done:
    """Go to that address, which says once what was done, and gives any warnings."""
    return Done(url, Outcome(said=said, notes=list(notes)))


def refused(url: str, error: LabrackError) -> Done:
    """Go to a page that offers another way, which says once why this one failed."""
    return Done(url, Outcome(status=error.status, refusal=error.message))


@contextmanager
def field(name: str) -> Iterator[None]:
    """Blame this field for wrong input that is found in the block."""
    try:
        yield
    except Mistake:
        raise
    except (InvalidInput, NotFound, Conflict, OutsideSession) as error:
        raise Mistake(name, in_words(error)) from error


def validated(model: type[T] | TypeAdapter[T], values: Mapping[str, Any], **fields: str) -> T:
    """What was typed, as a model. `fields` gives the form's name for a key, where they differ."""
    try:
        adapter = model if isinstance(model, TypeAdapter) else TypeAdapter(model)
        return adapter.validate_python(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = next((str(key) for key in problem["loc"] if key in values or key in fields), "")
        raise Mistake(fields.get(key, key), problem_in_words(problem)) from None


def problem_in_words(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors. Without the value, which may be a misplaced secret."""
    if problem["type"] == "value_error":  # One of our own validators wrote it.
        text: str = problem["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{text[:1].upper()}{text[1:]}."
    known = (text for types, text in WORDS.items() if re.fullmatch(types, problem["type"]))
    return next(known, "This cannot be used here.").format_map(problem.get("ctx", {}))


def in_words(error: LabrackError) -> str:
    """An error without the advice that is meant for a model or a program."""
    if isinstance(error, Mistake):
        return error.message
    steps = re.split(r"(?<=[.?]) (?=[A-Z`])", error.next_step)
    return " ".join([error.message, *(s for s in steps if not API_NAME.search(QUOTED.sub("", s)))])
