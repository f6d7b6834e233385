import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from synthetic_repository import FILES, commit, git, git_server, make_repository

from labrack_hpc.budget import RepositoryBudget
from labrack_hpc.git import Git
from labrack_hpc.server import server
from labrack_hpc.settings import Repositories

LOOPBACK = {"allowed_hosts": ["127.0.0.1"]}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("served") / "toy")


@pytest.fixture
def alice(serve):
    return serve(server, outbound=LOOPBACK).user()


def upload(user, folder):
    return Path(shutil.copytree(folder, user.files.root / "toy", symlinks=True))


def assert_describes_the_toy(report):
    assert (report["files"], report["problems"]) == (len(FILES), [])
    assert report["bytes"] == sum(len(text.encode()) for text in FILES.values())
    lines = {row["language"]: (row["files"], row["lines"]) for row in report["languages"]}
    assert (lines["Python"], lines["R"], lines["Nextflow"]) == ((2, 4), (1, 1), (1, 1))
    assert {"path": "src/", "files": 2, "bytes": 34} in report["layout"]
    assert report["licenses"] == [{"path": "LICENSE", "license": "MIT"}]
    (manifest,) = report["dependencies"]
    packages = [(package["name"], package["version"]) for package in manifest["packages"]]
    assert packages == [("numpy", ">=2"), ("pandas", "")]
    assert report["tests"]["paths"] == ["tests/test_count.py"]
    assert [row["system"] for row in report["ci"]] == ["GitHub Actions"]
    assert report["workflows"] == [{"system": "Nextflow", "files": 1, "paths": ["main.nf"]}]
    assert report["notebooks"][0]["code_cells"] == 2
    cff, readme = report["citation"]
    assert (cff["title"], cff["version"], cff["authors"]) == ("Synthetic", "1.10", ["alice"])
    assert readme["dois"] == ["10.5281/zenodo.1"]
    history = report["history"]
    assert (history["commits"], history["complete"]) == (4, True)
    assert (history["first_commit"], history["last_commit"]) == ("2024-01-15", "2024-03-09")
    assert history["authors"] == [{"name": "alice", "commits": 3}, {"name": "bob", "commits": 1}]
    assert [tuple(row.values()) for row in history["activity"]] == [("2024-03", 3), ("2024-01", 1)]
    assert history["most_changed"][0] == {"path": "src/count.py", "commits": 3}


@pytest.mark.parametrize("packed", [False, True])
def test_a_folder(alice, origin, packed):
    folder = upload(alice, origin)
    if packed:
        git(folder, "gc")
    reply = alice.call("repo_analyze", source="toy/")
    assert_describes_the_toy(reply)
    with alice.files.open(reply["report"]) as saved:
        assert_describes_the_toy(json.load(saved))
    assert alice.harness.user("bob").fails("repo_analyze", source="toy").code == "not_found"


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive(alice, origin, kind):
    made = shutil.make_archive(alice.files.root / "upload", kind, origin.parent, "toy")
    assert_describes_the_toy(alice.call("repo_analyze", source=Path(made).name))


def test_a_url_with_a_redirect_and_revisions(alice, origin):
    with git_server(origin.parent, {"old": "/toy"}) as (url, _):
        assert_describes_the_toy(alice.call("repo_analyze", source=f"{url}/old"))
        tagged = alice.call("repo_analyze", source=f"{url}/toy", revision="v1")
        assert tagged["history"]["commits"] == 1
        assert "revision" in alice.fails("repo_analyze", source=f"{url}/toy", revision="v9").message
        assert alice.fails("repo_analyze", source=f"{url}/other").code == "not_found"


def test_urls_and_their_redirects_pass_the_guard(serve, origin):
    with git_server(origin.parent) as (private, asked):
        assert serve(server).user().fails("repo_analyze", source=private).code == "forbidden"
        alice = serve(server, outbound={"allowed_hosts": ["localhost"]}).user()
        with git_server(origin.parent, {"old": f"{private}/toy"}) as (url, _):
            source = url.replace("127.0.0.1", "localhost") + "/old"
            assert alice.fails("repo_analyze", source=source).code == "forbidden"
        for source in (f"file://{origin}", "git@localhost:toy.git", "ssh://localhost/toy"):
            assert alice.fails("repo_analyze", source=source).code == "invalid_input"
    assert asked == []


def test_git_connects_to_the_address_that_was_checked(origin, tmp_path):
    # By itself git takes localhost for 127.0.0.1, where this server is not.
    with git_server(origin.parent, host="127.0.0.2") as (url, _):
        fetched = Git(tmp_path / "git", RepositoryBudget(Repositories()), lambda _: ["127.0.0.2"])
        fetched.fetch(url.replace("127.0.0.2", "localhost") + "/toy", "HEAD", ["localhost"])
    assert fetched.run("rev-parse", "HEAD").strip() == git(origin, "rev-parse", "HEAD")


