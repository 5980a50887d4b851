"""Contracts against real tables, and the products and jobs that rest on a waiver."""

import calendar
import json

import psycopg2
import pytest

from support import PROJECT
from test_import import everything_readable

NEGATIVE_TOTAL = "contract:orders/dataset=orders/clause=total.minimum"


def load(db, document):
    return db.row("SELECT * FROM incql.import_artifact(%s)", document)


def fixture(name):
    return (PROJECT / "test/fixtures" / name).read_text()


def verify(db, contract, run_sql=False):
    """Each clause's outcome."""
    db.run("SELECT incql.verify_contract(%s, %s)", contract, run_sql)
    leaves = db.run("SELECT * FROM incql.project(%s) WHERE is_leaf", "contract:" + contract)
    for leaf in leaves:
        assert leaf.assurance == ("verified" if leaf.outcome in ("passed", "failed") else "unknown")
    return {leaf.scope.split("clause=")[1]: leaf.outcome for leaf in leaves}


def refusal(db, sql, *arguments):
    with pytest.raises(psycopg2.Error) as caught:
        db.run(sql, *arguments)
    return caught.value.pgcode


def constraints(db):
    return {(c.kind, *c.columns): (c.outcome, c.assurance)
            for c in db.run("""SELECT c.kind, c.columns, p.outcome, p.assurance
                               FROM incql.constraints c, incql.project(c.name) p
                               WHERE c.subject = 'dw.orders'""")}


def bind(db):
    return db.value("SELECT incql.declare_binding('postgres://dw.example:5432', prefix => 'shop.')")


@pytest.fixture
def shop(db):
    db.run("""SET jit = off; CREATE SCHEMA dw;
              CREATE TABLE dw.customers AS SELECT 1 AS id;
              CREATE TABLE dw.orders (order_id int, customer_id int, total numeric, state text);
              INSERT INTO dw.orders
              VALUES (1, 1, 10, 'open'), (2, 1, -5, 'paid'), (3, NULL, 0, NULL)""")
    load(db, fixture("orders.odcs.yaml"))
    return db


def test_the_whole_story(shop):
    for name in ("revenue.odps.yaml", "events.jsonl", "manifest.json", "run_results.json"):
        load(shop, fixture(name))
    assert refusal(shop, "SELECT incql.verify_contract('orders')") == "IQ094"
    bind(shop)
    shop.run("SELECT incql.declare_binding('dbt://shop', prefix => 'shop.')")
    assert constraints(shop)["range_bound", "total"] == ("passed", "attested")

    root = shop.row("SELECT * FROM incql.verify_contract('orders')")
    assert (root.outcome, root.assurance_summary) == ("mixed", "verified:12/12")
    assert "service_levels_unchecked" in {d["code"] for d in root.diagnostics}
    assert shop.column("SELECT scope FROM incql.project('contract:orders') "
                       "WHERE outcome = 'failed'") == [NEGATIVE_TOTAL]
    assert constraints(shop)["range_bound", "total"] == ("failed", "verified")

    resting = "SELECT reached_kind, reached_name FROM incql.which_outputs_depend_on('waived') " \
              "WHERE result = 'found'"
    assert shop.run(resting) == []
    shop.run("SELECT incql.waive(%s, 'refunds are negative', 'TICKET-7')", NEGATIVE_TOTAL)
    shop.run("SELECT incql.verify_contract('orders')")
    assert shop.value("SELECT incql.passes('contract:orders', '{verified,waived}')")
    assert not shop.value("SELECT incql.passes('contract:orders')")

    nightly = "sum_revenue#0190c0de-0000-7000-8000-00000000000a"
    assert set(shop.run(resting)) >= {
        ("data_product", "revenue"), ("product_port", "revenue/output/daily@2.0.0"),
        ("execution_run", nightly), ("execution_run", "model.shop.paid#first"),
        ("relation", "dw.revenue"), ("relation", "dw.paid")}
    assert "revenue" in shop.column(
        "SELECT reached_name FROM incql.which_products_consume_contract('orders')")
    assert nightly in shop.column(
        "SELECT reached_name FROM incql.which_runtime_jobs_wrote('dw.revenue')")
    assert set(shop.column("SELECT node_kind FROM incql.graph_nodes")) >= {
        "contract_artifact", "contract_clause", "data_product", "product_port", "source_binding",
        "runtime_lineage_event", "external_artifact", "quality_assertion", "quality_observation"}
    assert set(shop.column("SELECT edge_kind FROM incql.graph_edges")) >= {
        "consumes", "produces", "imports_from", "binds_to", "measures", "depends_on"}

    load(shop, fixture("orders.odcs.yaml").replace("minimum: 0", "maximum: 5"))
    assert not shop.value("SELECT incql.passes('contract:orders', '{verified,waived}')")


