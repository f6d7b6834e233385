"""The manual stays true."""

import importlib
import json
import re
import runpy
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from labrack_shared.serving import ToolServer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
MARKDOWN = MarkdownIt().enable("table")


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]().items():
        assert (ROOT / "docs/reference" / name).read_text() == text, "Run `make docs`"


def test_the_prompts_are_the_manuals_examples():
    script = runpy.run_path(str(ROOT / "scripts/prompts.py"))
    assert json.loads(script["TARGET"].read_text()) == script["examples"](), "Run `make docs`"


def links_of(page):
    spans = (span for token in MARKDOWN.parse(page.read_text()) for span in token.children or ())
    targets = (span.attrGet("href") or span.attrGet("src") for span in spans)
    return [urlsplit(target) for target in targets if target]


def anchors_of(page):
    """The anchors that GitHub makes of the headings."""
    tokens = MARKDOWN.parse(page.read_text())
    headings = (text.content for tag, text in pairwise(tokens) if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    for link in links_of(page):
        if not link.scheme:
            target = page.parent / link.path if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors_of(target), link.geturl()


def test_the_readme_lists_every_page():
    listed = {ROOT / link.path for link in links_of(ROOT / "README.md")}
    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("*/src/**/*.py"), *ROOT.glob("servers/*/src/**/*.py")]
    named = {name for file in sources for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named and {ROOT / name for name in named} <= set(PAGES)


def abridged(reply, shown):
    """The reply with only the keys that `shown` has. In text, … stands for anything."""
    if isinstance(shown, dict) and isinstance(reply, dict):
        return {key: abridged(reply[key], shown[key]) for key in shown if key in reply}
    if isinstance(shown, list) and isinstance(reply, list) and len(shown) == len(reply):
        return list(map(abridged, reply, shown))
    if isinstance(shown, str) and isinstance(reply, str):
        return shown if re.fullmatch(re.escape(shown).replace("…", ".+"), reply) else reply
    return reply


@pytest.mark.xdist_group("lab")
def test_the_first_hour_goes_as_written(lab):
    page = (ROOT / "docs/using/first-hour.md").read_text()
    user = lab.user("newcomer")
    user.put("growth.csv", re.search(r"```csv\n(.*?)```", page, re.S)[1])
    calls = re.findall(r"^(\w+)(\([^\n]*)\n→ (.*?)\n(?:\n|```)", page, re.S | re.M)
    assert len(calls) == page.count("→") > 0
    for tool, arguments, shown in calls:
        arguments, shown = eval(f"dict{arguments}"), json.loads(shown)
        if "error" in shown:
            reply = user.raw(tool, **arguments).structured_content
        else:
            reply = user.result(tool, **arguments)
        assert abridged(reply, shown) == shown


@pytest.mark.parametrize("name", ["gc_content", "sequence_lengths"])
def test_an_example_tool_passes_its_example_test(name, serve, tmp_path, monkeypatch):
    page = (ROOT / "docs/developing/adding-a-tool.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    tool, test = (block for block in blocks if name in block)
    (tmp_path / f"example_{name}.py").write_text(tool)
    monkeypatch.syspath_prepend(tmp_path)
    example = {}
    exec(test, example)
    example["server"] = ToolServer("research", importlib.import_module(f"example_{name}"))
    example[f"test_{name}"](serve)
