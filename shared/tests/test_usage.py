"""The running figure of disk use. A file placed by hand shows whether its session was walked."""

import os
import shutil

import pytest

from labrack_shared.errors import QuotaExceeded
from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.storage.sizes import FEW
from labrack_shared.workspace import deleting
from labrack_shared.workspace.housekeeping import Housekeeping
from labrack_shared.workspace.workspaces import Workspaces

MB = 10**6
ALICE = Caller("test", "alice")


class Process:
    """What one process has of a data folder."""

    def __init__(self, folder, quota="10TB"):
        self.workspaces = Workspaces(Settings(data_dir=folder, files={"quota": quota}))
        self.quota = self.workspaces.quota(ALICE.user_id)

    def open(self, name):
        return self.workspaces.open(Caller("test", "alice", session_id=name), "write")

    @property
    def megabytes(self):
        return round(self.quota.used() / MB)

    def later(self):
        """Housekeeping, once it is due."""
        with self.quota.usage.ledger.open() as figure:
            figure.since -= 3600
        Housekeeping(self.workspaces).reconcile_usage()


def place(folder, name, megabytes):
    (folder / name).write_bytes(os.urandom(megabytes * MB))


def test_a_new_process_walks_only_the_sessions_that_have_changed(tmp_path):
    first = Process(tmp_path)
    (old := first.open("old").files).save("a", os.urandom(MB))
    first.later()
    place(old.root, "by hand", 4)
    second = Process(tmp_path)
    second.open("new").files.save("b", os.urandom(2 * MB))
    second.later()
    assert first.megabytes == second.megabytes == 3
    Housekeeping(second.workspaces).audit_usage()
    assert first.megabytes == 3
    with first.quota.usage.ledger.open() as figure:
        figure.audited -= 25 * 3600
    Housekeeping(second.workspaces).audit_usage()
    assert first.megabytes == 7


def test_a_large_session_is_not_walked_for_a_write_or_a_deletion(tmp_path):
    process = Process(tmp_path)
    files = process.open("large").files
    for n in range(FEW):
        (files.root / str(n)).touch()
    process.later()
    place(files.root, "by hand", 8)
    for path, megabytes in (("a", 1), ("a", 2), ("folder/b", 3)):
        files.save(path, os.urandom(megabytes * MB))
    assert process.megabytes == 5
    files.delete("folder")
    assert process.megabytes == 2
    files.delete("a")
    assert process.megabytes == 0
    process.later()
    assert process.megabytes == 8


def test_a_session_is_measured_for_as_long_as_work_runs_there(tmp_path):
    process = Process(tmp_path)
    workspace = process.open("job")
    with workspace.at_work():
        process.later()
        place(workspace.files.root, "result", 2)
    Process(tmp_path).later()  # The job was killed, and has told nobody.
    assert process.quota.usage.figure.measured // MB == 2
    process.later()
    assert not any((tmp_path / "unmeasured").iterdir())


def test_nothing_is_refused_by_a_figure_that_has_drifted(tmp_path):
    process = Process(tmp_path, "3MB")
    (old := process.open("old").files).save("a", os.urandom(2 * MB))
    new = process.open("new").files
    with pytest.raises(QuotaExceeded):
        new.save("b", os.urandom(2 * MB))
    (old.root / "a").unlink()
    new.save("b", os.urandom(2 * MB))
    assert process.megabytes == 2


@pytest.mark.parametrize("damage", [None, b"", b'{"measured": 1'])
@pytest.mark.parametrize("pattern", ["*.figure", "*.json"])
def test_lost_records_are_made_anew(tmp_path, pattern, damage):
    process = Process(tmp_path, "3MB")
    process.open("old").files.save("a", os.urandom(2 * MB))
    process.later()
    (record,) = (tmp_path / "usage").glob(pattern)
    record.unlink() if damage is None else record.write_bytes(damage)
    files = process.open("new").files
    assert process.megabytes == 2
    with pytest.raises(QuotaExceeded):
        files.save("b", os.urandom(2 * MB))


def test_shared_packages_count_once_until_their_last_session_is_deleted(tmp_path):
    process = Process(tmp_path)
    place(tmp_path, "download", 2)
    sessions = [process.open(name).session for name in ("one", "two")]
    for session in sessions:
        process.later()
        session.prepare()
        session.environment.make_folders()
        (layer := session.environment.layers / "pypi-1").mkdir()
        os.link(tmp_path / "download", layer / "library")
        session.files.root.joinpath("notes").touch()
        assert process.megabytes == 2
    for session, left in zip(sessions, (2, 0), strict=True):
        deleted = deleting.delete_session(process.workspaces, session)
        assert process.megabytes == left
    deleting.restore_session(process.workspaces, ALICE, deleted)
    assert process.megabytes == 2


def test_changes_are_measured_although_their_flag_was_lost(tmp_path):
    """As after a full disk, or a restore without `unmeasured/`."""
    process = Process(tmp_path)
    process.open("old")
    process.later()
    files = process.open("old").files
    files.save("first", "")
    (tmp_path / "unmeasured" / ALICE.user_id).unlink()
    files.save("a", os.urandom(2 * MB))
    process.later()
    assert process.quota.usage.figure.measured // MB == 2


def test_a_restored_backup_is_measured_anew(tmp_path):
    """Its files may take other room there: here, one was sparse."""
    process = Process(tmp_path / "data")
    with (process.open("old").files.root / "sparse").open("wb") as file:
        file.truncate(2 * MB)
    process.later()
    assert process.megabytes == 0
    shutil.copytree(tmp_path / "data", tmp_path / "restored")
    assert Process(tmp_path / "restored").megabytes == 2
