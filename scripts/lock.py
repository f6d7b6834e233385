"""Pin the five packages' dependencies, and copy them and the scripts to the root package."""

import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
MEMBERS = ("shared", "gateway", "servers/research", "servers/hpc", "servers/sandbox")


def bundled() -> tuple[list[str], dict[str, str]]:
    """The dependencies and scripts of the wheel that holds all five."""
    dependencies: set[str] = set()
    scripts: dict[str, str] = {}
    for member in MEMBERS:
        project = tomllib.loads((ROOT / member / "pyproject.toml").read_text())["project"]
        dependencies.update(project["dependencies"])
        dependencies.update(*project.get("optional-dependencies", {}).values())
        scripts |= project.get("scripts", {})
    return sorted(name for name in dependencies if not name.startswith("labrack")), scripts


def pinned(dependencies: list[str]) -> list[str]:
    """Each as constraints.txt has it, since pip does not read that file from a wheel or a URL."""
    extras = defaultdict[str, set[str]](set)
    for wanted in map(Requirement, dependencies):
        extras[canonicalize_name(wanted.name)] |= wanted.extras
    lines = []
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        name, _, rest = line.partition("==")
        if name in extras:
            suffix = f"[{','.join(sorted(extras[name]))}]" if extras[name] else ""
            lines.append(f"{name}{suffix}=={rest}")
    return lines


def main() -> None:
    dependencies, scripts = bundled()
    compile_ = [str(Path(sys.executable).with_name("uv")), "pip", "compile", "-"]
    options = ["--group=dev", "--universal", "--python-version=3.11", "--no-annotate", "--quiet"]
    output = ["--output-file=constraints.txt", "--custom-compile-command=make lock"]
    command = [*compile_, *options, *output, *sys.argv[1:]]
    subprocess.run(command, input="\n".join(dependencies), text=True, cwd=ROOT, check=True)
    root = tomlkit.parse((ROOT / "pyproject.toml").read_text())
    listed = tomlkit.array().multiline(True)
    listed.extend(pinned(dependencies))
    root["project"]["dependencies"] = listed
    root["project"]["scripts"].update(scripts)
    (ROOT / "pyproject.toml").write_text(tomlkit.dumps(root))


if __name__ == "__main__":
    main()
