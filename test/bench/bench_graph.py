"""The traversal against recursive SQL, as the graph grows, and at a hub.

The graph is a warehouse of separate subject areas. Each has 13 tiers of 30 relations of 10 fields,
and every field feeds three in the next tier, so paths meet again as they do in real lineage.
"""

import psycopg2

from harness import best_times, figure, heading, ratio, scaled, seconds, server

AREAS = scaled(93)
REPEATS = 20
START = "area0.t0_0.c0"

RECORD_AREA = """
    WITH links AS (
        SELECT format('area%%s.t%%s_%%s', area, tier - 1, field / 10) AS source, field %% 10 AS f,
               format('area%%s.t%%s_%%s', area, tier, fed / 10) AS target, fed %% 10 AS g
        FROM (VALUES (%s)) a (area), generate_series(1, 12) tier, generate_series(0, 299) field,
             generate_series(0, 2) n,
             LATERAL (SELECT n * 100 + abs(hashint4(tier * 1000 + field * 3 + n)) %% 100) x (fed))
    SELECT count(*) FROM incql_internal.record_graph(
        ARRAY(SELECT incql_internal.draft_artifact('view:' || target, 'catalog', 'view', '1')
              FROM links GROUP BY target), NULL,
        ARRAY(SELECT incql_internal.draft_edge(
                  'view:' || target, incql_internal.node('field', source, NULL, 'c' || f),
                  'value_lineage', incql_internal.node('field', target, NULL, 'c' || g),
                  'semantic', 'view_definition', 'verified') FROM links))"""

RECORD_HUB = """
    SELECT count(*) FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact('hub', 'catalog', 'test', '1')], NULL,
        ARRAY(SELECT incql_internal.draft_edge(
                  'hub', incql_internal.node('relation', 's.hub'), 'derives_from',
                  incql_internal.node('relation', 's.t' || n), 'imported', 'test')
              FROM generate_series(1, %s) n))"""

# Nine more warehouses, which differ only in their ids. Those are spread through the indexes.
GROW_TENFOLD = """
    INSERT INTO incql_internal.edge_records
        (recorded_at, artifact_id, edge_id, source_owner_id, source_id, target_owner_id, target_id,
         is_restricted, is_summary, direction, edge_kind, layer, family, source_kind, source_name,
         target_kind, target_name, basis, source_artifact, assurance, coverage, diagnostics,
         recorded_by)
    SELECT recorded_at, artifact_id, edge_id # n, source_owner_id # n, source_id # n,
           target_owner_id # n, target_id # n, is_restricted, is_summary, direction, edge_kind,
           layer, family, source_kind, source_name, target_kind, target_name, basis,
           source_artifact, assurance, coverage, diagnostics, recorded_by
    FROM incql_internal.edge_records, (SELECT i::bigint << 59 FROM generate_series(1, 9) i) c (n)"""

OURS = f"SELECT count(*) FROM incql.what_depends_on('{START}', 12, 1000000)"
BARE = f"""
    WITH RECURSIVE reached (id, depth) AS (
        SELECT (incql_internal.node('field', '{START}')).id, 0
        UNION SELECT e.target_id, r.depth + 1 FROM reached r JOIN {{}} e ON e.source_id = r.id
              WHERE r.depth < 12)
    SELECT count(*) FROM reached"""
WITH_PATHS = f"""
    WITH RECURSIVE reached (id, path) AS (
        SELECT id, ARRAY[id] FROM incql_internal.node('field', '{START}')
        UNION ALL SELECT e.target_id, r.path || e.target_id
                  FROM reached r JOIN incql_internal.edge_records e ON e.source_id = r.id
                  WHERE cardinality(r.path) <= 12 AND e.target_id <> ALL (r.path))
    SELECT count(*) FROM reached"""


def times(*questions):
    """The best time of each (session, query)."""
    actions = (lambda db=db, sql=sql: db.run(sql) for db, sql in questions)
    return best_times(*actions, rounds=REPEATS)


def against_recursive_sql(db):
    db.run("CREATE INDEX ON incql_internal.edge_records (source_id);"
           "CREATE TABLE pairs AS SELECT source_id, target_id FROM incql_internal.edge_records;"
           "CREATE INDEX ON pairs (source_id, target_id)")
    db.run("VACUUM ANALYZE")
    ours, bare, narrow = times((db, OURS), (db, BARE.format("incql_internal.edge_records")),
                               (db, BARE.format("pairs")))
    (with_paths,) = best_times(lambda: db.run(WITH_PATHS))
    figure(f"{db.value(OURS):,} hops with their evidence", ours * 1000, "ms")
    ratio("time against a bare UNION query over the same table", ours / bare, at_most=1)
    ratio("time against that query over a covering index of id pairs", ours / narrow)
    ratio("speed against a query that carries path arrays", with_paths / ours, at_least=50)


def with_verification(db):
    (plain,) = times((db, OURS))
    db.run("SELECT incql.declare_assertion('a' || n, subjects => ARRAY[format('area0.t%s_0', n)]),"
           " incql.observe(incql.start_run('a' || n), 'a' || n, 'complete', 'passed', 'attested')"
           " FROM generate_series(1, 12) n")
    figure("added by projecting an assertion at each of the 12 tiers",
           (times((db, OURS))[0] - plain) * 1000, "ms")


def tenfold(cluster, db):
    with cluster.connect("larger") as larger:
        indexes = larger.run("SELECT indexname, indexdef FROM pg_indexes"
                             " WHERE tablename = 'edge_records' AND indexname LIKE 'edges%'")
        for index in indexes:
            larger.run(f"DROP INDEX incql_internal.{index.indexname}")
        larger.run(GROW_TENFOLD)
        for index in indexes:
            larger.run(index.indexdef)
        db.run("CHECKPOINT")
        assert larger.value(OURS) == db.value(OURS)
        small, large = times((db, OURS), (larger, OURS))
        ratio("time when the graph is ten times as large", large / small, at_most=1.3)


def at_a_hub(db):
    neighbours = scaled(100_000)
    db.run(RECORD_HUB, neighbours)
    question = "SELECT count(*) FROM incql.what_depends_on('s.hub', max_rows => {})"
    first, whole = times((db, question.format(100)), (db, question.format(1_000_000)))
    figure(f"the first 100 of {neighbours:,} neighbours", first * 1000, "ms")
    ratio("speed against listing them all", whole / first)

    def cancelled():
        try:
            db.run("SET LOCAL statement_timeout = 5;" + question.format(1_000_000))
        except psycopg2.errors.QueryCanceled:
            return
        raise AssertionError("the question ended before it was cancelled")
    figure("listing them all, under a timeout of 5 ms", best_times(cancelled)[0] * 1000, "ms")


with server("maintenance_work_mem = '1GB'", "wal_level = minimal", "max_wal_senders = 0") as (
        cluster, admin):
    admin.run("CREATE DATABASE warehouse")
    with cluster.connect("warehouse") as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        recording = seconds(lambda: [db.run(RECORD_AREA, area) for area in range(AREAS)])
        edges = db.value("SELECT count(*) FROM incql_internal.edge_records")
    admin.run("CREATE DATABASE larger TEMPLATE warehouse STRATEGY file_copy")

    heading(f"A depth-12 traversal of {edges:,} edges")
    figure("recording the graph", recording)
    with cluster.connect("warehouse") as db:
        against_recursive_sql(db)
        tenfold(cluster, db)
        with_verification(db)
        at_a_hub(db)
