-- record_graph() is the one way into the graph's records. Call it as the owner, with arrays made by
-- draft_artifact(), draft_node() and draft_edge(); nodes are made by node(). Its time is linear in
-- their size. An array holds at most 1 GB, so pass a few thousand events at a time.
--
--     SELECT * FROM incql_internal.record_graph(
--         ARRAY[incql_internal.draft_artifact('openlineage:' || digest, 'runtime_observations',
--                                             'openlineage', digest)],
--         ARRAY[incql_internal.draft_node('openlineage:' || digest, run, 'openlineage',
--                                         status => 'COMPLETE', event_time => at)],
--         ARRAY[incql_internal.draft_edge('openlineage:' || digest, run, 'writes',
--                                         incql_internal.node('relation', name, namespace),
--                                         'observed', 'openlineage', event_time => at)]);
--
-- Artifacts. A name with the fingerprint of its live revision is "unchanged", and its drafts are
-- ignored. Another fingerprint supersedes, unless effective_at is earlier than the live revision's.
-- So name an event, which adds to the graph, by its digest, and a document that has versions by its
-- identity. coverage is "complete" or "partial". require_own_artifact() checks who may replace one.
--
-- Edges. Their ends, kind, layer, basis, scope, assurance and outcome identify them. Keep run ids
-- out of basis and scope, and a job's column lineage stays one edge however often the job runs.
-- Only facts that happened have an event_time; "during" selects by it.
--
-- Shapes that the questions rely on:
--     field     value_lineage  field       lineage, and derives_from, point the way data flows
--     job run   reads, writes  relation    in the observed layer; which_runtime_jobs_wrote()
--     product   consumes       input port or contract
--     port      consumes       contract    which_products_consume_contract() follows consumes
--     product   produces       output port
--     contract  constrains     relation    and a clause constrains a field
--     name      binds_to       name        the same thing under two names; followed both ways
--
-- Outside names have a namespace. They meet local relations only through incql.declare_binding(),
-- whose edges are added here whichever came first.
-- Names, attributes, details and diagnostics are for every reader, unless the artifact is_restricted.


CREATE TYPE incql_internal.artifact_draft AS (
    name text, family text, format text, fingerprint text, effective_at timestamptz,
    is_restricted boolean, coverage text, details jsonb, diagnostics jsonb, restricted jsonb);

-- details are for every reader. restricted goes to incql.restricted_details.
CREATE FUNCTION incql_internal.draft_artifact(
    name text, family text, format text, fingerprint text, effective_at timestamptz DEFAULT NULL,
    is_restricted boolean DEFAULT false, coverage text DEFAULT 'complete', details jsonb DEFAULT NULL,
    diagnostics jsonb DEFAULT '[]', restricted jsonb DEFAULT NULL)
RETURNS incql_internal.artifact_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(name, family, format, fingerprint, effective_at, is_restricted, coverage, details,
           diagnostics, restricted)::incql_internal.artifact_draft;

CREATE TYPE incql_internal.node_draft AS (
    artifact text, node incql_internal.node, basis text, assurance incql.assurance, status text,
    event_time timestamptz, restricts boolean, attributes jsonb, diagnostics jsonb);

