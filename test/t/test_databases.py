"""verify_database(): which tables it compares, under which snapshot, and what goes wrong."""

import json
import re
import socket
import threading

import psycopg2
import psycopg2.errors
import pytest

from comparing import codes
from source_servers import (PASSWORD, last_verdicts, link, new_source, our_backends, outcomes,
                            source_server, verify_database)
from support import PROJECT, scratch_directory, wait_until

TABLES = """
    CREATE TABLE a (id int PRIMARY KEY, v text);
    INSERT INTO a SELECT n, n FROM generate_series(1, 300) n;
    CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO b TABLE a;
    CREATE TABLE c (LIKE a INCLUDING ALL); INSERT INTO c TABLE a"""

# Reading a row of b waits for an advisory lock, on the side whose filter this is.
WAITS = "pg_advisory_xact_lock_shared(id - id)::text = ''"

HOLDERS = """SELECT pid FROM pg_stat_activity
             WHERE backend_type = 'incql snapshot holder' AND datname = current_database()"""


@pytest.fixture(scope="module")
def cluster():
    with source_server() as server:
        yield server


@pytest.fixture
def old(cluster, db):
    with new_source(cluster) as session:
        link(db, "old", session)
        for side in session, db:
            side.run(TABLES)
        yield session


def named(root, code):
    (said,) = (said for said in root.diagnostics if said["code"] == code)
    return said.get("relations", said.get("schemas"))


def is_waiting(session):
    return session.run("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")


class Paused:
    """A check that has finished a, and is held up while one side reads b."""

    def __init__(self, db, old, side="source", place="here"):
        self.holder = (old if side == "source" else db).another()
        self.holder.run("SELECT pg_advisory_lock(0)")
        self.session = db.another()
        self.pid = self.session.value("SELECT pg_backend_pid()")
        self.options = {"tables": {"public.b": {f"{side}_filter": WAITS}}, "hash_at": place}
        self.thread = threading.Thread(target=self.check)

    def check(self):
        try:
            self.result = verify_database(self.session, self.options)
        except psycopg2.Error as error:
            self.result = error

    def __enter__(self):
        self.thread.start()
        wait_until(lambda: is_waiting(self.holder), "the check to reach b")
        return self

    def __exit__(self, *exception):
        self.holder.close()
        self.thread.join()
        self.session.close()


def test_every_run_reads_the_catalogs_afresh(db, old):
    assert verify_database(db).outcome == "passed"
    old.run('CREATE SCHEMA "x.y"; CREATE TABLE "x.y"."Gained@" (id int); DROP TABLE c')
    old.run("ALTER TABLE b ADD w int")
    db.run("SELECT incql.verify('d')")
    assert outcomes(db) == {"public.a": "passed", "public.b": "unsupported", "public.c": "failed",
                            '"x.y".Gained@': "failed"}
    assert {row.fingerprint for row in last_verdicts(db, "d")} > {"table_missing", "table_extra"}
    db.run("""CREATE SCHEMA "x.y"; CREATE TABLE "x.y"."Gained@" (id int); DROP TABLE c;
              ALTER TABLE b ADD w int""")
    assert db.value("SELECT outcome FROM incql.verify('d')") == "passed"
    old.run("UPDATE a SET v = NULL WHERE id = 1")
    assert db.value("SELECT outcome FROM incql.verify('d.public.a')") == "failed"
    assert not db.value("SELECT incql.passes('d')")


def test_the_source_may_be_this_database(db, old):
    old.run("DELETE FROM a WHERE id = 1; DROP TABLE b")
    verify_database(db, {"hash_at": "source"}, source=None, target="old")
    assert [(row.details or {}).get("missing", row.fingerprint)
            for row in last_verdicts(db, "d")] == [1, "table_missing", 0]


