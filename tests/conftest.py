import pytest
from lab import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """One labrack for the tests marked `xdist_group("lab")`. Each takes users of its own."""
    config = {"files": {"max_upload": "20MB"}, "outbound": {"allowed_hosts": ["127.0.0.1"]}}
    with Lab(tmp_path_factory.mktemp("lab"), config) as running:
        yield running
