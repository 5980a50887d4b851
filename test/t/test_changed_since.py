"""changed_since(), the gate's unchanged, and a stale verdict in the views and the graph."""

import random

import psycopg2
import pytest

TABLES = """
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE TABLE src (id integer PRIMARY KEY, part integer, v integer, m mood[]);
    INSERT INTO src SELECT n, n % 4, n, '{calm}' FROM generate_series(1, 200) n;
    CREATE TABLE tgt (LIKE src INCLUDING ALL); INSERT INTO tgt TABLE src"""
VERIFY = "SELECT incql.verify('t', 'src', 'tgt', '{id}')"
PARTITIONED = """
    DROP TABLE tgt; CREATE TABLE tgt (LIKE src) PARTITION BY LIST (part);
    CREATE TABLE low PARTITION OF tgt FOR VALUES IN (0, 1);
    CREATE TABLE high PARTITION OF tgt FOR VALUES IN (2, 3); INSERT INTO tgt TABLE src;
    CREATE TABLE spare AS SELECT 0 AS id, 9 AS part, 0 AS v, NULL::mood[] AS m;
    ALTER TABLE spare ALTER id SET NOT NULL"""


def status(db, assertion="t", side="target"):
    return db.value("SELECT status FROM incql.changed_since(%s) WHERE side = %s", assertion, side)


def shown(db, assertion="t"):
    return db.value("SELECT relation_change FROM incql.assertion_status WHERE assertion = %s",
                    assertion)


def each_case(db, setup, cases, verify=VERIFY):
    """Statements, the status after them, and what the views show."""
    for statements, wanted, in_views in cases:
        db.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        db.run(setup)
        db.run(verify)
        assert (status(db), shown(db)) == ("unchanged", None)
        for statement in statements.split("|"):
            db.run(statement)
        assert (status(db), shown(db)) == (wanted, in_views), statements
        assert db.value("SELECT incql.passes('t')")
        assert db.value("SELECT incql.passes('t', unchanged => true)") == (wanted == "unchanged")


# With a filter the check does not count the rows in passing, which takes the other path.
@pytest.mark.parametrize("options", ["{}", '{"target_filter": "id > 0"}'])
def test_each_kind_of_change_to_a_table(db, options):
    rewritten = "truncated_or_rewritten"
    each_case(db, TABLES, [
        ("BEGIN; DELETE FROM tgt; INSERT INTO tgt VALUES (0); ROLLBACK", "unchanged", None),
        ("SELECT FROM tgt FOR UPDATE|VACUUM FREEZE ANALYZE tgt|CREATE INDEX ON tgt (v)",
         "unchanged", None),
        ("VACUUM FULL tgt", "unchanged", rewritten),
        ("UPDATE tgt SET v = 0 WHERE id = 7|VACUUM FREEZE tgt", "rows_changed", None),
        ("DELETE FROM tgt WHERE id = 7|VACUUM tgt", "rows_changed", None),
        ("DELETE FROM tgt WHERE id = 7; INSERT INTO tgt VALUES (0)|VACUUM (FULL, FREEZE) tgt",
         "rows_changed", rewritten),
        ("TRUNCATE tgt", "rows_changed", rewritten),
        ("ALTER TABLE tgt ALTER v TYPE integer USING v + 1", "rows_changed", rewritten),
        ("ALTER TABLE tgt ADD w integer DEFAULT 1", "definition_changed", "definition_changed"),
        ("ALTER TYPE mood RENAME VALUE 'calm' TO 'c'", "definition_changed", "definition_changed"),
        ("ALTER TABLE tgt RENAME TO other", "definition_changed", "definition_changed"),
        ("DROP TABLE tgt; CREATE TABLE tgt AS TABLE src", "replaced", "replaced"),
        ("DROP TABLE tgt", "dropped", "dropped"),
    ], f"SELECT incql.verify('t', 'src', 'tgt', '{{id}}', options => '{options}')")


def test_partitions(db):
    each_case(db, f"{TABLES}; {PARTITIONED}", [
        ("CREATE TABLE next PARTITION OF tgt FOR VALUES IN (4)", "unchanged", None),
        ("UPDATE low SET v = 0 WHERE id = 4", "rows_changed", None),
        ("TRUNCATE low", "rows_changed", "truncated_or_rewritten"),
        ("DELETE FROM tgt WHERE id = 1; ALTER TABLE tgt ATTACH PARTITION spare FOR VALUES IN (9)",
         "rows_changed", None),
        ("ALTER TABLE tgt DETACH PARTITION low", "definition_changed", "definition_changed")])


