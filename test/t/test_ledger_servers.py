"""Sealing by the worker, and the ledger through crashes and restores."""

import json
import os
import signal
import threading

import psycopg2
import pytest

from proof_support import findings, observe_many
from support import wait_until

PRELOAD = "shared_preload_libraries = 'pg_incql_evidence'"
OBSERVE = "SELECT incql.observe(%s, 'a', 'complete', 'passed', 'attested')"
UNSEALED = "SELECT id FROM incql.audit(include_unsealed => true)"


def with_extension(cluster, dbname="postgres"):
    db = cluster.connect(dbname)
    db.run("CREATE EXTENSION pg_incql_evidence")
    return db


def wait_until_sealed(db):
    wait_until(lambda: db.column(UNSEALED) == [], "the worker to seal")


def test_the_worker_seals_late_commits(new_cluster):
    db = with_extension(new_cluster(PRELOAD, "max_prepared_transactions = 1"))
    run = observe_many(db, 3)
    with db.another() as slow, db.another() as prepared:
        for session in (slow, prepared):
            session.run("BEGIN")
            session.run(OBSERVE, run)
        prepared.run("PREPARE TRANSACTION 'late'")
        for _ in range(2):
            db.run(OBSERVE, run)
            wait_until_sealed(db)
        checkpoint = db.value("SELECT incql.checkpoint()")
        slow.run("COMMIT")
        wait_until_sealed(db)
        prepared.run("COMMIT PREPARED 'late'")
        wait_until_sealed(db)
    assert findings(db, checkpoint) == []
    assert json.loads(db.value("SELECT incql.checkpoint()"))["size"] == (
        json.loads(checkpoint)["size"] + 2)

    # More than the worker seals in one transaction.
    db.run("SELECT count(incql_internal.restrict('note', '0')) FROM generate_series(1, 70000)")
    db.run(OBSERVE, run)
    wait_until(lambda: json.loads(db.value("SELECT incql.checkpoint()"))["size"] > 70000, "sealing")
    assert db.column(UNSEALED) == []


def test_a_crash_in_mid_seal(new_cluster):
    cluster = new_cluster()
    db = with_extension(cluster)
    observe_many(db, 10)
    checkpoint = db.value("SELECT incql.seal()")
    observe_many(db, 2000)

    # The sealer stores some spans, and then waits for this row's transaction.
    blocker, sealer = db.another(), db.another()
    blocker.run("BEGIN; INSERT INTO incql_internal.ledger (first_leaf, first_id, leaf_count,"
                " column_count, complete_before, records, nodes)"
                " VALUES (%s, 0, 0, 0, now(), '', '')",
                json.loads(checkpoint)["size"] + 1024)
    pid = sealer.value("SELECT pg_backend_pid()")

    def seal():
        with pytest.raises(psycopg2.Error):
            sealer.run("SELECT incql.seal()")

    thread = threading.Thread(target=seal)
    thread.start()
    wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", pid), "the sealer to be halfway")
    db.run("CREATE TABLE flushes_the_log ()")
    os.kill(pid, signal.SIGKILL)
    thread.join()
    cluster.stop("immediate")
    cluster.configure(PRELOAD)
    cluster.start()

    db = cluster.connect()
    assert findings(db, checkpoint) == []
    wait_until_sealed(db)
    assert findings(db, checkpoint) == findings(db, db.value("SELECT incql.seal()")) == []


def test_the_worker_leaves_a_restore_alone(new_cluster):
    cluster = new_cluster(PRELOAD)
    db = with_extension(cluster)
    run = observe_many(db, 5)
    checkpoint = db.value("SELECT incql.seal()")
    archive = cluster.directory / "archive"
    server = ("-h", cluster.directory, "-U", "postgres")
    cluster.program("pg_dump", *server, "-Fc", "-f", archive, "postgres")

    # The worst order: every record first, and the ledger after the worker has had its turn.
    entries = cluster.program("pg_restore", "-l", archive).splitlines()
    ledger = [line for line in entries if "TABLE DATA incql_internal ledger " in line]
    db.run("CREATE DATABASE copy")
    copy = cluster.connect("copy")

    def restore(lines):
        (cluster.directory / "list").write_text("\n".join(lines))
        cluster.program("pg_restore", *server, "-e", "-L", cluster.directory / "list", "-d", "copy",
                        archive)

    restore(line for line in entries if line not in ledger)
    worker = ("SELECT pid FROM pg_stat_activity WHERE datname = 'copy'"
              " AND backend_type = 'incql worker'")
    wait_until(lambda: copy.run(worker), "the worker to come")
    wait_until(lambda: not copy.run(worker), "the worker to leave")
    assert copy.value("SELECT count(*) FROM incql_internal.ledger") == 0
    restore(ledger)

    copy.run(OBSERVE, run)
    wait_until_sealed(copy)
    assert findings(copy, checkpoint) == []
