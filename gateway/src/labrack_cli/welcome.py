"""What `labrack up` prints once it is ready."""

import shlex
import sys
from pathlib import Path

from labrack_cli.options import Installation
from labrack_portal.client_setups import setups


def welcome(public_url: str, token: str | None, installation: Installation) -> str:
    """Without a token, people log in at the identity provider."""
    url = f"{public_url}/mcp"
    labrack = str(Path(sys.executable).with_name("labrack"))
    if token:
        flags = [f"--data-dir={installation.data_dir}"] if installation.data_dir else []
        flags += [f"--config={installation.config}"] if installation.config else []
        others = f"A token for a colleague: {shlex.join([labrack, 'token', 'NAME', *flags])}"
    else:
        others = "Each client asks its user to log in."
    return "\n\n".join(
        [
            "\nlabrack is ready.",
            f"  Page:  {public_url}/\n  URL:   {url}" + (f"\n  Token: {token}" if token else ""),
            *(f"{s.client}, {s.where}:\n{s.text}" for s in setups(url, token, labrack)),
            f"{others}\nCtrl-C stops labrack. Running jobs go on.",
        ]
    )
