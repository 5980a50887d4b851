"""A later run that read earlier rows must not hide a failure."""

from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from reducer_model import Model
from support import wait_until

TABLES = """
    CREATE TABLE src AS SELECT n AS id, n % 2 AS part FROM generate_series(1, 10) n;
    CREATE TABLE tgt AS TABLE src;
    CREATE TABLE proof AS SELECT incql.prove_range(incql.commit_relation('src', '{id}'));
    SELECT incql.import_artifact('{"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c",
        "version": "1", "status": "active",
        "schema": [{"name": "t", "properties": [{"name": "id", "required": true}]}]}');
    SELECT incql.declare_binding('contract:c', 't', 'public.tgt')"""
BREAK = "UPDATE tgt SET id = NULL WHERE id = 1"
REPAIR = "UPDATE tgt SET id = 1 WHERE id IS NULL"

each_check = pytest.mark.parametrize("outcome", [
    f"SELECT replace(outcome::text, 'mixed', 'failed') FROM incql.{check}" for check in (
        "verify('t', 'src', 'tgt', '{id}')", "check_constraint('tgt', 'non_null', '{id}')",
        "verify_proof('t', 'tgt', (TABLE proof))", "verify_contract('c')")],
    ids=["comparison", "constraint", "proof", "contract"])


def any_gate_opens(db):
    return db.value("SELECT bool_or(incql.passes(name)) FROM incql.assertions")


def is_anyone_waiting(db):
    return db.value("SELECT bool_or(NOT granted) FROM incql_internal.locks WHERE is_here")


@each_check
def test_an_old_snapshot_clears_no_later_failure(db, outcome):
    db.run(TABLES)
    assert db.value(outcome) == "passed"
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with db.another() as other:
        other.run(BREAK)
        assert other.value(outcome) == "failed"
    with pytest.raises(psycopg2.errors.SerializationFailure):
        db.run(outcome)
    db.run("COMMIT")
    assert any_gate_opens(db) is False

    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert db.value(outcome) == "failed"
    db.run(REPAIR)
    assert db.value(outcome) == "passed", "a transaction may repair its own failure"


@each_check
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_check_waits_for_a_load_that_was_checked_in_its_transaction(db, outcome, isolation):
    db.run(TABLES)
    assert db.value(outcome) == "passed"
    with ThreadPoolExecutor() as pool, db.another() as other, db.another() as loader:
        loader.run(f"BEGIN; {BREAK}")
        assert loader.value(outcome) == "failed"
        other.run(f"BEGIN ISOLATION LEVEL {isolation}")
        result = pool.submit(other.value, outcome)
        wait_until(lambda: result.done() or is_anyone_waiting(db), "a wait")
        loader.run("COMMIT")
        if isolation == "READ COMMITTED":
            assert result.result() == "failed"
        else:
            assert isinstance(result.exception(), psycopg2.errors.SerializationFailure)
        other.run("COMMIT")
    assert any_gate_opens(db) is False


@each_check
def test_checks_that_write_nothing_do_not_wait_for_each_other(db, outcome):
    db.run(f"{TABLES}; {BREAK}; SET lock_timeout = '5s'")
    assert db.value(outcome) == "failed"
    with db.another() as slow:
        slow.run("BEGIN")
        assert slow.value(outcome) == "failed"
        db.run(REPAIR)
        assert db.value(outcome) == "passed"
        slow.run("COMMIT")
    assert any_gate_opens(db) is False, "the later run could not see this failure"
    assert db.value(outcome) == "passed" and any_gate_opens(db)


def test_a_repeat_of_a_failure_takes_its_place(db):
    db.run(f"{TABLES}; {BREAK}; SELECT incql.verify('t', 'src', 'tgt', '{{id}}')")
    with db.another() as early:
        early.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        db.run("SELECT incql.verify('t')")
        early.run("SELECT incql.verify('t'); COMMIT")
    assert db.value("""SELECT count(*) FROM incql.project('t') s, incql.observations o
                       WHERE o.id = ANY (s.observation_ids) AND o.outcome = 'failed'""") == 1


def test_one_partition_adds_nothing_to_a_table_truncated_while_it_waited(db):
    check = """SELECT outcome FROM incql.check_constraint(
                   'tgt', 'non_null', '{id}', partition_by => '{part}', partitions => %s)"""
    db.run("""CREATE TABLE tgt (id integer, part integer);
              INSERT INTO tgt VALUES (1, 0), (2, 1)""")
    assert db.value(check, None) == "passed"
    with ThreadPoolExecutor() as pool, db.another() as other, db.another() as loader:
        loader.run("BEGIN; TRUNCATE tgt; INSERT INTO tgt VALUES (1, 0), (NULL, 1)")
        result = pool.submit(other.value, check, ["part=0"])
        wait_until(lambda: result.done() or is_anyone_waiting(db), "a wait")
        loader.run("COMMIT")
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState):
            result.result()


