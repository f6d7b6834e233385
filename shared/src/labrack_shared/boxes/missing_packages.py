"""From the message about a missing library or program to the call that installs it."""

import json
import re
import sys

from labrack_shared.boxes import stack
from labrack_shared.settings import Settings

BY_MODULE = {
    **{module: f"pypi:{name}" for name, module in stack.LIBRARIES.items()},
    "cv2": "pypi:opencv-python-headless",
    "skimage": "pypi:scikit-image",
    "PIL": "pypi:pillow",
    "skbio": "pypi:scikit-bio",
    "sksurv": "pypi:scikit-survival",
    "umap": "pypi:umap-learn",
    "allel": "pypi:scikit-allel",
    "skmisc": "pypi:scikit-misc",
    "scvi": "pypi:scvi-tools",
    "yaml": "pypi:pyyaml",
    "bs4": "pypi:beautifulsoup4",
    "fitz": "pypi:pymupdf",
    "pptx": "pypi:python-pptx",
    "odf": "pypi:odfpy",
    "dateutil": "pypi:python-dateutil",
    "imblearn": "pypi:imbalanced-learn",
    "community": "pypi:python-louvain",
    "openbabel": "conda:openbabel",
    "pymol": "conda:pymol-open-source",
    "osgeo": "conda:gdal",
    "RNA": "pypi:viennarna",
    "primer3": "pypi:primer3-py",
    "pytables": "pypi:tables",
}
"""Modules whose package has another name. On PyPI, their own name may be a stranger's."""
BIOCONDUCTOR = re.compile(
    r"DESeq2|edgeR|limma|Bio[a-z]\w+|Genomic\w+|IRanges|tximport|goseq|fgsea|clusterProfiler|sva"
    r"|ComplexHeatmap|EnhancedVolcano|\w+Experiment|phyloseq|dada2|ggtree|biomaRt|apeglm|org\.\w.*"
)
BY_PROGRAM = {
    "snakemake": "pypi:snakemake",
    "multiqc": "pypi:multiqc",
    "cutadapt": "pypi:cutadapt",
    **dict.fromkeys(("blastn", "blastp", "blastx", "tblastn", "makeblastdb"), "conda:blast"),
    **dict.fromkeys(("hmmsearch", "hmmscan", "hmmbuild", "jackhmmer"), "conda:hmmer"),
    **dict.fromkeys(("bgzip", "tabix"), "conda:htslib"),
    "featureCounts": "conda:subread",
}
NAME = r"([A-Za-z0-9][\w.+-]{0,60})"
# With a dot, the package is there and lacks that part.
MODULE = re.compile(r"No module named '?([A-Za-z]\w{0,60})(?:'|$)", re.MULTILINE)
OPTIONAL = re.compile(rf"(?:Missing optional dependency '|`Import ){NAME}")
R_PACKAGE = re.compile(rf"there is no package called [‘'\"]{NAME}")
PROGRAM = re.compile(rf"(?:: line \d+|sh: \d+|bash): {NAME}: (?:command )?not found$", re.MULTILINE)
NOT_STARTED = re.compile(rf"FileNotFoundError: .* directory: '{NAME}'$")
INSTALLS = re.compile(r"\b(?:pip3?|conda|mamba|apt|apt-get) install\b|\binstall\.packages\(")
INSTALL_FAILED = re.compile(r"not found|unable to|not available|ERROR: |E: |error: |named pip")
HOW_TO_INSTALL = 'package_install(packages=["pypi:NAME", "conda:NAME", "conda:r-NAME"])'


def install_advice(code: str, problem: str, settings: Settings) -> str | None:
    """For code that failed with this text, if it lacks a package or tried to install one."""
    if package := _missing_in(problem):
        advice = f"Call package_install(packages={json.dumps([package])}), and run this again."
        if package.startswith("conda:r-"):
            advice += " One from Bioconductor is conda:bioconductor-NAME."
    elif INSTALLS.search(code) and INSTALL_FAILED.search(problem):
        advice = f"The sandbox has no network. Call {HOW_TO_INSTALL}."
    else:
        return None
    if settings.packages.enabled:
        return advice
    return "package_install is turned off here. An administrator can add the package."


def _missing_in(text: str) -> str | None:
    if found := MODULE.search(text) or OPTIONAL.search(text):
        is_standard = found[1] in (*sys.stdlib_module_names, "pip")
        return None if is_standard else BY_MODULE.get(found[1], f"pypi:{found[1]}")
    if found := R_PACKAGE.search(text):
        kind = "bioconductor" if BIOCONDUCTOR.fullmatch(found[1]) else "r"
        return f"conda:{kind}-{found[1].lower()}"
    # A file that is missing has the same error as a program that Python could not start.
    started = NOT_STARTED.search(text) if "subprocess" in text else None
    if (found := PROGRAM.search(text) or started) and not INSTALLS.match(f"{found[1]} install"):
        return BY_PROGRAM.get(found[1], f"conda:{found[1].lower()}")
    return None
