"""The indexes of steps and changes give what the logs say, at a cost that does not grow."""

import gc
import os
import random
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import islice

import pytest
from made_up_history import MadeUpHistory

from labrack_shared.errors import Cancelled, Unavailable
from labrack_shared.history.current_files import CurrentFiles
from labrack_shared.history.lineage import file_history
from labrack_shared.history.staleness import Staleness
from labrack_shared.history.traces import KeptTrace, Trace
from labrack_shared.storage.records import locked
from labrack_shared.workspace import deleting
from labrack_shared.workspace.ancestry import StepNumbers
from labrack_shared.workspace.changes import Change
from labrack_shared.workspace.history import History
from labrack_shared.workspace.versions import Versions

PATHS = ["a", "b", "d/e", "d/f", "d.g"]
CODE = ["1", "x = 1", "y = x", "x += 1", "print(x, y)", "def f(): return y", "f()", "eval('x')"]
CELLS = 100
"""Enough for both indexes to be stored."""


@pytest.fixture
def made(tmp_path):
    made = MadeUpHistory(tmp_path)
    made.step(writes=["in"])
    made.step("x = load()", reads=["in"])
    add_cells(made, CELLS)
    return made


def add_cells(made, count, reads=()):
    for _ in range(count):
        made.step("x += 1", reads, writes=["out"])


def summary(session):
    history, listing = file_history(session, "out"), Versions(session).of_file("out")
    origins = [file.path for file in history.origins]
    return history.file.made_by, len(history.steps), origins, len(listing.kept)


def summary_after(cells):
    return cells + 2, cells + 2, ["in"], cells


def add_random_step(made, chance, late):
    present = [path for path in PATHS if made.content(path)]
    step = made.begin(chance.choice([None, *CODE, *CODE]), chance.choice("1112"))
    if step.code and chance.random() < 0.1:
        call = made.begin(called_by=step.id)
        made.write(call, chance.choice(PATHS), b"fetched")
        late.append(call)
    for path in present[:2] if chance.random() < 0.4 else ():
        made.read(step, path)
    path, roll = chance.choice(PATHS), chance.random()
    if roll < 0.5:
        how = {"keep": chance.random() < 0.9, "late": chance.choice([0, 0, 0, 0.1])}
        made.write(step, path, b"%d" % chance.randrange(4), **how)
    elif roll < 0.55 and path in present:
        made.log(step, path, "delete")
        (made.root / path).unlink()
        step.deleted.append(path)
    elif roll < 0.6 and path in present:  # As a restored backup does.
        made.put(path, (made.root / path).read_bytes())
    elif roll < 0.63:
        made.session.changes.append([Change(made.clock, "", path.split("/")[0], "purge")])
    elif roll < 0.7:  # What its background process does.
        further = step.model_copy(update={"inputs": [], "outputs": [], "partial": True})
        made.write(further, path, b"later")
        late.append(further)
    for file in step.inputs if chance.random() < 0.2 else ():
        file.sha256 = None
    made.session.history.append(step)
    if late and chance.random() < 0.4:
        made.session.history.append(late.pop(0))


def plain_maker(steps, file, before):
    """By reading every step."""
    written = [(n, each) for n, step in enumerate(steps, 1) for each in step.written]
    here = [(n, each) for n, each in written if each.path == file.path]
    same = [n for n, each in here if each.sha256 == file.sha256 and n < before]
    return next((n for n, each in here if each.version == file.version), max(same, default=None))


def plain_ancestors(steps, number):
    found, waiting = set(), {number}
    while waiting:
        found.add((step := steps[waiting.pop() - 1]).number)
        cells = (s for s in steps[: step.number] if s.code and step.code)
        waiting |= {s.number for s in cells if s.code.interpreter == step.code.interpreter}
        waiting |= {s.number for s in steps if s.called_by == step.id}
        waiting = (waiting | {file.made_by for file in step.inputs}) - found - {None}
    return found


def plain_versions(made, path):
    """Each version's number and hash, and whether it is kept."""
    changes, found = made.session.changes.by_path().get(path, []), []
    states = [(c.was, made.session.store.has(c.was.sha256)) for c in changes if c.was]
    for content, is_stored in [*states, *([(now, True)] if (now := made.content(path)) else [])]:
        if found and found[-1][1] == content.sha256:
            found.pop()
        found.append((len(found) + 1, content.sha256, is_stored and not content.purged))
    return found


