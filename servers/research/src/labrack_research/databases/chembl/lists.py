"""Lists of compounds or targets as people give them. A name can hold blanks and commas."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from labrack_research.databases.chembl import names
from labrack_research.databases.ids import SEPARATORS
from labrack_research.databases.list_files import MISSING, TEXT_FILE, ListFile, table_as_text
from labrack_research.organisms import name_key
from labrack_shared import Call, InvalidInput, LimitExceeded
from labrack_shared.formatting import first_few

Role = Literal["compound", "target"]

MAX_NAMES = 100
MAX_LENGTH = 300
TABLE_FILE = re.compile(r".+\.((csv|tsv)(\.gz)?|xlsx?|parquet)", re.IGNORECASE)
# Without case or punctuation, and the most exact first.
HEADERS = {
    "compound": (
        "(molecule|compound)?chembl(id)?",
        "(standard)?inchikey",
        "(compound|drug|molecule|inhibitor|ligand)(s|names?)?",
        "names?",
    ),
    "target": (
        "targetchembl(id)?",
        "uniprot(id|accession)?|accession",
        "(gene)?symbols?|(target|gene|protein|kinase)(s|names?)?",
        "names?",
    ),
}


def read_names(call: Call, given: Sequence[str], role: Role, notes: list[str]) -> list[str]:
    """The distinct names, in order. An item is a name, several on lines of their own, or a file."""
    found: dict[str, None] = {}
    for item in map(str.strip, given):
        is_file = TEXT_FILE.fullmatch(item) or TABLE_FILE.fullmatch(item)
        name = None
        for name in _names(_in_file(call, item, role, notes) if is_file else item.splitlines()):
            found[name] = None
            if len(found) > MAX_NAMES or len(name) > MAX_LENGTH:
                raise LimitExceeded(
                    f"One call takes {MAX_NAMES} {role}s at most, of {MAX_LENGTH} characters each.",
                    "Split the list.",
                )
        # It must not pass for an argument that was left out, which would widen the search.
        if is_file and not name:
            raise InvalidInput(f"{item} holds no {role}.")
    return list(found)


def _names(lines: Iterable[str]) -> Iterator[str]:
    """Only ChEMBL ids can share a line: "Benzene, chloro-" is not benzene."""
    for line in lines:
        words = list(filter(None, SEPARATORS.split(line)))
        texts = words if all(map(names.chembl_id, words)) else [line]
        yield from filter(None, map(names.clean, texts))


def _in_file(call: Call, path: str, role: Role, notes: list[str]) -> Iterator[str]:
    is_table = TABLE_FILE.fullmatch(path)
    advice = f"Name the column {role}, or give a .txt file with one on each line."
    with table_as_text(call, path, notes) if is_table else call.files.open_text(path) as text:
        file = ListFile(text, path, lambda headers: bool(_columns(headers, role)))
        if columns := _columns(file.columns, role):
            for row in file.rows():
                yield from [row[each] for each in columns if row.get(each, "") not in MISSING][:1]
            return
        for _, line in file.lines():
            if is_table or "\t" in line:
                start = first_few(line.split("\t"), 12)
                raise InvalidInput(f"{path} has no column of {role}s: {start}.", advice)
            if not _columns([name_key(line)], role):
                yield line


def _columns(keys: Collection[str], role: Role) -> list[str]:
    """The headers under which the names may be, best first."""
    return [key for known in HEADERS[role] for key in keys if re.fullmatch(known, key)]
