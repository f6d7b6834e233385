"""Sandboxed code sends a file that it has made to an HTTP tool, which is a double on loopback."""

import hashlib
import io
import zipfile

import pytest
from gateway_rig import Served
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.protocol.listening import listen
from labrack_shared.settings import Settings
from labrack_shared.workspace.workspaces import Workspaces

FORM = {"schema": {"properties": {"file": {"type": "string", "format": "binary"}}}}
ATTACH = {"operationId": "attach", "requestBody": {"content": {"multipart/form-data": FORM}}}
# Synthetic.
DOCUMENT = {"openapi": "3.0.3", "paths": {"/": {"post": ATTACH}}}
CODE = """
from pathlib import Path
from labrack import tools, ToolError
Path("od.csv").write_text("od,0.6")
print(tools.eln_attach(file="od.csv")["got"])
Path("od.csv").write_text("od,0.7")
try:
    tools.eln_attach(file="od.csv", session="other")
except ToolError as error:
    print(error.code)
"""


async def attach(request):
    async with request.form() as form:
        return JSONResponse({"got": (await form["file"].read()).decode()})


@pytest.fixture
def eln(lab):
    app = Starlette(routes=[Route("/", attach, methods=["POST"])])
    admin = lab.user("root", ["admin"]).http
    with Served(lab.portal, app, listen("127.0.0.1", 0)) as served:
        registration = {"name": "eln", "type": "http", "endpoint": served.url, "openapi": DOCUMENT}
        admin.post(
            "/v1/admin/tools/register", json=registration | {"allowed_groups": ["scientists"]}
        ).raise_for_status()
        yield
        admin.delete("/v1/admin/tools/eln").raise_for_status()


@pytest.mark.xdist_group("lab")
def test_code_sends_a_file_of_its_own_session(lab, eln):
    sender = lab.user("sender")
    reply = sender.result("run_python", code=CODE, session="growth")
    assert reply["stdout"].split() == ["od,0.6", "forbidden"]
    assert sender.result("session_export", session="growth")["path"].endswith(".zip")

    caller = Caller(LOCAL_ISSUER, "sender", session_id="growth")
    history = Workspaces(Settings(data_dir=lab.data_dir)).open(caller, "read").history
    sending, code, *_ = history.steps()
    assert (sending.tool, sending.called_by) == ("eln_attach", code.id)
    assert [file.sha256 for file in sending.inputs] == [hashlib.sha256(b"od,0.6").hexdigest()]


@pytest.mark.xdist_group("lab")
def test_an_export_has_only_its_callers_replies_from_external_tools(lab, eln):
    owner, reader = lab.user("notebook-owner"), lab.user("notebook-reader")
    owner.put("od.csv", "od,0.6")
    for call in ("calculate(expression='6 * 7')", "eln_attach(file='od.csv')"):
        owner.result("run_python", code=f"import labrack; _ = labrack.tools.{call}")
    owner.call("session_share", member="user:notebook-reader", role="reader")

    def recorded(user, session):
        path = user.result("session_export", session=session)["path"]
        url = user.call("file_download_link", path=path, session=session)["url"]
        with zipfile.ZipFile(io.BytesIO(user.http.get(url).content)) as crate:
            names = (name for name in crate.namelist() if name.startswith("replay/"))
            text = "".join(crate.read(name).decode() for name in names)
        return '"42"' in text or ": 42" in text, '"got"' in text

    assert recorded(reader, "@notebook-owner/default") == (True, False)
    assert recorded(owner, "default") == (True, True)