def test_choosing_tables(db, old):
    parted = """CREATE TABLE {0}.p (id int) PARTITION BY LIST (id);
                CREATE SCHEMA parts; CREATE TABLE parts.p1 PARTITION OF {0}.p DEFAULT;
                CREATE VIEW {0}.v AS SELECT 1;
                CREATE MATERIALIZED VIEW {0}.m AS SELECT 1 WITH NO DATA"""
    old.run(parted.format("public"))
    db.run("CREATE SCHEMA shop; ALTER TABLE a SET SCHEMA shop; ALTER TABLE b SET SCHEMA shop;"
           + parted.format("shop") + "; CREATE FOREIGN TABLE shop.f (id int) SERVER old")
    mapped = {"schema_map": {"public": "shop"}}

    root = verify_database(db, {**mapped, "exclude": ["*.c", "public._"]})
    assert outcomes(db) == dict.fromkeys(["public.a", "public.b", "public.p"], "passed")
    left_out = codes(root) - {"rows_fetched", "no_rows", "objects_not_compared"}
    assert {code: named(root, code) for code in left_out} == {
        "tables_left_out": ["public.c@old"], "schemas_left_out": ["public"],
        "views_not_compared": ["public.v@old", "shop.v"],
        "views_not_populated": ["public.m@old", "shop.m"],
        "foreign_tables_not_compared": ["shop.f"]}
    verify_database(db, {**mapped, "include": ["parts.*", "public.a"]})
    assert set(outcomes(db)) == {"parts.p1", "public.a"}
    verify_database(db, {**mapped, "exclude": ["public.p"]})
    assert outcomes(db) == {"public.a": "passed", "public.b": "passed", "public.c": "failed"}
    old.run("REFRESH MATERIALIZED VIEW m")
    db.run("SELECT incql.verify('d')")
    assert outcomes(db)["public.m"] == "errored"

    root = db.row("SELECT * FROM incql.verify_schema('shop', 'public', 's', %s)",
                  '{"include": ["*.c"]}')
    assert list(outcomes(db, "s")) == ["c"] and "shop.a" in named(root, "tables_left_out")


def test_a_view_is_named_once_and_an_extension_s_never(db, old):
    for side in old, db:
        side.run("""CREATE VIEW v AS SELECT 1; CREATE VIEW bundled AS SELECT 1;
                    ALTER EXTENSION plpgsql ADD VIEW bundled""")
    old.run("CREATE VIEW w AS SELECT 1")
    root = verify_database(db, {"exclude": ["public.c"]})
    assert named(root, "views_not_compared") == ["public.v", "public.w@old"]
    assert named(root, "tables_left_out") == ["public.c"]
    old.run("""ALTER EXTENSION plpgsql DROP VIEW bundled; DROP VIEW bundled;
               CREATE TABLE bundled AS SELECT 2""")
    verify_database(db)
    assert outcomes(db)["public.bundled"] == "failed"


def test_a_folded_name_does_not_take_the_place_of_an_exact_one(db, old):
    for side in old, db:
        side.run('CREATE TABLE "A" (LIKE a)')
    old.run("DROP TABLE a")
    verify_database(db, {"fold_names": True, "exclude": ["*.b", "*.c"]})
    assert outcomes(db) == {"public.A": "passed", "public.a": "failed"}


def test_a_user_s_partition_of_an_extension_s_table_is_compared(db, old):
    for side in old, db:
        side.run("""CREATE EXTENSION cube; CREATE TABLE p (id int) PARTITION BY LIST (id);
                    ALTER EXTENSION cube ADD TABLE p; CREATE TABLE own PARTITION OF p DEFAULT""")
    old.run("INSERT INTO p VALUES (1)")
    verify_database(db, {"include": ["*.p", "*.a"]})
    assert outcomes(db) == {"public.a": "passed", "public.p": "failed"}


