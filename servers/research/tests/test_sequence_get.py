"""sequence_get, on synthetic replies and on real ones."""

import io

import pytest
from service_replay import Reply, call_of, content, fasta, table
from synthetic_archives import (
    EFETCH,
    ESUMMARY,
    REFUSED,
    SEQUENCES,
    Sequence,
    bases,
    minus_strand,
    record_text,
    serve_datasets,
    serve_sequences,
    summary_xml,
)

from labrack_research.blast import entrez

CHROMOSOME = "NC_900001.11"
STRETCH = SEQUENCES[CHROMOSOME].residues[2000:2025]


@pytest.fixture(autouse=True)
def synthetic_records(replay):
    serve_sequences(replay)


def get(user, *accessions, **options):
    return user.result("sequence_get", accessions=list(accessions), **options)


def failures(reply):
    return {each["id"]: f"{each['code']}: {each['message']}" for each in reply["failures"]}


def genbank(user, path):
    from Bio import SeqIO

    return list(SeqIO.parse(io.StringIO(content(user, path).decode()), "genbank"))


def test_records_come_in_order_with_their_versions_and_each_kind_in_its_file(scientist, replay):
    reply = get(scientist, "nm_900001, NP_900001.1", "AB900004")
    assert [(row["record"], row.get("requested"), row["length"]) for row in reply["records"]] == [
        ("NM_900001.2", "NM_900001", 150),
        ("NP_900001.1", None, 15),
        ("AB900004.1", "AB900004", 16),
    ]
    assert fasta(scientist, reply["fasta_file"]) == [
        (f"{name} A synthetic record", SEQUENCES[name].residues)
        for name in ("NM_900001.2", "AB900004.1")
    ]
    assert fasta(scientist, reply["protein_fasta_file"])[0][1] == "MKVLAAGIVGLLLAQ"
    assert reply["release"].startswith("NM_900001.2") and "warning" not in reply
    assert len(replay.sent(EFETCH)) == 2


@pytest.mark.parametrize(
    "typed",
    [
        " np_900001.1.",
        ">ref|NP_900001.1|",
        '["NP_900001.1"]',
        "gi|123|ref|NP_900001.1|",
        "https://www.ncbi.nlm.nih.gov/protein/NP_900001.1/",
    ],
)
def test_an_accession_as_it_is_pasted(scientist, typed):
    assert get(scientist, typed)["records"][0]["record"] == "NP_900001.1"


@pytest.mark.parametrize(
    ("typed", "strand"),
    [
        (":2001-2025", "+"),
        (":2,001–2,025", "+"),
        (": 2001..2025 (+)", "+"),
        (" REGION: 2001..2025", "+"),
        (":2,001-2,025(-)", "-"),
        (":2001-2025:−", "-"),
        (":2001-2025 minus strand", "-"),
        (":2001-2025 - strand", "-"),
        (":c2025-2001", "-"),
        (" (2001..2025, complement)", "-"),
        (" REGION: complement(2001..2025)", "-"),
    ],
)
def test_a_region_counts_from_one_and_has_both_ends(scientist, typed, strand):
    reply = get(scientist, f"{CHROMOSOME}{typed}, NP_900001.1:2-4")
    region, peptide = reply["records"]
    assert (region["start"], region["end"], region["strand"]) == (2001, 2025, strand)
    name, residues = (
        ("2001-2025", STRETCH) if strand == "+" else ("c2025-2001", minus_strand(STRETCH))
    )
    ((header, saved),) = fasta(scientist, reply["fasta_file"])
    assert (header.split()[0], saved) == (f"{CHROMOSOME}:{name}", residues)
    assert (region["sequence"], peptide["sequence"], reply["failures"]) == (residues, "KVL", [])


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("NM_900001.2:0-10", "count from 1"),
        ("NM_900001.2:20-10", ":10-20(-)"),
        ("NM_900001.2:100-151", "ends at 150"),
        ("NM_900001.2:c.215C>G", "HGVS"),
        ("NM_900001.2:12", "no region"),
        ("NP_900001.1:1-5(-)", "no minus strand"),
        ("chr1:100-200", "assembly"),
        ("GCF_000001405.40", "an assembly"),
        ("AAAA01000000", "master record"),
        ("TP53", "Not a GenBank"),
        ("7157", "Not a GenBank"),
        ("NM_1&db=pubmed", "Not a GenBank"),
    ],
)
def test_what_cannot_be_fetched_says_why(scientist, replay, typed, cause):
    (message,) = failures(get(scientist, typed)).values()
    assert message.startswith("invalid_input") and cause in message and not replay.sent(EFETCH)


