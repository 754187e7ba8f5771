from hypothesis import given, settings
from hypothesis import strategies as st

from aftercrash import Action
from aftercrash.findings.reduce import reductions, with_milder_faults
from aftercrash.traces.failure import Failure, Sighting
from aftercrash.traces.trace import CONTINUE, Fault, Step, Trace

steps = st.builds(Step, st.sampled_from("pqrs").map(Action), st.sampled_from([None, None, Fault("crash")]))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(steps, min_size=1, max_size=25), st.data())
def test_the_result_keeps_the_failure_and_is_minimal(start, data):
    """The failure needs a subsequence of steps. Without a guard step, another failure comes first."""
    needed = [
        start[n] for n in sorted(data.draw(st.sets(st.integers(0, len(start) - 1), min_size=1, max_size=4)))
    ]
    guard = data.draw(st.sampled_from(start)).action

    def attempt(trace):
        rest = iter(trace.steps)
        if not all(any(each == step or (each.action, None) == step for each in rest) for step in needed):
            return None
        name = "wanted" if any(step.action == guard for step in trace.steps) else "another"
        return Sighting(trace, Failure(name, "p", (), "", ""), (), (), False)

    first = attempt(Trace((Action("unused"),), tuple(start)))
    best = [first, *reductions(first, attempt)][-1].trace
    assert attempt(best).failure.property == "wanted" and best.setup == ()
    smaller = [Trace((), best.steps[:n] + best.steps[n + 1 :]) for n in range(len(best.steps))]
    smaller += [best.with_fault(n, None) for n, step in enumerate(best.steps) if step.fault]
    assert not any((found := attempt(each)) and found.failure.property == "wanted" for each in smaller)


def test_a_hold_that_only_delays_a_step_can_give_way_to_the_later_step():
    held, other = Step(Action("p"), Fault("pause")), Step(Action("q"))
    for steps in [(held, other), (held, other, Step(CONTINUE))]:
        assert Trace((), (other, Step(held.action))) in with_milder_faults(Trace((), steps))
