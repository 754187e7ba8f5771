"""`aftercrash check`, the messages for a misused model, and the exhaustive plan."""

from itertools import count

import pytest

from aftercrash import Action, Eventually, Model, Outcome, Start
from aftercrash.errors import HarnessError
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.space import vet
from aftercrash.search.cases import every_case


class Counter(Model):
    def initial(self):
        return 0

    def actions(self, state):
        return [Action("up"), Action("never")]

    def step(self, state, request):
        if request.verb == "up":
            yield Outcome((state + 1) % 4)

    def view(self, state):
        return state


def counter(**members):
    return type("Variant", (Counter,), members)()


def checked(**members):
    checker = Checker(counter(**members), ["crash"], 1)
    checker.explore([Start()], 10, 1000, further=False)
    return checker


def test_it_counts_states_and_names_what_is_dead_or_unseen():
    checker = checked(sometimes={"three": lambda step: step.after == 3, "four": lambda step: step.after == 4})
    assert (len(checker.parents), checker.exhausted, checker.broken) == (4, True, {})
    assert (checker.dead(), checker.unseen()) == (["never"], ["four"])


def test_a_broken_invariant_comes_with_its_shortest_path():
    assert checked(always={"small": lambda state: state < 2}).broken["small"][1][1:] == ["a: up()", "a: up()"]


@pytest.mark.parametrize(
    ("recover", "broken"),
    [
        (lambda self, state: Action("up") if state else None, []),
        (lambda self, state: None, ["zero"]),
        (lambda self, state: Action("up"), ["recovery comes to an end"]),
    ],
)
def test_progress_is_checked_under_the_fair_schedule(recover, broken):
    eventually = {"zero": Eventually(lambda state: state == 0, "someone counts")}
    assert list(checked(eventually=eventually, recover=recover).broken) == broken


numbers = count()


class Box:
    def __init__(self):
        self.items = []


@pytest.mark.parametrize(
    ("members", "advice"),
    [
        ({"initial": lambda self: []}, "NamedTuple"),
        ({"step": lambda self, state, request: [Outcome({})]}, "not hashable"),
        ({"step": lambda self, state, request: Outcome(0)}, "yield Outcome"),
        ({"step": lambda self, state, request: (yield from ()) or Outcome(0)}, "yield Outcome"),
        ({"step": lambda self, state, request: [Outcome(next(numbers))]}, "different outcomes"),
        (
            {
                "initial": lambda self: Box(),
                "step": lambda self, box, request: [Outcome(box, box.items.append(1))],
            },
            "in place",
        ),
        ({"actions": lambda self, state: [Action("up", by=object())]}, "can't be saved"),
        ({"actions": lambda self, state: [Action("up", by=[1])]}, "tuples"),
        ({"actions": lambda self, state: ["up"]}, "write Action"),
        ({"actions": lambda self, state: [Action("close")]}, "a verb other than"),
    ],
)
def test_misuse_says_what_to_write(members, advice):
    with pytest.raises(HarnessError, match=advice):
        vet(counter(**members), [Start()])


class Flags(Counter):
    def initial(self):
        return frozenset()

    def actions(self, state):
        return [Action("raise", actor) for actor in "ab"]

    def step(self, state, request):
        yield Outcome(state | {request.actor})


def test_symmetry_drops_only_mirror_images():
    def paths(model):
        cases = every_case(model, Start(), 2, False)
        return {"".join(each.actor for each in (*case.prefix, case.action)) for case in cases}

    assert paths(Flags()) == {"a", "b", "aa", "ab", "ba", "bb"}
    assert paths(type("Twins", (Flags,), {"interchangeable": ("a", "b")})()) == {"a", "aa", "ab"}


def test_prefixes_that_the_target_could_tell_apart_are_not_merged():
    either = counter(step=lambda self, state, request: [Outcome(1), Outcome(2)])
    assert len({case.prefix for case in every_case(either, Start(), 2, False)}) == 3
