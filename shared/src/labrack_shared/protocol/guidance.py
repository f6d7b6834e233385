"""What a model is told when its client connects, and how a prompt names the tools that it needs."""

from collections.abc import Callable

USES_TOOLS_META = "io.labrack/uses_tools"
"""In a built-in prompt's `_meta`. It is offered to whoever may use all of these tools."""

NAME_A_SESSION = (
    "Name a session for each piece of work, and pass it to every tool, as in "
    'session="kinase-screen". Otherwise all of this user\'s chats share the files and variables '
    "of `default`."
)
SESSION_IS_SET = "The client has set the session, so leave the `session` argument out."
GATEWAY = "gateway"
# Each is keyed by the tools that it names, and by whether it needs a gateway. Claude Code cuts the
# whole at 2 KB, so what is costliest to miss comes first.
ADVICE = {
    "session_list": "session_list finds earlier and shared work.",
    f"{GATEWAY} file_write file_upload_link file_download_link": (
        "\nFiles: tools see the session's files, by relative path, and not the user's computer or "
        "the chat's attachments. Never retype data. Give the user a file_upload_link to open in a "
        "browser, or run `curl -T FILE URL` yourself if you have a local shell. file_write is for "
        "short text. file_download_link hands a result back."
    ),
    "file_fetch": "file_fetch downloads a URL.",
    "file_list": (
        "\nLab folders: file_list names any that the user has. Use /lab/NAME/... in place, in any "
        "tool or code. They are read-only."
    ),
    "file_read": (
        "\nReplies: a long one is cut, and names the file that has all of it. Pass on `warnings` "
        "and `failures`. file_read(history=true) tells how a file was made."
    ),
    "job_status job_cancel": (
        "\nJobs: a slow call returns a job_id and goes on. Do not repeat the call: ask job_status "
        "until it has the result, or job_cancel it."
    ),
    "job_submit": "Use job_submit for long commands.",
    "package_list package_install": (
        "\nPackages: code has no network, so pip and install.packages fail. See package_list, and "
        'add more with package_install(packages=["pypi:NAME", "conda:r-NAME"]).'
    ),
    "file_restore file_versions": (
        "\nUndo: what is overwritten or deleted is kept, unless the reply's `undo` says otherwise. "
        "file_restore brings it back; file_versions lists it."
    ),
    f"{GATEWAY} run_python": (
        "\nTools from code: in run_python, `from labrack import tools`, then tools.NAME(arg=...) "
        "gives a tool's whole result and waits for its job. Pass bulk data between tools that way, "
        "and print only a summary."
    ),
}


def instructions(
    may_use: Callable[[str], bool], *, has_gateway: bool = True, session_is_set: bool = False
) -> str:
    """A server's `instructions`, with no word of a tool that the caller may not use."""
    parts = [SESSION_IS_SET if session_is_set else NAME_A_SESSION]
    for needs, text in ADVICE.items():
        if all(has_gateway if need == GATEWAY else may_use(need) for need in needs.split()):
            parts.append(text)
    return " ".join(parts).replace(" \n", "\n")
