"""Every kind of check has the same life, whatever happens to its relations or to the server."""

from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from histories import call
from support import wait_until
from test_overlapping_runs import BREAK, REPAIR, TABLES, is_anyone_waiting
from test_submitted_runs import PRELOAD, ending, release, state, submit_and_hold, verdicts
from test_submitted_runs import TABLES as HELD_TABLES

FIRST_CALLS = {
    "comparison": ("t", "verify('t', 'src', 'tgt', '{id}')"),
    "constraint": ("non_null:public.tgt(id)", "check_constraint('tgt', 'non_null', '{id}')"),
    "proof": ("t", "verify_proof('t', 'tgt', (TABLE proof))"),
    "contract": ("contract:c", "verify_contract('c')"),
}


@pytest.fixture(params=[*FIRST_CALLS, "set"])
def name(db, request):
    db.run(TABLES)
    if request.param != "set":
        db.run(f"SELECT incql.{FIRST_CALLS[request.param][1]}")
        return FIRST_CALLS[request.param][0]
    members = {name: first for kind, (name, first) in FIRST_CALLS.items() if kind != "proof"}
    db.run("".join(f"SELECT incql.{first};" for first in members.values()))
    call(db, "declare_assertion_set", "all", list(members))
    return "all"


def test_every_kind_runs_by_name_in_the_background_and_before_a_gate(db, name):
    db.run(BREAK)
    assert call(db, "passes", name)
    db.run("BEGIN")
    run = call(db, "submit", name)
    assert db.value("SELECT lifecycle FROM incql.project(%s) WHERE depth = 0", name) != "complete"
    db.run("COMMIT")
    assert ending(db, run) == "complete" and not call(db, "passes", name)
    with pytest.raises(psycopg2.Error) as refusal:
        db.run("CALL incql.verify_and_gate(%s)", name)
    assert refusal.value.pgcode == "IQ030"
    db.run(REPAIR)
    db.run("CALL incql.verify_and_gate(%s)", name)


@pytest.mark.parametrize("how", ["verify", "submit"])
def test_a_read_error_closes_the_gate_of_every_kind(db, name, how):
    db.run("ALTER TABLE tgt RENAME TO gone")
    call(db, how, name)
    run = db.value("SELECT max(id) FROM incql.runs WHERE set_run_id IS NULL")
    assert ending(db, run) == "errored" and not call(db, "passes", name)
    db.run("ALTER TABLE gone RENAME TO tgt")
    call(db, "verify", name)
    assert call(db, "passes", name)


def test_a_direct_call_still_raises_and_stores_nothing(db):
    db.run("CREATE VIEW broken AS SELECT 1 / (n - 2) AS id FROM generate_series(1, 3) n")
    with pytest.raises(psycopg2.errors.DivisionByZero):
        call(db, "check_constraint", "broken", "non_null", ["id"])
    assert db.value("SELECT count(*) FROM incql.runs") == 0


def test_a_constraint_is_rechecked_by_the_partitions_of_its_last_check(db):
    db.run(f"{TABLES}; {BREAK}")
    name = db.value("""SELECT scope FROM incql.check_constraint('tgt', 'non_null', '{id}',
                                                                partition_by => '{part}')""")
    db.run("DELETE FROM tgt WHERE part = 1")
    call(db, "verify", name, options='{"recheck_failed": true}')
    assert db.column("""SELECT scope::text FROM incql.observations
                        WHERE extent = 'failed_scopes'""") == [name + "/part=1"]
    assert call(db, "passes", name)
    with pytest.raises(psycopg2.errors.InvalidParameterValue, match="takes no buckets"):
        call(db, "verify", name, options='{"buckets": 4}')


def change_between_batches(db, change):
    run, _ = submit_and_hold(db)
    with db.another() as changer, ThreadPoolExecutor() as pool:
        changed = pool.submit(changer.run, change)
        wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s",
                                    changer.connection.info.backend_pid), "the change")
        release(db)
        changed.result(60)
    return run


@pytest.mark.parametrize("change, status, passes", [
    ("VACUUM FULL target", "complete", True),
    ("TRUNCATE target; INSERT INTO target SELECT * FROM behind WHERE day > 0", "complete", False),
    ("TRUNCATE target, behind", "errored", False),
    ("ALTER TABLE target RENAME TO old; CREATE TABLE target AS SELECT * FROM old WHERE day > 0",
     "errored", False)], ids=["rewritten", "reloaded", "both emptied", "swapped"])
def test_a_table_changes_under_scopes_that_have_passed(db, change, status, passes):
    db.run(HELD_TABLES)
    run = change_between_batches(db, change)
    assert (ending(db, run), call(db, "passes", "t")) == (status, passes), state(db)
    if status == "complete":
        assert len({row.source_snapshot for row in verdicts(db, run)[-10:]}) == 1


