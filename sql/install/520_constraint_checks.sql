CREATE TYPE incql.constraint_evidence AS (
    constraint_id     bigint,
    scope             text COLLATE "C",
    subject           text COLLATE "C",
    kind              text,
    columns           text[],
    params            jsonb,
    lifecycle         incql.lifecycle,
    outcome           incql.outcome,
    assurance         incql.assurance,
    assurance_summary text,
    source            text,
    profile           text,
    snapshot          text,
    observed_at       timestamptz,
    violations        bigint,
    covered           bigint,
    total             bigint,
    evidence          text[],
    observation_ids   bigint[],
    diagnostics       jsonb
);
COMMENT ON TYPE incql.constraint_evidence IS 'A constraint, with what is known of it and how.';

-- With no evidence, a constraint is unknown. A waiver stands beside what it waives.
CREATE FUNCTION incql_internal.constraint_state(constraint_id bigint) RETURNS incql.constraint_evidence
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH claim AS (
        SELECT * FROM incql.constraints c WHERE c.id = constraint_id
    ), state AS (
        SELECT p.* FROM claim, incql.project(claim.name) p
    ), standing AS (
        SELECT o.* FROM state, unnest(state.observation_ids) AS ids (id)
        JOIN incql.observations o ON o.id = ids.id WHERE o.check_name <> 'population'
    )
    SELECT c.id, c.name, c.subject, c.kind, c.columns, c.params, root.lifecycle,
           coalesce(root.outcome, 'undetermined'),
           CASE WHEN root.evidence = 'missing' THEN 'unknown' ELSE root.assurance END,
           root.assurance_summary, found.sources, c.profile || '@' || c.profile_version,
           found.snapshot, found.observed_at, found.violations, root.covered, root.total,
           ARRAY(SELECT DISTINCT unnest(evidence) FROM standing ORDER BY 1),
           ARRAY(SELECT id FROM standing ORDER BY id), root.diagnostics
    FROM claim c
    LEFT JOIN state root ON root.depth = 0
    CROSS JOIN (SELECT string_agg(DISTINCT basis, '+' ORDER BY basis) AS sources,
                       CASE WHEN count(DISTINCT source_snapshot) = 1 THEN min(source_snapshot) END AS snapshot,
                       min(event_time) AS observed_at,
                       sum((details ->> 'violations')::bigint) FILTER (WHERE origin = 'engine')::bigint
                           AS violations
                FROM standing) found;
END;
GRANT EXECUTE ON FUNCTION incql_internal.constraint_state TO incql_reader;

CREATE VIEW incql_internal.live_constraints AS
SELECT c.* FROM incql.constraints c
WHERE c.assertion_id = (SELECT a.id FROM incql.assertions a WHERE a.name = c.name
                        ORDER BY a.revision DESC LIMIT 1);

CREATE VIEW incql.current_constraints AS
SELECT c.id AS constraint_id, c.name AS scope, c.subject, c.kind, c.columns, c.params, s.lifecycle,
       s.outcome, s.assurance, s.assurance_summary, s.source, s.profile, s.snapshot, s.observed_at,
       s.violations, s.covered, s.total, s.evidence, s.observation_ids, s.diagnostics
FROM incql_internal.live_constraints c, incql_internal.constraint_state(c.id) s;
COMMENT ON VIEW incql.current_constraints IS
    'Each constraint with the evidence that stands. That is of its snapshot, not of the table now.';
GRANT SELECT ON incql.current_constraints TO incql_reader;

-- What some observations say by themselves, whatever else stands.
CREATE FUNCTION incql_internal.attested_evidence(observations bigint[])
RETURNS SETOF incql.constraint_evidence LANGUAGE sql
BEGIN ATOMIC
    SELECT c.id, c.name, c.subject, c.kind, c.columns, c.params, o.lifecycle, o.outcome, o.assurance,
           o.assurance::text || ':1/1', o.basis, c.profile || '@' || c.profile_version,
           o.source_snapshot, o.event_time, NULL::bigint, o.covered, o.total, o.evidence, ARRAY[o.id],
           o.diagnostics::jsonb
    FROM incql.observations o JOIN incql.constraints c ON c.assertion_id = o.assertion_id
    WHERE o.id = ANY (observations) ORDER BY c.name;
