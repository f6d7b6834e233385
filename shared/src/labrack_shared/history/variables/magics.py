"""A cell in IPython's syntax, as Python that uses and binds the same names.

IPython's own translation would not do: it leaves a magic's code and a command's variables in texts.
"""

import re

RUN_PYTHON = {"time", "timeit", "prun", "capture"}
RUN_A_FILE = {"run", "store"}
CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*+[ \t]*%%(\S+)(.*)\n?")
"""The sandbox allows comments above it."""
MAGIC_LINE = re.compile(
    r"(?m)^([ \t]*+(?:[\w.,()\[\] ]{1,200}= *)?)(?:!(?!=)|%([a-zA-Z]\w*))((?:.*\\\n)*.*)"
)
HELP_LINE = re.compile(r"(?m)^([ \t]*)(?:\?+([\w.]+)|([\w.]+)\?+)[ \t]*$")
OPTIONS = re.compile(r"(?:\s+(?:-[nrpl] *\d+|--?[a-z][-\w]*))*\s*")
EXPANDED = re.compile(r"\{[^{}]*\}|\$\w+")
OUTPUT_OPTION = re.compile(r"--(?:out|err)[ =](\w+)")


def without_magics(code: str) -> str:
    code = code.replace("\r\n", "\n")
    if magic := CELL_MAGIC.match(code):
        name, line = magic.groups()
        if name not in RUN_PYTHON:
            return " = ".join([*OUTPUT_OPTION.findall(line), _expanded_in(line)])
        first = _without_options(line)
        first = f"{first} = 0" if name == "capture" and first else first
        return f"{first}\n{without_magics(code[magic.end() :])}"
    return MAGIC_LINE.sub(_as_python, HELP_LINE.sub(r"\1\2\3", code))


def _as_python(magic: re.Match[str]) -> str:
    start, name, line = magic.groups()
    if name in RUN_PYTHON:
        return start + _without_options(line)
    return start + ("exec()" if name in RUN_A_FILE else _expanded_in(line))


def _without_options(line: str) -> str:
    return OPTIONS.sub("", line, count=1).strip()


def _expanded_in(line: str) -> str:
    """A text with the words in `{}` and after `$`, as the words of texts count as used."""
    return repr(" ".join(["", *EXPANDED.findall(line)]))
