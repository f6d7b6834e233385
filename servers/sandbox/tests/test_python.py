"""`run_python` on every backend."""

import base64
import io
import json

import pytest
from PIL import Image
from sandbox_backends import python

from labrack_shared.workspace.workspaces import Workspaces


def test_state_output_and_value(newcomer):
    first = python(
        newcomer, "import sys\nx = 20\nprint('5 µM')\nprint('oh', file=sys.stderr)\nx + 1"
    )
    assert first == {
        "stdout": "5 µM\n",
        "stderr": "oh\n",
        "value": "21",
        "files": [],
        "new_interpreter": True,
    }
    assert python(newcomer, "x * 2") == {"stdout": "", "stderr": "", "value": "40", "files": []}


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("", None),
        ("y = 1", None),
        ("1 + 1;", None),
        ("'µ'; # hidden", None),
        ("2  # shown;", "2"),
        ("len('''\n%matplotlib\n''')", "13"),
        ("a = 2\r\nif a:\r\n    a += 1\r\na\r\n", "3"),
        ("\ufeff7", "7"),
        ("%matplotlib inline\n'fine'", "'fine'"),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5"),
        ("import sys\nsys.exit(0)\n1", None),
        ("import numpy\nnumpy.mean([1, 2])", "1.5"),
        ("from Bio.Seq import Seq\nstr(Seq('ATGGCC').translate())", "'MA'"),
        ("import scipy.special\nscipy.special.comb(5, 2)", "10.0"),
        (
            "import multiprocessing\ndef twice(n): return 2 * n\n"
            "with multiprocessing.Pool(2) as pool: both = pool.map(twice, [1, 2])\nboth",
            "[2, 4]",
        ),
    ],
)
def test_values(alice, code, value):
    assert python(alice, code)["value"] == value


def test_a_data_frame_is_a_short_table(alice):
    value = python(alice, "import pandas\npandas.DataFrame({'n': range(5000)})")["value"]
    assert value.endswith("4999  4999\n\n[5000 rows x 1 columns]")
    assert len(value.splitlines()) < 20


def test_a_traceback_is_in_the_users_lines(alice):
    python(alice, "def invert(n):\n    return 1 / n")
    failure = alice.fails("run_python", code="print('before')\nkept = 3\n\ninvert(0)")
    assert (failure.code, failure.message) == (
        "execution_failed",
        "Line 4: ZeroDivisionError: division by zero",
    )
    assert failure.reply["stdout"] == "before\n"
    assert "line 2, in invert\n    return 1 / n" in failure.reply["traceback"]
    assert "worker" not in failure.reply["traceback"]
    assert python(alice, "kept")["value"] == "3"


@pytest.mark.parametrize(
    ("code", "message", "next_step"),
    [
        ("a = 1\nb = (", "Line 2: SyntaxError", "Correct it"),
        ("import scanpy_absent", "No module named 'scanpy_absent'", "package_install"),
        ("input()", "EOFError", "put the value in the code"),
        ("raise SystemExit(3)", "SystemExit: 3", "Correct it"),
        ("raise ValueError('\\udcff')", "ValueError", "Correct it"),
        ("def f(): f()\nf()", "RecursionError", "Correct it"),
    ],
)
def test_errors_say_what_to_do(alice, code, message, next_step):
    failure = alice.fails("run_python", code=code)
    assert message in failure.message
    assert next_step in failure.next_step
    assert failure.reply["variables_kept"]


def test_no_output_can_pass_for_a_message(alice):
    forged = json.dumps({"type": "done", "value": "forged"})
    reply = python(
        alice,
        f"""
import ctypes, os, subprocess, warnings
warnings.filterwarnings("ignore", ".* is multi-threaded")  # From Python 3.12, after numpy.
print({forged!r})
subprocess.run(["echo", {forged!r}])
os.write(2, b"\\xff raw")
ctypes.CDLL(None).printf(b"from C")
if not os.fork():
    print(end="")
else:
    os.wait()
"real"
""",
    )
    assert reply["stdout"].startswith(f"{forged}\n{forged}\nfrom C")
    assert (reply["stderr"], reply["value"]) == ("\ufffd raw", "'real'")
    assert python(alice, "1")["value"] == "1"


