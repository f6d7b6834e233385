"""What a PDF's text keeps, on synthetic pages and then on real papers."""

import pytest
from document_calls import found, hits, index, read, rows_in
from document_pdfs import (
    edited,
    form,
    pdf,
    pdf_object,
    rule,
    scan,
    table,
    text_at,
    with_font,
    with_scripts,
    without_unicode,
)
from fontTools.agl import toUnicode
from pypdf.generic import ByteStringObject, FloatObject, NameObject, StreamObject

from labrack_research.server import server
from labrack_shared.testing import Harness

pytestmark = pytest.mark.xdist_group("document_pdf")

ROWS = [["Sample", "Dose (mg)", "n"], ["A1", "1.5", "12"], ["A2", "", "7"], ["B1", "300", "1 200"]]
LEFT = [f"the liver of animal {n} was weighed and then" for n in range(5)]
RIGHT = [f"the heart of animal {n} was frozen and then" for n in range(5)]
SYMBOL = {"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Symbol"}
METHODS = with_scripts("We seeded 2 x 10^{5} cells in each well of the plate", size=12)


def test_exponents_subscripts_accents_and_signs(alice):
    lines = {
        with_scripts("2 × 10^{5} cells, 10^{-3} M"): "2 × 10⁵ cells, 10⁻³ M",
        with_scripts("CO_{2}, Ca^{2+}, V_{max} and ^{14}C"): "CO₂, Ca²⁺, V_{max} and ¹⁴C",
        with_scripts("in 2019^{12,13} on the 2^{nd} day"): "in 2019^{12,13} on the 2nd day",
        # An exponent that is drawn after the rest of the page, and one that is not made smaller.
        text_at(50, 700, "10")
        + text_at(69, 700, "cells")
        + text_at(50, 600, "End.")
        + text_at(61.2, 704, "6", 7): "10⁶ cells\n\nEnd.",
        b"BT /F 10 Tf 50 700 Td (10) Tj 4 Ts (7) Tj 0 Ts ( cells) Tj ET": "10⁷ cells",
        rb"BT /F 10 Tf 50 700 Td [(F) -110 (\250) 445 (orster)] TJ ET": "Förster",
        rb"BT /F 10 Tf 50 700 Td [(Mu) 445 (\250) -110 (ller)] TJ ET": "Müller",
        rb"BT /F 10 Tf 50 700 Td [(5 +) 570 (_ 1, a =) 430 (/) -150 ( b)] TJ ET": "5 ± 1, a ≠ b",
        b"BT /F 10 Tf 50 700 Td (x^2 ~ a`b, 3 +- 1) Tj ET": "x^2 ~ a`b, 3 +- 1",
        text_at(50, 700, "x = 3")
        + text_at(73, 705, "1", 7)
        + text_at(73, 696, "2", 7)
        + b"0.4 w 73 703 m 77 703 l S": "x = 3(1/2)",
        b"BT /F 10 Tf 50 700 Td (10) Tj /F 7 Tf 4 Ts (2) Tj /F 5 Tf 7 Ts (3) Tj ET": "10^{2³}",
        text_at(50, 700, "Give 10 20 mg") + b"0.4 w 73 703 m 84.5 703 l S": "Give ~~10~~ 20 mg",
        text_at(50, 700, "Label") + b"0.4 w 20 703 m 200 703 l S": "Label",
        text_at(50, 700, "Underlined") + b"0.4 w 50 699 m 99 699 l S": "Underlined",
        text_at(50, 700, "12") + text_at(50, 688, "345"): "12\n\n345",
        # A space that takes no room, as PDFium puts where a slight subscript ends.
        b"BT /F 10 Tf 50 700 Td (H) Tj /F 8 Tf -0.9 Ts (2) Tj "
        b"/F 10 Tf 0 Ts [( ) 278 (O)] TJ ET": "H₂O",
        b"BT /F 10 Tf 2 Tc 50 700 Td (RESULTS) Tj ET": "RESULTS",
    }
    assert read(alice, "a.pdf", pdf(*lines)) == list(lines.values())


