"""Faults in mid-run. None loses evidence or opens the gate, and the next run is as good as any."""

import concurrent.futures
import os
import signal

import psycopg2
import pytest

from histories import call
from support import Cluster, wait_until
from test_submitted_runs import IN_BATCHES, TABLES, await_held, ending, release, state, verdicts

ARGUMENTS = "t", "source", "target", ["id"], ["day"]


@pytest.fixture(scope="module")
def cluster():
    """Not preloaded, so that no worker holds a file open or resumes a run before it is asked to."""
    server = Cluster("autovacuum = off", IN_BATCHES)
    server.start()
    with server.connect("template1") as db:
        db.run("CREATE EXTENSION pg_incql_evidence;" + TABLES)
        db.run("UPDATE target SET amount = -1 WHERE id = 95")
    yield server
    server.destroy()


def reconnect(cluster):
    def attempt():
        try:
            return cluster.connect("d")
        except psycopg2.OperationalError:
            return None

    return wait_until(attempt, "the server")


@pytest.fixture
def db(cluster):
    """Day 9 differs."""
    with cluster.connect() as admin:
        admin.run("DROP DATABASE IF EXISTS d WITH (FORCE)")
        admin.run("CREATE DATABASE d")
    with cluster.connect("d") as session:
        yield session


def assert_recovers(db, checkpoint):
    assert not call(db, "passes", "t")
    assert db.run("SELECT * FROM incql.audit(%s)", checkpoint) == []
    assert db.run("SELECT * FROM incql.check_stored_state()") == []
    db.run("UPDATE target SET amount = id")
    call(db, "verify", *ARGUMENTS)
    assert call(db, "passes", "t")
    assert db.run("SELECT * FROM incql.audit(incql.seal())") == []


def is_blocked(db, pid):
    return db.value("SELECT pg_blocking_pids(%s)", pid) != []


def await_end(pid):
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the end of a process")


def interrupt(cluster, db, pid, fault):
    if fault == "crash":
        os.kill(pid, signal.SIGKILL)
        await_end(db.connection.info.backend_pid)
    elif fault == "shutdown":
        cluster.stop("immediate")
        cluster.start()
    elif fault != "timeout":
        db.run(f"SELECT pg_{fault}_backend(%s)", pid)


@pytest.mark.parametrize("hold, fault", [
    ("SELECT pg_advisory_xact_lock(3)", "cancel"),
    ("SELECT pg_advisory_xact_lock(3)", "crash"),
    *(("LOCK incql.run_endings IN SHARE MODE", fault)
      for fault in ("cancel", "timeout", "terminate", "crash"))])
def test_verify_stores_all_or_nothing(cluster, db, hold, fault):
    call(db, "verify", *ARGUMENTS)
    checkpoint = call(db, "seal")
    with db.another() as checker, db.another() as holder, \
            concurrent.futures.ThreadPoolExecutor() as pool:
        pid = checker.connection.info.backend_pid
        holder.run("BEGIN;" + hold)
        if fault == "timeout":
            checker.run("SET statement_timeout = 300")
        check = pool.submit(call, checker, "verify", *ARGUMENTS)
        wait_until(lambda: check.done() or is_blocked(db, pid), "the check")
        db.run("CREATE TABLE flushes_the_log ()")
        interrupt(cluster, db, pid, fault)
        assert isinstance(check.exception(60), psycopg2.Error)
        if fault in ("cancel", "timeout"):
            holder.run("ROLLBACK")
            assert call(checker, "verify", "u", "source", "behind") and call(checker, "passes", "u")
            checkpoint = call(db, "seal")
    with reconnect(cluster) as after:
        assert after.run("SELECT * FROM incql.audit(%s, NULL, true)", checkpoint) == []
        assert state(after) == "complete mixed verified:10/10"
        assert_recovers(after, checkpoint)


def submit_and_hold(db):
    db.run("SELECT pg_advisory_lock(3)")
    run = call(db, "submit", *ARGUMENTS)
    return run, await_held(db, run).pid


@pytest.mark.parametrize("fault, status, outcomes", [
    ("cancel", "cancelled", ["passed"] * 3 + ["errored"] * 7),
    ("terminate", "complete", ["passed"] * 9 + ["failed"]),
    ("crash", "complete", ["passed"] * 9 + ["failed"]),
    ("shutdown", "complete", ["passed"] * 9 + ["failed"])])
def test_a_submitted_run_keeps_its_batches(cluster, db, fault, status, outcomes):
    run, pid = submit_and_hold(db)
    before, checkpoint = verdicts(db, run), call(db, "seal")
    interrupt(cluster, db, pid, fault)
    await_end(pid)
    db.close()
    with reconnect(cluster) as after:
        assert ending(after, run) == status
        found = verdicts(after, run)
        assert found[:3] == before and [row.outcome for row in found] == outcomes
        assert_recovers(after, checkpoint)


def fill_disk(cluster, db, table):
    """Writes to /dev/full fail with ENOSPC. A table's free space map starts when a page is full."""
    link = cluster.data / (db.value("SELECT pg_relation_filepath(%s)", table) + "_fsm")
    link.symlink_to("/dev/full")
    return link


