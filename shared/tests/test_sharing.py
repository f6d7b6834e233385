"""Shared sessions, through the common tools. The access matrix has every tool and route."""

import pytest

from labrack_shared import Caller, Cancelled, Conflict, NotFound
from labrack_shared.spelling import near_miss
from labrack_shared.testing import eventually
from labrack_shared.workspace import deleting
from labrack_shared.workspace.workspaces import Workspaces

SHARED = "@alice/rnaseq"
RESULTS = f"results of {SHARED}"


@pytest.fixture
def owner(harness):
    owner = harness.user("alice", "rnaseq")
    owner.call("file_write", path="counts.csv", content="gene,n\nKRAS,3\n")
    return owner


def member(owner, name, role, groups=()):
    user = owner.harness.user(name, SHARED, groups=groups)
    assert owner.call("session_share", member=f"user:{name}", role=role)["address"] == SHARED
    return user


def sessions(user, **arguments):
    listed = user.call("session_list", session="default", **arguments)["sessions"]
    return {each["session_id"]: each for each in listed}


def test_a_writers_steps_name_them_and_their_files_are_the_owners(owner):
    bob = member(owner, "bob", "writer")
    assert "undo" in bob.call("file_write", path="counts.csv", content="x" * 100_000)
    (step,) = owner.call("file_read", path="counts.csv", history=True)["steps"]
    assert step["user"] == "bob"
    assert bob.call("session_list")["used_bytes"] == 0
    assert owner.call("session_list")["used_bytes"] > 100_000
    bob.call("file_restore", path="counts.csv")
    assert owner.call("file_read", path="counts.csv")["content"] == "gene,n\nKRAS,3\n"
    assert owner.call("file_list", session=SHARED)["total"] == 1


def test_a_writer_is_told_whose_quota_is_full(serve, toy_server):
    owner = serve(toy_server, files={"quota": 200_000}).user("alice", "rnaseq")
    bob = member(owner, "bob", "writer")
    owner.call("file_write", path="a", content="x" * 100_000)
    refusal = bob.fails("file_write", path="b", content="x" * 100_000)
    assert "the session owner's quota" in refusal.message
    bob.call("file_write", path="b", content="x" * 100_000, session="mine")


def test_a_readers_results_are_their_own_and_outlast_the_share(owner):
    bob = member(owner, "bob", "reader")
    before = owner.call("file_list", recursive=True)
    assert bob.call("file_read", path="counts.csv")["content"] == "gene,n\nKRAS,3\n"
    assert list(sessions(bob)) == [SHARED]

    whole = bob.call("echo", text="x" * 20_000)["truncated"]["full_result"]
    assert whole.startswith("/own/results/")
    assert bob.call("file_list")["own_results"] == "/own"
    assert [e["path"] for e in bob.call("file_list", path="/own/results")["entries"]] == [whole]
    assert owner.call("file_list", recursive=True) == before
    assert owner.fails("file_read", path=whole).code == "outside_session"

    owner.call("session_share", member="user:bob", role="none")
    assert [each["session_id"] for each in bob.call("session_list")["sessions"]] == [RESULTS]
    assert bob.call("file_read", path=whole.removeprefix("/own/"), session=RESULTS)["size"] > 20_000
    refusal = bob.fails("file_read", path="/sessions/@alice:rnaseq/counts.csv", session=RESULTS)
    assert refusal.code == "outside_session"


def test_a_group_share_follows_the_token_and_the_higher_role_wins(harness, owner):
    bob = harness.user("bob", SHARED, groups=["team"])
    owner.call("session_share", member="group:/team", role="writer")
    reply = owner.call("session_share", member=" User: bob ", role="reader")
    assert reply["note"] == "bob is still a writer, as one of a group."
    bob.call("file_write", path="b", content="x")
    assert harness.user("bob", SHARED).fails("file_write", path="b", content="").code == "forbidden"
    assert harness.user("carol", SHARED, groups=["team"]).call("file_list")["total"] == 2
    assert harness.user("carol", SHARED).fails("file_list").code == "not_found"


@pytest.mark.parametrize(
    ("name", "role", "code", "words"),
    [
        ("user:nobody", "reader", "not_found", "logged in once"),
        ("user:Bob", "reader", "not_found", "Did you mean 'bob'"),
        ("group:teams", "reader", "not_found", "Did you mean 'team'"),
        ("bob", "reader", "invalid_input", "user:NAME"),
        ("user:alice", "reader", "invalid_input", "owner"),
        ("user:bob", "none", "not_found", "no share"),
    ],
)
def test_a_wrong_member_is_refused_and_makes_no_session(harness, alice, name, role, code, words):
    harness.user("bob", groups=["team"])
    refusal = alice.fails("session_share", member=name, role=role)
    assert (refusal.code, words in str(refusal)) == (code, True)
    assert sessions(alice) == {}


