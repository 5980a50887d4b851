CREATE TABLE public.committed AS SELECT n AS id, 'row ' || n AS label FROM generate_series(1, 5) n;
SELECT incql.trust_key('ed25519:' || repeat('5a', 32), 'the source''s DBA');
SELECT incql.verify_proof('proved', 'public.committed',
                          incql.prove_range(incql.commit_relation('public.committed', '{id}')));
SELECT incql.import_attestation(json_build_object(
    'payloadType', 'application/vnd.in-toto+json', 'signatures', '[]'::json,
    'payload', encode('{"_type": "https://in-toto.io/Statement/v1", "predicateType": "urn:example",
                        "subject": [{"digest": {"sha256": "00"}}]}', 'base64'))::text, 'proved');
