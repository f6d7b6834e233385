"""`--folder`: lab folders for the one person who runs the command."""

import itertools
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from pydantic import ValidationError

from labrack_cli.terminal import local_file_errors
from labrack_gateway.settings import GatewaySettings
from labrack_shared.errors import InvalidInput
from labrack_shared.identity import OPERATOR_GROUP
from labrack_shared.settings import LabFolder

Folders = Annotated[Sequence[str], Parameter(name="--folder", show_default=False)]

STEM_LENGTH = 60


def with_own_folders(settings: GatewaySettings, given: Sequence[str]) -> GatewaySettings:
    """The settings with a lab folder more for each `DIR` or `NAME=DIR`."""
    if given and settings.servers:
        raise InvalidInput(
            "--folder cannot reach the servers that the `servers` setting names.",
            "List the folder in files.folders, in the settings of every part.",
        )
    folders = {folder.name: folder for folder in settings.files.folders}
    wanted = dict.fromkeys(_parse(text, settings.data_dir) for text in given)
    for name, path in sorted(wanted, key=lambda pair: pair[0] is None):  # Chosen names first.
        if name in folders:
            raise InvalidInput(f"Two folders are named {name}.", "Give --folder another NAME=DIR.")
        name = _name_for(path, folders) if name is None else name
        try:
            folders[name] = LabFolder(name=name, path=path, allowed_groups=[OPERATOR_GROUP])
        except ValidationError:
            advice = "Give --folder NAME=DIR, with up to 64 letters, digits, _ . and - in NAME."
            raise InvalidInput(f"A folder cannot be named {name!r}.", advice) from None
    files = settings.files.model_copy(update={"folders": list(folders.values())})
    return settings.model_copy(update={"files": files})


def _parse(text: str, data_dir: Path) -> tuple[str | None, Path]:
    name, equals, place = text.partition("=")
    is_named = equals and "/" not in name and not os.path.isdir(text)
    if not (place := place if is_named else text) or not place.isprintable():
        raise InvalidInput(f"--folder {text!r} names no folder.", "Give DIR or NAME=DIR.")
    path = Path(os.path.expanduser(place)).absolute()
    with local_file_errors(path):
        os.scandir(path).close()
    if path.resolve().is_relative_to(data_dir.resolve()):
        raise InvalidInput(f"{path} is labrack's own data.", "Give --folder another folder.")
    return name if is_named else None, path.resolve() if ".." in path.parts else path


def _name_for(path: Path, taken: Collection[str]) -> str:
    letters = unicodedata.normalize("NFC", path.name)
    valid = "".join(c if c.isalpha() or c.isdecimal() or c in "_." else "-" for c in letters)
    stem = re.sub("-+", "-", valid)[:STEM_LENGTH].strip(".-") or "folder"
    names = (f"{stem}-{count}" if count > 1 else stem for count in itertools.count(1))
    return next(name for name in names if name not in taken)
