"""Who may do what with each object. rights.txt is the table; review every change to it."""

import difflib

import psycopg2
import pytest

from support import PROJECT

ROLES = ["public", "incql_reader", "incql_auditor", "incql_writer", "incql_verifier",
         "incql_approver", "incql_proof_sandbox", "incql_archivist"]
LETTERS = {"EXECUTE": "X", "SELECT": "r", "INSERT": "a", "UPDATE": "w", "DELETE": "d",
           "TRUNCATE": "D", "REFERENCES": "x", "TRIGGER": "t", "USAGE": "U", "CREATE": "C"}

# Each object with the function that tests a privilege on it, and the privileges that it can have.
OBJECTS = """
    SELECT * FROM (
        SELECT nspname::text AS name, 'schema' AS kind, oid, oid AS schema, 'schema' AS tested_as,
               '{USAGE,CREATE}'::text[] AS privileges
        FROM pg_namespace
        UNION ALL
        SELECT format('%s.%s', pronamespace::regnamespace, proname),
               CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END,
               oid, pronamespace, 'function', '{EXECUTE}'
        FROM pg_proc
        UNION ALL
        SELECT oid::regclass::text, 'sequence', oid, relnamespace, 'sequence',
               '{SELECT,UPDATE,USAGE}'
        FROM pg_class WHERE relkind = 'S'
        UNION ALL
        SELECT oid::regclass::text, CASE relkind WHEN 'v' THEN 'view' ELSE 'table' END, oid,
               relnamespace, 'table', '{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER}'
        FROM pg_class WHERE relkind NOT IN ('S', 'i', 'c')
    ) objects WHERE schema IN ('incql'::regnamespace, 'incql_internal'::regnamespace)"""

HELD = f"""
    SELECT name, kind, ARRAY(
        SELECT array_to_string(ARRAY(
            SELECT privilege FROM unnest(privileges) privilege,
                                  unnest(ARRAY[privilege, privilege || ' WITH GRANT OPTION']) asked
            WHERE CASE WHEN tested_as = 'schema' THEN has_schema_privilege(role, oid, asked)
                       WHEN tested_as = 'function' THEN has_function_privilege(role, oid, asked)
                       WHEN tested_as = 'sequence' THEN has_sequence_privilege(role, oid, asked)
                       WHEN privilege IN ('SELECT', 'INSERT', 'UPDATE', 'REFERENCES')
                           THEN has_any_column_privilege(role, oid, asked)
                       ELSE has_table_privilege(role, oid, asked) END), ' ')
        FROM unnest(ARRAY{ROLES}::name[]) role) AS held
    FROM ({OBJECTS}) objects"""


def rights(db, roles=ROLES):
    """The table's rows. Overloads with the same rights share one."""
    rows = set()
    for name, kind, held in db.run(HELD.replace(str(ROLES), str(roles))):
        cells = ["".join(LETTERS[word] for word in cell.split()) or "-" for cell in held]
        if any(held) or not name.startswith("incql_internal."):
            rows.add(f"{name:<46}{kind:<10}{''.join(f'{cell:<9}' for cell in cells)}".rstrip())
    return sorted(rows)


def differences(db):
    table = [line for line in (PROJECT / "test/t/rights.txt").read_text().splitlines()
             if not line.startswith("#")]
    return "\n".join(difflib.unified_diff(table, rights(db), "rights.txt", "the database",
                                          n=0, lineterm=""))


def test_every_object_has_the_rights_in_the_table(db):
    assert not (found := differences(db)), found
    db.run("GRANT UPDATE (outcome) ON incql.observations TO incql_approver")
    db.run("CREATE VIEW incql.added AS SELECT")
    db.run("GRANT EXECUTE ON FUNCTION incql_internal.end_run TO incql_proof_sandbox")
    assert [line.split()[0] for line in differences(db).splitlines()[2:] if line[0] == "+"] == [
        "+incql.added", "+incql.observations", "+incql_internal.end_run"]


def test_default_privileges_change_nothing(new_database):
    db = new_database(extension=False)
    db.run("BEGIN; CREATE ROLE incql_lookalike")
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
        db.run(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC, incql_lookalike")
    db.run("CREATE EXTENSION pg_incql_evidence")
    assert not (found := differences(db)), found
    assert rights(db, ["incql_lookalike"]) == rights(db, ["public"])
    db.run("ROLLBACK")


@pytest.mark.parametrize("before, state", [
    ("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO incql_reader", "0LP01"),
    ("CREATE SCHEMA incql AUTHORIZATION a_stranger", "42501"),
    ("""CREATE SCHEMA incql; CREATE FUNCTION incql.gate(text) RETURNS boolean RETURN true;
        ALTER FUNCTION incql.gate OWNER TO a_stranger""", "42501")])
def test_it_is_not_installed_where_the_table_could_not_hold(new_database, before, state):
    db = new_database(extension=False)
    db.run(before)
    with pytest.raises(psycopg2.Error) as refusal:
        db.run("CREATE EXTENSION pg_incql_evidence")
    assert refusal.value.pgcode == state and refusal.value.diag.message_hint


def test_a_role_that_may_write_all_data_may_not_write_ours(db):
    tables = db.run(f"""SELECT name, (SELECT min(quote_ident(attname)) FROM pg_attribute
                                      WHERE attrelid = oid AND attnum > 0 AND attidentity = '')
                        FROM ({OBJECTS}) o WHERE kind = 'table'""")
    assert len(tables) > 30
    db.run("SET ROLE pg_write_all_data")
    for table, column in tables:
        for statement in (f"INSERT INTO {table} OVERRIDING SYSTEM VALUE"
                          f" SELECT * FROM unnest(ARRAY[]::{table}[])",
                          f"UPDATE {table} SET {column} = NULL", f"DELETE FROM {table}"):
            with pytest.raises(psycopg2.Error) as refusal:
                db.run(statement)
            assert refusal.value.pgcode in ("42501", "IQ001"), statement
            assert refusal.value.diag.message_hint, statement


def test_no_function_that_a_role_can_call_looks_names_up_on_its_search_path(db):
    """C pins the path itself, and a body in BEGIN ATOMIC or RETURN is resolved already."""
    assert db.column(f"""
        SELECT name FROM ({OBJECTS}) o JOIN pg_proc p USING (oid)
        JOIN pg_language l ON l.oid = p.prolang
        WHERE tested_as = 'function' AND l.lanname IN ('sql', 'plpgsql') AND p.prosqlbody IS NULL
          AND ('search_path=pg_catalog, pg_temp' = ANY (p.proconfig)) IS NOT TRUE
          AND EXISTS (SELECT FROM unnest(ARRAY{ROLES}::name[]) role
                      WHERE has_function_privilege(role, p.oid, 'EXECUTE'))""") == [
        "incql.verify_and_gate"]  # It commits, so it can have no SET clause.
