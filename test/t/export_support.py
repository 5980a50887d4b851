"""Evidence of every kind, for the tests of exports, bundles and reports."""

import json

from histories import call

# It would end a string, a tag, a cell or a line in one format or another.
HOSTILE = ('=1+1 </td><script>alert(1)</script> ]]> &amp; "q" \'s\' \\ \\u0027 `t` | *b* _i_ '
           '[x](http://example.invalid) www.example.invalid\n# h\r\n\tend é 雪 😀')
SECRETS = ("hunter2", "row-value", "hr.salaries", "secret_term")


def every_state(db, name="mixed"):
    """Eight partitions, each in another state, of which the last is never reported."""
    call(db, "declare_assertion", name, HOSTILE, ["dw.a", "dw.b"])
    run = call(db, "start_run", name, HOSTILE, "b@1")
    call(db, "observe", run, name, "running", "undetermined", "unknown", "population",
         expected_children=8)
    for part, outcome, assurance in [
            ("verified", "passed", "verified"), ("sampled", "passed", "sampled"),
            ("attested", "passed", "attested"), ("unknown", "passed", "unknown"),
            ("failed", "failed", "verified"), ("waived", "failed", "verified"),
            ("errored", "errored", "unknown")]:
        call(db, "observe", run, f"{name}/{part}", "complete", outcome, assurance,
             HOSTILE if part == "failed" else "rows",
             diagnostics=json.dumps([{"code": "odd", "message": HOSTILE}] * (part == "failed")))
    call(db, "waive", f"{name}/waived", HOSTILE, "TICKET-1")


def migration(db):
    """An engine run with a waived day, lineage, a job, and things that only auditors may see."""
    db.run("""
        CREATE SCHEMA ops; CREATE SCHEMA dw; CREATE SCHEMA hr;
        CREATE TABLE ops.orders AS SELECT n AS id, n % 3 AS day, 'row-value' AS note
                                   FROM generate_series(1, 9) n;
        CREATE TABLE dw.orders AS SELECT * FROM ops.orders WHERE id <> 4;
        CREATE TABLE hr.salaries (id integer, pay integer);
        CREATE VIEW dw."Daily ""Count" AS SELECT day, count(id) AS n FROM dw.orders GROUP BY 1;
        CREATE VIEW dw.pay AS SELECT id, pay FROM hr.salaries;
        SELECT incql.capture_lineage('dw'), incql.restrict_node('hr.salaries');
        SELECT incql.declare_term('secret_term', '{dw.orders.id}', visibility => 'restricted');
        SELECT incql.record_execution('load', 'succeeded', inputs => '{ops.orders}',
                                      outputs => '{dw.orders}');
        SELECT incql.verify('orders', 'ops.orders', 'dw.orders', '{id}', '{day}',
                            jsonb_build_object('keep_rows', 5,
                                               'source_filter', $$note <> 'hunter2'$$));
        SELECT incql.waive('orders/day=1', 'test orders purged', 'TICKET-412')""")


def become(db, role):
    db.run(f"SET ROLE {role}")
