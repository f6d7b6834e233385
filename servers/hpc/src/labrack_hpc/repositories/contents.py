"""What a repository holds: languages, layout, tests, CI, workflows and notebooks."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from functools import cache
from typing import Any

from pygments.lexers import get_all_lexers

from labrack_hpc.repositories.tree import Tree, scalar
from labrack_shared.files import CHUNK_BYTES

MAX_NOTEBOOK_BYTES = 30_000_000
# Where Pygments has no lexer, several, or a name that scientists would not know.
LANGUAGES = {
    ".r": "R",
    ".rmd": "R Markdown",
    ".rd": "R documentation",
    ".qmd": "Quarto",
    ".nf": "Nextflow",
    ".smk": "Snakemake",
    "snakefile": "Snakemake",
    ".wdl": "WDL",
    ".cwl": "CWL",
    ".ipynb": "Jupyter notebook",
    ".m": "MATLAB or Objective-C",
    ".h": "C",
    ".pl": "Perl",
    ".sql": "SQL",
    ".sh": "Shell",
    ".html": "HTML",
    ".xml": "XML",
    ".txt": "",
    ".js": "JavaScript",
    ".ts": "TypeScript",
    ".f": "Fortran",
    ".do": "Stata",
    ".gff": "",
    ".svg": "",
}
TESTS = (
    r"(^|/)(tests?|__tests__|spec)/|(^|/)test[_-][^/]*$|[._-](test|spec)\.\w+$|\.nf\.test$"
    r"|(?-i:Tests?\.java$)"
)
CI = {
    "GitHub Actions": r"^\.github/workflows/[^/]+\.ya?ml$",
    "GitLab CI": r"^\.gitlab-ci\.ya?ml$",
    "CircleCI": r"^\.circleci/config\.ya?ml$",
    "Travis CI": r"^\.travis\.ya?ml$",
    "Azure Pipelines": r"^\.?azure-pipelines\.ya?ml$",
    "AppVeyor": r"^\.?appveyor\.ya?ml$",
    "Jenkins": r"^Jenkinsfile$",
    "Script": r"^\.ci/[^/]+$",
}
WORKFLOWS = {
    "Nextflow": r"\.nf$",
    "Snakemake": r"(^|/)Snakefile$|\.smk$",
    "WDL": r"\.wdl$",
    "CWL": r"\.cwl$",
    "Galaxy": r"\.ga$",
    "targets": r"(^|/)_targets\.R$",
    "DVC": r"(^|/)dvc\.yaml$",
}
CONTAINERS = r"(^|/)(Dockerfile|Containerfile|Singularity|Apptainer)(\.[^/]*)?$"


def languages(tree: Tree) -> list[dict[str, Any]]:
    """Files, lines and bytes in each language, the largest first. Data files are in none."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    read = 0
    for path, size in tree.sizes.items():
        if language := language_of(path):
            tree.budget.check(size=(read := read + size))
            with tree.noting_problems(path):
                totals[language].update(files=1, lines=_lines(tree, path), bytes=size)
    ranked = sorted(totals.items(), key=lambda pair: -pair[1]["bytes"])
    return [{"language": language, **counts} for language, counts in ranked]


def language_of(path: str) -> str:
    name = posixpath.basename(path).lower()
    known = _known_languages()
    return known.get(name) or known.get(posixpath.splitext(name)[1], "")


def layout(tree: Tree) -> list[dict[str, Any]]:
    """The top level, folders first."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for path, size in tree.sizes.items():
        totals["".join(path.partition("/")[:2])].update(files=1, bytes=size)
    names = sorted(totals, key=lambda name: (not name.endswith("/"), name))
    return [{"path": name, **totals[name]} for name in names]


def tests(tree: Tree) -> dict[str, Any]:
    paths = [path for path in tree.matching(TESTS) if language_of(path) or path.endswith(".test")]
    return {"files": len(paths), "paths": paths}


def by_system(tree: Tree, systems: dict[str, str]) -> list[dict[str, Any]]:
    found = ((name, tree.matching(pattern)) for name, pattern in systems.items())
    return [{"system": name, "files": len(paths), "paths": paths} for name, paths in found if paths]


def notebooks(tree: Tree) -> list[dict[str, Any]]:
    found = []
    for path in tree.matching(r"\.(ipynb|rmd|qmd)$"):
        notebook: dict[str, Any] = {"path": path, "kind": language_of(path)}
        found.append(notebook)
        with tree.noting_problems(path):
            text = tree.text(path, MAX_NOTEBOOK_BYTES)
            if path.lower().endswith(".ipynb"):
                content = json.loads(text)
                kernel = content.get("metadata", {}).get("kernelspec", {})
                notebook["language"] = scalar(kernel.get("language"))
                notebook["code_cells"] = sum(c["cell_type"] == "code" for c in content["cells"])
            else:
                notebook["code_cells"] = len(re.findall(r"(?m)^```+ *\{\w", text))
    return found


@cache
def _known_languages() -> dict[str, str]:
    """By suffix or whole name. Asking Pygments file by file takes a millisecond each."""
    known: dict[str, str] = {}
    for language, _, patterns, _ in get_all_lexers(plugins=False):
        for pattern in patterns:
            known.setdefault(pattern.removeprefix("*").lower(), language)
    return known | LANGUAGES


def _lines(tree: Tree, path: str) -> int:
    count, last = 0, b"\n"
    with tree.files.open(tree.full_path(path)) as file:
        while chunk := file.read(CHUNK_BYTES):
            tree.budget.check()
            count, last = count + chunk.count(b"\n"), chunk[-1:]
    return count + (last not in b"\n\0")
