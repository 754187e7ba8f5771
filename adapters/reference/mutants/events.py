"""Faults in the event stream and its outbox."""

from aftercrash.model.runstore import events as rules
from aftercrash.traces import failure

from . import mutant

MUTANTS = (
    mutant(
        "state and event in two commits",
        failure.WHOLE,
        (
            "records.py",
            "storage.write(changes, records)",
            "storage.write(changes); storage.write({}, records)",
        ),
        faults=["crash"],
    ),
    mutant(
        "an event is stamped when it is stored",
        rules.TOGETHER,
        ("run.py", '{"payload": event.payload', '{"occurred_at": self.clock(), "payload": event.payload'),
    ),
    mutant(
        "an inline payload is mangled",
        rules.TOGETHER,
        (
            "run.py",
            "            reference = self",
            '            if len(payload) <= INLINE_LIMIT:\n                event.payload["text"] = "?"\n'
            "            reference = self",
        ),
    ),
    mutant("large content is held inline", rules.BY_REFERENCE, ("run.py", "LIMIT = 1024", "LIMIT = 2**20")),
    mutant(
        "a blob is not synced", failure.KEPT, ("disk.py", "sync(temporary)", "pass"), faults=["power-loss"]
    ),
    mutant(
        "a retry adds a second event",
        rules.ONCE,
        ("records.py", 'sequence = int(receipt["sequence"])', "return None"),
    ),
    mutant(
        "a changed event passes for a retry",
        rules.IMMUTABLE,
        ("records.py", ' or receipt["fingerprint"] != _fingerprint(draft)', ""),
    ),
    mutant(
        "catch-up skips an event",
        rules.CATCH_UP,
        ("run.py", "storage.after(after)", "storage.after(after + 1)"),
    ),
    mutant(
        "catch-up is silent about a gap", rules.WINDOW, ("run.py", 'after < self._mark("trimmed")', "False")
    ),
    mutant(
        "events are marked before they are delivered",
        rules.DELIVERED,
        (
            "run.py",
            "for record in pending:",
            (
                '    if pending:\n                self.storage.write({"delivered": {"sequence": '
                "pending[-1].sequence}})\n        for record in pending:"
            ),
        ),
        faults=["crash"],
    ),
    mutant(
        "a trim rewrites the log in place",
        failure.WHOLE,
        ("storage/file.py", "disk.replace(self._log, ", "self._log.write_bytes("),
        faults=["crash"],
        backends=["file"],
    ),
    mutant(
        "a trim ignores the outbox",
        rules.UNDELIVERED,
        ("run.py", 'through = min(through, self._mark("delivered"))', "pass"),
    ),
    mutant(
        "a trim drops one event too many",
        rules.TRIMMED,
        ("run.py", "drop_through=through", "drop_through=through + 1"),
    ),
    mutant(
        "a small event leaves the state behind",
        rules.TOGETHER,
        ("run.py", "| changes}, reference", "| changes} if reference else {}, reference"),
    ),
)
