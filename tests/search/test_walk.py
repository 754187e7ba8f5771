from aftercrash import Action
from aftercrash.execute.execution import Passed
from aftercrash.search.walk import Choice, Placer
from aftercrash.traces.trace import Point, Trace


def test_faults_reach_every_point_before_any_twice_and_an_example_can_be_run_again():
    passed = [Passed(Point("write", name), Action("put"), "", True) for name in "abcde"]
    choices = [Choice(number, 0, 0, 0, 0, True, True, True, True) for number in range(5)]
    placer = Placer()
    first, again = (
        [placer.place(Trace((), ()), "crash", passed, each) for each in choices] for _ in range(2)
    )
    assert {fault.at for fault in first} == {each.point for each in passed} and first == again
