import gzip
import io
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labrack_shared.errors import InvalidInput, LabrackError, OutsideSession, QuotaExceeded
from labrack_shared.identity import Caller
from labrack_shared.paths import MAX_DEPTH, split_path
from labrack_shared.settings import Settings
from labrack_shared.storage import confine
from labrack_shared.text import SAMPLE_BYTES, decode_text
from labrack_shared.workspace.workspaces import Workspaces

pytestmark = pytest.mark.as_root  # Root gives a session's files to the sandbox's user.

ALICE = Caller("test", "alice")


@pytest.fixture
def workspaces(tmp_path):
    return Workspaces(Settings(data_dir=tmp_path / "data", files={"quota": "1MB"}))


@pytest.fixture
def files(workspaces):
    return workspaces.open(ALICE, "write").files


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "secret").write_text("secret")
    return folder


def pin(files, path):
    with files.pinned(path) as pinned:
        return pinned.read_text()


OPERATIONS = {
    "open": lambda files, path: files.open(path).close(),
    "pin": pin,
    "save": lambda files, path: files.save(path, "changed"),
    "delete": lambda files, path: files.delete(path),
    "stat": lambda files, path: files.stat(path),
    "entries": lambda files, path: files.entries(path),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_path_leaves_the_session(files, outside, operation):
    (files.root / "door").symlink_to(outside)
    escapes = ("../x", "a/../../x", "/session/../x", "//x", f"{outside}/secret", "door/secret")
    for path in escapes:
        with pytest.raises(OutsideSession):
            OPERATIONS[operation](files, path)
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("secret", "secret")]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["..", ".", "", "a", "session", "\0", "\\", "é", " "])))
def test_any_path_is_refused_or_plain(parts):
    try:
        found = split_path("/".join(parts))
    except (InvalidInput, OutsideSession):
        return
    assert not {"", ".", ".."} & set(found)
    assert "\0" not in "".join(found)


def test_a_planted_link_is_replaced_or_removed_but_never_followed(files, outside):
    for name in ("read", "write", "delete"):
        (files.root / name).symlink_to(outside / "secret")
    for operation in ("open", "pin"):
        with pytest.raises(OutsideSession, match="is a link"):
            OPERATIONS[operation](files, "read")
    files.save("write", "mine")
    files.delete("delete")
    assert [(entry.path, entry.kind) for entry in files.walk()] == [
        ("read", "link"),
        ("write", "file"),
    ]
    assert (outside / "secret").read_text() == "secret"