def test_roots_and_fractions_keep_their_value(alice):
    def root(x, y, length):
        """As TeX sets it, with the sign hanging from the bar. Its text starts at x, y."""
        sign = b"BT /S 10 Tf %.1f %.1f Td (\xd6) Tj ET\n" % (x - 5.5, y + 8.5)
        return sign + rule(x, y + 9, length)

    formulas = {
        root(73.5, 700, 11.1) + text_at(73.5, 700, "25+1"): "√(25)+1",
        root(73.5, 700, 11.1) + text_at(68.5, 705, "3", 5) + text_at(73.5, 700, "27"): "∛(27)",
        root(73.5, 700, 9.5) + text_at(73.5, 700, "a") + text_at(79, 703, "2", 7): "√(a²)",
        text_at(72, 707, "s")
        + rule(68, 703, 13)
        + root(74, 692, 5.6)
        + text_at(74, 692, "n"): "(s/√(n))",
        text_at(75, 707, "V")
        + rule(68, 703, 24)
        + text_at(68, 693, "K")
        + text_at(74.7, 691.5, "m", 7)
        + text_at(80.5, 693, "+S"): "(V/(K_{m}+S))",
        root(73.5, 701, 7)
        + text_at(75, 704, "1", 7)
        + rule(74.8, 703, 4.3)
        + text_at(75, 696.5, "2", 7): "√((1/2))",
    }
    pages = pdf(*(text_at(50, 722, "Let") + text_at(50, 700, "x = ") + drawn for drawn in formulas))
    texts = read(alice, "a.pdf", with_font(pages, "/S", SYMBOL))
    assert [text.partition("x = ")[2] for text in texts] == list(formulas.values())


def test_a_tick_before_underlined_text_is_no_root(alice):
    page = b"BT /S 10 Tf 50 700 Td (\xd6) Tj ET\n" + text_at(55.5, 700, "Signed")
    page += rule(55.5, 699, 31) + text_at(55.5, 688, "12")
    (text,) = read(alice, "a.pdf", with_font(pdf(page), "/S", SYMBOL))
    assert text.split() == ["√Signed", "12"]


def test_a_lists_items_stay_apart_and_with_their_marks(alice):
    items = ["Mix the buffer with 10 ml of water, and leave it to stand", "Spin at 300 g"]

    def listed(marks, indent):
        return b"".join(
            text_at(50, 700 - 12 * n, mark) + text_at(50 + indent, 700 - 12 * n, item)
            for n, (mark, item) in enumerate(zip(marks, items, strict=True))
        )

    lettered = ["a) mix the buffer with water", "b) spin at 300 g"]
    plain = text_at(50, 700, lettered[0]) + text_at(50, 688, lettered[1])
    assert read(alice, "a.pdf", pdf(listed(["1.", "2."], 12), listed("••", 25), plain)) == [
        f"1. {items[0]}\n\n2. {items[1]}",
        f"• {items[0]}\n\n• {items[1]}",
        "\n\n".join(lettered),
    ]


@pytest.mark.parametrize(("x", "step", "count"), [(30, 1, 4), (265, 1, 4), (30, 5, 15)])
def test_a_manuscripts_line_numbers_stay_out_of_its_sentences(alice, x, step, count):
    lines = ["Then the liver of animal 9 was weighed and", *(3 * LEFT)][:count]
    page = b"".join(
        text_at(55, 700 - 12 * n, line) + text_at(x, 700 - 12 * n, str(n), 6) * (n % step == 0)
        for n, line in enumerate(lines, 1)
    )
    assert " ".join(lines) in read(alice, "a.pdf", pdf(page))[0]


def test_line_numbers_on_a_page_with_a_table(alice):
    lines = ["Then the liver of animal 9 was weighed and", *LEFT[:2]]
    page = b"".join(
        text_at(52, 770 - 12 * n, line) + text_at(30, 770 - 12 * n, str(n))
        for n, line in enumerate(lines, 1)
    )
    (text,) = read(alice, "a.pdf", pdf(page + table(ROWS)))
    assert " ".join(lines) in text and rows_in(text) == ROWS


