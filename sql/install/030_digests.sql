CREATE FUNCTION incql.child_scope(parent text, name text, value "any") RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_child_scope';
COMMENT ON FUNCTION incql.child_scope IS
    'parent/name=value, with any value escaped and spelled as the engine spells it.';

-- The costs tell the planner that hashing a row is worth parallel workers.
CREATE FUNCTION incql_internal.digest_step(internal, VARIADIC "any") RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_digest_step';
CREATE FUNCTION incql_internal.digest_combine(internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_combine';
CREATE FUNCTION incql_internal.digest_serialize(internal) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_serialize';
CREATE FUNCTION incql_internal.digest_deserialize(bytea, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_deserialize';
CREATE FUNCTION incql_internal.digest_final(internal) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_final';

CREATE AGGREGATE incql.digest_agg(VARIADIC "any") (
    STYPE = internal, SSPACE = 64, SFUNC = incql_internal.digest_step,
    COMBINEFUNC = incql_internal.digest_combine, SERIALFUNC = incql_internal.digest_serialize,
    DESERIALFUNC = incql_internal.digest_deserialize, FINALFUNC = incql_internal.digest_final,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE incql.digest_agg("any") IS
    'The digest of the rows, whatever their order. Takes the columns, or one whole row.';
