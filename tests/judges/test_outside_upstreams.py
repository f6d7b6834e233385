"""Other people's MCP servers behind the gateway, used by a client of each era."""

import json
import shlex
from functools import partial

import mcp_types as types
import psutil
import pytest
from judges.outside_programs import HERE, python_of, server_everything, serving

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("judges")]

ERAS = ("2026-07-28", "legacy")


def ask(user, method, *arguments, **options):
    return user.portal.call(partial(getattr(user.client, method), *arguments, **options))


def with_progress(user, tool, **arguments):
    steps = []

    async def note(done, total, message):
        steps.append((done, total))

    return ask(user, "call_tool", tool, arguments, progress_callback=note), steps


def answering(**content):
    async def answer(context, params):
        return types.ElicitResult(action="accept", content=content)

    return answer


@pytest.fixture(scope="module")
def old_server():
    with serving(python_of("mcp1"), "mcp1_upstream.py") as url:
        yield url


@pytest.mark.parametrize("transport", ["mcp", "sse", "stdio"])
def test_mcp_1_as_an_upstream(lab, register, old_server, transport):
    if transport == "stdio":
        command = shlex.join([python_of("mcp1"), str(HERE / "mcp1_upstream.py")])
        register("old", type="stdio", endpoint=command)
    else:
        register("old", type="mcp", endpoint=f"{old_server}/{transport}")

    for era in ERAS:
        alice = lab.user(mode=era)
        assert alice.tools().keys() >= {"old_dilute", "old_label"}
        result, steps = with_progress(alice, "old_dilute", stock=10, factor=4)
        assert result.structured_content == {"concentration": 2.5}
        assert steps == [(1, 2)]
        failed = alice.raw("old_dilute", stock=10, factor=0)
        assert failed.is_error
        assert "division by zero" in failed.content[0].text

        (shelf,) = ask(alice, "list_resources").resources
        assert ask(alice, "read_resource", shelf.uri).contents[0].text == "Primers"
        prompt = ask(alice, "get_prompt", "old_protocol", {"assay": "qPCR"})
        assert prompt.messages[0].content.text == "Write a protocol for qPCR."

    asked = lab.user(mode="legacy", elicitation_callback=answering(label="A1"))
    assert asked.raw("old_label").content[0].text == "A1"
    # A client of the new era cannot be asked in mid-call. It gets an error, and does not hang.
    assert lab.user(elicitation_callback=answering(label="A1")).raw("old_label").is_error


@pytest.mark.parametrize("era", ERAS)
def test_server_everything_over_stdio(lab, register, era):
    register("all", type="stdio", endpoint=server_everything())
    alice = lab.user(mode=era)

    assert alice.tools().keys() >= {"all_echo", "all_get-sum", "all_trigger-sampling-request"}
    assert alice.raw("all_echo", message="5 µM\n").content[0].text == "Echo: 5 µM\n"
    assert "is 5." in alice.raw("all_get-sum", a=2, b=3).content[0].text
    assert "image" in [part.type for part in alice.raw("all_get-tiny-image").content]
    weather = alice.raw("all_get-structured-content", location="Chicago")
    assert weather.structured_content == json.loads(weather.content[0].text)
    _, steps = with_progress(alice, "all_trigger-long-running-operation", duration=0.3, steps=3)
    assert steps == [(1, 3), (2, 3), (3, 3)]

    document = ask(alice, "list_resources").resources[0]
    assert ask(alice, "read_resource", document.uri).contents[0].text.startswith("#")
    templates = ask(alice, "list_resource_templates").resource_templates
    (template,) = (each.uri_template for each in templates if "/text/" in each.uri_template)
    seventh = ask(alice, "read_resource", template.format(resourceId=7))
    assert seventh.contents[0].text.startswith("Resource 7")
    link = alice.raw("all_get-resource-links", count=2).content[-1]
    assert ask(alice, "read_resource", link.uri).contents[0].text.startswith("Resource 2")

    prompt = ask(alice, "get_prompt", "all_args-prompt", {"city": "Basel"})
    assert "Basel" in prompt.messages[0].content.text
    reference = types.PromptReference(name="all_completable-prompt")
    offered = ask(alice, "complete", reference, {"name": "department", "value": "En"})
    assert offered.completion.values == ["Engineering"]


def test_server_everything_asks_the_caller(lab, register):
    async def sample(context, params):
        reply = types.TextContent(text=params.messages[0].content.text.upper())
        return types.CreateMessageResult(role="assistant", content=reply, model="a test double")

    register("all", type="stdio", endpoint=server_everything())
    alice = lab.user(
        mode="legacy", sampling_callback=sample, elicitation_callback=answering(name="Alice")
    )

    sampled = alice.raw("all_trigger-sampling-request", prompt="lysozyme")
    assert "LYSOZYME" in sampled.content[0].text
    assert "Name: Alice" in alice.raw("all_trigger-elicitation-request").content[1].text


def test_server_everything_gets_a_clean_environment_and_ends_when_removed(lab, register, admin):
    register("all", type="stdio", endpoint=server_everything())

    variables = json.loads(lab.user().raw("all_get-env").content[0].text)
    assert "LABRACK_UNIPROT_URL" in lab.env
    assert "PATH" in variables
    assert not [name for name in variables if name.startswith(("LABRACK", "PYTEST"))]

    built_in = lab.servers().values()
    children = psutil.Process(lab.process.pid).children()
    servers = [child for child in children if child not in built_in]
    assert servers
    admin.delete("/v1/admin/tools/all").raise_for_status()
    assert psutil.wait_procs(servers, timeout=60)[1] == []
