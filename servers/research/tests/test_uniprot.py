"""The UniProt tools, on synthetic replies and on real ones."""

import json

import pytest
from service_replay import Reply, content, table
from synthetic_sequences import KINASE

from labrack_shared.replies import BUDGET, size_of

SEARCH, BATCH = "/uniprot/uniprotkb/search", "/uniprot/uniprotkb/accessions"
MISSING = Reply({"url": "", "messages": ["Resource not found"]}, 404)


def entry(accession, **more):
    """A synthetic entry."""
    return {
        "entryType": "UniProtKB reviewed (Swiss-Prot)",
        "primaryAccession": accession,
        "uniProtkbId": "KIN_HUMAN",
        "organism": {"scientificName": "Homo sapiens", "taxonId": 9606},
        "proteinDescription": {"recommendedName": {"fullName": {"value": "Synthetic kinase"}}},
        "genes": [{"geneName": {"value": "KIN1"}}],
        "sequence": {"value": KINASE, "length": len(KINASE), "molWeight": 13000},
        **more,
    }


def inactive(accession, **reason):
    return {"entryType": "Inactive", "primaryAccession": accession, "inactiveReason": reason}


def test_a_huge_entry_is_a_summary_and_a_file(scientist, replay):
    function = {"commentType": "FUNCTION", "texts": [{"value": "Lyses walls. " * 5000}]}
    links = [{"database": "PDB", "id": f"{n}LYZ"} for n in range(9000)]
    huge = entry("P00698", comments=[function], uniProtKBCrossReferences=links)
    assert size_of(huge) > 400_000
    replay.on("/uniprot/uniprotkb/P00698.json", Reply(huge, 200, {"X-UniProt-Release": "2026_04"}))
    reply = scientist.result("uniprot_get", accessions=["P00698"])
    assert size_of(reply) < BUDGET and "truncated" not in reply
    assert reply["entries"][0]["cross_references"]["PDB"]["count"] == 9000
    assert reply["entries"][0]["sequence"] == KINASE
    assert (reply["source"], reply["release"]) == ("UniProt", "2026_04")
    assert json.loads(content(scientist, reply["entries_file"])) == [huge]


def test_features_keep_their_papers_and_kinds_of_evidence(scientist, replay):
    def site(position, *evidences):
        location = {"start": {"value": position}, "end": {"value": position}}
        listed = [dict(zip(("evidenceCode", "source", "id"), e, strict=False)) for e in evidences]
        return {"type": "Active site", "location": location, "evidences": listed}

    shown = [("ECO:0000269", "PubMed", str(pmid)) for pmid in range(9001, 9006)]
    features = [
        site(5, shown[0], ("ECO:0000305", "PubMed", "9001"), ("ECO:0007744", "PDB", "1ABC")),
        site(7, ("ECO:0000255",)),
        site(9, *shown),
    ]
    replay.on("/uniprot/uniprotkb/P00698.json", entry("P00698", features=features))
    reply = scientist.result("uniprot_get", accessions=["P00698"])
    assert reply["entries"][0]["main_features"] == [
        "Active site 5-5 (PMID 9001)",
        "Active site 7-7",
        "Active site 9-9 (PMID 9001, 9002, 9003 and 2 more)",
    ]
    rows = table(scientist, reply["features_file"])
    assert [row["pmids"] for row in rows] == ["9001", "", "9001; 9002; 9003; 9004; 9005"]
    assert [row["evidence"] for row in rows[:2]] == [
        "ECO:0000269|PubMed:9001; ECO:0000305|PubMed:9001; ECO:0007744|PDB:1ABC",
        "ECO:0000255",
    ]


def test_hundreds_of_ids_go_in_batches_and_fail_one_by_one(scientist, replay):
    good = [f"Q{n:05}" for n in range(300)]

    def batch(request):
        return {"results": [entry(a) for a in request.values["accessions"].split(",") if a in good]}

    replay.on(BATCH, batch)
    path = "/uniprot/uniprotkb/{}.json".format
    why = "Deleted from sequence source (ENSEMBL)"
    replay.on(path("C0H4F3"), inactive("C0H4F3", inactiveReasonType="DELETED", deletedReason=why))
    split = inactive("P29358", inactiveReasonType="DEMERGED", mergeDemergeTo=["P68250", "P68251"])
    replay.on(path("P29358"), split)
    replay.on(path("P11111"), Reply("", 303, {"Location": "/uniprot/uniprotkb/P23141?from=P11111"}))
    replay.on("/uniprot/uniprotkb/P23141", entry("P23141"))
    replay.on(path("P99998"), MISSING)
    ids = ["C0H4F3", "P29358", "P11111", "P99998", "TP53", *good]
    reply = scientist.result("uniprot_get", accessions=ids)
    assert (reply["found"], len(replay.sent(BATCH))) == (301, 7)
    failures = {failure["id"]: failure["message"] for failure in reply["failures"]}
    assert list(failures) == ["C0H4F3", "P29358", "P99998", "TP53"]
    assert "deleted" in failures["C0H4F3"] and why in failures["C0H4F3"]
    assert "P68250, P68251" in failures["P29358"]
    assert (reply["entries"][0]["requested"], reply["entries"][0]["accession"]) == (
        "P11111",
        "P23141",
    )
    assert [row["accession"] for row in table(scientist, reply["table_file"])] == ["P23141", *good]
    assert "truncated" not in reply and "table_file has them all" in reply["shown"]