def test_attestations_follow_the_contract_and_the_binding(shop):
    binding = bind(shop)
    load(shop, fixture("orders.odcs.yaml").replace("minimum: 0", ""))
    assert constraints(shop)["range_bound", "total"] == ("undetermined", "unknown")
    assert constraints(shop)["non_null", "order_id"] == ("passed", "attested")
    shop.run("SELECT incql.retract(%s, 'another server')", binding)
    assert constraints(shop)["non_null", "order_id"] == ("undetermined", "unknown")


@pytest.mark.parametrize("first, second", [("orders", "other"), ("other", "orders")])
def test_a_constraint_is_attested_while_any_contract_declares_it(shop, first, second):
    bind(shop)
    load(shop, fixture("orders.odcs.yaml").replace("id: orders", "id: other"))
    load(shop, f"kind: DataContract\nid: {first}")
    assert shop.row("""SELECT outcome, assurance, source FROM incql.current_constraints
                       WHERE subject = 'dw.orders' AND kind = 'range_bound'"""
                    ) == ("passed", "attested", f"contract:{second}")
    load(shop, f"kind: DataContract\nid: {second}")
    assert set(constraints(shop).values()) == {("undetermined", "unknown")}


def test_what_is_not_bound_is_not_verified(shop):
    shop.run("SELECT incql.declare_binding('contract:orders', 'orders', 'dw.orders')")
    outcomes = verify(shop, "orders")
    assert outcomes["id.column"] == outcomes["foreign_key_relationship"] == "unsupported"
    assert outcomes["order_id.non_null"] == "passed"


def test_a_pass_does_not_outlive_its_binding(db):
    def bound_to(table, dataset="t"):
        return db.value("SELECT incql.declare_binding('contract:t', %s, %s)", dataset, table)

    def passes():
        return db.value("SELECT incql.passes('contract:t')")

    db.run("CREATE TABLE good (v int); CREATE TABLE bad AS SELECT NULL::int AS v")
    load(db, "{kind: DataContract, id: t,"
             " schema: [{name: t, properties: [{name: v, required: true}]}]}")
    bound_to("public.good")
    verify(db, "t")
    bound_to("public.good")
    bound_to("public.bad", "tt")
    assert passes() and 'has no dataset "tt"' in db.connection.notices[-1]
    bound_to("public.bad")
    assert not passes()
    binding = bound_to("public.good")
    verify(db, "t")
    assert passes()
    db.run("SELECT incql.retract(%s, 'another table')", binding)
    assert not passes()


@pytest.mark.parametrize("letters, shown", [("dd/MM/yyyy", "{d:02}/{m:02}/{y}"),
                                            ("M.d.yyyy", "{m}.{d}.{y}")])
def test_a_formatted_date_is_one_that_the_calendar_has(db, letters, shown):
    days = {shown.format(y=y, m=m, d=d): d <= calendar.monthrange(y, m)[1]
            for y in (1900, 2000, 2024, 2026) for m in range(1, 13) for d in (1, 28, 29, 30, 31)}
    db.run("CREATE TABLE t AS SELECT unnest(%s) AS v", list(days))
    import_table(db, fields={"v": {"type": "date", "format": letters}})
    assert set(db.column("SELECT row_values ->> 'v' FROM incql.violations("
                         "'contract:t/dataset=t/clause=v.format')")) == {
        day for day, exists in days.items() if not exists}


