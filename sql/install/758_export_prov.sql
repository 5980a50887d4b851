-- The graph as W3C PROV-JSON.

CREATE FUNCTION incql_internal.is_activity(node_kind text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN node_kind IN ('verification_run', 'execution_run');

-- A node's or an edge's name, under the prefix "store".
CREATE FUNCTION incql_internal.compact_iri(kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'store:' || kind || '_' || id::text;

CREATE FUNCTION incql_internal.prov_attributes(properties jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT jsonb_object_agg('incql:' || key, value) FROM incql_internal.flat_properties(properties));

-- PROV's relation for an edge, and the members that name its cause and its effect.
CREATE FUNCTION incql_internal.prov_relation(e incql.graph_edge)
RETURNS TABLE (relation text, cause text, effect text) LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT words[1], words[2], words[3] FROM (SELECT CASE
        WHEN incql_internal.is_lineage(e) THEN '{wasDerivedFrom, prov:usedEntity, prov:generatedEntity}'
        WHEN NOT incql_internal.is_activity(e.source_kind) OR incql_internal.is_activity(e.target_kind)
             OR e.edge_kind NOT IN ('reads', 'requires_profile', 'observes', 'writes', 'produces')
        THEN '{wasInfluencedBy, prov:influencer, prov:influencee}'
        WHEN e.direction = 'forward' THEN '{wasGeneratedBy, prov:activity, prov:entity}'
        ELSE '{used, prov:entity, prov:activity}' END::text[]) chosen (words);
END;

CREATE FUNCTION incql_internal.prov_records(graph incql_internal.exported_graph)
RETURNS TABLE (section text, id text, content jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN incql_internal.is_activity(n.node_kind) THEN 'activity' ELSE 'entity' END,
           incql_internal.compact_iri('node', n.node_id),
           incql_internal.prov_attributes(to_jsonb(n) - '{node_id, name}'::text[])
           || jsonb_strip_nulls(jsonb_build_object(
                  'prov:label', n.name,
                  'prov:type', jsonb_build_object('$', 'incql:' || n.node_kind, 'type', 'prov:QUALIFIED_NAME'),
                  'prov:startTime', r.recorded_at, 'prov:endTime', e.recorded_at))
    FROM unnest(graph.nodes) n
    LEFT JOIN incql.runs r ON incql_internal.record_node_id('verification_run', r.id) = n.node_id
    LEFT JOIN incql.run_endings e ON e.run_id = r.id
    UNION ALL
    SELECT r.relation, incql_internal.compact_iri('edge', e.edge_id),
           incql_internal.prov_attributes(incql_internal.edge_properties(e)) || jsonb_build_object(
               CASE e.direction WHEN 'reverse' THEN r.effect ELSE r.cause END,
               incql_internal.compact_iri('node', e.source_id),
               CASE e.direction WHEN 'reverse' THEN r.cause ELSE r.effect END,
               incql_internal.compact_iri('node', e.target_id))
    FROM unnest(graph.edges) e, incql_internal.prov_relation(e) r
    UNION ALL
    SELECT DISTINCT v.*
    FROM unnest(graph.nodes) n
    JOIN incql.runs r ON incql_internal.record_node_id('verification_run', r.id) = n.node_id,
         concat('store:role_', encode(convert_to(r.recorded_by, 'UTF8'), 'hex')) AS agent,
         LATERAL (VALUES ('agent', agent, jsonb_build_object('prov:label', r.recorded_by)),
                         ('wasAssociatedWith', incql_internal.compact_iri('owner_of_run', r.id),
                          jsonb_build_object('prov:activity', incql_internal.compact_iri('node', n.node_id),
                                             'prov:agent', agent))) v;
END;

CREATE FUNCTION incql_internal.export_prov(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    graph CONSTANT incql_internal.exported_graph := incql_internal.exported_graph(request);
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'PROV has no outcome, assurance or waiver; see the "incql:" attributes.')
        || incql_internal.loss('edges_generalized', 'Edges that PROV has no word for are wasInfluencedBy.',
                               (SELECT count(*) FROM unnest(graph.edges) e, incql_internal.prov_relation(e) r
                                WHERE r.relation = 'wasInfluencedBy'))
        || incql_internal.graph_only_loss();
BEGIN
    RETURN (
        SELECT ROW(json_object_agg(section, records ORDER BY section <> 'prefix', section)::text,
                   'application/json', loss)::incql.exported
        FROM (SELECT section, json_object_agg(id, content ORDER BY id COLLATE "C") AS records
              FROM (SELECT * FROM incql_internal.prov_records(graph)
                    UNION ALL
                    VALUES ('prefix', 'incql', to_jsonb(incql_internal.vocabulary_iri())),
                           ('prefix', 'store', to_jsonb(incql_internal.store_iri(request.store))),
                           ('entity', 'store:export', jsonb_build_object('incql:mapping_loss', loss::text))
                   ) all_records
              GROUP BY section) sections);
END
$$;
