"""Where a program that a step names can be found."""

from functools import cache
from importlib import metadata

BLAST = "https://blast.ncbi.nlm.nih.gov/"
HOME_PAGES = {
    "python": "https://www.python.org/",
    "R": "https://www.r-project.org/",
    "nextflow": "https://www.nextflow.io/",
    "git": "https://git-scm.com/",
    **dict.fromkeys(("blastn", "blastp", "blastx", "tblastn", "tblastx", "makeblastdb"), BLAST),
}
LINK_LABELS = ("homepage", "home", "documentation", "repository", "source", "source code")


@cache
def home_page(name: str, version: str | None) -> str | None:
    """That of a Python package is known if this server has the same version of it installed."""
    if name in HOME_PAGES:
        return HOME_PAGES[name]
    try:
        package = metadata.metadata(name)
    except (metadata.PackageNotFoundError, ValueError):
        return None
    pairs = (link.partition(",") for link in package.get_all("Project-URL") or ())
    links = {label.lower(): url.strip() for label, _, url in pairs}
    urls = [*(package.get_all("Home-page") or ()), *(links.get(label, "") for label in LINK_LABELS)]
    found = (url for url in urls if url.startswith(("https://", "http://")))
    return next(found, None) if package["Version"] == version else None
