"""Draws a character that a figure's font lacks in an installed font that has it.

matplotlib falls back only along `font.family`, which every style and theme replaces. So this adds
to the fonts that matplotlib has chosen. No font is opened for text that is all ASCII.
"""

from __future__ import annotations

import functools
import logging
from contextlib import suppress
from typing import Any

import matplotlib
from matplotlib import _mathtext, font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

FIRST_CHOICES = ("DejaVu Sans", "STIXGeneral")
"""The rest of matplotlib's own fonts hold TeX's encodings, or a box for every character."""
_font_of: dict[str, str | None] = {}
_fallbacks: list[str] = []
_logged: set[str] = set()


@functools.cache
def use_fallback_fonts() -> None:
    """For all figures that this process draws from now on."""
    _wrap(Text, "get_text", _get_text)
    _wrap(font_manager.FontManager, "_find_fonts_by_props", _find_fonts)
    _wrap(_mathtext.UnicodeFonts, "_get_glyph", _get_math_glyph)
    # Code often names a font that is not installed, such as SimHei, and each label would say so.
    logging.getLogger(font_manager.__name__).addFilter(_is_new)


def _is_new(record: logging.LogRecord) -> bool:
    is_new = record.getMessage() not in _logged
    _logged.add(record.getMessage())
    return is_new


def _wrap(owner: type, name: str, wrapper: Any) -> None:
    """A matplotlib that lacks the method draws as it would without this module."""
    if original := getattr(owner, name, None):

        @functools.wraps(original)
        def method(*arguments: Any, **options: Any) -> Any:
            return wrapper(original, *arguments, **options)

        setattr(owner, name, method)


def _get_text(original: Any, artist: Text) -> Any:
    text = original(artist)
    if isinstance(text, str) and not text.isascii():
        _look_for({each for each in text if not each.isascii() and each not in _font_of})
    return text


def _find_fonts(
    original: Any, manager: Any, prop: Any, fontext: str = "ttf", *more: Any, **options: Any
) -> Any:
    chosen = original(manager, prop, fontext, *more, **options)
    if fontext != "ttf":
        return chosen
    paths = set(map(str, chosen))
    return [*chosen, *(path for path in _fallbacks if path not in paths)]


def _get_math_glyph(
    original: Any, fonts: Any, name: str, kind: str, symbol: str, *more: Any
) -> Any:
    """Text with a formula in it is laid out by other code, which knows only its own fonts."""
    path = _font_of.get(symbol)
    if path and not _is_matplotlibs(path):
        return font_manager.get_font(path), ord(symbol), False
    return original(fonts, name, kind, symbol, *more)


def _look_for(characters: set[str]) -> None:
    for path in _candidates() if characters else ():
        with suppress(OSError, RuntimeError):  # A font may be broken, or gone.
            font = FT2Font(path)
            if found := {each for each in characters if font.get_char_index(ord(each))}:
                _font_of.update(dict.fromkeys(found, path))
                _fallbacks.extend({path}.difference(_fallbacks))
                characters -= found
        if not characters:
            break
    _font_of.update(dict.fromkeys(characters))


def _candidates() -> list[str]:
    """Upright fonts of normal weight first, and those without serifs before the others."""

    def rank(font: Any) -> tuple[object, ...]:
        weight = font_manager.weight_dict.get(font.weight, font.weight)
        plain = font.style != "normal", abs(weight - 400), "Serif" in font.name, "Mono" in font.name
        return not _is_matplotlibs(font.fname), *plain, font.name, font.fname

    fonts = sorted(font_manager.fontManager.ttflist, key=rank)
    usable = (f.fname for f in fonts if f.name in FIRST_CHOICES or not _is_matplotlibs(f.fname))
    return list(dict.fromkeys(usable))


def _is_matplotlibs(path: str) -> bool:
    return path.startswith(matplotlib.get_data_path())
