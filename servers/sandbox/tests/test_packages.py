"""The packages that a step of code names."""

from importlib.metadata import version

import pytest
from sandbox_backends import python

from labrack_shared import file_history
from labrack_shared.workspace.workspaces import Workspaces


def programs_of(user, path):
    session = Workspaces(user.harness.settings).open(user.caller, "read").session
    return file_history(session, path).steps[0].programs


def test_python_names_each_loaded_package_as_it_is_installed(newcomer, backend):
    if backend.get("backend") == "docker":
        pytest.skip("The image has its own versions.")
    newcomer.files.save(
        "lab_tools.py", "def __getattr__(name):\n    return {'__version__': '7'}[name]"
    )
    code = """
import sys, Bio, json, lab_tools, ruamel.yaml, matplotlib
sys.modules['blocked'] = None
open("version.txt", "w").write(matplotlib.__version__)
"""
    python(newcomer, code)
    programs = programs_of(newcomer, "version.txt")
    for name in ("matplotlib", "numpy", "pillow", "biopython", "ruamel-yaml", "python-dateutil"):
        assert programs[name] == version(name)
    assert programs["lab_tools"] == "7"
    assert not {"json", "pandas", "blocked"} & programs.keys()


def test_r_names_each_loaded_package_and_no_part_of_itself(newcomer):
    code = """
invisible(splines::bs(1:9, df = 4))
writeLines(c(getNamespaceVersion("jsonlite"), getNamespaceVersion("gtable")), "versions.txt")
"""
    newcomer.result("run_r", code=code)
    programs = programs_of(newcomer, "versions.txt")
    with newcomer.files.open_text("versions.txt") as text:
        assert [programs["jsonlite"], programs["gtable"]] == text.read().split()
    assert "R" in programs and not {"splines", "grid", "base"} & programs.keys()
