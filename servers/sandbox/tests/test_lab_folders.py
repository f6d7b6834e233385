"""Lab folders in boxes, on every backend."""

import hashlib
import os
import subprocess
from contextlib import contextmanager

import pytest
from sandbox_backends import harness, python, r

from labrack_shared.workspace.workspaces import Workspaces

FILES = {
    "disk/sequencing/run1/a.csv": "id,od\n007,1.5\n",
    "disk/sequencing/private/key": "private",
    "disk/sequencing/private/open/notes": "notes",
    "disk/reference/genome": "genome",
    "disk/clinical/patients": "patients",
    "disk/ref/genome": "no lab folder",
    "far/away/atlas/map": "map",
    "twins/one/f": "one",
    "twins/two/f": "two",
}
LINKS = {
    "disk/sequencing/latest": "run1",
    "disk/sequencing/absolute": "{}/disk/reference/genome",
    "disk/sequencing/absolute.csv": "{}/disk/sequencing/run1/a.csv",
    "disk/sequencing/by_setting": "{}/atlas/map",
    "disk/sequencing/run1/sibling": "../../reference/genome",
    "disk/sequencing/cousin": "../../far/away/atlas/map",
    "disk/sequencing/inner": "private/open/notes",
    "disk/sequencing/others": "../clinical/patients",
    "disk/sequencing/masked": "{}/disk/sequencing/private/key",
    "disk/sequencing/to_session": "/session/mine",
    "twins/one/stray": "../ref/genome",
    "twins/one/twin": "../two/f",
    "atlas": "far/away/atlas",
}
FOLDERS = {
    "seq": ("disk/sequencing", "seq"),
    "ref": ("disk/reference", "all"),
    "atlas": ("atlas", "all"),
    "open": ("disk/sequencing/private/open", "all"),
    "unplugged": ("no/disk", "all"),
    "private": ("disk/sequencing/private", "clinic"),
    "clinical": ("disk/clinical", "clinic"),
    "two": ("twins/one", "twins"),
    "one": ("twins/two", "twins"),
}


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    top = tmp_path_factory.mktemp("disks")
    for path, text in FILES.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)
    for path, target in LINKS.items():
        (top / path).symlink_to(target.format(top))
    subprocess.run(["chmod", "-R", "a+rwX", top], check=True)
    return top


@pytest.fixture(scope="module")
def lab(backend, disks):
    folders = [
        {"name": name, "path": disks / path, "allowed_groups": [group]}
        for name, (path, group) in FOLDERS.items()
    ]
    data = disks / "disk/sequencing" / backend["backend"]
    with harness(data, backend, files={"folders": folders}) as running:
        yield running


@pytest.fixture(scope="module")
def alice(lab):
    return lab.user("alice", groups=["seq", "all"])


def shell(user, command):
    return user.result("run_shell", command=command)


def inputs_of(user):
    step = Workspaces(user.harness.settings).open(user.caller, "read").history.steps()[-1]
    return {file.path: file.sha256 for file in step.inputs}


def test_they_are_real_folders_and_hold_nothing_of_others(alice, disks):
    found = shell(alice, "find /lab/seq /lab/ref -type f | sort")["stdout"].split()
    assert found == ["/lab/ref/genome", "/lab/seq/private/open/notes", "/lab/seq/run1/a.csv"]
    assert shell(alice, f"ls {disks}/disk")["stdout"].split() == ["reference", "sequencing"]
    assert "clinical" not in shell(alice, "ls /lab; cat /proc/self/mountinfo")["stdout"]


def test_links_lead_where_they_do_for_the_file_tools(alice):
    alice.files.save("mine", "mine")
    names = [path.removeprefix("disk/sequencing/") for path in LINKS if "sequencing" in path]
    paths = [f"/lab/seq/{name}" for name in names if name != "latest"] + ["/lab/seq/latest/a.csv"]
    expected = {path: alice.raw("file_read", path=path).structured_content for path in paths}
    contents = {path: shell(alice, f"cat {path}")["stdout"] for path in paths}
    assert contents == {path: reply.get("content", "") for path, reply in expected.items()}
    assert sum(map(bool, contents.values())) == 7


@pytest.mark.heavy
def test_a_link_never_leads_to_the_folder_that_has_its_targets_name(lab, backend):
    twins = lab.user("twins", groups=["twins", "all"])
    twin = "two" if backend["backend"] == "bubblewrap" else ""
    assert shell(twins, "cat /lab/two/stray /lab/two/twin")["stdout"] == twin
    assert shell(twins, "cat /lab/two/f /lab/one/f")["stdout"] == "onetwo"


