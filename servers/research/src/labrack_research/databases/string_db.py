"""STRING: a protein's partners, or the network among several, with the evidence for each edge."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from labrack_research import organisms
from labrack_research.databases.batches import Lookup, in_turns
from labrack_research.databases.gene_names import without_mangled, without_version
from labrack_research.databases.uniprot import taxon_of
from labrack_research.markup import plain_text
from labrack_research.net.service import Service, connect
from labrack_research.settings import StringDb
from labrack_shared import Call, InvalidInput, LimitExceeded, NotFound, Rows, save_table, shorten
from labrack_shared.formatting import first_few

Network = Literal["functional", "physical"]
Edge = dict[str, Any]

EVIDENCE = {
    "experiments": "escore",
    "databases": "dscore",
    "text_mining": "tscore",
    "coexpression": "ascore",
    "neighborhood": "nscore",
    "fusion": "fscore",
    "cooccurrence": "pscore",
}
SHOWN = ("gene", "partner", "score", *EVIDENCE)
COLUMNS = (*SHOWN, "network", "query", "string_id", "partner_string_id")
PROTEIN_COLUMNS = ("query", "gene", "string_id", "edges", "annotation")
MEANINGS = {
    "functional": "Edges are functional associations, text mining included, and need not be "
    "binding; physical=true narrows them.",
    "physical": "Edges join proteins of one complex, which need not bind directly.",
}
SCORES = "They have no direction. Scores are confidence from 0 to 1, not strength."
# The one model microbe that STRING files under its species, not under a strain.
SPECIES_OF_STRAIN = {559292: 4932}
NAMES_BATCH, PARTNERS_BATCH = 250, 100
MAX_PARTNERS = 100_000
LOOSE_BYTES = 1500


class Question(NamedTuple):
    network: Network
    min_score: float
    limit: int
    """Partners of each gene."""
    among: bool
    """Whether to give the edges among the genes instead."""


class Protein(NamedTuple):
    query: str
    gene: str
    string_id: str
    annotation: str


class Client:
    """One call's requests about one organism."""

    def __init__(self, service: Service, taxon: int, question: Question) -> None:
        self._service, self._taxon, self._question = service, taxon, question

    def proteins(self, genes: Sequence[str]) -> dict[str, Protein]:
        """STRING leaves out the names that it does not know, and matches the others loosely."""
        names = [without_version(gene) for gene in genes]
        hits = self._ask("/get_string_ids", names, echo_query=1)[::-1]  # A name's first hit wins.
        by_name = {hit.get("queryItem"): hit for hit in hits}
        # A hit that echoes one of the names must not also go to another name by its place.
        by_place = {int(h["queryIndex"]): h for h in hits if h.get("queryItem") not in names}
        return {
            gene: Protein(gene, hit["preferredName"], hit["stringId"], hit.get("annotation") or "")
            for place, gene in enumerate(genes)
            if (hit := by_name.get(names[place]) or by_place.get(place))
        }

    def partners(self, proteins: Sequence[Protein]) -> list[Edge]:
        """Protein by protein, best first."""
        by_id = {protein.string_id: protein for protein in proteins}
        edges: dict[str, list[Edge]] = {string_id: [] for string_id in by_id}
        for link in self._links("/interaction_partners", by_id, limit=self._question.limit):
            edges[link["stringId_A"]].append(self._edge(by_id[link["stringId_A"]], link))
        return [edge for own in edges.values() for edge in own[: self._question.limit]]

    def network(self, proteins: Sequence[Protein]) -> list[Edge]:
        """Best first, each pair once."""
        if len(proteins) < 2:  # STRING would add ten neighbours.
            return []
        by_id = {protein.string_id: protein for protein in proteins}
        edges: dict[frozenset[str], Edge] = {}
        for link in self._links("/network", by_id):
            if (pair := frozenset((link["stringId_A"], link["stringId_B"]))) <= by_id.keys():
                edges.setdefault(pair, self._edge(by_id[link["stringId_A"]], link))
        return list(edges.values())

    def read_release(self) -> None:
        with self._service.optional():
            self._service.release = str(self._service.json("/version")[0]["string_version"])

    def _edge(self, protein: Protein, link: dict[str, Any]) -> Edge:
        return {
            "gene": protein.gene,
            "partner": link["preferredName_B"],
            "score": float(link["score"]),
            **{kind: float(link[key]) for kind, key in EVIDENCE.items()},
            "network": self._question.network,
            "query": protein.query,
            "string_id": protein.string_id,
            "partner_string_id": link["stringId_B"],
        }

    def _links(self, path: str, ids: Iterable[str], **options: Any) -> list[dict[str, Any]]:
        network, least = self._question.network, self._question.min_score
        options |= {"network_type": network, "required_score": round(1000 * least)}
        links = (link for link in self._ask(path, ids, **options) if float(link["score"]) >= least)
        return sorted(links, key=lambda link: -float(link["score"]))

    def _ask(self, path: str, names: Iterable[str], **options: Any) -> list[dict[str, Any]]:
        form = {"identifiers": "\r".join(names), "species": self._taxon, **options}
        form["caller_identity"] = "labrack"
        response = self._service.request(path, data=form, accept=[404])
        body = response.json()
        if response.status_code == 404 and body[0]["Error"] in ("nothing found", "not found"):
            return []
        if not isinstance(body, list):
            raise TypeError("The reply is not a list")
        return body


