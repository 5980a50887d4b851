"""ALTER EXTENSION UPDATE, on a database that the released build itself has filled."""

import json
import os
import pathlib
import re
import subprocess

import psycopg2
import pytest

from recipes import blocks
from support import (PROJECT, Cluster, comparable_answers, release_bindir, server_user,
                     wait_until)

# Each member of the extension, with its definition, comment and privileges.
OBJECTS = """
    WITH members AS (
        SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name FROM pg_depend
        WHERE deptype = 'e'
          AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_incql_evidence')
    ), relations AS (
        SELECT c.* FROM pg_class c
        WHERE relnamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
    )
    SELECT name FROM members WHERE name NOT LIKE 'type %[]'
    UNION ALL
    SELECT concat_ws(' ', name, objsubid, description) FROM members
    JOIN pg_description ON (classoid, objoid) = (classid, objid)
    UNION ALL
    SELECT concat_ws(' ', name, objsubid, ARRAY(SELECT unnest(initprivs)::text ORDER BY 1))
    FROM members JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
    UNION ALL
    SELECT concat_ws(' ', name, ARRAY(SELECT unnest(proacl)::text ORDER BY 1), proparallel,
                     CASE WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid) END,
                     (SELECT ROW(aggtransfn, aggfinalfn, aggcombinefn, agginitval)
                      FROM pg_aggregate WHERE aggfnoid = p.oid))
    FROM members JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    UNION ALL
    SELECT concat_ws(' ', oid::regclass, ARRAY(SELECT unnest(relacl)::text ORDER BY 1), reloptions,
                     relreplident, pg_get_viewdef(oid))
    FROM relations WHERE relkind <> 'i'
    UNION ALL
    SELECT concat_ws(' ', c.oid::regclass, attnum, attname, format_type(atttypid, atttypmod),
                     attcollation::regcollation, attnotnull, attstorage, attidentity, attacl,
                     pg_get_expr(adbin, adrelid))
    FROM relations c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND relkind <> 'i'
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL
    SELECT pg_get_indexdef(oid) FROM relations WHERE relkind = 'i'
    UNION ALL
    SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger
    WHERE tgrelid IN (SELECT oid FROM relations)
    UNION ALL
    SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
    UNION ALL
    SELECT concat_ws(' ', 'dumps', dumped::regclass, condition)
    FROM pg_extension, unnest(extconfig, extcondition) AS config (dumped, condition)
    WHERE extname = 'pg_incql_evidence'"""

USERS_GRANTS = """
    GRANT SELECT ON incql.current_state TO analyst;
    GRANT EXECUTE ON FUNCTION incql.trust_key, incql.passes TO analyst;
    GRANT EXECUTE ON PROCEDURE incql.verify_and_gate TO analyst WITH GRANT OPTION;
    REVOKE EXECUTE ON FUNCTION incql.cancel FROM incql_writer;
    REVOKE EXECUTE ON FUNCTION incql.gate FROM incql_reader"""

USERS_OWN = f"""
    CREATE ROLE analyst; {USERS_GRANTS};
    CREATE VIEW verdict AS SELECT incql.passes('typed', '{{verified,waived}}', NULL, NULL);
    GRANT SELECT ON verdict TO analyst;
    CREATE VIEW dashboard AS
    SELECT s.assertion, s.outcome::text, incql.passes(s.assertion, '{{verified,waived}}'), p.leaves
    FROM incql.assertion_status s, incql.project(s.assertion) p
    WHERE s.assertion = 'typed' AND p.depth = 0;
    CREATE TABLE notes AS SELECT 'GRANT ALL ON FUNCTION incql.gate(text) TO analyst' AS note;
    CREATE MATERIALIZED VIEW seen AS SELECT * FROM incql.observations"""

