-- The graph for property-graph stores: two CSV files, or an openCypher script.

-- Each line is an object with a member for every header.
CREATE FUNCTION incql_internal.export_csv(
    request incql_internal.export_request, headers text[], lines jsonb[])
RETURNS incql.exported LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ROW(incql_internal.csv_line(VARIADIC headers)
                   || coalesce(string_agg(incql_internal.csv_line(VARIADIC fields), '' ORDER BY n), ''),
               'text/csv',
               incql_internal.redaction_loss(request) || incql_internal.graph_only_loss()
               || incql_internal.loss('formulas_defused',
                                      'Text that a spreadsheet would run has an apostrophe before it.',
                                      coalesce(sum(formulas), 0)::bigint))::incql.exported
    FROM unnest(lines) WITH ORDINALITY AS l (line, n),
         LATERAL (SELECT array_agg(line ->> header ORDER BY position) AS fields,
                         count(*) FILTER (WHERE incql_internal.reads_as_formula(line ->> header)) AS formulas
                  FROM unnest(headers) WITH ORDINALITY AS h (header, position)) cells;
END;

CREATE FUNCTION incql_internal.export_nodes_csv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
RETURN incql_internal.export_csv(
    request,
    '{id:ID, :LABEL, namespace, name, relation, field, basis, source_artifact, assurance,
      assurance_summary, outcome, status, scope, profile, source_snapshot, target_snapshot, watermark,
      event_time, recorded_at, visibility, attributes, diagnostics}',
    ARRAY(SELECT to_jsonb(n) || jsonb_build_object(
                     'id:ID', incql_internal.qualified_id(request.store, 'node', n.node_id),
                     ':LABEL', n.node_kind)
          FROM unnest((incql_internal.exported_graph(request)).nodes) n));

CREATE FUNCTION incql_internal.export_edges_csv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
RETURN incql_internal.export_csv(
    request,
    '{id, :START_ID, :END_ID, :TYPE, layer, direction, basis, source_artifact, assurance,
      assurance_summary, outcome, status, scope, coverage, profile, source_snapshot, target_snapshot,
      watermark, event_time, recorded_at, evidence, visibility, diagnostics}',
    ARRAY(SELECT to_jsonb(e) || jsonb_build_object(
                     'id', incql_internal.qualified_id(request.store, 'edge', e.edge_id),
                     ':START_ID', incql_internal.qualified_id(request.store, 'node', e.source_id),
                     ':END_ID', incql_internal.qualified_id(request.store, 'node', e.target_id),
                     ':TYPE', e.edge_kind)
          FROM unnest((incql_internal.exported_graph(request)).edges) e));

-- Keys, labels and types are our own words. Users' text is only ever in a string.
CREATE FUNCTION incql_internal.cypher_map(properties jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT '{' || string_agg(key || ': ' || incql_internal.cypher_string(value #>> '{}'), ', ') || '}'
        FROM incql_internal.flat_properties(properties));

-- MERGE on the ids, so that loading a later export updates what an earlier one made.
CREATE FUNCTION incql_internal.export_cypher(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ROW(concat(
        '// mapping loss: ', loss, E'\n',
        (SELECT string_agg(format(E'MERGE (n:incql {id: "%s"}) SET n = %s, n:`%s`;\n', id,
                                  incql_internal.cypher_map(
                                      to_jsonb(n) - 'node_id' || jsonb_build_object('id', id)),
                                  n.node_kind), '' ORDER BY n.node_id)
         FROM unnest(graph.nodes) n, incql_internal.qualified_id(request.store, 'node', n.node_id) id),
        (SELECT string_agg(format(E'MATCH (a:incql {id: "%s"}), (b:incql {id: "%s"}) '
                                  'MERGE (a)-[e:`%s` {id: "%s"}]->(b) SET e = %s;\n',
                                  incql_internal.qualified_id(request.store, 'node', e.source_id),
                                  incql_internal.qualified_id(request.store, 'node', e.target_id),
                                  e.edge_kind, id, incql_internal.cypher_map(
                                      incql_internal.edge_properties(e) || jsonb_build_object('id', id))),
                           '' ORDER BY e.edge_id)
         FROM unnest(graph.edges) e, incql_internal.qualified_id(request.store, 'edge', e.edge_id) id)),
        'text/plain', loss)::incql.exported
    FROM incql_internal.exported_graph(request) graph,
         (SELECT incql_internal.redaction_loss(request) || incql_internal.graph_only_loss()) l (loss);
END;
