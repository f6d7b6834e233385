import subprocess
import sys

import pytest

from labrack_shared.tables.delimiters import guess_delimiter


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("id,reads,mate\na,x;y\nb,x;y\nc,x;y", ","),
        ("id\nP1;P2\nP3;P4\nP5;P6", "\t"),
        ('\n"name, full, Latin";id\nx;1', ";"),
        ("id;dose\na;1,5\nb;2,5", ";"),
        ("", "\t"),
    ],
)
def test_under_a_header_only_its_own_separators_count(text, delimiter):
    assert guess_delimiter(text.splitlines(), header_first=True) == delimiter


def test_spaces_separate_only_where_they_are_a_candidate():
    lines = ["gene n", "TP53 1", "KRAS 2"]
    assert (guess_delimiter(lines, ", "), guess_delimiter(lines, ",")) == (" ", ",")


def test_it_needs_no_library_of_the_tables_extra():
    code = "import sys, labrack_shared.tables.delimiters; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "pandas", "python_calamine"} & set(loaded)
