"""blast_search with real BLAST+, on synthetic sequences."""

import gzip
import hashlib
import subprocess
import textwrap

import pytest
from service_replay import fasta, table
from synthetic_sequences import GENES, KINASE, LIGASE, MOUSE_KINASE, PROTEINS, coding, dna, protein

from labrack_shared import file_history
from labrack_shared.testing import eventually
from labrack_shared.workspace import deleting
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.full_queue import full_queue


@pytest.fixture
def alice(scientist):
    scientist.files.save("proteins.fa", PROTEINS)
    scientist.files.save("genes.fa", GENES)
    return scientist


def test_hits_come_best_first_and_are_saved(alice):
    reply = alice.result("blast_search", query=KINASE, database="proteins.fa")
    assert reply["program"] == "blastp"
    human, mouse = reply["hits"]
    assert (human["subject"], human["accession"]) == ("sp|Q00001|KIN_HUMAN", "Q00001")
    assert human["description"] == "Synthetic kinase α OS=Homo sapiens OX=9606"
    assert (human["percent_identity"], mouse["percent_identity"]) == (100, 90)
    assert human["evalue"] < mouse["evalue"] < 1e-50
    rows = table(alice, reply["hits_file"])
    assert [{key: row[key] for key in human} for row in rows] == [
        {key: str(value) for key, value in hit.items()} for hit in reply["hits"]
    ]
    assert [row["organism"] for row in rows] == ["Homo sapiens", "Mus musculus"]
    assert table(alice, reply["alignments_file"])[0]["subject_aligned"] == KINASE


def test_a_file_is_indexed_once_and_again_when_it_changes(alice):
    alice.files.save("db.fa.gz", gzip.compress(PROTEINS.encode()))
    search = {"query": LIGASE, "database": "db.fa.gz"}
    replies = [alice.result("blast_search", **search) for _ in range(2)]
    assert [reply["index_reused"] for reply in replies] == [False, True]
    alice.files.save("db.fa.gz", gzip.compress(f">renamed\n{LIGASE}\n".encode()))
    assert alice.result("blast_search", **search)["hits"][0]["subject"] == "renamed"


def test_purging_a_file_removes_its_index(alice):
    alice.files.save("db.fa", f">ligase\n{LIGASE}\n>unpublished\n{KINASE}\n")
    alice.result("blast_search", query=LIGASE, database="db.fa")
    deleting.purge_path(
        Workspaces(settings := alice.harness.settings), alice.caller, "db.fa", delete=True
    )
    stored = (path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file())
    assert not any(b"unpublished" in content for content in stored)


@pytest.mark.parametrize(
    ("query", "database", "asked", "program", "subject_range"),
    [
        (coding(LIGASE), "genes.fa", None, "blastn", (360, 1)),
        (coding(LIGASE), "genes.fa", "megablast", "megablast", (360, 1)),
        (coding(LIGASE), "genes.fa", "tblastx", "tblastx", None),
        (coding(LIGASE), "proteins.fa", None, "blastx", (1, 120)),
        (LIGASE, "genes.fa", None, "tblastn", (360, 1)),
    ],
    ids=["blastn", "megablast", "tblastx", "blastx", "tblastn"],
)
def test_each_program(alice, query, database, asked, program, subject_range):
    reply = alice.result("blast_search", query=query, database=database, program=asked)
    best = reply["hits"][0]
    assert (reply["program"], best["percent_identity"]) == (program, 100)
    assert best["subject"] in ("ligase_gene", "XP_000003.1")
    assert best["query_coverage"] == 100
    assert subject_range in (None, (best["subject_start"], best["subject_end"]))


def test_many_queries_keep_their_names_and_order(alice):
    alice.files.save("q.fa", f">β-one x\n{LIGASE}\n>none\n{protein(9)}\n>two\n{KINASE}\n")
    reply = alice.result("blast_search", query="q.fa", database="proteins.fa", evalue=1e-5)
    assert [hit["query"] for hit in reply["hits"]] == ["β-one", "two", "two"]
    assert reply["without_hits"] == {"count": 1, "queries": ["none"]}


