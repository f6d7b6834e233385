"""The files that give Python and R code its `tools`, in a sandbox and in an export's replay."""

from importlib import resources

NAMES = ("labrack.py", "labrack.R")


def source_of(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")
