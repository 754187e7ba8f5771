"""The `races` tier: a step is held at each of its points, while each kind of rival acts.

A rival can learn of a file without opening it, so a write is never left out on the ground that the two share nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from pathlib import PurePosixPath
from random import Random
from typing import Any

from aftercrash.api.contract import Action
from aftercrash.execute.job import Job
from aftercrash.oracle.space import End, mirrored, moves
from aftercrash.sandbox.memory import Memory
from aftercrash.sandbox.points import WORLD, globs
from aftercrash.search.cases import shared_arguments
from aftercrash.search.survey import Kind, WritePoint
from aftercrash.search.trials import RACES, Hold, Trial, firsts, in_turn
from aftercrash.traces.trace import CONTINUE, LEASE_EXPIRY, LONG_WAIT, PAUSE, Fault, Point, Step

Rival = tuple[Action, ...]

# The pairs of place and rival that races most often come from. Every other pair follows them.
LIKELY = (
    ("promised", "time"),
    ("outside", "conflict"),
    ("commit", "same"),
    ("last lock", "conflict"),
    ("commit", "independent"),
    ("outside", "same"),
    ("commit", "reader"),
    ("outside", "takeover"),
    ("last lock", "takeover"),
    ("commit", "conflict"),
    ("last lock", "same"),
    ("outside", "independent"),
    ("last lock", "independent"),
    ("first", "conflict"),
)
ONLY_WRITE = {"write", "sync", "truncate"}
TAKE_A_LOCK = ("lock", "link", "create", "mkdir")


class Races:
    """Those of one kind of step."""

    def __init__(
        self,
        job: Job,
        kind: Kind,
        state: Any,
        kinds: Sequence[Kind],
        written: Collection[str],
        random: Random,
        end: Callable[[Any, Action], End | None],
    ) -> None:
        """`end` gives an action's usual end in a state. The kinds share it, so that it can remember."""
        self._end = end
        self._model, self._kind, self._state, self._random = job.model, kind, state, random
        self._timed, self._promise = LEASE_EXPIRY in job.faults, job.scenario.judged_after
        self._single = Memory.of(job.scenario.adapter).one_process_for_each_actor
        self._writers = {each.verb: each for each in reversed(kinds) if each.writes}
        self._alone = self._end(state, kind.case.action)
        self._holds = _holds(kind, written)
        self._rivals = self._find_rivals(self._alone) if self._alone else {}

    def count(self) -> int:
        return len(self._holds) * sum(map(len, self._rivals.values()))

    def with_one_hold(self) -> Iterator[Trial]:
        """Ordered so that any number of the first are varied."""
        places, case, done = self._places(), self._kind.case, set[Hashable]()
        rest = [(place, relation) for place in places for relation in sorted(self._rivals)]
        likely = in_turn(self._pairs(places[place], relation) for place, relation in LIKELY)
        others = in_turn(self._pairs(places[place], relation) for place, relation in rest)
        for point, rival in in_turn([likely, others]):
            if (point, rival) not in done:
                done.add((point, rival))
                steps = Step(case.action, Fault(PAUSE, point)), *map(Step, rival), Step(CONTINUE)
                yield Trial(RACES, case, steps, 1 + len(rival), hold=self._holds[point])

    def with_two_holds(self) -> list[Trial]:
        """It is held as it takes a lock. A rival that gets past that lock is then held just before it commits."""
        kind, by_script = self._kind, defaultdict[Rival, list[Trial]](list)
        if not (kind.case.writes and self._alone):
            return []
        scripts: list[Rival] = [(second,) for second in self._second_writers(self._state)]
        for first in self._second_writers(self._state)[:1]:
            if end := self._end(self._state, first):
                scripts += [(first, second) for second in self._second_writers(end.state)[:1]]
        may_wait = self._timed or not self._model.deadlines(self._state)
        for before, held in zip((None, *kind.points), kind.points[: kind.commit() + 1], strict=False):
            has_made_a_file = bool(before and before.left.files != held.left.files)
            if held.point not in self._holds or not (has_made_a_file or held.point.kind in TAKE_A_LOCK):
                continue
            waits = [
                (LONG_WAIT, *each) for each in scripts if len(each) == 1 and has_made_a_file and may_wait
            ]
            for *between, second in (*waits, *scripts):
                other = self._writers[second.verb]
                steps = (
                    Step(kind.case.action, Fault(PAUSE, held.point)),
                    *map(Step, between),
                    Step(second, Fault(PAUSE, other.points[other.commit()].point)),
                    Step(CONTINUE),
                    Step(CONTINUE),
                )
                by_script[*between, second].append(Trial(RACES, kind.case, steps, 2 + len(between)))
        return list(in_turn(by_script.values()))

    def _pairs(self, points: list[Point], relation: str) -> Iterator[tuple[Point, Rival]]:
        rivals = self._rivals.get(relation, [])
        points = self._random.sample(points, len(points))
        for shift in range(len(points)):
            for index, rival in enumerate(rivals):
                yield points[(shift + index) % len(points)], rival

    def _places(self) -> dict[str, list[Point]]:
        kind, points = self._kind, list(self._holds)
        early = [each.point for each in kind.points[: kind.commit()] if each.point in self._holds]
        lock = globs([self._promise.lock] if self._promise else [])
        # A check and the write that relies on it are most often parted by a lock or by a statement.
        gaps = [point for point in early if point.kind in ("lock", "query", "execute", "link")]
        first = ([point for point in points if lock.match(point.path) and point.kind != "open"] or points)[:1]
        return {
            # Without a promise, a held step may have taken effect before the time passed.
            "promised": first if self._promise else [],
            "outside": [point for point in points if point.path.startswith(WORLD) and point.kind != "open"],
            "first": first,
            "last lock": gaps[-4:] or early[-4:],
            "commit": [point for point in points if point == kind.points[kind.commit()].point],
            "any": points,
        }

    def _others(self, state: Any) -> Iterator[tuple[Action, End]]:
        """What others may ask meanwhile. An actor that is one process is no rival to itself."""
        action, offered = self._kind.case.action, moves(self._model, state, self._timed)
        for other in self._random.sample(offered, len(offered)):
            if other == action or (self._single and other.actor == action.actor):
                continue
            if end := self._end(state, other):
                yield other, end

    def _find_rivals(self, alone: End) -> dict[str, list[Rival]]:
        """By their relation to the held step, one rival of each verb and rule."""
        action, writes = self._kind.case.action, self._kind.writes
        found: list[tuple[str, Hashable, Rival]] = [("same", (), (twin,)) for twin in self._twins() if writes]
        readers: list[tuple[bool, Action]] = []
        for other, first in self._others(self._state):
            if other.verb == "clock":
                if other["to"] == "at" and self._kind.case.writes:
                    found.append(("time", other, (other,)))
                    found += [("takeover", taker.verb, (other, taker)) for taker in self._takers(first.state)]
            elif first.writes:
                relation = "independent" if self._commute(self._state, other) else "conflict"
                likeness = (other.args == action.args, shared_arguments(other, action) > 0)
                found.append((relation, (other.verb, first.marks, likeness), (other,)))
            elif writes or other.verb in self._writers:
                later = self._end(alone.state, other)
                unmoved = bool(later) and repr(later and later.reply) == repr(first.reply)
                readers.append((unmoved, other))
        # The reader of each verb is one whose answer the held step changes, if there is any.
        found += [("reader", other.verb, (other,)) for _, other in sorted(readers, key=lambda each: each[0])]
        rivals: dict[str, list[Rival]] = defaultdict(list)
        chosen = firsts(((relation, key), (relation, rival)) for relation, key, rival in found)
        for relation, rival in firsts((each[1], each) for each in chosen):
            rivals[relation].append(rival)
        return rivals

    def _twins(self) -> list[Action]:
        action = self._kind.case.action
        if not self._single:
            return [action]
        offered = moves(self._model, self._state, self._timed)
        swaps = [{action.actor: name, name: action.actor} for name in self._model.interchangeable]
        return [twin for swap in swaps if (twin := mirrored(action, swap)) != action and twin in offered]

    def _takers(self, later: Any) -> Iterator[Action]:
        """What another actor can do only once time has passed."""
        for taker, after in self._others(later):
            if after.writes and taker.actor != self._kind.case.action.actor:
                before = self._end(self._state, taker)
                if not (before and before.writes):
                    yield taker

    def _commute(self, state: Any, other: Action) -> bool:
        """Whether each of the two is decided by the same rules, whichever goes first."""
        decided = []
        for one, two in ((self._kind.case.action, other), (other, self._kind.case.action)):
            first = self._end(state, one)
            second = first and self._end(first.state, two)
            decided.append((first.marks, second.marks) if first and second else None)
        return bool(decided[0]) and decided[0] == (decided[1] and decided[1][::-1])

    def _second_writers(self, state: Any) -> list[Action]:
        """A writer that commutes with the held step, and one that does not. Those most like it are preferred."""
        action = self._kind.case.action
        writers = [other for other, end in self._others(state) if end.writes and other.verb in self._writers]
        # The same request by another actor would leave the same store, and hide a lost write.
        writers.sort(
            key=lambda other: (
                other.args == action.args,
                other.verb != action.verb,
                -shared_arguments(other, action),
            )
        )
        by_relation = {self._commute(state, other): other for other in reversed(writers)}
        return [by_relation[commutes] for commutes in (True, False) if commutes in by_relation]


