"""Faults in side effects, checkpoints, traces and their retention."""

from aftercrash import Mutant, Rule
from aftercrash.model import checkpoint as rules

ASK_FIRST = 'ledger.get(key) != "confirmed" and not self._was_charged(key)'
IN_THE_TRACE = '(path := self._run.folder / "traces.jsonl").exists() and key.encode() in path.read_bytes()'


def _in_workflow(name: str, old: str, new: str, rule: Rule) -> Mutant:
    return Mutant(name, [("workflow.py", old, new)], rule.name)


MUTANTS = (
    _in_workflow(
        "an effect is sent before it is in the ledger", "if key not in ledger:", "if False:", rules.UNKNOWN
    ),
    _in_workflow(
        "an unanswered charge counts as paid",
        'raise Refused("effect_unknown", f"{key} was sent and not answered") from silence',
        "pass",
        rules.UNKNOWN,
    ),
    Mutant(
        "a blind resend after resume",
        [("workflow.py", "return self._world.was_charged(key)", "return False")],
        rules.RECONCILED.name,
    ),
    _in_workflow(
        "a step that is redone pays again",
        ASK_FIRST,
        'ledger.get(key) == "confirmed" or not self._was_charged(key)',
        rules.REDONE,
    ),
    _in_workflow("a run ends with steps to go", "if self._plan().waits:", "if False:", rules.IN_ORDER),
    _in_workflow("a checkpoint lacks the ledger", "ledger=self._ledger())", "ledger={})", rules.COMPLETE),
    _in_workflow(
        "a checkpoint is overwritten", "if saved is None:", "if saved != snapshot:", rules.IMMUTABLE
    ),
    _in_workflow(
        "a resume rolls the ledger back",
        '"state": state, "ledger": ledger})',
        '"state": state, "ledger": ledger if "pending" in self._ledger().values() else saved["ledger"]})',
        rules.RESTORED,
    ),
    _in_workflow(
        "a resume trusts the checkpoint's facts", '{"facts": self._world.observe()}', "{}", rules.LOOKS_AGAIN
    ),
    _in_workflow(
        "recovery that reads the trace",
        "return self._world.was_charged(key)",
        f"return self._world.was_charged(key) and {IN_THE_TRACE}",
        rules.NO_TRACES,
    ),
    Mutant("a span lacks its attempt", [("traces.py", '"attempt_id": attempt, ', "")], rules.PAID.name),
    _in_workflow("a live run loses its checkpoints", '.get("ended_at"))', '.get("ended_at", 0))', rules.KEPT),
    _in_workflow(
        "the ledger goes with the checkpoints",
        "age >= LEDGER_LIFETIME",
        "age >= CHECKPOINT_LIFETIME",
        rules.LEDGER_LONGER,
    ),
)
