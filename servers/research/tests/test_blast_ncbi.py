"""blast_search against a double of NCBI: synthetic pages, real BLAST+ output and real pages."""

import io
import subprocess
from itertools import pairwise

import pytest
from service_replay import Reply, call_of, table
from synthetic_sequences import KINASE, PROTEINS, coding

from labrack_research.blast import ncbi
from labrack_research.blast.report import summarise
from labrack_research.blast.request import BlastRequest, read_queries
from labrack_shared import LabrackError
from labrack_shared.results import make_reply
from labrack_shared.testing import eventually

BLAST = "/blast/Blast.cgi"


def info(*lines):
    return "<html><!--QBlastInfoBegin\n" + "\n".join(lines) + "\nQBlastInfoEnd\n--></html>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ncbi")
    (folder / "db").write_text(PROTEINS.replace("α", "alpha"))
    (folder / "q").write_text(f">q1\n{KINASE}\n")
    for command in (
        "makeblastdb -in db -dbtype prot -parse_seqids",
        "blastp -query q -db db -outfmt 5 -evalue 0.05",
    ):
        output = subprocess.run(command.split(), cwd=folder, check=True, capture_output=True).stdout
    return output


@pytest.fixture
def ncbi_double(replay, report):
    replay.on(BLAST, info("RID = RID1", "RTOE = 7200"), CMD="Put")
    replay.on(BLAST, info("Status=READY"), FORMAT_OBJECT="SearchInfo")
    replay.on(BLAST, report, FORMAT_TYPE="XML")
    return replay


def run_here(user, query=KINASE, database="nr", program=None):
    """What the job does, without the cost of its process."""
    request = BlastRequest(query, database, program, None, None, 100)
    call = call_of(user)
    return make_reply(call, ncbi.search(call, request, read_queries(user.files, query, 10)))


def test_a_two_hour_queue_is_a_job_that_survives_a_restart(scientist_with, ncbi_double):
    ncbi_double.on(BLAST, info("Status=WAITING"), FORMAT_OBJECT="SearchInfo")
    alice = scientist_with(jobs={"after_seconds": 1})
    search = {"query": f">secret_name\n{KINASE}", "database": "swissprot", "organism": "mouse"}
    job_id = alice.call("blast_search", **search)["job_id"]
    eventually(lambda: ncbi_double.sent(BLAST, CMD="Get"))
    progress = alice.call("job_status", job_id=job_id)["progress"]
    assert (progress["estimated_seconds"], progress["rid"]) == (7200, "RID1")
    alice.harness.restart()
    assert alice.call("blast_search", **search)["job_id"] == job_id
    ncbi_double.on(BLAST, info("Status=READY"), FORMAT_OBJECT="SearchInfo")
    status = alice.wait(job_id)
    (put,) = ncbi_double.sent(BLAST, CMD="Put")
    assert (put.values["PROGRAM"], put.values["ENTREZ_QUERY"]) == ("blastp", "txid10090[ORGN]")
    assert put.values["QUERY"] == f">q1\n{KINASE}\n"
    assert (status["result"]["source"], status["result"]["rid"]) == ("NCBI BLAST", "RID1")

    alice.files.save("proteins.fa", PROTEINS.replace("α", "alpha"))
    local = alice.result("blast_search", query=search["query"], database="proteins.fa")
    assert status["result"]["hits"] == local["hits"]
    assert table(alice, status["result"]["hits_file"]) == table(alice, local["hits_file"])


def test_polls_keep_their_distance_and_outlast_an_outage(scientist_with, ncbi_double):
    alice = scientist_with(blast={"poll_seconds": 0.2}, services={"retries": 2})
    pages = (
        info("Status=WAITING"),
        Reply(status=502),
        "<html>Maintenance</html>",
        info("Status=READY"),
    )
    ncbi_double.on(BLAST, *pages, FORMAT_OBJECT="SearchInfo")
    assert run_here(alice)["hits"][0]["accession"] == "Q00001"
    times = [request.time for request in ncbi_double.requests[:-1]]
    assert len(times) == 5 and all(after - before >= 0.2 for before, after in pairwise(times))


def test_a_search_that_was_lost_is_taken_up_and_not_sent_again(scientist, ncbi_double):
    assert run_here(scientist)["hits"] == run_here(scientist)["hits"]
    assert len(ncbi_double.sent(BLAST, CMD="Put")) == 1


@pytest.mark.parametrize(
    ("answer", "step", "said"),
    [
        (Reply(status=503), {"CMD": "Put"}, "NCBI BLAST is not working"),
        ("<html>New design</html>", {"CMD": "Put"}, "NCBI BLAST sent a reply"),
        (info("Status=FAILED"), {"FORMAT_OBJECT": "SearchInfo"}, "failed on search RID1"),
        (info("Status=UNKNOWN"), {"FORMAT_OBJECT": "SearchInfo"}, "no longer knows"),
        ("<html>New design</html>", {"FORMAT_OBJECT": "SearchInfo"}, "NCBI BLAST sent a reply"),
        (
            '<?xml version="1.0"?><BlastOutput><cut',
            {"FORMAT_TYPE": "XML"},
            "NCBI BLAST sent a reply",
        ),
        (
            '<?xml version="1.0"?><BlastOutput><Iteration><Iteration_query-len>9'
            "</Iteration_query-len><Iteration_message>CPU usage limit was exceeded"
            "</Iteration_message></Iteration></BlastOutput>",
            {"FORMAT_TYPE": "XML"},
            "CPU usage limit",
        ),
    ],
    ids=["503", "strange-put", "failed", "unknown", "strange-poll", "cut-short", "cpu"],
)
def test_a_failure_is_never_no_hits_and_never_resubmits(scientist, ncbi_double, answer, step, said):
    ncbi_double.on(BLAST, answer, **step)
    with pytest.raises(LabrackError, match=said):
        run_here(scientist)
    assert len(ncbi_double.sent(BLAST, CMD="Put")) == 1


