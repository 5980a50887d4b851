-- The worked examples of RFC 042.
SELECT plan(14);

SELECT incql.declare_assertion('orders', subjects => '{operational_orders,analytics_orders}') \gset
SELECT incql.start_run('orders', 'operational:1', 'analytics:1') AS run \gset
SELECT incql.observe(:run, 'orders', 'running', 'mixed', 'attested') \gset
SELECT is(state('orders'), 'running mixed attested:1/1', 'an external fact comes first');

SELECT incql.observe(:run, 'orders/order_date=2026-06-18', 'complete', 'passed', 'verified') \gset
SELECT incql.observe(:run, 'orders/order_date=2026-06-19', 'complete', 'failed', 'verified') AS failure \gset
SELECT incql.waive('orders/order_date=2026-06-19', 'test orders purged', 'TICKET-412') \gset
SELECT is(state('orders/order_date=2026-06-18'), 'complete passed verified:1/1', 'a match');
SELECT is(state('orders/order_date=2026-06-19'), 'complete failed waived:1/1', 'a waived mismatch');
SELECT is(state('orders'), 'running mixed verified:1/2, waived:1/2', 'more partitions may come');
SELECT is(codes('orders'), '{population_undeclared}', 'and the projection says so');

SELECT incql.finish_run(:run, covers_all => true) \gset
SELECT is(state('orders'), 'complete mixed verified:1/2, waived:1/2', 'the RFC''s projection');
SELECT results_eq(format('SELECT outcome::text, assurance::text FROM incql.observations WHERE id = %s', :failure),
                  $$VALUES ('failed', 'verified')$$, 'the waiver does not rewrite the failure');
SELECT ok(NOT incql.passes('orders'), 'waived is not verified');
SELECT ok(incql.passes('orders', '{verified,waived}'), 'unless the caller accepts it');

SELECT incql.declare_assertion('stream') \gset
SELECT incql.start_run('stream', 'log:1', 'table:1', watermark => '2026-06-20T10:15:00Z') AS run \gset
SELECT incql.observe(:run, 'stream', 'running', 'mixed', 'sampled', covered => 37, total => 400) \gset
SELECT is(state('stream'), 'running mixed sampled:1/1', 'a sample at a watermark');
SELECT results_eq($$SELECT covered, total, context ->> 'watermark' FROM incql.project('stream')$$,
                  $$VALUES (37::bigint, 400::bigint, '2026-06-20T10:15:00+00:00')$$, 'with its coverage');
SELECT clock_timestamp() AS before_upgrade \gset
SELECT incql.observe(:run, 'stream', 'complete', 'passed', 'verified', covered => 400, total => 400) \gset
SELECT is(state('stream'), 'complete passed verified:1/1', 'later evidence upgrades it');
SELECT is(state('stream', :'before_upgrade'), 'running mixed sampled:1/1', 'and the past stays');
SELECT refuses(format($$SELECT incql.observe(%s, 'stream', 'complete', 'passed', 'proven')$$, :run),
               'IQ014', 'only a checked proof yields proven');

SELECT * FROM finish();
