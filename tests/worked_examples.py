"""Running the examples of a page of the manual, and reading what they leave in a session."""

import csv
import io
import re
from pathlib import Path

from PIL import Image

PAGES = Path(__file__).parent.parent / "docs/using"
CALLS_BY_LANGUAGE = {
    "python": lambda text: ("run_python", {"code": text}),
    "r": lambda text: ("run_r", {"code": text}),
    "bash": lambda text: ("run_shell", {"command": text}),
    "snakemake": lambda text: ("file_write", {"path": "Snakefile", "content": text}),
}


def calls_in(page, heading):
    """The tool and the arguments of each call in one section of the page."""
    section = (PAGES / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    calls = []
    for language, text in re.findall(r"```(\w+)\n(.*?)```", section, re.S):
        if language == "text":
            for tool, arguments in re.findall(r"(\w+)(\(.*\))\n", text):
                calls.append((tool, eval(f"dict{arguments}")))
        else:
            calls.append(CALLS_BY_LANGUAGE[language](text))
    return calls


def run(user, call, **changes):
    tool, arguments = call
    return user.result(tool, **arguments | changes)


def rows_of(user, path, **options):
    return list(csv.DictReader(user.get(path).decode().splitlines(), **options))


def picture_of(user, path):
    return Image.open(io.BytesIO(user.get(path))).convert("RGB")


def colours_of(user, path):
    counts = picture_of(user, path).getcolors(1 << 24)
    return {"#{:02X}{:02X}{:02X}".format(*colour) for _, colour in counts}


def history_of(user, path):
    steps, offset = [], 0
    while offset is not None:
        page = user.call("file_read", path=path, history=True, offset=offset)
        steps, offset = steps + page["steps"], page.get("next_offset")
    return steps


def plate_sheet(grids):
    """The rows of a synthetic plate reader's export, with a block for each titled grid."""
    sheet = [["A synthetic plate"]]
    for title, grid in grids.items():
        sheet += [[], [title], [None, *range(1, len(grid[0]) + 1)]]
        sheet += [[letter, *row] for letter, row in zip("ABCDEFGH", grid, strict=False)]
    return sheet