@pytest.mark.parametrize("step", [1, 5])
def test_a_numbered_table_is_no_manuscript(alice, step):
    rows = [[str(step * n), line.capitalize()] for n, line in enumerate(LEFT, 1)]
    assert rows_in(*read(alice, "a.pdf", pdf(table(rows)))) == rows


def test_prose_in_a_typewriter_font_is_no_listing(alice):
    assert read(alice, "a.pdf", pdf("\n".join(LEFT), typeface="Courier")) == [" ".join(LEFT)]


def test_monospaced_text_keeps_its_lines_and_blanks(alice):
    output = "        Estimate Error\ndose        -0.5  0.01\nweight            0.20"
    alignment = "human ATGGCCAAGT-\nmouse ATGACC-AGTA"
    pages = pdf(output, alignment, table(ROWS, width=92), typeface="Courier")
    *listings, cells = read(alice, "a.pdf", pages)
    assert listings == [f"```\n{output}\n```", f"```\n{alignment}\n```"] and rows_in(cells) == ROWS


@pytest.mark.parametrize("as_dingbats", [False, True])
def test_tex_bitmap_fonts_are_read_by_their_codes(alice, as_dingbats):
    codes = b"\x1cbcdefghjkl"

    def set_font(writer):
        shape = StreamObject()
        shape.set_data(b"500 0 0 0 400 700 d1 0 0 400 700 re f")
        names = {code: f"a{code}" for code in codes}
        font = {"Type": "/Font", "Subtype": "/Type3", "FontBBox": [0, 0, 400, 700]}
        font |= {"FirstChar": 0, "LastChar": 127, "Widths": [500] * 128}
        font["FontMatrix"] = [FloatObject(n) for n in (0.001, 0, 0, 0.001, 0, 0)]
        font["Encoding"] = {"Differences": [x for n in names for x in (n, f"/{names[n]}")]}
        font["CharProcs"] = dict.fromkeys(names.values(), writer._add_object(shape))
        if as_dingbats:  # As Ghostscript maps them.
            pairs = (f"<{n:02x}> <{ord(toUnicode(names[n], True)):04x}>" for n in names)
            mapping = StreamObject()
            mapping.set_data(f"{len(names)} beginbfchar {' '.join(pairs)} endbfchar".encode())
            font["ToUnicode"] = writer._add_object(mapping)
        writer.pages[0]["/Resources"]["/Font"][NameObject("/T")] = pdf_object(font)

    content = edited(pdf(b"BT /T 10 Tf 50 700 Td (%s) Tj ET" % codes), set_font)
    assert read(alice, "tex.pdf", content) == ["fibcdefghjkl"]


def test_keywords_find_scripts_as_people_type_them(alice):
    line = "10^{5} cells^{12} in CO_{2} with Ca^{2+}, IC_{50}, K_{i} and ^{14}C"
    index(alice, {"a.pdf": pdf(with_scripts(line)), "b.md": "Tube 105 held 10<sup>7</sup>."})
    for query in ('"10^5 cells"', '"10⁵"', "CO2", "CO₂", "Ca2+", "IC50", "Ki", "14C", "cells"):
        assert found(alice, query) == ["a.pdf"], query
    assert found(alice, "105") == found(alice, '"10^7"') == ["b.md"]
    assert found(alice, "107") == []


def test_tables_keep_their_cells_however_they_are_drawn(alice):
    on_its_side = b"0 1 -1 0 792 0 cm " + table(ROWS)
    pages = [table(ROWS), table(ROWS, by_column=True), table(ROWS, ruled=True), on_its_side]
    assert list(map(rows_in, read(alice, "a.pdf", pdf(*pages)))) == [ROWS] * 4
    tight = [["11", "22"], ["33", "44"]]
    assert rows_in(*read(alice, "b.pdf", pdf(table(tight, ruled=True, width=15)))) == tight


