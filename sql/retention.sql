-- docs/retention.md
\set VERBOSITY terse
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE old_orders AS SELECT n AS id, n % 3 AS day, 'nobody' AS buyer FROM generate_series(1, 30) n;
CREATE TABLE new_orders AS TABLE old_orders;
UPDATE new_orders SET buyer = 'ada@example.com' WHERE id = 1;
SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', '{id}', '{day}', '{"keep_rows": 5}');
SELECT now() AS first_night \gset
UPDATE new_orders SET buyer = 'nobody';
SELECT outcome FROM incql.verify('orders');
SELECT outcome FROM incql.verify('orders');

SELECT * FROM incql.prune(before => now(), dry_run => true);
SELECT * FROM incql.prune(before => now());
SELECT run_id, outcome, failed_leaves, rows_checked, differences FROM incql.run_results ORDER BY run_id;
SELECT outcome FROM incql.project('orders', as_of => :'first_night');

SELECT array_agg(id) AS details FROM incql.restricted_details WHERE content::text ILIKE '%ada@example.com%' \gset
SELECT count(incql.erase(id, reason => 'erasure request 17')) AS erased FROM unnest(:'details'::bigint[]) id;
SELECT kind, reason FROM incql.removals ORDER BY id;
SELECT * FROM incql.audit();

SELECT incql.retire('orders', reason => 'the old system is switched off');
SELECT count(*) FROM incql.assertion_status;
SELECT incql.passes('orders');

CREATE VIEW public.keep_the_evidence AS SELECT incql.store_id();
DROP EXTENSION pg_incql_evidence;

DROP VIEW keep_the_evidence;
DROP TABLE old_orders, new_orders;
DROP EXTENSION pg_incql_evidence;
