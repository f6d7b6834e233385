"""The table reader in the test's process: a worker for each file would be slow."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from labrack_shared.settings import Tables
from labrack_shared.tables import TableSelection
from labrack_shared.tables.engine import Engine
from labrack_shared.tables.table_file import Thresholds


@dataclass
class Read:
    columns: list
    rows: list
    notes: str
    types: list
    meanings: list


@pytest.fixture
def sizes():
    """Arguments for `Thresholds`. A test lowers them to have a small file read as a large one."""
    return {}


@pytest.fixture
def read(tmp_path, monkeypatch, sizes):
    monkeypatch.chdir(tmp_path)

    def read(content, path="t.csv", sql="FROM t", choose=None, **options):
        Path("source0").write_bytes(content.encode() if isinstance(content, str) else content)
        sources = {"t": ["source0", asdict(TableSelection(path, **options))]}
        limits = Tables(threads=1, disk=10**7).model_dump(mode="json")
        engine = Engine({"sources": sources, "limits": limits}, sizes=Thresholds(**sizes))

        def query(database):
            result = database.sql(sql)
            return result.columns, list(map(str, result.types)), result.fetchall()

        columns, types, rows = engine.run(query, choose=choose)
        return Read(columns, rows, " ".join(engine.notes), types, engine.sources["t"].scan.meanings)

    return read


@pytest.fixture(params=["small", "large"])
def any_size(request, sizes):
    """Large files take another path, which must give the same table."""
    if request.param == "large":
        sizes["small_bytes"] = 0
