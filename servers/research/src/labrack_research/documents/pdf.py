"""The text of a PDF's pages."""

import logging
from typing import Any, BinaryIO

from labrack_shared import InvalidInput

# A quarter of the font's size. Typeset papers embed fonts without a space, and pypdf's guess of
# its width then runs the words of tight lines together.
SPACE_WIDTH = 250
WORD_GAP = SPACE_WIDTH / 2


def page_texts(file: BinaryIO, name: str) -> tuple[list[str], list[str]]:
    """Each page's text, and warnings about the pages that gave none."""
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages = _pages(file, name)
    texts, damaged = [], []
    for number, page in enumerate(pages, 1):
        try:
            texts.append(_text_of(page))
        except MemoryError:
            raise
        except Exception:  # noqa: BLE001 - pypdf raises whatever a damaged page leads it into
            texts.append("")
            damaged.append(number)
    blank = [n for n, text in enumerate(texts, 1) if not text.strip() and n not in damaged]
    if len(damaged) == len(pages):
        raise _broken(name)
    if len(blank) + len(damaged) == len(pages):
        raise InvalidInput(
            f"{name} has no text, so it is probably scanned.",
            "Run OCR on it, for example with ocrmypdf, and upload the result.",
            details={"reason": "scanned"},
        )
    kinds = (("have no text and may be scanned", blank), ("are damaged", damaged))
    return texts, [f"Pages that {what}: {_listed(found)}." for what, found in kinds if found]


def _text_of(page: Any) -> str:
    """Typesetters also separate words by spacing all letters and kerning the others back together.

    pypdf sees only the kerning, so the spacing is moved there.
    """
    from pypdf.generic import ByteStringObject, FloatObject

    fonts = _entry(_entry(page, "/Resources"), "/Font")
    spacing, size, one_byte = 0.0, 1.0, False

    def respace(operator: bytes, operands: list[Any], *_: object) -> None:
        nonlocal spacing, size, one_byte
        if operator == b"Tc":
            spacing = float(operands[0])
        elif operator == b"Tf":
            one_byte = _entry(fonts, operands[0]).get("/Subtype") in ("/Type1", "/TrueType")
            size = float(operands[1]) or 1.0
        elif operator == b"TJ" and one_byte and (gap := 1000 * spacing / size) > WORD_GAP:
            if not any(isinstance(part, int | float) and part > gap / 2 for part in operands[0]):
                return  # Nothing is kerned back: a heading in spaced letters.
            parts: list[Any] = []
            for part in operands[0]:
                if isinstance(part, bytes):
                    for code in part:
                        parts += [ByteStringObject([code]), FloatObject(-gap)]
                elif parts and isinstance(part, int | float):
                    parts[-1] = FloatObject(parts[-1] + part)
                else:
                    parts.append(part)
            operands[0][:] = parts

    return str(page.extract_text(space_width=SPACE_WIDTH, visitor_operand_before=respace))


def _pages(file: BinaryIO, name: str) -> list[Any]:
    import pypdf

    try:
        reader = pypdf.PdfReader(file)
        # Publishers' PDFs that only forbid editing open with an empty password.
        if not reader.is_encrypted or reader.decrypt(""):
            return list(reader.pages)
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001 - as above
        raise _broken(name) from None
    raise InvalidInput(
        f"{name} is encrypted with a password.",
        "Save a copy without the password.",
        details={"reason": "encrypted"},
    )


def _entry(dictionary: Any, key: str) -> Any:
    entry = dictionary.get(key)
    return entry.get_object() if entry else {}


def _broken(name: str) -> InvalidInput:
    return InvalidInput(
        f"{name} is broken, or not a PDF.",
        "Check that it opens, and upload it again.",
        details={"reason": "broken"},
    )


def _listed(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 20} more" if len(numbers) > 20 else ""
    return ", ".join(map(str, numbers[:20])) + more
