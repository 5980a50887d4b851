"""Each limit is where the manual puts it. The figures here are read from docs/limits.md."""

import json
import os
import re

import psycopg2
import pytest

from histories import call
from support import PROJECT, Session
from test_attestations import IN_TOTO, statement

MB = 1024 * 1024
MANUAL = (PROJECT / "docs" / "limits.md").read_text()
LIMITS = {what: (int(most.replace(",", "")), code) for what, most, code in
          re.findall(r"^\| (.*?) \| ([\d,]+) \| `?(.*?)`? \|$", MANUAL, re.M)}
REFUSING = [what for what, (_, code) in LIMITS.items() if len(code) == 5]

SET_UP = f"""
    CREATE EXTENSION pg_incql_evidence;
    CREATE TABLE wide AS SELECT {", ".join(f"1 AS c{n}" for n in range(70))};
    CREATE TABLE one AS SELECT 1 AS id;
    CREATE FUNCTION agrees(jsonb, jsonb, jsonb, jsonb) RETURNS boolean RETURN true;
    SELECT incql.register_verifier('agrees', 'agrees(jsonb,jsonb,jsonb,jsonb)');
    SELECT incql.declare_binding('contract:c', 'one', 'public.one');
    SELECT incql.declare_assertion('t'); SELECT incql.start_run('t')"""
HEAD = "kind: DataContract\nid: c\n"


def text(value):
    return "'" + value.replace("'", "''") + "'"


def repeated(start, piece, times, end=""):
    return f"concat({text(start)}, repeat({text(piece)}, {times}), {text(end)})"


def columns(count):
    return text("{" + ",".join(f"c{n}" for n in range(count)) + "}")


def observe(argument):
    return f"SELECT incql.observe(1, 't', 'running', 'undetermined', 'unknown', {argument})"


def compare(arguments, table="wide"):
    return f"SELECT diagnostics FROM incql.verify('v', '{table}', '{table}', {arguments})"


def numbers(count):
    return f"CREATE VIEW numbers AS SELECT generate_series(0, {count - 1}) AS id;"


def load(document):
    return f"SELECT incql.import_artifact({document})"


def contract(**table):
    return load(text(json.dumps(
        {"kind": "DataContract", "id": "c", "schema": [{"name": "one", **table}]})))


def job(name, run):
    return load(text(json.dumps({
        "eventType": "START", "eventTime": "2026-01-01T00:00:00Z", "run": {"runId": run},
        "job": {"namespace": "n", "name": name}})))


def ask_as_agent(**arguments):
    question = json.dumps({"target": "x", **arguments})
    return f"SELECT incql.agent_call('what_depends_on', '{question}')"


def envelope(signatures):
    return f"""SELECT incql.import_attestation(jsonb_build_object(
        'payloadType', '{IN_TOTO}',
        'signatures', '{json.dumps([{"sig": "AA=="}] * signatures)}'::jsonb,
        'payload', encode({text(json.dumps(statement()))}, 'base64'))::text, 't')"""


def proof_of(size):
    return f"""CREATE VIEW large AS SELECT repeat('x', {size}) AS id;
        SELECT incql.verify_proof('p', 'large', jsonb_build_object(
            'type', 'incql-proof-1', 'commitment', incql.commit_relation('one', '{{id}}')::jsonb,
            'evidence', 0, 'statement', '{{"verifier": "agrees", "claim": "c",
                "supported_scope": {{}}, "excluded_scope": {{}}}}'::jsonb)::text)"""


def copies(table, count, **values):
    """Rows like the table's first, put in directly because that is much quicker."""
    changes = ", ".join(f"{name} = {value}" for name, value in values.items())
    return f"""CREATE TABLE copies AS SELECT r.*, n
               FROM (TABLE {table} LIMIT 1) r, generate_series(1, {count}) n;
               {changes and "UPDATE copies SET " + changes}; ALTER TABLE copies DROP n;
               INSERT INTO {table} OVERRIDING USER VALUE TABLE copies;"""


