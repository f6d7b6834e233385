"""For each tool and route: the least role that it needs, and a request that would succeed.

The roles are written out here, and not read from the tools, so that a wrong default is noticed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from synthetic_archives import serve_datasets, serve_sequences
from synthetic_bioactivity import serve_chembl
from synthetic_enrichment import serve_gprofiler
from synthetic_genes import serve_mygene, serve_string
from synthetic_papers import serve_papers
from synthetic_sequences import KINASE, PROTEINS
from synthetic_speech import recording, speech
from synthetic_variants import serve_variants

ANYONE, ADMIN = "anyone", "admin"
"""For what reaches no session, or only lists the caller's; and for what no scientist may do."""


@dataclass(frozen=True)
class Case:
    least: str
    arguments: dict | Callable = field(default_factory=dict)
    """A function gets the `SharedSession`, prepares it, and gives the arguments."""


def with_job(session):
    job = session.owner.call("job_submit", command="true")["job_id"]
    session.owner.wait(job, session=session.name)
    return job


def indexed(session):
    vectors = session.owner.result("document_index", paths=["notes.md"])["vectors"]
    session.owner.wait(vectors["job_id"], session=session.name)
    return {"query": "enzyme"}


def with_file(name, content, **arguments):
    def prepare(session):
        session.owner.put(name, content() if callable(content) else content)
        return arguments

    return prepare


def deleted_before(session):
    """The shared session has the name of a deleted one."""
    session.owner.call("session_close", delete_files=True)
    session.fill()
    return {}


def deleted_id(session):
    deleted_before(session)
    (folder,) = session.data_dir.glob(f"deleted_sessions/*/*.{session.id}")
    return {"deleted": folder.name}


def web_page(session):
    return {"url": f"{session.lab.replay.url}/site/page"}


def served_by(serve, **arguments):
    def prepare(session):
        serve(session.lab.replay)
        return arguments

    return prepare


DATA = {"path": "data.csv"}
TOOLS = {
    "file_list": Case("reader", {"recursive": True}),
    "file_read": Case("reader", DATA | {"history": True}),
    "file_versions": Case("reader", DATA),
    "file_download_link": Case("reader", DATA),
    "file_copy": Case("reader", DATA | {"to_session": "copies"}),
    "file_copy, into it": Case("writer", DATA | {"to": "copy.csv"}),
    "file_copy, moving": Case("writer", DATA | {"to_session": "copies", "move": True}),
    "file_write": Case("writer", DATA | {"content": "new"}),
    "file_upload_link": Case("writer", DATA),
    "file_delete": Case("writer", DATA),
    "file_restore": Case("writer", DATA),
    "file_fetch": Case("writer", lambda session: web_page(session) | DATA),
    "session_list": Case(ANYONE),
    "session_export": Case("reader"),
    "session_describe": Case("writer", {"description": "Changed"}),
    "session_close": Case("reader"),
    "session_close, deleting": Case("owner", {"delete_files": True}),
    "session_restore": Case("owner", deleted_before),
    "session_share": Case("owner", {"member": "user:reader", "role": "writer"}),
    "job_list": Case("reader"),
    "job_status": Case("reader", lambda session: {"job_id": with_job(session)}),
    "job_cancel": Case("writer", lambda session: {"job_id": with_job(session)}),
    "blast_search": Case("reader", with_file("p.fa", PROTEINS, query=KINASE, database="p.fa")),
    "uniprot_search": Case("reader", {"query": "synthetic", "limit": 2}),
    "uniprot_get": Case("reader", {"accessions": ["Q00001"]}),
    "uniprot_map_ids": Case(
        "reader",
        {"ids": ["SYN1"], "from_db": "Gene_Name", "to_db": "UniProtKB", "organism": "yeast"},
    ),
    "pubchem_search": Case("reader", {"query": "C9H8O4", "kind": "formula", "limit": 2}),
    "pubchem_get": Case("reader", {"cids": [1]}),
    "alphafold_get": Case("reader", {"accessions": ["Q00001"]}),
    "pdb_search": Case("reader", {"query": "kinase"}),
    "pdb_get": Case("reader", {"ids": ["1ABC"], "coordinates": True}),
    "literature_search": Case("reader", {"query": "PMC1"}),
    "paper_get": Case("reader", served_by(serve_papers, ids=["PMC9000001"])),
    "gene_get": Case("reader", served_by(serve_mygene, genes=["TP53"])),
    "interactions_get": Case("reader", served_by(serve_string, genes=["TP53"])),
    "variant_get": Case("reader", served_by(serve_variants, variants=["BRAF V600E"])),
    "enrichment_run": Case("reader", served_by(serve_gprofiler, genes=["SYN1", "SYN2", "SYN3"])),
    "sequence_get": Case("reader", served_by(serve_sequences, accessions=["NM_900001.2"])),
    "dataset_search": Case("reader", served_by(serve_datasets, query="GSE900")),
    "bioactivity_search": Case("reader", served_by(serve_chembl, compound="imatinib")),
    "web_search": Case("reader", {"query": "synthetic", "limit": 1}),
    "web_read": Case("reader", web_page),
    "document_index": Case("writer", {"paths": ["notes.md"]}),
    "document_search": Case("reader", indexed),
    "document_read": Case("reader", with_file("a.html", "<p>An enzyme.</p>", path="a.html")),
    "table_preview": Case("reader", DATA),
    "table_query": Case("reader", {"sql": "FROM data", "paths": ["data.csv"], "save_as": "q.csv"}),
    "plot": Case("reader", DATA | {"kind": "bar", "x": "gene", "y": "count"}),
    "calculate": Case("reader", {"expression": "1 + 1"}),
    "run_python": Case("reader", {"code": "open('data.csv').read()"}),
    "run_r": Case("reader", {"code": "nrow(read.csv('data.csv'))"}),
    "run_shell": Case("reader", {"command": "cat data.csv; echo changed > data.csv; rm notes.md"}),
    "sandbox_reset": Case("reader"),
    "package_list": Case("reader", {"query": "synthetic"}),
    "package_install": Case("writer", {"packages": ["pypi:synthetic"]}),
    "job_submit": Case("writer", {"command": "true"}),
    "pipeline_list": Case("reader"),
    "pipeline_run": Case(
        "writer",
        with_file("r.fq", "@r\nA\n+\nI\n", pipeline="sequence_stats", params={"input": "r.fq"}),
    ),
    "video_transcribe": Case(
        "writer", with_file("a.wav", lambda: recording(speech("Keep it cold.")), path="a.wav")
    ),
    "repo_analyze": Case("reader", with_file("code/a.py", "import os\n", source="code")),
}

