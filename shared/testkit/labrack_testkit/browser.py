"""Headless Chromium, which can reach nothing but loopback, and the checks that every page passes.

With `LABRACK_SCREENSHOTS` set to a folder, `check_page` saves there what it has looked at.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

PATIENCE_MILLISECONDS = 60_000
OFFLINE = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
AXE = Path(__file__).parents[3] / ".cache/axe/node_modules/axe-core/axe.min.js"
SIZES = {"wide": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 700}}
# The second colour scheme changes nothing else.
RULES = {"light": None, "dark": ["color-contrast", "link-in-text-block"]}
RUN_AXE = """async (rules) => {
    const options = {resultTypes: ["violations"], iframes: false, ...(rules && {runOnly: rules})};
    const {violations} = await axe.run(options);
    return violations.flatMap(({id, nodes}) => nodes.slice(0, 3).map(
        (node) => `${id}: ${node.html.slice(0, 150)} ${node.failureSummary}`));
}"""
# Only a table of data and preformatted text may scroll sideways, each in its own box.
OUT_OF_VIEW = """() => {
    const {scrollWidth, clientWidth} = document.documentElement;
    const found = scrollWidth > clientWidth ? ["the page scrolls sideways"] : [];
    for (const box of document.querySelectorAll("body *:not(pre, textarea, input, select)")) {
        const scrolls = getComputedStyle(box).overflowX === "auto";
        if (scrolls && box.scrollWidth > box.clientWidth && !box.querySelector("table.data")) {
            found.push(`scrolls sideways: ${box.outerHTML.slice(0, 150)}`);
        }
    }
    const needed = "button, .button, .badge, .notice, input, select, textarea, nav a";
    for (const element of document.querySelectorAll(needed)) {
        const {left, right} = element.getBoundingClientRect();
        if (element.checkVisibility() && (left < 0 || right > clientWidth)) {
            found.push(`out of view: ${element.outerHTML.slice(0, 150)}`);
        }
    }
    return found.slice(0, 5);
}"""
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def launched() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "Run scripts/heavy/chromium.sh"
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=OFFLINE, chromium_sandbox=os.geteuid() != 0
        )


@contextmanager
def new_tab(browser: Browser) -> Iterator[Page]:
    """It fails the test if a script raises, or if the policy has to block anything."""
    faults: list[object] = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda note: "Content Security" in note.text and faults.append(note.text)
        )
        yield page
    assert faults == []


def check_page(tab: Page, name: str) -> None:
    """axe-core finds nothing and nothing is out of view, at each size and in each colour scheme."""
    assert AXE.exists(), "Run scripts/heavy/chromium.sh"
    tab.evaluate(AXE.read_text())
    found: dict[str, str] = {}
    for size, viewport in SIZES.items():
        tab.set_viewport_size(viewport)
        for scheme, rules in RULES.items():
            tab.emulate_media(color_scheme=scheme)
            tab.evaluate(NEXT_FRAME)
            for problem in tab.evaluate(OUT_OF_VIEW) + tab.evaluate(RUN_AXE, rules):
                found.setdefault(problem, f"{size}, {scheme}")
            if folder := os.environ.get("LABRACK_SCREENSHOTS"):
                stem = re.sub(r"\W+", "-", f"{name} {size} {scheme}").strip("-")
                tab.screenshot(path=Path(folder, f"{stem}.png"), full_page=True)
    assert not found, "\n".join(f"{where}: {problem}" for problem, where in found.items())