# Statements of size n, which is tried at the limit and one past it.
EXACT = {
    "bytes in a scope": lambda n: f"SELECT repeat('x', {n})::incql.scope",
    "segments in a scope": lambda n: f"SELECT ('a' || repeat('/b', {n - 1}))::incql.scope",
    "bytes in a name,": lambda n: observe(f"idempotency_key => repeat('k', {n})"),
    "`expected_children`": lambda n: observe(f"expected_children => {n}"),
    "diagnostics in a record": lambda n: observe(
        f"diagnostics => '{json.dumps([{'code': 'c'}] * n)}'"),
    "bytes of diagnostics": lambda n: observe(
        f"diagnostics => '{json.dumps([{'code': 'c' * (n - 28)}])}'"),
    "levels in `partition_by`": lambda n: compare(f"partition_by => {columns(n)}"),
    "key columns": lambda n: compare(columns(n)),
    "`keep_rows`": lambda n: compare(f"""options => '{{"keep_rows": {n}}}'"""),
    "columns in a constraint": lambda n: (
        f"SELECT incql.check_constraint('wide', 'unique_key', {columns(n)})"),
    "signatures": envelope,
    "`max_depth` for": lambda n: ask_as_agent(max_depth=n),
    "`max_rows` for": lambda n: ask_as_agent(max_rows=n),
    "`max_depth`": lambda n: f"SELECT incql.what_depends_on('x', max_depth => {n})",
    "`max_rows`": lambda n: f"SELECT incql.what_depends_on('x', max_rows => {n})",
    "bytes in a node's": lambda n: job("j" * 999, "r" * (n - 1000)),
    "levels of nesting": lambda n: load(text(HEAD + "a: " + "[" * (n - 1) + "]" * (n - 1))),
    "bytes in an imported name": lambda n: job("j" * n, "r"),
    "bytes in the name of": lambda n: contract(properties=[{"name": "c" * n, "required": True}]),
    "bytes in a contract's id": lambda n: load(text(HEAD.replace("id: c", "id: " + "c" * n))),
}

