import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import PureWindowsPath
from urllib.parse import unquote

import pytest
import test_history_tools
from markdown_it import MarkdownIt

from labrack_shared import ToolCallLog
from labrack_shared.serving import ToolServer
from labrack_shared.workspace import deleting
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.notebook_runner import RUN_CELLS

PATHLIB = "from pathlib import Path\n"


@pytest.fixture
def toy_server():
    return ToolServer("toy", test_history_tools)


class Export:
    def __init__(self, user, folder):
        self.reply, self.folder = user.result("session_export", path="exports/crate.zip"), folder
        with user.files.open("exports/crate.zip") as file, zipfile.ZipFile(file) as archive:
            self.names = archive.namelist()
            archive.extractall(folder)
        graph = json.loads((folder / "ro-crate-metadata.json").read_text())["@graph"]
        self.entities = {entity["@id"]: entity for entity in graph}
        self.methods = (folder / "methods.md").read_text()

    def linked(self, identifier, key):
        links = self.entities[identifier][key]
        return [self.entities[link["@id"]] for link in ([links] if "@id" in links else links)]

    def run_notebook(self):
        command = [sys.executable, "-c", RUN_CELLS]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)


@pytest.fixture
def export(alice, tmp_path):
    return lambda: Export(alice, tmp_path / "unpacked")


def sha(content):
    return hashlib.sha256(content).hexdigest()


def test_the_crate_links_files_steps_people_and_sources(alice, export):
    alice.call("file_write", path="raw data/µ #1.txt", content="one\n")
    alice.call("look_up", url="x")
    alice.call("join", paths=["raw data/µ #1.txt", "results/entry.fasta"], to="all.txt")
    crate = export()
    assert (crate.reply["files"], crate.reply["steps"]) == (3, 3)
    parts = crate.linked("./", "hasPart")
    assert {unquote(part["@id"]) for part in parts} | {"ro-crate-metadata.json"} == set(crate.names)
    for part in parts:
        assert sha((crate.folder / unquote(part["@id"])).read_bytes()) == part["sha256"]
    used = {each["name"]: each for each in crate.linked("#step-3", "object")}
    assert used["raw data/µ #1.txt"]["@id"] == "files/raw%20data/%C2%B5%20%231.txt"
    assert used["to"]["value"] == "all.txt"
    assert [each["@id"] for each in crate.linked("#step-3", "result")] == ["files/all.txt"]
    assert crate.entities[crate.entities["#step-3"]["agent"]["@id"]]["name"] == "alice"
    assert crate.linked("#step-2", "object")[-1]["version"] == "2026_05"
    assert "`Synthetic DB`, release `2026_05`" in crate.methods
    assert "- Read: `raw data/µ #1.txt`, `results/entry.fasta`\n- Wrote: `all.txt`" in crate.methods
    assert "lacks" not in crate.methods
    assert "notebook.ipynb" not in crate.names


def spoil_two_inputs(user):
    for name in ("changed", "deleted", "twin"):
        user.call("file_write", path=name, content=f"old {name}".replace("twin", "changed"))
    code = f"{PATHLIB}Path('out').write_text(Path('changed').read_text().upper())"
    user.call("run_python", code=code, opens=["changed", "deleted", "twin"])
    user.call("file_write", path="changed", content="new")
    for name in ("deleted", "twin"):
        user.call("file_delete", path=name)


def test_an_export_holds_once_each_content_that_a_step_read(alice, export):
    alice.call("file_write", path="deleted", content="a draft that nothing read")
    spoil_two_inputs(alice)
    crate = export()
    assert (crate.reply["missing_inputs"], crate.reply["versions"]) == ([], 2)
    used = {each["name"]: each for each in crate.linked("#step-5", "object")}
    for name, fate in (("changed", "overwritten"), ("deleted", "deleted")):
        old = used[name]
        assert (crate.folder / old["@id"]).read_text() == f"old {name}"
        assert (old["sha256"], old["creativeWorkStatus"]) == (sha(f"old {name}".encode()), fate)
        assert old in crate.linked("./", "hasPart")
        assert f"`{name}`, packed as `{old['@id']}`" in crate.methods
    assert used["twin"]["sameAs"] == {"@id": used["changed"]["@id"]}
    assert crate.reply["out_of_date"] == [{"path": "out", "changed_inputs": ["changed"]}]
    assert crate.entities["files/out"]["creativeWorkStatus"] == "out of date"
    assert "`out` was made from an earlier content of `changed`." in crate.methods
    assert "same: out" in crate.run_notebook().stdout


