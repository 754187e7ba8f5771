import tomllib
from pathlib import Path

import pytest
from toys import aftercrash

from aftercrash.commands.init import SUITE, init
from aftercrash.project import settings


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
    fixed = queue.read_text().replace(
        "with self.db:", 'with self.db:\n            self.db.execute("BEGIN IMMEDIATE")'
    )
    queue.write_text(fixed + racy)
    done = aftercrash("run", "--fail-fast", "-j", "1", cwd=tmp_path)
    assert done.returncode == 1 and "⚡ pause" in done.stdout