def test_a_waiver_is_for_the_values_of_all_a_clauses_columns(db):
    db.run("CREATE TABLE t AS SELECT date '2020-01-01' AS sent, date '2020-01-03' AS loaded;"
           "SELECT incql.declare_binding('contract:t', 't', 'public.t')")
    load(db, """{dataContractSpecification: 1.1.0, id: t, models: {t: {fields: {sent: {}}}},
                 servicelevels: {latency: {threshold: 1d, sourceTimestampField: t.sent,
                                           processedTimestampField: t.loaded}}}""")
    verify(db, "t")
    db.run("SELECT incql.waive(scope, 'a day late', 'T-1') FROM incql.failing_scopes")
    for loaded, passes in ("2020-01-03", True), ("2021-01-03", False):
        db.run("UPDATE t SET loaded = %s", loaded)
        db.run("SELECT incql.verify_contract('t')")
        assert db.value("SELECT incql.passes('contract:t', '{verified,waived}')") == passes


def sql_rule(query, **thresholds):
    return {"type": "sql", "query": query, **thresholds}


def import_table(db, **model):
    load(db, json.dumps({"dataContractSpecification": "1.2.1", "id": "t", "models": {"t": model}}))
    db.run("SELECT incql.declare_binding('contract:t', 't', 'public.t')")


def test_each_kind_of_clause_passes_and_fails(db):
    db.run("""CREATE TABLE t (n int, "s; --" text, m int);
              INSERT INTO t VALUES (1, 'ab', 1), (2, NULL, 2)""")
    import_table(db, primaryKey=["n"], fields={
        "n": {"type": "INT", "required": True, "exclusiveMinimum": 0, "maximum": 2},
        "m": {"references": "t.n"},
        "s; --": {"type": "text", "unique": True, "enum": ["ab"], "pattern": "^a", "maxLength": 2,
                  "quality": [
                      {"metric": "nullValues", "mustBe": 50, "unit": "percent"},
                      {"metric": "missingValues", "arguments": {"missingValues": ["n/a"]},
                       "mustBeLessThan": 2},
                      {"metric": "invalidValues", "arguments": {"pattern": "b$"}, "mustBe": 0},
                      {"metric": "duplicateValues", "mustBe": 0}]}},
        quality=[{"metric": "rowCount", "mustBeBetween": [1, 4]},
                 sql_rule("SELECT max(n) FROM {model} WHERE n IN (SELECT n FROM t);",
                          mustBeLessOrEqualTo=2)])
    passing = verify(db, "t", True)
    assert len(passing) == 19 and set(passing.values()) == {"passed"}

    db.run("INSERT INTO t VALUES (NULL, 'n/a', 9), (0, 'n/a', 1), (3, 'ab', 1)")
    assert {name for name, outcome in verify(db, "t", True).items() if outcome != "failed"} == {
        name for name in passing if name.endswith((".column", "additionalFields"))}


def test_what_cannot_be_checked_says_so(db):
    db.run("CREATE TABLE t (n int, doc jsonb); INSERT INTO t VALUES (1, '{}')")
    import_table(db, fields={
        "n": {"type": "text", "required": True, "format": "isbn", "pattern": r"\A1",
              "minimum": "soon"},
        "gone": {"required": True}, "doc": {"fields": {"a": {}}}})
    assert verify(db, "t") == {
        "n.column": "failed", "n.non_null": "passed", "n.format": "unsupported",
        "n.pattern": "unsupported",
        "n.minimum": "unsupported", "gone.column": "failed", "gone.non_null": "errored",
        "doc.column": "passed", "doc.a.column": "passed", "additionalFields": "passed"}


def test_sql_runs_only_when_asked_and_only_reads(db):
    db.run("CREATE TABLE t AS SELECT 1 AS n; CREATE SEQUENCE s")
    import_table(db, quality=[sql_rule("SELECT 1", mustBe=1),
                              sql_rule("SELECT nextval('s')", mustBe=1),
                              sql_rule("SELECT 1); DROP TABLE t; SELECT (1", mustBe=1),
                              sql_rule("SELECT NULL", mustNotBe=1)])
    assert set(verify(db, "t").values()) == {"unsupported"}
    assert verify(db, "t", True) == {"sql": "passed", "sql.2": "errored", "sql.3": "errored",
                                     "sql.4": "unsupported"}
    assert not db.value("SELECT is_called FROM s")

    db.run("SET ROLE incql_writer")
    assert refusal(db, "SELECT incql.verify_contract('t')") == "42501"
    db.run("RESET ROLE; GRANT SELECT ON t TO incql_writer; SET ROLE incql_writer")
    assert refusal(db, "SELECT incql.verify_contract('t', true)") == "42501"
    assert refusal(db, "SELECT incql.verify_contract('other')") == "42704"
    assert verify(db, "t")["sql"] == "unsupported"


