-- OpenLineage 2-0-2 events, one to a line.

CREATE FUNCTION incql_internal.openlineage_producer() RETURNS text LANGUAGE sql STABLE
RETURN 'urn:incql:pg_incql_evidence:' || incql_internal.extension_version();

-- A facet with no version is one of ours, which has the base schema.
CREATE FUNCTION incql_internal.openlineage_facet(name text, version text, content jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN content || jsonb_build_object(
    '_producer', incql_internal.openlineage_producer(),
    '_schemaURL', 'https://openlineage.io/spec/' || coalesce('facets/' || version || '/' || name,
                                                             '2-0-2/OpenLineage') || '.json#/$defs/' || name);

CREATE FUNCTION incql_internal.openlineage_event(kind text, moment timestamptz, content jsonb)
RETURNS jsonb LANGUAGE sql STABLE
RETURN content || jsonb_build_object(
    'eventTime', incql_internal.utc_text(moment), 'producer', incql_internal.openlineage_producer(),
    'schemaURL', 'https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/' || kind);

-- A local relation is named database.schema.table, without SQL's quotes.
CREATE FUNCTION incql_internal.openlineage_dataset(local_namespace text, namespace text, name text)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'namespace', coalesce(namespace, local_namespace),
    'name', CASE WHEN namespace IS NOT NULL THEN name ELSE current_database() || '.'
                 || replace(regexp_replace(name, '"((?:[^"]|"")*)"', '\1', 'g'), '""', '"') END);

CREATE FUNCTION incql_internal.openlineage_job(
    request incql_internal.export_request, name text, loss jsonb)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'namespace', incql_internal.store_namespace(request.store), 'name', name,
    'facets', jsonb_build_object('incql_export', incql_internal.openlineage_facet(
        'JobFacet', NULL, jsonb_build_object('mapping_loss', loss))));

-- The root, and every other scope with a word of its own that is not "passed".
CREATE FUNCTION incql_internal.openlineage_assertions(
    request incql_internal.export_request, assertion incql.assertions)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT incql_internal.openlineage_facet('DataQualityAssertionsDatasetFacet', '1-1-0', jsonb_build_object(
        'assertions', jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'assertion', s.scope, 'success', word = 'passed', 'expected', 'passed', 'actual', word,
            'description', CASE WHEN s.depth = 0 THEN assertion.intent END,
            'severity', assertion.severity,
            'params', jsonb_build_object('lifecycle', s.lifecycle, 'outcome', s.outcome,
                                         'assurance_summary', s.assurance_summary,
                                         'covered', s.covered, 'total', s.total, 'profile', s.profile,
                                         'diagnostics', nullif(s.diagnostics, '[]')))) ORDER BY s.scope)))
    FROM incql.project(assertion.name, request.made_at) s, incql_internal.state_word(s) word
    WHERE s.depth = 0 OR word <> 'passed' AND (s.is_leaf OR s.own_assurance IS NOT NULL);
$$;