@pytest.mark.parametrize("seed", range(2))
def test_a_random_history_reads_as_its_logs_do(tmp_path, seed):
    made, chance, late = MadeUpHistory(tmp_path), random.Random(seed), []
    for _ in range(4):
        for _ in range(45):
            add_random_step(made, chance, late)
        history, stored = History(made.session), made.session.history.steps()
        steps = list(history.steps)
        assert [step.id for step in steps] == [step.id for step in stored]
        for number, file in ((step.number, file) for step in steps for file in step.inputs):
            assert file.made_by == plain_maker(stored, file, number)
        for path in PATHS:
            listing, versions = Versions(made.session).of_file(path), plain_versions(made, path)
            kept = [(number, sha256) for number, sha256, is_kept in versions if is_kept]
            assert [(v.number, v.content.sha256) for v in listing.kept] == kept[::-1]
            assert (len(listing.kept), listing.total) == (len(kept), len(versions))
            if not made.content(path):
                continue
            traced = file_history(made.session, path)
            maker = traced.file.made_by
            others = sorted(plain_ancestors(steps, maker) - {maker}, reverse=True)
            assert [step.number for step in traced.steps] == [maker, *others]
            assert [step.number for step in traced.steps[3:6]] == others[2:5]
            met = [traced.file, *(f for step in traced.steps for f in step.inputs)]
            origins = {(f.path, f.content) for f in met if history.is_origin(f)}
            assert {(f.path, f.content) for f in traced.origins} == origins
            judged = Staleness(history, CurrentFiles(made.session, history), [traced.file])
            assert traced.out_of_date == any(judged.changed_inputs(traced.file))
    assert len(list(made.folder.glob("index/*.sqlite3"))) == 2


def calls_in(work):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(("reads", "is_changed"), [((), False), ((), True), (("in",), False)])
def test_a_page_of_history_takes_no_more_work_after_many_cells(made, reads, is_changed):
    def first_page():
        history = file_history(made.session, "out")
        assert len(list(islice(history.steps, 10))) == 10
        assert [change.read_by for change in history.changed_inputs] == [2] * is_changed

    counts = []
    if is_changed:
        made.step(writes=["in"])
    for more in (20, 300):
        add_cells(made, more, reads)
        first_page()
        add_cells(made, 1, reads)
        counts.append(calls_in(first_page))
    assert counts[1] < 1.2 * counts[0]


def test_a_cell_that_reads_nothing_does_not_outdate_what_it_rewrote_the_input_for(made):
    made.step("x += 1", writes=["in"])
    add_cells(made, 3)
    assert not file_history(made.session, "out").out_of_date
    made.step(writes=["in"])
    assert file_history(made.session, "out").out_of_date


def test_a_further_line_of_a_cell_counts_after_its_variables_were_indexed(made):
    made.step(writes=["other"])
    cell = made.step("x += 1")
    add_cells(made, 3)
    made.step(writes=["in"])
    assert [c.now.path for c in file_history(made.session, "out").changed_inputs] == ["in"]
    made.read(cell, "other")
    made.session.history.append(cell)
    made.step(writes=["other"])
    assert [c.now.path for c in file_history(made.session, "out").changed_inputs] == ["in", "other"]


def test_a_process_in_the_background_costs_the_index_little_for_each_line(tmp_path):
    counts = []
    for lines in (30, 120):
        made = MadeUpHistory(tmp_path / str(lines))
        cell = made.step("start()")
        for n in range(lines):
            further = cell.model_copy(update={"outputs": [], "partial": True})
            made.write(further, "log", b"%d" % n)
            made.session.history.append(further)
        counts.append(calls_in(partial(History, made.session)))
        (step,) = History(made.session).steps
        assert [file.made_by for file in step.written] == [1] * lines
    assert counts[1] < 6 * counts[0]


def test_a_version_number_that_sqlite_cannot_hold_is_not_found(made):
    assert [Versions(made.session).numbered("out", n) for n in (-(2**70), 0, 2**70)] == [None] * 3


def test_versions_are_looked_for_again_only_when_the_store_has_lost_one(made):
    def first_page():
        kept = Versions(made.session).of_file("out").kept
        return len(kept), list(kept[:10])

    store = made.session.store
    add_cells(made, 300)
    first_page()
    assert store.is_due(0)  # A sweep begins a new generation, however long the above has taken.
    unsettled = calls_in(first_page)
    while not store.is_settled(store.generation()):
        threading.Event().wait(0.1)
    count, page = first_page()
    assert (count, calls_in(first_page) < unsettled / 2) == (CELLS + 300, True)
    with store.locked():
        store.remove(page[1].content.sha256)
    assert (first_page()[0], first_page()[1][:2]) == (count - 1, [page[0], page[2]])


def overwrite(file, start, end):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(b"\xff" * (min(end, file.stat().st_size) - start))


@pytest.mark.parametrize(
    "damage",
    [
        os.unlink,
        lambda file: os.truncate(file, 0),
        lambda file: os.truncate(file, 10_000),
        lambda file: overwrite(file, 0, 100),
        lambda file: overwrite(file, 8192, 40_000),
    ],
)
def test_a_damaged_index_is_made_again(made, damage):
    assert summary(made.session) == summary_after(CELLS)
    for file in made.folder.glob("index/*.sqlite3"):
        damage(file)
    assert summary(made.session) == summary_after(CELLS)
    add_cells(made, 1)
    assert summary(made.session) == summary_after(CELLS + 1)
    assert len(list(made.folder.glob("index/*.sqlite3"))) == 2