def test_attaching_a_partition_is_a_load(db):
    db.run("""CREATE TABLE src (id integer); CREATE TABLE staged AS SELECT 1 AS id;
              CREATE TABLE tgt (id integer) PARTITION BY LIST (id);
              SELECT incql.verify('t', 'src', 'tgt'); SET lock_timeout = '200ms'""")
    with db.another() as loader:
        loader.run("BEGIN; ALTER TABLE tgt ATTACH PARTITION staged DEFAULT")
        assert loader.value("SELECT outcome FROM incql.verify('t')") == "failed"
        with pytest.raises(psycopg2.errors.LockNotAvailable):
            db.run("SELECT incql.verify('t')")


@each_check
def test_a_transaction_that_began_first_may_read_last(db, outcome):
    db.run(TABLES)
    assert db.value(outcome) == "passed"
    with db.another() as first, db.another() as second:
        first.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
        second.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.run(BREAK)
        assert first.value(outcome) == "failed"
        assert second.value(outcome) == "passed"
        first.run("COMMIT")
        second.run("COMMIT")
    assert any_gate_opens(db) is False


@pytest.mark.parametrize("finders", [["db"], ["early"], ["db", "early"]], ids=" and ".join)
def test_a_remote_snapshot_clears_no_later_failure(db, finders):
    db.run(TABLES)
    db.run("""CREATE EXTENSION postgres_fdw;
        CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port %s, dbname %s);
        CREATE USER MAPPING FOR CURRENT_USER SERVER s OPTIONS (user %s);
        CREATE FOREIGN TABLE far (id integer, part integer) SERVER s OPTIONS (table_name 'tgt')
        """, db.connection.info.host, str(db.connection.info.port), db.dbname,
           db.connection.info.user)
    checks = """SELECT incql.verify_proof('p', 'far', (TABLE proof)),
                       incql.verify('t', 'src', 'far', '{id}')"""
    gates = "SELECT incql.passes('p') AS p, incql.passes('t') AS t"
    db.run(checks)
    assert db.row(gates) == (True, True)
    with db.another() as early, db.another() as stale:
        early.run("BEGIN")
        stale.run("BEGIN; TABLE far")
        db.run(BREAK)
        for finder in finders:
            {"db": db, "early": early}[finder].run(checks)
        early.run("COMMIT")
        stale.run(f"{checks}; COMMIT")
    assert db.row(gates) == (False, False)
    db.run(REPAIR)
    db.run(checks)
    assert db.row(gates) == (True, True)


@pytest.mark.parametrize("before, after, standing", [
    ("SELECT", BREAK, ["passed", "failed"]),
    ("SELECT", "INSERT INTO tgt VALUES (11, 2)", ["failed"]),
    (BREAK, "DELETE FROM tgt WHERE id = 3", ["failed", "failed"]),
    (BREAK, "SELECT", ["failed", "failed"])], ids=["changed", "new partition", "worse", "the same"])
def test_a_queued_run_that_reads_last_keeps_its_failure(new_cluster, before, after, standing):
    with new_cluster("shared_preload_libraries = 'pg_incql_evidence'").connect() as db:
        db.run(f"CREATE EXTENSION pg_incql_evidence; {TABLES}; {before}; BEGIN")
        run = db.value("SELECT incql.submit('t', 'src', 'tgt', '{id}', '{part}')")
        db.run(f"SELECT incql.verify('t'); {after}; COMMIT")
        assert db.value("SELECT incql.wait(%s, '1 minute')", run)
        assert not db.value("SELECT incql.passes('t')")
        assert standing == db.column("""
            SELECT o.outcome FROM incql.current_state s
            JOIN incql.observations o ON o.id = ANY (s.observation_ids)
            WHERE s.assertion = 't' AND s.is_leaf AND s.outcome <> 'passed' ORDER BY o.id""")

        state = "SELECT scope, outcome, observation_ids FROM {} ORDER BY 1"
        rows = db.run(state.format("incql.project('t')"))
        assert db.run(state.format("incql.replay_bundle(incql.export('bundle', 't'))")) == rows
        model = Model(
            "t", ["rows"],
            db.run("SELECT * FROM incql.run_history WHERE assertion = 't' ORDER BY id"),
            db.run("SELECT * FROM incql.observations WHERE scope ~ '^t(/|$)' ORDER BY id"),
            db.value("SELECT clock_timestamp()"))
        assert rows == [(name, scope.outcome, scope.ids)
                        for name, scope in sorted(model.state.items())]

        db.run("DELETE FROM tgt; INSERT INTO tgt TABLE src")
        assert db.value("SELECT outcome FROM incql.verify('t')") == "passed"
