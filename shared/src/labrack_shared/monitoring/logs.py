"""One JSON object a line on stderr, each with the user and the session ids of its call."""

import json
import logging
from contextvars import ContextVar

from labrack_shared.formatting import timestamp
from labrack_shared.identity import Caller

current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)


class JsonFormatter(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        caller = current_caller.get()
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "process": self._process,
            "message": record.getMessage(),
            **(caller.ids if caller else {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(process: str, handler: logging.Handler | None = None) -> None:
    """Libraries log only warnings: below that they quote URLs and arguments."""
    handler = handler or logging.StreamHandler()
    handler.setFormatter(JsonFormatter(process))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("shared", "gateway", "portal", "cli", "research", "hpc", "sandbox"):
        logging.getLogger(f"labrack_{package}").setLevel(logging.INFO)
    fastmcp = logging.getLogger("fastmcp")
    fastmcp.handlers, fastmcp.propagate = [], True
    fastmcp.setLevel(logging.WARNING)