def test_a_share_and_an_address_stay_with_the_person_when_names_change(harness):
    workspaces = Workspaces(harness.settings)
    people, sharing = workspaces.people, workspaces.sharing

    def person(subject, name, issued):
        people.note(caller := Caller("https://idp.test", subject, name, (), "rnaseq"), issued)
        return caller

    def share(owner, name):
        session = workspaces.open(owner, "write").session
        sharing.set(session, owner, sharing.member_named(f"user:{name}", session), "writer")
        return sharing.address_of(session)

    def reached(caller, address):
        return workspaces.open(caller.in_session({"session": address}), "read").viewed.user_id

    alice, bob = person("1", "alice", 1), person("2", "bob", 1)
    assert share(alice, "bob") == SHARED
    second_bob = person("3", "bob", 2)
    with pytest.raises(Conflict, match="2 users"):
        share(alice, "bob")
    bob = person("2", "robert", 3)
    person("2", "bob", 1)  # A token from before the change does not undo it.
    assert people.find("bob").subject == "3"
    assert reached(bob, SHARED) == alice.user_id
    with pytest.raises(NotFound):
        reached(second_bob, SHARED)

    person("1", "alicia", 4)
    assert share(second_alice := person("4", "Alice", 5), "robert") == "@Alice-2/rnaseq"
    assert reached(bob, SHARED) == alice.user_id
    assert reached(bob, "@Alice-2/rnaseq") == second_alice.user_id


def test_an_address_that_is_not_shared_makes_no_session_and_tells_nothing(harness, owner):
    bob = harness.user("bob")
    member(owner, "carol", "reader")
    real, unreal = (
        str(bob.fails("file_write", path="a", content="", session=name)).replace(name, "")
        for name in (SHARED, "@alice/other")
    )
    assert real == unreal
    assert sessions(bob) == {}


def test_an_own_session_with_that_very_name_wins(harness, owner):
    bob, workspaces = member(owner, "bob", "writer"), Workspaces(harness.settings)
    stored = workspaces.open(bob.in_session("earlier").caller, "write").session
    # As the first release, in which any name made a session, left it.
    for folder in stored.stored_in:
        folder.rename(folder.with_name(bob.caller.mcp_session_id))
    assert bob.call("file_list")["total"] == 0
    bob.call("file_write", path="mine", content="")
    assert owner.call("file_list")["total"] == 1


def test_taking_a_share_back_ends_that_members_work_and_no_others(owner):
    bob, carol = member(owner, "bob", "writer"), member(owner, "carol", "writer")
    jobs = {user.caller.name: user.call("start", key="same")["job_id"] for user in (bob, carol)}
    eventually(lambda: all("progress" in owner.call("job_status", job_id=j) for j in jobs.values()))
    upload = Workspaces(owner.harness.settings).open(bob.caller, "write").files

    with upload.draft("late") as draft:
        assert "still_stopping" not in owner.call("session_share", member="user:bob", role="none")
        owner.call("session_share", member="user:bob", role="writer")
        with pytest.raises(Cancelled):
            draft.commit()
    states = {job["user"]: job["state"] for job in owner.call("job_list")["jobs"]}
    assert states == {"bob": "cancelled", "carol": "running"}
    upload = Workspaces(owner.harness.settings).open(carol.caller, "write").files
    owner.call("session_share", member="user:carol", role="reader")
    owner.call("session_share", member="user:carol", role="writer")
    with pytest.raises(Cancelled):
        upload.save("late", "")
    assert carol.call("job_status", job_id=jobs["carol"])["state"] == "cancelled"


def test_somebody_who_keeps_their_role_by_another_share_loses_no_work(harness, owner):
    bob, carol = (harness.user(name, SHARED, groups=["team"]) for name in ("bob", "carol"))
    owner.call("session_share", member="group:team", role="writer")
    bobs, carols = (
        Workspaces(harness.settings).open(u.caller, "write").files for u in (bob, carol)
    )
    owner.call("session_share", member="user:bob", role="writer")
    owner.call("session_share", member="group:team", role="reader")
    assert bobs.save("a", "") == "a"
    with pytest.raises(Cancelled):
        carols.save("a", "")
    owner.call("session_share", member="user:bob", role="none")
    with pytest.raises(Cancelled):
        bobs.save("b", "")


def test_closing_removes_only_the_callers_work_folders(owner):
    bob = member(owner, "bob", "writer")
    jobs = Workspaces(owner.harness.settings).open(owner.caller, "read").jobs
    ids = [user.wait(user.call("start", mode="quick")["job_id"])["job_id"] for user in (owner, bob)]
    folders = [jobs.find(id_).work_folder for id_ in ids]
    owner.call("session_close")
    assert [folder.exists() for folder in folders] == [False, True]
    bob.call("session_close")
    assert not folders[1].exists()


def test_another_sessions_job_is_not_saved_in_this_one(owner):
    job = owner.call("start", mode="quick", session="private")["job_id"]
    owner.wait(job)
    stored = (
        Workspaces(owner.harness.settings).find_job(owner.caller, job)[0].folder / "outcome.json"
    )
    stored.write_text(stored.read_text().replace('"length": 6', f'"length": "{"6" * 20_000}"'))
    assert "session='private'" in owner.call("job_status", job_id=job)["truncated"]["not_saved"]
    assert owner.call("file_list")["total"] == 1


