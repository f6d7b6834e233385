"""The one rule for formulas, in Python and in DuckDB."""

import duckdb
import pytest

from labrack_shared.spreadsheets import FORMULA, defused

FORMULAS = [
    *("=1+1", " =A1", "\t=1", "\r=1", "=\n1", "@SUM(A1)", "+SUM(A1:A9)", "-\nSUM(A1)"),
    *(
        "-cmd|' /C calc'!A0",
        "+Sheet1!A1",
        "-2+3",
        "+ 1e3 * 2",
        "--1+1",
        "-A1*2",
        "+$b$2&C3",
        '+"a"',
    ),
]
DATA = [
    *("+", "-", "+/-", "-/-", "+++", "-5", "+5", "-0.25", "-1,5", "-1.2e-30", "-5%", "-inf"),
    *("-35A>G", "-Dox", "+IL6", "-E2", "-80C", "(-)-menthol", "a=b", "=", ""),
]


@pytest.mark.parametrize("cell", FORMULAS)
def test_a_formula_gets_a_quote(cell):
    assert defused(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", DATA)
def test_strands_numbers_and_names_stay_as_they_are(cell):
    assert defused(cell) == cell


def test_duckdb_finds_the_same_formulas():
    sql = "SELECT list_filter(?, lambda cell: regexp_matches(cell, ?))"
    with duckdb.connect() as database:
        assert database.execute(sql, [FORMULAS + DATA, FORMULA]).fetchone() == (FORMULAS,)
