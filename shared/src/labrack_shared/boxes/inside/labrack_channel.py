"""The Python worker's end of the channel, which the tool calls of users' code share."""

from __future__ import annotations

import importlib
import json
import os
import signal
import threading
from contextlib import suppress
from typing import Any


class Channel:
    _pid = 0
    """Stays so in a process that code has started."""

    def connect(self, requests: int, replies: int) -> None:
        self._requests, self._replies = open(requests, "rb"), open(replies, "wb")  # noqa: SIM115
        os.set_inheritable(requests, False)
        os.set_inheritable(replies, False)
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._is_running = False
        self._tool_calls = 0
        self._first_path = os.environ["PATH"]

    def next_run(self, reply: dict[str, object]) -> dict[str, Any]:
        """Report on the last run, once no thread waits for a tool, and wait for the next."""
        self._is_running = False
        with self._lock:
            self._send(json.dumps(reply))
        request = self._receive("run")
        self._is_running = True
        return request

    def call_tool(self, request: str) -> dict[str, Any]:
        """The server's reply to a request, which is the JSON of a `tool` and its `arguments`."""
        if os.getpid() != self._pid:
            raise RuntimeError("Tools can be called only from the interpreter's own process.")
        with self._lock:
            if not self._is_running:
                raise RuntimeError("Tools can be called only while run_python is running.")
            self._tool_calls += 1
            # The supervisor ends an interpreter that sends half a message.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGALRM])
            try:
                self._send(f'{{"type": "tool_request", "number": {self._tool_calls}, {request[1:]}')
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            return self._receive("tool_reply", self._tool_calls)

    def _send(self, line: str) -> None:
        self._replies.write(line.encode() + b"\n")
        self._replies.flush()

    def _receive(self, wanted_type: str, number: int | None = None) -> dict[str, Any]:
        """Skips what is left of the replies that interrupted code did not wait for."""
        while line := self._requests.readline():
            with suppress(ValueError, TypeError, KeyError):
                message: dict[str, Any] = json.loads(line)
                if "variables" in message:
                    self._activate(message["variables"])
                if message["type"] == wanted_type and message.get("number") == number:
                    return message
        raise EOFError("The sandbox's channel is closed.")

    def _activate(self, variables: dict[str, str]) -> None:
        """The session's packages have changed."""
        os.environ.update(variables, PATH=f"{variables['PATH']}:{self._first_path}")
        for name in (name for name, value in variables.items() if not value):
            del os.environ[name]
        with suppress(Exception):  # Code may have changed anything, and must keep its variables.
            importlib.import_module("sitecustomize").activate()


channel = Channel()
