-- Assertions, their revisions, and sets of them.
SELECT plan(56);

SELECT incql.declare_assertion('orders', 'same rows', '{ops,dw}', '{rows,count}', '{fx}', '{day}',
                               '{exact}', 'blocker', '{PLAN-1}') AS first \gset
SELECT row_eq($$SELECT kind, intent, subjects, required_checks, inputs, scope_model, required_profiles,
                       severity, evidence FROM incql.assertions$$,
              ROW('declared'::text, 'same rows'::text, '{ops,dw}'::text[], '{count,rows}'::text[],
                  '{fx}'::text[], '{day}'::text[], '{exact}'::text[], 'blocker'::text,
                  '{PLAN-1}'::text[]), 'every field is kept');
SELECT is(incql.declare_assertion('orders', 'same rows', '{ops,dw}', '{count,rows,rows}', '{fx}',
                                  '{day}', '{exact}', 'blocker', '{PLAN-1}'), :first::bigint,
          'the same definition gives the same id');
SELECT is(state('orders'), 'pending - missing:1/1', 'it starts with no evidence');
SELECT refuses($$SELECT incql.start_run('orders', profile => 'loose')$$, '22023',
               'required_profiles keeps other profiles out');

SELECT new_run('orders') AS old_run \gset
SELECT verdict(:old_run, 'orders', 'passed', check_name => 'count') \gset
SELECT is(state('orders'), 'running undetermined verified:1/1', 'counts do not stand in for rows');
SELECT is(codes('orders'), '{check_missing}', 'and the row says what it lacks');
SELECT verdict(:old_run, 'orders', 'passed', check_name => 'rows'), clock_timestamp() AS before \gset
SELECT ok(incql.passes('orders'), 'both checks pass it');

SELECT isnt(incql.declare_assertion('orders', 'stricter'), :first::bigint, 'another definition');
SELECT verdict(:old_run, 'orders', 'passed') \gset
SELECT is(state('orders'), 'pending - missing:1/1', 'has no evidence, even from a run still open');
SELECT is(state('orders', :'before'), 'complete passed verified:1/1', 'as_of reads the old revision');
SELECT is(state('orders', context => '{"revision": 1}'), 'superseded passed verified:1/1',
          'which is now superseded');
SELECT results_eq('SELECT revision FROM incql.current_state', 'VALUES (2)', 'the view has the latest');

SELECT refuses(format('SELECT incql.declare_assertion(%s)', arguments), code, arguments) FROM (VALUES
    ('NULL', '22004'), ($$''$$, '22023'), ($$'a/b'$$, '22P02'), ($$'a=b'$$, '22P02'),
    ($$repeat('x', 3000)$$, '54000'), ($$'a', subjects => '{b,NULL}'$$, '22004'),
    ($$'a', required_checks => '{""}'$$, '22023'), ($$'a', required_checks => '{population}'$$, '22023')
) AS refused (arguments, code);
SELECT refuses(format($$SELECT incql.%s('nobody')$$, name), '42704', name || ' of an unknown name')
FROM unnest('{project,passes,gate,start_run}'::text[]) name;

SELECT incql.declare_assertion('a'), incql.declare_assertion('b') \gset
SELECT incql.declare_assertion_set('release', '{b,a}') AS release \gset
SELECT is(incql.declare_assertion_set('release', '{a,b}'), :release::bigint, 'members have no order');
SELECT is(state('release'), 'pending undetermined missing:2/2', 'a set counts its members');
SELECT refuses(format('SELECT incql.declare_assertion_set(%s)', arguments), code, arguments) FROM (VALUES
    ($$'s', '{}'$$, '22023'), ($$'s', '{nobody}'$$, '42704'), ($$'s', '{a,NULL}'$$, '22004'),
    ($$'s', '{release}'$$, '22023'), ($$'orders', '{orders}'$$, '22023'), ($$'a', '{b}'$$, '22023')
) AS refused (arguments, code);

SELECT new_run('release') AS run \gset
SELECT verdict(:run, 'a/1', 'passed'), verdict(:run, 'a/2', 'passed'), verdict(:run, 'b', 'failed') \gset
SELECT refuses(format($$SELECT verdict(%s, %L, 'passed')$$, :run, scope), '22023',
               'a set''s run does not take ' || scope) FROM unnest('{orders,release}'::text[]) scope;
SELECT incql.finish_run(:run, covers_all => true) \gset
SELECT is(state('release'), 'complete mixed verified:3/3', 'one run covers every member');
SELECT is(state('release/b'), 'complete failed verified:1/1', 'each is a child of the set');
SELECT is(count(*), 3::bigint, 'and their runs end with it')
FROM incql.run_history WHERE :run IN (id, set_run_id) AND status = 'complete';
SELECT ok(incql.passes('a') AND NOT incql.passes('release'), 'one member closes the set''s gate');
SELECT refuses($$SELECT incql.waive('release', 'r', 'e')$$, 'IQ023', 'a set takes no waiver');
SELECT incql.waive('b', 'known', 'TICKET-1') \gset
SELECT ok(incql.passes('release', '{verified,waived}'), 'its member does');
SELECT is(state('release', context => '{"revision": 1}'), 'complete mixed verified:2/3, waived:1/3',
          'a set''s own context reads back');
SELECT refuses($$SELECT incql.project('release', context => '{"source_snapshot": "s0"}')$$, '22023',
               'and one that it would ignore is refused');
SELECT incql.declare_assertion_set('revised', '{a}') \gset
SELECT incql.declare_assertion_set('revised', '{a,b}') \gset
SELECT is(state('revised', context => '{"revision": 1}'), 'superseded passed verified:2/2',
          'a set''s earlier revision is superseded');

SELECT results_eq($$SELECT scope, outcome FROM incql.replay_bundle(incql.export('bundle', 'b'))$$,
                  $$SELECT scope, outcome FROM incql.project('b')$$, 'a bundle is replayed as it was exported');
SELECT refuses(format('SELECT incql.replay_bundle(%L)', document), code, 'but not ' || quote_nullable(document))
FROM (VALUES ('{"type": ', 'IQ095'), ('', 'IQ095'), ('[]', 'IQ095'), (NULL, '22004')) AS refused (document, code);

-- One kind does not replace another.
CREATE SCHEMA one CREATE TABLE t (v int);
CREATE SCHEMA two CREATE TABLE t (v int);
SELECT scope AS claim FROM incql.check_constraint('one.t', 'non_null', '{v}') \gset
SELECT incql.verify('pair', 'one.t', 'two.t'), incql.declare_assertion_set('both', ARRAY['pair', :'claim']) \gset
SELECT refuses('SELECT incql.' || format(call, :'claim'), '42809', call) FROM unnest(ARRAY[
    $$verify(%L, 'one.t', 'two.t')$$, $$plan_verification(%L, NULL, 'one.t', 'two.t')$$,
    $$verify_schema('one', 'two', %L)$$, $$declare_assertion(%L)$$,
    $$verify('both', 'one.t', 'two.t')$$, $$verify_schema('one', 'two', 'pair')$$]) AS call;
CREATE FUNCTION hint_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN hint;
END
$$;
SELECT alike(hint_of(format($$SELECT incql.verify(%L, 'one.t', 'two.t')$$, :'claim')), '%its name alone%',
             'the refusal says how to check it');
SELECT incql.declare_assertion('both') \gset
SELECT is((incql.verify('both', 'one.t', 'two.t')).outcome::text, 'passed', 'a declaration frees a name on purpose');

SELECT * FROM finish();
