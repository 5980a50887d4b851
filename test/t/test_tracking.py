"""incql.track_lineage, and lineage that the catalog has left behind."""

import os

import dbt_project as project
import pytest

from support import wait_until

NIGHTLY = """
    CREATE TABLE an.payouts (method text, due numeric, n bigint);
    CREATE PROCEDURE an.nightly(night int) LANGUAGE plpgsql AS $$
    DECLARE
        work text := 'work_' || night;
    BEGIN
        CREATE TEMP TABLE picked ON COMMIT DROP AS
            SELECT method, amount FROM an.stg_payments WHERE order_id > night;
        EXECUTE format('CREATE TEMP TABLE %I (method text, due numeric)', work);
        EXECUTE format('INSERT INTO %I SELECT method, amount * %s FROM picked', work, night);
        TRUNCATE an.payouts;
        COMMIT;
        EXECUTE format('INSERT INTO an.payouts SELECT method, sum(due), count(*) FROM %I'
                       ' WHERE method <> ''hunter2'' GROUP BY 1', work);
        EXECUTE format('DROP TABLE %I', work);
    END $$"""

TRACK = "LOAD 'pg_incql_evidence'; SET incql.track_lineage = on"


@pytest.fixture
def tracked(db):
    db.run("CREATE TABLE a (x int, y int); CREATE TABLE b (x int, y int);"
           "CREATE TABLE t (p int, q int); CREATE TABLE u (p int, q int)")
    db.run(TRACK)
    return db


def lineage(db):
    """The live edges between columns, and from columns to tables."""
    db.run("SELECT incql.flush_lineage()")
    return set(db.column("""
        SELECT replace(concat_ws(' ', source_name, nullif(edge_kind, 'value_lineage'), target_name),
                       'public.', '')
        FROM incql_internal.edge_records JOIN incql_internal.live_artifacts a ON a.id = artifact_id
        WHERE edge_kind <> 'derives_from'"""))


def codes(db, question):
    return {d["code"] for row in db.column(
        f"SELECT diagnostics FROM incql.{question} WHERE result <> 'found'") for d in row}


def test_a_hundred_nights(db):
    db.run(project.SOURCES + ";" + NIGHTLY)
    db.run("SELECT incql.declare_binding('dbt://shop'); SET incql.track_lineage = on")
    questions = ["where_does_field_come_from('an.revenue.total')",
                 "where_does_field_come_from('an.payouts.due')",
                 "which_outputs_depend_on(outcome => 'failed')"]

    def night(number):
        project.build(db, number)
        db.run("CALL an.nightly(%s)", number)
        db.run("SELECT incql.flush_lineage()")
        project.load(db, project.manifest(db.dbname, number))
        project.load(db, project.results(number, {project.NOT_NULL: "fail"}))

    def answers():
        return [db.run(f"SELECT result, edge_kind, reached_kind, basis,"
                       f" split_part(reached_name, '#', 1) AS name FROM incql.{question}")
                for question in questions]

    def tracked_records():
        return db.value("SELECT count(*) FROM incql_internal.edge_records"
                        " WHERE basis = 'tracked_statement'")

    # The incremental model's first build is a table's, with no DELETE.
    project.build(db, 0)
    night(1)
    first = answers()
    revenue, payouts, impact = first
    assert {row.result for answer in first for row in answer} == {"found"}
    assert [row.name for row in revenue if row.edge_kind == "value_lineage"
            and row.basis != "dbt_compiled_code" and row.name.endswith(("amount", "cents"))] == [
        "an.orders.amount", "an.stg_payments.amount", "raw.payments.cents"]
    assert {(row.edge_kind, row.name) for row in payouts if row.edge_kind.endswith("lineage")} == {
        ("value_lineage", "an.stg_payments.amount"), ("value_lineage", "raw.payments.cents"),
        ("control_lineage", "an.stg_payments.order_id"), ("value_lineage", "raw.payments.order_id"),
        ("control_lineage", "an.stg_payments.method"), ("value_lineage", "raw.payments.method"),
        ("grouping_lineage", "an.stg_payments.method")}
    assert {row.name for row in impact if row.reached_kind in ("relation", "result")
            and not row.name.startswith(db.dbname)} == {
        "an.stg_payments", "an.orders", "an.revenue", "an.payouts", "exposure.shop.board"}

    stored = tracked_records()
    for number in range(2, int(os.environ.get("NIGHTS", "100")) + 1):
        night(number)
    assert [sorted(answer) for answer in answers()] == [sorted(answer) for answer in first]
    assert tracked_records() == stored
    assert "hunter2" not in str(db.run("SELECT e::text FROM incql_internal.edge_records e"
                                       " UNION ALL SELECT d::text FROM incql.restricted_details d"))