def test_an_index_that_cannot_be_stored_is_made_in_memory(made):
    (made.folder / "index").touch()
    assert summary(made.session) == summary_after(CELLS)


def test_an_index_that_is_ahead_of_its_log_is_not_believed(made):
    logs = {log: log.read_bytes() for log in made.folder.glob("*.jsonl")}
    for _ in range(5):
        made.step(writes=["lost"])
    assert len(History(made.session).steps) == CELLS + 7
    assert Versions(made.session).of_file("lost").total == 5
    for log, content in logs.items():
        log.write_bytes(content)
    (made.root / "lost").unlink()
    add_cells(made, 10)
    assert summary(made.session) == summary_after(CELLS + 10)
    assert Versions(made.session).of_file("lost").total == 0


def test_a_restored_backup_and_a_restored_session_have_their_history(made, tmp_path_factory):
    assert summary(made.session) == summary_after(CELLS)
    copy = tmp_path_factory.mktemp("backup")
    shutil.copytree(made.workspaces.settings.data_dir, copy, dirs_exist_ok=True)
    assert summary(MadeUpHistory(copy).session) == summary_after(CELLS)
    open_before = History(made.session)
    deleted = deleting.delete_session(made.workspaces, made.session)
    assert len(History(made.session).steps) == 0
    assert open_before.step(2).inputs[0].made_by == 1
    deleting.restore_session(made.workspaces, made.caller, deleted)
    assert summary(made.session) == summary_after(CELLS)


def test_a_line_that_is_cut_short_is_passed_over_and_a_newer_one_is_refused(made):
    with (made.folder / "steps.jsonl").open("a") as log:
        log.write('{"format": 1, "id": "ki')
    assert summary(made.session) == summary_after(CELLS)
    add_cells(made, 1)
    assert summary(made.session) == summary_after(CELLS + 1)
    made.session.history.append(made.begin(format=2))
    with pytest.raises(Unavailable, match="newer labrack"):
        History(made.session)


def test_a_line_is_not_given_up_while_it_is_being_written(made):
    """Over NFS, the end of a line can arrive before its start."""
    log = made.folder / "steps.jsonl"
    line, start = made.begin("1" * 5000).model_dump_json().encode() + b"\n", log.stat().st_size
    with ThreadPoolExecutor(1) as pool, locked(log), log.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), line[20:], start + 20)
        wait([pool.submit(History, made.session)], timeout=0.3)
        os.pwrite(file.fileno(), line[:20], start)
    assert len(History(made.session).steps) == CELLS + 3


def test_readers_that_catch_up_at_once_each_see_whole_steps(made):
    def read():
        steps = History(made.session).steps
        assert steps[-1].outputs[0].made_by == len(steps)
        return len(steps)

    with ThreadPoolExecutor(4) as pool:
        earlier, reads = History(made.session), []
        for _ in range(20):
            add_cells(made, 1)
            reads += [pool.submit(read), pool.submit(read)]
    assert all(each.result() >= CELLS + 3 + n // 2 for n, each in enumerate(reads))
    assert (len(earlier.steps), read()) == (CELLS + 2, CELLS + 22)
    assert earlier.link(made.content("out").at("out")) is None


@pytest.mark.heavy
def test_a_long_trace_can_be_cancelled_and_is_kept_while_it_holds(made):
    def changed():
        history = file_history(made.session, "out")
        assert (len(history.steps), [f.path for f in history.origins]) == (CELLS + 802, ["in"])
        return [(change.now.path, change.read_by) for change in history.changed_inputs]

    for _ in range(800):
        made.step("1", reads=["out"], writes=["out"])
    (cancelled := threading.Event()).set()
    with pytest.raises(Cancelled):
        file_history(made.session, "out", cancelled)
    assert changed() == []
    made.step(writes=["unrelated"])
    assert calls_in(changed) < 10 * 800
    made.put("in", b"changed by no step")
    assert changed() == changed() == [("in", 2)]
    (made.root / "in").unlink()
    assert changed() == []
    made.step(writes=["in"])
    (made.root / "in").unlink()
    assert changed() == [("in", 2)]


def test_a_kept_trace_is_only_for_those_who_see_what_it_was_made_from(made):
    """A member may lack a lab folder, and a file may be away for a moment."""
    history, file = History(made.session), made.content("out").at("out")
    there, away = CurrentFiles(made.session, history), {}.get
    kept = KeptTrace(history, file)
    for current in (there, away):
        kept.watching(current)("in")
    kept.keep(Trace(StepNumbers([], {}, {}), [], []))
    assert KeptTrace(history, file).recall(away) is not None
    assert KeptTrace(history, file).recall(there) is None


def test_a_read_leaves_no_file_open(made):
    summary(made.session)
    gc.collect()
    gc.disable()
    try:
        made.step(writes=["in"])
        summary(made.session)
        with os.scandir("/proc/self/fd") as descriptors:
            opened = [os.path.realpath(each) for each in descriptors]
    finally:
        gc.enable()
    assert [path for path in opened if path.startswith(str(made.folder))] == []