def test_views(db):
    view = """ALTER TABLE tgt RENAME TO base; INSERT INTO base VALUES (0);
              CREATE VIEW tgt AS SELECT * FROM base WHERE id > 0"""
    each_case(db, f"{TABLES}; {view}", [
        ("DELETE FROM base WHERE id = 7", "rows_changed", None),
        ("CREATE OR REPLACE VIEW tgt AS TABLE base", "definition_changed", "definition_changed")])
    db.run("CREATE FUNCTION rows() RETURNS SETOF src LANGUAGE sql IMMUTABLE AS 'TABLE public.src'")
    for query in "SELECT * FROM rows()", "SELECT * FROM src WHERE now() > '2000-01-01'":
        db.run(f"DROP VIEW tgt; CREATE VIEW tgt AS {query}; {VERIFY}")
        assert status(db) == "unknown"


# A snapshot lists no more than 64 subtransactions of a transaction.
@pytest.mark.parametrize("savepoints", [0, 1, 70])
def test_a_write_that_was_under_way_at_the_check(db, savepoints):
    db.run(f"{TABLES}; CREATE TABLE noise (n integer)")
    with db.another() as writer:
        writer.run("BEGIN; INSERT INTO noise VALUES (0)")
        db.run("UPDATE tgt SET v = v")
        writer.run("SAVEPOINT s; INSERT INTO noise VALUES (0);" * savepoints
                   + "UPDATE tgt SET v = 0 WHERE id = 7")
        db.run("UPDATE src SET v = v")
        db.run(VERIFY)
        assert status(db) == "unchanged"
        writer.run("COMMIT")
    assert (status(db, side="source"), status(db)) == ("unchanged", "rows_changed")


@pytest.mark.parametrize("before, after, wanted", [
    ("UPDATE tgt SET v = v", "", "unchanged"),
    ("UPDATE tgt SET v = v", "UPDATE tgt SET v = 0 WHERE id = 7", "rows_changed"),
    ("", "UPDATE tgt SET v = 0 WHERE id = 7", "rows_changed"),
    ("SAVEPOINT s; UPDATE src SET v = v", "UPDATE tgt SET v = 0 WHERE id = 7", "rows_changed"),
    ("TRUNCATE tgt; INSERT INTO tgt TABLE src",
     "TRUNCATE tgt; INSERT INTO tgt SELECT id, part, 0, m FROM src", "unknown")])
def test_writes_of_the_transaction_that_checked(db, before, after, wanted):
    db.run(TABLES)
    db.run(f"BEGIN; {before}; SELECT txid_current()")
    with db.another() as other:
        other.run("SELECT txid_current()")
    db.run(f"{VERIFY}; {after}")
    assert status(db) == wanted
    db.run("COMMIT")
    assert status(db) == wanted


def test_random_histories_never_hide_a_change(db):
    """Each write gives a new value, so the rows have changed exactly if their text has."""
    rng = random.Random(15)
    db.run(TABLES)
    content = "SELECT array_agg(tgt::text ORDER BY id) FROM tgt"
    seen = set()
    with db.another() as a, db.another() as b:
        for step in range(150):
            if step % 10 == 0:
                db.run(VERIFY)
                checked = db.value(content)
            writer = rng.choice([a, b])
            row = 2 * rng.randrange(1, 100) + (writer is a)
            statement = rng.choice([f"UPDATE tgt SET v = -{step} - 1 WHERE id = {row}",
                                    f"DELETE FROM tgt WHERE id = {row}", "SAVEPOINT s",
                                    f"INSERT INTO tgt VALUES (1000 + {step})",
                                    "COMMIT", "ROLLBACK"])
            writer.run(f"BEGIN; {statement}")
            if rng.random() < 0.1:
                db.run("VACUUM FREEZE tgt")
            wanted = "unchanged" if db.value(content) == checked else "rows_changed"
            assert status(db) == wanted, step
            seen.add(wanted)
    assert len(seen) == 2


