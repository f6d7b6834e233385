"""IPython's syntax in `run_python`, on every backend."""

import subprocess
import sys

import pytest
from sandbox_backends import harness, new_user, python


def test_ipython_is_loaded_only_for_its_syntax_and_leaves_the_session_alone(newcomer):
    python(newcomer, "%matplotlib inline\nimport sys\nOut = 'mine'")
    newcomer.fails("run_python", code="a = (")
    # pandas asks get_ipython() whether it is in a notebook.
    before = python(newcomer, "__import__('pandas') and 'IPython' in sys.modules")
    assert before["value"] == "False"
    reply = python(newcomer, "!echo 5 µM\n_, Out, [name for name in dir() if name[0] != '_']")
    assert reply == {
        "stdout": "5 µM\n",
        "stderr": "",
        "value": "(False, 'mine', ['Out', 'sys'])",
        "files": [],
    }
    assert python(newcomer, "%cd /tmp\n%cd\n!ls -A")["stdout"] == "/tmp\n/session\n"


@pytest.mark.parametrize(
    ("code", "printed", "value"),
    [
        ("n = 2\n!echo {n + 1} $n", "3 2\n", None),
        ("def say(cmd):\n    !echo {cmd}\n    a = !echo $cmd\n    return a\nsay(7)", "7", "['7']"),
        ("print(1, end='')\n!echo 2\nprint(3)", "12\n3\n", None),
        ("found = !printf 'a\\nb\\n'\nfound", "", "['a', 'b']"),
        ("%%time\nn = 6\nn * 7", "Wall time", "42"),
        ("%%time\n6 * 7;", "Wall time", None),
        ("n = %time sum(range(4))\nn", "Wall time", "6"),
        ("%timeit -n 2 -r 2 sum(range(4))", "per loop", None),
        ("%%bash\nfor n in 1 2; do\n  echo $n\ndone", "1\n2\n", None),
        ("%%bash -s word\necho $1", "word\n", None),
        ("%env PLATE=A1\n!printenv PLATE", "\nA1\n", None),
        ("!mkdir -p sub\n%cd -q sub\n!pwd\n%cd -q ..", "/session/sub\n", None),
        ("%%bash\ncat <<E\n>>> a\n\t\t\n... b\nE", ">>> a\n\t\t\n... b\n", None),
        ("!true\n'''\n>>> a\n\t\n... b'''", "", r"'\n>>> a\n\t\n... b'"),
        ("%%time\n  n = 6\n  n", "Wall time", "6"),
        ("!echo n = 1 > /tmp/n.py\n%load /tmp/n.py", "\nn = 1\n", None),
        ("len?", "Return the number of items", None),
        ("get_ipython().system('echo 1')", "1\n", None),
        ("if True:\n    %matplotlib inline\n%config InlineBackend.figure_format = 'svg'", "", None),
        ("!true\nimport asyncio\nawait asyncio.sleep(0, 5)", "", "5"),
        ("!pip list | grep ^numpy==", "numpy==2.", None),
        ("%pip show IPython", "ipython==", None),
    ],
)
def test_syntax(alice, code, printed, value):
    reply = python(alice, code)
    assert printed in reply["stdout"]
    assert (reply["value"], reply["stderr"]) == (value, "")


def test_capture_takes_the_output_of_commands_too(alice):
    reply = python(alice, "%%capture log\nprint(1)\n!echo 2; echo 3 >&2\n4")
    assert (reply["stdout"], reply["stderr"], reply["value"]) == ("", "", None)
    assert python(alice, "log.stdout, log.stderr")["value"] == r"('1\n2\n4\n', '3\n')"


def test_a_module_is_written_run_and_reloaded(newcomer):
    assert python(newcomer, "%%writefile m.py\ndef f(): return 1")["files"] == ["m.py"]
    assert python(newcomer, "%run m.py\nf()")["value"] == "1"
    python(newcomer, "%load_ext autoreload\n%autoreload 2\nimport m")
    python(newcomer, "m.f()")
    python(newcomer, "%%writefile m.py\ndef f(): return 2")
    assert python(newcomer, "m.f()")["value"] == "2"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\n\n!echo a \\\n  b \\\n  c\n1 / 0", "Line 6: ZeroDivisionError"),
        ("# Why.\n%%time\n\n!true\n1 / 0", "Line 5: ZeroDivisionError"),
        ("%%timeit\na = 1\n1 / 0", "Line 3: ZeroDivisionError"),
        ("%%capture\n%%time\na = 1\n1 / 0", "Line 4: ZeroDivisionError"),
        ("a = 1\n%time 1 / 0", "Line 2: ZeroDivisionError"),
        ("%%time\na = 1\nb = (", "Line 3: SyntaxError"),
        ("!true\nb = (", "Line 2: SyntaxError"),
        ("!echo 1/0 > /tmp/bad.py\n%run /tmp/bad.py", "Line 2: ZeroDivisionError"),
        ("a = 1\n%absent", "Line 2: UsageError: Line magic function `%absent` not found"),
        ("%%bash\nexit 3", "Line 1: CommandError: The script ended with exit code 3"),
        ("%pip install ./a", "Line 1: InstallError: ./a is a URL or a path"),
        ("import sys\n!{sys.executable} -m pip install -e a", "Line 2: InstallError: -e"),
        ("%conda install -c other a", "Line 1: InstallError: The channel"),
    ],
)
def test_errors_are_in_the_users_lines(alice, code, message):
    failure = alice.fails("run_python", code=code)
    assert failure.message.startswith(message)
    assert "IPython/" not in failure.reply["traceback"]


@pytest.mark.parametrize("code", ["!exit 3", "a = !exit 3", "%%capture\n!exit 3"])
def test_a_failing_command_says_its_exit_code(alice, code):
    assert python(alice, f"{code}\nwent_on = _exit_code")["stderr"] == "Exit code 3: exit 3\n"
    assert python(alice, "globals().pop('went_on')")["value"] == "3"


@pytest.mark.parametrize("start", ["!", "%%bash\n"])
def test_an_interrupt_stops_a_command_and_its_cell(alice, start):
    python(alice, "!true")
    code = f"{start}sleep 77 | cat; echo on\nprint('on')"
    failure = alice.fails("run_python", code=code, timeout_seconds=0.3)
    assert (failure.code, failure.reply["stdout"]) == ("timed_out", "")
    assert failure.reply["variables_kept"]
    assert "sleep77" not in python(alice, "!cat /proc/[0-9]*/cmdline | tr -d '\\0'")["stdout"]


def test_a_python_with_only_its_standard_library(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    settings = {"backend": "bubblewrap", "python": str(tmp_path / "bare/bin/python")}
    with harness(tmp_path, settings) as running:
        user = new_user(running)
        code = "%matplotlib inline\nimport asyncio\ndisplay(1)\nawait asyncio.sleep(0, 5)"
        assert python(user, code)["value"] == "5"
        for code in ("a = 1\n!ls", "a = 1\nget_ipython()"):
            message = user.fails("run_python", code=code).message
            assert message.startswith("Line 2") and "need IPython" in message
        code = "import multiprocessing as m\ndef f(): pass\nm.get_context('spawn').Pool(1).apply(f)"
        assert "put it in a .py file" in user.fails("run_python", code=code).message
