"""One role must not borrow another's rights: not to read a table, and not to run code."""

import json
import re

import psycopg2
import pytest

from histories import call

CONTRACT = json.dumps({"kind": "DataContract", "id": "c", "schema": [
    {"name": "d", "properties": [{"name": "v", "logicalTypeOptions": {"pattern": "^a"}}]}]})
BIND = f"SELECT incql.import_artifact('{CONTRACT}'), incql.declare_binding('contract:c', 'd', %s)"

SECRET = """
    CREATE SCHEMA hr; CREATE SCHEMA copy; CREATE SCHEMA mine AUTHORIZATION a_writer;
    GRANT USAGE ON SCHEMA hr, copy TO PUBLIC;
    CREATE TABLE hr.secret AS SELECT 1 AS id, 'a' AS v UNION SELECT 2, 'ab';
    CREATE TABLE copy.secret AS TABLE hr.secret; GRANT SELECT ON copy.secret TO PUBLIC;
    SET ROLE a_writer;
    CREATE TABLE mine.guess AS TABLE copy.secret;
    CREATE VIEW mine.through AS TABLE hr.secret;
    RESET ROLE"""

# Each keeps a_writer from the column v of hr.secret.
BARRIERS = {
    "no privilege": "SELECT",
    "another column": "GRANT SELECT (id) ON hr.secret TO a_writer",
    "row security": """GRANT SELECT ON hr.secret TO a_writer;
                       CREATE POLICY p ON hr.secret USING (false);
                       ALTER TABLE hr.secret ENABLE ROW LEVEL SECURITY"""}

OWN_PROOF = "incql.prove_range(incql.commit_relation('mine.guess', '{id}'))"
PROBES = [
    """incql.verify('a', 'hr.secret', 'mine.guess', '{id}', '{v}', '{"keep_rows": 5}')""",
    """incql.verify('b', 'mine.guess', 'hr.secret', options => '{"comparison": "aggregate"}')""",
    """incql.verify('c', 'mine.guess', 'mine.guess',
                    options => '{"source_filter": "v IN (SELECT v FROM hr.secret)"}')""",
    "incql.verify('d', 'mine.through', 'mine.guess')",
    "incql.verify_schema('hr', 'copy')",
    "incql.diff('hr.secret', 'mine.guess', '{id}')",
    "incql.diff('mine.guess', 'mine.through')",
    "incql.check_constraint('hr.secret', 'unique_key', '{v}', partition_by => '{v}')",
    """incql.check_constraint('hr.secret', 'accepted_values', '{v}', '{"values": ["a", "ab"]}')""",
    """incql.check_constraint('mine.guess', 'referential_completeness', '{v}',
                              '{"references": "hr.secret"}')""",
    "incql.verify_contract('c')",
    """left(incql.prove_range(incql.commit_relation('mine.guess', '{id}'),
                              relation => 'hr.secret'), 1)""",
    f"(SELECT status FROM incql.verify_proof('e', 'hr.secret', {OWN_PROOF}))"]

# These read no row, but would put a relation on record.
DESCRIPTIONS = [
    "incql.plan_verification('p', NULL, 'hr.secret', 'mine.guess')",
    "incql.explain_verification('p', NULL, 'mine.guess', 'hr.secret')",
    "incql.submit('p', 'hr.secret', 'mine.guess')",
    "incql.inspect_constraints('hr.secret')",
    "incql.declare_constraint('hr.secret', 'non_null', '{v}')",
    "incql.record_lineage('SELECT v FROM hr.secret')",
    "incql.record_lineage('SELECT FROM mine.guess WHERE EXISTS (TABLE hr.secret)')"]

TIMES_AND_UUIDS = r"\d{4}-\d\d-\d\d[ T][\d:.]+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def sqlstate(db, statement, *arguments):
    try:
        db.run(statement, *arguments)
    except psycopg2.Error as error:
        return error.pgcode
    return None


def told(db, probe):
    """All that a_writer gets from a call: its answer or error, its warnings and its evidence."""
    db.run("""SELECT setval(s.seqrelid, 1000) FROM pg_sequence s;
              BEGIN; SET LOCAL ROLE a_writer""")
    del db.connection.notices[:]
    try:
        answer = db.column(f"SELECT r::text FROM {probe} r") + db.run(
            """SELECT scope, outcome, covered, total, fingerprint, details FROM incql.observations
               WHERE check_name <> 'proof' ORDER BY id""")
    except psycopg2.Error as error:
        answer = [error.pgerror]
    db.run("ROLLBACK")
    return re.sub(TIMES_AND_UUIDS, "", str(answer + db.connection.notices))


