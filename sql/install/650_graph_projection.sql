-- The graph: what artifacts state, together with what records imply.

CREATE TYPE incql.graph_edge AS (
    edge_id           bigint,
    edge_kind         text,
    layer             text,
    source_id         bigint,
    source_kind       text,
    source_namespace  text COLLATE "C",
    source_name       text COLLATE "C",
    target_id         bigint,
    target_kind       text,
    target_namespace  text COLLATE "C",
    target_name       text COLLATE "C",
    direction         text,
    basis             text,
    source_artifact   text COLLATE "C",
    assurance         incql.assurance,
    assurance_summary text,
    outcome           incql.outcome,
    status            text,
    scope             text,
    coverage          text,
    profile           text,
    source_snapshot   text,
    target_snapshot   text,
    watermark         timestamptz,
    event_time        timestamptz,
    recorded_at       timestamptz,
    evidence          text[],
    visibility        text,
    diagnostics       jsonb
);
COMMENT ON TYPE incql.graph_edge IS 'An edge of the evidence graph, with the evidence for it.';

-- Makes a type that has an edge's columns between others.
CREATE PROCEDURE incql_internal.extend_edge_type(name text, before text, after text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE (SELECT format('CREATE TYPE %s AS (%s, %s, %s)', name, before,
                           string_agg(format('%I %s', attname, atttypid::regtype)
                                      || CASE WHEN attcollation = '"C"'::regcollation
                                              THEN ' COLLATE "C"' ELSE '' END, ', ' ORDER BY attnum),
                           after)
             FROM pg_attribute WHERE attrelid = 'incql.graph_edge'::regclass);
END
$$;

CREATE TYPE incql.graph_node AS (
    node_id           bigint,
    node_kind         text,
    namespace         text COLLATE "C",
    name              text COLLATE "C",
    relation          text COLLATE "C",
    field             text COLLATE "C",
    basis             text,
    source_artifact   text COLLATE "C",
    assurance         incql.assurance,
    assurance_summary text,
    outcome           incql.outcome,
    status            text,
    scope             text,
    profile           text,
    source_snapshot   text,
    target_snapshot   text,
    watermark         timestamptz,
    event_time        timestamptz,
    recorded_at       timestamptz,
    visibility        text,
    attributes        jsonb,
    diagnostics       jsonb
);
COMMENT ON TYPE incql.graph_node IS 'A node of the evidence graph, with the evidence for it.';

-- An edge with what the traversal needs besides. src/graph/implied.c relies on the order of its columns.
CALL incql_internal.extend_edge_type(
    'incql_internal.hop', 'source_owner_id bigint, target_owner_id bigint, is_summary boolean',
    'anchors bigint[], source_record bigint, target_record bigint');

CREATE FUNCTION incql_internal.subject_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT source.owner_id, target.owner_id, l.is_summary,
           incql_internal.edge_id(source.id, target.id, l.edge_kind, l.layer, (l.node).name,
                                  CASE WHEN l.edge_kind = 'observes' THEN (l.node).assurance::text END),
           l.edge_kind, l.layer, source.id, source.kind, NULL::text COLLATE "C", source.name COLLATE "C",
           target.id, target.kind, target.namespace COLLATE "C", target.name COLLATE "C",
           incql_internal.edge_direction(l.edge_kind), (l.node).basis,
           (l.node).source_artifact COLLATE "C",
           CASE WHEN l.assurance_summary IS NULL THEN coalesce((l.node).assurance, 'unknown')
                ELSE (l.node).assurance END,
           l.assurance_summary, (l.node).outcome, incql_internal.node_status(s, l.node), (l.node).scope,
           coalesce((l.node).coverage, 'exact'), (l.node).profile, (l.node).source_snapshot,
           (l.node).target_snapshot, (l.node).watermark, (l.node).event_time, (l.node).recorded_at,
           (l.node).evidence, 'public', (l.node).diagnostics, l.anchors,
           CASE WHEN l.source_name IS NULL THEN (l.node).record END, NULL::bigint
    FROM incql_internal.subject_links(s) l,
         LATERAL (SELECT CASE WHEN l.source_name IS NOT NULL
                         THEN incql_internal.node('relation', l.source_name, NULL, l.source_field)
                         END) named (n),
         LATERAL (SELECT coalesce((n).id, incql_internal.record_node_id((l.node).kind, (l.node).record)),
                         coalesce((n).owner_id,
                                  incql_internal.record_node_id((l.node).kind, (l.node).record)),
                         coalesce((n).kind, (l.node).kind), coalesce((n).name, (l.node).name)
                 ) source (id, owner_id, kind, name),
         incql_internal.node('relation', l.name,
                             CASE WHEN l.anchors = '{}' THEN (SELECT a.definition ->> 'namespace' FROM incql.assertions a
                                                              WHERE a.id = (l.node).record) END, l.field) target
    WHERE incql_internal.selects_node(s, l.node);
END;

CREATE FUNCTION incql_internal.record_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT source_id, target_id, false,
           incql_internal.edge_id(source_id, target_id, l.edge_kind, l.layer, (n).basis), l.edge_kind,
           l.layer, source_id, (l.source).kind, NULL::text COLLATE "C", (l.source).name COLLATE "C",
           target_id, (l.target).kind, NULL::text COLLATE "C", (l.target).name COLLATE "C",
           incql_internal.edge_direction(l.edge_kind), (n).basis, (n).source_artifact COLLATE "C",
           coalesce((n).assurance, 'unknown'), NULL::text, (n).outcome, incql_internal.node_status(s, n),
           (n).scope, coalesce((n).coverage, 'exact'), (n).profile, (n).source_snapshot,
           (n).target_snapshot, (n).watermark, (n).event_time, (n).recorded_at, (n).evidence, 'public',
           (n).diagnostics, NULL::bigint[], (l.source).record, (l.target).record
    FROM incql_internal.record_links l,
         LATERAL (SELECT CASE WHEN l.shows_target THEN l.target ELSE l.source END,
                         incql_internal.record_node_id((l.source).kind, (l.source).record),
                         incql_internal.record_node_id((l.target).kind, (l.target).record)
                 ) shown (n, source_id, target_id)
    WHERE incql_internal.selects_node(s, l.source) AND incql_internal.selects_node(s, l.target);
END;

-- Readers reach the records only through these two barriers.
CREATE VIEW incql_internal.edge_statements WITH (security_barrier) AS
SELECT e.*, ending.recorded_at AS ended_at
FROM incql_internal.edge_records e
LEFT JOIN incql_internal.artifact_endings ending ON ending.artifact_id = e.artifact_id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT e.is_restricted AND e.artifact_id NOT IN (TABLE incql_internal.revealing_artifacts)
      AND e.source_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.target_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.source_owner_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.target_owner_id NOT IN (TABLE incql_internal.restricted_nodes);

CREATE VIEW incql_internal.node_statements WITH (security_barrier) AS
SELECT n.*, ending.recorded_at AS ended_at
FROM incql_internal.node_records n
LEFT JOIN incql_internal.artifact_endings ending ON ending.artifact_id = n.artifact_id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT n.is_restricted AND n.artifact_id NOT IN (TABLE incql_internal.revealing_artifacts)
      AND n.node_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND n.owner_id NOT IN (TABLE incql_internal.restricted_nodes);

-- The columns that the id determines are in DISTINCT ON too, so that conditions on them go below it.
CREATE FUNCTION incql_internal.stated_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT DISTINCT ON (edge_id, edge_kind, layer, source_id, target_id, source_name, target_name)
           source_owner_id, target_owner_id, is_summary, edge_id, edge_kind, layer, source_id,
           source_kind, source_namespace, source_name, target_id, target_kind, target_namespace,
           target_name, direction, basis, source_artifact, assurance, NULL::text, outcome, status,
           scope, coverage, NULL::text, NULL::text, NULL::text, NULL::timestamptz, event_time,
           recorded_at, evidence, CASE WHEN is_restricted THEN 'restricted' ELSE 'public' END,
           diagnostics::jsonb, NULL::bigint[], NULL::bigint, NULL::bigint
    FROM incql_internal.edge_statements e
    WHERE incql_internal.selects(s, family, recorded_at, event_time)
      AND NOT incql_internal.has_ended(s, ended_at)
    ORDER BY edge_id, edge_kind, layer, source_id, target_id, source_name, target_name,
             event_time DESC NULLS LAST, is_restricted, source_artifact;
END;

-- The listed_ functions keep the records' many branches out of the caller's plan, where each query
-- would plan them again, and JIT would spend many seconds on them.
CREATE FUNCTION incql_internal.listed_subject_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM incql_internal.subject_edges(s);
END
$$;

-- The planner takes a selection to leave few rows, and would join whole tables in nested loops.
CREATE FUNCTION incql_internal.listed_record_edges(s incql_internal.selection, wanted_kind text)
RETURNS SETOF incql_internal.hop
LANGUAGE plpgsql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM incql_internal.record_edges(s) WHERE edge_kind = wanted_kind;
END
$$;

-- Records are listed kind by kind, so that a condition on the kind skips the rest.
CREATE FUNCTION incql_internal.all_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.stated_edges(s)
    UNION ALL SELECT * FROM incql_internal.listed_subject_edges(s)
    UNION ALL
    SELECT source_owner_id, target_owner_id, is_summary, edge_id, kind, layer, source_id, source_kind,
           source_namespace, source_name, target_id, target_kind, target_namespace, target_name,
           direction, basis, source_artifact, assurance, assurance_summary, outcome, status, scope,
           coverage, profile, source_snapshot, target_snapshot, watermark, event_time, recorded_at,
           evidence, visibility, diagnostics, anchors, source_record, target_record
    FROM unnest(incql_internal.edge_kinds()) kind, incql_internal.listed_record_edges(s, kind);
END;

CREATE FUNCTION incql_internal.node_and_relation(name text, field text)
RETURNS SETOF incql_internal.node LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT incql_internal.node('relation', coalesce(n.relation, n.name), NULL, part)
    FROM incql_internal.node('relation', name, NULL, nullif(field, '')) n,
         LATERAL (SELECT n.field UNION SELECT NULL) parts (part);
END;

-- The relations and fields that records name, once for each mention.
CREATE FUNCTION incql_internal.subject_nodes(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.node, stated_by incql_internal.record_node)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT l.anchors, n, l.node
    FROM incql_internal.subject_links(s) l, incql_internal.node_and_relation(l.name, coalesce(l.field, '')) n
    WHERE l.edge_kind IN ('asserts', 'reads', 'writes', 'measures', 'constrains') AND l.anchors <> '{}'
      AND incql_internal.selects_node(s, l.node);
END;

CREATE FUNCTION incql_internal.listed_subject_nodes(s incql_internal.selection)
RETURNS TABLE (node incql_internal.node, stated_by incql_internal.record_node)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT n.node, n.stated_by FROM incql_internal.subject_nodes(s) n;
END
$$;

CREATE FUNCTION incql_internal.listed_record_nodes(s incql_internal.selection, wanted_kind text)
RETURNS SETOF incql.graph_node
LANGUAGE plpgsql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT id, (node).kind, NULL::text, (node).name, NULL::text, NULL::text, (node).basis,
           (node).source_artifact,
           coalesce((node).assurance, state.assurance), state.assurance_summary,
           coalesce((node).outcome, state.outcome),
           coalesce(state.lifecycle::text, incql_internal.node_status(s, node)),
           (node).scope, coalesce((node).profile, state.profile),
           coalesce((node).source_snapshot, state.context ->> 'source_snapshot'),
           coalesce((node).target_snapshot, state.context ->> 'target_snapshot'),
           coalesce((node).watermark, (state.context ->> 'watermark')::timestamptz),
           (node).event_time, (node).recorded_at, 'public',
           CASE WHEN state.scope IS NOT NULL THEN jsonb_build_object('rule_version', state.rule_version) END,
           coalesce(state.diagnostics, (node).diagnostics)
    FROM incql_internal.record_nodes, incql_internal.record_node_id((node).kind, (node).record) id,
         incql_internal.with_relation_change(incql_internal.root_state(
             CASE WHEN (node).kind = 'verification_assertion'
                       AND NOT incql_internal.has_ended(s, (node).ended_at)
                       AND incql_internal.observed_during(s, (node).record) THEN (node).scope END,
             incql_internal.state_time(s),
             CASE WHEN (node).kind = 'verification_assertion'
                  THEN incql_internal.state_context(s, (node).record) END), s) state
    WHERE (node).kind = wanted_kind AND incql_internal.selects_node(s, node);
END
$$;

CREATE FUNCTION incql_internal.all_nodes(s incql_internal.selection)
RETURNS TABLE (owner_id bigint, node incql.graph_node) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT owner_id, ROW(node_id, node_kind, namespace, name, relation, field, basis, source_artifact,
                         assurance, NULL, NULL, status, NULL, NULL, NULL, NULL, NULL, event_time,
                         recorded_at, CASE WHEN is_restricted THEN 'restricted' ELSE 'public' END,
                         attributes, diagnostics)::incql.graph_node
    FROM (SELECT DISTINCT ON (node_id, node_kind, name) *
          FROM (SELECT node_id, owner_id, node_kind, namespace, name, relation, field, basis,
                       source_artifact, assurance, status, event_time, recorded_at, is_restricted,
                       is_described, attributes, diagnostics::jsonb
                FROM incql_internal.node_statements
                WHERE incql_internal.selects(s, family, recorded_at, event_time)
                  AND NOT incql_internal.has_ended(s, ended_at)
                UNION ALL
                SELECT (node).id, (node).owner_id, (node).kind, NULL, (node).name, (node).relation,
                       (node).field, (stated_by).basis, (stated_by).source_artifact, NULL, NULL,
                       (stated_by).event_time, (stated_by).recorded_at, false, false, NULL, '[]'
                FROM incql_internal.listed_subject_nodes(s)) statements
          ORDER BY node_id, node_kind, name, is_described DESC, event_time DESC NULLS LAST,
                   is_restricted, source_artifact) named
    UNION ALL
    SELECT node_id, ROW(node_id, kind, namespace, name, relation, field, basis, source_artifact,
                        assurance, assurance_summary, outcome, status, scope, profile, source_snapshot,
                        target_snapshot, watermark, event_time, recorded_at, visibility, attributes,
                        diagnostics)::incql.graph_node
    FROM unnest(incql_internal.node_kinds()) kind, incql_internal.listed_record_nodes(s, kind);
END;

GRANT SELECT ON incql_internal.edge_statements, incql_internal.node_statements TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.subject_edges, incql_internal.record_edges,
    incql_internal.stated_edges, incql_internal.all_edges, incql_internal.subject_nodes,
    incql_internal.listed_subject_edges, incql_internal.listed_record_edges,
    incql_internal.listed_subject_nodes, incql_internal.listed_record_nodes, incql_internal.all_nodes
    TO incql_reader;

-- The list of restricted nodes is itself restricted, so only a view or the owner's function can
-- apply it. Each of the two is made from the one query here.
DO $replay$
DECLARE
    listing record;
BEGIN
    FOR listing IN SELECT * FROM (VALUES
        ('edge', $$
            SELECT edge_id, edge_kind, layer, source_id, source_kind, source_namespace, source_name,
                   target_id, target_kind, target_namespace, target_name, direction, basis,
                   source_artifact, assurance, assurance_summary, outcome, status, scope, coverage,
                   profile, source_snapshot, target_snapshot, watermark, event_time, recorded_at,
                   evidence, CASE WHEN restricted THEN 'restricted' ELSE visibility END AS visibility,
                   diagnostics
            FROM incql_internal.all_edges(%s),
                 LATERAL (SELECT source_id IN (TABLE incql_internal.restricted_nodes)
                              OR target_id IN (TABLE incql_internal.restricted_nodes)
                              OR source_owner_id IN (TABLE incql_internal.restricted_nodes)
                              OR target_owner_id IN (TABLE incql_internal.restricted_nodes)
                         ) r (restricted)$$),
        ('node', $$
            SELECT node_id, node_kind, namespace, name, relation, field, basis, source_artifact,
                   assurance, assurance_summary, outcome, status, scope, profile, source_snapshot,
                   target_snapshot, watermark, event_time, recorded_at,
                   CASE WHEN restricted THEN 'restricted' ELSE visibility END AS visibility,
                   attributes, diagnostics
            FROM (SELECT owner_id, (node).* FROM incql_internal.all_nodes(%s)) n,
                 LATERAL (SELECT n.node_id IN (TABLE incql_internal.restricted_nodes)
                              OR n.owner_id IN (TABLE incql_internal.restricted_nodes)
                         ) r (restricted)$$)
    ) AS listings (element, query)
    LOOP
        listing.query := listing.query
                         || ' WHERE (SELECT incql_internal.sees_restricted()) OR NOT restricted';
        EXECUTE format('CREATE OR REPLACE VIEW incql.graph_%ss WITH (security_barrier) AS %s',
                       listing.element, format(listing.query, 'NULL'));
        EXECUTE format('CREATE OR REPLACE FUNCTION incql_internal.visible_%1$ss(s incql_internal.selection)
                        RETURNS SETOF incql.graph_%1$s LANGUAGE sql STABLE BEGIN ATOMIC %2$s; END',
                       listing.element, format(listing.query, 's'));
    END LOOP;
END
$replay$;
COMMENT ON VIEW incql.graph_edges IS 'Every edge of the evidence graph that the reader may see, now.';
COMMENT ON VIEW incql.graph_nodes IS 'Every node of the evidence graph that the reader may see, now.';

CREATE VIEW incql.graph_artifacts WITH (security_barrier) AS
SELECT a.id, a.name, a.revision, a.family, a.format, a.fingerprint,
       coalesce(e.status, 'live') AS status, a.effective_at, a.coverage, a.details, a.diagnostics,
       CASE WHEN a.is_restricted THEN 'restricted' ELSE 'public' END AS visibility, a.restricted_id,
       a.recorded_at, a.recorded_by, e.recorded_at AS ended_at, e.recorded_by AS ended_by, e.reason
FROM incql_internal.artifact_records a
LEFT JOIN incql_internal.artifact_endings e ON e.artifact_id = a.id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT a.is_restricted AND a.id NOT IN (TABLE incql_internal.revealing_artifacts);
COMMENT ON VIEW incql.graph_artifacts IS
    'Every revision of every captured view, declaration and imported document.';

GRANT SELECT ON incql.graph_edges, incql.graph_nodes, incql.graph_artifacts TO incql_reader;
