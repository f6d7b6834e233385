"""MyGene.info: which gene a symbol, an alias or an id means."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from labrack_research import organisms
from labrack_research.databases import mygene_record
from labrack_research.databases.batches import Lookup
from labrack_research.databases.gene_names import without_mangled, without_version
from labrack_research.databases.mygene_record import GeneJson, as_list
from labrack_research.databases.uniprot import ACCESSION, taxon_of
from labrack_research.net.service import Service, connect
from labrack_research.settings import MyGene
from labrack_shared import Call, NotFound, Rows, save_table, shorten, without_empty
from labrack_shared.errors import LabrackError, Unavailable
from labrack_shared.formatting import first_few

# How an id is recognised, and the fields to search. What a group holds is sent without the rest.
ID_KINDS = {
    "entrez": (r"(?:(?:NCBIGene|GeneID|Entrez):)?([0-9]{1,10})", "entrezgene,retired"),
    "ensembl": (
        r"(?:Ensembl:)?(ENS[A-Z]*[GTP][0-9]{11})",
        "ensembl.gene,ensembl.transcript,ensembl.protein",
    ),
    "hgnc": (r"HGNC:([0-9]+)", "HGNC"),
    "mgi": (r"(MGI:[0-9]+)", "MGI"),
    "refseq": (r"([NXY][MRP]_[0-9]+)", "refseq"),
    "uniprot": (rf"(?:UniProt(?:KB)?:)?(?={ACCESSION.pattern}$)(\w+)(?:-[0-9]+)?", "uniprot"),
}
# AT1G01010, YAL001C, b0002, FBgn0000490, WBGene00000001, ZDB-GENE-990415-270
LOCUS_SCOPES = "locus_tag,ensembl.gene,FLYBASE,WormBase,ZFIN"
WITHOUT_LOCUS_IDS = (9606, 10090, 10116)  # Human, mouse and rat.
# NCBI has filed the genes of fission yeast under each of these in turn.
ALSO_FILED_UNDER = {284812: 4896}
SPACES = "Give a symbol, an alias or an id, without spaces. Put commas between several genes."
BATCH = 1000
MAX_HITS = 100
MAX_DETAILED = 5
AMBIGUOUS_BYTES = 2500
COLUMNS = ("query", "matched_as", "also_alias_of", *mygene_record.COLUMNS)
BRIEF = ("query", "matched_as", "also_alias_of", "symbol", "name", "entrez", "ensembl")


class Match(NamedTuple):
    kind: str
    gene: GeneJson


class Search:
    """One call's searches in one organism."""

    def __init__(self, service: Service, taxon: int) -> None:
        self.lookup = Lookup(service)
        self.matches: dict[str, list[Match]] = defaultdict(list)
        self.errors: dict[str, LabrackError] = {}
        """Of the genes for which a search failed, so that some matches may be missing."""
        self._service, self._taxon = service, taxon

    def find(self, genes: Sequence[str]) -> None:
        names = list(genes)
        for kind, (pattern, scopes) in ID_KINDS.items():
            forms = {gene: re.fullmatch(pattern, without_version(gene), re.I) for gene in genes}
            ids = {gene: form[1] for gene, form in forms.items() if form}
            self._ask(kind, scopes, ids)
            # The symbols P2RY12 and H2BC12 have the form of UniProt accessions.
            if kind != "uniprot":
                names = [name for name in names if name not in ids]
        for kind in ("symbol", "alias"):
            self._ask(kind, kind, {name: name for name in names})
        if self._taxon not in WITHOUT_LOCUS_IDS:
            rest = {name: name for name in names if not self.matches[name]}
            self._ask("locus id", LOCUS_SCOPES, rest)

    def _ask(self, kind: str, scopes: str, terms: dict[str, str]) -> None:
        """`terms` has what to send for each gene."""
        for batch in self.lookup.batches(list(terms), BATCH):
            hits = self.lookup.outcome(self._hits, scopes, [terms[gene] for gene in batch])
            for gene in batch:
                if isinstance(hits, LabrackError):
                    self.errors.setdefault(gene, hits)
                elif (term := terms[gene]) not in hits:
                    self.errors.setdefault(gene, Unavailable("MyGene.info did not answer for it."))
                else:
                    self.matches[gene] += (_match(kind, term, hit) for hit in hits[term])

    def _hits(self, scopes: str, terms: list[str]) -> dict[str, list[GeneJson]]:
        species = filter(None, (self._taxon, ALSO_FILED_UNDER.get(self._taxon)))
        form = {
            "q": ",".join(map(_quoted, dict.fromkeys(terms))),
            "scopes": scopes,
            "species": ",".join(map(str, species)),
            "fields": mygene_record.FIELDS,
            "size": MAX_HITS,
        }
        hits: dict[str, list[GeneJson]] = defaultdict(list)
        for hit in self._service.json("/query", data=form):
            hits[hit["query"]] += [] if hit.get("notfound") else [hit]
        if hits.keys().isdisjoint(terms):
            raise ValueError("The reply is about none of the terms")
        if not hits.keys() >= set(terms):
            self._service.uncache_last()
        return hits


