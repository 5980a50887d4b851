"""A small dbt project: its files, and the statements that dbt-postgres sends to build it."""

import datetime
import json

SOURCES = """
    CREATE SCHEMA raw; CREATE SCHEMA an;
    CREATE TABLE raw.orders (id int, customer int, day date, is_test boolean);
    CREATE TABLE raw.payments (order_id int, cents int, method text)"""

PAID = """__dbt__cte__paid as (
    select order_id, sum(amount) as amount from "DB"."an"."stg_payments" group by 1)"""

# Name, materialization, parents and compiled code, in the order of building.
MODELS = [
    ("stg_payments", "view", ["source.shop.raw.payments"],
     'select order_id, cents / 100.0 as amount, method from "DB"."raw"."payments"'),
    ("paid", "ephemeral", ["model.shop.stg_payments"], "select 1"),
    ("orders", "incremental", ["source.shop.raw.orders", "model.shop.paid"],
     f"""with {PAID} select o.id, o.customer, p.amount, 'NIGHT' as batch from "DB"."raw"."orders" o
         join __dbt__cte__paid p on p.order_id = o.id where not o.is_test"""),
    ("revenue", "table", ["model.shop.orders"],
     'select customer, sum(amount) as total from "DB"."an"."orders" group by 1'),
    ("days", "table", ["source.shop.raw.orders"], 'select distinct day from "DB"."raw"."orders"'),
]

NOT_NULL = "test.shop.not_null_stg_payments_amount.1a"
UNIQUE = "test.shop.unique_days_day.2b"


def metadata(schema, night, invocation):
    time = datetime.datetime(2020, 1, 1) + datetime.timedelta(days=night)
    return {"dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
            "generated_at": f"{time.isoformat()}Z", "invocation_id": f"{invocation}-{night}"}


def compiled(code, database, night):
    return code.replace('"DB"', f'"{database}"').replace("NIGHT", f"night {night}")


def manifest(database, night):
    def node(kind, parents, **members):
        return {"resource_type": kind, "depends_on": {"nodes": parents}, "created_at": night,
                **members}

    def test(model, column, severity):
        return node("test", [model], attached_node=model, column_name=column,
                    config={"severity": severity})

    nodes = {f"model.shop.{name}": node(
        "model", parents, database=database, schema="an", alias=name,
        config={"materialized": how}, compiled_code=compiled(code, database, night))
        for name, how, parents, code in MODELS}
    nodes[NOT_NULL] = test("model.shop.stg_payments", "amount", "ERROR")
    nodes[UNIQUE] = test("model.shop.days", "day", "WARN")
    sources = {f"source.shop.raw.{name}": node("source", [], database=database, schema="raw",
                                               identifier=name, freshness=None)
               for name in ("orders", "payments")}
    return {"metadata": {**metadata("manifest/v12", night, "build"), "project_name": "shop"},
            "macros": {}, "nodes": nodes, "sources": sources,
            "exposures": {"exposure.shop.board": node("exposure", ["model.shop.revenue"])}}


def results(night, statuses):
    """Everything succeeds, but for the nodes in statuses."""
    usual = {f"model.shop.{name}": "success" for name, how, _, _ in MODELS if how != "ephemeral"}
    usual |= {NOT_NULL: "pass", UNIQUE: "pass"}
    return {"metadata": metadata("run-results/v6", night, "build"), "args": {"which": "build"},
            "results": [{"unique_id": name, "status": status, "failures": 3}
                        for name, status in (usual | statuses).items()]}


def load(db, document, **arguments):
    named = "".join(f", {name} => %s" for name in arguments)
    return db.row(f"SELECT * FROM incql.import_artifact(%s{named})", json.dumps(document),
                  *arguments.values())


def build(db, night):
    for name, how, _, code in MODELS:
        code = compiled(code, db.dbname, night)
        exists = db.value("SELECT to_regclass(%s) IS NOT NULL", f"an.{name}")
        if how == "incremental" and exists:
            temporary = f"{name}__dbt_tmp{night:012}"
            db.run(f"""BEGIN; create temporary table {temporary} as ({code});
                       delete from an.{name} where id in (select id from {temporary});
                       insert into an.{name} (select * from {temporary}); COMMIT""")
        elif how == "incremental":
            db.run(f"BEGIN; create table an.{name} as ({code}); COMMIT")
        elif how != "ephemeral":
            db.run(f"""BEGIN; create {how} an.{name}__dbt_tmp as ({code});
                       alter table if exists an.{name} rename to {name}__dbt_backup;
                       alter table an.{name}__dbt_tmp rename to {name}; COMMIT""")
            db.run(f"drop {how} if exists an.{name}__dbt_backup cascade")
