"""The users who have been seen, so that a name can be turned into an identity."""

import hashlib
import itertools
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from labrack_shared.errors import Conflict, NotFound
from labrack_shared.formatting import timestamp
from labrack_shared.identity import MAX_HANDLE_LENGTH, Caller
from labrack_shared.spelling import near_miss
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.workspace.layout import DataFolder
from labrack_shared.workspace.running_work import RunningWork


@dataclass(frozen=True)
class Person:
    issuer: str
    subject: str
    name: str
    groups: tuple[str, ...] = ()
    since: float = 0
    """When the token was issued that first showed this name and these groups."""
    handle: str = ""
    """The `alice` of `@alice/rnaseq`. It is given at their first share, and never to another."""

    @property
    def caller(self) -> Caller:
        return Caller(self.issuer, self.subject, self.name, self.groups)

    @property
    def user_id(self) -> str:
        return self.caller.user_id


class People:
    """Its methods block."""

    def __init__(self, data: DataFolder) -> None:
        self._folder, self._handles = data.people, data.handles
        data.make()
        for folder in (self._folder, self._handles):
            folder.mkdir(mode=0o700, exist_ok=True)

    def note(self, caller: Caller, issued: float = 0) -> None:
        """Record a user's name and groups, unless a later token than this one gave others."""
        seen = Person(caller.issuer, caller.subject, caller.name or caller.subject, caller.groups)
        known = self.get(caller.user_id)
        if known and (known.since > issued or replace(known, since=0, handle="") == seen):
            return
        with unless_full(), locked(self._folder / ".lock"):
            known = self.get(caller.user_id)
            self._store(replace(seen, since=issued, handle=known.handle if known else ""))

    def get(self, user_id: str) -> Person | None:
        record = read_record(self._folder / f"{user_id}.json")
        return replace(Person(**record), groups=tuple(record["groups"])) if record else None

    def name_of(self, user_id: str) -> str:
        return person.name if (person := self.get(user_id)) else user_id

    def all(self) -> list[Person]:
        people = (self.get(record.stem) for record in self._folder.glob("*.json"))
        return sorted(filter(None, people), key=lambda person: person.name)

    def find(self, wanted: str) -> Person:
        """The one person who has this name or this `user_id`."""
        people = self.all()
        # Users may choose their own names, so a name can be spelled like another's id.
        found = [person for person in people if person.user_id == wanted]
        found = found or [person for person in people if person.name == wanted]
        if not found:
            near = near_miss(wanted, [person.name for person in people])
            advice = f"Did you mean {near!r}?" if near else "They must have logged in once."
            raise NotFound(f"labrack knows no user {wanted[:100]!r}.", advice)
        if len(found) > 1:
            choices = (f"{p.user_id} (of {p.issuer}, since {timestamp(p.since)})" for p in found)
            message = f"{len(found)} users have the name {wanted!r}: {', '.join(choices)}."
            raise Conflict(message, "Give the id in place of the name.")
        return found[0]

    def forget(self, user_id: str) -> None:
        """Their handle stays theirs."""
        (self._folder / f"{user_id}.json").unlink(missing_ok=True)

    def claim_handle(self, owner: Caller) -> str:
        """Their name, with a number after it if another person has had it."""
        with locked(self._folder / ".lock"):
            name = owner.name or owner.subject
            person = self.get(owner.user_id) or Person(owner.issuer, owner.subject, name)
            if person.handle:
                return person.handle
            stem = "".join(c if c.isprintable() and c != "/" else "-" for c in person.name)
            stem, identity = stem[: MAX_HANDLE_LENGTH - 8], (owner.issuer, owner.subject)
            for handle in (f"{stem}-{n}" if n > 1 else stem for n in itertools.count(1)):
                holder = self.by_handle(handle)
                if holder is None or (holder.issuer, holder.subject) == identity:
                    break
            record = {"handle": handle, "issuer": owner.issuer, "subject": owner.subject}
            write_record(self._handles / _file_name(handle), record)
            self._store(replace(person, handle=handle))
        return handle

    def by_handle(self, handle: str) -> Caller | None:
        record = read_record(self._handles / _file_name(handle))
        return Caller(record["issuer"], record["subject"]) if record else None

    def stop_code(self, user_id: str) -> None:
        """End the user's interpreters and their calls that are no jobs, in whatever session."""
        (self._folder / f"{user_id}.stopped").touch()

    def work_of(self, user_id: str) -> RunningWork:
        """The user's calls, jobs and interpreters in others' sessions."""
        return RunningWork(self._folder / f"{user_id}.running")

    def permit(self, user_id: str) -> int:
        """A value that holds until `stop_code`."""
        with suppress(FileNotFoundError):
            return os.stat(f"{self._folder}/{user_id}.stopped").st_mtime_ns
        return 0

    def _store(self, person: Person) -> None:
        write_record(self._folder / f"{person.user_id}.json", asdict(person))


def _file_name(handle: str) -> str:
    """`Alice` and `alice` are one handle, so that neither can pass for the other."""
    return hashlib.sha256(handle.casefold().encode()).hexdigest()[:32]
