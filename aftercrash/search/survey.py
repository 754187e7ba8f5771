"""Runs steps with no fault, and notes how each writes. Steps of one verb, rule and write path are of one kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import groupby
from typing import NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.execute.faults import KINDS
from aftercrash.sandbox.image import Image
from aftercrash.sandbox.points import WAL_INDEX
from aftercrash.search.cases import Case
from aftercrash.search.crash_images import Alike, CrashImages
from aftercrash.search.policy import Policy
from aftercrash.search.recording import Recorder, Recording
from aftercrash.search.trials import Trial, Unit
from aftercrash.traces.digest import digest
from aftercrash.traces.trace import CRASH, ONLY_FOR_HOLDS, POWER_LOSS, Fault, Point


class Leftover(NamedTuple):
    """One crash state of a kind of step."""

    fault: Fault
    group: int
    """Numbers its class. The store before the step has 0."""
    shown: int
    """Numbers its readback in the same way."""
    names: bytes
    """Stands for the names of its durable files, and for which of them are empty."""
    scratch: bytes
    """The same for its scratch files."""
    needs_repair: bool
    """SQLite has to read a log to get at its content."""

    @property
    def files(self) -> tuple[bytes, bytes]:
        return self.names, self.scratch


class WritePoint(NamedTuple):
    point: Point
    left: Leftover
    """What a crash there would leave."""


class Kind(NamedTuple):
    case: Case
    path: bytes
    """Stands for its write path. It is empty if the step wrote nothing."""
    points: tuple[WritePoint, ...]
    leftovers: tuple[Leftover, ...]
    later: tuple[Fault, ...]
    """The forms of a power loss after the reply that leave different stores."""
    is_borrowed: bool = False
    """Its path and its points are those of another step, which looked like it from outside."""

    @property
    def verb(self) -> str:
        return self.case.action.verb

    @property
    def writes(self) -> bool:
        """Whether it changes more than scratch files, whatever the model says."""
        return any(each.left.group for each in self.points)

    @property
    def classes(self) -> int:
        return len({each.group for each in self.leftovers})

    def commit(self) -> int:
        """The index of the point at which it first changes the readback, or else anything durable."""
        following = [each.left for each in self.points[1:]]
        changes = [index for index, left in enumerate(following) if left.shown]
        return next(iter(changes or [index for index, left in enumerate(following) if left.group]), 0)


def key_of(case: Case, path: bytes) -> Hashable:
    """A set-up is there because its state matters, so its first steps are kinds of their own."""
    if not case.writes:
        return case.action.verb, path, bool(case.prefix)
    return case.action.verb, path, case.marks, "" if case.prefix else case.start.name


class Survey:
    def __init__(self, bench: Bench, unit: Unit) -> None:
        self._bench, self._trials, self._recorder = bench, unit.trials, Recorder(bench)
        self._power = POWER_LOSS in bench.job.faults
        self._seen: set[Hashable] = set()

    def run(self) -> list[Kind]:
        policy, faults = Policy.of(self._bench.job), self._bench.job.faults
        watches = policy.systematic and bool(set(faults) & set(KINDS))
        self._bench.sandbox.watch(watches and not policy.skims)
        return self._skim() if watches and policy.skims else self._watch_each()

    def _skim(self) -> list[Kind]:
        """Watching makes a step several times slower, so each runs unwatched first.

        Of those with one verb, the same files written and as many atomic steps, only the shortest is then watched.
        """
        bench, recorder, kinds = self._bench, self._recorder, list[Kind]()
        alike: dict[Hashable, list[Case]] = defaultdict(list)
        for trial in self._trials:
            if bench.must_stop():
                break
            case, recording = trial.case, recorder.record(trial.case, notes_touched=True)
            self._count(trial)
            if recording and case.action.verb != "clock" and bench.scenario.faults_reach(case.action.verb):
                alike[case.action.verb, case.writes, case.atomic_steps, recording.touched].append(case)
        recorder.end()
        for cases in alike.values():
            if bench.must_stop():
                break
            first, *others = sorted(cases, key=lambda case: (not case.marks, case.length))
            bench.sandbox.watch(True)
            recording = recorder.record(first, self._power, bare=True)
            # Its recovery has been run already.
            recorder.drop()
            if recording:
                kinds.append(kind := self._kind(first, recording))
                kinds += [kind._replace(case=case, is_borrowed=True) for case in others if case.marks]
        return kinds

    def _watch_each(self) -> list[Kind]:
        bench, kinds = self._bench, []
        for trial in self._trials:
            if bench.must_stop():
                break
            case = trial.case
            # Images cost time, so they are taken at once only of a step that is likely to be of a new kind.
            likely = key_of(case, b"") not in self._seen and (
                bool(case.marks) or case.action.verb not in self._seen
            )
            self._seen |= {key_of(case, b""), case.action.verb}
            recording = self._recorder.record(case, only_points=not likely)
            self._count(trial)
            if recording and self._is_new(case, recording.images) and (kind := self._study(case, recording)):
                kinds.append(kind)
        self._recorder.end()
        return kinds

    def _count(self, trial: Trial) -> None:
        self._bench.counts.done[trial.tier] += bool(self._recorder.last and self._recorder.last.ran)

    def _is_new(self, case: Case, images: CrashImages) -> bool:
        verb, path = case.action.verb, _path(images)
        if not images.stops or not self._bench.scenario.faults_reach(verb):
            return False
        is_new = (key_of(case, path) if case.marks else (verb, path)) not in self._seen
        self._seen |= {key_of(case, path), (verb, path)}
        return is_new

    def _study(self, case: Case, first: Recording) -> Kind | None:
        # Its trials will come straight from the case's prefix, where the target's start-up may be part of the step.
        starts_up = not first.bare and not self._bench.sandbox.memory.allows_snapshots
        again = self._power or starts_up or not first.images.images
        recording = self._recorder.record(case, self._power, bare=True) if again else first
        self._recorder.end()
        return self._kind(case, recording) if recording else None

    def _kind(self, case: Case, recording: Recording) -> Kind:
        images = recording.images
        leftovers = dict(zip(map(id, images.distinct()), self._leftovers(images.distinct()), strict=True))
        points = []
        for stop in images.stops:
            found = images.of(Fault(CRASH, stop.point))
            assert found
            points.append(WritePoint(stop.point, leftovers[id(found[1])]))
        later = tuple(each.members[0].fault for each in recording.later.values())
        path = _path(images) if images.changed_anything() else b""
        return Kind(case, path, tuple(points), tuple(leftovers.values()), later)

    def _leftovers(self, distinct: list[Alike]) -> list[Leftover]:
        groups: dict[Hashable, tuple[int, int]] = {}
        readbacks: dict[str, int] = {}
        leftovers, only_scratch = [], len({each.group for each in distinct}) == 1
        for alike in distinct:
            # The middle of a run of writes is where most is half done.
            fault, image = alike.members[len(alike.members) // 2]
            if alike.group not in groups:
                readback = "" if only_scratch else self._read(image)
                groups[alike.group] = len(groups), readbacks.setdefault(readback, len(readbacks))
            leftovers.append(Leftover(fault, *groups[alike.group], *self._names(image), alike.needs_repair))
        return leftovers

    def _read(self, image: Image) -> str:
        sandbox = self._bench.sandbox
        sandbox.restore(image)
        try:
            return repr(sandbox.read())
        except Exception as error:
            # That is for the trial of this image to report.
            return type(error).__name__

    def _names(self, image: Image) -> tuple[bytes, bytes]:
        namer, durable, scratch = self._bench.sandbox.namer, set[Hashable](), set[Hashable]()
        for path, entry in (image.files | image.leftovers).items():
            if not path.endswith(WAL_INDEX):
                is_scratch = path in image.leftovers or namer.is_scratch(path)
                (scratch if is_scratch else durable).add((namer.canonical(path), bool(entry.content)))
        return digest(sorted(map(repr, durable))), digest(sorted(map(repr, scratch)))


def _path(images: CrashImages) -> bytes:
    """The kind and name of each write, in order. How many pages a write takes is no part of it."""
    writes = ((stop.kind, stop.path) for stop in images.stops if stop.kind not in ONLY_FOR_HOLDS)
    return digest([write for write, _ in groupby(writes)])
