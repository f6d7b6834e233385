"""`read_table` in Python and in R, on synthetic tables."""

import ast
import gzip
import json

import duckdb
import pytest
from sandbox_backends import python, r

SAMPLES = """Exported on Monday

clone;barcode;gene;reads;od;passed;day;taken;µg
4.1;007;NA;12;0.1;true;2024-01-31;2024-01-31 08:30:00;α-Löffler 試料 🧪
4.10;012;TP53;;0.30000000000000004;false;;2024-02-01 09:00:00.25;"a ""b"";c"
5.2;130;KRAS;3000000000;;;1969-12-31;;
"""
AS_JSON = """
import json, labrack, pandas as pd
def cells(table):
    return {
        name: [str(column.dtype), *(None if pd.isna(cell) else cell for cell in column.tolist())]
        for name, column in table.items()
    }
"""


def table_in_python(user, call):
    code = f"{AS_JSON}\nprint(json.dumps(cells({call}), default=str))"
    return json.loads(python(user, code)["stdout"])


@pytest.fixture(scope="module")
def samples(alice):
    alice.files.save("samples.csv", SAMPLES.replace("\n", "\r\n").encode("utf-8-sig"))
    return alice


def test_python_gets_the_readers_names_types_and_notes(samples):
    assert table_in_python(samples, "labrack.read_table('samples.csv')") == {
        "clone": ["str", "4.1", "4.10", "5.2"],
        "barcode": ["str", "007", "012", "130"],
        "gene": ["str", "NA", "TP53", "KRAS"],
        "reads": ["Int64", 12, None, 3_000_000_000],
        "od": ["float64", 0.1, 0.1 + 0.2, None],
        "passed": ["boolean", True, False, None],
        "day": ["datetime64[us]", "2024-01-31 00:00:00", None, "1969-12-31 00:00:00"],
        "taken": ["datetime64[us]", "2024-01-31 08:30:00", "2024-02-01 09:00:00.250000", None],
        "µg": ["str", "α-Löffler 試料 🧪", 'a "b";c', None],
    }
    reply = python(samples, "labrack.read_table('samples.csv').attrs['notes']")
    notes = ast.literal_eval(reply["value"])
    assert notes and reply["notes"] == [f"samples.csv: {note}" for note in notes]


def test_r_gets_the_same(samples):
    code = """
table <- labrack$read_table("samples.csv")
expected <- data.frame(
  clone = c("4.1", "4.10", "5.2"), barcode = c("007", "012", "130"), gene = c("NA", "TP53", "KRAS"),
  reads = c(12, NA, 3e9), od = c(0.1, 0.1 + 0.2, NA), passed = c(TRUE, FALSE, NA),
  day = as.Date(c("2024-01-31", NA, "1969-12-31")),
  taken = as.POSIXct(c("2024-01-31 08:30:00", "2024-02-01 09:00:00.25", NA), "UTC"),
  µg = c("α-Löffler 試料 🧪", 'a "b";c', NA)
)
stopifnot(identical(names(table), names(expected)), nrow(table) == 3)
cat(names(table)[!mapply(identical, table, expected)])
writeLines(paste("samples.csv:", attr(table, "notes")), stderr())
"""
    reply = r(samples, code)
    assert reply["stdout"] == ""
    assert reply["notes"] == reply["stderr"].splitlines()


def test_integers_that_no_double_holds_and_the_types_of_parquet(alice, tmp_path):
    rows = """
        (9007199254740993, 18446744073709551615::UBIGINT, 7, INTERVAL 90 MINUTE, 1.25,
            TIMESTAMPTZ '2024-01-31 09:00:00+01', [1, 2], 'inf'::DOUBLE, NULL::VARCHAR),
        (NULL, 1, -8, NULL, NULL, NULL, NULL, 5e-324, NULL)"""
    names = "id, hash, n, elapsed, price, moment, list, edge, empty"
    duckdb.sql(f"FROM (VALUES {rows}) AS t({names})").write_parquet(str(tmp_path / "t.parquet"))
    alice.files.copy_in(tmp_path / "t.parquet", "types.parquet")
    assert table_in_python(alice, "labrack.read_table('types.parquet')") == {
        "id": ["Int64", 2**53 + 1, None],
        "hash": ["object", 2**64 - 1, 1],
        "n": ["int64", 7, -8],
        "elapsed": ["timedelta64[us]", "0 days 01:30:00", None],
        "price": ["float64", 1.25, None],
        "moment": ["datetime64[us, UTC]", "2024-01-31 08:00:00+00:00", None],
        "list": ["str", "[1, 2]", None],
        "edge": ["float64", float("inf"), 5e-324],
        "empty": ["str", None, None],
    }
    code = """
table <- labrack$read_table("types.parquet")
stopifnot(
  identical(table$id, c("9007199254740993", NA)), identical(table$n, c(7L, -8L)),
  identical(table$elapsed, as.difftime(c(5400, NA), units = "secs")),
  identical(table$edge, c(Inf, 2^-1074)), identical(table$empty, c(NA_character_, NA))
)"""
    assert "id: kept as text" in r(alice, code)["stderr"]


