"""What a model is told: the server's instructions, and the worked examples as prompts."""

import re

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import PromptReference
from worked_examples import PAGES, calls_in

pytestmark = pytest.mark.xdist_group("lab")

MODES = ["auto", "legacy"]


def tools_named(text):
    return set(re.findall(r"\b[a-z]+_[a-z_]+\b", text)) - {"job_id"}


def prompts_of(user):
    return {prompt.name: prompt for prompt in user.portal.call(user.client.list_prompts).prompts}


def text_of(user, name, **arguments):
    (message,) = user.portal.call(user.client.get_prompt, name, arguments).messages
    assert message.role == "user"
    return message.content.text


def worker_of(lab, *tools):
    asked = {"session_id": "screen", "tools": tools}
    made = lab.user("guided").http.post("/v1/sessions", json=asked).raise_for_status()
    return lab.user(token=made.json()["worker_token"])


@pytest.mark.parametrize("mode", MODES)
def test_the_instructions_fit_in_2_kb_and_name_only_real_tools(lab, mode):
    user = lab.user("guided", mode=mode)
    text = user.client.instructions
    assert len(text.encode()) <= 2000
    assert text.startswith("Name a session for each piece of work")
    topics = {"Files", "Lab folders", "Jobs", "Packages", "Undo", "Tools from code"}
    assert topics <= set(re.findall(r"^(.+?):", text, re.M))
    assert {"file_upload_link", "package_install"} <= tools_named(text) <= set(user.tools())


@pytest.mark.parametrize("mode", MODES)
def test_each_client_gets_its_own_instructions(lab, mode):
    pinned = lab.user("guided", session="rnaseq", mode=mode).client.instructions
    assert "leave the `session` argument out" in pinned and "Name a session" not in pinned
    assert "Name a session" in lab.user("guided", mode=mode).client.instructions
    assert tools_named(lab.user("guest", ["guests"], mode=mode).client.instructions) == set()


def test_a_worker_is_told_only_of_its_own_tools(lab):
    worker = worker_of(lab, "run_python", "file_read", "plot")
    assert "leave the `session` argument out" in worker.client.instructions
    assert tools_named(worker.client.instructions) == {"run_python", "file_read"}
    assert set(prompts_of(worker)) == {"differential_expression", "compound_descriptors"}
    assert 'Work in the session "screen".' in text_of(worker, "compound_descriptors")
    with pytest.raises(MCPError, match="Unknown prompt"):
        text_of(worker, "volcano_plot")


@pytest.mark.parametrize("mode", MODES)
def test_every_worked_example_is_a_prompt_with_the_code_that_is_tested(lab, mode):
    user = lab.user("guided", mode=mode)
    texts = {prompt.title: text_of(user, name) for name, prompt in prompts_of(user).items()}
    for page in ("examples.md", "analyses.md"):
        headings = set(re.findall(r"^## (.*)", (PAGES / page).read_text(), re.M)) - {"As prompts"}
        for heading in headings:
            for tool, arguments in calls_in(page, heading):
                assert arguments.get("code", tool) in texts[heading]
    assert all("find mine or name a new one" in text for text in texts.values())


def test_a_prompt_takes_the_session_and_the_file(lab):
    user = lab.user("guided")
    text = text_of(user, "volcano_plot", session="RNA seq", path='5 µM {"x"}.csv')
    assert 'Work in the session "RNA seq". My input is "5 µM {\\"x\\"}.csv".' in text
    assert "My input" not in text_of(user, "volcano_plot", session="", path="")
    assert user.call("session_list", query="RNA seq")["sessions"] == []
    asked = PromptReference(name="volcano_plot"), {"name": "path", "value": "de"}
    assert user.portal.call(user.client.complete, *asked).completion.values == []
