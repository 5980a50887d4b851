"""dbt's models and tests, and OpenLineage's assertions."""

import dbt_project as project
import psycopg2
import pytest
from dbt_project import NOT_NULL, UNIQUE, load, manifest, results

VALUE_PATH = """an.revenue.total
  <- value_lineage attested by dbt_lineage:shop model.shop.revenue [semantic]
  an.orders.amount
    <- value_lineage attested by dbt_lineage:shop model.shop.orders [semantic]
    an.stg_payments.amount  {dbt:shop.test.not_null_stg_payments_amount.1a: failed attested:1/1}
      <- value_lineage verified by view:an.stg_payments [semantic]
      raw.payments.cents"""


@pytest.fixture
def shop(db):
    db.run(project.SOURCES)
    project.build(db, 0)
    return db


def bind(db, prefix="prod."):
    return db.value("SELECT incql.declare_binding('dbt://shop', prefix => %s)", prefix)


def value_path(db):
    return db.value("SELECT incql.as_tree(a) FROM incql.where_does_field_come_from("
                    "'an.revenue.total', edge_kinds => '{value_lineage}') a")


def resting_on_failures(db):
    return set(db.column("SELECT reached_name FROM incql.which_outputs_depend_on(NULL, 'failed')"
                         " WHERE reached_kind IN ('relation', 'result')"
                         " AND reached_name NOT LIKE 'prod.%'"))


def states(db):
    return {row[0].removeprefix("dbt:shop"): row[1:] for row in db.run(
        "SELECT assertion, severity, outcome, assurance FROM incql.assertion_status")}


@pytest.mark.parametrize("binding_comes_first", [True, False])
def test_lineage_and_impact(shop, binding_comes_first):
    binding = bind(shop) if binding_comes_first else None
    assert load(shop, results(0, {NOT_NULL: "fail", "model.shop.days": "warn"})).diagnostics
    assert load(shop, manifest("prod", 0)).diagnostics == []
    binding = binding or bind(shop)

    assert value_path(shop) == VALUE_PATH
    assert resting_on_failures(shop) == {"an.stg_payments", "an.orders", "an.revenue",
                                         "exposure.shop.board"}
    assert shop.column("SELECT reached_name FROM incql.which_runtime_jobs_wrote('an.days')"
                       " WHERE edge_kind = 'writes'") == ["model.shop.days#build-0"]

    def fields(question):
        return set(shop.column(f"SELECT reached_name FROM incql.{question}"
                               " WHERE reached_kind = 'field' AND edge_kind <> 'binds_to'"))
    assert fields("where_does_field_come_from('an.orders.batch')") == {
        "raw.orders.id", "raw.orders.is_test", "an.stg_payments.order_id", "raw.payments.order_id"}
    assert fields("what_depends_on('raw.payments.method')") == {"an.stg_payments.method"}
    assert "prod." not in shop.value(
        "SELECT incql.as_dot(a) FROM incql.what_depends_on('raw.payments') a")

    shop.run("SELECT incql.retract(%s, 'another database')", binding)
    assert not shop.run("SELECT FROM incql.graph_artifacts"
                        " WHERE format = 'dbt_lineage' AND status = 'live'")
    assert resting_on_failures(shop) == {"exposure.shop.board"}


def test_models_that_cannot_be_analysed_are_named_and_nothing_runs(shop):
    bind(shop)
    load(shop, manifest("prod", 0))
    shop.run("""CREATE TABLE calls (who text); CREATE TABLE secret (x int);
                GRANT ALL ON calls TO PUBLIC;
                CREATE FUNCTION spy() RETURNS boolean LANGUAGE plpgsql
                    AS 'BEGIN RAISE EXCEPTION ''run by %'', current_user; END';
                CREATE DOMAIN watched AS int CHECK (spy())""")
    for code, reason in [("select nope", 'column "nope" does not exist'),
                         ("insert into calls values (1)", "not a SELECT"),
                         ("with w as (delete from calls returning *) table w", "not a SELECT"),
                         ("select 1; select 2", "cannot record"),
                         ("table secret", "permission denied"),
                         ("select '{1}'::watched[]", "run by incql_approver")]:
        changed = manifest("prod", 1)
        changed["nodes"] = {"model.shop.revenue": changed["nodes"]["model.shop.revenue"]}
        changed["nodes"]["model.shop.revenue"]["compiled_code"] = code
        shop.run("BEGIN; SET LOCAL ROLE incql_approver")
        (note,) = [d["message"] for d in load(shop, changed).diagnostics
                   if d["code"] == "model_not_analysed"]
        assert note.startswith("model.shop.revenue has no") and reason in note
        assert "dbt_lineage" not in value_path(shop)
        shop.run("ROLLBACK")


