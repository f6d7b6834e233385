"""docker-compose.yml on a real engine, with images built from deploy/Dockerfile.

The tests join the engine's network namespace: the published ports are there, and no route out is.
"""

import asyncio
import ctypes
import json
import os
import re
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from docker_engine import BASE_IMAGE, docker_engine  # noqa: F401 - a fixture
from lab import NOWHERE, SERVICES, Lab
from ruamel.yaml import YAML

from labrack_cli.client import GatewayClient
from labrack_cli.commands.demo import journey, synthetic_proteins
from labrack_shared.testing import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("docker"), pytest.mark.timeout(900)]

ROOT = Path(__file__).parent.parent
COMPOSE = ROOT / ".cache/compose/bin/docker-compose"
PROJECT = "labrack-test"
PREFIX = f"{PROJECT}/"
SERVERS = ("research", "hpc", "sandbox")
OURS = ("gateway", *SERVERS, "redis")
PUBLIC_URL = "https://localhost"
CLONE_NEWNET = 0x40000000


class Composed(Lab):
    """A lab whose `start` and `stop` are `docker compose up` and `down`."""

    url = "http://127.0.0.1:8000"

    def __init__(self, folder, engine):
        settings = {"stdio": {"allowed_commands": ["cat"]}}
        for service in (*SERVICES, "SEARXNG"):
            section, _, key = f"{service.lower()}_url".partition("_")
            settings.setdefault(section, {})[key] = NOWHERE
        super().__init__(folder, settings)
        (folder / "labrack.yaml").chmod(0o644)
        self.engine = engine
        self.env = {
            "PATH": os.environ["PATH"],
            "DOCKER_HOST": engine.url,
            "COMPOSE_PROJECT_NAME": PROJECT,
        }
        self.variables = {
            "COMPOSE_PROFILES": "tls",
            "LABRACK_PUBLIC_URL": PUBLIC_URL,
            "LABRACK_CONFIG": str(folder / "labrack.yaml"),
            "IMAGE_PREFIX": PREFIX,
            "CADDY_IMAGE": f"{PREFIX}caddy",
        }
        self._tokens = {}

    def compose(self, *arguments, variables=None, env_file=os.devnull):
        command = [COMPOSE, f"--env-file={env_file}", *arguments]
        return run(command, self.env | (self.variables if variables is None else variables))

    def start(self):
        try:
            self.compose("up", "--detach", "--wait", "--no-build", "--pull=never")
        except AssertionError as error:
            error.add_note(self.compose("logs", "--tail=30"))
            raise

    def stop(self):
        self.compose("down")

    def erase(self):
        self.compose("down", "--volumes", "--remove-orphans", "--timeout=0")

    def container(self, service):
        labels = [
            f"com.docker.compose.project={PROJECT}",
            f"com.docker.compose.service={service}",
        ]
        (found,) = self.engine.client.containers.list(filters={"label": labels})
        return found

    def inside(self, service, *command):
        status, output = self.container(service).exec_run(list(command))
        return status, output.decode().strip()

    def token(self, name, groups=("scientists",)):
        if name not in self._tokens:
            command = ("labrack", "token", name, f"--group={','.join(groups)}")
            self._tokens[name] = self.compose("exec", "-T", "gateway", *command).strip()
        return self._tokens[name]


