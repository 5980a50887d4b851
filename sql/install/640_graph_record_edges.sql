-- The edges that verification records imply. The functions here are written to be inlined, so that
-- a condition on "anchors", or on a record's kind and id, reaches the tables' indexes.

-- "anchors" are the ids of the relations that a record names.
CREATE INDEX ON incql.assertions USING gin (incql_internal.owner_ids(subjects || inputs))
    WITH (fastupdate = off);
CREATE INDEX ON incql.execution_observations USING gin (incql_internal.owner_ids(inputs || outputs))
    WITH (fastupdate = off);
CREATE INDEX ON incql.quality_assertions USING gin (incql_internal.owner_ids(ARRAY[subject]))
    WITH (fastupdate = off);
CREATE INDEX ON incql.quality_observations (execution_id) WHERE execution_id IS NOT NULL;

CREATE VIEW incql_internal.anchors AS
SELECT incql_internal.owner_ids(subjects || inputs) AS anchors, false AS is_execution FROM incql.assertions
UNION ALL
SELECT incql_internal.owner_ids(inputs || outputs), true FROM incql.execution_observations
UNION ALL
SELECT incql_internal.owner_ids(ARRAY[subject]), false FROM incql.quality_assertions;

-- The latest of each job's reported executions with the same inputs and outputs. It steps through
-- the index from one such series to the next, and so reads none of the earlier ones.
CREATE INDEX executions_by_series ON incql.execution_observations (
    hash_array_extended(job || inputs || ARRAY[''] || outputs, 0),
    coalesce(ended_at, started_at, recorded_at) DESC, id DESC);

CREATE FUNCTION incql_internal.latest_executions(s incql_internal.selection)
RETURNS TABLE (id bigint, names text[]) LANGUAGE sql STABLE SET enable_seqscan = off SET enable_sort = off
SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE executions AS NOT MATERIALIZED (
        SELECT *, hash_array_extended(job || inputs || ARRAY[''] || outputs, 0) AS series,
               coalesce(ended_at, started_at, recorded_at) AS event_time
        FROM incql.execution_observations
    ), found (series) AS (
        SELECT min(series) FROM executions
        UNION ALL
        SELECT (SELECT min(x.series) FROM executions x WHERE x.series > found.series)
        FROM found WHERE series IS NOT NULL
    )
    SELECT latest.id, latest.inputs || latest.outputs
    FROM found, LATERAL (SELECT * FROM executions x
                         WHERE x.series = found.series
                           AND incql_internal.selects(s, 'runtime_observations', x.recorded_at, x.event_time)
                         ORDER BY x.event_time DESC, x.id DESC LIMIT 1) latest;
END;

