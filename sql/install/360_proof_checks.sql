-- Checking proofs. src/checks/proof.c runs the verifier between these steps, with the caller's rights.

CREATE VIEW incql_internal.proofs AS
SELECT a.id, a.name, a.restricted_id, a.commitment_id, c.commitment, c.relation, c.capture_basis,
       c.key_id, c.authority, c.authority_status, c.authority_trusted, s.name AS statement,
       s.verifier, s.claim, s.supported_scope, s.excluded_scope
FROM incql.proof_artifacts a
JOIN incql.commitment_authorities c ON c.id = a.commitment_id
JOIN incql.verifier_statements s ON s.id = a.statement_id;

CREATE FUNCTION incql_internal.find_proof(
    source text, OUT artifact_id bigint, OUT code text, OUT reason text, OUT commitment text,
    OUT statement text, OUT verifier text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN obstacle.code IS NULL THEN p.id END, obstacle.code, obstacle.reason,
           c.commitment, p.statement, p.verifier
    FROM (SELECT) AS one
    LEFT JOIN (SELECT * FROM incql.commitment_authorities WHERE relation = source
               ORDER BY authority_trusted DESC, committed_at DESC, id DESC LIMIT 1) c ON true
    LEFT JOIN LATERAL (
        SELECT * FROM incql_internal.proofs p,
                      LATERAL (SELECT p.verifier = incql_internal.range_scheme()
                                      AND p.excluded_scope = '{}') AS whole (is_whole)
        WHERE p.commitment_id = c.id ORDER BY is_whole DESC, p.id DESC LIMIT 1) p ON true
    CROSS JOIN incql_internal.verifier_objection(p.verifier) AS objection
    LEFT JOIN LATERAL (
        SELECT * FROM (VALUES
            (1, c.id IS NULL, 'commitment_missing', 'No commitment to the source is recorded.'),
            (2, NOT c.authority_trusted, 'commitment_authority_untrusted',
             'No commitment to the source is signed by a trusted key.'),
            (3, p.id IS NULL, 'proof_missing', 'The source''s newest commitment has no proof.'),
            (4, objection IS NOT NULL, 'verifier_missing', objection),
            (5, NOT p.is_whole, 'proof_partial', 'No proof is of all the source''s rows and columns.')
        ) AS obstacles (rank, applies, code, reason)
        WHERE applies ORDER BY rank LIMIT 1) obstacle ON true;
END;

CREATE FUNCTION incql_internal.proof_task(artifact_id bigint)
RETURNS TABLE (commitment jsonb, statement jsonb, evidence jsonb, function oid,
               verifier_objection text, is_forged boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.content -> 'commitment',
           jsonb_build_object('verifier', p.verifier, 'commitment', p.commitment, 'claim', p.claim,
                              'supported_scope', p.supported_scope,
                              'excluded_scope', p.excluded_scope),
           d.content -> 'evidence', to_regprocedure(v.function_name),
           incql_internal.verifier_objection(p.verifier), p.authority_status = 'invalid'
    FROM incql_internal.proofs p
    JOIN incql.restricted_details d ON d.id = p.restricted_id
    LEFT JOIN incql.verifiers v ON v.name = p.verifier
    WHERE p.id = artifact_id;
END;

-- All that an observation of a proof must identify.
CREATE FUNCTION incql_internal.account_for_check(
    artifact_id bigint, proof_status text, target text, result text, row_count bigint, verdict jsonb,
    error text, OUT details jsonb, OUT diagnostics jsonb, OUT evidence text[], OUT restricted_id bigint)
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.note_commitment(result, 'internally_computed', NULL, clock_timestamp(), target);
    SELECT jsonb_strip_nulls(jsonb_build_object(
               'proof_status', proof_status, 'proof_system', v.proof_system, 'verifier', p.verifier,
               'verifier_profile_id', v.verifier_profile_id, 'proof_artifact_id', p.id,
               'statement', p.statement, 'claim', p.claim, 'source', p.relation,
               'source_commitment', p.commitment, 'commitment_authority', p.authority,
               'commitment_key', p.key_id, 'commitment_basis', p.capture_basis,
               'authority_status', p.authority_status, 'authority_trusted', p.authority_trusted,
               'target', target, 'result_commitment', result,
               'target_rows', CASE WHEN result IS NOT NULL THEN row_count END))
           || CASE WHEN p.id IS NULL THEN '{}' ELSE jsonb_build_object(
               'supported_scope', p.supported_scope, 'excluded_scope', p.excluded_scope) END,
           jsonb_build_array(verdict)
           || CASE WHEN NOT p.authority_trusted THEN incql_internal.diagnostic(
               'commitment_authority_untrusted',
               format('Nothing trusted says that the commitment is to the real source: it is %s.',
                      p.authority_status),
               'An administrator can trust the signer''s key with incql.trust_key().') ELSE '[]' END
           || CASE WHEN p.excluded_scope <> '{}' THEN incql_internal.diagnostic(
               'proof_scope_limited', 'The statement leaves some rows or columns of the source out.',
               'See excluded_scope in incql.verifier_statements.') ELSE '[]' END,
           array_remove(ARRAY['proof:' || p.name, 'statement:' || p.statement], NULL),
           incql_internal.restrict('error', nullif(jsonb_build_object('message', error),
                                                   '{"message": null}'))
    FROM (SELECT) AS one
    LEFT JOIN incql_internal.proofs p ON p.id = artifact_id
    LEFT JOIN incql.verifiers v ON v.name = p.verifier;
END;

CREATE FUNCTION incql_internal.record_check(observation bigint, details jsonb) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.proof_checks
        (observation_id, artifact_id, verifier_profile_id, target, status, authority_status)
    VALUES (observation, (details -> 'proof_artifact_id')::bigint,
            (details -> 'verifier_profile_id')::bigint, details ->> 'target',
            details ->> 'proof_status', details ->> 'authority_status')
    RETURNING id;
END;

CREATE VIEW incql.proof_results AS
SELECT k.id, o.scope::text, k.status, o.outcome, o.assurance, p.authority, p.authority_status,
       p.authority_trusted, p.relation AS source, k.target, p.verifier, p.statement, p.commitment,
       o.diagnostics::jsonb, k.observation_id, k.recorded_at AS checked_at
FROM incql.proof_checks k
JOIN incql.observations o ON o.id = k.observation_id
LEFT JOIN incql_internal.proofs p ON p.id = k.artifact_id;
COMMENT ON VIEW incql.proof_results IS
    'Each check of a proof, with whether its commitment''s authority is trusted now.';
GRANT SELECT ON incql.proof_results TO incql_reader;

-- Whether a proof has the bounds that the caller gave, or else states what the assertion already
-- says. A prover who could choose would omit rows by narrowing the range.
CREATE FUNCTION incql_internal.is_as_asked(proof incql_internal.proofs, bounds jsonb, defined jsonb)
RETURNS boolean LANGUAGE sql STABLE
RETURN CASE
    WHEN bounds IS NULL THEN defined IS NULL OR (
        (proof).verifier = defined ->> 'verifier' AND (proof).claim = defined ->> 'claim'
        AND (proof).supported_scope = defined -> 'scope')
    WHEN (proof).verifier = incql_internal.range_scheme() THEN
        (proof).supported_scope = incql_internal.range_statement(
            (SELECT c.document FROM incql.commitments c WHERE c.id = (proof).commitment_id), bounds)
            -> 'supported_scope'
    ELSE false END;

-- The proof that was given, or else the latest of the commitment, or of the source's newest one.
-- With none that is as asked, only its relation is set.
CREATE FUNCTION incql_internal.choose_proof(
    assertion incql.assertions, proof text, commitment text, source text, only_range boolean,
    bounds jsonb)
RETURNS incql_internal.proofs LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_defined CONSTANT boolean := assertion.kind = 'proof' AND assertion.definition ? 'verifier';
    defined CONSTANT jsonb := CASE WHEN is_defined AND NOT only_range
                                        AND assertion.definition -> 'only_range' = 'false'
                                   THEN assertion.definition END;
    relation_asked CONSTANT text :=
        coalesce(source, CASE WHEN is_defined AND commitment IS NULL THEN assertion.subjects[1] END);
    wanted text;
    given bigint;
    chosen incql_internal.proofs;
BEGIN
    IF commitment IS NOT NULL THEN
        wanted := incql_internal.record_commitment(commitment, source);
    ELSIF proof IS NULL THEN
        wanted := (incql_internal.find_proof(coalesce(source, assertion.subjects[1]))).commitment;
    END IF;
    IF proof IS NOT NULL THEN
        given := incql_internal.record_proof(proof, source);
        SELECT * INTO chosen FROM incql_internal.proofs p
        WHERE p.id = given AND (p.commitment = wanted) IS NOT FALSE
          AND (p.relation = relation_asked) IS NOT FALSE
          AND incql_internal.is_as_asked(p, bounds, defined);
    ELSE
        SELECT * INTO chosen FROM incql_internal.proofs p
        WHERE p.commitment = wanted AND (p.relation = relation_asked) IS NOT FALSE
          AND incql_internal.is_as_asked(p, bounds, defined)
        ORDER BY p.id DESC LIMIT 1;
    END IF;
    chosen.relation := coalesce(
        chosen.relation, relation_asked,
        (SELECT c.relation FROM incql.commitments c WHERE c.name = wanted ORDER BY c.id DESC LIMIT 1),
        assertion.subjects[1], (SELECT p.relation FROM incql_internal.proofs p WHERE p.id = given));
    RETURN chosen;
END
$$;

-- An assertion that was declared for other checks takes only proofs that are really about it.
CREATE FUNCTION incql_internal.require_proof_fits(
    assertion incql.assertions, proof incql_internal.proofs, target text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each leaves it to the caller's word that the proof bears on the assertion.
    doubt CONSTANT text := CASE
        WHEN NOT proof.authority_trusted
            THEN 'Its commitment''s authority is not trusted, so anyone could have made it.'
        WHEN proof.relation = target OR NOT assertion.subjects @> ARRAY[proof.relation, target]
            THEN 'Its source and its target are not two subjects of the assertion.'
        WHEN proof.excluded_scope <> '{}' THEN 'It leaves some rows or columns out.' END;
BEGIN
    IF assertion.kind <> 'declared' OR NOT (assertion.subjects <@ ARRAY[proof.relation, target]) THEN
        RAISE EXCEPTION 'the proof is not about the assertion "%"', assertion.name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('That is of the kind "%s", with the subjects %s.', assertion.kind,
                            assertion.subjects),
            HINT = 'Give the proof an assertion of its own.';
    ELSIF doubt IS NOT NULL AND NOT incql_internal.caller_has_role('incql_verifier') THEN
        RAISE EXCEPTION 'permission denied to add this proof to "%"', assertion.name USING
            ERRCODE = 'insufficient_privilege', DETAIL = doubt,
            HINT = 'Give the proof an assertion of its own, or ask a member of incql_verifier.';
    END IF;
END
$$;

-- A proof's run keeps the profile, or it would hide what has failed.
CREATE FUNCTION incql_internal.standing_profile(assertion_id bigint) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT r.profile || '@' || r.profile_version FROM incql_internal.latest_run(assertion_id) r),
                'exact');

-- The root is the scope only of an assertion that says just what the statement says. A commitment
-- is vouched for by its authority, or by a member of incql_verifier who names it.
CREATE FUNCTION incql_internal.proof_to_run(
    name text, target text, proof text, commitment text, source text, only_range boolean,
    from_key text[], to_key text[], OUT assertion_id bigint, OUT profile text, OUT source_commitment text,
    OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
    draft incql.assertions;
    chosen incql_internal.proofs;
    scope text := '';
    artifact_id bigint;
    is_vouched_for boolean;
BEGIN
    SELECT * INTO assertion FROM incql_internal.find_assertion(name);
    chosen := incql_internal.choose_proof(
        assertion, proof, commitment, source, only_range,
        CASE WHEN coalesce(from_key, to_key) IS NOT NULL
             THEN jsonb_build_object('from', from_key, 'to', to_key) END);
    artifact_id := chosen.id;
    is_vouched_for := chosen.authority_trusted
        OR (commitment IS NOT NULL AND chosen.authority_status <> 'retired'
            AND incql_internal.caller_has_role('incql_verifier'));

    IF assertion.kind <> 'proof' THEN
        PERFORM incql_internal.require_proof_fits(assertion, chosen, target);
    ELSIF assertion.id IS NULL OR artifact_id IS NOT NULL
          OR assertion.subjects <> ARRAY[chosen.relation, target] THEN
        PERFORM incql_internal.require(chosen.relation, 'proof, commitment or source');
        SELECT name, 'proof', ARRAY[chosen.relation, target],
               CASE WHEN artifact_id IS NULL THEN coalesce(assertion.definition, '{}')
                    ELSE jsonb_build_object(
                        'signer', coalesce(chosen.key_id, chosen.authority_status),
                        'verifier', chosen.verifier, 'claim', chosen.claim, 'only_range', only_range,
                        'scope', CASE WHEN NOT only_range THEN chosen.supported_scope
                                      WHEN chosen.verifier = incql_internal.range_scheme()
                                          THEN chosen.supported_scope - '{from,to}'::text[] END) END
        INTO draft.name, draft.kind, draft.subjects, draft.definition;
        assertion.id := incql_internal.revise_assertion(draft);
    END IF;
    IF only_range OR assertion.kind <> 'proof' THEN
        scope := CASE
            WHEN artifact_id IS NULL THEN '/keys=..'
            WHEN chosen.verifier = incql_internal.range_scheme() THEN '/keys=' || incql.scope_name(
                incql_internal.bound_text(chosen.supported_scope -> 'from') || '..'
                || incql_internal.bound_text(chosen.supported_scope -> 'to'))
            ELSE '/claim=' || incql_internal.document_name(
                jsonb_build_array(chosen.verifier, chosen.claim, chosen.supported_scope)) END;
    END IF;

    assertion_id := assertion.id;
    profile := incql_internal.standing_profile(assertion.id);
    source_commitment := chosen.commitment;
    binding := jsonb_build_object('target', target, 'only_range', only_range, 'proofs', jsonb_build_array(
        jsonb_build_object('scope', scope, 'artifact', artifact_id, 'is_vouched_for', is_vouched_for)));
END
$$;

-- By name, an assertion is held against its source's newest commitment. One that is proven by ranges
-- has the last proof of each checked again. A verifier's earlier word counts only for a verifier.
CREATE FUNCTION incql_internal.proofs_to_rerun(
    name text, OUT assertion_id bigint, OUT profile text, OUT source_commitment text, OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
BEGIN
    IF assertion.definition -> 'only_range' = 'true' THEN
        SELECT assertion.id, incql_internal.standing_profile(assertion.id),
               jsonb_build_object('target', assertion.subjects[2], 'only_range', true, 'proofs', jsonb_agg(last))
        INTO assertion_id, profile, binding
        FROM (SELECT DISTINCT ON (o.scope) substr(o.scope, length(name) + 1) AS scope, k.artifact_id AS artifact
              FROM incql.observations o JOIN incql.proof_checks k ON k.observation_id = o.id
              WHERE o.assertion_id = assertion.id ORDER BY o.scope, o.id DESC) last;
    ELSE
        SELECT * INTO assertion_id, profile, source_commitment, binding
        FROM incql_internal.proof_to_run(name, assertion.subjects[2], NULL, NULL, NULL, false, NULL, NULL);
    END IF;
    SELECT jsonb_set(binding, '{proofs}', jsonb_agg(trial || jsonb_build_object(
               'is_vouched_for', p.authority_trusted OR (
                   p.authority_status <> 'retired' AND incql_internal.caller_has_role('incql_verifier')
                   AND EXISTS (SELECT FROM incql.runs r
                               WHERE r.assertion_id = proofs_to_rerun.assertion_id AND r.origin = 'engine'
                                 AND r.binding -> 'proofs' @> jsonb_build_array(
                                     jsonb_build_object('artifact', p.id, 'is_vouched_for', true)))))))
    INTO binding
    FROM jsonb_array_elements(binding -> 'proofs') AS trial
    LEFT JOIN incql_internal.proofs p ON p.id = (trial ->> 'artifact')::bigint;
END
$$;

-- A bound as an array literal, which no value can make ambiguous; empty for an open end.
CREATE FUNCTION incql_internal.bound_text(bound jsonb) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT array_agg(value)::text FROM jsonb_array_elements_text(bound)), '');

CREATE FUNCTION incql.verify_proof(
    assertion text, target regclass, proof text DEFAULT NULL, commitment text DEFAULT NULL,
    source text DEFAULT NULL, only_range boolean DEFAULT false, from_key text[] DEFAULT NULL,
    to_key text[] DEFAULT NULL)
RETURNS incql.proof_results LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_proof';
COMMENT ON FUNCTION incql.verify_proof IS
    'Checks a relation against a proof and its commitment, and records the result.';
GRANT EXECUTE ON FUNCTION incql.verify_proof TO incql_writer;
