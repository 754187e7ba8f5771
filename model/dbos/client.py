"""What a client can ask of `Workflows`. Each request is one atomic step."""

from __future__ import annotations

from itertools import product

from aftercrash import ANY, Action, Outcome
from aftercrash.model.dbos import rules
from aftercrash.model.dbos.state import ACTIVE, EXCEEDED, Outcomes, State, Workflow

OK = {"ok": True}


def client(state: State, request: Action, keeps_queue: bool) -> Outcomes:
    flow, verb = state.flow(request["workflow"]), request.verb
    if verb == "enqueue":
        yield Outcome(state, OK, rules.STARTS_ONCE) if flow else _enqueue(state, request)
    elif flow is None:
        yield Outcome(state, ANY, rules.FINAL)
    elif verb == "read":
        yield Outcome(state, {"stream": list(flow.stream)}, rules.READS)
    elif verb == "send" and request["message"] in flow.keys:
        yield Outcome(state, OK, rules.SENDS_ONCE)
    elif verb == "send":
        sent = flow._replace(inbox=(*flow.inbox, request["message"]), keys=flow.keys | {request["message"]})
        yield Outcome(state.put(sent), OK, rules.KEEPS_MESSAGE)
    elif verb == "fork":
        fork = Workflow(f"{flow.name}'s fork", flow.program, saved=flow.saved[: request["step"] - 1])
        yield Outcome(state.put(fork), OK, rules.FORKS if fork.saved == flow.saved else rules.FORKS_BACK)
    elif flow.status in ("SUCCESS", "ERROR"):
        yield Outcome(state, OK, rules.FINAL)
    elif verb == "cancel":
        yield Outcome(state.release(flow.ended("CANCELLED")), OK, rules.CANCELS)
    else:
        counted, revived = state._replace(handovers=state.handovers + 1), flow.status == EXCEEDED
        resumed = flow._replace(status="ENQUEUED", taken=0, ran=0, revived=revived)
        # The documents don't say whether it keeps its queue, or its deduplication id.
        keys = (None, flow.key if flow.status in ACTIVE else None)
        for queued, key in dict.fromkeys(product((flow.queued and keeps_queue, flow.queued, False), keys)):
            after = counted.release(resumed._replace(queued=queued, key=key))
            yield Outcome(after, OK, rules.REVIVES if revived else rules.RESUMES)


def _enqueue(state: State, request: Action) -> Outcome[State]:
    key, priority = request["key"], request.get("priority", 0)
    holders = {each.status for each in state.flows if key and each.key == key}
    if holders.intersection(ACTIVE):
        return Outcome(state, {"error": "duplicate"}, rules.DEDUPLICATES)
    new = Workflow(request["workflow"], tuple(request["program"]), queued=True, key=key, priority=priority)
    rule = rules.CANCEL_FREES if "CANCELLED" in holders else rules.FREES if holders else rules.ENQUEUES
    return Outcome(state.put(new), OK, rule)
