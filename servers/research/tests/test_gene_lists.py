"""Lists of genes as people type, paste and save them."""

import gzip
import io
from datetime import date

import pytest
from service_replay import call_of

from labrack_research.databases.gene_lists import read_genes
from labrack_research.databases.gene_names import is_mangled
from labrack_shared import InvalidInput, LimitExceeded

THREE = ["TP53", "MDM2", "ATM"]
ODD = ["l(2)gl", "Su(var)3-9", "beta'COP", "mt:CoI", "na", "nan", "dl", "Dl", "PIP1;2", "CYCD3;1"]
ODD += ["ARG5,6", "IMP2'", "MF(ALPHA)1", "si:ch211-1a19.3", "sep-1", "Oct-4", "AL627309.1", "5-HT7"]
DATES = ["1-Mar", "02-Sep", "Sep-02", "1. Mrz", "2-sept.", "1-Mar-21", "3/1/2021", "01.03.2021"]
DATES += ["2021-03-01", "2021-03-01 00:00:00", "2 Sep", "2.31E+19", "2,31E+19"]


@pytest.fixture
def read(scientist):
    def read(content, name="genes.csv", **options):
        scientist.files.save(name, content)
        return read_genes(call_of(scientist), [name], **options)

    return read


@pytest.mark.parametrize(
    "typed",
    [
        ["TP53", " MDM2 ", "ATM", "TP53"],
        ["TP53, MDM2;ATM"],
        ["TP53\r\nMDM2\u00a0ATM\u200b"],
        ["['TP53', 'MDM2', 'ATM']"],
        ["['TP53','MDM2','ATM']"],
        ['c("TP53","MDM2", "ATM")'],
        ["“TP53” ‘MDM2’", "ATM"],
    ],
)
def test_typed_and_pasted(scientist, typed):
    assert read_genes(call_of(scientist), typed) == THREE


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nMDM2\n\nATM",
        "TP53 MDM2 ATM\n",
        "TP53,MDM2,ATM\n",
        "# up in tumours\nTP53\nNA\nMDM2\n#N/A\nATM\n",
        "My best hits\n\nGene Symbol\nTP53\nMDM2\nATM\n",
        "TP53\t2.5\nMDM2\t-1e-3\nATM\tNA\n",
        "gene,cluster\nTP53,1\nMDM2,2\nATM,12\n",
        "gene,1,2\nTP53,1,4\nMDM2,2,5\nATM,12,6\n",
        "sep=;\nlog2FC;Gene.symbol\n1,5;TP53\n2,5;MDM2\n;\n0,5;ATM\n",
        "Name,Run 4\nDate,today\n\nlfc,gene,p\n1,TP53,0\nlfc,gene,p\n1,MDM2,0\n1,ATM,0\n",
        "p,gene\n#DIV/0!,TP53\n#N/A,MDM2\n#¡VALOR!,ATM\n# end\n",
        "#Gene\tscore\nTP53\t1\nMDM2\t2\nATM\t3\n",
        '"","baseMean","padj"\n"TP53",5.5,0.1\n"MDM2",1,NA\n"ATM",2,0.3\n',
        '"baseMean" "padj"\n"TP53" 5.5 0.1\n"MDM2" 1 NA\n"ATM" 2 0.3\n',
        "baseMean\tpadj\nTP53\t5.5\t0.1\nMDM2\t1\tNA\nATM\t2\t0.3\n",
        "padj\tsymbol\n4\t0.1\tTP53\n9\t0.2\tMDM2\n12\t0.3\tATM\n",
        '"","x"\n"1","TP53"\n"2","MDM2"\n"3","ATM"\n',
        '"x"\n"1" "TP53"\n"2" "MDM2"\n"3" "ATM"\n',
        '"x"\n"TP53"\n"MDM2"\n"ATM"\n',
        ",gene\n0,TP53\n1,MDM2\n2,ATM\n",
        "0\nTP53\nMDM2\nATM\n",
        ",0\n0,TP53\n1,MDM2\n2,ATM\n",
        "ID,Gene.symbol\n1007_s_at,TP53///MDM2\n1053_at,ATM\n",
        "gene,lfc,\nTP53,1,\nMDM2,2,\nATM,3,\n",
        "gene,lfc\nTP53,1,\nMDM2,2,\nATM,3,\n",
        "gene_id,gene_name\nENSG01,TP53\nENSG02,MDM2\nENSG03,ATM\n",
        "GENENAME,gene\ntumor protein p53,TP53\nan oncogene,MDM2\na kinase,ATM\n",
        "Gene names\tLFQ\nTP53;MDM2\t1\nMDM2 /// ATM\t2\n",
    ],
)
def test_files_of_the_same_three_genes(read, text):
    assert read(text, "genes.txt") == THREE


def test_windows_encodings_and_gzip(read):
    text = "gene\tp\r\nTP53\t1\r\nMDM2\t1\r\nATM\t1\r\n"
    assert read(text.encode("utf-16"), "unicode.txt") == THREE
    assert read(gzip.compress(text.encode("utf-8-sig")), "de.tsv.gz") == THREE


