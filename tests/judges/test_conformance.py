"""The official conformance suite, against its upstream alone and then through the gateway."""

import json

import pytest
from judges.outside_programs import installed, node_program, run
from judges.token_shim import token_shim
from ruamel.yaml import YAML

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("judges")]

REQUIRED = {"2026-07-28": 37, "2025-11-25": 30}
# Scenarios that the suite runs but does not yet require, and that a gateway could well break.
ALSO = {
    "2026-07-28": [
        "http-header-validation",
        "http-custom-header-server-validation",
    ],
    "2025-11-25": ["server-session-lifecycle"],
}


def faults(url, revision, folder):
    """What each scenario found wrong. A missed SHOULD counts, though the suite lets it pass."""
    package = installed("judges/node_modules/@modelcontextprotocol/conformance")
    required = YAML(typ="safe").load((package / f"requirements/{revision}.yaml").read_text())[
        "server"
    ]
    assert len(required) == REQUIRED[revision]

    arguments = ["server", "--url", url, "--requirements", revision, "--output-dir", folder]
    suite = run([*node_program("conformance"), *arguments])
    found = {}
    for scenario in required + ALSO[revision]:
        reports = list(folder.glob(f"server-{scenario}-????-??-??T*/checks.json"))
        assert len(reports) == 1, f"{scenario} did not run:\n{suite.stdout}{suite.stderr}"
        checks = json.loads(reports[0].read_text())
        wrong = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
        if wrong or not any(check["status"] == "SUCCESS" for check in checks):
            found[scenario] = [f"{check['id']}: {check.get('errorMessage')}" for check in wrong]
    assert found or suite.returncode == 0, suite.stdout
    return json.dumps(found, indent=2) if found else None


@pytest.mark.parametrize("revision", REQUIRED)
def test_the_upstream_alone_conforms(conformance_upstream, revision, tmp_path):
    assert not (found := faults(f"{conformance_upstream}/mcp", revision, tmp_path)), found


@pytest.mark.parametrize(
    ("revision", "route"),
    [("2026-07-28", "mcp"), ("2025-11-25", "mcp"), ("2025-11-25", "legacy")],
    ids=["modern", "legacy client and modern upstream", "legacy"],
)
def test_the_gateway_conforms(lab, register, conformance_upstream, revision, route, tmp_path):
    register("conformance", type="mcp", endpoint=f"{conformance_upstream}/{route}", prefix="")
    shim = token_shim(lab.port, lab.token(f"suite-{revision}-{route}"))
    with lab.portal.wrap_async_context_manager(shim) as url:
        assert not (found := faults(f"{url}/mcp", revision, tmp_path)), found
