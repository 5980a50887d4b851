"""submit(), and what happens to a run in the background."""

import os
import signal
import subprocess

import psycopg2
import pytest

from histories import call
from support import Cluster, wait_until

PRELOAD = "shared_preload_libraries = 'pg_incql_evidence'"
IN_BATCHES = "incql.run_in_batches = on"

# Reading a day's amounts waits for whoever holds the advisory lock with that day's number.
TABLES = """
    CREATE FUNCTION held(day integer, amount integer) RETURNS integer LANGUAGE plpgsql STABLE AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(day); RETURN amount; END';
    CREATE TABLE target AS SELECT n AS id, n / 10 AS day, n AS amount FROM generate_series(0, 99) n;
    CREATE TABLE behind AS TABLE target;
    CREATE VIEW source AS SELECT id, day, public.held(day, amount) AS amount FROM behind;
    GRANT SELECT ON source, target TO incql_writer"""
SUBMIT = "SELECT incql.submit(%s, 'source', 'target', '{id}', '{day}')"
SUBMIT_BLOCKED = """SELECT incql.submit('t', 'source', 'target', '{id}', '{day}',
                                        '{"max_seconds": 0, "over_budget": "ask"}')"""


@pytest.fixture(scope="module")
def cluster():
    server = Cluster(PRELOAD, IN_BATCHES, "incql.max_concurrent_runs = 1")
    server.start()
    yield server
    server.destroy()


def database_for(server, request):
    name = f"d{abs(hash(request.node.name))}"
    with server.connect() as admin:
        admin.run(f"CREATE DATABASE {name}")
    session = server.connect(name)
    session.run("CREATE EXTENSION pg_incql_evidence;" + TABLES)
    return session


@pytest.fixture
def served(cluster, request):
    with database_for(cluster, request) as session:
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


def await_held(db, run):
    """The run's progress, once its process waits for an advisory lock."""
    def is_held():
        # Another test's runs may have had the slots at the commit, and wait() tries again.
        assert not call(db, "wait", run, "0")
        return db.run("SELECT 1 FROM pg_locks WHERE pid = %s AND NOT granted",
                      progress(db, run).pid)

    wait_until(is_held, "the runner")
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
    wait_until(lambda: not db.run("SELECT 1 FROM pg_locks WHERE pid = %s", held.pid), "its end")
    assert ending(db, run) == "cancelled"
    assert [row.outcome for row in verdicts(db, run)] == ["passed"] * 3 + ["errored"] * 7
    assert state(db).startswith("complete")


def test_a_partition_that_is_emptied_after_the_count_does_not_stay_pending(tables):
    db = tables
    run, _ = submit_and_hold(db)
    db.run("DELETE FROM behind WHERE day = 9; DELETE FROM target WHERE day = 9")
    release(db)
    assert (ending(db, run), state(db)) == ("complete", "complete passed verified:10/10")


def test_an_approved_run_ends_even_if_there_are_no_rows(tables):
    db = tables
    run = db.value(SUBMIT_BLOCKED)
    db.run("DELETE FROM behind; DELETE FROM target")
    call(db, "approve_run", run, "tonight")
    assert ending(db, run) == "complete"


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
    db.run(SUBMIT_BLOCKED.replace("submit", "verify"))
    with pytest.raises(psycopg2.Error, match="its plan was blocked"):
        call(db, "wait", db.value("SELECT run_id FROM incql.pending_approvals"))
    call(db, "declare_assertion", "reported")
    with pytest.raises(psycopg2.errors.WrongObjectType):
        call(db, "cancel", call(db, "start_run", "reported"))


def test_a_run_whose_process_keeps_dying_is_ended(tables):
    db = tables
    run, held = submit_and_hold(db)
    for start in range(5):
        if start > 0:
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
    # The copy's tables are others than those of the first three verdicts, so all are read again.
    assert (ending(copy, run), len(verdicts(copy, run))) == ("complete", 3 + 10)


def test_runs_beyond_the_limit_queue_and_start_by_themselves(served):
    submit_and_hold(served)
    second, third = served.value(SUBMIT, "u"), served.value(SUBMIT, "v")
    assert "incql.max_concurrent_runs" in progress(served, second).waiting_because
    assert call(served, "cancel", third) and not call(served, "passes", "v")
    release(served)
    wait_until(lambda: call(served, "passes", "u"), "the second run")


