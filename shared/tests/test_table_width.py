"""A wide table is read as a narrow one is. Low thresholds make a few columns wide."""

import gzip
import random
import re

import pytest

from labrack_shared.errors import InvalidInput, LabrackError, LimitExceeded

WIDE = {"wide_columns": 1, "unsliced_columns": 1, "slice_columns": 3}
CELLS = [
    lambda r: str(r.randrange(999)),
    lambda r: f"{r.random():.4f}",
    lambda r: f"{r.randint(1, 99)}.{r.randrange(100, 999)}",
    lambda r: f"{r.randint(1, 99)},{r.randrange(100, 999)}",
    lambda r: f"0,{r.randrange(99)}",
    lambda r: f"{r.randrange(40)},{r.randrange(40)}",
    lambda r: f"4.{r.randint(1, 20)}",
    lambda r: f"{r.randint(1, 12):02}/{r.randint(1, 12):02}/2024",
    lambda r: f"{r.randint(13, 28)}/01/2024",
    lambda r: r.choice(["SEPT2", "a b", 'a "b"', " pad ", "µ"]),
]
ODD_CELLS = ["", "NA", "007", "<LOD", "95%", "7e-655", "1 200", '="01"', "two\nlines"]


def messy_table(r):
    """Its content and its width."""
    delimiter, makers = r.choice(",;\t"), r.choices(CELLS, k=r.randint(3, 7))
    makers[0] = CELLS[0]

    def line(cells):
        marks = (delimiter, '"', "\n")
        quoted = (
            '"' + c.replace('"', '""') + '"' if c[:1] != "=" and any(m in c for m in marks) else c
            for c in cells
        )
        return delimiter.join(quoted)

    rows = [[f"s{n}", *(make(r) for make in makers)] for n in range(40)]
    total = ["Total", str(sum(int(row[1]) for row in rows)), *[""] * (len(makers) - 1)]
    for _ in range(r.randrange(3)):
        r.choice(rows[30:])[r.randint(1, len(makers))] = r.choice(ODD_CELLS)
    names = [r.choice(["g", "reads ", "clone", "mass "]) + str(n) for n in range(len(makers))]
    header = line(r.choice([["sample"], [""], []]) + names)
    body, gaps = list(map(line, rows)), delimiter * len(makers)
    oddities = ["", gaps, "# checked", header, line(total), f"Day 2{gaps}", "s99"]
    oddities.append(f"{body[0]}{gaps}1")
    if r.random() < 0.5:
        body.insert(r.choice([33, 40]), r.choice(oddities))
    text = r.choice(["\n", "\r\n"]).join([*["Run 7"] * r.randrange(2), header, *body, ""])
    content = text.encode(r.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return r.choice([bytes, gzip.compress])(content), len(makers) + 1


def outcome(read, content, **options):
    try:
        return read(content, **options)
    except LabrackError as error:
        return type(error), error.message


@pytest.mark.parametrize("seed", range(20))
def test_the_columns_that_are_used_are_read_as_in_a_narrow_table(read, sizes, seed):
    r = random.Random(seed)
    content, width = messy_table(r)
    narrow = outcome(read, content)
    sizes.update(WIDE, **r.choice([{}, *[{"small_bytes": 0, "head_characters": 600}] * 3]))
    assert outcome(read, content) == narrow
    at = r.randrange(1, width if isinstance(narrow, tuple) else len(narrow.columns))
    some = outcome(read, content, choose=lambda *_: [at])
    if isinstance(narrow, tuple):
        assert some == narrow
        return
    assert (some.columns, some.types) == (
        narrow.columns[: at + 1 : at],
        narrow.types[: at + 1 : at],
    )
    assert some.rows == [row[: at + 1 : at] for row in narrow.rows]
    name = narrow.columns[at]
    is_noted = re.search(rf"{name}(, [\w ]+)*( and \d+ more)?: ", narrow.notes)
    assert (f"{name}: " in some.notes) == bool(is_noted)


@pytest.mark.parametrize(
    ("other", "cell", "value"),
    [("0,5", "1.234", 1234), ("0.5", "1.234", 1.234), ("13/01/2024", "01/02/2024", "2024-02-01")],
)
def test_a_column_that_is_not_used_still_settles_one_that_is(read, sizes, other, cell, value):
    sizes.update(WIDE)
    table = read(f"id;a;b;c;d\nx;1;{cell};2;{other}\n", choose=lambda *_: [2])
    assert (table.columns, str(table.rows[0][1])) == (["id", "b"], str(value))


def test_a_decimal_comma_elsewhere_in_a_large_file_is_noticed(read, sizes):
    sizes.update(WIDE, small_bytes=0, head_characters=300)
    for delimiter, other in (("\t", "0,5"), (",", '"0,5"')):
        rows = [["id", "a", "b"], *([f"s{n}", "1.234", other] for n in range(40))]
        table = read("\n".join(map(delimiter.join, rows)), choose=lambda *_: [1])
        assert "a: points are read as decimal marks" in table.notes


def test_a_wide_format_is_read_by_its_specification(read, sizes, any_size):
    rows = [f"g{n}\tna\t{n}\t0.5\t007" for n in range(120)]
    for body in (rows, [*rows[:110], "", "short\tna\t1", *rows[110:]]):
        content = "\n".join(["#1.2", "120\t3", "Name\tDescription\ta\tb\tc", *body, ""])
        sizes.update(wide_columns=500, unsliced_columns=500)
        narrow = read(content, "t.gct")
        sizes.update(WIDE)
        assert read(content, "t.gct") == narrow


def test_too_large_to_read_again_it_names_what_it_leaves_out_or_refuses(read, sizes):
    sizes.update(WIDE, small_bytes=0, head_characters=300, irregular_bytes=0)
    rows = "".join(f"s{n},{n},1,2\n" for n in range(40))
    table = read(f"id,a,b,c\n{rows},,,\nid,a,b,c\n{rows}", sql="SELECT count(*), sum(a) FROM t")
    assert table.rows == [(80, 1560)] and "empty" in table.notes and "header again" in table.notes
    with pytest.raises(InvalidInput, match="Line 42 has 5 cells"):
        read(f"id,a,b,c\n{rows}s,1,2,3,4\n{rows}", choose=lambda *_: [1])


def test_a_total_under_very_long_rows_is_no_row(read, sizes):
    sizes.update(small_bytes=0)
    rows = [
        f"{name},{n},{'x' * 210_000}" for name, n in (("a", 1), ("b", 2), ("c", 4), ("Total", 7))
    ]
    assert read("\n".join(["id,n,text", *rows]), sql="SELECT sum(n) FROM t").rows == [(7,)]


def test_a_table_past_the_limit_is_refused(read):
    with pytest.raises(LimitExceeded, match="25,001 columns; the limit is 25,000"):
        read("id" + ",g" * 25_000 + "\na" + ",1" * 25_000)
