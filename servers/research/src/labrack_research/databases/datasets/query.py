"""Whether a query is words to search for, or accessions to follow."""

import re
from typing import Any

from labrack_research.databases.datasets import geo, runs
from labrack_research.databases.ids import read_ids
from labrack_research.databases.list_files import TEXT_FILE
from labrack_shared import Call, InvalidInput

ID_COLUMNS = ("run", "run_accession", "accession", "acc", "geo_accession", "gsm", "gse")
# Anywhere in a word: in quotes or brackets, after a label, in an address or a file's name.
ACCESSION = re.compile(
    r"(?<![A-Z\d])"
    r"(?:GS[EM][1-9]\d{0,7}|PRJ[NED][A-Z]\d+|[SED]R[APSXR]\d{6,}|SAM(?:N|D|E[AG]?)\d+)"
    r"(?![A-Z\d])",
    re.ASCII,
)
LIKE_AN_ACCESSION = re.compile(r"(?i)[a-z]{2}\d{3}")
# What stands around accessions in a paper or a list, and does not make a search of them.
FILLER = re.compile(r"(?i)\W*(?:(?:and|or|geo|sra|ena|bioproject|accessions?|series)\W*)?")
RANGE = re.compile(r"(?i)\b(GS[EM]|[SED]R[SXR])\d+ ?(?:[-–—…]|\.\.+|to|through) ?\1?\d+\b")
ELSEWHERE = re.compile(r"(?i)E-[A-Z]{4}-\d+|EGA[SD]\d+|phs\d{6}\S*")


def answer(call: Call, query: str, organism: str | None, limit: int) -> dict[str, Any]:
    if is_file := bool(TEXT_FILE.fullmatch(query)):
        query = "\n".join(read_ids(call.files, [query], ID_COLUMNS))
    words = _words(query)
    accessions = [each for word in words for each in ACCESSION.findall(word.upper())]
    others = [word for word in words if not ACCESSION.search(word.upper())]
    # An accession that is mistyped fails alone, and does not turn the list into a search.
    if is_file or (accessions and all(map(LIKE_AN_ACCESSION.search, others))):
        reply = runs.find(call, list(dict.fromkeys(accessions)), others)
        if organism:
            reply["notes"].append("`organism` narrows only a search by words, so it was not used.")
    else:
        reply = geo.search(call, query, organism, limit)
        if accessions or reply["returned"]:
            reply["notes"].append("For samples and FASTQ files, give accessions with no words.")
    return reply


def _words(query: str) -> list[str]:
    if ELSEWHERE.fullmatch(query):
        raise InvalidInput(
            f"{query} is of ArrayExpress, EGA or dbGaP, which this tool does not read.",
            "If its page names an open study (ERP, SRP or PRJ), give that.",
        )
    query = re.sub(r"(?i)\b(GS[EM]) (?=\d)", r"\1", query)
    if span := RANGE.search(query):
        raise InvalidInput(f"{span[0]} is a range.", "List its accessions, or give their study.")
    return [word for word in re.split(r"[\s,;]+", query) if not FILLER.fullmatch(word)]
