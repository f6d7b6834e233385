"""An unpacked export of a session, and ways to run it as its reader would."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from labrack_testkit.notebook_runner import RUN_CELLS

JUDGES = Path(__file__).parents[1] / ".cache/crate-validator/bin"
VERDICT = re.compile(r"(?m)^(?:same|differs|not written|not made): .*")


class Stopped(Exception):
    """A replay ended with an error."""


class Export:
    """Each way to run it gives the lines of its comparison, sorted."""

    def __init__(self, user, folder):
        self.reply, self.folder = user.result("session_export"), folder
        self.env = {}
        self.zip = user.get("export.zip")
        with zipfile.ZipFile(io.BytesIO(self.zip)) as archive:
            archive.extractall(folder)

    def read(self, name):
        return (self.folder / name).read_text()

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.folder / name).write_text(self.read(name).replace(old, new))

    def run_notebook(self):
        return _verdicts(self._run(sys.executable, "-c", RUN_CELLS))

    def run_jupyter(self):
        self._run(JUDGES / "jupyter", "execute", "--inplace", "notebook.ipynb")
        (output,) = json.loads(self.read("notebook.ipynb"))["cells"][-1]["outputs"]
        return _verdicts("".join(output["text"]))

    def run_r(self):
        return _verdicts(self._run("Rscript", "replay.R"))

    def _run(self, *command):
        env = {"HOME": str(self.folder), "PATH": f"{JUDGES}:{os.environ['PATH']}", **self.env}
        env["TMPDIR"] = str(self.folder.parent)  # A replay may leave its folder there.
        options = {"capture_output": True, "text": True, "timeout": 200}
        ran = subprocess.run(command, cwd=self.folder, env=env, **options)
        if ran.returncode:
            raise Stopped(ran.stderr)
        return ran.stdout


def _verdicts(printed):
    return sorted(VERDICT.findall(printed))
