"""Previews of documents, through a real gateway and research server."""

import base64
import io
import json
import socket
from contextlib import closing

import docx
import pptx
import pytest
from document_pdfs import pdf
from gateway_rig import Rig
from page_reader import Reader
from PIL import Image
from playwright.sync_api import expect

from labrack_research.server import server as research
from labrack_testkit.browser import check_page, launched, new_tab
from labrack_testkit.workbooks import workbook

pytestmark = pytest.mark.xdist_group("previews")
SHOWN = "//article"
RUN = "localStorage.setItem('ran', 'yes')"
PROTOCOL = """---
title: Heat shock
---
# Heat shock

Dilute to 10<sup>5</sup> cells, save as <sample>.fastq, and fit $a_1 * b_2 * c$. See [why](#why).

| Strain | OD |
|---|--:|
| wt | 0.25 |

```python
od = growth(t) if t < 3 else None
```

![The gel](figures/gel%201.png) ![Lost](lost.png) [Counts](../counts.csv) [Above](../../a.csv)

## Why
"""


def png(colour="teal"):
    Image.new("RGB", (240, 120), colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def notebook(*cells):
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}).encode()


def prose(source, **more):
    return {"cell_type": "markdown", "metadata": {}, "source": source, **more}


def code(source, *outputs):
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 7}
    return cell | {"source": source, "outputs": outputs}


def result(data):
    return {"output_type": "display_data", "metadata": {}, "data": data}


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text}


def picture_in(address):
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("seq")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, disk):
    files = {"folders": [{"name": "seq", "path": disk, "allowed_groups": ["scientists"]}]}
    with Rig(tmp_path_factory.mktemp("previews")) as rig:
        settings = {"data_dir": rig.data_dir, "files": files, "documents": {"model": "none"}}
        app = research.http_app(research.settings_class(**settings))
        yield rig.gateway(servers={"research": f"{rig.serve(app).url}/mcp"}, files=files)


@pytest.fixture
def user(gateway, request):
    return gateway.user(request.node.name[:50])


@pytest.fixture
def preview(gateway, user, request):
    """Uploads a file and opens its page."""
    reader = Reader(gateway, request.node.name[:50])

    def preview(path, content, **query):
        user.put(path, content)
        return reader.open("/files", path=path, **query)

    with closing(reader.http):
        yield preview


