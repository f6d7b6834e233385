"""pytest fixtures for every package. `pyproject.toml` loads this with `-p`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from labrack_shared.programs import NO_TELEMETRY
from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import Harness


def pytest_configure() -> None:
    os.environ.update(NO_TELEMETRY)


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Callable[..., Harness]]:
    """`serve(server, **settings)` starts a server on the test's own data folder."""
    with ExitStack() as stack:

        def start(server: ToolServer, **settings: Any) -> Harness:
            settings.setdefault("data_dir", tmp_path / "data")
            return stack.enter_context(Harness(server, **settings))

        yield start


@pytest.fixture(scope="session")
def reference_data() -> Path:
    """The folder of real recordings and files, which a clone does not have."""
    folder = os.environ.get("LABRACK_TEST_DATA")
    if not folder:
        pytest.skip("LABRACK_TEST_DATA is not set, so the real recordings and files are missing")
    return Path(folder).absolute()
