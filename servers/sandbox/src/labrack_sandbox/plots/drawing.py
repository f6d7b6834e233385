"""Drawing one figure, in a limited process of its own: a table can be of any size."""

import warnings
from typing import Any

from labrack_sandbox.plots.spec import PlotSpec
from labrack_shared import InvalidInput, LabrackError

PREVIEW = "preview.png"
DPI, PREVIEW_DPI = 220, 100


def draw(request: dict[str, Any], spec: dict[str, Any], target: str) -> dict[str, Any]:
    """Write `target` and `PREVIEW` in the current folder, and return what the reply says."""
    import matplotlib

    from labrack_sandbox.plots import charts, heatmap, style, volcano
    from labrack_sandbox.plots.loading import load_table

    style.use_installed_fonts()
    chosen = PlotSpec(**spec)
    table = load_table(request, chosen)
    kinds = {**charts.KINDS, "heatmap": heatmap.heatmap, "volcano": volcano.volcano}
    with matplotlib.rc_context(style.STYLE), warnings.catch_warnings(record=True) as caught:
        axes = style.new_axes()
        try:
            if table.frame.empty:
                raise InvalidInput("The table has no rows.")
            fields = kinds[chosen.kind](axes, table, chosen)
        except LabrackError as error:
            error.details.update({"notes": table.notes} if table.notes else {})
            raise
        style.label_axes(axes, chosen)
        figure = axes.get_figure(root=True)
        assert figure
        figure.savefig(PREVIEW, dpi=PREVIEW_DPI)
        figure.savefig(target, dpi=DPI)
    if any("missing from font" in str(warning.message) for warning in caught):
        table.notes.append(
            "No installed font has some characters of the labels. An SVG keeps them."
        )
    return {**fields, "notes": table.notes}
