"""`labrack demo`: a real MCP client takes one task across the servers, through the gateway."""

import asyncio
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp import Client

from labrack_cli.client import GatewayClient, raise_for_error
from labrack_cli.options import Installation
from labrack_cli.serving import private_lab
from labrack_cli.terminal import local_file_errors
from labrack_gateway.auth.local import LocalTokens
from labrack_shared.errors import LabrackError
from labrack_shared.protocol.jobs import follow, is_job_reference, result_of, status_by_tool
from labrack_shared.text import read_text

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
FIGURE = "hits.png"
CHART = """\
import matplotlib.pyplot as plt
import pandas as pd

hits = pd.read_csv({hits_file!r}, sep="\\t")
best = hits.drop_duplicates("subject").head(12)[::-1]
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
axes.barh(best["subject"].astype(str), best["percent_identity"])
axes.set(xlabel="Identity to the query (%)", title="BLAST hits")
figure.savefig({figure!r}, dpi=150)
print(len(hits), "alignments read")
"""


async def demo(*, fasta: Path | None = None, figure: Path = Path("labrack-demo.png")) -> None:
    """Upload proteins, BLAST one, chart the hits in Python, and show that they are private.

    It starts a labrack of its own, and leaves nothing behind but the figure.

    Args:
        fasta: Your own proteins, gzipped or not; the first is the query. The default is synthetic.
        figure: Where to save the chart.
    """
    with tempfile.TemporaryDirectory(prefix="labrack-demo-") as folder:
        if fasta is None:
            fasta = Path(folder) / "synthetic_proteins.fasta"
            fasta.write_text(synthetic_proteins())
        query = _first_record(fasta)
        settings = Installation(data_dir=Path(folder) / "data").settings()
        settings = settings.model_copy(update={"servers": {}, "redis_url": None, "mcp_servers": []})
        async with private_lab(settings, None) as url:
            tokens = LocalTokens(settings.data_dir)
            alice = GatewayClient(url=url, token=tokens.issue("alice", ["scientists"], 3600))
            bob = replace(alice, token=tokens.issue("bob", ["scientists"], 3600))
            print(f"Started the gateway and three servers at {url}/mcp")
            await journey(alice, bob, fasta, query, figure)


async def journey(
    alice: GatewayClient, bob: GatewayClient, fasta: Path, query: str, figure: Path
) -> None:
    database = "proteins.fasta.gz" if fasta.suffix == ".gz" else "proteins.fasta"
    async with alice.mcp() as client:
        print(f"1. alice connects, and sees {len((await client.list_tools()).tools)} tools.")

        await asyncio.to_thread(_transfer, alice, "PUT", database, fasta.read_bytes())
        print(f"2. She uploads {fasta.name}.")

        found = await _call(client, "blast_search", query=query, database=database)
        print(f"3. She searches it for its first sequence, with {found['program']}:")
        for hit in found["hits"][:5]:
            identity = f"{hit['percent_identity']:5.1f}% identical"
            print(f"     {hit['subject']:<32} {identity}   E = {hit['evalue']:.2g}")

        code = CHART.format(hits_file=found["hits_file"], figure=FIGURE)
        ran = await _call(client, "run_python", code=code)
        figure.write_bytes(await asyncio.to_thread(_transfer, alice, "GET", FIGURE))
        print(f"4. Python in her sandbox charts {found['hits_file']}: {ran['stdout'].strip()}.")
        print(f"   The figure is saved as {figure}.")

    async with bob.mcp() as client:
        listed = (await _call(client, "file_list"))["entries"]
        read = await client.call_tool("file_read", {"path": database})
        seen = await _call(client, "run_python", code="import os; print(os.listdir())")
        print(f"5. bob, in a session of the same name, lists {len(listed)} files.")
        print(f"   Reading {database}: {read.structured_content['error']['message']}")
        print(f"   His sandbox holds: {seen['stdout'].strip()}")
        if listed or not read.is_error or seen["stdout"].strip() != "[]":
            raise LabrackError("bob saw alice's files.", "Please report this.")


def synthetic_proteins() -> str:
    """A made-up protein, relatives of it that differ more and more, and unrelated ones."""
    chance = random.Random(7)
    ancestor = ["M", *chance.choices(AMINO_ACIDS, k=299)]
    records = {}
    for percent in (0, 5, 15, 25, 35, 45, 55):
        changed = set(chance.sample(range(1, 300), 3 * percent))
        records[f"family_{100 - percent}"] = [
            chance.choice(AMINO_ACIDS.replace(residue, "")) if place in changed else residue
            for place, residue in enumerate(ancestor)
        ]
    records |= {f"unrelated_{n}": chance.choices(AMINO_ACIDS, k=300) for n in range(1, 44)}
    return "".join(f">{name} synthetic\n{''.join(chain)}\n" for name, chain in records.items())


def _first_record(fasta: Path) -> str:
    record = ""
    with local_file_errors(fasta), fasta.open("rb") as file, read_text(file, fasta.name) as lines:
        for line in lines:
            if line.startswith(">") and ">" in record:
                break
            record += line
    return record


def _transfer(user: GatewayClient, method: str, path: str, content: bytes | None = None) -> bytes:
    with user.http() as http:
        return raise_for_error(http.request(method, f"/v1/files/{path}", content=content)).content


async def _call(client: Client, tool: str, **arguments: Any) -> Any:
    async def structured(name: str, given: dict[str, Any]) -> Any:
        result = await client.call_tool(name, given)
        if result.is_error:
            raise LabrackError.from_json(result.structured_content)
        return result.structured_content

    reply = await structured(tool, arguments)
    if is_job_reference(reply):
        return result_of(await follow(reply, status_by_tool(structured, arguments)))
    return reply
