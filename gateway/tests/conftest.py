import pytest
from gateway_rig import Rig
from page_reader import Reader

from labrack_testkit.browser import launched, new_tab


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as running:
        yield running


@pytest.fixture(scope="module")
def module_rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as running:
        yield running


@pytest.fixture
def visit(gateway):
    """Logs users in to the page of the test module's `gateway`."""
    readers = []

    def visit(name, groups=("scientists",)):
        readers.append(Reader(gateway, name, groups))
        return readers[-1]

    yield visit
    for reader in readers:
        reader.http.close()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def tab(chromium):
    with new_tab(chromium) as page:
        yield page
