"""A notebook's install commands, read as the arguments of `package_install`."""

import pytest

from labrack_shared.boxes.inside.labrack_installs import INSTALL, InstallError, parse
from labrack_shared.history.export.shipped import labrack_replay

FILES = {
    "lists/all.txt": "# tools\r\ntqdm >= 4  # bars\n\n-r more.txt\n",
    "lists/more.txt": "scanpy[leiden]==1.10\n",
    "index.txt": "--extra-index-url http://127.0.0.1:9/simple\ntqdm",
    "self.txt": "-r self.txt",
}


@pytest.mark.parametrize(
    ("command", "packages", "rest"),
    [
        ("pip install tqdm", ["pypi:tqdm"], ""),
        (" pip3 -q install -qU --no-cache-dir a==1.2 'b<2'", ["pypi:a==1.2", "pypi:b<2"], ""),
        ("python -m pip install a>=1.2  # it's needed", ["pypi:a>=1.2"], ""),
        ("/opt/env/bin/python3.11 -m pip install a", ["pypi:a"], ""),
        ("uv pip install --system a", ["pypi:a"], ""),
        ("pip install --progress-bar off --root-user-action=ignore a", ["pypi:a"], ""),
        ("conda install -y -c conda-forge --channel=bioconda a=1.2", ["conda:a=1.2"], ""),
        ("mamba install bioconda::a", ["conda:a"], ""),
        ("pip install -r lists/all.txt", ["pypi:tqdm >= 4", "pypi:scanpy[leiden]==1.10"], ""),
        ("pip install a 2>&1 | tail -1", ["pypi:a"], ""),
        ("pip install a2 >/dev/null && python b.py; ls", ["pypi:a2"], "python b.py; ls"),
        ("pip install a &>/dev/null; pip install b", ["pypi:a"], "pip install b"),
    ],
)
def test_an_install(command, packages, rest):
    assert parse(command, FILES.__getitem__) == (packages, rest)


@pytest.mark.parametrize("command", ["echo pip install a", "pip list", "pipx install a", ""])
def test_another_command(command):
    assert parse(command, FILES.__getitem__) is None


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("pip install git+http://127.0.0.1:9/a.git", "a URL or a path"),
        ("pip install .", "a URL or a path"),
        ("pip install a-1-py3-none-any.whl", "a URL or a path"),
        ("pip install -e a", "-e is not supported"),
        ("pip install --no-deps a", "--no-deps is not supported"),
        ("pip install -c pins.txt a", "-c is not supported"),
        ("pip install -i http://127.0.0.1:9 a", "from PyPI"),
        ("pip install -r index.txt", "--extra-index-url is not supported"),
        ("pip install -r http://127.0.0.1:9/a.txt", "a file of the session"),
        ("pip install -r self.txt", "include each other"),
        ("conda install -c other a", "channel 'other'"),
        ("conda install other::a", "channel 'other'"),
        ("pip install -q", "no package"),
        ("pip install 'a", "cannot be read"),
    ],
)
def test_a_refusal_gives_the_reason(command, reason):
    with pytest.raises(InstallError, match=reason):
        parse(command, FILES.__getitem__)


def test_a_replay_takes_the_same_commands_for_installs():
    assert labrack_replay.INSTALL == INSTALL
