"""Which results are out of date. The `run_python` here is a stand-in for the sandbox."""

import pytest
import test_history_tools

from labrack_shared.serving import ToolServer


@pytest.fixture
def toy_server():
    return ToolServer("toy", test_history_tools)


class Analyst:
    def __init__(self, user):
        self.user = user

    def write(self, **contents):
        for path, content in contents.items():
            self.user.call("file_write", path=path, content=content)

    def join(self, *paths, to):
        self.user.call("join", paths=paths, to=to)

    def run(self, code, *opens, interpreter="one"):
        code = f"from pathlib import Path as P\n{code}"
        self.user.call("run_python", code=code, opens=opens, interpreter=interpreter)

    def changed(self, path):
        reply = self.user.call("file_read", path=path, history=True)
        paths = [each["path"] for each in reply.get("changed_inputs", [])]
        assert reply["out_of_date"] is bool(paths)
        return paths

    def stale(self):
        """Every result that is out of date, as the export and each file's history both say."""
        files = (entry for entry in self.user.files.walk() if entry.kind == "file")
        found = {entry.path: self.changed(entry.path) for entry in files}
        found = {path: changed for path, changed in found.items() if changed}
        exported = self.user.result("session_export")["out_of_date"]
        assert {each["path"]: each["changed_inputs"] for each in exported} == found
        return found


@pytest.fixture
def ann(alice):
    analyst = Analyst(alice)
    analyst.write(a="1", b="2")
    return analyst


def test_a_corrected_input_outdates_the_whole_chain_until_it_is_made_again(ann):
    ann.join("a", to="mid")
    ann.join("mid", "b", to="out")
    ann.join("b", to="other")
    assert ann.stale() == {}
    ann.write(a="9")
    assert ann.stale() == {"mid": ["a"], "out": ["a"]}
    (change,) = ann.user.call("file_read", path="out", history=True)["changed_inputs"]
    assert change == {"path": "a", "read_by": 3, "changed_by": 7}
    ann.join("mid", "a", to="mixed")
    assert ann.changed("mixed") == ["a"]
    ann.join("a", to="mid")
    assert ann.stale() == {"out": ["a", "mid"], "mixed": ["a", "mid"]}
    ann.join("mid", "b", to="out")
    assert ann.changed("out") == []


def test_the_same_content_again_is_no_change(ann):
    ann.join("a", to="out")
    ann.write(a="1")
    assert ann.stale() == {}
    ann.write(a="9")
    ann.write(a="1")
    assert ann.stale() == {}


def test_restoring_an_input_ends_the_alarm_and_restoring_a_result_does_not(ann):
    ann.join("a", to="out")
    ann.write(a="9", out="oops")
    ann.user.call("file_restore", path="out")
    assert ann.stale() == {"out": ["a"]}
    ann.user.call("file_restore", path="a")
    assert ann.stale() == {}


def test_an_input_that_comes_out_the_same_from_a_correction_passes_nothing_on(ann):
    ann.user.call("from_index", path="a", to="size")
    ann.join("size", to="out")
    ann.write(a="9")
    assert ann.changed("out") == ["a"]
    ann.user.call("from_index", path="a", to="size")
    assert ann.stale() == {}


def test_variables_carry_an_input_and_its_latest_read_counts(ann):
    ann.run("n = P('a').read_text()", "a")
    ann.run("P('first').write_text(n)")
    ann.run("P('apart').write_text('x')", interpreter="two")
    ann.write(a="9")
    ann.run("P('second').write_text(n)")
    ann.run("n = P('a').read_text()", "a")
    ann.run("P('third').write_text(n)")
    ann.run("P('fourth').write_text(P('first').read_text())", "first")
    assert ann.stale() == {"first": ["a"], "second": ["a"], "fourth": ["a"]}


def test_a_tools_new_result_under_a_new_name_is_the_latest_read_too(ann):
    for content in ("1", "9"):
        ann.write(a=content)
        ann.join("a", to=f"hits{content}")
        ann.run(f"P('out').write_text(P('hits{content}').read_text())", f"hits{content}")
    assert ann.stale() == {"hits1": ["a"]}


def test_edits_and_appends_by_a_results_own_steps_do_not_count(ann):
    ann.join("a", to="before")
    ann.run("text = P('a').read_text()", "a")
    ann.run("P('a').write_text(text + '0')")
    ann.run("with open('a', 'a') as file: file.write('0')", interpreter="two")
    ann.join("a", to="after")
    ann.join("a", "before", to="both")
    ann.join("b", to="draft")
    ann.join("draft", "draft", to="b")
    ann.join("b", to="out")
    assert ann.stale() == {"before": ["a"], "both": ["a"], "draft": ["b"]}
    ann.write(b="9")
    assert set(ann.changed("out")) == {"b"}


