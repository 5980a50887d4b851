"""Rows are not read more often, or by fewer processes, than they need to be."""

import collections
import json
import re

import pytest

from comparing import verify
from histories import call
from support import wait_until
from test_overlapping_runs import is_anyone_waiting
from test_submitted_runs import ending, progress, release, state, verdicts

ROWS = "SELECT n AS id, {day} AS day, repeat('x', 100) AS note FROM generate_series(0, 7999) n"
LAYOUTS = {
    "no index": (False, f"CREATE TABLE {{0}} AS {ROWS.format(day='n / 1000')}"),
    "an index of scattered rows": (False, f"""CREATE TABLE {{0}} AS {ROWS.format(day='n % 8')};
                                              CREATE INDEX ON {{0}} (day)"""),
    "an index": (True, f"""CREATE TABLE {{0}} AS {ROWS.format(day='n / 1000')};
                           CREATE INDEX ON {{0}} (day)"""),
    "partitions": (True, "CREATE TABLE {0} (id int, day int, note text) PARTITION BY LIST (day);"
                   + "".join(f"CREATE TABLE {{0}}_{day} PARTITION OF {{0}} FOR VALUES IN ({day});"
                             for day in range(8))
                   + f"INSERT INTO {{0}} {ROWS.format(day='n % 8')}"),
}
SUBMIT = "SELECT incql.submit('t', 'src', 'tgt', '{id}', '{day}')"


@pytest.fixture
def db(db):
    db.run(f"ALTER DATABASE {db.dbname} SET incql.run_in_batches = auto")
    return db


@pytest.mark.parametrize("source, target", [*zip(LAYOUTS, LAYOUTS), ("an index", "no index")])
def test_batches_are_for_layouts_that_make_them_cheap(db, source, target):
    db.run(f"""{LAYOUTS[source][1].format('src')}; {LAYOUTS[target][1].format('tgt')};
               DELETE FROM tgt WHERE id = 7999; ANALYZE src, tgt""")
    run = db.value(SUBMIT)
    assert (ending(db, run), state(db)) == ("complete", "complete mixed verified:8/8")
    snapshots = {row.source_snapshot for row in verdicts(db, run)}
    assert len(snapshots) == (4 if LAYOUTS[source][0] and LAYOUTS[target][0] else 1)


