"""Exports of real sandbox sessions, run again and given to outside judges.

The data is synthetic.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from exports import JUDGES, VERDICT, Export, Stopped

pytestmark = pytest.mark.xdist_group("lab")

SAMPLES = "sample,od\nA,0.35\nB,0.65\n"
CORRECTED = "sample,od\nA,0.35\nB,0.56\n"
IMPORT = "import glob, os\nfrom pathlib import Path\nfrom labrack import tools, ToolError\n"


def same(*paths):
    return sorted(f"same: {path}" for path in paths)


@pytest.fixture
def alice(lab):
    return lab.user(uuid.uuid4().hex)


def python(user, code):
    return user.result("run_python", code=IMPORT + code)


def r(user, code):
    return user.result("run_r", code=code)


@pytest.fixture(scope="module")
def analyst(lab):
    """Has done in Python, and between its cells, all that an ordinary session does to files."""
    user = lab.user("replay-analyst")
    user.put("plates/one.csv", SAMPLES)
    user.put("plates/wrong.csv", "x\n")
    user.put("log.txt", "uploaded\n")
    user.put("never read.txt", "gone before the export")
    user.put("factors.py", "FACTOR = 2")
    summary = "Path({!r}).write_text(''.join(map(read, sorted(glob.glob('plates/*')))))"
    python(user, "import factors\ndef read(path): return Path(path).read_text() * factors.FACTOR")
    python(user, summary.format("first.txt"))
    user.put("plates/one.csv", CORRECTED)
    user.call("file_delete", path="plates/wrong.csv")
    python(user, summary.format("second.txt") + "\nos.remove('never read.txt')")
    user.fails(
        "run_python", code="with open('log.txt', 'a') as log: log.write('1\\n')\nn = 1; n / 0"
    )
    python(user, "with open('/session/plates/one.csv', 'r+') as plate: plate.write('SAMPLE')")
    python(user, "os.rename('plates/one.csv', 'final.csv')")
    user.call("file_write", path="log.txt", content="oops")
    user.call("file_restore", path="log.txt")
    python(user, "with open('log.txt', 'a') as log: log.write(f'{n + 1}\\n')")
    calls = """
Path('scratch.csv').write_text('n\\n1\\n2\\n')
total = tools.table_query(sql='SELECT sum(n) FROM scratch', paths=[os.path.abspath('scratch.csv')])
tools.file_delete(path='/session/scratch.csv')
seen = [total['rows'], os.path.exists('scratch.csv')]
for text in ('one', 'two'):
    tools.file_write(path='notes/turn.txt', content=text)
    seen.append(Path('notes/turn.txt').read_text())
try:
    tools.file_read(path='absent.txt')
except ToolError as error:
    seen.append(error.code)
"""
    python(user, calls)
    python(user, "Path('notes/seen.txt').write_text(repr(seen))")
    user.put("factors.py", "FACTOR = 3")
    user.call("sandbox_reset")
    python(
        user, "import factors\nPath('fresh.txt').write_text(f'{factors.FACTOR} {\"n\" in dir()}')"
    )
    return user


MADE = (
    "first.txt",
    "second.txt",
    "log.txt",
    "final.csv",
    "scratch.csv",
    "notes/seen.txt",
    "fresh.txt",
)


@pytest.mark.parametrize(
    "run", [Export.run_notebook, pytest.param(Export.run_jupyter, marks=pytest.mark.heavy)]
)
def test_the_notebook_reproduces_an_ordinary_session(analyst, tmp_path, run):
    assert analyst.get("notes/seen.txt") == b"[[[3]], False, 'one', 'two', 'not_found']"
    export = Export(analyst, tmp_path)
    assert export.reply["missing_inputs"] == []
    for path in ("first.txt", "second.txt", "notes/seen.txt", "fresh.txt"):
        (tmp_path / "files" / path).unlink()
    assert run(export) == same(*MADE)
    (work,) = tmp_path.glob("replay-*")
    assert (work / "first.txt").read_text() == SAMPLES * 2 + "x\n" * 2
    assert (work / "second.txt").read_text() == CORRECTED * 2
    assert (work / "log.txt").read_text() == "uploaded\n1\n2\n"
    assert (work / "fresh.txt").read_text() == "3 False"


NOT_PATHS = "http://127.0.0.1/session/1 a/session /sessions </session>"


@pytest.mark.parametrize(
    "run", [Export.run_notebook, pytest.param(Export.run_jupyter, marks=pytest.mark.heavy)]
)
def test_the_sessions_path_means_the_replays_folder_in_python(alice, tmp_path, run):
    alice.put("data/plate.csv", SAMPLES)
    python(alice, "os.mkdir('/session/out'); os.chdir('data')")
    code = f"""