def test_a_silent_server_runs_into_the_time_cap(serve):
    alice = serve(server, outbound=LOOPBACK, repositories={"timeout_seconds": 0.3}).user()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = f"http://127.0.0.1:{silent.getsockname()[1]}/toy"
        assert alice.fails("repo_analyze", source=source).code == "timed_out"


def test_size_caps_hold_for_downloads_and_for_what_unpacks_large(serve, tmp_path):
    alice = serve(server, outbound=LOOPBACK, repositories={"max_size": "500KB"}).user()
    commit(tmp_path / "zeros", {"big": "0" * 600_000})
    commit(tmp_path / "noise", {"big": os.urandom(600_000).hex()})
    commit(tmp_path / "noise", {"big": ""})
    shutil.make_archive(alice.files.root / "zeros", "zip", tmp_path / "zeros")
    with git_server(tmp_path) as (url, _):
        for source in (f"{url}/zeros", f"{url}/noise", "zeros.zip"):
            assert alice.fails("repo_analyze", source=source).code == "limit_exceeded"


def test_caps_on_files_and_commits(serve, origin):
    alice = serve(server, repositories={"max_commits": 2}).user()
    upload(alice, origin)
    history = alice.call("repo_analyze", source="toy")["history"]
    assert (history["commits"], history["complete"]) == (2, False)
    strict = serve(server, repositories={"max_files": 3}).user()
    assert strict.fails("repo_analyze", source="toy").code == "limit_exceeded"


def test_nothing_in_the_repository_runs(alice, origin, tmp_path):
    folder, ran = upload(alice, origin), tmp_path / "ran"
    hook = folder / ".git/hooks/reference-transaction"
    hook.write_text(f"#!/bin/sh\ntouch {ran}\n")
    hook.chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "diff.external", "gpg.program"):
        git(folder, "config", key, str(hook))
    git(folder, "config", "log.showRoot", "false")  # Would hide the first commit's files.
    (folder / "setup.py").write_text(f"open('{ran}', 'w')\nsetup(install_requires=['scipy'])")
    report = alice.call("repo_analyze", source="toy")
    assert report["history"]["most_changed"][0]["commits"] == 3
    assert report["dependencies"][1]["packages"][0]["name"] == "scipy"
    assert not ran.exists()


def test_links_and_alternates_reach_nothing_outside(alice, origin):
    folder = upload(alice, origin)
    (folder / "LICENSE").unlink()
    (folder / "LICENSE").symlink_to(origin / "LICENSE")
    shutil.rmtree(folder / ".git/objects")
    alice.files.save("toy/.git/objects/info/alternates", f"{origin}/.git/objects\n")
    report = alice.call("repo_analyze", source="toy")
    assert (report["licenses"], report["left_out"], report["history"]) == ([], ["LICENSE"], None)
    assert [problem["path"] for problem in report["problems"]] == [".git"]
    assert alice.fails("repo_analyze", source="../toy").code == "outside_session"


