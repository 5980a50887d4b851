-- The example in README.md.
CREATE SCHEMA ops;
CREATE SCHEMA dw;
CREATE TABLE ops.orders AS
SELECT n AS order_id, date '2025-06-01' + n % 400 AS order_date, round(n / 4.0, 2) AS amount
FROM generate_series(1, 2000) AS n;
ALTER TABLE ops.orders ADD PRIMARY KEY (order_id);
CREATE TABLE dw.orders AS SELECT * FROM ops.orders WHERE order_id <> 383;

CREATE EXTENSION pg_incql_evidence;

SELECT scope, lifecycle, outcome, assurance_summary
FROM incql.verify('orders', source => 'ops.orders', target => 'dw.orders',
                  key => '{order_id}', partition_by => '{order_date}');
-- orders | complete | mixed | verified:400/400

SELECT kind, row_key, columns FROM incql.diff('ops.orders', 'dw.orders', key => '{order_id}');

SELECT incql.waive('orders/order_date=2026-06-19', reason => 'test orders purged',
                   evidence => 'TICKET-412') \gset

SELECT incql.gate('orders', accept => '{verified,waived}');  -- raises unless it may ship

SET client_min_messages = warning;
DROP SCHEMA ops, dw CASCADE;
DROP EXTENSION pg_incql_evidence;
