-- The evidence bundle, as docs/export.md specifies it. Every later release reads what this writes.
-- A record's members are its table's columns, to which releases only ever add.

CREATE FUNCTION incql_internal.bundle_section(state text, rows json) RETURNS json
LANGUAGE sql STABLE PARALLEL SAFE
RETURN json_build_object('state', state, 'rows', coalesce(rows, '[]'));

CREATE FUNCTION incql_internal.absent_section(state text, reason text) RETURNS json
LANGUAGE sql STABLE PARALLEL SAFE RETURN json_build_object('state', state, 'reason', reason);

-- Records, in the order of their ids.
CREATE FUNCTION incql_internal.record_section(state text, records anyarray) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT incql_internal.bundle_section(state, json_agg(incql_internal.without_nulls(to_jsonb(r)) ORDER BY r.id))
    FROM unnest(records) r;
$$;

-- What could not be imported is not exported either.
CREATE FUNCTION incql_internal.limit_bundle(document text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(document) > 200 * 1024 * 1024 THEN
        RAISE EXCEPTION 'the bundle is too large' USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 200 MB.',
            HINT = 'Export one assertion at a time.';
    END IF;
    RETURN document;
END
$$;

CREATE FUNCTION incql_internal.bundled_records(request incql_internal.export_request)
RETURNS TABLE (name text, section json) LANGUAGE sql STABLE AS $$
    WITH a AS (SELECT * FROM incql.assertions WHERE id = ANY (request.revisions)),
    r AS (SELECT * FROM incql.runs WHERE assertion_id = ANY (request.revisions)),
    o AS (SELECT * FROM incql.observations WHERE assertion_id = ANY (request.revisions)),
    p AS (SELECT * FROM incql.profiles WHERE (name, version) IN (SELECT profile, profile_version FROM r)),
    plans AS (SELECT * FROM incql.plans WHERE assertion_id = ANY (request.revisions)),
    quality AS (SELECT * FROM incql.quality_observations WHERE id IN (SELECT quality_observation_id FROM o)),
    checks AS (SELECT * FROM incql.proof_checks WHERE observation_id IN (SELECT id FROM o)),
    proofs AS (SELECT * FROM incql.proof_artifacts WHERE id IN (SELECT artifact_id FROM checks)),
    attested AS (SELECT * FROM incql.attestations WHERE assertion_id = ANY (request.revisions)),
    named (name) AS (
        SELECT unnest(ARRAY[source_snapshot, target_snapshot, source_commitment, target_commitment]) FROM o
        UNION
        SELECT unnest(ARRAY[source_snapshot, target_snapshot, source_commitment, target_commitment]) FROM r)
    VALUES
    ('assertions', incql_internal.record_section('required', ARRAY(SELECT a::incql.assertions FROM a))),
    ('profiles', incql_internal.record_section('required', ARRAY(SELECT p::incql.profiles FROM p))),
    ('runs', incql_internal.record_section('required', ARRAY(SELECT r::incql.runs FROM r))),
    ('observations', incql_internal.record_section('required', ARRAY(SELECT o::incql.observations FROM o))),
    ('run_endings', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.run_endings t WHERE run_id IN (SELECT id FROM r)))),
    ('pruned_runs', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.pruned_runs t WHERE run_id IN (SELECT id FROM r)))),
    ('snapshots', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.snapshots t WHERE t.name IN (TABLE named)))),
    ('plans', incql_internal.record_section('optional', ARRAY(SELECT plans::incql.plans FROM plans))),
    ('plan_decisions', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.plan_decisions t WHERE plan_id IN (SELECT id FROM plans)))),
    ('constraints', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.constraints t
        WHERE assertion_id IN (SELECT id FROM a) OR id IN (SELECT unnest(constraint_ids) FROM plans)))),
    ('execution_observations', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.execution_observations t
        WHERE run_id IN (SELECT id FROM r)
           OR id IN (SELECT execution_id FROM o UNION SELECT execution_id FROM quality)))),
    ('quality_assertions', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.quality_assertions t WHERE id IN (SELECT quality_assertion_id FROM quality)))),
    ('quality_observations', incql_internal.record_section('optional', ARRAY(
        SELECT quality::incql.quality_observations FROM quality))),
    ('commitments', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.commitments t WHERE t.name IN (TABLE named)))),
    ('verifier_statements', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.verifier_statements t WHERE id IN (SELECT statement_id FROM proofs)))),
    ('proof_artifacts', incql_internal.record_section('optional', ARRAY(
        SELECT proofs::incql.proof_artifacts FROM proofs))),
    ('proof_checks', incql_internal.record_section('optional', ARRAY(
        SELECT checks::incql.proof_checks FROM checks))),
    ('attestations', incql_internal.record_section('optional', ARRAY(
        SELECT attested::incql.attestations FROM attested))),
    ('restricted_details', CASE WHEN request.include_restricted
        THEN incql_internal.record_section('optional', ARRAY(
            SELECT t FROM incql.restricted_details t
            WHERE id IN (SELECT restricted_id FROM a UNION SELECT restricted_id FROM o
                         UNION SELECT restricted_id FROM p UNION SELECT restricted_id FROM proofs
                         UNION SELECT restricted_id FROM attested)))
        ELSE incql_internal.absent_section('unavailable', 'redacted') END);