def test_wrong_requests_store_nothing(db, old):
    link(db, "self", db, user=db.value("SELECT current_user"))
    db.run("""CREATE FOREIGN DATA WRAPPER plain; CREATE SERVER other FOREIGN DATA WRAPPER plain;
              CREATE SERVER unmapped FOREIGN DATA WRAPPER postgres_fdw""")
    link(db, "again", old)
    for arguments, message in [
        ({"source": "self"}, "same database"),
        ({"source": None}, "same database"),
        ({"target": "again"}, "same database"),
        ({"source": "nowhere"}, "does not exist"),
        ({"source": "other"}, "cannot read the catalog"),
        ({"source": "unmapped"}, "user mapping not found"),
        ({"options": {"include": ["public.ordres"]}}, "no table of either database matches"),
        ({"options": {"include": ["a"]}}, 'invalid value for option "include"'),
        ({"options": {"exclude": "public.a"}}, 'invalid value for option "exclude"'),
        ({"options": {"exclude": ["*.*"]}}, "nothing to compare"),
        ({"options": {"schema_map": {"pubic": "x"}}}, 'Perhaps you meant "public"'),
        ({"options": {"schema_map": ["x"]}}, 'invalid value for option "schema_map"'),
        ({"options": {"tables": {"a": {}}}}, "with the schema"),
        ({"options": {"ignore_columns": ["w"]}}, "any table of the databases"),
        ({"options": {"hash_at": "there"}}, 'invalid value for option "hash_at"'),
        ({"options": {"source_filter": "nothing"}}, 'server "old": column "nothing"'),
        ({"options": {"columns": {"v": {"source_expression": "unnest('{}'::text[])"}}}},
         "set-returning"),
    ]:
        with pytest.raises(psycopg2.Error, match=message):
            verify_database(db, **arguments)
    assert db.value("SELECT count(*) FROM incql.assertions") == 0
    wait_until(lambda: not our_backends(old), "the connections to close")


def test_each_side_has_one_snapshot(db, old):
    before = old.value("SELECT pg_current_wal_insert_lsn()")
    with Paused(db, old) as check:
        old.run("DELETE FROM c WHERE id = 1")
        db.run("DELETE FROM c WHERE id = 2")
        assert [row.state for row in our_backends(old)] == ["active"]
        assert old.column("""SELECT relation::regclass::text FROM pg_locks
                             WHERE relation IN ('a'::regclass, 'b'::regclass)""") == ["b"]
    assert check.result.outcome == "passed"
    source, target = (db.run(f"""
        SELECT DISTINCT s.authority, s.version, s.captured_at, s.capture_basis::text,
               s.diagnostics -> 0 ->> 'position' AS position
        FROM incql.observations o JOIN incql.snapshots s ON s.name = o.{side}_snapshot
        WHERE o.check_name = 'rows'""") for side in ("source", "target"))
    system = old.value("SELECT system_identifier FROM pg_control_system()")
    assert [(row.authority, row.capture_basis) for row in source] == [
        (f"postgresql:{system}/{old.dbname}", "connector_attested")]
    assert old.value("SELECT %s::pg_lsn BETWEEN %s AND pg_current_wal_insert_lsn()",
                     source[0].position, before)
    assert len(target) == 1 and target[0].position


def test_both_sides_are_read_at_the_same_time(db, old):
    """The target's scan stands still at its last row, by when the source's rows have all come."""
    for side in db, old:
        side.run("INSERT INTO b SELECT n, repeat('x', 50) FROM generate_series(301, 20000) n")
    check = Paused(db, old, side="target")
    check.options["tables"]["public.b"]["target_filter"] = f"""
        CASE WHEN id = 20000 THEN {WAITS}
             WHEN id % 512 = 0 THEN pg_sleep(0.01)::text = '' ELSE true END"""
    with check:
        wait_until(lambda: [row.state for row in our_backends(old)] == ["idle in transaction"],
                   "the source to have sent far more than a socket holds", seconds=20)
        assert our_backends(old)[0].query.startswith("COPY")
    assert check.result.outcome == "passed"


def test_an_old_snapshot_lifts_no_later_failure(db, old):
    options = {"tables": {"public.b": {"source_filter": WAITS}}}
    assert verify_database(db, options).outcome == "passed"
    with Paused(db, old):
        old.run("DELETE FROM c WHERE id = 1")
        assert db.value("SELECT outcome FROM incql.verify('d.public.c')") == "failed"
    assert not db.value("SELECT incql.passes('d')")