@pytest.mark.parametrize("in_a_worker", [False, True])
def test_one_scan_reports_its_rows_and_starts_again_when_interrupted(db, in_a_worker):
    db.run(f"""CREATE FUNCTION held(bigint) RETURNS void LANGUAGE internal STABLE PARALLEL SAFE
               AS 'pg_advisory_xact_lock_shared_int8';
               {LAYOUTS['no index'][1].format('src')}; CREATE TABLE behind AS TABLE src;
               CREATE VIEW tgt AS
                   SELECT id + CASE id WHEN 5000 THEN length(held(id - 4999)::text) ELSE 0 END
                          AS id, day, note FROM behind;
               ANALYZE src, behind; SELECT pg_advisory_lock(1)""")
    for setting in ("parallel_setup_cost", "min_parallel_table_scan_size",
                    "parallel_leader_participation") if in_a_worker else ():
        db.run(f"ALTER DATABASE {db.dbname} SET {setting} = 0")
    db.run(f"ALTER DATABASE {db.dbname} SET max_parallel_workers_per_gather = {int(in_a_worker)}")
    run = db.value(SUBMIT)
    wait_until(lambda: not call(db, "wait", run, "0") and db.run(
        "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted"
        " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"),
        "the scan")

    db.run("SET ROLE a_reader")
    held = progress(db, run)
    db.run("RESET ROLE")
    assert (held.scopes_total, held.rows_total, held.rows_done) == (1, 8000, (8000 + 4096) // 2)
    assert held.percent_done == pytest.approx(76, abs=1) and held.estimated_end > held.started_at
    assert state(db) == "pending missing:1/1"
    db.run("SELECT pg_terminate_backend(%s, 10000)", held.pid)
    release(db)
    assert (ending(db, run), state(db)) == ("complete", "complete passed verified:8/8")


def plans_of(db, action):
    db.run("""LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
              SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice;
              SET auto_explain.log_verbose = on""")
    db.connection.notices = notices = collections.deque()
    action()
    db.run("RESET ALL")
    return [plan for plan in notices if "incql_internal.survey(" in plan]


def small_tables(db, count):
    db.run("CREATE SCHEMA a; CREATE SCHEMA b" + "".join(
        f"""; CREATE TABLE a.t{n:02} AS SELECT generate_series(1, {100 + n}) AS id;
              CREATE TABLE b.t{n:02} AS SELECT generate_series(1, {100 + n + n % 2}) AS id"""
        for n in range(count)) + "; ANALYZE")


def members(db):
    return db.run("SELECT outcome::text, total FROM incql.project('b') WHERE depth = 1")


@pytest.mark.parametrize("how", ["verify_schema", "submit_schema"])
def test_small_tables_share_a_query_and_keep_their_own_verdicts(db, how):
    small_tables(db, 19)
    db.run("SET parallel_setup_cost = 0")
    plans = plans_of(db, lambda: call(db, how, "a", "b"))
    run = db.value("SELECT max(id) FROM incql.runs WHERE set_run_id IS NULL")
    assert ending(db, run) == "complete"
    assert members(db) == [("failed" if n % 2 else "passed", 100 + n + n % 2) for n in range(19)]
    assert db.value("SELECT count(DISTINCT source_snapshot) FROM incql.observations") == 2
    if how == "verify_schema":
        assert ["Parallel Append" in plan for plan in plans] == [True, True]


@pytest.mark.parametrize("how", ["verify_schema", "submit_schema"])
def test_an_error_among_small_tables_is_its_own_table_s_alone(db, how):
    small_tables(db, 3)
    call(db, how, "a", "b", options=json.dumps(
        {"tables": {"t01": {"key": ["id"], "watermark_column": "id", "watermark": 0}}}))
    run = db.value("SELECT max(id) FROM incql.runs WHERE set_run_id IS NULL")
    assert ending(db, run) == "errored"
    assert [row.outcome for row in members(db)] == ["passed", "errored", "passed"]


def test_a_set_waits_for_one_small_table_without_holding_the_others(db):
    small_tables(db, 3)
    db.run("BEGIN")
    run = call(db, "submit_schema", "a", "b")
    with db.another() as loader:
        loader.run("BEGIN; LOCK b.t02")
        db.run("COMMIT")
        wait_until(lambda: is_anyone_waiting(db), "the run's wait")
        loader.run("LOCK b.t00 NOWAIT; COMMIT")
    assert ending(db, run) == "complete"
    assert [row.outcome for row in members(db)] == ["passed", "failed", "passed"]


def test_integers_are_searched_for_in_the_column_s_own_type(db):
    db.run("""CREATE TABLE src AS SELECT n::int8 AS id, n::int8 AS part
                  FROM unnest('{1, 2, 40000, 5000000000}'::int8[]) n;
              CREATE TABLE tgt AS SELECT n::int4 AS id, n::int2 AS part
                  FROM unnest('{1, -25536}'::int4[]) n""")
    verify(db, ["id"], partition_by=["part"])
    source, target = plans_of(db, lambda: verify(db, ["id"], {"recheck_failed": True}, ["part"]))
    assert re.search(r"part = ANY \('{-25536,2,40000,5000000000}'::bigint\[\]\)", source)
    assert re.search(r"part = ANY \('{-25536,2}'::smallint\[\]\)", target)
    assert db.column("SELECT outcome::text FROM incql.project('t') WHERE is_leaf") == [
        "failed", "passed", "failed", "failed", "failed"]