$$;

CREATE FUNCTION incql_internal.bundled_graph(request incql_internal.export_request)
RETURNS TABLE (name text, section json) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT sections.* FROM incql_internal.exported_graph(request) graph, LATERAL (VALUES
        ('graph_manifest', incql_internal.bundle_section('optional', (
            SELECT json_build_array(json_build_object(
                'profile', incql_internal.graph_profile(), 'as_of', request.made_at,
                'status', CASE WHEN bool_or(a.coverage <> 'complete') THEN 'incomplete' ELSE 'complete' END,
                'artifacts', coalesce(json_agg(json_build_object(
                    'name', a.name, 'format', a.format, 'fingerprint', a.fingerprint,
                    'coverage', a.coverage) ORDER BY a.name), '[]')))
            FROM incql.graph_artifacts a
            WHERE a.status = 'live'
              AND a.name IN (SELECT source_artifact FROM unnest(graph.edges)
                             UNION SELECT source_artifact FROM unnest(graph.nodes))))),
        -- Runs and observations have sections of their own, from which their nodes and edges follow.
        ('graph_nodes', incql_internal.bundle_section('optional', (
            SELECT json_agg(incql_internal.without_nulls(incql_internal.node_json(request.store, n)))
            FROM unnest(graph.nodes) n
            WHERE n.node_kind NOT IN ('verification_run', 'verification_observation', 'waiver')))),
        ('graph_edges', incql_internal.bundle_section('optional', (
            SELECT json_agg(incql_internal.without_nulls(incql_internal.edge_json(request.store, e)))
            FROM unnest(graph.edges) e
            WHERE NOT ARRAY[e.source_kind, e.target_kind]
                      && '{verification_run, verification_observation, waiver}'))),
        ('graph_query_results',
         incql_internal.absent_section('unsupported', 'answers to graph questions are not stored'))
    ) sections;
END;

CREATE FUNCTION incql_internal.export_bundle(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checkpoint CONSTANT jsonb := incql_internal.write_checkpoint(NULL)::jsonb;
    loss CONSTANT jsonb := incql_internal.redaction_loss(request);
BEGIN
    PERFORM incql_internal.limit_history(request);
    RETURN ROW(incql_internal.limit_bundle(json_build_object(
        'type', 'incql-bundle', 'version', 1, 'store', request.store, 'created_at', request.made_at,
        'producer', 'pg_incql_evidence ' || incql_internal.extension_version(),
        'redacted', NOT request.include_restricted, 'mapping_loss', loss,
        'sections', (SELECT json_object_agg(name, section) FROM (
            SELECT * FROM incql_internal.bundled_records(request)
            UNION ALL
            VALUES ('projections', incql_internal.bundle_section('required', (
                        SELECT json_agg(incql_internal.without_nulls(to_jsonb(s)) ORDER BY s.scope)
                        FROM incql_internal.exported_states(request) s))),
                   ('checkpoint', CASE WHEN checkpoint -> 'size' = '0'
                                       THEN incql_internal.absent_section('unavailable', 'nothing is sealed')
                                       ELSE incql_internal.bundle_section('optional', json_build_array(checkpoint))
                                  END)
            UNION ALL SELECT * FROM incql_internal.bundled_graph(request)) sections))::text),
        'application/json', loss)::incql.exported;
END
$$;
