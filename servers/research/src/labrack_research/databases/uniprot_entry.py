"""Reading one UniProtKB entry from its JSON."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from labrack_research.sequence_text import fasta_record
from labrack_shared import Excerpt, shorten, without_empty
from labrack_shared.formatting import first_few

EntryJson = dict[str, Any]

ROW_COLUMNS = (
    *("accession", "entry_name", "protein", "gene", "organism", "taxon_id", "reviewed", "length"),
    *("mass_da", "inactive"),
)
ANNOTATIONS = ("function", "catalytic_activity", "subcellular_location", "diseases", "isoforms")
TABLE_COLUMNS = ("requested", *ROW_COLUMNS[:-1], *ANNOTATIONS, "keywords", "pdb", "sequence")
REFERENCE_COLUMNS = ("accession", "database", "id", "details")
MAIN_DATABASES = ("PDB", "AlphaFoldDB", "Ensembl", "RefSeq", "GeneID", "Pfam", "InterPro", "GO")
MAIN_FEATURES = ("Domain", "Active site", "Signal", "Transmembrane", "DNA binding", "Binding site")
CITATIONS = re.compile(r" \((?:PubMed:\d+|Ref\.\d+)(?:, (?:PubMed:\d+|Ref\.\d+))*\)")
# What a model gets: the items of each list, and the text and residues of all entries together.
MAX_LISTED = 20
MAX_FUNCTION_CHARACTERS = 1500
MAX_RESIDUES = 1300
MAX_PMIDS = 3


class Feature(NamedTuple):
    """A row of the features table."""

    accession: str
    type: str
    start: int | None
    end: int | None
    description: str
    change: str
    id: str | None
    isoform: str | None
    pmids: list[str]
    evidence: list[str]
    """As in UniProt's text format, since a paper may report an experiment or only suggest it."""


def why_inactive(entry: EntryJson) -> str | None:
    """Why an entry is inactive. UniProt sends those with status 200."""
    if entry["entryType"] != "Inactive":
        return None
    reason, accession = entry["inactiveReason"], entry["primaryAccession"]
    successors = ", ".join(reason.get("mergeDemergeTo", []))
    if reason["inactiveReasonType"] == "DEMERGED":
        return f"{accession} was split (demerged) into {successors}."
    if reason["inactiveReasonType"] == "MERGED":
        return f"{accession} was merged into {successors}."
    archive = entry.get("extraAttributes", {}).get("uniParcId")
    kept = f" UniParc keeps its sequence as {archive}." if archive else ""
    why = reason.get("deletedReason", "no reason is given")
    return f"{accession} was deleted from UniProtKB: {why}.{kept}"


def row(entry: EntryJson) -> dict[str, Any]:
    if reason := why_inactive(entry):
        return {"accession": entry["primaryAccession"], "inactive": reason}
    names = entry.get("proteinDescription", {})
    name = names.get("recommendedName") or next(iter(names.get("submissionNames", [])), None)
    # Without it, a partial sequence would pass for the whole protein.
    fragment = " (Fragment)" if "Fragment" in names.get("flag", "") else ""
    return {
        "accession": entry["primaryAccession"],
        "entry_name": entry["uniProtkbId"],
        "protein": name["fullName"]["value"] + fragment if name else "",
        "gene": "; ".join(filter(None, map(_gene_name, entry.get("genes", [])))),
        "organism": entry["organism"]["scientificName"],
        "taxon_id": entry["organism"]["taxonId"],
        "reviewed": "Swiss-Prot" in entry["entryType"],
        "length": entry["sequence"]["length"],
        "mass_da": entry["sequence"].get("molWeight"),
    }


def full_row(entry: EntryJson) -> dict[str, Any]:
    """Everything that the table holds."""
    reactions, diseases = _comments(entry, "CATALYTIC ACTIVITY"), _comments(entry, "DISEASE")
    return row(entry) | {
        "function": " ".join(
            f"{_molecule_label(comment)}{text['value'].rstrip('.')}."
            for comment in _comments(entry, "FUNCTION")
            for text in comment["texts"]
        ),
        "catalytic_activity": [comment["reaction"]["name"] for comment in reactions],
        "subcellular_location": [
            _molecule_label(comment) + " / ".join(place["location"]["value"] for place in places)
            for comment in _comments(entry, "SUBCELLULAR LOCATION")
            if (places := comment.get("subcellularLocations"))
        ],
        "diseases": [each["disease"]["diseaseId"] for each in diseases if "disease" in each],
        "isoforms": [
            isoform["isoformIds"][0]
            + (" (canonical)" if isoform["isoformSequenceStatus"] == "Displayed" else "")
            for comment in _comments(entry, "ALTERNATIVE PRODUCTS")
            for isoform in comment.get("isoforms", [])
        ],
        "keywords": [keyword["name"] for keyword in entry.get("keywords", [])],
        "pdb": _ids_in(entry, "PDB"),
        "sequence": sequence(entry),
    }


