"""Contracts that 0.1.0 imported, checked and waived, after the update."""

import os
import pathlib

import psycopg2
import pytest

from support import Cluster, release_bindir

TABLES = """
    CREATE EXTENSION pg_incql_evidence; CREATE ROLE analyst IN ROLE incql_reader;
    CREATE TABLE t (id int, v int, s text, day text, ts timestamptz);
    INSERT INTO t VALUES (1, NULL, 'x', '2020-01-01', '2020-01-01'), (2, -5, 'x', NULL, NULL)"""
HEAD = "apiVersion: v3.1.0\nkind: DataContract\nid: %s\n"
CONTRACTS = {
    "skipped": HEAD + """
schema:
  - name: t
    properties:
      - {name: id, physicalType: bigint}
      - {name: v, quality: [{metric: nullValues, unit: '%%', mustBeLessThan: 10}]}
slaProperties: [{property: latency, value: 4, unit: h, element: t.ts}]""",
    "misread": """
dataContractSpecification: 1.1.0
id: %s
models: {t: {fields: {id: {type: long}}, quality: [
    {type: sql, query: 'SELECT count(*) FROM {model}', mustNotBeBetween: [2, 5]}]}}""",
    "waived": HEAD + """
schema:
  - name: t
    quality: [{metric: rowCount, mustBe: 9}]
    properties:
      - {name: gone}
      - {name: id, logicalType: string}
      - {name: day, logicalTypeOptions: {minimum: 2021-01-01}}
      - name: v
        required: true
        logicalTypeOptions: {minimum: 0, enum: [1]}
        quality:
          - {metric: nullValues, mustBe: 0}
          - {metric: missingValues, arguments: {missingValues: [-5]}, mustBe: 0}
      - name: s
        unique: true
        logicalTypeOptions: {pattern: '^y', minLength: 2}
        quality: [{metric: duplicateValues, mustBe: 0}]""",
    "redacted": HEAD + """
schema: [{name: t, properties: [{name: s, logicalTypeOptions: {pattern: 'x|password=abc'}}]}]""",
    "unreadable": HEAD + "schema: [{name: t, properties: [{name: s, items: {required: perhaps}}]}]",
}


def unpassed(db, name):
    db.run("SELECT incql.verify_contract(%s, true)", name)
    return {scope.split("clause=")[1]: outcome for scope, outcome in db.run(
        "SELECT scope, outcome FROM incql.project(%s) WHERE is_leaf AND outcome <> 'passed'",
        "contract:" + name)}


@pytest.fixture(scope="module")
def updated():
    cluster = Cluster("jit = off", bindir=release_bindir("0.1.0"))
    cluster.start()
    try:
        with cluster.connect() as db:
            db.run(TABLES)
            for name, text in CONTRACTS.items():
                db.run("SELECT incql.import_artifact(%s)", text % name)
                db.run("SELECT incql.declare_binding(%s, 't', 'public.t')", "contract:" + name)
            db.run("SELECT incql.import_artifact(%s, visibility => 'restricted')",
                   CONTRACTS["skipped"] % "secret")
            assert unpassed(db, "skipped") == unpassed(db, "misread") == {}
            assert len(unpassed(db, "waived")) == 13
            db.run("""SELECT incql.waive(scope, 'known', 'T-1')
                      FROM incql.project('contract:waived') WHERE outcome = 'failed' AND is_leaf""")
        cluster.stop()
        cluster.bindir = pathlib.Path(os.environ["INCQL_BINDIR"])
        cluster.start()
        with cluster.connect() as db:
            db.run("ALTER EXTENSION pg_incql_evidence UPDATE")
            yield db
    finally:
        cluster.destroy()


def test_what_was_skipped_or_misread_no_longer_passes(updated):
    assert unpassed(updated, "skipped") == {
        "id.physicalType": "failed", "ts.latency": "failed", "v.nullValues": "unsupported"}
    assert unpassed(updated, "misread") == {"id.column": "failed", "sql": "failed"}
    assert updated.value("SELECT status FROM incql.import_artifact(%s)",
                         CONTRACTS["skipped"] % "skipped") == "unchanged"


def test_a_waiver_covers_its_discrepancy_and_no_other(updated):
    def uncovered():
        updated.run("SELECT incql.verify_contract('waived')")
        return updated.column("""SELECT split_part(scope, 'clause=', 2)
                                 FROM incql.project('contract:waived')
                                 WHERE is_leaf AND outcome <> 'passed' AND waived_leaves = 0""")

    assert uncovered() == uncovered() == []
    assert updated.value("SELECT incql.passes('contract:waived', '{verified,waived}')")
    updated.run("BEGIN; UPDATE t SET id = id + 10, s = 'z'")
    assert set(uncovered()) == {"v.non_null", "v.nullValues", "v.missingValues", "s.unique_key",
                                "s.pattern", "s.length_bound", "s.duplicateValues"}
    updated.run("ROLLBACK")


def test_a_rule_that_lost_a_password_stays_unchecked(updated):
    assert unpassed(updated, "redacted") == {"s.pattern": "unsupported"}


def test_a_member_that_is_now_refused_is_named(updated):
    with pytest.raises(psycopg2.Error) as refusal:
        unpassed(updated, "unreadable")
    assert refusal.value.pgcode == "IQ094" and "items.required" in refusal.value.diag.message_detail


def test_readers_see_the_clauses_unless_they_are_restricted(updated):
    query = "SELECT contract FROM incql.contract_clauses WHERE kind = 'freshness' ORDER BY 1"
    assert updated.column(query) == ["secret", "skipped"]
    with updated.another() as reader:
        reader.run("SET ROLE analyst")
        assert reader.column(query) == ["skipped"]