def test_an_import_leaves_local_evidence_standing(shop):
    bind(shop)
    verify(shop, "orders")
    checked = constraints(shop)
    load(shop, fixture("orders.odcs.yaml").replace("id: orders", "id: other"))
    assert constraints(shop) == checked
    load(shop, "kind: DataContract\nid: orders")
    assert constraints(shop) == checked


def test_a_contract_that_goes_leaves_the_catalogs_word(shop):
    shop.run("ALTER TABLE dw.orders ALTER order_id SET NOT NULL")
    shop.run("SELECT incql.inspect_constraints('dw.orders')")
    shop.run("SELECT incql.retract(%s, 'another server')", bind(shop))
    assert constraints(shop)["non_null", "order_id"] == ("passed", "attested")


def test_an_attestation_goes_whoever_ends_the_binding(shop):
    shop.run("SET ROLE incql_approver")
    binding = bind(shop)
    shop.run("RESET ROLE")
    shop.run("SELECT incql.retract(%s, 'another server')", binding)
    assert constraints(shop)["non_null", "order_id"] == ("undetermined", "unknown")


def test_errors_quote_no_sql_to_readers(db):
    db.run("SET jit = off; CREATE TABLE t AS SELECT 1 AS n")
    import_table(db, quality=[sql_rule(query, mustBe=1) for query in (
        "SELECT hidden_a FROM t", "SELECT 1 a hidden_b", "SELECT 'hidden_c'::int",
        "SELECT 1 FROM hidden_d", "SELECT 'hidden_e")])
    assert set(verify(db, "t", True).values()) == {"errored"}
    assert "hidden_" not in everything_readable(db, "incql_reader")


def test_the_verdict_names_what_was_not_read(db):
    def unchecked(column, **others):
        load(db, json.dumps({"apiVersion": "v3.1.0", "kind": "DataContract", "id": "t",
                             "version": "1", "status": "active", **others,
                             "schema": [{"name": "t", "properties": [{"name": "v", **column}]}]}))
        root = db.row("SELECT * FROM incql.verify_contract('t')")
        assert root.outcome == "passed"
        return [d for d in root.diagnostics if d["code"] == "fields_unchecked"]

    db.run("CREATE TABLE t (v text); SELECT incql.declare_binding('contract:t', 't', 'public.t')")
    assert unchecked({"required": True}) == []

    rules = ["schema[].properties[].pii", "schema[].properties[].requierd"]
    column = {"requierd": True, "pii": True}
    [found] = unchecked(column, description="d")
    assert found["fields"] == rules + ["description"]

    [found] = unchecked(column, **{f"a{n}" + "é" * 300: 1 for n in range(400)})
    assert found["fields"][:2] == rules
    assert found["message"].endswith(" and 352 more.")


def test_what_18_does_not_enforce_is_not_attested(db):
    if db.connection.server_version < 180000:
        pytest.skip("NOT ENFORCED, and a NOT NULL that is NOT VALID, came with PostgreSQL 18")
    db.run("""CREATE TABLE p (id int PRIMARY KEY);
              CREATE TABLE t (k int UNIQUE, n int CHECK (n > 0) NOT ENFORCED,
                              r int REFERENCES p NOT ENFORCED);
              INSERT INTO t VALUES (NULL, 0, 9), (NULL, 0, 9);
              ALTER TABLE t ADD CONSTRAINT later NOT NULL k NOT VALID""")
    assert {c.kind: (c.assurance, [d["code"] for d in c.diagnostics])
            for c in db.run("SELECT * FROM incql.inspect_constraints('t')")} == {
        "unique_key": ("attested", ["nulls_distinct"]), "non_null": ("unknown", ["not_valid"]),
        "range_bound": ("unknown", ["not_enforced"]),
        "foreign_key_relationship": ("unknown", ["not_enforced"])}
