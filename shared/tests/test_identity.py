import json
import logging

from labrack_shared.identity import SESSION_META, TEAM_META, Caller
from labrack_shared.monitoring.logs import JsonFormatter, current_caller

ALICE = Caller("https://sso.example.org", "alice")


def test_the_argument_wins_over_meta_over_the_header():
    meta, headers = {SESSION_META: "meta"}, {"x-session-id": "header"}
    arguments = {"session": "argument", "path": "a"}
    assert ALICE.in_session(arguments, meta, headers).session_id == "argument"
    assert arguments == {"path": "a"}
    assert ALICE.in_session({"session": ""}, meta, headers).session_id == "meta"
    assert ALICE.in_session({}, {}, headers).session_id == "header"
    assert ALICE.in_session().session_id == "default"


def test_a_name_is_the_same_in_a_header_as_in_an_argument():
    headers = {"x-session-id": "größe".encode().decode("latin-1")}
    assert ALICE.in_session(headers=headers) == ALICE.in_session({"session": " größe"})


def test_the_scope_follows_issuer_subject_and_session_but_not_the_team():
    others = [
        Caller("other", "alice"),
        Caller(ALICE.issuer, "bob"),
        ALICE.in_session({"session": 1}),
    ]
    assert len({caller.mcp_session_id for caller in [ALICE, *others]}) == 4
    assert ALICE.in_session(meta={TEAM_META: "crew"}).mcp_session_id == ALICE.mcp_session_id


def test_the_scope_of_stored_sessions_never_changes():
    assert Caller("labrack", "alice").mcp_session_id == "a55170e8d9a22ecce74e21342e114c0f"


def test_a_log_line_carries_the_ids():
    token = current_caller.set(ALICE)
    line = JsonFormatter("test").format(
        logging.makeLogRecord({"msg": "hello", "levelname": "INFO"})
    )
    current_caller.reset(token)
    assert json.loads(line).items() >= {"message": "hello", **ALICE.ids}.items()
