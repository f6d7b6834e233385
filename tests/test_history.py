"""History through the gateway, with real uploads and sandboxes.

The data is synthetic.
"""

import hashlib
import re
import sqlite3
import sys
from contextlib import closing
from functools import partial
from importlib.metadata import version

import httpx2
import pytest
from synthetic_sequences import protein

from labrack_shared.protocol.code_runs import CALLED_BY_META, PASS_META, WHOLE_META

pytestmark = [pytest.mark.as_root, pytest.mark.xdist_group("lab")]

STANDARDS = b"ng,od\n0,0.05\n10,0.25\n20,0.45\n40,0.85\n"
SAMPLES = b"sample,od\nA,0.35\nB,0.65\n"
AMOUNTS = b"sample,od,ng\nA,0.35,15.0\nB,0.65,30.0\n"
CELLS = [
    "import numpy as np, pandas as pd\nstandards = pd.read_csv('/session/plate 1/standards.csv')",
    "slope, blank = np.polyfit(standards.ng, standards.od, 1)\nstandards.absent",
    "samples = pd.read_csv('samples.csv')\nsamples['ng'] = ((samples.od - blank) / slope).round(3)",
    "samples.to_csv('amounts.csv', index=False)",
]


def sha(content):
    return hashlib.sha256(content).hexdigest()


def history(user, path):
    reply = page = user.call("file_read", path=path, history=True)
    while "next_offset" in page:
        page = user.call("file_read", path=path, history=True, offset=page["next_offset"])
        reply["steps"] += page["steps"]
    return reply


def origins(reply):
    return {each["path"]: (each["tool"], each["sha256"]) for each in reply["origins"]}


@pytest.fixture(scope="module")
def analyst(lab):
    """Has read amounts off a standard curve in four calls, of which the second failed."""
    user = lab.user("history-analyst", session="curve")
    user.put("plate 1/standards.csv", STANDARDS)
    link = user.call("file_upload_link", path="samples.csv")["url"]
    httpx2.put(link, content=SAMPLES, verify=False).raise_for_status()
    user.put("unused.csv", b"x\n1\n")
    user.result("run_python", code=CELLS[0])
    assert user.fails("run_python", code=CELLS[1]).code == "execution_failed"
    for code in CELLS[2:]:
        user.result("run_python", code=code)
    return user


def test_a_result_of_code_is_traced_back_to_the_uploads(analyst):
    assert analyst.get("amounts.csv") == AMOUNTS
    reply = history(analyst, "amounts.csv")
    assert reply["sha256"] == sha(AMOUNTS)
    assert origins(reply) == {
        "plate 1/standards.csv": ("upload", sha(STANDARDS)),
        "samples.csv": ("upload", sha(SAMPLES)),
    }
    code = [step["arguments"]["code"] for step in reply["steps"] if step["tool"] == "run_python"]
    assert code == CELLS[::-1]
    last = reply["steps"][0]
    assert last["user"] == "history-analyst"
    assert last["programs"]["pandas"] == version("pandas")
    assert last["programs"]["python"] == sys.version.split()[0]


def test_files_opened_by_c_and_by_programs_count_and_overwritten_ones_do_not(lab, tmp_path):
    user = lab.user("history-c")
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.executescript("create table t(n); insert into t values (7)")
    user.put("deep/er/db.sqlite", (tmp_path / "db").read_bytes())
    for path in ("by-cat.txt", "edited.txt", "out.txt"):
        user.put(path, b"before")
    code = """
import pathlib, sqlite3, subprocess
(n,) = sqlite3.connect('deep/er/db.sqlite').execute('select n from t').fetchone()
text = subprocess.check_output(['cat', 'by-cat.txt'], text=True)
edited = pathlib.Path('edited.txt')
edited.write_text(edited.read_text().upper())
pathlib.Path('out.txt').write_text(f'{n} {text}')
pathlib.Path('out.txt').read_text()
"""
    user.result("run_python", code=code)
    reply = history(user, "out.txt")
    assert origins(reply).keys() == {"deep/er/db.sqlite", "by-cat.txt", "edited.txt"}
    assert origins(reply)["edited.txt"] == ("upload", sha(b"before"))
    user.call("sandbox_reset")
    user.result("run_python", code="open('fresh.txt', 'w').close()")
    assert history(user, "fresh.txt")["total_steps"] == 1


