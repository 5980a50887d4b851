"""A standby and an audit database answer as the primary does."""

import json
import re

import psycopg2
import pytest

from histories import call
from proof_support import findings
from support import PROJECT, Cluster, wait_until
from test_dump_and_restore import contents, populate
from test_submitted_runs import IN_BATCHES, PRELOAD, TABLES, submit_and_hold, verdicts

VIEWS = """SELECT oid::regclass::text FROM pg_class
           WHERE relnamespace = 'incql'::regnamespace AND relkind = 'v'"""
UNSEALED = "SELECT id FROM incql.audit(include_unsealed => true)"


@pytest.fixture(scope="module")
def primary():
    server = Cluster(PRELOAD, "wal_level = logical", "wal_retrieve_retry_interval = 10",
                     "max_worker_processes = 16", IN_BATCHES)
    server.start()
    with server.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence;" + TABLES)
        populate(db)
    yield server
    server.destroy()


def assert_follows(replica, db):
    checkpoint = call(db, "seal")
    wait_until(lambda: findings(replica, checkpoint) == [], "the replica to catch up")
    wait_until(lambda: call(replica, "store_id") == call(db, "store_id"), "the store's id")
    assert replica.run(UNSEALED) == [] and contents(replica) == contents(db)
    assert json.loads(call(replica, "checkpoint"))["root"] == json.loads(checkpoint)["root"]
    assert replica.run("SELECT * FROM incql.check_stored_state()") == []
    with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction, match="cannot seal here"):
        call(replica, "seal")
    return checkpoint


def test_the_manual_s_audit_database(primary):
    manual = (PROJECT / "docs" / "operations.md").read_text()
    db = primary.connect()
    db.run(re.search("CREATE PUBLICATION.*?;", manual, re.S)[0])
    db.run("SELECT pg_create_logical_replication_slot('evidence', 'pgoutput')")
    db.run("CREATE DATABASE audit")
    copy = primary.connect("audit")
    copy.run("CREATE EXTENSION pg_incql_evidence")
    copy.run("CREATE SUBSCRIPTION evidence CONNECTION %s PUBLICATION evidence"
             " WITH (create_slot = false)",
             f"host={primary.directory} dbname=postgres user=postgres")
    assert_follows(copy, db)
    call(db, "verify", "compared")
    call(db, "declare_relationship", "public.b", "derives_from", "public.c")
    assert_follows(copy, db)

    for reason in "forged", "known gap":
        db.run("""ALTER TABLE incql.observations DISABLE TRIGGER append_only,
                                                 DISABLE TRIGGER append_only_rows;
                  UPDATE incql.observations SET reason = %s
                  WHERE assurance = 'waived' AND scope = 'reported/day=2';
                  ALTER TABLE incql.observations ENABLE ALWAYS TRIGGER append_only,
                                                 ENABLE ALWAYS TRIGGER append_only_rows""", reason)
        call(db, "start_run", "reported")
        checkpoint = call(db, "seal")
        wait_until(lambda: findings(copy, checkpoint) == [], "the records after the change")
        assert len(findings(db, checkpoint)) == (reason == "forged")
    copy.run("DROP SUBSCRIPTION evidence")


def test_a_standby_answers_and_takes_over_in_mid_run(primary, new_cluster):
    db = primary.connect()
    standby = new_cluster(standby_of=primary)
    replica = standby.connect()
    run, _ = submit_and_hold(db)
    checkpoint = assert_follows(replica, db)

    for view in db.column(VIEWS):
        count = f"SELECT count(v::text) FROM {view} v"
        assert replica.value(count) == db.value(count), view
    for question in ("SELECT incql.export('prov')",
                     "SELECT incql.passes('reported', '{verified,waived}')",
                     "SELECT d::text FROM incql.diff('engine_source', 'engine_target', '{id}') d",
                     "SELECT h::text FROM incql.what_depends_on('public.engine_source') h"):
        assert replica.run(question) == db.run(question) != []
    assert "known gap" in call(replica, "report", "reported")
    with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction):
        call(replica, "verify", "compared")

    before = verdicts(replica, run)
    standby.program("pg_ctl", "promote", "-w", "-D", standby.data)
    wait_until(lambda: call(replica, "passes", "t"), "the run to be resumed")
    assert (len(before), verdicts(replica, run)[:3], len(verdicts(replica, run))) == (3, before, 10)
    call(replica, "verify", "t")
    wait_until(lambda: replica.run(UNSEALED) == [], "the worker to seal")
    assert findings(replica, checkpoint) == []
