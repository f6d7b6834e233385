"""Copy the manual's worked examples into labrack_shared, which serves them as prompts."""

import json
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
INDEX = ROOT / "docs/using/examples.md"
TARGET = ROOT / "shared/src/labrack_shared/serving/examples.json"
ROW = re.compile(r"^\| \[`(\w+)`\]\(([^#]*)#(.*?)\) \| (.*) \|$", re.M)
LINK = re.compile(r"\[([^][]+)\]\([\w./-]*(?:\.md|#)[\w#-]*\)")
TOOL_OF_BLOCK = {
    "python": "run_python",
    "r": "run_r",
    "bash": "run_shell",
    "snakemake": "file_write",
}


def examples() -> dict[str, dict[str, Any]]:
    found = {}
    for name, page, anchor, description in ROW.findall(INDEX.read_text()):
        title, text = _section(INDEX.parent / page if page else INDEX, anchor)
        found[name] = {"title": title, "description": description, "tools": _tools_in(text)}
        found[name]["lines"] = LINK.sub(r"\1", text).strip().splitlines()
    return found


def _section(page: Path, anchor: str) -> tuple[str, str]:
    for section in page.read_text().split("\n## ")[1:]:
        title, _, text = section.partition("\n")
        if re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") == anchor:
            return title, text
    raise ValueError(f"{page} has no section #{anchor}")


def _tools_in(text: str) -> list[str]:
    tools = set()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "text":
            tools.update(re.findall(r"^(\w+)\(", block, re.M))
        else:
            tools.update([TOOL_OF_BLOCK[language], *re.findall(r"\btools[.$](\w+)\(", block)])
    return sorted(tools)


if __name__ == "__main__":
    TARGET.write_text(json.dumps(examples(), indent=1, ensure_ascii=False) + "\n")
