-- The examples of the manual's page projection.md
CREATE EXTENSION pg_incql_evidence;

SELECT incql.declare_assertion('stock') \gset
SELECT incql.start_run('stock', 'monday', 'monday') AS run \gset
SELECT incql.observe(:run, 'stock/north', 'complete', 'passed', 'verified'),
       incql.observe(:run, 'stock/south', 'complete', 'failed', 'verified'),
       incql.observe(:run, 'stock/west', 'complete', 'passed', 'verified') \gset
SELECT incql.finish_run(:run, covers_all => true) \gset

SELECT incql.start_run('stock', 'tuesday', 'tuesday') AS run \gset
SELECT incql.observe(:run, 'stock', 'running', 'undetermined', 'unknown', 'population', expected_children => 2),
       incql.observe(:run, 'stock/north', 'complete', 'passed', 'verified') \gset
SELECT scope, lifecycle, outcome FROM incql.project('stock');

SELECT incql.observe(:run, 'stock/west', 'complete', 'passed', 'verified') \gset
SELECT scope, lifecycle, outcome, jsonb_path_query_array(diagnostics, '$.code') AS codes FROM incql.project('stock');

SELECT incql.declare_assertion('prices') \gset
SELECT incql.start_run('prices', 'monday', 'monday') AS run \gset
SELECT incql.observe(:run, 'prices', 'complete', 'passed', 'verified') \gset
SELECT incql.observe(:run, 'prices', 'complete', 'passed', 'attested') \gset
SELECT outcome, assurance_summary FROM incql.project('prices');

SELECT incql.start_run('prices', 'tuesday', 'tuesday') AS run \gset
SELECT incql.observe(:run, 'prices', 'complete', 'passed', 'attested') \gset
SELECT outcome, assurance_summary FROM incql.project('prices');

SELECT incql.observe(:run, 'prices', 'complete', 'failed', 'verified') \gset
SELECT incql.start_run('prices', 'wednesday', 'wednesday') AS run \gset
SELECT incql.observe(:run, 'prices', 'complete', 'passed', 'attested') \gset
SELECT outcome, assurance_summary FROM incql.project('prices');

SELECT incql.declare_assertion('clicks') \gset
SELECT incql.observe(incql.start_run('clicks', stream_position => 100), 'clicks', 'complete', 'failed', 'verified') \gset
SELECT incql.observe(incql.start_run('clicks', stream_position => 90), 'clicks', 'complete', 'passed', 'verified') \gset
SELECT outcome, incql.passes('clicks') FROM incql.project('clicks');

SELECT incql.observe(incql.start_run('clicks', stream_position => 120), 'clicks', 'complete', 'passed', 'verified') \gset
SELECT outcome, incql.passes('clicks') FROM incql.project('clicks');

DROP EXTENSION pg_incql_evidence;
