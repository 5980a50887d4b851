CREATE FUNCTION incql_internal.write_export(format text, request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made incql.exported;
BEGIN
    -- It is read after the snapshot was taken, so every record that is seen is older.
    request.made_at := clock_timestamp();
    request.store := incql.store_id();
    request.names := ARRAY(SELECT name FROM incql_internal.with_members(request.assertion));
    request.revisions := ARRAY(SELECT id FROM incql.assertions WHERE name = ANY (request.names));
    made := CASE format
        WHEN 'openlineage' THEN incql_internal.export_openlineage(request)
        WHEN 'prov' THEN incql_internal.export_prov(request)
        WHEN 'dqv' THEN incql_internal.export_dqv(request)
        WHEN 'otlp' THEN incql_internal.export_otlp(request)
        WHEN 'nodes_csv' THEN incql_internal.export_nodes_csv(request)
        WHEN 'edges_csv' THEN incql_internal.export_edges_csv(request)
        WHEN 'cypher' THEN incql_internal.export_cypher(request)
        WHEN 'bundle' THEN incql_internal.export_bundle(request) END;
    made.mapping_loss := made.mapping_loss || incql_internal.loss(
        'history_pruned', 'Some runs have lost their passes to incql.prune().',
        (SELECT count(DISTINCT p.run_id) FROM incql.pruned_runs p
         WHERE p.assertion = ANY (request.names) AND (p.before > request.since) IS NOT FALSE));
    RETURN made;
END
$$;

-- VOLATILE, so that it sees evidence written earlier in the same statement. It writes nothing.
-- An export leaves the database, so even an auditor's is redacted unless they say otherwise.
CREATE FUNCTION incql_internal.export_with_loss(
    format text, assertion text, since timestamptz, namespace text, include_restricted boolean)
RETURNS incql.exported LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO, YMD'
SET incql.hide_restricted = on AS $$
DECLARE
    request incql_internal.export_request;
BEGIN
    format := lower(format);
    PERFORM incql_internal.require_choice(format, 'format', 'openlineage', 'prov', 'dqv', 'otlp',
                                          'nodes_csv', 'edges_csv', 'cypher', 'bundle');
    IF since IS NOT NULL AND format NOT IN ('openlineage', 'otlp')
       OR namespace IS NOT NULL AND format <> 'openlineage' THEN
        RAISE EXCEPTION 'an argument does not apply to the format "%"', format USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = '"since" is for openlineage and otlp, and "namespace" is for openlineage.',
            HINT = 'Leave it out.';
    END IF;
    IF include_restricted THEN
        IF NOT incql_internal.caller_has_role('incql_auditor') THEN
            RAISE EXCEPTION 'permission denied to export what is restricted' USING
                ERRCODE = 'insufficient_privilege',
                DETAIL = 'Only members of incql_auditor may read it.',
                HINT = 'Leave include_restricted out.';
        END IF;
        SET LOCAL incql.hide_restricted = off;
    END IF;
    SELECT assertion, since, namespace, include_restricted IS TRUE
    INTO request.assertion, request.since, request.namespace, request.include_restricted;
    RETURN incql_internal.write_export(format, request);
END
$$;

CREATE FUNCTION incql.export_with_loss(
    format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS incql.exported LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.export_with_loss IS
    'As incql.export(), with the media type and what the format could not carry.';

CREATE FUNCTION incql.export(
    format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS text LANGUAGE sql
RETURN (incql.export_with_loss(format, assertion, since, namespace, include_restricted)).document;
COMMENT ON FUNCTION incql.export IS
    'Evidence as openlineage, prov, dqv, otlp, nodes_csv, edges_csv, cypher or bundle. It writes nothing.';
GRANT EXECUTE ON FUNCTION incql.export, incql.export_with_loss TO incql_reader;

-- The evidence is a "result" that measures the assertion's subjects, and exports_to the destination.
-- Exporting there again is the artifact's next revision.
CREATE FUNCTION incql_internal.record_export(
    destination text, format text, assertion text, since timestamptz, namespace text,
    include_restricted boolean)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target CONSTANT incql_internal.node :=
        incql_internal.named_node('external_artifact', destination, NULL, 'destination');
    result CONSTANT incql_internal.node := incql_internal.node('result', 'evidence:' || coalesce(assertion, '*'));
    artifact CONSTANT text := 'export:' || incql_internal.edge_id(
        result.id, target.id, 'exports_to', 'observed', 'export', incql_internal.caller());
    made CONSTANT incql.exported :=
        incql_internal.export_with_loss(format, assertion, since, namespace, include_restricted);
    fingerprint CONSTANT text := incql_internal.digest_name(convert_to(made.document, 'UTF8'));
    moment CONSTANT timestamptz := clock_timestamp();
BEGIN
    PERFORM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            artifact, 'runtime_observations', 'export', fingerprint,
            is_restricted => include_restricted IS TRUE,
            details => jsonb_build_object('format', lower(format), 'destination', target.name,
                                          'assertion', assertion, 'mapping_loss', made.mapping_loss))],
        NULL,
        incql_internal.draft_edge(artifact, result, 'exports_to', target, 'observed', 'export',
                                  status => lower(format), event_time => moment, evidence => ARRAY[fingerprint])
        || ARRAY(SELECT incql_internal.draft_edge(artifact, result, 'measures',
                                                  incql_internal.node('relation', subject), 'observed',
                                                  'export', event_time => moment)
                 FROM incql_internal.with_members(assertion) a, unnest(a.subjects) subject));
    RETURN made.document;
END
$$;

CREATE FUNCTION incql.record_export(
    destination text, format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_export IS
    'As incql.export(), and records in the graph where the caller says that the document goes.';
GRANT EXECUTE ON FUNCTION incql.record_export TO incql_writer;
