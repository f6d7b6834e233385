"""Who changed what, and when."""

import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from labrack_hpc.git import Git
from labrack_hpc.repositories.tree import Tree
from labrack_shared import InvalidInput

OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(pack|idx)")
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
MAX_PACKED_REFS_BYTES = 50_000_000


def copy_git_folder(tree: Tree, folder: Path) -> Git:
    """A git folder with the objects and HEAD of the tree's `.git`, and nothing else of it.

    Its configuration and hooks could run programs, and its alternates name any folder of the host.
    """
    if tree.files.stat(tree.full_path(".git")).kind != "folder":
        raise InvalidInput("It points to a history elsewhere, as in a worktree or a submodule.")
    head = _head(tree)
    git = Git(folder, tree.budget)
    git.create(sha256=len(head) == 64)
    objects = tree.full_path(".git/objects")
    for entry in tree.files.walk(objects):
        tree.budget.check()
        name = entry.path.removeprefix(f"{objects}/")
        if entry.kind == "file" and OBJECT.fullmatch(name):
            target = folder / "objects" / name
            target.parent.mkdir(exist_ok=True)
            tree.files.unwatched().pin(entry.path, target)
    (folder / "HEAD").write_text(f"{head}\n")
    if tree.files.exists(tree.full_path(".git/shallow")):
        boundary = HASH.findall(tree.text(".git/shallow"))
        (folder / "shallow").write_text("".join(f"{commit}\n" for commit in boundary))
    return git


def history(git: Git) -> dict[str, Any]:
    limit = git.budget.limits.max_commits
    log = git.run(
        *("log", "-z", f"--max-count={limit + 1}", "--name-only", "--no-renames"),
        *("--format=%x00%x00%H %at %aN", "HEAD", "--"),
    )
    # No path is empty, so two NULs in a row only ever come before a commit.
    commits = [commit.rstrip("\0").split("\0") for commit in re.split("\0{2,}", log)[1:]]
    authors: Counter[str] = Counter()
    changed: Counter[str] = Counter()
    days = []
    for heading, *paths in commits[:limit]:
        _, seconds, author = heading.split(" ", 2)
        authors[author] += 1
        days.append(datetime.fromtimestamp(int(seconds or 0), UTC).date().isoformat())
        changed.update(path.removeprefix("\n") for path in paths)
    months = Counter(day[:7] for day in sorted(days, reverse=True))
    return {
        "head": commits[0][0].partition(" ")[0],
        "commits": len(days),
        "complete": len(commits) <= limit and not (git.folder / "shallow").exists(),
        "first_commit": min(days),
        "last_commit": max(days),
        "author_count": len(authors),
        "authors": [{"name": name, "commits": n} for name, n in authors.most_common()],
        "activity": [{"month": month, "commits": n} for month, n in months.items()],
        "most_changed": [{"path": path, "commits": n} for path, n in changed.most_common(100)],
    }


def _head(tree: Tree) -> str:
    head = tree.text(".git/HEAD").strip()
    if branch := re.fullmatch(r"ref: (refs/\S+)", head):
        head = _commit_of(tree, branch[1])
    if not HASH.fullmatch(head):
        raise InvalidInput("HEAD names no commit: there is none yet, or refs are in a reftable.")
    return head


def _commit_of(tree: Tree, ref: str) -> str:
    if tree.files.exists(tree.full_path(f".git/{ref}")):
        return tree.text(f".git/{ref}").strip()
    if tree.files.exists(tree.full_path(".git/packed-refs")):
        lines = tree.text(".git/packed-refs", MAX_PACKED_REFS_BYTES).splitlines()
        return next((line.partition(" ")[0] for line in lines if line.endswith(f" {ref}")), "")
    return ""