def test_inputs_that_are_no_longer_kept_are_reported_and_never_replaced_by_their_successors(
    alice, harness, export
):
    spoil_two_inputs(alice)
    store = Workspaces(harness.settings).open(alice.caller, "read").session.store
    store.remove(sha(b"old changed"))
    store.remove(sha(b"old deleted"))
    crate = export()
    assert crate.reply["missing_inputs"] == [
        {"path": "changed", "was": "overwritten"},
        {"path": "deleted", "was": "deleted"},
        {"path": "twin", "was": "deleted"},
    ]
    old = crate.linked("#step-4", "object")[0]
    assert (old["sha256"], old["creativeWorkStatus"]) == (sha(b"old changed"), "overwritten")
    assert old not in crate.linked("./", "hasPart")
    assert f"Step 4 read `changed` (SHA-256 `{sha(b'old changed')}`), which has" in crate.methods
    assert "The export lacks changed" in crate.run_notebook().stderr
    (crate.folder / "missing").mkdir()
    for name in ("changed", "deleted", "twin"):
        (crate.folder / "missing" / name).write_text(f"old {name}".replace("twin", "changed"))
    assert "same: out" in crate.run_notebook().stdout


def test_a_purged_input_is_not_exported_though_another_session_keeps_the_same(
    alice, harness, export
):
    spoil_two_inputs(alice)
    spoil_two_inputs(alice.in_session("other"))
    deleting.purge_path(Workspaces(harness.settings), alice.caller, "deleted")
    assert export().reply["missing_inputs"] == [{"path": "deleted", "was": "deleted"}]


def test_a_version_that_would_pass_the_quota_is_left_out_and_the_export_is_made(
    serve, toy_server, tmp_path
):
    alice = serve(toy_server, files={"quota": "3MB"}).user()
    for turn in "ab":
        alice.files.save("noise", os.urandom(1_400_000))
        alice.call("from_index", path="noise", to=turn)
        alice.call("file_delete", path="noise")
    crate = Export(alice, tmp_path / "unpacked")
    assert crate.reply["versions"] == 1
    assert crate.reply["missing_inputs"] == [{"path": "noise", "was": "deleted"}]
    assert "the quota had no room for it" in crate.methods


def test_calls_that_the_quota_has_no_room_to_record_are_not_replayed(serve, toy_server, tmp_path):
    alice = serve(toy_server, files={"quota": "1MB"}).user()
    alice.call("run_python", code="ask_a_tool = 1")
    session = Workspaces(alice.harness.settings).open(alice.caller, "read").session
    calls = ToolCallLog(session, session.history.steps()[0].id)
    for size in (400_000, 700_000):
        calls.append("toy", {}, {"result": "x" * size}, 0)
    assert [call.reply is not None for call in calls] == [True, False]
    assert alice.call("session_list")["used_bytes"] > 400_000
    crate = Export(alice, tmp_path / "unpacked")
    assert "were not recorded" in (crate.folder / "notebook.ipynb").read_text()


def test_the_notebook_makes_the_results_again_from_the_inputs_alone(alice, export):
    def run(code, **more):
        return alice.raw("run_python", code=code, **more)

    alice.call("file_write", path="in/a:b.txt", content="3 4")
    run(
        PATHLIB + "n = sum(map(int, Path('/session/in/a:b.txt').read_text().split()))",
        opens="in/a:b.txt",
    )
    run(PATHLIB + "n = 1000; Path('team.txt').write_text(str(n))", interpreter="two")
    run("n *= 6; 1 / 0")
    run("raise TimeoutError")
    run("Path('new').mkdir(); Path('new/n.txt').write_text(str(n))")
    alice.call("join", paths=["new/n.txt", "new/n.txt"], to="results/twice.txt")
    run("m = int(Path('results/twice.txt').read_text())", opens="results/twice.txt")
    run("Path('in/half.txt').write_text(str(m // 2))")
    run("Path('in/a:b.txt').rename('moved.txt')")
    crate = export()
    assert crate.reply["missing_inputs"] == []
    made = {"team.txt": "1000", "new/n.txt": "42", "in/half.txt": "2121"}
    for path in made:
        (crate.folder / "files" / path).unlink()
    ran = crate.run_notebook()
    assert ran.stdout.splitlines()[1:] == [f"same: {path}" for path in (*made, "moved.txt")], ran
    (work,) = crate.folder.glob("replay-*")
    assert {path: (work / path).read_text() for path in made} == made