def summary(entry: EntryJson, full: dict[str, Any], count: int) -> dict[str, Any]:
    """What a model gets of one of `count` entries: the fewer there are, the more of each."""
    short = {key: full.get(key) for key in ROW_COLUMNS}
    if full["requested"] != full["accession"]:
        short["requested"] = full["requested"]
    if not full["sequence"]:
        short["note"] = "UniProt sent no sequence, so fasta_file lacks this entry."
    if count <= 12:
        length = max(MAX_FUNCTION_CHARACTERS // count, 200)
        short["function"] = shorten(CITATIONS.sub("", full["function"]), length)
    if count <= 3:
        short |= {key: Excerpt(full[key][:MAX_LISTED]) for key in ANNOTATIONS[1:] if full[key]}
        short["sequence"] = full["sequence"] if count * full["length"] <= MAX_RESIDUES else None
    if count == 1:
        main = (
            _feature_line(feature)
            for wanted in MAIN_FEATURES
            for feature in features(entry)
            if feature.type == wanted and not feature.isoform
        )
        short["main_features"] = list(islice(main, MAX_LISTED))
        short["feature_counts"] = Counter(feature["type"] for feature in entry.get("features", []))
        short["cross_references"] = {
            database: {"count": len(ids), "first": ids[:3]}
            for database in MAIN_DATABASES
            if (ids := _ids_in(entry, database))
        }
    return without_empty(short)


def sequence(entry: EntryJson) -> str:
    return str(entry.get("sequence", {}).get("value", ""))


def fasta(entry: EntryJson) -> str:
    """Nothing, for an entry that came without its sequence."""
    if not (residues := sequence(entry)):
        return ""
    facts = row(entry)
    header = (
        f"{'sp' if facts['reviewed'] else 'tr'}|{facts['accession']}|{facts['entry_name']} "
        f"{facts['protein']} OS={facts['organism']} OX={facts['taxon_id']}"
    )
    gene = f" GN={facts['gene'].partition(';')[0]}" if facts["gene"] else ""
    return fasta_record(header + gene, residues)


def features(entry: EntryJson) -> Iterator[Feature]:
    for feature in entry.get("features", []):
        location, change = feature["location"], ""
        if (variant := feature.get("alternativeSequence")) is not None:
            others = "/".join(variant.get("alternativeSequences", []))
            change = f"{variant.get('originalSequence', '')}>{others}" if others else "missing"
        ligand = feature.get("ligand", {}).get("name")
        evidences = feature.get("evidences", [])
        papers = (each.get("id") for each in evidences if each.get("source") == "PubMed")
        yield Feature(
            entry["primaryAccession"],
            feature["type"],
            location["start"].get("value"),
            location["end"].get("value"),
            "; ".join(filter(None, (ligand, feature.get("description")))),
            change,
            feature.get("featureId"),
            location.get("sequence"),
            list(dict.fromkeys(filter(None, papers))),
            list(map(_evidence, evidences)),
        )


def cross_references(entry: EntryJson) -> Iterator[tuple[Any, ...]]:
    for link in entry.get("uniProtKBCrossReferences", []):
        pairs = (pair for pair in link.get("properties", []) if pair.get("value", "-") != "-")
        details = [f"{pair['key']}={pair['value']}" for pair in pairs]
        yield entry["primaryAccession"], link["database"], link["id"], details


def _feature_line(feature: Feature) -> str:
    line = shorten(
        f"{feature.type} {feature.start}-{feature.end} {feature.description}".strip(), 80
    )
    return f"{line} (PMID {first_few(feature.pmids, MAX_PMIDS)})" if feature.pmids else line


def _evidence(evidence: EntryJson) -> str:
    source = ":".join(evidence[key] for key in ("source", "id") if key in evidence)
    return "|".join(filter(None, (evidence.get("evidenceCode"), source)))


def _comments(entry: EntryJson, kind: str) -> list[EntryJson]:
    return [comment for comment in entry.get("comments", []) if comment["commentType"] == kind]


def _molecule_label(comment: EntryJson) -> str:
    """A comment can be true of one isoform or cleavage product alone."""
    return f"[{comment['molecule']}] " if comment.get("molecule") else ""


def _ids_in(entry: EntryJson, database: str) -> list[str]:
    links = entry.get("uniProtKBCrossReferences", [])
    return [link["id"] for link in links if link["database"] == database]


def _gene_name(gene: EntryJson) -> str | None:
    names = [gene.get("geneName"), *gene.get("orderedLocusNames", []), *gene.get("orfNames", [])]
    return next((name["value"] for name in names if name), None)
