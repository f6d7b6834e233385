"""The AlphaFold database: the model of the isoform that was asked for."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from labrack_research.databases import confidence
from labrack_research.databases.batches import Lookup
from labrack_research.databases.uniprot import ACCESSION, normal_accession
from labrack_research.net.service import Service, connect
from labrack_research.settings import AlphaFold
from labrack_shared import Call, InvalidInput, NotFound, Rows, save_json, save_table, without_empty
from labrack_shared.replies import RESULTS_FOLDER, wanted_whole

ModelJson = dict[str, Any]
FileFormat = Literal["cif", "pdb"]

RENAMED = {"entryId": "modelEntityId", "uniprotStart": "sequenceStart", "uniprotEnd": "sequenceEnd"}
COLUMNS = (
    *("accession", "model_id", "version", "protein", "gene", "organism", "start", "end"),
    *("mean_plddt", *confidence.BANDS, "structure_file", "plddt_file", "plot_file", "pae_file"),
)
BRIEF = ("accession", "model_id", "gene", "start", "end", "mean_plddt", "structure_file")
FOLDER = f"{RESULTS_FOLDER}/alphafold"
MAX_PLOTS = 20
MAX_DETAILED = 4
ISOFORMS_SHOWN = 30


class DownloadOptions(NamedTuple):
    file_format: FileFormat
    pae: bool
    plot: bool


def get(call: Call, given: Sequence[str], file_format: FileFormat, pae: bool) -> dict[str, Any]:
    wanted = list(dict.fromkeys(map(normal_accession, given)))
    options = DownloadOptions(file_format, pae, len(wanted) <= MAX_PLOTS)
    rows = []
    with connect(call, "AlphaFold DB", call.settings[AlphaFold]) as service:
        lookup = Lookup(service)
        for (accession,) in lookup.batches(wanted, 1):  # The API takes one at a time.
            rows += lookup.attempt([accession], _models, service, accession, options) or []
        service.release = ", ".join(sorted({f"v{row['version']}" for row in rows}))
        result = lookup.report(len(rows))
    if rows:
        flat = (row | row["plddt_fractions"] for row in rows)
        result["table_file"] = save_table(call, "alphafold.tsv", COLUMNS, flat)
        result["licence"] = "CC-BY-4.0"
    if not options.plot:
        result["note"] = f"Plots are drawn for up to {MAX_PLOTS} accessions a call."
    detailed = len(rows) <= MAX_DETAILED
    if not (detailed or wanted_whole()):
        result["details_file"] = save_json(call, "alphafold.json", rows)
    models = Rows(map(without_empty, rows), brief=_detailed if detailed else BRIEF)
    return {"models": models, **result}


def _detailed(row: dict[str, Any]) -> dict[str, Any]:
    return without_empty(row | {"other_isoforms": row.get("other_isoforms", [])[:ISOFORMS_SHOWN]})


def _models(service: Service, accession: str, options: DownloadOptions) -> list[dict[str, Any]]:
    """One model, or one for each fragment of a long protein."""
    if not ACCESSION.fullmatch(accession):
        raise InvalidInput("Not a UniProt accession. uniprot_search finds one.")
    canonical = accession.partition("-")[0]
    response = service.request(f"/api/prediction/{canonical}", accept=[404])
    listed: list[ModelJson] = [] if response.status_code == 404 else response.json()
    if not isinstance(listed, list):
        raise TypeError("The models are not a list")
    single = [_with_new_names(model) for model in listed if not model.get("isComplex")]
    modelled = {model["uniprotAccession"] for model in single}
    others = sorted(modelled - {accession}, key=lambda isoform: (len(isoform), isoform))
    by_range: dict[tuple[int, int], ModelJson] = {}
    # Where several groups have modelled one range, the database's own model is the usual one.
    for model in sorted(single, key=lambda model: model.get("providerId") != "GDM"):
        if model["uniprotAccession"] == accession:
            by_range.setdefault((model["sequenceStart"], model["sequenceEnd"]), model)
    if not by_range:
        instead = f" It has {', '.join(others[:20])}." if others else ""
        hint = f" The canonical isoform is plain {canonical}." if canonical in others else ""
        raise NotFound(f"AlphaFold DB has no model of {accession}.{instead}{hint}")
    models = (by_range[span] for span in sorted(by_range))
    return [_save(service, model, options) | {"other_isoforms": others} for model in models]


def _save(service: Service, model: ModelJson, options: DownloadOptions) -> dict[str, Any]:
    call, name, version = service.call, model["modelEntityId"], int(model["latestVersion"])
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("The model's id is no file name")
    stem, start = f"{FOLDER}/{name}", model["sequenceStart"]
    structure_file = f"{stem}-model_v{version}.{options.file_format}"
    structure = service.request(model[f"{options.file_format}Url"]).content
    residues = confidence.read_residues(structure.decode(), options.file_format, start)
    row = {
        "accession": model["uniprotAccession"],
        "model_id": name,
        "version": version,
        "protein": model.get("uniprotDescription"),
        "gene": model.get("gene"),
        "organism": model.get("organismScientificName"),
        "start": start,
        "end": model["sequenceEnd"],
        **confidence.summarise(residues),
        "structure_file": call.files.save(structure_file, structure),
        "plddt_file": call.files.save(f"{stem}-plddt_v{version}.tsv", confidence.table(residues)),
    }
    errors = None
    if options.pae:
        document = service.request(model["paeDocUrl"])
        errors = document.json()[0]["predicted_aligned_error"]
        row["pae_file"] = call.files.save(f"{stem}-pae_v{version}.json", document.content)
    if options.plot:
        picture = confidence.plot(name, residues, errors)
        row["plot_file"] = call.files.save(f"{stem}-confidence_v{version}.png", picture)
        if len(call.images) < MAX_DETAILED:
            call.show(picture)
    return row


def _with_new_names(model: ModelJson) -> ModelJson:
    return {new: model[old] for old, new in RENAMED.items() if old in model} | model
