"""The manual stays true."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

from labrack_shared.serving import ToolServer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]().items():
        assert (ROOT / "docs/reference" / name).read_text() == text, "Run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([^)#]+\.md)", PAGES[0].read_text())
    assert set(listed) == {str(page.relative_to(ROOT / "docs")) for page in PAGES[1:]}


def test_the_example_tool_passes_its_example_test(serve, tmp_path, monkeypatch):
    page = (ROOT / "docs/developing/adding-a-tool.md").read_text()
    tool, test = re.findall(r"```python\n(.*?)```", page, re.S)
    (tmp_path / "gc.py").write_text(tool)
    package = ModuleType("example_tools")
    package.__path__ = [str(tmp_path)]
    monkeypatch.setitem(sys.modules, package.__name__, package)
    monkeypatch.setattr("labrack_research.server.server", ToolServer("research", package))
    example = {}
    exec(test, example)
    example["test_gc_content"](serve)
