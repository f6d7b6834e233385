"""`table_preview` and `table_query`, on synthetic files and then on real ones."""

import csv
import gzip
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import openpyxl
import pytest

from labrack_research.server import server
from labrack_shared.replies import BUDGET, size_of
from labrack_shared.testing import eventually
from labrack_testkit.workbooks import workbook

COUNTS = "gene;sample;reads\nSEPT2;007;1,5\nSEPT2;010;2,5\nTP53;007;\n"


@pytest.fixture
def alice(serve):
    user = serve(server).user("alice")
    user.files.save("counts.csv", COUNTS)
    return user


def text_of(user, path):
    with user.files.open_text(path) as file:
        return file.read()


def test_saving_over_a_table_can_be_undone(alice):
    reply = alice.result("table_query", sql="SELECT 4 AS n", save_as="counts.csv")
    assert reply["undo"].startswith("Replaced 'counts.csv'.")
    assert text_of(alice, "counts.csv").split() == ["n", "4"]
    alice.call("file_restore", path="counts.csv")
    assert text_of(alice, "counts.csv") == COUNTS


def test_a_query_outlasts_the_closing_of_its_session(alice):
    query = {"sql": "SELECT sum(reads) FROM counts", "paths": ["counts.csv"], "save_as": "sum.csv"}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(alice.result, "table_query", **query)
        eventually(lambda: list(alice.harness.settings.data_dir.glob("sessions/*/tmp/calls/*")))
        alice.call("session_close")
        assert running.result()["rows"] == [[4.0]]
    assert text_of(alice, "sum.csv").split()[-1] == "4.0"


def test_preview(alice):
    assert alice.result("table_preview", path="./counts.csv", rows=1) == {
        "path": "counts.csv",
        "table": "counts",
        "row_count": 3,
        "column_count": 3,
        "columns": ["gene", "sample", "reads"],
        "types": ["VARCHAR", "VARCHAR", "DOUBLE"],
        "missing": {"reads": 1},
        "rows": [["SEPT2", "007", 1.5]],
        "notes": [],
    }


def test_a_join_over_formats_saved_as_parquet_and_read_again(alice):
    alice.files.save("in/it's [1].tsv.gz", gzip.compress(b"sample\tarm\n007\tdrug\n010\tsham\n"))
    alice.files.save("doses.xlsx", workbook({"A": [["x"], [1]], "B": [["arm", "mg"], ["drug", 4]]}))
    sql = """SELECT sample, sum(reads) * mg AS product FROM counts
        JOIN "it's [1]" USING (sample) JOIN dose USING (arm) GROUP BY sample, mg;"""
    reply = alice.result(
        "table_query",
        sql=sql,
        paths=["counts.csv", "in/it's [1].tsv.gz"],
        tables={"dose": {"path": "doses.xlsx", "sheet": "B"}},
        save_as="out/joined.parquet",
    )
    assert (reply["columns"], reply["rows"]) == (["sample", "product"], [["007", 6.0]])
    again = alice.result("table_query", sql="FROM joined", paths=reply["path"])
    assert again["rows"] == [["007", 6.0]]


def test_pivot_and_every_kind_of_value(alice):
    pivot = "PIVOT counts ON sample USING sum(reads) ORDER BY gene"
    reply = alice.result("table_query", sql=pivot, paths=["counts.csv"])
    assert reply["rows"] == [["SEPT2", 1.5, 2.5], ["TP53", None, None]]
    kinds = "SELECT 1.5 a, [1] a, {'k': 'v'}, DATE '2024-01-02', 'inf'::DOUBLE, to_timestamp(0)"
    assert alice.result("table_query", sql=kinds)["rows"] == [
        [1.5, [1], {"k": "v"}, "2024-01-02", "Infinity", "1970-01-01 00:00:00+00"]
    ]


def test_a_long_result_is_cut_and_saved_whole_with_no_formula(alice):
    sql = "SELECT range AS n, '=1+1' AS note, '-' AS strand FROM range(5000) ORDER BY n DESC"
    reply = alice.result("table_query", sql=sql)
    assert size_of(reply) <= BUDGET and reply["row_count"] == 5000
    assert reply["rows"][0] == [4999, "=1+1", "-"] and "formula" in reply["notes"][0]
    saved = list(csv.reader(io.StringIO(text_of(alice, reply["truncated"]["full_result"]))))
    assert (len(saved), saved[1], saved[-1][0]) == (5001, ["4999", "'=1+1", "-"], "0")


