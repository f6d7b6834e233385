"""A page of a large folder comes from an index, and is what a walk would give."""

import gc
import itertools
import os
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest

from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.storage.confine import unlock_tree
from labrack_shared.storage.listings import Listings
from labrack_shared.storage.sizes import FEW
from labrack_shared.workspace.file_totals import totals_of
from labrack_shared.workspace.stored_files import files_at, status_of_each
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.as_root  # Permissions close a folder to an ordinary user alone.

NAMES = ("a", "a.txt", "B", "b", "é", "new\nline", "z")


@pytest.fixture
def files(tmp_path):
    files = Workspaces(Settings(data_dir=tmp_path)).open(Caller("test", "alice"), "write").files
    fill(files.root)
    yield files
    unlock_tree(tmp_path)  # Or the later run of pytest that removes this folder would fail.


def fill(root):
    for n in range(FEW):
        (root / f"f{n}").touch()


def change(root, chance):
    """As code would, which tells nobody."""
    path, other = (root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3))) for _ in "ab")
    chance.choice(
        [
            lambda: path.mkdir(parents=True),
            lambda: path.mkdir(parents=True),
            lambda: path.write_text("x" * chance.randrange(9)),
            lambda: path.symlink_to("nowhere"),
            lambda: path.rename(other),
            lambda: path.rename(other),
            lambda: path.unlink(),
            lambda: shutil.rmtree(path),
            lambda: path.is_dir() and path.chmod(chance.choice([0, 0o400, 0o755, 0o755])),
        ]
    )()


def changes(root, rounds):
    chance = random.Random(1)
    for _ in range(rounds):
        for _ in range(chance.choice([0, 1, 3, 12])):
            try:
                change(root, chance)
            except OSError:
                continue
        yield chance


def test_pages_follow_every_change(files):
    for chance in changes(files.root, 80):
        for recursive, whole in ((True, list(files.walk())), (False, files.entries())):
            offset = chance.choice([0, chance.randrange(12), len(whole) - chance.randrange(20)])
            entries, total = files.page("", offset, recursive)
            assert (list(itertools.islice(entries, 40)), total) == (whole[offset:][:40], len(whole))
    whole.sort(key=lambda entry: (entry.kind != "folder", entry.path.casefold()))
    assert list(files.page("", 2, folders_first=True)[0]) == whole[2:]


@pytest.mark.parametrize("watches", [0, 3])
def test_folders_without_a_watch_are_followed_too(files, watches):
    """As on NFS, or with more folders than watches."""
    listings, folder = Listings(watches), os.open(files.root, os.O_RDONLY)
    for chance in changes(files.root, 50):
        time.sleep(chance.choice([0, 0, 0.03]))
        paths = listings.of(folder, "", str.isprintable).paths("", 0)
        assert list(paths) == [entry.path for entry in files.walk()]
    os.close(folder)


def test_a_folder_that_has_not_changed_is_not_read_again(files):
    (files.root / "kept").mkdir()
    (files.root / "kept/a").touch()
    listings, folder = Listings(), os.open(files.root, os.O_RDONLY)
    before = listings.of(folder, "", str.isprintable)
    assert listings.of(folder, "", str.isprintable) is before
    (files.root / "more").touch()
    after = listings.of(folder, "", str.isprintable)
    os.close(folder)
    assert after.total == before.total + 1
    assert after.below["kept"] is before.below["kept"]
    assert after.names[0] is before.names[0]


def test_totals_follow_every_change_and_every_write(files):
    with open(files.root / "log", "ab", buffering=0) as log:
        for chance in changes(files.root, 30):
            log.write(b"x" * chance.choice([0, 0, 5]))
            found = dict(status_of_each(files.root, sorted(files_at(files.root, "")[0])))
            latest = sorted(found, key=lambda path: -found[path].st_mtime_ns)[:3]
            totals, size = totals_of(files.root), sum(status.st_size for status in found.values())
            assert (totals.files, totals.size, totals.latest) == (len(found), size, latest)


def test_more_changes_than_the_kernel_keeps_are_not_lost(files):
    assert files.page("", 0)[1] == FEW
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for _ in range(min(int(limit.read()), 100_000) // 4 + 1):
            os.rename(files.root / "f0", files.root / "away")
            os.rename(files.root / "away", files.root / "f0")
    (files.root / "last").touch()
    assert files.page("", 0)[1] == FEW + 1


def test_a_new_folder_with_the_inode_of_a_deleted_one_has_its_own_names(files):
    for name in ("one", "two"):
        (folder := files.root / "folder").mkdir()
        fill(folder)
        (folder / name).touch()
        assert [entry.path for entry in files.page("folder", FEW)[0]] == [f"folder/{name}"]
        shutil.rmtree(folder)


def watches_held():
    count = 0
    for info in Path("/proc/self/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            count += info.read_text().count("inotify wd:")
    return count


def test_folders_that_are_moved_away_give_their_watches_back(files, tmp_path):
    gc.collect()
    listings, folder, before = Listings(10), os.open(files.root, os.O_RDONLY), watches_held()
    for n in range(30):
        (files.root / "out").mkdir()
        listings.of(folder, "", str.isprintable)
        (files.root / "out").rename(tmp_path / f"away{n}")
    os.close(folder)
    assert watches_held() - before <= 10
