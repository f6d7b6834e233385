"""The sandbox's matplotlib backend: to show a figure is to save it in the session."""

from __future__ import annotations

import functools
import importlib
import os
import warnings
import weakref
from contextlib import ExitStack
from typing import Any

from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

SESSION = os.environ["SESSION_OUTPUT_DIR"]
DPI = 150
BLANK = (
    "The saved figure is blank. plt.show() and the end of a call close every figure: "
    "save it before that, or keep it in a variable and use figure.savefig()."
)
ORIGINAL_SAVEFIG = Figure.savefig
SAVED: weakref.WeakSet[Figure] = weakref.WeakSet()


class SavingFigureManager(FigureManagerBase):
    def show(self) -> None:
        save(self.canvas.figure)


class FigureCanvas(FigureCanvasAgg):
    manager_class = SavingFigureManager


def import_hook(figure: Figure) -> None:
    """matplotlibrc names this, so that this module is loaded after `matplotlib.use("Agg")` too."""


def is_blank(figure: Figure) -> bool:
    return len(figure.get_children()) == 1  # Its background.


@functools.wraps(Figure.savefig)
def savefig(figure: Figure, fname: Any, **options: Any) -> None:
    """A figure that the code has saved as a PNG is in the reply already, and is not saved again."""
    if is_blank(figure):
        warnings.warn(BLANK, stacklevel=2)
    ORIGINAL_SAVEFIG(figure, fname, **options)
    if isinstance(fname, (str, os.PathLike)):
        path = os.path.abspath(fname)
        if path.startswith(f"{SESSION}/") and path.lower().endswith(".png"):
            SAVED.add(figure)
            figure.stale = False


Figure.savefig = savefig  # type: ignore[method-assign, assignment]
importlib.import_module("labrack_fonts").use_fallback_fonts()


def save(figure: Figure) -> None:
    if figure in SAVED and not figure.stale:
        return
    path = importlib.import_module("labrack_display").claim_figure()
    try:
        figure.savefig(path, dpi=DPI, bbox_inches="tight")
    except BaseException:
        os.unlink(path)
        raise


def show(*_: object, **__: object) -> None:
    """Save and close every open figure, also those after one that cannot be drawn."""
    with ExitStack() as stack:
        stack.callback(Gcf.destroy_all)  # Callbacks run in reverse order.
        for window in sorted(Gcf.get_all_fig_managers(), key=lambda window: -int(window.num)):
            if not is_blank(window.canvas.figure):
                stack.callback(save, window.canvas.figure)
