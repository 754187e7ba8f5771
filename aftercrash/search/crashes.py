"""The `crashes` tier: each kind of step, under each fault, at each point.

What a crash leaves depends on the state, so each kind has its own images judged. The handling of an IO error is a
matter of code alone, so that is tried once for each verb and write path.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

from aftercrash.execute.faults import faults_at
from aftercrash.search.survey import Kind, Leftover
from aftercrash.search.trials import CRASHES, Trial, firsts, in_turn
from aftercrash.traces.trace import (
    CALLER_ONLY,
    CRASH,
    IO_ERROR,
    LOST_RESPONSE,
    POWER_LOSS,
    RESTART,
    Fault,
    Point,
    Step,
)

LOOKS = re.compile(r"^(SELECT|SHOW|SET|BEGIN|COMMIT|ROLLBACK| of)")
"""Names of statements that most often write nothing, the empty one among them. They are cut too, but last."""


class Images(NamedTuple):
    """The trials of one kind's images, the most telling first."""

    new_places: list[Trial]
    other_classes: list[Trial]
    variants: list[Trial]
    """Those that differ from another only in scratch files, or in SQLite's log."""


def by_path(kinds: Sequence[Kind]) -> list[Kind]:
    """The first of each verb and write path."""
    return firsts(((kind.verb, kind.path), kind) for kind in kinds)


def kills(kinds: Sequence[Kind], random: Random) -> list[Trial]:
    return _images(kinds, CRASH, random)


def power_losses(kinds: Sequence[Kind], random: Random) -> list[Trial]:
    later = [
        Trial(CRASHES, kind.case, (Step(kind.case.action), Step(RESTART, fault)), by_image=True)
        for kind in kinds
        if kind.writes
        for fault in kind.later
    ]
    return list(in_turn([_images(kinds, POWER_LOSS, random), later]))


def server_crashes(kinds: Sequence[Kind]) -> list[Trial]:
    """No image can stand for what PostgreSQL itself loses."""
    trials = []
    for kind in (each for each in by_path(kinds) if each.writes):
        after = Step(kind.case.action), Step(RESTART, Fault(POWER_LOSS, how="all"))
        during = Fault(POWER_LOSS, kind.points[kind.commit()].point, "all")
        trials += [Trial(CRASHES, kind.case, after), _live(kind, during)]
    return trials


def caller_kills(kinds: Sequence[Kind], random: Random) -> list[Trial]:
    """The caller dies alone, before each durable change and after the last."""
    groups = []
    for kind in (each for each in by_path(kinds) if each.writes):
        last_of_class = {each.left.group: each.point for each in kind.points}
        faults = [Fault(CRASH, point, CALLER_ONLY) for point in last_of_class.values()]
        groups.append([_live(kind, fault) for fault in random.sample(faults, len(faults))])
    return list(in_turn(groups))


def lost_replies(kinds: Sequence[Kind]) -> list[Trial]:
    return [_live(kind, Fault(LOST_RESPONSE)) for kind in kinds if kind.writes or kind.case.writes]


def cuts(kinds: Sequence[Kind], random: Random) -> tuple[list[Trial], list[Trial]]:
    """The server acts, and its reply is lost: at each commit; and at each other write, and then at each read."""
    paths, commits, writes, reads = {id(kind) for kind in by_path(kinds)}, [], [], []
    for kind in (each for each in kinds if each.writes):
        points, committing = [each for each in _points(kind, random) if each.on_wire], _commits(kind)
        # A Sync that commits nothing is the same place as the statement before it.
        others = [each for each in points if each not in committing and each.kind != "end"]
        looks = [each for each in others if LOOKS.search(each.path)]
        commits.append(_cuts(kind, [each for each in points if each in committing]))
        writes.append(_cuts(kind, [each for each in others if each not in looks]))
        reads.append(_cuts(kind, looks if id(kind) in paths else []))
    return list(in_turn(commits)), [*in_turn(writes), *in_turn(reads)]


def _cuts(kind: Kind, points: list[Point]) -> list[Trial]:
    return [_live(kind, fault) for fault in faults_at(LOST_RESPONSE, points)]


