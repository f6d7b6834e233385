"""Genes' names in a text: where one ends, and what a spreadsheet has done to it."""

import re
from datetime import date, timedelta

from labrack_research.databases.batches import Lookup
from labrack_shared import InvalidInput

# The months that begin a symbol (FEB1, MARCH1, APR3, SEPT2, OCT4, DEC1), in Excel's languages.
MONTH = r"(?:Feb|M[aä]r|Mr[zt]|Apr|Se[pt]|O[ck]t|Nov|De[cz]|Dic)"
MANGLED = re.compile(
    rf"(?:[0-9]{{5}}\()?[0-9]{{1,2}}[-./ ] ?(?i:{MONTH})[a-z]?\.?(?:[-/][0-9]{{2,4}})?\)?"
    # With a capital and two digits, since sep-1 and Oct-4 are names.
    rf"|{MONTH}[- ][0-9]{{2}}"
    r"|[0-9]{1,4}(?:[-./][0-9]{1,4}){2}(?:[ T]00:00(?::00)?)?"
    # RIKEN's 2310009E13
    r"|[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+"
)
# Arabidopsis has PIP1;2 and CYCD3;1, and yeast has ARG5,6.
WITH_SEPARATOR = r"[A-Za-z]{2,10}[0-9]{1,2}[,;][0-9]{1,2}[A-Za-z]?"
WORD = re.compile(rf"(?:{MANGLED.pattern}|{WITH_SEPARATOR})(?![^\s,;\"')\]])|[^\s,;]+")
BETWEEN_NAMES = re.compile(r"[\r\n\t]|[,;](?![0-9])")
# What a full name has and a list of symbols hardly ever: cyclin D1, TNF alpha, IL 6.
PLAIN_WORD = re.compile(r"[a-z]{6,}|alpha|beta|gamma|[0-9]{1,2}")
MAX_WORDS_OF_NAME = 6
# Also in a list of R or Python. A lone ' belongs to the name, as in beta'COP and IMP2'.
QUOTED = re.compile(r"""(?<![^\s,;])(?:c\(|\[)?(["'])([^\n"]{1,200}?)\1[)\]]?(?![^\s,;])""")
TYPESET = str.maketrans("‐‑‒–−“”‘’\u200b\ufeff", "-----\"\"''  ")
# pandas writes a column of Entrez ids with gaps as 7157.0.
FLOAT_ID = re.compile(r"([0-9]+)\.0")
VERSIONED = re.compile(r"(ENS[A-Z]*[0-9]{11}|[NXY][MRP]_[0-9]+)(?:\.[0-9]+(?:_[0-9]+)?)?", re.I)
EXCEL_EPOCH = date(1899, 12, 30)
EXCEL_DAYS = range(36526, 51136)  # 2000 to 2039
GENE_MONTHS = {2: "Feb", 3: "Mar", 4: "Apr", 9: "Sep", 10: "Oct", 11: "Nov", 12: "Dec"}
LAST_FAMILY_MEMBER = 15  # SEP15


def names_in(text: str) -> list[str]:
    """The names that were pasted together, between spaces, commas, semicolons or GEO's ///."""
    if text.isascii() and text.isalnum():  # As nearly all of a background's 100,000 are.
        return [text]
    unquoted = QUOTED.sub(r"\2", text.translate(TYPESET).replace("///", "\t"))
    words = (word.strip('"') for part in BETWEEN_NAMES.split(unquoted) for word in _words(part))
    return [number[1] if (number := FLOAT_ID.fullmatch(w)) else w for w in words if w]


def _words(text: str) -> list[str]:
    """A full name stays whole: the 3 of caspase 3 is the Entrez id of another gene."""
    words = WORD.findall(text)
    is_phrase = len(words) <= MAX_WORDS_OF_NAME and not all(map(str.isdigit, words))
    is_name = is_phrase and words == text.split() and any(map(PLAIN_WORD.fullmatch, words))
    return [" ".join(words)] if is_name else words


def without_version(gene: str) -> str:
    """ENSG00000141510 for ENSG00000141510.18, and likewise for RefSeq. AL627309.1 is a name."""
    return versioned[1].upper() if (versioned := VERSIONED.fullmatch(gene)) else gene


def is_mangled(gene: str) -> bool:
    """Whether it is a date or a rounded number that a spreadsheet made of a symbol."""
    return bool(MANGLED.fullmatch(gene))


def with_date(cell: str) -> str:
    """`44256(1-Mar)` for the number that Excel stores for MARCH1, lest it pass for an Entrez id."""
    if re.fullmatch("[0-9]{5}", cell) and int(cell) in EXCEL_DAYS:
        day = EXCEL_EPOCH + timedelta(int(cell))
        if day.month in GENE_MONTHS and day.day <= LAST_FAMILY_MEMBER:
            return f"{cell}({day.day}-{GENE_MONTHS[day.month]})"
    return cell


def without_mangled(genes: list[str], lookup: Lookup) -> list[str]:
    """The genes that can be looked up. The others fail, since a date does not say which it was."""
    mangled = InvalidInput(
        "A spreadsheet made this date or number of a symbol (1-Mar was MARCH1 or MARC1, "
        "2-Sep was SEPT2 or SEP2). Give the symbol or an id."
    )
    lookup.fail([gene for gene in genes if is_mangled(gene)], mangled)
    return [gene for gene in genes if not is_mangled(gene)]
