-- Importing outside documents. src/exchange reads them, and hands over what they state.

CREATE TYPE incql.import_result AS (
    status             text,
    format             text,
    format_version     text,
    artifact_id        bigint,
    artifact           text,
    fingerprint        text,
    documents          bigint,
    new_documents      bigint,
    coverage           text,
    mapped_fields      bigint,
    total_fields       bigint,
    unsupported_fields text[],
    diagnostics        jsonb
);
COMMENT ON TYPE incql.import_result IS 'What an import stored, and how much of it reached the graph.';

-- An edge, or with no edge_kind a node. src/exchange/import_batch.c lists the columns in this order.
CREATE TYPE incql_internal.imported_statement AS (
    artifact text, basis text, layer text, event_time timestamptz, kind text, namespace text,
    name text, field text, edge_kind text, target_kind text, target_namespace text, target_name text,
    target_field text, outcome text, status text, is_summary boolean, attributes jsonb);

-- The counts are of whole documents, which are the artifacts that keep a restricted copy.
CREATE FUNCTION incql_internal.record_imported(
    artifacts incql_internal.artifact_draft[], statements incql_internal.imported_statement[],
    OUT recorded bigint, OUT outdated bigint, OUT superseding bigint, OUT last_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    results incql_internal.recorded_artifact[];
BEGIN
    -- Anyone may deliver again what is already stored, since that changes nothing.
    PERFORM incql_internal.require_own_artifact(d.name)
    FROM unnest(artifacts) d
    WHERE EXISTS (SELECT FROM incql_internal.artifact_records a WHERE a.name = d.name OFFSET 0)
      AND NOT EXISTS (
          SELECT FROM incql_internal.artifact_records a
          WHERE (a.name, a.fingerprint, a.is_restricted) = (d.name, d.fingerprint, d.is_restricted)
            AND (EXISTS (SELECT FROM incql_internal.live_artifacts live
                         WHERE live.name = a.name
                           AND (live.id = a.id OR (live.effective_at, live.fingerprint)
                                                  > (a.effective_at, a.fingerprint))))
          OFFSET 0);

    results := ARRAY(SELECT r FROM incql_internal.record_graph(
        artifacts,
        ARRAY(SELECT incql_internal.draft_node(
                         s.artifact, incql_internal.node(s.kind, s.name, s.namespace, s.field), s.basis,
                         'attested', s.status, s.event_time, attributes => s.attributes)
              FROM unnest(statements) s WHERE s.edge_kind IS NULL),
        ARRAY(SELECT incql_internal.draft_edge(
                         s.artifact, incql_internal.node(s.kind, s.name, s.namespace, s.field),
                         s.edge_kind,
                         incql_internal.node(s.target_kind, s.target_name, s.target_namespace,
                                             s.target_field),
                         s.layer, s.basis, 'attested', s.outcome, s.status,
                         is_summary => s.is_summary, event_time => s.event_time)
              FROM unnest(statements) s WHERE s.edge_kind IS NOT NULL)) r);

    PERFORM incql_internal.report_openlineage_tests(array_agg(s))
    FROM unnest(statements) s
    WHERE s.kind = 'quality_observation' AND s.edge_kind IS NULL AND s.basis = 'openlineage'
      AND s.artifact IN (SELECT name FROM unnest(results) WHERE status = 'recorded'
                         EXCEPT SELECT name FROM unnest(artifacts) WHERE is_restricted)
    HAVING count(*) > 0;

    SELECT count(*) FILTER (WHERE r.status = 'recorded'), count(*) FILTER (WHERE r.status = 'outdated'),
           count(*) FILTER (WHERE r.status = 'recorded' AND a.revision > 1), max(a.id)
    INTO recorded, outdated, superseding, last_id
    FROM unnest(results) r,
         LATERAL (SELECT * FROM incql_internal.artifact_records WHERE id = r.artifact_id OFFSET 0) a
    WHERE a.restricted_id IS NOT NULL;
END
$$;

CREATE FUNCTION incql_internal.import_documents(
    document text, format text, namespace text, is_restricted boolean)
RETURNS incql.import_result LANGUAGE c AS 'MODULE_PATHNAME', 'incql_import_documents';

CREATE FUNCTION incql_internal.import_artifact(document text, format text, namespace text, visibility text)
RETURNS incql.import_result LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bundle CONSTANT jsonb := incql_internal.as_bundle(document, format);
BEGIN
    IF bundle IS NOT NULL THEN
        RETURN incql_internal.import_bundle(bundle, namespace, incql_internal.is_restricted(visibility));
    END IF;
    RETURN incql_internal.import_documents(document, format, namespace,
                                           incql_internal.is_restricted(visibility));
END
$$;

CREATE FUNCTION incql.import_artifact(
    document text, format text DEFAULT NULL, namespace text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS incql.import_result LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.import_artifact IS
    'Imports lineage events, contracts, products, dbt artifacts or bundles, as attested evidence.';
GRANT EXECUTE ON FUNCTION incql.import_artifact TO incql_writer;
