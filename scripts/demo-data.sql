-- 200,000 orders over 400 days, and a copy with two planted faults.
CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA ops;
CREATE SCHEMA dw;

CREATE TABLE ops.orders (order_id bigint PRIMARY KEY, order_date date, customer text, amount numeric);
INSERT INTO ops.orders
SELECT n, date '2025-06-01' + n % 400, 'customer ' || n % 977, round((n % 9973) / 7.0, 2)
FROM generate_series(1, 200000) AS n;

CREATE TABLE dw.orders (LIKE ops.orders INCLUDING ALL);
INSERT INTO dw.orders SELECT * FROM ops.orders;
UPDATE dw.orders SET amount = trunc(amount) WHERE order_id = 70274;
DELETE FROM dw.orders WHERE order_id IN (383, 783);

CREATE VIEW dw.revenue AS SELECT order_date, sum(amount) AS revenue FROM dw.orders GROUP BY 1;
ANALYZE;