@pytest.mark.parametrize(
    ("query", "database", "program", "sent"),
    [
        (coding(KINASE), "core_nt", None, {"PROGRAM": "blastn"}),
        (coding(KINASE), "nt", "megablast", {"PROGRAM": "blastn", "MEGABLAST": "on"}),
        (coding(KINASE), "nr", None, {"PROGRAM": "blastx"}),
        (coding(KINASE), "pdb", "tblastx", {"PROGRAM": "tblastx", "DATABASE": "pdbnt"}),
        (KINASE, "landmark", None, {"PROGRAM": "blastp", "DATABASE": "SMARTBLAST/landmark"}),
        (KINASE, "refseq_rna", None, {"PROGRAM": "tblastn"}),
        (KINASE[:12], "pdb", None, {"PROGRAM": "blastp", "SHORT_QUERY_ADJUST": "true"}),
    ],
    ids=["blastn", "megablast", "blastx", "tblastx", "landmark", "tblastn", "peptide"],
)
def test_each_program_is_submitted_as_ncbi_names_it(
    scientist, ncbi_double, query, database, program, sent
):
    run_here(scientist, query, database, program)
    assert ncbi_double.sent(BLAST, **{"DATABASE": database, **sent})


def test_an_organism_is_looked_up_before_anything_is_sent(scientist, ncbi_double):
    danio = {"taxonId": 7954, "scientificName": "Danio"}
    ncbi_double.on("/uniprot/taxonomy/search", {"results": []}, {"results": [danio]})
    scientist.files.save("pdb/1abc.cif", "data_1ABC")
    search = {"query": KINASE, "database": "pdb"}
    assert "no organism" in scientist.fails("blast_search", **search, organism="Dnaio").message
    assert not ncbi_double.sent(BLAST)
    reply = scientist.result("blast_search", **search, organism="danio")
    assert reply["entrez_query"] == "txid7954[ORGN]"


def test_nothing_leaves_when_forbidden_misnamed_or_mismatched(scientist, scientist_with, replay):
    guarded = scientist_with(blast={"allow_remote": False})
    assert guarded.fails("blast_search", query=KINASE, database="nr").code == "forbidden"
    assert scientist.fails("blast_search", query=KINASE, database="swisprot").code == "not_found"
    mismatch = {"query": coding(KINASE), "database": "nr", "program": "blastp"}
    assert scientist.fails("blast_search", **mismatch).code == "invalid_input"
    assert (
        scientist.fails("blast_search", query=KINASE * 900, database="nr").code == "limit_exceeded"
    )
    assert replay.requests == []


def test_real_pages(scientist, replay, recorded):
    pages = recorded("blast/put_error_29.html"), recorded("blast/put_rid_rtoe.html")
    replay.on(BLAST, *pages, CMD="Put")
    with pytest.raises(LabrackError, match="Query string not found"):
        run_here(scientist)
    pages = recorded("blast/get_waiting_cut.html"), recorded("blast/searchinfo_ready_cut.html")
    replay.on(BLAST, *pages, FORMAT_OBJECT="SearchInfo")
    pages = recorded("blast/get_waiting_full_page.html"), recorded("blast/result_blastp_nr.xml")
    replay.on(BLAST, *pages, FORMAT_TYPE="XML")
    reply = run_here(scientist)
    best = reply["hits"][0]
    assert (reply["rid"], best["accession"], best["percent_identity"]) == (
        "HZ50WJZT01N",
        "WP_003221446.1",
        100,
    )
    assert best["description"].endswith("sigma factor SigE [Bacillales]")


@pytest.mark.parametrize(
    ("name", "count", "missed"),
    [
        ("blastn_hits", 1, 0),
        ("blastn_no_hits", 1, 1),
        ("blastp_three_queries", 3, 1),
        ("blastx_nr", 1, 0),
    ],
)
def test_real_reports_agree_with_biopython(scientist, recorded, name, count, missed):
    from Bio import Blast

    xml = recorded(f"blast/result_{name}.xml").body
    queries = read_queries(scientist.files, "".join(f">q{n}\nMK\n" for n in range(count)), 10)
    reply = summarise(call_of(scientist), io.BytesIO(xml), queries, 100, {})
    theirs = [
        (f"q{n}", hit.target.id, hit[0].annotations["evalue"])
        for n, record in enumerate(Blast.parse(io.BytesIO(xml)))
        for hit in record
    ]
    rows = table(scientist, reply["hits_file"])
    assert sorted((r["query"], r["subject"], float(r["evalue"])) for r in rows) == sorted(theirs)
    assert reply.get("without_hits", {"count": 0})["count"] == missed
