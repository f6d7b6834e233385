"""Lab folders and shared sessions in the HPC server's tools."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from synthetic_repository import FILES, commit
from synthetic_speech import WHISPER, recording, speech
from toy_runs import REGISTERED, TOY, hanging_task, start, text_of

from labrack_hpc.pipelines import configuration, parameters
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.lab_listing import FEW_FILES, LabListing
from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.outputs import links_to_lab, publish
from labrack_hpc.server import server
from labrack_shared import file_history
from labrack_shared.errors import Conflict, LabrackError
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Settings
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.job_contract import gone

SHARED = "@alice/default"
SHEET = "/lab/seq/run 1/samples.csv"


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


@pytest.fixture
def seq(tmp_path, monkeypatch):
    """On another file system. `private` within it is another group's."""
    monkeypatch.setenv("NXF_OFFLINE", "true")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        seq = Path(folder)
        write(seq, {"run 1/a (1).txt": "1\n2\n", "run 1/b.txt": "1\n", "private/p.txt": "p\n"})
        write(seq, {"run 1/samples.csv": "sample,reads\ns1,a (1).txt\ns2,b.txt\n"})
        write(tmp_path, {"outside.txt": "outside"})
        (seq / "out.txt").symlink_to(tmp_path / "outside.txt")
        (seq / "to_private.txt").symlink_to("private/p.txt")
        (seq / "latest").symlink_to("run 1")
        yield seq


@pytest.fixture
def folders(seq):
    return [
        {"name": "seq", "path": seq, "allowed_groups": ["seq"]},
        {"name": "private", "path": seq / "private", "allowed_groups": ["private"]},
    ]


@pytest.fixture
def workspace(tmp_path, folders):
    workspaces = Workspaces(Settings(data_dir=tmp_path / "data", files={"folders": folders}))
    return workspaces.open(Caller(LOCAL_ISSUER, "alice", "alice", ("seq",)), "write")


@pytest.fixture
def launch(tmp_path, seq):
    launch = Launch(Pipeline("toy", TOY, {}), tmp_path / "run", tmp_path)
    launch.lab_roots = {"seq": seq}
    return launch


@pytest.fixture
def staged(workspace, launch):
    def stage(**given):
        inputs = RunInputs(workspace.files, workspace.lab, launch.inputs)
        params = parameters.check(launch.pipeline, {"input": SHEET, **given}, inputs)
        inputs.stage()
        return params, inputs

    return stage


@pytest.fixture
def lab(serve, folders):
    files = {"folders": folders, "quota": "20MB"}
    return serve(server, files=files, pipelines={"registered": [REGISTERED]}, transcription=WHISPER)


def member(lab, name, role, groups=()):
    user = lab.user(name, SHARED, groups=groups)
    assert lab.user("alice").files.save("notes.txt", "")
    lab.user("alice").call("session_share", member=f"user:{name}", role=role)
    return user


def reads_of(params):
    rows = Path(params["input"]).read_text().splitlines()[1:]
    return [Path(row.split(",")[1]).resolve() for row in rows]


def below(folder):
    found = os.walk(folder, followlinks=True)
    return {os.path.relpath(Path(at, name), folder) for at, _, names in found for name in names}


def test_a_lab_sheet_names_files_as_it_would_on_the_disk(staged, workspace, seq, launch):
    workspace.files.save("b.txt", "the session's")
    workspace.files.save("mine.txt", "the session's")
    cells = ["b.txt", f"{seq}/run 1/b.txt", "/lab/seq/latest/b.txt", "../run 1/b.txt", "mine.txt"]
    write(seq, {"run 1/samples.csv": "sample,reads\n" + "".join(f"s,{c}\n" for c in cells)})
    (seq / "links").mkdir()
    (seq / "links/run").symlink_to(seq / "run 1")
    params, _ = staged(input="/lab/seq/links/run/samples.csv")
    assert reads_of(params) == [*[seq / "run 1/b.txt"] * 4, launch.inputs / "mine.txt"]


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"design": "/lab/seq/out.txt"}, "outside_session"),
        ({"design": "/lab/seq/to_private.txt"}, "outside_session"),
        ({"design": "/lab/seq/private/p.txt"}, "not_found"),
        ({"design": "/lab/seq/run 1/$HOME.txt"}, "invalid_input"),
        ({"index": "/lab/private"}, "not_found"),
        ({"index": "/lab"}, "invalid_input"),
        ({"pairs": "/lab/seq/*.txt"}, "outside_session"),
        ({"pairs": "/lab/seq/p*/*.txt"}, "not_found"),
        ({"outdir": "/lab/seq/results"}, "forbidden"),
    ],
)
def test_what_is_refused(staged, seq, given, code):
    write(seq, {"run 1/$HOME.txt": ""})
    with pytest.raises(LabrackError) as caught:
        staged(**given)
    assert caught.value.code == code and str(seq) not in str(caught.value)