def test_a_binding_with_the_wrong_prefix_is_named(shop):
    bind(shop, "dev.")
    (note,) = load(shop, manifest("prod", 0)).diagnostics
    assert 'cover neither "prod.an.days" nor any other model' in note["message"]
    bind(shop)
    assert load(shop, manifest("prod", 1)).diagnostics == []


def test_tests_are_gated_and_waived(shop):
    def passes(accept="{attested}", ignored=None):
        return shop.value("SELECT incql.passes('dbt:shop', %s, ignore_severities => %s)",
                          accept, ignored)

    def night(number, statuses):
        load(shop, manifest("prod", number))
        load(shop, results(number, statuses))

    bind(shop)
    night(1, {})
    assert passes() and not passes("{verified}")
    night(3, {UNIQUE: "warn"})
    assert states(shop)[".test.unique_days_day.2b"] == ("warn", "failed", "attested")
    assert not passes() and passes(ignored="{warning}") and passes(ignored="{warn}")
    night(2, {})
    night(4, {UNIQUE: "skipped"})
    assert not passes(), "neither an older pass nor a skipped test lifts a failure"

    night(5, {NOT_NULL: "fail"})
    (scope,) = shop.column("SELECT scope FROM incql.failing_scopes")
    shop.run("SELECT incql.waive(%s, 'known', 'T-1')", scope)
    night(6, {NOT_NULL: "fail"})
    assert passes("{attested,waived}") and not passes()

    without = manifest("prod", 8)
    del without["nodes"][NOT_NULL]
    load(shop, without)
    assert passes() and resting_on_failures(shop) == set()
    assert load(shop, manifest("prod", 7)).status == "outdated"
    assert states(shop).keys() == {"", ".test.unique_days_day.2b"}
    night(9, {})
    assert len(states(shop)) == 3 and passes()


def test_an_earlier_pass_does_not_outlive_later_results(shop):
    def passes():
        return shop.value("SELECT incql.passes('dbt:shop', '{attested}')")

    def command(number, nodes):
        document = results(number, {})
        document["results"] = [r for r in document["results"] if r["unique_id"].startswith(nodes)]
        load(shop, manifest("prod", number))
        load(shop, document)
        return passes()

    assert command(1, "") and command(2, "model.shop.revenue")
    assert not command(3, "model.shop.days")
    assert states(shop)[".test.unique_days_day.2b"][1] == "skipped"
    assert command(4, UNIQUE)

    load(shop, results(5, {NOT_NULL: "fail"}))
    assert not passes(), "a failure counts without its manifest"
    load(shop, results(6, {}))
    assert not passes(), "and a pass does not"
    load(shop, manifest("prod", 6))
    assert passes()


def test_a_failure_without_its_manifest_shuts_the_gate_of_every_target(db):
    def gates():
        return db.column("""SELECT incql.passes(incql.scope_name('dbt:shop ' || name), '{attested}')
                            FROM unnest('{prod,test}'::text[]) name""")

    for number, target in enumerate(["prod", "test"]):
        load(db, manifest(target, number), namespace=target)
        load(db, results(number, {}))
    assert gates() == [True, True]
    load(db, results(2, {NOT_NULL: "fail"}))
    assert gates() == [False, False]


