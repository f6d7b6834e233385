"""Tools return long results whole. Models get replies that fit, and programs get everything."""

import csv
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import result_tools

from labrack_shared.protocol.code_runs import WHOLE_META
from labrack_shared.replies import BUDGET, size_of
from labrack_shared.results import Excerpt, Rows, make_reply
from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import USER_META


@pytest.fixture
def harness(serve, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))  # For the job's process.
    return serve(ToolServer("results", result_tools))


def as_program(harness, tool, **arguments):
    meta = {USER_META: "alice", WHOLE_META: True}
    call = partial(harness.client.call_tool_mcp, tool, arguments, meta=meta)
    return harness.portal.call(call).structured_content


def table(user, path):
    with user.files.open_text(path) as lines:
        return list(csv.DictReader(lines, dialect="excel-tab"))


@pytest.mark.parametrize("tool", ["genes", "genes_async", "genes_as_job"])
def test_rows_are_saved_whole_and_are_in_the_history(alice, tool):
    reply = alice.result(tool, count=900)
    assert reply["shown"] == f"{len(reply['genes'])} of 900 genes; table_file has them all."
    assert reply["genes"][:2] == [{"id": "G0"}, {"id": "G1"}] and "truncated" not in reply
    saved = table(alice, reply["table_file"])
    assert len(saved) == 900 and saved[899] == {"id": "G899", "change": "'=899 fold"}
    steps = alice.call("file_read", path=reply["table_file"], history=True)["steps"]
    assert [step["tool"] for step in steps] == [tool]


def test_no_rows_make_no_file(alice):
    assert alice.call("genes", count=0) == {"genes": [], "note": "Only ids are shown."}


def test_a_program_gets_everything(harness):
    reply = as_program(harness, "genes", count=900)
    assert reply.keys() == {"genes", "table_file"}
    assert reply["genes"][899] == {"id": "G899", "change": "=899 fold"}
    assert as_program(harness, "pages") == {"numbers": list(range(5000))}
    assert as_program(harness, "essay")["text"] == result_tools.ESSAY
    assert as_program(harness, "forms") == {"form": "w" * 20_000}


def test_pages_follow_each_other_to_the_end(alice):
    numbers, text, reply = [], "", {"next_offset": 0}
    while "next_offset" in reply:
        reply = alice.call("pages", offset=reply["next_offset"])
        numbers += reply["numbers"]
    reply = {"next_offset": 0}
    while "next_offset" in reply:
        reply = alice.call("essay", offset=reply["next_offset"])
        text += reply["text"]
    assert (numbers, text) == (list(range(5000)), result_tools.ESSAY)


def test_a_long_text_is_saved_and_its_start_shown(alice):
    reply = alice.call("essay")
    assert reply["shown"] == f"The first {len(reply['text'])} characters; text_file has them all."
    with alice.files.open_text(reply["text_file"]) as saved:
        assert saved.read() == result_tools.ESSAY


def test_a_model_gets_the_first_form_that_fits(alice):
    assert alice.call("forms") == {"form": "m" * 5000}


@pytest.mark.parametrize("letter", ["a", "α"])
def test_excerpts_share_the_room_that_short_ones_leave(alice, letter):
    reply = alice.call("abstracts", texts=[letter * 9000, "Short.", "b" * 9000])
    first, short, last = (row["abstract"] for row in reply["papers"])
    assert short == "Short." and first.endswith("…") and reply["note"] == "Some are cut."
    assert abs(size_of(first[250:]) - size_of(last[250:])) < 100
    assert 6000 < size_of(reply) <= BUDGET and "truncated" not in reply


def test_an_excerpt_is_cut_once_and_only_if_it_does_not_fit():
    asked = []

    def cut(length):
        asked.append(length)
        return "b" * length

    rows = [{"text": Excerpt(text, 250, cut)} for text in ("a" * 1000, "b" * 9000)]
    call = SimpleNamespace(step=SimpleNamespace(undo_note=dict), waited=None)  # A test double.
    fits, long = (row["text"] for row in make_reply(call, {"hits": Rows(rows)})["hits"])
    assert fits == "a" * 1000 and asked == [len(long)] and len(long) > 5000


def test_rows_that_are_nowhere_else_are_left_to_the_general_cut(alice):
    reply = alice.call("abstracts", texts=["a" * 300] * 60)
    assert reply["truncated"]["full_result"] and "shown" not in reply


def test_a_side_list_keeps_to_its_size_and_says_so_in_its_own_keys(alice):
    reply = alice.call("two_lists")
    assert reply["failures"] == list(range(10, 20)) and reply["more_failures"] == 80
    assert reply["best"] == sorted(reply["best"]) and reply["best"][-1] == 8999
    assert reply["next_offset"] == len(reply["best"]) and "truncated" not in reply
