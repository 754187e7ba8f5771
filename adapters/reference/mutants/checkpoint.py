"""Faults in side effects, checkpoints, traces and their retention."""

from aftercrash.model.runstore import checkpoint as rules

from . import mutant

MUTANTS = (
    mutant(
        "an effect is sent before it is in the ledger",
        rules.UNKNOWN,
        ("workflow.py", "if key not in ledger:", "if False:"),
    ),
    mutant(
        "an unanswered charge counts as paid",
        rules.UNKNOWN,
        (
            "workflow.py",
            'raise Refused("effect_unknown", f"{key} was sent and not answered") from silence',
            "pass",
        ),
    ),
    mutant(
        "a blind resend after resume",
        rules.RECONCILED,
        ("workflow.py", "return self._world.was_charged(key)", "return False"),
    ),
    mutant(
        "a step that is redone pays again",
        rules.REDONE,
        (
            "workflow.py",
            'ledger.get(key) != "confirmed" and not self._was_charged(key)',
            'ledger.get(key) == "confirmed" or not self._was_charged(key)',
        ),
    ),
    mutant(
        "a run ends with steps to go", rules.IN_ORDER, ("workflow.py", "if self._plan().waits:", "if False:")
    ),
    mutant(
        "a checkpoint lacks the ledger",
        rules.COMPLETE,
        ("workflow.py", "ledger=self._ledger())", "ledger={})"),
    ),
    mutant(
        "a checkpoint is overwritten",
        rules.IMMUTABLE,
        ("workflow.py", "if saved is None:", "if saved != snapshot:"),
    ),
    mutant(
        "a resume rolls the ledger back",
        rules.RESTORED,
        (
            "workflow.py",
            '"state": state, "ledger": ledger})',
            '"state": state, "ledger": ledger if "pending" in self._ledger().values() else saved["ledger"]})',
        ),
    ),
    mutant(
        "a resume trusts the checkpoint's facts",
        rules.LOOKS_AGAIN,
        ("workflow.py", '{"facts": self._world.observe()}', "{}"),
    ),
    mutant(
        "recovery that reads the trace",
        rules.NO_TRACES,
        (
            "workflow.py",
            "return self._world.was_charged(key)",
            (
                "return self._world.was_charged(key) and (path := self._run.folder / "
                '"traces.jsonl").exists() and key.encode() in path.read_bytes()'
            ),
        ),
    ),
    mutant("a span lacks its attempt", rules.PAID, ("traces.py", '"attempt_id": attempt, ', "")),
    mutant(
        "a span names the wrong step", rules.PAID, ("traces.py", '"step_id": step', '"step_id": step + 1')
    ),
    mutant(
        "a span keeps the first attempt after a resume",
        rules.PAID,
        ("traces.py", '"attempt_id": attempt', '"attempt_id": "first"'),
    ),
    mutant(
        "a live run loses its checkpoints",
        rules.KEPT,
        ("workflow.py", '.get("ended_at"))', '.get("ended_at", 0))'),
    ),
    mutant(
        "the ledger goes with the checkpoints",
        rules.LEDGER_LONGER,
        ("workflow.py", "age >= LEDGER_LIFETIME", "age >= CHECKPOINT_LIFETIME"),
    ),
)
