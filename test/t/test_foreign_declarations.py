"""A table of postgres_fdw is held against the other server's catalog."""

import contextlib

import psycopg2.errors
import pytest

from comparing import codes, diff, verify
from source_servers import PASSWORD, link, new_source, source_server
from support import wait_until

# The real type, a value, the declared type, and whether that changes the value.
DECLARATIONS = [
    ("numeric", "1.234", "numeric(10,2)", True),
    ("numeric", "1.2", "numeric(10,2)", False),
    ("numeric[]", "'{1.234}'", "numeric(10,2)[]", True),
    ("numeric", "1.234", "money", True),
    ("float8", "0.123456789", "real", True),
    ("bigint", "9007199254740993", "float8", True),
    ("timestamp", "'2026-01-01 10:11'", "date", True),
    ("timestamp", "'2026-01-01'", "date", False),
    ("timestamp", "'2026-01-01 10:11'", "time", True),
    ("timestamptz", "'2026-01-01 10:11:12.5'", "timestamptz(0)", True),
    ("text", "'2026-01-01 10:11+02'", "timestamp", True),
    ("timetz", "'10:11+02'", "time", True),
    ("interval", "'1 day 1 hour'", "interval day", True),
    ("text", "'a   '", "varchar(2)", True),
    ("text", "'a '", "char(5)", True),
    ("text", "repeat('a', 70)", "name", True),
    ("text", "'007'", "int", True),
    ("char(3)", "'7'", "int", False),
    ("varchar", "'007'", "numeric", True),
    ("tsrange", "'[2026-01-01 10:11,2026-01-03)'", "daterange", True),
    ("numeric[]", "'{1.234}'", "cents[]", True),
    ("varchar(3)", "'a '", "varchar(9)", False),
    ("price", "'(1,1.234)'", "price", True),
    ("price", "'(1,1.2)'", "price", False),
    ("text", "'(1,1.234)'", "price", True),
    ("basket[]", "ARRAY[ROW(ARRAY[ROW(1, 1.234)::price])::basket]", "basket[]", True),
    ("basket[]", "ARRAY[ROW(ARRAY[ROW(1, 1.2)::price])::basket]", "basket[]", False),
    ("span", "'[0.5,0.523456789)'", "span", True),
    ("span", "'[0.5,)'", "span", False),
    ("tsmultirange", "'{[2026-01-01 10:11,2026-01-03)}'", "datemultirange", True),
]


@pytest.fixture(scope="module")
def cluster():
    with source_server() as server:
        yield server


@pytest.fixture
def old(cluster, db):
    with new_source(cluster) as session:
        link(db, "old", session)
        yield session


def said(root, code):
    return [name for note in root.diagnostics if note["code"] == code for name in note["columns"]]


def basis(db):
    return db.value("""SELECT s.capture_basis FROM incql.observations o
                       JOIN incql.snapshots s ON s.name = o.source_snapshot
                       ORDER BY o.id DESC LIMIT 1""")


def test_a_copy_that_was_made_through_a_narrow_declaration_does_not_pass(db, old):
    for side, amount, bound in (db, "numeric(10,2)", "real"), (old, "numeric", "float8"):
        side.run(f"""CREATE DOMAIN cents AS {amount}; CREATE TYPE price AS (id int, amount cents);
                     CREATE TYPE basket AS (prices price[]);
                     CREATE TYPE span AS RANGE (subtype = {bound})""")
    for n, (real, value, declared, changes) in enumerate(DECLARATIONS):
        old.run(f"CREATE TABLE t{n} AS SELECT ({value})::{real} AS x UNION ALL SELECT NULL")
        db.run(f"""CREATE FOREIGN TABLE t{n} (v {declared} OPTIONS (column_name 'x')) SERVER old;
                   CREATE TABLE copy{n} AS TABLE t{n}""")
        root = verify(db, source=f"t{n}", target=f"copy{n}")
        assert (root.outcome, said(root, "declared_type_narrower" if changes
                                   else "declared_type_differs")) == (
            "unsupported" if changes else "passed", ["v"]), (real, declared)

    db.run("CREATE VIEW shown AS TABLE t0")
    db.run("CREATE TABLE parent (LIKE t0); ALTER TABLE t0 INHERIT parent")
    for source in "shown", "parent":
        assert verify(db, source=source, target="copy0").outcome == "unsupported"
    with pytest.raises(psycopg2.errors.DatatypeMismatch, match="rounds or cuts"):
        diff(db, source="t0", target="copy0")
    db.run("DROP VIEW shown; ALTER TABLE t0 NO INHERIT parent; ALTER TABLE t0 ALTER v TYPE numeric")
    assert verify(db, options={"columns": {"v": {"source_cast": "numeric(10,2)"}}},
                  source="t0", target="copy0").outcome == "passed"


def test_an_omitted_column_and_one_table_on_both_sides_are_named(db, old):
    old.run("CREATE TABLE t AS SELECT 1 AS id, 5 AS discount")
    link(db, "again", old)
    db.run("""CREATE FOREIGN TABLE src (id int) SERVER old OPTIONS (table_name 't');
              CREATE TABLE tgt AS SELECT 1 AS id;
              CREATE FOREIGN TABLE twin (id int) SERVER again OPTIONS (table_name 't')""")
    root = verify(db)
    assert (root.outcome, said(root, "columns_not_declared")) == ("passed", ["discount"])
    assert "same_relation" not in codes(root)
    assert "same_relation" in codes(verify(db, target="twin"))

    link(db, "self", db, user=db.value("SELECT current_user"))
    db.run("CREATE FOREIGN TABLE mirror (id int) SERVER self OPTIONS (table_name 'tgt')")
    assert "same_relation" in codes(verify(db, source="mirror"))


