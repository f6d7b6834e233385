"""Values as a notebook shows them: as text, or as an image that is saved under `figures/`."""

from __future__ import annotations

import array
import binascii
import importlib
import io
import itertools
import json
import math
import os
import re
import sys
from contextlib import suppress
from typing import Any

FIGURES = f"{os.environ['SESSION_OUTPUT_DIR']}/figures"
IMAGE_FORMS = {"image/png": "png", "image/jpeg": "jpeg", "image/svg+xml": "svg"}
TEXT_FORMS = {
    "text/markdown": "markdown",
    "text/html": "html",
    "text/latex": "latex",
    "application/json": "json",
}
BARE_REPR = re.compile(r"<[\w.]+ (?:object|at 0x\w+|object at 0x\w+)>")
SVG_SIDE = 1200
SVG_FONT = "DejaVu Sans"


def describe(value: object) -> str:
    """Libraries are looked for, never imported."""
    if _is(value, "matplotlib.figure", "Figure"):
        importlib.import_module("labrack_figures").save(value)
        return repr(value)
    if _is(value, "pandas", "DataFrame"):
        short = {"max_rows": 20, "min_rows": 10, "max_cols": 20, "max_colwidth": 60}
        return str(value.to_string(show_dimensions=True, **short))  # type: ignore[attr-defined]
    if _is(value, "numpy", "number"):
        return str(value)
    text = repr(value)
    try:
        forms = _forms_of(value, {**IMAGE_FORMS, **(TEXT_FORMS if BARE_REPR.match(text) else {})})
        return _show(forms, text)
    except Exception as error:  # noqa: BLE001 - the code itself has succeeded
        print(f"It could not be drawn: {type(error).__name__}: {error}", file=sys.stderr)
        return text


def display(*values: Any, raw: bool = False, display_id: object = None, **_: object) -> object:
    """Takes the place of IPython's too, whose other options are about a browser's page."""
    for value in values:
        print(_show(value, value.get("text/plain", "")) if raw else describe(value))
    return importlib.import_module("IPython.display").DisplayHandle() if display_id else None


def claim_figure() -> str:
    """The path of a new, empty PNG file. Another team's interpreter may want the same number."""
    with suppress(FileExistsError):
        os.mkdir(FIGURES)
    names = (f"{FIGURES}/figure-{number}" for number in itertools.count(1))
    while True:
        name = next(names)
        if not any(os.path.lexists(f"{name}.{kind}") for kind in IMAGE_FORMS.values()):
            with suppress(FileExistsError), open(f"{name}.png", "x"):
                return f"{name}.png"


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _forms_of(value: Any, wanted: dict[str, str]) -> dict[str, Any]:
    """The first of the wanted forms that the value has, by Jupyter's names for the methods."""

    def call(form: str, **options: object) -> Any:
        # On the class, since some objects make up any attribute that is asked for.
        if not hasattr(type(value), method := f"_repr_{form}_"):
            return None
        result = getattr(value, method)(**options)
        return result[0] if isinstance(result, tuple) else result

    value = _drawn(value)
    bundle = call("mimebundle", include=None, exclude=None) or {}
    for media_type, form in wanted.items():
        if content := bundle.get(media_type) or call(form):
            return {media_type: content}
    return {}


def _drawn(value: Any) -> Any:
    """RDKit gives its objects a PNG form only under Jupyter, and Pillow none to measured values."""
    if _is(value, "rdkit.Chem.rdchem", "Mol"):
        return importlib.import_module("rdkit.Chem.Draw").MolToImage(value, size=(450, 300))
    if _is(value, "rdkit.Chem.rdChemReactions", "ChemicalReaction"):
        return importlib.import_module("rdkit.Chem.Draw").ReactionToImage(value)
    if _is(value, "PIL.Image", "Image") and value.mode.startswith(("I", "F")):
        measured = value.convert("F")
        levels = array.array("f", measured.tobytes() if value.mode == "F" else b"")
        if not math.isfinite(sum(levels)):  # As in a ratio image. Pillow's extrema would be too.
            low = min(filter(math.isfinite, levels), default=0)
            high = max(filter(math.isfinite, levels), default=0)
        else:
            low, high = measured.getextrema()
        scale = 255 / ((high - low) or 1)
        return measured.point(lambda level: level * scale - low * scale).convert("L")
    return value


def _show(forms: dict[str, Any], text: str) -> str:
    for media_type, kind in IMAGE_FORMS.items():
        if content := forms.get(media_type):
            _save(content, kind)
            return text
    content = next(filter(None, map(forms.get, TEXT_FORMS)), text)
    return content if isinstance(content, str) else json.dumps(content, default=str)


def _save(content: str | bytes, kind: str) -> None:
    """With a PNG copy, as replies show only those: the server parses no other format of code's."""
    if isinstance(content, str):
        content = content.encode() if kind == "svg" else binascii.a2b_base64(content)
    png = claim_figure()
    try:
        with open(png.removesuffix("png") + kind, "wb") as file:
            file.write(content)
        if kind == "jpeg":
            image = importlib.import_module("PIL.Image").open(io.BytesIO(content))
            image.convert("RGB").save(png)
        elif kind == "svg":
            with open(png, "wb") as file:
                file.write(_rasterise(content))
    except BaseException:
        os.unlink(png)
        raise


def _rasterise(svg: bytes) -> bytes:
    # resvg leaves out text whose font is missing, and its defaults are the fonts of Windows.
    families = ("font", "serif", "sans_serif", "monospace", "cursive", "fantasy")
    fonts = {f"{family}_family": SVG_FONT for family in families}
    resvg = importlib.import_module("resvg_py")
    size = {"width": SVG_SIDE, "height": SVG_SIDE, "dpi": 96}
    return bytes(resvg.svg_to_bytes(svg.decode(errors="replace"), **size, **fonts))
