"""What is checked before Nextflow starts."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from synthetic_repository import commit, git_server
from toy_runs import REGISTERED, TOY

from labrack_hpc.pipelines import parameters
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.tasks import TaskTracker
from labrack_hpc.server import server
from labrack_shared.errors import LabrackError
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.paths import LAB
from labrack_shared.settings import Settings
from labrack_shared.workspace.workspaces import Workspaces

SHEET = "sample,reads,lane\ns1,data/a.txt,1\n"


@pytest.fixture
def files(tmp_path):
    workspaces = Workspaces(Settings(data_dir=tmp_path / "data"))
    files = workspaces.open(Caller(LOCAL_ISSUER, "alice", "alice"), "write").files
    for path, content in {"data/a.txt": "a", "data/b.txt": "b", "samples.csv": SHEET}.items():
        files.save(path, content)
    (tmp_path / "outside.txt").write_text("outside")
    (files.root / "link.txt").symlink_to(tmp_path / "outside.txt")
    return files


@pytest.fixture
def staged(files, tmp_path):
    def stage(**given):
        inputs = RunInputs(files, files.mounts[LAB], tmp_path / "inputs")
        pipeline = Pipeline("toy", TOY, {"genome": "fixed by the administrator"})
        params = parameters.check(pipeline, {"input": "samples.csv", **given}, inputs)
        inputs.stage()
        return params

    return stage


@pytest.fixture
def refusal(staged):
    def refuse(**given):
        with pytest.raises(LabrackError) as caught:
            staged(**given)
        return caught.value

    return refuse


def test_the_list_shows_what_users_may_set(serve, tmp_path):
    registered = [REGISTERED | {"params": {"genome": "x"}}, {"name": "empty", "path": tmp_path}]
    alice = serve(server, pipelines={"registered": registered}).user()
    blast, stats, toy, empty = alice.call("pipeline_list")["pipelines"]
    assert [p["name"] for p in blast["parameters"] if p["required"]] == ["query", "database"]
    assert stats["name"] == "sequence_stats"
    names = "input outdir design index pairs title depth trim mode"
    assert [p["name"] for p in toy["parameters"]] == names.split()
    assert toy["parameters"][0]["columns"] == ["sample", "reads", "mate", "lane"]
    assert "no main.nf" in empty["problem"]


def test_only_registered_pipelines_run_and_a_refusal_starts_no_job(serve):
    alice = serve(server).user()
    alice.files.save("mine/main.nf", "workflow {}")
    for name in ("mine", "mine/main.nf", "../shipped/blast", str(TOY), "nf-core/demo"):
        assert alice.fails("pipeline_run", pipeline=name).code == "not_found"
    assert "'query' is a required" in alice.fails("pipeline_run", pipeline="blast").message
    chosen = alice.fails("pipeline_run", pipeline="blast", params={"python": "sh"})
    assert "administrator" in chosen.message
    assert alice.call("job_list")["total"] == 0


def test_a_run_is_refused_if_a_copy_of_its_inputs_would_pass_the_quota(serve):
    alice = serve(server, files={"quota": "3MB"}).user()
    alice.files.save("db.fa", ">a\n" + "ACGT" * 500_000)
    refusal = alice.fails(
        "pipeline_run", pipeline="blast", params={"query": "db.fa", "database": "db.fa"}
    )
    assert refusal.message.startswith("The run needs a copy of its inputs, 2.0 MB.")
    assert alice.call("job_list")["total"] == 0


def test_a_git_pipeline_is_fetched_once_and_one_that_fails_is_reported_alone(
    serve, tmp_path, monkeypatch
):
    # On a busy machine, git can take longer than a call waits.
    monkeypatch.setattr("labrack_hpc.tools.pipelines.FETCH_WAIT_SECONDS", 60)
    revision = commit(shutil.copytree(TOY, tmp_path / "toy"), {})
    with git_server(tmp_path) as (url, _):
        registered = [
            {"name": n, "url": f"{url}/{n}", "revision": revision} for n in ("toy", "absent")
        ]
        settings = {"pipelines": {"registered": registered}}
        guarded = serve(server, **settings).user().call("pipeline_list", pipeline="toy")
        assert "private address" in guarded["pipelines"][0]["problem"]
        alice = serve(server, **settings, outbound={"allowed_hosts": ["127.0.0.1"]}).user()
        assert "no public git repository" in alice.call("pipeline_list")["pipelines"][3]["problem"]
    alice.harness.restart()
    assert alice.call("pipeline_list", pipeline="toy")["pipelines"][0]["commit"] == revision


def test_values_get_their_declared_types(staged):
    params = staged(depth="3", trim="False", title=7, mode="very fast")
    assert [params[name] for name in ("depth", "trim", "title", "mode")] == [
        3,
        False,
        "7",
        "very fast",
    ]
    assert params["genome"] == "fixed by the administrator"


@pytest.mark.parametrize(
    "value",
    [
        "a;b",
        "$(b)",
        "`b`",
        "${projectDir}",
        "a b",
        "a\n",
        "a'",
        'a"',
        "a|b",
        "a>b",
        "a\\",
        "*",
        "~",
        "--b",
        "/etc",
        "..",
        "@b",
        ["a"],
        {"a": 1},
    ],
)
def test_a_value_that_is_more_than_text_in_a_shell_is_refused(refusal, value):
    assert refusal(title=value).message.startswith("title: ")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"depth": 0}, "less than the minimum"),
        ({"depth": float("nan")}, "finite"),
        ({"mode": "quick"}, "not one of"),
        ({"titel": "a"}, "Did you mean title?"),
        ({"site": "a"}, "administrator"),
        ({"genome": "a"}, "administrator"),
        ({"email": "a@example.org"}, "administrator"),
        ({"custom_config_base": "data"}, "administrator"),
        ({"multiqc_methods_description": "data/a.txt"}, "administrator"),
        ({"input": "data/a.txt"}, "at least one sample"),
        ({"design": "absent.txt"}, "There is no"),
        ({"design": "data"}, "is a folder"),
        ({"design": "link.txt"}, "is a link"),
        ({"design": "../a.txt"}, "leaves the session"),
        ({"design": "/a.txt"}, "leaves the session"),
        ({"index": "data/a.txt"}, "not a folder"),
        ({"index": "."}, "is a link"),
        ({"pairs": "data/*.fq"}, "no file at"),
        ({"pairs": "{.,}./*"}, "not a pattern inside"),
        ({"outdir": "../out"}, "leaves the session"),
        ({"outdir": "samples.csv"}, "not a folder"),
    ],
)
def test_bad_parameters_say_why(refusal, given, cause):
    assert cause in refusal(**given).message


def test_files_are_staged_under_harmless_names(files, staged, tmp_path):
    files.save("-x y/$é.txt", "odd")
    files.save("data/deeper/a.txt", "")
    params = staged(index="-x y", pairs="data/{a,b}.t*")
    inputs = tmp_path / "inputs"
    assert (params["index"], params["pairs"]) == (f"{inputs}/%2Dx%20y", f"{inputs}/data/{{a,b}}.t*")
    found = sorted(str(path.relative_to(inputs)) for path in inputs.rglob("*.txt"))
    assert found == ["%2Dx%20y/%24é.txt", "data/a.txt", "data/b.txt"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [(".?/*", ".a/b"), ("{.,x}*/b", ".a/b"), ("{Z..a}", "Z..a"), ("x{a},b}", "xa,b}")],
)
def test_a_pattern_that_a_shell_reads_differently_is_refused(files, refusal, pattern, matched):
    files.save(matched, "")
    assert "not a pattern inside" in refusal(pairs=pattern).message


def test_a_task_cannot_write_to_the_users_file(files, staged):
    copy = Path(staged(index="data")["index"], "a.txt")
    assert copy.stat().st_mtime == files.stat("data/a.txt").modified  # For Nextflow's cache.
    copy.write_text("scribbled")
    assert (files.root / "data/a.txt").read_text() == "a"


def test_a_pattern_cannot_lose_a_file_to_its_harmless_name(files, staged, refusal):
    for name in ("s_1.fq", "s 2.fq"):
        files.save(name, "")
    assert "would miss 's 2.fq'" in refusal(pairs="s??.fq").message
    assert staged(pairs="s*.fq")["pairs"].endswith("/s*.fq")


def test_no_input_can_take_the_name_of_a_file_that_a_task_runs(files, staged, refusal):
    files.save("data/.command.sh", "")
    assert "starts with a dot" in refusal(design="data/.command.sh").message
    assert "not a pattern" in refusal(index="data", pairs="data/{a.txt,.command.sh}").message
    files.save("samples.csv", "sample,reads,mate\ns1,data/a.txt,data/.command.sh\n")
    assert "starts with a dot" in refusal().message
    files.save("samples.csv", SHEET)
    assert Path(staged(index="data")["index"], ".command.sh").exists()  # As Zarr's must be.


def test_a_folder_keeps_its_time_until_something_below_it_changes(files, staged):
    def staged_time():
        return Path(staged(index="data")["index"]).stat().st_mtime

    for name in ("x", "y"):
        files.save(f"data/deeper/{name}", "")
    for path in (files.root / "data", *(files.root / "data").rglob("*")):
        os.utime(path, (1000, 1000))
    assert staged_time() == staged_time() == 1000
    os.utime(files.root / "data/deeper/x", (2000, 2000))
    assert staged_time() == 2000
    files.delete("data/deeper/y")
    assert staged_time() > 2000


@pytest.mark.parametrize(
    "content",
    [
        SHEET.encode(),
        SHEET.replace("\n", "\r\n").encode("utf-8-sig"),
        SHEET.replace(",", "\t").encode("utf-16"),
        SHEET.replace("\n", "\r").encode(),
        b"sep=;\nSample;READS;lane;\n;;;\ns1;./data/a.txt;1.0;\n",
        b'\n"sample", "reads", "lane"\n s1 , /session/data/a.txt, 1',
        gzip.compress(SHEET.encode()),
    ],
    ids=["plain", "bom", "utf-16", "cr", "excel", "typed", "gzip"],
)
def test_a_sheet_reads_the_same_however_it_was_saved(files, staged, tmp_path, content):
    files.save("samples.csv", content)
    copy = Path(staged()["input"])
    assert copy.read_text() == f"sample,reads,lane\ns1,{tmp_path}/inputs/data/a.txt,1\n"
    assert (tmp_path / "inputs/data/a.txt").read_text() == "a"


def test_the_run_keeps_the_sheet_that_was_checked(files, staged):
    files.save("data/sheet.csv", "sample,reads,mate\ns1,a.txt,b.txt\n")
    copy = Path(staged(input="data/sheet.csv", index="data")["input"])
    (files.root / "data/sheet.csv").write_text("changed in place")
    assert copy.read_text().endswith("inputs/data/b.txt\n")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("s1,{outside}", "leaves the session"),
        ("s1,../outside.txt", "leaves the session"),
        ("s1,data/a.txt,,{outside}", "leaves the session"),
        ("s1,link.txt", "is a link"),
        ("s1,http://127.0.0.1/a.txt", "There is no"),
        ("s1,samples.csv", "Give a .txt file"),
        ("s1;id,data/a.txt", "not one plain word"),
        ('"s,1",data/a.txt', "comma"),
        ("s1,data/a.txt,one", "not of type 'integer'"),
        ("s1,data/a.txt,1,n/a", "'n/a' holds a slash"),
        ("s1", "'reads' is a required"),
        ("s1,data/a.txt,1,x,y", "5 cells"),
    ],
)
def test_a_bad_row_is_named_by_its_line(files, refusal, tmp_path, row, cause):
    row = row.format(outside=tmp_path / "outside.txt")
    files.save("samples.csv", f"sample,reads,lane,extra\n\n{row}\n")
    message = refusal().message
    assert message.startswith("input: samples.csv, line 3: ")
    assert cause in message


def test_a_sheet_without_a_schema_is_checked_too(files, staged, refusal, tmp_path):
    files.save("design.tsv", f"id\tfile\ns1\t{tmp_path}/outside.txt\n")
    assert refusal(design="design.tsv").code == "outside_session"
    files.save("design.tsv", "id\tfile\tdose\ndata\tdata/b.txt\t-0.5\n")
    copy = Path(staged(design="design.tsv")["design"])
    assert copy.read_text().endswith(f"\ndata\t{tmp_path}/inputs/data/b.txt\t-0.5\n")


@pytest.mark.parametrize(
    ("script", "description"),
    [
        ("channel\n  .fromPath(params.input)\n  .splitCsv(header: true)\n", ""),
        ("A(file(params.genome), file(params.input) | splitCsv, params.genome)", ""),
        ("samplesheetToList(params.input, 'schema.json')", ""),
        ("", "Path to comma-separated file of genomes."),
    ],
    ids=["chain", "pipe", "nf-schema", "described"],
)
def test_a_sheet_is_checked_under_any_file_name(files, tmp_path, script, description):
    path = {"type": "string", "format": "file-path"}
    declared = {"input": path | {"description": description}, "genome": path}
    (tmp_path / "nextflow_schema.json").write_text(json.dumps({"properties": declared}))
    (tmp_path / "main.nf").write_text(f"genome = file(params.genome)\n{script}")
    files.save("genome.txt", ">a b\nACGT\n")

    def check(cell):
        files.save("sheet.txt", f"id;reads\ns1;{cell}\n")
        inputs = RunInputs(files, files.mounts[LAB], tmp_path / "inputs")
        given = {"input": "sheet.txt", "genome": "genome.txt"}
        params = parameters.check(Pipeline("own", tmp_path, {}), given, inputs)
        inputs.stage()
        return Path(params["input"]).read_text()

    assert check("data/a.txt") == f"id,reads\ns1,{tmp_path}/inputs/data/a.txt\n"
    with pytest.raises(LabrackError, match="leaves the session"):
        check(tmp_path / "outside.txt")


def test_tasks_are_counted_once_and_only_from_whole_lines(tmp_path):
    launch = Launch(Pipeline("toy", TOY, {}), tmp_path, tmp_path)
    tasks = TaskTracker(launch)
    launch.console.write_text("[ab/000000] Submitted process > A (1)\n" * 3)
    launch.trace.write_text(
        "task_id\tstatus\texit\tname\n1\tCACHED\t0\tB\n2\tFAILED\t137\tA (1)\n3\tCOMPLETED\t0\tA"
    )
    tasks.update()
    assert tasks.counts() == {"done": 0, "cached": 1, "failed": 1, "active": 2}
    assert tasks.failed["A (1)"].exit_code == 137
    with launch.trace.open("a") as trace:
        trace.write(" (1)\n3\tCOMPLETED\t0\tA (1)\n")
    tasks.update()
    assert tasks.counts() == {"done": 1, "cached": 1, "failed": 1, "active": 1}
    assert tasks.failed == {}
