"""The Protein Data Bank at RCSB: searches, entries and coordinates."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from operator import itemgetter
from typing import Any, Literal

from labrack_research.databases.batches import Lookup, in_batches
from labrack_research.databases.uniprot import ACCESSION, normal_accession, taxon_of
from labrack_research.net.service import Service, connect
from labrack_research.settings import Endpoint, Rcsb
from labrack_shared import Call, Excerpt, Rows, read_fasta, save_json, shorten, without_empty
from labrack_shared.errors import InvalidInput, Unavailable
from labrack_shared.replies import RESULTS_FOLDER

Method = Literal["xray", "em", "nmr"]

METHODS = {
    "xray": ["X-RAY DIFFRACTION"],
    "em": ["ELECTRON MICROSCOPY"],
    "nmr": ["SOLUTION NMR", "SOLID-STATE NMR"],
}
# 4HHB, its long form pdb_00004hhb, and either with a chain or an entity, as in 4HHB_A.
ID = re.compile(r"(?:PDB:|PDB_0000)?([1-9][A-Z0-9]{3}|PDB_[A-Z0-9]{8})(?:[_.:][A-Z0-9]{1,4})?")
# Without B, J, O and Z, which tell a long word from a sequence.
SEQUENCE = re.compile(r"[AC-IK-NP-Y]{25,}\*?")
# As GenBank and UniProt print one: in tens, between position numbers.
IN_BLOCKS = re.compile(r"(?:ORIGIN)?[\d\s]*(?:[AC-IK-NP-Y]{10}[\d\s]+){2,}[A-Z]{1,10}[\d\s/]*")
SHORTEST_SEQUENCE = 25
UNIPROT = "rcsb_polymer_entity_container_identifiers.reference_sequence_identifiers"
BATCH = 100
MAX_DETAILED = 4
MAX_LISTED = 20
ENTRIES = """
query ($ids: [String!]!) {
  entries(entry_ids: $ids) {
    rcsb_id
    struct { title }
    exptl { method }
    rcsb_entry_info { resolution_combined }
    rcsb_accession_info { initial_release_date }
    rcsb_primary_citation {
      title year rcsb_journal_abbrev pdbx_database_id_DOI pdbx_database_id_PubMed
    }
    polymer_entities {
      rcsb_polymer_entity { pdbx_description pdbx_mutation }
      entity_poly { rcsb_entity_polymer_type pdbx_seq_one_letter_code_can }
      rcsb_polymer_entity_container_identifiers { auth_asym_ids uniprot_ids }
      rcsb_entity_source_organism { scientific_name }
    }
    nonpolymer_entities { pdbx_entity_nonpoly { comp_id name } }
  }
}
"""
BRIEF = ("id", "title", "method", "resolution", "released", "organisms", "structure_file")
COLUMNS = (*BRIEF[:-1], "uniprot", "ligands", "citation", "doi", "pmid", "structure_file")


def search(
    call: Call,
    query: str,
    organism: str | None,
    method: Method | None,
    max_resolution: float | None,
    limit: int,
) -> dict[str, Any]:
    interpretations = _interpretations(query)
    filters = []
    if organism:
        lineage = "rcsb_entity_source_organism.taxonomy_lineage.id"
        filters.append(_attribute(lineage, "exact_match", str(taxon_of(call, organism))))
    if method:
        filters.append(_attribute("exptl.method", "in", METHODS[method]))
    if max_resolution:
        resolution = "rcsb_entry_info.resolution_combined"
        filters.append(_attribute(resolution, "less_or_equal", max_resolution))
    with _rcsb(call, call.settings[Rcsb].search_url) as service:
        for interpretation, node in interpretations.items():
            total, ids = _matches(service, [node, *filters], limit)
            reply = {"total": total, "searched_as": interpretation, **service.provenance()}
            if ids:
                break
    rows = []
    with _rcsb(call, call.settings[Rcsb].data_url) as service:
        for batch in in_batches(ids, BATCH):
            found = _entries(service, batch)
            rows += [found.get(entry_id, {"id": entry_id}) for entry_id in batch]
    return {"results": Rows(rows, COLUMNS[:-1], "pdb_search.tsv", brief=BRIEF), **reply}


def get(call: Call, given: Sequence[str], coordinates: bool) -> dict[str, Any]:
    with _rcsb(call, call.settings[Rcsb].data_url) as service:
        lookup = Lookup(service)
        ids = lookup.parse(given, _entry_id, "Not a PDB id such as 4HHB. Try pdb_search.")
        missing = "No such entry, or an obsolete or unreleased one."
        rows = lookup.fetch(ids, BATCH, _entries, missing)
        if coordinates:
            with _rcsb(call, call.settings[Rcsb].files_url, cached=False) as files:
                for row in rows:
                    call.progress(f"Downloading {row['id']}")
                    row["structure_file"] = lookup.attempt([row["id"]], _save, files, row["id"])
        result = lookup.report(len(rows))
    if rows:
        result["entries_file"] = save_json(call, "pdb_entries.json", rows)
    brief = _detailed if len(rows) <= MAX_DETAILED else BRIEF
    return {"entries": Rows(rows, COLUMNS, "pdb.tsv", brief=brief), **result}


def _rcsb(call: Call, url: str, cached: bool = True) -> AbstractContextManager[Service]:
    endpoint = Endpoint(url=url, requests_per_second=call.settings[Rcsb].requests_per_second)
    return connect(call, "RCSB PDB", endpoint, error_text=itemgetter("message"), cached=cached)


def _entry_id(text: str) -> str | None:
    return match[1] if (match := ID.fullmatch(text.upper())) else None


def _matches(service: Service, nodes: list[dict[str, Any]], limit: int) -> tuple[int, list[str]]:
    group = {"type": "group", "logical_operator": "and", "nodes": nodes}
    request = {"query": group if nodes[1:] else nodes[0], "return_type": "entry"}
    request["request_options"] = {"paginate": {"start": 0, "rows": limit}}
    response = service.request("/rcsbsearch/v2/query", json=request, accept=[204])
    if response.status_code == 204:
        return 0, []
    body = response.json()
    return body["total_count"], [hit["identifier"] for hit in body["result_set"]][:limit]


def _interpretations(query: str) -> dict[str, dict[str, Any]]:
    """The searches that a query may mean, to be tried in order until one finds something."""
    text, upper = {"text": _terminal("full_text", value=query)}, query.upper()
    if "\n" not in query and ACCESSION.fullmatch(accession := normal_accession(query)):
        # The PDB maps chains to entries, not to isoforms.
        entry = accession.partition("-")[0]
        node = _attribute(f"{UNIPROT}.database_accession", "exact_match", entry)
        # The genes P2RY12 and B3GAT1 have the form of an accession.
        return {f"UniProt accession {entry}": node} | text
    unwrapped = "".join(map(str.strip, upper.splitlines()))
    if not (query.startswith(">") or SEQUENCE.fullmatch(unwrapped) or IN_BLOCKS.fullmatch(upper)):
        return text
    record, *others = read_fasta(query.splitlines(), "The query", "query")
    if others or len(record.residues) < SHORTEST_SEQUENCE:
        raise InvalidInput(
            f"The PDB searches with one sequence of at least {SHORTEST_SEQUENCE} residues.",
            "blast_search takes several or shorter ones, with the database pdb.",
        )
    kind = "protein" if record.kind == "protein" else "rna" if "U" in record.residues else "dna"
    options = {"sequence_type": kind, "evalue_cutoff": 0.1, "identity_cutoff": 0}
    return {f"{kind} sequence": _terminal("sequence", value=record.residues, **options)}


def _terminal(service: str, **parameters: Any) -> dict[str, Any]:
    return {"type": "terminal", "service": service, "parameters": parameters}


def _attribute(attribute: str, operator: str, value: object) -> dict[str, Any]:
    return _terminal("text", attribute=attribute, operator=operator, value=value)


def _entries(service: Service, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    body = service.json("/graphql", json={"query": ENTRIES, "variables": {"ids": list(ids)}})
    if body.get("errors"):
        service.uncache_last()
        raise Unavailable(f"RCSB PDB reported: {shorten(body['errors'][0]['message'], 300)}")
    rows = map(_row, filter(None, body["data"]["entries"]))
    return {row["id"]: row for row in rows}


def _row(entry: dict[str, Any]) -> dict[str, Any]:
    # The schema has pdbx_database_id_PubMed, and replies have had pdbx_database_id_pub_med.
    paper = entry.get("rcsb_primary_citation") or {}
    paper = {key.lower().replace("_", ""): value for key, value in paper.items()}
    cited = (paper.get(key) for key in ("title", "rcsbjournalabbrev", "year"))
    molecules = [_molecule(entity) for entity in entry.get("polymer_entities") or []]
    ligands = (entity["pdbx_entity_nonpoly"] for entity in entry.get("nonpolymer_entities") or [])
    return {
        "id": entry["rcsb_id"].upper(),
        "title": entry["struct"]["title"],
        "method": ", ".join(experiment["method"] for experiment in entry.get("exptl") or []),
        "resolution": min(entry["rcsb_entry_info"].get("resolution_combined") or [], default=None),
        "released": entry["rcsb_accession_info"]["initial_release_date"][:10],
        "organisms": list(dict.fromkeys(name for m in molecules for name in m["organisms"])),
        "uniprot": list(dict.fromkeys(name for m in molecules for name in m["uniprot"])),
        "ligands": [f"{ligand['comp_id']} ({ligand['name']})" for ligand in ligands],
        "citation": " ".join(str(part) for part in cited if part),
        "doi": paper.get("pdbxdatabaseiddoi"),
        "pmid": paper.get("pdbxdatabaseidpubmed"),
        "molecules": molecules,
    }


def _molecule(entity: dict[str, Any]) -> dict[str, Any]:
    ids, polymer = entity["rcsb_polymer_entity_container_identifiers"], entity["entity_poly"]
    sources = entity.get("rcsb_entity_source_organism") or []
    sequence = "".join(polymer["pdbx_seq_one_letter_code_can"].split())
    return {
        "name": entity["rcsb_polymer_entity"]["pdbx_description"],
        "type": polymer["rcsb_entity_polymer_type"],
        "chains": ids["auth_asym_ids"],
        "length": len(sequence),
        "uniprot": ids.get("uniprot_ids") or [],
        "mutations": entity["rcsb_polymer_entity"].get("pdbx_mutation"),
        "organisms": [source["scientific_name"] for source in sources if source["scientific_name"]],
        "sequence": sequence,
    }


def _save(files: Service, entry_id: str) -> str:
    content = files.request(f"/download/{entry_id}.cif").content
    if not content.startswith(b"data_"):
        raise ValueError("The coordinates are not mmCIF")
    return files.call.files.save(f"{RESULTS_FOLDER}/pdb/{entry_id}.cif", content)


def _detailed(row: dict[str, Any]) -> dict[str, Any]:
    molecules = [without_empty(m | {"sequence": None, "organisms": None}) for m in row["molecules"]]
    short = {
        "molecule_count": len(molecules),
        "molecules": molecules and Excerpt(molecules[:MAX_LISTED]),
        "ligand_count": len(row["ligands"]),
        "ligands": row["ligands"] and Excerpt(row["ligands"][:MAX_LISTED]),
        "uniprot": None,
    }
    return without_empty(row | short)