WAIVED = """
    CREATE SCHEMA old; CREATE SCHEMA new; CREATE SEQUENCE old.q; CREATE SEQUENCE new.q;
    SELECT setval('old.q', 2), setval('new.q', 1);
    SELECT incql.verify_schema('old', 'new');
    SELECT incql.waive('new:sequences/sequence=q', 'one behind', 'T-1');
    CREATE TABLE payments (id integer PRIMARY KEY, payer integer);
    INSERT INTO payments VALUES (1, NULL), (2, 7);
    SELECT incql.check_constraint('payments', 'non_null', '{payer}');
    SELECT incql.waive('non_null:public.payments(payer)', 'a test row', 'T-2')"""

OPEN_RUNS = """
    CREATE TABLE src AS SELECT n AS id, n % 8 AS part FROM generate_series(1, 80) n;
    CREATE TABLE tgt AS SELECT * FROM src WHERE id <> 7;
    CREATE FUNCTION held(part integer) RETURNS boolean LANGUAGE sql COST 1000
    RETURN CASE WHEN part = 7 AND EXISTS (SELECT FROM incql.run_progress WHERE scopes_done > 0)
                THEN pg_advisory_xact_lock_shared(1)::text = '' ELSE true END;
    SELECT incql.verify('rechecked', 'src', 'tgt', '{id}', '{part}')"""


def run_script(cluster, path, dbname="postgres"):
    return subprocess.run(["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", cluster.directory,
                           "-d", dbname, "-f", path],
                          check=True, stdout=subprocess.PIPE, encoding="utf-8",
                          env={**os.environ, "PGCLIENTENCODING": "UTF8"}).stdout.splitlines()


def answers(cluster):
    return [json.loads(line) for line in run_script(cluster, PROJECT / "test/released/answers.sql")]


def fill(cluster):
    """Returns the ids of a run that is half done, and of one that is still queued."""
    with cluster.connect() as db:
        db.run("CREATE EXTENSION pg_incql_evidence")
        released = PROJECT / f"build/releases/0.1.0-{db.connection.server_version // 10000}/test"
        for script in sorted(released.glob("populate/*.sql")):
            run_script(cluster, script)
        db.run(f"{WAIVED}; {OPEN_RUNS}")
        run_script(cluster, released / "released/populate.sql")
        db.run(f"{USERS_OWN}; SELECT incql.refresh(), pg_advisory_lock(1)")
        begun = db.value("""SELECT incql.submit('begun', 'src', 'tgt', '{id}', '{part}',
                                                '{"source_filter": "public.held(part)"}')""")
        assert not db.value("SELECT incql.wait(%s, '1 second')", begun)
        wait_until(lambda: db.run("SELECT 1 FROM pg_locks WHERE NOT granted"), "a held batch")
        queued = db.value("""SELECT incql.submit('rechecked',
                                                 options => '{"recheck_failed": true}')""")
        before = answers(cluster)
        cluster.program("pg_dump", "-h", cluster.directory, "-U", "postgres",
                        "-f", cluster.directory / "released.sql")
        cluster.stop()
    return begun, queued, before


@pytest.fixture(scope="module")
def updated():
    cluster = Cluster("incql.signing_key_file = 'signing.pem'", "incql.max_concurrent_runs = 1",
                      bindir=release_bindir("0.1.0"))
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out",
                    cluster.data / "signing.pem"], check=True, **server_user())
    cluster.start()
    try:
        cluster.begun, cluster.queued, cluster.before = fill(cluster)
        cluster.bindir = pathlib.Path(os.environ["INCQL_BINDIR"])
        cluster.start()
        with cluster.connect() as db:
            db.run("ALTER EXTENSION pg_incql_evidence UPDATE")
        cluster.after = answers(cluster)
        yield cluster
    finally:
        cluster.destroy()


def test_it_has_the_objects_and_grants_of_a_fresh_install(updated):
    with updated.connect() as db:
        db.run("CREATE DATABASE fresh")
        with updated.connect("fresh") as fresh:
            fresh.run("CREATE EXTENSION pg_incql_evidence")
            fresh.run(f"""{USERS_GRANTS};
                GRANT EXECUTE ON FUNCTION incql_internal.passes_0_1 TO analyst;
                REVOKE EXECUTE ON FUNCTION incql_internal.gate_0_1 FROM incql_reader""")
            wanted, found = set(fresh.column(OBJECTS)), set(db.column(OBJECTS))
    assert len(wanted) > 2000
    assert not wanted ^ found, "\n".join([*("lacks " + line for line in sorted(wanted - found)),
                                          *("has " + line for line in sorted(found - wanted))])


