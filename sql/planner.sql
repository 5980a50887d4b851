CREATE EXTENSION pg_incql_evidence;
CREATE TABLE operational_orders (order_id int PRIMARY KEY, amount numeric);
CREATE TABLE analytics_orders (LIKE operational_orders INCLUDING INDEXES);
INSERT INTO operational_orders VALUES (1, 10), (2, 20);
INSERT INTO analytics_orders TABLE operational_orders;

SELECT planned_step, subject, assurance, source, required_for, required_assurance
FROM incql.plan_verification('orders', 'verified', 'operational_orders', 'analytics_orders',
                             key => '{order_id}', options => '{"comparison": "keyed"}');

SELECT incql.explain_verification('orders', costs => false);

SELECT outcome, assurance_summary FROM incql.verify('orders');

SELECT outcome, evidence FROM incql.verify('orders', options => '{"coverage": "counts"}');

SELECT outcome, jsonb_path_query_array(diagnostics, '$.code') FROM incql.verify('orders', assurance => 'proven');

SELECT lifecycle FROM incql.verify('orders', options => '{"weak_precondition": "ask"}');
SELECT incql.approve_run(run_id, 'the loader makes the key') FROM incql.pending_approvals;
SELECT lifecycle, outcome FROM incql.verify('orders', options => '{"weak_precondition": "ask"}');

DROP TABLE operational_orders, analytics_orders;
DROP EXTENSION pg_incql_evidence;
