CREATE FUNCTION incql_internal.diagnostics_check(jsonb) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_diagnostics_check';

CREATE DOMAIN incql.diagnostics AS jsonb CHECK (incql_internal.diagnostics_check(VALUE));
COMMENT ON DOMAIN incql.diagnostics IS 'An array of objects, each with a "code".';

-- An array of one, so that diagnostics add up with ||.
CREATE FUNCTION incql_internal.diagnostic(code text, message text, hint text DEFAULT NULL)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_array(jsonb_strip_nulls(
    jsonb_build_object('code', code, 'message', message, 'hint', hint)));
