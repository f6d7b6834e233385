"""The plan of a replay: which steps of one language run, and what happens to the files between.

The notebook and the R script follow it with `shipped/labrack_replay.py` and its twin in R.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from labrack_shared.formatting import first_few
from labrack_shared.history.export.code_folders import (
    DEFINES_FUNCTION,
    MAKES_FOLDER,
    MAY_MAKE_FOLDER,
    folders_above,
    folders_named,
)
from labrack_shared.history.export.contents import REPLAY_DATA, WITHHELD, Contents
from labrack_shared.history.export.markdown import span
from labrack_shared.paths import LAB, SANDBOX_MOUNT, in_lab, is_outside
from labrack_shared.workspace.steps import Code, FileState, Step
from labrack_shared.workspace.tool_calls import CREDENTIALS
from labrack_shared.workspace.workspaces import results_name

# The sandbox saves these for `plt.show()` and `display()`, where a notebook shows them instead.
SHOWN_FIGURE = re.compile(r"figures/figure-\d+\.(?:png|jpeg|svg)")
# Where a path can start in a text: alone, in a command or a query, after `-o`, or in a file's URL.
PATH_START = r"""(?:(?<![^\s"'`=:,;<>|&(\[@])|(?<=(?<!\S)-\w)|(?<=file://)|(?<=:///))"""
PATH_END = r"""(?![^/\s"'`:,;|&)\]])"""
MOUNTED_PATH = f"{PATH_START}{SANDBOX_MOUNT}{PATH_END}"
"""What a replay replaces with its own folder, in each string of the code. R reads it too."""
LAB_PATH = f"{PATH_START}{LAB}{PATH_END}"
"""What it replaces with the environment variable `LAB_DIR`, if that is set."""
ONLY_FILES = "Later steps get copies of the files that it wrote, but not its variables."
IMPORTS_LABRACK = re.compile(r"(?m)(?:^|;)[ \t]*(?:from|import|import [\w., ]+,) *labrack\b")
CALLS_TOOLS = re.compile(r"\btools[.\[$]|\(tools\)")

Change = list[Any]
"""The name of a change to the replay's folder, a path, and what else that change needs."""


@dataclass
class PlannedStep:
    step: Step
    source: str
    runs: bool = True
    notes: list[str] = field(default_factory=list)
    """Sentences for the reader, in Markdown."""


class Plan:
    def __init__(self, contents: Contents, language: str) -> None:
        self.steps: list[PlannedStep] = []
        self.versions: dict[str, str | None] = {}
        self._contents, self._language = contents, language
        self._folder = ReplayFolder(contents)
        self._data: dict[int, dict[str, Any]] = {}
        self._interpreter: str | None = None
        self._made_by_code: dict[str | None, list[Step]] = defaultdict(list)
        for step in contents.own_steps:
            self._made_by_code[step.called_by].append(step)
        code = [(s, s.code) for s in contents.own_steps if s.code and s.code.language == language]
        planned = self._choose(code)
        running = {key for key, each in planned.items() if each.runs}
        for step in contents.own_steps:
            if step.code and step.id in running:
                self._add(planned[step.id], step.code)
            elif step.called_by not in running:
                self._folder.changed_by_others(step)

    @property
    def lab_note(self) -> str:
        """A paragraph for the top of the notebook or the script, if its steps need lab folders."""
        paths = (file[0] for step in self._data.values() for file in step["lab"])
        if not (names := sorted({path.split("/")[2] for path in paths})):
            return ""
        return (
            f"\n\nThe steps read files in {', '.join(span(f'{LAB}/{name}') for name in names)}, "
            f"which the export does not hold.\nIf they are elsewhere here, set the environment "
            f"variable `LAB_DIR` to a folder that stands for `{LAB}`."
        )

    def as_json(self) -> dict[str, Any]:
        after = [["remove", path] for path in self._folder.placeholders]
        return {
            "ignored": CREDENTIALS.pattern,
            "mount": SANDBOX_MOUNT,
            "mounted_path": MOUNTED_PATH,
            "lab_path": LAB_PATH,
            "programs": list(self.versions),
            "steps": self._data,
            "after": after,
        }

    def _choose(self, steps: list[tuple[Step, Code]]) -> dict[str, PlannedStep]:
        recordings = self._contents.recordings
        recorded = {code.interpreter for step, code in steps if step.id in recordings}
        with_tools: set[str] = set()
        for step, code in steps:
            source = step.arguments.get("code", "")
            if self._language == "r" or IMPORTS_LABRACK.search(source):
                with_tools.add(code.interpreter)
            calls = recordings.get(step.id, [])
            made = {each.tool for each in self._made_by_code[step.id]}
            has_gap = made - {call.tool for call in calls} or not all(c.is_whole for c in calls)
            # A session from before calls were recorded has only its code to tell by.
            may_call = code.interpreter in with_tools and code.interpreter not in recorded
            why = None
            if code.interrupted:
                why = f"This code is not run, since it was stopped: {span(step.error or '')}"
            elif results_name(step.session_id) == self._contents.owner.session_id:
                why = f"This code is not run, since it ran in a shared session. {ONLY_FILES}"
            elif step.id in self._contents.withheld:
                why = f"This code is not run, since its tool calls are left out: {WITHHELD}. "
                why += ONLY_FILES
            elif has_gap or (may_call and CALLS_TOOLS.search(source)):
                why = "This code is not run, since the replies to its tool calls were not recorded."
                why += f" {ONLY_FILES}"
            elif any(c.reading and c.reading not in self._contents.tables for c in calls):
                why = "This code is not run, since the export lacks a table that it read. "
                why += ONLY_FILES
                if any(in_lab(file.path) for file in step.inputs):
                    why += " An export has no copy of what `read_table` read in a lab folder."
            self.steps.append(PlannedStep(step, source, not why, [why] if why else []))
            self.versions |= step.programs
        return {each.step.id: each for each in self.steps}

    def _add(self, planned: PlannedStep, code: Code) -> None:
        step, folder = planned.step, self._folder
        calls = self._steps_of_each_call(step)
        handed = {(f.path, f.content) for made in calls for each in made for f in each.outputs}
        folder.expect_outputs(step, planned.source)
        inputs = (file for file in step.inputs if not is_outside(file.path))
        before = folder.prepare(
            [file for file in inputs if (file.path, file.content) not in handed]
        )
        lab = [[file.path, file.size, file.sha256] for file in step.inputs if in_lab(file.path)]
        own = {file.path: file.sha256 for file in step.outputs}
        during = [folder.changed_by_call(made, own) for made in calls]
        shown = self._language == "python" and SHOWN_FIGURE
        figures = {file.path for file in step.outputs if shown and shown.fullmatch(file.path)}
        names_mount = bool(re.search(MOUNTED_PATH, planned.source))
        self._data[step.number] = {
            "interpreter": code.interpreter,
            "failed": bool(step.error),
            "names_mount": names_mount,
            "names_lab": bool(re.search(LAB_PATH, planned.source)),
            "lab": lab,
            "before": before,
            "recording": recording_name(step) if calls else None,
            "calls": during,
            "results": folder.changed_by_code(step, figures),
        }
        is_another = code.interpreter != (self._interpreter or code.interpreter)
        self._interpreter = code.interpreter
        recorded = self._contents.recordings.get(step.id, [])
        tables = [self._contents.tables[call.reading] for call in recorded if call.reading]
        others = [call for call in recorded if not call.reading]
        installs = any(call.tool == "package_install" for call in recorded)
        notes = {
            "It ran in another interpreter than the last, with its own variables.": is_another,
            f"`{SANDBOX_MOUNT}` in its strings means the replay's folder.": names_mount,
            f"It needs {first_few([str(file[0]) for file in lab], 3, span)}.": lab,
            f"Its tool calls are answered from `{recording_name(step)}`.": others,
            "It installed packages, which the replay does not: install them first.": installs,
            f"`read_table` gives it the copies in `{REPLAY_DATA}/tables/`.": tables,
            "**labrack may have read a table otherwise when this code ran.**": not all(
                table.is_same for table in tables
            ),
            "It may have read more files than were recorded.": not code.complete,
            f"It failed in the session too: {span(step.error or '')}": step.error,
        }
        planned.notes += [note for note, applies in notes.items() if applies]
        changes = (change for changes in (before, *during) for change in changes)
        if missing := [change[1] for change in changes if change[0] == "missing"]:
            planned.notes.append(
                f"**Missing:** the export lacks its {first_few(missing, 1, span)}."
            )

    def _steps_of_each_call(self, step: Step) -> list[list[Step]]:
        """A tool's step belongs to the nearest call of that tool: two hosts' clocks may differ."""
        calls = self._contents.recordings.get(step.id, [])
        places: dict[str | None, list[int]] = defaultdict(list)
        for place, call in enumerate(calls):
            places[call.tool].append(place)
        found: list[list[Step]] = [[] for _ in calls]
        for made in self._made_by_code[step.id]:
            same, time = places[made.tool], made.started
            later = bisect_right(same, time, key=lambda place: calls[place].started)
            near = same[max(later - 1, 0) : later + 1]
            distances = {p: max(calls[p].started - time, time - calls[p].ended) for p in near}
            found[min(distances, key=distances.__getitem__)].append(made)
        return found


class ReplayFolder:
    """Follows what the replay's folder holds, to keep it as the session's was at each step."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._held: dict[str, str | None] = {}
        """Each file's content, or None for a placeholder."""
        self._folders: set[str] = set()
        self._also_by_calls: set[str] = set()
        written = (file.path for step in contents.own_steps for file in step.written)
        self._ever_used = {folder for path in written for folder in folders_above(path)}
        self._others_make_folders = False
        self._functions_make_folders = False
        # What other steps have done since the last one that runs.
        self._to_remove: dict[str, None] = {}
        self._to_make: set[str] = set()
        self._to_write: dict[str, FileState] = {}

    @property
    def placeholders(self) -> list[str]:
        return [path for path, content in self._held.items() if content is None]

    def changed_by_others(self, step: Step) -> None:
        for path in step.deleted:
            self._forget(path)
            self._to_remove[path] = None
        for file in step.outputs:
            self._write_later(file)
        source = step.arguments.get("code", "") if step.code else ""
        if MAKES_FOLDER.search(source):
            self._others_make_folders = True
            if not step.error:  # Or it may not have come as far as making them.
                self._make_later(self._ever_used.intersection(folders_named(source)))

    def expect_outputs(self, step: Step, source: str) -> None:
        """Where a step makes no folder itself, those of its outputs were there before it."""
        may_make = bool(MAY_MAKE_FOLDER.search(source))
        if self._others_make_folders and not (may_make or self._functions_make_folders):
            self._make_later({each for file in step.written for each in folders_above(file.path)})
        self._functions_make_folders |= may_make and bool(DEFINES_FUNCTION.search(source))

    def prepare(self, inputs: list[FileState]) -> list[Change]:
        """The changes that bring the folder up to date, with each input as it was first read."""
        needed = {file.path: file for file in reversed(inputs)}
        changes: list[Change] = [["remove", path] for path in self._to_remove]
        changes += [["folder", path] for path in sorted(self._to_make)]
        for path, file in (self._to_write | needed).items():
            if self._held.get(path) == file.content:
                continue
            self._note_folders(path)
            self._held[path] = file.content
            if copy := self._contents.copy_of(file):
                changes.append(["copy", path, copy.name])
            elif path in needed:
                changes.append(["missing", path, file.sha256])
            else:
                changes.append(["placeholder", path, file.size])
                self._held[path] = None
        self._to_remove, self._to_make, self._to_write = {}, set(), {}
        return changes

    def changed_by_call(self, steps: list[Step], own: dict[str, str | None]) -> list[Change]:
        """`own` has the calling code's results, which are checked before a call replaces them."""
        written = [file for step in steps for file in step.outputs]
        paths = {file.path for file in written} | {path for step in steps for path in step.deleted}
        folders = tuple(f"{path}/" for step in steps for path in step.deleted)
        paths.update(path for path in (own if folders else ()) if path.startswith(folders))
        shared = sorted(paths & own.keys())
        self._also_by_calls.update(shared)
        for step in steps:
            self.changed_by_others(step)
        for file in written:
            self._held.pop(file.path, None)  # The running code may have changed it.
        return [*(["check", path, own[path]] for path in shared), *self.prepare(written)]

    def changed_by_code(self, step: Step, not_written: set[str]) -> dict[str, str | None]:
        """The hash that each file should have afterwards, or None if there is none to compare."""
        results: dict[str, str | None] = dict.fromkeys(step.deleted)
        for path in step.deleted:
            self._forget(path)
        for file in step.outputs:
            if file.path in not_written:
                self._write_later(file)
            else:
                self._note_folders(file.path)
                self._held[file.path], results[file.path] = file.content, file.sha256
        while self._also_by_calls:
            self._held.pop(self._also_by_calls.pop(), None)  # Either may have come last.
        return results

    def _write_later(self, file: FileState) -> None:
        self._to_write[file.path] = file
        self._to_make.update(self._note_folders(file.path))

    def _make_later(self, folders: set[str]) -> None:
        for folder in folders:
            parts = [folder, *folders_above(folder)]
            if not any(part in self._held or part in self._to_write for part in parts):
                self._folders.update(parts)
                self._to_make.update(parts)

    def _note_folders(self, path: str) -> list[str]:
        above = folders_above(path)
        self._folders.update(above)
        return above

    def _forget(self, path: str) -> None:
        gone = {path}
        if path in self._folders:
            known = (*self._held, *self._to_write, *self._folders)
            gone.update(each for each in known if each.startswith(f"{path}/"))
        for each in gone:
            self._held.pop(each, None)
            self._to_write.pop(each, None)
        self._folders -= gone
        self._to_make -= gone


def recording_name(step: Step) -> str:
    return f"{REPLAY_DATA}/calls-{step.number}.jsonl"
