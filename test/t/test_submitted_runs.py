"""submit(), and what happens to a run in the background."""

import os
import signal
import subprocess

import psycopg2
import pytest

from histories import call
from support import Cluster, wait_until

PRELOAD = "shared_preload_libraries = 'pg_incql_evidence'"

# Reading a day's amounts waits for whoever holds the advisory lock with that day's number.
TABLES = """
    CREATE FUNCTION held(day integer, amount integer) RETURNS integer LANGUAGE plpgsql STABLE AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(day); RETURN amount; END';
    CREATE TABLE target AS SELECT n AS id, n / 10 AS day, n AS amount FROM generate_series(0, 99) n;
    CREATE TABLE behind AS TABLE target;
    CREATE VIEW source AS SELECT id, day, public.held(day, amount) AS amount FROM behind;
    GRANT SELECT ON source, target TO incql_writer"""
SUBMIT = "SELECT incql.submit(%s, 'source', 'target', '{id}', '{day}')"


@pytest.fixture(scope="module")
def cluster():
    server = Cluster(PRELOAD, "incql.max_concurrent_runs = 1")
    server.start()
    yield server
    server.destroy()


@pytest.fixture
def served(cluster, request):
    name = f"d{abs(hash(request.node.name))}"
    with cluster.connect() as admin:
        admin.run(f"CREATE DATABASE {name}")
    with cluster.connect(name) as session:
        session.run("CREATE EXTENSION pg_incql_evidence;" + TABLES)
        yield session


@pytest.fixture
def tables(db):
    db.run(TABLES)
    return db


def progress(db, run):
    return db.row("SELECT * FROM incql.run_progress WHERE run_id = %s", run)


def state(db, scope="t"):
    return db.value("""SELECT concat_ws(' ', lifecycle, outcome, assurance_summary)
                       FROM incql.current_state WHERE scope = %s""", scope)


def ending(db, run):
    assert call(db, "wait", run, "60 s")
    return db.value("SELECT status FROM incql.run_history WHERE id = %s", run)


def await_held(db, run, other_than=None):
    """The run's progress, once its process waits for an advisory lock."""
    wait_until(lambda: (pid := progress(db, run).pid) != other_than and db.value(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %s AND NOT granted)", pid), "the runner")
    return progress(db, run)


def submit_and_hold(db, name="t"):
    """Batches double, so the first three days are done when the fourth is reached."""
    db.run("SELECT pg_advisory_lock(3)")
    run = db.value(SUBMIT, name)
    return run, await_held(db, run)


def release(db):
    db.run("SELECT pg_advisory_unlock_all()")


def verdicts(db, run):
    return db.run("""SELECT id, scope, outcome, source_snapshot FROM incql.observations
                     WHERE run_id = %s AND check_name = 'rows' AND lifecycle = 'complete'
                     ORDER BY id""", run)


def test_readers_see_a_run_advance_and_each_batch_has_its_own_snapshot(tables):
    db = tables
    db.run("SELECT pg_advisory_lock(3); BEGIN")
    run = db.value(SUBMIT, "t")
    assert (state(db), progress(db, run).phase) == ("pending missing:1/1", "queued")
    db.run("COMMIT")

    held = await_held(db, run)
    assert (held.phase, held.scopes_done, held.scopes_total, held.rows_done, held.rows_total,
            held.percent_done) == ("checking", 3, 10, 30, 100, 30)
    assert held.estimated_end > held.started_at and held.waiting_because is None
    assert state(db) == "running undetermined unknown:7/10, verified:3/10"
    assert not call(db, "wait", run, "50 ms") and not call(db, "passes", "t")

    # Day 0 has been read, and day 9 has not.
    db.run("UPDATE target SET amount = -1 WHERE day IN (0, 9)")
    release(db)
    assert (ending(db, run), state(db)) == ("complete", "complete mixed verified:10/10")
    found = verdicts(db, run)
    assert [row.scope for row in found if row.outcome == "failed"] == ["t/day=9"]
    assert found[0].source_snapshot != found[-1].source_snapshot
    assert db.run("SELECT * FROM incql.run_progress") == [] and not call(db, "cancel", run)


def test_it_runs_as_the_submitting_role_even_one_that_cannot_log_in(tables):
    db = tables
    db.run("""CREATE VIEW who AS SELECT current_user::text AS name;
              CREATE VIEW writer AS SELECT 'a_writer'::text AS name;
              CREATE VIEW escape AS SELECT set_config('role', 'none', false) AS name;
              GRANT SELECT ON who, writer, escape TO a_writer; SET ROLE a_writer""")
    assert ending(db, call(db, "submit", "t", "who", "writer")) == "complete"
    assert state(db) == "complete passed verified:1/1"
    assert ending(db, call(db, "submit", "u", "escape", "writer")) == "errored"
    assert db.column("SELECT DISTINCT recorded_by FROM incql.observations") == ["a_writer"]
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        call(db, "submit", "v", "behind", "target")


def test_cancel_keeps_what_was_checked_and_is_for_the_owner_or_an_approver(tables):
    db = tables
    db.run("SET ROLE a_writer")
    run, held = submit_and_hold(db)
    for role, function in ("another_writer", "cancel"), ("an_approver", "resume"):
        db.run(f"SET ROLE {role}")
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            call(db, function, run)
    assert call(db, "cancel", run)
    wait_until(lambda: not db.run("SELECT FROM pg_locks WHERE pid = %s", held.pid), "its end")
    assert ending(db, run) == "cancelled"
    assert [row.outcome for row in verdicts(db, run)] == ["passed"] * 3 + ["errored"] * 7


def test_a_schema_goes_on_past_a_table_that_errors(db):
    db.run("""CREATE SCHEMA a; CREATE SCHEMA b;
              CREATE TABLE a.first AS SELECT 1 AS n; CREATE TABLE b.first AS SELECT 1 AS n;
              CREATE TABLE a.second AS SELECT 1 AS n; CREATE TABLE b.second AS SELECT 1 AS n;
              ALTER TABLE a.first ENABLE ROW LEVEL SECURITY;
              GRANT USAGE ON SCHEMA a, b TO a_writer;
              GRANT SELECT ON ALL TABLES IN SCHEMA a, b TO a_writer; SET ROLE a_writer""")
    assert ending(db, call(db, "submit_schema", "a", "b")) == "errored"
    assert db.column("SELECT outcome FROM incql.project('b') WHERE depth = 1") == [
        "errored", "passed"]


def test_calls_that_could_never_finish_are_refused(tables):
    db = tables
    db.run("CREATE TEMP TABLE mine AS TABLE target")
    with pytest.raises(psycopg2.errors.FeatureNotSupported):
        call(db, "submit", "t", "mine", "target")
    with pytest.raises(psycopg2.Error, match="cannot start before this transaction commits"):
        db.run("SELECT incql.wait(incql.submit('t', 'source', 'target'))")
    with pytest.raises(psycopg2.errors.UndefinedObject):
        call(db, "wait", 99)
    call(db, "declare_assertion", "reported")
    with pytest.raises(psycopg2.errors.WrongObjectType):
        call(db, "cancel", call(db, "start_run", "reported"))


def test_a_run_whose_process_keeps_dying_is_ended(tables):
    db = tables
    run, held = submit_and_hold(db)
    for start in range(5):
        if start > 0:
            wait_until(lambda: not call(db, "wait", run, "0") and progress(db, run).pid, "a start")
            held = await_held(db, run)
        db.run("SELECT pg_terminate_backend(%s, 10000)", held.pid)
    assert ending(db, run) == "errored"


def test_a_restored_run_does_not_start_until_it_is_resumed(tables, new_database):
    run, _ = submit_and_hold(tables)
    dump = subprocess.run(["pg_dump", tables.dbname], check=True, capture_output=True).stdout
    call(tables, "cancel", run)
    copy = new_database(extension=False)
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", copy.dbname],
                   input=dump, check=True)
    assert progress(copy, run).phase == "interrupted"
    with pytest.raises(psycopg2.Error, match="nothing is working on run"):
        call(copy, "wait", run)
    assert call(copy, "resume", run)
    assert (ending(copy, run), len(verdicts(copy, run))) == ("complete", 10)


