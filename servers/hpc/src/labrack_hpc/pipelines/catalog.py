"""Which pipelines there are: the shipped ones, and the administrator's by folder or git URL."""

import hashlib
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labrack_hpc.budget import RepositoryBudget
from labrack_hpc.git import Git
from labrack_hpc.settings import Pipelines, PipelineSource, Repositories, ValueRule
from labrack_shared import DataFolder, Settings, read_record, write_record
from labrack_shared.errors import LabrackError, NotFound, Unavailable

SHIPPED = Path(__file__).parents[1] / "shipped"


@dataclass(frozen=True)
class Pipeline:
    name: str
    folder: Path
    fixed: dict[str, Any]
    """The parameters that the administrator has set."""
    profile: str | None = None
    commit: str | None = None
    rules: dict[str, ValueRule] = field(default_factory=dict)


class PipelineCatalog:
    """Fetches from git in the background, so that a slow host holds up no other pipeline."""

    def __init__(self, settings: Settings) -> None:
        shipped = [
            PipelineSource(name=name, path=SHIPPED / name, params={"python": sys.executable})
            for name in ("blast", "sequence_stats")
        ]
        self._sources = {s.name: s for s in (*shipped, *settings[Pipelines].registered)}
        self.names = list(self._sources)
        self._settings = settings
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(thread_name_prefix="pipeline-fetch")
        self._lock = threading.Lock()
        self._fetches: dict[str, Future[Path]] = {}
        for source in self._sources.values():
            if source.url:
                self._start_fetch(source)

    def get(self, name: str, wait_seconds: float) -> Pipeline:
        if name not in self._sources:
            raise NotFound(
                f"There is no pipeline {name[:80]!r}. There are: {', '.join(self.names)}.",
                "Only an administrator can register another.",
            )
        source = self._sources[name]
        if source.path:
            return Pipeline(name, source.path, source.params, source.profile, rules=source.rules)
        try:
            fetched = self._start_fetch(source).result(max(0, wait_seconds))
        except TimeoutError:
            raise Unavailable(f"The pipeline {name} is still being fetched.") from None
        except LabrackError as error:
            raise Unavailable(f"The pipeline {name} was not fetched. {error.message}") from None
        commit = (read_record(fetched / "source.json") or {})["commit"]
        return Pipeline(name, fetched / "tree", source.params, source.profile, commit, source.rules)

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)

    def _start_fetch(self, source: PipelineSource) -> Future[Path]:
        """The fetch that is running or has succeeded, else a new one."""
        with self._lock:
            fetch = self._fetches.get(source.name)
            if fetch is None or (fetch.done() and fetch.exception()):
                fetch = self._pool.submit(self._fetch, str(source.url), str(source.revision))
                self._fetches[source.name] = fetch
        return fetch

    def _fetch(self, url: str, revision: str) -> Path:
        store = DataFolder(self._settings.data_dir).server_folder("pipelines")
        target = store / hashlib.sha256(f"{url} {revision}".encode()).hexdigest()[:16]
        if target.exists():
            return target
        with tempfile.TemporaryDirectory(dir=store) as scratch:
            budget = RepositoryBudget(self._settings[Repositories], self._closing)
            git = Git(Path(scratch, "git"), budget)
            git.fetch(url, revision, self._settings.outbound.allowed_hosts, history=False)
            draft = Path(scratch, "draft")
            git.check_out(draft / "tree")
            commit = git.run("rev-parse", "HEAD").strip()
            source = {"url": url, "revision": revision, "commit": commit}
            write_record(draft / "source.json", source)
            if not target.exists():  # Two registrations may share it.
                draft.rename(target)
        return target
