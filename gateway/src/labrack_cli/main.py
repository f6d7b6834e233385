"""The `labrack` and `labrack-gateway` commands."""

import os
import sys

from cyclopts import App, Parameter

from labrack_shared.errors import LabrackError
from labrack_shared.programs import NO_TELEMETRY
from labrack_shared.version import VERSION

# A command's module is imported only when it runs, so that `labrack token` answers at once.
COMMANDS = {
    "up": "serve:up",
    "token": "token:token",
    "stdio": "stdio:stdio",
    "setup": "setup:setup",
    "doctor": "doctor:doctor",
    "demo": "demo:demo",
    "tools": "tools:tools",
    "call": "tools:call",
    "put": "transfer:put",
    "get": "transfer:get",
    "purge": "purge:purge",
    "admin": "admin:admin",
}


def main() -> None:
    app = App(
        name="labrack",
        help="One URL that gives any MCP client a lab's worth of scientific tools.",
        version=VERSION,
        default_parameter=Parameter(negative=()),
    )
    for name, target in COMMANDS.items():
        app.command(f"labrack_cli.commands.{target}", name=name)
    _run(app)


def gateway_main() -> None:
    from labrack_cli.commands.serve import gateway

    _run(App(name="labrack-gateway", version=VERSION, default_command=gateway))


def _run(app: App) -> None:
    os.environ.update(NO_TELEMETRY)
    try:
        app()
    except* LabrackError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        print(f"{app.name[0]}: {error}", file=sys.stderr)
    sys.exit(1)  # cyclopts exits by itself when all went well.