@pytest.mark.parametrize("change", [
    "TRUNCATE c",
    "ALTER TABLE c RENAME TO was_c; CREATE TABLE c (LIKE was_c)",
    "ALTER TABLE c DETACH PARTITION c_rest",
])
def test_a_table_that_would_look_empty_is_errored(db, old, change):
    old.run("""ALTER TABLE c RENAME TO c_rest; CREATE TABLE c (LIKE c_rest) PARTITION BY LIST (id);
               ALTER TABLE c ATTACH PARTITION c_rest DEFAULT""")
    db.run("DELETE FROM c")
    with Paused(db, old, place="source" if "RENAME" in change else "here"):
        old.run(change)
    assert outcomes(db) == {"public.a": "passed", "public.b": "passed", "public.c": "errored"}


@pytest.mark.parametrize("place", ["here", "source"])
def test_hidden_rows_and_unreadable_tables_never_pass(db, old, place):
    old.run("""INSERT INTO a VALUES (0); ALTER TABLE a ENABLE ROW LEVEL SECURITY;
               CREATE POLICY hides ON a USING (id > 0); REVOKE SELECT ON b FROM checker""")
    verify_database(db, {"hash_at": place})
    assert [(row.outcome, row.diagnostics[0]["code"]) for row in last_verdicts(db, "d")][:2] == [
        ("errored", "row_security"), ("errored", "execution_error")]
    assert outcomes(db)["public.c"] == "passed"


@pytest.mark.parametrize("place", ["here", "source"])
def test_a_lost_connection_keeps_finished_tables(db, old, place):
    with Paused(db, old, place=place):
        old.run("SELECT pg_terminate_backend(%s)", our_backends(old)[0].pid)
    assert outcomes(db) == {"public.a": "passed", "public.b": "errored", "public.c": "errored"}
    assert db.value("SELECT outcome FROM incql.verify('d')") == "passed"


def test_an_error_on_either_side_costs_one_table(db, old):
    with Paused(db, old) as check:
        old.run("SELECT pg_cancel_backend(%s)", our_backends(old)[0].pid)
        check.thread.join()
    assert outcomes(db) == {"public.a": "passed", "public.b": "errored", "public.c": "passed"}

    # Here the other server is still at work when this side fails.
    with old.another() as holder:
        holder.run("SELECT pg_advisory_lock(0)")
        verify_database(db, {"tables": {"public.b": {
            "source_filter": WAITS,
            "target_filter":
                "CASE WHEN id = 1 THEN length(pg_sleep(0.2)::text) END / (id - 1) = 0"}}})
    assert outcomes(db) == {"public.a": "passed", "public.b": "errored", "public.c": "passed"}


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_an_interrupted_call_leaves_nothing_running_there(db, old, how):
    with Paused(db, old) as check:
        db.run(f"SELECT pg_{how}_backend(%s)", check.pid)
        check.thread.join()
        wait_until(lambda: not our_backends(old), "the other server's query to end", seconds=20)
    assert isinstance(check.result, psycopg2.OperationalError)


def test_a_server_that_cannot_be_reached_shuts_the_gate(db, old):
    db.run("ALTER SERVER old OPTIONS (SET dbname 'gone')")
    with pytest.raises(psycopg2.errors.SqlclientUnableToEstablishSqlconnection):
        verify_database(db)
    for again in lambda: verify_database(db), lambda: db.run("SELECT incql.verify('d')"), \
            lambda: db.run("SELECT incql.wait(%s)", db.value("SELECT incql.submit('d')")):
        db.run("ALTER SERVER old OPTIONS (SET dbname %s)", old.dbname)
        assert verify_database(db).outcome == "passed"
        db.run("ALTER SERVER old OPTIONS (SET dbname 'gone')")
        again()
        assert not db.value("SELECT incql.passes('d')")
        assert {row.outcome for row in last_verdicts(db, "d")} == {"errored"}
    assert not db.run("SELECT FROM incql.restricted_details d WHERE d::text ~ %s", PASSWORD)


