"""Running labrack's own code in a box that belongs to no session."""

import asyncio
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labrack_shared.boxes.interpreter import CodeRun, Interpreter
from labrack_shared.boxes.launch import CodeLanguage
from labrack_shared.errors import Cancelled, Unavailable
from labrack_shared.settings import Settings
from labrack_shared.storage.confine import remove_tree
from labrack_shared.workspace.environments import EnvironmentStore
from labrack_shared.workspace.layout import DataFolder

PROBE_SECONDS = 60


@contextmanager
def probe_folder(settings: Settings) -> Iterator[Path]:
    """A folder like a session's, in the data folder as they are."""
    data = DataFolder(settings.data_dir.resolve())
    data.make()
    parent = data.server_folder(f"probe-{secrets.token_hex(4)}")
    try:
        parent.chmod(0o755)  # So that a self-test is of the box, and not of file permissions.
        folder = parent / "session"
        folder.mkdir()
        if os.geteuid() == 0:
            os.chown(folder, settings.files.uid, settings.files.uid)
        yield folder
    finally:
        remove_tree(parent)


async def run_once(
    language: CodeLanguage,
    code: str,
    folder: Path,
    settings: Settings,
    store: EnvironmentStore | None = None,
    seconds: float = PROBE_SECONDS,
    check: Callable[[], object] = lambda: None,
) -> CodeRun:
    """In a new interpreter. Raises `Unavailable` unless the code comes to its end.

    `check` is called now and then, and may raise to stop it.
    """
    interpreter = await Interpreter.start(language, folder, settings, store)
    try:
        run = await interpreter.run(code, seconds, log=lambda _: check(), language=language)
    finally:
        await interpreter.end(Cancelled("The probe is over."))
    if isinstance(run.stop_reason, Cancelled):
        raise asyncio.CancelledError
    if run.stop_reason:
        raise Unavailable(run.stop_reason.message)
    if run.done and run.done.error:
        raise Unavailable(run.done.error.message)
    return run


async def stdout_of(
    language: CodeLanguage, code: str, settings: Settings, store: EnvironmentStore | None = None
) -> str:
    with probe_folder(settings) as folder:
        return (await run_once(language, code, folder, settings, store)).printed.text("stdout")
