"""Follows a request through a model, with nothing to interrupt it."""

from aftercrash.oracle.space import atomic_steps


def usual_steps(model, state, request):
    """The usual outcome of each atomic step."""
    for _, _, outcome, _ in atomic_steps(model, state, request, alone=True):
        yield outcome
        if not outcome.then:
            return


def endings(model, state, request):
    """Every way in which the request can end."""
    return (
        outcome for _, _, outcome, _ in atomic_steps(model, state, request, alone=True) if not outcome.then
    )
