import subprocess
import sys

import labrack_shared


def test_every_export_exists_and_is_documented():
    exported = {name: getattr(labrack_shared, name) for name in labrack_shared.__all__}
    assert {"Toolset", "Call", "Rows", "as_job", "InvalidInput"} <= exported.keys()
    assert [name for name, value in exported.items() if not value.__doc__] == []


def test_an_export_loads_only_what_it_needs():
    code = "import sys; from labrack_shared import Call, file_history; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastmcp", "duckdb", "pandas"} & set(loaded)
