-- What observe() refuses, retries and corrections.
SELECT plan(52);
SET ROLE a_verifier;

SELECT incql.declare_assertion('t') \gset
SELECT incql.start_run('t') AS bare, new_run('t') AS run \gset
SELECT count(*) AS snapshots FROM incql.snapshots \gset

SELECT refuses(format($$SELECT incql.observe(%s, 't', 'complete', 'passed', %s)$$, :bare, arguments),
               code, regexp_replace(arguments, '\s+', ' ', 'g')) FROM (VALUES
    ($$'verified'$$, 'IQ010'),
    ($$'verified', source_snapshot => 'new'$$, 'IQ010'),
    ($$'verified', target_snapshot => 'new', watermark => now()$$, 'IQ010'),
    ($$'verified', stream_position => 1, covered => 1, total => 2$$, 'IQ011'),
    ($$'verified', stream_position => 1, total => 2$$, 'IQ011'),
    ($$'verified', stream_position => 1, covered => 2$$, 'IQ011'),
    ($$'verified', stream_position => 1, basis => 'row_digest'$$, 'IQ012'),
    ($$'verified', 'Checksum', stream_position => 1, digest_algorithm => ''$$, 'IQ012'),
    ($$'waived'$$, 'IQ013'), ($$'proven'$$, 'IQ014'), ('NULL', '22004'),
    ($$'attested', finality => 'revoked'$$, 'IQ022'),
    ($$'attested', supersedes => 999$$, '42704'),
    ($$'attested', execution => 999$$, '42704'),
    ($$'attested', quality_observation => 999$$, '42704'),
    ($$'attested', covered => 3, total => 2$$, '22023'),
    ($$'attested', expected_children => -1$$, '22023'),
    ($$'attested', expected_children => 1000000001$$, '54000'),
    ($$'attested', event_time => 'infinity'$$, '22023'),
    ($$'attested', ''$$, '22023'),
    ($$'attested', idempotency_key => repeat('k', 3000)$$, '54000'),
    ($$'attested', evidence => '{NULL}'$$, '22004'),
    ($$'attested', diagnostics => '[{"message": "no code"}]'$$, '22023'),
    ($$'attested', diagnostics => '"text"'$$, '22023'),
    ($$'attested', diagnostics => (SELECT jsonb_agg('{"code": "c"}'::jsonb)
                                   FROM generate_series(1, 5000))$$, '54000')
) AS refused (arguments, code);
SELECT refuses(format($$SELECT verdict(%s, %L, 'failed', 'verified', %L)$$, run, scope, check_name), code, what)
FROM (VALUES (:run, 'tt', NULL, '22023', 'a scope of another assertion'),
             (:run, 't//1', NULL, '22P02', 'a malformed scope'),
             (:run, 't', 'population', '22023', 'a failure that would not count'),
             (999, 't', NULL, '42704', 'an unknown run')) AS refused (run, scope, check_name, code, what);
SELECT is_empty('TABLE incql.observations', 'no refusal stored an observation');
SELECT is(count(*), :snapshots::bigint, 'or a snapshot') FROM incql.snapshots;

SELECT lives_ok(format($$SELECT incql.observe(%s, 't/ok', 'complete', 'passed', %s)$$, :bare, arguments),
                regexp_replace(arguments, '\s+', ' ', 'g'))
FROM unnest(ARRAY[$$'attested', basis => 'row_digest'$$, $$'sampled', covered => 1, total => 9$$,
                  $$'verified', stream_position => 0, covered => 0, total => 0$$,
                  $$'verified', 'digest', source_snapshot => 'a', target_snapshot => 'b',
                    digest_algorithm => 'md5-sum'$$]) arguments;
SELECT incql.declare_assertion('one', subjects => '{dw}') \gset
SELECT lives_ok($$SELECT verdict(incql.start_run('one', 'dw@1'), 'one', 'passed')$$,
                'one subject needs one snapshot');

PREPARE keyed(bigint, text) AS
SELECT incql.observe($1, 't/k', 'complete', $2, 'attested', idempotency_key => 'k');
EXECUTE keyed(:run, 'passed') \gset
SELECT results_eq(format($$EXECUTE keyed(%s, 'passed')$$, :run), ARRAY[:observe::bigint], 'a retry');
SELECT refuses(format($$EXECUTE keyed(%s, 'failed')$$, :run), 'IQ020', 'the key with another claim');
SELECT results_ne(format($$EXECUTE keyed(%s, 'passed')$$, :bare), ARRAY[:observe::bigint],
                  'each run has its own keys');
SELECT incql.finish_run(:run) \gset
SELECT results_eq(format($$EXECUTE keyed(%s, 'passed')$$, :run), ARRAY[:observe::bigint],
                  'a retry after the run has ended');
SELECT is(count(*), 1::bigint, 'all stored one row') FROM incql.observations WHERE run_id = :run;

SELECT new_run('c') AS run \gset
SELECT verdict(:run, 'c', 'failed') AS failure \gset
SELECT verdict(:run, 'c', 'passed', 'attested') \gset
SELECT is(state('c'), 'complete mixed attested+verified:1/1', 'an attestation does not lift a checked failure');
SELECT refuses(format($$SELECT incql.observe(%s, %L, 'complete', 'passed', 'attested', %L, supersedes => %s)$$,
                      :run, scope, check_name, :failure), 'IQ022', 'a correction keeps scope and check')
FROM (VALUES ('c/1', NULL), ('c', 'other')) AS elsewhere (scope, check_name);
SELECT incql.observe(:run, 'c', 'complete', 'passed', 'attested', supersedes => :failure) AS correction \gset
SELECT is(state('c'), 'complete passed attested:1/1', 'a correction does');
SELECT is(superseded_by, :correction::bigint, 'the history shows it') FROM incql.history WHERE id = :failure;
SELECT refuses(format($$SELECT incql.revoke(%s, ' ')$$, :correction), 'IQ022', 'a revocation needs a reason');
SELECT incql.revoke(:correction, 'wrong table') AS revocation \gset
SELECT is(state('c'), 'pending - missing:1/1', 'and brings nothing back');
SELECT is(incql.revoke(:correction, 'again'), :revocation::bigint, 'it may be retried');
SELECT refuses(format($$SELECT incql.revoke(%s, 'undo')$$, :revocation), 'IQ022', 'but not undone');

SELECT new_run('r') AS run \gset
SELECT verdict(:run, 'r', 'failed'), verdict(:run, 'r', 'passed', check_name => 'other') \gset
SELECT incql.revoke(verdict(:run, 'r', 'passed'), 'a slip') \gset
SELECT ok(NOT incql.passes('r'), 'a revoked recheck leaves the gate closed');
SELECT is(codes('r'), '{check_missing,recheck_revoked}', 'and says why');

SELECT * FROM finish();