def test_in_a_saved_workbook_text_stays_text(alice):
    texts = ["SEPT2", "007", "4.10", "=1+1", "+", "http://127.0.0.1/", "<r><t>a</r>", "TRUE"]
    sql = f"""SELECT unnest({texts}) AS "=name", 1.5 AS x, 1e-300 AS y, 9007199254740993 AS id,
        DATE '2024-01-31' AS day, INTERVAL 26 HOUR AS t, true AS ok, NULL AS gap, [1] AS list"""
    reply = alice.result("table_query", sql=sql, save_as="out.xlsx")
    assert "values of id that Excel would change" in reply["notes"][0]
    header, *rows = openpyxl.load_workbook(alice.files.root / "out.xlsx").active.rows
    assert [(row[0].value, row[0].data_type) for row in [header, *rows]] == [
        (text, "s") for text in ["=name", *texts]
    ]
    day, hours = datetime.fromisoformat("2024-01-31"), timedelta(hours=26)
    others = [1.5, 1e-300, "9007199254740993", day, hours, True, None, "[1]"]
    assert [cell.value for cell in rows[0][1:]] == others
    again = alice.result("table_query", sql='SELECT "=name" FROM out', paths=["out.xlsx"])
    assert [text for (text,) in again["rows"]] == texts
    for too_much in ("FROM range(1048576)", "SELECT repeat('A', 40000)"):
        assert ".parquet" in alice.fails("table_query", sql=too_much, save_as="b.xlsx").next_step


def test_the_preview_says_what_a_formats_columns_mean(alice):
    alice.files.save("peaks.bed", "track name=a\n1\t0\t9\tTotal\t5\t+\n")
    peaks = alice.result("table_preview", path="peaks.bed")
    assert (peaks["format"], peaks["rows"]) == ("BED", [["1", 0, 9, "Total", 5, "+"]])
    assert peaks["meanings"]["column2"] == "start, counted from 0"
    alice.files.save("sets.gmt", "A\tna\t7157\nB\tna\t1\t2\t3\n")
    sets = alice.result("table_preview", path="sets.gmt")["meanings"]
    assert sets == {"column1": "gene set", "column2": "description", "column3 to column5": "gene"}


def test_a_result_is_saved_only_if_it_is_cut_or_asked_for(alice):
    short = alice.result("table_query", sql="SELECT '=1+1' AS cell")
    assert short == {"columns": ["cell"], "rows": [["=1+1"]], "row_count": 1, "notes": []}
    assert [entry.path for entry in alice.files.walk()] == ["counts.csv"]
    long = alice.result("table_query", sql="SELECT repeat('A', 9000) AS cell", save_as="a.tsv")
    assert (long["rows"], long["path"], long["truncated"]["full_result"]) == ([], "a.tsv", "a.tsv")
    assert text_of(alice, "a.tsv") == f"cell\n{'A' * 9000}\n"


def test_preview_shows_blocks_and_sheets_and_arguments_choose(alice):
    plate = [[None, 1, 2, 3], ["A", 1, 2, 3]]
    sheet = [["Signal"], *plate, [], ["Blank"], plate[0], ["A", 7, 8, 9]]
    alice.files.save("plate.xlsx", workbook({"Reads": sheet, "Notes": [["x"]]}))
    preview = alice.result("table_preview", path="plate.xlsx")
    assert preview["sheets"] == ["Reads", "Notes"]
    assert [(b["block"], b["title"]) for b in preview["blocks"]] == [(1, "Signal"), (2, "Blank")]
    query = {"sql": "FROM plate", "paths": ["plate.xlsx"]}
    assert "`block`" in alice.fails("table_query", **query).next_step
    assert alice.result("table_query", **query, block=2)["rows"] == [["A", 7, 8, 9]]


def test_an_empty_sheet_is_no_fault_of_the_file_and_the_others_are_named(alice):
    alice.files.save("a.xlsx", workbook({"Sheet1": [], "Data": [["well", "od"], ["A1", 2]]}))
    error = alice.fails("table_preview", path="a.xlsx", sheet="sheet1")
    assert error.message == "Sheet 'Sheet1' of a.xlsx is empty."
    assert (error.reply["sheet"], error.reply["sheets"]) == ("Sheet1", ["Sheet1", "Data"])


@pytest.mark.parametrize(
    "sql",
    [
        "FROM read_csv('{bobs}')",
        "FROM read_text('../../../session.json')",
        "FROM glob('{bobs}/../*')",
        "FROM read_csv('http://127.0.0.1:9/a.csv')",
        "COPY (SELECT 1) TO 'source0'",
        "SELECT 1; COPY (SELECT 1) TO 'source0'",
        "COPY (SELECT 1) TO 'source0'; PIVOT counts ON sample",
        "SET enable_external_access = true",
    ],
)
def test_a_query_reaches_nothing_but_its_tables(alice, sql):
    bob = alice.harness.user("bob")
    bob.files.save("secret.csv", "a\n1\n")
    sql = sql.format(bobs=bob.files.root / "secret.csv")
    assert alice.fails("table_query", sql=sql, paths=["counts.csv"]).code == "forbidden"
    assert text_of(alice, "counts.csv") == COUNTS


def test_a_pivot_does_not_carry_a_write_past_the_check(alice):
    sql = "COPY (PIVOT counts ON sample) TO 'result.csv'"
    alice.fails("table_query", sql=sql, paths=["counts.csv"])
    assert [entry.path for entry in alice.files.walk()] == ["counts.csv"]


OVERWRITE = "WITH x AS (COPY (SELECT 1) TO 'source0' (USE_TMP_FILE false)) SELECT 1"


