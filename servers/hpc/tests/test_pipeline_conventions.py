"""What nf-core's pipelines do, shown on small synthetic schemas: many parameters, lists with no
header, paths with no format, sheets for a later step, and reasons apart from the ERROR line."""

import csv
import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from labrack_hpc.pipelines import configuration, parameters
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.environment import environment
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.nextflow import Launch
from labrack_hpc.pipelines.outputs import publish
from labrack_hpc.pipelines.tasks import TaskTracker
from labrack_hpc.server import server
from labrack_hpc.settings import HpcSettings, PipelineSource
from labrack_shared.errors import LabrackError
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.paths import LAB
from labrack_shared.workspace.workspaces import Workspaces

TEXT = {"type": "string"}
FILE = TEXT | {"format": "file-path"}
PARAMETERS = {
    "genomes": FILE | {"description": "Path to comma-separated file of genomes."},
    "manifest": FILE,
    "references": FILE | {"description": "Text file with paths of FASTA files, one per line."},
    "opened": FILE,
    "genes": FILE,
    "ids": FILE | {"schema": "ids.json"},
    "accessions": FILE | {"schema": "accessions.json"},
    "rows": FILE | {"schema": "rows.json"},
    "databases": FILE | {"schema": "databases.json"},
    "cache": TEXT | {"description": "Path to the cache.", "default": "s3://synthetic/cache/"},
    "extra": TEXT,
    "plugin_config": FILE,
}
SCHEMAS = {
    "nextflow_schema.json": {"properties": PARAMETERS},
    "ids.json": {"type": "array", "items": {"type": "integer", "minimum": 1}},
    "accessions.json": {"items": {"type": "object", "properties": {"": TEXT | {"pattern": "^S"}}}},
    "rows.json": {"items": {"type": "object"}},
    "databases.json": {
        "items": {"properties": {"vcf": TEXT | {"pattern": r"\.vcf$"}, "fields": TEXT}}
    },
}
SCRIPT = """
channel.from(file(params.opened).readLines())
    .map { line -> file(line) }
names = file(params.genes).readLines()
"""


@pytest.fixture
def files(tmp_path):
    workspaces = Workspaces(HpcSettings(data_dir=tmp_path / "data"))
    files = workspaces.open(Caller(LOCAL_ISSUER, "alice", "alice"), "write").files
    for path in ("ref/a.fa", "ref/b c.fa", "top.fa", "known.vcf"):
        files.save(path, path)
    return files


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "pipeline").mkdir()
    (folder / "main.nf").write_text(SCRIPT)
    for name, schema in SCHEMAS.items():
        (folder / name).write_text(json.dumps(schema))
    return folder


@pytest.fixture
def launch(folder, tmp_path):
    return Launch(Pipeline("own", folder, {}), tmp_path / "run", tmp_path)


@pytest.fixture
def staged(files, folder, launch):
    def stage(rules=None, **given):
        source = PipelineSource(name="own", path=folder, rules=rules or {})
        inputs = RunInputs(files, files.mounts[LAB], launch.inputs)
        params = parameters.check(Pipeline("own", folder, {}, rules=source.rules), given, inputs)
        inputs.stage()
        return params

    return stage


@pytest.fixture
def copy_of(files, staged, launch):
    """The text that the run gets for a parameter's file, with `@` for the folder of its inputs."""

    def read(name, content, **rules):
        files.save("given.txt", content)
        copy = Path(staged(rules, **{name: "given.txt"})[name])
        return copy.read_text().replace(str(launch.inputs), "@")

    return read


