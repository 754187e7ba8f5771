"""Faults in the state's compare-and-swap, and in the backends beneath it."""

from aftercrash import Mutant
from aftercrash.model import run_state as rules

REVISION_CHECK = "expected != last_sequence(self.storage)"
FORGETS_RETRIES = ("run.py", "revision := already_stored(self.storage, [event])", "revision := None")
IGNORES_CONTENT = ("records.py", ' or receipt["fingerprint"] != _fingerprint(draft)', "")
FILE = "storage/file.py"

MUTANTS = (
    Mutant("no revision check", [("run.py", REVISION_CHECK, "False")], rules.UNSEEN.name),
    Mutant(
        "a stale revision is accepted",
        [("run.py", REVISION_CHECK, REVISION_CHECK.replace("!=", ">"))],
        rules.ONE_WINS.name,
    ),
    Mutant(
        "no lock between processes",
        [("disk.py", "fcntl.LOCK_EX", "fcntl.LOCK_SH")],
        rules.ONE_WINS.name,
        ["file"],
    ),
    Mutant("a retry is taken for a new update", [FORGETS_RETRIES], rules.REPEATED.name),
    Mutant("a changed update passes for a retry", [IGNORES_CONTENT], rules.REUSED.name),
    Mutant(
        "a read is served from memory",
        [
            (
                "run.py",
                "last_sequence(self.storage), self.state()",
                'last_sequence(self.storage), vars(self).setdefault("seen", self.state())',
            )
        ],
        rules.CURRENT.name,
    ),
    Mutant(
        "a receipt names the latest revision",
        [("run.py", 'int(receipt["sequence"]) if receipt', "self.read()[0] if receipt")],
        rules.RECEIPTS.name,
    ),
    Mutant(
        "the log is not synced", [(FILE, "os.fsync(log.fileno())", "pass")], rules.ADVANCES.name, ["file"]
    ),
    Mutant(
        "SQLite does not sync", [("storage/sqlite.py", "= EXTRA", "= OFF")], rules.ADVANCES.name, ["sqlite"]
    ),
    Mutant(
        "PostgreSQL commits asynchronously",
        [("storage/sql.py", '"BEGIN"', '"BEGIN; SET LOCAL synchronous_commit = off"')],
        rules.ADVANCES.name,
        ["postgresql"],
    ),
    Mutant(
        "an append glued to a torn line",
        [
            (FILE, "os.truncate(self._log, start)", "pass"),
            (FILE, 'raise OSError(f"{self._log} is damaged at byte {start}")', "continue"),
        ],
        rules.ADVANCES.name,
        ["file"],
    ),
    Mutant(
        "a repair that rewrites the log in place",
        [(FILE, "os.truncate(self._log, start)", "self._log.write_bytes(self._log.read_bytes()[:start])")],
        rules.ADVANCES.name,
        ["file"],
    ),
)