def test_an_imported_view_is_left_out_as_a_local_one_is(db, old):
    tables = "CREATE TABLE t AS SELECT 1 AS id; CREATE VIEW v AS SELECT random()"
    old.run(tables)
    db.run(f"{tables}; CREATE SCHEMA ops; IMPORT FOREIGN SCHEMA public FROM SERVER old INTO ops")
    root = db.row("SELECT * FROM incql.verify_schema('ops', 'public')")
    assert root.outcome == "passed"
    assert [note["relations"] for note in root.diagnostics
            if note["code"] == "views_not_compared"] == [["ops.v", "public.v"]]


def test_rows_come_by_copy_only_where_they_are_the_same(db, old):
    tables = """CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE tgt (id int, m mood, label text);
                INSERT INTO tgt SELECT n, 'ok', 'ok' FROM generate_series(1, 50) n"""
    old.run(f"{tables}; ALTER TABLE tgt ALTER label TYPE mood USING label::mood; "
            "ALTER TABLE tgt RENAME id TO number")
    db.run(f"""{tables}; DELETE FROM tgt WHERE id = 7;
               CREATE FOREIGN TABLE src (id int OPTIONS (column_name 'number'), m mood, label text)
                   SERVER old OPTIONS (table_name 'tgt');
               ALTER USER MAPPING FOR CURRENT_USER SERVER old OPTIONS (SET user 'postgres')""")
    last = """SELECT fingerprint, details FROM incql.observations
              WHERE outcome = 'failed' ORDER BY id DESC"""
    verify(db, ["id"])
    streamed = db.run(last)[0]
    assert basis(db) == "connector_attested"
    for statement in "BEGIN; SELECT incql.verify('t'); COMMIT", \
            """SELECT incql.verify('t', options => '{"source_filter": "id > 0"}')""":
        db.run(statement)
        assert (db.run(last)[0], basis(db)) == (streamed, "unknown")

    # Only the wrapper's connection sees these writes, and it holds a lock that no other can get.
    db.run("""DO $$ BEGIN
                  TRUNCATE src; INSERT INTO src TABLE tgt;
                  ASSERT (SELECT outcome FROM incql.verify('u', 'src', 'tgt')) = 'passed';
              END $$""")


def test_a_policy_is_found_inside_functions_on_either_server(db, old):
    old.run("""CREATE TABLE t AS SELECT generate_series(0, 1) AS id;
               ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY hides ON t USING (id > 0);
               CREATE FUNCTION f() RETURNS SETOF t LANGUAGE plpgsql
                   AS 'BEGIN RETURN QUERY TABLE public.t; END';
               CREATE VIEW v AS SELECT * FROM f(); CREATE VIEW owners AS TABLE t""")
    db.run("""CREATE TABLE tgt AS SELECT 1 AS id;
              IMPORT FOREIGN SCHEMA public FROM SERVER old INTO public;
              CREATE FUNCTION f() RETURNS SETOF t LANGUAGE plpgsql
                  AS 'BEGIN RETURN QUERY TABLE public.t; END';
              CREATE VIEW here AS SELECT * FROM f()""")
    for source in "t", "v", "here":
        root = verify(db, source=source, name=source)
        assert (root.outcome, root.diagnostics[0]["sqlstate"]) == ("errored", "42501"), source
    assert verify(db, source="owners").outcome == "failed"


def has_connected(db):
    with contextlib.suppress(psycopg2.OperationalError):
        return db.run("TABLE src")


def test_a_server_that_allows_one_connection(db, old):
    old.run(f"CREATE TABLE src AS SELECT 1 AS id; ALTER DATABASE {old.dbname} CONNECTION LIMIT 1")
    old.close()
    db.run("CREATE TABLE tgt AS SELECT 1 AS id; CREATE FOREIGN TABLE src (id int) SERVER old")
    wait_until(lambda: has_connected(db), "a free connection")
    assert verify(db).outcome == "errored"
    db.run("ALTER SERVER old OPTIONS (ADD options '-c row_security=off')")
    wait_until(lambda: has_connected(db), "the wrapper's first connection to end")
    root = verify(db)
    assert root.outcome == "passed" and "catalog_not_read" in codes(root)


def test_a_login_that_is_passed_on(cluster):
    with new_source(cluster) as there, new_source(cluster) as here:
        if here.connection.server_version < 180000:
            pytest.skip("use_scram_passthrough came with PostgreSQL 18")
        there.run("CREATE TABLE src AS SELECT 1 AS id, 2 AS more")
        here.run(f"""
            CREATE EXTENSION pg_incql_evidence; CREATE EXTENSION postgres_fdw;
            GRANT incql_writer TO checker;
            CREATE SERVER old FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{cluster.directory}', dbname '{there.dbname}', use_scram_passthrough 'true');
            CREATE USER MAPPING FOR checker SERVER old OPTIONS (user 'checker');
            CREATE FOREIGN TABLE src (id int) SERVER old; CREATE TABLE tgt AS SELECT 1 AS id""")
        with here.another(user="checker", password=PASSWORD) as db:
            db.run("SET default_transaction_read_only = off")
            root = verify(db)
    assert (root.outcome, said(root, "columns_not_declared")) == ("passed", ["more"])
