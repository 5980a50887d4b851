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

DROP TABLE old_orders, new_orders;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