@pytest.mark.parametrize(
    "bases",
    [coding(KINASE).lower(), coding(KINASE)[:20], coding(KINASE) + "RYN"],
    ids=["gene", "primer", "read"],
)
def test_dna_given_to_blastp_is_named(alice, bases):
    failure = alice.fails("blast_search", query=bases, database="proteins.fa", program="blastp")
    assert failure.code == "invalid_input"
    assert "the query is nucleotide (DNA or RNA)" in failure.message
    assert "blastx" in failure.next_step


def test_a_sequence_as_people_paste_it(alice):
    blocks = textwrap.wrap(KINASE.lower(), 10)
    numbered = "\r\n".join(f"{n * 10 + 1:>9} {block}" for n, block in enumerate(blocks))
    alice.files.save("my query.txt", f"{KINASE[:50]}--{KINASE[50:]}*\r\n".encode("utf-16"))
    clean = alice.result("blast_search", query=KINASE, database="proteins.fa")["hits"]
    for query in (KINASE.lower(), numbered, f" >query one\n\n{KINASE} ", "my query.txt"):
        assert alice.result("blast_search", query=query, database="proteins.fa")["hits"] == clean


def test_lower_case_rna_primers_and_peptides(alice):
    gene = coding(KINASE)
    degenerate = gene[30:40] + "RY" + gene[42:56]
    for query in (gene.lower().replace("t", "u"), gene[30:50], degenerate):
        reply = alice.result("blast_search", query=query, database="genes.fa")
        assert (reply["program"], reply["hits"][0]["subject"]) == ("blastn", "kinase_gene")
    peptide = alice.result("blast_search", query=LIGASE[20:28], database="proteins.fa")["hits"][0]
    assert (peptide["subject_start"], peptide["subject_end"]) == (21, 28)


def test_dna_as_genbank_and_order_forms_print_it(alice):
    gene = coding(KINASE)
    rows = [" ".join(textwrap.wrap(row, 10)) for row in textwrap.wrap(gene.lower(), 60)]
    genbank = "".join(f"{n * 60 + 1:>9} {row}\n" for n, row in enumerate(rows))
    for query, span in (
        (f"ORIGIN      \n{genbank}//", (1, 360)),
        (f"5′-{gene[30:50]}-3′", (31, 50)),
    ):
        reply = alice.result("blast_search", query=query, database="genes.fa")
        best = reply["hits"][0]
        assert (reply["program"], best["query_coverage"]) == ("blastn", 100)
        assert (best["subject_start"], best["subject_end"]) == span


@pytest.mark.parametrize(
    ("query", "database", "program"),
    [("GGWACWGGWTGAACWGTWTAYCCYCC", "genes.fa", "blastn"), ("GAGAGSGAGA", "proteins.fa", "blastp")],
    ids=["degenerate-primer", "silk-repeat"],
)
def test_letters_of_both_alphabets(alice, query, database, program):
    assert alice.result("blast_search", query=query, database=database)["program"] == program


def test_masked_bases_and_stop_codons_keep_their_positions(alice):
    gene = coding(KINASE)
    alice.files.save("masked.fa", f">masked\n{'X' * 50}{gene}\n")
    best = alice.result("blast_search", query="x" * 20 + gene, database="masked.fa")["hits"][0]
    assert (best["query_end"], best["subject_end"]) == (380, 410)
    alice.files.save("frames.fa", f">frame\n{'*'.join(protein(7, 200))}X{KINASE}\n")
    best = alice.result("blast_search", query=KINASE, database="frames.fa")["hits"][0]
    assert (best["subject_start"], best["subject_end"]) == (401, 520)


@pytest.mark.parametrize(
    "title", ["KIN [organism=Mus musculus] [GeneID=1]", "Kinase n=2 Tax=Mus musculus TaxID=10090"]
)
def test_the_organism_of_other_kinds_of_header(alice, title):
    alice.files.save("db.fa", f">other\n{KINASE}\n>wanted {title}\n{KINASE}\n")
    reply = alice.result("blast_search", query=KINASE, database="db.fa", organism="mice")
    rows = table(alice, reply["hits_file"])
    assert [(row["subject"], row["organism"]) for row in rows] == [("wanted", "Mus musculus")]


