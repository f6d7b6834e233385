"""Writes `format-1/`, by running the release 3f16c3e and using it as a lab would.

That folder stands for what users have on disk, so a failing test is never a reason to write it
anew. To add to it, run this as root, with `sqlite3` and all of `make heavy-setup` installed. R is
a checkout of the release, whose own test modules start it:

    PYTHONPATH=$R/tests:$R/servers/research/tests:$R/servers/hpc/tests:tests \\
        $R/.venv/bin/python -m released.write
"""

import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import lab as released_lab
from document_pdfs import pdf
from released import lims
from released.packing import FORMAT_1, pack_folder, pack_redis, write_json
from split_lab import SplitLab
from synthetic_sequences import KINASE, PROTEINS, protein
from synthetic_speech import recording, speech

from labrack_gateway.auth.local import LocalTokens
from labrack_shared.testing import eventually

RELEASE = "3f16c3e"
CENTURY = 100 * 365 * 24 * 3600
KEYS = ("keys/tokens", "keys/vault", "keys/assertions", "trust/links")

UPLOADS = {
    "plate.csv": "well,od\r\nA1,0.5\r\nA2,1.5\r\n",
    "raw data/5 µM.txt": "Synthetic.\n",
    "proteins.fa": PROTEINS,
    "papers/notes.md": "# Synthetic notes\n\nThe samples were stored in the freezer.\n",
    "papers/wheat.pdf": pdf("A synthetic paper.", "Foliar phosphorus raised grain yield."),
}
PLATE = {"properties": {"plate": {"type": "string"}}, "required": ["plate"]}
GET_PLATE = {
    "operationId": "getPlate",
    "parameters": [{"name": "plate", "in": "path", "required": True, "schema": {"type": "string"}}],
}
OPENAPI = {
    "openapi": "3.1.0",
    "info": {"title": "Synthetic", "version": "1"},
    "paths": {"/plates/{plate}": {"get": GET_PLATE}},
}
REGISTRATIONS = {
    "plate_wells": {
        "type": "http",
        "method": "GET",
        "endpoint": f"{lims.URL}/plates/{{plate}}",
        "description": "The wells of a plate.",
        "input_schema": PLATE,
        "api_key": {"env": "TOOL_LIMS_KEY", "header": "X-Api-Key", "scheme": "Token"},
        "headers": {"X-Lab": "synthetic"},
        "timeout_seconds": 50,
    },
    "api": {"type": "http", "endpoint": lims.URL, "openapi": OPENAPI, "operations": ["get*"]},
    "maths": {"type": "mcp", "endpoint": f"{lims.URL}/mcp", "prefix": "m"},
    "notebook": {"type": "http", "endpoint": f"{lims.URL}/notebook", "auth": {"mode": "oauth"}},
    "licence": {
        "type": "stdio",
        "protocol": "json",
        "endpoint": "/usr/bin/printenv",
        "args": ["LICENCE"],
        "env": {"LICENCE": "TOOL_LICENCE"},
    },
}
RULES = {"run_r": [], "pubchem_*": ["chemists"], "api": ["chemists"], "m_double": ["students"]}


def lasting_token(lab, name, groups=("scientists",)):
    """What `labrack token` prints, without its cap of ten years."""
    return LocalTokens(lab.data_dir).issue(name, list(groups), CENTURY)


def write_store(lab):
    """Registrations, rules, logins, an account and revocations; the secrets that open them."""
    admin = lab.user("admin", ["admin"]).http
    for name, fields in REGISTRATIONS.items():
        registration = {"name": name, "allowed_groups": ["scientists"], **fields}
        admin.post("/v1/admin/tools/register", json=registration).raise_for_status()
    for name, groups in RULES.items():
        admin.put(f"/v1/admin/tools/{name}/acl", json={"allowed_groups": groups}).raise_for_status()

    token = lasting_token(lab, "alice")
    alice = lab.user(token=token)
    with httpx2.Client(base_url=lab.url, follow_redirects=True) as browser:
        browser.post("/login", data={"token": token}).raise_for_status()
        page = browser.get(alice.fails("notebook").reply["connect_url"])
        assert "account is connected" in page.text, page.text
        cookies = dict(browser.cookies)
    assert alice.call("notebook") == {"pages": 3}
    wanted = {"session_id": "screen", "tools": ["plate_wells"], "ttl_seconds": CENTURY}
    worker = alice.http.post("/v1/sessions", json=wanted).raise_for_status().json()

    ended = {name: lasting_token(lab, name) for name in ("alice", "revoked", "removed")}
    lab.user(token=ended["removed"]).put("gone.txt", "Synthetic.\n")
    for revocation in ({"token": ended["alice"]}, {"user": "revoked"}):
        admin.post("/v1/admin/tokens/revoke", json=revocation).raise_for_status()
    admin.delete("/v1/admin/users/removed").raise_for_status()
    return {
        "token": token,
        "cookies": cookies,
        "worker_token": worker["worker_token"],
        "ended_tokens": ended,
        "overview": admin.get("/v1/admin/tools/list").json(),
    }


