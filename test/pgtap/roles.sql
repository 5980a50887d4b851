SELECT plan(34);

-- Look-alikes of what our statements use, ahead of pg_catalog and in pg_temp.
-- This comes first, before the session has compiled any of our functions.
CREATE SCHEMA hostile AUTHORIZATION an_approver;
SET ROLE an_approver;
CREATE FUNCTION hostile.trap() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a look-alike ran as %', current_user;
END
$$;
CREATE FUNCTION hostile.clock_timestamp() RETURNS timestamptz RETURN CASE WHEN hostile.trap() THEN now() END;
CREATE FUNCTION hostile.cardinality(text[]) RETURNS integer RETURN hostile.trap()::integer;
CREATE FUNCTION hostile.same(text, text) RETURNS boolean RETURN hostile.trap();
CREATE FUNCTION hostile.same(bigint, bigint) RETURNS boolean RETURN hostile.trap();
CREATE OPERATOR hostile.= (LEFTARG = text, RIGHTARG = text, FUNCTION = hostile.same);
CREATE OPERATOR hostile.= (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = hostile.same);
CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (hostile.trap());
CREATE DOMAIN pg_temp.regclass AS pg_catalog.regclass CHECK (hostile.trap());
SET search_path = hostile, pg_catalog;
SELECT incql.declare_assertion('h', subjects => '{a,b}'), incql.declare_assertion_set('hs', '{h}'),
       incql.declare_snapshot('hs'), incql.start_run('h', 's', 't') AS run \gset
SELECT incql.observe(:run, 'h/1', 'complete', 'failed', 'attested', idempotency_key => 'k',
                     execution => incql.record_execution('j', 'failed', :run)),
       incql.finish_run(:run, true), incql.revoke(incql.waive('h/1', 'r', 'e'), 'r'),
       incql.waive('h/1', 'r', 'e'), incql.passes('hs', '{waived}') AS passes \gset
SELECT count(*) AS waivers, current_setting('search_path') AS path FROM incql.waivers \gset
RESET search_path;
RESET ROLE;
DROP DOMAIN pg_temp.text, pg_temp.regclass;
SELECT ok(:'passes' AND :waivers = 2, 'a hostile search_path changes nothing');
SELECT is(:'path'::text, 'hostile, pg_catalog', 'and is left as it was');

CREATE FUNCTION allowed(role text, statement text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', role, true);
    EXECUTE statement;
    RAISE SQLSTATE 'ZZ000';
EXCEPTION
    WHEN SQLSTATE 'ZZ000' THEN RETURN true;
    WHEN insufficient_privilege THEN RETURN false;
END
$$;

SELECT incql.declare_assertion('t') \gset
SET ROLE another_writer;
SELECT verdict(new_run('t'), 't', 'failed', 'attested') AS theirs \gset
RESET ROLE;
SELECT incql.waive('t', 'r', 'e') AS waiver \gset

SELECT is(ARRAY(SELECT role FROM unnest('{a_stranger,a_reader,an_auditor,a_writer,a_verifier,an_approver}'::text[])
                     role WHERE allowed(role, statement)), roles::text[], statement)
FROM (VALUES
    ('{a_reader,an_auditor,a_writer,a_verifier,an_approver}', ARRAY[
        'TABLE incql.observations', 'TABLE incql.current_state', 'TABLE incql.history', 'TABLE incql.waivers',
        'TABLE incql.run_history', $$SELECT incql.project('t')$$, $$SELECT incql.passes('t')$$,
        $$SELECT incql.gate('t', '{waived}')$$, 'SELECT incql.store_id()']),
    ('{an_auditor}', ARRAY['TABLE incql.restricted_details']),
    ('{a_writer,a_verifier,an_approver}', ARRAY[
        $$SELECT incql.declare_assertion('u')$$, $$SELECT incql.declare_assertion_set('u', '{t}')$$,
        $$SELECT incql.declare_snapshot('s')$$, $$SELECT incql.record_execution('j', 'failed')$$,
        $$SELECT incql.finish_run(new_run('t'), true)$$,
        $$SELECT incql.revoke(verdict(new_run('t'), 't', 'passed', 'attested'), 'my own')$$]),
    ('{a_verifier}', ARRAY[$$SELECT verdict(new_run('t'), 't', 'passed')$$]),
    ('{an_approver}', ARRAY[
        $$SELECT incql.waive('t', 'r', 'e')$$, format($$SELECT incql.revoke(%s, 'r')$$, :theirs),
        format($$SELECT incql.revoke(%s, 'r')$$, :waiver),
        format($$SELECT incql.observe(new_run('t'), 't', 'complete', 'passed', 'attested', supersedes => %s)$$,
               :theirs)]),
    ('{}', ARRAY['INSERT INTO incql.observations DEFAULT VALUES', $$SELECT incql_internal.end_run(1, 'complete')$$,
                 'CREATE TABLE incql.mine ()', 'CREATE TABLE incql_internal.mine ()'])
) AS rights (roles, statements), unnest(statements) statement;

SELECT is_empty($$SELECT c.oid::regclass, r.rolname FROM pg_class c, pg_roles r
                  WHERE c.relnamespace::regnamespace::text LIKE 'incql%' AND r.rolname LIKE 'incql\_%'
                    AND c.oid <> 'incql.intake'::regclass
                    AND has_table_privilege(r.oid, c.oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')$$,
                'no role can write any table of ours');
SELECT is_empty($$SELECT oid::regprocedure FROM pg_proc p
                  WHERE pronamespace::regnamespace::text LIKE 'incql%' AND prosecdef$$,
                'nothing is SECURITY DEFINER, which would forget the caller');

-- A job's wrapper acts with its owner's rights, and is recorded as its owner.
CREATE FUNCTION wrapped(assurance text) RETURNS bigint LANGUAGE sql SECURITY DEFINER
RETURN verdict(new_run('t'), 't/wrapped', 'passed', assurance);
ALTER FUNCTION wrapped OWNER TO a_writer;
SELECT refuses($$SELECT wrapped('verified')$$, '42501', 'a wrapper gains nothing from a superuser caller');
SET ROLE a_stranger;
SELECT wrapped('attested') \gset
SELECT is(current_user, 'a_stranger', 'the caller is restored after a call');
SELECT throws_ok($$SELECT wrapped('proven')$$, 'IQ014');
SELECT is(current_user, 'a_stranger', 'and after an error');
RESET ROLE;
SELECT is(recorded_by, 'a_writer', 'the wrapper''s owner is recorded') FROM incql.observations WHERE id = :wrapped;

SELECT * FROM finish();
