"""A session whose steps and changes are written directly, which is quick and allows odd ones."""

import hashlib
import itertools
import os
import time

from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.workspace.changes import Change, Content
from labrack_shared.workspace.steps import Code, Step, version_of_status
from labrack_shared.workspace.workspaces import Workspaces

WHO = dict.fromkeys(("user", "user_id", "session_id", "mcp_session_id"), "ann")


class MadeUpHistory:
    def __init__(self, folder):
        self.workspaces = Workspaces(Settings(data_dir=folder))
        self.caller = Caller("issuer", "ann", session_id="work")
        self.session = self.workspaces.open(self.caller, "write").session
        self.session.history.make_folders()
        self.folder, self.root = self.session.folder("history"), self.session.files.root
        self.clock, self._count = time.time() - 1000, itertools.count(1)

    def content(self, path):
        if not (file := self.root / path).exists():
            return None
        sha256, status = hashlib.sha256(file.read_bytes()).hexdigest(), file.stat()
        return Content(status.st_size, version_of_status(status), sha256)

    def begin(self, code=None, interpreter="one", **more):
        ran = Code(language="python", interpreter=interpreter) if code else None
        more |= {"tool": "run_python" if code else "upload", "arguments": {"code": code}}
        return Step(id=f"step{next(self._count)}", started=self.clock, code=ran, **more, **WHO)

    def read(self, step, path):
        step.inputs.append(self.content(path).at(path))

    def log(self, step, path, how, *, keep=True, late=0):
        self.clock += 0.01
        if (was := self.content(path)) and keep:
            with self.session.store.locked():
                (self.session.store.folder / was.sha256).write_bytes(
                    (self.root / path).read_bytes()
                )
        self.session.changes.append([Change(self.clock - late, step.id, path, how, was)])

    def put(self, path, data):
        (file := self.root / path).parent.mkdir(exist_ok=True)
        file.write_bytes(data)
        os.utime(file, ns=(0, next(self._count)))

    def write(self, step, path, data, **how):
        self.log(step, path, "replace", **how)
        self.put(path, data)
        step.outputs.append(self.content(path).at(path))

    def step(self, code=None, reads=(), writes=()):
        step = self.begin(code)
        for path in reads:
            self.read(step, path)
        for path in writes:
            self.write(step, path, f"{step.id} {path}".encode())
        self.session.history.append(step)
        return step
