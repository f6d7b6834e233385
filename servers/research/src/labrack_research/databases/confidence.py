"""A predicted structure's pLDDT: by residue, by region and as a picture."""

import io
from collections.abc import Sequence
from itertools import filterfalse, groupby
from statistics import fmean
from typing import Any, NamedTuple

# AlphaFold's own bands, by their lower bounds, and its colours for them.
BANDS = {"very_high": 90, "confident": 70, "low": 50, "very_low": 0}
COLOURS = {"very_high": "#0053d6", "confident": "#65cbf3", "low": "#ffdb13", "very_low": "#ff7d45"}
SHORTEST_REGION = 10


class Residue(NamedTuple):
    position: int
    """In the UniProt sequence."""
    name: str
    plddt: float


def read_residues(structure: str, file_format: str, start: int) -> list[Residue]:
    """A model holds pLDDT in the B-factor column. Each fragment is numbered from 1."""
    if file_format == "pdb":
        lines = (line for line in structure.splitlines() if line.startswith("ATOM"))
        atoms = [(line[12:16].strip(), line[22:26], line[17:20], line[60:66]) for line in lines]
    else:
        from Bio.PDB.MMCIF2Dict import MMCIF2Dict

        table = MMCIF2Dict(io.StringIO(_alpha_carbons_of(structure)))  # type: ignore[no-untyped-call]
        columns = ("label_atom_id", "label_seq_id", "label_comp_id", "B_iso_or_equiv")
        atoms = list(zip(*(table[f"_atom_site.{column}"] for column in columns), strict=True))
    shift = start - int(atoms[0][1])
    alpha_carbons = (fields for atom, *fields in atoms if atom == "CA")
    return [Residue(int(at) + shift, name, float(score)) for at, name, score in alpha_carbons]


def _alpha_carbons_of(cif: str) -> str:
    """Its table of atoms, less most others. Parsing all would keep the server's threads waiting."""
    lines = cif[cif.index("\n_atom_site.") :].splitlines()
    width = sum(line.startswith("_atom_site.") for line in lines)

    def is_other_atom(line: str) -> bool:
        fields = line.split()
        return line.startswith("ATOM") and len(fields) == width and "CA" not in fields

    return "\n".join(["data_model", "loop_", *filterfalse(is_other_atom, lines)])


def band(plddt: float) -> str:
    return next(name for name, lowest in BANDS.items() if plddt >= lowest)


def summarise(residues: Sequence[Residue]) -> dict[str, Any]:
    bands = [band(residue.plddt) for residue in residues]
    return {
        "mean_plddt": round(_mean(residues), 2),
        "plddt_fractions": {name: round(bands.count(name) / len(bands), 3) for name in BANDS},
        "regions": [
            {
                "start": region[0].position,
                "end": region[-1].position,
                "mean_plddt": round(_mean(region), 1),
                "confidence": band(_mean(region)),
            }
            for region in _regions(residues)
        ],
    }


def table(residues: Sequence[Residue]) -> str:
    rows = (f"{position}\t{name}\t{plddt}\n" for position, name, plddt in residues)
    return "".join(["position\tresidue\tplddt\n", *rows])


def plot(title: str, residues: Sequence[Residue], errors: list[list[float]] | None) -> bytes:
    """A PNG of pLDDT along the sequence, beside the predicted aligned error if that is given."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11 if errors else 8, 3.2), layout="constrained")
    grid = figure.add_gridspec(1, 3)
    axes = figure.add_subplot(grid[0, :2] if errors else grid[0, :])
    first, last = residues[0].position, residues[-1].position
    top = 100
    for name, bottom in BANDS.items():
        label = name.replace("_", " ")
        axes.axhspan(bottom, top, color=COLOURS[name], alpha=0.3, linewidth=0, label=label)
        top = bottom
    axes.plot([r.position for r in residues], [r.plddt for r in residues], "k", linewidth=0.9)
    axes.set(title=title, xlabel="Residue", ylabel="pLDDT", xlim=(first, last), ylim=(0, 100))
    axes.legend(loc="lower center", ncols=4, fontsize="small", framealpha=0.9)
    if errors:
        axes = figure.add_subplot(grid[0, 2])
        edges = (first - 0.5, last + 0.5, last + 0.5, first - 0.5)
        image = axes.imshow(errors, cmap="Greens_r", vmin=0, vmax=31.75, extent=edges)
        axes.set(xlabel="Scored residue", ylabel="Aligned residue")
        figure.colorbar(image, label="Expected position error (Å)")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return picture.getvalue()


def _regions(residues: Sequence[Residue]) -> list[list[Residue]]:
    """Stretches above and below 70. The shortest join their neighbours until none is short."""
    runs = [list(run) for _, run in groupby(residues, lambda r: r.plddt >= BANDS["confident"])]
    while len(runs) > 1:
        at = min(range(len(runs)), key=lambda n: len(runs[n]))
        if len(runs[at]) >= SHORTEST_REGION:
            break
        around = slice(max(at - 1, 0), at + 2)
        runs[around] = [[residue for run in runs[around] for residue in run]]
    return runs


def _mean(residues: Sequence[Residue]) -> float:
    return fmean(residue.plddt for residue in residues)