def test_times_that_no_double_holds_come_as_text(alice, tmp_path):
    cells = """'infinity'::DATE AS until, TIMESTAMP '9999-12-31 23:59:59.999999' AS last,
        TIMESTAMP '9999-12-31' AS far, NULL::DATE AS never"""
    duckdb.sql(f"SELECT {cells}").write_parquet(str(tmp_path / "t.parquet"))
    alice.files.copy_in(tmp_path / "t.parquet", "times.parquet")
    assert table_in_python(alice, "labrack.read_table('times.parquet')") == {
        "until": ["str", "infinity"],
        "last": ["str", "9999-12-31 23:59:59.999999"],
        "far": ["datetime64[us]", "9999-12-31 00:00:00"],
        "never": ["datetime64[us]", None],
    }


@pytest.mark.heavy
def test_a_table_of_many_parts_that_the_cell_has_just_written_in_its_own_folder(newcomer):
    code = """
import labrack, os
os.mkdir("work"), os.chdir("work")
with open("long.tsv", "w") as file:
    file.write("n\\tname\\tshare\\n")
    file.writelines(f"{n}\\tg{n % 1000}é\\t{n / 7!r}\\n" for n in range(99_999))
    file.write("0.5\\tlast\\t1\\n")  # Unlike the rows from which the types were guessed.
table = labrack.read_table("long.tsv")
assert table.n.tolist() == [*range(99_999), 0.5]
assert table.name.tolist() == [*(f"g{n % 1000}é" for n in range(99_999)), "last"]
assert table.share.tolist() == [*(n / 7 for n in range(99_999)), 1]
"""
    assert python(newcomer, code)["files"] == ["work/long.tsv"]
    code = """
setwd("work")
table <- labrack$read_table("long.tsv")
n <- 0:99998
stopifnot(
  identical(table$n, c(n, 0.5)), identical(table$share, c(n / 7, 1)),
  identical(table$name, c(paste0("g", n %% 1000, "é"), "last"))
)"""
    assert r(newcomer, code)["files"] == []
    assert [entry.path for entry in newcomer.files.walk()] == ["work", "work/long.tsv"]


def test_options_tables_without_rows_and_threads(alice):
    alice.files.save("bare.csv", "1,2\n3,4\n")
    alice.files.save("head.csv", "well,od\n")
    code = """
import labrack, pathlib
from concurrent.futures import ThreadPoolExecutor
def shape(row):
    return labrack.read_table(pathlib.Path("bare.csv"), header_row=row, sheet=None).shape
list(ThreadPoolExecutor().map(shape, [0, 1, 0, 1])), labrack.read_table("head.csv").shape
"""
    assert python(alice, code)["value"] == "([(2, 2), (1, 2), (2, 2), (1, 2)], (0, 2))"
    code = """
cat(dim(labrack$read_table("bare.csv", header_row = 1)), dim(labrack$read_table("head.csv")))"""
    assert r(alice, code)["stdout"] == "1 2 0 2"


def test_a_child_that_was_forked_during_a_read_is_refused(samples):
    code = """
import labrack, multiprocessing, threading
class SlowPath:
    def __fspath__(self):
        reading.set(), forked.wait()
        return "samples.csv"
reading, forked = threading.Event(), threading.Event()
thread = threading.Thread(target=labrack.read_table, args=[SlowPath()])
thread.start(), reading.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    forked.set(), thread.join()
    pool.apply(labrack.read_table, ["samples.csv"])
"""
    failure = samples.fails("run_python", code=code, timeout_seconds=20)
    assert "only from the interpreter's own process" in failure.message