def test_running_every_cell_again_after_a_correction_ends_the_alarm(ann):
    for content in ("1", "9"):
        ann.write(a=content)
        for source, target in ("ax", "xy", "yz"):
            ann.run(f"text = P('{source}').read_text(); P('{target}').write_text(text)")
    assert ann.stale() == {}


def test_only_the_variables_that_code_uses_count(ann):
    ann.run("first = P('a').read_text()")
    ann.run("second = P('b').read_text()")
    ann.write(a="9")
    ann.run("print(P('a').read_text())")
    ann.run("P('from_first').write_text(first)")
    ann.run("P('from_second').write_text(second)")
    assert ann.stale() == {"from_first": ["a"]}


def test_a_result_of_an_outdated_file_is_outdated_though_code_made_the_correction(ann):
    ann.run("text = P('a').read_text(); P('mid').write_text(text)")
    ann.run("P('a').write_text(text + '0')")
    ann.run("P('out').write_text(P('mid').read_text() + text)")
    assert ann.stale() == {"mid": ["a"], "out": ["a"]}


def test_a_rewrite_that_makes_a_file_longer_is_no_append(ann):
    for path in ("first", "second"):
        ann.run(f"text = P('a').read_text(); P('a').write_text(text * 2); P('{path}').touch()")
    assert ann.stale() == {"first": ["a"]}


def test_an_appended_or_renamed_file_passes_nothing_on_to_other_results(ann):
    code = "P('out').write_text(P('a').read_text())\nwith open('log', 'a') as f: f.write('ran')"
    ann.run(code)
    ann.write(a="9")
    ann.run(f"P('out').rename('old')\n{code}")
    assert ann.stale() == {"log": ["a"], "old": ["a"]}


def test_files_that_are_restored_or_renamed_together_do_not_depend_on_each_other(ann):
    ann.write(**{"d/a": "3", "d/b": "4"})
    ann.user.call("file_delete", path="d")
    ann.user.call("file_restore", path="d")
    ann.run("P('d').rename('e')")
    ann.join("e/a", to="out")
    ann.write(**{"e/b": "9"})
    assert ann.stale() == {}
    history = ann.user.call("file_read", path="out", history=True)
    assert [origin["path"] for origin in history["origins"]] == ["d/a"]
    assert [step["step"] for step in history["steps"]] == [8, 7, 6, 3]


def test_a_log_that_each_step_appends_to_outdates_only_what_was_made_from_it(ann):
    for path in ("first", "second"):
        ann.run(f"P('{path}').touch()\nwith open('a', 'a') as log: log.write('done')")
        ann.join("a", to=f"log after {path}")
    assert ann.stale() == {"log after first": ["a"]}


def test_editing_a_corrected_input_does_not_excuse_the_correction(ann):
    ann.join("a", to="mid")
    ann.write(a="9")
    ann.join("a", "a", to="a")
    ann.join("mid", "a", to="out")
    assert ann.stale() == {"mid": ["a"], "out": ["a"]}


def test_a_renamed_input_is_followed(ann):
    ann.join("b", to="out")
    ann.run("P('a').rename('raw'); P('b').rename('c')")
    ann.write(a="the next batch")
    ann.join("raw", to="from_raw")
    assert ann.stale() == {}
    ann.write(c="9")
    assert ann.changed("out") == ["c"]


def test_a_file_that_takes_a_renamed_inputs_name_replaces_it(ann):
    ann.join("a", to="out")
    ann.run("P('a').rename('backup'); P('a').write_text('9')", "a")
    assert ann.stale() == {"out": ["a"]}


def test_deleting_an_input_neither_raises_an_alarm_nor_ends_one(ann):
    ann.join("a", to="mid")
    ann.join("mid", to="out")
    ann.user.call("file_delete", path="mid")
    assert ann.stale() == {}
    ann.write(a="9")
    assert ann.stale() == {"out": ["a"]}
    ann.user.call("file_delete", path="a")
    assert ann.stale() == {"out": ["a"]}


def test_many_changed_inputs_fit_a_page(ann):
    names = [f"sample-{number:03}.csv" for number in range(60)]
    for name in names:
        ann.user.files.save(name, "old")
    ann.join(*names, to="out")
    for name in names:
        ann.user.files.save(name, "newer")
    reply = ann.user.call("file_read", path="out", history=True)
    assert len(reply["changed_inputs"]) + reply["more_changed_inputs"] == 60
    assert "truncated" not in reply
