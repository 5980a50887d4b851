-- OTLP JSON traces: a trace for each run, with a span for each of its observations.

CREATE FUNCTION incql_internal.otlp_attributes(properties jsonb, prefix text DEFAULT 'incql.')
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT jsonb_agg(jsonb_build_object('key', prefix || key, 'value', jsonb_build_object(
            CASE jsonb_typeof(value) WHEN 'number' THEN 'intValue' ELSE 'stringValue' END, value #>> '{}')))
        FROM incql_internal.flat_properties(properties));

CREATE FUNCTION incql_internal.otlp_time(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN trunc(extract(epoch FROM moment) * 1000000000)::text;

CREATE FUNCTION incql_internal.otlp_span_id(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN right(incql_internal.id_digest(store, kind, id), 16);

CREATE FUNCTION incql_internal.otlp_ids(store uuid, run bigint, kind text, id bigint) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('traceId', replace(incql_internal.run_uuid(store, run)::text, '-', ''),
                          'spanId', incql_internal.otlp_span_id(store, kind, id));

-- The status is OK (1) only for a checked pass, ERROR (2) for a failure, and else unset (0).
CREATE FUNCTION incql_internal.otlp_observation_span(store uuid, o incql.observations) RETURNS jsonb
LANGUAGE sql STABLE AS $$
SELECT incql_internal.otlp_ids(store, o.run_id, 'observation', o.id) || jsonb_build_object(
    'parentSpanId', incql_internal.otlp_span_id(store, 'run', o.run_id), 'name', o.check_name, 'kind', 1,
    'startTimeUnixNano', incql_internal.otlp_time(o.recorded_at),
    'endTimeUnixNano', incql_internal.otlp_time(o.recorded_at),
    'status', CASE
        WHEN o.assurance = 'waived' THEN '{"code": 0}'
        WHEN o.outcome IN ('failed', 'mixed', 'errored') THEN jsonb_build_object('code', 2, 'message', o.outcome)
        WHEN o.lifecycle = 'complete' AND o.outcome = 'passed' AND o.assurance IN ('verified', 'proven')
             AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
        THEN '{"code": 1}' ELSE '{"code": 0}' END,
    'attributes', incql_internal.otlp_attributes(jsonb_build_object(
        'id', incql_internal.qualified_id(store, 'observation', o.id), 'scope', o.scope,
        'lifecycle', o.lifecycle, 'outcome', o.outcome, 'assurance', o.assurance, 'finality', o.finality,
        'basis', o.basis, 'covered', o.covered, 'total', o.total, 'expected_children', o.expected_children,
        'source_snapshot', o.source_snapshot, 'target_snapshot', o.target_snapshot,
        'watermark', o.watermark, 'stream_position', o.stream_position, 'event_time', o.event_time,
        'reason', o.reason, 'expires_at', o.expires_at, 'evidence', o.evidence,
        'details', nullif(o.details, 'null')::text, 'diagnostics', o.diagnostics)),
    'links', ARRAY(SELECT incql_internal.otlp_ids(store, named.run_id, 'observation', named.id)
                   FROM incql.observations named
                   WHERE named.id = ANY (o.waived_observations || o.supersedes) ORDER BY named.id));
$$;

-- A run's own span is never OK: that it ended says nothing of the verdict.
CREATE FUNCTION incql_internal.otlp_spans(request incql_internal.export_request)
RETURNS TABLE (run_id bigint, observation_id bigint, span jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (run).id, 0::bigint,
           incql_internal.otlp_ids(request.store, (run).id, 'run', (run).id) || jsonb_build_object(
               'name', CASE (run).origin WHEN 'approval' THEN 'approve ' ELSE 'verify ' END || (assertion).name,
               'kind', 1, 'startTimeUnixNano', incql_internal.otlp_time((run).recorded_at),
               'endTimeUnixNano', incql_internal.otlp_time(coalesce(ended_at, request.made_at)),
               'status', CASE WHEN status = 'errored' OR EXISTS (
                                  SELECT FROM incql.observations o
                                  WHERE o.run_id = (run).id AND o.assurance <> 'waived'
                                    AND o.outcome IN ('failed', 'mixed', 'errored'))
                              THEN '{"code": 2, "message": "a check failed or errored"}'
                              ELSE '{"code": 0}' END::jsonb,
               'attributes', incql_internal.otlp_attributes(jsonb_build_object(
                   'id', incql_internal.qualified_id(request.store, 'run', (run).id),
                   'assertion', (assertion).name, 'revision', (assertion).revision, 'status', status,
                   'origin', (run).origin, 'owner', (run).recorded_by,
                   'profile', (run).profile || '@' || (run).profile_version)))
    FROM incql_internal.exported_runs(request)
    UNION ALL
    SELECT o.run_id, o.id, incql_internal.otlp_observation_span(request.store, o)
    FROM incql_internal.exported_runs(request) r JOIN incql.observations o ON o.run_id = (r.run).id;
END;

CREATE FUNCTION incql_internal.export_otlp(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'Waivers and unchecked passes have an unset status; see "incql.assurance".')
        || incql_internal.loss('state_omitted', 'Only history is given, without current state or lineage.')
        || incql_internal.loss('duration_unknown', 'An observation''s span is the instant of its recording.')
        || incql_internal.loss('runs_open', 'The span of an open run ends at the time of the export.',
                               (SELECT count(*) FROM incql_internal.exported_runs(request) WHERE status = 'open'));
BEGIN
    PERFORM incql_internal.limit_history(request);
    RETURN ROW(json_build_object('resourceSpans', json_build_array(json_build_object(
        'resource', json_build_object('attributes', incql_internal.otlp_attributes(jsonb_build_object(
            'service.name', 'pg_incql_evidence', 'service.instance.id', request.store,
            'incql.mapping_loss', loss), '')),
        'scopeSpans', json_build_array(json_build_object(
            'scope', json_build_object('name', 'pg_incql_evidence',
                                       'version', incql_internal.extension_version()),
            'spans', (SELECT coalesce(json_agg(span ORDER BY run_id, observation_id), '[]')
                      FROM incql_internal.otlp_spans(request)))))))::text,
        'application/json', loss)::incql.exported;
END
$$;
