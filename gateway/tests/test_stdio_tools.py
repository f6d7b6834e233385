"""Local MCP servers and plain commands as tools."""

import base64
import json
import shlex
import sys
from pathlib import Path

import mcp_types as types
import psutil
import pytest
from gateway_rig import error_of

from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("gateway-stdio-tools")
HERE = Path(__file__).parent
COMMAND = shlex.join([sys.executable, "-IS", str(HERE / "toy_command.py")])
SDK_SERVER = shlex.join([sys.executable, str(HERE / "toy_upstream.py")])
ALLOWED = {"allowed_commands": [COMMAND, SDK_SERVER, "/no/such/program", "bin/tm"]}
PROTOCOLS = {
    "json": ("local", {"protocol": "json"}),
    "mcp": ("local_work", {"args": ["mcp"]}),
}


@pytest.fixture(scope="module")
def gateway(module_rig):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOL_KEY", "synthetic-licence-key")
        patch.setenv("PRIVATE", "of the gateway")
        # On a busy machine, importing the SDK can outlast the default time for the first handshake.
        yield module_rig.gateway(stdio=ALLOWED, discovery={"timeout_seconds": 240})


@pytest.fixture(scope="module")
def alice(gateway):
    return gateway.user()


def register(gateway, protocol, **fields):
    name, own = PROTOCOLS[protocol]
    fields = {"type": "stdio", "env": {"KEY": "TOOL_KEY"}, "replace": True} | own | fields
    assert gateway.register("local", COMMAND, **fields)["state"] == "ready"
    return name


def all_ended(pids):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(is_alive, pids)))


def test_a_command_gets_json_no_shell_and_a_clean_environment(gateway, alice):
    name = register(gateway, "json", args=["$HOME; echo *"])
    reply = alice.call(name, gene="$(gyrÄ)")
    assert (reply["arguments"], reply["words"]) == ({"gene": "$(gyrÄ)"}, ["$HOME; echo *"])
    assert {"KEY", "HOME"} <= set(reply["names"])
    assert not {"PRIVATE", "TOOL_KEY"} & set(reply["names"])
    assert all_ended(reply["pids"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_crash_is_reported_without_secrets_and_the_next_call_works(gateway, alice, protocol):
    name = register(gateway, protocol)
    reply = json.dumps(alice.fails(name, status=3).reply)
    assert "local ended with status 3" in reply
    assert "No licence for [hidden]" in reply
    assert alice.call(name, n=1)["arguments"] == {"n": 1}


def test_each_user_has_a_process_which_ends_when_idle_or_with_the_gateway(rig):
    gateway = rig.gateway(stdio=ALLOWED, upstreams={"idle_seconds": 0.2})
    register(gateway, "mcp", env={})
    first, second = (gateway.user(name).call("local_work")["pids"] for name in ("alice", "bob"))
    assert first[0] != second[0]
    assert all_ended(first + second)
    last = gateway.user().call("local_work")["pids"]
    gateway.stop()
    assert all_ended(last)


def test_a_server_of_the_newest_revision_is_spoken_to_in_it(gateway):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content={"strain": "K-12"})

    gateway.register("sdk", SDK_SERVER, type="stdio")
    alice = gateway.user(elicitation_callback=answer)
    eventually(lambda: "sdk_ask" in alice.tools())
    assert alice.call("sdk_echo")["version"] == "2026-07-28"
    assert alice.call("sdk_ask") == {"strain": "K-12"}


@pytest.mark.parametrize(
    ("command", "status", "reason"),
    [
        (f"{sys.executable} -c pass", 403, "does not allow"),
        (f"{COMMAND}x", 403, "does not allow"),
        ("/no/such/program", 400, "no program"),
        ("'unclosed", 400, "No closing quotation"),
    ],
)
def test_only_what_the_configuration_allows_can_be_registered(gateway, command, status, reason):
    refused = gateway.try_to_register("other", command, type="stdio")
    assert (refused.status_code, reason in error_of(refused)[2]) == (status, True)


def test_a_stored_command_that_is_no_longer_allowed_does_not_run(rig):
    register(rig.gateway(stdio=ALLOWED), "json", env={})
    stricter = rig.gateway()
    assert stricter.user().fails("local").code == "not_found"
    assert stricter.servers()["local"]["error"]["code"] == "forbidden"


def test_a_relative_path_is_refused_as_it_would_not_be_found(gateway):
    assert "relative path" in error_of(gateway.try_to_register("tm", "bin/tm", type="stdio"))[2]


def test_the_end_of_a_long_complaint_holds_no_half_of_a_key(gateway, alice):
    said = alice.fails(register(gateway, "json"), status=1, dots=1987).reply["stderr"]
    assert said.startswith("for [hidden]\n...")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_output_is_decoded_as_a_file_would_be(gateway, alice, encoding):
    name, output = register(gateway, "json"), "5 µg/mL".encode(encoding).hex()
    assert alice.raw(name, stdout=output).content[0].text == "5 µg/mL"
    reply = alice.fails(name, stdout=output, stderr=output, status=1).reply
    assert (reply["stdout"], reply["stderr"]) == ("5 µg/mL", "5 µg/mL")


@pytest.mark.parametrize(
    ("output", "unit"),
    [('{"unit": "µg/mL"}'.encode("cp1252"), "µg/mL"), (rb'{"unit": "g\ud83e"}', "g\ufffd")],
)
def test_json_output_that_is_not_utf_8_is_still_json(gateway, alice, output, unit):
    assert alice.call(register(gateway, "json"), stdout=output.hex()) == {"unit": unit}


@pytest.mark.parametrize(
    "said", ["\x1b[31mNo µ\x1b[0m", "µ" * 20_000 + "."], ids=["coloured", "cut inside a character"]
)
def test_error_output_stays_readable(gateway, alice, said):
    failure = alice.fails(
        register(gateway, "json"), stdout="", stderr=said.encode().hex(), status=1
    )
    assert failure.reply["stderr"] == said[-2000:]


def test_output_that_is_not_text_is_a_resource_without_the_key(gateway, alice):
    header = b"\x89PNG\r\n\x1a\n" + bytes(range(32))
    output = header + b"synthetic-licence-key"
    (content,) = alice.raw(register(gateway, "json"), stdout=output.hex()).content
    assert base64.b64decode(content.resource.blob) == header + b"[hidden]"
