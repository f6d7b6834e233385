"""A link that code asks for ends with the token that started the code."""

import time

import httpx2
import jwt
import pytest

from labrack_gateway.auth.local import LocalTokens

pytestmark = [pytest.mark.as_root, pytest.mark.xdist_group("lab")]
ASK = """
from labrack import tools
print(tools.file_download_link(path="a.txt")["url"])
"""


def test_it_outlasts_the_run_and_ends_when_the_token_is_revoked(lab):
    coder = lab.user(token=(token := lab.token("link-coder")))
    coder.put("a.txt", b"A")
    url = coder.call("run_python", code=ASK)["stdout"].strip()
    assert httpx2.get(url, verify=False).content == b"A"
    admin = lab.user("link-admin", ["admin"]).http
    admin.post("/v1/admin/tokens/revoke", json={"token": token}).raise_for_status()
    assert "has been revoked" in httpx2.get(url, verify=False).json()["error"]["message"]


@pytest.mark.heavy
def test_code_that_outlives_its_token_is_told_why_it_gets_no_link(lab):
    (owner := lab.user("late-coder")).put("a.txt", b"A")
    owner.call("run_python", code="import time")
    token = LocalTokens(lab.data_dir).issue("late-coder", ["scientists"], 6)
    end = jwt.decode(token, options={"verify_signature": False})["exp"]
    code = f"time.sleep({end - time.time()})\n{ASK}"
    failure = lab.user(token=token).fails("run_python", code=code)
    assert "this one has expired" in str(failure.reply)
