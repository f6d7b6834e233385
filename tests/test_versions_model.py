"""Two agents change files at random, by tools and by code, while parts of labrack are killed.

A model of the session says what each file holds and who wrote it. A call that was not answered may
have got any way along, so there the model takes what it finds, if that is a state on the way.
"""

import hashlib
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx2
import pytest
from lab import Lab
from mcp.shared.exceptions import MCPError

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually
from labrack_shared.testing.harness import ToolFailed
from labrack_shared.workspace.history import History
from labrack_shared.workspace.workspaces import Workspaces

PATHS = ["a", "b", "c", "d/e", "d/f", "g/h/i"]
START = (
    "import os, time\nos.makedirs('d', exist_ok=True); os.makedirs('g/h', exist_ok=True)\n"
    "def put(path, mode, *parts):\n"
    "    with open(path, mode, buffering=0) as file:\n"
    "        for part in parts: file.write(part); time.sleep(0.01)\n"
)


@dataclass
class Operation:
    team: str
    run: object
    states: dict
    """For each path, what it holds on the way and, last, at the end. None is no file."""
    times: list = field(default_factory=list)
    is_answered: bool = False

    def attempt(self):
        self.times.append(time.time())
        try:
            self.run()
            self.is_answered = True
        except (ToolFailed, MCPError, httpx2.HTTPError) as error:
            self.error = error
        self.times.append(time.time())

    def is_step(self, step):
        began, ended = self.times
        return step.multi_agent_session_id == self.team and began <= step.started <= ended


class Model:
    def __init__(self, lab, seed):
        self.lab, self.random, session = lab, random.Random(seed), f"seed-{seed}"
        self.agents = {team: lab.user(session=session, team=team) for team in ("one", "two")}
        self.user = lab.user(session=session)
        self.user.call("file_list")
        caller = Caller(LOCAL_ISSUER, "alice", session_id=session)
        self.session = Workspaces(Settings(data_dir=lab.data_dir)).open(caller, "read").session
        self.files = dict.fromkeys(PATHS)
        self.writers = {}
        self.acknowledged = defaultdict(list)

    def choose(self, team, path, other):
        agent, old = self.agents[team], self.files[path]
        first, second = (self.random.randbytes(4).hex().encode() for _ in range(2))
        new = first + second

        def tool(name, **arguments):
            return lambda: agent.result(name, path=path, **arguments)

        def code(text):
            return lambda: agent.result("run_python", code=START + text)

        def shell(command):
            return code(f"assert os.system({command!r}) == 0")

        choices = [
            (tool("file_write", content=new.decode()), [new]),
            (lambda: agent.put(path, new), [new]),
            (code(f"put({path!r}, 'wb', {first}, {second})"), [b"", first, new]),
            (shell(f"printf {new.decode()} > {path}"), [b"", new]),
            (code(f"put('{team}', 'wb', {new}); os.replace('{team}', {path!r})"), [new]),
        ]
        if old is not None:
            choices += [
                (code(f"put({path!r}, 'ab', {first}, {second})"), [old + first, old + new]),
                (code(f"put({path!r}, 'r+b', {first})"), [first + old[len(first) :]]),
                (tool("file_delete"), [None]),
                (shell(f"rm {path}"), [None]),
                (code(f"os.rename({path!r}, {other!r})"), {path: [None], other: [old]}),
            ] * 2
        if earlier := [content for content in self.acknowledged[path] if content != old]:
            wanted = self.random.choice(earlier)
            restoring = tool("file_restore", version=self.version_of(path, wanted))
            choices += [(restoring, [wanted])] * 3
        run, states = self.random.choice(choices)
        return Operation(team, run, states if isinstance(states, dict) else {path: states})

    def play_round(self, pool, victim):
        paths = self.random.sample(PATHS, 4)
        operations = [self.choose("one", *paths[:2]), self.choose("two", *paths[2:])]
        process, delay = victim and self.lab.servers()[victim], self.random.uniform(0, 0.015)
        logged = self.session.changes.end
        attempts = [pool.submit(operation.attempt) for operation in operations]
        if process:
            while self.session.changes.end == logged and not all(a.done() for a in attempts):
                time.sleep(0.001)
            time.sleep(delay)
            process.kill()
        for attempt in attempts:
            attempt.result()
        if process:
            self.wait_for_servers()
        for operation in operations:
            assert operation.is_answered or victim, operation.error
            self.take_in(operation)
        self.check_files()

    def wait_for_servers(self):
        def probe():
            other.call("file_list")
            other.result("run_python", code="1")

        def answers():
            (operation := Operation("", probe, {})).attempt()
            return operation.is_answered

        other = self.lab.user(session="probe")
        eventually(answers, 120)

    def take_in(self, operation):
        for path, states in operation.states.items():
            old, found = self.files[path], self.content(path)
            assert found in (states[-1:] if operation.is_answered else [old, *states])
            self.files[path] = found
            if operation.is_answered or found != old:
                self.writers[path] = [operation]
            elif found in states and found is not None:
                self.writers[path].append(operation)  # It may have written the same again.
            if operation.is_answered and found is not None:
                self.acknowledged[path].append(found)

    def content(self, path):
        reply = self.user.http.get(f"/v1/files/{path}")
        return None if reply.status_code == 404 else reply.raise_for_status().content

    def version_of(self, path, content):
        versions = self.user.call("file_versions", path=path)
        assert "next_offset" not in versions
        numbers = {version["sha256"]: version["version"] for version in versions["versions"]}
        return numbers[hashlib.sha256(content).hexdigest()]

    def check_files(self):
        for path, content in self.files.items():
            assert self.content(path) == content
            if content is not None:
                number = self.user.call("file_read", path=path, history=True)["made_by"]
                assert number, f"Nobody wrote {path}"
                step = History(self.session).steps[number - 1]
                assert any(writer.is_step(step) for writer in self.writers[path]), (path, step)

    def check_all_can_be_restored(self):
        for path, contents in self.acknowledged.items():
            numbers = {content: self.version_of(path, content) for content in contents}
            for content, number in numbers.items():
                self.user.call("file_restore", path=path, version=number)
                assert self.content(path) == content


@pytest.mark.heavy
@pytest.mark.parametrize(("seed", "rounds", "kills"), [(1, 12, 2), (2, 40, 8), (3, 40, 8)])
def test_nothing_acknowledged_is_lost_and_each_file_names_its_writer(tmp_path, seed, rounds, kills):
    with Lab(tmp_path, {"limits": {"calls_per_minute": 0}}) as lab, ThreadPoolExecutor() as pool:
        model = Model(lab, seed)
        killing = model.random.sample(range(3, rounds), kills)
        for number in range(rounds):
            victim = model.random.choice(["sandbox", "sandbox", "research"])
            model.play_round(pool, victim if number in killing else None)
        model.check_all_can_be_restored()
        assert sum(map(len, model.acknowledged.values())) > rounds
