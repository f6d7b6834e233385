"""The default stack: what `make up` and the images give every sandbox."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from labrack_shared.boxes.backends import backend_for
from labrack_shared.boxes.backends.contract import SYSTEM_PATH
from labrack_shared.settings import Settings

LIBRARIES = {
    **{name: name for name in ("numpy", "pandas", "scipy", "matplotlib", "seaborn", "statsmodels")},
    "scikit-learn": "sklearn",
    "biopython": "Bio",
    "python-docx": "docx",
    **{name: name for name in ("pydeseq2", "rdkit", "pysam", "gemmi", "pyarrow", "openpyxl")},
}
"""Each with the name that imports it."""
UNNAMED_LIBRARIES = ("cloudpickle", "ipython", "pillow", "resvg-py", "tqdm", "xlrd")
"""They serve cells and other libraries, so no description names them."""
PROGRAMS = {"mafft": "--version", "FastTree": "-help", "samtools": "--version"}
"""Each with the option that prints its version."""


def libraries_sentence(settings: Settings) -> str:
    """For a tool's description, which is written before any box has run."""
    known = backend_for(settings.sandbox).runs_host_programs and settings.sandbox.python is None
    return _sentence([name for name, module in LIBRARIES.items() if known and find_spec(module)])


def programs_sentence(settings: Settings) -> str:
    known = backend_for(settings.sandbox).runs_host_programs
    return _sentence([name for name in PROGRAMS if known and has_program(name)])


def has_program(name: str) -> bool:
    """A box sees no program of the home folder or conda environment that started labrack."""
    return bool(shutil.which(name, path=f"{Path(sys.executable).parent}:{SYSTEM_PATH}"))


def _sentence(names: list[str]) -> str:
    return f"Has {', '.join(names)}; see package_list." if names else "See package_list."
