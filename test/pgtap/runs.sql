-- Snapshots, runs, and the records that evidence links to.
SELECT plan(40);

SELECT incql.declare_snapshot('ops@1', 'the DBA', '2026-06-20 10:00+00', 'connector_attested',
                              'ops-db', 'lsn 0/16') AS snapshot \gset
SELECT is(incql.declare_snapshot('ops@1', 'the DBA', '2026-06-20 10:00+00', 'connector_attested',
                                 'ops-db', 'lsn 0/16'), :snapshot::bigint, 'a snapshot, declared again');
SELECT refuses(format('SELECT incql.declare_snapshot(%s)', arguments), code, arguments) FROM (VALUES
    ($$'ops@1', 'someone else'$$, '42710'), ($$'x', capture_basis => 'internally_computed'$$, '42501'),
    ($$'x', kind => 'photo'$$, '22023'), ($$'x', diagnostics => '{}'$$, '22023'), ('NULL', '22004')
) AS refused (arguments, code);

SELECT incql.declare_assertion('t') \gset
SET ROLE a_verifier;
SELECT incql.start_run('t', 'ops@1', 'dw@1', source_commitment => 'sha256:ab', adapter => 'copier',
                       binding => '{"batch": 7}') AS run \gset
SELECT results_eq($$SELECT name COLLATE "default", kind, capture_basis::text FROM incql.snapshots ORDER BY id$$,
                  $$VALUES ('ops@1', 'snapshot', 'connector_attested'), ('dw@1', 'snapshot', 'user_declared'),
                           ('sha256:ab', 'commitment', 'user_declared')$$, 'new names are user_declared');
SELECT results_eq('SELECT owner, status, ended_at, binding FROM incql.run_history',
                  $$VALUES ('a_verifier', 'open', NULL::timestamptz, '{"batch": 7}'::jsonb)$$, 'an open run');
SELECT refuses(format($$SELECT incql.start_run('t', %s)$$, arguments), '22023', arguments)
FROM unnest(ARRAY[$$watermark => 'infinity'$$, 'stream_position => -1', $$''$$, $$profile => ''$$]) arguments;

SELECT incql.record_execution('copy', 'succeeded', :run) AS job,
       incql.declare_quality_assertion('has_id', 'dw', 'id is not null') AS quality \gset
SELECT incql.observe_quality(:quality, 'passed', execution => :job) AS status \gset
SELECT is(state('t'), 'pending - missing:1/1', 'neither a job''s success nor a quality status is evidence');
SELECT is(incql.declare_quality_assertion('has_id', 'dw', 'id is not null'), :quality::bigint,
          'a quality assertion, declared again');
SELECT is(execution_ids, ARRAY[:job::bigint], 'the run lists its executions') FROM incql.run_history;
SELECT incql.observe(:run, 't/1', 'complete', 'passed', 'attested', quality_observation => :status,
                     execution => :job) AS linked \gset
SELECT is((quality_observation_id, execution_id, source_snapshot, source_commitment)::text,
          format('(%s,%s,ops@1,sha256:ab)', :status, :job), 'an observation has its links and its run''s context')
FROM incql.observations WHERE id = :linked;
SELECT refuses('SELECT incql.' || call, code, call) FROM (VALUES
    ($$record_execution('copy', 'passed')$$, '22023'), ($$record_execution('copy', 'failed', 999)$$, '42704'),
    ($$observe_quality(999, 'passed')$$, '42704'), ($$observe_quality(1, 'succeeded')$$, '22023'),
    ($$declare_capability('copier', 'magic')$$, '22023'),
    ($$declare_capability('copier', 'snapshot_capture', 'mostly')$$, '22023'),
    ('finish_run(999)', '42704'), ('finish_run(NULL)', '22004'), ($$finish_run(1, status => 'done')$$, '22023'),
    ($$finish_run(1, true, 'errored')$$, '22023')
) AS refused (call, code);

SELECT incql.declare_capability('copier', 'snapshot_capture', 'unknown') \gset
SELECT refuses(format($$SELECT verdict(%s, 't/1', 'passed')$$, :run), 'IQ011',
               'an adapter of unknown capability cannot verify');
SELECT incql.declare_capability('copier', 'snapshot_capture') \gset
SELECT lives_ok(format($$SELECT verdict(%s, 't/1', 'passed')$$, :run), 'its latest declaration counts');

RESET ROLE;
SELECT refuses(format(call, :run), '42501', 'not even a superuser writes to another''s run: ' || call)
FROM unnest(ARRAY[$$SELECT verdict(%s, 't', 'passed')$$, 'SELECT incql.finish_run(%s)',
                  $$SELECT incql.record_execution('j', 'failed', %s)$$]) call;
SET ROLE a_verifier;
SELECT incql.finish_run(:run) \gset
SELECT ok(status = 'complete' AND ended_at >= started_at, 'an ended run') FROM incql.run_history;
SELECT lives_ok(format('SELECT incql.finish_run(%s)', :run), 'may be ended again');
SELECT refuses(format('SELECT incql.finish_run(%s, true)', :run), 'IQ021', 'but declares nothing more');
SELECT refuses(format($$SELECT verdict(%s, 't/2', 'passed')$$, :run), 'IQ021', 'and takes no observation');

SELECT new_run('deep') AS run \gset
SELECT count(verdict(:run, scope, 'passed')) FROM unnest('{deep/a/1,deep/a/2,deep/b}'::text[]) scope \gset
SELECT incql.finish_run(:run, true), incql.finish_run(:run, true) \gset
SELECT results_eq(format('SELECT scope::text COLLATE "default", expected_children::integer FROM incql.observations
                          WHERE run_id = %s AND check_name = ''population'' ORDER BY id', :run),
                  $$VALUES ('deep', 2), ('deep/a', 2)$$, 'covers_all declares each parent, once');

SELECT new_run('short') AS run \gset
SELECT incql.observe(:run, 'short', 'running', 'undetermined', 'unknown', 'population', expected_children => 2),
       verdict(:run, 'short/1', 'passed'), incql.finish_run(:run, covers_all => true) \gset
SELECT is(state('short'), 'running undetermined verified:1/2, missing:1/2',
          'covers_all does not hide a child that the run announced');
SELECT incql.finish_run(new_run('idle'), covers_all => true) \gset
SELECT ok(NOT incql.passes('idle'), 'nor pass a run that reported nothing');

SELECT new_run('deep') AS run \gset
SELECT incql.observe(:run, 'deep', 'running', 'undetermined', 'unknown', 'population'),
       verdict(:run, 'deep/b', 'passed'), incql.finish_run(:run, status => 'errored') \gset
SELECT is(state('deep'), 'blocked mixed verified:1/1', 'a full run that errored is not running');
SELECT new_run('deep') AS run \gset
SELECT incql.observe(:run, 'deep', 'pending', 'undetermined', 'unknown', 'population'),
       incql.finish_run(:run, status => 'cancelled') \gset
SELECT is(state('deep'), 'blocked - missing:1/1', 'nor is one that was cancelled');

SELECT * FROM finish();
