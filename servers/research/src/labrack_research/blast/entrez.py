"""What BLAST asks NCBI's E-utilities about its hits: their sequences and lineages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from xml.etree.ElementTree import fromstring

from labrack_research.databases.batches import in_batches
from labrack_research.databases.eutils import BATCH, connect_eutils, contact, efetch
from labrack_research.net.service import Service
from labrack_research.settings import Blast, Eutils
from labrack_shared import Call, Unavailable, read_fasta
from labrack_shared.sequences import Kind, Record


def connect_for_blast(call: Call) -> AbstractContextManager[Service]:
    if not call.settings[Blast].may_ask(call.settings[Eutils]):
        raise Unavailable("This server does not ask NCBI's E-utilities (blast.use_eutils).")
    return connect_eutils(call, cached=False)


def sequences(service: Service, kind: Kind, accessions: Sequence[str]) -> Iterator[Record]:
    """In any order, and without those that NCBI does not know."""
    for batch in in_batches(accessions, BATCH):
        yield from _fasta(service, kind, id=",".join(batch))


def region(service: Service, accession: str, start: int, end: int) -> Record | None:
    """Bases of the plus strand, counted from 1."""
    return next(_fasta(service, "nucleotide", id=accession, seq_start=start, seq_stop=end), None)


def lineages(service: Service, taxa: Iterable[int]) -> Iterator[tuple[int, set[int]]]:
    """Each taxon that NCBI knows, with its present id and those of all that it belongs to."""
    for batch in in_batches(sorted(taxa), BATCH):
        asked = {"db": "taxonomy", "id": ",".join(map(str, batch)), "retmode": "xml"}
        reply = service.request("/efetch.fcgi", data=asked | contact(service.call))
        for taxon in fromstring(reply.content).findall("Taxon"):
            ids = (*taxon.findall("TaxId"), *taxon.findall("LineageEx/Taxon/TaxId"))
            lineage = {int(each.text or 0) for each in ids}
            # The ids that were merged into it are its own too.
            for own in (*taxon.findall("TaxId"), *taxon.findall("AkaTaxIds/TaxId")):
                yield int(own.text or 0), lineage


def _fasta(service: Service, kind: Kind, **asked: str | int) -> Iterator[Record]:
    text = efetch(service, kind, asked | {"rettype": "fasta"})
    if text and text.strip():
        yield from read_fasta(text.splitlines(), f"The reply of {service.name}")