def write_sessions(lab):
    """Files, their history, an index, links and ended jobs; the release's replies about them."""
    lab.user("bob").put("plate.csv", "Synthetic, and bob's own.\n")
    alice = lab.user("alice", session="screen", team="team-1")
    for path, content in UPLOADS.items():
        alice.put(path, content)
    alice.call("file_write", path="draft.txt", content="Synthetic.\n")
    alice.call("file_delete", path="draft.txt")
    alice.result("run_python", code="rows = open('plate.csv').read().split()[1:]")
    code = "import os, time; time.sleep(3); os.mkdir('empty'); print('summing')\n"
    code += "open('total.txt', 'w').write(str(sum(float(row[3:]) for row in rows)))"
    alice.result("run_python", code=code)
    alice.fails("run_python", code="time.sleep(3); 1 / 0")
    alice.wait(alice.result("document_index", paths=["papers"])["vectors"]["job_id"])
    hits = alice.result("blast_search", query=KINASE, database="local")["hits_file"]
    alice.fails("video_transcribe", path="plate.csv")
    links = {
        "download": alice.call("file_download_link", path="total.txt")["url"],
        "upload": alice.call("file_upload_link", path="dropped.txt")["url"],
    }
    alice.call("session_close")
    return {
        "links": {action: urlsplit(url).path for action, url in links.items()},
        "files": alice.call("file_list", recursive=True)["entries"],
        "histories": [
            alice.call("file_read", path=path, history=True) for path in ("total.txt", hits)
        ],
        "ended_jobs": [alice.wait(job["job_id"]) for job in alice.call("job_list")["jobs"]],
    }


def write_unfinished_jobs(lab):
    """Code that never ends takes the user's one place, so a job of every function queues."""
    alice = lab.user("alice", session="queue")
    alice.put("proteins.fa", PROTEINS)
    alice.put("queries.fa", f">kinase\n{KINASE}\n>long\n{protein(3, 5000)}\n")
    alice.put("reads.fastq", "@synthetic\nGGCA\n+\nIIII\n")
    alice.put("notes.md", "Synthetic. The enzyme is stable.\n")
    alice.put("talk.mp3", recording(speech("The samples are in the freezer."), "mp3", "mp3"))

    def job(tool, **arguments):
        return alice.call(tool, **arguments)["job_id"]

    running = job("run_python", code="import time; time.sleep(600)")
    pipeline = {"pipeline": "sequence_stats", "params": {"input": "reads.fastq"}}
    cancelled = job("pipeline_run", **pipeline)
    alice.call("job_cancel", job_id=cancelled)
    eventually(lambda: alice.wait(cancelled)["state"] == "cancelled")
    jobs = {
        "blast_in_a_file": job("blast_search", query="queries.fa", database="proteins.fa"),
        "blast_configured": job("blast_search", query=KINASE, database="local"),
        "blast_at_ncbi": job("blast_search", query=KINASE, database="swissprot"),
        "embedding": alice.result("document_index", paths=["notes.md"])["vectors"]["job_id"],
        "transcription": job("video_transcribe", path="talk.mp3", language="en"),
        "pipeline": job("pipeline_run", **pipeline),
    }
    assert {alice.call("job_status", job_id=each)["state"] for each in jobs.values()} == {"queued"}
    return {"running_job": running, "cancelled_job": cancelled, "queued_jobs": jobs}


def write(folder, checkout):
    data = folder / "data"
    for key in KEYS:
        (data / key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data / f"{key}.key").write_text(f"TEST KEY, public: {Path(key).name}".ljust(32, "."))
        (data / f"{key}.key").chmod(0o600)
    (folder / "db").write_text(PROTEINS.replace("α", "alpha"))
    subprocess.run(["makeblastdb", "-in", "db", "-dbtype", "prot"], cwd=folder, check=True)
    config = lims.CONFIG | {
        "files": {"link_seconds": CENTURY},
        "login": {"browser_seconds": CENTURY, "worker_seconds": CENTURY},
        "jobs": {"after_seconds": 2, "max_running": 1},
        "blast": {"databases": {"local": str(folder / "db")}},
        "documents": {},
    }
    env = lims.SECRETS | {"HF_HUB_OFFLINE": "1"}
    with released_lab.Lab(folder, config, env=env) as lab:
        replies = {"sqlite": write_store(lab)}
    with SplitLab(folder, config, env=env) as lab:
        replies |= {"redis": write_store(lab)} | write_sessions(lab) | write_unfinished_jobs(lab)
        admin = lab.user("admin", ["admin"]).http
        replies["audit"] = admin.get("/v1/admin/audit?tool=admin/*").json()["records"]
        shutil.rmtree(FORMAT_1 / "data", ignore_errors=True)
        FORMAT_1.mkdir(exist_ok=True)
        pack_redis(lab.env["LABRACK_REDIS_URL"], FORMAT_1)
        # In this order, so that no server is left to start a queued job when the code ends.
        for server in ("research", "hpc", "sandbox"):
            lab.kill(server)
    pack_folder(data, FORMAT_1, checkout)
    write_json(FORMAT_1 / "replies.json", replies)


if __name__ == "__main__":
    checkout = Path(released_lab.__file__).parents[1]
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True)
    assert commit.startswith(RELEASE), f"{checkout} is not the release"
    with tempfile.TemporaryDirectory() as temporary, lims.running_lims():
        write(Path(temporary), checkout)