@pytest.mark.heavy
def test_a_link_works_below_the_part_of_a_folder_that_is_searched(backend, tmp_path):
    for number in range(600):
        (tmp_path / f"runs/{number}/deep").mkdir(parents=True)
    (tmp_path / "runs/0/deep/link").symlink_to("../../../genomes/human")
    (tmp_path / "genomes").mkdir()
    (tmp_path / "genomes/human").write_text("ACGT")
    folders = [
        {"name": name, "path": tmp_path / path, "allowed_groups": ["a"]}
        for name, path in (("seq", "runs"), ("ref", "genomes"))
    ]
    with harness(tmp_path, backend, files={"folders": folders}) as running:
        assert shell(running.user(groups=["a"]), "cat /lab/seq/0/deep/link")["stdout"] == "ACGT"


def test_they_are_read_only(alice, disks):
    failure = alice.fails("run_python", code="open('/lab/seq/new', 'w')")
    assert failure.next_step == "Lab folders are read-only. Write in the session's folder."
    for folder in ("/lab", "/lab/seq/private", disks / "disk/sequencing"):
        assert "Read-only" in shell(alice, f"mkdir {folder}/new")["stderr"]


def test_reads_are_inputs_and_a_large_one_is_not_hashed(alice, disks):
    with (large := disks / "far/away/atlas/large").open("w") as file:
        file.truncate(50 * 10**9)
    (deep := disks.joinpath("far/away/atlas", *"d" * 70)).mkdir(parents=True)
    (deep / "f").write_text("deep")
    command = f"""ln -sf /lab/seq/absolute here; cat here /lab/atlas/{"d/" * 70}f
    head -c 0 {large}; cd /lab/seq/run1; cat ../../open/notes none; wc -c < a.csv"""
    assert shell(alice, command)["stdout"] == "genomedeepnotes14\n"
    inputs = inputs_of(alice)
    assert inputs.pop("/lab/atlas/large") is None
    assert inputs.pop("/lab/seq/absolute") == hashlib.sha256(b"genome").hexdigest()
    assert list(inputs) == ["/lab/open/notes", "/lab/seq/run1/a.csv"]
    large.unlink()


@pytest.mark.heavy
def test_read_table_reads_them(alice):
    code = "import labrack; labrack.read_table('/lab/seq/latest/a.csv').id[0]"
    assert python(alice, code)["value"] == "'007'"
    assert list(inputs_of(alice)) == ["/lab/seq/latest/a.csv"]
    code = "file.symlink('/lab/seq/absolute.csv', 't.csv'); labrack$read_table('t.csv')$id"
    assert r(alice, code)["value"] == '[1] "007"'
    assert r(alice, "labrack$read_table('/lab/seq/absolute.csv')$od")["value"] == "[1] 1.5"
    assert list(inputs_of(alice)) == ["/lab/seq/absolute.csv"]
    code = "labrack.read_table('/lab/clinical/patients')"
    assert "no lab folder 'clinical'" in alice.fails("run_python", code=code).message


def test_a_folder_that_is_missing_is_named(alice):
    (note,) = shell(alice, "ls /lab/unplugged")["notes"]
    assert note.startswith("/lab/unplugged could not be reached")


def test_an_interpreter_does_not_keep_the_folders_of_another_token(lab):
    code = "import os; kept = 1; os.listdir('/lab')"
    assert python(lab.user("bob", groups=["seq"]), code)["value"] == "['seq']"
    reply = python(lab.user("bob"), "import os; os.path.exists('/lab'), 'kept' in dir()")
    assert reply["value"] == "(False, False)"
    assert reply["notes"][0].endswith("Your lab folders have changed.")


@contextmanager
def mounted(folder, engine):
    """A file system of its own at `folder`, which the Docker engine sees too."""
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
    try:
        (folder / "f").write_text("below")
        if engine and not os.path.exists(f"/proc/{engine.process.pid}/root{folder}/f"):
            inside = ["nsenter", f"--mount=/proc/{engine.process.pid}/ns/mnt", "sh", "-c"]
            command = 'mount -t tmpfs -o size=1m tmpfs "$0" && printf below > "$0/f"'
            subprocess.run([*inside, command, folder], check=True)
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.heavy
def test_mounts_within_them_are_read_only_or_masked(request, backend, tmp_path):
    engine = request.getfixturevalue("docker_engine") if "docker_url" in backend else None
    seq, closed = tmp_path / "seq", tmp_path / "closed"
    (closed / "private").mkdir(parents=True)
    closed.chmod(
        0o700
    )  # The box's user cannot enter it, which must not keep the box from starting.
    groups = {seq: "a", closed: "a", seq / "private": "b", closed / "private": "b"}
    folders = [
        {"name": f"{path.name}{n}", "path": path, "allowed_groups": [group]}
        for n, (path, group) in enumerate(groups.items())
    ]
    with (
        mounted(seq / "disk 2", engine),
        mounted(seq / "private/disk", engine),
        harness(tmp_path, backend, files={"folders": folders}) as running,
    ):
        command = "cd /lab/seq0; cat */f */*/f; touch 'disk 2/new'; ls /lab/closed1"
        reply = shell(running.user(groups=["a"]), command)
    assert reply["stdout"] == "below"
    assert "new': Read-only" in reply["stderr"].replace("’", "'")
    assert "Permission denied" in reply["stderr"]