def probes_that_tell(db):
    """Those whose answers change with the secret."""
    answers = []
    for rows in "(1, 'a'), (2, 'ab')", "(1, 'z'), (3, 'z')":
        db.run(f"DELETE FROM hr.secret; INSERT INTO hr.secret VALUES {rows}; ANALYZE hr.secret")
        answers.append([told(db, probe) for probe in PROBES])
    return [probe for probe, first, second in zip(PROBES, *answers) if first != second]


def test_no_answer_depends_on_rows_that_the_caller_cannot_read(db):
    db.run(f"{SECRET}; SET ROLE a_writer; {BIND}; RESET ROLE", "hr.secret")
    for probe in DESCRIPTIONS:
        assert "permission denied" in told(db, probe), probe
    for barrier, grant in BARRIERS.items():
        db.run(grant)
        assert probes_that_tell(db) == [], barrier
    db.run("ALTER TABLE hr.secret DISABLE ROW LEVEL SECURITY")
    assert probes_that_tell(db) == PROBES


@pytest.mark.parametrize("barrier", BARRIERS)
def test_nobody_is_led_to_record_what_the_author_cannot_read(db, barrier):
    db.run(f"""{SECRET}; {BARRIERS[barrier]}; SET ROLE a_writer; {BIND};
               SELECT incql.verify_schema('hr', 'copy', options => %s),
                      incql.declare_constraint('mine.guess', 'referential_completeness',
                                               '{{v}}', %s);
               RESET ROLE""",
           "hr.secret", '{"tables": {"secret": {"partition_by": ["v"]}}}',
           '{"references": "hr.secret"}')
    for by_name in ("verify('copy')", "verify('copy.secret')", "submit('copy.secret')",
                    "verify_contract('c')", "check_constraints('mine.guess')"):
        assert sqlstate(db, f"SELECT incql.{by_name}") == "42501", by_name


def test_nor_by_declaring_a_constraint_on_a_hidden_column(db):
    db.run(f"""BEGIN; {SECRET}; GRANT SELECT (id) ON hr.secret TO a_writer; SET ROLE a_writer;
               SELECT incql.declare_constraint('hr.secret', 'accepted_values', '{{v}}', %s);
               RESET ROLE""", '{"values": ["a"]}')
    assert sqlstate(db, "SELECT incql.check_constraints('hr.secret')") == "42501"


def test_nor_once_the_author_is_gone(db):
    db.run(f"""BEGIN; {SECRET}; CREATE ROLE leaver IN ROLE incql_writer; SET ROLE leaver;
               SELECT incql.verify_schema('hr', 'copy'); RESET ROLE; DROP ROLE leaver""")
    assert sqlstate(db, "SELECT incql.verify('copy.secret')") == "42501"


# It notices even where its error would be caught.
TRAP = """
    CREATE SCHEMA mine AUTHORIZATION a_writer; GRANT USAGE ON SCHEMA mine TO PUBLIC;
    SET ROLE a_writer;
    CREATE FUNCTION mine.trap() RETURNS integer IMMUTABLE LANGUAGE plpgsql AS
    $$BEGIN RAISE WARNING 'ran as %%', current_user; RETURN 1; END$$"""
TABLE = "CREATE TABLE mine.t AS SELECT 1 AS id, 'a' AS v"

# The ways in which reading mine.t can run its owner's code.
PLANTS = {
    "view": "CREATE VIEW mine.t AS SELECT 1 AS id, 'a' AS v WHERE mine.trap() = 1",
    "index": f"{TABLE}; CREATE INDEX ON mine.t ((id + mine.trap()))",
    "statistics": f"{TABLE}; CREATE STATISTICS mine.s ON (id + mine.trap()) FROM mine.t",
    "child": f"""{TABLE}; CREATE TABLE mine.child () INHERITS (mine.t);
                 CREATE INDEX ON mine.child (id) WHERE id > mine.trap()""",
    "parent": """CREATE TABLE mine.parent (id integer, v text)
                     PARTITION BY LIST ((id + mine.trap()));
                 CREATE TABLE mine.t PARTITION OF mine.parent FOR VALUES IN (2)
                     PARTITION BY LIST (id);
                 CREATE TABLE mine.leaf PARTITION OF mine.t DEFAULT;
                 INSERT INTO mine.t VALUES (1, 'a')""",
    "cast": """CREATE TYPE mine.e AS ENUM ('a');
               CREATE TABLE mine.t AS SELECT 1 AS id, 'a'::mine.e AS v;
               CREATE FUNCTION mine.spelt(mine.e) RETURNS text RETURN mine.trap()::text;
               CREATE CAST (mine.e AS text) WITH FUNCTION mine.spelt AS IMPLICIT""",
    "domain": """CREATE DOMAIN mine.d AS text CHECK (mine.trap() = 1);
                 CREATE TYPE mine.pair AS (d mine.d[]);
                 CREATE TABLE mine.t AS SELECT 1 AS id, '({a})'::mine.pair AS v""",
    "range": """CREATE FUNCTION mine.gap(integer, integer) RETURNS float8 IMMUTABLE
                    RETURN mine.trap();
                CREATE TYPE mine.r AS RANGE (subtype = integer, subtype_diff = mine.gap);
                CREATE TABLE mine.t AS SELECT 1 AS id, '[1,2)'::mine.r AS v""",
    "nothing": TABLE}

