-- What the traversal in src/graph asks of SQL.

-- src/graph/walk.h lists its columns in this order.
CALL incql_internal.extend_edge_type(
    'incql.graph_answer', 'depth integer, result text',
    'via_id bigint, via_name text COLLATE "C", reached_id bigint, reached_kind text,
     reached_name text COLLATE "C", projection_rule text, source_verification jsonb,
     target_verification jsonb');
COMMENT ON TYPE incql.graph_answer IS
    'A hop of an answer, or a row that says why the answer is empty, ambiguous, cut short or incomplete.';

CREATE FUNCTION incql_internal.graph_rule() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN incql_internal.graph_profile() || '/rule-1';

CREATE FUNCTION incql_internal.require_words(words text[], argument_name text, choices text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF words = '{}' THEN
        RAISE EXCEPTION 'the list for % is empty', argument_name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Nothing could match it.',
            HINT = 'Pass NULL to admit everything.';
    END IF;
    IF NOT words <@ choices THEN
        PERFORM incql_internal.require_choice(word, argument_name, VARIADIC choices)
        FROM unnest(words) word;
    END IF;
END
$$;

CREATE FUNCTION incql_internal.check_question(
    direction text, node_kinds text[], edge_kinds text[], layers text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_choice(direction, 'direction', 'downstream', 'upstream', 'both'),
            incql_internal.require_words(node_kinds, 'node_kind', incql_internal.node_kinds()),
            incql_internal.require_words(edge_kinds, 'edge_kinds', incql_internal.edge_kinds()),
            incql_internal.require_words(layers, 'layers', incql_internal.layers());
END
$$;

CREATE TYPE incql_internal.match AS (id bigint, kind text, namespace text, name text, owner_id bigint);

CREATE FUNCTION incql_internal.selected_statements(s incql_internal.selection)
RETURNS TABLE (id bigint, kind text, namespace text, name text, owner_id bigint, record_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT node_id, node_kind, namespace, name, owner_id, id FROM incql_internal.node_records n
    WHERE incql_internal.selects(s, family, recorded_at, event_time)
      AND NOT incql_internal.has_ended(s, (SELECT e.recorded_at FROM incql_internal.artifact_endings e
                                           WHERE e.artifact_id = n.artifact_id))
      AND ((SELECT incql_internal.sees_restricted())
           OR NOT is_restricted AND artifact_id NOT IN (TABLE incql_internal.revealing_artifacts));
END;

-- The nodes that a name can mean, in steps: each is tried only if those before found nothing.
CREATE FUNCTION incql_internal.matches_at_step(s incql_internal.selection, wanted text, step integer)
RETURNS SETOF incql_internal.match LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named_id CONSTANT bigint := (SELECT n::bigint FROM substring(wanted FROM '^id:(-?[0-9]{1,19})$') n
                                 WHERE abs(n::numeric) < 2::numeric ^ 63);
    local CONSTANT incql_internal.node := incql_internal.node('relation', wanted);
    record_id CONSTANT bigint := coalesce(-named_id / 100, substring(wanted FROM '[:#]([0-9]{1,16})$')::bigint);
    matches incql_internal.match[];
    owners bigint[];
BEGIN
    IF step = 1 THEN
        -- Each run of a job states a node again, so this steps from node to node, and reads the latest.
        matches := ARRAY(
            WITH RECURSIVE named (id) AS (
                SELECT min(node_id) FROM incql_internal.node_records WHERE name = wanted COLLATE "C"
                UNION ALL
                SELECT (SELECT min(node_id) FROM incql_internal.node_records
                        WHERE name = wanted COLLATE "C" AND node_id > named.id)
                FROM named WHERE id IS NOT NULL)
            SELECT ROW(n.id, n.kind, n.namespace, n.name, n.owner_id)
            FROM (SELECT id FROM named UNION VALUES (local.id), (named_id)) candidate,
                 LATERAL (SELECT * FROM incql_internal.selected_statements(s) n WHERE n.id = candidate.id
                          ORDER BY n.record_id DESC LIMIT 1) n);
        RETURN QUERY SELECT * FROM unnest(matches);
        IF NOT EXISTS (SELECT FROM unnest(matches) m WHERE m.id = local.id)
           AND EXISTS (SELECT FROM incql_internal.anchors WHERE anchors && ARRAY[local.owner_id]) THEN
            RETURN QUERY SELECT (node).id, (node).kind, NULL::text, (node).name, (node).owner_id
                         FROM incql_internal.subject_nodes(s)
                         WHERE anchors && ARRAY[local.owner_id] AND (node).id = local.id LIMIT 1;
        END IF;
    ELSIF step = 2 AND wanted LIKE '%:%' THEN
        RETURN QUERY
        SELECT id, (node).kind, NULL::text, (node).name, id
        FROM (SELECT node FROM incql_internal.record_nodes WHERE (node).record = record_id
              UNION ALL SELECT node FROM incql_internal.assertion_nodes
              UNION ALL SELECT node FROM incql_internal.profile_nodes) n,
             incql_internal.record_node_id((node).kind, (node).record) id
        WHERE incql_internal.selects_node(s, node)
          AND (id = named_id OR (node).name = wanted
               OR wanted = 'assertion:' || (node).scope AND (node).kind = 'verification_assertion'
                  AND NOT incql_internal.has_ended(s, (node).ended_at));
    ELSIF step = 3 THEN
        -- A local name without its schema.
        RETURN QUERY SELECT DISTINCT n.id, n.kind, n.namespace, n.name, n.owner_id
                     FROM incql_internal.selected_statements(s) n
                     WHERE n.namespace IS NULL AND n.kind IN ('relation', 'field')
                       AND incql_internal.without_schema(n.name) = local.name COLLATE "C"
                       AND (n.kind = 'relation' OR local.name LIKE '%.%');
        owners := ARRAY(
            SELECT n.owner_id
            FROM (SELECT unnest(subjects || inputs) FROM incql.assertions
                  UNION SELECT subject FROM incql.quality_assertions) mentioned (subject),
                 incql_internal.node('relation', subject) n
            WHERE named_id IS NOT NULL
               OR starts_with(local.name, incql_internal.without_schema(coalesce(n.relation, n.name))));
        RETURN QUERY SELECT DISTINCT (node).id, (node).kind, NULL::text, (node).name, (node).owner_id
                     FROM (SELECT node FROM incql_internal.subject_nodes(s)
                           WHERE owners <> '{}' AND anchors && owners AND (stated_by).kind <> 'execution_run'
                           UNION ALL
                           SELECT n FROM incql_internal.latest_executions(s), unnest(names) subject,
                                         incql_internal.node_and_relation(subject, '') n) mentioned
                     WHERE (node).id = named_id
                        OR incql_internal.without_schema((node).name) = local.name
                           AND ((node).kind = 'relation' OR local.name LIKE '%.%');
    END IF;
END
$$;

-- The namespace '' means this database.
CREATE FUNCTION incql_internal.find_nodes(
    s incql_internal.selection, wanted text, kinds text[], in_namespace text, max_rows bigint)
RETURNS SETOF incql_internal.match LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR step IN 1..3 LOOP
        RETURN QUERY
        SELECT * FROM (SELECT DISTINCT * FROM incql_internal.matches_at_step(s, wanted, step)) m
        WHERE (m.kind = ANY (kinds)) IS NOT FALSE
          AND (coalesce(m.namespace, '') = in_namespace) IS NOT FALSE
          AND (incql_internal.sees_restricted()
               OR NOT EXISTS (SELECT FROM incql_internal.restricted_nodes r
                              WHERE r.node_id IN (m.id, m.owner_id)))
        ORDER BY m.name COLLATE "C", m.namespace COLLATE "C" NULLS FIRST, m.id LIMIT max_rows;
        EXIT WHEN FOUND;
    END LOOP;
END
$$;

-- Whether a question follows a hop from its source, or else from its target.
CREATE FUNCTION incql_internal.follows(
    from_source boolean, direction text, downstream boolean, upstream boolean)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN from_source = (direction = 'forward') THEN downstream ELSE upstream END;

-- The implied edges of relations and their fields. Those that carry a state all come, to be shown
-- beside the nodes. Of the rest, of which there may be very many, only what the question can use:
-- each job's latest among the given executions, or with none given, every one.
CREATE FUNCTION incql_internal.relation_hops(
    s incql_internal.selection, owners bigint[], downstream boolean, upstream boolean,
    edge_kinds text[], layers text[], max_rows bigint, executions bigint[])
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    (SELECT * FROM incql_internal.subject_edges(s)
     WHERE anchors && owners AND edge_kind NOT IN ('reads', 'writes')
       AND (edge_kinds IS NULL OR edge_kind = ANY (edge_kinds)
            OR edge_kind IN ('verifies', 'proves', 'waives', 'observes'))
     ORDER BY source_name, edge_id)
    UNION ALL
    (SELECT * FROM incql_internal.subject_edges(s)
     WHERE executions IS NULL
       AND anchors && owners AND edge_kind IN ('reads', 'writes') AND target_owner_id = ANY (owners)
       AND incql_internal.follows(false, direction, downstream, upstream)
       AND (edge_kind = ANY (edge_kinds)) IS NOT FALSE AND (layer = ANY (layers)) IS NOT FALSE
     ORDER BY event_time DESC, edge_id LIMIT max_rows)
    UNION ALL
    (SELECT DISTINCT ON (target_id, edge_kind, regexp_replace(source_name, '#[0-9]+$', '')) *
     FROM incql_internal.subject_edges(s)
     WHERE executions <> '{}' AND source_kind = 'execution_run' AND source_record = ANY (executions)
       AND target_owner_id = ANY (owners)
     ORDER BY target_id, edge_kind, regexp_replace(source_name, '#[0-9]+$', ''), event_time DESC,
              source_record DESC);
END;

CREATE FUNCTION incql_internal.record_hops(
    s incql_internal.selection, nodes bigint[], downstream boolean, upstream boolean,
    edge_kinds text[], layers text[], max_rows bigint, is_general boolean)
RETURNS SETOF incql_internal.hop LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text;
    records bigint[];
BEGIN
    FOR kind, records IN
        SELECT (incql_internal.node_kinds())[-id % 100], array_agg(-id / 100)
        FROM unnest(nodes) id GROUP BY 1 ORDER BY 1
    LOOP
        CONTINUE WHEN NOT is_general AND kind <> 'execution_run';
        RETURN QUERY
        SELECT * FROM incql_internal.subject_edges(s)
        WHERE source_kind = kind AND source_record = ANY (records)
          AND incql_internal.follows(true, direction, downstream, upstream)
        ORDER BY edge_id;
        CONTINUE WHEN NOT is_general;
        RETURN QUERY
        SELECT * FROM (SELECT * FROM incql_internal.record_edges(s)
                       WHERE source_kind = kind AND source_record = ANY (records)
                         AND incql_internal.follows(true, direction, downstream, upstream)
                       UNION ALL
                       SELECT * FROM incql_internal.record_edges(s)
                       WHERE target_kind = kind AND target_record = ANY (records)
                         AND incql_internal.follows(false, direction, downstream, upstream)) hops
        WHERE (edge_kind = ANY (edge_kinds)) IS NOT FALSE AND (layer = ANY (layers)) IS NOT FALSE
        -- An edge between two of the nodes comes twice.
        ORDER BY edge_id LIMIT 2 * max_rows;
    END LOOP;
END
$$;

-- From each assertion with such a result at any scope, to what the result is about.
CREATE FUNCTION incql_internal.result_hops(
    s incql_internal.selection, wanted_assurance incql.assurance, wanted_outcome incql.outcome)
RETURNS SETOF incql_internal.hop LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertions bigint[];
BEGIN
    IF wanted_assurance IS NULL AND wanted_outcome IS NULL THEN
        RAISE EXCEPTION 'the question needs an assurance or an outcome' USING
            ERRCODE = 'null_value_not_allowed',
            DETAIL = 'They choose the results whose dependents are listed.',
            HINT = 'Ask for assurance => ''waived'', or outcome => ''failed''.';
    END IF;
    assertions := ARRAY(
        SELECT a.id FROM incql_internal.current_assertions(s) a
        WHERE a.subjects <> '{}' AND EXISTS (
            SELECT FROM incql.project(a.name, incql_internal.state_time(s),
                                      incql_internal.state_context(s, a.id)) p
            WHERE (wanted_outcome IS NULL OR p.outcome = wanted_outcome
                   -- One check's result must not hide behind another's at the same scope.
                   OR p.outcome = 'mixed' AND EXISTS (
                       SELECT FROM incql.observations o
                       WHERE o.id = ANY (p.observation_ids)
                         AND (o.outcome = wanted_outcome
                              OR o.outcome = 'mixed' AND wanted_outcome = 'failed')))
              AND (wanted_assurance IS NULL OR p.own_assurance = wanted_assurance
                   OR p.is_leaf AND p.assurance_summary ~ ('\m' || wanted_assurance::text))));
    RETURN QUERY
    WITH hops AS (
        SELECT h AS hop, rank() OVER (PARTITION BY source_id, target_owner_id
                                      ORDER BY target_kind = 'field') AS place
        FROM incql_internal.subject_edges(s) h
        WHERE source_kind = 'verification_assertion' AND source_record = ANY (assertions)
          AND edge_kind IN ('verifies', 'proves', 'waives', 'observes')
    )
    SELECT DISTINCT ON ((hop).source_name, (hop).target_name) (hop).* FROM hops WHERE place = 1
    ORDER BY (hop).source_name, (hop).target_name,
             (hop).assurance IS DISTINCT FROM wanted_assurance, (hop).edge_id;
END
$$;

CREATE INDEX opaque_edges ON incql_internal.edge_records (source_id)
    WHERE source_kind = 'expression' AND coverage = 'unknown';

-- Why an answer about lineage may be incomplete, whatever hops it has. Nothing leads from a table
-- to a function that cannot be seen through, so any such function may hide a table's dependents.
-- That diagnostic comes last.
CREATE FUNCTION incql_internal.standing_caveats(s incql_internal.selection, is_about_impact boolean)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off AS $$
DECLARE
    caveats jsonb := '[]'::jsonb;
BEGIN
    -- Lineage is never pruned, so such a question has an answer. It may only lack passes.
    IF (s.as_of IS NOT NULL OR s.during IS NOT NULL) AND EXISTS (
        SELECT FROM incql.removals r
        WHERE r.before > s.as_of OR tstzrange(NULL, r.before) && s.during AND r.before IS NOT NULL)
    THEN
        caveats := incql_internal.diagnostic(
            'history_pruned', 'Passes from that time have been pruned, so checks may be missing from the answer.',
            'incql.run_results still has each run''s result.');
    END IF;
    IF ('semantic_lineage' = ANY (s.include)) IS FALSE THEN
        RETURN caveats;
    END IF;
    caveats := caveats || coalesce((
        SELECT a.diagnostics FROM (SELECT * FROM incql_internal.artifact_records
                                   WHERE name = 'lost_lineage' AND (recorded_at <= s.as_of) IS NOT FALSE
                                   ORDER BY revision DESC LIMIT 1) a
        WHERE NOT incql_internal.has_ended(s, (SELECT e.recorded_at FROM incql_internal.artifact_endings e
                                               WHERE e.artifact_id = a.id))), '[]');
    IF s.as_of IS NULL AND EXISTS (SELECT FROM incql_internal.lineage_queue) THEN
        caveats := caveats || incql_internal.diagnostic(
            'lineage_pending', 'Some tracked statements are queued, and not yet in the graph.',
            'Ask again in a moment, or call incql.flush_lineage().');
    END IF;
    IF is_about_impact AND EXISTS (
        SELECT FROM incql_internal.edge_records e
        WHERE e.source_kind = 'expression' AND e.coverage = 'unknown'
          AND (e.recorded_at <= s.as_of) IS NOT FALSE AND (NOT e.is_restricted OR incql_internal.sees_restricted())
          AND NOT incql_internal.has_ended(s, (SELECT ending.recorded_at FROM incql_internal.artifact_endings ending
                                               WHERE ending.artifact_id = e.artifact_id))
          AND NOT EXISTS (
              SELECT FROM incql_internal.edge_records input
              JOIN incql_internal.live_artifacts a ON a.id = input.artifact_id
              WHERE CASE input.direction WHEN 'reverse' THEN input.source_owner_id
                                         ELSE input.target_owner_id END = e.source_id OFFSET 0))
    THEN
        caveats := caveats || incql_internal.diagnostic(
            'opaque_function', 'Some views or tables call a function that cannot be seen through, and may read this.',
            'They are the edges with coverage "unknown". Declare what each function reads.');
    END IF;
    RETURN caveats;
END
$$;

-- Readers may call it as they like: it resolves names, and hides what is restricted, by itself.
CREATE FUNCTION incql_internal.walk(
    noun text, name text, node_kinds text[], namespace text, direction text, edge_kinds text[],
    layers text[], max_depth integer, max_rows integer, graph bigint, as_of timestamptz,
    during tstzrange, is_general boolean DEFAULT false, skips_fields boolean DEFAULT false,
    destination text DEFAULT NULL, assurance incql.assurance DEFAULT NULL,
    outcome incql.outcome DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_walk';
GRANT EXECUTE ON FUNCTION incql_internal.walk TO incql_reader;
