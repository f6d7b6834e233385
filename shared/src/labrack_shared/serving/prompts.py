"""The manual's worked examples as MCP prompts. `make docs` copies them to `examples.json`."""

import json
from importlib.resources import files
from typing import Any

from fastmcp.prompts.base import Prompt, PromptArgument
from fastmcp.server.dependencies import get_context
from pydantic import Field

from labrack_shared.identity import DEFAULT_SESSION, SESSION_ARGUMENT
from labrack_shared.protocol.guidance import USES_TOOLS_META
from labrack_shared.serving.mcp_tool import Identify

# None takes a sentence, since Claude Code splits what follows a prompt's name at spaces.
ARGUMENTS = [
    PromptArgument(name=SESSION_ARGUMENT, description="The session to work in"),
    PromptArgument(name="path", description="Your file or folder, in the session or under /lab"),
]
TEXT = """\
Do this for me with labrack's tools, on my own data: {title}.

{where} {what}

Below is a worked example. Its files, columns, thresholds and results are not mine. So look at my \
data first, adapt the steps, and ask me where a choice affects the science. Report only what my \
data gives, with any warnings, and name the files that you made.

Python blocks are the `code` of run_python, R blocks that of run_r, bash blocks the `command` of \
run_shell, and text blocks are tool calls.

# Example

{example}
"""


class ExamplePrompt(Prompt):
    example: str = Field(exclude=True)
    identify: Identify = Field(exclude=True)

    async def render(self, arguments: dict[str, Any] | None = None) -> str:
        given = dict(arguments or {})
        session = self.identify(get_context(), given).caller.session_id
        where = f"Work in the session {_quoted(session)}."
        if session == DEFAULT_SESSION:
            where = "Work in the session of this chat. If it has none, find mine or name a new one."
        what = "Ask me for any input that you cannot find."
        if path := given.get("path"):
            what = f"My input is {_quoted(path)}. {what}"
        return TEXT.format(title=_quoted(self.title), where=where, what=what, example=self.example)


def example_prompts(identify: Identify) -> list[Prompt]:
    examples = json.loads((files(__package__) / "examples.json").read_bytes())
    return [
        ExamplePrompt(
            name=name,
            title=example["title"],
            description=example["description"],
            arguments=ARGUMENTS,
            meta={USES_TOOLS_META: example["tools"]},
            example="\n".join(example["lines"]),
            identify=identify,
        )
        for name, example in examples.items()
    ]


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)