def test_a_long_schema_gives_every_name_by_group_and_details_on_request(serve, folder):
    spec = TEXT | {"description": "D" * 150, "help_text": "H" * 300}
    groups = {g: [f"{g}_option_{n}" for n in range(40)] for g in ("trim", "align", "report")}
    declared = {
        group: {"title": group.title(), "properties": dict.fromkeys(names, spec)}
        for group, names in groups.items()
    }
    declared["trim"]["required"] = ["trim_option_7"]
    declared["align"]["properties"]["secret"] = TEXT | {"hidden": True}
    (folder / "nextflow_schema.json").write_text(json.dumps({"$defs": declared}))
    alice = serve(server, pipelines={"registered": [{"name": "long", "path": folder}]}).user()

    def listed(**arguments):
        reply = alice.call("pipeline_list", **arguments)
        assert "truncated" not in reply
        return reply["pipelines"][-1]

    for entry in (listed(), listed(pipeline="long")):
        assert [p["name"] for p in entry["parameters"]] == ["trim_option_7"]
        assert entry["groups"] == {g.title(): n for g, n in groups.items()} | {"Other": ["outdir"]}
    (one,) = listed(pipeline="long", parameters=["report_option_39"])["parameters"]
    assert (one["group"], one["description"], one["help"]) == ("Report", "D" * 150, "H" * 300)
    whole_group = listed(pipeline="long", parameters=["align"])["parameters"]
    assert [p["name"] for p in whole_group] == groups["align"]
    for name, cause in (("trim_optoin_7", "mean trim_option_7?"), ("secret", "administrator")):
        assert cause in alice.fails("pipeline_list", pipeline="long", parameters=[name]).message
    assert "needs `pipeline`" in alice.fails("pipeline_list", parameters=["align"]).message


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("genomes", "a,ref/a.fa\nb,ref/b c.fa\n", "a,@/ref/a.fa\nb,@/ref/b%20c.fa\n"),
        ("genomes", "top;top.fa", "top,@/top.fa\n"),
        (
            "genomes",
            "x,x,top.fa\ny,y,top.fa,ref/a.fa\n",
            "x,x,@/top.fa,\ny,y,@/top.fa,@/ref/a.fa\n",
        ),
        ("manifest", "top.fa\r\n\r\nref/a.fa\r\n", "@/top.fa\n@/ref/a.fa\n"),
        ("manifest", "ref/a.fa", "@/ref/a.fa\n"),
        ("manifest", "fasta\nref/a.fa\n", "fasta\n@/ref/a.fa\n"),
        ("manifest", "SRR1\n", "SRR1\n"),
        ("references", "ref/a.fa\n", "@/ref/a.fa\n"),
        ("opened", "ref/a.fa\n", "@/ref/a.fa\n"),
        ("genes", "any text; at all\n", "any text; at all\n"),
        ("ids", "7\n8.0\n", "7\n8\n"),
        ("accessions", "SRR1\n", "SRR1\n"),
        ("rows", "fasta\nref/a.fa\n", "fasta\n@/ref/a.fa\n"),
        ("databases", "vcf\nknown.vcf\n", "vcf\n@/known.vcf\n"),
    ],
)
def test_the_first_row_of_a_list_is_data(copy_of, launch, name, content, expected):
    assert copy_of(name, content) == expected
    for cell in expected.replace(",", "\n").split():
        assert not cell.startswith("@") or Path(launch.inputs, cell[2:]).is_file()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("genomes", "a,ref/absent.fa\nb,ref/a.fa\n", "line 1: column 2: 'ref/absent.fa' holds"),
        ("genomes", "a b,ref/a.fa\n", "line 1: column 1: 'a b' is not one plain word"),
        ("manifest", "/outside.fa\nref/a.fa\n", "line 1: column 1: The path '/outside.fa' leaves"),
        ("manifest", "\n", "is empty"),
        ("manifest", "id,fasta\n", "at least one sample"),
        ("accessions", "X1\nSRR1\n", "line 1: 'X1' does not match"),
        ("ids", "0\n1\n", "line 1: 0 is less than the minimum"),
    ],
)
def test_the_first_row_of_a_list_is_checked(copy_of, name, content, cause):
    with pytest.raises(LabrackError, match=cause):
        copy_of(name, content)


def test_a_column_that_is_named_after_a_file_keeps_its_name(copy_of):
    counts = "gene,top.fa,known.vcf\ng1,5,0.5\n"
    assert copy_of("genomes", counts) == counts


def test_a_path_with_no_format_is_refused_until_it_has_a_rule(staged):
    for path in ("ref", "ref/a.fa"):
        with pytest.raises(LabrackError, match="does not declare it as a path"):
            staged(cache=path)
    assert staged(cache="s3://synthetic/cache/", extra="ref")["extra"] == "ref"
    rules = {"cache": {"kind": "folder"}, "plugin_config": {"kind": "file"}}
    params = staged(rules, cache="ref", plugin_config="top.fa")
    assert Path(params["cache"], "a.fa").read_text() == "ref/a.fa"
    assert Path(params["plugin_config"]).read_text() == "top.fa"
    with pytest.raises(LabrackError, match="not a folder"):
        staged(rules, cache="top.fa")
    assert staged({"cache": {"kind": "text"}}, cache="ref") == {"cache": "ref"}