import sqlite3, subprocess
subprocess.run('sort -r /session/data/plate.csv >/session/out/sorted', shell=True, check=True)
subprocess.run(['sort', '-o/session/out/option', 'plate.csv'], check=True)
sqlite3.connect('file:///session/data/plate.csv?mode=ro', uri=True).close()
tools.file_write(path='/session/note', content='see /session/out')
session = 2
seen = [6 /session, f'{{session}}/session', {NOT_PATHS!r}, os.path.relpath(b'/session/out')]
Path(f'/session/out/{{session}}').write_text(repr(seen))
"""
    python(alice, code)
    export = Export(alice, tmp_path / "Ann's µ export")
    assert run(export) == same("out/sorted", "out/option", "out/2")
    (work,) = export.folder.glob("replay-*")
    assert (work / "out/sorted").read_text() == "sample,od\nB,0.65\nA,0.35\n"
    assert (work / "out/2").read_text() == repr([3.0, "2/session", NOT_PATHS, b"../out"])


IN_IPYTHON = """
import json
from IPython import InteractiveShell
shell = InteractiveShell.instance()
for cell in json.load(open("notebook.ipynb"))["cells"]:
    if cell["cell_type"] == "code" and not shell.run_cell(cell["source"]).success:
        assert "raises-exception" in cell["metadata"].get("tags", []), cell["source"]
"""


def run_ipython(export):
    """In the shell that Jupyter's kernel is made of, which the light tests have."""
    env = {"HOME": str(export.folder), "PATH": "/usr/bin:/bin"}
    command = [sys.executable, "-c", IN_IPYTHON]
    printed = subprocess.check_output(command, cwd=export.folder, env=env, text=True, timeout=200)
    return sorted(VERDICT.findall(printed))


@pytest.mark.parametrize(
    "run", [run_ipython, pytest.param(Export.run_jupyter, marks=pytest.mark.heavy)]
)
def test_cells_with_magics_and_images_replay(alice, tmp_path, run):
    alice.put("plate.csv", SAMPLES)
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="2" height="2"/>'
    for code in (
        "name = 'sorted'\n!mkdir out && sort -r /session/plate.csv > /session/out/{name}",
        "# Count.\n%%time\nn = !wc -l < /session/plate.csv\nopen('n', 'w').write(n[0])",
        "%%bash\ncp /session/n /session/copy",
        "%%writefile m.py\nA = 1",
        f"from IPython.display import SVG\nSVG({svg!r})",
    ):
        assert alice.result("run_python", code=code)["files"]
    assert run(Export(alice, tmp_path)) == same("out/sorted", "n", "copy", "m.py")


