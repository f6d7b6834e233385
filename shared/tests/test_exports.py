import subprocess
import sys

import pytest

import labrack_shared


def test_every_export_exists_and_is_documented():
    exported = {name: getattr(labrack_shared, name) for name in labrack_shared.__all__}
    assert {"Toolset", "Call", "Rows", "as_job", "InvalidInput"} <= exported.keys()
    assert [name for name, value in exported.items() if not value.__doc__] == []


@pytest.mark.parametrize(
    ("names", "spared"),
    [("Call, file_history", {"fastmcp", "duckdb", "pandas"}), ("Worker, read_table", {"pydantic"})],
)
def test_an_export_loads_only_what_it_needs(names, spared):
    code = f"import sys; from labrack_shared import {names}; print(*sys.modules)"
    assert not spared & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
