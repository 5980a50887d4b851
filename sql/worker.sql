-- The examples of docs/worker.md, docs/async.md and docs/bi.md.
CREATE EXTENSION pg_incql_evidence;
\pset null -

SELECT incql.declare_assertion('events');
SELECT incql.start_run('events', 'kafka@1041', 'lake@77') AS run \gset
INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)
SELECT :run, 'events/shard=' || shard, 'complete', 'passed', 'verified'
FROM generate_series(1, 500) AS shard;
SELECT id, scope, outcome FROM incql.events(:run, after => 498);

-- Its state depends on whether the server preloads the library.
SELECT state, backlog, last_error FROM incql.worker_status \gset
SELECT incql.refresh() \gset
SELECT backlog FROM incql.worker_status;
SELECT scope, lifecycle, outcome, assurance_summary FROM incql.current_state
WHERE assertion = 'events' AND depth = 0;
SELECT * FROM incql.check_stored_state();
SELECT incql.rebuild('events');

CREATE SCHEMA ops;
CREATE SCHEMA dw;
CREATE TABLE ops.orders AS
SELECT n AS order_id, date '2026-06-01' + n % 20 AS order_date FROM generate_series(1, 1000) n;
CREATE TABLE dw.orders AS TABLE ops.orders;

SELECT incql.submit('orders', source => 'ops.orders', target => 'dw.orders',
                    key => '{order_id}', partition_by => '{order_date}') AS run \gset
SELECT incql.wait(:run, timeout => '10 minutes');
SELECT lifecycle, outcome, assurance_summary FROM incql.current_state
WHERE assertion = 'orders' AND scope = 'orders';
SELECT run_id, phase, scopes_done, scopes_total, percent_done, estimated_end, waiting_because
FROM incql.run_progress;
SELECT incql.cancel(:run);

SELECT incql.declare_assertion('stock') \gset
SELECT incql.start_run('stock', 'erp@1', 'dw@1') AS run \gset
COPY incql.intake (run, scope, lifecycle, outcome, assurance, check_name) FROM stdin (FORMAT csv);
3,stock/site=north,complete,passed,verified,rows
3,stock/site=south,complete,failed,verified,rows
3,stock/site=west,complete,failed,attested,count
\.
SELECT incql.finish_run(:run, covers_all => true) \gset
SELECT incql.waive('stock/site=west', 'recount due', 'TICKET-9', expires_at => now() + '3 days') \gset

SELECT assertion, lifecycle, outcome, assurance_summary, last_run_status FROM incql.assertion_status
ORDER BY assertion;
SELECT scope, failing_checks, is_waived FROM incql.failing_scopes WHERE assertion = 'stock' ORDER BY scope;
SELECT scope, reason, is_expiring FROM incql.open_waivers;
SELECT outcome, assurance, sum(observations) FROM incql.daily_history
WHERE assertion = 'stock' AND day >= current_date - 30 GROUP BY outcome, assurance ORDER BY 1, 2;

DROP TABLE ops.orders, dw.orders;
DROP SCHEMA ops, dw;
DROP EXTENSION pg_incql_evidence;
