"""Users' bytes as text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TextIO, cast

from labrack_shared.errors import InvalidInput

# What editors, Excel and instruments save.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
SAMPLE_BYTES = 200_000
PLAIN_ASCII = re.compile(rb"(?!%PDF-)[\t\n\r -~]*")


def encoding_of(sample: bytes) -> str | None:
    """The codec for a file that starts so, or None if it is not text."""
    import chardet

    # The indent keeps chardet from taking a column named BMI or MZ for an image's or a program's
    # signature. ASCII counts as UTF-8, where a later byte of another encoding is an error.
    indented = b"  " + sample if sample[:2].isalnum() else sample
    found = chardet.detect(indented, max_bytes=len(indented) + 1, include_encodings=ENCODINGS)
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]


def decode_text(content: bytes, declared: str | None = None) -> str | None:
    """Bytes in the charset that their sender declared, else as a file's. None if not text."""
    with suppress(LookupError, UnicodeError):
        # Latin-1 decodes any bytes, and servers declare it for images too.
        if declared and "\0" not in (text := content.decode(declared, "surrogatepass")):
            return re.sub("[\ud800-\udfff]", "\ufffd", text.removeprefix("\ufeff"))
    encoding = encoding_of(content)
    return content.decode(encoding, "replace") if encoding else None


def unzipped(file: BinaryIO) -> BinaryIO:
    """A seekable file's content, whether or not it is gzipped."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_gzip else file


def _encoding_of_file(content: BinaryIO) -> str | None:
    sample = content.read(SAMPLE_BYTES)
    if len(sample) < SAMPLE_BYTES and PLAIN_ASCII.fullmatch(sample):
        return "utf-8"  # Detecting it would take longer than all the rest of a small read.
    # To the end of a line, since half a character would pass for another encoding.
    return encoding_of(sample + content.readline(1000))


@contextmanager
def read_text(
    file: BinaryIO, name: str, newline: str | None = None, encoding: str | None = None
) -> Iterator[TextIO]:
    """A seekable file as text, gzipped or not. Bytes that do not decode are an error."""
    try:
        content = unzipped(file)
        encoding = encoding or _encoding_of_file(content)
        if encoding is None:
            raise InvalidInput(f"{name} is not a text file.", "Check that it is the right file.")
        content.seek(0)
        with io.TextIOWrapper(content, encoding, newline=newline) as text:
            yield text
    except UnicodeError:
        problem = f"{name} holds bytes that are not {encoding} text."
        raise InvalidInput(problem, "Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput(f"{name} is a damaged gzip file.", "Upload it again.") from None
