"""Bringing what a pipeline published into the session."""

import filecmp
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from labrack_hpc.pipelines.lab_paths import lab_path, without_links_folder
from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.sheets import MAX_CHARACTERS
from labrack_shared import SessionFiles

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".list", ".fofn")
TEXT_SUFFIXES = (*SHEET_SUFFIXES, ".log", ".out", ".err", ".json", ".yml", ".yaml", ".md", ".html")


def publish(launch: Launch, files: SessionFiles, outdir: str) -> Iterator[str]:
    """Move or copy the outputs into `outdir`, and yield their paths there."""
    outputs = list(_find_outputs(launch))
    paths = SessionPaths(launch, outdir, outputs)
    sheets = {  # First, while the files that they name are still in place.
        path: files.save(paths.of_output(path), content)
        for path in outputs
        if (content := paths.rewritten(path))
    }
    names = Counter(path.resolve() for path in outputs)
    for path in outputs:
        if path in sheets:
            yield sheets[path]
        else:
            # Copy a file that the work folder also holds, or the user could alter the cache, and
            # one that another output links to.
            shared = path.resolve() != path or path.stat().st_nlink > 1 or names[path] > 1
            yield (files.copy_in if shared else files.move_in)(path, paths.of_output(path))


def links_to_lab(launch: Launch, outdir: str) -> Iterator[dict[str, str]]:
    """Lab inputs that the pipeline has published as links. They stay where they are."""
    paths = SessionPaths(launch, outdir, [])
    for folder, folders, names in os.walk(launch.outputs, followlinks=True):
        inside = (Path(folder, name) for name in sorted(folders + names))
        found = {path: in_lab for path in inside if (in_lab := paths.in_lab(path))}
        yield from ({"output": paths.of_output(path), "is": found[path]} for path in found)
        below = (Path(folder, name) for name in sorted(folders))
        folders[:] = [path.name for path in below if path not in found and launch.holds(path)]


def _find_outputs(launch: Launch) -> Iterator[Path]:
    for folder, folders, names in os.walk(launch.outputs, followlinks=True):
        # publishDir makes links by default. One that leads out of the run is not the user's.
        folders[:] = sorted(n for n in folders if launch.holds(Path(folder, n)))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (path for path in paths if path.is_file() and launch.holds(path))


class SessionPaths:
    """Where a run's files are in the session. A sheet for a later step must name them so."""

    def __init__(self, launch: Launch, outdir: str, outputs: list[Path]) -> None:
        self._launch, self._outdir = launch, outdir
        run = re.escape(f"{launch.run}/")
        self._private_path = re.compile(  # A cell may hold several.
            rf'(?<="){run}(?P<quoted>(?:(?!{run})[^"\r\n])*)(?=")'
            rf"|{run}(?:(?!{run})[^\s,;\"'])*"
        )
        self._linked = {path.resolve(): path for path in outputs}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in outputs:
            self._by_name[path.name].append(path)

    def of_output(self, path: Path) -> str:
        return posixpath.normpath(Path(self._outdir, path.relative_to(self._launch.outputs)))

    def in_lab(self, path: Path) -> str | None:
        """The lab file that a path of the run's stands for."""
        launch = self._launch
        if not launch.lab_roots:
            return None
        real = Path(os.path.realpath(path))
        for staged in (path, real):
            if staged.parent.is_relative_to(launch.lab_links):
                return unquote(without_links_folder(str(staged), launch.lab_links))
        return None if launch.holds(real) else lab_path(real, launch.lab_roots.items())

    def rewritten(self, file: Path) -> bytes | None:
        """The content with users' paths, if it is a sheet or a list that holds the run's, or a text
        that says where a lab folder is."""
        launch, suffix = self._launch, file.suffix.lower()
        suffixes = TEXT_SUFFIXES if launch.lab_roots else SHEET_SUFFIXES
        if suffix not in suffixes or file.stat().st_size > MAX_CHARACTERS:
            return None

        def replace(match: re.Match[str]) -> str:
            path = self._find(Path(match[0]))
            if path is None:
                return match[0]
            if suffix == ".csv" and re.search('[,"]', path):
                escaped = path.replace('"', '""')
                return escaped if match["quoted"] else f'"{escaped}"'
            return path

        content = file.read_bytes()
        if not any(os.fsencode(at) in content for at in (launch.run, *launch.lab_roots.values())):
            return None
        text = launch.without_lab_roots(os.fsdecode(content))
        if suffix in SHEET_SUFFIXES:
            text = self._private_path.sub(replace, text)
        return os.fsencode(without_links_folder(text, launch.lab_links))

    def _find(self, path: Path) -> str | None:
        """None for a task's file that was not published."""
        if in_lab := self.in_lab(path):
            return in_lab
        if path.is_relative_to(self._launch.outputs):
            return self.of_output(path)
        real = Path(os.path.realpath(path))  # A task's inputs are links.
        if real.is_relative_to(self._launch.inputs):
            return unquote(str(real.relative_to(self._launch.inputs)))
        if real in self._linked:
            return self.of_output(self._linked[real])
        if not (os.path.isfile(real) and self._launch.holds(real)):
            return None
        # Two samples' files may share a name and a size.
        copies = (copy for copy in self._by_name[real.name] if filecmp.cmp(copy, real, False))
        return next(map(self.of_output, copies), None)