def test_a_write_inside_a_select_leaves_a_file_that_is_read_in_place(alice):
    alice.result("table_query", sql="SELECT 7 AS copy, 'to' AS query", save_as="t.parquet")
    for sql in (
        OVERWRITE,
        OVERWRITE.replace(" TO ", "\u200bTO/**/"),
        f"PIVOT t ON copy IN ({OVERWRITE})",
        f'FROM main."JSON_execute_serialized_sql" (json_serialize_sql($${OVERWRITE}$$))',
    ):
        assert alice.fails("table_query", sql=sql, paths=["t.parquet"]).code == "forbidden"
    assert alice.result("table_query", sql="FROM t", paths=["t.parquet"])["rows"] == [[7, "to"]]


def test_ids_that_javascript_would_round_are_sent_as_text(alice):
    alice.files.save("ids.csv", "id,n\n123456789012345679,5\n")
    reply = alice.result("table_query", sql="SELECT id, [id, n], n FROM ids", paths=["ids.csv"])
    assert reply["rows"] == [["123456789012345679", ["123456789012345679", 5], 5]]


def test_the_disk_limit_is_for_all_unzipped_tables_together(serve):
    alice = serve(server, tables={"disk": "1MB"}).user("alice")
    alice.files.save("a.csv.gz", gzip.compress(b"n\n" + b"1\n" * 300_000))
    twice = {"a": "a.csv.gz", "b": "a.csv.gz"}
    assert "when unzipped" in alice.fails("table_query", sql="SELECT 1", tables=twice).message


def test_mistakes_are_named(alice):
    def failure(sql="FROM counts", paths=("counts.csv",), **more):
        return alice.fails("table_query", sql=sql, paths=list(paths), **more)

    misspelt = failure("SELECT reeds FROM counts")
    assert misspelt.code == "execution_failed" and '"reads"' in misspelt.message
    assert failure(paths=["../counts.csv"]).code == "outside_session"
    assert alice.harness.user("bob").fails("table_preview", path="counts.csv").code == "not_found"
    assert "both be the table" in failure(paths=["counts.csv", "old/Counts.tsv"]).message
    assert "would replace" in failure(save_as="counts.csv").message
    assert "takes only" in failure(tables={"t": {"path": "counts.csv", "shet": "A"}}).message


def test_limits_end_a_query_and_not_the_server(serve):
    alice = serve(server, tables={"seconds": 1, "threads": 1}).user("alice")
    endless = "SELECT sum(hash(range)) FROM range(10000000000000)"
    assert alice.fails("table_query", sql=endless).code == "timed_out"
    alice = serve(server, tables={"memory": "500MB", "disk": "1MB", "threads": 1}).user("alice")
    for greedy in ("SELECT length(repeat('x', 2000000000))", "FROM range(1000000)"):
        assert alice.fails("table_query", sql=greedy).code == "limit_exceeded"
    assert alice.result("table_query", sql="SELECT 1")["rows"] == [[1]]


@pytest.fixture
def real(alice, reference_data):
    def upload(name):
        return alice.files.copy_in(reference_data / "data" / "files" / name, name)

    return upload


def test_real_deseq2_results(alice, real):
    sql = """SELECT count(*), count(*) - count(padj), count_if(padj < 0.05), arg_min(row_name, padj)
        FROM deseq2_csrA_vs_WT"""
    reply = alice.result("table_query", sql=sql, paths=[real("deseq2_csrA_vs_WT.csv")])
    assert reply["rows"] == [[3674, 4, 2, "gene-LEPBI_RS09245"]]


def test_real_envision_export(alice, real):
    path = real("envision_htrf.csv")
    blocks = alice.result("table_preview", path=path)["blocks"]
    plates = [b for b in blocks if (b["rows"], b["columns"]) == (8, 13)]
    assert [plate["line"] for plate in plates] == [11, 31, 51, 107]
    assert plates[0]["title"].startswith("Calculated results")
    names = ("ratio", "acceptor", "donor")
    tables = {n: {"path": path, "block": p["block"]} for n, p in zip(names, plates, strict=False)}
    sql = """SELECT ratio."01", 1e4 * acceptor."01" / donor."01"
        FROM ratio JOIN acceptor USING (row) JOIN donor USING (row) ORDER BY ratio.row"""
    rows = alice.result("table_query", sql=sql, tables=tables)["rows"]
    assert len(rows) == 8 and rows[0][0] == 3912.12920565
    assert all(given == pytest.approx(computed) for given, computed in rows)


def test_real_bmg_workbook(alice, real):
    path = real("bmg_picogreen.xlsx")
    raw = alice.result("table_preview", path=path, block=4)
    assert len(raw["sheets"]) == 3 and raw["blocks"][3]["title"].startswith("4. Raw Data")
    assert {(block["rows"], block["columns"]) for block in raw["blocks"][:4]} == {(8, 13)}
    assert raw["rows"][0][:2] == ["A", 8168026]
    by_well = alice.result("table_preview", path=path, sheet="Table End point")
    assert (by_well["column_count"], by_well["columns"][:2]) == (97, ["Well", "A01"])