def test_runs_beyond_the_limit_queue_and_start_by_themselves(served):
    submit_and_hold(served)
    second, third = served.value(SUBMIT, "u"), served.value(SUBMIT, "v")
    assert "incql.max_concurrent_runs" in progress(served, second).waiting_because
    assert call(served, "cancel", third) and not call(served, "passes", "v")
    release(served)
    wait_until(lambda: call(served, "passes", "u"), "the second run")


def test_a_submitter_who_may_no_longer_connect_gets_an_ending(served):
    served.run("CREATE ROLE leaver LOGIN IN ROLE incql_writer")
    submit_and_hold(served)
    with served.another(user="leaver") as leaver:
        run = leaver.value(SUBMIT, "u")
    served.run("ALTER ROLE leaver NOLOGIN")
    release(served)
    assert ending(served, run) == "errored"


def test_the_submitter_s_statement_timeout_holds_for_each_step(served):
    served.run("CREATE ROLE hasty LOGIN IN ROLE incql_writer; SELECT pg_advisory_lock(0)")
    with served.another(user="hasty") as hasty:
        served.run("ALTER ROLE hasty SET statement_timeout = '500ms'")
        assert ending(served, hasty.value(SUBMIT, "t")) == "cancelled"


def test_with_no_worker_slot_it_queues_and_says_why(new_cluster):
    server = new_cluster("max_worker_processes = 0")
    with server.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence;" + TABLES)
        run = db.value(SUBMIT, "t")
        assert not call(db, "wait", run, "100 ms")
        assert "max_worker_processes" in progress(db, run).waiting_because
    server.stop()
    server.configure(PRELOAD, "max_worker_processes = 8")
    server.start()
    with server.connect() as db:
        wait_until(lambda: call(db, "passes", "t"), "the run")


def test_a_run_resumes_after_a_crash_without_redoing_scopes(cluster, served):
    def finished():
        try:
            with served.another() as db:
                return call(db, "passes", "t") and verdicts(db, run)
        except psycopg2.OperationalError:
            return None

    run, held = submit_and_hold(served)
    before = verdicts(served, run)
    os.kill(held.pid, signal.SIGKILL)
    after = wait_until(finished, "the run")
    assert (len(before), len(after), after[:3]) == (3, 10, before)