def test_evidence_of_several_runs_is_as_stale_as_the_oldest(db):
    db.run(f"{TABLES}; UPDATE tgt SET v = 0 WHERE id = 7")
    db.run("SELECT incql.verify('t', 'src', 'tgt', '{id}', '{part}')")
    db.run("UPDATE tgt SET v = 15 - id WHERE id = 8; UPDATE tgt SET v = 7 WHERE id = 7")
    assert db.value("""SELECT outcome FROM incql.verify('t', options => '{"recheck_failed": true}')
                    """) == "passed"
    assert (status(db, side="source"), status(db)) == ("unchanged", "rows_changed")
    with pytest.raises(psycopg2.Error) as refusal:
        db.run("SELECT incql.gate('t', unchanged => true)")
    assert "t: the status of public.tgt is rows_changed" in refusal.value.diag.message_detail


def test_a_recheck_of_every_partition_does_not_vouch_for_a_new_one(db):
    db.run(f"{TABLES}; UPDATE tgt SET v = 0 WHERE id <= 4")
    db.run("SELECT incql.verify('t', 'src', 'tgt', '{id}', '{part}')")
    db.run("UPDATE tgt SET v = id WHERE id <= 4; INSERT INTO tgt VALUES (0, 9)")
    assert db.value("""SELECT outcome FROM incql.verify('t', options => '{"recheck_failed": true}')
                    """) == "passed"
    assert (status(db, side="source"), status(db)) == ("unchanged", "rows_changed")


def test_a_filter_rests_on_a_table_that_another_member_compares(db):
    db.run(f"""{TABLES}; CREATE TABLE wanted AS SELECT 1 AS id; CREATE TABLE copy AS TABLE wanted;
               SELECT incql.verify('u', 'wanted', 'copy');
               SELECT incql.verify('t', 'src', 'tgt', options =>
                   '{{"source_filter": "id IN (TABLE public.wanted)", "target_filter": "id = 1"}}');
               SELECT incql.declare_assertion_set('both', '{{t, u}}')""")
    assert db.value("SELECT outcome FROM incql.verify('both')") == "passed"
    db.run("INSERT INTO wanted VALUES (2)")
    assert status(db, side="other") == "rows_changed"


def test_every_kind_of_check(db):
    db.run(f"{TABLES}; CREATE TABLE wanted AS SELECT id FROM src")
    db.run("SELECT incql.check_constraint('tgt', 'non_null', '{m}')")
    db.run("""SELECT incql.verify('some', 'src', 'tgt', options =>
                  '{"source_filter": "id IN (SELECT id FROM public.wanted)"}')""")
    assert db.value("SELECT incql.wait(%s, '1 minute')",
                    db.value("SELECT incql.submit('later', 'src', 'tgt', '{id}', '{part}')"))
    db.run("""SELECT incql.declare_assertion('job', subjects => '{public.tgt}');
              SELECT incql.observe(incql.start_run('job', 's', 't'), 'job', 'complete', 'passed',
                                   'verified');
              SELECT incql.declare_assertion_set('all', '{non_null:public.tgt(m),some,later,job}');
              DELETE FROM wanted""")
    assert db.run("SELECT member, side, relation, status FROM incql.changed_since('all')") == [
        ("job", "subject", "public.tgt", "unknown"),
        ("later", "source", "public.src", "unchanged"),
        ("later", "target", "public.tgt", "unchanged"),
        ("non_null:public.tgt(m)", "subject", "public.tgt", "unchanged"),
        ("some", "other", "public.wanted", "rows_changed"),
        ("some", "source", "public.src", "unchanged"),
        ("some", "target", "public.tgt", "unchanged")]
    db.run("DROP TABLE tgt")
    assert db.row("""SELECT relation_change, changed_relations FROM incql.assertion_status
                     WHERE assertion = 'all'""") == ("dropped", "public.tgt")


