CREATE TYPE incql.projection AS (
    assertion           text COLLATE "C",
    scope               text COLLATE "C",
    lifecycle           incql.lifecycle,
    outcome             incql.outcome,
    assurance           incql.assurance,
    assurance_summary   text,
    own_assurance       incql.assurance,
    evidence            text,
    depth               integer,
    is_leaf             boolean,
    leaves              bigint,
    attested_leaves     bigint,
    proven_leaves       bigint,
    sampled_leaves      bigint,
    unknown_leaves      bigint,
    verified_leaves     bigint,
    waived_leaves       bigint,
    combined_leaves     bigint,
    missing_leaves      bigint,
    passed_leaves       bigint,
    failed_leaves       bigint,
    mixed_leaves        bigint,
    errored_leaves      bigint,
    skipped_leaves      bigint,
    unsupported_leaves  bigint,
    undetermined_leaves bigint,
    covered             bigint,
    total               bigint,
    observation_ids     bigint[],
    revision            integer,
    profile             text,
    context             jsonb,
    rule_version        integer,
    diagnostics         jsonb
);
COMMENT ON TYPE incql.projection IS 'The state of one scope, as reduced from observations.';

CREATE FUNCTION incql.project(assertion text, as_of timestamptz DEFAULT NULL, context jsonb DEFAULT NULL)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_project';
COMMENT ON FUNCTION incql.project IS
    'A row per scope of an assertion or set, reduced from the observations recorded up to as_of.';
GRANT EXECUTE ON FUNCTION incql.project TO incql_reader;

-- These two are VOLATILE so that they see evidence written earlier in the same statement.
CREATE FUNCTION incql.passes(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, unchanged boolean DEFAULT false,
    min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_passes';
COMMENT ON FUNCTION incql.passes IS
    'Whether the assertion is complete, and every part passed with an accepted label.';
GRANT EXECUTE ON FUNCTION incql.passes TO incql_reader;

CREATE FUNCTION incql.gate(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, unchanged boolean DEFAULT false,
    min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_gate';
COMMENT ON FUNCTION incql.gate IS 'As incql.passes(), but raises IQ030 with the reasons if not.';
GRANT EXECUTE ON FUNCTION incql.gate TO incql_reader;

-- The same two as 0.1.0 had them. Views that were made with that release go on calling these.
CREATE FUNCTION incql_internal.passes_0_1(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_passes';
COMMENT ON FUNCTION incql_internal.passes_0_1 IS 'incql.passes(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.passes_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.gate_0_1(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_gate';
COMMENT ON FUNCTION incql_internal.gate_0_1 IS 'incql.gate(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.gate_0_1 TO incql_reader;
