"""Code in shared sessions, on every backend."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox_backends import BackgroundProcess, harness, python, r

from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces


class Project:
    """A new owner's session, with a table in it."""

    def __init__(self, server):
        self.server, self.name = server, uuid.uuid4().hex[:12]
        self.owner = server.user(self.name, session="s")
        self.owner.files.save("a.csv", "x,y\n1,2\n2,4\n")
        self.workspaces = Workspaces(server.settings)

    def member(self, role):
        user = self.server.user(uuid.uuid4().hex, session=f"@{self.name}/s")
        self.share(user, role)
        return user

    def share(self, user, role):
        reply = self.owner.call("session_share", member=f"user:{user.caller.name}", role=role)
        assert "still_stopping" not in reply

    def opened_by(self, user):
        return self.workspaces.open(user.caller, "read")

    def on_disk(self):
        folders = self.opened_by(self.owner).session.stored_in
        paths = (path for folder in folders for path in folder.rglob("*"))
        locks = ("members", "locks")
        others = (
            p for p in paths if p.suffix != ".lock" and not {p.name, p.parent.name} & {*locks}
        )
        return {path: path.lstat().st_mtime_ns for path in others}


@pytest.fixture(scope="module")
def server(backend, tmp_path_factory):
    with harness(tmp_path_factory.mktemp("members"), backend, files={"quota": "10MB"}) as running:
        yield running


@pytest.fixture
def project(server):
    return Project(server)


def test_taking_a_share_back_ends_that_members_code_and_no_others(project):
    writer, reader = project.member("writer"), project.member("reader")
    python(project.owner, "x = 1")
    processes = {user: BackgroundProcess().start(user) for user in (writer, reader)}
    assert python(writer, "'x' in dir()")["value"] == "False"
    project.share(writer, "reader")
    assert [process.alive() for process in processes.values()] == [False, True]
    failure = writer.fails("run_python", code="open('new', 'w')")
    assert failure.reply["notes"][0].endswith("You are now a reader of the session.")
    project.share(reader, "none")
    assert not processes[reader].alive()
    assert reader.fails("run_python", code="1").code == "not_found"
    assert python(project.owner, "x")["value"] == "1"


@pytest.mark.heavy
def test_closing_and_revoking_end_one_persons_code_and_deleting_ends_all(project):
    owner, writer, reader = project.owner, project.member("writer"), project.member("reader")
    users = (owner, writer, reader, writer.in_session("own"))
    processes = {user: BackgroundProcess().start(user) for user in users}
    for user in (owner, writer, reader):
        user.call("session_close")
        processes[user].wait_for_end()
        assert [other for other in users if not processes[other].alive()] == [user]
        processes[user].start(user)
    project.workspaces.people.stop_code(writer.caller.user_id)
    for user in users[1::2]:
        processes[user].wait_for_end()
    assert [processes[user].alive() for user in users] == [True, False, True, False]
    processes[writer].start(writer)
    owner.call("session_close", delete_files=True)
    assert not any(process.alive() for process in processes.values())


@pytest.mark.heavy
def test_a_raised_role_starts_an_interpreter_that_can_write(project):
    python(member := project.member("reader"), "x = 1")
    project.share(member, "writer")
    reply = python(member, "open('new', 'w').close()")
    assert reply["files"] == ["new"]
    assert reply["notes"][0].endswith("You are now a writer of the session.")


@pytest.mark.heavy
def test_a_writer_fills_the_owners_quota_and_a_reader_their_own(project):
    writer, reader = project.member("writer"), project.member("reader")
    fill = "open('{}', 'wb').write(bytes(11 * 10**6)); import time; time.sleep(20)"
    python(project.owner, "x = 1")
    assert "past your quota" in reader.fails("run_python", code=fill.format("/own/big")).message
    assert python(project.owner, "x")["value"] == "1"
    python(at_home := writer.in_session("own"), "x = 2")
    failure = writer.fails("run_python", code=fill.format("big"))
    assert failure.message.startswith("The session owner's files take")
    assert "past your quota" in project.owner.fails("run_python", code="1").message
    assert python(at_home, "x")["value"] == "2"


def test_a_readers_code_reads_the_session_and_writes_in_its_own(project):
    reader = project.member("reader")
    before = project.on_disk()
    reply = python(reader, "open('/own/a.csv', 'w').write(open('a.csv').read().upper())")
    assert reply["files"] == ["/own/a.csv"]
    (step,) = project.opened_by(reader).history.steps()
    (read,) = step.inputs
    assert (read.path, len(read.sha256)) == (f"/sessions/@{project.name}:s/a.csv", 64)
    reply = reader.result("run_shell", command="pwd; echo new > /own/a.csv; mkdir d || rm a.csv")
    assert (reply["stdout"], reply["files"]) == ("/session\n", ["/own/a.csv"])
    assert "Write to /own" in reply["notes"][0]
    assert "undo" in reply
    assert reader.call("file_versions", path="/own/a.csv")["total"] == 2
    code = "import sqlite3; sqlite3.connect('new.db')"
    assert "Write to /own" in reader.fails("run_python", code=code).next_step
    assert reader.call("sandbox_reset") == {"reset": ["python"]}
    assert project.on_disk() == before


@pytest.mark.heavy
def test_a_readers_figures_are_shown_and_saved_in_their_own_session(project):
    reader = project.member("reader")
    before = project.on_disk()
    cells = {
        "run_python": "import labrack; labrack.read_table('a.csv').plot('x', 'y');",
        "run_r": "plot(labrack$read_table('a.csv'))",
    }
    for number, (tool, code) in enumerate(cells.items(), 1):
        result = reader.raw(tool, code=code)
        assert result.structured_content["files"] == [f"/own/figures/figure-{number}.png"]
        assert [block.type for block in result.content] == ["text", "image"]
        step = project.opened_by(reader).history.steps()[-1]
        assert [file.path for file in step.inputs] == [f"/sessions/@{project.name}:s/a.csv"]
    assert "Write to /own" in reader.fails("run_r", code="write.csv(1, 'b.csv')").next_step
    code = "write.csv(data.frame(n = 3), '/own/b.csv'); labrack$read_table('/own/b.csv')$n"
    assert r(reader, code)["value"] == "[1] 3"
    options = {"path": "a.csv", "kind": "line", "x": "x", "y": "y"}
    paths = [reader.call("plot", **options, output=to)["path"] for to in (None, None, "a.svg")]
    assert paths == ["/own/figures/a-line.png", "/own/figures/a-line-2.png", "/own/a.svg"]
    assert project.on_disk() == before


@pytest.mark.heavy
def test_tools_that_only_look_make_no_session(project):
    for user in (project.member("reader"), project.server.user(uuid.uuid4().hex)):
        user.call("calculate", expression="1 + 1")
        user.call("sandbox_reset")
        assert user.call("package_list", query="pandas")["total"]
        assert project.workspaces.sessions_of(user.caller.user_id) == []


@pytest.mark.heavy
def test_a_call_that_waits_for_its_interpreter_says_so(project):
    owner, code = project.owner, "import time; open('started', 'w').close(); time.sleep(0.8)"
    with ThreadPoolExecutor() as threads:
        first = threads.submit(python, owner, code)
        eventually(lambda: owner.files.exists("started"))
        assert python(owner, "1")["waited"].endswith("for another call in this interpreter.")
    assert "waited" not in first.result()