def test_the_minus_strand_of_ambiguous_bases_is_biopythons(scientist, replay):
    from Bio.Seq import reverse_complement

    serve_sequences(replay, {"AB900005.1": Sequence(codes := "ACGTRYKMBDHVSWN")})
    (row,) = get(scientist, "AB900005.1:1-15(-)")["records"]
    assert row["sequence"] == reverse_complement(codes)


def test_a_region_without_a_version_says_whose_positions_it_has(scientist):
    assert CHROMOSOME in get(scientist, "NC_900001:1-10")["records"][0]["warning"]


def test_a_file_of_regions_and_a_table_of_this_tool(scientist):
    scientist.files.save("ids.txt", f"{CHROMOSOME}:2001-2025(-)\r\nNM_900001\r\n")
    first = get(scientist, "ids.txt")
    assert first["records"][0]["sequence"] == minus_strand(STRETCH)
    assert get(scientist, first["table_file"])["fasta_file"] == first["fasta_file"]


@pytest.mark.parametrize("cell", ["1-2,025", "1-25 (-)"])
def test_a_region_that_a_table_splits_is_not_taken_for_another(scientist, cell):
    scientist.files.save("ids.tsv", f"name\tregion\na\t{CHROMOSOME}:{cell}\n")
    assert "not clear" in scientist.fails("sequence_get", accessions=["ids.tsv"]).message


def test_a_dash_before_a_remark_is_not_a_strand(scientist):
    failure = scientist.fails("sequence_get", accessions=[f"{CHROMOSOME}:1-25 - exon 1"])
    assert "not clear" in failure.message


def test_a_table_of_starts_and_ends_does_not_give_whole_records(scientist):
    scientist.files.save("exons.csv", "Accession,Start,End\nNM_900001.2,1,10\n")
    assert "starts and ends" in scientist.fails("sequence_get", accessions=["exons.csv"]).message


@pytest.mark.parametrize("file_format", ["fasta", "genbank"])
@pytest.mark.parametrize("asked", ["NM_900001.2:11-35", "NM_900001.2"])
def test_another_stretch_is_not_saved_as_the_one_asked_for(scientist, replay, file_format, asked):
    def shifted(request):
        span = {"seq_start": 51, "seq_stop": 75}
        return record_text("NM_900001.2", SEQUENCES["NM_900001.2"], request.values | span)

    replay.on(ESUMMARY, Reply(status=404))
    replay.on(EFETCH, shifted)
    failure = scientist.fails("sequence_get", accessions=[asked], file_format=file_format)
    assert failure.code == "unavailable"


def test_a_chromosome_is_refused_before_it_is_fetched(scientist, replay):
    reply = get(scientist, "NC_900001", "NM_900001.2")
    assert "limit_exceeded: It has 248,000,000" in failures(reply)["NC_900001"]
    assert [request.values["id"] for request in replay.sent(EFETCH)] == ["NM_900001.2"]


def test_an_error_about_one_id_does_not_cost_the_other_summaries(scientist, replay):
    summary = summary_xml(CHROMOSOME, SEQUENCES[CHROMOSOME])
    replay.on(ESUMMARY, f"<eSummaryResult><ERROR>No NM_9.9</ERROR>{summary}</eSummaryResult>")
    assert "limit_exceeded" in failures(get(scientist, CHROMOSOME, "NM_9.9"))[CHROMOSOME]


def test_too_much_for_one_call_is_refused_at_once(scientist, replay):
    genomes = {f"CP9000{n}.1": Sequence("A", length=19_000_000) for n in range(10, 40)}
    serve_sequences(replay, genomes)
    assert scientist.fails("sequence_get", accessions=list(genomes)).code == "limit_exceeded"
    assert not replay.sent(EFETCH)