def written_by(kinds: Sequence[Kind]) -> set[str]:
    """Each file that some step changes or locks, and each folder above one."""
    paths = {
        each.point.path for kind in kinds for each in kind.points if each.point.kind not in ("open", "sync")
    }
    return paths | {str(folder) for path in paths for folder in PurePosixPath(path).parents}


def _holds(kind: Kind, written: Collection[str]) -> dict[Point, Hold]:
    """The points at which a hold differs, each with the number of its stretch.

    A stretch ends where a lock may be taken or given up, so a rival that blocks at both its ends blocks all along it.
    """
    holds, stretch, in_transaction, has_freed = {}, 0, False, False
    last: WritePoint | None = None
    for index, each in enumerate(kind.points[:-1]):
        point = each.point
        if point.on_wire:
            stretch += not in_transaction
            if point.path.startswith(("BEGIN", "START")):
                in_transaction = True
            elif point.path.startswith(("COMMIT", "ROLLBACK", "END")):
                in_transaction = False
        takes = point.kind == "lock" or (has_freed and point.kind in TAKE_A_LOCK)
        stretch += takes
        # No rival can tell two places apart if the step has only written in between, and changed nothing by it.
        is_unseen = last and last.left == each.left and {last.point.kind, point.kind} <= ONLY_WRITE
        only_syncs = kind.points[index + 1].point[:2] == ("sync", point.path)
        if not is_unseen and (point.kind != "open" or (point.path in written and not only_syncs)):
            holds[point] = Hold(stretch, index)
        stretch += takes
        has_freed, last = (has_freed and not takes) or point.kind in ("unlink", "rename"), each
    return holds
