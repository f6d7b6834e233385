"""`table_query` and `table_preview` on tables of many columns."""

import csv
import gzip
import subprocess
import sys

import duckdb
import pytest

from labrack_research.server import server
from labrack_research.tables.grouping import grouped_in_parts
from labrack_research.tables.used_columns import used_columns
from labrack_shared.replies import BUDGET, size_of

NAMES = ["sample", "g1", "G2", "g 3", "g4", "h5"]
SOME = {
    "SELECT count(*) FROM t": [],
    'SELECT sum(g2), max(T."g 3") FROM t WHERE g1.abs() > 0': [1, 2, 3],
    "SELECT s.*, g4 FROM t JOIN s USING (g1)": [1, 4],
    "SELECT g4 AS x FROM t WHERE g1 IN (SELECT g1 FROM (FROM s)) ORDER BY ALL": [1, 4],
    "WITH c AS (SELECT g1, h5 FROM t) UNPIVOT c ON COLUMNS(*)": [1, 5],
    "SELECT sum(COLUMNS('^g.?[34]')) FROM t": [3, 4],
    "SELECT COLUMNS(['g1', 'h5']) FROM t": [1, 5],
    "SELECT g1 + 1 AS g4 FROM t WHERE g4 > 1": [1, 4],
}
ALL = [
    "FROM t",
    "SELECT x.* EXCLUDE (g1) FROM t x",
    "SELECT * LIKE 'g%' FROM t",
    "SELECT COLUMNS(lambda c: c > 'g') FROM t",
    "SELECT COLUMNS(['g' || '4']) FROM t",
    "SELECT list_sum([*COLUMNS(* EXCLUDE sample)]) FROM t",
    "SELECT #3 FROM t",
    "SELECT to_json(t) FROM t",
    "SELECT x.to_json() FROM t x",
    "SELECT (SELECT x['g' || 4]) FROM t x",
    "SELECT b FROM t x(a, b)",
    "SELECT count(*) FROM t NATURAL JOIN s",
    "SELECT j FROM (t JOIN s USING (g1)) j",
    "SELECT count(*) FROM (SELECT DISTINCT * FROM t)",
    "SELECT v FROM t, unnest([*COLUMNS(* EXCLUDE sample)]) u(v)",
    "SELECT count(*) FROM t UNPIVOT (v FOR k IN (g1))",
    "PIVOT t ON sample USING sum(g1)",
    "DESCRIBE t",
    "SUMMARIZE t",
    "SELECT name FROM pragma_table_info('t')",
    "SELECT column_name FROM information_schema.columns",
    "WITH columns AS (SELECT 1) SELECT column_name FROM information_schema.columns",
    "WITH duckdb_columns AS (SELECT column_name FROM duckdb_columns) FROM duckdb_columns",
]


def test_a_query_gets_every_column_that_it_can_see():
    with duckdb.connect() as database:
        for sql in [*SOME, *ALL]:
            places = used_columns(sql, ["t", "s"], database, "t", NAMES)
            assert (places and sorted(set(places))) == SOME.get(sql), sql


IN_PARTS = [
    "SELECT arm, avg(COLUMNS('^g')) FROM t GROUP BY arm ORDER BY arm DESC",
    "SELECT arm, count(*), max(COLUMNS('g(.)')) AS 'top_\\1' FROM t GROUP BY ALL ORDER BY ALL DESC",
    """WITH s AS (SELECT 1 AS arm, 'it''s' AS drug UNION SELECT 2, NULL)
    SELECT drug, sum(COLUMNS(* EXCLUDE (arm, drug))), round(stddev(COLUMNS('^g')), 2), count(*)
    FROM t JOIN s USING (arm) WHERE g1 > 0.5 GROUP BY 1 ORDER BY 1""",
    """SELECT arm, max(COLUMNS('^g')) - min(COLUMNS('^g')) FROM t GROUP BY arm
    HAVING sum(g1) > 0 ORDER BY sum(g2) LIMIT 2""",
]
AS_THEY_ARE = [
    "SELECT arm, sum(COLUMNS('^g')) FROM t GROUP BY arm ORDER BY 4",
    "SELECT arm, sum(COLUMNS('^g')) FROM t GROUP BY arm ORDER BY g4",
    "SELECT arm % 2, sum(COLUMNS('^g')) FROM t GROUP BY arm",
    "SELECT arm, COLUMNS('^g') % 2 FROM t GROUP BY ALL LIMIT 1",
    "SELECT arm, sum(greatest(*COLUMNS('^g'))), 1 FROM t GROUP BY arm",
    "SELECT DISTINCT arm, sum(COLUMNS('^g')) FROM t GROUP BY arm",
    # The parts would have other groups, or be of other rows.
    "SELECT arm, sum(COLUMNS('^g')), g1 % 2 FROM t GROUP BY ALL LIMIT 1",
    "SELECT arm, sum(COLUMNS('^g')) FROM t GROUP BY arm, g1 ORDER BY arm LIMIT 1",
    "SELECT arm, sum(COLUMNS('^g')) FROM t WHERE random() < 0.9 GROUP BY arm",
    "SELECT arm, sum(COLUMNS('^g')) FROM t TABLESAMPLE 18 ROWS GROUP BY arm",
    "SELECT arm, sum(COLUMNS('^g')) FROM (FROM t USING SAMPLE 18) GROUP BY arm",
    "SELECT arm, sum(COLUMNS('^g')) FROM (FROM t ORDER BY arm LIMIT 9) GROUP BY arm",
    "SELECT arm, sum(COLUMNS('^g')) FROM (SELECT DISTINCT ON (arm) * FROM t) GROUP BY arm",
    "SELECT arm, sum(COLUMNS('^g')) FROM (FROM t QUALIFY row_number() OVER () < 9) GROUP BY arm",
    "SELECT arm, any_value(COLUMNS('^g')) FROM t GROUP BY arm",
]