def test_verify_on_a_full_disk(cluster, db):
    call(db, "verify", *ARGUMENTS)
    checkpoint = call(db, "seal")
    full = fill_disk(cluster, db, "incql.observations")
    with db.another() as checker, pytest.raises(psycopg2.errors.DiskFull):
        call(checker, "verify", "t", "source", "target", ["id"], ["id"])
    full.unlink()
    assert db.run("SELECT * FROM incql.audit(%s, NULL, true)", checkpoint) == []
    assert_recovers(db, checkpoint)


def test_a_submitted_run_goes_on_when_there_is_room_again(cluster, db):
    run, pid = submit_and_hold(db)
    before, checkpoint = verdicts(db, run), call(db, "seal")
    full = fill_disk(cluster, db, "incql.observations")
    release(db)
    await_end(pid)
    assert state(db).startswith("running")
    full.unlink()
    assert ending(db, run) == "complete"
    found = verdicts(db, run)
    assert found[:3] == before and [row.outcome for row in found] == ["passed"] * 9 + ["failed"]
    with db.another() as after:
        assert_recovers(after, checkpoint)


@pytest.mark.parametrize("function", ["verify", "submit"])
def test_no_room_for_temporary_files(db, function):
    db.run("""CREATE TABLE many AS SELECT generate_series(1, 20000) AS id, 0 AS n;
              CREATE TABLE others AS SELECT id, 1 AS n FROM many;
              ALTER DATABASE d SET work_mem = 64; ALTER DATABASE d SET temp_file_limit = 0""")
    with db.another() as cramped:
        call(cramped, function, "t", "many", "others", ["id"])
    assert ending(db, db.value("SELECT max(id) FROM incql.runs")) == "errored"
    assert "53400" in db.value("SELECT diagnostics::text FROM incql.project('t')")
    assert_recovers(db, call(db, "seal"))


# Each with the outcome of a rerun, and that of the batches which a submitted run had left.
CHANGES = {
    "renamed": ("ALTER TABLE target RENAME TO other", "errored", "errored"),
    "dropped": ("DROP TABLE target", "errored", "errored"),
    "replaced": ("""ALTER TABLE target RENAME TO other;
                    CREATE TABLE target AS SELECT id, day, -1 AS amount FROM other""",
                 "failed", "errored"),
    "column added": ("ALTER TABLE target ADD note text", "unsupported", "errored"),
    "key dropped": ("ALTER TABLE target DROP id", "unsupported", "errored"),
    "retyped": ("ALTER TABLE target ALTER amount TYPE text", "unsupported", "errored"),
    "widened": ("ALTER TABLE target ALTER amount TYPE bigint", "passed", "errored"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_verified_table_changes(db, name):
    change, of_rerun, of_the_rest = CHANGES[name]
    db.run("UPDATE target SET amount = id")
    call(db, "verify", *ARGUMENTS)
    checkpoint, then = call(db, "seal"), db.value("SELECT clock_timestamp()")
    projection = "SELECT p::text FROM incql.project('t', %s) p"
    before = db.column(projection, then)

    run, _ = submit_and_hold(db)
    with db.another() as changer, concurrent.futures.ThreadPoolExecutor() as pool:
        # It queues behind the batch that is held, and ahead of the last one.
        changed = pool.submit(changer.run, change)
        wait_until(lambda: is_blocked(db, changer.connection.info.backend_pid), "the change")
        release(db)
        changed.result(60)
    assert ending(db, run) == ("errored" if of_the_rest == "errored" else "complete")
    assert [row.outcome for row in verdicts(db, run)] == ["passed"] * 7 + [of_the_rest] * 3
    assert call(db, "passes", "t") == (of_the_rest == "passed")

    assert db.value("SELECT outcome FROM incql.verify('t')") == of_rerun
    assert call(db, "passes", "t") == (of_rerun == "passed")
    assert db.column(projection, then) == before
    assert db.run("SELECT * FROM incql.audit(%s)", checkpoint) == []
    assert "public.target" in db.value("SELECT string_agg(n::text, '') FROM incql.graph_nodes n")


def test_a_recheck_sees_changes_under_partitions_that_passed(db):
    db.run("CREATE TABLE copy AS TABLE target")
    call(db, "verify", "t", "copy", "target", ["id"], ["day"])
    assert call(db, "passes", "t")
    for change, outcome, words in [
        ("ALTER TABLE target RENAME TO other", "errored", '"public.target" does not exist'),
        ("DROP TABLE target; CREATE SEQUENCE target", "errored", "not supported for sequences"),
        ("ALTER TABLE copy DROP day; ALTER TABLE target DROP day", "errored", "in partition_by"),
        ("ALTER TABLE target RENAME amount TO total", "unsupported", "Only in the target: total"),
        ("ALTER TABLE target DROP amount, ADD amount int", "failed", ""),
        ("ALTER TABLE target ALTER amount TYPE int USING 0", "failed", ""),
        ("TRUNCATE target", "failed", ""),
    ]:
        db.run("BEGIN;" + change)
        db.connection.notices.clear()
        root = db.row("""SELECT * FROM incql.verify('t', options => '{"recheck_failed": true}')""")
        assert root.outcome == outcome and not call(db, "passes", "t"), change
        assert words in str(root.diagnostics) + "".join(db.connection.notices)
        db.run("ROLLBACK")
