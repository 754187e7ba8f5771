"""A quick survey of a costly target watches only some steps."""

from toys import job

from aftercrash.run.searching import arrange, prepare, survey
from aftercrash.run.workers import Task, Worker


def surveyed(flaw, profile):
    """The kinds of step, and how much of the `crashes` tier has no trial."""
    work = job(f"ledger.{flaw}", profile=profile, kinds=("exhaustive",))
    with Worker() as worker:
        planned = worker.do(Task(work, prepare))
        kinds = [kind for unit in planned.units for kind in worker.do(Task(work, survey, (unit,)))[1]]
        scheduled = worker.do(Task(work, arrange, (planned, kinds)))
    trials = [trial for unit in scheduled.units for trial in unit.trials if trial.tier == "crashes"]
    return kinds, scheduled.totals["crashes"] - len(trials)


def test_a_read_that_writes_in_only_some_states_is_watched_there():
    kinds, _ = surveyed("costly-show-rewrites", "quick")
    assert {kind.writes for kind in kinds if kind.verb == "show" and not kind.is_borrowed} == {False, True}


def test_a_write_path_that_was_not_watched_is_work_left_undone():
    (quick, undone), (ci, undone_in_ci) = (surveyed("costly", profile) for profile in ("quick", "ci"))
    assert any(kind.is_borrowed for kind in quick) and undone > 0
    assert not any(kind.is_borrowed for kind in ci) and undone_in_ci == 0
