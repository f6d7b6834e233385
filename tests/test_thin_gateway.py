"""The gateway relays tools without knowing any of them."""

import re
from pathlib import Path

import pytest

import labrack_gateway

MAX_LINES = 6500
PACKAGE = Path(labrack_gateway.__file__).parent
FILES = [path for path in PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc"]


@pytest.mark.xdist_group("lab")
def test_its_source_names_no_built_in_tool(lab):
    tools = set(lab.user("thin-gateway").tools())
    assert {"file_read", "job_status", "run_python", "pipeline_run"} <= tools
    named = {
        (str(path.relative_to(PACKAGE)), word)
        for path in FILES
        for word in re.findall(r"\w+", path.read_text())
        if word in tools
    }
    assert named == set()


def test_it_stays_small():
    assert sum(len(path.read_text().splitlines()) for path in FILES) <= MAX_LINES