@pytest.mark.parametrize(
    "typed",
    [
        *(" q00001 ", "sp|Q00001|KIN_HUMAN", "UniProtKB:Q00001", "Q00001.2, Q00001"),
        *("AF-Q00001-F1-model_v6", "“Q00001”", "ids.txt", "excel.csv"),
    ],
)
def test_accessions_as_people_type_them(scientist, replay, typed):
    scientist.files.save("ids.txt", '"Q00001"\r\n\r\n'.encode("utf-16"))
    scientist.files.save(
        "excel.csv", 'Name;Entry\r\n"Kinase; µ";Q00001\r\n \r\n;\r\n'.encode("cp1252")
    )
    replay.on("/uniprot/uniprotkb/Q00001.json", entry("Q00001"))
    reply = scientist.result("uniprot_get", accessions=typed)
    assert (reply["found"], reply["failures"]) == (1, [])


def test_too_many_ids_are_refused_before_any_request(scientist, replay):
    ids = [f"Q{n:05}" for n in range(1001)]
    assert scientist.fails("uniprot_get", accessions=ids).code == "limit_exceeded"
    assert replay.requests == []


def test_the_saved_fasta_feeds_blast(scientist, replay):
    replay.on(SEARCH, {"results": [entry("Q00001")]})
    fasta = scientist.result("uniprot_search", query="kinase")["fasta_file"]
    reply = scientist.result("blast_search", query=fasta, database=fasta, organism="human")
    assert [(hit["accession"], hit["percent_identity"]) for hit in reply["hits"]] == [
        ("Q00001", 100)
    ]


@pytest.mark.parametrize(
    ("organism", "sent"),
    [
        (1423, "(gene:gyrA) AND taxonomy_id:1423"),
        ("B. subtilis", "(gene:gyrA) AND taxonomy_id:1423"),
        ("Human", "(gene:gyrA) AND taxonomy_id:9606"),
        ("Canis lupus (taxid:9612)", "(gene:gyrA) AND taxonomy_id:9612"),
        ("humans", "(gene:gyrA) AND taxonomy_id:9606"),
        ("worm", "(gene:gyrA) AND taxonomy_id:6239"),
        ("bacteria", "(gene:gyrA) AND taxonomy_id:2"),
        ("Siredon mexicanum", "(gene:gyrA) AND taxonomy_id:8296"),
        ("axolotl", "(gene:gyrA) AND taxonomy_id:8296"),
        ("mexicanum", '(gene:gyrA) AND taxonomy_name:"mexicanum"'),
        ("", "gene:gyrA"),
        (" ", "gene:gyrA"),
    ],
)
def test_an_organism_is_searched_by_lineage_however_it_is_given(scientist, replay, organism, sent):
    axolotl = {"taxonId": 8296, "scientificName": "Ambystoma mexicanum", "commonName": "Axolotl"}
    axolotl["otherNames"] = ["Siredon mexicanum"]
    virus = {"taxonId": 1, "scientificName": "Axolotl virus"}
    replay.on("/uniprot/taxonomy/search", {"results": [virus, axolotl]})
    replay.on(SEARCH, {"results": [entry("P05653")]}, query=sent)
    reply = scientist.result("uniprot_search", query="gene:gyrA", organism=organism, reviewed="")
    assert (reply["query"], reply["results"][0]["accession"]) == (sent, "P05653")


def test_an_unknown_or_ambiguous_organism_is_no_empty_result(scientist, replay):
    genera = [{"taxonId": n, "scientificName": "Bacillus"} for n in (1386, 55087)]
    replay.on("/uniprot/taxonomy/search", {"results": []}, {"results": genera})
    assert "no organism" in scientist.fails("uniprot_search", query="x", organism="Humna").message
    assert "55087" in scientist.fails("uniprot_search", query="x", organism="Bacillus").message


