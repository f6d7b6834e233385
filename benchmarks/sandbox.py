"""`run_python` through the gateway, beside llm-sandbox on the same machine and the same image.

Run it as root, after scripts/heavy/docker.sh. llm-sandbox gets its fastest set-up: an image that
has all it needs, and `skip_environment_setup`.
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmark_targets import finish, report
from docker_engine import RUNTIME_IMAGE, Engine
from lab import BIN, Lab

UV_RUN = (BIN / "uv", "tool", "run", "-q")
PEER = "llm-sandbox[docker]==0.3.46"
PEER_IMAGE = "labrack-test/llm-sandbox"
PEER_DOCKERFILE = f"""
FROM {RUNTIME_IMAGE}
COPY . /wheels
RUN pip install --no-index --find-links /wheels ipython
RUN mkdir /sandbox && ln -s /opt/python /sandbox/.sandbox-venv
"""
PEER_SCRIPT = """
import json, sys, time
import llm_sandbox

kind, image, code, sessions = sys.argv[1:]
options = {"network_mode": "none", "environment": {"PIP_NO_INDEX": "1"}, "stop_signal": "SIGKILL"}
first, warm = [], []
for _ in range(int(sessions)):
    began = time.perf_counter()
    with getattr(llm_sandbox, kind)(
        image=image, keep_template=True, skip_environment_setup=True, runtime_configs=options
    ) as session:
        for times in (first, warm, warm, warm):
            assert session.run(code).stdout.strip() == "2"
            times.append(time.perf_counter() - began)
            began = time.perf_counter()
print(json.dumps([first, warm]))
"""
CODE = "print(1 + 1)"
ANALYSIS = """
import matplotlib.pyplot as plt, numpy as np, pandas as pd
table = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 4)), columns=list("abcd"))
table.plot.scatter("a", "b")
"""
NEW_SESSIONS, WARM_CALLS, LIVE_SESSIONS = 5, 200, 20


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure_labrack(lab):
    """Median seconds to a new session's first result, and for a warm call."""
    user = lab.user()

    def run(session):
        assert user.call("run_python", code=CODE, session=session)["stdout"] == "2\n"

    run("default")
    first = [timed(lambda n=n: run(f"new {n}")) for n in range(NEW_SESSIONS)]
    warm = [timed(lambda: run("default")) for _ in range(WARM_CALLS)]
    for session in ("default", *(f"new {n}" for n in range(NEW_SESSIONS))):
        user.call("sandbox_reset", session=session)
    return statistics.median(first), statistics.median(warm)


def measure_memory(lab):
    """Bytes resident in the server and its boxes, with shared pages counted in each, and once."""
    users = [lab.user(f"user{n}") for n in range(LIVE_SESSIONS)]
    for user in users:
        assert user.result("run_python", code=ANALYSIS)["files"]
    for user in users:
        assert user.call("run_python", code="len(table)")["value"] == "10000"
    server = lab.servers()["sandbox"]
    sizes = [process.memory_full_info() for process in (server, *server.children(recursive=True))]
    return sum(size.rss for size in sizes), sum(size.pss for size in sizes)


def measure_peer(engine, kind):
    """Its quickest first result, and its median warm call."""
    # In an environment of its own: it refuses a Python without tarfile's data filter.
    python = [*UV_RUN, "--python", ">=3.11.4", "--from", PEER, "python", "-c", PEER_SCRIPT]
    arguments = [kind, PEER_IMAGE, CODE, str(NEW_SESSIONS)]
    first, warm = json.loads(subprocess.check_output([*python, *arguments], env=engine.env))
    return min(first), statistics.median(warm)


def build_peer_image(engine):
    with tempfile.TemporaryDirectory() as context:
        download = ["download", "-q", "--only-binary=:all:", "--python-version=3.11", "-d", context]
        subprocess.run([*UV_RUN, "pip", *download, "ipython"], check=True)
        Path(context, "Dockerfile").write_text(PEER_DOCKERFILE)
        engine.client.images.build(path=context, tag=PEER_IMAGE, network_mode="none", rm=True)


def main():
    with Engine() as engine, tempfile.TemporaryDirectory() as folder:
        build_peer_image(engine)
        peers = {
            "llm-sandbox, plain": measure_peer(engine, "SandboxSession"),
            "llm-sandbox, interactive": measure_peer(engine, "InteractiveSandboxSession"),
        }
        ours = {}
        with Lab(f"{folder}/bubblewrap", {"sandbox": {"backend": "bubblewrap"}}) as lab:
            ours["labrack, bubblewrap"] = measure_labrack(lab)
            memory, unshared = measure_memory(lab)
        docker = {"backend": "docker", "docker_url": engine.url, "docker_image": RUNTIME_IMAGE}
        with Lab(f"{folder}/docker", {"sandbox": docker}) as lab:
            ours["labrack, Docker"] = measure_labrack(lab)
    for name, (first, warm) in (peers | ours).items():
        print(f"{name:26} first result {1000 * first:6.0f} ms   warm call {1000 * warm:6.1f} ms")
    best_first = min(first for first, _ in peers.values())
    for name, (first, warm) in ours.items():
        shares = " and ".join(f"1/{theirs / warm:.1f}" for _, theirs in peers.values())
        report(
            f"{name}: a warm call takes {shares} of llm-sandbox's (target 1/20), "
            f"a first result {first / best_first:.2f} of its fastest (target below 1)",
            first <= best_first and all(20 * warm <= theirs for _, theirs in peers.values()),
        )
    report(
        f"{LIVE_SESSIONS} live sessions with pandas and a figure: {memory / 1e9:.2f} GB "
        f"(target 3); {unshared / 1e9:.2f} GB with shared pages counted once",
        memory <= 3e9,
    )


if __name__ == "__main__":
    main()
    finish()
