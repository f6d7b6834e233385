"""Python and R code that follows the released docs keeps working, in the sandbox and exported."""

import io
import json
import subprocess
import sys
import uuid
import zipfile

import pytest

pytestmark = pytest.mark.xdist_group("lab")

PYTHON = """
import asyncio, os, pathlib
import labrack
from labrack import tools

assert os.getcwd() == "/session" == os.environ["SESSION_OUTPUT_DIR"]
assert {"calculate", "file_read"} <= set(dir(tools))
assert tools.file_write(path=pathlib.Path("a.txt"), content="text")["size"] == 4
assert tools["file_read"](path="a.txt")["content"] == "text"
try:
    tools.file_read(path="missing.txt")
except labrack.ToolError as e:
    print(e.code, "missing.txt" in e.message, "file_list" in e.next_step, e.details)
tools.file_write(path="t.csv", content="a,b\\n1,2\\n")
assert labrack.read_table("t.csv").attrs["notes"] == []
display("shown")
await asyncio.sleep(0, "awaited")
"""

R = """
stopifnot(c("calculate", "file_read") %in% names(tools))
stopifnot(tools$file_write(path = "a.txt", content = "text")$size == 4)
stopifnot(tools[["file_read"]](path = "a.txt")$content == "text")
stopifnot(is.data.frame(tools$file_list()$entries))
stopifnot(tools$file_write(path = "t.csv", content = "a,b\\n1,2\\n")$size == 8)
stopifnot(labrack$read_table("t.csv")$b == 2)
tryCatch(tools$file_read(path = "missing.txt"), labrack_error = function(e) cat(
  e$code, grepl("missing.txt", conditionMessage(e)), grepl("file_list", e$next_step),
  is.list(e$details)
))
"""


@pytest.fixture
def alice(lab):
    return lab.user(uuid.uuid4().hex)


def test_the_names_in_python(alice):
    reply = alice.result("run_python", code=PYTHON)
    caught, shown = reply["stdout"].splitlines()
    assert caught == "not_found True True {}"
    assert "shown" in shown and reply["value"] == "'awaited'"


def test_the_names_in_r(alice):
    assert alice.result("run_r", code=R)["stdout"] == "not_found TRUE TRUE TRUE"


def test_tools_that_run_code_say_so(alice):
    tools = alice.tools().values()
    marked = {tool.name for tool in tools if (tool.meta or {}).get("io.labrack/runs_code")}
    assert {"run_python", "run_r"} <= marked


def test_an_exported_notebook_runs_with_the_replay_module_beside_it(alice, tmp_path):
    alice.put("in.txt", "text")
    alice.result("run_python", code="open('out.txt', 'w').write(open('in.txt').read().upper())")
    alice.result("session_export")
    with zipfile.ZipFile(io.BytesIO(alice.get("export.zip"))) as export:
        export.extractall(tmp_path)
    named = {"files", "methods.md", "ro-crate-metadata.json", "notebook.ipynb", "labrack_replay.py"}
    assert named <= {path.name for path in tmp_path.iterdir()}
    cells = json.loads((tmp_path / "notebook.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    # -S, since a reader has no labrack installed.
    printed = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "same: out.txt"
