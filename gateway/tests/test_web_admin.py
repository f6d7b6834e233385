"""The administrators' pages, and the search of the audit log behind two of them."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from page_reader import Reader
from toy_upstream import Toy

from labrack_portal.page import MODULES

pytestmark = pytest.mark.xdist_group("web")
TODAY = datetime.now(UTC).date()


@pytest.fixture
def gateway(rig):
    return rig.gateway(acl=[{"tool": "eln_w*", "allowed_groups": ["operators"]}])


@pytest.fixture
def root(gateway):
    reader = Reader(gateway, "root", ["admin"])
    yield reader
    reader.http.close()


@pytest.fixture
def eln(rig):
    return f"{rig.serve(Toy(tools=['echo', 'wait']).app()).url}/mcp"


def test_they_are_for_administrators_alone(gateway):
    alice = gateway.browser(gateway.token("alice"), origin=gateway.url)
    assert "Administration" not in alice.get("/").text
    routes = [route for module in MODULES for route in module.router.routes]
    for route in (route for route in routes if route.path.startswith("/admin")):
        assert alice.request(*route.methods, route.path).status_code == 403, route.path
    for path in ("/v1/admin/audit", "/v1/admin/usage"):
        assert alice.get(path).status_code == 403


def write_day(gateway, days_ago, calls, action="tools/call"):
    day = TODAY - timedelta(days_ago)
    lines = [
        {"format": 1, "time": f"{day}T{hour:02}:00:00Z", "user": user, "user_id": f"id-{user}"}
        | {"session_id": "<i>", "multi_agent_session_id": None, "action": action}
        | {"target": tool, "outcome": outcome, "ms": 1500}
        for hour, user, tool, outcome in calls
    ]
    (gateway.data_dir / "audit").mkdir(exist_ok=True)
    with (gateway.data_dir / "audit" / f"{day}.jsonl").open("a") as file:
        file.writelines([*(json.dumps(line) + "\n" for line in lines), '{"cut sho\n'])


@pytest.fixture
def past(gateway):
    write_day(gateway, 40, [(9, "alice", "run_r", "ok")])
    write_day(gateway, 2, [(9, "alice", "run_python", "ok"), (10, "bob", "plot", "denied")])
    write_day(gateway, 1, [(8, "bob", "run_python", "ok"), (9, "bob", "run_r", "timed_out")])


def test_the_audit_is_searched_by_user_tool_outcome_and_time(gateway, past):
    def found(**query):
        reply = gateway.admin.get("/v1/admin/audit", params=query).raise_for_status().json()
        return [record["target"] for record in reply["records"]], reply["next_offset"]

    day = TODAY - timedelta(2)
    assert found(user="alice") == found(user="id-alice") == (["run_python", "run_r"], None)
    assert found(tool="run_*", user="bob") == (["run_r", "run_python"], None)
    assert found(outcome="denied") == (["plot"], None)
    assert found(since=str(day), until=f"{day}T10:00") == (["run_python"], None)
    assert found(since=f"{day}T12:00+02:00", until=str(TODAY - timedelta(1))) == (["plot"], None)
    assert found(limit=2) == (["run_r", "run_python"], 2)
    assert found(limit=2, offset=2) == (["plot", "run_python"], 4)
    assert found(limit=2, offset=4) == (["run_r"], None)
    for wrong in ({"since": "0001-01-01"}, {"until": "soon"}, {"usr": "bob"}):
        assert gateway.admin.get("/v1/admin/audit", params=wrong).status_code == 400


def test_the_audit_page(root, past):
    assert root.follow("Audit").rows()[0][1:4] == ["root", "default", "login"]
    assert [row[1:] for row in root.press("Search", user="bob ", tool="plot").rows()] == [
        ["bob", "<i>", "tools/call", "plot", "denied", "1,500"]
    ]
    assert (
        root.open("/admin/audit", user="alice", limit=1).follow("Earlier").rows()[0][4] == "run_r"
    )


def test_usage_counts_calls_and_disks(gateway, root, past):
    gateway.http(gateway.token("carol")).put("/v1/files/a", content=bytes(2_000_000))
    users = root.follow("Usage").rows()
    assert [row[:4] for row in users] == [
        ["bob", "3", "2", "4.5"],
        ["alice", "1", "0", "1.5"],
        ["carol", "0", "0", "0.0"],
    ]
    assert round(float(users[2][4].partition(" MB of ")[0])) == 2
    assert root.rows(2)[0] == ["run_python", "2", "0", "3.0"]
    write_day(gateway, 1, [(11, "bob", "plot", "ok")])
    assert "6 calls · 2 failed" in root.follow("90 days").text


def test_failures_are_searched_as_such(gateway, root, past):
    write_day(gateway, 1, [(10, "bob", "plot", "input_required"), (11, "bob", "x", "tool_error")])
    found = gateway.admin.get("/v1/admin/audit?outcome=failed").json()["records"]
    assert [record["outcome"] for record in found] == ["tool_error", "timed_out", "denied"]
    root.follow("Audit").press("Search", outcome="failed")
    assert [row[4] for row in root.rows()] == ["x", "run_r", "plot"]
    assert root.texts("//option[@selected]") == ["Any failure"]


def test_each_count_of_usage_leads_to_just_its_records(gateway, root, past):
    write_day(gateway, 1, [(10, "bob", None, "not_found")])
    write_day(gateway, 1, [(11, "bob", "run_r", "lost"), (12, "bob", "run_r", "ok")], "jobs/end")
    write_day(gateway, 1, [(13, "bob", "run_r", "conflict")], "admin/set_acl")
    counts = root.follow("Usage").page.xpath("//td[@class='number']/a | //h2//a")
    assert [count.text for count in counts[:4]] == ["5 calls", "4 failed", "4", "4"]
    for count in counts:
        assert len(root.open(count.get("href")).rows()) == int(count.text.split()[0])
    assert root.page.xpath("//input[@name='since']/@value") == [f"{TODAY - timedelta(29)}T00:00"]


def test_a_mistyped_search_is_kept_and_questioned(gateway, root, past):
    gateway.user("alice").tools()
    root.follow("Audit").press("Search", user="Alice")
    assert "seen no user “Alice”. Did you mean “alice”?" in root.text
    assert root.press("Search", since="soon").status == 400
    assert root.page.xpath("//input[@aria-invalid][@type='text']/@value") == ["soon"]
    assert root.page.xpath("//input[@name='user']/@value") == ["Alice"]
    assert root.texts("//*[@id='mistake']")[0].startswith("This must be a date")


def test_an_administrators_record_says_what_was_set_and_no_secret(gateway, root, eln):
    token = gateway.token("alice")
    hook = f"{eln}/SECRET?key=SECRET"
    gateway.register("hook", hook, type="http", headers={"X-Key": "SECRET"})
    gateway.allow("hook", "scientists", "a b")
    assert "allowed groups: scientists, a b" in root.follow("Audit").rows()[0][4]
    gateway.admin.delete("/v1/admin/tools/hook/acl")
    gateway.refresh(user="alice")
    gateway.admin.delete("/v1/admin/tools/hook")
    assert gateway.admin.post("/v1/admin/tokens/revoke", json={"user": token}).status_code == 400
    for which in ({"token": token}, {"user": "alice"}):
        gateway.admin.post("/v1/admin/tokens/revoke", json=which).raise_for_status()
    registered = {"type": "http", "endpoint": eln.removesuffix("/mcp"), "auth": "none"}
    registered |= {"allowed_groups": ["scientists"], "other_fields": ["headers"]}
    assert [r["details"] for r in gateway.audit() if r["action"].startswith("admin/")] == [
        registered | {"replace": False},
        {"allowed_groups": ["scientists", "a b"]},
        {"was": ["scientists", "a b"]},
        {"user": "alice"},
        registered,
        {"tokens": "one"},
        {"tokens": "all"},
    ]
    assert not any(secret in json.dumps(gateway.audit()) for secret in ("SECRET", token))
