-- dbt's results name nodes, and only the manifest of the same invocation says which relations those
-- were: another may have been compiled for another target.

CREATE INDEX ON incql_internal.artifact_records ((details ->> 'invocation_id'))
    WHERE format IN ('dbt_manifest', 'dbt_run_results');

-- A superseded manifest still tells what its invocation built.
CREATE FUNCTION incql_internal.dbt_artifact(wanted_format text, invocation text)
RETURNS SETOF incql_internal.artifact_records LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql_internal.artifact_records a
    WHERE a.format IN ('dbt_manifest', 'dbt_run_results') AND a.format = wanted_format
      AND a.details ->> 'invocation_id' = invocation
      AND NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                      WHERE e.artifact_id = a.id AND e.status = 'retracted')
    ORDER BY a.effective_at DESC, a.id DESC LIMIT 1;
END;

-- Tells whether both are there. unique_ids are those of either.
CREATE FUNCTION incql_internal.join_dbt_results(invocation text, unique_ids text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    manifest CONSTANT incql_internal.artifact_records :=
        (SELECT a FROM incql_internal.dbt_artifact('dbt_manifest', invocation) a);
    results CONSTANT incql_internal.artifact_records :=
        (SELECT a FROM incql_internal.dbt_artifact('dbt_run_results', invocation) a);
    joined CONSTANT text := 'dbt_invocation:' || invocation;
BEGIN
    IF manifest.id IS NULL OR results.id IS NULL THEN
        RETURN false;
    END IF;
    PERFORM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            joined, 'runtime_observations', 'dbt_invocation',
            incql_internal.fingerprint_of(
                jsonb_build_array(manifest.name, manifest.fingerprint, results.fingerprint)),
            is_restricted => manifest.is_restricted OR results.is_restricted,
            details => jsonb_build_object('manifest', manifest.name, 'results', results.name))],
        NULL,
        ARRAY(SELECT incql_internal.draft_edge(
                  joined, incql_internal.node(result.node_kind, result.name, result.namespace), e.kind,
                  incql_internal.node(e.target_kind, e.target, node.namespace), 'observed',
                  'dbt_run_results', outcome => CASE e.kind WHEN 'observes' THEN result.status END,
                  status => result.attributes ->> 'reported_status', event_time => result.event_time)
              FROM unnest(unique_ids) unique_id,
                   LATERAL (SELECT * FROM incql_internal.node_records n
                            WHERE n.name = unique_id || '#' || invocation COLLATE "C"
                              AND n.artifact_id = results.id OFFSET 0) result,
                   LATERAL (SELECT * FROM incql_internal.node_records n
                            WHERE n.name = unique_id COLLATE "C" AND n.artifact_id = manifest.id
                            OFFSET 0) node,
                   LATERAL (SELECT CASE result.node_kind WHEN 'quality_observation' THEN 'observes'
                                                         ELSE 'depends_on' END, node.node_kind, node.name
                            UNION ALL
                            SELECT 'writes', 'relation', node.attributes ->> 'relation'
                            WHERE result.status IN ('success', 'partial success')
                            UNION ALL
                            SELECT 'reads', 'relation', parent
                            FROM jsonb_array_elements_text(node.attributes -> 'reads') parent
                            WHERE result.status IN ('success', 'partial success')
                           ) e (kind, target_kind, target)
              WHERE e.target IS NOT NULL));
    RETURN true;
END
$$;