def test_any_writer_records_that_it_cannot_be_reached_and_trusts_no_more_for_it(db, old):
    role = f"author_{db.dbname}"
    db.run(f"""BEGIN; CREATE ROLE {role} IN ROLE incql_writer;
               CREATE ROLE {role}_2 IN ROLE incql_writer;
               GRANT SELECT ON a, b, c TO PUBLIC; GRANT USAGE ON FOREIGN SERVER old TO PUBLIC;
               CREATE USER MAPPING FOR PUBLIC SERVER old OPTIONS (user 'checker', password %s);
               SET ROLE {role}""", PASSWORD)
    options = {"objects": True, "ignore_columns": ["v"]}
    assert verify_database(db, options).outcome == "passed"
    db.run(f"RESET ROLE; ALTER SERVER old OPTIONS (SET dbname 'gone'); SET ROLE {role}_2")
    assert verify_database(db, options).outcome == "errored"
    assert not db.value("SELECT incql.passes('d')")
    db.run("RESET ROLE; ALTER SERVER old OPTIONS (SET dbname %s)", old.dbname)
    for name in "d", "d.public.a", "d:objects":
        with pytest.raises(psycopg2.Error, match="another role's SQL"):
            db.run(f"SAVEPOINT s; SET ROLE {role}_2; SELECT incql.verify('{name}')")
        db.run("ROLLBACK TO s")
    db.run(f"SET ROLE {role}_2")
    assert verify_database(db, options).outcome == "passed"
    assert db.value("SELECT outcome FROM incql.verify('d')") == "passed"
    db.run("ROLLBACK")


def test_a_server_that_never_answers(db, old):
    directory = scratch_directory()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(f"{directory}/.s.PGSQL.5432")
        (directory / ".s.PGSQL.5432").chmod(0o777)
        silent.listen()
        db.run("ALTER SERVER old OPTIONS (SET host %s)", str(directory))
        with pytest.raises(psycopg2.errors.QueryCanceled):
            db.run("SET statement_timeout = 200; SELECT incql.verify_database('d', 'old')")
        db.run("ALTER SERVER old OPTIONS (ADD connect_timeout '1')")
        with pytest.raises(psycopg2.OperationalError, match="within connect_timeout"):
            verify_database(db)


def test_a_submitted_run_keeps_its_snapshots_and_can_be_cancelled(db, old):
    options = json.dumps({"tables": {"public.b": {"source_filter": WAITS}}, "objects": False})
    for cancels in False, True:
        old.run("SELECT pg_advisory_lock(0)")
        run = db.value("SELECT incql.submit_database('d', 'old', options => %s)", options)
        wait_until(lambda: is_waiting(old), "the run to reach b")
        if cancels:
            db.run("SELECT incql.cancel(%s)", run)
            wait_until(lambda: not our_backends(old), "the other server's query to end")
        else:
            old.run("DELETE FROM c WHERE id = 1")
            db.run("DELETE FROM c WHERE id = 2")
            db.run("VACUUM c")
        old.run("SELECT pg_advisory_unlock(0)")
        assert db.value("SELECT incql.wait(%s)", run)
        assert [row.outcome for row in last_verdicts(db, "d")] == [
            "passed", *["errored" if cancels else "passed"] * 2]
        wait_until(lambda: not db.run(HOLDERS), "the holder to end")


def test_a_submitted_run_does_not_go_on_without_its_snapshot(db, old):
    options = json.dumps({"tables": {"public.a": {"source_filter": WAITS}}})
    old.run("SELECT pg_advisory_lock(0)")
    run = db.value("SELECT incql.submit_database('d', 'old', options => %s)", options)
    wait_until(lambda: is_waiting(old), "the run to reach a")
    db.run("SELECT pg_terminate_backend(%s, 20000)", db.value(HOLDERS))
    old.run("SELECT pg_advisory_unlock(0)")
    assert db.value("SELECT incql.wait(%s)", run)
    assert outcomes(db) == {"public.a": "passed", "public.b": "errored", "public.c": "errored"}


