"""From where a lab file is on the disk, or in a run's folder, back to `/lab/NAME/...`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from labrack_shared.paths import LAB

Roots = Mapping[str, Path]
"""Where lab folders are on the disk, by their names."""


def links_folder(inputs: Path) -> Path:
    """Where a run has its links to lab files: beside the copies of the session's."""
    return inputs.with_name("lab")


def without_links_folder(text: str, folder: Path) -> str:
    """A large folder is linked below a part such as `+1a2b`, which is no lab folder's name."""
    return re.sub(rf"{re.escape(str(folder))}(/\+\w+)?(?=/)", LAB, text)


def lab_path(real: Path, roots: Iterable[tuple[str, Path]]) -> str | None:
    """By the innermost of the named folders that holds it."""
    below = [(real.relative_to(root), name) for name, root in roots if real.is_relative_to(root)]
    inner, name = min(below, key=lambda pair: len(pair[0].parts), default=(None, ""))
    return None if inner is None else "/".join([LAB, name, *inner.parts])


def without_roots(text: str, roots: Roots, keep: Path) -> str:
    """Paths below `keep` stay: labrack's data folder may lie in a lab folder."""
    shown = {str(root): f"{LAB}/{name}" for name, root in roots.items()} | {str(keep): str(keep)}
    any_root = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.%+-])({any_root})(?!\.?[\w-])", lambda found: shown[found[0]], text)