def test_markdown_has_its_tables_and_code_and_the_sessions_images_and_links(user, preview):
    user.put("notes/figures/gel 1.png", png())
    source = f"{PROTOCOL}\n![](z%00.png) ![]({'z' * 300}.png) ![](protocol.md/z.png)"
    page = preview("notes/protocol.md", source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert page.texts(f"{SHOWN}//h1") == ["Heat shock"]
    assert page.texts(f"{SHOWN}//sup") == ["5"]
    assert "save as <sample>.fastq, and fit $a_1 * b_2 * c$." in page.text
    assert page.rows() == [["wt", "0.25"]]
    assert page.texts(f"{SHOWN}//pre") == ["title: Heat shock", "od = growth(t) if t < 3 else None"]
    assert page.http.get(page.page.xpath("//img[@alt='The gel']/@src")[0]).content == png()
    assert "missing, or cannot be shown here: notes/lost.png, " in page.text
    assert page.link("Counts") == "/files?session=default&path=counts.csv"
    assert page.texts(f"{SHOWN}//a[not(@href)]") == ["Above"]
    assert page.texts(f"//*[@id='{page.link('why')[1:]}']") == ["Why"]
    assert "| wt | 0.25 |" in page.follow("Source").texts("//pre[@class='text']")[0]


def test_a_pdf_is_drawn_page_by_page(preview):
    def colour():
        return picture_in(page.page.xpath("//figure/img/@src")[0]).getpixel((600, 800))

    page = preview("a.pdf", pdf(b"1 0 0 rg 0 0 612 792 re f", b"0 0 1 rg 0 0 612 792 re f"))
    assert (colour(), "Page 1 of 2" in page.text) == ((255, 0, 0), True)
    page.follow("Next")
    assert (colour(), "Page 2 of 2" in page.text, "Next" in page.text) == ((0, 0, 255), True, False)


@pytest.mark.heavy
def test_a_word_file_has_its_headings_tables_exponents_and_every_sign_that_was_typed(preview):
    document = docx.Document()
    document.add_heading("Results", 2)
    paragraph = document.add_paragraph("# of cells: 2*3*10")
    paragraph.add_run("5").font.superscript = True
    paragraph.add_run(" at V")
    paragraph.add_run("max").font.subscript = True
    table = document.add_table(2, 3)
    for at, text in enumerate(["Drug", "", "IC50", "a | b", "", "<b>LOD\n**"]):
        table.cell(*divmod(at, 3)).text = text
    document.add_picture(io.BytesIO(png("red")))
    page = preview("a.docx", saved(document))
    assert page.texts(f"{SHOWN}//h1 | {SHOWN}//h2") == ["Results"]
    assert page.texts(f"{SHOWN}//p[sub='max']") == ["# of cells: 2*3*10⁵ at Vmax"]
    assert page.texts(f"{SHOWN}//th") == ["Drug", "", "IC50"]
    assert page.page.xpath(f"{SHOWN}//td/text()") == ["a | b", "<b>LOD", "**"]
    assert picture_in(page.page.xpath(f"{SHOWN}//img/@src")[0]).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.heavy
def test_a_slide_has_its_own_picture_and_past_the_end_is_the_last(preview):
    slides = pptx.Presentation()
    for colour in ("red", "blue"):
        shapes = slides.slides.add_slide(slides.slide_layouts[5]).shapes
        shapes.title.text = colour
        shapes.add_picture(io.BytesIO(png(colour)), 0, 0)
    page = preview("a.pptx", saved(slides), page=9)
    assert (page.texts(f"{SHOWN}//h1"), "Slide 2 of 2" in page.text) == (["blue"], True)
    assert picture_in(page.page.xpath(f"{SHOWN}//img/@src")[0]).getpixel((0, 0)) == (0, 0, 255)


@pytest.mark.heavy
def test_a_notebook_has_its_cells_outputs_figures_and_tracebacks(preview):
    figure = {"image/png": base64.b64encode(png()).decode()}
    traceback = ["\x1b[31m----> 1\x1b[0m ct['ACT1']", "\x1b[31mKeyError\x1b[0m: 'ACT1'"]
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'ACT1'"}
    table = "<style scoped>td {}</style><table><tr><th>ct</th></tr><tr><td>21.5</td></tr></table>"
    chart = {"text/html": "<div id='a'></div><script>draw()</script>", "text/plain": "Chart"}
    content = notebook(
        prose("## qPCR ![Gel](attachment:gel.png)", attachments={"gel.png": figure}),
        code("fit(x < 1)", printed("10%\r"), printed("100%\n"), result({"text/html": table})),
        code("plot()", result(figure), result(chart), error | {"traceback": traceback}),
        code("count()", printed("".join(f"{n}\n" for n in range(10_000)))),
        prose("A long appendix. " * 8000),
    )
    page = preview("a.ipynb", content)
    assert page.texts("//*[@data-kind='code']") == ["[7]fit(x < 1)", "[7]plot()", "[7]count()"]
    *outputs, counted = page.texts("//*[@data-kind='output']")
    assert outputs == [
        "100%",
        "ct21.5",
        "",
        "[An interactive output, which needs Jupyter]",
        "Chart",
    ]
    assert (counted[:5], counted[-9:]) == ("0 1 2", "9998 9999")
    assert " 2221 [28,896 characters are left out] 8001 " in counted
    assert page.texts("//*[@data-kind='error']") == ["----> 1 ct['ACT1'] KeyError: 'ACT1'"]
    assert [picture_in(src).size for src in page.page.xpath("//img/@src")] == [(240, 120)] * 2
    assert "Part 1 of 2" in page.text
    assert page.follow("Next").text.count("A long appendix.") == 8000


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("locked.pdf", pdf("a", password="secret"), "locked.pdf is encrypted with a password."),
        ("cut.docx", b"PK\x03\x04\0\0\0\0", "cut.docx is broken, or not a Word document."),
        ("empty.pdf", b"", "This file is empty."),
        ("large.pdf", b"%PDF-\0" * 4_000_000, "This file is large."),
        ("long.md", (b"    " + b"ACGT" * 250 + b"\n") * 600, "ACGT [The rest is cut off]"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_what_cannot_be_shown_is_said_and_can_be_downloaded(preview, path, content, message):
    page = preview(path, content)
    assert message in page.text
    assert "not a text file" not in page.text
    assert page.http.get(page.link("Download")).content == content


@pytest.mark.heavy
def test_an_empty_sheet_keeps_the_tabs_of_the_others(preview):
    page = preview("a.xlsx", workbook({"Sheet1": [], "Data": [["well", "od"], ["A1", 2]]}))
    assert page.rows() == [["A1", "2"]]
    assert "Sheet 'Sheet1' of a.xlsx is empty. Choose another" in page.follow("Sheet1").text
    assert page.texts("//a[@aria-current='true']") == ["Sheet1"]
    assert page.link("Data").endswith("sheet=Data")


@pytest.mark.heavy
def test_a_reader_and_a_lab_folder_get_previews_and_nothing_is_stored(gateway, user, disk):
    def stored():
        tops = ("sessions", "uploaded_files", "active_jobs")
        paths = (path for top in tops for path in (gateway.data_dir / top).rglob("*"))
        return {path for path in paths if path.parent.name != "members"}  # A member's lock.

    (disk / "gel.png").write_bytes(png("red"))
    (disk / "README.md").write_text("# Run 1\n![](gel.png)")
    user.put("gel.png", png("blue"))
    user.put("README.md", b"# Ours\n![](gel.png)")
    rita = Reader(gateway, "rita")
    address = user.call("session_share", member="user:rita", role="reader")["address"]
    user.call("session_close")
    before = stored()
    with closing(rita.http):
        for query, title, colour in (
            ({"session": address, "path": "README.md"}, "Ours", "blue"),
            ({"path": "/lab/seq/README.md"}, "Run 1", "red"),
        ):
            assert rita.open("/files", **query).texts(f"{SHOWN}//h1") == [title]
            assert rita.http.get(rita.page.xpath("//img/@src")[0]).content == png(colour)
    assert stored() == before


def test_a_document_is_not_previewed_against_the_acl(gateway, preview):
    rule = "/v1/admin/tools/document_read/acl"
    gateway.admin.put(rule, json={"allowed_groups": []}).raise_for_status()
    try:
        page = preview("a.md", b"# Title")
    finally:
        gateway.admin.delete(rule)
    assert (page.texts(SHOWN), page.texts("//pre[@class='text']")) == ([], ["# Title"])


@pytest.mark.heavy
def test_in_chromium_no_document_runs_or_fetches_anything(gateway):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere, launched() as browser:
        host = f"127.0.0.1:{elsewhere.getsockname()[1]}"
        drawing = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="99" height="99" onload="{RUN}">'
            f'<script>{RUN}</script><image href="http://{host}/a"/><circle r="50"/></svg>'
        )
        markup = f"""<p>Shown</p></div></article><script>{RUN}</script>{drawing}
<img alt="a" src="http://{host}/b" onerror="{RUN}"><img alt="b" src="//{host}/c">
<img alt="c" srcset="http://{host}/d"><img alt="d" src="a.svg"><iframe src="http://{host}"></iframe>
<link rel="preconnect" href="http://{host}"><style>@import "http://{host}/e";</style>
<meta http-equiv="refresh" content="0;url=http://{host}"><base href="http://{host}">
<form action="/logout" method="post"><button>Press</button></form>
<p id="contact"><a name="announcements" id="content" data-copy data-live>Inside</a></p>
<img alt="f" name="querySelectorAll" id="getElementById"><time datetime="never">then</time>
<p id="live" class="drop" style="background: url(http://{host}/f)" data-changing>
<a href="java&#9;script:{RUN}">one</a> <a href="data:text/html,a">two</a></p>"""
        text = f"{markup}\n\n[three](<javascript:{RUN}>) ![e](http://{host}/g)\n\n{PROTOCOL[26:]}"
        outputs = {"text/html": markup, "image/svg+xml": drawing, "application/javascript": RUN}
        cell = code("show()", *(result({kind: value}) for kind, value in outputs.items()))
        # Cleaned and parsed again, each of these has one end tag too many.
        misnested = "<li><div><table><li>item</table></div></li>" * 4
        files = {"a.md": f"{misnested}\n\n{text}".encode(), "a.ipynb": notebook(prose(text), cell)}
        user = gateway.user("wary")
        for path, content in (files | {"a.svg": drawing.encode(), "a.pdf": pdf("a", "b")}).items():
            user.put(path, content)
        with new_tab(browser) as tab:
            tab.goto(gateway.url)
            tab.get_by_label("Token").fill(gateway.token("wary"))
            with tab.expect_navigation():
                tab.get_by_role("button", name="Log in").click()
            for path in files:
                tab.goto(url := f"{gateway.url}/files?path={path}")
                expect(tab.locator(".notice")).to_contain_text("are not loaded")
                with tab.expect_response("**/login/status?*"):  # The page's script still works.
                    tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
                assert tab.locator("article").get_by_text("Inside").count() > 0
                assert tab.locator("#contact, #announcements").all_text_contents() == ["", ""]
                for word in ("Inside", "one", "two", "three"):
                    tab.locator("article").get_by_text(word, exact=True).first.click()
                assert tab.locator("article :is(#live, .drop, form, [style], svg)").count() == 0
                assert tab.get_by_alt_text("d", exact=True).first.evaluate("i => i.naturalWidth")
                assert (tab.url, tab.evaluate("localStorage.getItem('ran')")) == (url, None)
            check_page(tab, "notebook")
            tab.goto(f"{gateway.url}/files?path=a.pdf")
            check_page(tab, "pdf")
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()
