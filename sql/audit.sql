-- The examples of the manual's page audit.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE ROLE regress_job IN ROLE incql_writer;
CREATE ROLE regress_lead IN ROLE incql_approver;
CREATE TABLE old_orders AS SELECT n AS id, n % 3 + 1 AS day, 5 AS amount FROM generate_series(1, 30) AS n;
CREATE TABLE new_orders AS SELECT * FROM old_orders WHERE id NOT IN (24, 25);
GRANT SELECT ON old_orders, new_orders TO regress_job;
SET ROLE regress_job;
SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', '{id}', '{day}');
RESET ROLE;
INSERT INTO new_orders SELECT * FROM old_orders WHERE id = 24;
SET ROLE regress_job;
SELECT outcome FROM incql.verify('orders');
SET ROLE regress_lead;
SELECT incql.waive('orders/day=2', reason => 'test order purged', evidence => 'TICKET-412') > 0 AS waived;
RESET ROLE;

SELECT incql.seal() AS checkpoint \gset

SELECT count(*) AS findings FROM incql.audit(:'checkpoint');

SELECT recorded_at, recorded_by, kind, assertion, reason FROM incql.removals ORDER BY id;

SELECT r.run_id, u.recorded_by, r.origin, u.profile, r.outcome, r.failed_leaves, r.rows_checked
FROM incql.run_results r JOIN incql.runs u ON u.id = r.run_id
WHERE r.assertion = 'orders' ORDER BY r.run_id;

SELECT scope, outcome, status, waived_by, reason, evidence FROM incql.waivers ORDER BY id;

ALTER TABLE incql.observations DISABLE TRIGGER ALL;
UPDATE incql.observations SET outcome = 'passed' WHERE outcome = 'failed' AND assurance = 'verified';
SELECT kind, records, count(*) FROM incql.audit(:'checkpoint') GROUP BY 1, 2 ORDER BY 1;

DROP TABLE old_orders, new_orders;
DROP ROLE regress_job, regress_lead;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
