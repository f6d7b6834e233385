"""The Access tab, and the same in the admin API and `labrack admin`: rules, and revoking."""

import pytest
from page_reader import Reader
from toy_upstream import Toy

from labrack_cli.commands.admin import admin
from labrack_shared.errors import NotFound
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.workspace.layout import DataFolder
from labrack_shared.workspace.people import People

pytestmark = pytest.mark.xdist_group("web")

REVOKE = "Revoke all their tokens"
FILE_RULES = [
    {"tool": "eln_w*", "allowed_groups": ["operators"]},
    {"server": "gone", "allowed_groups": ["students"]},
]


@pytest.fixture
def gateway(rig):
    return rig.gateway(acl=FILE_RULES)


@pytest.fixture
def root(gateway):
    reader = Reader(gateway, "root", ["admin"])
    yield reader
    reader.http.close()


@pytest.fixture
def eln(rig, gateway):
    gateway.register("eln", f"{rig.serve(Toy(tools=['echo', 'wait']).app()).url}/mcp")


@pytest.fixture
def bob(gateway):
    client = gateway.http(gateway.token("bob"))
    assert works(client)
    return client


def works(client):
    return client.get("/v1/connections").status_code == 200


def mistake(reader):
    (name,) = reader.page.xpath("//*[@aria-invalid][@aria-describedby='mistake'][@autofocus]/@name")
    return name, reader.texts("//*[@id='mistake']")[0]


def effects(reader):
    return [(row[0].split()[0], row[2]) for row in reader.rows()]


def test_rules_are_set_changed_and_removed(gateway, root, eln):
    alice = gateway.user()
    assert list(alice.tools()) == ["eln_echo"]
    root.follow("Access").follow("Change", "eln_wait")
    assert root.page.xpath("//input[@checked]/@value") == ["operators"]
    root.press("Set rule", group=["scientists", "admin"]).press("Set rule", name="eln_e*")
    assert root.texts("//*[@role='status']")[0] == "“eln_e*” is now for nobody."
    assert list(alice.tools()) == ["eln_wait"]
    assert root.rows(2) == [
        ["eln_echo eln", "nobody", "eln_e*", "Change"],
        ["eln_wait eln", "admin, scientists", "eln_wait", "Change"],
    ]
    root.press("Remove", "eln_e*")
    assert list(alice.tools()) == ["eln_echo", "eln_wait"]
    root.press("Set rule", name="eln_ecko", group=["students"])
    assert mistake(root) == (
        "name",
        "There is no tool or server “eln_ecko”. Did you mean “eln_echo”?",
    )
    assert root.page.xpath("//input[@checked]/@value") == ["students"]


def test_a_rule_that_decides_nothing_does_not_look_active(rig, gateway, root, eln):
    gateway.register("down", rig.dead_url(), allowed_groups=None)
    for name in ("eln_wait", "down_*"):
        gateway.allow(name, "admin")
    assert ("eln", "active Decides for 1 tool. Overridden for 1 more by eln_wait.") in effects(
        root.follow("Access")
    )
    gateway.allow("eln", "admin")
    root.press("Set rule", name="uniprt_*")
    assert "The rule has no effect now. It matches no tool." in root.texts("//*[@role='alert']")
    assert effects(root) == [
        ("down_*", "unknown It may decide for tools of down, which are not all known here."),
        ("eln", "active Decides for 1 tool. Overridden for 1 more by eln_wait."),
        ("eln_wait", "active Decides for 1 tool."),
        ("uniprt_*", "no match It matches no tool."),
        ("eln", "overridden Replaced by a later rule for the same name."),
        ("eln_w*", "overridden Overridden for all its tools by eln_wait."),
        ("gone", "no match There is no such server."),
    ]


def test_an_unknown_group_is_questioned_and_can_be_confirmed(gateway, root, eln):
    def allowed():
        return gateway.servers()["eln"]["allowed_groups"]

    gateway.user("carol", ["core facility"]).tools()
    root.follow("Access").press("Set rule", name="eln", groups="scientists students")
    assert "one group, not “scientists” and “students”" in mistake(root)[1]
    root.press("Set rule", groups="Students", confirmed="scientists students")
    assert mistake(root) == (
        "groups",
        "labrack has seen no group “Students”. Did you mean “students”?",
    )
    assert allowed() == ["scientists"]
    root.press("Set rule", groups="core facility, students")
    assert allowed() == ["core facility", "students"]
    root.press("Set rule", name="eln", groups="new lab").press("Set rule", confirmed="new lab")
    assert allowed() == ["new lab"]
    assert root.rows()[0][1] == "new lab (no member seen)"


