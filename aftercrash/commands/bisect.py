"""`aftercrash bisect`: the release or commit at which a saved trace starts, or stops, failing."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from aftercrash import targets
from aftercrash.commands.replay import job_for, replayed
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.job import Job
from aftercrash.findings.probe import Answer, Suspect, probe
from aftercrash.project.settings import Settings
from aftercrash.report.terminal import draw
from aftercrash.run.workers import Task, Worker, say
from aftercrash.targets import git
from aftercrash.traces import counterexample


class Revision(NamedTuple):
    spec: str
    name: str


def bisect(
    file: Path,
    good: str,
    bad: str,
    settings: Settings,
    scenario: str | None,
    backend: str | None,
    dsn: str | None,
) -> int:
    saved = counterexample.read(file)
    good_job, bad_job = (job_for(saved, settings, scenario, spec, backend, dsn) for spec in (good, bad))
    revisions, rising = _commits(good, bad) or _releases(good_job, bad_job)
    with Worker() as worker:
        result, _ = replayed(worker, bad_job, saved)
        if result.verdict == "inconclusive":
            raise Unavailable(f"--bad {bad_job.installed.spec} can't be judged: {result.gaps()[0]}")
        if not result.findings:
            raise HarnessError(*result.errors or [f"{file} does not fail on --bad {bad_job.installed.spec}"])
        finding = result.findings[0]
        if not saved.is_about(finding.signature()):
            raise HarnessError(
                f"on --bad {bad_job.installed.spec}, {file} fails in a way that it does not record "
                f"({finding.property}: got {finding.got}). To bisect that, remove the file's `failure` and `also`"
            )
        suspect = Suspect.of(finding)
        draw([finding.property, f"  bad      {revisions[-1 if rising else 0].name}"])

        def is_bad(revision: Revision) -> bool | None:
            has, why = _try(worker, bad_job, revision.spec, suspect)
            word = "skipped" if has is None else "bad" if has else "good"
            draw([f"  {word:8} {revision.name}: {why}" if why else f"  {word:8} {revision.name}"])
            return has

        if (has := is_bad(revisions[0 if rising else -1])) is None:
            raise Unavailable(f"--good {good_job.installed.spec} can't be judged on this trace")
        if has:
            raise HarnessError(f"{file} fails on --good {good_job.installed.spec} too")
        found = narrow(revisions, lambda each: None if (has := is_bad(each)) is None else has == rising)
    word = "bad" if rising else "good"
    if len(found) > 1:
        draw([f"INCONCLUSIVE  the first {word} one is among these:", *(f"  {each.name}" for each in found)])
        return 3
    draw([f"first {word}: {found[0].name}"])
    return 0


def narrow(revisions: Sequence[Revision], has_turned: Callable[[Revision], bool | None]) -> list[Revision]:
    """The revisions that may be the first to have turned, given that the first has not and the last has."""
    low, high, skipped = 0, len(revisions) - 1, set[int]()
    while untried := [index for index in range(low + 1, high) if index not in skipped]:
        middle = untried[len(untried) // 2]
        if (turned := has_turned(revisions[middle])) is None:
            skipped.add(middle)
        else:
            low, high = (low, middle) if turned else (middle, high)
    return list(revisions[low + 1 : high + 1])


def _try(worker: Worker, like: Job, spec: str, suspect: Suspect) -> Answer:
    try:
        job = replace(like, installed=targets.install(like.scenario.adapter.target, spec, say))
        if reason := job.unsupported():
            return Answer(None, reason)
        answer: Answer = worker.do(Task(job, probe, (suspect,)))
    except (HarnessError, Unavailable) as error:
        return Answer(None, str(error).partition("\n")[0])
    return answer


def _releases(good: Job, bad: Job) -> tuple[list[Revision], bool]:
    """Both ends and all between, oldest first, and whether the bad end is the newer."""
    target, ends = bad.scenario.adapter.target, [good.installed, bad.installed]
    old, new = sorted(ends, key=lambda each: Version(each.version))
    if not target or old.version == new.version or any(re.search(r"/|^\.", each.spec) for each in ends):
        raise HarnessError("--good and --bad must be two releases, or two commits of one repository")
    listed = targets.releases(target)
    between = [each for each in listed if Version(old.version) < Version(each) < Version(new.version)]
    versions = [old.version, *between, new.version]
    return [Revision(f"{target.name}=={each}", f"{target.name} {each}") for each in versions], new is ends[1]


def _commits(good: str, bad: str) -> tuple[list[Revision], bool] | None:
    """Like `_releases`, along first parents. None unless both ends are commits."""
    if not ((one := _commit(good)) and (other := _commit(bad))):
        return None
    for rising, (old, new) in ((True, (one, other)), (False, (other, one))):
        if git.commit_of(new.repository, old.id) and not git.git(
            new.repository, "rev-list", old.id, f"^{new.id}"
        ):
            between = git.git(new.repository, "rev-list", "--first-parent", "--reverse", new.id, f"^{old.id}")
            if between or new.folder:
                revisions = [new.revision(each) for each in (old.id, *between.split())]
                if new.folder:
                    revisions.append(Revision(new.folder, "the uncommitted changes"))
                return revisions, rising
    raise HarnessError("one of --good and --bad must be an ancestor of the other")


class Commit(NamedTuple):
    repository: Path
    id: str
    url: str = ""
    fragment: str = ""
    folder: str = ""
    """The work tree, if that was named and differs from its commit."""

    def revision(self, commit: str) -> Revision:
        name = git.git(self.repository, "log", "-1", "--format=%h %s", commit)
        return Revision(f"{self.url}@{commit}{self.fragment}" if self.url else commit, name)


def _commit(spec: str) -> Commit | None:
    if spec.startswith("git+"):
        tree = git.from_url(spec)
        address, fragment = re.sub("#.*", "", spec), spec[len(spec.partition("#")[0]) :]
        url = re.sub(r"^(git\+(?:\w+://[^/]*)?.*?)(@[^@]*)?$", r"\1", address)
        return Commit(tree, str(git.commit_of(tree, "HEAD")), url, fragment)
    here = Path.cwd()
    if Path(spec).resolve() == here and (head := git.commit_of(here, "HEAD")):
        edited = git.git(here, "--no-optional-locks", "status", "--porcelain")
        return Commit(here, head, folder=spec if edited else "")
    if Path(spec).exists() or re.fullmatch(r"\d+\.[\w.]+", spec) or not (commit := git.commit_of(here, spec)):
        return None
    return Commit(here, commit)
