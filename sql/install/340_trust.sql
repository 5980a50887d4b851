-- Whose signatures and whose verifiers count. These functions are granted to no one.

CREATE VIEW incql.current_keys AS
SELECT DISTINCT ON (key_id) key_id, authority, status, reason, recorded_at AS since
FROM incql.trusted_keys ORDER BY key_id, id DESC;
COMMENT ON VIEW incql.current_keys IS 'Each public key that is known, and whether it is trusted now.';
GRANT SELECT ON incql.current_keys TO incql_reader;

CREATE FUNCTION incql_internal.trust_key(public_key text, authority text) RETURNS text
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require(public_key, 'public_key'),
           incql_internal.require_name(authority, 'authority');
    INSERT INTO incql.trusted_keys (key_id, authority, status)
    SELECT incql.key_id(public_key), authority, 'trusted'
    EXCEPT SELECT k.key_id, k.authority, k.status FROM incql.current_keys k;
    SELECT incql.key_id(public_key);
END;

CREATE FUNCTION incql.trust_key(public_key text, authority text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.trust_key IS
    'Trusts an Ed25519 public key to speak for an authority, and returns its id.';

CREATE FUNCTION incql_internal.retire_key(public_key text, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(public_key, 'public_key'), incql_internal.require(reason, 'reason');
    INSERT INTO incql.trusted_keys (key_id, authority, status, reason)
    SELECT k.key_id, k.authority, 'retired', retire_key.reason
    FROM incql.current_keys k WHERE k.key_id = incql.key_id(public_key);
    IF NOT FOUND THEN
        RAISE EXCEPTION 'key % was never trusted', incql.key_id(public_key) USING
            ERRCODE = 'undefined_object', DETAIL = 'Only a known key can be retired.',
            HINT = 'Look it up in incql.current_keys.';
    END IF;
END
$$;

CREATE FUNCTION incql.retire_key(public_key text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire_key IS 'Stops trusting a key, whenever its signatures were made.';

CREATE VIEW incql.commitment_authorities AS
SELECT c.id, c.name AS commitment, c.relation, c.committed_at, c.capture_basis, c.key_id,
       coalesce(k.authority, c.key_id, CASE standing.status WHEN 'local' THEN 'this database' END,
                'unidentified') AS authority,
       standing.status AS authority_status,
       standing.status IN ('trusted', 'local') AS authority_trusted
FROM incql.commitments c
LEFT JOIN incql.current_keys k ON k.key_id = c.key_id,
LATERAL (SELECT coalesce(k.status, CASE WHEN c.capture_basis = 'internally_computed' THEN 'local'
                                        WHEN c.key_id IS NOT NULL THEN 'untrusted'
                                        WHEN c.document ? 'signature' THEN 'invalid'
                                        ELSE 'unsigned' END)) AS standing (status);
COMMENT ON VIEW incql.commitment_authorities IS
    'Who stands behind each commitment, and whether they are trusted now.';
COMMENT ON COLUMN incql.commitment_authorities.authority_status IS
    'trusted, local (computed here), retired, untrusted, invalid (its signature) or unsigned.';
GRANT SELECT ON incql.commitment_authorities TO incql_reader;

CREATE FUNCTION incql_internal.range_scheme() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-merkle-range-1';

-- The built-in verifier gets its record when it is first used: a restore would double a seeded row.
CREATE VIEW incql.verifiers AS
SELECT DISTINCT ON (name) name, proof_system, status, function_name, function_digest, description,
       id AS verifier_profile_id
FROM (SELECT id, name, proof_system, status, function_name, function_digest, description
      FROM incql.verifier_profiles
      UNION ALL
      SELECT NULL, incql_internal.range_scheme(), 'sorted Merkle tree (RFC 9162, SHA-256)', 'active',
             NULL, NULL, 'A relation is exactly the committed rows with keys in a range.') profiles
ORDER BY name, id DESC NULLS LAST;
COMMENT ON VIEW incql.verifiers IS 'Each verifier, and whether it is active.';
GRANT SELECT ON incql.verifiers TO incql_reader;

DO $$
BEGIN
    IF pg_catalog.to_regrole('incql_proof_sandbox') IS NULL THEN
        CREATE ROLE incql_proof_sandbox NOLOGIN;
    END IF;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
    NULL;
END
$$;

CREATE FUNCTION incql_internal.function_digest(function regprocedure) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT incql_internal.digest_name(convert_to(
                   concat_ws(' ', p.probin, p.prosrc, pg_get_function_sqlbody(p.oid), p.proconfig),
                   'UTF8'))
        FROM pg_proc p WHERE p.oid = function);

-- Why a function cannot serve as a verifier, or NULL.
CREATE FUNCTION incql_internal.function_objection(function regprocedure) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE
            WHEN p.oid IS NULL THEN 'The verifier''s function does not exist.'
            WHEN oidvectortypes(p.proargtypes) <> 'jsonb, jsonb, jsonb, jsonb' OR p.proretset
                 OR p.prorettype <> 'boolean'::regtype OR p.prokind <> 'f'
                THEN 'The verifier''s function does not take four jsonb and return boolean.'
            WHEN p.prosecdef THEN 'The verifier''s function is SECURITY DEFINER.'
            WHEN NOT (has_function_privilege('incql_proof_sandbox', p.oid, 'EXECUTE')
                      AND has_schema_privilege('incql_proof_sandbox', p.pronamespace, 'USAGE'))
                THEN 'The role incql_proof_sandbox may not call the verifier''s function.' END
        FROM (SELECT) AS one LEFT JOIN pg_proc p ON p.oid = function);

-- Why a verifier cannot be used now, or NULL.
CREATE FUNCTION incql_internal.verifier_objection(verifier text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE
            WHEN v.name IS NULL THEN format('No verifier "%s" is registered.', verifier)
            WHEN v.status = 'retired' THEN format('The verifier "%s" is retired.', verifier)
            WHEN incql_internal.function_digest(function) <> v.function_digest
                THEN 'The verifier''s function has changed since it was registered.'
            WHEN v.function_name IS NOT NULL THEN incql_internal.function_objection(function) END
        FROM (SELECT) AS one LEFT JOIN incql.verifiers v ON v.name = verifier
        CROSS JOIN to_regprocedure(v.function_name) AS function);

-- Records a verifier again as it is, with this status.
CREATE FUNCTION incql_internal.restate_verifier(verifier text, new_status text) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.verifier_profiles
        (name, proof_system, status, function_name, function_digest, description)
    SELECT name, proof_system, new_status, function_name, function_digest, description
    FROM incql.verifiers WHERE name = verifier RETURNING id;
END;

CREATE FUNCTION incql_internal.register_verifier(
    name text, function regprocedure, proof_system text, description text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    objection text := incql_internal.function_objection(function);
    profile_id bigint;
BEGIN
    PERFORM incql_internal.require_name(name, 'name');
    IF name = incql_internal.range_scheme() THEN
        IF function IS NULL THEN
            RETURN incql_internal.restate_verifier(name, 'active');
        END IF;
        objection := 'That is the name of the built-in verifier.';
    END IF;
    IF objection IS NOT NULL THEN
        RAISE EXCEPTION 'cannot register the verifier "%"', name USING
            ERRCODE = 'invalid_parameter_value', DETAIL = objection,
            HINT = 'A verifier is f(statement jsonb, commitment jsonb, evidence jsonb, rows jsonb) '
                   'RETURNS boolean, and runs as incql_proof_sandbox.';
    END IF;
    PERFORM incql_internal.require_name(coalesce(proof_system, name), 'proof_system');
    INSERT INTO incql.verifier_profiles
        (name, proof_system, status, function_name, function_digest, description)
    VALUES (name, coalesce(proof_system, name), 'active', function::text,
            incql_internal.function_digest(function), description)
    RETURNING id INTO profile_id;
    RETURN profile_id;
END
$$;

CREATE FUNCTION incql.register_verifier(
    name text, function regprocedure, proof_system text DEFAULT NULL, description text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.register_verifier IS
    'Lets a function decide the proofs that name this verifier. What it accepts is proven.';

CREATE FUNCTION incql_internal.retire_verifier(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(name, 'name');
    IF incql_internal.restate_verifier(name, 'retired') IS NULL THEN
        RAISE EXCEPTION 'verifier "%" does not exist', name USING
            ERRCODE = 'undefined_object', DETAIL = 'Only a registered verifier can be retired.',
            HINT = 'Look it up in incql.verifiers.';
    END IF;
END
$$;

CREATE FUNCTION incql.retire_verifier(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire_verifier IS 'Makes the proofs that name this verifier unsupported.';

CREATE FUNCTION incql_internal.call_verifier(
    function oid, statement jsonb, commitment jsonb, evidence jsonb, result jsonb,
    OUT accepted boolean, OUT error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2, $3, $4)', function::regproc) INTO accepted
    USING statement, commitment, evidence, result;
EXCEPTION WHEN OTHERS OR assert_failure THEN
    error := format('%s: %s', SQLSTATE, SQLERRM);
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.call_verifier TO incql_proof_sandbox;
