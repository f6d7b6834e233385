"""The AlphaFold database: the model of the isoform that was asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from labrack_research.databases import confidence
from labrack_research.databases.batches import Failures
from labrack_research.databases.uniprot import ACCESSION, normal_accession
from labrack_research.net.service import Service, connect
from labrack_research.results import save_json, save_table, with_rows
from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput, NotFound
from labrack_shared.formatting import without_empty
from labrack_shared.replies import RESULTS_FOLDER, items_within, room_for, wanted_whole
from labrack_shared.settings.services import AlphaFold

Model = dict[str, Any]
FileFormat = Literal["cif", "pdb"]

FORMER_NAMES = {
    "modelEntityId": "entryId",
    "sequenceStart": "uniprotStart",
    "sequenceEnd": "uniprotEnd",
}
COLUMNS = (
    *("accession", "model_id", "version", "protein", "gene", "organism", "start", "end"),
    *("mean_plddt", *confidence.BANDS, "structure_file", "plddt_file", "plot_file", "pae_file"),
)
BRIEF = ("accession", "model_id", "gene", "start", "end", "mean_plddt", "structure_file")
FOLDER = f"{RESULTS_FOLDER}/alphafold"
MAX_PLOTS = 20
MAX_DETAILED = 4


@dataclass(frozen=True)
class Wishes:
    file_format: FileFormat
    pae: bool
    plot: bool


def get(call: Call, given: Sequence[str], file_format: FileFormat, pae: bool) -> dict[str, Any]:
    wanted = list(dict.fromkeys(map(normal_accession, given)))
    wishes = Wishes(file_format, pae, len(wanted) <= MAX_PLOTS)
    where = call.settings.alphafold
    rows = []
    with connect(call, "AlphaFold DB", where.url, 1 / where.requests_per_second) as service:
        failures = Failures(service)
        # The API takes one accession at a time.
        for done, accession in enumerate(wanted):
            call.progress(f"Reading {accession}", done, len(wanted))
            rows += failures.attempt([accession], _models, service, accession, wishes) or []
        failures.raise_if_only_outage(len(rows))
        service.release = ", ".join(sorted({f"v{row['version']}" for row in rows}))
        reply = {"found": len(rows), **failures.report(), **service.provenance()}
    if rows:
        flat = (row | row["plddt_fractions"] for row in rows)
        reply["table_file"] = save_table(call, "alphafold.tsv", COLUMNS, flat)
        reply["licence"] = "CC-BY-4.0"
    if not wishes.plot:
        reply["note"] = f"Plots are drawn for up to {MAX_PLOTS} accessions a call."
    if len(rows) > MAX_DETAILED and not wanted_whole():
        reply["details_file"] = save_json(call, "alphafold.json", rows)
        rows = [{key: row[key] for key in BRIEF} for row in rows]
    return with_rows(reply, "models", [without_empty(row) for row in rows], "table_file")


def _models(service: Service, accession: str, wishes: Wishes) -> list[dict[str, Any]]:
    """One model, or one for each fragment of a long protein."""
    if not ACCESSION.fullmatch(accession):
        raise InvalidInput("Not a UniProt accession. uniprot_search finds one.")
    canonical = accession.partition("-")[0]
    response = service.request(f"/api/prediction/{canonical}", also=[404])
    listed: list[Model] = [] if response.status_code == 404 else response.json()
    if not isinstance(listed, list):
        raise TypeError("The models are not a list")
    single = [model for model in listed if not model.get("isComplex")]
    others = sorted(
        {model["uniprotAccession"] for model in single} - {accession}, key=lambda a: (len(a), a)
    )
    by_range: dict[tuple[int, int], Model] = {}
    # Where several groups have modelled one range, the database's own model is the usual one.
    for model in sorted(single, key=lambda model: model.get("providerId") != "GDM"):
        if model["uniprotAccession"] == accession:
            span = _field(model, "sequenceStart"), _field(model, "sequenceEnd")
            by_range.setdefault(span, model)
    if not by_range:
        instead = f" It has {', '.join(others[:20])}." if others else ""
        hint = f" The canonical isoform is plain {canonical}." if canonical in others else ""
        raise NotFound(f"AlphaFold DB has no model of {accession}.{instead}{hint}")
    return [
        _save(service, by_range[span], wishes)
        | {"other_isoforms": items_within(others, room_for(400))}
        for span in sorted(by_range)
    ]


def _save(service: Service, model: Model, wishes: Wishes) -> dict[str, Any]:
    call, name, version = service.call, _field(model, "modelEntityId"), int(model["latestVersion"])
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("The model's id is no file name")
    stem, start = f"{FOLDER}/{name}", _field(model, "sequenceStart")

    def download(key: str) -> Any:
        return service.request(service.local(model[key], AlphaFold().url))

    structure = download(f"{wishes.file_format}Url").content
    residues = confidence.read_residues(structure.decode(), wishes.file_format, start)
    row = {
        "accession": model["uniprotAccession"],
        "model_id": name,
        "version": version,
        "protein": model.get("uniprotDescription"),
        "gene": model.get("gene"),
        "organism": model.get("organismScientificName"),
        "start": start,
        "end": _field(model, "sequenceEnd"),
        **confidence.summarise(residues),
        "structure_file": call.files.save(
            f"{stem}-model_v{version}.{wishes.file_format}", structure
        ),
        "plddt_file": call.files.save(f"{stem}-plddt_v{version}.tsv", confidence.table(residues)),
    }
    errors = None
    if wishes.pae:
        document = download("paeDocUrl")
        errors = document.json()[0]["predicted_aligned_error"]
        row["pae_file"] = call.files.save(f"{stem}-pae_v{version}.json", document.content)
    if wishes.plot:
        picture = confidence.plot(name, residues, errors)
        row["plot_file"] = call.files.save(f"{stem}-confidence_v{version}.png", picture)
        if len(call.images) < MAX_DETAILED:
            call.show(picture)
    return row


def _field(model: Model, name: str) -> Any:
    return model[name] if name in model else model[FORMER_NAMES[name]]