def test_only_what_is_committed(tracked):
    tracked.run("EXPLAIN INSERT INTO t SELECT x FROM a; EXPLAIN CREATE TABLE n AS TABLE a")
    tracked.run("PREPARE copy AS INSERT INTO t (q) SELECT y FROM b")
    tracked.run("BEGIN; EXECUTE copy; ROLLBACK")
    tracked.run("CREATE TABLE IF NOT EXISTS t AS TABLE a; CREATE TABLE e AS TABLE a WITH NO DATA")
    tracked.run("INSERT INTO t VALUES (1); UPDATE t SET p = p; SELECT incql.declare_term('T')")
    tracked.run("BEGIN; SAVEPOINT s; EXECUTE copy; ROLLBACK TO s; COMMIT")
    assert lineage(tracked) == set()
    tracked.run("""BEGIN; CREATE TEMP TABLE w AS SELECT x FROM a;
                   SAVEPOINT s; TRUNCATE w; INSERT INTO w SELECT x FROM b; ROLLBACK TO s;
                   INSERT INTO t SELECT x FROM w; EXECUTE copy; COMMIT""")
    assert lineage(tracked) == {"a.x t.p", "b.y t.q"}


def test_kinds_of_statement(db):
    db.run("""CREATE TABLE a (x int, y int); CREATE VIEW v AS SELECT x + y AS s FROM a;
              CREATE TABLE t (p int); CREATE VIEW tv AS TABLE t; CREATE TABLE log (p int);
              CREATE TABLE m (p int); CREATE TABLE k (p int); CREATE TABLE f (p int);
              CREATE FUNCTION top(least_x int) RETURNS int STABLE
                  RETURN (SELECT max(y) FROM a WHERE x > least_x);
              CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
                  AS 'BEGIN INSERT INTO log TABLE added; RETURN NULL; END';
              CREATE TRIGGER keep AFTER INSERT ON t REFERENCING NEW TABLE AS added
                  EXECUTE FUNCTION keep();
              CREATE PROCEDURE job() LANGUAGE plpgsql AS 'BEGIN INSERT INTO tv TABLE v; END';
              CREATE TEMP VIEW mine AS SELECT y FROM a; PREPARE one AS SELECT x FROM a""")
    db.run("CALL job()")
    assert lineage(db) == set()
    db.run("ALTER PROCEDURE job SET incql.track_lineage = on; CALL job(); INSERT INTO k TABLE v")
    so_far = {"v.s t.p", "a.x v.s", "a.y v.s", "t.p log.p"}
    assert lineage(db) == so_far, "also with a plan that was made before"
    db.run("""SET incql.track_lineage = on;
              MERGE INTO m USING mine ON true WHEN NOT MATCHED THEN INSERT VALUES (y);
              WITH gone AS (DELETE FROM log RETURNING p) INSERT INTO k TABLE gone;
              UPDATE f SET p = top(1); SELECT y INTO i FROM a; CREATE TABLE e AS EXECUTE one""")
    assert lineage(db) - so_far == {"a.y m.p", "log.p k.p", "a.y f.p", "a.x control_lineage f",
                                    "a.y i.y", "a.x e.x"}


@pytest.mark.parametrize("body, opaque", [
    ("SELECT y INTO v FROM b; INSERT INTO t SELECT x * v FROM a", "unknown_lineage t.p"),
    ("SELECT y INTO v FROM b; EXECUTE 'INSERT INTO t SELECT x * $1 FROM a' USING v",
     "unknown_lineage t.p"),
    ("FOR v IN SELECT y FROM b LOOP INSERT INTO t VALUES (v); END LOOP", "unknown_lineage t.p"),
    ("CREATE TEMP TABLE w AS SELECT v AS z; INSERT INTO t TABLE w", "unknown_lineage t.p"),
    ("SELECT y INTO v FROM b; INSERT INTO t SELECT x FROM a WHERE y > v", "control_lineage t"),
    ("INSERT INTO t SELECT x FROM a WHERE y > v; DELETE FROM u WHERE p = v", None)])
