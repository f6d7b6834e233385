"""Bringing what a pipeline published into the session."""

import os
import posixpath
import re
from collections import defaultdict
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
    for path in outputs:
        target = paths.of_output(path)
        if content := paths.rewritten_sheet(path):
            yield files.save(target, content)
        else:
            # Copy a file that the work folder also holds, or the user could alter the cache.
            shared = path.resolve() != path or path.stat().st_nlink > 1
            yield (files.copy_in if shared else files.move_in)(path, target)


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
        self._private_path = re.compile(
            rf'(?<="){re.escape(str(launch.run))}/(?P<quoted>[^"\r\n]*)(?=")'
            rf"|{re.escape(str(launch.run))}/[^\s,;\"']*"
        )
        self._linked = {path.resolve(): path for path in outputs}
        self._by_name: dict[str, list[tuple[Path, int]]] = defaultdict(list)
        for path in outputs:
            self._by_name[path.name].append((path, path.stat().st_size))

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
        size = real.stat().st_size if os.path.isfile(real) else None
        copies = [copy for copy, its_size in self._by_name[real.name] if its_size == size]
        return self.of_output(copies[0]) if len(copies) == 1 else None
