"""A database that is not UTF-8 records what a UTF-8 one does, and its evidence can move to one."""

import json
from urllib.parse import quote

import psycopg2
import pytest

from histories import call
from test_dump_and_restore import restore_script
from test_limits import most

# In EUC_JP, the two letters sort the other way round than in UTF-8.
LETTERS = {"LATIN1": "éÿ", "EUC_JP": "一亜", "SQL_ASCII": "é亜"}
FORMATS = ["openlineage", "prov", "dqv", "otlp", "nodes_csv", "edges_csv", "cypher", "bundle"]

TABLES = """
    CREATE TABLE "source{a}" AS
    SELECT '{a}' || n AS "id{a}", repeat('{b}', 119 + n % 3) AS "{a}", 'x' AS "{b}",
           jsonb_build_object('{a}', n, '{b}', '{a}', 'ab', 0) AS doc
    FROM generate_series(1, 9) n;
    CREATE TABLE "target{b}" AS TABLE "source{a}";
    UPDATE "target{b}" SET "{b}" = '{b}' WHERE "id{a}" = '{a}4';
    CREATE VIEW "view{a}" AS SELECT "{a}" || "{b}" AS "{b}{a}" FROM "target{b}";
    SELECT incql.verify('{a}', '"source{a}"', '"target{b}"', '{{id{a}}}', '{{{a}}}',
                        '{{"keep_rows": 5}}');
    SELECT incql.check_constraint('"target{b}"', 'unique_key', '{{{a},{b}}}');
    SELECT incql.capture_lineage('public');
    SELECT incql.waive(incql.child_scope('{a}', '{a}', repeat('{b}', 120)), '{b}', '{a}')"""
CONTRACT = """
kind: DataContract
id: {a}
{b}: 1
{a}: 2
x{long}: 3
schema: [{{name: {a}, properties: [{{name: {b}, required: true}}]}}]
"""
RECORDED = [
    "SELECT scope, outcome, assurance_summary FROM incql.current_state",
    "SELECT scope, check_name, outcome, details, diagnostics FROM incql.observations",
    "SELECT node_id, name FROM incql.graph_nodes WHERE node_kind IN ('dataset', 'field')",
    """SELECT * FROM incql.diff('"source{a}"', '"target{b}"', '{{id{a}}}')""",
    """SELECT incql.digest_agg(t) FROM "target{b}" t""",
    """SELECT incql.commit_relation('"target{b}"', '{{id{a}}}')::jsonb ->> 'root'""",
]


def spelled(template, encoding):
    a, b = LETTERS[encoding]
    return template.format(a=a, b=b, long=b * 70)


def load(db, document):
    return db.row("SELECT * FROM incql.import_artifact(%s)", document)


def record(db, encoding):
    db.run(spelled(TABLES, encoding))
    imported = load(db, spelled(CONTRACT, encoding))
    return [imported.fingerprint, imported.unsupported_fields] + [
        sorted(json.dumps(row, sort_keys=True) for row in db.run(spelled(query, encoding)))
        for query in RECORDED]


def fill_to_the_limits(db, root, letter):
    """Stores a scope, a name and diagnostics that are about as long as UTF-8 allows."""
    run = call(db, "start_run", root)

    def observe(**arguments):
        call(db, "observe", run, lifecycle="complete", outcome="passed", assurance="attested",
             **{"scope": root, **arguments})

    for limit, arguments in [
        ("bytes in a scope", lambda text: {"scope": f"{root}/{text[5:]}"}),
        ("bytes in a name,", lambda text: {"idempotency_key": text}),
        ("bytes of diagnostics", lambda text: {"diagnostics": f'[{{"code": "{text[30:]}"}}]'}),
    ]:
        fitting = most(limit) // len(letter.encode())
        observe(**arguments(letter * fitting))
        with pytest.raises(psycopg2.errors.ProgramLimitExceeded):
            observe(**arguments(letter * (fitting + 40)))


