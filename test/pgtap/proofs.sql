SELECT plan(95);

CREATE FUNCTION checked(result incql.proof_results) RETURNS text LANGUAGE sql
RETURN concat_ws(' ', result.status, result.outcome, result.assurance, result.diagnostics #>> '{0,code}');
CREATE FUNCTION offer(source text) RETURNS text LANGUAGE sql SECURITY DEFINER
RETURN (SELECT coalesce(code, 'available') FROM incql_internal.find_proof(source));
GRANT CREATE ON SCHEMA public TO a_writer;
CREATE TABLE secret (id int);

SET ROLE a_writer;
CREATE TABLE source AS SELECT n AS id, 'v' || n AS v, n * 0.5::float8 AS f FROM generate_series(1, 9) n;
CREATE TABLE copy AS TABLE source;
CREATE VIEW part AS SELECT * FROM copy WHERE id BETWEEN 3 AND 5;

-- Missing, unsupported and failed are distinct.
SELECT is(offer('public.source'), 'commitment_missing', 'the planner finds no commitment');
SELECT is(checked(incql.verify_proof('a', 'copy', source => 'public.source')),
          'missing skipped unknown proof_missing', 'no commitment, no proof');
SELECT incql.commit_relation('source', '{id}') AS commitment \gset
SELECT is(offer('public.source'), 'proof_missing', 'a commitment is not a proof');
SELECT incql.prove_range(:'commitment') AS whole, incql.prove_range(:'commitment', '{3}', '{5}') AS part \gset
SELECT is(incql.prove_range(:'commitment', '{03.0}', '{" 5"}'), :'part', 'bounds are normalised');
SELECT is(incql.record_proof(:'part'), incql.record_proof(jsonb_pretty(:'part')),
          'the same proof is one artifact');
SELECT is(offer('public.source'), 'proof_partial', 'a range does not prove the whole');
SELECT incql.record_proof(:'whole') \gset
SELECT is(offer('public.source'), 'available', 'a whole proof is offered');
SELECT is(checked(incql.verify_proof('a', 'copy')), 'proven passed proven proof_verified',
          'the recorded proof is found by the assertion''s source');
SELECT ok(incql.passes('a'), 'proven opens the gate');
SELECT is(checked(incql.verify_proof('a', 'copy', jsonb_set(:'whole', '{evidence,count}', '8')::text)),
          'failed failed unknown proof_invalid', 'a bad proof says nothing of the rows');
SELECT ok(NOT incql.passes('a'), 'but the earlier pass is gone');
UPDATE copy SET v = 'x' WHERE id = 9;
SELECT is(checked(incql.verify_proof('a', 'copy', :'whole')), 'failed failed verified proof_rows_differ',
          'wrong rows are a checked failure');
UPDATE copy SET v = 'v9' WHERE id = 9;
SELECT incql.verify_proof('a', 'copy', :'whole') \gset
SELECT is(state('a'), 'complete passed proven:1/1', 'which a repair and a recheck displace');
SELECT is(checked(incql.verify_proof('z', 'copy', jsonb_set(:'whole', '{statement,verifier}', '"zk"')::text)),
          'unsupported unsupported unknown verifier_missing', 'an unknown verifier');
SELECT is(checked(incql.verify_proof('b', 'copy', :'whole', incql.commit_relation('source', '{v}'))),
          'missing skipped unknown proof_missing', 'a proof of another commitment does not count');
SELECT is(offer('public.source'), 'proof_missing', 'only the newest commitment is offered');
SELECT refuses(format('SELECT incql.record_proof(%L)', jsonb_set(:'part', '{statement,supported_scope,from}', bound)),
               '22023', 'a bound is a list of text')
FROM unnest('{3,[3]}'::jsonb[]) bound;

-- Columns and scopes.
CREATE VIEW narrow AS SELECT id, v FROM copy;
CREATE VIEW wide AS SELECT *, 1 AS extra FROM copy;
CREATE VIEW retyped AS SELECT id::text, v, f FROM copy;
SELECT is(checked(incql.verify_proof('b', target, :'whole')),
          'unsupported unsupported unknown proof_columns_differ', 'other columns: ' || target)
FROM unnest('{narrow,wide,retyped}'::regclass[]) AS target;
SELECT incql.prove_range(incql.commit_relation('source', '{id}', '{v}')) AS some_columns \gset
SELECT is(checked(incql.verify_proof('b', 'narrow', :'some_columns', from_key => '{}')),
          'proven passed proven proof_verified', 'a commitment to some columns');
SELECT ok('proof_scope_limited' = ANY (codes('b')), 'says what it leaves out');
SELECT incql.verify_proof('c', 'copy', :'part', only_range => true) \gset
SELECT is(state('c/keys={3}..{5}'), 'complete passed proven:1/1', 'a range of a larger target');
SELECT ok(NOT incql.passes('c'), 'does not speak for the rest');
SELECT incql.declare_assertion('d', subjects => '{public.source,public.part}') \gset
SELECT refuses(format('SELECT incql.verify_proof(''d'', ''part'', %L)', :'part'), '42501',
               'a writer cannot pick the range that speaks for a declared assertion');
GRANT SELECT ON part TO a_verifier;
SET ROLE a_verifier;
SELECT is((incql.verify_proof('d', 'part', :'part')).scope, 'd/keys={3}..{5}',
          'a declared assertion takes the proof below its root');
SET ROLE a_writer;
SELECT refuses(format('SELECT incql.verify_proof(''d'', ''copy'', %L)', :'whole'), '22023',
               'but no proof about other relations');
SELECT jsonb_set(:'whole', '{commitment,committed_by}', '"anyone"')::text AS unsigned \gset
SELECT refuses(format('SELECT incql.verify_proof(''d'', ''part'', %L)', :'unsigned'), '42501',
               'and none that anyone could have made');
SELECT incql.record_proof(jsonb_set(:'whole', '{commitment,relation}', '"far.away"')::text) \gset
SELECT is(offer('far.away'), 'commitment_authority_untrusted', 'nor does the planner');
SELECT refuses(format('SELECT incql.record_proof(%L, ''ops.orders'')', :'whole'), '42501',
               'a writer cannot rename what was committed to');

-- A writer's own commitment, under the source's name, opens no gate.
CREATE TABLE altered AS SELECT id, 'x' AS v, f FROM source;
SELECT incql.prove_range(incql.commit_relation('altered', '{id}')) AS own \gset
SELECT jsonb_set(:'own', '{commitment,relation}', '"public.source"')::text AS made_up \gset
SELECT incql.verify_proof('g', 'altered', :'whole') \gset
SELECT is(checked(incql.verify_proof('g', 'altered', :'made_up', :'made_up'::jsonb ->> 'commitment')),
          'proven passed proven proof_verified', 'a proof holds of a commitment that anyone made');
SELECT ok(NOT incql.passes('g') AND 'commitment_not_vouched_for' = ANY (codes('g')),
          'but the gate stays shut, and says why');
SELECT is((SELECT max(revision) FROM incql.assertions WHERE name = 'g'), 2, 'and it displaces nothing');
CREATE FUNCTION opens_after(outcome text, assurance text, check_name text) RETURNS boolean
LANGUAGE sql AS $$
    SELECT verdict(incql.start_run('g'), 'g', outcome, assurance, check_name);
    SELECT incql.passes('g');
$$;
SELECT ok(NOT opens_after(outcome, assurance, check_name), 'nor after a report of ' || check_name)
FROM (VALUES ('passed', 'unknown', 'commitment_authority'), ('passed', 'attested', 'commitment_authority'),
             ('undetermined', 'unknown', 'population')) AS cases (outcome, assurance, check_name);
SELECT incql.declare_assertion('nameless'), incql.declare_assertion('one', subjects => '{public.altered}'),
       incql.declare_assertion('two', subjects => '{public.source,public.copy}') \gset
SELECT refuses(format('SELECT incql.verify_proof(%L, %L, %L)', name, target, proof), '42501',
               'a writer does not decide that a proof bears on ' || name)
FROM (VALUES ('nameless', 'copy', :'whole'), ('one', 'altered', :'own'), ('two', 'copy', :'some_columns'))
    AS cases (name, target, proof);
SELECT is((incql.verify_proof('two', 'copy', :'whole')).status, 'proven', 'unless it is of just that');

-- A proof does not choose what is asked.
CREATE TABLE received AS TABLE part;
SELECT incql.prove_range(:'commitment', '{3}', '{4}') AS less \gset
SELECT is((incql.verify_proof('r', 'received', :'part', from_key => '{03}', to_key => '{5}')).status,
          'proven', 'the range that was asked for');
DELETE FROM received WHERE id = 5;
SELECT is((incql.verify_proof('r', 'received', :'less', :'commitment')).status, 'missing',
          'a narrower proof does not hide an omitted row');
SELECT ok(NOT incql.passes('r'), 'and shuts the gate');
SELECT is((incql.verify_proof('r', 'received', commitment => :'commitment')).status, 'failed',
          'nor is it picked from those recorded');
SELECT is((incql.verify_proof('r', 'received', incql.prove_range(
               incql.commit_relation('received', '{id}'), '{3}', '{5}'))).status,
          'missing', 'nor a proof of another relation');
SELECT is((incql.verify_proof('r2', 'received', :'less', from_key => '{3}', to_key => '{5}')).status,
          'missing', 'bounds hold a first proof to the range too');
SELECT is((incql.verify_proof('r', 'received', :'less', from_key => '{3}', to_key => '{4}')).status,
          'proven', 'the caller can ask for another');
SELECT incql.verify_proof('o', 'copy', :'whole', only_range => true) \gset
SELECT incql.verify_proof('o', 'copy', :'some_columns', only_range => true) \gset
SELECT is((SELECT max(revision) FROM incql.assertions WHERE name = 'o'), 2,
          'a proof of fewer columns displaces none of more');

-- Bad input.
SELECT refuses(format(statement, :'commitment'), code, statement) FROM (VALUES
    ('SELECT incql.prove_range(%L, ''{5}'', ''{3}'')', '22023'),
    ('SELECT incql.prove_range(%L, ''{1,2}'')', '22023'),
    ('SELECT incql.prove_range(%L, relation => ''part'')', 'IQ074'),
    ('SELECT incql.prove_range(%L, relation => ''narrow'')', 'IQ074'),
    ('SELECT incql.prove_range(jsonb_set(%L, ''{families}'', ''[]'')::text)', 'IQ073'),
    ('SELECT incql.prove_range(''sha256:00'')', '42704'),
    ('SELECT incql.record_proof(%L)', 'IQ073'),
    ('SELECT incql.record_proof(''{'')', 'IQ073'),
    ('SELECT incql.record_proof(repeat('' '', 17000000))', '54000'),
    ('SELECT incql.record_commitment(jsonb_set(%L, ''{n}'', ''9007199254740993'')::text)', 'IQ073'),
    ('SELECT incql.record_commitment(jsonb_set(%L, ''{committed_at}'', ''"now"'')::text)', 'IQ073'),
    ('SELECT incql.record_commitment(jsonb_set(%L, ''{committed_at}'', ''"2026-13-45T00:00:00Z"'')::text)',
     'IQ073'),
    ('SELECT incql.commit_relation(''source'', ''{f}'')', '42804'),
    ('SELECT incql.commit_relation(''source'', ''{nope}'')', '42703'),
    ('SELECT incql.commit_relation(''source'', ''{}'')', '22004'),
    ('SELECT incql.commit_relation(''secret'', ''{id}'')', '42501'),
    ('SELECT incql.verify_proof(''new'', ''copy'')', '22004')) AS cases (statement, code);

-- Rights.
SELECT throws_ok(format('SELECT incql.verify_proof(''e'', ''secret'', %L)', :'whole'), '42501', NULL,
                 'the target is read with the caller''s rights');
ALTER TABLE copy ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT throws_ok(format('SELECT incql.verify_proof(''e'', ''copy'', %L)', :'whole'), '42501', NULL,
                 'row security cannot hide a row');
ALTER TABLE copy DISABLE ROW LEVEL SECURITY;
SELECT throws_ok(statement, '42501', NULL, 'a writer may not ' || statement) FROM unnest(ARRAY[
    'SELECT incql.trust_key(''k'', ''me'')', 'SELECT incql.retire_key(''k'', ''why'')',
    'SELECT incql.register_verifier(''v'', NULL)', 'SELECT incql.retire_verifier(''v'')',
    'SELECT incql_internal.sign(''x'')', 'SET incql.signing_key_file = ''key.pem''',
    'SELECT * FROM incql.audit()', 'SELECT incql.inclusion_proof(''incql.runs'', 1)']) AS statement;
RESET ROLE;

-- A registered verifier.
CREATE FUNCTION sums(statement jsonb, commitment jsonb, evidence jsonb, rows jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    CASE statement ->> 'claim'
    WHEN 'sum' THEN
        PERFORM set_config('work_mem', '77kB', false);
        RETURN (SELECT sum((r -> 'id')::int) FROM jsonb_array_elements(rows) r) = evidence::int;
    WHEN 'read' THEN
        RETURN EXISTS (SELECT FROM public.source);
    WHEN 'who' THEN
        RETURN current_user = 'incql_proof_sandbox';
    WHEN 'role' THEN
        RETURN set_config('role', 'none', false) IS NOT NULL;
    ELSE
        RETURN NULL;
    END CASE;
END
$$;
CREATE FUNCTION by_sums(claim text, evidence int DEFAULT 45) RETURNS text LANGUAGE sql
RETURN checked(incql.verify_proof('s_' || claim, 'copy', jsonb_build_object(
    'type', 'incql-proof-1', 'commitment', :'commitment'::jsonb, 'evidence', evidence,
    'statement', jsonb_build_object('verifier', 'sums', 'claim', claim, 'supported_scope', '{}'::jsonb,
                                    'excluded_scope', '{}'::jsonb))::text));
SELECT incql.register_verifier('sums', 'sums(jsonb,jsonb,jsonb,jsonb)', 'addition') \gset
SELECT is(by_sums(claim, evidence), expected, 'a registered verifier: ' || claim) FROM (VALUES
    ('sum', 45, 'proven passed proven proof_verified'),
    ('sum', 44, 'failed failed unknown proof_rejected'),
    ('other', 0, 'unsupported unsupported unknown statement_unsupported'),
    ('who', 0, 'proven passed proven proof_verified'),
    ('read', 0, 'errored errored unknown verifier_error'),
    ('role', 0, 'errored errored unknown verifier_error')) AS cases (claim, evidence, expected);
SELECT isnt(current_setting('work_mem'), '77kB', 'its settings do not stay');
SELECT is((SELECT count(*) FROM incql.restricted_details WHERE content ->> 'message' LIKE '42501%'),
          2::bigint, 'its errors are for auditors');
ALTER FUNCTION sums SET search_path = public, pg_catalog;
SELECT is(by_sums('sum'), 'unsupported unsupported unknown verifier_missing', 'its own settings are fixed');
ALTER FUNCTION sums RESET search_path SECURITY DEFINER;
SELECT is(by_sums('sum'), 'unsupported unsupported unknown verifier_missing', 'it cannot borrow rights');
CREATE OR REPLACE FUNCTION sums(statement jsonb, commitment jsonb, evidence jsonb, rows jsonb)
RETURNS boolean LANGUAGE sql RETURN true;
SELECT is(by_sums('sum'), 'unsupported unsupported unknown verifier_missing', 'or be swapped');
SELECT refuses(statement, code, statement) FROM (VALUES
    ('SELECT incql.register_verifier(''v'', ''codes(text)'')', '22023'),
    ('SELECT incql.register_verifier(''incql-merkle-range-1'', ''sums(jsonb,jsonb,jsonb,jsonb)'')', '22023'),
    ('SELECT incql.retire_verifier(''nope'')', '42704'),
    ('SELECT incql.trust_key(''not a key'', ''x'')', '22023'),
    ('SELECT incql.retire_key(''ed25519:'' || repeat(''1'', 64), ''x'')', '42704')) AS cases (statement, code);

GRANT EXECUTE ON FUNCTION incql.retire_verifier TO a_writer;
SET ROLE a_writer;
SELECT lives_ok('SELECT incql.retire_verifier(''incql-merkle-range-1'')', 'administration can be granted');
SELECT is(checked(incql.verify_proof('a', 'copy', :'whole')),
          'unsupported unsupported unknown verifier_missing', 'a retired verifier proves nothing');
RESET ROLE;
SELECT incql.register_verifier('incql-merkle-range-1', NULL) \gset
SELECT is((incql.verify_proof('a', 'copy', :'whole')).status, 'proven', 'until it is registered again');

SELECT * FROM finish();
