"""A synthetic repository, and a loopback git server for it."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NOTEBOOK = {
    "metadata": {"kernelspec": {"language": "python"}},
    "cells": [{"cell_type": kind} for kind in ("markdown", "code", "code")],
}
FILES = {
    "README.md": "# Synthetic\n[![DOI](https://x.test/10.5281/zenodo.1.svg)](10.5281/zenodo.1)\n",
    "LICENSE": (Path(__file__).parents[3] / "LICENSE").read_text(),
    "CITATION.cff": "title: Synthetic\nversion: 1.10\nauthors:\n- {given-names: alice}\n",
    "pyproject.toml": '[project]\ndependencies = ["numpy>=2", "pandas[excel]"]\n',
    "src/count.py": "import sys\n\nprint(sys.argv)",
    "src/fit.R": "x <- 1\n",
    "tests/test_count.py": "def test(): ...\n",
    ".github/workflows/ci.yml": "on: push\n",
    "main.nf": "workflow {}\n",
    "explore.ipynb": json.dumps(NOTEBOOK),
    "data/reads.fa": ">r\nACGT\n",
}


def git(folder, *arguments, author="alice", date="2024-01-15"):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": author, f"GIT_{role}_EMAIL": f"{author}@example.org"}
        env[f"GIT_{role}_DATE"] = f"{date}T12:00:00Z"
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, files, **who):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Change", **who)
    return git(folder, "rev-parse", "HEAD")


def make_repository(folder):
    commit(folder, FILES | {"src/count.py": "1"})
    git(folder, "tag", "-a", "v1", "-m", "v1")
    commit(folder, {"src/count.py": "2"}, author="bob", date="2024-03-01")
    commit(folder, {}, date="2024-03-02")
    commit(folder, FILES, date="2024-03-09")
    return folder


@contextmanager
def git_server(root, redirects=None, host="127.0.0.1"):
    """Real `git http-backend` on loopback. Yields its URL and the paths that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            asked.append(self.path)
            path, _, query = self.path.partition("?")
            _, name, rest = path.split("/", 2)
            if name in (redirects or {}):
                head, body = f"Status: 301\r\nLocation: {redirects[name]}/{rest}?{query}", b""
            else:
                head, body = self.backend(path, query)
            headers = dict(line.split(": ", 1) for line in head.split("\r\n"))
            self.send_response(int(headers.pop("Status", "200")[:3]))
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def backend(self, path, query):
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            done = subprocess.run(["git", "http-backend"], input=sent, env=env, capture_output=True)
            head, _, body = done.stdout.partition(b"\r\n\r\n")
            return head.decode(), body

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}", asked
        finally:
            server.shutdown()
