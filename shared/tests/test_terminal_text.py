"""What is left of output that was written for a terminal."""

import io
import time

import pytest
from tqdm import tqdm

from labrack_shared.terminal_text import last_state


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("", ""),
        ("plain \n\ttext \n\n", "plain \n\ttext \n\n"),
        ("a,b \r\n1,2\r\n", "a,b \n1,2\n"),
        ("a,b \r\r\n1,2\r\n1%\r2%", "a,b \n1,2\n2%"),
        ("before\n\r1%\r50%\r100%\nafter\n", "before\n100%\nafter\n"),
        ("1%\r2%\r", "2%"),
        ("a\t1\r\tb\t2\r\tc\r\n3\r,4\n", "a\t1\tb\t2\tc\n3,4\n"),
        ("\r\t1%\r\t2%\n\t3%\r\t4%\r", "\t2%\n\t4%"),
        ("loss 0.125\rloss 0.5", "loss 0.5"),
        ("working\r       \rdone\n", "done\n"),
        ("step 10\b\b11\b\b12\n", "step 12\n"),
        ("a\n\b\b\bb\b", "a\nb"),
        ("abc\x1b[2Dx", "ax"),
        ("\x1b[1;31mred\x1b[0m\x1b(B \x1b[?25lx", "red x"),
        ("\x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K rest", "match rest"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("old\x1b[2K\x1b[1Gnew", "new"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
        ("a 1\nb 1\n\x1b[2F\x1b[Jdone\n", "done\n"),
        ("kept\n\x1b[H\x1b[2Jtoo", "kept\ntoo"),
        ("a\x1b[999999999B\x1b[999999999Ab", "ab"),
    ],
)
def test_last_state(text, left):
    assert last_state(text) == left


def test_nested_bars_leave_the_outer_one():
    written = io.StringIO()
    options = {"file": written, "mininterval": 0, "bar_format": "{desc} {n}/{total}"}
    for _ in tqdm(range(3), "outer", **options):
        for _ in tqdm(range(20), "inner", leave=False, **options):
            pass
    assert "\x1b[A" in written.getvalue()
    assert last_state(written.getvalue()) == "outer 3/3\n"


@pytest.mark.parametrize("piece", ["\b\bx", "\x1b]", "\x1b[1", "\n\x1b[Ay", "\r"])
def test_a_long_line_with_many_codes_takes_linear_time(piece):
    started = time.process_time()
    assert last_state("x" * 2_000_000 + piece * 30_000).startswith(("x", "y"))
    assert time.process_time() - started < 1
