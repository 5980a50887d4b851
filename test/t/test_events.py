"""A client that follows a run with events() gets every row once, in order."""

import random
import threading

import psycopg2
import pytest

from histories import call
from stored import report, start
from support import wait_until


def events(db, run, after=0, max_rows=None):
    return db.column("SELECT id FROM incql.events(%s, %s, %s)", run, after, max_rows)


def write(db, run, seed, seen):
    chance = random.Random(seed)
    with db.another() as session:
        for step in range(60):
            if step == 40:
                wait_until(lambda: len(seen) > 100, "the reader")
            session.run("BEGIN")
            report(session, run, [chance.choice("ab") + "/x" for _ in range(chance.randint(1, 3))])
            session.run("SELECT pg_sleep(%s)", chance.choice([0, 0, 0.005]))
            session.run(chance.choice(["COMMIT"] * 4 + ["ROLLBACK"]))


def test_no_row_is_missed_among_concurrent_writers_of_a_set(db):
    for name in "ab":
        call(db, "declare_assertion", name)
    call(db, "declare_assertion_set", "both", ["a", "b"])
    run, seen = call(db, "start_run", "both", "s", "t"), [0]
    writers = [threading.Thread(target=write, args=(db, run, seed, seen)) for seed in range(4)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        seen += events(db, run, seen[-1], 50)
    assert len(seen) > 100
    seen += events(db, run, seen[-1])
    assert seen[1:] == db.column("SELECT id FROM incql.observations ORDER BY id")


def test_only_a_writer_of_the_same_run_holds_events_back(db):
    db.run("SELECT setval('incql.observations_id_seq', 4294967295 - 1)")
    run, other = start(db), start(db, "u")
    with db.another() as slow:
        slow.run("BEGIN")
        report(slow, other, ["u/a"])
        report(db, run, ["t/a"])
        assert events(db, run) == [2 ** 32]
        slow.run("ROLLBACK; BEGIN")
        report(slow, run, ["t/b"])
        slow.run(f"PREPARE TRANSACTION '{db.dbname}'")
    report(db, run, ["t/c"])
    held_back = events(db, run, 2 ** 32)
    db.run(f"COMMIT PREPARED '{db.dbname}'")
    assert (held_back, events(db, run, 2 ** 32)) == ([], [2 ** 32 + 1, 2 ** 32 + 2])


def test_a_writer_of_many_runs_takes_few_locks_and_still_holds_them_back(db):
    runs = [start(db) for _ in range(40)]
    with db.another() as slow:
        slow.run("BEGIN")
        for run in runs:
            report(slow, run, ["t/a"])
        assert slow.value("""SELECT count(*) FROM pg_locks
                             WHERE pid = pg_backend_pid() AND locktype = 'advisory'""") == 17
        report(db, runs[-1], ["t/b"])
        assert (events(db, runs[-1]), len(events(slow, runs[-1]))) == ([], 2)


def test_it_refuses_an_old_snapshot_and_an_unknown_run(db):
    run = start(db)
    with pytest.raises(psycopg2.errors.UndefinedObject):
        events(db, run + 1)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    with pytest.raises(psycopg2.Error, match="needs READ COMMITTED"):
        events(db, run)
