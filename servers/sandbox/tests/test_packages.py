"""The packages that a sandbox has, and those that a step of code names."""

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


def test_the_list_and_the_descriptions_name_what_is_there(alice, backend):
    listed = {row["name"]: row["version"] for row in alice.call("package_list")["packages"]}
    libraries = (
        "statsmodels scikit-learn seaborn pyarrow openpyxl python-docx pydeseq2 rdkit pysam gemmi"
    )
    stack = [*libraries.split(), "mafft", "FastTree", "samtools"]
    assert {*stack, "python", "R", "ggplot2"} <= listed.keys()
    said = alice.result(
        "run_shell",
        command="samtools --version; python -c 'import gemmi as g; print(g.__version__)'",
    )
    assert said["stdout"].startswith(f"samtools {listed['samtools']}\n")
    assert said["stdout"].endswith(f"\n{listed['gemmi']}\n")
    described = " ".join(tool.description for tool in alice.harness.tools())
    assert all((name in described) == (backend["backend"] == "bubblewrap") for name in stack)
    assert alice.call("package_list", query="sklearn")["packages"][0]["name"] == "scikit-learn"
    assert alice.call("package_list", query="sort")["packages"][0] == {
        "name": "sort",
        "kind": "program",
    }
    assert alice.call("package_list", query="absent-package") == {"packages": [], "total": 0}