@pytest.mark.parametrize("pattern", ["/lab/seq/run*/{a*,b}.txt", "/lab/seq/run 1/**.txt"])
def test_a_pattern_gets_links_to_its_matches(staged, seq, launch, pattern):
    write(seq, {"sheet.csv": "sample,reads\ns,latest/b.txt\n"})
    params, _ = staged(input="/lab/seq/sheet.csv", pairs=pattern)
    assert params["pairs"] == f"{launch.run}{pattern.replace(' ', '%20')}"
    assert below(launch.lab_links / "seq/run%201") == {"a%20%281%29.txt", "b.txt"}


@pytest.mark.parametrize("count", [1, FEW_FILES + 1])
def test_a_folder_holds_only_what_the_caller_may_read(staged, seq, launch, count):
    many = {f"many/{n}.txt": "" for n in range(count)}
    write(seq, many)
    (seq / "many/b.txt").symlink_to("../run 1/b.txt")
    (seq / "loop").symlink_to(".")
    params, inputs = staged(index="/lab/seq")
    names = ("a%20%281%29.txt", "b.txt", "samples.csv")
    runs = {f"{folder}/{name}" for folder in ("run%201", "latest") for name in names}
    assert below(params["index"]) == {*many, "many/b.txt", *runs}
    left_out = {f"/lab/seq/{name}" for name in ("loop", "out.txt", "to_private.txt")}
    assert inputs.lab.listing.left_out == left_out
    assert Path(params["index"], "many").is_symlink() == (count > FEW_FILES)

    inputs.lab.require_unchanged()
    known_by = params["index"], os.stat(params["index"]).st_mtime
    (seq / "many/0.txt").write_text("more")
    os.utime(seq / "many/0.txt", (known_by[1] + 5,) * 2)
    with pytest.raises(Conflict):
        inputs.lab.require_unchanged()
    again = staged(index="/lab/seq")[0]["index"]
    assert (again, os.stat(again).st_mtime) != known_by  # Or a resume would reuse its tasks.
    inputs.unstage()
    assert not launch.lab_links.exists() and len(os.listdir(seq / "many")) == count + 1


@pytest.mark.parametrize("pattern", ["*/x.txt", "**.txt"])
def test_a_pattern_names_what_it_could_not_look_into(workspace, seq, pattern):
    write(seq, {"cohort/s1/x.txt": "1"})
    (seq / "cohort/s2").symlink_to("/no/such/disk")
    listing = LabListing(workspace.lab)
    found = [entry.path for entry in listing.matching(f"/lab/seq/cohort/{pattern}")]
    assert (found, listing.left_out) == (["/lab/seq/cohort/s1/x.txt"], {"/lab/seq/cohort/s2"})


def test_a_climb_after_a_link_in_a_sheet_goes_where_it_does_on_the_disk(staged, seq):
    write(seq, {"deep/r1/x.txt": "", "deep/b.txt": "right", "b.txt": "wrong"})
    (seq / "mine").symlink_to("deep/r1")
    write(seq, {"s.csv": f"sample,reads\ns1,mine/../b.txt\ns2,{seq}/mine/../b.txt\n"})
    assert reads_of(staged(input="/lab/seq/s.csv")[0]) == [seq / "deep/b.txt"] * 2


def test_a_change_in_a_large_folder_outdates_what_was_made_from_it(workspace, launch, seq):
    write(seq, {f"index/{number}.bin": "a" for number in range(FEW_FILES + 1)})
    RunInputs(workspace.files, workspace.lab, launch.inputs).lab.add_folder("/lab/seq/index")
    workspace.files.save("result.txt", "")
    workspace.step.finish()
    history = file_history(workspace.session, "result.txt")
    assert ([file.path for file in history.origins], history.out_of_date) == (
        ["/lab/seq/index"],
        False,
    )
    write(seq, {"index/7.bin": "bb"})
    assert file_history(workspace.session, "result.txt").out_of_date


def test_results_name_lab_files_as_users_do(staged, workspace, seq, launch):
    params, _ = staged(design="/lab/seq/run 1/a (1).txt", index="/lab/seq/latest")
    real = seq / "run 1/b.txt"
    (launch.work / "task").mkdir(parents=True)
    (launch.work / "task/b.txt").symlink_to(real)
    named = [params["design"], real, launch.work / "task/b.txt", launch.outputs / "b.txt"]
    write(launch.outputs, {"next.csv": "\n".join(map(str, named)), "run.log": f"Read {real}."})
    (launch.outputs / "b.txt").symlink_to(real)
    (launch.outputs / "index").symlink_to(params["index"])
    assert list(links_to_lab(launch, "out")) == [
        {"output": "out/b.txt", "is": "/lab/seq/run 1/b.txt"},
        {"output": "out/index", "is": "/lab/seq/latest"},
    ]
    files = workspace.files
    assert {path: (files.root / path).read_text() for path in publish(launch, files, "out")} == {
        "out/next.csv": "/lab/seq/run 1/a (1).txt" + "\n/lab/seq/run 1/b.txt" * 3,
        "out/run.log": "Read /lab/seq/run 1/b.txt.",
    }