def test_replaced_suppressed_and_withdrawn_records_are_said(scientist):
    reply = get(scientist, "NM_900001.1", "NM_900001", "XM_900002", "AB900003")
    old, new, suppressed = reply["records"]
    assert (old["length"], old["status"], old["replaced_by"]) == (90, "replaced", "NM_900001.2")
    assert (new["length"], new["status"]) == (150, "live")
    assert "suppressed. This record was removed" in suppressed["warning"]
    assert "NM_900001.1, XM_900002.1" in reply["warning"]
    assert "withdrawn" in failures(reply)["AB900003"]


def test_ids_that_a_batch_omits_are_noticed(scientist, replay):
    replay.on(EFETCH, ">AB900004.1 x\nTTACCAGGGGTTTCAT\n", id="NM_900001.2,AB900004.1")
    reply = get(scientist, "NM_900001.2", "NM_9.9", "AB900004.1", "NM_900001.7")
    assert {name: text.split(":")[0] for name, text in failures(reply).items()} == {
        "NM_900001.2": "unavailable",
        "NM_9.9": "not_found",
        "NM_900001.7": "not_found",
    }
    assert reply["found"] == 1


@pytest.mark.parametrize("refusal", [REFUSED, Reply(REFUSED.body)], ids=["400", "200"])
def test_one_id_that_has_a_batch_refused_does_not_cost_the_others(scientist, replay, refusal):
    for ids in ("NM_900001.2,AB900003.1", "AB900003.1"):
        replay.on(EFETCH, refusal, id=ids)
    reply = get(scientist, "NM_900001.2", "AB900003.1")
    assert reply["found"] == 1 and failures(reply)["AB900003.1"].startswith("not_found")


def test_many_unknown_ids_take_few_requests(scientist, replay):
    assert get(scientist, *(f"NM_{n}" for n in range(1, 101)))["failed"] == 100
    assert len(replay.requests) == 2


def test_another_record_is_given_only_for_a_secondary_accession(scientist, replay):
    serve_sequences(replay, secondary={"XM_5": "AB900004", "NM_900001.9": "NM_900001.2"})
    reply = get(scientist, "XM_5", "NM_900001.9", "XM_5:1-5")
    (row,) = reply["records"]
    assert (row["warning"], row["status"]) == ("NCBI gave AB900004.1 in place of XM_5.", "live")
    assert failures(reply).keys() == {"NM_900001.9", "XM_5:1-5"}


def test_many_secondary_accessions_are_not_called_unknown(scientist, replay):
    merged = {f"XM_{n}": "AB900004" for n in range(1, 23)}
    serve_sequences(replay, secondary=merged)
    reply = get(scientist, *merged)
    assert (reply["found"], len(fasta(scientist, reply["fasta_file"]))) == (22, 1)


@pytest.mark.parametrize(
    "body",
    ["Error: Resource temporarily unavailable", "<html>Busy</html>", ">NM_900001.2 x\nAC\nOh no"],
)
def test_an_error_with_status_200_is_neither_saved_nor_cached(scientist, replay, body):
    scientist.files.save("a.txt", "so that the session has a cache")
    replay.on(EFETCH, body)
    assert scientist.fails("sequence_get", accessions=["NM_900001.2"]).code == "unavailable"
    serve_sequences(replay)
    assert get(scientist, "NM_900001.2")["found"] == 1


def test_a_record_that_is_cut_short_or_has_only_a_contig_is_not_saved(scientist, replay):
    replay.on(EFETCH, ">NM_900001.2 x\nACGT\n", rettype="fasta")
    assert "4 residues of 150" in failures(get(scientist, "NM_900001.2"))["NM_900001.2"]
    contig = "LOCUS  x\nDEFINITION  x.\nVERSION     NM_900001.2\nCONTIG      join(A1.1:1..9)\n//\n"
    replay.on(EFETCH, contig, rettype="gbwithparts")
    reply = get(scientist, "NM_900001.2", file_format="genbank")
    assert "no sequence" in failures(reply)["NM_900001.2"] and "genbank_file" not in reply


@pytest.mark.parametrize(
    "answer", [Reply(status=500), "<eSummaryResult><ERROR>Backend failed</ERROR></eSummaryResult>"]
)
def test_without_summaries_the_records_come_with_their_status_unknown(scientist, replay, answer):
    replay.on(ESUMMARY, answer)
    reply = get(scientist, "NM_900001.1", "NM_900001.2:140-160")
    assert [(row["length"], row["status"]) for row in reply["records"]] == [(90, "unknown")]
    assert "11 residues of 21" in failures(reply)["NM_900001.2:140-160"]