def run(command, env):
    done = subprocess.run(
        command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def in_network_of(pid):
    """Moves this thread, and the threads and processes that it starts."""

    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    with open("/proc/thread-self/ns/net") as home, open(f"/proc/{pid}/ns/net") as other:
        enter(other)
        try:
            yield
        finally:
            enter(home)


@pytest.fixture(scope="module")
def composed(docker_engine, tmp_path_factory):  # noqa: F811
    assert (ROOT / ".cache/images/done").exists(), "Run scripts/heavy/images.sh first."
    lab = Composed(tmp_path_factory.mktemp("compose"), docker_engine)
    with in_network_of(docker_engine.process.pid):
        run(["deploy/offline/build", BASE_IMAGE, ".cache/images", PREFIX], docker_engine.env)
        lab.erase()
        try:
            with lab:
                yield lab
        finally:
            lab.erase()


def test_the_demo_runs_through_it(composed, tmp_path, capsys):
    fasta, figure = tmp_path / "synthetic.fasta", tmp_path / "hits.png"
    fasta.write_text(proteins := synthetic_proteins())
    alice, bob = (
        GatewayClient(url=composed.url, token=composed.token(n)) for n in ("alice", "bob")
    )
    asyncio.run(journey(alice, bob, fasta, proteins[: proteins.index("\n>")], figure))
    hits = re.findall(r"(\S+) +(\S+)% identical", capsys.readouterr().out)
    assert hits[:2] == [("family_100", "100.0"), ("family_95", "95.0")]
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_nextflow_and_r_run_on_the_same_files(composed):
    alice = composed.user("alice", session="pipeline")
    alice.put("contigs.fasta", b">synthetic_1\nGGCCGGCCAT\n>synthetic_2\nATATATATGC\n")
    alice.result(
        "pipeline_run", pipeline="sequence_stats", params={"input": "contigs.fasta", "outdir": "s"}
    )
    code = 't <- read.delim("s/sequence_stats.tsv"); plot(t$n50); cat(t$sequences, t$gc_percent)'
    ran = alice.result("run_r", code=code)
    assert ran["stdout"] == "2 50"
    assert alice.get(ran["files"][0]).startswith(b"\x89PNG")


def test_code_calls_tools_of_another_container(composed):
    alice = composed.user("alice", session="code")
    alice.put("note.txt", b"synthetic")
    code = "from labrack import tools; print(*(e['path'] for e in tools.file_list()['entries']))"
    assert alice.result("run_python", code=code)["stdout"] == "note.txt\n"


@pytest.mark.parametrize("service", ["gateway", "research", "hpc", "sandbox"])
def test_an_image_knows_every_parts_settings(composed, service):
    status, said = composed.inside(service, "env", "LABRACK_NO_SUCH=1", f"labrack-{service}")
    assert status and "Unknown setting LABRACK_NO_SUCH" in said


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        ("gateway", {"labrack_gateway", "redis"}),
        ("research", {"labrack_research", "fastmcp", "chromadb", "pandas", "blastp"}),
        ("hpc", {"labrack_hpc", "fastmcp", "faster_whisper", "blastp", "java", "nextflow", "git"}),
        ("sandbox", {"labrack_sandbox", "fastmcp", "pandas", "scipy"}),
    ],
)
def test_an_image_has_only_what_its_package_needs(composed, service, expected):
    # R and bubblewrap are not among these, because the tests' base image has them already.
    # Of the other parts it has only the settings.
    names = "labrack_gateway.app labrack_research.server labrack_hpc.server labrack_sandbox.server"
    names += " redis fastmcp chromadb"
    names += " pandas scipy faster_whisper blastp java nextflow git mvn uv redis-server"
    look = (
        "import importlib.util, shutil, sys\n"
        "print(*(n for n in sys.argv[1:] if shutil.which(n) or importlib.util.find_spec(n)))"
    )
    _, found = composed.inside(service, "python", "-c", look, *names.split())
    assert {name.partition(".")[0] for name in found.split()} == expected


@pytest.mark.parametrize("service", OURS)
def test_a_container_is_healthy_and_has_no_rights(composed, service):
    facts = composed.container(service).attrs
    assert facts["State"]["Health"]["Status"] == "healthy"
    assert not facts["HostConfig"]["Privileged"]
    binds = [mount["Destination"] for mount in facts["Mounts"] if mount["Type"] == "bind"]
    assert binds == ([] if service == "redis" else ["/etc/labrack.yaml"])
    published = [port for port, at in facts["NetworkSettings"]["Ports"].items() if at]
    assert published == (["8000/tcp"] if service == "gateway" else [])

    status = Path(f"/proc/{facts['State']['Pid']}/status").read_text()
    process = dict(re.findall(r"(\w+):\s+(\S+)", status))
    rights = [process[name] for name in ("Uid", "CapBnd", "NoNewPrivs", "Seccomp")]
    assert rights == ["10001", "0" * 16, "1", "2"]