@pytest.mark.parametrize("install", ["%pip install ==", "%%capture\n!conda install == && touch b"])
def test_an_install_is_answered_from_its_recording(alice, tmp_path, install):
    """`==` is no name, so the tool refuses it before it asks any index."""
    failure = alice.fails("run_python", code=f"{install}\nopen('after', 'w').close()")
    assert "package_install failed" in failure.message
    export = Export(alice, tmp_path)
    assert run_ipython(export) == []
    assert not list(tmp_path.glob("replay-*/*"))
    (recording,) = tmp_path.glob("replay/calls-*.jsonl")
    synthetic = {"reply": {"result": {"installed": ["pypi:a==1"]}}}
    recording.write_text(json.dumps(json.loads(recording.read_text()) | synthetic))
    assert run_ipython(export) == []
    made = {path.name for path in tmp_path.glob("replay-*/*")}
    assert made == ({"after", "b"} if "touch" in install else {"after"})


def test_the_sessions_path_means_the_replays_folder_in_r(alice, tmp_path):
    alice.put("data/plate.csv", SAMPLES)
    code = f"""
setwd('/session/data')
read <- function(path = '/session/data/plate.csv', unused) read.csv(path)[, 'od']
system('sort -r /session/data/plate.csv > /session/sorted')
tools$file_write(path = '/session/note', content = 'see /session/data')
session <- 2
writeLines(c(read(), 6 /session, '{NOT_PATHS}', NULL, NA_character_), 'seen')
"""
    r(alice, code)
    export = Export(alice, tmp_path / "Ann's export")
    assert export.run_r() == same("sorted", "data/seen")
    (work,) = export.folder.glob("replay-*")
    assert (work / "data/seen").read_text() == f"0.35\n0.65\n3\n{NOT_PATHS}\nNA\n"


def test_a_folder_that_the_other_language_made_is_there_and_a_steps_own_is_not(alice, tmp_path):
    python(alice, "out = Path('results')\nout.mkdir()\nfor n in (1, 2): os.mkdir(f'plate{n}')")
    r(alice, "stopifnot(dir.create('results/r')); cat(1, file = 'results/r/a')")
    r(alice, "cat(2, file = 'plate2/b')")
    r(alice, "system('mkdir -p tables again')")
    python(
        alice, "os.mkdir('own'); Path('own/c').write_text('3'); Path('tables/d').write_text('4')"
    )
    alice.call("file_delete", path="again")
    python(alice, "def save(name): os.mkdir(name); Path(name, 'e').write_text('5')")
    python(alice, "save('again')")
    export = Export(alice, tmp_path)
    assert export.run_r() == same("results/r/a", "plate2/b")
    assert export.run_notebook() == same("own/c", "tables/d", "again/e")


@pytest.mark.heavy
def test_a_wide_table_has_the_same_text_under_jupyter(alice, tmp_path):
    table = "pandas.DataFrame(numpy.arange(900).reshape(30, 30))"
    python(alice, f"import numpy, pandas\nPath('wide.txt').write_text(str({table}))")
    assert Export(alice, tmp_path).run_jupyter() == same("wide.txt")


def test_a_call_that_was_not_recorded_stops_the_notebook_even_if_the_code_catches_it(
    alice, tmp_path
):
    python(alice, "try: tools.calculate(expression='6 * 7')\nexcept Exception: pass")
    export = Export(alice, tmp_path)
    export.edit("notebook.ipynb", "6 * 7", "6 * 9")
    with pytest.raises(Stopped, match=r"Step 1 calls calculate\(expression='6 \* 9'\).*'6 \* 7'"):
        export.run_notebook()
    export.edit("notebook.ipynb", "tools.calculate(", "dict(")
    assert export.run_notebook() == ["not made: 1 of the tool calls of step 1"]


def test_a_list_made_from_a_set_matches_in_any_order(alice, tmp_path):
    names = {f"t{number}.csv" for number in range(8)}
    code = f"""
for name in sorted({names}): Path(name).write_text('n\\n1\\n')
rows = tools.table_query(sql='FROM t0', paths=list({names}))['rows']
Path('rows').write_text(str(rows))
"""
    python(alice, code)
    assert Export(alice, tmp_path).run_notebook() == same(*names, "rows")