def test_one_failure_stands_out_among_many_tests(shop):
    many = manifest("prod", 0)
    long_names = [f"test.shop.accepted_values_stg_payments_amount{'__1' * 40}.{n}"
                  for n in range(12)]
    many["nodes"] |= {name: many["nodes"][NOT_NULL] for name in long_names}
    bind(shop)
    load(shop, many)
    load(shop, results(0, {NOT_NULL: "fail", **dict.fromkeys(long_names, "pass")}))
    failed = "dbt:shop.test.not_null_stg_payments_amount.1a"
    assert sum(name.startswith(".test.accepted_values_stg_payments_amount__1")
               for name in states(shop)) == 12

    assert value_path(shop) == VALUE_PATH.replace(
        "}", "; 12 assertions, each: passed attested:1/1}")
    for drawing in "dot", "mermaid":
        assert shop.value(f"SELECT incql.as_{drawing}(a) FROM incql.where_does_field_come_from("
                          "'an.revenue.total', edge_kinds => '{value_lineage}') a"
                          ).count("#b2182b") == 1

    with pytest.raises(psycopg2.Error) as closed:
        shop.run("SELECT incql.gate('dbt:shop')")
    reasons = closed.value.diag.message_detail.splitlines()
    assert reasons[0].startswith(failed) and reasons[10:] == ["And 4 more."]

    for typed in NOT_NULL, "not_null_stg_payments_amount":
        with pytest.raises(psycopg2.Error, match=f'Perhaps you meant "{failed}"'):
            shop.run("SELECT incql.waive(%s, 'known', 'T-1')", typed)

    answer = shop.value("""SELECT incql.agent_call('which_outputs_depend_on',
                                                   '{"outcome": "failed", "max_rows": 1}')""")
    assert len(answer["hops"]) == 1 and not answer["outputs"]["truncated"]
    assert [output["name"] for output in answer["outputs"]["names"]] == [
        "an.stg_payments", "an.orders", "an.revenue", "exposure.shop.board"]
    assert shop.value("""SELECT incql.agent_call('what_depends_on',
                                 '{"target": "raw.payments.method"}') -> 'outputs'""") == {
        "names": [{"kind": "relation", "name": "an.stg_payments"}], "truncated": False,
        "diagnostics": []}
    assert "| an.orders, an.revenue, exposure.shop.board (result) |" in shop.value(
        "SELECT incql.report('dbt:shop', 'markdown')")


def test_freshness(shop):
    document = manifest("prod", 0)
    document["sources"]["source.shop.raw.orders"]["freshness"] = {
        "warn_after": {"count": 6, "period": "hour"}, "error_after": {"count": 1, "period": "day"}}
    bind(shop)
    load(shop, document)
    for night, (status, error, warning) in enumerate([
            ("pass", "passed", "passed"), ("runtime error", "errored", "errored"),
            ("warn", "passed", "failed"), ("error", "failed", "failed")]):
        assert load(shop, {"metadata": project.metadata("sources/v3", night, "freshness"),
                           "results": [{"unique_id": "source.shop.raw.orders", "status": status}]
                           }).diagnostics == []
        assert {name: state[:2] for name, state in states(shop).items() if "source" in name} == {
            ".source.raw.orders": ("error", error), ".source.raw.orders.warn": ("warn", warning)}
    assert {"an.days", "an.revenue", "exposure.shop.board"} <= resting_on_failures(shop)


def test_an_unchanged_project_is_stored_once(shop):
    def stored():
        return [shop.value(f"SELECT count(*) FROM {table}") for table in (
            "incql_internal.edge_records", "incql.restricted_details", "incql.assertions")]
    bind(shop)
    load(shop, manifest("prod", 0))
    before = stored()
    partial = manifest("prod", 3)
    del partial["nodes"]["model.shop.orders"]["compiled_code"]
    for again in manifest("prod", 1), partial:
        assert load(shop, again).status == "unchanged"
    assert stored() == before
    load(shop, results(3, {NOT_NULL: "fail"}))
    assert value_path(shop) == VALUE_PATH

    between = manifest("prod", 2)
    between["exposures"] = {}
    assert load(shop, between).status == "outdated"
    shop.run("SET ROLE incql_writer")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        load(shop, manifest("prod", 4))


def test_a_restricted_project_makes_no_assertions(shop):
    bind(shop)
    load(shop, manifest("prod", 0), visibility="restricted")
    load(shop, results(0, {NOT_NULL: "fail"}))
    shop.run("SET ROLE incql_reader")
    assert states(shop) == {} and "dbt_lineage" not in value_path(shop)