def test_swapping_a_folder_for_a_link_never_wins_the_race(files, outside):
    files.save("real/secret", "mine")
    (files.root / "link").symlink_to(outside)
    stop = threading.Event()

    def swap():
        while not stop.is_set():
            for name in ("real", "link"):
                os.rename(files.root / name, files.root / "x")
                os.rename(files.root / "x", files.root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    seen = set()
    try:
        for _ in range(3000):
            try:
                with files.open("x/secret") as file:
                    seen.add(file.read())
            except LabrackError as error:
                seen.add(error.code)
    finally:
        stop.set()
        swapper.join()
    assert seen and b"secret" not in seen


def test_a_planted_pipe_is_refused_without_waiting(files):
    os.mkfifo(files.root / "pipe")
    with pytest.raises(InvalidInput, match="a pipe"):
        files.open("pipe")


def test_paths_copied_from_the_sandbox_mean_the_same_file(files):
    assert files.save("/session/./a//b.txt", "x") == "a/b.txt"
    assert pin(files, "a/c/../b.txt") == "x"


def test_files_and_folders_are_not_confused(files):
    files.save("a/b", "x")
    with pytest.raises(InvalidInput, match="'a' is a folder"):
        files.save("a", "x")
    with pytest.raises(InvalidInput, match="'a/b' is a file"):
        files.save("a/b/c", "x")
    with pytest.raises(InvalidInput, match="folder itself"):
        files.delete(".")
    assert pin(files, "a/b") == "x"


def test_a_write_that_breaks_off_changes_nothing(workspaces, files):
    files.save("a", "before")
    with pytest.raises(ConnectionError), files.write("a") as file:
        file.write(b"half")
        raise ConnectionError
    assert pin(files, "a") == "before"
    assert list(workspaces.open(ALICE, "read").files.staging.iterdir()) == []


def test_a_text_wrapper_may_close_what_it_writes(files):
    with files.write("a") as file, io.TextIOWrapper(file, "utf-8") as text:
        text.write("µ")
    assert pin(files, "a") == "µ"


def test_the_quota_spans_a_users_sessions_and_no_one_elses(workspaces, files):
    other = workspaces.open(Caller("test", "alice", session_id="other"), "write").files
    files.save("a", os.urandom(600_000))
    with pytest.raises(QuotaExceeded, match=r"quota of 1\.0 MB"):
        other.save("b", os.urandom(600_000))
    assert other.entries() == []
    workspaces.open(Caller("test", "bob"), "write").files.save("b", os.urandom(600_000))
    files.delete("a")
    other.save("b", os.urandom(600_000))


def test_a_locked_or_very_deep_folder_is_counted_and_can_be_deleted(files):
    folder = os.open(files.root, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("deeper", dir_fd=folder)
        folder, parent = os.open("deeper", os.O_RDONLY, dir_fd=folder), folder
        os.close(parent)
    os.close(folder)
    assert len(list(files.walk())) == MAX_DEPTH + 2
    files.delete("deeper")

    files.save("locked/in/data", os.urandom(500_000))
    for path in ("locked/in", "locked"):
        (files.root / path).chmod(0)
    assert files.quota.used(fresh=True) > 500_000
    (files.root / "locked").chmod(0)
    files.delete("locked")
    assert files.quota.used(fresh=True) < 100_000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(files, encoding, pack):
    files.save("a", pack("5 µM at 37 °C\r\nMüller\r\n".encode(encoding)))
    with files.open_text("a") as text:
        assert text.read() == "5 µM at 37 °C\nMüller\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(range(256)) * 4, "not a text file"),
        (gzip.compress(b"ACGT" * 999)[:-12], "damaged gzip"),
        ("µ".encode() + b"a" * 300_000 + b"\xb5", "not utf-8 text"),
    ],
    ids=["binary", "cut short", "mixed"],
)
def test_what_is_not_text_is_named(files, content, cause):
    files.save("a", content)
    with pytest.raises(InvalidInput, match=cause), files.open_text("a") as text:
        text.read()


CUT_AT_THE_SAMPLES_END = [start.ljust(SAMPLE_BYTES - 1, "x") + "µg\n" for start in ("# ", "ab ")]


@pytest.mark.parametrize(
    "text",
    [
        "BMI,age\n22,40\n",
        "ID3 ± 1\n",
        "MZ\t1\n",
        "RIFF",
        "a,mg\n" * 50_000 + "z,µg\n",
        *CUT_AT_THE_SAMPLES_END,
    ],
    ids=["bitmap", "mp3", "program", "wave", "late µ", "cut µ", "cut µ, indented"],
)
def test_a_texts_start_does_not_mislead(files, text):
    files.save("a", text)
    with files.open_text("a") as read:
        assert read.read() == text


def test_a_closed_folder_swapped_for_a_link_is_not_unlocked(files, outside):
    (outside / "secret").chmod(0o400)
    (files.root / "swapped").symlink_to(outside / "secret")
    assert not confine.unlock_folder(files.root / "swapped", files.root)
    assert (outside / "secret").stat().st_mode & 0o777 == 0o400


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_reply_is_decoded_as_a_file_is(files, encoding):
    content = "dose,unit\n5,µg/mL\n".encode(encoding)
    with files.open_text(files.save("a", content)) as file:
        assert decode_text(content) == file.read() == "dose,unit\n5,µg/mL\n"


def test_a_declared_charset_is_believed_where_it_fits():
    assert decode_text("濃度".encode("shift_jis"), "shift_jis") == "濃度"
    assert decode_text("a\tb\n1\t2\n".encode("utf-16-le"), "utf-8") == "a\tb\n1\t2\n"
    assert decode_text("5 µg".encode(), "no-such-charset") == "5 µg"
    assert decode_text(b"\x89PNG\r\n\x1a\n" + bytes(range(256))) is None


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_longer_than_the_sample_is_read_in_its_encoding(files, encoding):
    text = "well,5 µg\r\n" * 40_000
    with files.open_text(files.save("a", text.encode(encoding)), newline="") as file:
        assert file.read() == text
