-- What the model of the rule leaves out: contexts, coverage, diagnostics and the gate's words.
SELECT plan(37);

CREATE FUNCTION reasons(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE 'SELECT incql.' || call;
    RETURN NULL;
EXCEPTION WHEN SQLSTATE 'IQ030' THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END
$$;

SELECT clock_timestamp() AS undeclared \gset
SELECT new_run('t', 'monday') AS run \gset
SELECT incql.observe(:run, 't/1', 'complete', 'passed', 'verified', covered => 5, total => 5),
       incql.observe(:run, 't/2', 'complete', 'failed', 'verified', covered => 7, total => 7,
                     diagnostics => '[{"code": "late_file", "message": "m"}]'),
       incql.finish_run(:run, true), clock_timestamp() AS monday \gset
SELECT is(to_jsonb(p) - 'observation_ids', '{
    "assertion": "t", "scope": "t", "lifecycle": "complete", "outcome": "mixed", "assurance": "verified",
    "assurance_summary": "verified:2/2", "own_assurance": null, "evidence": "present", "depth": 0,
    "is_leaf": false, "leaves": 2, "attested_leaves": 0, "proven_leaves": 0, "sampled_leaves": 0,
    "unknown_leaves": 0, "verified_leaves": 2, "waived_leaves": 0, "combined_leaves": 0,
    "missing_leaves": 0, "passed_leaves": 1, "failed_leaves": 1, "mixed_leaves": 0, "errored_leaves": 0,
    "skipped_leaves": 0, "unsupported_leaves": 0, "undetermined_leaves": 0, "covered": 12, "total": 12,
    "revision": 1, "profile": "exact", "rule_version": 2, "diagnostics": [{"code": "late_file", "count": 1}],
    "context": {"revision": 1, "profile": "exact", "profile_version": 1, "source_snapshot": "monday",
                "target_snapshot": "t1", "watermark": null, "stream_position": null}}', 'a whole row')
FROM incql.project('t') p WHERE depth = 0;
SELECT is(diagnostics, '[{"code": "late_file", "message": "m"}]', 'a leaf has its diagnostics in full')
FROM incql.project('t') WHERE scope = 't/2';
SELECT context AS first_context FROM incql.project('t') WHERE depth = 0 \gset
SELECT results_eq(format($$SELECT * FROM incql.project('t', context => %L)$$, :'first_context'),
                  $$SELECT * FROM incql.project('t')$$, 'a row''s context reads back');
SELECT refuses($$SELECT incql.gate('t')$$, 'IQ030', 'the gate raises');
SELECT is(reasons($$gate('t')$$), 't/2: check "default" is complete, failed (verified).', 'with the reason');

SELECT verdict(new_run('t', 'tuesday'), 't/2', 'passed') \gset
SELECT is(state('t'), 'complete passed verified:2/2', 'a recheck replaces one partition');
SELECT is(codes('t'), '{spans_contexts}', 'and the root says that it spans contexts');
SELECT ok(covered = 5 AND total IS NULL, 'a total that leaves out a leaf is unknown')
FROM incql.project('t') WHERE depth = 0;
SELECT is(state('t', :'monday'), 'complete mixed verified:2/2', 'as_of reads the past');
SELECT is_empty($$SELECT FROM incql.project('t', context => '{"source_snapshot": null}') WHERE outcome = 'passed'$$,
                'a null in a context matches no named snapshot');
SELECT is(state('t/2', context => :'first_context'), 'superseded failed verified:1/1', 'so does a context');
SELECT is(state('t/1', context => :'first_context'), 'complete passed verified:1/1', 'not all of it replaced');
SELECT is(state('t', context => '{"source_snapshot": "never"}'), 'pending - missing:1/1', 'an unused context');
SELECT is_empty(format($$SELECT incql.project('t', %L)$$, as_of), 'before its declaration')
FROM unnest(ARRAY[:'undeclared', '-infinity']) as_of;
SELECT refuses(format($$SELECT incql.project('t', context => %L)$$, context), '22023', context)
FROM unnest(ARRAY['[]', '{"snapshot": "x"}', '{"revision": "1"}']) context;

SELECT ok(incql.gate('t', max_age => '1 hour', profile => 'exact') AND incql.gate('t', profile => 'exact@1'),
          'the gate opens under its profile');
SELECT ok(NOT incql.passes('t', profile => 'loose') AND NOT incql.passes('t', profile => 'exact@2'),
          'and no other');
SELECT is(reasons($$gate('t', max_age => '0')$$),
          E't/1: check "default" is older than max_age.\nt/2: check "default" is older than max_age.', 'max_age');
SELECT ok(NOT incql.passes('t', '{}'), 'nothing is accepted by an empty list');
SELECT refuses(format($$SELECT incql.passes('t', %L)$$, accept), '22004', 'accept has no NULL')
FROM unnest(ARRAY[NULL, '{verified,NULL}']) accept;
SELECT incql.observe(new_run('future'), 'future', 'complete', 'passed', 'verified', event_time => '2999-01-01') \gset
SELECT ok(NOT incql.passes('future', max_age => '0'), 'an event time in the future keeps nothing young');

SELECT incql.start_run('t', 's', 't', 'loose') AS run \gset
SELECT is(state('t'), 'pending - missing:1/1', 'evidence is not reused under another profile');
SELECT is(codes('t'), '{profile_not_exact}', 'a job''s own profile is not taken for exact');
SELECT verdict(:run, 't/1', 'failed'), incql.start_run('t', profile => 'exact') \gset
SELECT ok(NOT incql.passes('t'), 'going back to a profile revives no pass');
SELECT incql.declare_assertion('sides') \gset
SELECT verdict(incql.start_run('sides', 's', 't', source_profile => 'oracle'), 'sides', 'passed'),
       incql.start_run('sides') \gset
SELECT ok(incql.passes('sides'), 'a source profile stays until another is named');
SELECT incql.start_run('sides', source_profile => 'mysql') \gset
SELECT ok(NOT incql.passes('sides'), 'and its evidence is not reused under the other');

SELECT verdict(new_run('kinds'), 'kinds/1', 'unsupported', 'unknown') \gset
SELECT is(state('kinds/1'), 'complete unsupported unknown:1/1', 'unknown is neither missing nor failed');

SELECT verdict(new_run('shrinks'), 'shrinks/gone', 'failed'), new_run('shrinks') AS run \gset
SELECT incql.observe(:run, 'shrinks', 'complete', 'undetermined', 'unknown', expected_children => 0)
           AS declaration, verdict(:run, 'shrinks', 'passed') \gset
SELECT ok(incql.passes('shrinks'), 'a full run without the scope that failed');
SELECT is(codes('shrinks'), '{population_shrank}', 'says that it went');
SELECT incql.revoke(:declaration, 'it was no full run') \gset
SELECT is(state('shrinks/gone'), 'complete failed verified:1/1', 'unless its declaration is revoked');

SELECT new_run('many') AS run \gset
SELECT count(verdict(:run, 'many/' || n, 'failed')) FROM generate_series(1, 25) n \gset
SELECT matches(reasons($$gate('many')$$), E'^([^\n]+\n){10}And 17 more.$', 'ten reasons are shown');

SELECT bag_eq('SELECT s::text FROM incql.current_state s',
              'SELECT incql.project(name)::text FROM incql.assertions', 'the view is project() of all');
BEGIN READ ONLY;
SELECT incql.passes('shrinks') AS passes, count(*) AS scopes FROM incql.current_state \gset
COMMIT;
SELECT ok(NOT :'passes' AND :scopes > 25, 'reading needs no write');

SELECT * FROM finish();
