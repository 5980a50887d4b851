-- What the formats of export() share. Their functions are STABLE, so that one snapshot serves a
-- whole document. They read the graph through its views, and only tables that every reader can.

CREATE TYPE incql.exported AS (document text, media_type text, mapping_loss jsonb);
COMMENT ON TYPE incql.exported IS 'An export, with diagnostics for what its format could not carry.';

-- names are the assertion with its members, or all. revisions are the ids of all their revisions.
CREATE TYPE incql_internal.export_request AS (
    assertion text, names text[], revisions bigint[], since timestamptz, namespace text,
    include_restricted boolean, store uuid, made_at timestamptz);

-- With a count of zero there is no loss.
CREATE FUNCTION incql_internal.loss(code text, message text, count bigint DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN count = 0 THEN '[]' ELSE jsonb_build_array(jsonb_strip_nulls(
    jsonb_build_object('code', code, 'message', message, 'count', count))) END;

-- It is said whether or not anything is restricted, since that is restricted too.
CREATE FUNCTION incql_internal.redaction_loss(request incql_internal.export_request) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN request.include_restricted THEN '[]'
            ELSE incql_internal.loss('redacted', 'Whatever only auditors may read is left out.') END;

CREATE FUNCTION incql_internal.graph_only_loss() RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.loss('records_abridged', 'The graph lacks what only records hold, such as '
                                               'measurements and the reasons for waivers.');

-- Unlike jsonb_strip_nulls(), it leaves the members' own content alone.
CREATE FUNCTION incql_internal.without_nulls(object jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN object - ARRAY(SELECT key FROM jsonb_each(object) WHERE value = 'null');

-- Properties for formats without nesting: what is not a scalar becomes its JSON text.
CREATE FUNCTION incql_internal.flat_properties(object jsonb) RETURNS TABLE (key text, value jsonb)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 12
BEGIN ATOMIC
    SELECT key, CASE WHEN jsonb_typeof(value) IN ('object', 'array') THEN to_jsonb(value::text) ELSE value END
    FROM jsonb_each(object) WHERE value NOT IN ('null', '[]', '{}');
END;

-- Such as 6f1c...:run:12. No two stores give the same one.
CREATE FUNCTION incql_internal.qualified_id(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN store::text || ':' || kind || ':' || id::text;

CREATE FUNCTION incql_internal.id_digest(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(sha256(convert_to(incql_internal.qualified_id(store, kind, id), 'UTF8')), 'hex');

-- A version 8 UUID. It is also the run's trace id, so that events and traces can be joined.
CREATE FUNCTION incql_internal.run_uuid(store uuid, run bigint) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN overlay(overlay(left(incql_internal.id_digest(store, 'run', run), 32) PLACING '8' FROM 13)
               PLACING '8' FROM 17)::uuid;

CREATE FUNCTION incql_internal.vocabulary_iri() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'urn:incql:evidence:1#';

CREATE FUNCTION incql_internal.store_iri(store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'urn:uuid:' || store::text || '#';

-- The namespace, elsewhere, of a store's own relations.
CREATE FUNCTION incql_internal.store_namespace(store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'incql://' || store::text;

-- The runs that were still open at "since", or started later.
CREATE FUNCTION incql_internal.exported_runs(request incql_internal.export_request)
RETURNS TABLE (run incql.runs, assertion incql.assertions, status text, ended_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r, a, coalesce(e.status, 'open'), e.recorded_at
    FROM unnest(request.revisions) AS revisions (id) JOIN incql.assertions a USING (id)
    JOIN incql.runs r ON r.assertion_id = a.id LEFT JOIN incql.run_endings e ON e.run_id = r.id
    WHERE (e.recorded_at < request.since) IS NOT TRUE;
END;

-- A document is one value in memory, so what would outgrow it is refused before it is built.
CREATE FUNCTION incql_internal.limit_export(amount bigint, most bigint, of_what text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF amount > most THEN
        RAISE EXCEPTION 'the export is too large' USING
            ERRCODE = 'program_limit_exceeded',
            DETAIL = format('It would have more than %s %s.', most, of_what),
            HINT = 'Export one assertion at a time, give "since", or COPY from the views.';
    END IF;
END
$$;

CREATE FUNCTION incql_internal.limit_history(request incql_internal.export_request) RETURNS void
LANGUAGE sql STABLE
RETURN incql_internal.limit_export(
    (SELECT count(*) FROM (SELECT FROM incql_internal.exported_runs(request) r
                           JOIN incql.observations o ON o.run_id = (r.run).id LIMIT 100001) first),
    100000, 'observations');

CREATE FUNCTION incql_internal.exported_states(request incql_internal.export_request)
RETURNS SETOF incql.projection LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.* FROM unnest(request.names) AS name, incql.project(name, request.made_at) s;
END;

-- The relations that a current assertion names, unless they are restricted.
CREATE VIEW incql_internal.visible_subjects AS
SELECT e.scope COLLATE "C" AS assertion, e.target_id AS node_id, e.target_name AS name,
       NOT e.target_id = ANY (incql_internal.owner_ids(a.inputs))
           OR a.subjects <@ a.inputs AS is_checked
FROM incql.graph_edges e, incql_internal.find_assertion(e.scope) a
WHERE e.edge_kind = 'asserts' AND e.source_kind = 'verification_assertion'
  AND e.target_kind = 'relation' AND e.target_namespace IS NULL;

-- The whole graph, or an assertion's records and every other edge of what it is about.
CREATE FUNCTION incql_internal.exported_edges(request incql_internal.export_request)
RETURNS SETOF incql.graph_edge LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.graph_edges WHERE request.assertion IS NULL
    UNION ALL
    (WITH own (id) AS MATERIALIZED (
        SELECT incql_internal.record_node_id('verification_assertion', id)
        FROM unnest(request.revisions) AS id
        UNION ALL
        SELECT incql_internal.record_node_id('verification_run', r.id)
        FROM incql.runs r WHERE r.assertion_id = ANY (request.revisions)
        UNION ALL
        SELECT incql_internal.record_node_id(incql_internal.observation_kind(o.assurance), o.id)
        FROM incql.observations o WHERE o.assertion_id = ANY (request.revisions)
    ), subjects (id) AS MATERIALIZED (
        SELECT target_id FROM incql.graph_edges
        WHERE edge_kind = 'asserts' AND source_kind = 'verification_assertion'
          AND scope = ANY (request.names)
    )
    SELECT e.* FROM incql.graph_edges e
    WHERE request.assertion IS NOT NULL
      AND CASE WHEN e.source_kind = 'verification_assertion' THEN e.source_id IN (TABLE own)
               WHEN e.layer = 'projected' THEN e.scope = ANY (request.names)
               ELSE e.source_id IN (TABLE own) OR e.target_id IN (TABLE own)
                    OR e.source_id IN (TABLE subjects) OR e.target_id IN (TABLE subjects) END);
END;

CREATE TYPE incql_internal.exported_graph AS (nodes incql.graph_node[], edges incql.graph_edge[]);

CREATE FUNCTION incql_internal.exported_graph(request incql_internal.export_request)
RETURNS incql_internal.exported_graph
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    graph incql_internal.exported_graph;
    edges incql.graph_edge[];
BEGIN
    PERFORM incql_internal.limit_history(request);
    edges := ARRAY(SELECT e FROM incql_internal.exported_edges(request) e LIMIT 400001);
    PERFORM incql_internal.limit_export(cardinality(edges), 400000, 'edges');
    graph.edges := ARRAY(SELECT e FROM unnest(edges) e ORDER BY e.edge_id);
    graph.nodes := ARRAY(
        WITH ends (id) AS MATERIALIZED (
            SELECT unnest(ARRAY[e.source_id, e.target_id]) FROM unnest(edges) e
            UNION SELECT incql_internal.record_node_id('verification_assertion', id)
                  FROM unnest(request.revisions) AS id
        )
        SELECT ROW(n.*)::incql.graph_node FROM incql.graph_nodes n
        WHERE request.assertion IS NULL OR n.node_id IN (TABLE ends) ORDER BY n.node_id);
    RETURN graph;
END
$$;

-- Ids become qualified text, which also keeps them from readers that round to doubles.
CREATE FUNCTION incql_internal.node_json(store uuid, n incql.graph_node) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(n) || jsonb_build_object('node_id', incql_internal.qualified_id(store, 'node', n.node_id));

CREATE FUNCTION incql_internal.edge_json(store uuid, e incql.graph_edge) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(e) || jsonb_build_object(
    'edge_id', incql_internal.qualified_id(store, 'edge', e.edge_id),
    'source_id', incql_internal.qualified_id(store, 'node', e.source_id),
    'target_id', incql_internal.qualified_id(store, 'node', e.target_id));

-- What an edge says besides its ends.
CREATE FUNCTION incql_internal.edge_properties(e incql.graph_edge) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(e) - '{edge_id, source_id, source_kind, source_namespace, source_name, target_id,
                       target_kind, target_namespace, target_name}'::text[];

CREATE FUNCTION incql_internal.is_lineage(e incql.graph_edge) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (e.edge_kind = 'derives_from' OR e.edge_kind LIKE '%\_lineage') AND e.layer <> 'projected'
   AND e.source_kind IN ('relation', 'field') AND e.target_kind IN ('relation', 'field');
