SELECT plan(24);

CREATE TABLE src AS SELECT n AS id, n % 3 AS part FROM generate_series(1, 30) n;
CREATE TABLE tgt AS TABLE src;
CREATE TABLE none_a (id integer);
CREATE TABLE none_b (id integer);
DO $$ BEGIN
    PERFORM incql.verify('thirty', 'src', 'tgt', '{id}', '{part}');
    PERFORM incql.verify('again', 'src', 'tgt');
    PERFORM incql.verify('empty', 'none_a', 'none_b');
    PERFORM incql.declare_assertion_set('all', '{thirty,again,empty}');
    PERFORM verdict(new_run('uncounted'), 'uncounted', 'passed');
END $$;

SELECT ok(incql.passes('empty'), 'two empty tables pass');
SELECT ok(incql.passes('empty', min_rows => 0), 'also with min_rows of 0');
SELECT ok(NOT incql.passes('empty', min_rows => 1), 'but not when a row is required');
SELECT ok(incql.passes('thirty', min_rows => 30), 'partitions add up');
SELECT ok(NOT incql.passes('thirty', min_rows => 31), 'and are counted once');
SELECT ok(incql.passes('all', min_rows => 60), 'the members of a set add up');
SELECT ok(NOT incql.passes('all', min_rows => 61), 'and no further');
SELECT ok(NOT incql.passes('uncounted', min_rows => 1), 'a job that reports no count has shown no row');
SELECT refuses($$SELECT incql.gate('empty', min_rows => 1)$$, 'IQ030', 'gate() raises');
SELECT refuses($$SELECT incql.passes('empty', min_rows => -1)$$, '22023', 'a negative number is refused');

CREATE FUNCTION reported(name text, severity text, outcome text, assurance text DEFAULT 'verified')
RETURNS void LANGUAGE sql AS $$
    SELECT incql.declare_assertion(name, severity => severity);
    SELECT verdict(new_run(name), name, outcome, assurance);
$$;
DO $$ BEGIN
    PERFORM reported('minor', 'Warning', 'failed');
    PERFORM reported('major', 'error', 'failed');
    PERFORM reported('plain', NULL, 'failed');
    PERFORM reported('broken', 'warning', 'errored', 'unknown');
    PERFORM reported('hearsay', 'warning', 'failed', 'attested');
    PERFORM incql.declare_assertion('silent', severity => 'warning');
    PERFORM incql.declare_assertion_set('mild', '{thirty,minor}');
    PERFORM incql.declare_assertion_set('grave', '{major,minor,plain}');
END $$;

SELECT ok(NOT incql.passes('minor'), 'a failed warning closes the gate');
SELECT ok(incql.passes('minor', ignore_severities => '{warning,info}'), 'unless it is ignored, in any case');
SELECT ok(NOT incql.passes('major', ignore_severities => '{warning}'), 'another severity still closes it');
SELECT ok(NOT incql.passes('plain', ignore_severities => '{warning}'), 'and so does none');
SELECT ok(NOT incql.passes('broken', '{verified,unknown}', ignore_severities => '{warning}'), 'an error is no failure');
SELECT ok(NOT incql.passes('silent', ignore_severities => '{warning}'), 'nor is missing evidence');
SELECT ok(NOT incql.passes('hearsay', ignore_severities => '{warning}'), 'the label must still be accepted');
SELECT ok(NOT incql.passes('minor', max_age => '0', ignore_severities => '{warning}'), 'and the evidence young');
SELECT ok(incql.passes('mild', ignore_severities => '{warning}'), 'a member has its own severity');
SELECT ok(NOT incql.passes('grave', ignore_severities => '{warning,error}'), 'which does not pass to the next');
SELECT ok(incql.passes('thirty', unchanged => NULL, min_rows => NULL, ignore_severities => NULL), 'NULL leaves each out');
SELECT throws_ok($$SELECT incql.passes('minor', ignore_severities => '{NULL}')$$, '22004');

DELETE FROM tgt WHERE id = 1;
SELECT incql.verify('thirty') \gset
BEGIN;
SELECT incql.submit('again') AS passing, incql.submit('thirty') AS failing \gset
SELECT is(ARRAY(SELECT reasons FROM incql.gate_status WHERE assertion IN ('again', 'thirty') ORDER BY assertion),
          ARRAY['again: it is pending, at missing:1/1',
                E'thirty/part=1: check "rows" is complete, failed (verified)\nthirty: it is running, at verified:1/1'],
          'a queued run is one reason');
SELECT incql.cancel(:passing) AS passing, incql.cancel(:failing) AS failing \gset
SELECT matches(reasons, E'errored \\(unknown\\)\nthirty: its run ended early, at verified:1/1$',
               'and one that has ended early is not said to be blocked')
FROM incql.gate_status WHERE assertion = 'thirty';
COMMIT;

SELECT * FROM finish();
