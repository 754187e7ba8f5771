"""Faults in artifacts and their retention."""

from aftercrash import Mutant, Rule
from aftercrash.model import artifacts as rules

BYTES, METADATA = "self._run.blobs.put(data)", 'self._save("artifact.created", new)'
MARK = 'self._save("artifact.expired", *(a.model_copy(update={"expired": True}) for a in due))'
LIVE = "self._run.blobs.keep_only(live | "


def _in_artifacts(name: str, old: str, new: str, rule: Rule) -> Mutant:
    return Mutant(name, [("artifacts.py", old, new)], rule.name)


MUTANTS = (
    _in_artifacts(
        "the metadata is stored before the bytes", BYTES, f"{METADATA}; {BYTES}; return new", rules.DESCRIBED
    ),
    _in_artifacts(
        "a version is overwritten",
        "if old := stored.get(new.ref):",
        "if (old := stored.get(new.ref)) and old.digest == new.digest:",
        rules.STABLE,
    ),
    _in_artifacts("a source need not exist", "set(sources) - set(stored)", "set()", rules.PROVENANCE),
    _in_artifacts(
        "a validation covers every version",
        'self._save("artifact.validated", artifact)',
        'self._save("artifact.validated", *(a.model_copy(update={"validation": status}) '
        "for a in self._all().values() if a.id == artifact.id))",
        rules.VALIDATION,
    ),
    _in_artifacts(
        "a fetch serves the latest version",
        "blobs.get(artifact.digest)",
        "blobs.get(max((a.version, a.digest) for a in self._all().values() if a.id == artifact.id)[1])",
        rules.INTACT,
    ),
    Mutant(
        "a fetch does not check the digest",
        [("blobs.py", "digest(data) != name", "False")],
        rules.DIGEST.name,
    ),
    _in_artifacts(
        "an expired artifact is not found", 'Refused("expired"', 'Refused("not_found"', rules.EXPIRED
    ),
    _in_artifacts(
        "every absence is called expired", 'Refused("not_found"', 'Refused("expired"', rules.NEVER_STORED
    ),
    _in_artifacts(
        "a cleaned artifact with no marker",
        MARK,
        'self._storage.write({f"artifact/{a.ref}": None for a in due})',
        rules.BY_KIND,
    ),
    _in_artifacts(
        "the bytes go before the marker",
        MARK,
        f"self._run.blobs.keep_only({{a.digest for a in self._all().values() if a not in due}}); {MARK}",
        rules.BY_KIND,
    ),
    _in_artifacts("one lifetime for every kind", "LIFETIMES[kind]", 'LIFETIMES["patch"]', rules.SHARED),
    _in_artifacts("retention is a second early", "a.due_at <= now", "a.due_at <= now + 1", rules.NOT_DUE),
    _in_artifacts(
        "shared bytes go with the first to expire",
        LIVE,
        "self._run.blobs.keep_only(live - {a.digest for a in due} | ",
        rules.SHARED,
    ),
)
