"""Which earlier cells the last one takes its variables from."""

import pytest

from labrack_shared.history.variables import Variables
from labrack_shared.workspace.steps import Code, FileState, Step

PYTHON = [
    (["a = 1", "b = 2", "a + 1"], {1}),
    (["a = 1", "a = 2; print(a)"], set()),
    (["a = 1", "a = a + 1"], {1}),
    (["a = 1", "a += 1", "a"], {2}),
    (["a = 1", "if b: a = 2", "a"], {2}),
    (["a = 1", "if b: a = 2\nprint(a)"], {1}),
    (["a = 1; f = 2", "for a in b:\n    with open(a) as f: f.read()"], set()),
    (["a = 1", "[a for a in b]"], set()),
    (["a = 1", "[a for a in b]; a"], {1}),
    (["import pandas as pd", "pd.read_csv('x')", "pd.read_csv('y')"], set()),
    (["a = []", "a.append(1)", "len(a)"], {2}),
    (["a = {}", "a['x']['y'] = 1", "len(a)"], {2}),
    (["a = []", "fill(a)", "len(a)"], {2}),
    (["a = []", "print(a)", "len(a)"], {1}),
    (["def f(b): return a + b", "a = 1", "b = 2", "f(0)"], {1, 2}),
    (["def f():\n    global a\n    a = 1", "f()", "a"], {2}),
    (["class C:\n    def f(self): return a", "a = 1", "C().f()"], {1, 2}),
    (["wells = 1", "sql('select * from wells')"], {1}),
    (["wells = 1", "open('wells.csv')"], set()),
    (["1 + 1", "print(_)"], {1}),
    (["a = 1", "b = 2", "globals()[name]"], {1, 2}),
    (["exec(text)", "a"], {1}),
    (["%matplotlib inline\na = 1", "b = 2", "a"], {1}),
    (["a = 1", "b = 2; c = 3", "!echo it's b {a.upper()} > out"], {1}),
    (["a = 1", "b = 2", "for n in m:\n    !echo $n \\\n  $b"], {2}),
    (["a = 1", "a = !ls", "b = 2", "a"], {2}),
    (["a = 1", "b = 2", "# Why.\n%%time\nc = a\n!ls", "c"], {3}),
    (["a = 1", "b = 2", "%%time\nc = a\n!ls"], {1}),
    (["a = 1", "b = 2", "%timeit -n 10 -r1 f(a)"], {1}),
    (["a = 1", "%time b = 2", "b"], {2}),
    (["a = 1", "c = %time f(2)", "c"], {2}),
    (["a = 1", "%%capture --no-stderr log\nprint(2)", "log"], {2}),
    (["a = 1", "b = 2", "%%writefile {a}.py\nprint(b)"], {1}),
    (["a = 1", "b = 2", "%%bash\necho $a"], set()),
    (["a = 1", "%%bash --out a\necho 2", "a"], {2}),
    (["%run script.py", "a"], {1}),
    (["a = 1", "b = 2", "a.real?"], {1}),
    (["a = 1", "b = 2", "%pip install b\nc = (1\n  % a\n  != 2)"], {1}),
    (["a = 1", "b = 2", "code of a later Python"], {1, 2}),
]
R = [
    (["a <- 1", "b = 2", "a + 1  # b"], {1}),
    (["a <- 1", "a <- 2; print(a)"], set()),
    (["a <- 1", "a <- b |>\n  merge(a)"], {1}),
    (["my.d <- 1", "names(my.d)[1] <- 'x'", "print(my.d)"], {2}),
    (["d <- 1", "d[, x := 1]", "print(d)"], {2}),
    (["1 -> a", "print(a)"], {1}),
    (["d <- 1", "plot(d, main = 'x')", "print(d)"], {1}),
    (["a <- 1", "if (b) {\n  a <- 2\n}\nprint(a)"], {1}),
    (["f <- function() {\n  a + 1\n}", "a <- 1", "f()"], {1, 2}),
    (["f <- function() a <<- 1", "f()", "a"], {2}),
    (["load('x.RData')", "a"], {1}),
    (["a <- 1", "b <- 2", "get(name)"], {1, 2}),
]


def sources_of_last(language, cells, **first):
    who = dict.fromkeys(("id", "tool", "user", "user_id", "session_id", "mcp_session_id"), "")
    code = Code(language=language, interpreter="one")
    steps = [
        Step(**who, number=number, started=0, arguments={"code": cell}, code=code)
        for number, cell in enumerate(cells, 1)
    ]
    steps[0] = steps[0].model_copy(update=first)
    return list(map(Variables({}, {}).run, steps))[-1]


@pytest.mark.parametrize(("cells", "sources"), PYTHON)
def test_python(cells, sources):
    assert sources_of_last("python", cells) == sources


@pytest.mark.parametrize(("cells", "sources"), R)
def test_r(cells, sources):
    assert sources_of_last("r", cells) == sources


def test_a_module_of_the_session_is_a_variable():
    inputs = [FileState(path="assay.py", size=1, version="1")]
    assert sources_of_last("python", ["import assay", "assay.fit()"], inputs=inputs) == {1}


def test_a_cell_with_a_typing_error_sets_nothing():
    assert sources_of_last("python", ["a = (", "a"], error="SyntaxError") == set()
