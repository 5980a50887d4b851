-- The scripts in this folder, in order, put rows into every table of records.
SELECT incql.declare_assertion('reported', 'the copy is whole', '{a,b}', required_checks => '{rows}');
SELECT incql.declare_assertion_set('everything', '{reported}');
SELECT incql.declare_snapshot('a@1', 'the source''s DBA', '2026-06-20 10:00+00', 'connector_attested');
SELECT incql.declare_capability('copier', 'canonical_digest');
SELECT incql.start_run('reported', 'a@1', 'b@1', adapter => 'copier') AS run \gset
SELECT incql.record_execution('nightly copy', 'succeeded', :run, inputs => '{a}', outputs => '{b}') AS job \gset
SELECT incql.declare_quality_assertion('has_id', 'b', 'id is not null', '{id}') AS quality \gset
SELECT incql.observe_quality(:quality, 'passed', '{"nulls": 0}', execution => :job) AS status \gset
SELECT incql.observe(:run, 'reported/day=1', 'complete', 'passed', 'verified', 'rows',
                     covered => 5, total => 5, quality_observation => :status, execution => :job);
SELECT incql.observe(:run, 'reported/day=2', 'complete', 'failed', 'verified', 'rows',
                     fingerprint => 'f', idempotency_key => 'k', diagnostics => '[{"code": "late"}]');
SELECT incql.revoke(incql.observe(:run, 'reported/day=1', 'complete', 'failed', 'attested', 'extra'),
                    E'a "slip",\twith\\odd\ntext');
SELECT incql.finish_run(:run, covers_all => true);
SELECT incql.waive('reported/day=2', 'known gap', 'TICKET-1', expires_at => '2999-01-01+00');
