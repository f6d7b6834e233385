"""Reading the table to draw. Of a wide one, only the columns that the plot may use."""

from typing import Any

import pandas as pd

from labrack_sandbox.plots import heatmap
from labrack_sandbox.plots.columns import PlotTable, holds_text
from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import LimitExceeded
from labrack_shared.tables.engine import Chooser, Engine

MAX_ROWS = 2_000_000


def load_table(request: dict[str, Any], spec: PlotSpec) -> PlotTable:
    engine = Engine(request)
    ((name, source),) = engine.sources.items()
    given = (spec.x, *spec.y, spec.group, spec.label, spec.value)
    wanted = {column.strip().casefold() for column in given if column}

    def named(_database: object, _table: str, names: list[str]) -> list[int] | None:
        # Its columns of text are not drawn, but so many leave too many that are.
        if spec.kind == "heatmap" and not spec.y and len(names) > 2 * heatmap.MAX_SIDE:
            raise heatmap.too_large()
        if _chooses_columns(spec):
            return None
        return [at for at, column in enumerate(names) if column.strip().casefold() in wanted]

    def read(choose: Chooser | None) -> pd.DataFrame:
        return engine.run(lambda db: db.table(name).limit(MAX_ROWS + 1).df(), choose=choose)

    frame = read(named)
    # The first column of text names a heat map's rows, wherever it is.
    lacks_names = spec.kind == "heatmap" and not spec.x and not holds_text(frame.iloc[:, 0])
    if lacks_names and frame.shape[1] < len(source.scan.names):
        frame = read(None)
    if len(frame) > MAX_ROWS:
        raise LimitExceeded(
            f"plot draws at most {MAX_ROWS:,} rows.", "Summarise or sample with table_query first."
        )
    return PlotTable(frame, engine.notes, source.scan.names if source.is_wide else None)


def _chooses_columns(spec: PlotSpec) -> bool:
    if spec.kind == "volcano":
        return not (spec.x and spec.y and spec.label)
    return spec.kind == "heatmap" and not spec.value and len(spec.y) < 2