END;

CREATE FUNCTION incql_internal.inspect_catalog(relation oid) RETURNS SETOF incql.constraint_evidence
LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM incql_internal.attested_evidence(incql_internal.attest_catalog(relation));
END;

CREATE FUNCTION incql.inspect_constraints(relation regclass) RETURNS SETOF incql.constraint_evidence
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_inspect_constraints';
COMMENT ON FUNCTION incql.inspect_constraints IS
    'Records and returns what the catalogs say of a relation. That is attested at best.';
GRANT EXECUTE ON FUNCTION incql.inspect_constraints TO incql_writer;

CREATE FUNCTION incql_internal.declare_constraint(
    kind text, subject text, columns text[], params jsonb, source text, evidence text[], profile text,
    quality_observation bigint)
RETURNS incql.constraint_evidence LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM incql_internal.attested_evidence(ARRAY[incql_internal.attest_constraint(
        kind, subject, columns, params,
        coalesce(source, CASE WHEN quality_observation IS NULL THEN 'declared' ELSE 'quality_observation' END),
        evidence, NULL, profile, quality_observation)]);
END;

CREATE FUNCTION incql.declare_constraint(
    relation regclass, kind text, columns text[] DEFAULT NULL, params jsonb DEFAULT NULL,
    source text DEFAULT NULL, evidence text[] DEFAULT NULL, profile text DEFAULT NULL,
    quality_observation bigint DEFAULT NULL)
RETURNS incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_declare_constraint';
COMMENT ON FUNCTION incql.declare_constraint IS
    'Records, as attested, that a constraint holds, or what a quality observation says of it.';
GRANT EXECUTE ON FUNCTION incql.declare_constraint TO incql_writer;

-- The catalog has its say first, or a later inspection would displace a check's result.
CREATE FUNCTION incql_internal.keep_local_constraint(
    relation oid, kind text, columns text[], params jsonb, profile text)
RETURNS incql.constraints LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claim CONSTANT incql.constraints := incql_internal.keep_constraint(
        kind, incql_internal.subject_name(relation), columns, params, profile);
BEGIN
    PERFORM incql_internal.attest_catalog(relation, claim.name);
    RETURN claim;
END
$$;