def test_what_code_does_through_tools_is_in_its_reply_and_what_they_read_is_kept(lab):
    user = lab.user("history-calls")
    user.put("old.txt", b"old")
    code = """
from labrack import tools
for text in ('first', 'second'):
    open('query.txt', 'w').write(text)
    tools.file_read(path='query.txt')
tools.file_write(path='new.txt', content='new')
tools.file_delete(path='old.txt')
"""
    reply = user.result("run_python", code=code)
    assert sorted(reply["files"]) == ["new.txt", "query.txt"]
    assert reply["undo"].startswith("Deleted 'old.txt'.")
    cell = history(user, "query.txt")["made_by"]
    versions = user.call("file_versions", path="query.txt")["versions"]
    assert [(v["sha256"], v["step"]) for v in versions] == [
        (sha(b"second"), cell),
        (sha(b"first"), cell),
    ]
    assert history(user, "new.txt")["steps"][0]["tool"] == "file_write"


def test_an_upload_and_a_deletion_by_route_say_how_to_undo_them(lab):
    user = lab.user("history-routes")
    assert user.put("a", b"1").json() == {"path": "a", "size": 1}
    assert user.put("a", b"2").json()["undo"].startswith("Replaced 'a'. file_restore")
    assert user.http.delete("/v1/files/a").json()["undo"].startswith("Deleted 'a'. file_restore")


@pytest.mark.heavy
def test_r_and_blast_give_their_inputs_and_versions(lab):
    user = lab.user("history-r")
    database = f">one\n{protein(1)}\n>two\n{protein(2)}\n".encode()
    user.put("db.fasta", database)
    for seed in (1, 2):  # The second search uses the index, and opens no file.
        found = user.result("blast_search", query=protein(seed), database="db.fasta")
    assert found["index_reused"]
    user.result("run_r", code=f"hits <- read.delim('{found['hits_file']}')")
    user.result("run_r", code="writeLines(as.character(nrow(hits)), 'count.txt')")
    reply = history(user, "count.txt")
    tools = [step["tool"] for step in reply["steps"]]
    assert tools == ["run_r", "run_r", "blast_search", "upload"]
    assert origins(reply) == {"db.fasta": ("upload", sha(database))}
    assert re.fullmatch(r"\d\.\d+\.\d+", reply["steps"][0]["programs"]["R"])
    search = reply["steps"][2]
    assert re.fullmatch(r"2\.\d+\.\d\+", search["programs"]["blastp"])
    assert search["source"]["release"] == f"BLASTP {search['programs']['blastp']}"


def test_a_file_renamed_and_replaced_in_one_call_keeps_its_origin(lab):
    user = lab.user("renamer")
    user.put("data.csv", SAMPLES)
    code = "import os; os.rename('data.csv', 'raw.csv')\n"
    code += "with open('data.csv', 'w') as new: new.write(open('raw.csv').read().upper())"
    user.result("run_python", code=code)
    origins = history(user, "data.csv")["origins"]
    assert [(file["path"], file["sha256"]) for file in origins] == [("data.csv", sha(SAMPLES))]


def test_a_client_cannot_set_what_only_the_gateway_may(lab):
    user = lab.user("forger")
    user.put("long.txt", b"x" * 50_000)
    meta = {WHOLE_META: True, CALLED_BY_META: "a step", PASS_META: {"not": "a pass"}}
    call = partial(user.client.call_tool, "file_read", {"path": "long.txt"}, meta=meta)
    reply = lab.portal.call(call).structured_content
    assert 0 < reply["next_offset"] == len(reply["content"]) < 8000