def test_a_rule_allows_its_values_and_no_others(staged):
    rules = {
        "extra": {"values": ["--gcBias --seqBias", 5], "pattern": r"--k=\d+"},
        "genes": {"values": ["/srv/genes.txt"]},
    }
    for value in ("--gcBias --seqBias", "--k=31", "5"):
        assert staged(rules, extra=value) == {"extra": value}
    assert staged(rules, genes="/srv/genes.txt") == {"genes": "/srv/genes.txt"}
    for given in ({"extra": v} for v in ("--gcBias", "--k=31 x", "--k=31\n", "word", 6)):
        with pytest.raises(LabrackError, match="not a value that the administrator allows"):
            staged(rules, **given)


def test_a_rule_can_describe_a_table(copy_of):
    sheet = "vcf,Fields\nknown.vcf,AF;AC\n"
    rule = {"columns": {"fields": {"pattern": r"\w+(;\w+)*"}}}
    with pytest.raises(LabrackError, match="not one plain word"):
        copy_of("databases", sheet)
    assert copy_of("databases", sheet, databases=rule) == "vcf,fields\n@/known.vcf,AF;AC\n"
    with pytest.raises(LabrackError, match=r"line 2: fields: .* administrator allows"):
        copy_of("databases", "vcf,fields\nknown.vcf,AF AC\n", databases=rule)
    listed = {"kind": "list", "columns": {2: {"kind": "folder"}}}
    assert copy_of("genes", "ref,ref\n", genes=listed) == "ref,@/ref\n"
    assert copy_of("manifest", "any text", manifest={"kind": "file"}) == "any text"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({}, "give `kind`"),
        ({"kind": "file", "values": ["a"]}, "only for text"),
        ({"kind": "file", "columns": {"a": {"kind": "file"}}}, "only for a sheet"),
        ({"columns": {"a": {"kind": "list"}}}, "a column cannot"),
        ({"pattern": "("}, "regular expression"),
        ({"kind": "file"}, "in both"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(rule, cause):
    with pytest.raises(ValidationError, match=cause):
        PipelineSource(name="own", path="/own", params={"a": 1}, rules={"a": rule})


def test_the_list_shows_rules_and_names_one_that_is_misspelt(serve, folder):
    rules = {
        "cache": {"kind": "folder"},
        "extra": {"values": ["--gcBias"]},
        "databases": {"columns": {"fields": {"pattern": "[A-Z;]+"}}},
    }
    registered = [
        {"name": "own", "path": folder, "rules": rules},
        {"name": "misspelt", "path": folder, "rules": {"cahce": {"kind": "folder"}}},
    ]
    alice = serve(server, pipelines={"registered": registered}).user()
    *_, own, misspelt = alice.call("pipeline_list")["pipelines"]
    shown = {parameter["name"]: parameter for parameter in own["parameters"]}
    assert shown["cache"]["format"] == "directory-path"
    assert shown["extra"]["allowed"] == {"values": ["--gcBias"]}
    assert shown["databases"]["allowed_in_columns"] == {"fields": {"pattern": "[A-Z;]+"}}
    assert "rule for cahce" in misspelt["problem"]


@pytest.mark.parametrize("outdir", ["out", 'my "best", run'])
def test_a_published_sheet_names_the_sessions_files(files, staged, launch, outdir):
    reads = staged(plugin_config="ref/b c.fa", rules={"plugin_config": {"kind": "file"}})
    task, out = launch.work / "ab/cd", launch.outputs
    for path in (task, out):
        path.mkdir(parents=True)
    for path in (out / "a.bam", task / "b.bam", task / "c.bam", out / "c.bam", task / "d.bam"):
        path.write_text(path.name)
    (out / "linked.bam").symlink_to(task / "b.bam")
    rows = [
        f"published,{out}/a.bam",
        f'quoted,"{out}/a.bam"',
        f"input,{reads['plugin_config']}",
        f"linked,{task}/b.bam",
        f"copied,{task}/c.bam",
    ]
    (task / "next.csv").write_text(sheet := "\n".join(["id,file", *rows]))
    (out / "next.csv").symlink_to(task / "next.csv")
    (out / "other.txt").write_bytes(other := b"\xe9\r\n" + bytes(task / "d.bam"))

    assert f"{outdir}/next.csv" in list(publish(launch, files, outdir))
    with files.open_text(f"{outdir}/next.csv") as text:
        assert {row["id"]: row["file"] for row in csv.DictReader(text)} == {
            "published": f"{outdir}/a.bam",
            "quoted": f"{outdir}/a.bam",
            "input": "ref/b c.fa",
            "linked": f"{outdir}/linked.bam",
            "copied": f"{outdir}/c.bam",
        }
    assert (task / "next.csv").read_text() == sheet  # Nextflow's cache.
    assert (files.root / outdir / "other.txt").read_bytes() == other
    assert Path(staged(manifest=f"{outdir}/next.csv")["manifest"]).read_text().count("inputs") == 5


def test_a_published_sheet_tells_files_of_one_name_and_size_apart(files, launch):
    for sample in "abc":
        for folder in (launch.work, launch.outputs)[: 1 if sample == "c" else 2]:
            (folder / sample).mkdir(parents=True)
            (folder / sample / "calls.vcf").write_text(sample)
    a, b, unpublished = (launch.work / sample / "calls.vcf" for sample in "abc")
    (launch.outputs / "next.csv").write_text(f'{b}\n"{a},{b}"\n{unpublished}\n')
    list(publish(launch, files, "out"))
    assert (files.root / "out/next.csv").read_text().splitlines() == [
        "out/b/calls.vcf",
        '"out/a/calls.vcf,out/b/calls.vcf"',
        str(unpublished),
    ]


def test_an_output_may_be_a_link_to_another(files, launch):
    launch.outputs.mkdir(parents=True)
    (launch.outputs / "first.bam").write_text("reads")
    (launch.outputs / "latest.bam").symlink_to("first.bam")
    published = {path: (files.root / path).read_text() for path in publish(launch, files, "out")}
    assert published == {"out/first.bam": "reads", "out/latest.bam": "reads"}


def test_nothing_is_overridden_that_the_administrator_did_not_set():
    def written(**pipelines):
        settings = HpcSettings(pipelines=pipelines, slurm={"queue": "gpu"})
        lines = configuration.overrides(settings, {}, Path("t"), Path("r")).splitlines()
        return [line for line in lines if not line.startswith(("trace.", "report."))]

    assert written() == []
    assert written(max_hours=2) == ['process.resourceLimits = [time: "7200s"]']
    assert written(executor="local", max_tasks=3) == [
        'process.executor = "local"',
        "executor.queueSize = 3",
    ]


@pytest.mark.parametrize(
    ("cause", "limit"),
    [
        ("CPUs -- req: 12; avail: 2", {"cpus": 2}),
        ("memory -- req: 72 GB; avail: 7.8 GB", {"memory": "7.75 GB"}),
    ],
)
def test_a_local_task_that_is_too_large_gives_the_limit_that_fits(cause, limit):
    assert configuration.limit_that_fits(f"Process requirement exceeds available {cause}") == limit


def test_nextflow_gets_the_sites_software_variables_and_its_caches(monkeypatch, tmp_path):
    passed = ["APPTAINER_TMPDIR", "SINGULARITYENV_A", "MODULEPATH", "BASH_FUNC_module%%", "SGE_A"]
    site = dict.fromkeys([*passed, "NXF_CONDA_CACHEDIR", "SINGULARITY_PULLFOLDER"], "site")
    for name, value in (site | {"OTHER_KEY": "secret"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NXF_APPTAINER_CACHEDIR", raising=False)
    monkeypatch.delenv("NXF_SINGULARITY_CACHEDIR", raising=False)
    given = environment(HpcSettings(data_dir=tmp_path, pipelines={"variables": ["SGE_*"]}))
    assert site.items() <= given.items()
    assert given["NXF_APPTAINER_CACHEDIR"] == f"{tmp_path}/pipelines/cache/images"
    assert not {"OTHER_KEY", "NXF_SINGULARITY_CACHEDIR"} & given.keys()


FAILED = "ERROR ~ Pipeline failed.\n\n -- Check '/a/nextflow.log' file for details\n"


@pytest.mark.parametrize(
    ("printed", "reason"),
    [
        (
            f"{FAILED}\x1b[0;31mInvalid:\n\n* --a: bad\n\x1b[0m\n"
            " -- Check script 'main.nf' at line: 4 or see '/a/run.log' file for more details\n",
            "ERROR ~ Pipeline failed.\nInvalid:\n* --a: bad\n -- Check script 'main.nf' at line: 4",
        ),
        (
            f"Row 2 is bad\n[ab/000000] Submitted process > A\n{FAILED}",
            "Row 2 is bad\nERROR ~ Pipeline failed.",
        ),
        ("Give --a or --b\n", "Give --a or --b"),
    ],
    ids=["after", "before", "alone"],
)
def test_the_reason_is_kept_wherever_it_is_printed(launch, printed, reason):
    launch.console.write_text(f"Launching `main.nf`\n  input: a.csv\n{'-' * 50}\n{printed}")
    tasks = TaskTracker(launch)
    tasks.update()
    assert tasks.error() == reason
