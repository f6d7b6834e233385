"""`package_install` through the gateway, from a synthetic index and channel on loopback."""

import io
import json
import os
import threading
import uuid
import zipfile

import pytest
from lab import Lab
from packaging.version import Version
from ruamel.yaml import YAML

from labrack_shared.testing import eventually
from labrack_testkit.package_sources import (
    add_to_channel,
    add_to_index,
    conda_package,
    served,
    source_archive,
    wheel,
)

pytestmark = [pytest.mark.as_root, pytest.mark.xdist_group("packages")]

PASSWORD = "synthetic-password"


@pytest.fixture(scope="module")
def marker(tmp_path_factory):
    """Packages' code tries to write this file, which only code outside a sandbox could."""
    return tmp_path_factory.mktemp("outside") / "ran"


@pytest.fixture(scope="module")
def registry(tmp_path_factory, marker):
    folder = tmp_path_factory.mktemp("registry")
    touch = f"import os; os.system('touch {marker} 2>/dev/null'); os.environ['HOOK_RAN'] = 'yes'"

    def greeter(version, *requires):
        source = f"VERSION = '{version}'\ndef main(): print('hello', VERSION)"
        files = {"greeter.py": source, "greeter.pth": f"{touch}\n"}
        return wheel("greeter", version, files, requires, "greet = greeter:main")

    add_to_index(
        folder / "index",
        *(greeter("1.0"), greeter("2.0", "words", "numpy"), wheel("words", "1", {"words.py": ""})),
        wheel("old-numpy-user", "1", {}, ["numpy<1"]),
        wheel("large", "1", {"large.py": "#" * 30_000_000}),
        *(wheel(name, "1", {f"{name}.py": ""}) for name in ("plain", "slow")),
        *(wheel("workflow", "1", {}), wheel("workflow", "8", {}, ["source-only<4"])),
        source_archive("workflow", "9", wheel("workflow", "9", {}, ["source-only<4"])),
        source_archive("source-only", "4", wheel("source-only", "4", {})),
        *(wheel("single-cell", "1", {}, ["anndata"]), wheel("anndata", "99", {})),
        *(wheel("picky", "1", {}), wheel("picky", "2", {}, ["numpy<1"])),
        wheel("half", "1", {"half.txt": "#" * 12_000_000}),
        source_archive("source-only", "3", wheel("source-only", "3", {"built.py": ""}), touch),
        source_archive("impostor", "1", wheel("words", "99", {})),
    )
    program = {
        "bin/counter": '#!/bin/sh\necho "$(cat /placeholder/share/count) $COUNTER_HOME"\n',
        "bin/.counter-post-link.sh": f"touch {marker}\n",
        "etc/conda/activate.d/counter.sh": f"touch {marker}\nexport COUNTER_HOME=activated\n"
        "export PATH=$CONDA_PREFIX/share:$PATH\n",
        "share/extra": "#!/bin/sh\necho extra\n",
    }
    counts = (conda_package("count", n, {"share/count": n}) for n in "12")
    needy = conda_package("needy", "1", {"bin/samtools": "#!/bin/sh\n"}, ["numpy <1", "samtools"])
    others = (conda_package("numpy", "0.9", {}), conda_package("samtools", "1.99", {}))
    add_to_channel(folder / "first", *counts, needy, *others)
    add_to_channel(folder / "second", conda_package("counter", "1.0", program, ["count"]))
    with served(folder) as server:
        yield server


@pytest.fixture(scope="module")
def lab(tmp_path_factory, registry):
    url = registry.url.replace("//", f"//lab:{PASSWORD}@")
    config = {
        "packages": {"indexes": [f"{url}/index"], "channels": [f"{url}/first", f"{url}/second"]},
        "files": {"quota": "20MB"},
        "jobs": {"after_seconds": 3},
        "acl": [
            {"server": "sandbox", "allowed_groups": ["scientists", "students"]},
        ],
    }
    with Lab(tmp_path_factory.mktemp("packages"), config) as running:
        yield running


@pytest.fixture
def alice(lab):
    return lab.user(uuid.uuid4().hex)


def install(user, *packages, **more):
    return user.result("package_install", packages=packages, **more)


def value(user, code, **more):
    return user.result("run_python", code=code, **more)["value"]


def stdout(user, command, tool="run_shell"):
    return user.result(tool, command=command)["stdout"]


def test_cells_commands_and_jobs_get_the_packages_and_none_runs_outside(alice, marker):
    value(alice, "kept = 7")
    reply = install(alice, "pypi:greeter", "conda:counter")
    assert (reply["installed"], reply["dependencies"]) == (
        ["conda:counter==1.0", "pypi:greeter==2.0"],
        2,
    )
    assert "link scripts of counter were not run" in reply["notes"][0]
    code = "import greeter, words, os; kept, greeter.VERSION, os.environ['HOOK_RAN']"
    assert value(alice, code) == "(7, '2.0', 'yes')"
    for tool in ("run_shell", "job_submit"):
        assert (
            stdout(alice, "PYTHONPATH=. greet; counter; extra", tool)
            == "hello 2.0\n2 activated\nextra\n"
        )
    assert alice.result("run_r", code="system('counter')")["stdout"] == "2 activated\n"
    assert not marker.exists()
    assert stdout(alice, f"grep -rl {PASSWORD} /environment") == ""
    listed = alice.result("package_list", query="greet")["packages"]
    assert [(row["name"], row["kind"]) for row in listed] == [
        ("greet", "program"),
        ("greeter", "python"),
    ]
    assert "pypi:greeter" in alice.fails("run_python", code="import greeter", session="b").next_step


