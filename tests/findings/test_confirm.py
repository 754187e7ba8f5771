"""Failures that don't come each time, and reductions that run out of time."""

from types import SimpleNamespace

from toys import job, played, search

from aftercrash import Action
from aftercrash.execute.play import play
from aftercrash.findings import confirm
from aftercrash.findings.records import Records
from aftercrash.run.workers import Worker
from aftercrash.traces.failure import Failure, Sighting
from aftercrash.traces.trace import CONTINUE, Fault, Point, Step, Trace


def test_a_failure_that_depends_on_chance_is_a_violation_with_its_count():
    result = search("desk.jitters", "crash")
    assert (result.verdict, result.errors) == ("violation", [])
    assert all(each.reproduced[0] for each in result.findings if each.is_violation())


def test_a_reduction_that_does_not_repeat_gives_way_to_the_longest_form_that_does(monkeypatch):
    failure = Failure("a rule", "v", ("w",), "", "")
    forms = [Sighting(Trace((), (Step(Action("v")),) * size), failure, (), (), False) for size in (9, 5, 1)]
    tries = iter(range(100))
    monkeypatch.setattr(
        confirm, "_again", lambda bench, form, empty: form if form != forms[2] and next(tries) % 2 else None
    )
    bench = SimpleNamespace(job=job("sound"), sandbox=SimpleNamespace(kill=lambda: None), past_deadline=bool)
    found = confirm.repeated(bench, forms, 9, minimal=True)
    assert (len(found.counterexample.steps), found.reproduced, found.minimal) == (9, (5, 10), False)


def test_a_fault_that_only_causes_a_repeat_is_replaced_by_the_repeat():
    with Worker() as worker:
        bench = worker.bench_for(job("repeats"))
        execution = bench.fresh()
        execution.play(Trace((), (Step(Action("add", token="t1"), Fault("lost-response")),)))
        execution.recover()
        [found] = confirm.confirm(bench, [execution.sighting()], Records()).findings
    assert (found.signature().faults, [each.do for each in found.counterexample.steps]) == (
        (),
        ["add", "add"],
    )


def test_an_exception_that_depends_on_chance_is_not_called_a_refusal():
    [error] = search("desk.trips", "").errors
    assert "depends on threads or chance" in error and "catch it" not in error


def test_a_store_that_is_torn_under_a_hold_and_a_crash_is_one_finding():
    [found] = search("desk.tears-notes", "crash pause").findings
    assert [each.kind for each in found.signature().fired()] == ["crash"]


def test_a_findings_file_covers_the_points_next_to_its_own():
    with Worker() as worker:
        bench = worker.bench_for(job("desk.impatient", "pause"))
        hold = Step(Action("write", "a", note="hi"), Fault("pause", Point("write", "draft")))
        bench.sandbox.namer.is_scratch = lambda path: False
        seen = play(bench, Trace((), (hold, Step(Action("lend", "b"))))).sighting
        [found] = confirm.confirm(bench, [seen], Records()).findings
    assert ("pause in write, after write draft",) in [each.faults for each in found.counterexample.also]


def test_a_crash_after_a_step_that_is_wrong_anyway_is_no_second_finding():
    with Worker() as worker:
        long_note = Action("write", "a", note="x" * 5000)
        bench = worker.bench_for(job("desk.cuts-pages"))
        seen = play(bench, Trace((), (Step(long_note, Fault("crash")),))).sighting
        [found] = confirm.confirm(bench, [seen], Records()).findings
    assert seen.failure.property != found.property == "a note is kept whole" and not found.signature().faults


def test_a_hold_beside_a_step_that_is_wrong_anyway_is_no_second_finding():
    held = Step(Action("lend", "b"), Fault("pause", Point("write", "draft")))
    steps = (held, Step(Action("write", "a", note="x" * 5000)), Step(CONTINUE))
    with Worker() as worker:
        bench = worker.bench_for(job("desk.cuts-pages"))
        seen = play(bench, Trace((), steps)).sighting
        [found] = confirm.confirm(bench, [seen], Records()).findings
    assert (seen.failure.action, found.property, found.steps) == ("lend", "a note is kept whole", 1)


def test_long_texts_are_shown_where_they_differ():
    failure = played("desk.cuts-pages", Action("write", "a", note="x" * 4096 + "end")).sighting.failure
    assert failure.expected == f"{failure.got}end" and "(4,076 characters)" in failure.got
