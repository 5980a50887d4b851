CREATE TABLE incql.evidence_graphs (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by    text NOT NULL DEFAULT incql_internal.caller(),
    profile        text NOT NULL,
    schema_version integer NOT NULL,
    include        text[] NOT NULL,
    as_of          timestamptz NOT NULL,
    during         tstzrange,
    snapshot       text,
    watermark      timestamptz,
    status         text NOT NULL,
    artifact_ids   bigint[] NOT NULL,
    coverage       jsonb NOT NULL,
    diagnostics    incql.diagnostics NOT NULL
);
CALL incql_internal.keep_records('incql.evidence_graphs');
COMMENT ON TABLE incql.evidence_graphs IS
    'Manifests of graph projections, to which questions can be pinned. recorded_at is the build time.';
COMMENT ON COLUMN incql.evidence_graphs.status IS
    'complete, or incomplete when a selected artifact was mapped only in part.';
COMMENT ON COLUMN incql.evidence_graphs.artifact_ids IS
    'The selected rows of incql.graph_artifacts, without the restricted ones.';

-- It changes whenever ids do. A manifest's schema_version rises when only the mapping rules change.
CREATE FUNCTION incql_internal.graph_profile() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-graph-1';

CREATE FUNCTION incql_internal.choose_evidence(
    graph bigint, as_of timestamptz, during tstzrange DEFAULT NULL)
RETURNS incql_internal.selection LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen incql_internal.selection := ROW(as_of, during, NULL, NULL, NULL);
BEGIN
    IF graph IS NULL THEN
        RETURN chosen;
    END IF;
    IF as_of IS NOT NULL OR during IS NOT NULL THEN
        RAISE EXCEPTION 'a question pinned to a graph cannot choose its own time' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The graph''s manifest fixes as_of and during.',
            HINT = 'Leave them out, or record another with incql.evidence_graph().';
    END IF;
    PERFORM incql_internal.require_record('incql.evidence_graphs', graph);
    SELECT g.as_of, g.during, g.snapshot, g.watermark, g.include INTO chosen
    FROM incql.evidence_graphs g WHERE g.id = graph;
    RETURN chosen;
END
$$;

CREATE FUNCTION incql_internal.selected_artifacts(s incql_internal.selection)
RETURNS SETOF incql_internal.artifact_records LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.* FROM incql_internal.artifact_records a
    LEFT JOIN incql_internal.artifact_endings e ON e.artifact_id = a.id
    WHERE incql_internal.selects(s, a.family, a.recorded_at, NULL)
      AND NOT incql_internal.has_ended(s, e.recorded_at) AND NOT a.is_restricted;
END;

CREATE FUNCTION incql_internal.evidence_graph(
    include text[], during tstzrange, as_of timestamptz, snapshot text, watermark timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s incql_internal.selection;
    coverage jsonb;
    diagnostics jsonb;
    graph_id bigint;
BEGIN
    include := incql_internal.name_set(
        coalesce(include, incql_internal.evidence_families()) || '{declarations}', 'include');
    PERFORM incql_internal.require_choice(family, 'element of include',
                                          VARIADIC incql_internal.evidence_families())
    FROM unnest(include) family;
    IF as_of > clock_timestamp() THEN
        RAISE EXCEPTION 'a graph cannot be pinned to the future' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Its answers would change as evidence arrives.',
            HINT = 'Give an as_of in the past, or none.';
    END IF;
    s := ROW(coalesce(as_of, clock_timestamp()), during, snapshot, watermark, include);

    WITH artifacts AS (
        SELECT a.family, count(*) AS total, count(*) FILTER (WHERE a.coverage <> 'complete') AS partial
        FROM incql_internal.selected_artifacts(s) a GROUP BY 1
    ), records AS (
        SELECT (node).family, count(*) AS total FROM incql_internal.record_nodes
        WHERE incql_internal.selects_node(s, node) GROUP BY 1
    )
    SELECT jsonb_object_agg(family, jsonb_build_object(
               'artifacts', coalesce(a.total, 0), 'partly_mapped', coalesce(a.partial, 0),
               'records', coalesce(r.total, 0))),
           coalesce(jsonb_agg(CASE
               WHEN a.partial > 0 THEN incql_internal.diagnostic(
                   'mapping_incomplete', format('%s of the %s artifacts of %s were mapped only in part.',
                                                a.partial, a.total, family),
                   'See incql.graph_artifacts.')
               ELSE incql_internal.diagnostic(
                   'no_evidence', format('No evidence of the family %s was selected.', family)) END -> 0
               ORDER BY family) FILTER (WHERE a.partial > 0 OR a.total IS NULL AND r.total IS NULL), '[]')
    INTO coverage, diagnostics
    FROM unnest(include) family LEFT JOIN artifacts a USING (family) LEFT JOIN records r USING (family);

    INSERT INTO incql.evidence_graphs AS g
        (profile, schema_version, include, as_of, during, snapshot, watermark, status, artifact_ids,
         coverage, diagnostics)
    VALUES (incql_internal.graph_profile(), 2, include, s.as_of, during, snapshot, watermark,
            CASE WHEN diagnostics @> '[{"code": "mapping_incomplete"}]' THEN 'incomplete'
                 ELSE 'complete' END,
            ARRAY(SELECT a.id FROM incql_internal.selected_artifacts(s) a ORDER BY 1), coverage,
            diagnostics)
    RETURNING g.id INTO graph_id;
    RETURN graph_id;
END
$$;

CREATE FUNCTION incql.evidence_graph(
    include text[] DEFAULT NULL, during tstzrange DEFAULT NULL, as_of timestamptz DEFAULT NULL,
    snapshot text DEFAULT NULL, watermark timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.evidence_graph IS
    'Records the manifest of a graph projection, and gives the id to pin questions to.';
GRANT EXECUTE ON FUNCTION incql.evidence_graph TO incql_writer;

CREATE FUNCTION incql_internal.graph_edges_at(graph bigint, as_of timestamptz)
RETURNS SETOF incql.graph_edge
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    s CONSTANT incql_internal.selection := incql_internal.choose_evidence(graph, as_of);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.visible_edges(s);
END
$$;

CREATE FUNCTION incql.graph_edges_at(graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.graph_edge LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.graph_edges_at IS 'incql.graph_edges of a recorded graph, or of a past time.';

CREATE FUNCTION incql_internal.graph_nodes_at(graph bigint, as_of timestamptz)
RETURNS SETOF incql.graph_node
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    s CONSTANT incql_internal.selection := incql_internal.choose_evidence(graph, as_of);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.visible_nodes(s);
END
$$;

CREATE FUNCTION incql.graph_nodes_at(graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.graph_node LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.graph_nodes_at IS 'incql.graph_nodes of a recorded graph, or of a past time.';
GRANT EXECUTE ON FUNCTION incql.graph_edges_at, incql.graph_nodes_at TO incql_reader;
