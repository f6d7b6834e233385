from labrack_shared.jobs import as_job
from labrack_shared.results import Brief, Excerpt, Rows, Text
from labrack_shared.tools import Toolset
from result_tools import ESSAY

mcp = Toolset()


def find_genes(call, count):
    rows = ({"id": f"G{n}", "change": f"={n} fold"} for n in range(count))
    return {
        "genes": Rows(rows, ("id", "change"), "genes.tsv", brief=["id"]),
        "note": Brief(None, "Only ids are shown."),
    }


@mcp.tool()
def genes(count: int):
    """Rows."""
    return find_genes(None, count)


@mcp.tool()
async def genes_async(count: int):
    """Rows from a coroutine."""
    return find_genes(None, count)


@mcp.tool()
def genes_as_job(count: int):
    """Rows from a job's process."""
    return as_job(find_genes, {"count": count}, wait=False)


@mcp.tool()
def pages(offset: int = 0):
    """A listing."""
    return {"numbers": Rows(iter(range(offset, 5000)), offset=offset, total=5000)}


@mcp.tool()
def essay(offset: int | None = None):
    """A text, saved or in pages."""
    if offset is None:
        return {"text": Text(ESSAY, "essay.md")}
    return {"text": Text(ESSAY[offset:], offset=offset)}


@mcp.tool()
def forms():
    """One result in several sizes."""
    return Brief({"form": "w" * 20_000}, {"form": "l" * 9000}, {"form": "m" * 5000}, {"form": "s"})


@mcp.tool()
def abstracts(texts: list[str]):
    """Rows with texts that share the reply."""
    papers = Rows(texts, brief=lambda text: {"abstract": Excerpt(text, 250, note="Some are cut.")})
    return {"papers": papers}


@mcp.tool()
def two_lists():
    """A main list, best first, and a side list."""
    failures = Rows(range(10, 100), max_bytes=40, when_cut=lambda n: {"more_failures": 90 - n})
    return {"best": Rows(range(8999, 0, -1), offset=0, sort_key=int), "failures": failures}
