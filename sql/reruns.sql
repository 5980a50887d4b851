-- The examples of the manual's page reruns.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE old_orders AS
SELECT n AS id, n % 3 + 1 AS day, 5 AS amount, timestamptz '2026-06-01 00:00+00' AS updated_at
FROM generate_series(1, 30) AS n;
CREATE TABLE new_orders AS TABLE old_orders;
UPDATE new_orders SET amount = 6 WHERE id = 25;

SELECT outcome, failed_leaves FROM incql.verify('orders', 'old_orders', 'new_orders', '{id}', '{day}');

UPDATE new_orders SET amount = 5 WHERE id = 25;
SELECT outcome, assurance_summary FROM incql.verify('orders', options => '{"recheck_failed": true}');
SELECT DISTINCT run_id, extent FROM incql.read_points ORDER BY run_id;

INSERT INTO old_orders VALUES (31, 2, 5, '2026-06-03 00:00+00');
SELECT outcome, covered FROM incql.verify('orders',
    options => '{"watermark_column": "updated_at", "watermark": "2026-06-02 00:00+00"}');

UPDATE new_orders SET amount = 6 WHERE id = 25;
SELECT outcome FROM incql.verify('orders',
    options => '{"watermark_column": "updated_at", "watermark": "2026-06-02 00:00+00"}');

UPDATE new_orders SET updated_at = '2026-06-03 00:00+00' WHERE id = 25;
SELECT outcome FROM incql.verify('orders',
    options => '{"watermark_column": "updated_at", "watermark": "2026-06-02 00:00+00"}');
SELECT incql.passes('orders');

UPDATE new_orders SET amount = 5, updated_at = '2026-06-01 00:00+00' WHERE id = 25;
INSERT INTO new_orders VALUES (31, 2, 5, '2026-06-03 00:00+00');
SELECT outcome, assurance_summary FROM incql.verify('orders',
    options => '{"watermark_column": "updated_at", "watermark": "2026-06-04 00:00+00", "incremental": true}');
SELECT DISTINCT extent FROM incql.read_points WHERE run_id = (SELECT max(id) FROM incql.runs);

DROP TABLE old_orders, new_orders;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