def get(call: Call, given: list[str], organism: str, question: Question) -> dict[str, Any]:
    if question.among and len(given) < 2:
        raise InvalidInput("A network among genes needs two or more.", "Leave `among` out.")
    if not question.among and len(given) * question.limit > MAX_PARTNERS:
        raise LimitExceeded(
            f"One call gives at most {MAX_PARTNERS:,} partners.",
            "Lower `limit`, or split the list.",
        )
    taxon = organisms.genome_taxon(taxon_of(call, organism))
    taxon = SPECIES_OF_STRAIN.get(taxon, taxon)
    name = organisms.scientific_name(taxon) or organism
    with connect(call, "STRING", call.settings[StringDb], error_text=_error_text) as service:
        client, lookup = Client(service, taxon, question), Lookup(service)
        wanted = without_mangled(given, lookup)
        known: dict[str, Protein] = {}
        # A failure here ends the call: the organism is unknown, or a network would have holes.
        for batch in lookup.batches(wanted, NAMES_BATCH):
            known |= client.proteins(batch)
        missing = NotFound(f"STRING has no protein of this name in {name} (taxon {taxon}).")
        lookup.fail([gene for gene in wanted if gene not in known], missing)
        proteins = list(known.values())
        if question.among:
            edges = client.network(_distinct(proteins))
        else:
            proteins, edges = _partners(client, lookup, proteins)
        result = lookup.report(len(proteins))
        client.read_release()
    result |= {**service.provenance(), "organism": name, "taxon_id": taxon}
    result |= {"network": question.network, "min_score": question.min_score, "total": len(edges)}
    return _reply(call, proteins, edges, question) | result


def _distinct(proteins: list[Protein]) -> list[Protein]:
    """TP53 and P04637 are one protein, which keeps the first of its names."""
    by_id: dict[str, Protein] = {}
    for protein in proteins:
        by_id.setdefault(protein.string_id, protein)
    return list(by_id.values())


def _partners(
    client: Client, lookup: Lookup, proteins: list[Protein]
) -> tuple[list[Protein], list[Edge]]:
    """The proteins that STRING answered for, and their edges."""
    answered, edges = [], []
    for batch in lookup.batches(_distinct(proteins), PARTNERS_BATCH):
        ids = {protein.string_id for protein in batch}
        named = [protein for protein in proteins if protein.string_id in ids]
        found = lookup.attempt([protein.query for protein in named], client.partners, batch)
        if found is not None:
            answered += named
            edges += found
    return answered, edges


def _reply(
    call: Call, proteins: list[Protein], edges: list[Edge], question: Question
) -> dict[str, Any]:
    ends = ("string_id", "partner_string_id") if question.among else ("string_id",)
    counts = Counter(edge[end] for edge in edges for end in ends)
    rows = [protein._asdict() | {"edges": counts[protein.string_id]} for protein in proteins]
    reply: dict[str, Any] = {
        "interactions": Rows(edges, brief=_brief) if question.among else _best_of_each(edges)
    }
    notes = [MEANINGS[question.network], SCORES]
    if edges:
        reply["table_file"] = save_table(call, "interactions.tsv", COLUMNS, edges)
    if rows:
        reply["proteins_file"] = save_table(call, "string_proteins.tsv", PROTEIN_COLUMNS, rows)
    if loose := [row for row in rows if row["query"] not in (row["gene"], row["string_id"])]:
        reply["loose_matches"] = Rows(
            loose,
            brief=_loose_brief,
            max_bytes=LOOSE_BYTES,
            when_cut=lambda _: {"loosely_matched": len(loose)},
        )
        notes.append("Check loose_matches: STRING chose a protein of another name.")
    edges_of = {row["gene"]: row["edges"] for row in rows}
    if alone := [gene for gene, count in edges_of.items() if not count]:
        notes.append(f"No edge reaches min_score for {first_few(alone, 10)}.")
    full = [gene for gene, count in edges_of.items() if count == question.limit]
    if full and not question.among:
        notes.append(f"At `limit`, so there may be more partners: {first_few(full, 10)}.")
    return reply | {"note": " ".join(notes)}


def _best_of_each(edges: list[Edge]) -> Rows:
    """A reply that is cut has every gene's best partners, not all of the first gene's."""
    by_gene = {gene: list(group) for gene, group in groupby(edges, itemgetter("string_id"))}
    order = {group[0]["gene"]: place for place, group in enumerate(by_gene.values())}
    turns = list(in_turns(by_gene.values()))
    return Rows(turns, brief=_brief, sort_key=lambda edge: order[edge["gene"]])


def _brief(edge: Edge) -> Edge:
    """Without the kinds of evidence that it lacks."""
    return {key: edge[key] for key in SHOWN if edge[key] or key not in EVIDENCE}


def _loose_brief(row: dict[str, Any]) -> dict[str, Any]:
    about = shorten(row["annotation"].partition(";")[0], 80)
    return {"query": row["query"], "gene": row["gene"], "annotation": about}


def _error_text(body: Any) -> str:
    return plain_text(body[0]["ErrorMessage"])