def get(call: Call, given: list[str], organism: str) -> dict[str, Any]:
    taxon = organisms.genome_taxon(taxon_of(call, organism))
    name = organisms.scientific_name(taxon) or organism
    missing = NotFound(f"No gene of {name} (taxon {taxon}) has this symbol, alias or id.")
    genes, candidates = [], []
    with connect(call, "MyGene.info", call.settings[MyGene], error_text=_error_text) as service:
        search = Search(service, taxon)
        names = without_mangled(given, search.lookup)
        wanted = search.lookup.parse(names, lambda gene: None if " " in gene else gene, SPACES)
        search.find(wanted)
        for query in wanted:
            matches, error = search.matches[query], search.errors.get(query)
            if not matches or (error and not _is_certain(query, matches)):
                search.lookup.fail([query], error or missing)
            elif len(rows := _rows(query, matches, taxon)) == 1:
                genes += rows
            else:
                candidates += rows
        result = search.lookup.report(len(genes + candidates))
        _read_release(service)
    result |= {**service.provenance(), "found": len(genes), "organism": name, "taxon_id": taxon}
    result |= _ambiguous(call, candidates)
    if notes := _notes(genes, candidates, search.errors, taxon):
        result["note"] = " ".join(notes)
    brief = _detailed if len(genes) <= MAX_DETAILED else BRIEF
    return {"genes": Rows(genes, COLUMNS, "genes.tsv", brief=brief), **result}


def _match(kind: str, term: str, hit: GeneJson) -> Match:
    is_retired = kind == "entrez" and mygene_record.entrez_id(hit) != term
    return Match("retired entrez" if is_retired else kind, hit)


def _is_certain(query: str, matches: list[Match]) -> bool:
    """An id or an exact symbol, which no further search could outrank."""
    return any(
        kind not in ("symbol", "alias") or gene.get("symbol") == query for kind, gene in matches
    )


def _rows(query: str, matches: list[Match], taxon: int) -> list[dict[str, Any]]:
    """A row for each gene that the query may mean."""
    by_gene: dict[str, Match] = {}
    for match in matches:
        by_gene.setdefault(match.gene["_id"], match)
    best = _best(query, list(by_gene.values()))
    others = [_label(match.gene) for match in by_gene.values() if match not in best]
    return [
        {"query": query, "matched_as": kind, "also_alias_of": others}
        | mygene_record.row(gene, taxon, without_version(query))
        for kind, gene in best
    ]


def _best(query: str, matches: list[Match]) -> list[Match]:
    """A symbol or id outranks an alias. MyGene.info ignores case, but a fly has dl and Dl."""
    if exact := [m for m in matches if m.kind == "symbol" and m.gene.get("symbol") == query]:
        return exact
    if all(match.kind == "alias" for match in matches):
        return matches
    return [m for m in matches if m.kind != "alias" or query in as_list(m.gene.get("alias"))]


def _label(gene: GeneJson) -> str:
    return str(gene.get("symbol") or gene["_id"])


def _ambiguous(call: Call, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """Kept apart, so that the next tool does not take every candidate for a gene of the list."""
    if not candidates:
        return {"ambiguous": []}
    count = {"candidates": len(candidates)}
    rows = Rows(candidates, brief=BRIEF, max_bytes=AMBIGUOUS_BYTES, when_cut=lambda _: count)
    path = save_table(call, "genes_ambiguous.tsv", COLUMNS, candidates)
    return {"ambiguous": rows, "ambiguous_file": path}


def _notes(
    genes: list[dict[str, Any]],
    candidates: list[dict[str, Any]],
    failed: Container[str],
    taxon: int,
) -> list[str]:
    counts = Counter(row["query"] for row in candidates)
    notes = []
    if counts:
        names = first_few(list(counts), 10)
        notes.append(f"Ambiguous, so not in genes: {names}. Ask again by a candidate's id.")
    if any(count >= MAX_HITS for count in counts.values()):
        notes.append(f"Only {MAX_HITS} candidates of a name are fetched.")
    if shared := [row["query"] for row in genes if row["also_alias_of"]]:
        notes.append(f"Also a name of another gene (see also_alias_of): {first_few(shared, 10)}.")
    if unchecked := [row["query"] for row in genes if row["query"] in failed]:
        names = first_few(unchecked, 10)
        notes.append(f"Matched, but not checked against other genes' aliases: {names}.")
    if genes and taxon not in mygene_record.ASSEMBLIES:
        notes.append("Positions are left out, since their assembly is not known.")
    if not (genes or candidates):
        notes.append("Check `organism`. A microbe's genes are filed under its strain's taxon id.")
    return notes


def _detailed(row: dict[str, Any]) -> dict[str, Any]:
    return without_empty(row | {"summary": shorten(row["summary"] or "", 700)})


def _quoted(term: str) -> str:
    """MyGene.info splits as a shell does, and also at `,`, `|` and `+`."""
    if re.fullmatch(r"[\w.:-]+", term):
        return term
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", term))


def _read_release(service: Service) -> None:
    with service.optional():
        service.release = str(service.json("/metadata")["build_version"])


def _error_text(body: Any) -> str:
    return str(body["error"])