def test_a_database_as_people_save_it(alice):
    text = f">sample 1 µ\r\n{KINASE.lower()}\r\n\r\n>sample 2\r\n{MOUSE_KINASE}"
    alice.files.save("-my db.fa", text.encode("cp1252"))
    hits = alice.result("blast_search", query="-my db.fa", database="-my db.fa")["hits"]
    assert [(hit["query"], hit["description"]) for hit in hits] == [
        ("sample#1", "1 µ"),
        ("sample#1", "2"),
        ("sample#2", "2"),
        ("sample#2", "1 µ"),
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"query": " "}, "holds no sequence"),
        ({"query": "TP53"}, "uniprot_search"),
        ({"query": f">a\n{KINASE}\nligase\n{LIGASE}"}, "Line 3 of The query looks like a name"),
        ({"database": "fused.fa"}, "Line 3 of fused.fa looks like a name"),
        ({"query": "P69905"}, "uniprot_get"),
        ({"query": "missing.fa"}, "There is no 'missing.fa'"),
        ({"query": f">a {KINASE}"}, "has no sequence"),
        ({"query": f"name_1\n{KINASE}"}, "Line 1 of The query holds '_'"),
        ({"query": f"My kinase\n{KINASE}"}, "looks like a name"),
        ({"query": f"GAPDH\n{coding(KINASE)}"}, "looks like a name"),
        ({"query": "Met-Val-Leu-Ser-Pro"}, "three-letter codes"),
        ({"query": "3'-ACGTACGTACGTACGTAC-5'"}, "no residue"),
        ({"query": "@read1\nACGT\n+\nIIII"}, "not FASTA"),
        ({"query": f">p\n{KINASE}\n>n\n{coding(KINASE)}"}, "mixes protein (p) and nucleotide (n)"),
        ({"program": "blastn", "database": "genes.fa"}, "the query is protein"),
        ({"database": "../proteins.fa"}, "leaves the session"),
        ({"database": "table.csv"}, "not FASTA"),
        ({"organism": "Canis lupus"}, "No header"),
    ],
)
def test_bad_input_is_named(alice, arguments, said):
    alice.files.save("table.csv", "id,sequence\na,MK\n")
    alice.files.save("fused.fa", f">a\n{KINASE}\nKRAS\n{LIGASE}\n")
    search = {"query": KINASE, "database": "proteins.fa", **arguments}
    assert said in str(alice.fails("blast_search", **search))


@pytest.mark.parametrize(
    ("query", "database", "said"),
    [
        ("KRAS", "proteins.fa", "KRAS was searched as a peptide of 4 residues"),
        ("insulin", "genes.fa", "INSULIN was searched as a peptide of 7 residues"),
        ("CAT", "genes.fa", "CAT was searched as a nucleotide sequence of 3 bases"),
    ],
)
def test_a_name_that_spells_a_sequence_is_said_to_be_searched_as_one(alice, query, database, said):
    note = alice.result("blast_search", query=query, database=database)["notes"][0]
    assert said in note and "uniprot_search" in note


def test_records_without_a_sequence_are_left_out_and_named(alice):
    alice.files.save("db.fa", f">pseudo\n{PROTEINS}>last\nSequence unavailable\n")
    for _ in range(2):  # The second search has only the index.
        reply = alice.result("blast_search", query=f">none\n>q\n{LIGASE}", database="db.fa")
        assert (reply["hits"][0]["subject"], reply["database_sequences"]) == ("XP_000003.1", 3)
        assert reply["notes"] == [
            "db.fa has no sequence for pseudo, last: left out.",
            "The query has no sequence for none: left out.",
        ]


@pytest.mark.parametrize(
    ("repeat", "locus", "usual"),
    [
        ("CAG" * 20, dna(1, 60) + "CAG" * 25 + coding(KINASE), coding(KINASE)),
        ("GSS" * 20, coding("GSS" * 20 + KINASE), KINASE),
        ("GGTTCTGGCAGCGGATCAGGGAGTGGTTCC" * 4, KINASE + "GS" * 20, coding(KINASE)),
    ],
    ids=["blastn", "tblastn", "blastx"],
)
def test_a_repeat_finds_its_copy(alice, repeat, locus, usual):
    alice.files.save("db.fa", f">locus\n{locus}\n")
    query = f">a\n{usual}\n>repeat\n{repeat}\n>b\n{usual[9:]}\n"
    reply = alice.result("blast_search", query=query, database="db.fa")
    assert [hit["query"] for hit in reply["hits"]] == ["a", "repeat", "b"]
    assert reply["hits"][1]["percent_identity"] == reply["hits"][1]["query_coverage"] == 100
    assert "low complexity, searched without BLAST's filter for that: 1" in reply["notes"][0]