def test_links_and_logins_stay_out_of_an_export_whose_code_still_replays(alice, tmp_path):
    alice.put("contacts.csv", "site,mail\nhttp://127.0.0.1:9,ann@example.org\n")
    code = """
link = tools.file_download_link(path='contacts.csv')['url']
for url in ('http://ann:s3cret@127.0.0.1:9/a', 'http://ann:' + 's3c' + 'ret@127.0.0.1:9/b'):
    try:
        tools.file_read(path='absent', url=url)
    except ToolError:
        pass
Path('copy.csv').write_text(tools.file_read(path='contacts.csv')['content'])
print(link)
"""
    token = python(alice, code)["stdout"].strip().rpartition("/")[2]
    python(alice, f"again = '/v1/links/{token}'")
    export = Export(alice, tmp_path)
    texts = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert len(token) > 20 and token not in texts and "s3cret" not in texts
    assert export.run_notebook() == same("copy.csv")


def test_code_whose_calls_have_no_recording_is_shown_and_its_files_are_copied(lab, tmp_path):
    user = lab.user("replay-unrecorded")
    python(user, "Path('sum').write_text(str(tools.calculate(expression='6 * 7')['value']))")
    python(user, "Path('twice').write_text(Path('sum').read_text() * 2)")
    (session,) = user.call("session_list")["sessions"]
    shutil.rmtree(lab.data_dir / "sessions" / session["mcp_session_id"] / "history/calls")
    export = Export(user, tmp_path)
    assert "were not recorded" in export.read("notebook.ipynb")
    assert export.run_notebook() == same("twice")


def test_a_call_succeeds_where_it_cannot_be_recorded(lab):
    user = lab.user("replay-unrecordable")
    user.put("a.txt", "text")
    (session,) = user.call("session_list")["sessions"]
    (lab.data_dir / "sessions" / session["mcp_session_id"] / "history/calls").touch()
    assert python(user, "tools.file_read(path='a.txt')['content']")["value"] == "'text'"


def test_a_file_that_code_wrote_through_a_tool_goes_out_of_date_with_the_codes_input(alice):
    code = "tools.file_write(path={!r}, content=Path('a.csv').read_text())"
    alice.put("a.csv", SAMPLES)
    python(alice, code.format("first"))
    alice.put("a.csv", CORRECTED)
    python(alice, code.format("second"))
    stale = alice.result("session_export")["out_of_date"]
    assert stale == [{"path": "first", "changed_inputs": ["a.csv"]}]
    assert alice.call("file_read", path="first", history=True)["out_of_date"]


@pytest.mark.heavy
def test_the_r_script_reproduces_an_ordinary_session(alice, tmp_path):
    alice.put("µ [1].csv", SAMPLES)
    alice.put("old/never read.txt", "gone before the export")
    read = "plate <- read.csv('/session/µ [1].csv'); write.csv(plate, {!r})"
    r(alice, read.format("first.csv") + "\nwriteLines(list.files(recursive = TRUE), 'listed.txt')")
    alice.put("µ [1].csv", CORRECTED)
    alice.call("file_delete", path="old")
    r(alice, read.format("second.csv") + "\r\nstopifnot(!dir.exists('old')); plot(plate$od)")
    alice.fails("run_r", code="rm(list = ls()); kept <- 7; stop('midway'); kept <- 8")
    alice.fails("run_r", code='not R )" )-" at all')
    calls = f"""
library(labrack)
rows <- tools$table_query(sql = "FROM (VALUES ('µ', 1.5), ('NA', NULL)) t(name, od)")$rows
tools$file_write(path = "/session/note.txt", content = "{"µ" * 6000}")
code <- tryCatch(tools$file_read(path = "absent"), labrack_error = function(e) e$code)
dput(list(kept, rows, code, nchar(readLines("note.txt")), "calculate" %in% names(tools)), "seen")
cat("more\\n", file = "first.csv", append = TRUE)
"""
    r(alice, calls)
    python(alice, "Path('python.txt').write_text(Path('seen').read_text().upper())")
    alice.call("sandbox_reset")
    r(alice, "writeLines(c(exists('kept'), readLines('python.txt')), 'fresh.txt')")
    export = Export(alice, tmp_path)
    (tmp_path / "files/second.csv").unlink()
    made = ("first.csv", "listed.txt", "second.csv", "figures/figure-1.png", "seen", "fresh.txt")
    assert export.run_r() == same(*made)
    assert export.run_notebook() == same("python.txt")
    export.edit("replay.R", '"absent"', '"other"')
    with pytest.raises(Stopped, match=r"calls file_read .*other.*not among .*absent"):
        export.run_r()


