"""Faults in the ledger's write boundary and in its readers."""

from aftercrash import Mutant, Rule
from aftercrash.model import ledger as rules

from .state import IGNORES_CONTENT


def _in(module: str, name: str, old: str, new: str, rule: Rule) -> Mutant:
    return Mutant(name, [(f"ledger/{module}.py", old, new)], rule.name)


MUTANTS = (
    _in(
        "writing",
        "the ban on the direct path only",
        "|= validate_for_write(draft)",
        "|= _check_payload(draft)",
        rules.BANNED,
    ),
    _in(
        "writing",
        "the ban on the batch path only",
        "diagnostics = validate_for_write(draft)",
        "diagnostics = _check_payload(draft)",
        rules.BANNED,
    ),
    _in(
        "writing",
        "the ban misses one kind",
        "inner[0] in GATES:",
        'inner[0] in GATES.keys() - {"FindingResolved"}:',
        rules.BANNED,
    ),
    _in("writing", "a ban on all wrappers", " and inner[0] in GATES:", ":", rules.NARROW),
    _in(
        "reading",
        "a ban on a payload that is no dictionary",
        "isinstance(payload, dict)",
        "payload is not None",
        rules.NARROW,
    ),
    _in(
        "writing",
        "a batch checked record by record as it is written",
        "|= validate_for_write(draft)",
        "|= write_direct(storage, draft)",
        rules.BANNED,
    ),
    _in(
        "writing",
        "a batch is stored up to the record that fails its gate",
        'raise Refused("gate"',
        'commit(storage, drafts[: drafts.index(draft)], facts); raise Refused("gate"',
        rules.WHOLE_BATCH,
    ),
    _in(
        "writing",
        "a batch is stored in reverse",
        "commit(storage, drafts, facts)",
        "commit(storage, drafts[::-1], facts)",
        rules.STORED,
    ),
    _in("writing", "no type is enforced", "draft.type in ENFORCED", "False", rules.ENFORCED),
    _in("writing", "a shadow type is enforced", "draft.type in ENFORCED", "True", rules.SHADOW),
    _in(
        "writing",
        "no commit gate for a fix",
        "if draft.type in GATES:",
        'if draft.type in GATES.keys() - {"FixCompleted"}:',
        rules.GATED,
    ),
    _in(
        "writing",
        "a wrapped record opens a gate",
        "not storage.get(basis)",
        "not storage.get(basis) and not any(r['payload'].get('kind') == GATES[draft.type] for r in storage.after(0))",
        rules.NO_ADMISSION,
    ),
    Mutant("a changed record passes for a retry", [IGNORES_CONTENT], rules.ONCE.name),
    _in(
        "reading",
        "the logical view loses provenance",
        '{"type": inner[0], ',
        '{"type": inner[0], "producer": "view", ',
        rules.LOGICAL,
    ),
    _in("reading", "the logical view opens unknown types", " and inner[0] in REGISTRY", "", rules.LEFT_ALONE),
    _in(
        "reading",
        "a reader of outer types only",
        "return by_logical_type(stored(",
        "return by_stored_type(stored(",
        rules.MERGED,
    ),
    _in(
        "reading",
        "a windowed query reads all history",
        "stored(storage, after)",
        "stored(storage)[after:]",
        rules.WINDOW,
    ),
    _in(
        "projection",
        "a wrapped completion finishes a task",
        "by_stored_type(records, RUN_COMPLETED)",
        "by_logical_type(records, RUN_COMPLETED)",
        rules.DISTINCT,
    ),
    _in(
        "projection",
        "a closed task stands in for a finished run",
        "not in finished:",
        "not in finished | closed:",
        rules.DISTINCT,
    ),
    _in(
        "projection",
        "the projection misses wrapped dependencies",
        "by_logical_type(records, DEPENDENCY)",
        "by_stored_type(records, DEPENDENCY)",
        rules.EDGES,
    ),
)