def test_a_job_is_found_by_its_id_in_any_session_that_the_caller_sees(harness, owner):
    bob, job = member(owner, "bob", "reader"), owner.call("start", mode="quick")["job_id"]
    assert owner.wait(job, session="elsewhere")["session"] == "rnaseq"
    status = bob.call("job_status", job_id=job, session="default")
    assert (status["session"], status["user"], status["result"]["length"]) == (SHARED, "alice", 6)
    assert bob.fails("job_cancel", job_id=job, session="default").code == "forbidden"
    assert harness.user("carol").fails("job_status", job_id=job).code == "not_found"
    assert list(sessions(owner)) == ["rnaseq"]


def test_a_purge_takes_readers_caches_too(owner):
    workspaces = Workspaces(owner.harness.settings)
    reading = workspaces.open(member(owner, "bob", "reader").caller, "work")
    cache = reading.session.temporary("index")
    deleting.purge_path(workspaces, owner.caller, "counts.csv", delete=True)
    assert not cache.exists()


def test_a_restored_session_is_private(owner):
    bob = member(owner, "bob", "writer")
    owner.call("session_close", delete_files=True)
    assert sessions(bob) == {}
    assert "user:bob" in owner.call("session_restore")["note"]
    assert bob.fails("file_list").code == "not_found"


def test_the_list_describes_and_searches_sessions(owner):
    bob = member(owner, "bob", "writer")
    bob.call("session_describe", description="Liver RNA-seq,\n second batch")
    bob.call("file_write", path="plots/Volcano_1.png", content="12345")
    bob.call("file_write", path="notes.txt", content="", session="kinases")
    shared = sessions(bob)[SHARED]
    del shared["last_used"], shared["open"], shared["mcp_session_id"]
    assert shared == {
        "session_id": SHARED,
        "role": "writer",
        "owner": "alice",
        "description": "Liver RNA-seq, second batch",
        "file_count": 2,
        "size_bytes": 19,
        "latest_files": ["plots/Volcano_1.png", "counts.csv"],
        "members": [{"member": "user:bob", "role": "writer"}],
    }
    assert sessions(owner)["rnaseq"]["address"] == SHARED
    for query, found in {
        "KINASE": {"kinases": None},
        "liver batch": {SHARED: None},
        "liver volcano": {SHARED: ["plots/Volcano_1.png"]},
        "*.txt": {"kinases": ["notes.txt"]},
        "liver notes": {},
        ".c": {},
    }.items():
        listed = sessions(bob, query=query)
        assert {name: each.get("matching_files") for name, each in listed.items()} == found


def test_the_list_has_pages(alice):
    for number in range(40):
        alice.in_session(f"plate {number}").files.save("a", "")
    names, offset = [], 0
    while offset is not None:
        page = alice.call("session_list", offset=offset)
        names += [each["session_id"] for each in page["sessions"]]
        offset = page.get("next_offset")
    assert sorted(names) == sorted(f"plate {number}" for number in range(40))


def test_a_near_miss_is_pointed_out(owner):
    bob = member(owner, "bob", "reader")
    hint = "There is no session 'RNAseq'. Did you mean 'rnaseq'?"
    assert owner.call("file_list", session="RNAseq")["session_note"] == hint
    assert owner.fails("file_delete", path="a", session="RNAseq").next_step.startswith(hint)
    for name in ("rnaseq", "@alice/rna-seq", "alice/rnaseq"):
        assert f"mean {SHARED!r}?" in bob.fails("file_read", path="a", session=name).next_step
    assert list(sessions(owner)) == ["rnaseq"]

    made = owner.call("file_write", path="a", content="", session="rna_seq")["session_note"]
    assert made == "This made the new session 'rna_seq'. Did you mean 'rnaseq'?"
    assert "session_note" not in owner.call("file_write", path="a", content="", session="rnaseq2")


@pytest.mark.parametrize(
    ("typed", "name", "is_near"),
    [
        *[(typed, "rnaseq", True) for typed in ("RNA-seq", "rnasq", "rnaseqq", "ranseq", "rnaxeq")],
        ("donne\u0301es", "Données", True),
        ("plate a", "plateA", True),
        ("plateB", "plateA", False),
        ("plate_b_rep", "plate_a_rep", False),
        ("plate", "plateA", False),
        ("exp_female", "exp_male", False),
        ("run1", "run2", False),
    ],
)
def test_what_counts_as_a_near_miss(typed, name, is_near):
    assert near_miss(typed, [name]) == (name if is_near else None)


def test_a_queued_job_says_what_it_waits_for(serve, toy_server):
    alice = serve(toy_server, jobs={"max_running": 1}).user()
    first, second = alice.call("start"), alice.call("start", mode="quick")
    assert "running jobs" in second["waiting"] and "waiting" not in first
    assert alice.call("job_status", job_id=second["job_id"])["waiting"] == second["waiting"]
    alice.call("job_cancel", job_id=first["job_id"])
    assert "waiting" not in alice.wait(second["job_id"])