def test_a_border_parts_cells_that_nearly_touch(alice):
    rows = [["1234", "5678"], ["4321", "8765"]]
    cells = b"".join(
        text_at(50.9 + 24 * c, 700 - 16 * r, text)
        + b"%d %d 24 16 re S\n" % (50 + 24 * c, 696 - 16 * r)
        for r, row in enumerate(rows)
        for c, text in enumerate(row)
    )
    assert rows_in(*read(alice, "a.pdf", pdf(cells))) == rows


def test_a_wrapped_header_is_one_row(alice):
    head = [(52, 720, "Sample"), (142, 731, "Dose"), (142, 720, "(mg)")]
    head += [(232, 731, "Mice"), (232, 720, "treated")]
    page = b"".join(text_at(*cell) for cell in head) + rule(50, 714, 270) + table(ROWS[1:])
    header = ["Sample", "Dose (mg)", "Mice treated"]
    assert rows_in(*read(alice, "a.pdf", pdf(page))) == [header, *ROWS[1:]]


def test_rows_with_no_rules_between_them_stay_apart(alice):
    rows = [["Gene", "Call"], ["TP53", "up"], ["MYC", "down"], ["KRAS", "up"]]
    boxes = "".join(f"{x} {y} 90 {h} re S\n" for x in (50, 140) for y, h in ((696, 16), (648, 48)))
    assert rows_in(*read(alice, "a.pdf", pdf(table(rows) + boxes.encode()))) == rows


def test_rows_under_a_ruled_header_stay_apart(alice):
    rows = [["ACTB", "F", "ATG GCC"], ["", "R", "TTG GCC"], ["GAPDH", "F", "CCG GCC"]]
    header = ["Gene", "Strand", "Primer"]
    head = b"q 1 0 0 1 0 22 cm " + table([header]) + b"Q 50 715 m 320 715 l S\n"
    assert rows_in(*read(alice, "a.pdf", pdf(head + table(rows)))) == [header, *rows]


def test_cells_stay_apart_where_only_some_borders_are_drawn(alice):
    rows = [["Group", "Sex", "Mass"], ["WT", "m", "1.5"], ["KO", "m", "5.5"], ["", "f", "8.5"]]
    # The second row has no inner borders, and none parts the last two rows.
    boxes = [(50, 680, 270, 16)]
    boxes += [(x, y, 90, height) for x in (50, 140, 230) for y, height in ((696, 16), (648, 32))]
    drawn = "".join(f"{' '.join(map(str, box))} re S\n" for box in boxes).encode()
    assert rows_in(*read(alice, "a.pdf", pdf(table(rows) + drawn))) == rows


def test_a_rule_under_a_heading_is_no_fraction(alice):
    cells = [(50, 692, "Sex"), (82, 700, "Day"), (78, 686, "1"), (99, 686, "2")]
    page = b"".join(text_at(*cell) for cell in cells) + b"0.4 w 72 695 m 111 695 l S"
    assert "/" not in read(alice, "a.pdf", pdf(page))[0]


def test_a_sentence_across_columns_is_given_once(alice):
    sentence = "lost when the freezer failed in June"
    (text,) = read(alice, "a.pdf", pdf(table([*ROWS[:2], ["A2", sentence, ""], ROWS[3]])))
    assert rows_in(text)[2] == ["A2", sentence, ""]


def test_a_wrapped_cell_stays_in_its_row(alice):
    rows = [["Step", "Action", "Min"], ["Lyse", "Shake the tubes", "20"], ["", "on ice", ""]]
    (text,) = read(alice, "a.pdf", pdf(table([*rows, ["Spin", "Cool", "5"]])))
    assert rows_in(text)[1:] == [["Lyse", "Shake the tubes on ice", "20"], ["Spin", "Cool", "5"]]


def test_columns_are_read_in_turn(alice):
    left = [text_at(50, 500 - 12 * n, line) for n, line in enumerate(LEFT)]
    right = [text_at(260, 500 - 12 * n, line) for n, line in enumerate(RIGHT)]
    across = [line for pair in zip(left, right, strict=True) for line in pair]
    pages = (table(ROWS, width=120) + b"".join(lines) for lines in (left + right, across))
    content = edited(pdf(*pages), lambda writer: writer.pages[1].rotate(90))
    for text in read(alice, "a.pdf", content):
        assert rows_in(text) == ROWS and text.endswith(" ".join(LEFT + RIGHT))