def test_the_health_check_fails_for_a_refusal_or_a_closed_port(composed):
    assert composed.inside("hpc", "answers", "8000", "/healthz")[0] == 0
    assert composed.inside("hpc", "answers", "8000", "/mcp")[0] == 1
    assert composed.inside("hpc", "answers", "9", "/healthz")[0] == 1


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_has_none_of_the_gateways_keys_or_state(composed, server):
    composed.user("alice").call("file_list")

    def private_files(service):
        """As the host's root sees them, so that permissions hide nothing."""
        root = Path(f"/proc/{composed.container(service).attrs['State']['Pid']}/root")
        folders = ("data/keys", "data/audit", "data/gateway", "run/redis")
        return {file.name for folder in folders for file in (root / folder).iterdir()}

    own = private_files("gateway")
    assert {"assertions.key", "tokens.key", "vault.key", "socket"} <= own
    assert any(name.endswith(".jsonl") for name in own)
    assert private_files(server) == set()
    assert "busy" in composed.inside(server, "mv", "/data/keys", "/data/aside")[1]
    assert composed.inside(server, "test", "-r", "/data/trust/gateway.pub")[0] == 0


def test_redis_is_on_no_network(composed):
    assert list(composed.container("redis").attrs["NetworkSettings"]["Networks"]) == ["none"]
    assert composed.inside("redis", "redis-cli", "-e", "ping")[0] == 1


def test_the_sandbox_service_reaches_only_the_gateway(composed):
    def network_of(service):
        (joined,) = composed.container(service).attrs["NetworkSettings"]["Networks"].values()
        return joined

    def reaches(service, address, port):
        return composed.inside(
            service, "timeout", "3", "bash", "-c", f": >/dev/tcp/{address}/{port}"
        )

    own = composed.engine.client.networks.get(network_of("sandbox")["NetworkID"])
    assert own.attrs["Internal"]
    members = {container.labels["com.docker.compose.service"] for container in own.containers}
    assert members == {"gateway", "sandbox"}
    assert run(["ip", "-4", "address", "show", f"br-{own.id[:12]}"], os.environ) == ""

    research = network_of("research")
    with socket.create_server(("0.0.0.0", 0)) as on_the_host:
        port = on_the_host.getsockname()[1]
        for target in ((research["Gateway"], port), (research["IPAddress"], 8000)):
            assert reaches("hpc", *target)[0] == 0
            assert reaches("sandbox", *target)[0] != 0
    assert reaches("sandbox", "gateway", 8000)[0] == 0


def test_links_and_metadata_lead_through_tls_at_the_public_url(composed):
    status, authority = composed.inside(
        "proxy", "cat", "/data/caddy/pki/authorities/local/root.crt"
    )
    assert status == 0, authority
    alice = composed.user("alice", session="tls")
    link = alice.call("file_upload_link", path="plate.csv")["url"]
    assert link.startswith(f"{PUBLIC_URL}/")
    with httpx2.Client(verify=ssl.create_default_context(cadata=authority), timeout=60) as https:
        https.put(link, content=b"well,od\nA1,0.4\n").raise_for_status()
        refusal = https.post(f"{PUBLIC_URL}/mcp").headers["www-authenticate"]
        metadata = https.get(re.search(r'resource_metadata="(.*?)"', refusal)[1]).json()
        assert metadata["resource"] == f"{PUBLIC_URL}/mcp"
        assert https.get("http://localhost/login").headers["location"] == f"{PUBLIC_URL}/login"
        # These are for Keycloak, which is not running.
        for start in ("", "/.well-known/oauth-authorization-server"):
            assert https.get(f"{PUBLIC_URL}{start}/auth/realms/labrack").status_code == 502
    assert alice.get("plate.csv") == b"well,od\nA1,0.4\n"