def test_without_summaries_an_oversized_record_fails_alone(scientist_with, replay):
    alice = scientist_with(services={"max_reply": 2000})
    replay.on(ESUMMARY, Reply(status=500))
    reply = get(alice, "NM_900001.2", CHROMOSOME, "AB900004")
    assert [row["length"] for row in reply["records"]] == [150, 16]
    assert "such as a region" in failures(reply)[CHROMOSOME]

    genomes = {f"CP9000{n}.1": Sequence("A" * 3000) for n in range(10, 74)}
    replay.reset()
    serve_sequences(replay, genomes)
    replay.on(ESUMMARY, Reply(status=500))
    assert get(alice, *genomes)["failed"] == 64 and len(replay.sent(EFETCH)) <= 21


def test_genbank_files_keep_their_features_and_strand(scientist):
    asked = ("AB900004", f"{CHROMOSOME}:2001-2025(-)", "NP_900001")
    reply = get(scientist, *asked, file_format="genbank")
    gene, region = genbank(scientist, reply["genbank_file"])
    assert gene.features[0].extract(gene.seq).translate() == "MKW*"
    assert region.seq == minus_strand(STRETCH) == reply["records"][1]["sequence"]
    assert genbank(scientist, reply["protein_genbank_file"])[0].seq == "MKVLAAGIVGLLLAQ"
    assert reply["records"][0]["title"] == "A synthetic record"


def test_a_long_list_goes_in_batches_and_is_whole_in_the_files(scientist, replay):
    many = {f"NM_8{n:05}.1": Sequence(bases(30, n)) for n in range(250)}
    serve_sequences(replay, many)
    reply = get(scientist, *many)
    assert len(reply["records"]) < 250 == len(table(scientist, reply["table_file"]))
    saved = [residues for _, residues in fasta(scientist, reply["fasta_file"])]
    assert saved == [each.residues for each in many.values()] and len(replay.sent(EFETCH)) == 2


def test_sequences_geo_and_blast_share_one_rate_limit(scientist_with, replay):
    alice = scientist_with(eutils={"requests_per_second": 5})
    serve_datasets(replay, [])
    get(alice, "NP_900001")
    with entrez.connect_for_blast(call_of(alice)) as service:
        entrez.region(service, CHROMOSOME, 1, 5)
    alice.result("dataset_search", query="liver")
    assert replay.requests[-1].time - replay.requests[0].time > 0.5
    assert len(replay.requests) == 4


def test_real_records(scientist, replay, recorded):
    for accession, name in {
        "NP_056374.2": "efetch_NP_056374.2.fasta",
        "NC_000001.10": "efetch_NC_000001.10_range.fasta",
        "NM_9.9": "efetch_400_unknown_id.txt",
        "NP_416719": "efetch_NP_416719.1.gp",
    }.items():
        replay.on(EFETCH, recorded(f"ncbi_sequence/{name}"), id=accession)
    regions = ("NC_000001.10:2,000,001-2,000,025", "NC_000001.10:2000001-2000025(-)")
    reply = get(scientist, "NP_056374.2", *regions, "NM_9.9")
    protein, plus, minus = reply["records"]
    assert protein["length"] == 1596 and "GRCh37" in plus["title"]
    assert plus["sequence"] == "ATCACACGTGCAGGAACCCTTTTCC" == minus_strand(minus["sequence"])
    assert failures(reply)["NM_9.9"].startswith("not_found")
    reply = get(scientist, "NP_416719", file_format="genbank")
    (porin,) = genbank(scientist, reply["genbank_file"])
    assert (reply["release"], len(porin)) == ("NP_416719.1", 367)
    assert reply["records"][0]["sequence"] == porin.seq
    assert b'/coded_by="complement(NC_000913' in content(scientist, reply["genbank_file"])


def test_a_real_summary_gives_the_lengths(scientist, replay, recorded):
    replay.on(ESUMMARY, recorded("ncbi_sequence/esummary_two_nucleotides.xml"))
    first, second = failures(get(scientist, "AY207443:1-900", "AY205604.1:1-900")).values()
    assert "AY207443.1 ends at 491" in first and "ends at 860" in second
