"""Two transactions that write at once."""

import concurrent.futures

import psycopg2
import pytest

from support import wait_until

KEYED = "SELECT incql.observe(%s, 't', 'complete', %s, 'attested', idempotency_key => 'k')"


def race(db, first, second, ending="COMMIT"):
    """Runs second while first is uncommitted, so that it has to wait. Returns both results."""
    with db.another() as other, concurrent.futures.ThreadPoolExecutor() as pool:
        pid = other.value("SELECT pg_backend_pid()")
        db.run("BEGIN")
        try:
            held = db.value(*first)
            waiting = pool.submit(other.value, *second)
            wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", pid), "the second to wait")
        finally:
            db.run(ending)
        return held, waiting.result()


@pytest.fixture
def run(db):
    db.run("SELECT incql.declare_assertion('t')")
    return db.value("SELECT incql.start_run('t')")


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_a_key_stores_one_row(db, run, ending):
    first, second = race(db, (KEYED, run, "passed"), (KEYED, run, "passed"), ending)
    assert db.column("SELECT id FROM incql.observations") == [second]
    assert (first == second) == (ending == "COMMIT")


def test_a_key_refuses_another_claim(db, run):
    with pytest.raises(psycopg2.Error) as refusal:
        race(db, (KEYED, run, "passed"), (KEYED, run, "failed"))
    assert refusal.value.pgcode == "IQ020"


@pytest.mark.parametrize("intent, revisions", [("one", [1]), ("another", [1, 2])])
def test_declarations_take_turns(db, intent, revisions):
    declare = "SELECT incql.declare_assertion('t', %s)"
    race(db, (declare, "one"), (declare, intent))
    assert db.column("SELECT revision FROM incql.assertions ORDER BY id") == revisions


def test_other_writers_do_not_wait(db):
    db.run("SELECT incql.declare_assertion('t')")
    report = """SELECT incql.observe(incql.start_run('t', 'new', 'new', 'a_new_profile'), %s,
                                     'complete', 'passed', 'verified')"""
    with db.another() as other:
        db.run("BEGIN")
        db.run(report, "t/1")
        other.run("SET lock_timeout = '5s'")
        other.run(report, "t/2")
        db.run("COMMIT")
    assert db.column("SELECT assurance_summary FROM incql.project('t') WHERE depth = 0") == [
        "verified:2/2"]