def test_it_answers_as_before(updated):
    assert comparable_answers(updated.after, updated.before) == comparable_answers(updated.before)
    with updated.connect() as db:
        db.run("SELECT incql.refresh()")
        assert db.run("SELECT * FROM incql.check_stored_state()") == []


def test_it_audits_clean_against_its_old_checkpoint(updated):
    with updated.connect() as db:
        handed_out = dict(db.run("TABLE handed_out"))
        db.run("SELECT incql.verify('typed'), incql.seal()")
        assert db.run("SELECT * FROM incql.audit(%s, %s)", handed_out["checkpoint"],
                      handed_out["public key"]) == []


def test_a_users_views_and_grants_survive_it_and_a_dump(updated):
    dump = updated.program("pg_dump", "-h", updated.directory, "-U", "postgres", "--schema-only")
    assert re.search(r"GRANT SELECT ON TABLE incql.current_state TO analyst", dump)
    assert re.search(r"GRANT ALL ON FUNCTION incql.trust_key\(.*\) TO analyst", dump)
    with updated.connect() as db:
        assert db.run("TABLE dashboard") == [("typed", "mixed", True, 3)]
        db.run("REFRESH MATERIALIZED VIEW seen")
        db.run("CREATE DATABASE restored")
    (updated.directory / "dump.sql").write_text(dump)
    run_script(updated, updated.directory / "dump.sql", "restored")


def test_a_dump_of_the_release_restores_with_its_grants_as_the_manual_says(updated):
    (recipe,) = [block for block in blocks("updating.md", "sh", {"dump.sql": "released.sql"})
                 if "sed" in block]
    with updated.connect() as db:
        db.run("CREATE DATABASE from_release")
    subprocess.run(["sh", "-c", recipe], cwd=updated.directory, check=True,
                   stdout=subprocess.DEVNULL,
                   env={**os.environ, "PGHOST": updated.directory, "PGDATABASE": "from_release"})
    with updated.connect("from_release") as db:
        may_call = "SELECT has_function_privilege(%s, %s::regproc, 'EXECUTE')"
        assert db.value(may_call, "analyst", "incql.verify_and_gate")
        assert not db.value(may_call, "incql_reader", "incql.gate")
        assert db.value("TABLE notes") == "GRANT ALL ON FUNCTION incql.gate(text) TO analyst"
        checkpoint = dict(db.run("TABLE handed_out"))["checkpoint"]
        assert db.run("SELECT * FROM incql.audit(%s)", checkpoint) == []
        db.run("SET ROLE analyst")
        assert db.run("TABLE verdict") == [(True,)]


def test_a_function_that_has_gained_arguments_keeps_its_callers(updated):
    dump = updated.program("pg_dump", "-h", updated.directory, "-U", "postgres", "--schema-only")
    for line in (r"GRANT ALL ON FUNCTION incql.passes\(.*min_rows.*\) TO analyst",
                 r"GRANT ALL ON FUNCTION incql_internal.passes_0_1\(.*\) TO analyst",
                 r"REVOKE ALL ON FUNCTION incql.gate\(.*\) FROM incql_reader",
                 r"GRANT ALL ON PROCEDURE incql.verify_and_gate\(.*\) TO analyst WITH GRANT"):
        assert re.search(line, dump)
    with updated.connect() as db:
        db.run("CALL incql.verify_and_gate('typed', accept => '{verified,waived}')")
        db.run("SET ROLE analyst")
        assert db.run("TABLE verdict") == [(True,)]
        assert db.row("""SELECT incql.passes('typed') AS a,
                                incql.passes('typed', '{verified,waived}', '1 day', NULL) AS b,
                                incql.passes('typed', '{verified,waived}', min_rows => 1000000) AS c
                      """) == (False, True, False)