def test_bad_archives_say_why(alice, origin):
    with tarfile.open(alice.files.root / "climbs.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../above"), io.BytesIO())
    whole = Path(shutil.make_archive(alice.files.root / "cut", "gztar", origin))
    whole.write_bytes(whole.read_bytes()[:3000])
    with tarfile.open(alice.files.root / "header.tgz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("n" * 2_000_000), io.BytesIO())
    assert alice.fails("repo_analyze", source="header.tgz").code == "limit_exceeded"
    alice.files.save("notes.txt", "Not an archive")
    for source, cause in (
        ("climbs.tar", "leaves"),
        ("cut.tar.gz", "damaged"),
        ("notes.txt", "zip"),
    ):
        assert cause in alice.fails("repo_analyze", source=source).message


def test_zips_from_windows_and_macos(alice):
    with zipfile.ZipFile(alice.files.root / "toy.zip", "w") as archive:
        archive.writestr("toy\\requirements.txt", "numpy==2.0\r\n".encode("utf-16"))
        archive.writestr("__MACOSX/toy/._requirements.txt", "")
    (manifest,) = alice.call("repo_analyze", source="toy.zip")["dependencies"]
    assert (manifest["path"], manifest["packages"][0]["version"]) == ("requirements.txt", "==2.0")


def test_a_tar_from_macos(alice, origin, tmp_path):
    folder = shutil.copytree(origin, tmp_path / "packed/toy")
    for name in ("../._toy", "../.DS_Store", "._LICENSE", "._main.nf", "src/._count.py"):
        (folder / name).write_bytes(b"\0\5\26\7")
    shutil.make_archive(alice.files.root / "toy", "gztar", folder.parent)
    assert_describes_the_toy(alice.call("repo_analyze", source="toy.tar.gz"))


def test_a_history_too_long_to_hold_is_refused(alice, origin):
    """Five small trees that list 100,000 paths of 1 KB."""
    folder = upload(alice, origin)
    entry = f"100644 blob {git(folder, 'rev-parse', 'HEAD:LICENSE')}"
    for _ in range(5):
        listing = "".join(f"{entry}\t{digit * 200}\n" for digit in "0123456789")
        tree = subprocess.check_output(["git", "mktree"], input=listing, cwd=folder, text=True)
        entry = f"040000 tree {tree.strip()}"
    git(folder, "update-ref", "HEAD", git(folder, "commit-tree", "-m", "Vast", tree.strip()))
    assert "too many" in alice.fails("repo_analyze", source="toy").message


def test_yaml_is_read_as_text_and_as_people_write_it(alice):
    environment = "name: a\nname: b\nx: &x {k: 1}\ny: {<<: *x}\ndependencies: [no, !!str z=1.10]\n"
    alice.files.save("p/environment.yml", environment)
    alice.files.save("p/CITATION.cff", "title: [")
    report = alice.call("repo_analyze", source="p")
    packages = report["dependencies"][0]["packages"]
    assert [(p["name"], p["version"]) for p in packages] == [("no", ""), ("z", "=1.10")]
    assert [problem["path"] for problem in report["problems"]] == ["CITATION.cff"]


def test_each_kind_of_manifest(alice):
    manifests = {
        "requirements-dev.txt": ("# c\n-c other.txt\na==1 \\\n  --hash=sha256:0\n", "==1"),
        "setup.cfg": ("[options]\ninstall_requires =\n  a>1\n", ">1"),
        "Pipfile": ('[packages]\na = {version = "*"}', "*"),
        "environment.yml": ("dependencies:\n- bioconda::a=1.2\n", "=1.2"),
        "pixi.toml": ('[dependencies]\na = "1.*"', "1.*"),
        "DESCRIPTION": ("Package: p\nImports:\n    a (>=\n 1.0),\nLicense: GPL-3\n", ">= 1.0"),
        "renv.lock": ('{"Packages": {"a": {"Version": "3"}}}', "3"),
        "Project.toml": ('[deps]\na = "uuid"\n[compat]\na = "4"', "4"),
        "package.json": ('{"devDependencies": {"a": "^5"}}', "^5"),
        "Cargo.toml": ('[dependencies]\na = "6"', "6"),
        "go.mod": ("module m\n\nrequire (\n\ta v7.0.0 // indirect\n)\n", "v7.0.0"),
    }
    for path, (text, _) in manifests.items():
        alice.files.save(f"p/{path}", text)
    alice.files.save("p/pyproject.toml", "[project")
    alice.files.save("p/setup.py", "setup(install_requires=read())")
    report = alice.call("repo_analyze", source="p")
    found = {
        manifest["path"]: [
            (package["name"], package["version"]) for package in manifest["packages"]
        ]
        for manifest in report["dependencies"]
    }
    assert found == {path: [("a", version)] for path, (_, version) in manifests.items()}
    assert [problem["path"] for problem in report["problems"]] == ["pyproject.toml", "setup.py"]
    assert report["licenses"] == [{"path": "DESCRIPTION", "license": "GPL-3"}]


def test_a_long_report_is_cut_in_the_reply_and_whole_in_the_file(alice):
    alice.files.save("p/requirements.txt", "\n".join(f"package{n}" for n in range(900)))
    reply = alice.call("repo_analyze", source="p")
    assert "first 30" in reply["note"]
    with alice.files.open(reply["report"]) as saved:
        assert len(json.load(saved)["dependencies"][0]["packages"]) == 900


def test_a_licence_is_known_through_small_changes_only(alice, origin):
    folder, mit = upload(alice, origin), FILES["LICENSE"]
    (folder / "LICENSE").write_text(mit.replace("MIT License", "The MIT License (MIT)"))
    (folder / "LICENSE.academic").write_text(mit + "Commercial use needs our consent.\n" * 4)
    (folder / "LICENSE.empty").write_text("")
    found = alice.call("repo_analyze", source="toy")["licenses"]
    assert {row["path"]: row["license"] for row in found} == {
        "LICENSE": "MIT",
        "LICENSE.academic": None,
        "LICENSE.empty": None,
    }
