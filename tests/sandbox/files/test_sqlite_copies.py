"""A reader sees what the next process to open a database would, and changes none of its files."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from aftercrash.sandbox.files.sqlite_copies import KEPT, Copies

WRITER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("PRAGMA cache_size = 1")
for line in sys.stdin:
    db.executescript(line)
    print(flush=True)
"""
SPILL = (
    "BEGIN; UPDATE t SET n = 9; "
    "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r LIMIT 50) "
    "INSERT INTO t SELECT zeroblob(9000) FROM r"
)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store/db"


@pytest.fixture
def read(tmp_path, file):
    def rows():
        before = {each: each.read_bytes() for each in file.parent.iterdir()}
        with copies.open(str(file)) as connection:
            found = [n for (n,) in connection.execute("SELECT n FROM t")]
        assert before == {each: each.read_bytes() for each in file.parent.iterdir()}
        assert list(tmp_path.iterdir()) == [file.parent]
        return found

    with closing(Copies(str(tmp_path))) as copies:
        yield rows


class Writer(subprocess.Popen):
    def __init__(self, file, mode):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__([sys.executable, "-c", WRITER, file], **pipes)
        self.do(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (n); INSERT INTO t VALUES (1)")

    def do(self, script):
        print(script, file=self.stdin, flush=True)
        assert self.stdout.readline()


@pytest.mark.parametrize(("mode", "log"), [("wal", "db-wal"), ("delete", "db-journal")])
def test_a_killed_transaction_is_left_out_and_not_repaired(file, read, mode, log):
    with Writer(file, mode) as writer:
        writer.do(SPILL)
        writer.kill()
    assert file.with_name(log).stat().st_size and read() == [1]


def test_a_commit_that_is_written_and_not_published_shows_only_after_a_restart(file, read):
    index = file.with_name("db-shm")
    with Writer(file, "wal") as writer:
        unpublished = index.read_bytes()
        writer.do("INSERT INTO t VALUES (2)")
        assert read() == [1, 2]
        index.write_bytes(unpublished)
        assert read() == [1]
        writer.kill()
    assert read() == [1, 2]


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_each_state_of_a_closed_database_is_read_as_itself(file, read, mode):
    with Writer(file, mode):
        pass
    first = file.read_bytes()
    for number in range(2, KEPT + 3):
        with closing(sqlite3.connect(file)) as db, db:
            db.execute("UPDATE t SET n = ?", [number])
        assert read() == read() == [number]
    file.write_bytes(first)
    assert read() == [1]


def test_a_reader_cannot_spoil_a_copy_that_is_kept(tmp_path, file):
    with Writer(file, "delete"):
        pass
    with (
        closing(Copies(str(tmp_path))) as copies,
        copies.open(str(file)) as connection,
        pytest.raises(sqlite3.OperationalError, match="readonly"),
    ):
        connection.execute("DELETE FROM t")
