"""Each package is tested alone, through its public names."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = sorted([ROOT / "tests", *ROOT.glob("*/tests"), *ROOT.glob("servers/*/tests")])
PACKAGES = [folder for folder in FOLDERS if (folder.parent / "src").exists()]


def nodes_in(folder):
    for file in folder.rglob("*.py"):
        yield from ((file, node) for node in ast.walk(ast.parse(file.read_text())))


def modules_in(folder):
    return {path.stem for path in folder.iterdir() if path.suffix == ".py" or path.is_dir()}


def named(folder):
    return str(folder.relative_to(ROOT))


@pytest.mark.parametrize("folder", PACKAGES, ids=named)
def test_a_packages_tests_import_no_other_package(folder):
    sources = [each.parent / "src" for each in PACKAGES]
    foreign = set().union(*map(modules_in, [*FOLDERS, *sources]))
    foreign -= {"labrack_shared", *modules_in(folder), *modules_in(folder.parent / "src")}
    found = set()
    for file, node in nodes_in(folder):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
            found |= {(file.name, name) for name in names if str(name).split(".")[0] in foreign}
    assert found == set()


@pytest.mark.parametrize("folder", FOLDERS, ids=named)
def test_no_private_name_is_patched(folder):
    found = [
        (file.name, target.value)
        for file, node in nodes_in(folder)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("setattr", "patch"))
        for target in node.args[:2]
        if isinstance(target, ast.Constant)
        and any(part.startswith("_") and "__" not in part for part in str(target.value).split("."))
    ]
    assert found == []