def test_a_search_follows_its_pages_to_the_limit(scientist, replay):
    link = f"{replay.url}{SEARCH}?fields=accession,id&format=json&query=x&cursor=2"
    headers = {"Link": f'<{link}>; rel="next"'}
    pages = [{"results": [entry(f"Q{n:05}") for n in range(at, at + 500)]} for at in (0, 500)]
    replay.on(SEARCH, *(Reply(page, 200, headers | {"X-Total-Results": 4000}) for page in pages))
    reply = scientist.result("uniprot_search", query="x", limit=600)
    assert (reply["total"], reply["returned"], len(replay.requests)) == (4000, 600, 2)
    assert replay.requests[1].values["fields"] == "accession,id"
    assert table(scientist, reply["table_file"])[-1]["accession"] == "Q00599"


def test_no_hits_is_a_result_and_a_bad_query_is_an_error(scientist, replay):
    replay.on(SEARCH, {"results": []}, Reply({"messages": ["'gen' is not a valid field"]}, 400))
    assert scientist.result("uniprot_search", query="zzz")["results"] == []
    failure = scientist.fails("uniprot_search", query="gen:TP53")
    assert failure.code == "invalid_input" and "'gen' is not a valid field" in failure.message


def test_mapping_waits_pages_and_names_what_did_not_map(scientist, replay):
    replay.on("/uniprot/idmapping/run", {"jobId": "j1"}, to="UniProtKB", taxId="9606")
    done = Reply(
        {"jobStatus": "FINISHED"}, 303, {"Location": "/uniprot/idmapping/uniprotkb/results/j1"}
    )
    replay.on("/uniprot/idmapping/status/j1", {"jobStatus": "RUNNING"}, done)
    link = {"Link": f'<{replay.url}/uniprot/idmapping/results/j1?format=json&cursor=2>; rel="next"'}
    pairs = [{"from": "TP53", "to": "P04637"}, {"from": "TP53", "to": "K7PPA8"}]
    pages = Reply({"results": pairs[:1]}, 200, link), {"results": pairs[1:], "failedIds": ["NOPE"]}
    replay.on("/uniprot/idmapping/results/j1", *pages)
    reply = scientist.result(
        "uniprot_map_ids", ids="TP53 NOPE", from_db="gene name", to_db="uniprot", organism="human"
    )
    assert reply["results"] == table(scientist, reply["table_file"]) == pairs
    assert [failure["id"] for failure in reply["failures"]] == ["NOPE"]
    assert replay.requests[0].values["from"] == "Gene_Name"


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ({"ids": "CDC28", "from_db": "gene symbol", "organism": "yeast"}, {"taxId": "559292"}),
        ({"ids": "CDC28", "from_db": "Gene_Name", "organism": "4932"}, {"taxId": "4932"}),
        ({"ids": "sp|P00546|CDK1_YEAST\np00546.1", "from_db": "UniProt"}, {"ids": "P00546"}),
    ],
)
def test_mapping_sends_what_uniprot_can_match(scientist, replay, arguments, sent):
    replay.on("/uniprot/idmapping/run", {"jobId": "j1"}, **sent)
    replay.on("/uniprot/idmapping/status/j1", {"jobStatus": "FINISHED"})
    replay.on("/uniprot/idmapping/results/j1", {"results": []})
    reply = scientist.result("uniprot_map_ids", **arguments, to_db="UniProtKB")
    assert ("559292" in reply.get("note", "")) == ("organism" in arguments)


def test_the_saved_table_feeds_the_next_tool_and_names_a_fragment(scientist, replay):
    partial = entry("Q00001")
    partial["proteinDescription"]["flag"] = "Fragment"
    replay.on(SEARCH, {"results": [partial]})
    replay.on("/uniprot/uniprotkb/Q00001.json", partial)
    saved = scientist.result("uniprot_search", query="kinase")["table_file"]
    reply = scientist.result("uniprot_get", accessions=[saved])
    assert [row["protein"] for row in reply["entries"]] == ["Synthetic kinase (Fragment)"]
    scientist.files.save("r.tsv", "accession\tscore\nrow1\tQ00001\t3\n")
    assert "more cells" in scientist.fails("uniprot_get", accessions="r.tsv").message


@pytest.mark.parametrize(
    "above", ["Hits of run 4, by entry\n\n", "sep=;\n", "Protein;;\n", "```csv\n"]
)
def test_ids_come_from_a_table_with_lines_above_its_header(scientist, replay, above):
    replay.on("/uniprot/uniprotkb/Q00001.json", entry("Q00001"))
    scientist.files.save("hits.csv", f"{above}gene;Entry;score\nKIN;Q00001;1,5\n")
    reply = scientist.result("uniprot_get", accessions=["hits.csv"])
    assert (reply["found"], reply["failures"]) == (1, [])


