SELECT plan(30);

CREATE FUNCTION status(waiver bigint) RETURNS text LANGUAGE sql
RETURN (SELECT status FROM incql.waivers WHERE id = waiver);
CREATE FUNCTION rerun(fingerprint text) RETURNS bigint LANGUAGE sql
RETURN incql.observe(new_run('t'), 't/bad', 'complete', 'failed', 'verified', fingerprint => fingerprint);

SELECT new_run('t') AS run \gset
SELECT verdict(:run, 't/good', 'passed'), verdict(:run, 't/bad', 'failed'), incql.finish_run(:run, true) \gset
SELECT rerun('f1') AS failure \gset
SELECT refuses(format('SELECT incql.waive(%s)', arguments), code, arguments) FROM (VALUES
    ($$'t/bad', ' ', 'e'$$, 'IQ013'), ($$'t/bad', 'r', NULL$$, 'IQ013'), ($$'t/bad', 'r', 'e', ''$$, 'IQ013'),
    ($$'t/bad', 'r', 'e', expires_at => now()$$, '22023'), ($$'t/good', 'r', 'e'$$, 'IQ023'),
    ($$'t', 'r', 'e'$$, 'IQ023'), ($$'t/unseen', 'r', 'e'$$, 'IQ023'), ($$'u/1', 'r', 'e'$$, '42704'),
    ($$NULL, 'r', 'e'$$, '22004')
) AS refused (arguments, code);
SELECT is_empty('TABLE incql.waivers', 'no refusal stored a waiver');

SET ROLE an_approver;
SELECT incql.waive('t/bad', 'purged', 'TICKET-1') AS waiver \gset
SELECT is(incql.waive('t/bad', 'purged', 'TICKET-1'), :waiver::bigint, 'a retry stores no second waiver');
RESET ROLE;
SELECT results_eq('SELECT status, outcome::text, reason, source, evidence, waived_by, waived_observations
                   FROM incql.waivers',
                  format($$VALUES ('applies', 'failed', 'purged', 'an_approver', 'TICKET-1', 'an_approver',
                                   ARRAY[%s::bigint])$$, :failure), 'who waived what, and why');
SELECT rerun('f1') \gset
SELECT is(state('t'), 'complete mixed verified:1/2, waived:1/2', 'it survives the same discrepancy');
SELECT rerun('f2') \gset
SELECT is(state('t/bad') || ' ' || status(:waiver), 'complete failed verified:1/1 lapsed', 'and no other');
SELECT is(codes('t'), '{waiver_lapsed}', 'which the root shows');
SELECT rerun('f1') \gset
SELECT refuses(format($$SELECT incql.observe(new_run('t'), 't/bad', 'complete', 'passed', 'attested',
                                             'waiver', supersedes => %s)$$, :waiver),
               'IQ022', 'a waiver is not superseded');
SELECT incql.revoke(:waiver, 'not purged after all') \gset
SELECT is(state('t/bad') || ' ' || status(:waiver), 'complete failed verified:1/1 revoked', 'but revoked');

SELECT incql.waive('t/bad', 'r', 'e', 'the board', now() + '1 hour') AS waiver \gset
SELECT is(source || ' ' || waived_by, 'the board postgres', 'a source never hides the role')
FROM incql.waivers WHERE id = :waiver;
SELECT is(state('t/bad', now() + '59 min'), 'complete failed waived:1/1', 'before it expires');
SELECT is(state('t/bad', now() + '61 min'), 'complete failed verified:1/1', 'and after');
SELECT incql.revoke(:waiver, 'too long') \gset
SELECT incql.waive('t/bad', 'r', 'e', expires_at => clock_timestamp() + '0.5 s') AS waiver \gset
SELECT pg_sleep(0.5) \gset
SELECT ok(status(:waiver) = 'expired' AND NOT incql.passes('t', '{verified,waived}'), 'expiry needs no write');
SELECT is(codes('t/bad'), '{waiver_expired}', 'and is explained');

SELECT incql.declare_assertion('weak', required_checks => '{count,rows}') \gset
SELECT new_run('weak') AS run \gset
SELECT verdict(:run, 'weak', 'passed', check_name => 'count'), incql.waive('weak', 'no time', 'e') \gset
SELECT is(state('weak'), 'complete skipped waived:1/1', 'a missing check can be waived');
SELECT verdict(:run, 'weak', 'passed', 'attested', 'rows'), incql.waive('weak', 'trusted', 'e') \gset
SELECT is(state('weak'), 'complete passed waived:1/1', 'and weaker evidence');
SELECT ok(incql.passes('weak', '{attested,verified}'), 'which still passes where it is accepted');
SELECT verdict(:run, 'weak', 'passed', 'attested', 'other') \gset
SELECT is(state('weak'), 'complete passed waived:1/1', 'a weak pass of another check leaves that waiver in force');
SELECT verdict(:run, 'weak', 'passed', 'attested', 'rows') \gset
SELECT is(state('weak') || codes('weak')::text, 'complete passed attested+verified:1/1{}', 'a new one of the same check ends it');
SELECT incql.waive('weak', 'trusted again', 'e') \gset
SELECT verdict(:run, 'weak', 'passed', check_name => 'rows'), verdict(:run, 'weak', 'passed', check_name => 'other') \gset
SELECT is(state('weak'), 'complete passed verified:1/1', 'and so does checking all that was weak');

SELECT new_run('carried') AS run \gset
SELECT verdict(:run, 'carried/1', 'failed'), incql.waive('carried/1', 'r', 'e'), new_run('carried') AS run \gset
SELECT incql.observe(:run, 'carried', 'running', 'undetermined', 'unknown', expected_children => 2),
       verdict(:run, 'carried/2', 'passed') \gset
SELECT is(state('carried'), 'running mixed verified:1/2, waived:1/2',
          'an earlier run''s waived failure does not complete a new run');

SELECT new_run('p') AS run \gset
SELECT verdict(:run, 'p', 'failed'), verdict(:run, 'p/1', 'failed'), incql.finish_run(:run, true),
       incql.waive('p', 'r', 'e') \gset
SELECT ok(NOT incql.passes('p', '{verified,waived}'), 'a parent''s waiver does not reach below it');

SELECT * FROM finish();