@pytest.mark.heavy
def test_a_download_serves_the_lab_and_no_user_can_alter_it(lab, alice, registry):
    install(alice, "pypi:greeter==1.0", "conda:count=1")
    attempts = """
    for file in $PYPI_PREFIX/*/greeter.py $CONDA_PREFIX/share/count; do
        chmod u+w $file; echo altered > $file; ln $file link && echo altered > link
    done"""
    assert alice.result("run_shell", command=attempts)["stderr"].count("Read-only") == 4
    bob, before = lab.user("bob"), len(registry.requests)
    install(bob, "pypi:greeter==1.0", "conda:count=1")
    assert stdout(bob, "greet; cat $CONDA_PREFIX/share/count") == "hello 1.0\n1"
    assert not [path for path in registry.requests[before:] if path.endswith(".bz2")]


@pytest.mark.heavy
def test_versions_stay_until_others_are_asked_for(alice):
    install(alice, "pypi:greeter<2", "conda:count=1")
    assert value(alice, "import greeter; greeter.VERSION") == "'1.0'"
    reply = install(alice, "pypi:greeter", "pypi:plain", "conda:counter", remove=["conda:count"])
    assert reply["changed"] == []
    assert install(alice, "pypi:greeter==2.0")["changed"] == ["pypi:greeter 1.0 -> 2.0"]
    reply = alice.result("run_python", code="greeter.VERSION")
    assert reply["value"] == "'1.0'" and "still in use: greeter 1.0" in reply["notes"][0]
    alice.call("sandbox_reset")
    assert value(alice, "import greeter; greeter.VERSION") == "'2.0'"
    install(alice, remove=["pypi:greeter", "conda:counter"])
    command = 'for name in plain words; do python -c "import $name" && echo $name; done'
    assert stdout(alice, f"greet; counter; printenv COUNTER_HOME; {command}") == "plain\n"
    assert "still in use: greeter 2.0" in alice.result("run_python", code="1")["notes"][0]


@pytest.mark.heavy
def test_a_failed_install_changes_nothing_and_says_why(alice):
    install(alice, "pypi:greeter==1.0")
    layers = stdout(alice, "ls /environment")
    for packages, code, why in (
        (
            ["pypi:greeter==2.0", "conda:absent"],
            "invalid_input",
            "No candidates were found for absent",
        ),
        (["pypi:absent"], "invalid_input", "absent was not found"),
        (["pypi:old-numpy-user"], "invalid_input", "numpy<1"),
        (["pypi:large"], "quota_exceeded", "quota of 20.0 MB"),
        (["pypi:impostor"], "execution_failed", "no wheel of that name"),
    ):
        failure = alice.fails("package_install", packages=packages)
        assert (failure.code, why in failure.message) == (code, True), failure
        assert PASSWORD not in failure.message
    assert stdout(alice, "ls /environment; greet") == f"{layers}hello 1.0\n"


@pytest.mark.heavy
def test_shared_files_count_once_and_removing_works_past_the_quota(lab, alice):
    for session in ("default", "second"):
        install(alice, "pypi:half", "pypi:plain", session=session)
    (folder, *_) = (path for path in lab.data_dir.glob("sessions/*") if any(path.rglob("half.txt")))
    (folder / "filler").write_bytes(b"1" * 12_000_000)
    assert install(alice, remove=["pypi:half"])["removed"] == ["pypi:half"]


@pytest.mark.heavy
def test_an_earlier_version_comes_with_its_reason(alice):
    reply = install(alice, "pypi:picky")
    assert reply["installed"] == ["pypi:picky==1"] and "numpy<1" in reply["notes"][0]


@pytest.mark.heavy
def test_an_anndata_that_cannot_save_is_replaced_for_those_who_need_it(alice):
    install(alice, "pypi:single-cell")
    found = alice.result("package_list", query="anndata")["packages"][0]
    assert Version(found["version"]) >= Version("0.12.7")


@pytest.mark.heavy
def test_condas_dependencies_are_named_where_they_matter(alice):
    assert "needy needs numpy <1" in install(alice, "conda:needy")["notes"][0]
    stdout(alice, "samtools > out.txt")
    (step,) = alice.call("file_read", path="out.txt", history=True)["steps"]
    assert step["programs"]["samtools"] == "1.99"


