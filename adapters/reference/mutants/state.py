"""Faults in the state's compare-and-swap, and in the backends beneath it."""

from aftercrash.model.runstore import state as rules
from aftercrash.traces import failure

from . import mutant

MUTANTS = (
    mutant(
        "no revision check", rules.ONE_WINS, ("run.py", "expected != last_sequence(self.storage)", "False")
    ),
    mutant(
        "a future revision is accepted",
        rules.UNSEEN,
        ("run.py", "expected != last_sequence", "expected < last_sequence"),
    ),
    mutant(
        "no lock between processes",
        rules.ONE_WINS,
        ("disk.py", "fcntl.LOCK_EX", "fcntl.LOCK_SH"),
        faults=["pause"],
        backends=["file"],
    ),
    mutant(
        "a retry is taken for a new update",
        rules.REPEATED,
        ("records.py", 'sequence = int(receipt["sequence"])', "return None"),
    ),
    mutant(
        "a changed update passes for a retry",
        rules.REUSED,
        ("records.py", ' or receipt["fingerprint"] != _fingerprint(draft)', ""),
    ),
    mutant(
        "a read is served from memory",
        rules.CURRENT,
        (
            "run.py",
            "last_sequence(self.storage), self.state()",
            'last_sequence(self.storage), vars(self).setdefault("seen", self.state())',
        ),
    ),
    mutant(
        "a receipt names the latest revision",
        rules.RECEIPTS,
        ("run.py", 'int(receipt["sequence"]) if receipt', "self.read()[0] if receipt"),
    ),
    mutant(
        "the log is not synced",
        failure.KEPT,
        ("storage/file.py", "os.fsync(log.fileno())", "pass"),
        faults=["power-loss"],
        backends=["file"],
    ),
    mutant(
        "SQLite does not sync",
        failure.KEPT,
        ("storage/sqlite.py", "= EXTRA", "= OFF"),
        faults=["power-loss"],
        backends=["sqlite"],
    ),
    mutant(
        "PostgreSQL commits asynchronously",
        failure.KEPT,
        ("storage/sql.py", '"BEGIN"', '"BEGIN; SET LOCAL synchronous_commit = off"'),
        faults=["power-loss"],
        backends=["postgresql"],
    ),
    mutant(
        "an append glued to a torn line",
        rules.ADVANCES,
        ("storage/file.py", "os.truncate(self._log, start)", "pass"),
        ("storage/file.py", 'raise OSError(f"{self._log} is damaged at byte {start}")', "continue"),
        faults=["power-loss"],
        backends=["file"],
    ),
    mutant(
        "a repair that rewrites the log in place",
        failure.WHOLE,
        (
            "storage/file.py",
            "os.truncate(self._log, start)",
            "self._log.write_bytes(self._log.read_bytes()[:start])",
        ),
        faults=["power-loss", "crash"],
        backends=["file"],
    ),
)
