"""The genes to test and their background, and the checks that make a test of them meaningful."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from labrack_research.databases.gene_lists import read_genes
from labrack_research.databases.gene_names import is_mangled, without_version
from labrack_research.databases.list_files import TEXT_FILE, WORKBOOK
from labrack_shared import Call, InvalidInput, read_table, shorten
from labrack_shared.formatting import first_few

MAX_GENES = 10_000
MAX_BACKGROUND = 100_000
# As DESeq2, edgeR, limma, Seurat, Scanpy, sleuth and Cuffdiff name them.
P_COLUMN = re.compile(
    r"\b(?:(?:adj[._ ]?)?[pq][-._ ]?val(?:ue)?s?(?:[._ ]?adj)?|p[._ ]?adj(?:ust(?:ed)?)?|fdr)\b",
    re.IGNORECASE,
)
# Nobody selects a gene with a p-value above this, and most of a whole table's null genes have one.
UNSELECTED_P, UNSELECTED_SHARE = 0.25, 0.1
WHICH_GENES = "Give only the genes that changed as genes, and all that were tested as background."
NO_BACKGROUND = (
    "Without a background, terms of whatever your sample expresses look enriched. Give all the "
    "genes that were tested as background."
)


def examples(genes: Iterable[str]) -> str:
    return shorten(first_few(list(genes), 5), 200)


@dataclass
class Query:
    """Genes are held by their `key`, with the spelling that the user gave."""

    keeps_case: bool
    given: int = 0
    genes: dict[str, str] = field(default_factory=dict)
    """Those within the background."""
    background: dict[str, str] = field(default_factory=dict)
    outside_background: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def key(self, gene: str) -> str:
        """What two spellings of one gene have in common."""
        return without_version(gene) if self.keeps_case else without_version(gene).upper()

    def by_key(self, genes: Sequence[str], where: str) -> dict[str, str]:
        """The first spelling of each gene. Spellings that may mislead get a warning."""
        first: dict[str, str] = {}
        twins = []
        for gene in genes:
            other = first.setdefault(self.key(gene), gene)
            if other != gene and other.upper() == gene.upper():
                twins.append(f"{other} and {gene}")
        if twins:
            self.warnings.append(
                f"Ids in {where} that differ only in case count as one gene: {examples(twins)}. "
                'With organism="fly" they are kept apart.'
            )
        if mangled := list(filter(is_mangled, genes)):
            self.warnings.append(
                f"A spreadsheet has made dates or numbers of symbols in {where}, as it makes 2-Sep "
                f"of SEPT2, and these do not match their genes: {examples(mangled)}."
            )
        return first


def read_query(
    call: Call, genes: Sequence[str], background: Sequence[str] | None, keeps_case: bool
) -> Query:
    for item in genes:
        _refuse_whole_table(call, item.strip())
    query = Query(keeps_case)
    query.genes = listed = query.by_key(read_genes(call, genes, MAX_GENES, WHICH_GENES), "genes")
    query.given = len(listed)
    if not background:
        query.warnings.append(NO_BACKGROUND)
        return query
    measured = read_genes(call, background, MAX_BACKGROUND, WHICH_GENES)
    query.background = query.by_key(measured, "background")
    query.genes = {key: gene for key, gene in listed.items() if key in query.background}
    query.outside_background = [gene for key, gene in listed.items() if key not in query.genes]
    if not query.genes:
        raise InvalidInput(
            f"None of the genes ({examples(listed.values())}) is in the background "
            f"({examples(measured)}).",
            "The background must include the genes, and use the same kind of id.",
        )
    if query.outside_background:
        query.warnings.append(
            f"Left out as outside_background: {len(query.outside_background):,} of "
            f"{query.given:,} genes. The background should include every gene of the list."
        )
    query.warnings += check_share(query.genes, query.background, "the background")
    return query


def check_share(genes: Collection[str], universe: Collection[str], name: str) -> list[str]:
    """A warning if the genes are most of their universe. All of it cannot be tested."""
    if len(genes) == len(universe):
        raise InvalidInput(f"The genes cover all of {name}, so no set can stand out.", WHICH_GENES)
    if (share := len(genes) / len(universe)) > 0.5:
        return [f"The genes cover {share:.0%} of {name}. {WHICH_GENES}"]
    return []


def _refuse_whole_table(call: Call, path: str) -> None:
    """An unfiltered table is "enriched" in whatever its tissue expresses, and looks convincing."""
    if TEXT_FILE.fullmatch(path):
        with call.files.open_text(path) as file:
            if not P_COLUMN.search(file.read(20_000)):
                return  # Reading a table takes a process, which a plain list is spared.
    elif not WORKBOOK.fullmatch(path):
        return
    try:
        table = read_table(call.files, path, limits=call.settings.tables, cancelled=call.cancelled)
    except InvalidInput:
        return  # Whether its genes can be read is for read_genes to say.
    numbers = table.select_dtypes("number")
    p_values = numbers[[name for name in numbers.columns if P_COLUMN.search(name)]]
    # A volcano plot's -log10(padj) is no p-value.
    p_values = p_values.loc[:, (p_values.min() >= 0) & (p_values.max() <= 1)]
    unselected = int((p_values.min(axis="columns") > UNSELECTED_P).sum())
    if unselected > UNSELECTED_SHARE * len(table):
        raise InvalidInput(
            f"{path} looks like a whole differential-expression table: {unselected:,} of its "
            f"{len(table):,} rows have p above {UNSELECTED_P}.",
            f"{WHICH_GENES} table_query can select them. If you mean all these rows, save their "
            "gene column alone.",
        )