def test_a_variable_is_opaque(tracked, body, opaque):
    tracked.run("INSERT INTO b VALUES (1, 1); CREATE VIEW bv AS SELECT 1 AS one FROM b")
    tracked.run(f"DO $$ DECLARE v int := 1; BEGIN {body}; END $$")
    assert {edge for edge in lineage(tracked) if not edge.startswith("a.")} == (
        {f"function:variable {opaque}"} if opaque else set())
    assert codes(tracked, "where_does_field_come_from('public.t.p')") == (
        {"passes_opaque"} if opaque else set())
    assert ("opaque_function" in codes(tracked, "what_depends_on('public.b')")) == bool(opaque)


def test_values_that_move_within_a_table(tracked):
    tracked.run("""UPDATE t SET p = p + 1 WHERE q = 1; INSERT INTO t (q, p) VALUES (1, 2), (3, 4);
                   INSERT INTO t SELECT generate_series(1, 2)""")
    assert tracked.value("SELECT incql.flush_lineage()") == 0
    tracked.run("""UPDATE t SET q = p * 2; INSERT INTO u (p) SELECT q FROM u;
                   UPDATE a SET y = (SELECT max(x) FROM a);
                   UPDATE b SET x = other.y FROM b other""")
    assert lineage(tracked) == {"t.p t.q", "u.q u.p", "a.x a.y", "b.y b.x"}


def test_changing_a_temporary_table_does_not_hide_its_unseen_rows(tracked):
    tracked.run("""CREATE TEMP TABLE w (p int, q int); INSERT INTO w VALUES (1, 2);
                   UPDATE w SET q = y FROM b; INSERT INTO t (p) SELECT p + x FROM w, a""")
    assert lineage(tracked) == {"a.x t.p", "pg_temp.w.p t.p"}
    assert codes(tracked, "where_does_field_come_from('public.t.p')") == {"passes_opaque"}


def test_names_change(tracked):
    tracked.run("INSERT INTO t (p) SELECT x FROM a; INSERT INTO u (q) SELECT p FROM t;"
                "CREATE VIEW v AS SELECT p FROM t")
    for statement, expected in [
        ("ALTER TABLE t RENAME TO s", {"a.x s.p", "s.p u.q", "s.p v.p"}),
        ("ALTER TABLE s RENAME p TO r", {"a.x s.r", "s.r u.q", "s.r v.p"}),
        ("CREATE SCHEMA m; ALTER TABLE s SET SCHEMA m", {"a.x m.s.r", "m.s.r u.q", "m.s.r v.p"}),
        ("ALTER SCHEMA m RENAME TO n; ALTER VIEW v RENAME TO w",
         {"a.x n.s.r", "n.s.r u.q", "n.s.r w.p"}),
        ("CREATE OR REPLACE VIEW w AS SELECT y AS p FROM b", {"a.x n.s.r", "n.s.r u.q", "b.y w.p"}),
        ("DROP TABLE b CASCADE; TRUNCATE n.s", {"a.x n.s.r", "n.s.r u.q"}),
        ("INSERT INTO n.s (r) SELECT y FROM a", {"a.y n.s.r", "n.s.r u.q"}),
        ("DROP TABLE n.s", {"a.y n.s.r", "n.s.r u.q"}),
        ("ALTER TABLE u DROP q; CREATE TABLE stage AS TABLE a; INSERT INTO u SELECT x FROM stage;"
         "DROP TABLE stage; CREATE TABLE n.s ()", {"a.x u.p"}),
        ("DROP TABLE u", set()),
    ]:
        lineage(tracked)
        tracked.run(statement)
        assert lineage(tracked) == expected, statement


