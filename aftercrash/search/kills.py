"""Checks that images stand for real kills, by repeating a sample of them from an empty store."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import KEEPS_ADVICE, Bench
from aftercrash.search.crash_images import CrashState
from aftercrash.traces.failure import show
from aftercrash.traces.trace import CRASH

SAMPLE_TRIES = 6
TRIES_TO_AGREE = 6


class Ending(NamedTuple):
    """The readbacks of a crash state that passed."""

    left: Any
    recovered: Any


class KillCheck:
    def __init__(self, bench: Bench, by_image: Callable[[CrashState], Ending | None]) -> None:
        self._bench, self._by_image = bench, by_image
        self._killed_at: dict[int, CrashState] = {}

    def sample(self, states: list[CrashState], random: Random) -> dict[int, Ending]:
        """How one of the crash states ends after a real kill, by its `id`.

        The kill may come at any point whose image is taken to be alike, so that this shortcut is checked too.
        A new process may number its points otherwise, and its threads may stand elsewhere. Then the kill does
        not give the same crash state, and another is tried.
        """
        crashes = [each for each in states if each.left.fault.kind == CRASH]
        endings, counts = {}, self._bench.counts
        missed = counts.images_not_checked
        for tried, state in enumerate(random.sample(crashes, min(len(crashes), SAMPLE_TRIES))):
            if tried > counts.images_not_checked - missed or self._bench.must_stop():
                break
            self._killed_at[id(state)] = state._replace(left=random.choice(state.alike.members))
            if ending := self._by_kill(state):
                endings[id(state)] = ending
        return endings

    def compare(self, state: CrashState, image: Ending, kill: Ending) -> None:
        """Raise if the image always ends one way, and the kill always another. The model allows both."""
        bench, images, kills = self._bench, [image], [kill]
        while not any(each in images for each in kills) and len(kills) < TRIES_TO_AGREE:
            if bench.past_deadline() or not (again := self._by_kill(state)):
                break
            kills.append(again)
            images.append(self._by_image(state) or image)
        if any(each in images for each in kills):
            bench.counts.images_checked += 1
        elif images.count(image) == kills.count(kill) == TRIES_TO_AGREE and image.left == kill.left:
            advice = f". {KEEPS_ADVICE}" if bench.sandbox.memory.reuses_processes else ""
            raise HarnessError(
                f"an image and a real kill disagree on {state}: after the recovery, the image gave "
                f"{show(image.recovered)}; the kill gave {show(kill.recovered)}{advice}"
            )
        else:
            # Timing decides where this one ends, so it says nothing either way.
            bench.counts.images_not_checked += 1

    def _by_kill(self, state: CrashState) -> Ending | None:
        bench, trace = self._bench, self._killed_at[id(state)].trace()
        bench.sandbox.watch(True)
        execution = bench.fresh(empty=True, power=trace.loses_power())
        execution.play(trace)
        if not execution.failure and execution.timeline.trace != trace:
            bench.counts.images_not_checked += 1
            return None
        left = execution.judge.view
        bench.sandbox.watch(False)
        bench.end(execution)
        return None if execution.failure else Ending(left, execution.judge.view)
