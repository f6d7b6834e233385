"""Markdown as GitHub and Jupyter read it. Formulas stay as their TeX."""

import html
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from labrack_research.documents.passages import clean_text
from labrack_research.documents.previews.page import TAGS, PreviewPage
from labrack_shared.text import read_text

MAX_CHARACTERS = 500_000
TAG_NAME = re.compile(r"</?([\w-]+)")
STYLING = ("font", "small", "big")


def show_markdown(file: Path, page: PreviewPage) -> None:
    with file.open("rb") as content, read_text(content, page.path) as text:
        source = text.read(MAX_CHARACTERS + 1)
    page.add(markdown_html(start_of(source, MAX_CHARACTERS, page)))


def start_of(source: str, limit: int, page: PreviewPage) -> str:
    """To the end of a line, so that no number is cut in two."""
    if len(source) <= limit:
        return source
    page.note(f"Text is cut off after {limit:,} characters, where it says so.")
    return f"{source[:limit].rpartition(chr(10))[0] or source[:limit]}\n\n[The rest is cut off]"


def markdown_html(source: str) -> str:
    """Not yet harmless. The page's policy allows no `style`, by which columns are aligned."""
    return str(_parser().render(clean_text(source))).replace(' style="text-align:', ' align="')


@cache
def _parser() -> MarkdownIt:
    # The preset's limit of 20 would drop the tenth level of a list.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.use(front_matter_plugin).use(footnote_plugin, inline=False)
    parser.use(anchors_plugin, max_level=6)
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        double_inline=True,
    )
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # The page decides.
    parser.add_render_rule("html_inline", _inline_tag)
    for kind, form in {
        "front_matter": "<pre>{}</pre>",
        "math_inline": "<code>${}$</code>",
        "math_inline_double": "<code>$${}$$</code>",
        "math_block": "<pre>$${}$$</pre>",
    }.items():
        parser.add_render_rule(kind, _as_written(form))
    return parser


def _as_written(form: str) -> Any:
    return lambda _, tokens, at, *__: form.format(html.escape(tokens[at].content))


def _inline_tag(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    """A tag that would vanish, as in `<sample>.fastq`, is shown as it was typed."""
    tag = tokens[at].content
    name = TAG_NAME.match(tag)
    return html.escape(tag) if name and name[1].lower() not in (*TAGS, *STYLING) else tag