def test_a_deletion_through_the_gateway_shows_in_the_export(alice, tmp_path):
    alice.put("a.csv", SAMPLES)
    python(alice, "import shutil; shutil.make_archive('b', 'tar', '.', 'a.csv')")
    alice.http.delete("/v1/files/a.csv").raise_for_status()
    export = Export(alice, tmp_path)
    assert "- Read: `a.csv` (since deleted)" in export.read("methods.md")
    assert "Step 3, `file_delete`" in export.read("methods.md")
    digest = hashlib.sha256(SAMPLES.encode()).hexdigest()
    assert export.read(f"versions/{digest[:12]}/a.csv") == SAMPLES


@pytest.mark.heavy
def test_an_outside_validator_asks_only_for_what_labrack_cannot_know(alice, tmp_path):
    alice.put("raw data/µ #1: 100%.csv", SAMPLES)
    alice.put("gone.csv", SAMPLES + "C,1\n")
    alice.call("table_query", sql="select * from gone", paths=["gone.csv"])
    code = "open('out.txt', 'w').write(open('gone.csv').read().upper()); 1 / 0"
    alice.fails("run_python", code=code)
    alice.put("gone.csv", CORRECTED)
    python(alice, "import numpy; tools.file_list(path='gone.csv')")
    r(alice, "plate <- read.csv('gone.csv')")
    alice.call("file_delete", path="raw data")
    export = Export(alice, tmp_path / "broken")
    (tmp_path / "crate.zip").write_bytes(export.zip)
    graph = json.loads(export.read("ro-crate-metadata.json"))["@graph"]
    # To show that the validator can say no, and that it checks the profile.
    export.edit("ro-crate-metadata.json", '"instrument"', '"about"')
    judge = Path(__file__).parent / "test_history_judges/validate_crate.py"
    command = [JUDGES / "python", judge, tmp_path / "cache", tmp_path / "crate.zip", export.folder]
    ran = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    sound, broken = json.loads(ran.stdout)
    assert sound["skipped"] == []
    assert {check.split("_")[0] for check in sound["checked"]} == {
        "ro-crate-1.1",
        "process-run-crate-0.5",
    }
    names = {f"./{entity['@id']}": entity.get("name") for entity in graph}
    found = [(level, text, names.get(entity, "")) for level, text, entity in sound["issues"]]
    tools = ["upload", "table_query", "run_r", "file_delete", "file_list"]
    tools += ["run_python"] * 2  # With and without numpy.
    without_url = [*(f"labrack {tool}" for tool in tools), "jsonlite"]
    author = next(entity["name"] for entity in graph if entity["@type"] == "Person")
    remaining = [
        *(("The Application SHOULD have a url", name) for name in without_url),
        *[("The SoftwareApplication id SHOULD be an absolute URI", "")] * len(without_url),
        ("The `publisher` property of a `Root Data Entity` SHOULD be an `Organization`", ""),
        ("The author SHOULD have an organizational affiliation.", author),
        (
            "The author SHOULD have a Contextual Entity which specifies the organizational "
            "`affiliation`.",
            author,
        ),
    ]
    assert sorted(found) == sorted(("RECOMMENDED", *issue) for issue in remaining)
    required = [text for level, text, _ in broken["issues"] if level == "REQUIRED"]
    assert required and all("instrument" in text for text in required)