DECLARE = f"""
    GRANT SELECT ON mine.t TO PUBLIC; CREATE TABLE mine.plain AS SELECT 1 AS id; {BIND};
    SELECT incql.verify('t', 'mine.t', 'mine.t', '{{id}}', '{{v}}'),
           incql.declare_assertion_set('s', '{{t}}'),
           incql.declare_constraint('mine.plain', 'referential_completeness', '{{id}}',
                                    '{{"references": "mine.t"}}'),
           incql.commit_relation('mine.t', '{{id}}', '{{id}}')"""
BY_NAME = ["verify('t')", "verify('s')", "plan_verification('t')", "submit('t')",
           "verify_contract('c')",
           "check_constraints('mine.plain')", "prove_range((SELECT name FROM incql.commitments))"]


def ran_as(db, statement):
    del db.connection.notices[:]
    state = sqlstate(db, statement)
    return state, set(re.findall(r"ran as (\w+)", "".join(db.connection.notices)))


def test_a_name_alone_never_leads_to_another_roles_code(db):
    for plant, definition in PLANTS.items():
        db.run(f"BEGIN; {TRAP}; {definition}; {DECLARE}; RESET ROLE; SAVEPOINT declared", "mine.t")
        for by_name in BY_NAME:
            expected = None if plant == "nothing" else "42501"
            assert ran_as(db, f"SELECT incql.{by_name}") == (expected, set()), (plant, by_name)
            db.run("ROLLBACK TO declared")
        # These only read the catalogs, and do so as the extension's owner.
        assert ran_as(db, """SELECT incql.capture_lineage('mine'),
                                    incql.inspect_constraints('mine.t'),
                                    incql.record_lineage('TABLE mine.t')""") == (None, set()), plant
        db.run("ROLLBACK")


def test_code_that_the_caller_chose_runs_as_the_caller(db):
    db.run(f"""{TRAP}; {PLANTS['view']}; {DECLARE}; GRANT SELECT ON mine.plain TO PUBLIC;
               RESET ROLE; SELECT incql.retract(id, 'not ours') FROM incql.graph_artifacts
                           WHERE starts_with(name, 'binding:');
               SET ROLE another_writer""", "mine.t")
    call(db, "declare_binding", "contract:c", "d", "mine.t")
    for chosen in ("verify('u', 'mine.t', 'mine.t', '{id}')", "verify('u')",
                   "diff('mine.t', 'mine.t')",
                   "check_constraint('mine.t', 'non_null', '{id}')", "verify_contract('c')",
                   """verify('w', 'mine.plain', 'mine.plain', partition_by => '{mine.trap()}')""",
                   "prove_range((SELECT name FROM incql.commitments), relation => 'mine.t')"):
        assert ran_as(db, f"SELECT incql.{chosen}") == (None, {"another_writer"}), chosen


def test_a_policy_is_never_evaluated(db):
    db.run(f"""{TRAP}; {TABLE}; CREATE POLICY p ON mine.t USING (mine.trap() = %s);
               ALTER TABLE mine.t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON mine.t TO PUBLIC;
               SET ROLE another_writer""", 1)
    assert ran_as(db, "TABLE mine.t") == (None, {"another_writer"})
    assert ran_as(db, "SELECT incql.verify('t', 'mine.t', 'mine.t')") == (None, set())
    for refused in "diff('mine.t', 'mine.t')", "check_constraint('mine.t', 'non_null', '{id}')":
        assert ran_as(db, f"SELECT incql.{refused}") == ("42501", set())
