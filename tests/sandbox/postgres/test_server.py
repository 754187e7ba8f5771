"""Real servers: our own, and one of our own that plays the user's."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox.inside.guardian import descendants
from aftercrash.sandbox.postgres.server import Server, shared_server
from aftercrash.targets import programs

SCHEMA = """
    CREATE SCHEMA "Odd % one";
    CREATE TABLE parent (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, t text, data jsonb, raw bytea, x float8,
        twice int GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE parent DROP gone;
    CREATE TABLE "Odd % one"."it's" (id serial, parent int REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE parts (n int) PARTITION BY RANGE (n);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
    CREATE TABLE audit (what text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO audit VALUES (TG_OP); RETURN NULL; END';
    CREATE TRIGGER usual AFTER INSERT OR DELETE ON parts FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER insistent AFTER INSERT OR DELETE ON parent FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE parent ENABLE ALWAYS TRIGGER insistent;
    CREATE TABLE secret (n int);
    ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY blind ON secret FOR INSERT WITH CHECK (true)"""
WRITE = r"""
    INSERT INTO parent (t, data, raw, x)
        VALUES (E'a''"\\,()%s\né', '{"a": [null]}', '\x00ff', 0.1::float8 + 0.2), ('', NULL, NULL, NULL);
    INSERT INTO "Odd % one"."it's" (parent) VALUES (1);
    INSERT INTO parts VALUES (3); INSERT INTO secret VALUES (7)"""


@pytest.fixture(scope="module")
def server():
    with closing(Server(None, False, print)) as server:
        yield server


@pytest.fixture
def database(server):
    with closing(server.database()) as database:
        yield database


@pytest.fixture
def role(server):
    """Makes a DSN for a new role with the given rights."""
    names = []

    def make(rights):
        names.append(f"guest{len(names)}")
        admin.execute(f"CREATE ROLE {names[-1]} LOGIN PASSWORD 's3cret/@ :' {rights}")
        return make_conninfo(server._dsn, user=names[-1], password="s3cret/@ :")

    with psycopg.connect(server._dsn, autocommit=True) as admin:
        yield make
        for name in names:
            admin.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")


def as_target(database, **changes):
    settings = conninfo_to_dict(database.url(5432)) | {"host": os.path.dirname(database.address)}
    return psycopg.connect(**settings | changes, autocommit=True)


def databases(server):
    with psycopg.connect(server._dsn) as admin:
        return set(admin.execute("SELECT datname FROM pg_database"))


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def in_background(connection, statement):
    def run():
        with pytest.raises(psycopg.OperationalError):
            connection.execute(statement)

    thread = threading.Thread(target=run)
    thread.start()
    return thread


def test_rows_are_put_back_exactly_and_no_trigger_fires(database):
    with as_target(database) as target:
        target.execute(SCHEMA)
        database.learn()
        empty = database.rows()
        target.execute(WRITE)
        full, seen = database.rows(), target.execute("SELECT * FROM parent").fetchall()
        assert dict(full.tables)["public.secret"] == "(7)"
        assert all(content for _, content in full.tables)
        for rows in (empty, pickle.loads(pickle.dumps(full)), empty, full):
            database.restore(rows)
            assert (database.rows(), database.rows().sequences) == (rows, rows.sequences)
        assert target.execute("SELECT * FROM parent").fetchall() == seen
        database.restore(empty)
        target.execute(WRITE)
        assert (database.rows(), hash(database.rows())) == (full, hash(full))


def test_order_and_sequences_are_kept_but_not_compared(database):
    with as_target(database) as target:
        target.execute("CREATE TABLE t (n int); CREATE SEQUENCE s; INSERT INTO t VALUES (2), (1)")
        first = database.rows()
        assert database.rows() is first
        target.execute("DELETE FROM t; INSERT INTO t VALUES (1), (2); SELECT nextval('s')")
        assert database.rows() == first
        target.execute("INSERT INTO t VALUES (2)")
        assert database.rows() != first
        database.restore(first)
        assert target.execute("SELECT n, nextval('s') FROM t").fetchall() == [(2, 1), (1, 2)]


@pytest.mark.parametrize("held", ["UPDATE a SET n = 9", "TRUNCATE a RESTART IDENTITY"])
def test_an_open_transaction_neither_shows_nor_blocks(database, held):
    with as_target(database) as one, as_target(database) as other:
        one.execute("CREATE TABLE a (n serial); CREATE TABLE b (n int); INSERT INTO a DEFAULT VALUES")
        database.learn()
        one.execute(f"BEGIN; {held}")
        other.execute("INSERT INTO b VALUES (2)")
        assert database.rows().tables == (("public.a", "(1)"), ("public.b", "(2)"))
        one.execute("COMMIT")
        assert dict(database.rows().tables)["public.a"] != "(1)"


@pytest.mark.parametrize("change", ["CREATE TABLE late ()", "DROP TABLE t", "ALTER TABLE t ADD m int"])
def test_a_later_change_of_schema_is_not_missed(database, change):
    with as_target(database) as target:
        target.execute("CREATE TABLE t (n int)")
        database.learn()
        target.execute("CREATE TABLE IF NOT EXISTS t (n int); CREATE TEMP TABLE scratch (n int)")
        database.rows()
        target.execute(change)
        with pytest.raises(HarnessError, match=r"altered public\.(late|t) after its set-up"):
            database.rows()
    database.wipe()
    assert database.rows().tables == ()


def test_restores_do_not_bloat(database):
    with as_target(database) as target:
        target.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 50)")
        one = database.rows()
        target.execute("UPDATE t SET n = -n")
        two = database.rows()
        sizes = []
        for _ in range(3):
            for rows in (one, two) * 150:
                database.restore(rows)
            sizes += target.execute("SELECT pg_total_relation_size('t')").fetchone()
        assert sizes[2] < sizes[0] * 1.3


def test_blocked_and_drain(server, database):
    with closing(server.database()) as neighbour, as_target(neighbour) as bystander:
        holder, waiter, sleeper = (as_target(database) for _ in range(3))
        holder.execute("CREATE TABLE t ()")
        holder.execute("BEGIN; LOCK t")
        threads = [in_background(waiter, "LOCK t; SELECT pg_sleep(600)")]
        until(lambda: database.connection.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount)
        threads.append(in_background(sleeper, "SELECT pg_sleep(600)"))
        until(lambda: database.blocked() == 1)
        assert not neighbour.blocked()
        database.drain()
        for thread in threads:
            thread.join()
        assert not database.blocked()
        assert bystander.execute("SELECT 1").fetchone() == (1,)
        for connection in (holder, waiter, sleeper):
            connection.close()


def test_the_socket_admits_nobody_without_a_password(database):
    with as_target(database) as target:
        assert target.execute("SHOW is_superuser").fetchone() == ("off",)
    for changes in ({"password": "wrong"}, {"user": "aftercrash"}):
        with pytest.raises(psycopg.OperationalError, match="password"):
            as_target(database, **changes)


def test_a_crash_keeps_only_what_was_committed(server, database):
    with closing(as_target(database)) as target:
        target.execute("CREATE TABLE t (n int); CREATE UNLOGGED TABLE u (n int)")
        target.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
        target.execute("BEGIN; INSERT INTO t VALUES (2)")
        database.rows()
        server.crash()
    assert database.rows().tables == (("public.t", "(1)"), ("public.u", ""))
    assert database.connection.execute("SELECT * FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("source", ["this machine", "conda-forge"])
def test_the_clock_moves(source, monkeypatch):
    if source == "conda-forge":
        monkeypatch.setattr(programs, "local_postgres", lambda **user: None)
    with closing(Server(None, True, print)) as server, as_target(server.database()) as target:
        target.execute("""CREATE EXTENSION "uuid-ossp"; SET timezone = 'Asia/Tokyo'; DO 'BEGIN END'""")
        for moment in (2_100_000_000, 2_000_000_001):
            server.set_clock(moment)
            clocks = "SELECT extract(epoch FROM CURRENT_TIMESTAMP), extract(epoch FROM clock_timestamp())"
            assert target.execute(clocks).fetchone() == (moment, moment)
        # A timer that rings inside malloc, where regular expressions spend their time, would crash it.
        target.execute("SET client_connection_check_interval = 1")
        target.execute("SELECT count(*) FROM generate_series(1, 60000) n WHERE 'x' ~ ('(a|b)+[c-f]' || n)")


def test_a_users_server_keeps_its_own_databases(server, database, role):
    before = databases(server)
    with shared_server(role("CREATEDB"), None, print) as dsn, closing(Server(dsn, False, print)) as guest:
        ours = guest.database()
        with as_target(ours) as target:
            target.execute("CREATE TABLE t (n serial)")
            empty = ours.rows()
            target.execute("INSERT INTO t DEFAULT VALUES")
        ours.restore(empty)
        assert ours.rows() == empty
        assert databases(server) == before | {(ours.name,)}
        with pytest.raises(Unavailable, match="leave out --postgres"):
            guest.crash()
        with pytest.raises(Unavailable, match="leave out --postgres"):
            Server(dsn, True, print)
    assert databases(server) == before


@pytest.mark.parametrize(
    ("rights", "missing"),
    [
        ("", "needs CREATEDB"),
        ("CREATEDB", "needs BYPASSRLS"),
        ("CREATEDB BYPASSRLS", "session_replication_role"),
    ],
)
def test_a_missing_right_is_named(role, rights, missing):
    with (
        pytest.raises(Unavailable, match=missing),
        shared_server(role(rights), None, print) as dsn,
        closing(Server(dsn, False, print)) as guest,
    ):
        database = guest.database()
        database.connection.execute(SCHEMA)
        database.learn()


@pytest.mark.parametrize(
    ("dsn", "error", "message"),
    [
        ("postgresql://u:s3cret@{}/d", Unavailable, "could not connect"),
        ("postgresql://u:s3cret@{}/d?sslmode=require", HarnessError, "can't use TLS"),
        ("postgresql://u:a@s3cret@{}/d", HarnessError, "percent-encode"),
        ("postgresql://u:s3cret/a@{}/d", HarnessError, "percent-encode"),
        ("postgres:/u:s3cret@{}", HarnessError, "takes `docker` or a DSN"),
    ],
)
def test_a_bad_dsn_gets_a_message_with_no_password(dsn, error, message):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dsn = dsn.format("{}:{}".format(*deaf.getsockname()))
        with pytest.raises(error, match=message) as raised, shared_server(dsn, None, print):
            pass
    assert "s3cret" not in str(raised.value)


def test_docker_with_no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(Unavailable, match="needs a Docker engine"), shared_server("docker", None, print):
        pass


def test_a_killed_harness_leaves_nothing(server):
    script = """if True:
        from aftercrash.sandbox.postgres.server import Server
        guest, own = Server(input(), False, str), Server(None, True, str)
        guest.database()
        own.crash()
        print(own.database().address, flush=True)
        input()"""
    before = databases(server)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as harness:
        print(server._dsn, file=harness.stdin, flush=True)
        folder = Path(harness.stdout.readline()).parents[1]
        processes = descendants(harness.pid)
        assert databases(server) > before
        harness.kill()
    until(lambda: not folder.exists() and databases(server) == before)
    creators = {line.split()[4] for line in Path("/proc/sysvipc/shm").read_text().splitlines()}
    assert not creators & set(map(str, processes))
    assert not [file for pid in processes for file in Path("/dev/shm").glob(f"*faketime*_{pid}")]
