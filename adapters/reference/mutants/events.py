"""Faults in the event stream and its outbox."""

from aftercrash import Mutant
from aftercrash.model import events as rules

from .state import FORGETS_RETRIES, IGNORES_CONTENT

MARK_FIRST = """if pending:
                self.storage.write({"delivered": {"sequence": pending[-1].sequence}})
        for record in pending:"""

MUTANTS = (
    Mutant(
        "state and event in two commits",
        [
            (
                "records.py",
                "storage.write(changes, records)",
                "storage.write(changes); storage.write({}, records)",
            )
        ],
        rules.TOGETHER.name,
    ),
    Mutant(
        "an event is stamped when it is stored",
        [("run.py", '{"payload": event.payload', '{"occurred_at": self.clock(), "payload": event.payload')],
        rules.TOGETHER.name,
    ),
    Mutant(
        "large content is held inline", [("run.py", "LIMIT = 1024", "LIMIT = 2**20")], rules.BY_REFERENCE.name
    ),
    Mutant("a blob is not synced", [("disk.py", "sync(temporary)", "pass")], rules.BY_REFERENCE.name),
    Mutant("a retry adds a second event", [FORGETS_RETRIES], rules.ONCE.name),
    Mutant("a changed event passes for a retry", [IGNORES_CONTENT], rules.IMMUTABLE.name),
    Mutant(
        "catch-up skips an event",
        [("run.py", "storage.after(after)", "storage.after(after + 1)")],
        rules.CATCH_UP.name,
    ),
    Mutant(
        "catch-up is silent about a gap",
        [("run.py", 'after < self._mark("trimmed")', "False")],
        rules.WINDOW.name,
    ),
    Mutant(
        "events are marked before they are delivered",
        [("run.py", "for record in pending:", f"    {MARK_FIRST}")],
        rules.DELIVERED.name,
    ),
    Mutant(
        "a trim rewrites the log in place",
        [("storage/file.py", "disk.replace(self._log, ", "self._log.write_bytes(")],
        rules.TRIMMED.name,
        ["file"],
    ),
    Mutant(
        "a trim ignores the outbox",
        [("run.py", 'through = min(through, self._mark("delivered"))', "pass")],
        rules.UNDELIVERED.name,
    ),
)