def test_the_worker_records_a_roles_statements(new_cluster):
    cluster = new_cluster("shared_preload_libraries = 'pg_incql_evidence'")
    with cluster.connect() as admin:
        admin.run("CREATE EXTENSION pg_incql_evidence; CREATE ROLE job LOGIN;"
                  "ALTER ROLE job SET incql.track_lineage = on; CREATE SCHEMA AUTHORIZATION job")
        with cluster.connect(user="job") as job:
            job.run("CREATE TABLE a AS SELECT 1 AS x; CREATE TABLE b AS TABLE a")
        wait_until(lambda: admin.column(
            "SELECT reached_name FROM incql.where_does_field_come_from('job.b.x')") == ["job.a.x"],
            "the worker")


def test_a_repeated_statement_is_queued_once(tracked):
    for number in range(5):
        tracked.run("INSERT INTO t SELECT x FROM a WHERE y = %s", number)
        tracked.run("CREATE TEMP TABLE w ON COMMIT DROP AS TABLE b; INSERT INTO u TABLE w")
    assert tracked.value("SELECT count(*) FROM incql_internal.lineage_queue") == 2
    assert "lineage_pending" in codes(tracked, "what_depends_on('public.a')")
    with tracked.another() as other:
        other.run(TRACK + "; TRUNCATE t; INSERT INTO t SELECT x FROM b")
    tracked.run("INSERT INTO t SELECT x FROM a WHERE y = 9")
    assert {"a.x t.p", "b.x t.p"} <= lineage(tracked), "unless the table was emptied since"


@pytest.mark.parametrize("locked", ["tracked_tables", "lineage_queue"])
def test_a_full_or_locked_queue_loses_lineage_and_says_so(tracked, locked):
    with tracked.another() as other:
        other.run(f"BEGIN; LOCK incql_internal.{locked}")
        tracked.run("SET incql.max_lineage_queue = 1; SET statement_timeout = '20s'")
        tracked.run("INSERT INTO t TABLE a")
        tracked.run("INSERT INTO u TABLE b")
        other.run("COMMIT")
    tracked.run("INSERT INTO a VALUES (1)")
    assert "b.x u.p" not in lineage(tracked)
    assert "lineage_lost" in codes(tracked, "what_depends_on('public.b')")
    tracked.run("INSERT INTO u TABLE b")
    assert "b.x u.p" in lineage(tracked)
    tracked.run("SELECT incql.retract(id, 'ran again') FROM incql.graph_artifacts"
                " WHERE name = 'lost_lineage' AND status = 'live'")
    assert codes(tracked, "what_depends_on('public.b')") == set()


def test_describing_waits_for_no_lock(tracked):
    tracked.run("""CREATE TABLE parts (x int) PARTITION BY LIST (x);
                   CREATE TABLE one PARTITION OF parts FOR VALUES IN (1);
                   CREATE TABLE two PARTITION OF parts FOR VALUES IN (2)""")
    with tracked.another() as other:
        other.run("BEGIN; LOCK two")
        tracked.run("SET statement_timeout = '20s'; INSERT INTO t SELECT x FROM parts WHERE x = 1")
    assert "parts.x t.p" in lineage(tracked)


def test_without_the_extension_or_in_a_restore(new_database, tracked):
    bare = new_database(extension=False)
    bare.run(TRACK + "; CREATE TABLE a AS SELECT 1; CREATE TABLE b AS TABLE a")
    assert bare.value("TABLE b") == 1
    tracked.run("INSERT INTO t (p) SELECT x FROM a; CREATE VIEW v AS SELECT p FROM t")
    before = lineage(tracked)
    script = tracked.output_of("pg_dump", "--schema-only", "--table=t", "--table=v", "--clean")
    with tracked.another() as restoring:
        restoring.run(TRACK)
        restoring.run("".join(line for line in script.splitlines(True) if line[0] != "\\"))
    assert lineage(tracked) == before == {"a.x t.p", "t.p v.p"}


def test_two_jobs_temporary_tables(tracked):
    with tracked.another() as other:
        other.run("CREATE TEMP TABLE w (x int)")
        tracked.run("CREATE TEMP TABLE w AS SELECT x, 0 AS z FROM a; UPDATE w SET z = x")
        other.run("SELECT incql.record_lineage('INSERT INTO w SELECT y FROM b')")
        tracked.run("ALTER TABLE w RENAME TO w2; INSERT INTO t SELECT z FROM w2")
        other.run("SELECT incql.record_lineage('INSERT INTO u TABLE w')")
    assert {edge for edge in lineage(tracked) if "writes" not in edge} == {"a.x t.p", "b.y u.p"}