@pytest.mark.parametrize("search_works", [True, False])
def test_mapping_reports_suggestions_and_obsolete_entries(scientist, replay, search_works):
    replay.on("/uniprot/idmapping/run", {"jobId": "j1"})
    replay.on("/uniprot/idmapping/status/j1", {"jobStatus": "FINISHED"})
    pairs = [{"from": "NP_1.1", "to": "Q00001"}, {"from": "NP_2.1", "to": "Q00002"}]
    extras = {"suggestedIds": [{"from": "NP_3.1", "to": "UPI0000000003"}], "obsoleteCount": 1}
    replay.on("/uniprot/idmapping/results/j1", {"results": pairs, **extras})
    dead = {"entryType": "Inactive", "primaryAccession": "Q00002"}
    dead["inactiveReason"] = {"inactiveReasonType": "DELETED"}
    replay.on(SEARCH, {"results": [dead]} if search_works else Reply(status=503))
    databases = {"from_db": "RefSeq_Protein", "to_db": "UniProtKB"}
    reply = scientist.result("uniprot_map_ids", ids="NP_1.1 NP_2.1 NP_3.1", **databases)
    failures = {failure["id"]: failure["message"] for failure in reply["failures"]}
    assert "suggests UPI0000000003 in UniParc" in failures["NP_3.1"] and reply["obsolete"] == 1
    if search_works:
        assert (reply["mapped"], table(scientist, reply["table_file"])) == (1, pairs[:1])
        assert "Q00002 was deleted" in failures["NP_2.1"] and "warning" not in reply
    else:
        assert reply["results"] == pairs and "1 of the accessions" in reply["warning"]


def test_a_query_that_uniprot_changed_is_reported(scientist, replay):
    warning = {"code": 41, "message": "Leading wildcard (*, ?) was removed for this search."}
    replay.on(SEARCH, {"results": [], "warnings": [warning]})
    assert scientist.result("uniprot_search", query="*ase")["warnings"] == [warning["message"]]


def test_a_failed_mapping_is_an_error(scientist, replay):
    replay.on("/uniprot/idmapping/run", {"jobId": "j1"})
    replay.on("/uniprot/idmapping/status/j1", {"jobStatus": "ERROR"})
    failure = scientist.fails("uniprot_map_ids", ids=["P04637"], from_db="UniProtKB", to_db="PDB")
    assert failure.code == "unavailable" and "UniProt" in failure.message


def test_real_entries(scientist, replay, recorded):
    names = ("P05067", "P0DTC2", "A8Y1C3", "P15056_trimmed")
    replay.on(BATCH, {"results": [recorded(f"uniprot/entry_{name}.json").json() for name in names]})
    reply = scientist.result("uniprot_get", accessions=[name[:6] for name in names])
    app, spike, unreviewed, braf = reply["entries"]
    assert (app["gene"], app["length"], app["mass_da"]) == ("APP", 770, 86943)
    assert (spike["length"], braf["gene"], unreviewed["reviewed"]) == (1273, "BRAF", False)
    theirs = recorded("uniprot/entry_P0DTC2.fasta").body.replace(b" PE=1 SV=1", b"")
    assert theirs in content(scientist, reply["fasta_file"])
    features = table(scientist, reply["features_file"])
    assert [features[0][key] for key in ("type", "start", "end")] == ["Signal", "1", "17"]
    assert ("P0DTC2", "614", "D>G") in {(f["accession"], f["start"], f["change"]) for f in features}
    assert "6VSB" in {row["id"] for row in table(scientist, reply["cross_references_file"])}


@pytest.mark.parametrize("accession", ["P05067", "P0DTC2"])
def test_a_real_large_entry_fits_the_reply(scientist, replay, recorded, accession):
    replay.on(f"/uniprot/uniprotkb/{accession}.json", recorded(f"uniprot/entry_{accession}.json"))
    reply = scientist.result("uniprot_get", accessions=[accession])
    (summary,) = reply["entries"]
    assert "truncated" not in reply and len(summary["sequence"]) == summary["length"]
    assert summary["function"] and summary["main_features"][0].startswith("Domain ")
    features = recorded(f"uniprot/entry_{accession}.json").json()["features"]
    for row, feature in zip(table(scientist, reply["features_file"]), features, strict=True):
        cited = {e["id"] for e in feature.get("evidences", []) if e.get("source") == "PubMed"}
        assert set(filter(None, row["pmids"].split("; "))) == cited


def test_real_searches(scientist, replay, recorded):
    replay.on("/uniprot/taxonomy/search", recorded("uniprot/taxonomy_search_Human_page1.json"))
    replay.on(SEARCH, recorded("uniprot/search_BRAF_trimmed.json"))
    reply = scientist.result(
        "uniprot_search", query="BRAF", organism="human pinworm", reviewed=True
    )
    assert reply["query"] == "(BRAF) AND taxonomy_id:51028 AND reviewed:true"
    assert reply["results"][0]["accession"] == "P15056"
    replay.on(SEARCH, recorded("uniprot/search_glucose_size2.json"))
    assert scientist.result("uniprot_search", query="glucose", limit=2)["returned"] == 2
