SELECT plan(17);

SELECT incql.declare_assertion('a') \gset
SET ROLE an_auditor;
SELECT refuses('SELECT incql.inclusion_proof(''incql.assertions'', 1)', 'IQ072', 'not sealed yet');
SELECT is(incql.checkpoint()::jsonb -> 'size', '0', 'a checkpoint alone seals nothing');
SELECT is((SELECT count(*) FROM incql.audit(incql.checkpoint())), 0::bigint, 'an empty ledger is sound');
SELECT is(incql.seal()::jsonb -> 'size', '1', 'an auditor seals');
SELECT ok(incql.verify_inclusion(leaf_hash, leaf_index, tree_size, path, root), 'and proves')
FROM incql.inclusion_proof('incql.assertions', 1);
SELECT refuses(statement, code, statement) FROM (VALUES
    ('SELECT incql.inclusion_proof(''pg_authid'', 1)', 'IQ072'),
    ('SELECT incql.inclusion_proof(''incql.assertions'', -9223372036854775808)', 'IQ072'),
    ('SELECT incql.inclusion_proof(''incql.assertions'', 1, 2)', '22023'),
    ('SELECT incql.inclusion_proof(NULL, 1)', '22004'),
    ('SELECT incql.consistency_proof(0)', '22023'),
    ('SELECT incql.consistency_proof(1, 0)', '22023'),
    ('SELECT incql.audit('''')', 'IQ073'),
    ('SELECT incql.audit(''{"size": 1}'')', 'IQ073'),
    ('SELECT incql.audit(signed_by => ''k'')', '22004')) AS cases (statement, code);

BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT refuses('SELECT incql.seal()', '25000', 'an old snapshot cannot seal');
COMMIT;

SET ROLE a_reader;
SELECT throws_ok('SELECT incql.seal()', '42501', NULL, 'a reader cannot seal');
SELECT is(incql.public_key(), NULL, 'there is no key until one is configured');

SELECT * FROM finish();
