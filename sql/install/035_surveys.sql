-- The engine's one pass over a relation. Other servers call these through postgres_fdw, so their
-- names and arguments are a protocol between releases.

CREATE FUNCTION incql_internal.survey_step(internal, jsonb, VARIADIC "any") RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_survey_step';
CREATE FUNCTION incql_internal.survey_combine(internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_combine';
CREATE FUNCTION incql_internal.survey_serialize(internal) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_serialize';
CREATE FUNCTION incql_internal.survey_deserialize(bytea, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_deserialize';
CREATE FUNCTION incql_internal.survey_final(internal) RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_final';

CREATE AGGREGATE incql_internal.survey(jsonb, VARIADIC "any") (
    STYPE = internal, SFUNC = incql_internal.survey_step,
    COMBINEFUNC = incql_internal.survey_combine, SERIALFUNC = incql_internal.survey_serialize,
    DESERIALFUNC = incql_internal.survey_deserialize, FINALFUNC = incql_internal.survey_final,
    PARALLEL = SAFE);

CREATE FUNCTION incql_internal.pack(jsonb, VARIADIC "any") RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_pack';

CREATE FUNCTION incql_internal.locator(jsonb, VARIADIC "any") RETURNS bigint
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5 AS 'MODULE_PATHNAME', 'incql_locator';
