"""Running the synthetic pipeline, and the journeys that every executor must get through."""

from pathlib import Path

from labrack_shared.testing import eventually
from labrack_testkit.job_contract import gone

TOY = Path(__file__).parent / "toy_pipeline"
REGISTERED = {"name": "toy", "path": TOY, "profile": "campus"}


def text_of(user, path):
    with user.files.open(path) as file:
        return file.read().decode()


def save_samples(user, **contents):
    for sample, content in contents.items():
        user.files.save(f"my reads/{sample} $(1).txt", content)
    rows = "".join(f"{sample},my reads/{sample} $(1).txt\n" for sample in contents)
    user.files.save("samples.csv", f"sample,reads\n{rows}")


def start(user, **arguments):
    return user.call("pipeline_run", pipeline="toy", **arguments)["job_id"]


def hanging_task(user):
    """The process of the task that is waiting."""

    def pids():
        found = user.harness.settings.data_dir.glob("sessions/*/jobs/*/work/run/work/*/*/pid")
        return [pid for path in found if (pid := int(path.read_text() or 0)) and not gone(pid)]

    return eventually(pids, 120)[0]


def fail_then_cancel_then_finish(user):
    """Each resume reuses the good sample's task. Returns that task's output."""
    save_samples(user, good="1\n2\n", bad="fail\n")
    user.files.save("genome/parts/1.idx", "")
    params = {"input": "samples.csv", "index": "genome", "title": "trial"}
    failed = user.wait(start(user, params=params))
    assert (failed["state"], failed["error"]["code"]) == ("failed", "execution_failed")
    assert (failed["process"], failed["task"], failed["exit_code"]) == ("COUNT", "COUNT (bad)", 3)
    assert failed["stderr"] == "cannot count bad"
    assert failed["tasks"] == {"done": 1, "cached": 0, "failed": 1, "active": 0}
    assert str(user.harness.settings.data_dir) not in str(failed)

    user.files.save("my reads/bad $(1).txt", "hang\n")
    hanging = start(user, resume=failed["job_id"])
    pid = hanging_task(user)
    expected = {"done": 0, "cached": 1, "failed": 0, "active": 1}
    eventually(lambda: user.call("job_status", job_id=hanging)["progress"]["tasks"] == expected)
    assert user.fails("pipeline_run", pipeline="toy", resume=hanging).code == "conflict"
    rival = user.fails("pipeline_run", pipeline="toy", resume=failed["job_id"], params={"depth": 2})
    assert rival.code == "conflict"
    assert not gone(pid)
    user.call("job_cancel", job_id=hanging)
    assert user.wait(hanging)["state"] == "cancelled"
    eventually(lambda: gone(pid))

    user.files.save("my reads/bad $(1).txt", "1\n")
    result = user.wait(start(user, resume=hanging, params={"outdir": "out"}))["result"]
    assert result["tasks"] == {"done": 1, "cached": 1, "failed": 0, "active": 0}
    assert result["outputs"] == ["out/counts/bad.txt", "out/counts/good.txt"]
    assert "Nextflow" in text_of(user, result["report"])
    return text_of(user, "out/counts/good.txt")
