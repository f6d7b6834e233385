"""What `package_install` takes. tests/test_package_install.py installs."""

import pytest

from labrack_hpc.packages.specs import parse
from labrack_hpc.server import server
from labrack_shared import InvalidInput


@pytest.mark.parametrize(
    ("item", "name", "text"),
    [
        ("pypi:scanpy", "scanpy", "scanpy"),
        (" PyPI: Scikit_Image == 0.25 ", "scikit-image", "scikit_image==0.25"),
        ("pypi:scanpy[leiden]>=1.10,<2", "scanpy", "scanpy[leiden]<2,>=1.10"),
        ("pypi:scanpy=1.11.5", "scanpy", "scanpy==1.11.5"),
        ("pypi:scanpy@1.11.5", "scanpy", "scanpy==1.11.5"),
        ("conda:bioconductor-DESeq2", "bioconductor-deseq2", "bioconductor-deseq2"),
        ("conda:r-drc 3.0_1", "r-drc", "r-drc=3.0_1"),
        ("conda:r-data.table>=1.15", "r-data.table", "r-data.table>=1.15"),
    ],
)
def test_names_with_versions(item, name, text):
    assert parse(item)[1:] == (name, text)


@pytest.mark.parametrize(
    "item",
    [
        *("scanpy", "cran:drc", "pypi:", "pypi:a b", "pypi:a\nb", "pypi:a==", "pypi:a~=1"),
        *(
            "pypi:--index-url=http://127.0.0.1:9",
            "pypi:-r x",
            "pypi:./a",
            "pypi:a-1-py3-none-any.whl",
        ),
        *(
            "pypi:a @ http://127.0.0.1:9/a.whl",
            "pypi:git+http://127.0.0.1:9/a",
            "pypi:a; os_name==1",
        ),
        *("conda:other::a", "conda:http://127.0.0.1:9/a.conda", "conda:a[channel=b]", "conda:a*"),
        *("conda:a-1-0.conda", "conda:a-1-0.tar.bz2"),
    ],
)
def test_anything_else_is_refused(item):
    with pytest.raises(InvalidInput):
        parse(item)


def test_it_can_be_turned_off(serve):
    alice = serve(server, packages={"enabled": False}).user()
    assert alice.fails("package_install", packages=["pypi:scanpy"]).code == "forbidden"