def test_open_runs_go_on(updated):
    with updated.connect() as db:
        for run, name in (updated.begun, "begun"), (updated.queued, "rechecked"):
            assert db.value("SELECT incql.wait(%s, '1 minute')", run)
            assert db.value("SELECT status FROM incql.run_history WHERE id = %s", run) == "complete"
            assert db.row("""SELECT assurance_summary, failed_leaves FROM incql.project(%s)
                             WHERE depth = 0""", name) == ("verified:8/8", 1)

        db.run("INSERT INTO tgt VALUES (7, 7)")
        assert db.value("""SELECT outcome FROM incql.verify(
                               'begun', options => '{"recheck_failed": true}')""") == "passed"
        assert db.column("""SELECT scope FROM incql.observations
                            WHERE run_id = (SELECT max(id) FROM incql.runs)""") == ["begun/part=7"]


@pytest.mark.parametrize("assertion, other_discrepancy, the_same_again", [
    ("new", "SELECT setval('old.q', 1000)", "SELECT setval('old.q', 2)"),
    ("non_null:public.payments(payer)", "UPDATE payments SET payer = nullif(id, 2)",
     "UPDATE payments SET payer = nullif(id, 1)")])
def test_an_old_waiver_covers_its_discrepancy_and_no_other(updated, assertion, other_discrepancy,
                                                           the_same_again):
    with updated.connect() as db:
        def is_covered():
            db.run("SELECT incql.verify(%s)", assertion)
            return db.value("SELECT incql.passes(%s, '{verified,waived}')", assertion)

        assert is_covered() and is_covered()
        db.run(other_discrepancy)
        assert not is_covered()
        db.run(the_same_again)
        assert is_covered()


def test_the_library_has_every_function_that_the_release_names(new_database):
    """pg_upgrade creates the old SQL objects against the new library."""
    script = (PROJECT / "test/released/0.1.0/pg_incql_evidence--0.1.0.sql").read_text()
    db = new_database(extension=False)
    for symbol in set(re.findall(r"'MODULE_PATHNAME', '(\w+)'", script)):
        db.run(f"CREATE FUNCTION {symbol}() RETURNS void LANGUAGE c"
               f" AS '$libdir/pg_incql_evidence', '{symbol}'")
    with pytest.raises(psycopg2.Error) as refusal:
        db.run("SELECT incql_await_loaders()")
    assert refusal.value.pgcode == "IQ040"


@pytest.mark.parametrize("asker", ["this version", "the release"])
def test_a_server_compares_against_one_of_the_other_version(new_cluster, asker):
    clusters = [new_cluster(), new_cluster(bindir=release_bindir("0.1.0"))]
    near, far = clusters if asker == "this version" else reversed(clusters)
    table = """CREATE EXTENSION pg_incql_evidence;
               CREATE TABLE t AS SELECT 'k' || n AS id, n % 3 AS part, n AS v
               FROM generate_series(1, 300) n"""
    with near.connect() as db, far.connect() as other:
        other.run(f"{table}; UPDATE t SET v = 0 WHERE id = 'k8'")
        db.run(f"""{table}; CREATE EXTENSION postgres_fdw;
            CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{far.directory}', extensions 'pg_incql_evidence');
            CREATE USER MAPPING FOR CURRENT_USER SERVER s;
            CREATE FOREIGN TABLE far (id text, part integer, v integer) SERVER s
                OPTIONS (table_name 't')""")
        root = db.row("SELECT * FROM incql.verify('t', 'far', 't', '{id}', '{part}')")
        assert (root.passed_leaves, root.failed_leaves) == (2, 1)
        assert "remote_digest" in [diagnostic["code"] for diagnostic in root.diagnostics]
        assert db.column("SELECT row_key FROM incql.diff('far', 't', '{id}')") == [{"id": "k8"}]