def test_containers_get_lab_folders_read_only_beside_the_profiles_options():
    flat = "docker.enabled = true\ndocker.runOptions = '-u $(id -u)'\napptainer.enabled = false\n"
    lines = configuration.lab_mounts([Path("/srv/a b")], flat).splitlines()
    assert "apptainer.writableInputMounts = false" in lines
    assert [line for line in lines if "runOptions" in line] == [
        """docker.runOptions = '-u $(id -u)' + " -v '/srv/a b:/srv/a b:ro'\""""
    ]


def test_a_repository_in_a_lab_folder_and_a_readers_report(lab, seq):
    commit(seq / "code", FILES)
    (seq / "code/up").symlink_to("..")
    bob = lab.user("bob", SHARED, groups=["seq"])
    alone = bob.in_session("new")
    assert alone.call("pipeline_list") and not alone.call("session_list")["sessions"]
    member(lab, "bob", "reader")
    report = bob.result("repo_analyze", source="/lab/seq/code")
    assert (report["files"], report["left_out"]) == (len(FILES), ["up"])
    assert (report["history"]["commits"], report["problems"]) == (1, [])
    assert bob.call("file_read", path=report["report"]) and report["report"].startswith("/own/")
    shutil.copytree(seq / "code", lab.user().files.root / "code", symlinks=True)
    assert bob.result("repo_analyze", source="code")["history"] == report["history"]
    assert lab.user().fails("repo_analyze", source="/lab/seq/code").code == "not_found"
    assert bob.fails("pipeline_run", pipeline="toy", params={"input": SHEET}).code == "forbidden"


@pytest.mark.heavy
def test_a_run_reads_in_place_cannot_write_there_and_is_resumed_only_with_access(lab, seq):
    bob, carol = member(lab, "bob", "writer", ["seq"]), member(lab, "carol", "writer")
    write(seq, {"run 1/b.txt": "scribble\n", "genome/small": ""})
    with (seq / "genome/large").open("wb") as large:
        large.truncate(20 * 10**9)
    failed = bob.wait(start(bob, params={"input": SHEET, "index": "/lab/seq/genome"}))
    assert "Read-only file system" in failed["stderr"] and str(seq) not in str(failed)
    assert (seq / "run 1/b.txt").read_text() == "scribble\n"

    write(seq, {"run 1/b.txt": "hang\n"})
    hanging = start(bob, resume=failed["job_id"])
    pid = hanging_task(bob)
    bob.call("job_cancel", job_id=hanging)
    assert bob.wait(hanging)["state"] == "cancelled" and gone(pid)

    carol.files.save("mine.csv", "sample,reads\nc,notes.txt\n")
    own = {"input": "mine.csv", "index": None}
    assert (
        carol.fails("pipeline_run", pipeline="toy", resume=hanging, params=own).code == "forbidden"
    )
    write(seq, {"run 1/b.txt": "1\n"})
    result = bob.result("pipeline_run", pipeline="toy", resume=hanging)
    assert (result["tasks"]["cached"], result["tasks"]["done"]) == (1, 1)
    assert [text_of(carol, path).split()[-2] for path in result["outputs"]] == ["2", "1"]
    step = list(Workspaces(lab.settings).open(bob.caller, "read").history.steps())[-1]
    large = next(file for file in step.inputs if file.path == "/lab/seq/genome/large")
    assert (large.size, large.sha256) == (20 * 10**9, None)


@pytest.mark.heavy
def test_two_members_get_a_run_each_and_its_table_names_lab_files(lab, seq):
    write(seq, {"reads/é 1.fa": ">a\nGGCC\n", "reads/b.fa": ">a\nAT\n"})
    members = [member(lab, "bob", "writer", ["seq"]), lab.user("alice", groups=["seq"])]
    request = {"pipeline": "sequence_stats", "params": {"input": "/lab/seq/reads"}}
    first, second, again = (
        u.call("pipeline_run", **request)["job_id"] for u in (*members, members[0])
    )
    assert first == again != second
    for user, job_id in zip(members, (first, second), strict=True):
        (table,) = user.wait(job_id)["result"]["outputs"]
        names = [row.split("\t")[0] for row in text_of(user, table).splitlines()[1:]]
        assert names == ["/lab/seq/reads/b.fa", "/lab/seq/reads/é 1.fa"]


@pytest.mark.heavy
def test_a_writer_transcribes_a_lab_recording(lab, seq):
    (seq / "talk.wav").write_bytes(recording(speech("Please put the water on the table.")))
    bob, carol = member(lab, "bob", "writer", ["seq"]), member(lab, "carol", "reader", ["seq"])
    result = bob.result("video_transcribe", path="/lab/seq/talk.wav", language="en")
    assert result["files"]["txt"] == "transcripts/lab/seq/talk.wav.txt"
    assert "table" in text_of(lab.user(), result["files"]["txt"])
    assert carol.fails("video_transcribe", path="/lab/seq/talk.wav").code == "forbidden"
    assert lab.user().fails("video_transcribe", path="/lab/seq/talk.wav").code == "not_found"