def test_odd_names_stay_whole_and_keep_their_case(read, scientist):
    assert read_genes(call_of(scientist), ODD) == ODD
    assert read_genes(call_of(scientist), [", ".join(ODD)]) == ODD
    assert read("\n".join(ODD)) == ODD
    assert read("gene\tp\n" + "".join(f"{gene}\t1\n" for gene in ODD)) == ODD
    assert read("PIP1;2\nPIP2;1\nPIP2;7\n") == ["PIP1;2", "PIP2;1", "PIP2;7"]
    assert read("gene\nPIP1;2\nHBA1;HBA2\nATM\n") == ["PIP1;2", "HBA1", "HBA2", "ATM"]
    assert not any(map(is_mangled, ODD))


def test_dates_are_neither_dropped_nor_split_into_entrez_ids(read, scientist):
    assert all(map(is_mangled, DATES))
    assert read_genes(call_of(scientist), DATES) == DATES
    assert read("gene\tp\n" + "".join(f"{gene}\t1\n" for gene in DATES)) == DATES


def test_a_dates_number_is_an_entrez_id_only_among_ids(read):
    genes = read("TP53\n44256\nMDM2\n7157\nATM\n")
    assert genes == ["TP53", "44256(1-Mar)", "MDM2", "7157", "ATM"] and is_mangled(genes[1])
    assert read("entrez,p\n44256.0,1\n,1\n31271.0,1\n") == ["44256", "31271"]
    assert read('"","x"\n"1","44256"\n"2","31271"\n') == ["44256", "31271"]


def test_an_id_stands_in_for_a_missing_or_mangled_symbol(read):
    text = '"","symbol"\n"ENSG01.4","TP53"\n"ENSG02.1",NA\n"ENSG03.2","1-Mar"\n'
    assert read(text) == ["TP53", "ENSG02.1", "ENSG03.2"]
    assert read(",symbol\n1,TP53\n2,NA\n3,1-Mar\n") == ["TP53", "1-Mar"]


def test_a_first_gene_that_looks_like_a_header(read):
    assert read("IDS\nTP53\n") == read("IDS,TP53\n") == ["IDS", "TP53"]
    assert read("Ids\t2.5\nTrp53\t1\n", "de.rnk") == ["Ids", "Trp53"]
    assert read("tag\nrecA\n") == ["tag", "recA"]
    assert read("IDs\nTP53\n") == ["TP53"]


def test_a_lists_title_is_no_gene(read):
    for title in ("DEG", "Hits", "Protein", "Target gene", "up_genes", "Gene (HGNC)", "DE genes"):
        assert read(f"{title}\nTP53\nMDM2\nATM\n") == THREE
    for gene in ("DEG1", "deg-1", "prion protein", "target of rapamycin"):
        assert read(f"{gene}\nTP53\n") == [gene, "TP53"]


def test_a_remark_in_a_list_is_not_taken_for_several_genes(read):
    assert read("TP53\nmet in rest\nATM\ngene\nMDM2\n")[:3] == ["TP53", "met in rest", "ATM"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"","logFC"\n"7157",1.5\n"12",2.5\n', "row numbers"),
        ("protein,chr,lfc\nTP53,17,1\nAR,X,2\nATM,11,3\n", "'protein', 'chr', 'lfc'"),
        ("TP53,MDM2\nATM,AR\n", "no column"),
        ("5,3\n7,1\n", "no column"),
        ("0,TP53\n1,MDM2\n", "no column"),
        ("mgi_symbol,hgnc_symbol\nTrp53,TP53\n", "both 'mgi_symbol' and 'hgnc_symbol'"),
        ("note,gene\na,TP53\nb, c,MDM2\nd,ATM\n", "Line 3"),
        ('"","baseMean","padj"\n', "holds no gene"),
        ("gene\nHBA1;HBA2\nH4C1;H4C2\nH3C1;H3C2\nATM\n", "Line 2"),
        ("gene,padj\n", "holds no gene"),
        ("", "holds no gene"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


def test_limits(read, scientist):
    with pytest.raises(LimitExceeded, match="at most 2 genes"):
        read("\n".join(THREE), limit=2)
    with pytest.raises(InvalidInput, match="not read from a file such as"):
        read(b"PAR1", "de.parquet")
    with pytest.raises(InvalidInput, match="No gene"):
        read_genes(call_of(scientist), [" ", ","])


@pytest.mark.heavy
def test_a_whole_genomes_table(read):
    rows = "".join(f'"ENSG{n:011}",{n}.5,0.123456789,0.987654321\n' for n in range(60_000))
    genes = read(f'"","baseMean","pvalue","padj"\n{rows}', limit=60_000)
    assert (len(genes), genes[-1]) == (60_000, "ENSG00000059999")


def workbook(**sheets):
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.heavy
def test_a_large_table_is_read_within_the_labs_limits(scientist_with):
    alice = scientist_with(tables={"seconds": 1})
    alice.files.save("all.csv", "gene,count\n" + "TP53,1\n" * 1_000_000)
    assert "more than 1 s" in alice.fails("gene_get", genes=["all.csv"]).message


@pytest.mark.heavy
def test_workbooks(read):
    hits = [["Table S1"], [], [None, "Gene", "p"], [None, "TP53", 0.1]]
    hits += [[None, date(2021, 3, 1), 0.2], [None, "ATM", 0.3]]
    content = workbook(About=[["Made in March"]], Hits=hits)
    assert read(content, "s1.xlsx") == ["TP53", "2021-03-01", "ATM"]
    assert read(workbook(Ids=[[7157], [4193]]), "ids.xlsx") == ["7157", "4193"]
    with pytest.raises(InvalidInput, match=r"several sheets.*Up, Down"):
        read(workbook(Up=hits, Down=hits), "both.xlsx")