CREATE FUNCTION incql_internal.openlineage_ending(status text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN status IS NULL THEN 'OTHER' WHEN status = 'complete' THEN 'COMPLETE'
            WHEN status = 'errored' THEN 'FAIL' ELSE 'ABORT' END;

-- A run's start and end. Waivers and rechecks make a current revision's state more than any one
-- run's result, so it goes with the latest run. Consumers stop reading a run at its end, so the state
-- is in that event, or in an OTHER event while the run is open.
CREATE FUNCTION incql_internal.openlineage_run_events(request incql_internal.export_request, loss jsonb)
RETURNS TABLE (moment timestamptz, event jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH subjects AS MATERIALIZED (
        SELECT assertion, jsonb_agg(jsonb_build_array(
                   incql_internal.openlineage_dataset(request.namespace, NULL, name), is_checked)
                   ORDER BY name) AS datasets
        FROM incql_internal.visible_subjects GROUP BY assertion
    ), current AS MATERIALIZED (
        SELECT a.id, a AS assertion, subjects.datasets
        FROM incql_internal.with_members(request.assertion) a
        LEFT JOIN subjects ON subjects.assertion = a.name
    ), latest AS MATERIALIZED (
        SELECT c.*, r AS run, e.status, e.recorded_at AS ended_at
        FROM current c, incql_internal.latest_run(c.id) r LEFT JOIN incql.run_endings e ON e.run_id = r.id
    ), moments (run, assertion, event_type, moment, datasets, state) AS (
        SELECT r.run, r.assertion, m.event_type, m.moment, current.datasets, NULL::jsonb
        FROM incql_internal.exported_runs(request) r LEFT JOIN current ON current.id = (r.assertion).id,
             LATERAL (VALUES ('START', (r.run).recorded_at),
                             (incql_internal.openlineage_ending(r.status), r.ended_at)) m (event_type, moment)
        WHERE (r.run).origin <> 'approval' AND m.moment IS NOT NULL
          AND (m.event_type = 'START' OR (r.run).id NOT IN (SELECT (run).id FROM latest))
        UNION ALL
        SELECT l.run, l.assertion, incql_internal.openlineage_ending(l.status),
               coalesce(l.ended_at, request.made_at), l.datasets,
               incql_internal.openlineage_assertions(request, l.assertion)
        FROM latest l
    )
    SELECT moment, incql_internal.openlineage_event('RunEvent', moment, jsonb_build_object(
        'eventType', event_type,
        'job', incql_internal.openlineage_job(request, 'verify.' || (assertion).name, loss),
        'run', jsonb_build_object(
            'runId', incql_internal.run_uuid(request.store, (run).id),
            'facets', jsonb_build_object('incql_run', incql_internal.openlineage_facet(
                'RunFacet', NULL, incql_internal.without_nulls(jsonb_build_object(
                    'id', incql_internal.qualified_id(request.store, 'run', (run).id),
                    'assertion', (assertion).name, 'revision', (assertion).revision,
                    'origin', (run).origin, 'profile', (run).profile || '@' || (run).profile_version,
                    'source_snapshot', (run).source_snapshot, 'target_snapshot', (run).target_snapshot,
                    'state', state #> '{assertions,0}'))))),
        'inputs', ARRAY(SELECT (d -> 0) || CASE WHEN state IS NOT NULL AND (d -> 1)::boolean
                            THEN jsonb_build_object('inputFacets',
                                                    jsonb_build_object('dataQualityAssertions', state))
                            ELSE '{}' END
                        FROM jsonb_array_elements(datasets) d),
        'outputs', '[]'::jsonb))
    FROM moments;
END;

CREATE FUNCTION incql_internal.openlineage_transformation(edge_kind text) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = 'value_lineage' THEN '{"type": "DIRECT"}'
            ELSE (SELECT jsonb_build_object('type', 'INDIRECT', 'subtype', subtype)
                  FROM (VALUES ('control_lineage', 'FILTER'), ('conditional_lineage', 'CONDITIONAL'),
                               ('grouping_lineage', 'GROUP_BY'), ('ordering_lineage', 'SORT'),
                               ('join_lineage', 'JOIN'), ('window_lineage', 'WINDOW')) k (kind, subtype)
                  WHERE kind = edge_kind) END;

-- A job event for each derived relation, with its sources and its column lineage.
CREATE FUNCTION incql_internal.openlineage_job_events(
    request incql_internal.export_request, edges incql.graph_edge[], loss jsonb)
RETURNS SETOF jsonb LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH ends AS MATERIALIZED (
        SELECT n.node_id, n.field, incql_internal.openlineage_dataset(
                   request.namespace, n.namespace, coalesce(n.relation, n.name)) AS dataset
        FROM incql.graph_nodes n WHERE n.node_kind IN ('relation', 'field')
    ), links AS (
        SELECT target.dataset AS output, target.field, source.dataset AS input,
               source.dataset || jsonb_build_object(
                   'field', source.field,
                   'transformations', coalesce(jsonb_agg(DISTINCT how) FILTER (WHERE how IS NOT NULL), '[]')
               ) AS input_field, source.field IS NOT NULL AS is_from_field
        FROM unnest(edges) e JOIN ends source ON source.node_id = e.source_id
        JOIN ends target ON target.node_id = e.target_id,
             incql_internal.openlineage_transformation(e.edge_kind) how
        WHERE incql_internal.is_lineage(e) GROUP BY 1, 2, 3, source.field
    ), fields AS (
        SELECT output, field, jsonb_agg(input_field ORDER BY input_field) AS inputs
        FROM links WHERE is_from_field GROUP BY 1, 2
    ), facets AS (
        SELECT output, jsonb_build_object('facets', jsonb_build_object(
                   'columnLineage', incql_internal.openlineage_facet(
                       'ColumnLineageDatasetFacet', '1-2-0', jsonb_build_object(
                           'fields', coalesce(jsonb_object_agg(field, jsonb_build_object('inputFields', inputs))
                                                  FILTER (WHERE field IS NOT NULL), '{}'),
                           'dataset', coalesce(jsonb_agg(inputs) FILTER (WHERE field IS NULL) -> 0, '[]')
                       )))) AS facets
        FROM fields GROUP BY output
    )
    SELECT incql_internal.openlineage_event('JobEvent', request.made_at, jsonb_build_object(
        'job', incql_internal.openlineage_job(
            request, concat('derive.', nullif(output ->> 'namespace', request.namespace) || '/',
                            output ->> 'name'), loss),
        'inputs', inputs, 'outputs', jsonb_build_array(output || coalesce(facets, '{}'))))
    FROM (SELECT output, jsonb_agg(DISTINCT input) AS inputs FROM links GROUP BY output) sources
    LEFT JOIN facets USING (output);
END;

CREATE FUNCTION incql_internal.export_openlineage(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    edges CONSTANT incql.graph_edge[] := ARRAY(
        SELECT e FROM incql_internal.exported_edges(request) e
        WHERE e.source_id > 0 AND e.layer <> 'projected' LIMIT 400001);
    loss jsonb;
BEGIN
    PERFORM incql_internal.limit_export(cardinality(edges), 400000, 'edges');
    PERFORM incql_internal.limit_export(count(*), 100000, 'runs') FROM incql_internal.exported_runs(request);
    request.namespace := coalesce(
        (incql_internal.node('source_binding', '', request.namespace)).namespace,
        (SELECT min(b.namespace) FROM incql_internal.live_bindings b
         WHERE NOT b.is_restricted AND (b.binding).relation IS NULL
           AND (b.binding).prefix = current_database() || '.'));
    loss := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               '"success" does not say how a result is known; see its "params".')
        || incql_internal.loss('waiver_as_failure',
                               'A waived scope has "success" false, and its reason is left out.')
        || incql_internal.loss('history_omitted',
                               'Only the current state is given, without the scopes that passed.')
        || incql_internal.loss('edges_unmapped', 'Edges other than lineage have no event.',
                               (SELECT count(*) FROM unnest(edges) e WHERE NOT incql_internal.is_lineage(e)))
        || incql_internal.loss('lineage_unqualified', 'Lineage loses its layer, basis and assurance.',
                               (SELECT count(*) FROM unnest(edges) e WHERE incql_internal.is_lineage(e)))
        || incql_internal.loss('never_run', 'Assertions with no run have no event.',
                               (SELECT count(*) FROM incql_internal.with_members(request.assertion) a
                                WHERE NOT EXISTS (SELECT FROM incql_internal.latest_run(a.id))));
    IF request.namespace IS NULL THEN
        request.namespace := incql_internal.store_namespace(request.store);
        loss := loss || incql_internal.loss(
            'namespace_unknown', 'Local datasets are in the store''s namespace, which no other producer uses.');
    END IF;
    RETURN (SELECT ROW(coalesce(string_agg(event::text || E'\n', '' ORDER BY moment, event -> 'job' -> 'name',
                                           event ->> 'eventType' <> 'START'), ''),
                       'application/x-ndjson', loss)::incql.exported
            FROM (SELECT * FROM incql_internal.openlineage_run_events(request, loss)
                  UNION ALL SELECT request.made_at, e
                            FROM incql_internal.openlineage_job_events(request, edges, loss) e) events);
END
$$;
