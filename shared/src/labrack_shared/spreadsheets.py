"""Users' text in a saved table stays text when a spreadsheet opens it."""

import re

_NUMBER = "[0-9.,]+(?:e[-+]?[0-9]+)?%?"
_CELL_ADDRESS = r"\$?[a-z]{1,3}\$?[0-9]+"
_OPERATOR = "[-+*/^&<>=:]"
# A sign also starts a strand, a number, a mutation (-35A>G) or a condition (+IL6), which must stay
# as they are. So it makes a formula only before a call, a link, a string or a calculation.
_EXPRESSION = rf'.*[(|!"]|[-+\s]*(?:{_NUMBER}|{_CELL_ADDRESS})\s*{_OPERATOR}'
FORMULA = rf"(?is)^\s*(?:[=@].|[-+](?:{_EXPRESSION}))"
"""A pattern for what a spreadsheet would run, in the syntax that Python and DuckDB share."""


def defused(cell: str) -> str:
    """The cell, with a leading quote if a spreadsheet would run it."""
    return f"'{cell}" if re.match(FORMULA, cell, re.ASCII) else cell
