-- DSSE envelopes with in-toto statements, out and in.

CREATE FUNCTION incql_internal.attest(assertion text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    payload_type CONSTANT text := 'application/vnd.in-toto+json';
    declared CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    identity CONSTANT jsonb := jsonb_build_object(
        'store', incql.store_id(), 'assertion', declared.name, 'revision', declared.revision,
        'subjects', declared.subjects);
    payload bytea;
    signature jsonb;
BEGIN
    -- A double cannot carry every stream position.
    SELECT incql.canonical_json(json_build_object(
        '_type', 'https://in-toto.io/Statement/v1',
        'subject', json_build_array(json_build_object(
            'name', declared.name, 'digest', json_build_object(
                'sha256', encode(sha256(incql.canonical_json(identity::json)), 'hex')))),
        'predicateType', 'urn:incql:projection:1',
        'predicate', to_jsonb(p) || identity || jsonb_build_object(
            'context', p.context || jsonb_build_object('stream_position',
                                                       p.context ->> 'stream_position'),
            'attested_at', incql_internal.utc_text(clock_timestamp()))))
    INTO payload FROM incql.project(declared.name) p WHERE p.scope = declared.name;

    signature := incql_internal.signature(payload_type, payload);
    IF signature IS NULL THEN
        RAISE EXCEPTION 'there is no key to sign with' USING
            ERRCODE = 'IQ070', DETAIL = 'An attestation is nothing without its signature.',
            HINT = 'Set incql.signing_key_file.';
    END IF;
    RETURN incql_internal.document_text(jsonb_build_object(
        'payloadType', payload_type, 'payload', incql_internal.to_base64(payload),
        'signatures', jsonb_build_array(signature)));
END
$$;

CREATE FUNCTION incql.attest(assertion text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.attest IS
    'An assertion''s current state, as an in-toto statement in a signed DSSE envelope.';
GRANT EXECUTE ON FUNCTION incql.attest TO incql_writer;

CREATE FUNCTION incql_internal.open_envelope(envelope jsonb, OUT payload bytea, OUT statement jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spelled text;
BEGIN
    payload := incql_internal.from_base64(envelope ->> 'payload');
    IF (envelope ->> 'payloadType' ~ '^application/vnd\.in-toto(\.[a-z0-9_-]+)?\+json$'
        AND payload IS NOT NULL AND jsonb_typeof(envelope -> 'signatures') = 'array') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'envelope', 'An envelope has an in-toto payloadType, a payload in base64, and signatures.');
    ELSIF jsonb_array_length(envelope -> 'signatures') > 16 THEN
        RAISE EXCEPTION 'the envelope has too many signatures' USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 16.',
            HINT = 'Leave out those of keys that are not trusted here.';
    END IF;

    -- The signature is over the bytes, so the statement need not be canonical: only unambiguous.
    BEGIN
        spelled := convert_from(payload, 'UTF8');
        PERFORM incql.canonical_json(spelled::json);
        statement := spelled::jsonb;
    EXCEPTION WHEN data_exception OR statement_too_complex THEN
        PERFORM incql_internal.refuse_document('envelope',
                                               format('Its payload cannot be read: %s.', SQLERRM));
    END;
    PERFORM incql_internal.require_texts(statement, 'in-toto statement', '_type', 'predicateType');
    IF statement ->> '_type' !~ '^https://in-toto\.io/Statement/v(1|0\.1)$'
       OR jsonb_path_match(statement, 'strict $.subject.size() > 0 && !exists($.subject[*] ? '
                                      '((exists(@.digest.*)) is unknown || !exists(@.digest.*)))',
                           silent => true) IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'in-toto statement', 'A statement has a known _type, and subjects that each have a digest.');
    END IF;
END
$$;

-- Nothing authenticates a keyid, so every known key is tried, and a keyid only explains a failure.
CREATE FUNCTION incql_internal.envelope_signer(
    envelope jsonb, payload bytea, OUT status text, OUT key_id text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT verdict, signer FROM (
        SELECT CASE WHEN holds THEN k.status ELSE 'invalid' END, CASE WHEN holds THEN k.key_id END
        FROM incql_internal.signed_bytes(envelope ->> 'payloadType', payload) AS message,
             jsonb_array_elements(envelope -> 'signatures') AS signature, incql.current_keys k,
             incql_internal.signature_holds(incql_internal.key_of_id(k.key_id), message,
                                            incql_internal.from_base64(signature ->> 'sig')) AS holds
        WHERE holds OR signature ->> 'keyid' = k.key_id
        UNION ALL
        SELECT CASE WHEN envelope -> 'signatures' = '[]' THEN 'unsigned' ELSE 'untrusted' END, NULL
    ) AS verdicts (verdict, signer)
    ORDER BY array_position('{trusted,retired,invalid}', verdict), signer LIMIT 1;
END;

-- What a statement says of its subjects. NULL for a predicate that gives no verdict that we know.
CREATE FUNCTION incql_internal.attested_outcome(statement jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE statement ->> 'predicateType'
    WHEN 'urn:incql:projection:1' THEN substring(
        statement #>> '{predicate,outcome}'
        FROM '^(passed|failed|mixed|errored|skipped|unsupported|undetermined)$')
    WHEN 'https://in-toto.io/attestation/test-result/v0.1' THEN
        '{"PASSED": "passed", "WARNED": "passed", "FAILED": "failed"}'::jsonb
        ->> (statement #>> '{predicate,result}')
    WHEN 'https://slsa.dev/verification_summary/v1' THEN
        '{"PASSED": "passed", "FAILED": "failed"}'::jsonb
        ->> (statement #>> '{predicate,verificationResult}') END;

CREATE FUNCTION incql_internal.observe_attestation(assertion text, name text, signer text, statement jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome CONSTANT text := incql_internal.attested_outcome(statement);
    run CONSTANT bigint := incql.start_run(assertion);
    observation bigint;
BEGIN
    observation := incql.observe(
        run, assertion, 'complete', coalesce(outcome, 'undetermined'), 'attested', 'attestation',
        'signed_attestation', evidence => ARRAY['attestation:' || name],
        diagnostics => CASE WHEN outcome IS NULL THEN incql_internal.diagnostic(
            'predicate_unsupported', 'The statement gives no verdict in a form that is known.') END,
        details => jsonb_strip_nulls(jsonb_build_object(
            'key_id', signer, 'predicate_type', statement -> 'predicateType',
            'authority', (SELECT k.authority FROM incql.current_keys k WHERE k.key_id = signer),
            'signer_assurance', statement #> '{predicate,assurance_summary}')));
    PERFORM incql.finish_run(run);
    RETURN observation;
END
$$;

CREATE FUNCTION incql_internal.import_attestation(envelope text, assertion text)
RETURNS incql.attestations LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_document(envelope, 'envelope');
    opened record;
    signer record;
    digest text;
    about bigint;
    kept incql.attestations;
BEGIN
    opened := incql_internal.open_envelope(document);
    signer := incql_internal.envelope_signer(document, opened.payload);
    digest := incql_internal.digest_name(opened.payload);
    PERFORM incql_internal.require(assertion, 'assertion');
    about := coalesce((SELECT a.id FROM incql_internal.find_assertion(assertion) a),
                      incql.declare_assertion(assertion));

    -- Sent again, an old pass must not displace a newer failure.
    SELECT * INTO kept FROM incql.attestations a
    WHERE (a.name, a.assertion_id, a.status) = (digest, about, signer.status) ORDER BY a.id LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO incql.attestations AS a
            (name, assertion_id, status, key_id, predicate_type, subjects, observation_id, restricted_id)
        VALUES (digest, about, signer.status, signer.key_id, opened.statement ->> 'predicateType',
                opened.statement -> 'subject',
                CASE WHEN signer.status = 'trusted' THEN incql_internal.observe_attestation(
                    assertion, digest, signer.key_id, opened.statement) END,
                incql_internal.restrict('attestation', document))
        RETURNING a.* INTO kept;
    END IF;
    RETURN kept;
END
$$;

CREATE FUNCTION incql.import_attestation(envelope text, assertion text) RETURNS incql.attestations
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.import_attestation IS
    'Records a DSSE envelope. If a trusted key signed it, its verdict is observed as attested.';
GRANT EXECUTE ON FUNCTION incql.import_attestation TO incql_writer;
