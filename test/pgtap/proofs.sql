SELECT * FROM no_plan();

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
SELECT is(checked(incql.verify_proof('b', 'copy', jsonb_set(:'whole', '{statement,verifier}', '"zk"')::text)),
          'unsupported unsupported unknown verifier_missing', 'an unknown verifier');
SELECT is(checked(incql.verify_proof('b', 'copy', :'whole', incql.commit_relation('source', '{v}'))),
          'missing skipped unknown proof_missing', 'a proof of another commitment does not count');
SELECT is(offer('public.source'), 'proof_missing', 'only the newest commitment is offered');

-- Columns and scopes.
CREATE VIEW narrow AS SELECT id, v FROM copy;
CREATE VIEW wide AS SELECT *, 1 AS extra FROM copy;
CREATE VIEW retyped AS SELECT id::text, v, f FROM copy;
SELECT is(checked(incql.verify_proof('b', target, :'whole')),
          'unsupported unsupported unknown proof_columns_differ', 'other columns: ' || target)
FROM unnest('{narrow,wide,retyped}'::regclass[]) AS target;
SELECT incql.prove_range(incql.commit_relation('source', '{id}', '{v}')) AS some_columns \gset
SELECT is(checked(incql.verify_proof('b', 'narrow', :'some_columns')),
          'proven passed proven proof_verified', 'a commitment to some columns');
SELECT ok('proof_scope_limited' = ANY (codes('b')), 'says what it leaves out');
SELECT incql.verify_proof('c', 'copy', :'part', only_range => true) \gset
SELECT is(state('c/keys={3}..{5}'), 'complete passed proven:1/1', 'a range of a larger target');
SELECT ok(NOT incql.passes('c'), 'does not speak for the rest');
SELECT incql.declare_assertion('d', subjects => '{public.source,public.part}') \gset
SELECT is((incql.verify_proof('d', 'part', :'part')).scope, 'd/keys={3}..{5}',
          'a declared assertion takes the proof below its root');
SELECT refuses(format('SELECT incql.verify_proof(''d'', ''copy'', %L)', :'whole'), '22023',
               'but no proof about other relations');
SELECT jsonb_set(:'part', '{commitment,committed_by}', '"anyone"')::text AS unsigned \gset
SELECT refuses(format('SELECT incql.verify_proof(''d'', ''part'', %L)', :'unsigned'), '42501',
               'and none that anyone could have made');
SELECT incql.record_proof(jsonb_set(:'whole', '{commitment,relation}', '"far.away"')::text) \gset
SELECT is(offer('far.away'), 'commitment_authority_untrusted', 'nor does the planner');
SELECT refuses(format('SELECT incql.record_proof(%L, ''ops.orders'')', :'whole'), '42501',
               'a writer cannot rename what was committed to');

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
RETURN checked(incql.verify_proof('s', 'copy', jsonb_build_object(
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
ALTER FUNCTION sums SECURITY DEFINER;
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