CREATE FUNCTION incql_internal.assurance_layer(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE assurance WHEN 'verified' THEN 'verified' WHEN 'proven' THEN 'proven'
                      WHEN 'waived' THEN 'waived' ELSE 'observed' END;

CREATE FUNCTION incql_internal.assurance_edge_kind(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE assurance WHEN 'verified' THEN 'verifies' WHEN 'proven' THEN 'proves'
                      WHEN 'waived' THEN 'waives' ELSE 'observes' END;

-- The pairs of columns that every run since the last full one compared. A column that was added
-- in between has been checked only in part, and must not show the whole result. Counts and
-- aggregates compare no column's values.
CREATE FUNCTION incql_internal.compared_columns(assertion bigint, name text, as_of timestamptz)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    RETURN (WITH bindings AS (
        SELECT CASE WHEN EXISTS (SELECT FROM incql.plans p
                                 WHERE p.run_id = r.id AND p.strategy IN ('row_count', 'aggregate') OFFSET 0)
                      OR EXISTS (SELECT FROM incql_internal.find_profile(r.profile, r.profile_version) p
                                 WHERE p.options ->> 'comparison' = 'aggregate')
                    THEN '[]' ELSE r.binding -> 'columns' END AS pairs
        FROM incql.runs r
        WHERE r.assertion_id = assertion AND r.origin = 'engine' AND r.binding -> 'columns' -> 0 IS NOT NULL
          AND (r.recorded_at <= as_of) IS NOT FALSE
          AND r.id >= coalesce((
              SELECT full_run.id FROM incql.runs full_run
              WHERE full_run.assertion_id = assertion AND EXISTS (
                  SELECT FROM (SELECT * FROM incql.observations WHERE run_id = full_run.id OFFSET 0) o
                  WHERE o.scope = name AND o.origin = 'engine' AND o.check_name = 'population'
                    AND (o.recorded_at <= as_of) IS NOT FALSE OFFSET 0)
              ORDER BY full_run.id DESC LIMIT 1), 0)
    )
    SELECT coalesce(jsonb_agg(pair ORDER BY pair), (SELECT '[]'::jsonb FROM bindings LIMIT 1))
    FROM (SELECT pair FROM bindings, jsonb_array_elements(pairs) pair
          GROUP BY pair HAVING count(*) = (SELECT count(*) FROM bindings)) common);
END
$$;

-- Each current assertion with the columns that it covers, or NULL for all of them. Another tool's
-- test that no binding ties to this database has outside names as its subjects, and no anchors.
CREATE FUNCTION incql_internal.current_assertions(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, id bigint, name text, kind text,
               subjects text[], inputs text[], definition jsonb, columns jsonb)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT incql_internal.owner_ids(a.subjects || a.inputs), a.node, a.id, a.name, a.kind,
           CASE WHEN a.kind = 'declared' AND a.subjects = '{}' AND a.definition ? 'datasets'
                THEN ARRAY(SELECT jsonb_array_elements_text(a.definition -> 'datasets')) ELSE a.subjects END,
           CASE a.kind WHEN 'proof' THEN a.subjects[1:1] ELSE a.inputs END, a.definition,
           CASE a.kind WHEN 'comparison' THEN incql_internal.compared_columns(a.id, a.name, s.as_of)
                       WHEN 'constraint' THEN (
                           SELECT coalesce(jsonb_agg(jsonb_build_object('target', field)), '[]')
                           FROM incql.constraints c, unnest(c.columns) field WHERE c.assertion_id = a.id)
                       WHEN 'declared' THEN CASE WHEN a.definition ? 'column' THEN
                           jsonb_build_array(jsonb_build_object('target', a.definition -> 'column')) END
           END
    FROM incql_internal.assertion_nodes a
    WHERE incql_internal.selects(s, 'verification', a.recorded_at, NULL)
      AND NOT incql_internal.has_ended(s, a.ended_at);
END;

-- What an assertion is about. Its result is about those that are not merely its inputs.
CREATE FUNCTION incql_internal.assertion_subjects(subjects text[], inputs text[], columns jsonb)
RETURNS TABLE (name text, field text, is_summary boolean, is_covered boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 2 SET jit = off
BEGIN ATOMIC
    SELECT DISTINCT subject, f.field, f.field IS NULL AND columns IS NOT NULL, side.is_covered
    FROM unnest(subjects || inputs) subject,
         LATERAL (SELECT subject = ANY (subjects) AND (subject <> ALL (inputs) OR subjects <@ inputs)
                 ) side (is_covered),
         LATERAL (SELECT NULL
                  UNION ALL SELECT c ->> CASE WHEN side.is_covered THEN 'target' ELSE 'source' END
                            FROM jsonb_array_elements(columns) c) f (field);
END;

-- The assertion's node, showing its projected state.
CREATE FUNCTION incql_internal.with_state(
    n incql_internal.record_node, state incql.projection, assurance incql.assurance, coverage text)
RETURNS incql_internal.record_node LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.as_node(
    n.kind, n.record, n.name, n.recorded_at, n.name, 'projection_rule_' || state.rule_version::text,
    n.family, assurance, state.outcome, state.lifecycle::text, scope => state.scope,
    coverage => coverage, profile => state.profile,
    source_snapshot => state.context ->> 'source_snapshot',
    target_snapshot => state.context ->> 'target_snapshot',
    watermark => (state.context ->> 'watermark')::timestamptz, evidence => ARRAY[n.source_artifact],
    diagnostics => state.diagnostics);

CREATE FUNCTION incql_internal.assertion_states(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, kind text, subjects text[],
               inputs text[], columns jsonb, state incql.projection)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.anchors, a.node, a.kind, a.subjects, a.inputs, a.columns, state
    FROM incql_internal.current_assertions(s) a,
         incql_internal.with_relation_change(
             incql_internal.root_state(a.name, incql_internal.state_time(s),
                                       incql_internal.state_context(s, a.id)), s) state
    WHERE a.subjects <> '{}' AND state.scope IS NOT NULL AND incql_internal.observed_during(s, a.id);
END;

-- Edges between a record and the relations and fields that it names. The record is the edge's
-- source, unless the row names another.
CREATE FUNCTION incql_internal.subject_links(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, edge_kind text, layer text,
               name text, field text, is_summary boolean, assurance_summary text, source_name text,
               source_field text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.anchors, a.node, 'asserts', 'declared', t.name, t.field, t.is_summary, NULL::text,
           NULL::text, NULL::text
    FROM incql_internal.current_assertions(s) a,
         incql_internal.assertion_subjects(a.subjects, a.inputs, a.columns) t
    UNION ALL
    -- An edge per label, so that the waived part of a result never hides behind the verified part.
    SELECT a.anchors,
           incql_internal.with_state(a.node, a.state, l.label, l.leaves || '/' || (a.state).leaves),
           incql_internal.assurance_edge_kind(l.label),
           CASE WHEN l.label IS NULL THEN 'projected' ELSE incql_internal.assurance_layer(l.label) END,
           t.name, t.field, t.is_summary, (a.state).assurance_summary, NULL, NULL
    FROM incql_internal.assertion_states(s) a,
         LATERAL (VALUES ('attested'::incql.assurance, (a.state).attested_leaves),
                         ('proven', (a.state).proven_leaves), ('sampled', (a.state).sampled_leaves),
                         ('unknown', (a.state).unknown_leaves), ('verified', (a.state).verified_leaves),
                         ('waived', (a.state).waived_leaves),
                         (NULL, (a.state).combined_leaves + (a.state).missing_leaves)
                 ) l (label, leaves),
         incql_internal.assertion_subjects(a.subjects, a.inputs, a.columns) t
    WHERE l.leaves > 0 AND t.is_covered
    UNION ALL
    -- A comparison or a proof is a hop from its source to its target, which carries the result.
    SELECT a.anchors,
           incql_internal.with_state(a.node, a.state, (a.state).assurance,
                                     (a.state).leaves - (a.state).missing_leaves || '/' || (a.state).leaves),
           'derives_from', 'projected', a.subjects[2], c ->> 'target',
           c IS NULL AND a.columns IS NOT NULL, (a.state).assurance_summary, a.subjects[1], c ->> 'source'
    FROM incql_internal.assertion_states(s) a,
         unnest(ARRAY[NULL::jsonb] || ARRAY(SELECT jsonb_array_elements(a.columns))) c
    WHERE a.kind IN ('comparison', 'proof') AND cardinality(a.subjects) = 2
    UNION ALL
    SELECT a.anchors,
           incql_internal.with_state(c.node, a.state, (a.state).assurance, NULL), 'constrains', 'projected',
           c.subject, field, field IS NULL AND c.columns <> '{}', (a.state).assurance_summary, NULL, NULL
    FROM incql_internal.assertion_states(s) a
    JOIN incql_internal.constraint_nodes c ON c.assertion_id = (a.node).record,
         unnest(ARRAY[NULL] || c.columns) field
    WHERE a.kind = 'constraint'
    UNION ALL
    SELECT incql_internal.owner_ids(x.inputs || x.outputs), x.node, 'reads', 'observed', t.name, NULL,
           false, NULL, NULL, NULL
    FROM incql_internal.execution_nodes x, LATERAL (SELECT DISTINCT unnest(x.inputs)) t (name)
    UNION ALL
    SELECT incql_internal.owner_ids(x.inputs || x.outputs), x.node, 'writes', 'observed', t.name, NULL,
           false, NULL, NULL, NULL
    FROM incql_internal.execution_nodes x, LATERAL (SELECT DISTINCT unnest(x.outputs)) t (name)
    UNION ALL
    SELECT incql_internal.owner_ids(ARRAY[q.subject]), q.node, 'measures', 'declared', q.subject,
           t.field, t.field IS NULL AND q.fields <> '{}', NULL, NULL, NULL
    FROM incql_internal.quality_assertion_nodes q,
         LATERAL (SELECT NULL UNION SELECT unnest(q.fields)) t (field);
END;

-- Edges between two records. Each shows the evidence of its source, or of its target where
-- shows_target.
CREATE VIEW incql_internal.record_links (source, edge_kind, layer, target, shows_target) AS
SELECT a.node, 'depends_on', 'declared', m.node, false
FROM incql_internal.assertion_nodes a JOIN incql_internal.assertion_nodes m ON m.name = ANY (a.members)
WHERE a.kind = 'set' AND (m.ended_at <= a.recorded_at) IS NOT TRUE
  AND (a.ended_at <= m.recorded_at) IS NOT TRUE
UNION ALL
SELECT a.node, 'requires_profile', 'declared', p.node, false
FROM incql_internal.assertion_nodes a
JOIN incql_internal.profile_nodes p ON a.required_profiles && ARRAY[p.name::text, (p.node).profile]
WHERE a.required_profiles <> '{}'
UNION ALL
SELECT r.node, 'observes', 'observed', a.node, false
FROM incql_internal.run_nodes r JOIN incql_internal.assertion_nodes a ON a.id = r.assertion_id
UNION ALL
SELECT r.node, 'requires_profile', 'observed', p.node, false
FROM incql_internal.run_nodes r
JOIN incql_internal.profile_nodes p ON (p.name, p.version) = (r.profile, r.profile_version)
UNION ALL
SELECT r.node, 'requires_capability', 'declared', c.node, false
FROM incql_internal.run_nodes r JOIN incql_internal.capability_nodes c ON c.adapter = r.adapter
WHERE c.recorded_at <= r.recorded_at AND ((c.node).ended_at <= r.recorded_at) IS NOT TRUE
UNION ALL
SELECT r.node, 'produces', incql_internal.assurance_layer(o.assurance), o.node, true
FROM incql_internal.observation_nodes o JOIN incql_internal.run_nodes r ON r.id = o.run_id
UNION ALL
SELECT o.node, incql_internal.assurance_edge_kind(o.assurance),
       incql_internal.assurance_layer(o.assurance), a.node, false
FROM incql_internal.observation_nodes o JOIN incql_internal.assertion_nodes a ON a.id = o.assertion_id
UNION ALL
SELECT w.node, 'waives', 'waived', o.node, false
FROM incql_internal.observation_nodes w
JOIN incql_internal.observation_nodes o
  ON (o.assertion_id, o.scope) = (w.assertion_id, w.scope) AND o.id = ANY (w.waived_observations)
WHERE w.assurance = 'waived'
UNION ALL
SELECT o.node, 'affects', 'observed', earlier.node, false
FROM incql_internal.observation_nodes o
JOIN incql_internal.observation_nodes earlier ON earlier.id = o.supersedes
WHERE o.supersedes IS NOT NULL
UNION ALL
SELECT o.node, 'depends_on', 'observed', q.node, false
FROM incql_internal.observation_nodes o
JOIN incql_internal.quality_observation_nodes q ON q.id = o.quality_observation_id
WHERE o.quality_observation_id IS NOT NULL
UNION ALL
SELECT o.node, 'depends_on', 'observed', x.node, false
FROM incql_internal.observation_nodes o JOIN incql_internal.execution_nodes x ON x.id = o.execution_id
WHERE o.execution_id IS NOT NULL
UNION ALL
SELECT x.node, 'affects', 'observed', r.node, false
FROM incql_internal.execution_nodes x JOIN incql_internal.run_nodes r ON r.id = x.run_id
UNION ALL
SELECT o.node, 'observes', 'observed', q.node, false
FROM incql_internal.quality_observation_nodes o
JOIN incql_internal.quality_assertion_nodes q ON q.id = o.quality_assertion_id
UNION ALL
SELECT x.node, 'produces', 'observed', o.node, true
FROM incql_internal.quality_observation_nodes o
JOIN incql_internal.execution_nodes x ON x.id = o.execution_id
UNION ALL
SELECT a.node, 'asserts', 'declared', c.node, false
FROM incql_internal.constraint_nodes c JOIN incql_internal.assertion_nodes a ON a.id = c.assertion_id
UNION ALL
SELECT p.node, 'depends_on', 'declared', a.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.assertion_nodes a ON a.id = p.assertion_id
UNION ALL
SELECT p.node, 'depends_on', 'declared', c.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.constraint_nodes c ON c.id = ANY (p.constraint_ids)
UNION ALL
SELECT p.node, 'produces', 'observed', r.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.run_nodes r ON r.id = p.run_id
UNION ALL
SELECT p.node, 'asserts', 'declared', s.node, false
FROM incql_internal.proof_nodes p JOIN incql_internal.statement_nodes s ON s.id = p.statement_id
UNION ALL
-- Only a check that held makes a proof prove anything, so the edge shows that check's observation.
SELECT o.node, 'proves', 'proven', s.node, false
FROM incql.proof_checks c JOIN incql_internal.observation_nodes o ON o.id = c.observation_id
JOIN incql.proof_artifacts p ON p.id = c.artifact_id
JOIN incql_internal.statement_nodes s ON s.id = p.statement_id
WHERE c.status = 'proven' AND o.assurance = 'proven'
UNION ALL
SELECT o.node, 'depends_on', incql_internal.assurance_layer(o.assurance), p.node, false
FROM incql.proof_checks c JOIN incql_internal.observation_nodes o ON o.id = c.observation_id
JOIN incql_internal.proof_nodes p ON p.id = c.artifact_id
UNION ALL
SELECT o.node, 'imports_from', 'imported', a.node, false
FROM incql_internal.attestation_nodes a
JOIN incql_internal.observation_nodes o ON o.id = a.observation_id;

GRANT SELECT ON incql_internal.record_links TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.compared_columns, incql_internal.current_assertions,
    incql_internal.with_state, incql_internal.assertion_states, incql_internal.subject_links TO incql_reader;
