"""The repository tool."""

from labrack_hpc.git import GIT
from labrack_shared import Brief, Call, Toolset

mcp = Toolset()


@mcp.tool(read_only=True, open_world=True, needs=[GIT])
def repo_analyze(call: Call, source: str, revision: str | None = None) -> Brief:
    """Report on a code repository without running it: languages, layout, licence, dependencies,
    tests, CI, workflows, notebooks, citation and git history. Saves the full report.

    Args:
        source: A public https git URL, or a folder, zip or tar file of the session.
        revision: With a URL: a branch, tag or full commit hash.
    """
    from labrack_hpc.repositories.report import analyze

    return analyze(call, source.strip(), revision)
