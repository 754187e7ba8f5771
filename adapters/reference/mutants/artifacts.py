"""Faults in artifacts and their retention."""

from aftercrash.model.runstore import artifacts as rules
from aftercrash.traces import failure

from . import mutant

MUTANTS = (
    mutant(
        "the metadata is stored before the bytes",
        failure.WHOLE,
        (
            "artifacts.py",
            "self._run.blobs.put(data)",
            'self._save("artifact.created", new); self._run.blobs.put(data); return new',
        ),
        faults=["crash"],
    ),
    mutant(
        "a version is overwritten",
        rules.STABLE,
        (
            "artifacts.py",
            "if old := stored.get(new.ref):",
            "if (old := stored.get(new.ref)) and old.digest == new.digest:",
        ),
    ),
    mutant(
        "a source need not exist", rules.PROVENANCE, ("artifacts.py", "set(sources) - set(stored)", "set()")
    ),
    mutant(
        "a validation covers every version",
        rules.VALIDATION,
        (
            "artifacts.py",
            'self._save("artifact.validated", artifact)',
            (
                'self._save("artifact.validated", *(a.model_copy(update={"validation": status}) for a in '
                "self._all().values() if a.id == artifact.id))"
            ),
        ),
    ),
    mutant(
        "a fetch drops the last byte",
        rules.INTACT,
        ("artifacts.py", "blobs.get(artifact.digest)", "blobs.get(artifact.digest)[:-1]"),
    ),
    mutant("a fetch does not check the digest", rules.DIGEST, ("blobs.py", "digest(data) != name", "False")),
    mutant(
        "an expired artifact is not found",
        rules.EXPIRED,
        ("artifacts.py", 'Refused("expired"', 'Refused("not_found"'),
    ),
    mutant(
        "every absence is called expired",
        rules.NEVER_STORED,
        ("artifacts.py", 'Refused("not_found"', 'Refused("expired"'),
    ),
    mutant(
        "a cleaned artifact with no marker",
        rules.BY_KIND,
        (
            "artifacts.py",
            'self._save("artifact.expired", *(a.model_copy(update={"expired": True}) for a in due))',
            'self._storage.write({f"artifact/{a.ref}": None for a in due})',
        ),
    ),
    mutant(
        "the bytes go before the marker",
        failure.WHOLE,
        (
            "artifacts.py",
            'self._save("artifact.expired", *(a.model_copy(update={"expired": True}) for a in due))',
            (
                "self._run.blobs.keep_only({a.digest for a in self._all().values() if a not in due}); "
                'self._save("artifact.expired", *(a.model_copy(update={"expired": True}) for a in due))'
            ),
        ),
        faults=["crash"],
    ),
    mutant(
        "one lifetime for every kind", rules.SHARED, ("artifacts.py", "LIFETIMES[kind]", 'LIFETIMES["patch"]')
    ),
    mutant(
        "retention is a second early",
        rules.NOT_DUE,
        ("artifacts.py", "a.due_at <= now", "a.due_at <= now + 1"),
    ),
    mutant(
        "shared bytes go with the first to expire",
        rules.SHARED,
        (
            "artifacts.py",
            "self._run.blobs.keep_only(live | ",
            "self._run.blobs.keep_only(live - {a.digest for a in due} | ",
        ),
    ),
    mutant(
        "the size is not that of the bytes", rules.DESCRIBED, ("artifacts.py", "size=len(data)", "size=0")
    ),
    mutant("retention ignores the time", rules.NOT_DUE, ("artifacts.py", " and a.due_at <= now", "")),
)