def test_a_forms_values_stand_beside_their_labels(alice):
    fields = {
        "Sample": {"FT": "/Tx", "T": "id", "V": "ZX-4471"},
        "Consent": {"FT": "/Btn", "T": "consent", "V": "/Yes", "AP": {"N": {"Yes": {}}}},
        "Frozen": {"FT": "/Btn", "T": "frozen", "V": "/Off"},
        "Tissue": {"FT": "/Ch", "T": "tissue", "V": "lv", "Opt": [["lv", "Liver"]]},
        "Male": {
            "Parent": {"FT": "/Btn", "Ff": 32768, "T": "sex", "V": "/f"},
            "AP": {"N": {"m": {}}},
        },
        "Female": {
            "Parent": {"FT": "/Btn", "Ff": 32768, "T": "sex", "V": "/f"},
            "AP": {"N": {"f": {}}},
        },
        "Remark": {"Subtype": "/FreeText", "Contents": "Thawed twice"},
    }
    index(alice, {"form.pdf": form(fields)})
    assert dict(rows_in(hits(alice, "ZX-4471")[0]["text"])) == {
        "Sample": "[id: ZX-4471]",
        "Consent": "[consent: checked]",
        "Frozen": "[frozen: not checked]",
        "Tissue": "[tissue: Liver]",
        "Male": "[not selected]",
        "Female": "[sex: f, selected]",
        "Remark": "[Thawed twice]",
    }


def test_fields_as_other_programs_write_them(alice):
    def radio(value, **more):
        return {
            "Parent": {"FT": "/Btn", "Ff": 32768, "T": "r", "V": value, "Opt": ["a", "b"]}
        } | more

    ticked = {"FT": "/Btn", "T": "c", "V": "/Yes", "AS": "/Yes", "AP": {"N": {"on": {}}}}
    twice = ByteStringObject(b"\xfe\xff\xfe\xff\0\0O\0\0s\0\0l\0\0o")
    escaped = r"\376\377\000f"
    cases = [
        (ticked, "[c: checked]"),
        (ticked | {"V": "/No", "AS": "/No"}, "[c: not checked]"),
        (radio("/f", AS="/Off"), "[not selected]"),
        (radio("/f", AS="/f"), "[r: f, selected]"),
        (radio("/f"), "[r: one of this group is f]"),
        (radio("/1", AP={"N": {"1": {}}}), "[r: b, selected]"),
        (radio(f"/{escaped}", AP={"N": {escaped: {}}}), "[r: f, selected]"),
        ({"FT": "/Ch", "T": "site", "V": twice}, "[site: Oslo]"),
        ({"FT": "/Tx", "T": "counts", "V": "12\r345"}, "[counts: 12<br>345]"),
    ]
    # LibreOffice sets a field a little above its label's line.
    content = form({f"Label {n}": field for n, (field, _) in enumerate(cases)}, bottom=703)
    expected = [[f"Label {n}", text] for n, (_, text) in enumerate(cases)]
    assert rows_in(*read(alice, "form.pdf", content)) == expected


def test_ocr_leaves_out_stray_bars(alice):
    page = text_at(50, 700, "We seeded the cells | in each well of the plate", 12)
    assert read(alice, "a.pdf", scan(pdf(page))) == [
        "We seeded the cells in each well of the plate"
    ]


def test_ocr_reads_scans_and_fonts_without_unicode_and_says_so(alice):
    files = {
        "scan.pdf": scan(pdf(METHODS)),
        "font.pdf": without_unicode("The zebrafish regrew its fin"),
    }
    report = index(alice, files)
    assert ["read by OCR" in warning["message"] for warning in report["warnings"]] == [True] * 2
    reply = alice.result("document_search", query="seeded")
    (hit,) = reply["hits"]
    assert hit["ocr"] and "misread" in reply["notes"][-1]
    assert "cells in each well" in hit["text"] and ("10⁵" in hit["text"] or "10^{?}" in hit["text"])
    (page,) = alice.result("document_read", path="font.pdf")["pages"]
    assert page["ocr"] and page["text"] == "Typed 10⁵ cells\n\nThe zebrafish regrew its fin"


