"""Nothing on a caller's search_path, or in pg_temp, stands in for an object that we mean."""

import psycopg2
import pytest

from histories import call

# A namesake of every function, operator, type and relation of pg_catalog that can have one. The
# first three kinds raise an error when they are used, and the relations have no columns.
LOOKALIKES = """
CREATE SCHEMA lookalike;
GRANT USAGE ON SCHEMA lookalike TO PUBLIC;
CREATE FUNCTION public.trap() RETURNS boolean LANGUAGE plpgsql AS
$$BEGIN RAISE EXCEPTION 'a look-alike ran'; END$$;
DO $do$
DECLARE
    body CONSTANT text := 'LANGUAGE plpgsql AS $$BEGIN PERFORM public.trap(); END$$';
    definition text;
BEGIN
    SET LOCAL check_function_bodies = off;
    FOR definition IN
        SELECT format('CREATE FUNCTION lookalike.%I(%s) RETURNS %s %s', proname,
                      oidvectortypes(proargtypes),
                      prorettype::regtype, body)
        FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace
          AND NOT EXISTS (SELECT FROM pg_type t WHERE t.oid = ANY (proargtypes::oid[] || prorettype)
                          AND t.typtype = 'p' AND t.typname !~ '^any.|^void$')
          AND (prorettype::regtype::text !~ '^any' OR oidvectortypes(proargtypes) ~ 'any')
        UNION ALL
        SELECT format('CREATE OPERATOR lookalike.%s (%s RIGHTARG = %s, FUNCTION = lookalike.%I)',
                      oprname,
                      'LEFTARG = ' || nullif(oprleft, 0)::regtype || ',', oprright::regtype,
                      proname)
        FROM pg_operator JOIN pg_proc p ON p.oid = oprcode
        WHERE oprnamespace = 'pg_catalog'::regnamespace AND oprleft <> 'record'::regtype
    LOOP
        BEGIN
            EXECUTE definition;
        EXCEPTION WHEN invalid_function_definition OR undefined_function
            OR feature_not_supported THEN
            NULL;
        END;
    END LOOP;
END
$do$"""

TEMPORARY = """
SELECT format('CREATE DOMAIN pg_temp.%I AS pg_catalog.%1$I CHECK (public.trap())', typname)
FROM pg_type
WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r') AND typname !~ '^_'
UNION ALL
SELECT DISTINCT format('CREATE TEMP TABLE %I ()', relname) FROM pg_class
WHERE relnamespace::regnamespace::text IN ('pg_catalog', 'incql', 'incql_internal')
  AND relkind IN ('r', 'v')"""

TABLES = """
CREATE SCHEMA a; CREATE SCHEMA b;
CREATE TABLE a.t (id serial PRIMARY KEY, day date NOT NULL, v text CHECK (v IN ('x', 'y')),
                  n numeric);
INSERT INTO a.t SELECT i, '2026-01-01'::date + i % 2, 'x', i FROM generate_series(1, 6) i;
CREATE TABLE b.t (LIKE a.t INCLUDING ALL); INSERT INTO b.t SELECT * FROM a.t WHERE id > 1;
CREATE VIEW b.w AS SELECT id, upper(v) FROM b.t"""

CONTRACT = """{"kind": "DataContract", "id": "c", "schema": [{"name": "d", "properties": [
    {"name": "v", "required": true, "logicalTypeOptions": {"pattern": "^x"}}]}]}"""
PROOF = "incql.prove_range(incql.commit_relation('a.t', '{id}'), '{2}')"

# They have only constants, so that any look-alike is one that the extension found.
CALLS = [
    """verify('t', 'a.t', 'b.t', '{id}', '{day}', '{"keep_rows": 2, "tolerance": 1}')""",
    "verify('t')",
    """verify('u', 'a.t', 'b.t',
              options => '{"comparison": "aggregate", "source_filter": "id > 0"}')""",
    "verify_schema('a', 'b')", "diff('a.t', 'b.t', '{id}')", "plan_verification('t')",
    "explain_verification('t')", "explain_plan(1)", "plan_steps(1)", "inspect_constraints('a.t')",
    "check_constraints('a.t')", "declare_constraint('b.t', 'non_null', '{n}')",
    """check_constraint('a.t', 'referential_completeness', '{id}', '{"references": "b.t"}')""",
    "declare_profile('p', '{}')", "capture_lineage('b')", "record_lineage('TABLE b.w')",
    f"import_artifact('{CONTRACT}')", "declare_binding('contract:c', 'd', 'a.t')",
    "verify_contract('c')", f"verify_proof('proved', 'a.t', {PROOF}, only_range => true)",
    "revoke(incql.waive('t/day=2026-01-02', 'r', 'e'), 'r')", "project('t')", "passes('t')",
    "events(1)", "gate('contract:c')", "refresh()", "rebuild()", "check_stored_state()",
    "audit(incql.seal())", "checkpoint()", "inclusion_proof('incql.runs', 1)",
    "declare_term('T', '{a.t.v}')", "evidence_graph()", "what_depends_on('b.t')",
    "where_does_field_come_from('b.w.upper')", "where_does_term_come_from('T')",
    "which_outputs_depend_on('verified')", "which_runtime_jobs_wrote('b.t')",
    "traverse_graph('b.t')", "path_between('b.t', 'b.w')", "agent_tools()",
    """agent_call('what_depends_on', '{"target": "b.t"}')""",
    "as_tree(h), incql.as_dot(h), incql.as_mermaid(h) FROM incql.what_depends_on('b.t') h",
    "digest_agg(t.*), incql.child_scope('t', 'id', 1) FROM a.t",
    "import_artifact(incql.export('bundle', 't'))", "record_export('d', 'prov')",
    *(f"export('{name}')" for name in ("openlineage", "prov", "dqv", "otlp")),
    *(f"report('t', '{name}')" for name in ("html", "markdown", "junit"))]


def test_lookalikes_of_everything_change_nothing(db):
    db.run(TABLES + ";" + LOOKALIKES)
    views = db.column("""SELECT oid::regclass::text FROM pg_class
                         WHERE relnamespace = 'incql'::regnamespace
                           AND relkind = 'v' AND relname <> 'intake'""")
    # The background process of a submitted run takes the database's path.
    db.run(f"ALTER DATABASE {db.dbname} SET search_path = lookalike, pg_catalog")
    with db.another() as session:
        session.run(";".join(db.column(TEMPORARY)))
        for trapped in "1 + 1", "length('')", "''::text":
            with pytest.raises(psycopg2.Error, match="a look-alike ran"):
                session.run(f"SELECT {trapped}")
        for statement in CALLS:
            session.run(f"SELECT incql.{statement}")
        assert call(session, "wait", session.value("SELECT incql.submit('t')"))
        session.run("CALL incql.verify_and_gate('same', 'a.t', 'a.t')")
        for view in views:
            session.run(f"TABLE {view}")
    assert db.column("SELECT DISTINCT status FROM incql.run_endings") == ["complete"]
    assert db.column("""SELECT scope FROM incql.observations
                        WHERE outcome IN ('errored', 'unsupported')""") == []