def test_a_primer_with_a_run_of_one_base_is_found(alice):
    alice.files.save("db.fa", f">locus\n{dna(1, 50)}GCAAAAAAAAAGTC{dna(2, 50)}\n")
    best = alice.result("blast_search", query="GCAAAAAAAAAGTC", database="db.fa")["hits"][0]
    assert (best["subject_start"], best["subject_end"]) == (51, 64)


def test_another_user_cannot_search_the_file(alice):
    alice.result("blast_search", query=KINASE, database="proteins.fa")
    bob = alice.harness.user("bob")
    assert bob.fails("blast_search", query=KINASE, database="proteins.fa").code == "not_found"


@pytest.mark.parametrize("organism", ["mouse", "10090", "Mus"])
def test_the_organism_filter_reads_the_headers(alice, organism):
    reply = alice.result("blast_search", query=KINASE, database="proteins.fa", organism=organism)
    assert [hit["accession"] for hit in reply["hits"]] == ["Q00002"]


def test_a_large_search_is_a_job_and_the_reply_shares_its_room(alice):
    alice.files.save("q.fa", "".join(f">q{n}\n{KINASE}\n" for n in range(50)))
    reply = alice.result("blast_search", query="q.fa", database="proteins.fa")
    assert alice.call("job_list")["total"] == 1
    assert "truncated" not in reply and {hit["accession"] for hit in reply["hits"]} == {"Q00001"}
    assert reply["total_hits"] == len(table(alice, reply["hits_file"])) == 100


def test_a_configured_database_with_an_organism(scientist_with, tmp_path):
    (folder := tmp_path / "lab databases").mkdir()
    (folder / "db.fa").write_text(PROTEINS.replace("α", "alpha"))
    (folder / "taxa").write_text("Q00001 9606\nQ00002 10090\nXP_000003.1 7955\n")
    command = "makeblastdb -in db.fa -dbtype prot -parse_seqids -taxid_map taxa -out db"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    alice = scientist_with(blast={"databases": {"nr": folder / "db"}, "allow_remote": False})
    reply = alice.result("blast_search", query=KINASE[1:-9], database="nr", organism="Mus musculus")
    assert fasta(alice, reply["fasta_file"])[0][1] == MOUSE_KINASE
    assert [(hit["accession"], hit["percent_identity"]) for hit in reply["hits"]] == [
        ("Q00002", 89.091)
    ]
    failure = alice.fails("blast_search", query=KINASE, database="nr", organism="rat")
    assert "10116" in failure.message and str(tmp_path) not in failure.message


def test_a_queued_search_has_its_files_as_they_were_submitted(scientist_with):
    alice = scientist_with(jobs={"max_running": 1, "after_seconds": 0.5})
    query = "".join(f">kinase{n}\n{KINASE}\n" for n in range(5001 // len(KINASE) + 1))
    alice.result("file_write", path="q.fa", content=query)
    alice.result("file_write", path="db.fa", content=PROTEINS)
    with full_queue(alice):
        job_id = alice.call("blast_search", query="q.fa", database="db.fa")["job_id"]
        eventually(lambda: alice.call("job_status", job_id=job_id)["state"] == "queued")
        alice.result("file_write", path="q.fa", content=f">ligase\n{LIGASE}\n")
        alice.result("file_delete", path="db.fa")
    hits_file = alice.wait(job_id)["result"]["hits_file"]
    assert {row["accession"] for row in table(alice, hits_file)} == {"Q00001", "Q00002"}
    session = Workspaces(alice.harness.settings).open(alice.caller, "read").session
    inputs = file_history(session, hits_file).steps[0].inputs
    assert {(file.path, file.sha256, file.made_by) for file in inputs} == {
        ("q.fa", hashlib.sha256(query.encode()).hexdigest(), 1),
        ("db.fa", hashlib.sha256(PROTEINS.encode()).hexdigest(), 2),
    }
