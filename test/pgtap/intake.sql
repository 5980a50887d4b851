SELECT plan(27);
SET ROLE a_verifier;
SELECT incql.declare_assertion('t'), incql.declare_assertion('u') \gset
SELECT incql.declare_assertion_set('both', '{t,u}') \gset
SELECT incql.start_run('both', 's', 't') AS run \gset

SELECT is(ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = 'incql.intake'::regclass ORDER BY attnum),
          (SELECT proargnames FROM pg_proc WHERE oid = 'incql.observe'::regproc),
          'the columns are the arguments of observe()');

INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)
SELECT :run, CASE n % 2 WHEN 0 THEN 't/' ELSE 'u/' END || n, 'complete', 'passed', 'verified'
FROM generate_series(1, 3000) n;
SELECT is(state('both'), 'running undetermined verified:3000/3000',
          'INSERT ... SELECT stores several batches, and finds a set''s members');

SELECT incql.start_run('t', 's', 't') AS run \gset
CREATE TEMP TABLE claim (LIKE incql.intake);
INSERT INTO claim VALUES (:run, 't/full', 'complete', 'failed', 'verified', 'rows', 'row_digest', 0, 5, 5,
    '2026-01-01+00', '2026-01-02+00', 'provisional', NULL, 'f', NULL, 7, 's2', 't2', 'sc', 'tc', 'md5',
    '{e}', '[{"code": "c"}]', '{"d": 1}', 'sample', NULL, incql.record_execution('job', 'succeeded'));
INSERT INTO incql.intake SELECT * FROM claim;
SELECT incql.observe(run, scope, lifecycle, outcome, assurance, check_name, basis, expected_children,
    covered, total, watermark, event_time, finality, supersedes, fingerprint, idempotency_key,
    stream_position, source_snapshot, target_snapshot, source_commitment, target_commitment,
    digest_algorithm, evidence, diagnostics, details, sample_reference, quality_observation, execution)
FROM claim \gset
SELECT results_eq($$SELECT count(*), count(DISTINCT to_jsonb(o) - 'id' - 'recorded_at')
                    FROM incql.observations o WHERE scope = 't/full'$$, 'VALUES (2::bigint, 1::bigint)',
                  'a row is stored as observe() stores it');

SELECT is(:run, 4, 'the COPY below names this run');
COPY incql.intake (run, scope, lifecycle, outcome, assurance, idempotency_key) FROM stdin (FORMAT csv);
4,t/copied,complete,passed,attested,k1
4,t/copied,complete,passed,attested,k1
4,t/copied2,complete,passed,attested,
\.
SELECT results_eq($$SELECT scope::text, recorded_by FROM incql.observations WHERE scope LIKE 't/copied%' ORDER BY id$$,
                  $$VALUES ('t/copied' COLLATE "C", 'a_verifier'), ('t/copied2', 'a_verifier')$$,
                  'COPY works, and a repeated key is stored once');

CREATE FUNCTION pg_temp.after_good_rows(columns text, bad text, run bigint DEFAULT :run) RETURNS text
LANGUAGE sql RETURN format(
    $$INSERT INTO incql.intake (run, lifecycle, outcome, scope, assurance, %1$s)
      SELECT %3$s, 'complete', 'passed', 't/lost' || n, 'attested', NULL FROM generate_series(1, 1000) n
      UNION ALL SELECT %3$s, 'complete', 'passed', %2$s$$, columns, bad, run);

SELECT refuses(pg_temp.after_good_rows(columns, bad), code, description) FROM (VALUES
    ('total', $$'t/x', 'proven', NULL::int$$, 'IQ014', 'proven cannot be loaded'),
    ('total', $$'t/x', 'waived', NULL::int$$, 'IQ013', 'nor can a waiver'),
    ('total', $$'t/x', 'verified', 5$$, 'IQ011', 'verified needs full coverage'),
    ('basis', $$'t/x', 'verified', 'digest'$$, 'IQ012', 'a digest needs its algorithm'),
    ('total', $$'t//x', 'attested', 1$$, '22P02', 'a scope must be well formed'),
    ('total', $$NULL, 'attested', 1$$, '22004', 'and present'),
    ('total', $$'u/x', 'attested', 1$$, '22023', 'and in the run'),
    ('diagnostics', $$'t/x', 'attested', '[1]'::jsonb$$, '22023', 'diagnostics have codes'),
    ('execution', $$'t/x', 'attested', 99$$, '42704', 'a link must exist'),
    ('idempotency_key', $$'t/x', 'attested', 'k1'$$, 'IQ020', 'a key belongs to one claim')
) cases (columns, bad, code, description);
SELECT is((SELECT count(*) FROM incql.observations WHERE scope LIKE 't/lost%'), 0::bigint,
          'a refused statement stores nothing, then or with a later one');

CREATE FUNCTION pg_temp.fails_inside(run bigint, n integer) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)
    VALUES (run, 't/inner' || n, 'complete', 'passed', 'attested');
    PERFORM 1 / (n % 2);
    RETURN 't/outer' || n;
EXCEPTION WHEN division_by_zero THEN
    RETURN 't/outer' || n;
END
$$;
INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance)
SELECT :run, pg_temp.fails_inside(:run, n), 'complete', 'passed', 'attested' FROM generate_series(1, 3) n;
SELECT set_eq($$SELECT scope FROM incql.observations WHERE scope ~ 'inner|outer'$$,
              ARRAY['t/inner1', 't/inner3', 't/outer1', 't/outer2', 't/outer3'],
              'a nested load that is rolled back takes only its own rows with it');

SELECT incql.finish_run(:run) \gset
SELECT refuses(pg_temp.after_good_rows('total', $$'t/x', 'attested', 1$$), 'IQ021', 'an ended run takes no rows');
SELECT lives_ok(format($$INSERT INTO incql.intake (run, scope, lifecycle, outcome, assurance, idempotency_key)
                         VALUES (%s, 't/copied', 'complete', 'passed', 'attested', 'k1')$$, :run),
                'but a retry is harmless');

SET ROLE a_writer;
SELECT refuses(pg_temp.after_good_rows('total', $$'t/x', 'attested', 1$$, 1), '42501', 'only its owner loads a run');
SELECT incql.start_run('t', 's', 't') AS own \gset
SELECT refuses(pg_temp.after_good_rows('total', $$'t/x', 'verified', NULL::int$$, :own), '42501',
               'a writer cannot claim verified');
SET ROLE a_reader;
SELECT throws_ok(pg_temp.after_good_rows('total', $$'t/x', 'attested', 1$$), '42501', NULL, 'a reader cannot load');

RESET ROLE;
SET session_replication_role = replica;
SELECT refuses(pg_temp.after_good_rows('total', $$'t/x', 'attested', 1$$), '55000',
               'rows do not vanish when triggers are off');
SELECT refuses('INSERT INTO incql.intake SELECT * FROM claim', '55000', 'nor those of a table like the intake');
SELECT refuses('WITH loaded AS (INSERT INTO incql.intake SELECT * FROM claim) SELECT', '55000', 'nor in a WITH');
SELECT lives_ok('INSERT INTO claim SELECT * FROM claim', 'other tables can still be written');
SELECT is_empty('SELECT * FROM incql.check_stored_state()', 'current_state has all that was loaded');
SELECT * FROM finish();
