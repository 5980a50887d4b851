CREATE EXTENSION pg_incql_evidence;
CREATE TABLE orders AS SELECT n AS order_id, n * 2.5 AS amount FROM generate_series(1, 1000) n;
CREATE TABLE received AS SELECT * FROM orders WHERE order_id BETWEEN 100 AND 199;

SELECT incql.commit_relation('orders', key => '{order_id}') AS commitment \gset
SELECT incql.prove_range(:'commitment', '{100}', '{199}') AS proof \gset

SELECT status, outcome, assurance, authority_status
FROM incql.verify_proof('orders_100s', 'received', :'proof', :'commitment',
                        from_key => '{100}', to_key => '{199}');

DELETE FROM received WHERE order_id = 199;
SELECT status, outcome, assurance, diagnostics #>> '{0,message}' AS message
FROM incql.verify_proof('orders_100s', 'received', :'proof', :'commitment');

SELECT incql.trust_key('-----BEGIN PUBLIC KEY-----
MCowBQYDK2VwAyEAhJ/a/TLj7SpIKpjLQttyZVmRTuGMciTa7xTlVZ3RwDo=
-----END PUBLIC KEY-----', authority => 'the operations database') AS key \gset
SELECT incql.retire_key(:'key', reason => 'rotated');
SELECT authority, status, reason FROM incql.current_keys;

CREATE FUNCTION accept_openings(statement jsonb, commitment jsonb, evidence jsonb, rows jsonb)
RETURNS boolean LANGUAGE sql
RETURN CASE WHEN statement ->> 'claim' = 'opens_to' THEN
    encode(sha256(incql.canonical_json(jsonb_build_array(evidence, rows)::json)), 'hex')
    = commitment ->> 'root' END;
SELECT incql.register_verifier('salted-hash', 'accept_openings(jsonb, jsonb, jsonb, jsonb)',
                               proof_system => 'SHA-256 of a salt and the rows');

CREATE VIEW total AS SELECT 42 AS total;
SELECT status FROM incql.verify_proof('total', 'total', json_build_object(
    'type', 'incql-proof-1', 'evidence', 'pepper',
    'commitment', json_build_object(
        'type', 'incql-commitment-1', 'scheme', 'salted-hash', 'relation', 'ops.total',
        'committed_at', '2026-06-20T10:15:00Z',
        'root', encode(sha256('["pepper",[{"total":42}]]'), 'hex')),
    'statement', json_build_object('verifier', 'salted-hash', 'claim', 'opens_to',
                                   'supported_scope', '{}'::json, 'excluded_scope', '{}'::json))::text);

DROP FUNCTION accept_openings;
DROP VIEW total;
DROP TABLE orders, received;
DROP EXTENSION pg_incql_evidence;
