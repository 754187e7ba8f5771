import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from toys import aftercrash, job

from aftercrash import Action
from aftercrash.commands.init import SUITE, init
from aftercrash.execute.play import play, points_of
from aftercrash.findings.confirm import confirm
from aftercrash.findings.records import Records
from aftercrash.project import catalog, settings
from aftercrash.run.workers import Worker
from aftercrash.traces.trace import RESTART, Fault, Step, Trace


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        '[project]\nname = "x"',
        '[project]\nname = "x"\n[tool]\naftercrash = { profile = "ci" }\n',
        '[tool]\naftercrash.profile = "ci"\nother.a = 1\n',
        "[tool]\nother.a = 1\n",
        'tool.aftercrash.profile = "ci"\n[project]\nname = "x"\n',
        'tool.aftercrash.profile = "ci"\ntool.other.a = 1\nlast = 1\n',
        'tool.other.a = 1\nlast = 1\n[project]\nname = "x"\n',
        "tool = { other = { a = 1 } }\n",
        'tool = { aftercrash.profile = "ci" }\n',
        "[tool.aftercrash.guard]\na = 1\n",
        '[tool.a]\nb = 1\n[project]\nname = "x"\n[tool.aftercrash.guard]\na = 1\n[tool.c]\n',
        '[tool."aftercrash"]\nscenarios = [\n  "mine.py",  # ours\n]\n',
        "# [tool.aftercrash]\n[tool.other]\na = 1\n",
    ],
)
def test_the_suite_is_added_and_the_rest_is_kept(tmp_path, text, newline, start):
    file = tmp_path / "pyproject.toml"
    file.write_bytes(f"{start}# A comment.\n{text}".replace("\n", newline).encode())
    before = settings.load(tmp_path)
    init(tmp_path)
    after, written = settings.load(tmp_path), file.read_bytes().decode()
    assert after.scenarios == [*before.scenarios, SUITE]
    assert (after.profile, after.guard) == (before.profile, before.guard)
    assert written.startswith(f"{start}# A comment.") and written.count("\n") == written.count(newline)
    assert tomllib.loads(written.removeprefix(start)).get("project") == tomllib.loads(text).get("project")


def fixed(source):
    return source.replace("# The bug:", 'self.db.execute("BEGIN IMMEDIATE")  #')


def test_a_record_of_the_examples_bug_covers_the_other_ways_to_it(tmp_path):
    init(tmp_path)
    aftercrash("run", "--faults", "crash", "--fail-fast", "-j", "1", "--out", ".", cwd=tmp_path)
    [record] = tmp_path.glob("counterexamples/*.json")
    record.write_text(record.read_text().replace('"new"', '"open"'))
    done = aftercrash("run", "--faults", "pause", "-j", "1", cwd=tmp_path)
    assert done.returncode == 0 and "KNOWN" in done.stdout, done.stdout


def test_a_restart_that_only_adds_a_point_is_no_part_of_a_finding(tmp_path):
    init(tmp_path)
    steps = (
        Step(Action("put", "client", name="job 1")),
        Step(Action("claim")),
        Step(RESTART),
        Step(Action("finish", name="job 1")),
    )
    source = catalog.Source("queue.leases", str(tmp_path / SUITE))
    with Worker() as worker:
        bench = worker.bench_for(replace(job("sound"), source=source, backend="sqlite"))
        passed = points_of(bench, Trace((), steps), 3)
        between_commits = next(each.point for each in passed if each.after and each.point.kind == "lock")
        seen = play(bench, Trace((), steps).with_fault(3, Fault("crash", between_commits))).sighting
        [found] = confirm(bench, [seen], Records()).findings
    assert [each.kind for each in found.signature().fired()] == ["crash"]


def test_the_example_finds_a_race(tmp_path):
    init(tmp_path)
    queue = Path(tmp_path, "recovery/jobqueue.py")
    racy = """
    def claim(self, worker):
        free = "SELECT name FROM jobs WHERE NOT done AND until <= ? ORDER BY rowid"
        if rows := self.db.execute(free, [self.now()]).fetchall():
            lease = [worker, self.now() + LEASE, rows[0][0]]
            self.db.execute("UPDATE jobs SET worker = ?, until = ? WHERE name = ?", lease)
            return rows[0][0]
"""
    queue.write_text(fixed(queue.read_text()) + racy)
    done = aftercrash("run", "--fail-fast", "-j", "1", cwd=tmp_path)
    assert done.returncode == 1 and "⚡ pause" in done.stdout