def test_what_a_subquery_has_read(db):
    db.run(f"""{TABLES}; CREATE VIEW chosen AS SELECT 1 AS id;
        CREATE TABLE parted (id integer) PARTITION BY LIST (id);
        CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE listed (id integer) SERVER files OPTIONS (program 'echo 1')""")
    for name, before, change, after in [
            ("chosen", "unchanged", "CREATE OR REPLACE VIEW chosen AS SELECT 2 AS id",
             "definition_changed"),
            ("parted", "unchanged",
             "CREATE TABLE one PARTITION OF parted DEFAULT; INSERT INTO one VALUES (1)",
             "rows_changed"),
            ("listed", "unknown", "SELECT", "unknown")]:
        db.run("SELECT incql.verify(%s, 'src', 'tgt', options => jsonb_build_object("
               "'source_filter', %s, 'target_filter', %s))",
               name, *[f"id NOT IN (SELECT id FROM public.{name})"] * 2)
        assert status(db, name, "other") == before
        db.run(change)
        assert status(db, name, "other") == after


def test_what_a_function_has_read_that_a_worker_could_run(db):
    db.run("""
        CREATE TABLE src AS SELECT generate_series(1, 20000) AS id; CREATE TABLE tgt AS TABLE src;
        CREATE TABLE wanted AS SELECT 1 AS id; ANALYZE;
        CREATE FUNCTION is_wanted(integer) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
        AS 'BEGIN RETURN $1 IN (TABLE public.wanted); END';
        SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;
        SET parallel_leader_participation = off""")
    db.run("SELECT incql.verify('t', 'src', 'tgt', options => jsonb_build_object("
           "'source_filter', %s, 'target_filter', %s))", *["public.is_wanted(id)"] * 2)
    db.run("INSERT INTO wanted VALUES (2)")
    assert not db.value("SELECT incql.passes('t', unchanged => true)")
    assert status(db, side="other") == "rows_changed"


def created(db, assertion):
    return db.run("""SELECT relation, side FROM incql.changed_since(%s)
                     WHERE status = 'created' ORDER BY 1""", assertion)


def test_a_table_that_a_schema_has_gained(db):
    db.run("""CREATE SCHEMA a; CREATE SCHEMA b;
              CREATE TABLE a.t (id integer) PARTITION BY LIST (id); CREATE TABLE b.t (id integer);
              SELECT incql.verify_schema('a', 'b', 's', '{"exclude": ["a.scratch"]}');
              CREATE TABLE a.scratch (); CREATE VIEW a.v AS SELECT 1;
              CREATE TABLE a.part PARTITION OF a.t DEFAULT""")
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    assert db.value("SELECT incql.passes('s', unchanged => true)")
    with db.another() as writer:
        writer.run("CREATE TABLE a.late AS SELECT 1 AS id; CREATE TABLE b.stray ()")
    assert created(db, "s") == [("a.late", "source"), ("b.stray", "target")]
    assert not db.value("SELECT incql.passes('s', unchanged => true)")


def test_a_check_of_a_few_rows_does_not_count_a_large_table(db):
    db.run("""CREATE TABLE tgt (id integer PRIMARY KEY, pad char(1000)) WITH (fillfactor = 10);
              INSERT INTO tgt SELECT n, '' FROM generate_series(1, 1100) n;
              CREATE TABLE src AS SELECT * FROM tgt WHERE id = 1""")
    db.run("""SELECT incql.verify('t', 'src', 'tgt', options => '{"target_filter": "id = 1"}')""")
    assert status(db) == "unknown"
    db.run("UPDATE tgt SET pad = 'x' WHERE id = 1")
    assert status(db) == "rows_changed"


def test_what_it_cannot_know(db, new_database):
    db.run(TABLES)
    db.run(VERIFY)
    db.run("SET ROLE incql_reader")
    assert db.run("SELECT DISTINCT status, detail ~ 'permission' FROM incql.changed_since('t')"
                  ) == [("unknown", True)]
    db.run("RESET ROLE")

    restored = new_database(extension=False)
    restored.output_of("sh", "-c", f"pg_dump {db.dbname} | psql -Xq -v ON_ERROR_STOP=1")
    assert (status(restored), shown(restored)) == ("unknown", None)

    db.run("""ALTER TABLE incql.read_points DISABLE TRIGGER ALL;
              UPDATE incql.read_points
              SET mark = mark || jsonb_build_object('xmin', (mark -> 'xmin')::bigint - 2 ^ 32)""")
    assert status(db) == "unknown"