CREATE FUNCTION incql_internal.draft_node(
    artifact text, node incql_internal.node, basis text, assurance incql.assurance DEFAULT NULL,
    status text DEFAULT NULL, event_time timestamptz DEFAULT NULL, restricts boolean DEFAULT false,
    attributes jsonb DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.node_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(artifact, node, basis, assurance, status, event_time, restricts, attributes,
           diagnostics)::incql_internal.node_draft;

CREATE TYPE incql_internal.edge_draft AS (
    artifact text, source incql_internal.node, edge_kind text, target incql_internal.node,
    layer text, basis text, assurance incql.assurance, outcome incql.outcome, status text,
    scope text, coverage text, is_summary boolean, event_time timestamptz, evidence text[],
    diagnostics jsonb);

-- is_summary marks an edge of a relation that the artifact also states field by field, so that a
-- question about one field does not follow it.
CREATE FUNCTION incql_internal.draft_edge(
    artifact text, source incql_internal.node, edge_kind text, target incql_internal.node,
    layer text, basis text, assurance incql.assurance DEFAULT 'attested',
    outcome incql.outcome DEFAULT NULL, status text DEFAULT NULL, scope text DEFAULT NULL,
    coverage text DEFAULT 'exact', is_summary boolean DEFAULT false,
    event_time timestamptz DEFAULT NULL, evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.edge_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(artifact, source, edge_kind, target, layer, basis, assurance, outcome, status, scope,
           coverage, is_summary, event_time, evidence, diagnostics)::incql_internal.edge_draft;

-- status is recorded, unchanged, or outdated: stored, but a revision effective later is live.
CREATE TYPE incql_internal.recorded_artifact AS (name text, artifact_id bigint, status text);

-- A dbt manifest that comes again unchanged is not stored again, but is as new as its last repeat.
CREATE FUNCTION incql_internal.last_effective_at(name text, effective_at timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN greatest(effective_at, (
    SELECT max(r.effective_at) FROM incql_internal.live_artifacts r
    WHERE r.name = 'repeat:' || last_effective_at.name));

-- Stores each draft as its name's next revision. One that loses a race for that number is left out.
CREATE FUNCTION incql_internal.store_artifacts(drafts incql_internal.artifact_draft[], stamp timestamptz)
RETURNS SETOF incql_internal.recorded_artifact LANGUAGE sql
BEGIN ATOMIC
    WITH judged AS MATERIALIZED (
        SELECT d.*, live.id AS live_id,
               coalesce((d.effective_at, d.fingerprint COLLATE "C")
                        < (live.effective_at, live.fingerprint), false) AS is_outdated,
               (SELECT max(a.revision) FROM incql_internal.artifact_records a
                WHERE a.name = d.name) AS revision,
               (SELECT max(a.id) FROM incql_internal.artifact_records a
                WHERE a.name = d.name AND a.fingerprint = d.fingerprint
                  AND a.is_restricted = d.is_restricted
                  AND (a.id = live.id OR a.effective_at = d.effective_at
                       AND (a.effective_at, a.fingerprint) < (live.effective_at, live.fingerprint))
               ) AS same_id
        FROM unnest(drafts) d
        LEFT JOIN LATERAL (
            SELECT a.id, a.fingerprint,
                   CASE WHEN a.format = 'dbt_manifest' THEN incql_internal.last_effective_at(a.name, a.effective_at)
                        ELSE a.effective_at END AS effective_at
            FROM incql_internal.live_artifacts a WHERE a.name = d.name ORDER BY a.revision DESC LIMIT 1) live ON true
    ), stored AS (
        INSERT INTO incql_internal.artifact_records AS a
            (recorded_at, name, revision, family, format, fingerprint, effective_at, is_restricted,
             coverage, details, diagnostics, restricted_id)
        SELECT stamp, name, coalesce(revision, 0) + 1, family, format, fingerprint, effective_at,
               is_restricted, coverage, details, coalesce(diagnostics, '[]'),
               incql_internal.restrict('artifact', restricted)
        FROM judged WHERE same_id IS NULL ORDER BY name COLLATE "C"
        ON CONFLICT (name, revision) DO NOTHING
        RETURNING a.name, a.id
    ), paired AS (
        -- Grouped rather than joined, since the planner knows the size of neither side.
        SELECT name, max(id) AS id, max(live_id) AS live_id, bool_or(is_outdated) AS is_outdated
        FROM (SELECT name, id, NULL::bigint AS live_id, false AS is_outdated FROM stored
              UNION ALL SELECT name, NULL, live_id, is_outdated FROM judged) sides
        GROUP BY name HAVING max(id) IS NOT NULL
    ), ended AS (
        INSERT INTO incql_internal.artifact_endings (recorded_at, artifact_id, status)
        SELECT stamp, CASE WHEN is_outdated THEN id ELSE live_id END, 'superseded'
        FROM paired WHERE live_id IS NOT NULL
        ON CONFLICT DO NOTHING
    )
    SELECT name, id, CASE WHEN is_outdated THEN 'outdated' ELSE 'recorded' END FROM paired
    UNION ALL SELECT name, same_id, 'unchanged' FROM judged WHERE same_id IS NOT NULL;
END;

-- artifacts maps a name to [id, family, is_restricted]. Drafts of any other artifact are left out.
-- An edge's ends, and a field's relation, need no draft of their own.
CREATE FUNCTION incql_internal.store_statements(
    artifacts jsonb, nodes incql_internal.node_draft[], edges incql_internal.edge_draft[],
    stamp timestamptz)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    WITH mentioned AS MATERIALIZED (
        SELECT n.*, true AS is_described FROM unnest(nodes) n WHERE artifacts ? n.artifact
        UNION ALL
        SELECT e.artifact, CASE side WHEN 1 THEN e.source ELSE e.target END, e.basis, NULL, NULL,
               e.event_time, false, NULL, NULL, false
        FROM unnest(edges) e, (VALUES (1), (2)) sides (side) WHERE artifacts ? e.artifact
    ), owners AS MATERIALIZED (
        SELECT artifact, incql_internal.node('relation', (node).relation, (node).namespace) AS node,
               basis, event_time
        FROM (SELECT DISTINCT ON (artifact COLLATE "C", (node).owner_id) * FROM mentioned
              WHERE (node).field IS NOT NULL
              ORDER BY artifact COLLATE "C", (node).owner_id, event_time DESC NULLS LAST, basis) fields
    )
    INSERT INTO incql_internal.node_records
        (recorded_at, artifact_id, family, is_restricted, node_id, owner_id, event_time, restricts,
         is_described, assurance, node_kind, namespace, name, relation, field, basis,
         source_artifact, status, attributes, diagnostics)
    SELECT DISTINCT ON (artifact COLLATE "C", (node).id)
           stamp, (artifacts -> artifact -> 0)::bigint, artifacts -> artifact ->> 1,
           (artifacts -> artifact -> 2)::boolean, (node).id, (node).owner_id, event_time, restricts,
           is_described, assurance, (node).kind, (node).namespace, (node).name, (node).relation,
           (node).field, basis, artifact, status, attributes, coalesce(diagnostics, '[]')
    FROM (SELECT * FROM mentioned
          UNION ALL SELECT artifact, node, basis, NULL, NULL, event_time, false, NULL, NULL, false
                    FROM owners) n
    ORDER BY artifact COLLATE "C", (node).id, restricts DESC, is_described DESC,
             event_time DESC NULLS LAST, basis, status, attributes;

    INSERT INTO incql_internal.edge_records
        (recorded_at, artifact_id, family, is_restricted, edge_id, source_owner_id, source_id,
         target_owner_id, target_id, is_summary, direction, edge_kind, layer, event_time,
         source_kind, source_namespace, source_name, target_kind, target_namespace, target_name,
         basis, source_artifact, assurance, outcome, status, scope, coverage, evidence, diagnostics)
    SELECT DISTINCT ON (artifact COLLATE "C", (target).id, edge_id)
           stamp, (artifacts -> artifact -> 0)::bigint, artifacts -> artifact ->> 1,
           (artifacts -> artifact -> 2)::boolean, edge_id, (source).owner_id, (source).id,
           (target).owner_id, (target).id, is_summary, incql_internal.edge_direction(edge_kind),
           edge_kind, layer, event_time, (source).kind, (source).namespace, (source).name,
           (target).kind, (target).namespace, (target).name, basis, artifact, assurance, outcome,
           status, scope, coverage, evidence, coalesce(diagnostics, '[]')
    FROM (SELECT e.*, incql_internal.edge_id((e.source).id, (e.target).id, e.edge_kind, e.layer,
                                             e.basis, e.scope, e.assurance::text, e.outcome::text)
          FROM unnest(edges) e WHERE artifacts ? e.artifact) e
    ORDER BY artifact COLLATE "C", (target).id, edge_id, event_time DESC NULLS LAST, is_summary,
             coverage, status, diagnostics;
END;

-- The local relation that a binding gives an outside name, if it gives one.
CREATE FUNCTION incql_internal.bound_name(binding incql_internal.binding_records, name text)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN binding.relation IS NOT NULL
            THEN CASE WHEN name = binding.prefix THEN binding.relation END
            WHEN starts_with(name, binding.prefix)
            THEN (SELECT (incql_internal.node('relation', format('%I.%I', parts[1], parts[2]))).name
                  FROM regexp_match(substr(name, length(binding.prefix) + 1),
                                    '^([^.]+)\.([^.]+)$') parts
                  WHERE parts IS NOT NULL) END;

CREATE VIEW incql_internal.live_bindings AS
SELECT b AS binding, b.namespace, a.id AS artifact_id, a.name AS artifact, a.is_restricted,
       a.recorded_by
FROM incql_internal.binding_records b JOIN incql_internal.live_artifacts a ON a.id = b.artifact_id;

-- States binds_to, in the binding's name, for the outside nodes recorded after a given record.
-- A node known only from restricted artifacts gets a restricted edge.
CREATE FUNCTION incql_internal.apply_bindings(after_record bigint, stamp timestamptz) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH outside AS MATERIALIZED (
        SELECT n.node_id, n.owner_id, n.namespace, coalesce(n.relation, n.name) AS name, n.field,
               bool_and(n.is_restricted) AS is_restricted
        FROM incql_internal.node_records n
        WHERE n.id > after_record AND n.node_kind IN ('relation', 'field')
          AND n.namespace = ANY (ARRAY(SELECT namespace FROM incql_internal.live_bindings))
        GROUP BY 1, 2, 3, 4, 5
    )
    SELECT incql_internal.store_statements(
        jsonb_build_object(b.artifact, jsonb_build_array(b.artifact_id, 'declarations',
                                                         b.is_restricted OR o.is_restricted)),
        NULL,
        array_agg(incql_internal.draft_edge(
            b.artifact, incql_internal.node('relation', o.name, o.namespace, o.field), 'binds_to',
            incql_internal.node('relation', local_name, NULL, o.field), 'declared', 'declared_binding')),
        stamp)
    -- The prefix spares a call for each binding of another name.
    FROM outside o JOIN incql_internal.live_bindings b
      ON b.namespace = o.namespace AND starts_with(o.name, (b.binding).prefix),
         incql_internal.bound_name(b.binding, o.name) local_name
    WHERE local_name IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql_internal.edge_records e
                      WHERE (e.source_owner_id, e.source_id) = (o.owner_id, o.node_id)
                        AND e.direction = 'both' AND e.artifact_id = b.artifact_id
                        AND e.is_restricted <= (b.is_restricted OR o.is_restricted) OFFSET 0)
    GROUP BY b.artifact, b.artifact_id, b.is_restricted OR o.is_restricted;
END;

CREATE FUNCTION incql_internal.record_graph(
    artifacts incql_internal.artifact_draft[], nodes incql_internal.node_draft[],
    edges incql_internal.edge_draft[])
RETURNS SETOF incql_internal.recorded_artifact
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    pending incql_internal.artifact_draft[] := ARRAY(
        SELECT DISTINCT ON (d.name COLLATE "C", d.fingerprint COLLATE "C") d FROM unnest(artifacts) d);
    results incql_internal.recorded_artifact[];
    last_record bigint;
    stamp timestamptz;
    repeated text;
    done jsonb;
BEGIN
    SELECT d.name INTO repeated FROM unnest(pending) d GROUP BY d.name HAVING count(*) > 1;
    IF FOUND THEN
        RAISE EXCEPTION 'artifact "%" is given twice, with different content', repeated USING
            ERRCODE = 'cardinality_violation',
            DETAIL = 'One call records at most one revision of an artifact.',
            HINT = 'Record them one after the other.';
    END IF;

    -- Conflicts only with declaring a binding, so that one of the two sees what the other wrote.
    LOCK TABLE incql_internal.binding_records IN ROW SHARE MODE;
    last_record := (SELECT coalesce(max(id), 0) FROM incql_internal.node_records);

    -- Goes round again for those that another transaction revised first.
    WHILE cardinality(pending) > 0 LOOP
        stamp := incql_internal.shared_stamp();
        results := ARRAY(SELECT r FROM incql_internal.store_artifacts(pending, stamp) r);
        PERFORM incql_internal.store_statements(
            jsonb_object_agg(a.name, jsonb_build_array(a.id, a.family, a.is_restricted)),
            nodes, edges, stamp)
        FROM incql_internal.artifact_records a
        WHERE a.id = ANY (ARRAY(SELECT artifact_id FROM unnest(results) WHERE status <> 'unchanged'));
        RETURN QUERY SELECT * FROM unnest(results);
        done := (SELECT jsonb_object_agg(r.name, true) FROM unnest(results) r);
        pending := ARRAY(SELECT d FROM unnest(pending) d WHERE (done ? d.name) IS NOT TRUE);
    END LOOP;

    IF EXISTS (SELECT FROM incql_internal.live_bindings) THEN
        PERFORM incql_internal.apply_bindings(last_record, stamp);
    END IF;
END
$$;
