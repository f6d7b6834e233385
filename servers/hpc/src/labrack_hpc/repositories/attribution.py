"""A repository's licence, and how it asks to be cited."""

import json
import re
import tomllib
from collections.abc import Callable
from email.parser import HeaderParser
from typing import Any

from identify.vendor.licenses import LICENSES
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from labrack_hpc.repositories.tree import Tree, parse_yaml, scalar
from labrack_shared import without_empty

MAX_LICENCE_BYTES = 100_000
MAX_LICENCES = 20
MAX_EDITED = 0.05
"""A text with more than this part of it changed is another licence."""
COPYRIGHT_LINE = re.compile(r"^[ \t]*(copyright|\(c\)) .*", re.IGNORECASE | re.MULTILINE)
LICENCE_FILES = r"^((un)?licen[cs]e|copying)[^/]*$|^licen[cs]es/[^/]+$"
CITATION_FILES = r"^(inst/)?citations?(\.\w+)?$|^(codemeta|\.zenodo)\.json$|^readme[^/]*$"
# A badge's address has a colour or a suffix stuck to its DOI.
IMAGE = re.compile(r"!\[[^\[\]]*\]\([^()]*\)|\bsrc=\S+|\bimage:: \S+")
DOI = re.compile(r"\b10\.\d{4,9}/(?:[\w.;:/-]|\([\w.-]+\))+")


def _python_licence(text: str) -> object:
    project = tomllib.loads(text)
    declared = (project.get("project") or project.get("tool", {}).get("poetry", {})).get("license")
    return declared.get("text") if isinstance(declared, dict) else declared


DECLARATIONS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _python_licence,
    "package.json": lambda text: json.loads(text).get("license"),
    "Cargo.toml": lambda text: tomllib.loads(text).get("package", {}).get("license"),
    "DESCRIPTION": lambda text: HeaderParser().parsestr(text).get("License"),
    "CITATION.cff": lambda text: parse_yaml(text).get("license"),
}


def _spdx_name(text: str) -> str | None:
    """Of the nearest known text. identify's own matcher needs a library with no wheel for Arm."""
    known = dict(LICENSES)
    edits = int(MAX_EDITED * len(_terms(text)))
    nearest = process.extractOne(
        text, known, scorer=Levenshtein.distance, processor=_terms, score_cutoff=edits
    )
    return nearest[2] if nearest else None


def _terms(licence: str) -> str:
    return " ".join(COPYRIGHT_LINE.sub("", licence).split())


def licences(tree: Tree) -> list[dict[str, Any]]:
    """Licence texts by their SPDX names (null for an unknown text), then what manifests declare."""
    found: list[dict[str, Any]] = []
    for path in tree.matching(LICENCE_FILES)[:MAX_LICENCES]:
        with tree.noting_problems(path):
            found.append({"path": path, "license": _spdx_name(tree.text(path, MAX_LICENCE_BYTES))})
    for path, declared in DECLARATIONS.items():
        if path in tree.sizes:
            with tree.noting_problems(path):
                if name := scalar(declared(tree.text(path))):
                    found.append({"path": path, "license": name})
    return found


def citations(tree: Tree) -> list[dict[str, Any]]:
    found = []
    for path in tree.matching(CITATION_FILES):
        with tree.noting_problems(path):
            text = tree.text(path)
            citation: dict[str, Any] = {"path": path}
            if path.lower().endswith(".cff"):
                citation |= _cited_work(parse_yaml(text))
            elif path.lower().endswith(".json"):
                citation |= _cited_work(json.loads(text))
            dois = (doi.rstrip(".;:/") for doi in DOI.findall(IMAGE.sub("", text)))
            citation["dois"] = list(dict.fromkeys(dois))
            if citation["dois"] or not path.lower().startswith("readme"):
                found.append(citation)
    return found


def _cited_work(record: dict[str, Any]) -> dict[str, Any]:
    """The Citation File Format, CodeMeta and Zenodo name the same things differently."""
    people = record.get("authors") or record.get("author") or record.get("creators") or []
    work: dict[str, Any] = {
        "title": scalar(record.get("title") or record.get("name")),
        "authors": [_name(person) for person in (people if isinstance(people, list) else [people])],
        "version": scalar(record.get("version")),
        "doi": scalar(record.get("doi")),
        "released": scalar(record.get("date-released") or record.get("datePublished")),
    }
    if preferred := record.get("preferred-citation"):
        work["preferred"] = _cited_work(preferred | {"preferred-citation": None})
    return without_empty(work)


def _name(person: dict[str, Any]) -> str:
    parts = ("given-names", "givenName", "name-particle", "family-names", "familyName")
    full = " ".join(filter(None, (scalar(person.get(part)) for part in parts)))
    return full or scalar(person.get("name"))
