"""Small copies of figures, for the reply."""

import io
from typing import BinaryIO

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
            small = figure.convert("RGBA")
    except (OSError, SyntaxError, ValueError):
        return None
    small.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    on_white = Image.new("RGB", small.size, "white")
    on_white.paste(small, mask=small)
    content = io.BytesIO()
    on_white.quantize(dither=Image.Dither.NONE).save(content, "PNG")
    return content.getvalue()