def test_an_old_snapshot_does_not_hide_a_change(db):
    db.run(TABLES)
    db.run(VERIFY)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    with db.another() as writer:
        writer.run("DELETE FROM tgt WHERE id = 7")
    assert status(db) == "rows_changed"


def test_the_views_wait_for_no_lock_and_the_graph_shows_it_too(db):
    db.run(TABLES)
    db.run(VERIFY)
    with db.another() as loader:
        loader.run("BEGIN; ALTER TABLE tgt ADD w integer")
        db.run("SET lock_timeout = '5s'; SET ROLE incql_reader")
        assert shown(db) is None
        loader.run("COMMIT")
    hop = "incql.what_depends_on('public.src') a WHERE target_name = 'public.tgt'"
    assert db.value(f"SELECT DISTINCT target_verification -> 0 ->> 'relation_change' FROM {hop}"
                    ) == "definition_changed"
    assert "(since definition_changed)" in db.value(f"SELECT incql.as_tree(a) FROM {hop}")


@pytest.fixture
def far(db, new_cluster):
    """Another server, without the extension, that has the table src too."""
    cluster = new_cluster()
    db.run(f"""{TABLES}; CREATE EXTENSION postgres_fdw;
               CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw
                   OPTIONS (host '{cluster.directory}', dbname 'postgres');
               CREATE USER MAPPING FOR CURRENT_USER SERVER s OPTIONS (user 'looker')""")
    with cluster.connect() as session:
        session.run("CREATE ROLE looker LOGIN IN ROLE pg_read_all_data")
        session.cluster = cluster
        yield session


def test_a_table_that_another_server_has_gained(db, far):
    far.run(TABLES)
    db.run("""SELECT incql.verify_database('t', 's', options => '{"objects": false}')""")
    assert db.value("SELECT incql.passes('t', unchanged => true)")
    far.run("CREATE SCHEMA new; CREATE TABLE new.late AS SELECT 1 AS id")
    assert created(db, "t") == [("new.late@s", "source")]
    assert not db.value("SELECT incql.passes('t', unchanged => true)")


def test_a_table_on_another_server(db, far):
    def verify(setup=""):
        far.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {TABLES}; {setup}")
        db.run("""SELECT incql.verify_database('t', 's', options =>
                                               '{"include": ["public.tgt"], "objects": false}')""")

    for setup, statements, wanted in [
            ("", "BEGIN; DELETE FROM tgt; ROLLBACK|VACUUM (FULL, FREEZE) tgt", "unchanged"),
            ("", "UPDATE tgt SET v = 0 WHERE id = 7|VACUUM FREEZE tgt", "rows_changed"),
            ("", "DELETE FROM tgt WHERE id = 7", "rows_changed"),
            ("", "TRUNCATE tgt", "rows_changed"),
            ("", "ALTER TABLE tgt ADD w integer DEFAULT 1", "definition_changed"),
            ("", "ALTER TYPE mood RENAME VALUE 'calm' TO 'c'", "definition_changed"),
            ("", "DROP TABLE tgt; CREATE TABLE tgt AS TABLE src", "replaced"),
            ("", "DROP TABLE tgt", "dropped"),
            (PARTITIONED, "CREATE TABLE next PARTITION OF tgt FOR VALUES IN (4)", "unchanged"),
            (PARTITIONED, """DELETE FROM tgt WHERE id = 1;
                             ALTER TABLE tgt ATTACH PARTITION spare FOR VALUES IN (9)""",
             "rows_changed")]:
        verify(setup)
        assert db.value("SELECT incql.passes('t', unchanged => true)")
        for statement in statements.split("|"):
            far.run(statement)
        assert (status(db, side="source"), status(db)) == (wanted, "unchanged"), statements

    verify()
    with far.another() as writer:
        writer.run("BEGIN; SAVEPOINT s; UPDATE tgt SET v = 0 WHERE id = 7; RELEASE s")
        far.run("UPDATE tgt SET v = v WHERE id = 8")
        db.run("SELECT incql.verify('t')")
        assert status(db, side="source") == "unchanged"
        writer.run("COMMIT")
    assert status(db, side="source") == "rows_changed"

    verify()
    far.cluster.stop()
    assert status(db, side="source") == "unknown"
    far.cluster.start()
    assert "restarted" in db.value(
        "SELECT detail FROM incql.changed_since('t') WHERE side = 'source'")
