"""Running git on untrusted repositories.

git only ever sees configuration that labrack wrote, so no hook, filter or helper can run.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from labrack_hpc.budget import RepositoryBudget
from labrack_shared import Program, child_environment, disk_usage, run_watched
from labrack_shared.errors import InvalidInput, LimitExceeded, NotFound, Unavailable
from labrack_shared.outbound import Resolver, check_url, resolve

GIT = Program("git", "run `labrack setup`, or apt install git")
# Older versions ignore http.curloptResolve, and would look the host up a second time.
OLDEST_FOR_URLS = (2, 37)
MAX_REDIRECTS = 5
# git's output is read into the server's memory, and a tiny pack can list billions of files.
MAX_OUTPUT_BYTES = 50_000_000
REVISION = re.compile(r"\w[\w./+-]*")
FETCHED_REF = "refs/heads/fetched"


class GitFailed(InvalidInput):
    """git refused. The message is its last line, without labrack's own paths."""


@dataclass(frozen=True)
class Git:
    """A bare repository that labrack created."""

    folder: Path
    budget: RepositoryBudget
    resolver: Resolver = resolve

    def create(self, *, sha256: bool = False) -> None:
        self.run("init", "--bare", "--template=", *(["--object-format=sha256"] if sha256 else []))

    def run(self, *arguments: str, **variables: str) -> str:
        own = child_environment()
        kept = [name for name in own if name in ("PATH", "LD_LIBRARY_PATH") or "SSL" in name]
        env = {name: own[name] for name in kept} | {
            "GIT_DIR": str(self.folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "http:https",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOC_LIMIT": str(max(self.budget.limits.max_size, 2**26)),
            **variables,
        }
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:

            def check() -> None:
                self.budget.check(size=disk_usage([self.folder]) if "fetch" in arguments else 0)
                if sum(os.fstat(f.fileno()).st_size for f in (out, err)) > MAX_OUTPUT_BYTES:
                    raise LimitExceeded("The repository lists too many files or changes.")

            command, cwd = [GIT.path(), *arguments], self.folder.parent
            failed = run_watched(command, check, stdout=out, stderr=err, env=env, cwd=cwd)
            stream = err if failed else out
            stream.seek(0)
            text = stream.read().decode(errors="replace")
        if failed:
            last = text.strip().rpartition("\n")[2].replace(str(self.folder), ".git")
            raise GitFailed(last.removeprefix("fatal: ")[:300])
        return text

    def fetch(
        self, url: str, revision: str, allowed_hosts: Sequence[str], *, history: bool = True
    ) -> None:
        """Make a revision of a URL this folder's HEAD. Every redirect passes the guard again."""
        if not REVISION.fullmatch(revision):
            raise InvalidInput(f"{revision[:80]!r} is not a branch, a tag or a commit.")
        if tuple(map(int, re.findall(r"\d+", self.run("version"))[:2])) < OLDEST_FOR_URLS:
            raise Unavailable(
                "The server's git is older than 2.37, and cannot fetch URLs safely.",
                "Upload an archive instead, or ask the administrator for a newer git.",
            )
        self.create()
        trace = self.folder / "headers"
        for _ in range(MAX_REDIRECTS):
            trace.write_bytes(b"")
            try:
                self.run(
                    *_connect_options(url, check_url(url, allowed_hosts, self.resolver)),
                    *("fetch", "--quiet", "--keep", "--no-tags", "--no-auto-gc"),
                    *(() if history else ("--depth=1",)),
                    *("--", url, revision),
                    GIT_TRACE_CURL=str(trace),
                    GIT_TRACE_CURL_NO_DATA="1",
                )
            except GitFailed as failure:
                # Only git's trace says where a redirect leads.
                moved = re.search(r"(?i)recv header: location: (\S+)", trace.read_text("latin-1"))
                if not moved:
                    raise _fetch_error(failure, url, revision) from None
                url = urljoin(url, moved[1]).partition("/info/refs")[0]
            else:
                self.run("update-ref", FETCHED_REF, "FETCH_HEAD^{commit}")
                self.run("symbolic-ref", "HEAD", FETCHED_REF)
                return
        raise Unavailable(f"{url} redirects too often.", "Give the repository's final address.")

    def check_out(self, target: Path) -> None:
        """Write HEAD's files, once their sizes are known to fit: a tiny pack can hold terabytes."""
        listing = self.run("ls-tree", "-r", "--format=%(objectsize)", "HEAD")
        self.budget.check(files=listing.count("\n"))
        self.budget.check(size=sum(int(n) for n in listing.split() if n != "-"))
        target.mkdir(parents=True)
        self.run(f"--work-tree={target}", "read-tree", "--reset", "-u", "HEAD")


def _connect_options(url: str, addresses: Sequence[str]) -> list[str]:
    parts = urlsplit(url)
    if not parts.netloc.isascii():  # curl would convert it, and miss the entry below.
        raise InvalidInput("Write the URL's host in its xn-- form.")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
    return ["-c", "http.followRedirects=false", "-c", f"http.curloptResolve=*:{port}:{listed}"]


def _fetch_error(failure: GitFailed, url: str, revision: str) -> NotFound | Unavailable:
    if re.search("find remote ref|not our ref|unadvertised object", failure.message):
        return NotFound(f"{url} has no revision {revision!r}.", "Check the branch, tag or commit.")
    if re.search("not found|could not read Username|is this a git repo", failure.message):
        return NotFound(
            f"There is no public git repository at {url}.",
            "Give its clone URL. Upload a private one as an archive.",
        )
    return Unavailable(f"git could not fetch {url}: {failure.message}")
