"""Compiling a layer's Python files, which a box cannot do: `python bytecode.py CACHE FOLDER`.

Each content is compiled once for the whole lab. Compiling runs none of it.
"""

import hashlib
import os
import py_compile
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path


def compile_folder(cache: Path, root: Path) -> None:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in ("tests", "__pycache__")]
        for source in (Path(folder, name) for name in names if name.endswith(".py")):
            target = Path(cache_from_source(str(source)))
            if not (source.is_symlink() or target.parent.is_symlink() or os.path.lexists(target)):
                with suppress(py_compile.PyCompileError, OSError):
                    compiled = _compiled(cache, source)
                    target.parent.mkdir(exist_ok=True)
                    target.hardlink_to(compiled)


def _compiled(cache: Path, source: Path) -> Path:
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    if not (compiled := cache / digest[:2] / digest).exists():
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(
            str(source), str(compiled), source.name, doraise=True, invalidation_mode=unchecked
        )
    return compiled


if __name__ == "__main__":
    compile_folder(Path(sys.argv[1]), Path(sys.argv[2]))
