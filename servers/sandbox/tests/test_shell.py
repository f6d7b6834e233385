"""`run_shell` on every backend."""

import pytest
from sandbox_backends import python

from labrack_shared import file_history
from labrack_shared.workspace.workspaces import Workspaces


def shell(user, command, **options):
    return user.result("run_shell", command=command, **options)


def step_of(user, path):
    session = Workspaces(user.harness.settings).open(user.caller, "read").session
    (step,) = file_history(session, path).steps
    return step


def test_it_runs_in_pythons_box_and_starts_in_the_session(newcomer):
    first = shell(newcomer, "echo 5 µM > /tmp/a; mkdir d; cd d; echo oh >&2; exit 3")
    assert first == {"stdout": "", "stderr": "oh\n", "exit_code": 3, "files": []}
    reply = python(newcomer, "import os; os.chdir('/tmp'); open('a').read()")
    assert (reply["value"], reply["new_interpreter"]) == ("'5 µM\\n'", True)
    assert shell(newcomer, "pwd")["stdout"] == "/session\n"


@pytest.mark.parametrize(
    ("command", "stdout", "exit_code"),
    [
        ("\ufeffa=1\r\necho $a\r\n", "1\n", 0),
        ("cat; echo no input", "no input\n", 0),
        ("kill -KILL $$", "", 137),
        ("yes | head -1", "y\n", 0),
        (f"echo {'x' * 200_000} | wc -c", "200001\n", 0),
        ("for n in $(seq 30000); do printf '\\r%9d' $n; done", "    30000", 0),
    ],
    ids=["windows", "stdin", "signal", "pipe", "long", "frames past the output limit"],
)
def test_commands(alice, command, stdout, exit_code):
    reply = shell(alice, command)
    assert (reply["stdout"], reply["exit_code"]) == (stdout, exit_code)


def test_a_time_out_ends_the_command_and_keeps_the_variables(alice):
    python(alice, "kept = 1")
    command = "trap '' INT; echo begun; sleep 77 & sleep 77"
    failure = alice.fails("run_shell", command=command, timeout_seconds=0.5)
    assert (failure.code, failure.reply["stdout"]) == ("timed_out", "begun\n")
    assert python(alice, "kept")["value"] == "1"
    assert "sleep" not in shell(alice, "cat /proc/*/cmdline")["stdout"]


def test_it_keeps_versions_and_records_its_programs(newcomer):
    newcomer.files.save("a.fa", ">a\nMKVLAAGIW\n>b\nMKVLGIW\n")
    newcomer.files.save("aligned.fa", "the only copy")
    newcomer.files.save("align.sh", "echo > .log; mafft --quiet a.fa > aligned.fa # not samtools")
    reply = shell(newcomer, "sh align.sh")
    assert reply["files"] == ["aligned.fa", ".log"] and "aligned.fa" in reply["undo"]
    assert "MKVL--GIW" in str(newcomer.call("file_read", path="aligned.fa"))
    step = step_of(newcomer, "aligned.fa")
    assert [file.path for file in step.inputs] == ["align.sh", "a.fa"]
    assert step.programs["mafft"].startswith("7.") and "samtools" not in step.programs
    newcomer.call("file_restore", path="aligned.fa")
    assert "the only copy" in str(newcomer.call("file_read", path="aligned.fa"))


def test_it_records_what_its_python_and_r_loaded(newcomer):
    script = "import numpy, sys; print(numpy.__version__, sys.version.split()[0])"
    in_r = "cat(format(getRversion()))"
    shell(newcomer, f"(PYTHONPATH=. python -c '{script}'; Rscript -e '{in_r}') > v.txt")
    programs = step_of(newcomer, "v.txt").programs
    with newcomer.files.open_text("v.txt") as text:
        assert [programs[name] for name in ("numpy", "python", "R")] == text.read().split()
    assert "pandas" not in programs


@pytest.mark.parametrize(
    ("tool", "code", "package"),
    [
        ("run_python", "import skimage.io", "pypi:scikit-image"),
        ("run_python", "import pandas; pandas.DataFrame().to_markdown()", "pypi:tabulate"),
        ("run_python", "import subprocess; subprocess.run(['hmmscan'])", "conda:hmmer"),
        ("run_r", "library(absentLibrary)", "conda:r-absentlibrary"),
        ("run_r", "EnhancedVolcano::EnhancedVolcano", "conda:bioconductor-enhancedvolcano"),
        ("run_shell", "absent-aligner -h", "conda:absent-aligner"),
        ("run_shell", "python -c 'import absent_module'", "pypi:absent_module"),
    ],
)
def test_what_is_missing_comes_with_the_call_that_installs_it(alice, tool, code, package):
    reply = alice.raw(
        tool, **{"command" if tool == "run_shell" else "code": code}
    ).structured_content
    advice = reply["notes"][0] if tool == "run_shell" else reply["error"]["next_step"]
    assert f'package_install(packages=["{package}"])' in advice


def test_a_missing_part_of_a_library_or_a_missing_file_is_no_package(alice):
    for code in ("import scipy.absent", "open('absent')"):
        assert "package_install" not in alice.fails("run_python", code=code).next_step
    assert "notes" not in shell(alice, "echo 'gene TP53: not found' >&2")