def test_a_temporary_table_is_as_a_subquery(tracked):
    inner = ["SELECT x + y AS m, 1 AS n FROM a WHERE y > 0",
             "SELECT sum(x) OVER (ORDER BY y) AS m, CASE WHEN x > 0 THEN y END AS n FROM a",
             "SELECT count(*) AS m, max(b.y) AS n FROM a JOIN b USING (x) GROUP BY a.y"]
    outer = ["SELECT m AS p, n AS q FROM {} w", "SELECT count(*) AS p FROM {} w GROUP BY m, n",
             "SELECT CASE WHEN m > 0 THEN t.p END AS p FROM {} w JOIN t ON n = t.q"]
    pairs = [(one, other) for one in inner for other in outer]
    for number, (one, other) in enumerate(pairs):
        tracked.run(f"""CREATE TEMP TABLE w ON COMMIT DROP AS {one};
                        CREATE TABLE staged{number} AS {other.format("w")};
                        CREATE TABLE direct{number} AS {other.format(f"({one})")}""")
    lineage(tracked)
    for number, pair in enumerate(pairs):
        staged, direct = (tracked.value("SELECT edges FROM incql_internal.tracked_table(%s)",
                                        f"public.{way}{number}") for way in ("staged", "direct"))
        assert staged and sorted(map(str, staged)) == sorted(map(str, direct)), pair


def test_lineage_that_the_catalog_has_left_behind(tracked):
    tracked.run("INSERT INTO t TABLE a; CREATE VIEW v AS TABLE a; SELECT incql.record_lineage("
                "'INSERT INTO u TABLE b')")
    lineage(tracked)
    tracked.run("SET incql.track_lineage = off")
    for change, field in [("CREATE OR REPLACE VIEW v AS TABLE b", "v.x"),
                          ("DROP TABLE t; CREATE TABLE t (p, q) AS TABLE b", "t.p"),
                          ("ALTER TABLE b RENAME x TO z", "u.p")]:
        question = f"where_does_field_come_from('public.{field}'%s)"
        assert codes(tracked, question % "") == set()
        tracked.run(change)
        assert codes(tracked, question % "") == {"lineage_outdated"}
        assert "outdated by" in tracked.value(
            f"SELECT incql.as_tree(a) FROM incql.{question % ''} a")
        assert codes(tracked, question % ", as_of => now()") == set()


def test_functions(tracked):
    tracked.run("""
        CREATE FUNCTION pairs(floor int, unused int) RETURNS TABLE (m int, n int) STABLE
            BEGIN ATOMIC SELECT y, x FROM a WHERE x > floor; END;
        CREATE VIEW v AS SELECT m FROM b, pairs(unused => b.y, floor => b.x)""")
    assert lineage(tracked) == {"a.y v.m", "a.x control_lineage v", "b.x control_lineage v",
                                "v depends_on b.y"}
    assert codes(tracked, "what_depends_on('public.a')") == set()
    tracked.run("""CREATE FUNCTION hidden() RETURNS int STABLE LANGUAGE plpgsql
                       AS 'BEGIN RETURN (SELECT max(x) FROM a); END';
                   CREATE VIEW w AS SELECT hidden()""")
    lineage(tracked)
    assert codes(tracked, "what_depends_on('public.a')") == {"opaque_function"}
    assert codes(tracked, "where_does_field_come_from('w.hidden')") == {"passes_opaque"}
    tracked.run("SELECT incql.declare_relationship('public.a', 'derives_from',"
                " 'function:public.hidden()', target_kind => 'expression')")
    assert "public.w.hidden" in tracked.column(
        "SELECT reached_name FROM incql.what_depends_on('public.a')")
    assert "opaque_function" not in codes(tracked, "what_depends_on('public.a')")


def test_a_virtual_generated_column(tracked):
    if tracked.connection.server_version < 180000:
        pytest.skip("it needs PostgreSQL 18")
    tracked.run("ALTER TABLE a ADD z int GENERATED ALWAYS AS (x * 2) VIRTUAL;"
                "CREATE VIEW v AS SELECT z FROM a; INSERT INTO t SELECT z FROM a")
    assert lineage(tracked) == {"a.z v.z", "a.x v.z", "a.z t.p", "a.x t.p"}