@pytest.mark.parametrize("sql", IN_PARTS + AS_THEY_ARE)
def test_grouping_in_parts_gives_the_same_result(sql):
    with duckdb.connect() as database:
        genes = ", ".join(f"range * {n} % 11 AS g{n}" for n in range(1, 6))
        database.execute(f"CREATE TABLE t AS SELECT range % 3 AS arm, {genes} FROM range(20)")
        parts = grouped_in_parts(database, sql, size=2)
        assert bool(parts) == (sql in IN_PARTS)
        if parts:
            found, expected = database.sql(parts), database.sql(sql)
            assert (found.columns, found.fetchall()) == (expected.columns, expected.fetchall())


def matrix(width, height):
    """As R writes it. Gene g of sample s has g + s."""
    lines = [[f'"g{g}"' for g in range(width)]]
    lines += [[f'"s{s}"', *map(str, range(s, s + width))] for s in range(height)]
    return gzip.compress("".join("\t".join(line) + "\n" for line in lines).encode(), 1)


@pytest.fixture
def alice(serve):
    return serve(server).user("alice")


def saved(user, path):
    with user.files.open_text(path) as file:
        return list(csv.reader(file))


def test_a_worker_starts_without_the_servers_libraries():
    code = "import sys, labrack_shared.worker, labrack_research.tables.queries; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "asyncio", "pandas"} & set(loaded)


def test_a_few_of_20000_columns(alice):
    alice.files.save("m.tsv.gz", matrix(20_000, 3))
    reply = alice.result("table_query", sql="SELECT sum(g1500) FROM m", paths=["m.tsv.gz"])
    assert reply["rows"] == [[4503]]


def test_a_result_too_wide_for_the_reply_shows_its_first_columns(alice):
    alice.files.save("m.tsv.gz", matrix(700, 3))
    reply = alice.result("table_query", sql="FROM m WHERE g699 > 699", paths=["m.tsv.gz"])
    assert reply["rows"] == [[f"s{s}", *range(s, s + 39)] for s in (1, 2)]
    assert reply["truncated"]["cut"] == ["columns: 40 of 701 items shown"]
    assert [row[-1] for row in saved(alice, reply["path"])] == ["g699", "700", "701"]


@pytest.mark.heavy
def test_more_columns_than_duckdb_can_group_within_the_default_limits(alice):
    alice.files.save("m.tsv.gz", matrix(12_000, 3))
    alice.files.save("sheet.csv", "row_name,arm\ns1,drug\ns2,drug\n")
    paths = ["m.tsv.gz", "sheet.csv"]
    preview = alice.result("table_preview", path="m.tsv.gz")
    assert (preview["row_count"], preview["column_count"]) == (3, 12_001)
    assert (
        "g11999" in alice.fails("table_query", sql="SELECT g11999x FROM m", paths=paths).next_step
    )
    sql = "SELECT arm, avg(COLUMNS('^g')) FROM m JOIN sheet USING (row_name) GROUP BY arm"
    reply = alice.result("table_query", sql=sql, paths=paths)
    assert size_of(reply) <= BUDGET and reply["rows"][0][:3] == ["drug", 1.5, 2.5]
    assert saved(alice, reply["path"])[1] == ["drug", *(str(g + 1.5) for g in range(12_000))]


@pytest.mark.heavy
def test_a_row_too_wide_for_duckdb_is_refused_with_another_way(alice):
    sql = "SELECT range::VARCHAR, {} FROM range(4) GROUP BY 1"
    wide = ", ".join(f"corr(#1,#1+{n})" for n in range(5400))
    assert "UNPIVOT" in alice.fails("table_query", sql=sql.format(wide)).next_step


@pytest.mark.heavy
def test_a_wide_query_may_reserve_more_than_its_memory_but_not_use_it(serve):
    alice = serve(server, tables={"memory": "500MB", "threads": 1}).user("alice")
    alice.files.save("m.tsv.gz", matrix(600, 3))
    greedy = "SELECT md5(repeat('x', 700000000 + g0)), * FROM m LIMIT 1"
    error = alice.fails("table_query", sql=greedy, paths=["m.tsv.gz"])
    assert error.message == "The query needs more than 500 MB of memory."