def io_errors(kinds: Sequence[Kind], random: Random) -> list[Trial]:
    groups = []
    for kind in (each for each in by_path(kinds) if each.path):
        forms = [faults_at(IO_ERROR, [point]) for point in _points(kind, random)]
        groups.append(
            [_live(kind, fault) for fault in in_turn(random.sample(each, len(each)) for each in forms)]
        )
    return list(in_turn(groups))


def _live(kind: Kind, fault: Fault) -> Trial:
    return Trial(CRASHES, kind.case, (Step(kind.case.action, fault),), calls=2)


def _commits(kind: Kind) -> set[Point]:
    steps = pairwise(kind.points)
    return {each.point for each, following in steps if each.left.group != following.left.group}


def _points(kind: Kind, random: Random) -> list[Point]:
    """One of each name comes before a second of any, and those that commit come first."""
    points, commits = [each.point for each in kind.points], _commits(kind)
    shuffled = random.sample(points, len(points))
    unusual = set(firsts(((point.kind, point.path), point) for point in shuffled))
    return sorted(
        shuffled,
        key=lambda point: (point not in unusual, point not in commits, bool(LOOKS.search(point.path))),
    )


def _images(kinds: Sequence[Kind], name: str, random: Random) -> list[Trial]:
    """The write paths of one verb are mostly alike, and each costs an execution before its first image.

    So the places in each verb's longest path come first, and then the places that only other paths have. After those
    come the other classes of each write path, the other kinds and the scratch files, in turn.
    """
    paths = by_path(kinds)
    by_size = sorted(paths, key=lambda kind: -kind.classes)
    longest = {id(kind) for kind in firsts((kind.verb, kind) for kind in by_size)}
    own_path, seen = set(map(id, paths)), set[Hashable]()
    images = {
        id(kind): _sorted_images(kind, name, id(kind) in own_path, seen, random)
        for kind in sorted(kinds, key=lambda kind: id(kind) not in longest)
    }
    first = in_turn(each.new_places for key, each in images.items() if key in longest)
    second = in_turn(each.new_places for key, each in images.items() if key not in longest)
    of_paths = in_turn(each.other_classes for key, each in images.items() if key in own_path)
    of_other_kinds = in_turn(each.other_classes for key, each in images.items() if key not in own_path)
    scratch = in_turn(each.variants for each in images.values())
    return [*first, *second, *in_turn([of_paths, in_turn([of_other_kinds, scratch])])]


def _sorted_images(kind: Kind, name: str, has_own_path: bool, seen: set[Hashable], random: Random) -> Images:
    """`seen` holds the places and the sets of scratch files of earlier kinds, and gets this one's."""
    images = Images([], [], [])
    for left, opens_class in _ranked(kind, name, random):
        trial = Trial(CRASHES, kind.case, (Step(kind.case.action, left.fault),), by_image=True)
        # Until the readback has changed, any step's scratch files are the same obstacle.
        variant = (left.scratch, kind.verb if left.shown else "")
        place = (kind.verb, left.fault.how, left.fault.after, left.shown)
        if opens_class and (left.group or has_own_path) and (kind.writes or kind.case.writes):
            if left.group and place not in seen:
                images.new_places.append(trial)
            else:
                images.other_classes.append(trial)
            seen.add(place)
        elif variant not in seen or (has_own_path and left.needs_repair):
            images.variants.append(trial)
        seen.add(variant)
    return images


def _ranked(kind: Kind, name: str, random: Random) -> Iterator[tuple[Leftover, bool]]:
    """Its images, and whether each stands for its class.

    A readback that is neither the step's first nor its last comes first, and then the images beside a new readback.
    """
    own = [each for each in kind.leftovers if each.fault.kind == name]
    classes, readbacks = (
        firsts((each.group, each) for each in own),
        firsts((each.shown, each) for each in own),
    )
    halfway = {each for each in readbacks if each.shown not in (0, kind.points[-1].left.shown)}
    edges = {*readbacks, *{each.shown: each for each in classes}.values()}
    shuffled = random.sample(own, len(own))
    for left in sorted(shuffled, key=lambda each: (each not in halfway, each not in edges, not each.group)):
        yield left, left in classes