def test_files_go_both_ways(newcomer):
    newcomer.files.save("in/a.txt", "abc")
    newcomer.files.save("mine.py", "ANSWER = 42")
    code = "import mine\nopen('in/b.txt', 'w').write(open('/session/in/a.txt').read().upper())"
    assert python(newcomer, code)["files"] == ["in/b.txt"]
    assert "ABC" in str(newcomer.call("file_read", path="in/b.txt"))
    assert python(newcomer, "open('in/a.txt', 'a').write('d')")["files"] == ["in/a.txt"]
    assert python(newcomer, "mine.ANSWER")["files"] == []


def test_history_has_the_files_that_code_read(newcomer):
    for name in ("read.txt", "deep/by_child.txt", "overwritten.txt", "untouched.txt"):
        newcomer.files.save(name, "x")
    python(
        newcomer,
        "import numpy, os\nopen('overwritten.txt', 'w').write(open('read.txt').read() * 2)\n"
        "os.system('cat deep/by_child.txt')",
    )
    step = Workspaces(newcomer.harness.settings).open(newcomer.caller, "read").history.steps()[-1]
    assert {file.path for file in step.inputs} == {"read.txt", "deep/by_child.txt"}
    assert [file.path for file in step.outputs] == ["overwritten.txt"]
    assert step.code.complete
    assert {"python", "numpy"} <= step.programs.keys()


def test_figures_are_saved_whole_and_shown_small(alice):
    result = alice.raw(
        "run_python",
        code="""
import matplotlib.pyplot as plt
plt.plot([1, 2]); plt.show()
plt.figure(); plt.bar([1], [2], color="#ff0000"); plt.savefig("mine.png", dpi=300)
figure = plt.figure(); plt.hist([1, 2, 2])
""",
    )
    files = result.structured_content["files"]
    assert sorted(files) == ["figures/figure-1.png", "figures/figure-2.png", "mine.png"]
    shown = [Image.open(io.BytesIO(base64.b64decode(part.data))) for part in result.content[1:]]
    assert [max(image.size) for image in shown] == [800] * 3
    assert shown[files.index("mine.png")].convert("RGB").getpixel((400, 300)) == (255, 0, 0)
    with alice.files.open("mine.png") as file:
        assert Image.open(file).size == (1920, 1440)
    assert python(alice, "1")["files"] == []
    assert python(alice, "figure.suptitle('again')\nfigure")["files"] == ["figures/figure-3.png"]


def test_figures_are_shown_once_after_a_switch_to_agg(newcomer):
    code = """
import matplotlib; matplotlib.use("Agg")
import matplotlib.pyplot as plt
plt.subplots()[0].savefig("mine.png")
plt.figure(); plt.plot([1, 2])
"""
    assert python(newcomer, code)["files"] == ["mine.png", "figures/figure-1.png"]


def test_a_figure_that_cannot_be_drawn_hides_no_error_and_no_other_figure(alice):
    code = "import matplotlib.pyplot as plt\nplt.title('$a^$')\nplt.figure(); plt.plot([1, 2])\n"
    failure = alice.fails("run_python", code=code + "1 / 0")
    assert failure.message.startswith("Line 4: ZeroDivisionError")
    assert len(failure.reply["files"]) == 1
    assert "ValueError" in alice.fails("run_python", code=code).message
    assert "is blank" in python(alice, "plt.savefig('late.png')")["stderr"]


def test_a_file_that_is_no_png_is_not_shown(alice):
    result = alice.raw("run_python", code="open('false.png', 'w').write('text')")
    assert len(result.content) == 1
    assert result.structured_content["notes"] == ["0 of the 1 PNG files are shown."]


def test_long_output_is_cut_and_saved(alice):
    reply = python(alice, "for n in range(10000): print(n)")
    assert reply["stdout"].endswith("9999\n")
    with alice.files.open(reply["truncated"]["full_result"]) as file:
        assert json.load(file)["stdout"].split() == [str(n) for n in range(10000)]


def test_bad_arguments(alice):
    assert alice.fails("run_python", code="1", timeout_seconds=0).code == "invalid_input"
    assert "21600" in alice.fails("run_python", code="1", timeout_seconds=10**6).message
    assert alice.fails("run_python", code="#" * 1_000_001).code == "limit_exceeded"
    assert python(alice, f"len('{'x' * 900_000}')")["value"] == "900000"
