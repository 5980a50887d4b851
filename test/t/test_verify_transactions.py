"""verify() beside other sessions, and across commits."""

import collections

import psycopg2
import pytest

from comparing import verify

TABLES = "CREATE TABLE src AS SELECT generate_series(1, 10) AS id; CREATE TABLE tgt AS TABLE src"


def test_the_procedure_commits_before_it_gates(db):
    db.run(TABLES + " LIMIT 9")
    with pytest.raises(psycopg2.Error) as refusal:
        db.run("CALL incql.verify_and_gate('job', 'src', 'tgt', '{id}')")
    assert refusal.value.pgcode == "IQ030"
    assert db.another().value("SELECT outcome FROM incql.project('job')") == "failed"

    db.run("INSERT INTO tgt VALUES (10)")
    db.run("CALL incql.verify_and_gate('job')")
    assert db.value("SELECT outcome FROM incql.project('job')") == "passed"


def test_the_procedure_does_no_work_where_it_cannot_commit(db):
    db.run(TABLES)
    call = "CALL incql.verify_and_gate('job', 'src', 'tgt')"
    for statement in (f"BEGIN; {call}",
                      f"DO $$BEGIN {call}; EXCEPTION WHEN no_data_found THEN END$$"):
        with pytest.raises(psycopg2.Error) as refusal:
            db.run(statement)
        assert refusal.value.pgcode == "2D000"
        assert "incql.gate()" in refusal.value.diag.message_hint
        db.run("ROLLBACK")
    assert db.value("SELECT pg_sequence_last_value(pg_get_serial_sequence('incql.runs', 'id'))"
                    ) is None
    db.run(f"DO $$BEGIN {call}; END$$")
    assert db.value("SELECT incql.passes('job')")


def test_both_sides_are_read_under_one_snapshot(db):
    # The source's scan commits a change to both tables, from another session.
    db.run(
        TABLES
        + """; CREATE EXTENSION dblink;
        CREATE VIEW meddling AS SELECT * FROM src WHERE (SELECT dblink_exec(
            format('host=%s dbname=%s user=%s', current_setting('unix_socket_directories'),
                   current_database(), session_user),
            'INSERT INTO src VALUES (0); INSERT INTO tgt VALUES (0)')) IS NOT NULL"""
    )
    root = verify(db, source="meddling")
    assert (root.outcome, root.total) == ("passed", 10)
    assert db.value("SELECT count(*) FROM tgt") == 11


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE src, tgt; INSERT INTO src VALUES (1); INSERT INTO tgt VALUES (2)",
        "ALTER TABLE src ALTER id TYPE bigint; ALTER TABLE tgt ALTER id TYPE bigint USING -id",
        "DROP TABLE src, tgt; CREATE TABLE src AS SELECT 1 AS id; CREATE TABLE tgt AS SELECT 2 "
        "AS id",
    ],
    ids=["truncated", "rewritten", "recreated"],
)
def test_tables_that_look_empty_to_an_old_snapshot_do_not_pass(db, change):
    db.run(TABLES)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with db.another() as other:
        other.run(change)
    assert db.row("SELECT (SELECT count(*) FROM src) AS s, count(*) FROM tgt") == (0, 0)
    root = verify(db)
    assert (root.outcome, root.diagnostics[0]["sqlstate"]) == ("errored", "40001")


def test_evidence_is_as_old_as_its_snapshot(db):
    db.run(TABLES)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert verify(db).outcome == "passed"
    assert db.row("""SELECT o.event_time = now() AS event, s.captured_at = now() AS snapshot
                     FROM incql.observations o JOIN incql.snapshots s ON s.name = o.source_snapshot
                     WHERE o.outcome = 'passed'""") == (True, True)


def test_a_timeout_cancels_and_stores_nothing(db):
    db.run(TABLES + "; CREATE VIEW slow AS SELECT id FROM src, pg_sleep(60)")
    db.run("SET statement_timeout = '300ms'")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        verify(db, source="slow")
    db.run("RESET statement_timeout")
    assert db.value("SELECT count(*) FROM incql.runs") == 0
    assert db.value("SHOW transaction_read_only") == "off"


def test_the_scan_is_parallel(db):
    db.run(
        """CREATE TABLE src AS SELECT generate_series(1, 300000) AS id; ANALYZE src;
              LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
              SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice"""
    )
    db.connection.notices = plans = collections.deque()
    assert verify(db, target="src").total == 300000
    assert sum("Parallel Seq Scan on src" in plan for plan in plans) == 2
