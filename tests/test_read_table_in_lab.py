"""`read_table` in a real lab: beside the table tools, in the history, and in an export.

The tables are synthetic.
"""

import hashlib
import json
import uuid

import pytest
from exports import Export

pytestmark = pytest.mark.xdist_group("lab")

PLATE = "Run 7\n\nwell;barcode;od;remark\nA1;007;0,35;µ\nA2;012;;\nA3;130;1,5;NA\n"
CORRECTED = PLATE.replace("0,35", "0,53")


@pytest.fixture
def alice(lab):
    user = lab.user(uuid.uuid4().hex)
    user.put("plate.csv", PLATE)
    return user


def python(user, code):
    return user.result("run_python", code="import labrack, os\n" + code)


def test_code_gets_the_rows_and_the_notes_of_table_query(alice):
    queried = alice.result("table_query", sql="FROM plate", paths=["plate.csv"])
    python(alice, "labrack.read_table('plate.csv').to_json('python.json', orient='values')")
    code = """jsonlite::write_json(
        labrack$read_table("plate.csv"), "r.json", dataframe = "values", na = "null")"""
    reply = alice.result("run_r", code=code)
    assert queried["rows"][0] == ["A1", "007", 0.35, "µ"]
    assert (
        json.loads(alice.get("python.json")) == json.loads(alice.get("r.json")) == queried["rows"]
    )
    assert reply["notes"] == [f"plate.csv: {note}" for note in queried["notes"]]


def test_a_read_is_an_input_and_an_export_replays_it(alice, tmp_path):
    code = """
plate = labrack.read_table('/session/plate.csv', decimal=',')
os.mkdir('work'), os.chdir('work')
plate.to_csv('copy.csv', index=False)
again = labrack.read_table('copy.csv')
os.remove('copy.csv'), os.chdir('..')
try:
    labrack.read_table('absent.csv')
except labrack.ToolError as error:
    open('sum.txt', 'w').write(f'{again.od.sum()} {again.barcode[0]} {error.code}')
"""
    python(alice, code)
    assert alice.get("sum.txt") == b"1.85 007 not_found"
    cell, upload = alice.call("file_read", path="sum.txt", history=True)["steps"]
    assert ([file["path"] for file in cell["inputs"]], upload["tool"]) == (["plate.csv"], "upload")
    alice.put("plate.csv", CORRECTED)
    code = """writeLines(format(c(
        sum(labrack$read_table("plate.csv")$od, na.rm = TRUE), nrow(labrack$read_table("plate.csv"))
    )), "r.txt")"""
    alice.result("run_r", code=code)
    assert alice.get("r.txt") == b"2.03\n3.00\n"

    export = Export(alice, tmp_path)
    assert [each["path"] for each in export.reply["out_of_date"]] == ["sum.txt"]
    assert export.run_notebook() == ["same: sum.txt"]
    assert export.run_r() == ["same: r.txt"]
    assert "otherwise" not in export.read("notebook.ipynb")


def test_a_purged_table_is_in_no_export(alice, tmp_path):
    python(alice, "open('rows.txt', 'w').write(str(len(labrack.read_table('plate.csv'))))")
    alice.http.post("/v1/purge/files", json={"path": "plate.csv"}).raise_for_status()
    export = Export(alice, tmp_path)
    assert not (tmp_path / "replay/tables").exists()
    assert "the export lacks a table that it read" in export.read("notebook.ipynb")
    assert export.run_notebook() == []


def test_it_needs_table_query(lab, alice):
    wanted = {"session_id": "default", "tools": ["run_python"]}
    worker = lab.user(token=alice.http.post("/v1/sessions", json=wanted).json()["worker_token"])
    failure = worker.fails("run_python", code="import labrack; labrack.read_table('plate.csv')")
    assert "(forbidden): read_table needs the tool table_query" in failure.message


@pytest.mark.heavy
def test_an_export_replays_reads_of_a_file_that_the_cell_rewrites(alice, tmp_path):
    alice.put("my plate (2).csv", PLATE)
    code = """
from concurrent.futures import ThreadPoolExecutor
tables = ThreadPoolExecutor().map(labrack.read_table, ['plate.csv', 'my plate (2).csv'])
sums = list(map(len, tables))
for n in range(3):
    with open('part.csv', 'w') as file:
        file.write('n,m\\n' + '5,1\\n' * n)
    sums.append(len(labrack.read_table('part.csv')))
open('sums.txt', 'w').write(str(sums))
"""
    python(alice, code)
    code = """
writeLines("n,m", "none.csv")
writeLines(format(dim(labrack$read_table("none.csv"))), "r.txt")
try(labrack$read_table("absent.csv"))
cat(nrow(labrack$read_table("my plate (2).csv")), file = "r.txt", append = TRUE)"""
    alice.result("run_r", code=code)
    assert (alice.get("sums.txt"), alice.get("r.txt")) == (b"[3, 3, 0, 1, 2]", b"0\n2\n3")
    export = Export(alice, tmp_path)
    assert export.run_r() == ["same: none.csv", "same: r.txt"]
    assert "lacks" not in export.read("notebook.ipynb")
    assert export.run_notebook() == ["same: part.csv", "same: sums.txt"]


def test_an_export_says_when_the_reader_has_changed(lab, alice, tmp_path):
    alice.put("own.csv", f"n,name\n1,x{uuid.uuid4().hex}\n")
    name = python(alice, "print(labrack.read_table('own.csv').name[0])")["stdout"]
    # As if an earlier labrack had read the same file into other rows.
    source = hashlib.sha256(alice.get("own.csv")).hexdigest()
    logs = lab.data_dir.glob("sessions/*/history/calls/*.jsonl")
    (log,) = (log for log in logs if source in log.read_text())
    call = json.loads(log.read_text())
    call["reply"]["result"]["reading"] = "0" * 64
    log.write_text(json.dumps(call))
    export = Export(alice, tmp_path)
    assert "may have read a table otherwise" in export.read("notebook.ipynb")
    assert name.strip() in export.read(f"replay/tables/{'0' * 64}.jsonl")