def test_a_waiver_and_a_recheck_hold_wherever_rows_are_hashed(db, old):
    old.run("UPDATE a SET v = 'other' WHERE id = 7")
    verify_database(db, {"buckets": 4})
    scope = db.value("SELECT scope FROM incql.current_state WHERE outcome = 'failed' "
                     "AND scope LIKE '%bucket%'")
    db.run("SELECT incql.waive(%s, reason => 'known', evidence => 'T-1')", scope)
    rerun = "SELECT incql.verify('d', options => %s)"
    passes = "SELECT incql.passes('d', accept => '{verified,waived}')"
    db.run(rerun, '{"hash_at": "source"}')
    assert db.value(passes)
    old.run("UPDATE b SET v = 'other' WHERE id = 7")
    db.run(rerun, '{"hash_at": "source"}')
    assert not db.value(passes)
    db.run("UPDATE b SET v = 'other' WHERE id = 7")
    db.run(rerun, '{"hash_at": "source", "recheck_failed": true}')
    assert db.value(passes)
    assert len([row for row in last_verdicts(db, "d") if row.scope.startswith("b/")]) == 1

    # What was found of the old rows says nothing of the new.
    old.run("TRUNCATE b")
    db.run(rerun, '{"recheck_failed": true}')
    assert [row.outcome for row in last_verdicts(db, "d") if row.scope[0] == "b"] == ["failed"] * 4


def test_who_may_connect(db, old):
    role = f"engineer_{db.dbname}"
    db.run(f"""BEGIN; CREATE ROLE {role} IN ROLE incql_writer;
               CREATE ROLE {role}_2 IN ROLE incql_writer;
               GRANT SELECT ON a, b, c TO PUBLIC;
               CREATE USER MAPPING FOR PUBLIC SERVER old OPTIONS (user 'postgres')""")

    def refused(message, call="verify_database('d', 'old')", user=role):
        with pytest.raises(psycopg2.Error, match=message) as error:
            db.run(f"SAVEPOINT s; SET ROLE {user}; SELECT incql.{call}")
        db.run("ROLLBACK TO s")
        assert PASSWORD not in str(error.value)

    refused("permission denied for foreign server")
    db.run("GRANT USAGE ON FOREIGN SERVER old TO PUBLIC")
    refused("The user mapping has none")
    db.run("ALTER USER MAPPING FOR PUBLIC SERVER old OPTIONS (ADD password %s)", PASSWORD)
    refused("The server did not ask for one")
    db.run("ALTER USER MAPPING FOR PUBLIC SERVER old OPTIONS (SET user 'checker')")
    db.run(f"SET ROLE {role}")
    assert verify_database(db).outcome == "passed"
    db.run("RESET ROLE")
    for name in "d", "d.public.a":
        refused("another role's SQL", f"verify('{name}')", f"{role}_2")
    db.run("ROLLBACK")


def test_a_standby_is_a_source_and_a_database_of_its_own(db, old, cluster, new_cluster):
    standby = new_cluster(standby_of=cluster)
    with standby.connect(old.dbname) as session:
        link(db, "standby", session)
    for target in None, "old":
        assert verify_database(db, {"hash_at": "source"}, "standby", target).outcome == "passed"


SHOP = """
    CREATE TYPE status AS ENUM ('new', 'shipped');
    CREATE TABLE customers (id int PRIMARY KEY, name text);
    CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, status status);
    INSERT INTO customers VALUES (1, 'Ada');
    INSERT INTO orders SELECT n, 1, 'shipped' FROM generate_series(1, 10) n"""


def test_the_manual_s_recipes(db, cluster):
    page = (PROJECT / "docs/databases.md").read_text().replace("'secret'", f"'{PASSWORD}'")
    for host in "legacy", "modern":
        with new_source(cluster) as session:
            session.run(SHOP)
            page = page.replace(f"host '{host}.example.com', dbname 'shop'",
                                f"host '{cluster.directory}', dbname '{session.dbname}'")
    db.run(f"{SHOP}; UPDATE orders SET status = 'new' WHERE id = 7")
    examples = re.findall(r"```sql\n(.*?)```\n(?:```text\n(.*?)```)?", page, re.S)
    assert len(examples) == 6
    for sql, shown in examples:
        assert db.output_of("psql", "-Xq", "-P", "footer=off", "-c", sql).split() == shown.split()