def assert_exchanges(near, far, encoding):
    """Evidence, proofs and rows come from far. Both have the tables."""
    name, target = LETTERS[encoding][0], spelled('"target{b}"', encoding)
    assert load(near, call(far, "export", "bundle", name)).status == "imported"
    proof = call(far, "prove_range", call(far, "commit_relation", target, ["id" + name]))
    assert near.row("SELECT * FROM incql.verify_proof('p', %s, %s)", target, proof).outcome == (
        "passed")

    server, leaves = far.connection.info, "SELECT scope, outcome FROM incql.project(%s) ORDER BY 1"
    expected = near.run(leaves, name)
    near.run(f"""BEGIN; CREATE EXTENSION postgres_fdw; CREATE SCHEMA far;
        CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.host}', port '{server.port}', dbname '{far.dbname}');
        CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (user '{server.user}');
        IMPORT FOREIGN SCHEMA public FROM SERVER far INTO far""")
    for then in "ALTER SERVER far OPTIONS (extensions 'pg_incql_evidence')", "ROLLBACK":
        near.run(spelled("""SELECT incql.verify('{a}', '"source{a}"', 'far."target{b}"',
                                                '{{id{a}}}', '{{{a}}}')""", encoding))
        assert near.run(leaves, name) == expected
        near.run(then)


@pytest.mark.parametrize("encoding", LETTERS)
def test_evidence_is_as_in_utf8_and_moves_there(db, new_database, encoding):
    other, (name, letter) = new_database(f"ENCODING '{encoding}' LOCALE 'C'"), LETTERS[encoding]
    assert record(other, encoding) == record(db, encoding)
    assert call(other, "passes", name, accept="{verified,waived}")
    for form in FORMATS:
        document = call(other, "export", form)
        assert name in document or quote(name) in document
    for form in "html", "markdown", "junit":
        assert name in call(other, "report", name, form)
    assert_exchanges(db, other, encoding)
    assert_exchanges(other, db, encoding)

    call(other, "declare_assertion", "long")
    fill_to_the_limits(other, "long", letter)
    checkpoint = call(other, "seal")
    moved = new_database(extension=False)
    restore_script(other.dbname, moved.dbname, "--encoding=UTF8")
    assert moved.run("SELECT * FROM incql.audit(%s, include_unsealed => true)", checkpoint) == []
    assert load(moved, spelled(CONTRACT, encoding)).status == "unchanged"
    assert sorted(moved.run(RECORDED[0])) == sorted(other.run(RECORDED[0]))
    call(moved, "verify", name)
    assert call(moved, "passes", name, accept="{verified,waived}")


def test_a_bundle_s_long_profile_is_not_cut_inside_a_character(new_database):
    db = new_database("ENCODING 'SQL_ASCII' LOCALE 'C'")
    call(db, "declare_assertion", "a")
    for name in "亜" * 40, "亜" * 166:
        call(db, "declare_profile", name, "{}")
        call(db, "observe", call(db, "start_run", "a", profile=name), "a", "complete", "passed",
             "attested")
        load(db, call(db, "export", "bundle", "a"))
    short, long = db.column("SELECT profile FROM incql.runs WHERE origin = 'imported' ORDER BY id")
    assert short.startswith("亜" * 40 + ".1 of") and long.startswith("sha256:")


@pytest.mark.parametrize("encoding, outcome, code",
                         [("SQL_ASCII", "failed", "22021"), ("WIN1252", "errored", "22P05")])
def test_bytes_that_have_no_utf8_form(new_database, encoding, outcome, code):
    db = new_database(f"ENCODING '{encoding}' LOCALE 'C'")
    db.run(r"""CREATE TABLE s AS SELECT E'\x81' AS id, E'\x81' AS v;
               CREATE TABLE t AS SELECT E'\x81' AS id, E'\x8d' AS v""")
    assert db.value("SELECT outcome FROM incql.verify('a', 's', 't', '{id}', options => %s)",
                    '{"keep_rows": 1}') == outcome
    assert db.value("SELECT diagnostics -> 0 ->> 'sqlstate'"
                    " FROM incql.verify('b', 's', 's', '{id}', '{v}')") == code
    with pytest.raises(psycopg2.DataError) as refused:
        db.run(r"SELECT incql.declare_assertion(E'\x81')")
    assert refused.value.pgcode == code
    assert load(db, call(db, "export", "bundle")).status == "imported"
