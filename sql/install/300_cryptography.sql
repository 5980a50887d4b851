-- Merkle trees, canonical JSON and signatures.

CREATE FUNCTION incql.merkle_root(leaves bytea[]) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_merkle_root';
COMMENT ON FUNCTION incql.merkle_root IS 'The root of the RFC 9162 tree over these leaves.';

CREATE FUNCTION incql.verify_inclusion(
    leaf_hash bytea, leaf_index bigint, tree_size bigint, path bytea[], root bytea)
RETURNS boolean LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_verify_inclusion';
COMMENT ON FUNCTION incql.verify_inclusion IS 'Checks an RFC 9162 inclusion proof. Never NULL.';

CREATE FUNCTION incql.verify_consistency(
    old_size bigint, old_root bytea, tree_size bigint, root bytea, path bytea[])
RETURNS boolean LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_verify_consistency';
COMMENT ON FUNCTION incql.verify_consistency IS 'Checks an RFC 9162 consistency proof. Never NULL.';

CREATE FUNCTION incql.canonical_json(document json) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_canonical_json';
COMMENT ON FUNCTION incql.canonical_json IS 'The RFC 8785 form of a JSON document, in UTF-8.';

CREATE FUNCTION incql_internal.digest_name(content bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'sha256:' || encode(sha256(content), 'hex');

CREATE FUNCTION incql_internal.document_name(document jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.digest_name(incql.canonical_json(document::json));

CREATE FUNCTION incql_internal.to_base64(content bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN replace(encode(content, 'base64'), E'\n', '');

-- Either alphabet, with or without padding. NULL for anything else.
CREATE FUNCTION incql_internal.from_base64(spelled text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT CASE WHEN digits !~ '[^A-Za-z0-9+/]' AND length(digits) % 4 <> 1
                    THEN decode(digits || repeat('=', (4 - length(digits) % 4) % 4), 'base64') END
        FROM translate(rtrim(spelled, '='), E'-_\r\n', '+/') AS digits);

CREATE FUNCTION incql_internal.utc_text(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- NULL for anything else.
CREATE FUNCTION incql_internal.from_utc_text(spelled text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(spelled FROM '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?Z$')::timestamptz;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- A public key is its 32 bytes. Users see it as PEM, or by this id.
CREATE FUNCTION incql_internal.key_id(public_key bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'ed25519:' || encode(public_key, 'hex');

CREATE FUNCTION incql_internal.key_of_id(key_id text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN decode(substring(key_id FROM '^ed25519:([0-9a-f]{64})$'), 'hex');

CREATE FUNCTION incql_internal.public_key_from_pem(pem text) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_public_key_from_pem';

CREATE FUNCTION incql.key_id(public_key text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT bytea := coalesce(incql_internal.key_of_id(public_key),
                                   incql_internal.public_key_from_pem(public_key));
BEGIN
    -- The text is not repeated, since it may be a private key given by mistake.
    IF key IS NULL THEN
        RAISE EXCEPTION 'not an Ed25519 public key' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'A key is given in PEM, or as "ed25519:" and 64 hexadecimal digits.',
            HINT = 'Use the signer''s incql.public_key(), or "openssl pkey -pubout".';
    END IF;
    RETURN incql_internal.key_id(key);
END
$$;
COMMENT ON FUNCTION incql.key_id IS 'The id under which signatures name an Ed25519 public key.';

CREATE FUNCTION incql_internal.own_public_key() RETURNS bytea
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_own_public_key';

-- The constant is the DER that RFC 8410 puts before every Ed25519 key.
CREATE FUNCTION incql_internal.public_key() RETURNS text LANGUAGE sql STABLE
RETURN E'-----BEGIN PUBLIC KEY-----\n'
       || incql_internal.to_base64('\x302a300506032b6570032100' || incql_internal.own_public_key())
       || E'\n-----END PUBLIC KEY-----\n';

CREATE FUNCTION incql.public_key() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.public_key IS
    'The public half of incql.signing_key_file, in PEM. NULL when no key is configured.';
GRANT EXECUTE ON FUNCTION incql.public_key TO incql_reader;

CREATE FUNCTION incql_internal.sign(message bytea) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_sign';

CREATE FUNCTION incql_internal.signature_holds(public_key bytea, message bytea, signature bytea)
RETURNS boolean LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'incql_signature_holds';

-- What DSSE signs. Everything is signed in this form, so no signature serves for another type.
CREATE FUNCTION incql_internal.signed_bytes(payload_type text, payload bytea) RETURNS bytea
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN convert_to(format('DSSEv1 %s %s %s ', length(convert_to(payload_type, 'UTF8')), payload_type,
                         length(payload)), 'UTF8') || payload;

-- A DSSE signature object, or NULL when no key is configured.
CREATE FUNCTION incql_internal.signature(payload_type text, payload bytea) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT jsonb_build_object('keyid', incql_internal.key_id(substr(signed, 1, 32)),
                                  'sig', incql_internal.to_base64(substr(signed, 33)))
        FROM incql_internal.sign(incql_internal.signed_bytes(payload_type, payload)) AS signed
        WHERE signed IS NOT NULL);

-- Checkpoints and commitments have a "type", and carry their signature in a member.
CREATE FUNCTION incql_internal.signed_document(document jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN document || jsonb_strip_nulls(jsonb_build_object(
    'signature', incql_internal.signature(document ->> 'type', incql.canonical_json(document::json))));

-- NULL for a document that is not signed.
CREATE FUNCTION incql_internal.document_signature_holds(document jsonb) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN document ? 'signature' THEN incql_internal.signature_holds(
    incql_internal.key_of_id(document #>> '{signature,keyid}'),
    incql_internal.signed_bytes(document ->> 'type',
                                incql.canonical_json((document - 'signature')::json)),
    incql_internal.from_base64(document #>> '{signature,sig}')) IS TRUE END;

CREATE FUNCTION incql_internal.document_text(document jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN convert_from(incql.canonical_json(document::json), 'UTF8');

CREATE FUNCTION incql_internal.refuse_document(what text, reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'malformed %', what USING
        ERRCODE = 'IQ073', DETAIL = reason, HINT = 'Pass it on exactly as it was issued.';
END
$$;

-- An object from outside. Unless it reads the same to every parser, a signature would be ambiguous.
CREATE FUNCTION incql_internal.read_document(document text, what text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parsed jsonb;
    canonical jsonb;
BEGIN
    PERFORM incql_internal.require(document, what);
    IF octet_length(document) > 16 * 1024 * 1024 THEN
        RAISE EXCEPTION 'the % is too large', what USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 16 MB.',
            HINT = 'Split it into several.';
    END IF;
    BEGIN
        parsed := document::jsonb;
        canonical := convert_from(incql.canonical_json(document::json), 'UTF8')::jsonb;
    EXCEPTION WHEN data_exception OR statement_too_complex THEN
        PERFORM incql_internal.refuse_document(what, format('It cannot be read: %s.', SQLERRM));
    END;
    IF jsonb_typeof(parsed) <> 'object' THEN
        PERFORM incql_internal.refuse_document(what, 'It is not a JSON object.');
    ELSIF parsed <> canonical THEN
        PERFORM incql_internal.refuse_document(what, 'It has a number that a double cannot carry.');
    END IF;
    RETURN canonical;
END
$$;
