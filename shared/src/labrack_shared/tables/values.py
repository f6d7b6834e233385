"""A cell's shape: what its text looks like. Python and DuckDB both match these patterns."""

import re
from functools import lru_cache

SIGN = "[-+−]?"
WHOLE = "(?:0|[1-9][0-9]*)"
EXPONENT = "(?:[eE][-+−]?[0-9]+)"
LEAD = "[1-9][0-9]{0,2}"
GROUP_SPACE = "[ \u00a0\u2009\u202f'’]"
DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
MONTH = "(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_GAP = "(?:[-/ ]|[.,] ?)"
_AT = f"(?:,? +{TIME}(?: ?(?i:[ap]m))?)?"

# The first that matches is the cell's shape. Anything else is text.
SHAPES = {
    "whole": f"{SIGN}(?:0|[1-9][0-9]{{0,14}})",
    # A BIGINT keeps these digits, and a DOUBLE does not.
    "long": f"{SIGN}[1-9][0-9]{{15,17}}",
    # 007, or more digits than a number can keep.
    "code": "[0-9]+",
    # 1.234 and 1,234 are a fraction in one country and thousands in the next.
    "point_or_thousands": rf"{SIGN}{LEAD}\.[0-9]{{3}}",
    "comma_or_thousands": f"{SIGN}{LEAD},[0-9]{{3}}",
    # Also an address or a version, so it is a number only beside decimal commas.
    "thousands_points": rf"{SIGN}{LEAD}(?:\.[0-9]{{3}}){{2,5}}",
    "thousands_commas": f"{SIGN}{LEAD}(?:,[0-9]{{3}}){{2,5}}",
    "thousands_spaces": f"{SIGN}{LEAD}(?:{GROUP_SPACE}[0-9]{{3}}){{1,5}}",
    # 4.10 may also be the tenth of the fourth, and 14,30 a list of two.
    "dotted": r"[1-9][0-9]*\.[1-9][0-9]?",
    "pair": f"{WHOLE},{WHOLE}",
    "point": rf"{SIGN}(?:{WHOLE}?\.[0-9]+{EXPONENT}?|{WHOLE}\."
    rf"|{LEAD}(?:(?:,|{GROUP_SPACE})[0-9]{{3}})+\.[0-9]+)",
    "comma": rf"{SIGN}(?:{WHOLE},[0-9]+{EXPONENT}?"
    rf"|{LEAD}(?:(?:\.|{GROUP_SPACE})[0-9]{{3}})+,[0-9]+)",
    # Hybridomas are named by plate and well.
    "clone": "[1-9][0-9]?E[1-9][0-9]?",
    "real": f"{SIGN}[0-9]{{1,3}}{EXPONENT}",
    "infinite": f"{SIGN}(?i:inf|infinity)",
    "missing": r"(?i:na|n/a|nan|null|none|<na>|#n/a|#(?:div/0|value|num|ref|null)!|#name\?|[-.–—])",
    # A measurement that gave no number.
    "censored": r"[<>≤≥]=? ?(?:[0-9.,]+|(?i:[lu]?lo[dq]|m?dl|min|max))"
    r"|(?i:n[./]? ?[datq]\.?|b[dq]l|blq|undetermined|ovrflw|overflow)",
    "percent": f"{SIGN}[0-9][0-9.,]*{GROUP_SPACE}?%",
    "date": DAY,
    "timestamp": f"{DAY}[T ]{TIME}",
    "year_first": f"[12][0-9]{{3}}{_GAP}(?:[0-9]{{1,2}}|{MONTH}){_GAP}[0-9]{{1,2}}{_AT}",
    "month_name": f"(?:[0-9]{{1,2}}{_GAP}?{MONTH}{_GAP}?|{MONTH}{_GAP}[0-9]{{1,2}}{_GAP})"
    f"[12][0-9]{{3}}{_AT}",
    "year_last": f"[0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?[12][0-9]{{3}}{_AT}",
    "short_year": f"[0-9]{{1,2}}(?:[-/.][0-9]{{1,2}}[-/.]|{_GAP}{MONTH}{_GAP})[0-9]{{2}}{_AT}",
    # As text, these sort rightly only if all have two digits of hours.
    "clock": r"[0-9]{2}:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?",
    "duration": r"(?:[0-9]{1,5} days?,? |-)?[0-9]{1,6}:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?",
    # What Excel makes of the genes SEPT2 and MARCH1.
    "mangled_gene": r"[0-9]{1,2}(?:-|\. ?)(?:Feb|Mar|Mrz|Apr|Sep|O[ck]t|Nov|De[cz])"
    "|(?:Feb|Mar|Apr|Sep|Oct|Nov|Dec)-[0-9]{2}",
    "boolean": "TRUE|FALSE|True|False|true|false",
}
INTEGERS = frozenset({"whole", "long", "thousands_spaces"})
POINT = frozenset({"point", "dotted", "point_or_thousands", "thousands_commas"})
COMMA = frozenset({"comma", "pair", "comma_or_thousands", "thousands_points"})
NUMBERS = INTEGERS | POINT | COMMA | {"clone", "real", "infinite"}
WORDS = frozenset({"text", "mangled_gene", "percent"})

_NO_VALUES = WORDS | {"missing", "censored"}
_ANY = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in SHAPES.items()))


@lru_cache(maxsize=1 << 16)
def shape(cell: str) -> str:
    if not cell:
        return "missing"
    match = _ANY.fullmatch(cell)
    return str(match.lastgroup) if match else "text"


@lru_cache(maxsize=1 << 16)
def is_value(cell: str) -> bool:
    """Whether it is a number or a date, which column names seldom are."""
    return shape(cell) not in _NO_VALUES


def is_word(cell: str) -> bool:
    return shape(cell) in WORDS


def rough_number(cell: str) -> float | None:
    """A cell's number, good enough to tell a header or a total from data."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
