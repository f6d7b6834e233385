"""The commands that people run against a labrack."""

import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress

import pytest
from gateway_rig import Served
from lab import BIN, NOWHERE
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from labrack_shared.capacity.user_groups import user_groups
from labrack_shared.protocol.listening import listen

pytestmark = pytest.mark.xdist_group("lab")


@pytest.mark.heavy
def test_token_prints_a_token_whose_groups_decide_the_tools(lab):
    printed = lab.run("token", "dana", "--group", "guests", "--group", "scientists").stdout
    assert len(printed.split()) == 1
    listed = lab.run("tools", "--url", f"{lab.url}/mcp", "--token", printed.strip())
    assert {"blast_search", "repo_analyze", "run_python"} <= set(listed.stdout.split())
    guest = lab.run("token", "guest", "--group", "guests").stdout.strip()
    assert json.loads(lab.run("tools", "--json", "--token", guest).stdout) == []


@pytest.mark.heavy
def test_call_keeps_text_as_text_and_fails_with_a_status(lab):
    assert lab.run("call", "file_write", "path=007", "content=[1]", "--session=cli").returncode == 0
    read = lab.run("call", "file_read", '{"path": "007"}', "offset=1", "--session=cli")
    assert json.loads(read.stdout)["content"] == "1]"
    failed = lab.run("call", "file_read", "path=../007")
    assert (failed.returncode, json.loads(failed.stdout)["error"]["code"]) == (1, "outside_session")


@pytest.mark.heavy
def test_a_tool_that_is_left_to_search_is_shown_and_called_by_name(lab):
    async def echo(request):
        return JSONResponse(await request.json())

    admin = lab.user("root", ["admin"])
    double = Starlette(routes=[Route("/", echo, methods=["POST"])])
    with Served(lab.portal, double, listen("127.0.0.1", 0)) as served:
        schema = {"type": "object", "properties": {"barcode": {"type": "string"}}}
        registration = {"name": "freezer", "type": "http", "endpoint": served.url}
        registration |= {"listing": "search", "input_schema": schema}
        admin.http.post("/v1/admin/tools/register", json=registration).raise_for_status()
        try:
            assert "freezer" not in admin.tools()
            assert "barcode" in lab.run("tools", "freezer").stdout
            assert json.loads(lab.run("call", "freezer", "barcode=12").stdout) == {"barcode": "12"}
            assert "Unknown tool 'freezers'" in lab.run("call", "freezers").stderr
        finally:
            admin.http.delete("/v1/admin/tools/freezer").raise_for_status()


def test_put_and_get_carry_any_bytes_under_any_name(lab, tmp_path):
    content = os.urandom(3_000_000)
    (tmp_path / "run/raw").mkdir(parents=True)
    (tmp_path / "run/raw/5 µM #1?.bin").write_bytes(content)
    assert lab.run("put", tmp_path / "run", "--session=größe").stdout == "run/raw/5 µM #1?.bin\n"
    lab.run("get", "run/raw/5 µM #1?.bin", tmp_path, "--session=größe", check=True)
    assert (tmp_path / "5 µM #1?.bin").read_bytes() == content


@pytest.mark.heavy
def test_put_says_what_it_replaced_and_purge_asks_on_a_terminal(lab, tmp_path):
    def purge(answer):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        try:
            return lab.run("purge", "a.txt", "--session=purged", stdin=terminal)
        finally:
            os.close(keyboard)
            os.close(terminal)

    for content in ("first", "second"):
        (tmp_path / "a.txt").write_text(content)
        put = lab.run("put", tmp_path / "a.txt", "--session=purged")
    assert (put.stdout, put.stderr.startswith("Replaced 'a.txt'. ")) == ("a.txt\n", True)
    declined = purge(b"\n")
    assert declined.returncode == 1
    assert declined.stderr.startswith("Delete 'a.txt' in the session 'purged' for good?")
    assert purge(b"y\n").stdout == "Purged 'a.txt' and 1 earlier version.\n"


def test_put_shows_a_bar_on_a_terminal(lab, tmp_path):
    (tmp_path / "reads.fastq").write_bytes(bytes(5_000_000))
    screen, terminal = pty.openpty()
    command = [BIN / "labrack", "put", tmp_path / "reads.fastq", "--session=bar"]
    env = lab.env | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(command, cwd=lab.folder, env=env, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    assert b"/5.0 MB" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["get", "missing", "kept.txt"], "There is no 'missing'"),
        (["put", "large"], "20.0 MB"),
        (["put", "absent"], "absent: No such file"),
        (["tools", "--token", "nonsense"], "token"),
        (["tools", "--url", NOWHERE], "needs a token"),
        (["tools", "--url", NOWHERE, "--token", "x"], f"The connection to {NOWHERE} failed"),
        (["call", "file_lst"], "Unknown tool 'file_lst'"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(lab, tmp_path, arguments, cause):
    (tmp_path / "kept.txt").write_text("kept")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(60_000_000)
    done = lab.run(*arguments, f"--data-dir={lab.data_dir}", cwd=tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert sorted(os.listdir(tmp_path)) == ["kept.txt", "large"]
    assert (tmp_path / "kept.txt").read_text() == "kept"


@pytest.mark.heavy
def test_doctor_names_what_is_missing_and_the_tools_that_it_affects(lab, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    report = lab.run("doctor", env=lab.env | {"PATH": str(tmp_path)})
    assert report.returncode == 1
    missing = report.stdout.split("  missing ")
    assert any("ncbi-blast+" in part and "Affects: blast_search" in part for part in missing)
    assert any("bubblewrap" in part and "run_python" in part for part in missing)
    assert "ok      git" in report.stdout
    assert f"CPU is shared by {'cgroups' if user_groups() else 'scheduling'}" in report.stdout
