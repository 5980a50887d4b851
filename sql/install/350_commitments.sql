-- Making and receiving commitments and proofs.

CREATE FUNCTION incql_internal.row_leaf(key record, content record) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_row_leaf';

CREATE FUNCTION incql_internal.range_statement(commitment jsonb, scope jsonb) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_range_statement';

CREATE FUNCTION incql_internal.require_texts(document jsonb, what text, VARIADIC members text[])
RETURNS void LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.refuse_document(what, format('It has no usable "%s".', member))
    FROM unnest(members) AS member
    WHERE (jsonb_typeof(document -> member) = 'string'
           AND octet_length(document ->> member) BETWEEN 1 AND 500) IS NOT TRUE;
END;

-- Takes a commitment, or the name of one that is recorded.
CREATE FUNCTION incql_internal.read_commitment(commitment text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known CONSTANT jsonb :=
        (SELECT c.document FROM incql.commitments c WHERE c.name = commitment LIMIT 1);
BEGIN
    IF known IS NULL AND commitment LIKE 'sha256:%' THEN
        RAISE EXCEPTION 'commitment "%" does not exist', commitment USING
            ERRCODE = 'undefined_object', DETAIL = 'None is recorded under this name.',
            HINT = 'Give the commitment itself, or look its name up in incql.commitments.';
    END IF;
    RETURN coalesce(known, incql_internal.read_document(commitment, 'commitment'));
END
$$;

CREATE FUNCTION incql_internal.keep_commitment(
    document jsonb, source text, basis incql.capture_basis DEFAULT 'external_artifact')
RETURNS incql.commitments LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    name CONSTANT text := incql_internal.document_name(document);
    kept incql.commitments;
BEGIN
    PERFORM incql_internal.require_texts(document, 'commitment', 'type', 'scheme', 'relation', 'root');
    IF document ->> 'type' <> 'incql-commitment-1'
       OR incql_internal.from_utc_text(document ->> 'committed_at') IS NULL THEN
        PERFORM incql_internal.refuse_document(
            'commitment', 'A commitment has the type incql-commitment-1, and committed_at in UTC.');
    END IF;

    -- Without a source, it keeps the name that it was last given here.
    SELECT * INTO kept FROM incql.commitments c
    WHERE c.name = name AND (c.relation = source) IS NOT FALSE ORDER BY c.id DESC LIMIT 1;
    IF FOUND THEN
        RETURN kept;
    END IF;
    source := coalesce(source, document ->> 'relation');
    PERFORM incql_internal.require_name(source, 'source');
    IF source <> document ->> 'relation' AND NOT incql_internal.caller_has_role('incql_verifier') THEN
        RAISE EXCEPTION 'permission denied to record a commitment under another name' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('It is to %s, and no signature says that this is %s.',
                            document ->> 'relation', source),
            HINT = 'Leave source out, or ask a member of incql_verifier.';
    END IF;

    INSERT INTO incql.commitments AS c
        (name, relation, scheme, root, committed_at, capture_basis, key_id, document)
    VALUES (name, source, document ->> 'scheme', document ->> 'root',
            incql_internal.from_utc_text(document ->> 'committed_at'), basis,
            CASE WHEN incql_internal.document_signature_holds(document)
                 THEN document #>> '{signature,keyid}' END, document)
    RETURNING c.* INTO kept;
    PERFORM incql_internal.note_commitment(name, basis, kept.key_id, kept.committed_at,
                                           document ->> 'relation');
    RETURN kept;
END
$$;

-- A commitment also fixes a state of its relation, so observations cite it as their snapshot too.
CREATE FUNCTION incql_internal.note_commitment(
    commitment text, basis incql.capture_basis, signer text, moment timestamptz, relation text)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.snapshots (name, kind, capture_basis, authority, captured_at, location)
    SELECT commitment, wanted, basis, signer, moment, relation
    FROM unnest('{commitment,snapshot}'::text[]) AS wanted
    WHERE commitment IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql.snapshots s WHERE s.name = commitment AND s.kind = wanted);
END;

CREATE FUNCTION incql_internal.issue_commitment(tree jsonb) RETURNS text LANGUAGE sql
RETURN (SELECT incql_internal.document_text(document)
        FROM incql_internal.keep_commitment(incql_internal.signed_document(tree || jsonb_build_object(
            'type', 'incql-commitment-1', 'store', incql.store_id(),
            'committed_by', incql_internal.caller(),
            'committed_at', incql_internal.utc_text(clock_timestamp()))), NULL, 'internally_computed'));

CREATE FUNCTION incql.commit_relation(relation regclass, key text[], columns text[] DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_commit_relation';
COMMENT ON FUNCTION incql.commit_relation IS
    'Commits to a relation''s rows as a Merkle tree sorted by key, and returns the signed root.';
GRANT EXECUTE ON FUNCTION incql.commit_relation TO incql_writer;

-- A proof that lacks only its evidence, and the relation to read for that. needs_trust says that the
-- commitment chose one that can run code. Its author is whoever first recorded it here.
CREATE FUNCTION incql_internal.range_to_prove(
    commitment text, from_key text[], to_key text[], relation regclass,
    OUT proof jsonb, OUT relation_id bigint, OUT needs_trust boolean, OUT author text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_commitment(commitment);
BEGIN
    proof := jsonb_build_object(
        'type', 'incql-proof-1', 'commitment', document,
        'statement', incql_internal.range_statement(
            document, jsonb_build_object('from', from_key, 'to', to_key)));
    relation_id := coalesce(relation, to_regclass(document ->> 'relation'));
    IF relation_id IS NULL THEN
        RAISE EXCEPTION 'relation % does not exist', document ->> 'relation' USING
            ERRCODE = 'undefined_table', DETAIL = 'A proof is made from the committed rows.',
            HINT = 'Give as relation a copy of them.';
    END IF;
    needs_trust := relation IS NULL AND incql_internal.can_run_code(relation_id::oid);
    author := (SELECT c.recorded_by FROM incql.commitments c
               WHERE c.name = incql_internal.document_name(proof -> 'commitment') ORDER BY c.id LIMIT 1);
END
$$;

CREATE FUNCTION incql.prove_range(
    commitment text, from_key text[] DEFAULT NULL, to_key text[] DEFAULT NULL,
    relation regclass DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_prove_range';
COMMENT ON FUNCTION incql.prove_range IS
    'A proof of exactly which committed rows have keys from one bound to another, inclusive.';
GRANT EXECUTE ON FUNCTION incql.prove_range TO incql_writer;

CREATE FUNCTION incql_internal.record_commitment(commitment text, source text) RETURNS text
LANGUAGE sql
RETURN (SELECT name
        FROM incql_internal.keep_commitment(incql_internal.read_commitment(commitment), source));

CREATE FUNCTION incql.record_commitment(commitment text, source text DEFAULT NULL) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_commitment IS
    'Records a commitment that was made elsewhere, and returns its name.';
GRANT EXECUTE ON FUNCTION incql.record_commitment TO incql_writer;

CREATE FUNCTION incql_internal.keep_statement(stated jsonb, commitment incql.commitments)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fields jsonb;
    statement_id bigint;
BEGIN
    PERFORM incql_internal.require_texts(stated, 'statement', 'verifier', 'claim');
    IF jsonb_typeof(stated -> 'supported_scope') IS DISTINCT FROM 'object'
       OR jsonb_typeof(stated -> 'excluded_scope') IS DISTINCT FROM 'object' THEN
        PERFORM incql_internal.refuse_document(
            'statement', 'A statement has the objects supported_scope and excluded_scope.');
    END IF;
    fields := jsonb_build_object(
        'verifier', stated -> 'verifier', 'commitment', commitment.name, 'claim', stated -> 'claim',
        'supported_scope', stated -> 'supported_scope', 'excluded_scope', stated -> 'excluded_scope');

    -- Only the bounds are taken on the prover's word, so no statement claims more than is checked.
    IF stated ->> 'verifier' = incql_internal.range_scheme() THEN
        fields := fields || incql_internal.range_statement(commitment.document,
                                                           stated -> 'supported_scope');
    END IF;

    SELECT min(s.id) INTO statement_id FROM incql.verifier_statements s
    WHERE s.name = incql_internal.document_name(fields);
    IF statement_id IS NULL THEN
        INSERT INTO incql.verifier_statements
            (name, verifier, commitment, claim, supported_scope, excluded_scope)
        VALUES (incql_internal.document_name(fields), fields ->> 'verifier', fields ->> 'commitment',
                fields ->> 'claim', fields -> 'supported_scope', fields -> 'excluded_scope')
        RETURNING id INTO statement_id;
    END IF;
    RETURN statement_id;
END
$$;

CREATE FUNCTION incql_internal.record_proof(proof text, source text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_document(proof, 'proof');
    digest CONSTANT text := incql_internal.document_name(document);
    commitment incql.commitments;
    artifact_id bigint;
BEGIN
    IF (document ->> 'type' = 'incql-proof-1' AND document ?& '{commitment,statement,evidence}')
       IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'proof', 'A proof has the type incql-proof-1, a commitment, a statement and evidence.');
    END IF;
    commitment := incql_internal.keep_commitment(document -> 'commitment', source);
    PERFORM incql_internal.restate_verifier(v.name, v.status) FROM incql.verifiers v
    WHERE v.name = document #>> '{statement,verifier}' AND v.verifier_profile_id IS NULL;

    SELECT min(a.id) INTO artifact_id FROM incql.proof_artifacts a
    WHERE a.commitment_id = commitment.id AND a.name = digest;
    IF artifact_id IS NULL THEN
        INSERT INTO incql.proof_artifacts (name, commitment_id, statement_id, byte_count, restricted_id)
        VALUES (digest, commitment.id,
                incql_internal.keep_statement(document -> 'statement', commitment),
                length(incql.canonical_json(document::json)),
                incql_internal.restrict('proof', document))
        RETURNING id INTO artifact_id;
    END IF;
    RETURN artifact_id;
END
$$;

CREATE FUNCTION incql.record_proof(proof text, source text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_proof IS
    'Records a proof with its commitment and statement, unchecked, and returns the artifact''s id.';
GRANT EXECUTE ON FUNCTION incql.record_proof TO incql_writer;