def test_a_read_ends_with_its_cell_and_leaves_nothing_for_the_next(samples):
    code = "import labrack\nwhile True: labrack.read_table('samples.csv', header_row=0)"
    assert samples.fails("run_python", code=code, timeout_seconds=0.5).code == "timed_out"
    assert python(samples, "labrack.read_table('samples.csv').shape")["value"] == "(3, 9)"


@pytest.mark.heavy
def test_a_table_that_the_quota_has_no_room_for_is_refused_and_the_variables_stay(newcomer):
    newcomer.files.save("full.bin", bytes(48_000_000))
    # What does not fit is the reader's clean copy, its unzipped copy, or the reading.
    newcomer.files.save("long.csv", "a,b\n" + "1,2\n" * 250_000)
    newcomer.files.save("long.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 2_000_000))
    newcomer.files.save("short.csv", "a,b\n" + "1,2\n" * 30_000)
    newcomer.files.save("fits.csv", "a,b\n" + "1,2\n" * 1000)
    python(newcomer, "from labrack import read_table")
    for path in ("long.csv", "long.csv.gz", "short.csv"):
        failure = newcomer.fails("run_python", code=f"read_table({path!r})")
        assert "(quota_exceeded): Your quota has too little room" in failure.message
    assert python(newcomer, "int(read_table('fits.csv').b.sum())")["value"] == "2000"


@pytest.mark.heavy
def test_a_table_of_thousands_of_columns(alice):
    names = range(3500)
    cells = ",".join(str(n) if n % 3 else f"t{n}" for n in names)
    alice.files.save("wide.csv", ",".join(f"c{n}" for n in names) + f"\n{cells}" * 3)
    python(alice, "import labrack; wide = labrack.read_table('wide.csv')", timeout_seconds=120)
    reply = python(alice, "wide.shape, wide.c3498[2], int(wide.c3499[2])")
    assert reply["value"] == "((3, 3500), 't3498', 3499)"


def test_every_option_of_the_reader_can_be_given(alice):
    alice.files.save("options.txt", "проба|day\n1|01/02/2024\n2|03/04/2024\n".encode("cp1251"))
    options = "'options.txt', delimiter='|', encoding='cp1251', dates='DMY', data_rows='2-2'"
    call = f"labrack.read_table({options}, types={{'проба': 'text'}})"
    assert table_in_python(alice, call) == {
        "проба": ["str", "1"],
        "day": ["datetime64[us]", "2024-02-01 00:00:00"],
    }
    code = f"""with(labrack$read_table({options}, types = c(проба = "text")),
        cat(class(проба), format(day)))"""
    assert r(alice, code)["stdout"] == "character 2024-02-01"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'absent.csv'", "(not_found)"),
        ("'/tmp/samples.csv'", "leaves the session"),
        ("'samples.csv', sep = ';'", "no option 'sep'. Its options are: sheet, "),
        ("'samples.csv', decimal = ';'", "decimal: "),
        ("'samples.csv', block = 9", "no block 9"),
    ],
)
def test_a_failure_names_its_cause(samples, arguments, cause):
    in_python = samples.fails("run_python", code=f"import labrack; labrack.read_table({arguments})")
    in_r = samples.fails("run_r", code=f"labrack$read_table({arguments})")
    for failure in (in_python, in_r):
        assert "read_table failed" in failure.message and cause in failure.message


def test_a_missing_file_is_not_taken_from_the_folder_above(samples):
    code = "dir.create('below'); local({ setwd('below'); on.exit(setwd('..'))\n"
    failure = samples.fails("run_r", code=code + "labrack$read_table('samples.csv') })")
    assert "below/samples.csv" in failure.message


def test_pandas_reads_and_writes_excel(alice):
    # The least that Excel 2 would save: a start, the number 2.5 in A1, and an end.
    cell = "0300 0f00 0000 0000 000000 0000000000000440"
    alice.files.save("old.xls", bytes.fromhex(f"0900 0400 0200 1000 {cell} 0a00 0000"))
    code = """
import labrack, pandas as pd
table = pd.DataFrame({"gene": ["TP53", "KRAS"], "fold": [1.5, -2.25]})
table.to_excel("genes.xlsx", index=False)
old = pd.read_excel("old.xls", header=None, engine="xlrd")
pd.read_excel("genes.xlsx").equals(table), labrack.read_table("genes.xlsx").equals(table), old[0][0]
"""
    reply = python(alice, code)
    assert (reply["value"], reply["stderr"]) == ("(True, True, np.float64(2.5))", "")