# Those that are only tried past the limit. The large ones take seconds to reach it.
PAST = {
    "`buckets`": lambda n: compare(f"""options => '{{"buckets": {n}}}'"""),
    "MB in a constraint's": lambda n: (
        "SELECT incql.check_constraint('one', 'accepted_values', '{id}',"
        f" jsonb_build_object('values', ARRAY[repeat('1', {n})]))"),
    "partitions from": lambda n: (
        "SELECT diagnostics FROM incql.check_constraint('one', 'partition_coverage', '{id}',"
        f""" '{{"from": 1, "to": {n}}}')"""),
    "MB in a checkpoint": lambda n: f"SELECT incql.audit(repeat(' ', {n}))",
    "values that YAML": lambda n: load(
        repeated(HEAD + "a: &a [" + "0, " * 999 + "]\nb: [", "*a, ", n // 1000 + 1, "]")),
    "MB that YAML": lambda n: load(repeated(
        "", "---\na: &a " + "x" * MB + "\nb: [" + "*a, " * (n // MB // 2 + 1) + "]\n", 2)),
    "`%TAG`": lambda n: load(repeated("", "%TAG !a! b\n", n, "---\n" + HEAD)),
}
LARGE = {
    "partitions in a comparison": lambda n: numbers(n) + compare("NULL, '{id}'", "numbers"),
    "rows past": lambda n: numbers(n + 1) + compare(
        """'{id}', options => '{"watermark_column": "id", "watermark": 0}'""", "numbers"),
    "partitions in a constraint's": lambda n: numbers(n) + (
        "SELECT diagnostics FROM incql.check_constraint('numbers', 'non_null', '{id}',"
        " partition_by => '{id}')"),
    "MB of rows": proof_of,
    "MB in a call": lambda n: load(repeated("{}", " " * 1024, n // 1024)),
    "MB of YAML": lambda n: load(repeated(HEAD, "#" * 1024, n // 1024)),
    "MB of text": lambda n: load(repeated('{"a": "', "x" * 1024, n // 1024, '"}')),
    "values in a document": lambda n: load(repeated('{"a": [', "0,", n, "0]}")),
    "MB of nodes": lambda n: contract(name="t" * 900, properties=[
        {"name": f"{c:0900}", "required": True, "unique": True} for c in range(n // 15000)]),
    "clauses": lambda n: contract(properties=[{"name": f"c{c}"} for c in range(n)]),
    "observations in": lambda n: observe("'c'") + ";" + copies("incql.observations", n - 1) + (
        "SELECT incql.export('otlp')"),
    "runs in": lambda n: copies("incql.runs", n - 1) + "SELECT incql.export('openlineage')",
    "edges in": lambda n: (
        "SELECT incql.declare_relationship('public.a', 'derives_from', 'public.b');"
        + copies("incql_internal.edge_records", n, target_id="n") + "SELECT incql.export('prov')"),
    "scopes in": lambda n: observe("'c'") + ";" + copies(
        "incql.observations", n - 1, scope="'t/' || n") + "SELECT incql.export('dqv')",
    "MB in a bundle": lambda n: load(
        repeated('{"type": "incql-bundle"}', " " * 1024, n // 1024)),
}
CASES = EXACT | PAST | LARGE


@pytest.fixture(scope="module")
def store():
    with Session() as admin:
        name = f"limits_{os.getpid()}"
        admin.run(f"CREATE DATABASE {name} TEMPLATE template0")
        with Session(dbname=name) as session:
            session.run(SET_UP)
            yield session
        admin.run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def db(store):
    store.run("BEGIN")
    yield store
    store.run("ROLLBACK")


def refusal(db, sql):
    """The SQLSTATE and the words of an error, whether it is raised or recorded; or None."""
    db.run("SAVEPOINT attempt")
    try:
        rows = db.run(sql)
        for diagnostic in getattr(rows[0], "diagnostics", []) if rows else []:
            if "sqlstate" in diagnostic:
                return "*" + diagnostic["sqlstate"], db.connection.notices[-1]
    except psycopg2.Error as error:
        assert error.diag.message_detail and error.diag.message_hint
        return error.pgcode, str(error).split("CONTEXT")[0]
    finally:
        db.run("ROLLBACK TO attempt")


def case_of(what):
    return next(key for key in CASES if what.startswith(key))


def assert_refuses(db, what):
    (most, code), key = LIMITS[what], case_of(what)
    size = most * MB if what.startswith("MB") else most
    if key in EXACT:
        assert refusal(db, CASES[key](size)) is None
    found, words = refusal(db, CASES[key](size + 1))
    assert found == ("*" if what.endswith("*") else "") + code
    assert re.search(rf"\b({most}|{size})\b", words)


def test_each_case_is_in_the_manual_once():
    assert sorted(map(case_of, REFUSING)) == sorted(CASES)


@pytest.mark.parametrize("what", [what for what in REFUSING if case_of(what) not in LARGE])
def test_refusals(db, what):
    assert_refuses(db, what)


def most(start):
    (found,) = [most for what, (most, _) in LIMITS.items() if what.startswith(start)]
    return found


@pytest.mark.parametrize("members", [
    {"properties": [{"name": "id", "logicalTypeOptions": {"enum": ["1" * MB]}}]},
    {"properties": [{"name": "id", "logicalTypeOptions": {"pattern": "(" * MB}}]},
    {"properties": [{"name": f"c{n}", "primaryKey": True} for n in range(65)]},
    {"quality": [{"type": "sql", "query": "SELECT " + "(" * MB, "mustBe": 0}]},
], ids=["values", "pattern", "columns", "sql"])
def test_an_overlong_clause_is_imported_and_does_not_pass(db, members):
    db.run(contract(**members))
    db.run("SELECT incql.verify_contract('c', true)")
    assert {"errored", "unsupported"} & set(
        db.column("SELECT outcome FROM incql.project('contract:c') WHERE is_leaf"))
    assert not call(db, "passes", "contract:c")


def test_a_long_name_is_cut(db):
    whole = "é" * most("characters of a name")
    assert call(db, "scope_name", whole) == whole and "%#" in call(db, "scope_name", whole + "é")


def test_an_import_s_lists_are_cut(db):
    ids = iter("abcd")

    def imported(**members):
        return db.row("SELECT * FROM incql.import_artifact(%s)", json.dumps(
            {"dataContractSpecification": "1.2.1", "id": next(ids), **members}))

    def codes(references, starts=1):
        definitions = {f"d{n}": {"$ref": f"#/definitions/d{n + 1}"} for n in range(1, references)}
        referring = {f"f{n}": {"$ref": f"#/definitions/d{1 - n}"} for n in range(starts)}
        result = imported(definitions={**definitions, f"d{references}": {"type": "text"}},
                          models={"m": {"fields": referring}})
        return [diagnostic["code"] for diagnostic in result.diagnostics]

    unknown = {f"x{n}": 1 for n in range(most("unsupported") + 1)}
    assert len(imported(**unknown).unsupported_fields) == most("unsupported")
    assert codes(most("definitions")) == []
    assert codes(most("definitions") + 1) == ["reference_unresolved"]
    assert codes(1, starts=50) == (
        ["reference_unresolved"] * most("diagnostics in an import") + ["more_diagnostics"])
