import pytest

from labrack_shared import Caller, Forbidden, NotFound, Settings, file_history
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = [pytest.mark.anyio, pytest.mark.as_root]

ALICE = Caller("test", "alice", "Alice")


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(Settings(data_dir=tmp_path))


async def test_a_change_is_recorded_without_being_asked(workspaces):
    async with workspaces.open(ALICE, "write", tool="upload", arguments={"path": "a"}) as workspace:
        workspace.files.save("a", "x")
    async with workspaces.open(ALICE, "write", tool="copy") as workspace:
        with workspace.files.open("a") as source:
            workspace.files.save("b", source.read())
        workspace.files.unwatched().delete("a")
    copy, upload = file_history(workspace.session, "b").steps
    assert (upload.tool, upload.user, upload.arguments) == ("upload", "Alice", {"path": "a"})
    assert ([file.path for file in copy.inputs], copy.deleted) == (["a"], ["a"])


async def test_a_step_that_fails_keeps_what_it_wrote_and_its_error(workspaces):
    with pytest.raises(NotFound):
        async with workspaces.open(ALICE, "write", tool="tidy") as workspace:
            workspace.files.save("a", "x")
            workspace.files.delete("absent")
    (step,) = workspace.history.steps()
    assert (step.state, [file.path for file in step.outputs]) == ("failed", ["a"])


async def test_reading_changes_nothing(workspaces, tmp_path):
    written = workspaces.open(ALICE, "write")
    written.files.save("a", "x")
    written.session.close()
    (source := tmp_path / "source").write_text("y")
    async with workspaces.open(ALICE, "read") as workspace:
        for files in (workspace.files, workspace.files.unwatched(), written.session.files):
            with pytest.raises(Forbidden):
                files.save("a", "y")
            with pytest.raises(Forbidden):
                files.move_in(source, "a")
            with pytest.raises(Forbidden):
                files.delete("a")
        with workspace.files.open("a") as file:
            assert file.read() == b"x"
    assert (workspace.history.steps(), workspace.session.marker.generation()) == ([], None)


async def test_reading_makes_no_session(workspaces):
    async with workspaces.open(ALICE, "read") as workspace:
        assert (list(workspace.jobs.all()), workspace.files.exists("a")) == ([], False)
    assert workspaces.user_ids() == []
