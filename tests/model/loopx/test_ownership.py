"""The ownership model against sequences from LoopX's documents, and the reader against damaged logs."""

import copy
import hashlib
import json

import pytest

from aftercrash import Action
from aftercrash.adapters.loopx.common.authority import Authority, Commit
from aftercrash.adapters.loopx.common.session import failure
from aftercrash.adapters.loopx.ownership.reader import view
from aftercrash.api.patterns import matches
from aftercrash.model.loopx.ownership import rules as R
from aftercrash.model.loopx.ownership.decision import overlap
from aftercrash.model.loopx.ownership.model import Ownership
from aftercrash.model.loopx.ownership.state import Lease, State, Todo
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.space import ends, mirrored
from aftercrash.scenarios.loopx_ownership import add, scenario
from aftercrash.search.policy import SIZES
from aftercrash.search.witnesses import Grain, Witnesses

MODEL = Ownership()


def do(verb, actor="a", todo=1, **labels):
    return Action(verb, actor, todo=f"todo {todo}", **labels)


def transfer(actor="a", to="b", with_claim=False):
    return do("transfer", actor, proof="held", to=to, with_claim=with_claim)


def play(*steps, model=MODEL):
    """The usual outcome of the last step, after one Todo is added. A number is seconds that pass."""
    state = model.initial()
    for step in (add(), *steps):
        if isinstance(step, int):
            state = model.elapse(state, step)
        else:
            outcome = model.step(state, model.bind(state, step))[0]
            state = outcome.state
    return outcome


def test_versions_and_epochs_follow_the_documented_table():
    steps = [
        do("acquire"),
        do("renew", proof="held"),
        transfer(),
        do("release", "b", proof="held"),
        do("acquire"),
    ]
    leases = [play(*steps[:count]).state.todos[0].lease for count in range(1, 6)]
    assert [(each.owner, each.version, each.epoch) for each in leases] == [
        ("a", 1, 1),
        ("a", 2, 1),
        ("b", 3, 2),
        ("b", 3, 2),
        ("a", 4, 3),
    ]


@pytest.mark.parametrize(
    ("seconds", "ok", "rule"), [(599, True, R.LAST_SECOND), (600, False, R.DEADLINE), (601, False, R.EXPIRED)]
)
def test_a_lease_ends_exactly_at_its_deadline(seconds, ok, rule):
    outcome = play(do("acquire"), seconds, do("renew", proof="held"))
    assert (outcome.reply["ok"], outcome.rule) == (ok, rule)


@pytest.mark.parametrize("loss", [2700, do("release", proof="held"), transfer(with_claim=True)])
def test_a_receipt_does_not_bring_back_a_lost_lease(loss):
    outcome = play(do("claim"), loss, do("claim", again=1))
    assert (outcome.reply["ok"], outcome.rule) == (False, R.RECEIPT)


def test_a_retried_renewal_is_history_and_a_retried_acquisition_is_current():
    twice = [do("acquire"), do("renew", proof="held"), do("renew", proof="held")]
    assert play(*twice, do("renew", again=2)).reply["lease"]["version"] == 2
    assert play(*twice, do("acquire", again=1)).reply["lease"]["version"] == 3
    assert play(*twice, do("renew", again=2)).state == play(*twice).state
    assert play(*twice, do("renew", again=1, changed="ttl")).rule == R.CHANGED


def test_a_new_wait_refuses_a_retried_renewal():
    steps = [do("claim"), do("renew", proof="held"), do("defer", proof="held"), do("renew", again=1)]
    assert play(*steps).rule == R.WAITING


def test_several_reasons_allow_their_codes_and_no_other():
    reply = play(do("claim"), 2700, do("renew", "b", proof="borrowed")).reply
    allowed = ["owner_conflicts_with_claim", "lease_not_active", "lease_cas_mismatch", "version_mismatch"]
    assert [matches(reply, {"ok": False, "error": code}, False) for code in allowed] == [
        True,
        True,
        True,
        False,
    ]


def test_a_deliberate_change_holds_only_from_its_release():
    note = do("update", proof="none")
    assert play(note).reply["ok"]
    assert not play(note, model=Ownership((1, 4, 2))).reply["ok"]