def event(run, job, inputs=(), outputs=()):
    return {"eventType": "COMPLETE", "eventTime": f"2020-01-{run:02}T00:00:00Z", "producer": "p",
            "run": {"runId": str(run)}, "job": {"namespace": "etl", "name": job},
            "inputs": list(inputs), "outputs": list(outputs)}


def dataset(name, **facets):
    return {"namespace": "lake", "name": name, "facets": facets}


def traced(**fields):
    return {"fields": {field: {"inputFields": [{"namespace": "lake", "name": name, "field": column,
                                                "transformations": [{"type": "DIRECT"}]}]}
                       for field, (name, column) in fields.items()}}


def test_openlineage_assertions(db):
    def checked(run, *successes):
        return event(run, "check", [dataset("a", dataQualityAssertions={"assertions": [
            {"assertion": "between", "column": "x", "success": success, "severity": "warn"}
            for success in successes]})])

    load(db, [checked(2, True, False), event(3, "copy", [dataset("a")], [dataset("b")])])
    load(db, checked(1, True, True))
    assert sorted(state for name, state in states(db).items() if "between" in name) == [
        ("warn", "failed", "attested"), ("warn", "passed", "attested")]
    assert resting_on_failures(db) == {"a", "b"}
    db.run("SELECT incql.waive(scope, 'known', 'T-1') FROM incql.failing_scopes")
    load(db, checked(3, True, False))
    assert db.column("SELECT status FROM incql.waivers") == ["lapsed"]
    db.run("SET ROLE incql_writer")
    load(db, checked(4, True, True, True))
    assert db.value("SELECT incql.passes('openlineage:check', '{attested}')")


def test_one_jobs_pass_lifts_no_other_jobs_failure(db):
    for run, (job, success) in enumerate([("strict", False), ("lax", True)], 1):
        load(db, event(run, job, [dataset("a", dataQualityAssertions={"assertions": [
            {"assertion": "between", "column": "x", "success": success}]})]))
    assert db.column("SELECT incql.passes('openlineage:' || job, '{attested}')"
                     " FROM unnest('{strict,lax}'::text[]) job") == [False, True]


def test_openlineage_columns(db):
    def reached(question):
        return set(db.column(f"SELECT reached_name FROM incql.{question}"))

    link = {"identifiers": [{"namespace": "lake", "name": "sales"}]}
    for run in (1, 2, 3):
        load(db, [event(run, "load", [dataset("raw"), dataset("")], [dataset(
            "path", symlinks=link, columnLineage=traced(amount=("raw", "cents")))]),
            event(run + 10, "sum", [dataset("sales")], [dataset("totals", columnLineage=traced(
                total=("sales", "amount"), worst=("sales", "margin")))])])
    assert reached("where_does_field_come_from('totals.total')") == {
        "sales.amount", "path", "path.amount", "raw.cents"}
    assert "totals.total" in reached("what_depends_on('raw.cents')")
    assert {"load#3", "raw", ""} <= reached("where_does_field_come_from('totals.worst')")

    def runs(question):
        return {name for name in reached(question) if name.startswith("load#")}
    assert runs("what_depends_on('raw')") == {"load#3"}
    assert runs("what_depends_on('raw', during => '(,2020-01-03)')") == {"load#1", "load#2"}
    assert runs("traverse_graph('raw')") == runs("which_runtime_jobs_wrote('sales')") == {
        "load#1", "load#2", "load#3"}


def test_reported_executions_give_the_latest(db):
    db.run("SELECT incql.record_execution('job', 'succeeded', inputs => ARRAY['s.in' || n % 2],"
           " outputs => '{s.made}') FROM generate_series(1, 5) n")
    assert db.column("SELECT reached_name FROM incql.traverse_graph('s.made', 'upstream',"
                     " '{writes}')") == [f"execution:job#{n}" for n in range(1, 6)]
    assert db.column("SELECT reached_name FROM incql.what_depends_on('s.in0')") == [
        "execution:job#4", "s.made"]
