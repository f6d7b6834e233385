"""The dependencies that a repository's manifests declare. setup.py is parsed, never run."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from email.parser import HeaderParser
from typing import Any
from xml.etree import ElementTree

from packaging.requirements import InvalidRequirement, Requirement

from labrack_hpc.repositories.tree import Tree, parse_yaml, scalar
from labrack_shared import InvalidInput

Dependencies = Iterator[tuple[str, str, str]]
"""Each dependency's name, version constraint and group."""
MAIN = "main"
NPM_GROUPS = ("dependencies", "devDependencies", "peerDependencies")
CARGO_GROUPS = ("dependencies", "dev-dependencies", "build-dependencies")


def dependencies(tree: Tree) -> list[dict[str, Any]]:
    manifests = []
    for pattern, ecosystem, parse in MANIFESTS:
        for path in tree.matching(f"(^|/){pattern}$"):
            with tree.noting_problems(path):
                packages = [
                    {"name": name, "version": version, "group": group}
                    for name, version, group in dict.fromkeys(parse(tree.text(path)))
                ]
                manifest = {"path": path, "ecosystem": ecosystem, "count": len(packages)}
                manifests.append({**manifest, "packages": packages})
    return sorted(manifests, key=lambda manifest: str(manifest["path"]).count("/"))


def _python(lines: str | Iterable[object], group: str = MAIN) -> Dependencies:
    for line in lines.splitlines() if isinstance(lines, str) else lines:
        text = re.sub(r"(^|\s)(#|--hash).*|\\$", "", scalar(line)).strip()
        if not text or (text.startswith("-") and not text.startswith("-e")):
            continue
        try:
            requirement = Requirement(text)
        except InvalidRequirement:  # A URL or a folder, which has no name until it is built.
            yield text, "", group
        else:
            yield requirement.name, requirement.url or str(requirement.specifier), group


def _table(table: dict[str, Any], group: str) -> Dependencies:
    for name, value in table.items():
        yield name, scalar(value.get("version") if isinstance(value, dict) else value), group


def _tables(document: dict[str, Any], *groups: str) -> Dependencies:
    """The first group is the main one."""
    for group in groups:
        yield from _table(document.get(group, {}), MAIN if group == groups[0] else group)


def _sections(loads: Callable[[str], Any], *groups: str) -> Callable[[str], Dependencies]:
    """A parser for a manifest that has one table of dependencies for each group."""
    return lambda text: _tables(loads(text), *groups)


def _pyproject(text: str) -> Dependencies:
    document = tomllib.loads(text)
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    yield from _python(project.get("dependencies", []))
    for groups in (project.get("optional-dependencies", {}), document.get("dependency-groups", {})):
        for group, lines in groups.items():
            yield from _python(lines, group)
    yield from _tables(poetry, "dependencies", "dev-dependencies")
    for group, content in poetry.get("group", {}).items():
        yield from _table(content.get("dependencies", {}), group)


def _setup_py(text: str) -> Dependencies:
    module = ast.parse(text)
    named = {
        node.targets[0].id: node.value
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    for node in ast.walk(module):
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            value = named.get(node.value.id) if isinstance(node.value, ast.Name) else node.value
            try:
                lines = ast.literal_eval(value or node.value)
            except ValueError:
                raise InvalidInput("Its dependencies are computed, and it is not run.") from None
            yield from _python(lines)


def _setup_cfg(text: str) -> Dependencies:
    config = configparser.RawConfigParser()
    config.read_string(text)
    return _python(config.get("options", "install_requires", fallback=""))


def _conda(text: str) -> Dependencies:
    for item in parse_yaml(text).get("dependencies") or []:
        if isinstance(item, dict):
            yield from _python(item.get("pip") or [], "pip")
        elif match := re.fullmatch(r"(?:\S+::)?([\w.-]+)\s*(.*)", scalar(item)):
            yield match[1], match[2], MAIN


def _description(text: str) -> Dependencies:
    fields = HeaderParser().parsestr(text)
    for group in ("Depends", "Imports", "LinkingTo", "Suggests"):
        for name, version in re.findall(r"([\w.]+)\s*(?:\(([^()]*)\))?", fields.get(group, "")):
            yield name, " ".join(version.split()), group


def _maven(text: str) -> Dependencies:
    for item in ElementTree.fromstring(text).iterfind("{*}dependencies/{*}dependency"):
        name = f"{item.findtext('{*}groupId')}:{item.findtext('{*}artifactId')}"
        yield name, item.findtext("{*}version", ""), item.findtext("{*}scope", MAIN)


def _go(text: str) -> Dependencies:
    for name, version in re.findall(r"(?m)^(?:require)?[ \t]+(\S+) (v\S+)(?:$| //)", text):
        yield name, version, MAIN


def _julia(text: str) -> Dependencies:
    project = tomllib.loads(text)
    versions = project.get("compat", {})
    return _table({name: versions.get(name) for name in project.get("deps", {})}, MAIN)


def _renv(text: str) -> Dependencies:
    return _table({name: p["Version"] for name, p in json.loads(text)["Packages"].items()}, MAIN)


MANIFESTS: list[tuple[str, str, Callable[[str], Dependencies]]] = [
    (r"pyproject\.toml", "Python", _pyproject),
    (r"([^/]*requirements[^/]*|requirements/[^/]+)\.txt", "Python", _python),
    (r"setup\.py", "Python", _setup_py),
    (r"setup\.cfg", "Python", _setup_cfg),
    (r"Pipfile", "Python", _sections(tomllib.loads, "packages", "dev-packages")),
    (r"(environment[^/]*|envs/[^/]+)\.ya?ml", "conda", _conda),
    (r"pixi\.toml", "conda", _sections(tomllib.loads, "dependencies", "pypi-dependencies")),
    (r"(?-i:DESCRIPTION)", "R", _description),
    (r"renv\.lock", "R", _renv),
    (r"(?-i:Project)\.toml", "Julia", _julia),
    (r"package\.json", "npm", _sections(json.loads, *NPM_GROUPS)),
    (r"Cargo\.toml", "Rust", _sections(tomllib.loads, *CARGO_GROUPS)),
    (r"go\.mod", "Go", _go),
    (r"pom\.xml", "Maven", _maven),
]