@pytest.mark.parametrize(
    ("scope", "rule"),
    [
        ("src/a.py", R.SAME_SCOPE),
        ("src/**", R.COVERED),
        ("src/", R.COVERED),
        ("src/./a.py", R.ALIAS),
        ("src/b.py", None),
    ],
)
def test_scopes_overlap_in_either_order(scope, rule):
    assert overlap((scope,), ("src/a.py",)) == overlap(("src/a.py",), (scope,)) == rule


def test_the_model_keeps_its_own_properties():
    checker = Checker(MODEL, scenario.faults, scenario.downtime)
    checker.explore(scenario.starts, 2, 200_000, further=True)
    assert (checker.broken, checker.unseen(), checker.dead()) == ({}, [], [])


@pytest.mark.parametrize(
    ("todos", "name"),
    [
        ([Todo("todo 1"), Todo("todo 2")], "no two live leases overlap"),
        ([Todo("todo 1", claim="b")], "a live lease's holder is eligible for its Todo"),
    ],
)
def test_each_invariant_can_fail(todos, name):
    state = State(tuple(todo._replace(lease=Lease("a", "k1", 1, 1, 60, ("src/",))) for todo in todos))
    assert [broken for broken, holds in MODEL.always.items() if not holds(state)] == [name]


def test_the_quick_profile_has_a_witness_for_each_rule():
    witnesses = Witnesses(MODEL, scenario.starts, SIZES["quick"].explored, timed=True)
    reached = {mark for case in witnesses.of(Grain.RULE) for mark in case.marks}
    assert {rule for rule in R.RULES if rule.name not in reached} == {R.ADD, R.RECHECK}


def test_the_agents_are_interchangeable():
    def successors(state):
        return {end.state for action in MODEL.actions(state) for end in ends(MODEL, state, action)}

    swap = {"a": "b", "b": "a"}
    state = play(do("claim"), do("update", proof="held"), transfer(with_claim=True)).state
    assert successors(mirrored(state, swap)) == {mirrored(each, swap) for each in successors(state)}


def sound_store():
    head = {
        "leases": [],
        "todos": [{"todo_id": "t", "text": "todo 1", "status": "open", "note": "a: note 1"}],
    }
    digest = hashlib.sha256(json.dumps(head, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def commit(cursor, name, before, after):
        event = {"targets": ["todo:t"], "previous_projection_sha256": before, "next_projection_sha256": after}
        return Commit(cursor, name, [event], [{"operation_id": name}])

    commits = [
        Commit(1, "seed", [], []),
        commit(2, "todo-create:1", "0", "1"),
        commit(3, "update", "1", digest),
    ]
    return Authority(head, 3, commits, copy.deepcopy(head))


def test_the_reader_shows_a_sound_store_as_the_model_does():
    assert matches(MODEL.view(play(do("update", proof="none")).state), view(sound_store(), 0), whole=True)


@pytest.mark.parametrize(
    ("damage", "found"),
    [
        (
            lambda store: store.commits.append(Commit(4, "x", [], [{"operation_id": "x"}])),
            "where the log leads",
        ),
        (lambda store: store.logged["todos"].clear(), "where the log leads"),
        (lambda store: store.commits[2].receipts.clear(), "lacks its one receipt"),
        (lambda store: store.commits[2].events.clear(), "where the last event leads"),
        (lambda store: store.commits[1].events[0].update(next_projection_sha256="2"), "the one before"),
    ],
)
def test_the_reader_names_damage_to_the_log(damage, found):
    damage(store := sound_store())
    [named] = view(store, 0)["damage"]
    assert named.endswith(found)


@pytest.mark.parametrize(
    ("payload", "unknown"),
    [
        ({"error_code": "version_mismatch", "error": "canonical task lease renew rejected"}, False),
        ({"error": "TypeScript Effect runtime returned no verifiable response for todo_claim"}, True),
        ({"status": "conflict", "conflict_kind": "provider_revision_mismatch"}, True),
    ],
)
def test_only_a_definite_failure_is_a_refusal(payload, unknown):
    assert ("unknown" in failure(payload)) == unknown
