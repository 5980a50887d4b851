-- The examples of the manual's page nightly.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE old_orders AS SELECT n AS id, n / 10 AS day, 5 AS amount FROM generate_series(0, 29) n;
CREATE TABLE new_orders AS TABLE old_orders;

SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', key => '{id}', partition_by => '{day}');

UPDATE new_orders SET amount = 6 WHERE id IN (3, 4, 25);
SELECT outcome FROM incql.verify('orders');

SELECT run_id, outcome, assurance, failed_leaves, rows_checked, differences FROM incql.run_results
WHERE assertion = 'orders' ORDER BY run_id;

SELECT assertion, passes_with_waivers, reasons FROM incql.gate_status;

SELECT assertion, r.outcome, differences, differences - lag(differences) OVER (ORDER BY run_id) AS growth
FROM incql.assertion_status JOIN incql.run_results r USING (assertion)
WHERE assertion_id = 1 AND status = 'complete' ORDER BY run_id DESC LIMIT 1;

CREATE ROLE regress_nightly IN ROLE incql_writer;
CREATE SCHEMA ops
    CREATE TABLE sales (id integer PRIMARY KEY, day integer, updated_at timestamptz)
    CREATE TABLE shops (id serial PRIMARY KEY);
CREATE SCHEMA dw
    CREATE TABLE sales (id integer PRIMARY KEY, day integer, updated_at timestamptz)
    CREATE TABLE shops (id serial PRIMARY KEY);
INSERT INTO ops.sales VALUES (1, 1, now() - interval '1 day');
INSERT INTO dw.sales TABLE ops.sales;

GRANT USAGE ON SCHEMA ops, dw TO regress_nightly;
GRANT SELECT ON ALL TABLES IN SCHEMA ops, dw TO regress_nightly;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA ops, dw TO regress_nightly;
SET ROLE regress_nightly;
SELECT outcome FROM incql.verify_schema('ops', 'dw',
    options => '{"tables": {"sales": {"partition_by": ["day"]}}}');

RESET ROLE;
INSERT INTO ops.sales VALUES (2, 1, now());
SET ROLE regress_nightly;
CALL incql.verify_and_gate('dw', options => jsonb_build_object(
    'watermark_column', 'updated_at', 'watermark', now() - interval '1 hour'));

-- The watermark was not remembered.
CALL incql.verify_and_gate('dw');
RESET ROLE;

DROP TABLE old_orders, new_orders, ops.sales, ops.shops, dw.sales, dw.shops;
DROP SCHEMA ops, dw;
DROP ROLE regress_nightly;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
