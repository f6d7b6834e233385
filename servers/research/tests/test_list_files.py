"""What every tool's file of ids may hold besides the ids."""

import pytest
from service_replay import call_of

from labrack_research.databases.chembl.lists import read_names
from labrack_research.databases.gene_lists import read_genes
from labrack_research.databases.ids import read_ids
from labrack_research.databases.variants.lists import read_variants
from labrack_research.papers.ids import read_papers
from labrack_shared import InvalidInput, LimitExceeded

READERS = {
    "cid": lambda call, paths: read_ids(call.files, paths, ["cid"]),
    "entrez": read_genes,
    "pmid": lambda call, paths: [
        word.removeprefix("PMID:") for word in read_papers(call.files, paths)[0]
    ],
    "variant": lambda call, paths: [each.text for each in read_variants(call, paths).variants],
    "compound": lambda call, paths: read_names(call, paths, "compound", []),
}


@pytest.fixture
def read(scientist):
    def read(column, text):
        scientist.files.save("list.txt", text)
        return READERS[column](call_of(scientist), ["list.txt"])

    return read


@pytest.mark.parametrize("column", READERS)
def test_totals_comments_and_stray_quotes_add_and_lose_no_id(read, column):
    for text in (
        "name,{}\na,7157\nb,472\nTotal,7629\n",
        "{};n\n7157;1\n472;2\nGrand total;3\n",
        "# Mine\n{}\n7157\n472\nTotal: 2\n",
        "7157\n472\nTotal\n",
        "rank,{}\n#1,7157\n# 2,4193\n#DIV/0!,472\n",
        '{}\tnote\n7157\t"5 prime\n472\tx\n',
        "fraction,{}\nTotal,7157\nTotal,472\n",
    ):
        assert read(column, text.format(column)) == ["7157", "472"], text
    with pytest.raises(InvalidInput, match="line 2: a quotation mark"):
        read(column, f'{column},note\n7157,"open\n472,x\n4193,y\n')


@pytest.mark.parametrize("cell", ['"2,244"', "2\u00a0244"])
def test_thousands_are_not_taken_for_two_ids(read, cell):
    with pytest.raises(InvalidInput, match="one or several"):
        read("cid", f"name,cid\naspirin,{cell}\n")


def test_a_long_table_is_read_whole_and_names_its_lines(read):
    rows = "".join(f'{n},"{"x" * 1500}\n{"y" * 1500}"\n' for n in range(1, 1001))
    assert read("cid", f"cid,note\n{rows}") == [str(n) for n in range(1, 1001)]
    with pytest.raises(InvalidInput, match=r"Line 2002 of list\.txt has more cells"):
        read("cid", f"cid,note\n{rows}1,a,b\n")
    with pytest.raises(LimitExceeded, match="at most 1,000 ids"):
        read("cid", f"cid,note\n{rows}1001,a\n")
