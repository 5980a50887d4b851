-- The examples of the manual's page shut-gate.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE old_orders AS SELECT n AS id, n / 10 AS day, n AS version, 5 AS amount FROM generate_series(0, 29) n;
CREATE TABLE new_orders AS TABLE old_orders;
UPDATE new_orders SET amount = 6 WHERE id = 25;

SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', key => '{id}', partition_by => '{day}');
SELECT incql.gate('orders');

SELECT scope, kind, row_key, source_values, target_values FROM incql.differences('orders');

SELECT incql.waive('orders/day=2', reason => 'rounded on purpose', evidence => 'TICKET-7') > 0 AS waived;
SELECT incql.passes('orders') AS by_default, incql.passes('orders', accept => '{verified,waived}') AS with_waivers;

UPDATE new_orders SET amount = 7 WHERE id = 25;
SELECT outcome FROM incql.verify('orders');
SELECT scope, status FROM incql.waivers;

UPDATE new_orders SET amount = 5 WHERE id = 25;
SELECT outcome, assurance_summary FROM incql.verify('orders', options => '{"sample": 0.5}');

SELECT outcome, assurance_summary FROM incql.verify('orders', options => '{"recheck_failed": true}');
SELECT outcome, assurance_summary FROM incql.verify('orders');

ALTER TABLE new_orders ADD loaded_at timestamptz;
SELECT outcome, diagnostics -> 0 ->> 'message' AS message FROM incql.verify('orders');

SELECT incql.declare_assertion('stock') > 0 AS declared \gset
SELECT incql.start_run('stock', source_snapshot => 'monday', target_snapshot => 'monday') AS run \gset
SELECT incql.observe(:run, 'stock/site=north', 'complete', 'passed', 'verified') AS observation \gset
SELECT reasons FROM incql.gate_status WHERE assertion = 'stock';

SELECT incql.finish_run(:run, covers_all => true) \gset
SELECT incql.passes('stock');

DROP TABLE old_orders, new_orders;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