def test_a_queued_recheck_widens_when_a_partition_is_truncated(db):
    db.run("""CREATE TABLE src AS SELECT n AS id, n % 2 AS part FROM generate_series(1, 6) n;
              CREATE TABLE tgt (LIKE src) PARTITION BY LIST (part);
              CREATE TABLE even PARTITION OF tgt FOR VALUES IN (0);
              CREATE TABLE odd PARTITION OF tgt FOR VALUES IN (1);
              INSERT INTO tgt SELECT * FROM src WHERE id > 1;
              SELECT incql.verify('t', 'src', 'tgt', '{id}', '{part}');
              INSERT INTO tgt VALUES (1, 1)""")
    run = db.value("""WITH run AS (SELECT incql.submit('t', options => '{"recheck_failed": true}'))
                      TABLE run; TRUNCATE even; SELECT max(id) FROM incql.runs""")
    assert ending(db, run) == "complete"
    assert [(row.scope, row.outcome) for row in verdicts(db, run)] == [
        ("t/part=0", "failed"), ("t/part=1", "passed")]


def test_an_old_snapshot_does_not_lift_a_job_s_failure(db):
    db.run(f"{TABLES}; SELECT incql.verify('t', 'src', 'tgt', '{{id}}')")
    with db.another() as stale:
        stale.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.run(BREAK)
        call(db, "observe", call(db, "start_run", "t", "s", "t"), "t", "complete", "failed",
             "verified", "rows")
        stale.run("SELECT incql.verify('t'); COMMIT")
    assert not call(db, "passes", "t")


def test_a_set_holds_no_lock_on_its_members_afterwards(db):
    db.run("""CREATE SCHEMA a CREATE SEQUENCE q
                  CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)
                  CREATE TABLE p PARTITION OF t DEFAULT;
              CREATE SCHEMA b CREATE SEQUENCE q CREATE TABLE t (id int PRIMARY KEY)""")
    db.run("BEGIN")
    assert db.value("SELECT outcome FROM incql.verify_schema('a', 'b')") == "passed"
    assert db.column("""SELECT c.relname FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
                        WHERE l.pid = pg_backend_pid()
                          AND c.relnamespace::regnamespace::text IN ('a', 'b')""") == []


def test_serializable_checks_of_unrelated_tables_all_commit(db):
    for name in "abc":
        db.run(f"""CREATE TABLE {name}1 AS SELECT 1 AS id; CREATE TABLE {name}2 AS SELECT 2 AS id;
                   SELECT incql.verify('{name}', '{name}1', '{name}2', '{{id}}')""")
    with db.another() as second, ThreadPoolExecutor() as pool:
        sessions = {"a": db, "b": second}
        for session in sessions.values():
            session.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
        list(pool.map(lambda name: call(sessions[name], "verify", name), sessions))
        for session in sessions.values():
            session.run("COMMIT")
    assert db.value("SELECT count(*) FROM incql.run_history WHERE status = 'complete'") == 5


def test_refresh_and_rebuild_take_turns(db):
    for name in "ab":
        call(db, "declare_assertion", name)
    db.run("SELECT incql.refresh()")
    with db.another() as other, ThreadPoolExecutor() as pool:
        db.run("BEGIN; SELECT incql.rebuild('b')")
        waiting = pool.submit(other.run, "SELECT incql.rebuild('a') + incql.rebuild('b')")
        wait_until(lambda: is_anyone_waiting(db), "the other rebuild")
        db.run("SELECT incql.rebuild('a'); COMMIT")
        waiting.result(60)


def test_a_check_that_cannot_record_says_what_to_do(new_cluster):
    primary = new_cluster()
    with primary.connect() as db:
        db.run(f"CREATE EXTENSION pg_incql_evidence; {TABLES}")
        db.run("SET default_transaction_read_only = on")
        with new_cluster(standby_of=primary).connect() as standby:
            for session, place in (db, "read-only transaction"), (standby, "standby"):
                for _, first in FIRST_CALLS.values():
                    with pytest.raises(psycopg2.Error, match=place) as error:
                        session.run(f"SELECT incql.{first}")
                    assert error.value.pgcode == "25006"
                    assert "incql.diff()" in error.value.diag.message_hint
                assert session.run("SELECT * FROM incql.diff('src', 'tgt')") == []


def test_runs_in_many_databases_get_the_slots_before_workers_do(new_cluster):
    # The launchers of logical replication and of the extension each take one.
    cluster = new_cluster(PRELOAD, "max_worker_processes = 4", "incql.max_concurrent_runs = 0")
    with cluster.connect("template1") as template:
        template.run("CREATE EXTENSION pg_incql_evidence; CREATE TABLE a (id int);"
                     "CREATE TABLE b (LIKE a)")
    with cluster.connect() as admin:
        sessions = []
        for number in range(6):
            admin.run(f"CREATE DATABASE d{number}")
            sessions.append(cluster.connect(f"d{number}"))
        for session in sessions:
            call(session, "submit", "t", "a", "b")
        admin.run("ALTER SYSTEM SET incql.max_concurrent_runs = 2")
        admin.run("SELECT pg_reload_conf()")
    wait_until(lambda: all(call(session, "passes", "t") for session in sessions), "the runs", 30)
    for session in sessions:
        session.close()
