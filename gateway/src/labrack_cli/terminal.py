"""How the commands show tables, and trouble with a file on this machine."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from labrack_shared.errors import InvalidInput

AsJson = Annotated[bool, Parameter(name="--json")]
PIPE_WIDTH = 10_000


def print_table(rows: Iterable[Sequence[object]], *headings: str) -> None:
    """Without headings, the first column stands out instead."""
    columns = [Column(h, overflow="fold") for h in headings] or [Column(style="bold", no_wrap=True)]
    table = Table(*columns, box=None, show_header=bool(headings), pad_edge=False)
    for row in rows:
        # An upstream's words are text: neither rich's markup nor a terminal's escapes.
        table.add_row(*(Text(str(cell).replace("\x1b", "")) for cell in row))
    # In a pipe no row is folded, so that an id stays in one piece.
    Console(width=None if sys.stdout.isatty() else PIPE_WIDTH).print(table)


@contextmanager
def local_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.", "Check that path.") from None