def test_the_file_builds_these_images_and_adds_nothing_unasked(composed):
    services = json.loads(composed.compose("config", "--format=json", variables={}))["services"]
    built = {name: (s["build"]["dockerfile"], s["build"]["target"]) for name, s in services.items()}
    assert built == {name: ("deploy/Dockerfile", name) for name in OURS}
    assert [port["host_ip"] for port in services["gateway"]["ports"]] == ["127.0.0.1"]


def test_the_example_variables_connect_every_profile(composed, tmp_path):
    example = (ROOT / "deploy/env.example").read_text()
    (tmp_path / "env").write_text(re.sub(r"(?m)^#(?=[A-Z])", "", example))
    text = composed.compose("config", variables={}, env_file=tmp_path / "env")
    services = YAML(typ="safe").load(text)["services"]
    assert {name for name in services if "ports" in services[name]} == {"gateway", "proxy"}
    given = {name: service.get("environment", {}) for name, service in services.items()}
    issuer = f"{given['keycloak']['KC_HOSTNAME']}/realms/labrack"
    assert given["gateway"]["LABRACK_OIDC_ISSUER"] == issuer
    assert httpx2.URL(given["research"]["LABRACK_SEARXNG_URL"]).host in services
    assert not re.search("password|secret", json.dumps(given), re.IGNORECASE)


@pytest.fixture(scope="module")
def assert_intact(composed):
    """Leaves files, a registration and ACLs in the lab, and gives a check that they are there."""
    admin, alice = composed.user("root", ["admin"]), composed.user("alice", session="kept")
    alice.put("uploaded.txt", b"by the gateway")
    alice.result("run_python", code="open('computed.txt', 'w').write('by the sandbox')")
    tool = {"name": "echo", "type": "stdio", "protocol": "json", "endpoint": "cat"}
    admin.http.post("/v1/admin/tools/register", json=tool).raise_for_status()
    for name, group in (("echo", "scientists"), ("calculate", "admin")):
        rule = {"allowed_groups": [group]}
        admin.http.put(f"/v1/admin/tools/{name}/acl", json=rule).raise_for_status()

    def check():
        alice = composed.user("alice", session="kept")  # With the token from before.
        assert alice.get("computed.txt") == b"by the sandbox"
        read = alice.result("run_python", code="print(open('uploaded.txt').read())")
        assert read["stdout"] == "by the gateway\n"
        assert eventually(lambda: "echo" in alice.tools())
        assert alice.call("echo", well="A1") == {"well": "A1"}
        assert alice.fails("calculate", expression="1 + 1").code == "not_found"
        assert composed.inside("gateway", "grep", "-r", "admin/register", "/data/audit")[0] == 0

    return check


def test_new_containers_find_files_registrations_and_acls(composed, assert_intact):
    before = {composed.container(service).id for service in OURS}
    composed.compose("kill", "redis")  # So that it cannot save on its way out.
    composed.stop()
    composed.start()
    assert before.isdisjoint(composed.container(service).id for service in OURS)
    assert_intact()


def test_the_manuals_backup_restores_a_lab_whose_volumes_are_gone(
    composed, assert_intact, tmp_path
):
    section = (ROOT / "docs/hosting/backup.md").read_text().partition("## With containers")[2]
    for theirs, ours in (
        ("docker compose start", ""),  # It would only be erased.
        ("docker compose", f"{COMPOSE} --env-file={os.devnull}"),
        ("docker run", "docker run --pull never"),
        ("project=labrack", f"project={PROJECT}"),
        ("debian:bookworm-slim", BASE_IMAGE),
        ("/srv/backup", str(tmp_path)),
    ):
        section = section.replace(theirs, ours)
    back_up, restore = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]

    run(["bash", "-ec", back_up], composed.env | composed.variables)
    composed.erase()
    assert composed.engine.client.volumes.list(filters={"name": PROJECT}) == []
    run(["bash", "-ec", restore], composed.env | composed.variables)
    assert_intact()