def test_names_are_safe_and_distinct_on_any_system(alice, export):
    paths = [
        *("..\\..\\evil", "C:evil", "con.txt", "dot.", "Data/x", "data/x", "data/X", "a_b/c"),
        *("a?b", "é", "e\u0301", "methods.md", "ro-crate-metadata.json", "100%20.txt"),
    ]
    for path in paths:
        alice.files.save(path, path)
    root = alice.files.root
    (root / "link").symlink_to("methods.md")
    os.mkfifo(root / "pipe")
    (root / "line\nbreak").touch()
    (root / os.fsdecode(b"latin\xe9")).touch()
    crate = export()
    packed = [part for part in crate.linked("./", "hasPart") if part["@id"].startswith("files/")]
    held = {part["name"]: (crate.folder / unquote(part["@id"])).read_text() for part in packed}
    assert held == {path: path for path in paths}
    on_windows = {PureWindowsPath(name) for name in crate.names}
    assert len(on_windows) == len(crate.names)
    assert not any(".." in path.parts or ":" in str(path) for path in on_windows)
    assert {"files/_con.txt", "files/dot_", "files/é~2"} <= set(crate.names)
    left_out = {each["path"] for each in crate.reply["left_out"]}
    assert left_out == {"link", "pipe", "line\nbreak", "latin?"}


def test_users_text_stays_text(harness, tmp_path):
    markup = "`` <img src=x> [a](b) *c* `"
    user = harness.user(markup, session=markup, team=markup)
    user.call("file_write", path=markup, content="x")
    user.call("look_up", url=f"\n\n# {markup}")
    code = f'"""\n```\n````\n# {markup}\n"""\n'
    user.fails("run_python", code=f"{code}raise ArithmeticError({markup!r})", opens=[markup])
    user.fails("run_python", code=f"{code}raise TimeoutError")
    user.call("file_delete", path=markup)
    crate = Export(user, tmp_path / "unpacked")
    cells = json.loads((crate.folder / "notebook.ipynb").read_text())["cells"]
    prose = "\n\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")
    for text in (crate.methods, prose):
        blocks = MarkdownIt().parse(text)
        tokens = [token for block in blocks for token in block.children or [block]]
        assert {t.type for t in tokens if "img" in t.content} == {"code_inline", "fence"}
        assert markup in [token.content for token in tokens]
        assert not {token.type for token in tokens} & {"link_open", "em_open", "html_inline"}


def test_an_export_replaces_only_an_export_and_holds_none(alice, export):
    alice.call("file_write", path="mine.zip", content="my own")
    assert alice.fails("session_export", path="mine.zip").code == "conflict"
    assert alice.fails("session_export", path="results").code == "invalid_input"
    assert alice.fails("session_export", path="../out.zip").code == "outside_session"
    alice.call("session_export")
    alice.call("session_export", path="exports/crate.zip")
    alice.call("file_download_link", path="exports/crate.zip")
    alice.call("session_export", path="exports/crate.zip")
    crate = export()
    assert [name for name in crate.names if "/" in name] == ["files/mine.zip"]
    assert (crate.folder / "files/mine.zip").read_text() == "my own"
    assert [each["path"] for each in crate.reply["left_out"]] == ["export.zip"]


def test_an_export_past_the_quota_leaves_nothing_behind(serve, toy_server):
    alice = serve(toy_server, files={"quota": "3MB"}).user()
    alice.files.save("noise", os.urandom(2_000_000))
    assert alice.fails("session_export").code == "quota_exceeded"
    assert [entry.path for entry in alice.files.walk()] == ["noise"]


def test_an_empty_session_exports_and_holds_nothing_of_anothers(harness, export):
    harness.user("bob").call("file_write", path="secret", content="x")
    assert export().names == ["methods.md", "ro-crate-metadata.json"]


def test_an_earlier_export_that_was_read_is_not_called_deleted(alice, export):
    alice.call("file_write", path="a.txt", content="a")
    alice.result("session_export", path="first.zip")
    alice.call("file_download_link", path="first.zip")
    crate = json.dumps(export().entities)
    assert "left out" in crate and "deleted" not in crate
