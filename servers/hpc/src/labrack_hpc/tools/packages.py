"""The tool that installs packages."""

from typing import Annotated, Any

from pydantic import Field

from labrack_shared import Call, Forbidden, Toolset

mcp = Toolset()

Items = Annotated[list[str], Field(max_length=100)]


@mcp.tool(open_world=True, restartable=True)
def package_install(
    call: Call, packages: Items | None = None, remove: Items | None = None
) -> dict[str, Any]:
    """Install packages for this session's Python, R, shell and jobs. Python's variables survive.

    Args:
        packages: pypi:NAME or conda:NAME, with an optional version: pypi:scanpy==1.11.5. Programs
            and R libraries are conda's: conda:iqtree, conda:r-drc, conda:bioconductor-limma.
        remove: Packages to take out.
    """
    if (packages or not remove) and not call.settings.packages.enabled:
        raise Forbidden(
            "Installing packages is turned off here.", "Ask the administrator to add the package."
        )
    # Only now, so that a server on which nobody installs holds none of it in memory.
    from labrack_hpc.packages import install, specs

    added, removed = ([specs.parse(item) for item in items or ()] for items in (packages, remove))
    return install.install(call, added, removed)