def test_a_run_stops_when_its_submitter_loses_a_right(served):
    served.run("REVOKE ALL ON target FROM incql_writer")
    for loss in ("REVOKE incql_writer FROM team", "REVOKE team FROM member",
                 "ALTER ROLE member NOLOGIN", "REVOKE ALL ON target FROM team"):
        served.run("""CREATE ROLE team IN ROLE incql_writer; CREATE ROLE member LOGIN IN ROLE team;
                      GRANT SELECT ON target TO team; SELECT pg_advisory_lock(3)""")
        with served.another(user="member") as member:
            member.run("SET ROLE team")
            run = member.value(SUBMIT, "t")
        await_held(served, run)
        served.run(loss)
        release(served)
        assert ending(served, run) == "errored", loss
        outcomes = [row.outcome for row in verdicts(served, run)]
        assert (outcomes[:3], outcomes[7:]) == (["passed"] * 3, ["errored"] * 3), loss
        served.run("DROP OWNED BY team; DROP ROLE member, team")


def test_a_submitter_who_may_no_longer_connect_gets_an_ending(served):
    served.run("CREATE ROLE leaver LOGIN IN ROLE incql_writer")
    submit_and_hold(served)
    with served.another(user="leaver") as leaver:
        run = leaver.value(SUBMIT, "u")
    served.run("ALTER ROLE leaver NOLOGIN")
    release(served)
    assert ending(served, run) == "errored"


@pytest.mark.parametrize("milliseconds", [1, 500])
def test_the_submitter_s_statement_timeout_ends_the_run(served, milliseconds):
    role = f"hasty{milliseconds}"
    served.run(f"CREATE ROLE {role} LOGIN IN ROLE incql_writer; SELECT pg_advisory_lock(0)")
    with served.another(user=role) as hasty:
        served.run(f"ALTER ROLE {role} SET statement_timeout = {milliseconds}")
        assert ending(served, hasty.value(SUBMIT, "t")) == "cancelled"


@pytest.fixture(scope="module")
def plain_cluster():
    server = Cluster("incql.max_concurrent_runs = 1")
    server.start()
    yield server
    server.destroy()


@pytest.fixture
def unserved(plain_cluster, request):
    """Nothing is preloaded, and no other test's runs take the slot."""
    with database_for(plain_cluster, request) as session:
        yield session
        await_no_runner(session)


def await_no_runner(db):
    wait_until(lambda: not db.run(
        "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'incql runner'"), "the runner's end")


def test_finding_a_run_blocked_does_not_count_as_a_crash(unserved):
    db, started = unserved, "SELECT started_at FROM incql_internal.submissions"
    run = db.value(SUBMIT_BLOCKED)
    before = None
    for _ in range(6):
        wait_until(lambda: db.column(started) != [before], "a start")
        await_no_runner(db)
        assert [row.phase for row in db.run("SELECT phase FROM incql.run_progress")] == ["blocked"]
        before = db.value(started)
        call(db, "resume", run)
    call(db, "approve_run", run, "tonight")
    wait_until(lambda: call(db, "passes", "t"), "the run")


def test_a_run_that_is_cancelled_before_it_starts_makes_way(unserved):
    db = unserved
    db.run("BEGIN")
    first, _ = db.value(SUBMIT, "t"), db.value(SUBMIT, "u")
    call(db, "cancel", first)
    db.run("COMMIT")
    wait_until(lambda: call(db, "passes", "u"), "the second run")


def test_a_blocked_run_whose_submitter_has_left_ends_on_approval(unserved):
    db = unserved
    db.run("CREATE ROLE leaver LOGIN IN ROLE incql_writer")
    with db.another(user="leaver") as leaver:
        run = leaver.value(SUBMIT_BLOCKED)
    wait_until(lambda: progress(db, run).started_at, "a start")
    await_no_runner(db)
    db.run("ALTER ROLE leaver NOLOGIN")
    call(db, "approve_run", run, "tonight")
    wait_until(lambda: not db.run("SELECT 1 FROM incql.run_progress"), "its end")
    assert ending(db, run) == "errored"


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


def test_a_sample_of_no_row_is_no_pass(served):
    run = served.value("""SELECT incql.submit('t', 'behind', 'target', '{id}', '{day}',
                                              '{"sample": 0.000001}')""")
    assert served.value("SELECT incql.wait(%s, '60 s')", run)
    assert ending(served, run) == "errored"