-- A constraint as its last check had it.
CREATE FUNCTION incql_internal.constraint_to_rerun(
    name text, OUT assertion_id bigint, OUT profile text, OUT subject text, OUT kind text, OUT columns text[],
    OUT params jsonb, OUT partition_by text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT c.assertion_id, c.profile || '@' || c.profile_version, c.subject, c.kind,
           CASE WHEN last.binding ? 'column_order'
                THEN ARRAY(SELECT jsonb_array_elements_text(last.binding -> 'column_order')) ELSE c.columns END,
           c.params, last.binding ->> 'partition_by'
    INTO STRICT assertion_id, profile, subject, kind, columns, params, partition_by
    FROM incql_internal.find_assertion(name) a JOIN incql.constraints c ON c.assertion_id = a.id
    LEFT JOIN LATERAL (SELECT r.binding FROM incql.runs r
                       WHERE r.assertion_id = a.id AND r.origin = 'engine' AND r.binding <> '{}'
                       ORDER BY r.id DESC LIMIT 1) last ON true;
    IF params ? 'side' OR profile <> 'exact@1' AND EXISTS (
        SELECT FROM incql_internal.named_profile(profile) p WHERE p.restricted_id IS NOT NULL OR p.options IS NULL)
    THEN
        RAISE EXCEPTION 'constraint "%" cannot be checked by its name', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It is about the rows as a comparison reads them, or its profile has restricted options.',
            HINT = 'Run that comparison, or call incql.check_constraint().';
    END IF;
END
$$;

CREATE FUNCTION incql.check_constraint(
    relation regclass, kind text, columns text[] DEFAULT NULL, params jsonb DEFAULT NULL,
    profile text DEFAULT NULL, sample float8 DEFAULT NULL, partition_by text[] DEFAULT NULL,
    partitions text[] DEFAULT NULL)
RETURNS incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_check_constraint';
COMMENT ON FUNCTION incql.check_constraint IS
    'Counts the violations of a constraint, records the result and returns the constraint''s state.';
GRANT EXECUTE ON FUNCTION incql.check_constraint TO incql_writer;

CREATE FUNCTION incql_internal.has_columns(relation oid, names jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(names <@ (SELECT jsonb_agg(attname) FROM pg_attribute WHERE attrelid = relation), false);

-- Whether all that a constraint names is still there. One with the param "side" is of the rows as a
-- comparison reads them, and only that comparison can check it.
CREATE FUNCTION incql_internal.can_be_checked(relation oid, columns text[], params jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT params ? 'side'
   AND incql_internal.has_columns(
           relation,
           to_jsonb(columns) || coalesce(params -> 'order_by', '[]')
           || coalesce(params -> 'within', '[]')
           || CASE WHEN jsonb_typeof(params -> 'to') = 'array' THEN params -> 'to' ELSE '[]' END)
   AND (NOT params ? 'references' OR incql_internal.has_columns(
           to_regclass(params ->> 'references'),
           coalesce(params -> 'referenced_columns', to_jsonb(columns))));

-- Those given, or else those that are recorded under the profile. author is set where the
-- relation, or the one that it references, may be read only on a trusted role's say-so.
CREATE FUNCTION incql_internal.constraints_to_check(relation_name text, given jsonb, reference text)
RETURNS TABLE (kind text, columns text[], params jsonb, author text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF given IS NULL THEN
        RETURN QUERY
        SELECT c.kind, c.columns, c.params,
               CASE WHEN incql_internal.needs_trust(to_regclass(c.params ->> 'references'), c.recorded_by)
                      OR incql_internal.is_hidden_from(relation_name::regclass, c.recorded_by)
                    THEN c.recorded_by END
        FROM incql_internal.named_profile(reference) p
        JOIN incql_internal.live_constraints c ON (c.profile, c.profile_version) = (p.name, p.version)
        WHERE c.subject = relation_name
          AND CASE WHEN c.subject = relation_name -- others may refer to outside names
                   THEN incql_internal.can_be_checked(relation_name::regclass, c.columns, c.params) END
          AND (SELECT o.finality = 'revoked' OR o.diagnostics @> '[{"code": "left_catalog"}]'
               FROM incql.observations o
               WHERE o.assertion_id = c.assertion_id ORDER BY o.id DESC LIMIT 1) IS NOT TRUE
        ORDER BY c.name;
    ELSIF jsonb_typeof(given) <> 'array' OR given = '[]' OR EXISTS (
        SELECT FROM jsonb_array_elements(given) AS item
        WHERE CASE WHEN jsonb_typeof(item -> 'kind') = 'string'
                   THEN item - '{kind,columns,params}'::text[] <> '{}'
                        OR jsonb_typeof(item -> 'columns') <> 'array'
                   ELSE true END)
    THEN
        RAISE EXCEPTION 'malformed constraints' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'They are an array of one or more objects, each with a kind, and perhaps columns and params.',
            HINT = 'For example: [{"kind": "non_null", "columns": ["id"]}].';
    ELSE
        RETURN QUERY
        SELECT *, NULL::text
        FROM jsonb_to_recordset(given) AS item (kind text, columns text[], params jsonb);
    END IF;
END
$$;

CREATE FUNCTION incql.check_constraints(
    relation regclass, constraints jsonb DEFAULT NULL, profile text DEFAULT NULL,
    sample float8 DEFAULT NULL, partition_by text[] DEFAULT NULL, partitions text[] DEFAULT NULL)
RETURNS SETOF incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_check_constraints';
COMMENT ON FUNCTION incql.check_constraints IS
    'Checks several constraints, or all that are recorded, under one snapshot and in few scans.';
GRANT EXECUTE ON FUNCTION incql.check_constraints TO incql_writer;
