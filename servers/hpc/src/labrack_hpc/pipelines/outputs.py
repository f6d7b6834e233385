"""Bringing what a pipeline published into the session."""

import filecmp
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.sheets import MAX_CHARACTERS
from labrack_shared import SessionFiles

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".list", ".fofn")


def publish(launch: Launch, files: SessionFiles, outdir: str) -> Iterator[str]:
    """Move or copy the outputs into `outdir`, and yield their paths there."""
    outputs = list(_find_outputs(launch))
    paths = SessionPaths(launch, outdir, outputs)
    sheets = {  # First, while the files that they name are still in place.
        path: files.save(paths.of_output(path), content)
        for path in outputs
        if (content := paths.rewritten_sheet(path))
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

    def rewritten_sheet(self, sheet: Path) -> bytes | None:
        """The content with the session's paths, if it is a sheet or a list that holds the run's."""
        suffix = sheet.suffix.lower()
        if suffix not in SHEET_SUFFIXES or sheet.stat().st_size > MAX_CHARACTERS:
            return None

        def replace(match: re.Match[str]) -> str:
            path = self._find(Path(match[0]))
            if path is None:
                return match[0]
            if suffix == ".csv" and re.search('[,"]', path):
                escaped = path.replace('"', '""')
                return escaped if match["quoted"] else f'"{escaped}"'
            return path

        content = sheet.read_bytes()
        if os.fsencode(self._launch.run) not in content:
            return None
        return os.fsencode(self._private_path.sub(replace, os.fsdecode(content)))

    def _find(self, path: Path) -> str | None:
        """None for a task's file that was not published."""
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
