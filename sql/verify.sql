-- The examples of the manual's page verify.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA ops;
CREATE SCHEMA dw;
CREATE TABLE ops.orders AS
SELECT n AS order_id, date '2025-06-01' + n % 400 AS order_date, round(n / 4.0, 2) AS amount
FROM generate_series(1, 2000) AS n;
ALTER TABLE ops.orders ADD PRIMARY KEY (order_id);
CREATE TABLE dw.orders AS SELECT * FROM ops.orders WHERE order_id <> 383;
UPDATE dw.orders SET amount = 5 WHERE order_id = 21;

SELECT scope, outcome, assurance_summary, failed_leaves
FROM incql.verify('orders', source => 'ops.orders', target => 'dw.orders',
                  key => '{order_id}', partition_by => '{order_date}');

SELECT scope FROM incql.current_state WHERE assertion = 'orders' AND outcome = 'failed' ORDER BY 1;

SELECT kind, row_key, columns FROM incql.diff('ops.orders', 'dw.orders', key => '{order_id}') ORDER BY 2;

UPDATE dw.orders SET amount = 5.25 WHERE order_id = 21;
SELECT outcome, failed_leaves FROM incql.verify('orders', options => '{"recheck_failed": true}');

SELECT incql.waive('orders/order_date=2026-06-19', reason => 'test orders purged',
                   evidence => 'TICKET-412') > 0 AS waived;
SELECT incql.gate('orders', accept => '{verified,waived}');

CALL incql.verify_and_gate('orders', accept => '{verified,waived}');

SELECT leaves FROM incql.verify('monthly', 'ops.orders', 'dw.orders', '{order_id}',
                                ARRAY['date_trunc(''month'', order_date)::date AS month']);

SELECT scope, outcome, assurance_summary FROM incql.verify_schema('ops', 'dw',
    options => '{"tables": {"orders": {"partition_by": ["order_date"]}}}');
SELECT scope, outcome FROM incql.project('dw');

SET client_min_messages = warning;
DROP SCHEMA ops, dw CASCADE;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