@pytest.mark.heavy
def test_thousands_of_tools_come_a_page_at_a_time_and_can_be_found(rig, gateway, root):
    paths = {f"/{n}": {"get": {"operationId": f"op{n:04}"}} for n in range(2000)}
    document = {"openapi": "3.1.0", "info": {"title": "", "version": "1"}, "paths": paths}
    gateway.register("api", rig.dead_url(), type="http", openapi=document)
    assert len(root.follow("Access").rows(2)) == 50
    assert len(root.page.xpath("//*")) < 1000
    assert root.follow("Next").rows(2)[0][0] == "api_op0050 api"
    root.press("Find", find="OP199").follow("Change", "api_op1999").press("Set rule", group=[])
    assert root.press("Find", find="op1999").rows(2) == [
        ["api_op1999 api", "nobody", "api_op1999", "Change"]
    ]


def test_the_page_questions_a_name_and_a_reload_revokes_nothing(gateway, root, bob):
    unused = gateway.http(gateway.token("Bob"))
    assert root.follow("Access").page.xpath("//*[@id='revoke-user']/*/@value") == ["bob", "root"]
    root.press(REVOKE, user=gateway.token("bob"))
    assert mistake(root) == ("user", "That is a token, not a user's name.")
    root.press(REVOKE, user="Bob")
    assert mistake(root)[1].endswith("“bob” is another user, and keeps their access.")
    root.press(REVOKE, confirmed="Bob")
    assert "“bob” is another user, and keeps their access." in root.texts("//*[@role='alert']")
    assert (works(unused), works(bob)) == (False, True)
    root.press(REVOKE, user="bob")
    assert "Every local token of “bob” is revoked." in root.text
    renewed = gateway.http(gateway.token("bob"))
    assert "is revoked" not in root.open(str(root.response.url)).text
    assert (works(bob), works(renewed)) == (False, True)


def test_the_api_revokes_the_exact_name_and_says_who_keeps_their_access(gateway, bob):
    def revoke(user):
        reply = gateway.admin.post("/v1/admin/tokens/revoke", json={"user": user})
        return reply.raise_for_status().json()

    People(DataFolder(gateway.data_dir)).note(Caller("https://id.example", "7", "carol"))
    unused = gateway.http(gateway.token("bobb"))
    for name in ("Bob", "bob ", "bobb", "carol"):
        unseen, spared = revoke(name)["warnings"]
        assert "has seen no local user" in unseen and "keeps their access" in spared
    assert (works(unused), works(bob)) == (False, True)
    for name in ("zoe", "labrack_worker_1"):
        assert revoke(name)["warnings"] == [f"labrack has seen no local user “{name}”."]
    assert revoke(Caller(LOCAL_ISSUER, "bob").user_id) == {"user": "bob", "warnings": []}
    assert not works(bob)


def test_the_commands_refuse_or_warn_alike(rig, gateway, eln, bob, capsys):
    def warnings(*words):
        where = ["--url", gateway.url, "--token", gateway.token("root", ["admin"])]
        admin([*words, *where], result_action="return_value")
        return capsys.readouterr().err

    with pytest.raises(NotFound, match="Did you mean “bob”"):
        warnings("remove-user", "Bob", "--yes")
    assert "“bob” is another user" in warnings("revoke", "Bob")
    register = ("register", "lims", rig.dead_url(), "--replace", "--group")
    assert "Did you mean “students”?" in warnings(*register, "Students")
    assert "Warning" not in warnings(*register, "students")
    assert "that is one group" in warnings("acl", "eln", "--group", "scientists students")
    assert "It matches no tool" in warnings("acl", "elm_*", "--nobody")
    assert "Warning" not in warnings("acl", "eln", "--group", "students") + warnings(
        "revoke", "bob"
    )


@pytest.mark.parametrize("command", ["KEY=SECRET tool", "'tool --key SECRET'"])
def test_a_mistyped_command_puts_no_secret_in_the_audit(gateway, command):
    gateway.try_to_register("tool", command, type="stdio")
    assert gateway.audit()[-1]["details"]["endpoint"] in ("KEY", "tool")
