"""`run_r` on every backend."""

import pytest
from sandbox_backends import python, r


def test_state_output_and_value(alice):
    reply = r(alice, "x <- 20\ncat('5 µM\\n')\nx\nmessage('oh')\nwarning('mind')\nx + 1")
    assert reply["stdout"] == "5 µM\n[1] 20\n"
    assert reply["stderr"] == "oh\nWarning (line 5): mind\n"
    assert reply["value"] == "[1] 21"
    assert r(alice, "x * 2") == {"stdout": "", "stderr": "", "value": "[1] 40", "files": []}


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("", None),
        ("y <- 1", None),
        ("a <- 2\r\na + 1\r\n", "[1] 3"),
        ("\ufeff7", "[1] 7"),
        ("nchar('µ😀')", "[1] 2"),
        ("print.well <- function(x) cat('A1\\n')\nstructure(1, class = 'well')", "A1"),
        ("closeAllConnections(); rm(list = ls()); paste <- stop; 1", "[1] 1"),
        ("rm(paste); round(t.test(1:10)$statistic[[1]], 3)", "[1] 5.745"),
        ("unlist(parallel::mclapply(1:2, sqrt, mc.cores = 2))[1]", "[1] 1"),
    ],
)
def test_values(alice, code, value):
    assert r(alice, code)["value"] == value


def test_a_data_frame_is_a_short_table(alice):
    lines = r(alice, "iris")["value"].splitlines()
    assert (len(lines), lines[-1]) == (12, "[150 rows x 5 columns]")


def test_a_traceback_is_in_the_users_lines(alice):
    failure = alice.fails("run_r", code="f <- function() {\n  stop('no')\n}\ncat('before')\nf()")
    assert (failure.code, failure.message) == ("execution_failed", "Line 2: Error: no")
    assert failure.reply["stdout"] == "before"
    assert "line 5: f()" in failure.reply["traceback"]
    assert r(alice, "class(f)")["value"] == '[1] "function"'
    assert ":2:4: unexpected" in alice.fails("run_r", code="1\n1 +* 2").message


def test_a_missing_package_says_how_to_add_it(alice):
    failure = alice.fails("run_r", code="library(absent)")
    assert "absent" in failure.message
    assert "conda:r-absent" in failure.next_step


def test_no_output_can_pass_for_a_message(alice):
    reply = r(alice, """system("echo '{\\"type\\": \\"done\\"}'"); 'real'""")
    assert (reply["stdout"], reply["value"]) == ('{"type": "done"}\n', '[1] "real"')


def test_figures(alice):
    code = "plot(1:3)\nlibrary(ggplot2)\nggplot(cars, aes(speed, dist)) + geom_point()"
    result = alice.raw("run_r", code=code)
    assert result.structured_content["files"] == ["figures/figure-1.png", "figures/figure-2.png"]
    assert [part.type for part in result.content] == ["text", "image", "image"]
    assert r(alice, "plot(1); dev.off(); pdf('own.pdf'); plot(2)")["files"][-1].endswith("3.png")
    assert r(alice, "plot(3); invisible(dev.off())")["files"] == ["own.pdf"]


def test_files_are_shared_with_python(alice):
    python(alice, "open('from_python.csv', 'w').write('n\\n1\\n2\\n')")
    reply = r(alice, "cat(sum(read.csv('from_python.csv')$n), file = 'sum.txt')")
    assert reply["files"] == ["sum.txt"]
    assert python(alice, "open('sum.txt').read()")["value"] == "'3'"


def test_quitting_loses_the_variables_and_says_so(newcomer):
    failure = newcomer.fails("run_r", code="x <- 1; cat('bye'); quit(status = 4)")
    assert "status 4" in failure.message
    assert "variables are gone" in failure.message
    assert failure.reply["stdout"] == "bye"
    assert r(newcomer, "exists('x')")["value"] == "[1] FALSE"
