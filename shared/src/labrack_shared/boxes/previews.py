"""Small copies of figures, for the reply."""

import io
from typing import TYPE_CHECKING, BinaryIO, cast

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 800
MAX_PIXELS = 40_000_000


def preview(file: BinaryIO) -> bytes | None:
    """A PNG made small, or None if the file is no PNG or too large to decode."""
    from PIL import Image, PngImagePlugin

    try:
        # Not Image.open, which would let untrusted code choose among all of Pillow's decoders.
        with PngImagePlugin.PngImageFile(file) as figure:
            if figure.width * figure.height > MAX_PIXELS:
                return None
            small = (_in_8_bits(figure) if figure.mode == "I;16" else figure).convert("RGBA")
    except (OSError, SyntaxError, ValueError):
        return None
    small.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    on_white = Image.new("RGB", small.size, "white")
    on_white.paste(small, mask=small)
    content = io.BytesIO()
    on_white.quantize(dither=Image.Dither.NONE).save(content, "PNG")
    return content.getvalue()


def _in_8_bits(figure: "Image") -> "Image":
    """Pillow would make every level above 255 white, and so most of a micrograph."""
    levels = figure.convert("I")
    brightest = cast(int, levels.getextrema()[1])
    return levels.point(lambda level: level * (255 / max(brightest, 255))).convert("L")
