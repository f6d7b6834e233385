"""Claude Code and Codex themselves, given the settings that `labrack up` prints.

They run with no account and no route out. A test double stands in for their models.
"""

import base64
import io
import json
import os
import re

import httpx2
import pytest
from judges.closed_computer import ClosedComputer
from judges.keycloak_server import Browser
from judges.model_double import ModelDouble
from PIL import Image

from labrack_shared.protocol.guidance import NAME_A_SESSION
from labrack_shared.testing import eventually

pytestmark = pytest.mark.heavy

PREFIX = "mcp__labrack"


def printed_for(client, lab):
    printed = eventually(lambda: "Ctrl-C" in lab.printed and lab.printed)
    return re.search(rf"^{client}, .*:\n((?:.+\n)+)", printed, re.M)[1]


def printed_token(lab):
    return re.search(r"Token: (\S+)", lab.printed)[1]


@pytest.fixture
def model():
    with ModelDouble() as double:
        yield double


def claude_starts(computer, model):
    """What Claude Code says that it has, in another folder than the one it was set up in."""
    computer.environment |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "for-the-double",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    (project := computer.home / "project").mkdir(exist_ok=True)
    process = computer.start("claude --print hello --output-format stream-json --verbose", project)
    printed, _ = process.communicate()
    started = [json.loads(line) for line in printed.splitlines() if '"subtype":"init"' in line]
    assert started, printed
    return started[0]


def claude_tools(started):
    return {name.removeprefix(f"{PREFIX}__") for name in started["tools"] if PREFIX in name}


def codex_tools(computer, model, settings=""):
    """Runs one turn, and returns those of labrack's tools that Codex offers its model."""
    (config := computer.home / ".codex/config.toml").parent.mkdir(exist_ok=True)
    config.write_text(
        'model = "double"\nmodel_provider = "double"\n'
        f'model_providers.double = {{ name = "double", base_url = "{model.url}" }}\n'
        + (settings or config.read_text())
        # Codex otherwise starts without a slow server, and asks a person before a call.
        + '\nrequired = true\nstartup_timeout_sec = 120\ndefault_tools_approval_mode = "approve"\n'
    )
    computer.run("codex exec --skip-git-repo-check hello")
    (ours,) = (group for group in model.requests[0]["tools"] if group.get("name") == PREFIX)
    return {tool["name"] for tool in ours["tools"]}


@pytest.mark.xdist_group("judges")
class TestWithAToken:
    @pytest.fixture
    def computer(self, lab, model, tmp_path):
        with ClosedComputer(tmp_path, [lab.port, model.server_port]) as closed:
            yield closed

    def test_claude_code_gets_the_tools_prompts_and_instructions(self, lab, computer, model):
        computer.run(printed_for("Claude Code", lab))

        started = claude_starts(computer, model)

        owner = lab.user(token=printed_token(lab))
        assert claude_tools(started) == owner.tools().keys() >= {"run_python"}
        prompts = lab.portal.call(owner.client.list_prompts).prompts
        assert prompts
        assert {f"{PREFIX}__{prompt.name}" for prompt in prompts} <= set(started["slash_commands"])
        assert json.dumps(NAME_A_SESSION)[1:-1] in json.dumps(model.requests)

    def test_codex_gets_the_tools_and_shows_its_model_a_figure(self, lab, computer, model):
        code = "from PIL import Image; print('drawn'); Image.new('RGB', (40, 40), 'red')"
        call = {"type": "function_call", "call_id": "1", "namespace": PREFIX, "name": "run_python"}
        model.outputs = [call | {"arguments": json.dumps({"code": code, "session": "codex"})}]

        tools = codex_tools(computer, model, printed_for("Codex", lab))

        owner = lab.user(token=printed_token(lab))
        assert tools == owner.tools().keys() >= {"run_python"}
        _duration, text, image = model.requests[-1]["input"][-1]["output"]
        assert json.loads(text["text"])["stdout"] == "drawn\n"
        png = base64.b64decode(image["image_url"].removeprefix("data:image/png;base64,"))
        assert Image.open(io.BytesIO(png)).convert("RGB").getcolors() == [(1600, (255, 0, 0))]


@pytest.mark.xdist_group("keycloak")
class TestWithALogin:
    @pytest.fixture
    def lab(self, lab_with_login):
        return lab_with_login

    @pytest.fixture
    def computer(self, lab, keycloak, model, tmp_path):
        ports = [lab.port, keycloak.http.base_url.port, model.server_port]
        with ClosedComputer(tmp_path, ports) as closed:
            yield closed

    @pytest.fixture
    def log_in(self, lab, keycloak, computer):
        """Runs a command that shows a login's address. Returns the tools that its user has."""
        name = f"user{len(keycloak.admin('GET', '/users').json())}"
        keycloak.add_user(name, "scientists")

        def log_in(command):
            # Claude Code logs in only for a person at a terminal.
            keyboard, terminal = os.openpty()
            with open(keyboard, "wb"), open(terminal, "rb") as stdin, Browser(name) as browser:
                process = computer.start(command, stdin=stdin)
                shown = next(line for line in process.stdout if keycloak.issuer in line)
                callback = browser.log_in(re.search(r"http://[!-~]+", shown)[0])
                computer.call(httpx2.get, callback, verify=False, trust_env=False, timeout=60)
                printed, _ = process.communicate()
                assert (process.returncode, browser.asked) == (0, ["password", "consent"]), printed
                return lab.user(token=keycloak.log_in(browser)["access_token"]).tools().keys()

        return log_in

    def test_claude_code(self, lab, computer, model, log_in):
        computer.run(printed_for("Claude Code", lab))
        tools = log_in("claude mcp login labrack --no-browser")
        stored = computer.home / ".claude/.credentials.json"
        first = expire(stored, "expiresAt")

        assert claude_tools(claude_starts(computer, model)) == tools >= {"run_python"}
        assert access_token(stored) != first

    @pytest.mark.parametrize("option", ["", "--oauth-client-registration dcr"])
    def test_codex(self, lab, computer, model, log_in, option):
        tools = log_in(f"{printed_for('Codex', lab).strip()} {option}")
        stored = computer.home / ".codex/.credentials.json"
        first = expire(stored, "expires_at")

        assert codex_tools(computer, model) == tools >= {"run_python"}
        assert access_token(stored) != first


def access_token(stored):
    return re.search(r'"access_?token":\s*"(.+?)"', stored.read_text(), re.I)[1]


def expire(stored, key):
    """Makes a client take its stored access token for an old one, and returns that token."""
    text, changed = re.subn(rf'"{key}":\s*\d+', f'"{key}":1000', stored.read_text())
    assert changed == 1
    stored.write_text(text)
    return access_token(stored)