ROUTES = {
    "GET /v1/files/{path}": Case("reader", DATA),
    "PUT /v1/files/{path}": Case("writer", DATA),
    "DELETE /v1/files/{path}": Case("writer", DATA),
    "GET /v1/links/{token}": Case("reader", {"link": "file_download_link"}),
    "PUT /v1/links/{token}": Case("writer", {"link": "file_upload_link"}),
    "POST /v1/sessions": Case("reader", {"json": {}}),
    "POST /v1/purge/files": Case("owner", {"json": DATA}),
    "POST /v1/purge/session": Case(
        "owner", lambda session: {"json": {"session_id": session.address}}
    ),
    "GET /v1/connections": Case(ANYONE),
    "DELETE /v1/connections/{server}": Case(ANYONE),
    "POST /session/warm": Case(ANYONE),
    "GET /healthz": Case(ANYONE),
    "GET /readyz": Case(ANYONE),
    "GET /.well-known/oauth-protected-resource/mcp": Case(ANYONE),
    "GET /metrics": Case(ADMIN),
}
"""All below /v1/admin/ are for administrators, and need no entry."""

PAGES = {
    "GET /": Case(ANYONE),
    "GET /accounts": Case(ANYONE),
    "POST /accounts/disconnect": Case(ANYONE, {"server": "none"}),
    "POST /accounts/dismiss": Case(ANYONE, {"server": "none"}),
    "GET /sessions": Case(ANYONE),
    "POST /sessions/new": Case(ANYONE, lambda session: {"form": {"name": session.address}}),
    "GET /jobs": Case(ANYONE),
    "GET /sessions/members": Case("reader"),
    "POST /sessions/share": Case("owner", {"form": {"member": "user:reader", "role": "writer"}}),
    "POST /sessions/describe": Case("writer", {"form": {"description": "Changed"}}),
    "POST /sessions/export": Case("reader"),
    "POST /sessions/close": Case("reader"),
    "POST /sessions/close, deleting": Case("owner", {"delete_files": True}),
    "POST /sessions/restore": Case("owner", deleted_id),
    "GET /sessions/purge": Case("owner"),
    "POST /sessions/purge": Case("owner"),
    "GET /files": Case("reader"),
    "GET /files, of a file": Case("reader", {"path": "notes.md"}),
    "GET /files/names": Case("reader"),
    "GET /files/download": Case("reader", DATA),
    "GET /files/figure": Case("reader", with_file("a.svg", "<svg/>", path="a.svg")),
    "GET /files/versions": Case("reader", DATA),
    "GET /files/version": Case("reader", DATA | {"version": 1}),
    "GET /files/deleted": Case("reader"),
    "POST /files/delete": Case("writer", DATA),
    "POST /files/restore": Case("writer", DATA | {"version": 1}),
    "GET /files/purge": Case("owner", DATA),
    "POST /files/purge": Case("owner", DATA),
    "GET /jobs/job": Case("reader", lambda session: {"job": with_job(session)}),
    "POST /jobs/cancel": Case("writer", lambda session: {"job": with_job(session)}),
}
"""Likewise those below /admin."""