@pytest.mark.heavy
def test_scans_on_their_side_and_longer_than_the_time_limit(serve):
    alice = serve(server, documents={"model": "none", "seconds": 10}).user("alice")
    for degrees in (90, 180):
        assert "cells in each well" in read(alice, "turned.pdf", scan(pdf(METHODS), degrees))[0]
    report = index(alice, {"long.pdf": scan(pdf(*[METHODS] * 60))}, ["long.pdf"])
    assert (report["failed"], report["passages"]) == ([], 60)


@pytest.mark.heavy
def test_without_tesseract_pages_are_named_and_read_once_it_is_there(alice, monkeypatch):
    files = {
        "scan.pdf": scan(pdf(METHODS)),
        "font.pdf": without_unicode("The zebrafish regrew its fin"),
    }
    with monkeypatch.context() as patched:
        patched.setenv("PATH", "")
        report = index(alice, files)
        notes = alice.result("document_read", path="scan.pdf")["notes"]
    assert [(failure["path"], failure["reason"]) for failure in report["failed"]] == [
        ("scan.pdf", "scanned")
    ]
    assert "no Unicode map: 1" in report["warnings"][0]["message"] and "Tesseract" in notes[1]
    assert hits(alice, "typed")[0]["text"] == "Typed 10⁵ cells"
    assert index(alice, {"other.txt": "Other"}, ["other.txt"])["indexed"] == 3
    assert sorted(found(alice, "zebrafish seeded")) == ["font.pdf", "scan.pdf"]


@pytest.mark.heavy
def test_pages_that_tesseract_failed_on_are_read_once_it_works(tmp_path):
    documents = {"model": "none", "ocr_languages": "missing"}
    with Harness(server, data_dir=tmp_path, documents=documents) as running:
        alice = running.user("alice")
        assert (
            index(alice, {"font.pdf": without_unicode("The zebrafish regrew its fin")})["indexed"]
            == 1
        )
        reply = alice.result("document_read", path="font.pdf")
    assert reply["pages"][0]["text"] == "Typed 10⁵ cells" and "'missing'" in reply["notes"][1]
    with Harness(server, data_dir=tmp_path, documents={"model": "none"}) as running:
        alice = running.user("alice")
        assert index(alice, {})["indexed"] == 1 and found(alice, "zebrafish") == ["font.pdf"]


def test_tables_of_real_papers(alice, reference_data):
    def page(name, number):
        content = (reference_data / "data" / "files" / name).read_bytes()
        return read(alice, name, content, pages=str(number))[0]

    wheat = page("ali2014_wheat.pdf", 5)
    assert ["Treatments", *"∗∗∗∗"] in rows_in(wheat) and "Grain yield (kg ha⁻¹)" in wheat
    assert ["NP 100%", "1314", "1622", "1413 a", "1355 abc", "1138 a"] in rows_in(wheat)
    ace = page("douglas2014_ace_inhibitors.pdf", 5)
    assert ["C-domain", "60 826 ± 9 175", "", "10 395 ± 593", ""] in rows_in(ace)
    assert "P₂′ site is identical for the two inhibitors" in ace and "Tyr⁵⁰¹" in ace
    wide = rows_in(page("douglas2014_ace_inhibitors.pdf", 2))
    assert wide[-1] == [
        "N-domain specific",
        "N-Acetyl-SDKP",
        "Anti-fibrosis",
        "Inactive",
        "RXP407 [32]",
    ]


def test_an_exponent_that_is_barely_raised(alice):
    drawn = b"BT 50 700 Td /F 10 Tf (We seeded 10) Tj /F 8 Tf 1 Ts (4) Tj "
    drawn += b"/F 10 Tf 0 Ts ( cells) Tj ET"
    assert read(alice, "low.pdf", pdf(drawn)) == ["We seeded 10⁴ cells"]
