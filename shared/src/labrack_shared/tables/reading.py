"""The server's side of reading tables: it hands the files to a worker."""

import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from labrack_shared.tables.engine import export
from labrack_shared.tables.source import TableSelection
from labrack_shared.worker import Worker

if TYPE_CHECKING:
    import pandas

    from labrack_shared.files import SessionFiles
    from labrack_shared.settings import Tables


def read_table(
    files: "SessionFiles",
    path: str,
    *,
    sheet: str | None = None,
    block: int | None = None,
    header_row: int | None = None,
    decimal: Literal[".", ","] | None = None,
    limits: "Tables | None" = None,
    cancelled: threading.Event | None = None,
) -> "pandas.DataFrame":
    """A session's table. Show the user `attrs["notes"]`: what was skipped, assumed or left as text.

    Pass `settings.tables` as `limits`.
    """
    import duckdb

    # Workers import this package, and would start slower with the settings' libraries.
    from labrack_shared.settings import Tables

    tables = {"t": TableSelection(path, sheet, block, header_row, decimal)}
    limits, target = limits or Tables(), "table.parquet"
    with files.pinned(path) as pinned, duckdb.connect() as database:
        folder = Path(tempfile.mkdtemp(dir=pinned.parent))
        notes = run_on_tables(
            f"Reading {path}", export, files, tables, folder, limits, cancelled, target=target
        )
        frame = database.read_parquet(str(folder / target)).df()
    # Whole numbers with gaps arrive as masked integers, which numpy and matplotlib mishandle.
    frame = frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "Int64"], "float64"))
    frame.attrs["notes"] = notes
    return frame


def run_on_tables(
    activity: str,
    function: Callable[..., object],
    files: "SessionFiles",
    tables: Mapping[str, TableSelection],
    folder: Path,
    limits: "Tables",
    cancelled: threading.Event | None,
    **arguments: Any,
) -> Any:
    """Run `function(request, **arguments)` in a worker, in an empty folder of the session's state.

    The function passes the request to `Engine`. `activity` starts the message of a failure.
    """
    sources = {}
    for number, (name, selection) in enumerate(tables.items()):
        pinned = files.pin(selection.path, folder / f"source{number}")
        sources[name] = [pinned.name, asdict(selection)]
    request = {"sources": sources, "limits": limits.model_dump(mode="json")}
    with Worker(folder, limits.seconds, limits.memory, cancelled) as worker:
        return worker.run(activity, function, request=request, **arguments)
