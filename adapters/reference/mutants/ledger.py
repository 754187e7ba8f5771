"""Faults in the ledger's write boundary and in its readers."""

from aftercrash.model.runstore import ledger as rules

from . import mutant

MUTANTS = (
    mutant(
        "the ban on the direct path only",
        rules.BANNED,
        ("ledger/writing.py", "|= validate_for_write(draft)", "|= _check_payload(draft)"),
    ),
    mutant(
        "the ban on the batch path only",
        rules.BANNED,
        (
            "ledger/writing.py",
            "diagnostics = validate_for_write(draft)",
            "diagnostics = _check_payload(draft)",
        ),
    ),
    mutant(
        "the ban misses one kind",
        rules.BANNED,
        ("ledger/writing.py", "inner[0] in GATES:", 'inner[0] in GATES.keys() - {"FindingResolved"}:'),
    ),
    mutant("a ban on all wrappers", rules.NARROW, ("ledger/writing.py", " and inner[0] in GATES:", ":")),
    mutant(
        "a ban on a payload that is no dictionary",
        rules.NARROW,
        ("ledger/reading.py", "isinstance(payload, dict)", "payload is not None"),
    ),
    mutant(
        "a batch checked record by record as it is written",
        rules.WHOLE_BATCH,
        ("ledger/writing.py", "|= validate_for_write(draft)", "|= write_direct(storage, draft)"),
    ),
    mutant(
        "a batch is stored up to the record that fails its gate",
        rules.WHOLE_BATCH,
        (
            "ledger/writing.py",
            'raise Refused("gate"',
            'commit(storage, drafts[: drafts.index(draft)], facts); raise Refused("gate"',
        ),
    ),
    mutant(
        "a batch is stored in reverse",
        rules.STORED,
        ("ledger/writing.py", "commit(storage, drafts, facts)", "commit(storage, drafts[::-1], facts)"),
    ),
    mutant("no type is enforced", rules.ENFORCED, ("ledger/writing.py", "draft.type in ENFORCED", "False")),
    mutant(
        "a shadow type is enforced", rules.SHADOW, ("ledger/writing.py", "draft.type in ENFORCED", "True")
    ),
    mutant(
        "no commit gate for a lone finding",
        rules.GATED,
        (
            "ledger/writing.py",
            "if draft.type in GATES:",
            'if draft.type in GATES and [each.type for each in drafts] != ["FindingResolved"]:',
        ),
    ),
    mutant(
        "a wrapped record opens a gate",
        rules.NO_ADMISSION,
        (
            "ledger/writing.py",
            "not storage.get(basis)",
            (
                "not storage.get(basis) and not any(r['payload'].get('kind') == GATES[draft.type] for r in "
                "storage.after(0))"
            ),
        ),
    ),
    mutant(
        "a changed record passes for a retry",
        rules.ONCE,
        ("records.py", ' or receipt["fingerprint"] != _fingerprint(draft)', ""),
    ),
    mutant(
        "the logical view loses provenance",
        rules.LOGICAL,
        ("ledger/reading.py", '{"type": inner[0], ', '{"type": inner[0], "producer": "view", '),
    ),
    mutant(
        "the logical view opens unknown types",
        rules.LEFT_ALONE,
        ("ledger/reading.py", " and inner[0] in REGISTRY", ""),
    ),
    mutant(
        "a reader of outer types only",
        rules.MERGED,
        ("ledger/reading.py", "return by_logical_type(stored(", "return by_stored_type(stored("),
    ),
    mutant(
        "a windowed query reads all history",
        rules.WINDOW,
        ("ledger/reading.py", "stored(storage, after)", "stored(storage)[after:]"),
    ),
    mutant(
        "a wrapped completion finishes a task",
        rules.DISTINCT,
        (
            "ledger/projection.py",
            "by_stored_type(records, RUN_COMPLETED)",
            "by_logical_type(records, RUN_COMPLETED)",
        ),
    ),
    mutant(
        "a closed task stands in for a finished run",
        rules.DISTINCT,
        ("ledger/projection.py", "not in finished:", "not in finished | closed:"),
    ),
    mutant(
        "the projection misses wrapped dependencies",
        rules.EDGES,
        (
            "ledger/projection.py",
            "by_logical_type(records, DEPENDENCY)",
            "by_stored_type(records, DEPENDENCY)",
        ),
    ),
    mutant(
        "the logical view misses a known type",
        rules.LOGICAL,
        ("ledger/reading.py", "inner[0] in REGISTRY", 'inner[0] in REGISTRY.keys() - {"VerificationPassed"}'),
    ),
)
