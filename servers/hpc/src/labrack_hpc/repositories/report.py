"""From a URL, an archive or a folder to the whole report."""

import re
from typing import Any

from labrack_hpc.budget import RepositoryBudget
from labrack_hpc.git import Git, GitFailed
from labrack_hpc.repositories import contents
from labrack_hpc.repositories.archives import unpack
from labrack_hpc.repositories.attribution import citations, licences
from labrack_hpc.repositories.dependencies import dependencies
from labrack_hpc.repositories.history import copy_git_folder, history
from labrack_hpc.repositories.tree import Tree, is_from_macos
from labrack_hpc.settings import Repositories
from labrack_shared import Brief, Call, SessionFiles, normal_path, save_json, to_json_value
from labrack_shared.errors import InvalidInput, Unavailable

FORMAT = 1


def analyze(call: Call, source: str, revision: str | None) -> Brief:
    """Save the report, and return it with ever shorter forms for a reply."""
    tree, git = _open(call, source, revision)
    report: dict[str, Any] = {
        "source": source,
        "files": len(tree.sizes),
        "bytes": sum(tree.sizes.values()),
        "languages": contents.languages(tree),
        "layout": contents.layout(tree),
        "licenses": licences(tree),
        "dependencies": dependencies(tree),
        "tests": contents.tests(tree),
        "ci": contents.by_system(tree, contents.CI),
        "workflows": contents.by_system(tree, contents.WORKFLOWS),
        "containers": tree.matching(contents.CONTAINERS),
        "notebooks": contents.notebooks(tree),
        "citation": citations(tree),
        "history": None,
    }
    if git or ".git" in tree.left_out:
        with tree.noting_problems(".git"):
            report["history"] = history(git or copy_git_folder(tree, call.scratch / "git"))
    report["left_out"] = [path for path in tree.left_out if path != ".git"]
    report["problems"] = [{"path": path, "problem": why} for path, why in tree.problems.items()]
    report = to_json_value(report)

    name = re.sub(r"[^\w.-]+", "-", source.split("://")[-1] + f" {revision or ''}").strip("-.")
    name = f"repo-{name[-50:] or 'session'}.json"
    report["report"] = save_json(call, name, {"format": FORMAT, **report})
    return Brief(report, *(_shortened(report, most) for most in (30, 20, 12, 8, 5, 3, 2, 1)))


def _open(call: Call, source: str, revision: str | None) -> tuple[Tree, Git | None]:
    budget = RepositoryBudget(call.settings[Repositories], call.cancelled)
    # A checkout can hold links, so it is read as carefully as a session.
    unpacked = SessionFiles(call.scratch / "tree", call.scratch, call.files.quota)
    if re.match(r"\w[\w+]*://|[\w.-]+@[\w.-]+:", source):
        call.files.quota.require()
        call.progress(f"Fetching {source}")
        git = Git(call.scratch / "git", budget)
        git.fetch(source, revision or "HEAD", call.settings.outbound.allowed_hosts)
        try:
            git.check_out(unpacked.root)
        except GitFailed as failure:
            raise Unavailable(f"git could not read {source}: {failure.message}") from None
        return Tree(unpacked, "", budget), git
    if revision:
        raise InvalidInput("A revision can only be given with a git URL.", "Leave it out.")
    if call.files.stat(source).kind == "folder":
        return Tree(call.files, normal_path(source), budget, call.workspace.lab), None
    budget.check(size=call.files.stat(source).size)
    call.files.quota.require()
    with call.files.open(source) as archive:
        unpack(archive, source, unpacked.root, budget)
    top = [entry for entry in unpacked.entries() if not is_from_macos(entry.path)]
    wrapped = len(top) == 1 and top[0].kind == "folder" and top[0].path != ".git"
    return Tree(unpacked, top[0].path if wrapped else "", budget), None


def _shortened(report: dict[str, Any], most: int) -> dict[str, Any]:
    short: dict[str, Any] = _cut_lists(report, most)
    note = f"Lists show their first {most} items here; the report has them whole."
    return short if short == report else short | {"note": note}


def _cut_lists(value: Any, most: int) -> Any:
    if isinstance(value, list):
        return [_cut_lists(item, most) for item in value[:most]]
    if isinstance(value, dict):
        return {key: _cut_lists(item, most) for key, item in value.items()}
    return value