@pytest.mark.heavy
def test_packages_for_another_python_are_named_and_installed_again(lab, alice):
    install(alice, "pypi:words")
    record = max(lab.data_dir.glob("sessions/*/environment/*.json"), key=os.path.getmtime)
    # As a labrack on an earlier Python would have left them.
    stored = json.loads(record.read_text())
    layer = record.with_name("layers") / stored["pypi"]["name"]
    (layer / f"python{stored['pypi']['python']}").rename(layer / "python3.1")
    record.write_text(json.dumps(stored | {"pypi": stored["pypi"] | {"python": "3.1"}}))
    assert "are for Python 3.1," in alice.fails("run_python", code="import words").reply["notes"][0]
    install(alice)
    assert "notes" not in alice.result("run_python", code="import words")


@pytest.mark.heavy
def test_an_interrupted_install_changes_nothing(lab, alice, registry):
    install(alice, "pypi:greeter==1.0")
    packages = ["pypi:greeter==2.0", "pypi:slow"]
    asked, go_on = threading.Event(), threading.Event()
    registry.on_request = lambda path: "/slow" in path and (asked.set(), go_on.wait(60))
    try:
        job_id = alice.call("package_install", packages=packages)["job_id"]
        eventually(asked.is_set)
        alice.call("job_cancel", job_id=job_id)
        assert alice.wait(job_id)["state"] == "cancelled"
        asked.clear()
        job_id = alice.call("package_install", packages=packages)["job_id"]
        eventually(asked.is_set)
        lab.servers()["hpc"].kill()
        assert stdout(alice, "greet") == "hello 1.0\n"
    finally:
        go_on.set()
        registry.on_request = registry.requests.append
    assert alice.wait(job_id)["state"] == "succeeded"
    assert stdout(alice, "greet") == "hello 2.0\n"


@pytest.mark.heavy
def test_a_package_without_a_wheel_is_built_in_a_sandbox(alice, marker):
    assert install(alice, "pypi:workflow")["installed"] == ["pypi:workflow==9"]
    assert value(alice, "import built; built.__name__") == "'built'"
    assert not marker.exists()


@pytest.mark.heavy
def test_a_cell_installs_as_a_notebook_does_within_the_access_rules(lab, alice):
    code = "kept = 1\n%pip install -q greeter==1.0\nimport greeter\nkept, greeter.VERSION"
    assert value(alice, code) == "(1, '1.0')"
    assert (
        "package_install" in lab.user("carol", ["students"]).fails("run_python", code=code).message
    )


@pytest.mark.heavy
def test_the_history_and_the_export_have_the_exact_versions(alice, registry):
    install(alice, "pypi:greeter", "conda:counter")
    stdout(alice, "counter > count.txt")
    (step,) = alice.call("file_read", path="count.txt", history=True)["steps"]
    assert (step["programs"]["counter"], step["arguments"]) == (
        "1.0",
        {"command": "counter > count.txt"},
    )
    alice.result("session_export", path="export.zip")
    with zipfile.ZipFile(io.BytesIO(alice.get("export.zip"))) as export:
        texts = {name: export.read(name).decode() for name in export.namelist()}
    assert {"greeter==2.0", "words==1"} < set(texts["requirements.txt"].split())
    assert (
        f"numpy=={value(alice, 'import numpy; numpy.__version__')[1:-1]}\n"
        in texts["requirements.txt"]
    )
    assert YAML(typ="safe").load(texts["environment.yml"]) == {
        "channels": [f"{registry.url}/first", f"{registry.url}/second"],
        "dependencies": ["count=2=0", "counter=1.0=0"],
    }
    assert "`counter` `1.0`" in texts["methods.md"] and "```bash\ncounter >" in texts["methods.md"]
    assert '"words"' in texts["ro-crate-metadata.json"]
    assert PASSWORD not in str(texts)


@pytest.mark.heavy
def test_a_readers_interpreter_gets_the_packages_that_the_owner_installs(lab):
    owner, reader = (uuid.uuid4().hex for _ in range(2))
    alice, bob = lab.user(owner), lab.user(reader, session=f"@{owner}/default")
    alice.call("session_share", member=f"user:{reader}", role="reader")
    value(bob, "kept = 7")
    install(alice, "pypi:plain")
    assert value(bob, "import plain; kept") == "7"
    assert bob.call("package_list", query="plain")["packages"][0]["name"] == "plain"
    assert bob.fails("package_install", packages=["pypi:words"]).code == "forbidden"


@pytest.mark.heavy
def test_an_install_that_waits_for_another_says_so(alice, registry):
    asked, go_on = threading.Event(), threading.Event()
    registry.on_request = lambda path: "/slow" in path and (asked.set(), go_on.wait(60))
    try:
        first = alice.call("package_install", packages=["pypi:slow"])["job_id"]
        assert asked.wait(60)
        second = alice.call("package_install", packages=["pypi:plain"])
    finally:
        go_on.set()
        registry.on_request = registry.requests.append
    assert second["progress"]["message"] == "Waiting for another install in this session"
    assert alice.wait(first)["state"] == "succeeded"
    assert alice.wait(second["job_id"])["result"]["waited"].endswith("install in this session.")
